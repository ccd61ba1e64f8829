//! What the policies and the table make of a pod that exists already.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::de::IgnoredAny;

use crate::engine::{self, Item, Reason, Snapshot, Step};
use crate::k8s::names;
use crate::k8s::namespace_cache::QuotaScopes;
use crate::k8s::pod::{Affinity, Pod, PodTerm, Requirement};
use crate::k8s::quantity::{Quantity, Resource};
use crate::k8s::resources::Resources;
use crate::policy::{Action, Mode, Spot};

/// Actions by the name of their policy.
pub type Changes = BTreeMap<String, BTreeSet<String>>;
type ByResource = [Quantity; Resource::ALL.len()];

#[derive(Debug, Default)]
pub struct Assessment {
    pub is_matched: bool,
    /// The policies that its annotation says have changed it.
    pub patched_by: Vec<String>,
    /// What enforcing policies would still change, but for pacing, which depends on the moment.
    pub missed: Changes,
    /// What shadow policies would change now.
    pub shadow: Changes,
    /// What the pod's annotation says that they would have changed when it was created.
    pub recorded_shadow: Changes,
    /// The first policy that sends it to spot nodes.
    pub spot_policy: Option<String>,
    /// By how much jobpack raised its containers' requests.
    pub raised: ByResource,
    /// By how much more the policies would, with no quota in the way.
    pub unraised: ByResource,
    /// Its requests with the table's amounts, if it has a row.
    pub by_table: Option<Resources>,
    /// Of its longest container, by the table.
    pub run_time: Option<Duration>,
    /// The workload that a row would have to name.
    pub missing_row: Option<String>,
    has_deadline: bool,
    has_cross_namespace_affinity: bool,
    priority_class: Option<String>,
}

impl Assessment {
    pub(super) fn of(snapshot: &Snapshot, namespace: &str, pod: &Pod<'_>) -> Self {
        let steps = engine::decide(snapshot, namespace, pod).steps;
        let mut terms = pod.spec.affinity.iter().flat_map(Affinity::pod_terms);
        let patched_by = pod.annotation(names::POLICIES);
        let mut this = Self {
            is_matched: !steps.is_empty(),
            patched_by: patched_by
                .into_iter()
                .flat_map(|all| all.split(','))
                .map(Into::into)
                .collect(),
            recorded_shadow: recorded_shadow(pod).unwrap_or_default(),
            spot_policy: steps.iter().find(|it| asks_for_spot(it)).map(|it| it.policy.name.clone()),
            raised: Resource::ALL.map(|resource| raised(pod, resource).unwrap_or_default()),
            has_deadline: pod.spec.active_deadline_seconds.is_some(),
            has_cross_namespace_affinity: terms.any(PodTerm::crosses_namespaces),
            priority_class: pod.spec.priority_class_name.as_deref().map(str::to_owned),
            ..Self::default()
        };
        let was_patched =
            [names::POLICIES, names::EXPECTED_USE].iter().any(|key| pod.annotation(key).is_some());
        let is_kept_off_spot = steps.iter().any(|step| matches!(step.item, Item::OffSpot(_)));
        let is_sized = steps.iter().any(|step| step.action == Action::RightSize);
        for step in steps.iter().filter(|step| step.is_applied()) {
            if let Item::Request { resource, from, to: Some(to), .. } = step.item {
                this.unraised[resource as usize] += to.saturating_sub(from.unwrap_or_default());
            }
            let changes = match (step.policy.mode, step.action) {
                (Mode::Shadow, _) => &mut this.shadow,
                (Mode::Enforce, Action::Pace) => continue,
                // Under `tolerate`, a workload may have been found to be long since.
                (Mode::Enforce, Action::Spot) if was_patched && is_kept_off_spot => continue,
                // The table changes every day, and a running pod cannot follow it.
                (Mode::Enforce, Action::RightSize | Action::DefaultRequests) if was_patched => {
                    continue;
                }
                // Packing depends on the table too, and on quotas, which are not in this snapshot.
                (Mode::Enforce, Action::BinPack) if was_patched && is_sized => continue,
                (Mode::Enforce, _) => &mut this.missed,
            };
            changes
                .entry(step.policy.name.clone())
                .or_default()
                .insert(step.action.into_str().into());
        }
        this
    }

    /// For when a quota may have held the pod's requests back.
    pub fn misses_more_than_requests(&self) -> bool {
        let sizing = [Action::RightSize, Action::DefaultRequests].map(|it| it.into_str());
        self.missed.values().flatten().any(|action| !sizing.contains(&&**action))
    }

    /// Once it has requests.
    pub fn profile(&self) -> QuotaScopes<'_> {
        QuotaScopes {
            is_best_effort: false,
            has_deadline: self.has_deadline,
            has_cross_namespace_affinity: self.has_cross_namespace_affinity,
            priority_class: self.priority_class.as_deref(),
        }
    }
}

fn asks_for_spot(step: &Step<'_>) -> bool {
    matches!(step.skipped, None | Some(Reason::AlreadySet))
        && match step.item {
            Item::Required(term) => term.expressions().iter().any(Spot::is_demanded_by),
            Item::Preferred(it) => it.preference.expressions().iter().any(Spot::is_demanded_by),
            Item::NodeSelector(key, value) => {
                Spot::is_demanded_by(&Requirement::equals((key, value)))
            }
            _ => false,
        }
}

fn recorded_shadow(pod: &Pod<'_>) -> Option<Changes> {
    let policies: BTreeMap<String, BTreeMap<String, IgnoredAny>> =
        serde_json::from_str(pod.annotation(names::SHADOW)?).ok()?;
    Some(policies.into_iter().map(|(name, did)| (name, did.into_keys().collect())).collect())
}

fn raised(pod: &Pod<'_>, resource: Resource) -> Option<Quantity> {
    let originals: BTreeMap<&str, BTreeMap<&str, Option<&str>>> =
        serde_json::from_str(pod.annotation(names::ORIGINAL_REQUESTS)?).ok()?;
    let raises = pod.all_containers().filter_map(|container| {
        let original = originals.get(&*container.name)?.get(resource.name())?;
        let original = original.map_or(Ok(Quantity::ZERO), str::parse).ok()?;
        Some(container.request(resource).ok()??.saturating_sub(original))
    });
    Some(raises.sum())
}
