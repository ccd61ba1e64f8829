//! Protection keeps no node for a pod that has no work to lose.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::support::cluster::Cluster;
use crate::support::pacing::path_of;
use crate::support::twins::{Side, Twins};
use crate::support::{wait_for, yaml};

const PROTECTION: [&str; 2] =
    ["karpenter.sh/do-not-disrupt", "cluster-autoscaler.kubernetes.io/safe-to-evict"];

fn is_protected(side: &Side<'_>, job: &str) -> bool {
    let pod = &side.pods(job)[0];
    PROTECTION.iter().any(|key| pod["metadata"]["annotations"][key].is_string())
}

fn set_status(side: &Side<'_>, job: &str, status: &Value) {
    let path = format!("{}/status", path_of(&side.bound(job)[0]));
    side.api.patch(&path, &json!({"status": status})).unwrap();
}

#[test]
fn only_jobpacks_own_protection_is_lifted_and_it_is_restored_when_the_pod_starts() {
    let outcomes = Twins::start(Cluster::start(), &json!({})).play("idle", |side| {
        side.add_nodes("node", 1, "");
        let own = format!("metadata: {{annotations: {{{}: 'true'}}}}", PROTECTION[0]);
        let meshed = "spec: {containers: [{name: app, image: a}, {name: istio-proxy, image: a}]}";
        let jobs = [("own", &*own, 120), ("young", "", 50), ("stuck", "", 70), ("done", meshed, 1)];
        for (job, fields, minutes) in jobs {
            side.create(1, &side.job(job, "1", 3_600_000, fields));
            set_status(side, job, &json!({"startTime": Timestamp::now() - SignedDuration::from_mins(minutes)}));
        }
        let ended = "{phase: Running, containerStatuses: [{name: app, state: {terminated: {exitCode: 0}}}, {name: istio-proxy, state: {running: {}}}]}";
        set_status(side, "done", &yaml(ended));
        let told = |reason, count| (!side.has_jobpack || side.events(reason).len() == count).then_some(());
        wait_for("the Events", || told("ProtectionLifted", 2));
        let lifted = jobs.map(|(job, ..)| is_protected(side, job));
        set_status(side, "stuck", &json!({"phase": "Running"}));
        wait_for("the Event", || told("ProtectionRestored", 1));
        (lifted, is_protected(side, "stuck"))
    });
    assert_eq!(
        outcomes,
        [([true, false, false, false], false), ([true, true, false, false], true)]
    );
}
