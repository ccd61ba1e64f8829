//! What is left on each node: by requests, by what has been measured, and by what is only feared.

use foldhash::HashSet;

use crate::k8s::memory_kill::GROWTH;
use crate::k8s::node::Node;
use crate::k8s::quantity::{Quantity, Resource};
use crate::k8s::resources::Resources;
use crate::pacing::Pod;
use crate::pacing::pod::LabelSet;

/// While other nodes have room, a node takes only this many pods of which nothing is known.
const UNKNOWN_PODS_PER_NODE: f64 = 4.0;

/// Or fewer, since each is feared to use this many times what it asks for.
const FEARED_PER_REQUEST: f64 = 2.0;

/// Each list is by node.
#[derive(Clone)]
pub struct Room<'a> {
    /// By requests, as the scheduler counts.
    pub free: Vec<Resources>,
    sizes: Vec<&'a Resources>,
    /// By resource, of all nodes.
    largest: [f64; 2],
    has_jobs: Vec<bool>,
    /// By what the pods are expected to use.
    pub unused: Vec<Resources>,
    /// What one pod whose requests were lowered may still take. They will hardly all do so at once.
    reserve: Vec<Resources>,
    /// By resource, what the unknown pods may use beyond that, in cores and bytes.
    guessed: Vec<[f64; 2]>,
    /// Like `unused`, by what the pods say of themselves.
    unclaimed: Vec<Resources>,
    /// Anyone can write a claim. So claims steer only the pods of the namespaces that have some.
    claiming: HashSet<&'a str>,
    /// For the labels of each `maxPodsPerNode`, how many pods have them.
    capped: Vec<(&'a LabelSet, Vec<u32>)>,
}

impl<'a> Room<'a> {
    pub fn new(nodes: &[&'a Node], pods: impl Iterator<Item = &'a Pod>) -> Self {
        let (mut capped, mut claiming) = (Vec::<(&LabelSet, Vec<u32>)>::new(), HashSet::default());
        for pod in pods {
            let cap = pod.unbound.as_ref().and_then(|it| it.cap.as_ref());
            if let Some(cap) =
                cap.filter(|cap| capped.iter().all(|(known, _)| **known != cap.labels))
            {
                capped.push((&cap.labels, vec![0; nodes.len()]));
            }
            if pod.claim.as_ref().is_some_and(|claim| !pod.expected_use().covers(claim)) {
                claiming.insert(&*pod.namespace);
            }
        }
        let sizes = Vec::from_iter(nodes.iter().map(|node| node.allocatable()));
        let free = Vec::from_iter(sizes.iter().copied().cloned());
        let (reserve, guessed) =
            (vec![Resources::default(); nodes.len()], vec![[0.0; 2]; nodes.len()]);
        Self {
            unused: free.clone(),
            unclaimed: free.clone(),
            free,
            largest: Resource::ALL
                .map(|it| sizes.iter().map(|size| size.get(it).units()).fold(0.0, f64::max)),
            sizes,
            has_jobs: vec![false; nodes.len()],
            reserve,
            guessed,
            claiming,
            capped,
        }
    }

    /// Whether these requests of the pod fit, and its cap on pods allows it.
    #[inline]
    pub fn fits(&self, pod: &Pod, requests: &Resources, node: usize) -> bool {
        self.free[node].covers(requests)
            && pod.unbound.as_ref().and_then(|it| it.cap.as_ref()).is_none_or(|cap| {
                let mut lists = self.capped.iter().filter(|(labels, _)| **labels == cap.labels);
                lists.all(|(_, counts)| counts[node] < cap.most)
            })
    }

    /// Whether it fits, and safely. A node that runs out of memory kills a job, and one that runs out of CPU
    /// only slows them. So CPU counts here only where jobpack's own lowering would be the cause.
    #[inline]
    pub fn admits(&self, pod: &Pod, node: usize) -> bool {
        let is_safe = |resource| {
            let reserve = self.reserve_with(pod, node, resource);
            resource == Resource::Cpu && reserve == Default::default()
                || self.unused[node].get(resource) >= pod.expected_use().get(resource) + reserve
        };
        // An estimate errs on the high side. On a node with no other job, no wait would bring more room.
        let is_as_good_as_it_gets = || {
            let [left, need] =
                [&self.unused[node], pod.expected_use()].map(|it| it.get(Resource::Memory).units());
            !self.has_jobs[node] && need <= left * GROWTH
        };
        self.fits(pod, &pod.requests, node)
            && (Resource::ALL.into_iter().all(is_safe) || is_as_good_as_it_gets())
    }

    pub fn reserve_with(&self, pod: &Pod, node: usize, resource: Resource) -> Quantity {
        let own = pod.estimate.as_ref().map(|it| it.reserve.get(resource));
        self.reserve[node].get(resource).max(own.unwrap_or_default())
    }

    /// Whether its pods would use more than the node has, with this one.
    #[inline]
    pub fn would_overload(&self, pod: &Pod, node: usize) -> bool {
        match self.heeds_claims(pod) {
            true => !self.unclaimed[node].covers(&claimed(pod, self.sizes[node])),
            false => !self.unused[node].covers(pod.expected_use()),
        }
    }

    /// The same, if each unknown pod used as much as is feared.
    #[inline]
    pub fn might_overload(&self, pod: &Pod, node: usize) -> bool {
        Resource::ALL.into_iter().any(|resource| {
            let guessed = self.guessed[node][resource as usize] + self.guess(pod, node, resource);
            let left =
                self.unused[node].get(resource).saturating_sub(pod.expected_use().get(resource));
            guessed > left.units() + f64::from(f32::EPSILON)
        })
    }

    /// The share of the node that would be used with this pod on it. It can pass 1.
    pub fn load_with(&self, pod: &Pod, node: usize) -> f64 {
        let ledger = if self.heeds_claims(pod) { &self.unclaimed } else { &self.unused };
        let (mut left, size) = (ledger[node].clone(), self.sizes[node]);
        left.subtract(&claimed(pod, size));
        size.load(&left)
    }

    fn heeds_claims(&self, pod: &Pod) -> bool {
        !self.claiming.is_empty() && self.claiming.contains(&*pod.namespace)
    }

    fn guess(&self, pod: &Pod, node: usize, resource: Resource) -> f64 {
        let Some(estimate) = pod.estimate.as_ref().filter(|it| it.is_unknown) else { return 0.0 };
        // A small node among large ones takes half as many, since the stock scheduler would give it few.
        let size =
            self.largest[resource as usize].min(2.0 * self.sizes[node].get(resource).units());
        let share = size / UNKNOWN_PODS_PER_NODE;
        let feared = share.max(pod.requests.get(resource).units() * FEARED_PER_REQUEST);
        (feared.min(pod.limits[resource as usize].into()) - estimate.expected.get(resource).units())
            .max(0.0)
    }

    /// The share of the node that is expected to be used. It can pass 1.
    pub fn load(&self, node: usize) -> f64 {
        self.sizes[node].fullness(&self.unused[node])
    }

    pub fn take(&mut self, pod: &Pod, node: usize) {
        self.take_with(pod, &pod.requests, node);
    }

    pub fn take_with(&mut self, pod: &Pod, requests: &Resources, node: usize) {
        self.free[node].subtract(requests);
        self.has_jobs[node] |= pod.run.is_some();
        self.unused[node].subtract(pod.expected_use());
        if !self.claiming.is_empty() {
            self.unclaimed[node].subtract(&claimed(pod, self.sizes[node]));
        }
        if let Some(estimate) = &pod.estimate {
            self.reserve[node].raise_to(&estimate.reserve);
            self.guessed[node] =
                Resource::ALL.map(|it| self.guessed[node][it as usize] + self.guess(pod, node, it));
        }
        for (labels, counts) in &mut self.capped {
            counts[node] += u32::from(pod.labels.includes(labels));
        }
    }
}

/// A node that reports no disk is not short of it.
fn claimed(pod: &Pod, size: &Resources) -> Resources {
    let mut all = pod.expected_use().clone();
    pod.claim.iter().for_each(|claim| all.raise_to(&Resources::clone(claim).within(size)));
    all
}
