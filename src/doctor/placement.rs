//! Whether the nodes that the policies ask for exist, and would take their pods.

use super::offer::{Demand, Offer};
use super::{Evidence, Extent, Fault, Finding, NodeGroup, pods};
use crate::inventory::{Pod, Room, Seen};
use crate::pod::{NodeTerm, Requirement};
use crate::policy::{Action, PolicySet, SpotMode};
use crate::quantity::Resource;
use crate::words::{count, some_of};

pub fn check(evidence: &Evidence, found: &mut Vec<Finding>) -> Seen<Extent> {
    let (policies, inventory) = (evidence.setup.policies.as_ref()?, &evidence.inventory);
    let (nodes, pools) = (inventory.nodes.as_ref()?, inventory.pools.as_ref()?);
    let room = Room::new(nodes, inventory.pods.as_ref()?);
    let of_nodes = (0..nodes.len()).map(|at| Offer::of_node(&nodes[at], room.when_empty(at)));
    let of_groups =
        evidence.groups.iter().flatten().filter(|it| it.is_empty()).map(NodeGroup::offer);
    let offers: Vec<_> =
        of_nodes.chain(pools.iter().map(Offer::of_pool)).chain(of_groups).collect();
    for policy in policies.all() {
        examine(&Demand::of(policy, policies), policies, &offers, found);
    }
    // Karpenter chooses the node to fit the pod.
    if pools.is_empty() {
        oversized_pods(inventory.live_pods()?, &room, found);
    }
    let pools = count(pools.len(), "NodePool", "NodePools");
    Ok(Extent::Examined(format!("{}, {pools}", count(nodes.len(), "node", "nodes"))))
}

fn examine<'a>(
    demand: &Demand<'a>,
    policies: &PolicySet,
    offers: &[Offer<'a>],
    found: &mut Vec<Finding>,
) {
    let Demand { policy, required, .. } = demand;
    let labelled: Vec<_> = offers.iter().filter(|offer| offer.may_meet(required)).collect();
    if !required.is_empty() {
        if labelled.is_empty() {
            return found.push(label_not_offered(demand, offers));
        }
        if let Some(finding) = all_tainted(demand, &labelled, "requires") {
            return found.push(finding);
        }
    }
    let spot = policy.spot.iter().filter(|it| it.mode == SpotMode::Prefer).map(|it| &it.nodes);
    for term in spot.chain(&policy.preferred_nodes).map(|preferred| &preferred.preference) {
        let preferred = labelled.iter().copied().filter(|it| it.may_meet(term.expressions()));
        found.extend(all_tainted(demand, &preferred.collect::<Vec<_>>(), "prefers"));
    }
    let usable: Vec<_> =
        labelled.into_iter().filter(|it| it.barring_taint(demand).is_none()).collect();
    found.extend(oversized_max(demand, &usable));
    let has = |action| policies.along_with(policy).any(|policy| policy.has(action));
    // The controller puts a pod's preferences before packing.
    if has(Action::BinPack) && !has(Action::Pace) {
        found.extend(untainted_burst_nodes(demand, &usable));
    }
}

fn label_not_offered<'a>(demand: &Demand<'a>, offers: &[Offer<'a>]) -> Finding {
    let is_unmet = |wanted: &&Requirement<'a>| {
        !offers.iter().any(|offer| offer.may_meet(std::slice::from_ref(*wanted)))
    };
    let unmet = demand.required.iter().find(is_unmet).map(|it| vec![it.clone()]);
    let match_expressions = Some(unmet.unwrap_or(demand.required.clone()));
    let term = NodeTerm { match_expressions, match_fields: None };
    let problem = format!("it requires {term}, which no node or NodePool offers");
    let cure = "correct the policy, or label a node group; give --asg if an empty group has it";
    Fault::LabelNotOffered.on(&demand.object(), problem, cure)
}

fn all_tainted(demand: &Demand<'_>, offers: &[&Offer<'_>], verb: &str) -> Option<Finding> {
    let taints: Option<Vec<_>> = offers.iter().map(|offer| offer.barring_taint(demand)).collect();
    let mut taints: Vec<_> = taints?.iter().map(ToString::to_string).collect();
    taints.sort();
    taints.dedup();
    let problem = format!("every node that it {verb} has a taint: {}", some_of(&taints));
    let cure = "add that to the policy's `tolerations`";
    (!taints.is_empty()).then(|| Fault::TaintNotTolerated.on(&demand.object(), problem, cure))
}

fn oversized_max(demand: &Demand<'_>, offers: &[&Offer<'_>]) -> Vec<Finding> {
    let rooms: Option<Vec<_>> = offers.iter().map(|offer| offer.room.as_ref()).collect();
    let findings = demand.policy.sizing.iter().filter_map(|sizing| {
        let resource = sizing.resource;
        let largest = rooms.iter().flatten().map(|room| room.get(resource)).max()?;
        let [max, left] = [sizing.max, largest].map(|amount| resource.format(amount));
        let problem = format!(
            "its {resource} `max` is {max}, and no node has over {left} beside its daemons"
        );
        let cure = format!("lower it to {left} or less, or add larger nodes");
        (sizing.max > largest).then(|| Fault::MaxFitsNoNode.on(&demand.object(), problem, cure))
    });
    findings.collect()
}

fn untainted_burst_nodes(demand: &Demand<'_>, offers: &[&Offer<'_>]) -> Vec<Finding> {
    let terms = || demand.policy.preferred_nodes.iter().map(|it| it.preference.expressions());
    let is_preferred = |offer: &Offer<'_>| terms().any(|term| offer.may_meet(term));
    if !offers.iter().any(|offer| is_preferred(offer)) {
        return Vec::new();
    }
    let repels = |it: &Offer<'_>| it.taints.iter().any(|t| !t.is_tolerated(&demand.tolerations));
    let burst = offers.iter().filter(|offer| !is_preferred(offer) && !repels(offer));
    let findings = burst.map(|Offer { object, .. }| {
        let name = &demand.policy.name;
        let problem =
            format!("policy {name} prefers other nodes, but no taint repels its pods here");
        let cure =
            "give its group a PreferNoSchedule taint that no policy tolerates, or add `pace`";
        let finding = Fault::BurstNodeUntainted.on(object, problem, cure);
        let command = ["kubectl", "taint", "node", &object.name, "burst:PreferNoSchedule"];
        if object.kind == "Node" { finding.run(command) } else { finding }
    });
    findings.collect()
}

fn oversized_pods<'a>(
    all: impl Iterator<Item = &'a Pod>,
    room: &Room<'_>,
    found: &mut Vec<Finding>,
) {
    let sizes: Vec<_> = (0..room.nodes.len()).map(|node| room.when_empty(node)).collect();
    let oversized =
        all.filter(|pod| pod.node.is_none() && pod.assessment.is_matched).filter(|pod| {
            let allowed = room.allowed_for(pod);
            !allowed.is_empty() && !allowed.iter().any(|&node| sizes[node].covers(&pod.requests))
        });
    for (workload, pods) in pods::by_workload(oversized) {
        let [cpu, memory] = Resource::ALL.map(|it| it.format(pods[0].requests.get(it)));
        let problem = format!(
            "{} with {cpu} cpu and {memory} memory would not fit even an empty node",
            pods::named(&pods),
        );
        let cure = "lower the requests or the policy's `max`, or add larger nodes";
        found.push(Fault::PodFitsNoNode.on(workload, problem, cure));
    }
}
