//! `jobpack explain`.

use std::io::Write;
use std::sync::Arc;

use anstyle::Style;
use anyhow::{Context, anyhow};
use k8s_openapi::api::core::v1 as core;
use kube::Api;
use serde::Deserialize;

use super::config;
use super::render::{HEADING, NOTICE, line, reasons};
use super::terminal::Verdict;
use crate::engine::{self, Snapshot};
use crate::input::unavailable::Unavailable;
use crate::inspect::explain;
use crate::inspect::io::deployed::Deployed;
use crate::inspect::io::{events, observe};
use crate::k8s::namespace_cache::SyncState;
use crate::k8s::object::{ObjectRef, from_json};
use crate::k8s::pod::Pod;
use crate::k8s::summary::PodSummary;
use crate::runtime::api::call;
use crate::runtime::executor::single_threaded_runtime;
use crate::runtime::watch::Raw;
use crate::runtime::{clock, namespaces};

#[derive(Debug, clap::Args)]
#[command(mut_arg("namespace", config::own_namespace_flag))]
pub struct Args {
    /// The pod's name, with or without `pod/`
    #[arg(value_name = "POD", value_parser = |name: &str| config::object_name(name.trim_start_matches("pod/")))]
    pod: String,
    /// The pod's namespace [default: the context's]
    #[arg(short = 'n', long = "namespace", value_name = "NAMESPACE", value_parser = config::namespace)]
    pod_namespace: Option<String>,
    #[command(flatten)]
    config: config::Args,
}

impl Args {
    pub fn run(self) -> anyhow::Result<Verdict> {
        self.config.claim_stdin(&[]);
        let text = single_threaded_runtime()?.block_on(self.explain())?;
        write!(anstream::stdout(), "{text}")?;
        Ok(Verdict::Fine)
    }

    async fn explain(&self) -> anyhow::Result<String> {
        let (cluster, (policies, usage)) = (&self.config.cluster, self.config.given()?);
        let (client, _) = observe::reach(cluster.named_or_current())
            .await
            .map_err(|Unavailable(why)| anyhow!(why))?;
        let namespace = self.pod_namespace.as_deref().unwrap_or(client.default_namespace());
        let object = ObjectRef::new("Pod", namespace, &self.pod);
        let pods = Api::<Raw<core::Pod>>::namespaced(client.clone(), namespace);
        let found =
            call(pods.get_opt(&self.pod)).await.with_context(|| format!("cannot get {object}"))?;
        let found = found.with_context(|| {
            format!("there is no pod {} in {namespace}; give its namespace with -n", self.pod)
        })?;
        let pod: PodSummary = found.read_strictly(|json: &str| from_json(json))?;
        let created = explain::as_created(found.read_strictly(|json: &str| from_json(json))?, &pod);
        let view = Pod::deserialize(&created)?;

        let (mut sentences, lacks_a_node) = explain::wait(&pod, clock::now());
        sentences.splice(..0, explain::changes(&pod));
        let mut gaps = Vec::new();
        let told = events::of_pod(&client, &object).await.unwrap_or_else(|gap| {
            gaps.push(gap);
            Default::default()
        });
        let answer = match lacks_a_node {
            true => {
                events::autoscaler_answer(&client, &object, &cluster.namespace).await.ok().flatten()
            }
            false => told.autoscaler_answer(),
        };
        let unanswered = lacks_a_node.then_some("No autoscaler has said anything about it".into());
        let told =
            told.of_jobpack().map(String::from).chain(answer.map(|it| it.sentence).or(unanswered));
        sentences.extend(told.map(|sentence| sentence + "."));

        let deployed = Deployed { client: &Ok(client.clone()), namespace: &cluster.namespace };
        let snapshot =
            deployed.snapshot(policies, usage).await.inspect_err(|gap| gaps.push(gap.clone()));
        let table = snapshot.iter().filter_map(|it| it.usage.as_ref());
        sentences.extend(table.flat_map(|table| explain::rows(&view, table)));

        let mut out = String::new();
        line(&mut out, HEADING, &object)?;
        sentences.iter().try_for_each(|it| line(&mut out, Style::new(), format_args!("  {it}")))?;
        if let Ok(mut snapshot) = snapshot.map(Snapshot::with_controller) {
            let facts = Arc::make_mut(&mut snapshot.facts);
            facts.sync_state = SyncState::Synced;
            namespaces::fetch(&client, namespace, facts).await?;
            let mut decision = engine::explain(&snapshot, namespace, &view);
            explain::credit_policies(&mut decision, &pod);
            line(&mut out, HEADING, "What today's policies and rows do to such a pod")?;
            reasons(&mut out, &decision)?;
        }
        gaps.iter().try_for_each(|it| {
            line(&mut out, NOTICE, format_args!("Some of it is left out, as {}.", it.0))
        })?;
        Ok(out)
    }
}
