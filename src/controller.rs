//! The controller. Its replicas each keep a view of the cluster, and elect a leader. Each feature is a task
//! that reads the view, and that runs only for as long as its replica leads.
//!
//! ```text
//! watches ──► view ──┬► pacing           releases and resizes pods
//! sampling ──►       ├► learning         writes the learned ConfigMap, with what the resize probe has found
//!                    ├► bookkeeping      writes the ledger of node-hours
//!                    ├► memory kills     writes an Event for each
//!                    ├► late protection  annotates the pods that the webhook missed
//!                    └► idle protection  lifts that from the pods that do no work
//! schedules ──────────► off-hours        blocks and drains NodePools
//! ```

mod cleanup_account;
mod cluster_autoscaler;
mod election;
mod hand_back;
mod idle_protection;
mod late_protection;
mod learning;
mod memory_kills;
mod metering;
mod missed_pods;
mod probes;
mod resize_probe;
mod sampling;
mod view;

use std::net::TcpListener;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use futures_util::FutureExt;
use kube::Client;
use tokio::sync::{oneshot, watch};
use tokio::task::JoinSet;

pub use self::cleanup_account::{CleanupAccount, Purpose};
use self::cluster_autoscaler::ClusterAutoscaler;
use self::election::Candidate;
pub use self::hand_back::HandBack;
use self::idle_protection::IdleProtection;
use self::late_protection::LateProtection;
use self::learning::Learning;
use self::memory_kills::MemoryKills;
use self::metering::{Bookkeeping, Meter};
use self::missed_pods::MissedPods;
use self::probes::Probes;
use self::resize_probe::ResizeProbe;
use self::sampling::Sampling;
use self::view::ClusterView;
use crate::cost;
use crate::off_hours::io::reconciler::OffHours;
use crate::pacing;
use crate::pacing::io::health::Health;
use crate::pacing::io::metrics::Metrics;
use crate::pacing::io::placeholders::Placeholders;
use crate::pacing::io::reconciler::PacingReconciler;
use crate::runtime::admin;
use crate::runtime::leadership::{Feature, Leadership};
use crate::runtime::lease::Term;
use crate::runtime::reload::keep_current;
use crate::runtime::signals::Signals;
use crate::usage::io::config_map::Entry;
use crate::usage::io::learned;

pub struct Controller {
    pub admin: TcpListener,
    pub client: Client,
    /// For the features that try again by themselves.
    pub client_without_retries: Client,
    pub namespace: String,
    pub term: Term,
    pub placeholder_image: String,
    pub state: pacing::State,
    pub sample_interval: Duration,
    /// The name of the learned ConfigMap.
    pub learn_into: Option<String>,
    /// The name of the webhook's registration, and its policies.
    pub protect_for: Option<(String, Vec<PathBuf>)>,
    pub off_hours: OffHours,
    pub hand_back: HandBack,
    pub metrics: Metrics,
}

/// The tasks that only a leader runs.
struct Features {
    leadership: Leadership,
    stop: watch::Sender<bool>,
    tasks: JoinSet<()>,
}

impl Features {
    fn drive<F: Feature>(&self, feature: F) -> impl Future<Output = ()> + use<F> {
        self.leadership.clone().drive(feature, once_true(&self.stop))
    }

    fn spawn(&mut self, feature: impl Feature + Send + 'static) {
        self.tasks.spawn(self.drive(feature));
    }
}

fn once_true(flag: &watch::Sender<bool>) -> impl Future<Output = ()> + use<> {
    let mut flag = flag.subscribe();
    async move { drop(flag.wait_for(|is_set| *is_set).await) }
}

impl Controller {
    /// Runs until a signal, and then hands over to another replica, or else hands everything back. A
    /// second signal cuts that short.
    pub async fn run(self, on_running: impl FnOnce()) -> anyhow::Result<()> {
        let Self { client, client_without_retries, namespace, term, .. } = self;
        let mut signals = Signals::new().context("cannot listen for signals")?;
        let (metrics, health) = (Arc::new(self.metrics), Arc::new(Health::new(term)));
        let registry = &metrics.registry;
        let candidate = Candidate::new(&client, &namespace, term, health.clone());
        let leadership = candidate.leadership.clone();
        let mut features = Features {
            leadership: leadership.clone(),
            stop: watch::Sender::new(false),
            tasks: JoinSet::new(),
        };

        let (mut reloads, mut missed_pods) = (Vec::new(), None);
        if let Some((registration, policy_paths)) = self.protect_for {
            let (missed, reload) = MissedPods::new(policy_paths, &namespace);
            let missed = Arc::clone(missed_pods.insert(Arc::new(missed)));
            let client = client_without_retries.clone();
            features.spawn(LateProtection::new(
                client,
                &namespace,
                registration,
                missed,
                registry,
            )?);
            reloads.push(reload);
        }
        let view = Arc::new(ClusterView::new(self.state, missed_pods));
        let (outcome, interval) = (watch::Sender::default(), self.sample_interval);
        if let Some(name) = self.learn_into {
            let client = client_without_retries.clone();
            let entry = Entry::new(client.clone(), namespace.clone(), name, learned::TABLE.into());
            let (sampling, verdicts) = (outcome.subscribe(), watch::Sender::default());
            features.spawn(Learning::new(
                entry,
                interval,
                view.clone(),
                sampling,
                verdicts.subscribe(),
                registry,
            )?);
            let own_namespace = namespace.clone();
            features.spawn(ResizeProbe {
                client,
                own_namespace,
                interval,
                view: view.clone(),
                verdicts,
            });
        }
        features.spawn(MemoryKills::new(client_without_retries.clone(), view.clone(), registry)?);
        features.spawn(IdleProtection {
            client: client_without_retries.clone(),
            pods: view.idle_pods.clone(),
            errors: registry.api_errors("idle_protection"),
        });
        features.spawn(ClusterAutoscaler {
            client: client_without_retries.clone(),
            own_namespace: namespace.clone(),
            status_interval: interval,
            view: view.clone(),
            errors: registry.api_errors("cluster_autoscaler"),
        });
        let meter = Meter::new(view.clone(), metrics.clone())?;
        features.spawn(Bookkeeping {
            entry: Entry::new(
                client_without_retries.clone(),
                namespace.clone(),
                cost::CONFIG_MAP.into(),
                cost::KEY.into(),
            ),
            sample_interval: interval,
            unwritten: meter.unwritten.clone(),
            errors: registry.api_errors("cost"),
        });
        features.spawn(Sampling {
            client: client_without_retries,
            interval,
            view: view.clone(),
            outcome,
        });
        let state = view.state.clone();
        let (off_hours, reload) =
            self.off_hours.start(&namespace, registry, move |it| state.lock().next_sleep = it)?;
        features.spawn(off_hours);
        reloads.push(reload);
        // It shares this thread with the watches, so that no long plan delays a renewal of the Lease.
        let mut pacing = std::pin::pin!(features.drive(PacingReconciler::new(
            &client,
            leadership.clone(),
            view.state.clone(),
            Placeholders::new(&client, namespace, self.placeholder_image, registry),
            health.clone(),
            metrics.clone(),
        )));

        // What every replica does.
        let (hand_back, mut upkeep) = (Arc::new(self.hand_back), JoinSet::new());
        let errors = registry.api_errors("cleanup_account");
        upkeep.spawn(hand_back.clone().stand_by(health.clone(), errors));
        upkeep.spawn(meter.run(leadership.clone(), term.period().min(interval)));
        upkeep.spawn(keep_current(reloads));
        let probes = Probes {
            is_synced: view.is_synced.subscribe(),
            leadership,
            health: health.clone(),
            metrics: metrics.clone(),
        };
        let mut admin = tokio::spawn(admin::serve(self.admin, Arc::new(probes)));
        let ((resign, resigned), errors) = (oneshot::channel(), registry.api_errors("lease"));
        let mut election =
            tokio::spawn(candidate.run(once_true(&view.is_synced), resigned, errors));
        on_running();

        tokio::select! {
            () = view.follow(&client, &health, &metrics) => bail!("the watches stopped"),
            () = &mut pacing => bail!("pacing stopped"),
            ended = &mut admin => return ended?.context("the admin listener failed"),
            ended = &mut election => bail!("the election stopped: {ended:?}"),
            ended = features.tasks.join_next() => bail!("a feature stopped: {ended:?}"),
            ended = upkeep.join_next() => bail!("a task stopped: {ended:?}"),
            _ = signals.next() => {}
        }
        drop(upkeep);
        features.stop.send_replace(true);
        let hand_over = async {
            tokio::join!(pacing, features.tasks.join_all().map(drop));
            // An election that has ended is reported below.
            let _ = resign.send(hand_back.client_for(Purpose::ReleasePods).await);
            election.await.context("cannot give up the Lease")?;
            hand_back.run().await;
            Ok(())
        };
        tokio::select! {
            ended = hand_over => ended,
            _ = signals.next() => Ok(()),
        }
    }
}
