//! What a controller does when it is removed, so that no pod stays gated and no pool asleep.

use std::sync::Arc;
use std::time::Instant;

use futures_util::future::join_all;
use k8s_openapi::api::coordination::v1::Lease;
use kube::{Api, Client};
use prometheus::IntCounter;

use super::cleanup_account::{CleanupAccount, Purpose};
use super::election::NO_PERMISSION;
use crate::off_hours::io::wake;
use crate::pacing::ReleaseReason;
use crate::pacing::io::health::Health;
use crate::pacing::io::{gated, sweep};
use crate::runtime::api::{CallError, call};
use crate::runtime::lease::{self, ObservedLease, Term};

/// For what is still undone after a pass, such as a pod that someone else wrote to meanwhile.
const MOST_PASSES: usize = 10;

pub struct HandBack {
    pub namespace: String,
    /// The controller's own, which also serves where there is no cleanup account.
    pub client: Client,
    pub accounts: Vec<CleanupAccount>,
    pub term: Term,
}

impl HandBack {
    /// Keeps the cleanup accounts ready, and never returns. A rollback or a prune can remove the controller's RBAC
    /// permissions long before it stops the controller. If that happens, this releases the gated pods or wakes the
    /// pools that the controller can no longer manage.
    pub async fn stand_by(self: Arc<Self>, health: Arc<Health>, errors: IntCounter) {
        let mut was_revoked = vec![false; self.accounts.len()];
        loop {
            for (account, was_revoked) in self.accounts.iter().zip(&mut was_revoked) {
                let is_revoked = self.is_revoked(account.purpose).await;
                if is_revoked && account.purpose == Purpose::ReleasePods {
                    health.note_failure(NO_PERMISSION);
                }
                // Act only when the permission is missing twice in a row, because a role that is being replaced also
                // disappears for a moment.
                let outcome = match (std::mem::replace(was_revoked, is_revoked), is_revoked) {
                    (_, false) => account.keep(&self.client).await,
                    (false, true) => Ok(()),
                    (true, true) => self.pass_with_any_client(account.purpose).await,
                };
                if let Err(error) = outcome {
                    errors.inc();
                    tracing::warn!(error = format!("{error:#}"), "Cannot keep a cleanup account");
                }
            }
            tokio::time::sleep(self.term.lead()).await;
        }
    }

    /// Once this replica has given up the Lease.
    pub async fn run(&self) {
        let mut purposes = Vec::new();
        for account in &self.accounts {
            if self.is_revoked(account.purpose).await {
                purposes.push(account.purpose);
            }
        }
        // These cannot wait: if the namespace is being deleted, their accounts may have only seconds.
        let at_once = join_all(purposes.iter().map(|purpose| self.pass_with_any_client(*purpose)));
        if let (false, _) = tokio::join!(self.has_successor(), at_once) {
            tracing::warn!("No other controller took over, so all is handed back");
            purposes = vec![Purpose::ReleasePods, Purpose::WakePools];
        }
        join_all(purposes.into_iter().map(|purpose| self.finish(purpose))).await;
    }

    fn account(&self, purpose: Purpose) -> Option<&CleanupAccount> {
        self.accounts.iter().find(|account| account.purpose == purpose)
    }

    pub async fn client_for(&self, purpose: Purpose) -> Client {
        let Some(account) = self.account(purpose) else { return self.client.clone() };
        account.working_client().await.unwrap_or_else(|| self.client.clone())
    }

    async fn is_revoked(&self, purpose: Purpose) -> bool {
        purpose.is_allowed_to(&self.client).await.is_ok_and(|is_allowed| !is_allowed)
    }

    /// Whether another replica takes or renews the Lease. If none does, this has also waited for the
    /// webhook to stop gating.
    async fn has_successor(&self) -> bool {
        let client = self.client_for(Purpose::ReleasePods).await;
        let leases = Api::<Lease>::namespaced(client, &self.namespace);
        let (mut seen, mut last_held) = (None::<ObservedLease>, Instant::now());
        while last_held.elapsed() < self.term.takeover() {
            let now = Instant::now();
            if let Ok(Some(lease)) = call(leases.get_opt(lease::NAME)).await {
                let is_renewed = seen.as_ref().is_some_and(|seen| seen.is_renewed_by(&lease));
                let latest = ObservedLease::new(lease, seen.as_ref(), now);
                match latest.holder(now) {
                    Some(_) if is_renewed => return true,
                    Some(_) => last_held = now,
                    None => {}
                }
                seen = Some(latest);
            }
            tokio::time::sleep(self.term.period() / 8).await;
        }
        false
    }

    async fn pass_with_any_client(&self, purpose: Purpose) -> anyhow::Result<()> {
        self.pass(purpose, &self.client_for(purpose).await).await.map(drop)
    }

    /// Whether nothing was left to do.
    async fn pass(&self, purpose: Purpose, client: &Client) -> anyhow::Result<bool> {
        if purpose == Purpose::WakePools {
            return wake::wake_all(client, &self.namespace).await;
        }
        let swept = sweep::release_all(client, ReleaseReason::NoController).await?;
        if swept.released > 0 {
            tracing::warn!(pods = swept.released, "Released the waiting pods");
        }
        gated::delete_placeholders(client, &self.namespace).await?;
        swept.check()?;
        Ok(swept.found == 0)
    }

    async fn finish(&self, purpose: Purpose) {
        let (client, account) = (self.client_for(purpose).await, self.account(purpose));
        let is_denied =
            |error: &anyhow::Error| error.downcast_ref().is_some_and(CallError::is_denied);
        let mut outcome = self.pass(purpose, &client).await;
        for _ in 1..MOST_PASSES {
            if outcome.as_ref().map_or_else(is_denied, |is_done| *is_done) {
                break;
            }
            tokio::time::sleep(self.term.period() / 2).await;
            outcome = self.pass(purpose, &client).await;
        }
        let cure = match purpose {
            Purpose::ReleasePods => "jobpack release --all",
            Purpose::WakePools => "jobpack wake --all",
        };
        match outcome {
            Ok(true) => {}
            // The chart grants the rights to pools only with `offHours.enabled`.
            Err(error)
                if is_denied(&error) && account.is_none() && purpose == Purpose::WakePools => {}
            Err(error) if is_denied(&error) => {
                tracing::warn!(
                    cure,
                    "The rights to hand back are gone, as when another replica has done it"
                );
            }
            Ok(false) => tracing::error!(cure, "Cannot hand everything back"),
            Err(error) => {
                tracing::error!(cure, error = format!("{error:#}"), "Cannot hand everything back")
            }
        }
        if let Some(account) = account {
            account.delete(&client).await;
        }
    }
}
