//! Turns the raw samples of one CPU counter into stretches of use.
//!
//! A counter is zero when its container starts, so with that time one sample is a measurement, and
//! nothing before the first scrape is lost.

use super::Sample;

/// Start times are whole seconds and samples can lag, which swamps anything shorter.
const SHORTEST_SECONDS: f64 = 10.0;
/// An ended container's last value can be repeated for Prometheus' lookback of five minutes. A
/// counter that stands still for longer belongs to a container that is idle.
const LONGEST_REPEAT_SECONDS: f64 = 360.0;
/// Longer than a container waits to be restarted, so what follows is another pod of the same name.
pub const LONGEST_GAP_SECONDS: f64 = 900.0;

/// CPU seconds, and the seconds in which they were used.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Use {
    pub cpu: f64,
    pub elapsed: f64,
}

impl Use {
    fn between(from: Sample, to: Sample) -> Option<Self> {
        let elapsed = to.time - from.time;
        (elapsed >= SHORTEST_SECONDS).then_some(Self { cpu: to.value - from.value, elapsed })
    }

    pub fn cores(self) -> Option<f64> {
        (self.elapsed > 0.0).then(|| self.cpu / self.elapsed)
    }
}

/// The samples between two resets, of which only a few matter.
#[derive(Clone, Copy, Debug)]
struct Stretch {
    first: Sample,
    /// The one before `risen`.
    before_rise: Option<Sample>,
    /// The first that has the final value.
    risen: Sample,
    last: Sample,
}

impl Stretch {
    fn measure(&self, start: Option<f64>) -> Option<Use> {
        let origin = start.map_or(self.first, |time| Sample { time, value: 0.0 });
        let standstill = self.last.time - self.risen.time;
        if standstill == 0.0 || standstill > LONGEST_REPEAT_SECONDS {
            return Use::between(origin, self.last);
        }
        // The container ended at some time before `risen`, so that sample may read too low.
        let before_rise = self.before_rise.and_then(|sample| Use::between(origin, sample));
        let candidates = Use::between(origin, self.risen).into_iter().chain(before_rise);
        candidates.max_by(|a, b| (a.cpu * b.elapsed).total_cmp(&(b.cpu * a.elapsed)))
    }
}

/// One life of a container, as one scraper saw it.
#[derive(Clone, Copy, Debug)]
pub struct Attempt {
    pub first_seen: f64,
    pub last_seen: f64,
    /// `None` if too little of it was seen.
    pub used: Option<Use>,
}

#[derive(Debug, Default)]
pub struct Counter(Vec<Stretch>);

impl Counter {
    /// Samples come in order of time. One that is not new, as where two slices meet, is ignored.
    pub fn add(&mut self, sample: Sample) {
        match self.0.last_mut() {
            Some(stretch) if sample.time <= stretch.last.time => {}
            Some(stretch)
                if sample.value >= stretch.last.value
                    && sample.time - stretch.last.time <= LONGEST_GAP_SECONDS =>
            {
                if sample.value > stretch.last.value {
                    (stretch.before_rise, stretch.risen) = (Some(stretch.last), sample);
                }
                stretch.last = sample;
            }
            _ => self.0.push(Stretch {
                first: sample,
                before_rise: None,
                risen: sample,
                last: sample,
            }),
        }
    }

    /// Without a start time of its own among `starts`, a stretch is measured from its first sample.
    pub fn attempts<'a>(&'a self, starts: &'a [f64]) -> impl Iterator<Item = Attempt> + 'a {
        let mut previous_seen = f64::NEG_INFINITY;
        self.0.iter().map(move |stretch| {
            let own = starts
                .iter()
                .filter(|start| previous_seen < **start && **start <= stretch.risen.time);
            let start = own.copied().max_by(f64::total_cmp);
            previous_seen = stretch.first.time;
            Attempt {
                first_seen: stretch.first.time,
                last_seen: stretch.last.time,
                used: stretch.measure(start),
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The cores of each attempt.
    fn cores(starts: &[f64], samples: &[(u32, u32)]) -> Vec<Option<f64>> {
        let mut counter = Counter::default();
        for &(time, value) in samples {
            counter.add(Sample { time: time.into(), value: value.into() });
        }
        counter.attempts(starts).map(|attempt| attempt.used?.cores()).collect()
    }

    #[test]
    fn a_run_is_measured_from_its_start_or_else_from_its_first_sample() {
        let busy_at_first = [(20, 40), (50, 55), (80, 70)];
        assert_eq!(cores(&[0.0], &busy_at_first), [Some(0.875)]);
        assert_eq!(cores(&[], &busy_at_first), [Some(0.5)]);
    }

    #[test]
    fn one_sample_needs_a_start_time_and_ten_seconds() {
        assert_eq!(cores(&[0.0], &[(20, 40)]), [Some(2.0)]);
        assert_eq!(cores(&[], &[(20, 40)]), [None]);
        assert_eq!(cores(&[15.0], &[(20, 1)]), [None]);
        assert_eq!(cores(&[90.0], &[(20, 40)]), [None]);
    }

    #[test]
    fn repeats_of_an_ended_container_do_not_thin_out_its_use() {
        let ended_at_45 = [(25, 50), (55, 90), (85, 90), (325, 90)];
        assert_eq!(cores(&[0.0], &ended_at_45), [Some(2.0)]);
        assert_eq!(cores(&[0.0], &[(25, 50), (55, 50)]), [Some(2.0)]);
        assert_eq!(cores(&[], &[(25, 50), (55, 50)]), [None]);
    }

    #[test]
    fn idle_time_counts_in_the_middle_and_when_it_is_long() {
        assert_eq!(cores(&[0.0], &[(20, 20), (50, 20), (80, 40)]), [Some(0.5)]);
        assert_eq!(cores(&[0.0], &[(20, 20), (400, 20), (800, 20)]), [Some(0.025)]);
    }

    #[test]
    fn a_reset_begins_an_attempt_that_never_takes_an_earlier_start() {
        let restarted_at_300 = [(20, 20), (50, 50), (320, 40), (350, 100)];
        assert_eq!(cores(&[0.0, 300.0], &restarted_at_300), [Some(1.0), Some(2.0)]);
        assert_eq!(cores(&[0.0], &restarted_at_300), [Some(1.0), Some(2.0)]);
        assert_eq!(cores(&[300.0], &restarted_at_300), [Some(1.0), Some(2.0)]);
        // The new counter has passed the old one before it is first seen.
        assert_eq!(cores(&[0.0, 300.0], &[(20, 20), (330, 60)]), [Some(2.0)]);
    }

    #[test]
    fn a_sample_that_two_slices_hold_counts_once() {
        assert_eq!(cores(&[], &[(0, 0), (30, 30), (0, 0), (30, 30), (60, 60)]), [Some(1.0)]);
    }
}
