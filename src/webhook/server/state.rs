//! What the server decides with right now. Reviews read it without a lock, and each part is replaced
//! whole.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use arc_swap::{ArcSwap, Guard};

use super::metrics::{ActionSeries, Metrics};
use super::tls::{Identity, IdentitySlot};
use crate::engine::{Hashes, Snapshot};
use crate::input::hashed::Hashed;
use crate::k8s::namespace_cache::{NamespaceCache, SyncState};
use crate::pacing::io::fallback::Webhook;
use crate::policy::{PolicySet, lint};
use crate::runtime::admin::Probed;
use crate::runtime::registry::{Registry, as_gauge};
use crate::usage::io::learned::Learned;
use crate::usage::{LoadedTable, UsageTable};

pub struct ServerState {
    serving: ArcSwap<Serving>,
    pub(super) identity: Arc<IdentitySlot>,
    pub(super) metrics: Metrics,
    is_stopping: AtomicBool,
}

#[derive(Clone)]
pub struct Serving {
    pub snapshot: Snapshot,
    pub(super) action_series: Arc<ActionSeries>,
    /// The snapshot has these two, one over the other. `None` while the given tables are unusable.
    given: Option<UsageTable>,
    learned: UsageTable,
}

impl Serving {
    fn stack_tables(&mut self) {
        self.snapshot.usage = self.given.as_ref().map(|given| given.over(&self.learned).into());
    }

    /// Of 48 bits, which Prometheus keeps exactly.
    pub fn config_hash(&self) -> i64 {
        let Hashes { policies, usage } = self.snapshot.hashes;
        ((policies ^ usage.rotate_left(1)) >> 16).cast_signed()
    }
}

impl ServerState {
    /// With no certificate yet, and with sizing off if a table is to come.
    pub fn new(
        policies: Hashed<PolicySet>,
        awaits_table: bool,
        own_namespace: &str,
        metrics: Metrics,
    ) -> Self {
        let action_series = ActionSeries::new(&policies.value).into();
        let mut snapshot = Snapshot::new(policies.value, UsageTable::default(), own_namespace);
        snapshot.usage.take_if(|_| awaits_table);
        snapshot.hashes.policies = policies.hash;
        let (given, learned) = (snapshot.usage.as_deref().cloned(), UsageTable::default());
        let serving = ArcSwap::from_pointee(Serving { snapshot, action_series, given, learned });
        let server = Self { serving, identity: Arc::default(), metrics, is_stopping: false.into() };
        server.measure();
        server
    }

    pub fn serving(&self) -> Guard<Arc<Serving>> {
        self.serving.load()
    }

    fn edit(&self, edit: impl Fn(&mut Serving)) {
        self.serving.rcu(|current| {
            let mut next = Serving::clone(current);
            edit(&mut next);
            next
        });
    }

    pub(super) fn set_policies(&self, Hashed { value, hash }: Hashed<PolicySet>) {
        let (series, policies) = (Arc::new(ActionSeries::new(&value)), Arc::new(value));
        self.edit(|serving| {
            serving.snapshot.policies = Arc::clone(&policies);
            (serving.action_series, serving.snapshot.hashes.policies) = (Arc::clone(&series), hash);
        });
        self.measure();
    }

    pub(super) fn set_usage(&self, Hashed { value, hash }: Hashed<LoadedTable>) {
        for finding in value.diagnostics {
            tracing::warn!(%finding, row_dropped = finding.is_error(), "Bad usage row");
        }
        let table = value.table;
        self.edit(|serving| {
            (serving.given, serving.snapshot.hashes.usage) = (Some(table.clone()), hash);
            serving.stack_tables();
        });
        let state = &self.metrics.state;
        state.usage_rows.set(as_gauge(table.row_count()));
        state.usage_rejected_rows.set(as_gauge(value.rejected_rows));
        state.usage_updated.set(value.updated.map(|updated| updated.as_second()));
        self.measure();
    }

    /// It is no part of the hashes, since it can change every minute and is no one's edit.
    pub(super) fn set_learned(&self, Learned { table, node_shapes, refusing_resizes }: Learned) {
        let (node_shapes, refusing) = (Arc::from(node_shapes), Arc::new(refusing_resizes));
        self.edit(|serving| {
            (serving.learned, serving.snapshot.node_shapes) =
                (table.clone(), Arc::clone(&node_shapes));
            serving.snapshot.refusing_resizes = Arc::clone(&refusing);
            serving.stack_tables();
        });
        self.metrics.state.learned_rows.set(as_gauge(table.row_count()));
    }

    pub(super) fn set_facts(&self, facts: NamespaceCache) {
        let facts = Arc::new(facts);
        self.edit(|serving| serving.snapshot.facts = Arc::clone(&facts));
    }

    pub fn set_identity(&self, identity: Identity) {
        let expiry = identity.expiry();
        self.identity.set(identity);
        self.metrics.state.certificate_expiry.set(expiry.map(|expiry| expiry.unix_timestamp()));
    }

    fn measure(&self) {
        let (serving, state) = (self.serving(), &self.metrics.state);
        state.policies.set(as_gauge(serving.snapshot.policies.all().len()));
        state.schedules.set(as_gauge(serving.snapshot.policies.schedules().len()));
        state.pace_wanted.set(serving.snapshot.policies.pacing().is_some().into());
        state.config_hash.set(serving.config_hash());
    }

    pub fn log_warnings(&self) {
        let (Snapshot { policies, usage, .. }, none) =
            (&self.serving().snapshot, UsageTable::default());
        for warning in lint::warnings(policies, usage.as_deref().unwrap_or(&none)) {
            tracing::warn!(%warning, "Unwise policy");
        }
    }

    pub(super) fn stop(&self) {
        self.is_stopping.store(true, Ordering::Relaxed);
    }

    pub(super) fn is_stopping(&self) -> bool {
        self.is_stopping.load(Ordering::Relaxed)
    }
}

impl Probed for ServerState {
    /// Once ready, a replica stays so until it stops: with the API server away, all replicas would
    /// go unready together, and the last facts are better than no webhook.
    fn why_unready(&self) -> Option<&'static str> {
        if self.is_stopping() {
            Some("shutting down")
        } else if self.serving().snapshot.facts.sync_state == SyncState::Syncing {
            Some("the cluster has not been read yet")
        } else {
            self.identity.is_empty().then_some("there is no trusted certificate yet")
        }
    }

    fn scrape(&self) -> prometheus::Result<String> {
        self.metrics.state.ready.set(self.why_unready().is_none().into());
        self.metrics.registry.encode()
    }
}

impl Webhook for ServerState {
    fn needs_a_controller(&self) -> bool {
        self.serving().snapshot.policies.may_gate() || !self.serving().learned.is_empty()
    }

    fn set_gating(&self, has_controller: bool, refusing_namespaces: BTreeSet<String>) {
        let (snapshot, refusing) = (&self.serving().snapshot, Arc::new(refusing_namespaces));
        if (snapshot.has_controller, &snapshot.refusing_namespaces) != (has_controller, &refusing) {
            self.edit(|serving| {
                serving.snapshot.has_controller = has_controller;
                serving.snapshot.refusing_namespaces = Arc::clone(&refusing);
            });
        }
        self.metrics.state.controller_live.set(has_controller.into());
        self.metrics.state.refusing_namespaces.set(as_gauge(refusing.len()));
    }

    fn count_released(&self, pods: usize) {
        self.metrics.state.rescued.inc_by(pods as u64);
    }

    fn registry(&self) -> &Registry {
        &self.metrics.registry
    }
}
