//! Reads a pod as the API server sends it. What only a waiting pod needs stays unparsed for the others.

use std::time::{Duration, SystemTime};

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::{Ceiling, LabelSet, Model, NO_ROOM, Pod, Stage, Ticket};
use crate::pace::Settings;
use crate::pod::{Affinity, Gate, Pairs, SpreadConstraint, Text};
use crate::policy::Cap;
use crate::scheduling::{Placement, Resources};
use crate::{duration, names};

#[derive(Deserialize)]
pub struct View<'a> {
    #[serde(borrow)]
    metadata: Metadata<'a>,
    spec: Spec<'a>,
    #[serde(default)]
    status: Status<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata<'a> {
    #[serde(borrow)]
    name: Text<'a>,
    namespace: Text<'a>,
    resource_version: Text<'a>,
    creation_timestamp: Option<Text<'a>>,
    deletion_timestamp: Option<Text<'a>>,
    labels: Pairs<'a>,
    annotations: Pairs<'a>,
    owner_references: Vec<Owner<'a>>,
}

#[derive(Deserialize)]
struct Owner<'a> {
    #[serde(borrow)]
    kind: Text<'a>,
    uid: Text<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec<'a> {
    #[serde(borrow)]
    node_name: Text<'a>,
    scheduling_gates: Vec<Gate<'a>>,
    containers: Vec<Container<'a>>,
    init_containers: Vec<Container<'a>>,
    resources: Requests,
    overhead: Resources,
    priority: i32,
    preemption_policy: Text<'a>,
    active_deadline_seconds: Option<u64>,
    scheduler_name: Text<'a>,
    node_selector: Option<&'a RawValue>,
    affinity: Option<&'a RawValue>,
    tolerations: Option<&'a RawValue>,
    topology_spread_constraints: Option<&'a RawValue>,
    volumes: Vec<Volume>,
    resource_claims: Vec<IgnoredAny>,
    #[serde(alias = "workloadRef")]
    scheduling_group: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container<'a> {
    resources: Requests,
    #[serde(borrow)]
    restart_policy: Text<'a>,
    ports: Vec<Port>,
    env: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Requests {
    requests: Resources,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Port {
    host_port: i32,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Volume {
    persistent_volume_claim: Option<IgnoredAny>,
    ephemeral: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status<'a> {
    #[serde(borrow)]
    phase: Text<'a>,
    nominated_node_name: Text<'a>,
    conditions: Vec<Condition<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Condition<'a> {
    #[serde(borrow)]
    r#type: Text<'a>,
    reason: Text<'a>,
    message: Text<'a>,
    last_transition_time: Option<Text<'a>>,
}

fn time(text: Option<&str>) -> Option<SystemTime> {
    duration::parse_system_time(text?)
}

fn parse<'a, T: Deserialize<'a>>(raw: Option<&'a RawValue>) -> serde_json::Result<Option<T>> {
    raw.map(|raw| serde_json::from_str(raw.get())).transpose()
}

impl<'a> View<'a> {
    pub fn condense(&self) -> Pod {
        let stage = self.stage();
        let is_paced =
            stage == Stage::Gated || self.metadata.annotations.get(names::PACE).is_some();
        let is_waiting = is_paced && matches!(stage, Stage::Gated | Stage::Unbound { .. });
        let is_pending = is_waiting || is_paced && matches!(stage, Stage::Starting { .. });
        // A pod whose rules cannot be read is still released.
        let mut model = is_pending.then(|| self.model().unwrap_or(Model::Foreign));
        let ticket = is_waiting.then(|| Box::new(self.ticket()));
        if ticket.as_ref().is_some_and(|ticket| Placement::read(&ticket.placement).is_none()) {
            model = Some(Model::Foreign);
        }
        Pod {
            namespace: Box::from(&*self.metadata.namespace),
            stage,
            ticket,
            model,
            requests: self.requests(),
            priority: self.spec.priority,
            is_daemon: self.owner("DaemonSet").is_some(),
            labels: LabelSet::of(&self.metadata.labels),
        }
    }

    fn owner(&self, kind: &str) -> Option<&Owner<'a>> {
        self.metadata.owner_references.iter().find(|owner| *owner.kind == *kind)
    }

    fn created(&self) -> SystemTime {
        time(self.metadata.creation_timestamp.as_deref()).unwrap_or(SystemTime::UNIX_EPOCH)
    }

    fn scheduled(&self) -> Option<&Condition<'a>> {
        self.status.conditions.iter().find(|condition| *condition.r#type == *"PodScheduled")
    }

    /// Whether that is our word, if the pod is `Unschedulable`.
    fn is_unschedulable_by_us(&self) -> Option<bool> {
        let condition = self.scheduled().filter(|c| *c.reason == *"Unschedulable")?;
        Some(*condition.message == *NO_ROOM)
    }

    fn stage(&self) -> Stage {
        let Self { metadata, spec, status } = self;
        let has_gate = |name: &str| spec.scheduling_gates.iter().any(|gate| *gate.name == *name);
        let is_deleted = metadata.deletion_timestamp.is_some();
        if !spec.node_name.is_empty() {
            let node = Box::from(&*spec.node_name);
            if *status.phase != *"Pending" || is_deleted {
                return Stage::Running { node };
            }
            let bound = self.scheduled().and_then(|c| time(c.last_transition_time.as_deref()));
            Stage::Starting { node, since: bound.unwrap_or_else(|| self.created()) }
        } else if is_deleted {
            Stage::Aside
        } else if has_gate(names::PACE) {
            Stage::Gated
        } else if has_gate(names::PLACEHOLDER) {
            let is_marked = self.is_unschedulable_by_us().is_some();
            Stage::Placeholder { name: metadata.name.to_string(), is_marked }
        } else if spec.scheduling_gates.is_empty() {
            let nominated = Some(&*status.nominated_node_name).filter(|node| !node.is_empty());
            let is_refused = self.is_unschedulable_by_us() == Some(false);
            Stage::Unbound { nominated: nominated.map(Box::from), is_refused }
        } else {
            Stage::Aside
        }
    }

    fn requests(&self) -> Resources {
        let Spec { init_containers, containers, resources, overhead, .. } = &self.spec;
        let is_sidecar = |container: &Container<'_>| *container.restart_policy == *"Always";
        Resources::of_pod(
            init_containers.iter().map(|c| (&c.resources.requests, is_sidecar(c))),
            containers.iter().map(|c| &c.resources.requests),
            &resources.requests,
            overhead,
        )
    }

    fn all_containers(&self) -> impl Iterator<Item = &Container<'a>> {
        self.spec.init_containers.iter().chain(&self.spec.containers)
    }

    fn spread(&self) -> serde_json::Result<Vec<SpreadConstraint<'a>>> {
        parse(self.spec.topology_spread_constraints).map(Option::unwrap_or_default)
    }

    fn model(&self) -> serde_json::Result<Model> {
        let spec = &self.spec;
        if !matches!(&*spec.scheduler_name, "" | "default-scheduler")
            || spec.scheduling_group.is_some()
        {
            return Ok(Model::Foreign);
        }
        let affinity: Option<Affinity<'_>> = parse(spec.affinity)?;
        let is_claim = |v: &Volume| v.persistent_volume_claim.is_some() || v.ephemeral.is_some();
        let is_partial = affinity.is_some_and(|own| !own.only_packs(&self.metadata.labels))
            || self.spread()?.iter().any(|constraint| Cap::labels_of(constraint).is_none())
            || spec.volumes.iter().any(is_claim)
            || !spec.resource_claims.is_empty()
            || self.all_containers().flat_map(|c| &c.ports).any(|port| port.host_port != 0);
        Ok(if is_partial { Model::Partial } else { Model::Whole })
    }

    fn ticket(&self) -> Ticket {
        let Self { metadata, spec, status } = self;
        let own_deadline = spec.active_deadline_seconds.map(Duration::from_secs);
        Ticket {
            name: metadata.name.to_string(),
            version: metadata.resource_version.to_string(),
            created: self.created(),
            job: self.owner("Job").map(|job| Box::from(&*job.uid)),
            is_nominated: !status.nominated_node_name.is_empty(),
            is_marked: self.is_unschedulable_by_us().is_some(),
            settings: metadata.annotations.get(names::PACE).and_then(Settings::read),
            time_left: own_deadline.into_iter().chain(self.time_left_by_argo()).min(),
            has_other_gate: spec.scheduling_gates.iter().any(|gate| *gate.name != *names::PACE),
            may_preempt: *spec.preemption_policy != *"Never",
            placement: Placement::json(spec.node_selector, spec.affinity, spec.tolerations).into(),
            ceiling: self.ceiling(),
        }
    }

    /// Argo writes the year 1 for no deadline.
    fn time_left_by_argo(&self) -> Option<Duration> {
        #[derive(Deserialize)]
        struct Variable<'a> {
            #[serde(borrow)]
            name: Text<'a>,
            value: Option<Text<'a>>,
        }
        let lists =
            self.spec.containers.iter().filter_map(|c| parse::<Vec<Variable<'_>>>(c.env).ok()?);
        let deadline = lists.flatten().find(|variable| *variable.name == *"ARGO_DEADLINE")?;
        Some(time(deadline.value.as_deref())?.duration_since(self.created()).unwrap_or_default())
    }

    fn ceiling(&self) -> Option<Ceiling> {
        let constraints = self.spread().ok()?;
        let (most, labels) =
            constraints.iter().find_map(|c| Some((c.max_skew, Cap::labels_of(c)?)))?;
        let selector = serde_json::json!({"matchLabels": labels});
        Some(Ceiling {
            most: most.unsigned_abs(),
            labels: LabelSet::of(labels),
            selector: selector.to_string().into(),
        })
    }
}
