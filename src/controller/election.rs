//! Takes, renews and gives up the Lease. Every write is conditional, so one replica wins.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, ensure};
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;
use kube::api::PostParams;
use kube::{Api, Client, ResourceExt};
use prometheus::IntCounter;
use tokio::sync::oneshot;

use crate::k8s::names;
use crate::pacing::io::health::{Health, RefusalEdits};
use crate::pacing::io::refusals::Refusals;
use crate::runtime::access::may_patch;
use crate::runtime::api::{call, post_params};
use crate::runtime::leadership::{Announcer, Leadership};
use crate::runtime::lease::{self, ObservedLease, Term};

pub const NO_PERMISSION: &str =
    "this account could not remove a gate; let it patch pods in all namespaces";

pub struct Candidate {
    leases: Api<Lease>,
    client: Client,
    namespace: String,
    identity: String,
    term: Term,
    observed: Option<ObservedLease>,
    announcer: Announcer,
    pub leadership: Leadership,
    health: Arc<Health>,
}

impl Candidate {
    pub fn new(client: &Client, namespace: &str, term: Term, health: Arc<Health>) -> Self {
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "jobpack".into());
        let (announcer, leadership) = Leadership::channel();
        Self {
            leases: Api::namespaced(client.clone(), namespace),
            client: client.clone(),
            namespace: namespace.into(),
            identity: format!("{host}_{:016x}", RandomState::new().hash_one(())),
            term,
            observed: None,
            announcer,
            leadership,
            health,
        }
    }

    /// Until it is sent the client with which to give up the Lease. To hold the Lease is to promise
    /// releases, so it stands only once the cluster has been read.
    pub async fn run(
        mut self,
        synced: impl Future,
        mut resigned: oneshot::Receiver<Client>,
        errors: IntCounter,
    ) {
        tokio::select! {
            _ = synced => {}
            _ = &mut resigned => return,
        }
        let mut standing = (false, None);
        loop {
            if let Err(error) = self.stand().await {
                errors.inc();
                tracing::warn!(error = format!("{error:#}"), "Cannot hold the Lease");
            }
            let leads = self.leadership.is_held();
            let current = (leads, self.health.trouble().filter(|_| leads));
            match current {
                _ if current == standing => {}
                (true, None) => tracing::info!(identity = self.identity, "Leading"),
                (true, Some(why)) => tracing::error!(why, "Paused, so new pods are not paced"),
                (false, _) => tracing::warn!("No longer leading"),
            }
            standing = current;
            tokio::select! {
                client = &mut resigned => return self.resign(client.ok()).await,
                () = self.health.urgent_edit.notified() => {}
                () = tokio::time::sleep(self.term.period()) => {}
            }
        }
    }

    async fn stand(&mut self) -> anyhow::Result<()> {
        let asked = Instant::now();
        let stored = call(self.leases.get_opt(lease::NAME)).await?;
        // After a deletion the leader goes on for a while, and will make it anew.
        if let Some(lease) = &stored {
            self.observed =
                Some(ObservedLease::new(lease.clone(), self.observed.as_ref(), Instant::now()));
        }
        let holder = self.observed.as_ref().and_then(|observed| observed.holder(asked));
        match holder.map(|holder| holder == self.identity) {
            Some(true) => {}
            Some(false) => {
                self.announcer.send_replace(None);
                return Ok(());
            }
            None => ensure!(self.may_release().await?, NO_PERMISSION),
        }
        if !self.leadership.is_held() {
            self.health.forget_failures();
        }
        // A lost role is no namespace's fault, and stops the gating in all of them.
        let edits = self.health.edits();
        let is_powerless = edits.values().any(Option::is_some) && !self.may_release().await?;
        if is_powerless {
            self.health.note_failure(NO_PERMISSION);
        }
        let no_edits = RefusalEdits::new();
        let renewed = |lease| self.renewed(lease, if is_powerless { &no_edits } else { &edits });
        let params = post_params();
        let written = match stored {
            Some(lease) => call(self.leases.replace(lease::NAME, &params, &renewed(lease))).await,
            None => call(self.leases.create(&params, &renewed(Lease::default()))).await,
        };
        match written {
            Ok(lease) => {
                self.health.set_refusing(Refusals::of(&lease).namespaces(), &edits);
                self.observed = Some(ObservedLease::new(lease, None, asked));
                self.announcer.send_replace(Some((asked + self.term.lead()).into()));
                Ok(())
            }
            Err(error) if error.is_conflict() => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    async fn may_release(&self) -> anyhow::Result<bool> {
        may_patch::<Pod>(&self.client).await.context("cannot ask for the permission to patch pods")
    }

    fn renewed(&self, mut lease: Lease, edits: &RefusalEdits) -> Lease {
        let mut refusing = Refusals::of(&lease);
        edits.iter().for_each(|(namespace, refusal)| refusing.set(namespace, refusal.clone()));
        refusing.store(&mut lease, jiff::Timestamp::now());
        lease.metadata.name = Some(lease::NAME.into());
        match self.health.trouble() {
            Some(why) => lease.annotations_mut().insert(names::PAUSED.into(), why.into()),
            None => lease.annotations_mut().remove(names::PAUSED),
        };
        let (spec, now) = (lease.spec.get_or_insert_default(), MicroTime(Timestamp::now()));
        if spec.holder_identity.replace(self.identity.clone()).as_ref() != Some(&self.identity) {
            spec.acquire_time = Some(now.clone());
            spec.lease_transitions =
                Some(spec.lease_transitions.map_or(0, |n| n.saturating_add(1)));
        }
        spec.lease_duration_seconds = self.term.0.as_secs().try_into().ok();
        spec.renew_time = Some(now);
        lease
    }

    /// So that another replica leads at once, or else the webhook stops gating at once.
    async fn resign(self, client: Option<Client>) {
        self.announcer.send_replace(None);
        let held = self.observed.filter(|held| held.holder(Instant::now()) == Some(&self.identity));
        let Some(ObservedLease { mut lease, .. }) = held else { return };
        lease.spec.get_or_insert_default().holder_identity = None;
        let leases = Api::namespaced(client.unwrap_or(self.client), &self.namespace);
        match call(leases.replace(lease::NAME, &PostParams::default(), &lease)).await {
            Ok(_) => tracing::info!("Gave up the Lease"),
            Err(error) => tracing::warn!(%error, "Cannot give up the Lease"),
        }
    }
}
