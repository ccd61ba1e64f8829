//! How far the plan can tell where a pod may go, and where it would rather.

use serde_json::value::RawValue;

use super::{NodeChooser, RuleCoverage, RulesHash};
use crate::k8s::object::Metadata;
use crate::k8s::pod::{Affinity, SpreadConstraint, items};
use crate::k8s::quantity::{Quantity, Resource};
use crate::k8s::resources::Resources;
use crate::k8s::summary::{PodSummary, parse};
use crate::pacing::workloads::hash;
use crate::policy::Cap;

/// GKE gives pods the last one under its autoscaling profile of that name. It is kube-scheduler.
const KUBE_SCHEDULER: [&str; 3] =
    ["", "default-scheduler", "gke.io/optimize-utilization-scheduler"];

pub struct Rules {
    pub coverage: RuleCoverage,
    pub chooser: NodeChooser,
    pub kind: RulesHash,
    pub has_claim: bool,
}

impl Rules {
    pub const UNREADABLE: Self = Self {
        coverage: RuleCoverage::Foreign,
        chooser: NodeChooser::Scheduler,
        kind: RulesHash(0),
        has_claim: false,
    };

    pub fn read(pod: &PodSummary, requests: &Resources) -> serde_json::Result<Self> {
        let PodSummary { metadata: Metadata { namespace, labels, .. }, spec, .. } = pod;
        let affinity: Option<Affinity<'_>> = parse(&spec.affinity)?;
        let mut spread: Vec<SpreadConstraint<'_>> =
            parse(&spec.topology_spread_constraints)?.unwrap_or_default();
        spread.retain(|constraint| Cap::labels_of(constraint).is_none());
        let volumes = spec.volumes.iter().filter_map(|volume| {
            let claim = volume.persistent_volume_claim.as_ref().map(|source| &*source.claim_name);
            claim.or(volume.ephemeral.as_deref().map(RawValue::get))
        });
        let claims: Vec<_> =
            volumes.chain(spec.resource_claims.iter().map(|it| it.get())).collect();
        let ports = spec.init_containers.iter().chain(&spec.containers).flat_map(|it| &it.ports);
        let ports: Vec<_> = ports.filter_map(|it| it.host_port).filter(|port| *port != 0).collect();
        let sides =
            affinity.iter().flat_map(|it| it.pod_affinity.iter().chain(&it.pod_anti_affinity));
        let has_hard_rule = !claims.is_empty()
            || !ports.is_empty()
            || sides.into_iter().any(|side| !items(&side.required).is_empty())
            || spread.iter().any(|constraint| *constraint.when_unsatisfiable == *"DoNotSchedule");
        let coverage = if !KUBE_SCHEDULER.contains(&&*spec.scheduler_name)
            || spec.scheduling_group.is_some()
        {
            RuleCoverage::Foreign
        } else if has_hard_rule {
            RuleCoverage::Partial
        } else {
            RuleCoverage::Whole
        };

        let is_drawn =
            affinity.as_ref().is_some_and(|it| it.preferred_pod_terms().next().is_some());
        // jobpack's own terms, which pack a pod or keep it from being packed, are no wishes.
        let own = affinity.filter(|affinity| !affinity.only_packs(labels));
        let repels =
            !spread.is_empty() || own.as_ref().is_some_and(|it| it.pod_anti_affinity.is_some());
        let has_wishes = !spread.is_empty() || own.is_some();
        let has_size = requests.get(Resource::Cpu) > Quantity::ZERO;
        // The scheduler never refuses a pod whose ResourceClaim is missing, so a nomination would keep room
        // from other pods for ever.
        let chooser = if !ports.is_empty()
            || !spec.resource_claims.is_empty()
            || !is_drawn && (repels || !has_size)
        {
            NodeChooser::Scheduler
        } else if is_drawn && has_wishes {
            NodeChooser::SchedulerFirst
        } else {
            NodeChooser::Plan
        };

        let placement = [
            &spec.node_selector,
            &spec.affinity,
            &spec.tolerations,
            &spec.topology_spread_constraints,
        ]
        .map(|field| field.as_deref().map(RawValue::get));
        let kind = RulesHash(hash((namespace, placement, &claims, ports)));
        Ok(Self { coverage, chooser, kind, has_claim: !claims.is_empty() })
    }
}
