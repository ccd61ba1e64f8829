//! Gates that the API server does not let go.

use super::{NOTHING, TestCluster};
use crate::pacing::{NamespaceVerdict, PodWrite, WriteFailure};

fn tries(cluster: &mut TestCluster) -> Vec<String> {
    cluster.begin(PodWrite::tries_the_gate)
}

#[test]
fn a_stuck_pod_takes_no_start_and_is_tried_until_it_goes() {
    let mut cluster = TestCluster::with_limit(1);
    assert_eq!(cluster.node("x", "").gated("bad/a", "").steps(), ["bad/a x"]);
    assert_eq!(
        cluster.finish("bad/a", Some(WriteFailure::Refused)),
        Some(NamespaceVerdict::Refuses)
    );
    assert_eq!(cluster.gated("good/a", "").steps(), ["good/a x"]);
    assert_eq!(cluster.running("good/a", "x", "").plan().counts.refused, 1);

    assert_eq!(tries(cluster.at(3)), ["bad/a tried"]);
    assert_eq!(
        cluster.finish("bad/a", Some(WriteFailure::Refused)),
        Some(NamespaceVerdict::Refuses)
    );
    assert_eq!(tries(&mut cluster), NOTHING);
    assert_eq!(tries(cluster.at(4)), ["bad/a tried"]);
    assert_eq!(cluster.finish("bad/a", None), None, "a dry run proves too little");
    assert_eq!(cluster.steps(), ["bad/a x"]);
    assert_eq!(cluster.finish("bad/a", None), Some(NamespaceVerdict::Allows));
}

#[test]
fn a_dry_run_finds_the_refusal_while_the_pods_still_wait_for_a_node() {
    let mut cluster = TestCluster::with_limit(1);
    assert_eq!(tries(cluster.burst("a/", 3, "")).len(), 1);
    let tried = cluster.begun[0].pod.clone();
    assert_eq!(cluster.finish(&tried, None), None);
    assert_eq!(tries(cluster.at(9)), NOTHING);
    assert_eq!(tries(cluster.at(10)).len(), 1);
    let tried = cluster.begun[0].pod.clone();
    assert_eq!(
        cluster.finish(&tried, Some(WriteFailure::Refused)),
        Some(NamespaceVerdict::Refuses)
    );
    // Once it is due, the release itself is tried.
    assert!(tries(cluster.at(600)).iter().all(|step| step.ends_with("max_wait")));
}

#[test]
fn another_pods_release_does_not_vouch_for_a_namespace_where_one_is_stuck() {
    let mut cluster = TestCluster::with_limit(8);
    assert_eq!(cluster.node("x", "").gated("stuck", "").steps(), ["stuck x"]);
    cluster.finish("stuck", Some(WriteFailure::Refused));
    assert_eq!(cluster.gated("fine", "").steps(), ["fine x"]);
    assert_eq!(cluster.finish("fine", None), None);
}

#[test]
fn a_namespace_whose_writes_hang_gets_one_at_a_time() {
    let mut cluster = TestCluster::with_limit(8);
    assert_eq!(cluster.node("x", "").gated("slow/a", "").steps(), ["slow/a x"]);
    assert_eq!(cluster.finish("slow/a", Some(WriteFailure::Unanswered)), None);
    assert_eq!(cluster.burst("slow/p", 2, "").steps(), ["slow/p0 x"]);
    assert_eq!(cluster.gated("quick/a", "").steps(), ["quick/a x"]);
    assert_eq!(
        cluster.finish("slow/p0", Some(WriteFailure::Unanswered)),
        Some(NamespaceVerdict::Fails)
    );
}

#[test]
fn a_write_that_succeeds_and_changes_nothing_strands_no_pod() {
    let mut cluster = TestCluster::with_limit(1);
    assert_eq!(cluster.gated("a", "").steps(), ["a marked"]);
    cluster.finish("a", None);
    assert_eq!(cluster.node("x", "").at(9).steps(), NOTHING);
    assert_eq!(cluster.at(10).steps(), ["a x"]);
    cluster.finish("a", None);
    assert_eq!(cluster.at(20).steps(), ["a x"]);
}

#[test]
fn a_take_back_is_tried_until_it_is_refused_and_one_that_hangs_slows_its_namespace() {
    let notes = r#"jobpack.dev/pace: '', jobpack.dev/resizable: 'app:cpu=100m', jobpack.dev/original-requests: '{"app":{"cpu":"100m"}}'"#;
    let raised = format!(
        "metadata: {{annotations: {{{notes}}}}}; spec: {{containers: [{{name: app, resources: {{requests: {{cpu: 64}}}}}}]}}"
    );
    let mut cluster = TestCluster::with_limit(8);
    cluster.node("x", "").gated("team/a", &raised);
    let resizes =
        |cluster: &mut TestCluster| cluster.begin(|it| matches!(it, PodWrite::Resize(_))).len();
    for (second, failure) in
        [(40, WriteFailure::Outdated), (50, WriteFailure::Unanswered), (60, WriteFailure::Refused)]
    {
        assert_eq!(resizes(cluster.at(second)), 1, "{failure:?}");
        cluster.finish("team/a", Some(failure));
        let is_slowed = cluster.state.namespaces.entry("team").has_just_failed(cluster.now);
        assert_eq!(is_slowed, second >= 50);
    }
    assert_eq!(resizes(cluster.at(70)), 0);
}
