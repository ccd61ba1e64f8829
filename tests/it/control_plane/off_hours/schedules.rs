//! The state follows from the time, and leaves the pool's manifest alone.

use serde_json::json;

use super::{FRIDAY_NIGHT, MONDAY_MORNING, Rig, weeknights};
use crate::support::karpenter::{POOLS, pool_manifest};
use crate::support::pacing::GATE;
use crate::support::{job_pod, wait_for, yaml};

pub fn without_karpenter_it_says_so_and_paces(rig: &Rig) {
    rig.controller.wait_for_log("the cluster has no karpenter.sh/v1 NodePools");
    let cluster = &rig.installation.cluster;
    cluster.add_nodes("plain", 1, &yaml("spec: {taints: [{key: batch, effect: NoSchedule}]}"));
    let spec = json!({"schedulingGates": [{"name": GATE}], "tolerations": [{"key": "batch"}]});
    let pod = job_pod(&json!({"metadata": {"labels": {"case": "gated"}}, "spec": spec}));
    cluster.api.create_pod("default", &pod).unwrap();
    cluster.running_pods("case=gated", 1);
    rig.settle();
    assert_eq!(rig.controller.process.log().matches("has no karpenter.sh/v1").count(), 1);
    assert_eq!(rig.controller.metric("jobpack_api_errors_total"), 0.0);
}

pub fn a_weekend_with_late_node_claims(rig: &mut Rig) {
    let sundays = "nodePoolSelector: {matchLabels: {team: web}}, timeZone: UTC, \
        windows: [{sleep: 0 0 * * SUN, wake: 0 12 * * SUN}]";
    rig.begin(&[("staging", &weeknights("batch")), ("web", sundays)]);
    let karpenter = rig.karpenter();
    karpenter.add_pool("batch", "limits: {cpu: 100}");
    karpenter.add_pool("web", "weight: 1");
    karpenter.add_node("batch", "batch-a");
    karpenter.add_node("web", "web-a");
    karpenter.add_claim("batch", "batch-starting", None);
    let blocked_at = |time| {
        rig.go_to(time);
        ["batch", "web"].map(|pool| karpenter.is_blocked(pool))
    };

    assert_eq!(blocked_at("2027-01-08T18:59:59+01"), [false, false]);
    assert_eq!(karpenter.terminating(), [""; 0]);
    assert_eq!(blocked_at("2027-01-08T19:00+01"), [true, false]);
    assert_eq!(rig.metric("nodes", "staging", "terminating"), 2.0);
    karpenter.terminate(&["batch-a", "batch-starting"]);
    let asleep = karpenter.wait_for_event("batch", "Asleep");
    assert_eq!(asleep, "No NodeClaim is left; staging is asleep until Mon 2027-01-11 07:00 CET");

    assert_eq!(blocked_at("2027-01-09T12:00+01"), [true, false]);
    assert_eq!(
        [rig.metric("pools", "staging", "asleep"), rig.metric("pools", "web", "awake")],
        [1.0; 2]
    );
    let next = r#"jobpack_sleep_next_transition_timestamp_seconds{schedule="staging"}"#;
    assert_eq!(rig.controller.metric(next), 1_799_647_200.0);
    karpenter.add_claim("batch", "batch-late", None);
    karpenter.add_node("batch", "batch-later");
    karpenter.terminate(&["batch-late", "batch-later"]);

    assert_eq!(blocked_at("2027-01-10T06:00Z"), [true, true]);
    karpenter.terminate(&["web-a"]);
    assert_eq!(blocked_at("2027-01-11T06:59:59+01"), [true, false]);
    assert_eq!(blocked_at(MONDAY_MORNING), [false, false]);
    assert_eq!(karpenter.pool("batch")["spec"], yaml("limits: {cpu: 100}"));
    assert_eq!(karpenter.pool("web")["spec"], yaml("weight: 1"));
    for reason in ["Sleeping", "DeletedNodeClaim", "Woke"] {
        karpenter.wait_for_event("batch", reason);
    }

    // A whole night that nobody saw is not made up for.
    karpenter.add_node("batch", "batch-monday");
    assert_eq!(blocked_at("2027-01-12T09:00+01"), [false, false]);
    assert_eq!(karpenter.terminating(), [""; 0]);
}

pub fn both_daylight_saving_changes(rig: &mut Rig) {
    let odd_hour = "nodePools: [web], timeZone: Europe/Berlin, windows: [{sleep: 30 2 * * *, wake: 15 2 * * *}]";
    rig.begin(&[("staging", &weeknights("batch")), ("web", odd_hour)]);
    for (time, pool, is_blocked) in [
        // Monday's wake comes an hour earlier in UTC than Friday's did, and in autumn an hour later.
        ("2027-03-29T04:59Z", "batch", true),
        ("2027-03-29T05:00Z", "batch", false),
        ("2027-11-01T05:59Z", "batch", true),
        ("2027-11-01T06:00Z", "batch", false),
        // 02:15 to 02:30 comes twice, and the pool wakes once.
        ("2027-10-31T02:20+02", "web", false),
        ("2027-10-31T02:30+02", "web", true),
        ("2027-10-31T02:20+01", "web", true),
    ] {
        rig.go_to(time);
        assert_eq!(rig.karpenter().is_blocked(pool), is_blocked, "{pool} at {time}");
    }
    // 02:30 never comes, and the pool sleeps all the same.
    rig.begin(&[("web", &odd_hour.replace("15 2", "0 6"))]);
    for (time, is_blocked) in [("2027-03-28T01:59+01", false), ("2027-03-28T03:00+02", true)] {
        rig.go_to(time);
        assert_eq!(rig.karpenter().is_blocked("web"), is_blocked, "{time}");
    }
}

pub fn gitops_sees_no_drift(rig: &mut Rig) {
    rig.begin(&[("staging", &weeknights("argo, flux, bare"))]);
    let (cluster, karpenter) = (&rig.installation.cluster, rig.karpenter());
    let kubectl = |verb: &str, cpu: u32| {
        let limits = format!("limits: {{cpu: {cpu}}}");
        let client_side =
            format!("{}\n{}", pool_manifest("argo", &limits), pool_manifest("bare", "weight: 1"));
        let server_side = pool_manifest("flux", &limits).to_string();
        cluster.kubectl(&[verb, "-f", "-"], &client_side).text().to_owned()
            + cluster.kubectl(&[verb, "--server-side", "-f", "-"], &server_side).text()
    };
    let blocks = || rig.controller.metric(r#"jobpack_sleep_writes_total{action="block"}"#);
    kubectl("apply", 100);
    rig.go_to(FRIDAY_NIGHT);
    let blocks_before = blocks();
    assert_eq!(kubectl("diff", 100), "");
    kubectl("apply", 100);
    kubectl("apply", 200);
    rig.settle();
    assert_eq!(blocks(), blocks_before);
    for pool in ["argo", "flux"] {
        assert_eq!(karpenter.pool(pool)["spec"], yaml("limits: {cpu: 200, pods: '0'}"));
    }

    cluster.api.patch(&format!("{POOLS}/argo"), &yaml("spec: {limits: {pods: null}}")).unwrap();
    karpenter.wait_for_event("argo", "BlockRestored");
    assert!(karpenter.is_blocked("argo"));
    cluster
        .kubectl(&["replace", "-f", "-"], &pool_manifest("bare", "weight: 1").to_string())
        .text();
    wait_for("the block", || karpenter.is_blocked("bare").then_some(()));

    rig.go_to(MONDAY_MORNING);
    assert_eq!(kubectl("diff", 200), "");
    assert_eq!(karpenter.pool("flux")["spec"], yaml("limits: {cpu: 200}"));
    assert_eq!(karpenter.pool("bare")["spec"], yaml("weight: 1"));
}
