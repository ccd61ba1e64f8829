//! Gathers what `doctor` goes by. It only reads, but for pods that it creates as a dry run.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::admissionregistration::v1::MutatingWebhookConfiguration;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::ServiceAccount;
use kube::{Client, ResourceExt};

use super::deployed::Deployed;
use super::inventory::Origin;
use super::{dry_run, events};
use crate::cost::{self, Ledger};
use crate::input::unavailable::{Observed, Unavailable};
use crate::inspect::doctor::{NodeGroup, Observations, Webhooks};
use crate::inspect::inventory::{Inventory, Product, Setup, Version, grouped};
use crate::k8s::names;
use crate::k8s::object::ObjectRef;
use crate::pacing::io::refusals::Refusals;
use crate::runtime::api::{CallError, call};
use crate::runtime::client::ClusterAddress;
use crate::runtime::lease;
use crate::usage::io::config_map::Entry;

/// By this time an autoscaler has seen a pod, and has had its last word.
const SCAN_TAKES: SignedDuration = SignedDuration::from_mins(1);
const MOST_WORKLOADS_ASKED_ABOUT: usize = 10;

/// With the cluster's version. Asking for that first spares each later call its own time-out.
pub async fn reach(address: ClusterAddress) -> Observed<(Client, Option<Version>)> {
    let client = address.client().await.map_err(|error| Unavailable(format!("{error:#}")))?;
    let about = call(client.apiserver_version()).await.map_err(|it| it.gap("reach the cluster"))?;
    Ok((client, Version::parse(&about.git_version)))
}

pub async fn gather(
    client: &Observed<Client>,
    version: Option<Version>,
    setup: Setup,
    groups: Option<Vec<NodeGroup>>,
    now: Timestamp,
    kubectl_flags: Vec<String>,
) -> Observations {
    let origin = Origin::Cluster(client);
    let inventory = origin.inventory(&setup).await;
    let read = |json: &str| serde_json::from_str(json);
    let registrations = origin.list::<MutatingWebhookConfiguration, _>(read).await;
    let webhooks = registrations.map(|all| Webhooks::new(all, &setup.namespace));
    let chain = match &setup.deployment {
        Ok(Some(it)) => Deployed { client, namespace: &setup.namespace }.chain(it).await,
        Ok(None) => Ok(None),
        Err(gap) => Err(gap.clone()),
    };
    let lease = held_lease(client, &setup.namespace).await;
    Observations {
        dry_run: dry_run::run(client, &setup, &inventory, webhooks.as_ref().ok()).await,
        ledger: ledger(client, &setup.namespace).await,
        refused_nodes: refused_nodes(client, &inventory, &setup.namespace, now).await,
        controller: lease.map(|held| held.as_ref().map(Refusals::of)),
        accounts_with_roles: accounts_with_roles(client, &inventory).await,
        now,
        version,
        setup,
        inventory,
        webhooks,
        chain,
        groups,
        kubectl_flags,
    }
}

pub async fn ledger(client: &Observed<Client>, namespace: &str) -> Observed<Ledger> {
    let mut entry =
        Entry::new(client.clone()?, namespace.into(), cost::CONFIG_MAP.into(), cost::KEY.into());
    let stored =
        entry.read_unzipped().await.map_err(|error| match error.downcast_ref::<CallError>() {
            Some(error) => error.gap(&format!("get configmaps in {namespace}")),
            None => Unavailable(format!("{error:#}")),
        })?;
    Ok(Ledger::read(&stored))
}

/// By workload, why an autoscaler adds no node for its pods.
async fn refused_nodes(
    client: &Observed<Client>,
    inventory: &Inventory,
    own_namespace: &str,
    now: Timestamp,
) -> Observed<Vec<(ObjectRef, String)>> {
    let waiting = inventory
        .live_pods()?
        .filter(|it| it.lacks_a_node() && now.duration_since(it.created) > SCAN_TAKES);
    let mut found = Vec::new();
    for (workload, pods) in grouped(waiting.map(|pod| (&pod.workload, pod)))
        .into_iter()
        .take(MOST_WORKLOADS_ASKED_ABOUT)
    {
        let answer =
            events::autoscaler_answer(client.as_ref()?, &pods[0].object, own_namespace).await?;
        found.extend(answer.filter(|it| it.is_refusal).map(|it| (workload.clone(), it.sentence)));
    }
    Ok(found)
}

async fn held_lease(client: &Observed<Client>, namespace: &str) -> Observed<Option<Lease>> {
    let held = lease::held(client.as_ref()?, namespace).await;
    held.map_err(|error| error.gap(&format!("get leases in {namespace}")))
}

/// Among those of Cluster Autoscaler.
async fn accounts_with_roles(
    client: &Observed<Client>,
    inventory: &Inventory,
) -> Observed<Vec<ObjectRef>> {
    let mut found = Vec::new();
    for (pod, autoscaler) in inventory.autoscalers(Product::ClusterAutoscaler)? {
        let (namespace, name) = (&pod.object.namespace, &autoscaler.service_account);
        let account = Deployed { client, namespace }.get::<ServiceAccount>(name).await?;
        if account.is_some_and(|account| account.annotations().contains_key(names::IAM_ROLE)) {
            found.push(ObjectRef::new("ServiceAccount", namespace, name));
        }
    }
    Ok(found)
}
