//! What a waiting pod is told, and how often.

use super::{NOTHING, TestCluster, reported};
use crate::pacing::{PodWrite, WaitReason};

fn explained(cluster: &mut TestCluster) -> Vec<String> {
    cluster.begin(|order| matches!(order, PodWrite::Explain(_)))
}

#[test]
fn a_pod_is_told_after_a_while_and_again_when_the_reason_changes_or_the_event_expires() {
    let mut cluster = TestCluster::with_limit(1);
    cluster.gated("a", &reported(WaitReason::Node)).refused("scout", "");
    assert_eq!(explained(cluster.at(9)), NOTHING);
    assert_eq!(explained(cluster.at(10)), ["a node"]);
    let PodWrite::Explain(condition) = cluster.begun[0].order else { unreachable!() };
    // It keeps its turn until there is room, so it is told no time.
    assert!(condition.is_unschedulable && condition.message(None).ends_with("has room for it"));
    cluster.finish("a", None);
    assert_eq!(explained(cluster.at(1809)), NOTHING);
    assert_eq!(explained(cluster.at(1810)), ["a node"]);
    cluster.finish("a", None);

    let busy = "metadata: {creationTimestamp: '1970-01-01T00:30:00Z'}";
    cluster.node("x", "").starting("earlier", "x", busy);
    assert_eq!(explained(cluster.at(1839)), NOTHING);
    assert_eq!(explained(cluster.at(1840)), ["a start"]);
}

#[test]
fn at_most_ten_pods_are_told_in_a_second() {
    let mut cluster = TestCluster::with_limit(1);
    cluster.burst("p", 50, &reported(WaitReason::Node));
    let counts = [10, 10, 11, 20].map(|second| explained(cluster.at(second)).len());
    assert_eq!(counts, [10, 0, 10, 10]);
}
