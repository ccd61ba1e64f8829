//! Generated bursts, with a scheduler that obeys and pods that start in any order.

use fastrand::Rng;

use super::{TestCluster, asks, patient};
use crate::pacing::PodWrite;

const NODE_MILLICORES: usize = 4000;

#[test]
fn no_node_is_overfilled_or_rushed_and_no_pod_that_fits_is_left() {
    for seed in 0..100 {
        let mut rng = Rng::with_seed(seed);
        let (limit, nodes) = (rng.u32(1..5), rng.usize(1..6));
        let mut cluster = TestCluster::with_limit(limit);
        let sizes: Vec<_> = (0..rng.usize(1..40)).map(|_| 100 * rng.usize(1..16)).collect();
        let spec = |pod: usize| {
            format!("spec: {{{}}}, {}", asks(&format!("cpu: {}m", sizes[pod])), patient(limit))
        };
        let name = |pod: usize| format!("team-{}/{pod}", pod % 3);
        (0..sizes.len()).fold(&mut cluster, |cluster, pod| cluster.gated(&name(pod), &spec(pod)));
        (0..nodes).fold(&mut cluster, |cluster, node| cluster.node(&node.to_string(), ""));

        let (mut waiting, mut starting) = (Vec::from_iter(0..sizes.len()), Vec::new());
        let mut used = vec![0; nodes];
        loop {
            for step in cluster.plan().steps {
                let PodWrite::Release { node: Some(node), .. } = &step.order else { continue };
                let node: usize = node.parse().unwrap();
                let pod = waiting.extract_if(.., |pod| name(*pod) == *step.pod).next().unwrap();
                cluster.state.begin(&step, cluster.now);
                used[node] += sizes[pod];
                starting.push((pod, node));
                let starts = starting.iter().filter(|(_, other)| *other == node).count();
                assert!(used[node] <= NODE_MILLICORES && starts <= limit as usize, "seed {seed}");
            }
            if starting.is_empty() {
                break;
            }
            let index = rng.usize(..starting.len());
            let (pod, node) = starting[index];
            if rng.bool() {
                cluster.starting(&name(pod), &node.to_string(), &spec(pod));
            } else {
                cluster.running(&name(pod), &node.to_string(), &spec(pod));
                starting.remove(index);
            }
        }
        let most_room = NODE_MILLICORES - used.iter().min().unwrap();
        assert!(waiting.iter().all(|pod| sizes[*pod] > most_room), "seed {seed}");
    }
}
