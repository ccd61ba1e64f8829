use std::fmt::Write;
use std::time::Duration;

use fastrand::Rng;

use super::outcome::Outcome;
use super::scenario::Scenario;
use super::*;
use crate::input::source::Source;
use crate::policy::files;
use crate::usage::UsageTable;

const HEADER: &str = "namespace,workload,submitted,duration,cpu,requested\n";
const START: u64 = 1_767_571_200;

fn model() -> Model {
    Model {
        node_cpu: "16".parse().unwrap(),
        node_memory: "64Gi".parse().unwrap(),
        scale_up_delay: Duration::from_secs(90),
        scale_down_delay: Duration::from_secs(600),
        start_time: Duration::from_secs(10),
        price: Some(2.0),
        spot: None,
        standing_nodes: Vec::new(),
        has_autoscaler: true,
    }
}

fn study(rows: &str) -> Study {
    study_in(model(), rows)
}

fn study_in(model: Model, rows: &str) -> Study {
    let trace = Trace::parse(&Source::new("trace.csv", format!("{HEADER}{rows}"))).unwrap();
    Study::new(trace, files::sources(&[]).unwrap(), UsageTable::default(), model).unwrap()
}

fn play(study: &Study, scenario: Scenario) -> Outcome {
    study.play(scenario, &|| {}).unwrap()
}

/// Twelve hours, with 120 workloads on each and 40 in between. If they are not `regular`, the length of
/// a run says nothing of the next.
fn hourly(seed: u64, are_regular: bool) -> String {
    let (mut rng, mut rows) = (Rng::with_seed(seed), String::new());
    let long_tail = |rng: &mut Rng| (180.0 / (1.0 - rng.f64()).powf(0.8)).min(3300.0);
    for workload in 0..160 {
        let (minute, cpu) = (if workload < 120 { 0 } else { rng.u64(1..60) }, 250 * rng.u32(1..9));
        let own = long_tail(&mut rng);
        for hour in 0..12 {
            let usual = if are_regular { own } else { long_tail(&mut rng) };
            let (at, seconds) =
                (START + hour * 3600 + minute * 60, usual * (0.7 + 0.6 * rng.f64()));
            writeln!(rows, "batch,job-{workload},{at},{seconds:.0},{cpu}m").unwrap();
        }
    }
    rows
}

#[test]
fn one_run_pays_for_its_nodes_arrival_its_start_and_the_scale_down_delay() {
    let comparison = study(&format!("a,b,{START},1h49m50s,4")).compare(&|| {}).unwrap();
    assert_eq!((comparison.floor_node_hours, comparison.floor_cost), (0.46, Some(0.92)));
    for it in [&comparison.spread, &comparison.packed, &comparison.jobpack] {
        assert_eq!((it.node_hours, it.cost, it.wait_p99_seconds), (2.03, Some(4.05), 90));
        assert_eq!((it.empty_node_hours, it.fullest_node_percent), (0.17, 25.0));
    }
    let savings = Vec::from_iter(comparison.changes.iter().map(|it| it.saved_node_hours));
    assert_eq!((savings, comparison.top_workloads[0].node_hours), (vec![0.0, 0.15], 1.83));
}

#[test]
fn run_times_and_a_window_each_cut_the_node_hours_with_no_overload_and_no_job_late() {
    let study = study(&hourly(1, true));
    let window = Scenario::StartWithin(Duration::from_mins(30));
    let [packed, jobpack, relaxed] =
        [Scenario::Packed, Scenario::Jobpack, window].map(|it| play(&study, it));
    let ratios = [&jobpack, &relaxed].map(|it| it.node_hours / packed.node_hours);
    assert!(ratios[0] <= 0.8 && ratios[1] <= 0.55, "{ratios:?}");
    for it in [&jobpack, &relaxed] {
        assert!(it.fullest_node_percent <= 100.0 && it.log.stays.len() == study.trace().len());
    }
    assert!(
        jobpack.wait_max_seconds <= packed.wait_max_seconds + 60,
        "{}",
        jobpack.wait_max_seconds
    );
    assert!(relaxed.late_runs == 0 && (600..1800).contains(&relaxed.wait_max_seconds));
}

#[test]
fn run_times_that_are_noise_neither_cost_nor_leak_from_the_trace() {
    // One such trace by itself can be 3% off.
    let studies = [2, 3, 4].map(|seed| study(&hourly(seed, false)));
    let total = |scenario| studies.iter().map(|it| play(it, scenario).node_hours).sum::<f64>();
    let ratio = total(Scenario::Jobpack) / total(Scenario::Packed);
    assert!((0.95..=1.02).contains(&ratio), "{ratio}");
}

#[test]
fn a_starved_first_run_is_slowed_and_later_ones_are_sized_either_way() {
    let burst = |hour: u64, used: &str, asked: &str| {
        format!("a,b,{},5m,{used},{asked}\n", START + hour * 3600).repeat(16)
    };
    let too_low = study(&(burst(0, "1500m", "500m") + &burst(1, "1500m", "500m")));
    let nodes = |study, scenario| play(study, scenario).log.nodes.len();
    let minutes_of_each_burst = |scenario| {
        let stays = play(&too_low, scenario).log.stays;
        [0, 16].map(|first| {
            stays[first].time[1].duration_since(stays[first].time[0]).unwrap().as_secs() / 60
        })
    };
    assert_eq!(minutes_of_each_burst(Scenario::Spread), [7, 7]);
    assert_eq!(minutes_of_each_burst(Scenario::Jobpack), [7, 5]);
    let too_high = study(&(burst(0, "500m", "4") + &burst(1, "500m", "4")));
    assert_eq!(
        [nodes(&too_high, Scenario::Jobpack), nodes(&too_high, Scenario::DirectionBoth)],
        [4 + 4, 4 + 1]
    );
}

#[test]
fn each_spelling_of_a_time_and_a_length_gives_the_same_run() {
    let read = |submitted: &str, length: &str| {
        let text =
            format!("Namespace;Workload;Submitted;Duration;CPU\na;b;{submitted};{length};0,5");
        let run = Trace::parse(&Source::new("t.csv", text))
            .map_err(|errors| errors[0].to_string())?
            .runs
            .remove(0);
        Ok::<_, String>((run.submitted, run.duration, run.cpu))
    };
    let plain = read("2026-01-05T00:00:00Z", "90s").unwrap();
    for time in [
        "2026-01-05 00:00:00",
        "2026-01-05 01:00+01:00",
        "2026-01-05 00:00:00 UTC",
        "2026/01/05 00:00:00",
        "2026/1/5 0:00",
        "2026-01-05 0:00",
        "2026-01-05 01:00:00 +0100 CET",
        "2026-01-05 00:00:00.000 +0000 UTC m=+0.01",
        "1767571200",
        "1767571200000",
    ] {
        assert_eq!(read(time, "90s"), Ok(plain), "{time}");
    }
    for length in
        ["90", "90,0", "1m30s", "1.5m", "1,5 min", "00:01:30", "0:01:30", "PT1M30S", "90S"]
    {
        assert_eq!(read("2026-01-05", length), Ok(plain), "{length}");
    }
    for (time, length) in [
        ("05/01/2026", "90s"),
        ("05/01/26", "90s"),
        ("1.76757E+12", "90s"),
        ("2026-01-05", "1,500"),
        ("2026-01-05", "1:30"),
    ] {
        assert!(
            read(time, length).is_err_and(|error| error.starts_with("t.csv:2:")),
            "{time} {length}"
        );
    }
}

#[test]
fn a_trace_may_have_run_suffixes_relative_times_and_cancelled_runs() {
    let read = |rows: &str| {
        Trace::parse(&Source::new(
            "t.csv",
            format!("namespace,workload,submitted,duration,cpu\n{rows}"),
        ))
    };
    let trace = read("a,sum-29983680,0,60,1\na,sum-29983740,3600,60,1\na,sum,3700,-1,1\n").unwrap();
    assert_eq!((trace.len(), trace.workloads.len(), trace.cancelled), (2, 1, 1));
    assert_eq!(trace.runs[1].submitted, trace.runs[0].submitted + Duration::from_hours(1));
    for rows in ["a,sum,46027.25,60,1\n", "a,sum,2026-01-05,60,1\na,sum,60,60,1\n"] {
        assert!(read(rows).is_err(), "{rows}");
    }
}

#[test]
fn a_namespace_is_the_same_in_any_letter_case() {
    let rows = ["data", "Data", "DATA"].map(|it| format!("{it},a,{START},1m,1\n")).concat();
    assert_eq!(study_in(model(), &rows).trace().workloads.len(), 1);
}

#[test]
fn no_job_is_reclaimed_twice_and_the_suggested_limit_halves_the_lost_work() {
    let rows = (0..60).flat_map(|slot| {
        ["5m", "5m", "10m", "100m"]
            .map(|length| format!("a,{length},{},{length},8\n", START + slot * 2500))
    });
    let spot = Some(SpotMarket { discount: 0.65, reclaims_per_hour: 0.5 });
    let comparison =
        study_in(Model { spot, ..model() }, &String::from_iter(rows)).compare(&|| {}).unwrap();
    let (spot, no_spot) = (comparison.spot.unwrap(), comparison.jobpack);
    let all = spot.all_spot.on_spot();
    assert!(no_spot.spot.is_none() && all.runs_reclaimed_twice > 5.0, "{all:?}");
    assert!((spot.all_spot.billed_node_hours - 0.35 * spot.all_spot.node_hours).abs() < 0.01);
    for it in spot.preferring().map(|it| &it.outcome) {
        assert!(
            it.on_spot().reclaimed_runs > 0.0 && it.on_spot().runs_reclaimed_twice == 0.0,
            "{it:?}"
        );
        assert!(it.billed_node_hours < no_spot.billed_node_hours);
    }
    let suggested =
        spot.preferring().find(|it| it.max_run_time == spot.suggested_max_run_time).unwrap();
    assert!(suggested.outcome.on_spot().lost_cpu_hours <= all.lost_cpu_hours / 2.0);
}

#[test]
fn the_loss_on_spot_is_what_is_to_be_expected_even_if_no_reclaim_is_drawn() {
    let rows = (0..100).map(|_| format!("a,b,{START},2h,160m\n"));
    let spot = Some(SpotMarket { discount: 0.65, reclaims_per_hour: 0.001 });
    let comparison =
        study_in(Model { spot, ..model() }, &String::from_iter(rows)).compare(&|| {}).unwrap();
    let all = comparison.spot.unwrap().all_spot;
    assert_eq!(all.log.stays.len(), 100);
    // Each run has a chance of 0.2%, and would lose an hour of its 160m.
    assert_eq!((all.on_spot().reclaimed_runs, all.on_spot().lost_cpu_hours), (0.2, 0.03));
}

#[test]
fn no_limit_is_suggested_where_nothing_is_reclaimed() {
    let rows = (0..6).map(|slot| format!("a,b,{},100m,8\n", START + slot * 9000));
    let spot = Some(SpotMarket { discount: 0.65, reclaims_per_hour: 0.0 });
    let comparison =
        study_in(Model { spot, ..model() }, &String::from_iter(rows)).compare(&|| {}).unwrap();
    assert_eq!(comparison.spot.unwrap().suggested_max_run_time, None);
}
