use super::{TestCluster, takes};
use crate::cost::Charge;
use crate::pacing::{JobNodes, NodeUse};

/// The use of the job nodes, and by namespace the used, spare and empty seconds of the last 12.
fn read(nodes: &mut JobNodes, cluster: &TestCluster) -> (NodeUse, Vec<(String, [f64; 3])>) {
    let reading = nodes.measure(&cluster.state, 12.0, |_| "report".into());
    let rounded = |it: Charge| [it.used, it.spare, it.empty].map(f64::round);
    (
        reading.current,
        reading
            .charges
            .into_iter()
            .map(|(payer, it)| (payer.namespace.into(), rounded(it)))
            .collect(),
    )
}

#[test]
fn jobs_pay_for_all_of_a_job_node_and_for_their_share_of_any_other() {
    let (mut cluster, mut nodes) = (TestCluster::with_limit(1), JobNodes::default());
    cluster.node("jobs", "").node("base", "").node("surplus", "");
    cluster.node("control-plane", "metadata: {labels: {role: master}}");
    cluster.running("daemon", "jobs", "metadata: {ownerReferences: [{kind: DaemonSet}]}");
    cluster.running("service", "base", "");
    assert_eq!(read(&mut nodes, &cluster), Default::default());

    cluster.running("guest/a", "base", &takes("5m")).running("team/a", "jobs", &takes("5m"));
    let (current, charges) = read(&mut nodes, &cluster);
    assert_eq!(
        current,
        NodeUse {
            busy_nodes: 1.0,
            busy_cpu: 3.0,
            needed_cpu: 1.0,
            empty_nodes: 1.0,
            empty_cpu: 4.0
        }
    );
    assert_eq!(charges, [("guest".into(), [3.0, 0.0, 0.0]), ("team".into(), [4.0, 8.0, 12.0])]);

    ["guest/a", "team/a"]
        .into_iter()
        .for_each(|pod| _ = cluster.state.set_pod(pod.into(), None, cluster.now));
    assert_eq!(read(&mut nodes, &cluster).1, [("team".into(), [0.0, 0.0, 12.0])]);
    ["jobs", "surplus", "control-plane"]
        .into_iter()
        .for_each(|node| cluster.state.set_node(node.into(), None));
    assert_eq!(
        read(&mut nodes, &cluster),
        (NodeUse::default(), vec![(String::new(), [0.0, 0.0, 36.0])])
    );
}
