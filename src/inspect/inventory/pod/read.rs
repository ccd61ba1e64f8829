//! Takes from a pod what `doctor` and `report` need. It is assessed through the engine's own view.

use k8s_openapi::api::core::v1::EnvVar;

use super::{Pod, Role, Stall};
use crate::engine::Snapshot;
use crate::inspect::inventory::flags::Flags;
use crate::inspect::inventory::{Assessment, Autoscaler, Product, Version};
use crate::k8s::names;
use crate::k8s::object::{ObjectRef, from_json};
use crate::k8s::pod::{self, Owner};
use crate::k8s::resources::Resources;
use crate::k8s::summary::PodSummary;
use crate::pacing;
use crate::usage::PodRows;
use crate::usage::size_class::SizeClass;
use crate::workload::recognition::Recognition;
use crate::workload::stall::is_named_as_a_sidecar;

const SAFE_VOLUMES: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes";
/// A Job gives up after this many by default.
const RESTARTS_OF_A_LOOP: i32 = 6;
const CREDENTIAL_VARIABLES: [&str; 3] =
    ["AWS_ACCESS_KEY_ID", "AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_ROLE_ARN"];

impl Pod {
    /// Assesses it at once, so that no pod's JSON has to be kept.
    pub fn read(json: &str, snapshot: &Snapshot) -> serde_json::Result<Self> {
        let summary: PodSummary = from_json(json)?;
        let PodSummary { metadata, spec, status } = &summary;
        let mut pod: pod::Pod<'_> = serde_json::from_str(json)?;
        // The scheduler's binding leaves no record there, so only a pod that was created with its node
        // has one. Any other came to the webhook without.
        if !metadata.managed_fields.as_ref().is_some_and(|it| it.get().contains(r#""f:nodeName""#))
        {
            pod.spec.node_name = None;
        }
        let object =
            ObjectRef::new("Pod", pod.namespace().unwrap_or("default"), pod.display_name());
        let owner = pod.owners().first();
        let role = match (summary.is_daemon(), summary.runs_to_an_end()) {
            (true, _) => Role::Daemon,
            (_, true) => Role::Job,
            _ => Role::Service,
        };
        let mut assessment = Assessment::of(snapshot, &object.namespace, &pod);
        let recognition = Recognition::of(&pod);
        let workloads = recognition.workloads(&pod);
        let rows = snapshot
            .usage
            .as_ref()
            .map(|usage| usage.for_pod(&object.namespace, &workloads, SizeClass::of_pod(&pod)));
        match rows.filter(|_| !workloads.is_empty()) {
            Some(rows) if rows.has_any() => {
                assessment.by_table = Some(by_table(&summary, &pod, &rows));
                assessment.run_time =
                    spec.containers.iter().filter_map(|it| rows.duration(&it.name)).max();
            }
            Some(_) => {
                assessment.missing_row = recognition.lasting_workloads(&pod).next().map(Into::into)
            }
            None => {}
        }
        let mut claims =
            spec.volumes.iter().filter_map(|volume| volume.persistent_volume_claim.as_ref());
        Ok(Self {
            workload: owner.map_or(object.clone(), |owner| workload(&object, owner, &pod)),
            controller: owner.map(|owner| owner.kind.to_string()),
            role,
            labels: metadata.labels.iter().map(|(key, value)| (key.into(), value.into())).collect(),
            node: summary.node().map(str::to_owned),
            created: metadata.creation_timestamp.unwrap_or_default(),
            started: status.start_time,
            has_ended: summary.has_ended(),
            is_deleted: metadata.is_deleted(),
            is_unready: summary.condition("Ready").is_some_and(|it| it.status == "False"),
            is_crash_looping: status.container_statuses.iter().any(|it| {
                let waiting =
                    it.state.as_ref().and_then(|state| state.waiting.as_ref()?.reason.as_deref());
                waiting == Some("CrashLoopBackOff") && it.restart_count >= RESTARTS_OF_A_LOOP
            }),
            stall: Stall::of(&summary, |name| {
                recognition.is_helper(&pod, name) || is_named_as_a_sidecar(&summary, name)
            }),
            requests: summary.requests(),
            placement: summary.placement(),
            priority: spec.priority,
            safe_to_evict: pod.annotation(names::SAFE_TO_EVICT).map(str::to_owned),
            do_not_disrupt: pod.annotation(names::DO_NOT_DISRUPT).map(str::to_owned),
            has_local_storage: has_local_storage(&summary),
            volume_claim: claims.next().map(|claim| claim.claim_name.clone()),
            gated: summary.has_gate(names::PACE).then(|| pacing::Pod::of(&summary).into()),
            autoscaler: autoscaler(&summary).filter(|_| role == Role::Service).map(Box::new),
            assessment,
            object,
        })
    }
}

fn workload(object: &ObjectRef, owner: &Owner<'_>, pod: &pod::Pod<'_>) -> ObjectRef {
    let hash = pod.label("pod-template-hash").filter(|_| *owner.kind == *"ReplicaSet");
    let deployment = hash.and_then(|hash| owner.name.strip_suffix(hash)?.strip_suffix('-'));
    let lasting = Recognition::of(pod).lasting_name(pod);
    match deployment {
        Some(name) => ObjectRef::new("Deployment", &object.namespace, name),
        None => ObjectRef::new(
            &owner.kind,
            &object.namespace,
            lasting.as_deref().unwrap_or(&owner.name),
        ),
    }
}

fn by_table(summary: &PodSummary, pod: &pod::Pod<'_>, rows: &PodRows<'_>) -> Resources {
    let recognition = Recognition::of(pod);
    summary.requests_with(|name, resource| {
        let is_helper = recognition.is_helper(pod, name)
            || summary.spec.init_containers.iter().any(|it| it.name == name);
        Some(rows.find(name, !is_helper, resource)?.used(resource))
    })
}

fn has_local_storage(pod: &PodSummary) -> bool {
    let is_safe =
        |name| pod.annotation(SAFE_VOLUMES).is_some_and(|all| all.split(',').any(|it| it == name));
    pod.spec.volumes.iter().any(|volume| {
        let is_on_disk =
            volume.empty_dir.as_ref().is_some_and(|dir| dir.medium.as_deref() != Some("Memory"));
        (is_on_disk || volume.host_path.is_some()) && !is_safe(&volume.name)
    })
}

fn autoscaler(pod: &PodSummary) -> Option<Autoscaler> {
    let labels = &pod.metadata.labels;
    // Sidecars follow, and the pod's label would fit them too.
    pod.spec.containers.iter().enumerate().find_map(|(index, container)| {
        let app = labels.get("app.kubernetes.io/name").filter(|_| index == 0);
        let program = container.command.first().map_or("", |program| program);
        let (product, version) = Product::of(&container.image, program, app)?;
        let labelled = || Version::parse(labels.get("app.kubernetes.io/version")?);
        let is_credential = |it: &EnvVar| CREDENTIAL_VARIABLES.contains(&&*it.name);
        Some(Autoscaler {
            product,
            version: version.or_else(labelled),
            flags: Flags::new(container.command.iter().chain(&container.args).map(|it| &**it)),
            service_account: pod.spec.service_account_name.clone(),
            has_credentials: container.env.iter().any(is_credential),
        })
    })
}
