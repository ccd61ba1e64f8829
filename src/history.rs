//! Reads the runs of batch pods from Prometheus.
//!
//! Each slice of time is first asked which pods ran and who owned them. Samples are then fetched for
//! batch pods only, by name, since services' samples outnumber theirs many times over. Series are
//! joined here, because a join in PromQL fails on duplicates.

mod answer;
pub mod client;
pub mod promql;

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;

use self::answer::{Failure, Remedy, Series};
use self::client::Client;
use self::promql::{Matcher, Question, Window};
use crate::quantity::Resource;
use crate::usage::measure::{Clue, Ledger, Measurements, PodName, Reading};

const SLICE_SECONDS: i64 = 6 * 60 * 60;
const SHORTEST_SLICE_SECONDS: i64 = 60;
/// kube-state-metrics may first see a pod in the slice before or after cAdvisor does.
const OWNER_MARGIN_SECONDS: i64 = 5 * 60;
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// Hears how the read is going.
pub trait Observer {
    /// All history up to this Unix time has been read.
    fn reached(&self, time: i64);
    fn retrying(&self, problem: &str, pause: Duration);
}

#[derive(Debug)]
pub struct History {
    pub measurements: Measurements,
    /// The start of the first slice in which any container ran, in Unix seconds.
    pub begins: i64,
}

pub struct Reader<'a> {
    pub client: &'a Client,
    pub matchers: &'a [Matcher],
    pub retries: u32,
    pub observer: &'a dyn Observer,
}

impl Reader<'_> {
    /// All or nothing: any query that fails in the end fails the read.
    pub async fn read(&self, window: Window) -> Result<History> {
        let (mut ledger, mut begins) = (Ledger::default(), None);
        for start in (window.start..window.end).step_by(SLICE_SECONDS as usize) {
            let slice = Window { start, end: window.end.min(start + SLICE_SECONDS) };
            let running = self.ask(Question::Running, &[], slice).await?;
            ledger.begin_slice(running.iter().map(Series::pod));
            if !running.is_empty() {
                begins.get_or_insert(start);
                self.identify(&mut ledger, slice).await?;
                for pods in promql::batches(&ledger.identified()) {
                    self.measure(&mut ledger, pods, slice).await?;
                }
            }
            self.observer.reached(slice.end);
        }
        let (measurements, url) = (ledger.finish(), self.client.shown_url());
        let begins = begins.with_context(|| {
            format!(
                "{url} has no container_cpu_usage_seconds_total for any pod in that time; check \
                 --selector and the tenant, and that the kubelets' /metrics/cadvisor is scraped"
            )
        })?;
        ensure!(
            measurements.pods_without_owner_series < measurements.pods,
            "{url} has no kube_pod_owner for any of the {} pods that ran; scrape kube-state-metrics \
             with `honor_labels: true`, and use only labels in --selector that its series have too",
            measurements.pods
        );
        Ok(History { measurements, begins })
    }

    async fn identify(&self, ledger: &mut Ledger, slice: Window) -> Result<()> {
        let wider = Window {
            start: slice.start - OWNER_MARGIN_SECONDS,
            end: (slice.end + OWNER_MARGIN_SECONDS)
                .min(jiff::Timestamp::now().as_second())
                .max(slice.end),
        };
        let questions = [Question::Owners, Question::Labels, Question::Annotations];
        let answers =
            try_join_all(questions.map(|question| self.ask(question, &[], wider))).await?;
        for series in answers.iter().flatten() {
            let clue = match [promql::WORKLOAD_LABEL, promql::WORKLOAD_ANNOTATION]
                .map(|key| series.label(key))
            {
                ["", ""] => Clue::Owner {
                    kind: series.label("owner_kind"),
                    name: series.label("owner_name"),
                },
                ["", annotation] => Clue::Annotation(annotation),
                [label, _] => Clue::Label(label),
            };
            ledger.identify(&series.pod(), clue);
        }
        Ok(())
    }

    async fn measure(&self, ledger: &mut Ledger, pods: &[PodName], slice: Window) -> Result<()> {
        let questions = [
            Question::Cpu,
            Question::Starts,
            Question::Memory,
            Question::Throttling,
            Question::Requests,
        ];
        let answers =
            try_join_all(questions.map(|question| self.ask(question, pods, slice))).await?;
        for (question, answer) in questions.into_iter().zip(&answers) {
            for series in answer {
                // Another namespace's pod of the same name is read with its own batch.
                let pod = series.pod();
                if let Some(reading) =
                    reading(question, series).filter(|_| pods.binary_search(&pod).is_ok())
                {
                    ledger.note(&pod, series.label("container"), reading);
                }
            }
        }
        Ok(())
    }

    /// The answers for consecutive parts of the window, which are as long as the server allows.
    async fn ask(
        &self,
        question: Question,
        pods: &[PodName],
        window: Window,
    ) -> Result<Vec<Series>> {
        let (mut found, mut start, mut length) = (Vec::new(), window.start, window.seconds());
        let mut retries = 0;
        while start < window.end {
            let part = Window { start, end: window.end.min(start + length) };
            let query = question.promql(self.matchers, pods, part);
            let Failure { problem, remedy } = match self.client.query(&query, part.end).await {
                Ok(series) => {
                    found.extend(series);
                    (start, retries) = (part.end, 0);
                    continue;
                }
                Err(failure) => failure,
            };
            let fail = |cure: &str| {
                let url = self.client.shown_url();
                anyhow::anyhow!("cannot read {} from {url}: {problem}{cure}", question.metric())
            };
            let can_shrink = part.seconds() > SHORTEST_SLICE_SECONDS;
            if matches!(remedy, Remedy::Shrink | Remedy::ShrinkAndWait) && can_shrink {
                length = (part.seconds() + 1) / 2;
            }
            let asked_pause = match remedy {
                Remedy::Shrink if can_shrink => continue,
                Remedy::Shrink => {
                    return Err(fail(
                        "; even a minute is too much, so narrow --selector or raise the server's limit",
                    ));
                }
                Remedy::None => return Err(fail("")),
                _ if retries == self.retries => {
                    return Err(fail(&format!("; gave up after --retries {retries}")));
                }
                Remedy::Wait(asked) => asked,
                Remedy::ShrinkAndWait => Duration::ZERO,
            };
            let pause = FIRST_PAUSE
                .saturating_mul(2_u32.saturating_pow(retries))
                .max(asked_pause)
                .min(LONGEST_PAUSE);
            self.observer.retrying(&problem, pause);
            tokio::time::sleep(pause).await;
            retries += 1;
        }
        Ok(found)
    }
}

fn reading(question: Question, series: &Series) -> Option<Reading<'_>> {
    let id = series.label("id");
    Some(match question {
        Question::Cpu => {
            Reading::Cpu { series: series.fingerprint(), id, samples: series.samples() }
        }
        Question::Starts => Reading::Start { id, time: series.value().filter(|time| *time > 0.0)? },
        Question::Memory => Reading::Memory(series.value()?),
        Question::Throttling => Reading::Throttled(series.value()?),
        Question::Requests => {
            let resource =
                Resource::ALL.into_iter().find(|r| r.name() == series.label("resource"))?;
            Reading::Request(resource, series.value()?)
        }
        Question::Running | Question::Owners | Question::Labels | Question::Annotations => {
            return None;
        }
    })
}
