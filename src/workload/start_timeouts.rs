//! How long each framework waits for a pod to start, by default. None of that is on the pod.

use std::time::Duration;

use super::framework::Framework;
use super::frameworks::{FRAMEWORKS, KUEUE_POD_SET};
use super::metadata::Key::{Annotation, Label};
use super::metadata::PodMetadata;
use super::sign::Sign::{self, Has};
use super::sign::any_is_on;
use crate::k8s::{duration, names};

/// Of tools that name no pod, and so are no row of the table of frameworks.
const OTHERS: [(&str, Sign, u64); 3] = [
    ("Apache's Spark operator", Has(Label("spark.operator/spark-app-name")), 300),
    // It then requeues the whole Job, and kills the pods that run.
    ("Kueue", Has(Label(KUEUE_POD_SET)), 1800),
    // It fails a task on any condition that is false, and a gate brings one.
    ("Luigi", Sign::When(is_luigis), 0),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StartTimeout {
    pub framework: &'static str,
    pub after: Duration,
}

impl StartTimeout {
    /// The shortest, since an orchestrator passes its labels on to the pods of the engines that it launches.
    /// A pod's own window says that its owner has raised the time-out.
    pub fn of(pod: &dyn PodMetadata) -> Option<Self> {
        let of_framework = |it: &Framework| {
            Some((it.name, it.start_timeout_seconds?)).filter(|_| any_is_on(it.signs, pod))
        };
        let others = OTHERS.iter().filter(|(_, sign, _)| sign.is_on(pod));
        let all = FRAMEWORKS.iter().filter_map(of_framework).chain(others.map(|it| (it.0, it.2)));
        let (framework, seconds) = all.min_by_key(|(_, seconds)| *seconds)?;
        let own_window = pod.word(Annotation(names::START_WITHIN)).map(duration::parse);
        let is_raised = own_window.is_some_and(|it| it.is_ok_and(|window| !window.is_zero()));
        (seconds == 0 || !is_raised)
            .then(|| Self { framework, after: Duration::from_secs(seconds) })
    }

    /// The rest is for the node to start the pod in.
    pub fn start_limit(self) -> Duration {
        self.after / 2
    }
}

/// Its Job is named by the task, a time of 14 digits, and 16 hex digits.
fn is_luigis(pod: &dyn PodMetadata) -> bool {
    let mut parts = pod.owner("batch", "Job").unwrap_or_default().rsplit('-');
    let mut next_is = |length, is_allowed: fn(&u8) -> bool| {
        parts.next().is_some_and(|it| it.len() == length && it.as_bytes().iter().all(is_allowed))
    };
    next_is(16, u8::is_ascii_hexdigit) && next_is(14, u8::is_ascii_digit)
}

#[test]
fn a_pod_has_the_shortest_time_out_of_its_frameworks_unless_it_has_a_window_of_its_own() {
    const LUIGI: &str = "ownerReferences: [{apiVersion: batch/v1, kind: Job, uid: a, name: sum-20270102030405-0123456789abcdef}]";
    const WINDOW: &str = "annotations: {jobpack.dev/start-within: 1h}";
    const AIRFLOW: &str =
        "labels: {kubernetes_pod_operator: 'True', airflow-worker: a, spark-role: driver}";
    for (metadata, seconds) in [
        (AIRFLOW.into(), Some(120)),
        (format!("{AIRFLOW}, {WINDOW}"), None),
        (format!("{AIRFLOW}, {}", WINDOW.replace("1h", "'0'")), Some(120)),
        (format!("{AIRFLOW}, {}", WINDOW.replace("1h", "soon")), Some(120)),
        ("annotations: {job.runner.gitlab.com/name: lint}".into(), Some(180)),
        ("labels: {kueue.x-k8s.io/podset: main}".into(), Some(1800)),
        (format!("{LUIGI}, {WINDOW}"), Some(0)),
        (LUIGI.replace("-0123", "-"), None),
    ] {
        let json: serde_json::Value = serde_saphyr::from_str(&format!("{{{metadata}}}")).unwrap();
        let pod: crate::k8s::object::Metadata = serde_json::from_str(&json.to_string()).unwrap();
        assert_eq!(StartTimeout::of(&pod).map(|it| it.after.as_secs()), seconds, "{metadata}");
    }
}
