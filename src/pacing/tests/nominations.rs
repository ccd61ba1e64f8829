//! Pods whose node the plan cannot foresee.

use super::{NOTHING, TestCluster, patient, reported, takes};
use crate::pacing::{WaitReason, WriteFailure};

const HAS_CLAIM: &str = "spec: {volumes: [{persistentVolumeClaim: {claimName: shared}}]}";
const SPREADS: &str = "spec: {topologySpreadConstraints: [{topologyKey: zone}]}";

fn three_nodes(limit: u32) -> TestCluster {
    let mut cluster = TestCluster::with_limit(limit);
    cluster.node("x", "").node("y", "").node("z", "");
    cluster
}

#[test]
fn pods_with_a_claim_fill_nodes_side_by_side_with_one_nodes_worth_on_their_way() {
    let mut cluster = three_nodes(2);
    assert_eq!(cluster.burst("p", 12, HAS_CLAIM).steps(), ["p0 x", "p4 y"]);
    assert_eq!(cluster.steps(), NOTHING);
    cluster.landed("p0", "x", "nominated", HAS_CLAIM).landed("p4", "y", "nominated", HAS_CLAIM);
    assert_eq!(cluster.steps(), ["p1 x", "p5 y"]);
}

#[test]
fn a_pod_that_waits_for_its_volume_soon_holds_up_no_other() {
    let (mut cluster, has_claim) = (three_nodes(1), format!("{HAS_CLAIM}, {}", patient(1)));
    assert_eq!(cluster.burst("p", 2, &has_claim).steps(), ["p0 x"]);
    cluster.released("p0", &format!("{HAS_CLAIM}, status: {{nominatedNodeName: x}}"));
    assert_eq!(cluster.at(2).steps(), NOTHING);
    assert_eq!(cluster.at(3).steps(), ["p1 x"]);
}

#[test]
fn a_pod_with_a_resource_claim_is_not_nominated_since_the_claim_may_be_missing() {
    let (mut cluster, claims) = (three_nodes(1), "spec: {resourceClaims: [{name: a}]}");
    assert_eq!(cluster.gated("other/a", claims).steps(), ["other/a unmodelled"]);
    assert_eq!(cluster.released("other/a", claims).at(3).gated("b", "").steps(), ["b x"]);
}

#[test]
fn a_pod_that_is_refused_for_its_own_claim_speaks_for_others_only_at_first() {
    let lacking = |claim| {
        let volumes = format!("volumes: [{{persistentVolumeClaim: {{claimName: {claim}}}}}]");
        format!("spec: {{{volumes}}}, {}", reported(WaitReason::Node))
    };
    let mut cluster = TestCluster::with_limit(8);
    cluster.gated("same", &lacking("shared")).burst("p", 2, &lacking("another"));
    assert_eq!(cluster.at(600).refused("scout", HAS_CLAIM).at(660).steps(), NOTHING);
    assert_eq!(cluster.at(661).steps(), ["same max_wait"]);
}

#[test]
fn pods_whose_node_cannot_be_foreseen_go_until_one_node_could_have_twice_the_limit() {
    for (spec, at_first) in [(HAS_CLAIM, 2), (&*format!("{SPREADS}, {}", takes("2s")), 4)] {
        let mut cluster = three_nodes(2);
        cluster.node("large", "status: {allocatable: {cpu: '99'}}").burst("p", 8, spec);
        let mut landed = 0;
        while let steps @ [_, ..] = &cluster.steps()[..] {
            assert!(steps.len() <= 2, "{steps:?}");
            for (pod, _) in steps.iter().filter_map(|step| step.split_once(' ')) {
                cluster.landed(pod, "large", "nominated", spec);
                landed += 1;
            }
        }
        assert_eq!((landed, cluster.state.is_slowed()), (at_first, false));
        // That holds no pod for long.
        assert_eq!(cluster.at(30).steps().len(), 8 - at_first);
    }
}

#[test]
fn a_liking_for_other_pods_yields_in_a_burst() {
    let likes = "spec: {affinity: {podAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [
        {podAffinityTerm: {topologyKey: zone, labelSelector: {matchLabels: {app: db}}}}]}}}";
    assert_eq!(
        three_nodes(2).burst("p", 8, likes).steps(),
        ["p0 unmodelled", "p4 y", "p1 x", "p5 y"]
    );
}

#[test]
fn pods_wait_behind_their_like_that_the_scheduler_refuses_and_go_one_by_one_when_due() {
    let mut cluster = three_nodes(2);
    cluster.refused("a", HAS_CLAIM).refused("b", HAS_CLAIM).gated("c", HAS_CLAIM);
    assert_eq!(cluster.gated("other/a", HAS_CLAIM).steps(), ["other/a x", "c marked"]);
    cluster.finish("c", Some(WriteFailure::Outdated));
    cluster.gated("c", &format!("{HAS_CLAIM}, {}", reported(WaitReason::Node)));
    cluster
        .gated("d", &format!("{HAS_CLAIM}, {}", reported(WaitReason::Node)))
        .running("other/a", "x", "");
    assert_eq!(cluster.at(600).steps(), ["c max_wait"]);
}

#[test]
fn ignored_nominations_slow_down_their_own_namespace_alone() {
    let mut cluster = TestCluster::with_limit(1);
    let large = "status: {allocatable: {cpu: '99'}}";
    cluster
        .node("x", "")
        .node("y", "")
        .node("z", "")
        .node("far", &format!("{large}, spec: {{unschedulable: true}}"));
    for pod in (0..3).map(|index| format!("odd/{index}")) {
        assert_eq!(cluster.gated(&pod, "").steps().len(), 1);
        cluster.running(&pod, "far", "");
    }
    assert!(cluster.state.is_slowed());
    assert_eq!(cluster.burst("odd/p", 6, "").steps(), ["odd/p0 x"]);
    assert_eq!(cluster.burst("p", 6, "").steps().len(), 2);
    cluster.at(60).steps();
    assert!(!cluster.state.is_slowed());
}
