//! A pod together with the edits made so far. Every read sees both.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{Reason, Snapshot, resizing};
use crate::k8s::names;
use crate::k8s::namespace_cache::Namespace;
use crate::k8s::pod::{
    Affinity, Amount, NodeTerm, Owner, Pairs, Pod, Preference, Requirement, Text, Toleration,
    items, satisfiable,
};
use crate::k8s::quantity::{Quantity, Resource};
use crate::k8s::resizable::{Allowance, Bound, Resizable};
use crate::policy::{BinPack, Candidate, Cap, SpotSettings};
use crate::usage::PodRows;
use crate::workload::framework::Lifetime;
use crate::workload::recognition::Recognition;

#[derive(Clone, Debug)]
pub struct Draft<'a> {
    pub namespace: Namespace<'a>,
    /// Why nothing would remove a gate.
    pub bar_to_gating: Option<Reason>,
    pub may_gate_for_spot: bool,
    pub pod: &'a Pod<'a>,
    pub recognition: Recognition,
    pub lifetime: Lifetime,
    /// Why the controller could not resize the pod.
    pub bar_to_resizing: Option<Reason>,
    /// By resource, what `max: auto` comes to, if that is known.
    pub ceiling: Option<[Quantity; 2]>,
    pub labels: Overlay<'a>,
    pub annotations: Overlay<'a>,
    pub node_selector: Overlay<'a>,
    pub tolerations: Vec<&'a Toleration<'a>>,
    /// To be added to every non-empty required term that lacks them.
    pub required: Vec<&'a Requirement<'a>>,
    pub preferred: Vec<&'a Preference<'a>>,
    pub packing: Vec<&'a BinPack>,
    /// The groups whose pull on the pod is to be cancelled.
    pub counterweights: Vec<&'a BinPack>,
    pub cap: Option<&'a Cap>,
    pub adds_gate: bool,
    /// If `spot` gave it a preference that the controller may act on.
    pub spot: Option<SpotSettings>,
    /// New requests by container, in the order of [`Pod::all_containers`], and by resource.
    pub requests: Vec<[Option<Quantity>; Resource::ALL.len()]>,
    /// New memory limits, each with its container's index in that order.
    pub memory_limits: Vec<(usize, Quantity)>,
    /// What the controller may resize it to.
    pub resizable: Resizable,
}

/// A string map of the pod's, and the entries set on top of it.
#[derive(Clone, Debug)]
pub struct Overlay<'a> {
    pub own: Option<&'a Pairs<'a>>,
    pub set: Vec<(&'a str, Text<'a>)>,
}

impl<'a> Overlay<'a> {
    fn over(own: Option<&'a Pairs<'a>>) -> Self {
        Self { own, set: Vec::new() }
    }

    pub fn edited(&self, key: &str) -> Option<&str> {
        self.set.iter().find(|(k, _)| *k == key).map(|(_, value)| &**value)
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.edited(key).or_else(|| self.own?.get(key))
    }

    pub fn insert(&mut self, key: &'a str, value: Text<'a>) {
        self.set.retain(|(k, _)| *k != key);
        if self.own.and_then(|own| own.get(key)) != Some(&value) {
            self.set.push((key, value));
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        let own = self.own.into_iter().flat_map(Pairs::iter);
        let kept = own.filter(|(key, _)| self.edited(key).is_none());
        kept.chain(self.set.iter().map(|(key, value)| (*key, &**value)))
    }
}

impl<'a> Draft<'a> {
    pub fn new(snapshot: &'a Snapshot, namespace: &'a str, pod: &'a Pod<'a>) -> Self {
        let bar_to_gating = if snapshot.has_controller {
            snapshot.refusing_namespaces.contains(namespace).then_some(Reason::ReleaseRefused)
        } else {
            Some(Reason::NoController)
        };
        let recognition = Recognition::of(pod);
        Self {
            recognition,
            ceiling: None,
            bar_to_resizing: resizing::bar(snapshot, namespace, pod),
            lifetime: recognition.lifetime(pod),
            namespace: snapshot.facts.of(namespace),
            bar_to_gating,
            may_gate_for_spot: bar_to_gating.is_none() && !snapshot.is_controller_assumed,
            pod,
            labels: Overlay::over(pod.labels()),
            annotations: Overlay::over(pod.annotations()),
            node_selector: Overlay::over(pod.spec.node_selector.as_ref()),
            tolerations: Vec::new(),
            required: Vec::new(),
            preferred: Vec::new(),
            packing: Vec::new(),
            counterweights: Vec::new(),
            cap: None,
            adds_gate: false,
            spot: None,
            requests: vec![[None; 2]; pod.all_containers().count()],
            memory_limits: Vec::new(),
            resizable: Resizable::default(),
        }
    }

    pub fn is_helper(&self, container: &str) -> bool {
        self.recognition.is_helper(self.pod, container)
    }

    pub fn is_gated(&self) -> bool {
        self.adds_gate || self.pod.has_gate(names::PACE)
    }

    /// That of its longest container.
    pub fn run_time(&self, rows: &PodRows<'_>) -> Option<Duration> {
        self.pod.spec.containers.iter().filter_map(|it| rows.duration(&it.name)).max()
    }

    pub fn own_affinity(&self) -> Option<&'a Affinity<'a>> {
        self.pod.spec.affinity.as_ref()
    }

    pub fn own_required_terms(&self) -> Option<&'a [NodeTerm<'a>]> {
        self.own_affinity()?.required_node_terms()
    }

    pub fn all_tolerations(&self) -> impl Iterator<Item = &Toleration<'a>> {
        items(&self.pod.spec.tolerations).iter().chain(self.tolerations.iter().copied())
    }

    pub fn all_preferences(&self) -> impl Iterator<Item = &Preference<'a>> {
        let own = self.own_affinity().into_iter().flat_map(Affinity::node_preferences);
        own.chain(self.preferred.iter().copied())
    }

    /// Every container's request, in the order of [`Pod::all_containers`].
    pub fn all_requests(&self, resource: Resource) -> impl Iterator<Item = Amount> {
        let containers = self.pod.all_containers().zip(&self.requests);
        containers.map(move |(container, edits)| match edits[resource as usize] {
            Some(edited) => Ok(Some(edited)),
            None => container.request(resource),
        })
    }

    /// Every container's limit, in the same order.
    pub fn all_limits(&self, resource: Resource) -> impl Iterator<Item = Amount> {
        self.pod.all_containers().enumerate().map(move |(index, container)| {
            let mut edits = self.memory_limits.iter().filter(|_| resource == Resource::Memory);
            edits
                .find(|(edited, _)| *edited == index)
                .map_or_else(|| container.limit(resource), |it| Ok(Some(it.1)))
        })
    }

    /// Keeps the first allowance for a bound, since later policies and passes see the edited pod.
    pub fn allow_resize(&mut self, container: &str, bound: Bound, amount: Quantity) {
        if self.bar_to_resizing.is_none() && self.resizable.get(container, bound).is_none() {
            self.resizable.0.push(Allowance { container: container.into(), bound, amount });
        }
    }

    pub fn already_requires(&self, requirement: &Requirement<'_>) -> bool {
        let has_it =
            |term: &NodeTerm<'_>| term.is_empty() || term.expressions().contains(requirement);
        self.required.contains(&requirement)
            || self.own_required_terms().is_some_and(|terms| terms.iter().all(has_it))
    }

    /// Whether some node could still take the pod if it had to meet `extra` as well, in place of
    /// the node selector's entry for `replacing`.
    pub fn allows(&self, extra: &[Requirement<'_>], replacing: Option<&str>) -> bool {
        // Conditions on different labels cannot conflict, and that is the usual case.
        let is_constrained = |key: &str| {
            self.node_selector.get(key).is_some() || self.required.iter().any(|r| *r.key == *key)
        };
        if self.own_required_terms().is_none() && !extra.iter().any(|r| is_constrained(&r.key)) {
            return true;
        }
        let selector = self.node_selector.iter().filter(|(key, _)| Some(*key) != replacing);
        let selector: BTreeMap<_, _> = selector.collect();
        let can_meet = |term: &[Requirement<'_>]| {
            let all = term.iter().chain(self.required.iter().copied()).chain(extra);
            // The selector fixes some labels, and the others are free.
            let fixed = |r: &Requirement<'_>| selector.get(&*r.key).copied();
            all.clone().all(|r| fixed(r).is_none_or(|value| r.accepts(Some(value))))
                && satisfiable(all.filter(|r| fixed(r).is_none()))
        };
        match self.own_required_terms() {
            Some(terms) => {
                terms.iter().any(|term| !term.is_empty() && can_meet(term.expressions()))
            }
            None => can_meet(&[]),
        }
    }
}

impl Candidate for Draft<'_> {
    fn namespace(&self) -> Namespace<'_> {
        self.namespace
    }

    fn owners(&self) -> &[Owner<'_>] {
        self.pod.owners()
    }

    fn is_batch(&self) -> bool {
        self.lifetime != Lifetime::Endless
    }

    fn labels(&self) -> impl Iterator<Item = (&str, &str)> {
        self.labels.iter()
    }

    fn label(&self, key: &str) -> Option<&str> {
        self.labels.get(key)
    }

    fn toleration_keys(&self) -> impl Iterator<Item = &str> {
        self.all_tolerations().filter_map(|toleration| toleration.key.as_deref())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Map {
    Labels,
    Annotations,
    NodeSelector,
}

impl Map {
    pub(super) fn of<'d, 'a>(self, draft: &'d mut Draft<'a>) -> &'d mut Overlay<'a> {
        match self {
            Self::Labels => &mut draft.labels,
            Self::Annotations => &mut draft.annotations,
            Self::NodeSelector => &mut draft.node_selector,
        }
    }
}
