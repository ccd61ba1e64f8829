//! The nodes: their room, their starts, and the order in which packing fills them.

use std::time::{Duration, SystemTime};

use foldhash::HashMap;

use super::room::Room;
use super::run_times::RunTimes;
use crate::k8s::node::Node;
use crate::k8s::resources::Resources;
use crate::pacing::plan::{Plan, TimeoutReason};
use crate::pacing::pod::StartActivity;
use crate::pacing::state::TrackedPod;
use crate::pacing::{Pod, Stage, State};

/// A pod that is being created loads its node however long that takes. But one that waits for a missing
/// Secret looks the same, so after this many start timeouts it no longer counts.
const TIMEOUTS_WHILE_CREATING: u32 = 10;
/// Most init containers end sooner, and a pull that the kubelet's rate limit failed is tried again.
const SLOT_WITHOUT_PROGRESS: Duration = Duration::from_secs(10);

const NODE_COMES_WITHIN: Duration = Duration::from_mins(10);

pub struct Nodes<'a> {
    pub all: Vec<NodeInfo<'a>>,
    pub by_name: HashMap<&'a str, usize>,
    /// What is left on each node after counting the pods that are bound to it or on their way there.
    pub room: Room<'a>,
    /// The indexes of the nodes that accept pods. The node whose pods will run longest comes first, so that the other
    /// nodes can drain.
    pub packing_order: Vec<usize>,
    /// The number of released, unbound pods for which we cannot predict the scheduler's choice of node. In the worst
    /// case they all land on the same node.
    pub unpredictable_pods: usize,
    /// The arrival tick of the newest pending pod that jobpack does not pace. The scheduler does not queue gated pods,
    /// so it would give the next free room to such a pod even if a gated pod is older.
    pub newest_unpaced_arrival: Option<u64>,
}

pub struct NodeInfo<'a> {
    pub node: &'a Node,
    /// Those that are bound to it, or on their way there.
    pub pods: Vec<&'a Pod>,
    /// Its room beside its daemons alone, which is also what a new node of its kind would offer.
    pub when_empty: Resources,
    /// Its room once all its jobs have ended.
    pub after_jobs: Resources,
    pub starts: Starts,
}

#[derive(Clone, Copy, Default)]
pub struct Starts {
    pub under_way: usize,
    /// The age of the oldest of those.
    pub oldest: Duration,
    /// The pods that are still being created after the start timeout, and the nominated pods that are slow to be bound,
    /// for example because they wait for a volume.
    pub slow: usize,
}

impl Starts {
    /// The number of start slots left once slow pods have taken theirs. One slot always remains, because a slow pod may
    /// be stuck for good and must not block other namespaces' pods.
    pub fn slots(self, limit: usize) -> usize {
        limit.saturating_sub(self.slow).max(1)
    }
}

impl<'a> Nodes<'a> {
    pub fn new(
        state: &'a State,
        run_times: &RunTimes<'_>,
        now: SystemTime,
        plan: &mut Plan,
    ) -> Self {
        let listed = Vec::from_iter(state.nodes());
        let empty = |node: &&'a Node| NodeInfo {
            node,
            pods: Vec::new(),
            when_empty: node.allocatable().clone(),
            after_jobs: node.allocatable().clone(),
            starts: Starts::default(),
        };
        let mut nodes = Self {
            all: listed.iter().map(empty).collect(),
            by_name: listed.iter().map(|node| node.name()).zip(0..).collect(),
            room: Room::new(&listed, state.pods.values().map(|it| &it.pod)),
            packing_order: Vec::new(),
            unpredictable_pods: 0,
            newest_unpaced_arrival: None,
        };
        let (mut creating, mut lifetime_scores) = (vec![0; listed.len()], vec![0.0; listed.len()]);
        for (uid, tracked) in &state.pods {
            let pod = &tracked.pod;
            let name = pod.node().or(pod.preempts_on.as_deref());
            // A pod on its way counts too, or the next ones could be sent elsewhere.
            if let Some(&index) =
                name.or(tracked.sent_to.as_deref()).and_then(|it| nodes.by_name.get(it))
            {
                lifetime_scores[index] += run_times.node_lifetime_score(pod, now);
            }
            let Some(&index) = name.and_then(|name| nodes.by_name.get(name)) else { continue };
            nodes.room.take(pod, index);
            nodes.all[index].add(pod);
            if let Stage::Starting { activity, since, .. } = pod.stage {
                let age = now.duration_since(since).unwrap_or_default();
                let timeout = nodes.all[index].starts.add(activity, age, state.start_timeout);
                creating[index] +=
                    usize::from(timeout.is_none_or(|it| it == TimeoutReason::Creating));
                let is_new = !tracked.has_timed_out;
                plan.timeouts.extend(timeout.filter(|_| is_new).map(|why| (uid.clone(), why)));
            }
        }
        plan.counts.starting = creating.iter().sum();
        plan.counts.most_starting_on_a_node = creating.into_iter().max().unwrap_or_default();
        let pending =
            state.pods.values().filter(|it| it.pod.unbound.as_ref().is_some_and(|it| !it.is_paced));
        let could_get_a_node = |it: &&TrackedPod| {
            now < it.stage_since + NODE_COMES_WITHIN
                || nodes.all.iter().any(|node| node.after_jobs.covers(&it.pod.requests))
        };
        nodes.newest_unpaced_arrival =
            pending.map(Box::as_ref).filter(could_get_a_node).map(|it| it.arrival).max();
        nodes.packing_order = nodes.rank(&lifetime_scores);
        nodes
    }

    /// By how long each stays, and then the fullest first.
    fn rank(&self, lifetime_scores: &[f64]) -> Vec<usize> {
        let open = self.all.iter().enumerate().filter(|(_, info)| info.node.takes_pods());
        let mut ranked = Vec::from_iter(open.map(|(index, info)| {
            (lifetime_scores[index], self.room.load(index), info.node.name(), index)
        }));
        ranked.sort_unstable_by(|a, b| {
            b.0.total_cmp(&a.0).then(b.1.total_cmp(&a.1)).then(a.2.cmp(b.2))
        });
        ranked.into_iter().map(|(.., index)| index).collect()
    }

    /// For a pod that is on its way there.
    pub fn start(&mut self, pod: &'a Pod, node: usize) {
        self.room.take(pod, node);
        self.all[node].add(pod);
        self.all[node].starts.under_way += 1;
    }
}

impl<'a> NodeInfo<'a> {
    fn add(&mut self, pod: &'a Pod) {
        self.pods.push(pod);
        if pod.is_daemon {
            self.when_empty.subtract(&pod.requests);
        }
        if pod.run.is_none() {
            self.after_jobs.subtract(&pod.requests);
        }
    }
}

impl Starts {
    /// Counts a pod that is bound but still `Pending`. Returns the reason if it has been starting for too long.
    fn add(
        &mut self,
        activity: StartActivity,
        age: Duration,
        timeout: Duration,
    ) -> Option<TimeoutReason> {
        let (reason, allowed) = match activity {
            StartActivity::Creating => (TimeoutReason::Creating, timeout),
            StartActivity::InitContainer => {
                (TimeoutReason::InitContainer, SLOT_WITHOUT_PROGRESS.min(timeout))
            }
            StartActivity::Stuck => (TimeoutReason::Stuck, SLOT_WITHOUT_PROGRESS.min(timeout)),
        };
        if age <= allowed {
            self.under_way += 1;
            self.oldest = self.oldest.max(age);
            return None;
        }
        let still_counts = age <= timeout.saturating_mul(TIMEOUTS_WHILE_CREATING);
        self.slow += usize::from(activity == StartActivity::Creating && still_counts);
        Some(reason)
    }
}
