use serde_json::{Value, json};

use super::*;
use crate::input::source::Source;
use crate::k8s::object::from_json;
use crate::usage::document::Document;
use crate::usage::evidence::Evidence;
use crate::usage::io::{learned, table_file};

const START: i64 = 1_800_000_000;
const DAY: i64 = 24 * 3600;

fn time(second: i64) -> Timestamp {
    Timestamp::from_second(START + second).unwrap()
}

/// One pod of the Job `rollup`, on a node of 4 CPUs.
#[derive(Clone, Copy)]
struct Trial {
    millicores: u64,
    seconds: i64,
    sampled_seconds: i64,
    node_cores: u64,
    request: &'static str,
    memory_request: &'static str,
    limit: &'static str,
    /// With none, the pod is deleted while it runs.
    phase: Option<&'static str>,
    reason: &'static str,
    mebibytes: u64,
    /// The memory limit at which the kernel kills it.
    killed_at: Option<&'static str>,
}

const USUAL: Trial = Trial {
    millicores: 400,
    seconds: 120,
    sampled_seconds: 120,
    node_cores: 1,
    request: "100m",
    memory_request: "0",
    limit: "0",
    phase: Some("Succeeded"),
    reason: "",
    mebibytes: 100,
    killed_at: None,
};

impl Trial {
    fn pod(self, phase: &str) -> Option<JobPod> {
        let owner =
            json!({"apiVersion": "batch/v1", "kind": "Job", "name": "rollup-29453760", "uid": "1"});
        let requests = json!({"cpu": self.request, "memory": self.memory_request});
        let resources = json!({"requests": requests, "limits": {"cpu": self.limit, "memory": self.killed_at.unwrap_or("0")}});
        let end = json!({"exitCode": 0, "reason": self.killed_at.map(|_| "OOMKilled"), "startedAt": time(0), "finishedAt": time(self.seconds)});
        let running = json!({"running": {"startedAt": time(0)}});
        let state = if phase == "Running" { running } else { json!({"terminated": end}) };
        let status = json!({"name": "app", "image": "", "imageID": "", "ready": false, "restartCount": 0, "state": state});
        let pod = json!({
            "metadata": {"name": "a", "namespace": "team", "ownerReferences": [owner]},
            "spec": {"nodeName": "node", "containers": [{"name": "app", "resources": resources}]},
            "status": {"phase": phase, "reason": self.reason, "containerStatuses": [status]},
        });
        JobPod::of(&from_json(&pod.to_string()).unwrap())
    }

    fn sample(self, learner: &mut Learner, second: i64, usage: &Value) {
        let pod = json!([{
            "metadata": {"namespace": "team", "name": "a"}, "timestamp": time(second), "window": "15s",
            "containers": [{"name": "app", "usage": usage}],
        }]);
        let node =
            json!([{"metadata": {"name": "node"}, "usage": {"cpu": self.node_cores.to_string()}}]);
        let (pods, nodes): (Vec<_>, Vec<_>) =
            (from_json(&pod.to_string()).unwrap(), from_json(&node.to_string()).unwrap());
        learner.sample(&pods, &nodes, |_| "4".parse().ok());
    }

    fn run(self, table: &mut Document) {
        let (mut learner, uid) = (Learner::default(), Uid::from("1"));
        learner.set_pod(&uid, self.pod("Running"), time(0));
        let usage = json!({"cpu": format!("{}n", self.millicores * 1_000_000), "memory": format!("{}Mi", self.mebibytes)});
        for second in (15..=self.sampled_seconds).step_by(15) {
            // Each is served twice.
            (0..2).for_each(|_| self.sample(&mut learner, second, &usage));
        }
        self.sample(&mut learner, self.seconds + 15, &json!({"cpu": "0", "memory": "0"}));
        (0..2).for_each(|_| self.end(&mut learner));
        table.learn(&Vec::from(learner.ended), time(self.seconds));
    }

    fn end(self, learner: &mut Learner) {
        let pod = self.phase.and_then(|phase| self.pod(phase));
        learner.set_pod(&"1".into(), pod, time(self.seconds));
    }
}

fn table_after(trials: &[Trial]) -> Document {
    let mut table = Document::default();
    trials.iter().for_each(|trial| trial.run(&mut table));
    table
}

/// The first row's CPU, memory, runs and duration.
fn after(trials: &[Trial]) -> String {
    let text = String::from_utf8(table_after(trials).to_csv().unwrap()).unwrap();
    let row = text.lines().nth(1).and_then(|row| row.strip_prefix("team,rollup,app,"));
    let cells = row.unwrap_or_default().split(',');
    Vec::from_iter(cells.filter(|cell| !cell.ends_with('Z') && !cell.contains('=')))
        .join(" ")
        .trim_end()
        .into()
}

fn evidence_after(trials: &[Trial]) -> Evidence {
    table_after(trials).learned_uses().next().unwrap().evidence
}

fn least_after(trials: &[Trial], resource: Resource) -> Option<String> {
    evidence_after(trials).least_request(resource).map(|it| resource.format(it))
}

const FAILED: Trial = Trial { phase: Some("Failed"), ..USUAL };

#[test]
fn one_run_makes_a_row_which_rises_at_once() {
    assert_eq!(after(&[USUAL]), "460m 115Mi 1 2m");
    assert_eq!(after(&[USUAL, Trial { millicores: 1000, ..USUAL }]), "1150m 115Mi 2 2m");
}

#[test]
fn an_outlier_fades_within_a_few_runs_also_of_short_jobs_and_of_deleted_pods() {
    let good = Trial { millicores: 200, ..USUAL };
    let short = Trial { seconds: 30, sampled_seconds: 15, ..good };
    for usual in [good, short, Trial { phase: None, ..good }] {
        let spun = Trial { millicores: 12_000, ..usual };
        let cores = |trials: &[Trial]| table_after(trials).learned_uses().next().unwrap().used[0];
        assert!(cores(&[usual, spun]) > 11.9);
        assert!(cores(&[usual, spun, usual, usual, usual, usual]) < 0.27);
        assert!(cores(&[usual, Trial { phase: Some("Failed"), ..spun }]) < 0.21);
    }
}

#[test]
fn only_whole_runs_let_a_request_be_lowered() {
    let least = |trial| Resource::ALL.map(|it| least_after(&[trial; 3], it));
    assert_eq!(least(USUAL), [Some("420m".into()), Some("115Mi".into())]);
    assert_eq!(least_after(&[USUAL; 2], Resource::Memory), None);
    for (name, trial) in [
        ("deleted", Trial { phase: None, ..USUAL }),
        ("short", Trial { seconds: 40, sampled_seconds: 30, ..USUAL }),
        ("seen in part", Trial { seconds: 600, ..USUAL }),
        ("seen but for ten minutes", Trial { seconds: 7200, sampled_seconds: 6600, ..USUAL }),
    ] {
        assert_eq!(least(trial), [None, None], "{name}");
    }
    assert_eq!(least(Trial { node_cores: 4, ..USUAL })[0], None, "starved");
}

#[test]
fn the_margin_of_lowered_memory_grows_with_how_much_the_runs_differ() {
    let least = |peaks: [u64; 3]| {
        least_after(&peaks.map(|mebibytes| Trial { mebibytes, ..USUAL }), Resource::Memory)
    };
    assert_eq!(least([400, 400, 400]).unwrap(), "460Mi");
    assert_eq!(least([400, 200, 400]).unwrap(), "558Mi");
}

#[test]
fn a_starved_run_gives_a_lower_bound_a_modest_step_above_what_it_got() {
    let starved =
        Trial { millicores: 200, node_cores: 4, seconds: 240, sampled_seconds: 240, ..USUAL };
    assert_eq!(after(&[starved]), "288m 115Mi 1 4m");
    assert_eq!(after(&[starved, starved]), "288m 115Mi 2 4m");
    assert_eq!(evidence_after(&[starved]).free_runs, 0);
    assert!(after(&[starved, USUAL]).starts_with("460m"));
}

#[test]
fn a_busy_neighbour_does_not_raise_the_row_of_a_job_that_uses_what_it_asks_for() {
    let alone = Trial { millicores: 950, request: "1", ..USUAL };
    assert_eq!(after(&[Trial { node_cores: 4, ..alone }]), after(&[alone]));
}

#[test]
fn unlike_jobs_of_one_name_each_learn_a_row() {
    let large = Trial { millicores: 3000, request: "3", ..USUAL };
    let table = table_after(&[USUAL, large, USUAL]);
    let rows = table.learned_uses().map(|it| (it.workload, (it.used[0] * 10.0).round()));
    assert_eq!(Vec::from_iter(rows), [("rollup", 4.0), ("rollup", 30.0)]);
}

#[test]
fn a_kill_teaches_at_once_and_ends_lowering_while_other_failures_teach_nothing() {
    let killed = Trial { killed_at: Some("200Mi"), ..FAILED };
    assert!(after(&[USUAL, killed]).starts_with("460m 345Mi"));
    assert_eq!(evidence_after(&[killed]).killed_at, "200Mi".parse().ok());
    assert_eq!(least_after(&[USUAL, USUAL, USUAL, killed], Resource::Memory), None);
    assert_eq!(after(&[USUAL, Trial { mebibytes: 900, ..FAILED }]), after(&[USUAL]));
}

#[test]
fn without_metrics_a_run_that_succeeds_still_gives_its_run_time() {
    let unseen = Trial { sampled_seconds: 0, seconds: 5400, ..USUAL };
    assert_eq!(after(&[unseen]), "  1 1h30m");
    assert_eq!(after(&[Trial { phase: Some("Failed"), ..unseen }]), "");
}

#[test]
fn a_job_that_a_shutdown_cut_short_gives_no_run_time() {
    assert_eq!(after(&[Trial { reason: "Terminated", ..USUAL }]), "460m 115Mi 1");
}

#[test]
fn an_ended_run_says_when_it_ended_and_is_kept_for_a_while() {
    let mut learner = Learner::default();
    for (uid, seen) in [("a", 200), ("b", 1000), ("c", 1200)] {
        learner.set_pod(&uid.into(), USUAL.pod("Succeeded"), time(seen));
    }
    let times = Vec::from_iter(learner.ended().map(|run| [run.ended, run.seen]));
    assert_eq!(times, [[time(120), time(1000)], [time(120), time(1200)]]);
}

/// The average of samples that come 15 s apart from the container's start, each with a window of 5m.
fn millicores_from_an_adapter(samples: &[&str]) -> f64 {
    let mut learner = Learner::default();
    learner.set_pod(&"1".into(), USUAL.pod("Running"), time(0));
    for (cpu, second) in samples.iter().zip((15..).step_by(15)) {
        let odd = json!({"metadata": {"name": "odd"}, "timestamp": null, "containers": null});
        let list = json!({"items": [odd, {
            "metadata": {"namespace": "team", "name": "a"}, "timestamp": time(second), "window": "5m0s",
            "containers": [{"name": "app", "usage": {"cpu": cpu, "memory": "1Gi"}}],
        }]});
        let MetricsList(pods) = from_json(&list.to_string()).unwrap();
        learner.sample(&pods, &[], |_| None);
    }
    USUAL.end(&mut learner);
    (learner.ended[0].run.sampled.unwrap().cores * 1000.0).round()
}

#[test]
fn an_adapters_window_and_first_zeros_are_not_taken_for_use_and_an_odd_item_costs_only_itself() {
    assert_eq!(millicores_from_an_adapter(&[&["100m"][..], &["1"; 8]].concat()), 900.0);
    assert_eq!(millicores_from_an_adapter(&["0", "0", "1", "1", "0", "1"]), 750.0);
}

/// Each row is a namespace, a workload, its runs and the days since the last.
fn table(rows: impl Iterator<Item = (&'static str, String, u32, i64)>) -> Document {
    let row = |(namespace, workload, runs, days): (&str, String, u32, i64)| {
        format!("{namespace},{workload},app,1,{runs},{}\n", time(-days * DAY))
    };
    let text = "namespace,workload,container,cpu,runs,updated\n".to_owned()
        + &rows.map(row).collect::<String>();
    Document::parse(&Source::new("learned", text)).unwrap()
}

#[test]
fn a_name_that_never_recurs_expires_first() {
    let rows = [("once", 1, 36), ("lately", 1, 30), ("often", 9, 80), ("gone", 9, 91)];
    let mut table =
        table(rows.into_iter().map(|(name, runs, days)| ("a", name.into(), runs, days)));
    table.learn(&[], time(0));
    assert_eq!(Vec::from_iter(table.records.keys().map(|key| &key.workload)), ["lately", "often"]);
}

#[test]
fn a_table_shrinks_at_the_cost_of_the_largest_namespace_and_of_its_one_off_names() {
    let flood = (0..1000).map(|n| ("loud", format!("new-{n}"), 1, 0));
    let old = |namespace, runs| (0..20).map(move |n| (namespace, format!("old-{n}"), runs, 30));
    let mut table = table(flood.chain(old("loud", 9)).chain(old("quiet", 1)));
    while table.records.len() > 60 {
        table.shrink();
    }
    assert_eq!(table.records.keys().filter(|key| key.workload.starts_with("old")).count(), 40);
}

#[test]
fn a_first_run_that_shows_nothing_gives_no_row() {
    let deleted_at_once = Trial { phase: None, sampled_seconds: 0, ..USUAL };
    assert_eq!([after(&[FAILED]), after(&[deleted_at_once])], ["", ""]);
}

#[test]
fn a_bad_row_becomes_a_comment_and_one_with_no_value_goes() {
    let stored =
        "namespace,workload,container,cpu,memory\na,empty,app,,\na,typo,app,500,\nb,fine,app,1,\n";
    let (table, fault) = learned::open("learned".into(), stored.into()).unwrap();
    assert!(fault.unwrap().to_string().starts_with("learned:2: "));
    assert_eq!(
        String::from_utf8(table.to_csv().unwrap()).unwrap(),
        "namespace,workload,container,cpu,memory,runs,updated\n# Not valid: a,typo,app,500,\nb,fine,app,1,,,\n"
    );
}

/// As people, tools and broken pipes leave them.
fn random_line(rng: &mut fastrand::Rng) -> Vec<u8> {
    const CELLS: [&[u8]; 22] = [
        b"",
        b"",
        b"a",
        b"team",
        b"app",
        b"*",
        b"500",
        b"500m",
        b"1Gi",
        b"0",
        b"1h",
        b"-1",
        b"\"",
        b"\"a,\"\"b\"",
        b"\"a\nb\"",
        b"# note",
        b"cpu",
        b"\0",
        b"\xe9",
        b"\r",
        b"1e30",
        b"2020-01-01",
    ];
    let mut cells = Vec::from_iter((0..rng.usize(..11)).map(|_| CELLS[rng.usize(..CELLS.len())]));
    if rng.bool() {
        cells.splice(..0, [&b"team"[..], [&b"rollup"[..], b"other"][rng.usize(..2)], b"app"]);
    }
    [cells.join(&b","[..]), b"\n".to_vec()].concat()
}

#[test]
fn whatever_the_table_held_and_whatever_ran_the_controller_can_read_what_it_writes() {
    for seed in 0..400 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let header = "namespace,workload,container,cpu,memory,runs,updated,duration,team\n";
        let mut stored = Vec::from(if rng.u8(..8) > 0 { header } else { "" });
        stored.extend(b"quiet,kept,app,750m\n");
        for _ in 0..3 {
            (0..rng.usize(..6)).for_each(|_| stored.extend(random_line(&mut rng)));
            let (mut table, _) = learned::open("learned".into(), stored).unwrap();
            let trial = Trial {
                millicores: rng.choice([0, 1, 400, 50_000, 900_000]).unwrap(),
                seconds: rng.choice([0, 20, 120, 40_000_000]).unwrap(),
                sampled_seconds: rng.choice([0, 15, 120]).unwrap(),
                node_cores: rng.u64(..5),
                request: rng.choice(["0", "100m", "2"]).unwrap(),
                memory_request: rng.choice(["0", "1Gi"]).unwrap(),
                limit: rng.choice(["0", "100m"]).unwrap(),
                phase: rng.choice([None, Some("Failed"), Some("Succeeded")]).unwrap(),
                killed_at: rng.choice([None, None, Some("0"), Some("1Gi")]).unwrap(),
                ..USUAL
            };
            trial.run(&mut table);
            stored = table.to_csv().unwrap();

            let text = String::from_utf8_lossy(&stored);
            let source = table_file::decode("learned".into(), stored.clone()).unwrap();
            let read = Document::parse(&source)
                .unwrap_or_else(|errors| panic!("seed {seed}: {}\n{text}", errors[0]));
            assert!(read.records.keys().eq(table.records.keys()), "seed {seed}:\n{text}");
            assert!(text.contains("\nquiet,kept,app,750m,"), "seed {seed}:\n{text}");
        }
    }
}
