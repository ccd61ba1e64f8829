//! What a policy demands of nodes, and the nodes that there are or could be.

use crate::inventory::{Node, Object, Pool};
use crate::pod::{Requirement, Toleration, satisfiable};
use crate::policy::{Policy, PolicySet};
use crate::scheduling::{Resources, Taint};

/// Labels that the kubelet or the cloud gives a node, so that no template needs to.
const AUTOMATIC_DOMAINS: [&str; 6] = [
    "kubernetes.io",
    "karpenter.sh",
    "k8s.aws",
    "karpenter.azure.com",
    "kubernetes.azure.com",
    "karpenter.kwok.sh",
];

/// Which labels a node may have besides those that are listed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Unlisted {
    None,
    Automatic,
    Any,
}

pub struct Offer<'a> {
    pub object: Object,
    pub labels: Vec<Requirement<'a>>,
    pub unlisted: Unlisted,
    pub taints: Vec<&'a Taint>,
    /// What is left beside its daemons. Not known of nodes that are yet to be made.
    pub room: Option<Resources>,
}

impl<'a> Offer<'a> {
    pub fn of_node(node: &'a Node, room: Resources) -> Self {
        Self {
            object: Object::global("Node", node.name()),
            labels: node.shape.labels.iter().map(Requirement::equals).collect(),
            unlisted: Unlisted::None,
            taints: node.lasting_taints().collect(),
            room: Some(room),
        }
    }

    pub fn of_pool(pool: &'a Pool) -> Self {
        Self {
            object: Object::global("NodePool", &pool.name),
            labels: pool.requirements.clone(),
            unlisted: Unlisted::Automatic,
            taints: pool.taints.iter().collect(),
            room: None,
        }
    }

    pub fn speaks_of(&self, key: &str) -> bool {
        self.labels.iter().any(|label| *label.key == *key)
    }

    pub fn may_meet(&self, requirements: &[Requirement<'a>]) -> bool {
        requirements.iter().all(|wanted| {
            if !self.speaks_of(&wanted.key) {
                return wanted.accepts(None)
                    || self.unlisted == Unlisted::Any
                    || self.unlisted == Unlisted::Automatic && is_automatic(&wanted.key);
            }
            satisfiable(self.labels.iter().chain(requirements).filter(|it| it.key == wanted.key))
        })
    }

    /// The first that keeps such pods off.
    pub fn barring_taint(&self, demand: &Demand<'_>) -> Option<&Taint> {
        let mut hard = self.taints.iter().copied().filter(|taint| !taint.is_soft());
        hard.find(|taint| !taint.is_tolerated(&demand.tolerations))
    }
}

fn is_automatic(key: &str) -> bool {
    let domain = key.split_once('/').map_or("", |(domain, _)| domain);
    // These two are for administrators to set.
    !["node-role.kubernetes.io", "node-restriction.kubernetes.io"].contains(&domain)
        && AUTOMATIC_DOMAINS.iter().any(|automatic| {
            domain.strip_suffix(automatic).is_some_and(|sub| sub.is_empty() || sub.ends_with('.'))
        })
}

pub struct Demand<'a> {
    pub policy: &'a Policy,
    pub required: Vec<Requirement<'a>>,
    /// With those that its pods have from other policies, or must have to match.
    pub tolerations: Vec<Toleration<'a>>,
}

impl<'a> Demand<'a> {
    pub fn of(policy: &'a Policy, policies: &'a PolicySet) -> Self {
        let spot = policy.spot.iter().filter_map(|spot| spot.required());
        let terms = spot.chain([&policy.required_nodes]).flat_map(|term| term.expressions());
        let selector = policy.node_selector.iter().map(Requirement::equals);
        let added = policies.along_with(policy).flat_map(Policy::all_tolerations);
        let clauses = policy.scope.include.iter();
        let brought = clauses.flat_map(|it| it.toleration_keys.iter().flatten()).map(|key| {
            let [key, operator] = [key, "Exists"].map(|part| Some(part.into()));
            Toleration { key, operator, ..Toleration::default() }
        });
        let mut tolerations: Vec<Toleration<'a>> = brought.collect();
        added.for_each(|toleration| tolerations.push(toleration.clone()));
        Self { policy, required: terms.cloned().chain(selector).collect(), tolerations }
    }

    pub fn object(&self) -> Object {
        Object::global("Policy", &self.policy.name)
    }
}
