//! What becomes of protected jobs.

use serde_json::json;

use super::{FRIDAY_NIGHT, MONDAY_MORNING, Rig, weeknights};
use crate::support::{wait_for, yaml};

pub fn wait_lets_protected_jobs_finish(rig: &mut Rig) {
    rig.begin(&[("staging", &weeknights("batch"))]);
    let (api, karpenter) = (&rig.installation.cluster.api, rig.karpenter());
    for (name, is_protected) in [("free", false), ("long", true), ("short", true), ("theirs", true)]
    {
        karpenter.add_node("batch", name);
        karpenter.add_job(name, name, is_protected);
    }
    api.patch("/api/v1/nodes/theirs", &yaml("spec: {unschedulable: true}")).unwrap();
    rig.go_to(FRIDAY_NIGHT);
    karpenter.terminate(&["free"]);
    assert!(karpenter.is_cordoned("long") && karpenter.is_cordoned("short"));
    assert!(
        karpenter.wait_for_event("batch", "Waiting").contains("node long is held by default/long")
    );
    assert_eq!(rig.metric("nodes", "staging", "held"), 3.0);

    karpenter.finish_job("short");
    karpenter.terminate(&["short"]);
    rig.go_to("2027-01-11T06:59+01");
    assert_eq!(
        rig.jobpack("status").text(),
        "SCHEDULE   NODEPOOL   STATE      NODES   NEXT\n\
         staging    batch      draining   2       wake Mon 2027-01-11 07:00 CET\n\n\
         batch: node long is held by default/long\nbatch: node theirs is held by default/theirs\n"
    );
    let listed = rig.jobpack("status staging -o json").json();
    let long =
        json!({"nodeClaim": "long", "node": "long", "fate": "held", "protected": ["default/long"]});
    assert_eq!(
        (&listed["controllerLive"], &listed["items"][0]["nodeClaims"][0]),
        (&json!(true), &long)
    );

    rig.go_to(MONDAY_MORNING);
    assert!(!karpenter.is_cordoned("long"));
    assert_eq!(api.get("/api/v1/nodes/theirs").unwrap()["spec"]["unschedulable"], true);
    assert_eq!(karpenter.terminating(), [""; 0]);
    assert!(!["free", "long", "theirs"].iter().any(|job| karpenter.is_evicted(job)));
}

pub fn force_ends_them_within_their_budget(rig: &mut Rig) {
    let [now, later] = [("batch", "drain: force"), ("web", "forceAfter: 2h")]
        .map(|(pool, drain)| format!("{}, {drain}", weeknights(pool)));
    rig.begin(&[("now", &now), ("later", &later)]);
    let (api, karpenter) = (&rig.installation.cluster.api, rig.karpenter());
    karpenter.add_node("batch", "batch-a");
    karpenter.add_node("web", "web-a");
    for (job, node) in [("ended", "batch-a"), ("budgeted", "batch-a"), ("spared", "web-a")] {
        karpenter.add_job(job, node, true);
    }
    let budgets = "/apis/policy/v1/namespaces/default/poddisruptionbudgets";
    let budget = "{metadata: {name: keep}, spec: {minAvailable: 1, selector: {matchLabels: {job: budgeted}}}}";
    api.create(budgets, &yaml(budget)).unwrap();

    rig.go_to(FRIDAY_NIGHT);
    assert_eq!(karpenter.terminating(), ["batch-a"]);
    assert_eq!(
        ["ended", "budgeted", "spared"].map(|job| karpenter.is_evicted(job)),
        [true, false, false]
    );
    assert!(karpenter.wait_for_event("batch", "Evicted").contains("default/ended"));
    assert!(karpenter.wait_for_event("batch", "Failed").contains("disruption budget"));
    assert!(rig.jobpack("status later").text().contains("evicted from Fri 2027-01-08 22:00 CET"));
    api.delete(budgets).unwrap();
    wait_for("the eviction", || karpenter.is_evicted("budgeted").then_some(()));

    // From the block at 20:00, and not from the window's start.
    rig.go_to("2027-01-08T21:59+01");
    assert_eq!(karpenter.terminating(), ["batch-a"]);
    rig.go_to("2027-01-08T22:00+01");
    assert!(karpenter.is_evicted("spared"));
    karpenter.terminate(&["batch-a", "web-a"]);
    assert_eq!(rig.controller.metric("jobpack_api_errors_total"), 0.0);
}
