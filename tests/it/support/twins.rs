//! One cluster with a plain install, in which each case is played twice and side by side: once as it is, and
//! once in namespaces that jobpack leaves alone. Each side has nodes of its own.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::api::Api;
use super::cluster::Cluster;
use super::daemon::Daemon;
use super::installation::Installation;
use super::metrics_api::{DEMAND, MetricsApi};
use super::pacing::create_all;
use super::webhook::Webhook;
use super::{list, plain, wait_for, yaml};

pub struct Twins {
    pub controller: Daemon,
    _webhook: Webhook,
    metrics: Option<MetricsApi>,
    pub installation: Installation,
}

pub struct Side<'a> {
    pub twins: &'a Twins,
    pub api: &'a Api,
    /// Of its namespace, and of its pool of nodes.
    pub name: String,
    /// A second namespace that uses the same nodes.
    pub neighbour: String,
    pub has_jobpack: bool,
}

impl Twins {
    /// With no metrics API.
    pub fn start(cluster: Cluster, values: &Value) -> Self {
        Self::with(cluster, values, None)
    }

    pub fn measured(cluster: Cluster, values: &Value) -> Self {
        let metrics = MetricsApi::start(&cluster);
        Self::with(cluster, values, Some(metrics))
    }

    fn with(cluster: Cluster, values: &Value, metrics: Option<MetricsApi>) -> Self {
        let installation = plain::install_with(cluster, values);
        installation.fail_closed();
        let controller = installation.start_controller(&["--learn-interval=500ms"]);
        controller.wait_for_metric("jobpack_controller_leader", 1.0);
        let webhook = installation.add_replica();
        webhook.wait_for_metric("jobpack_controller_live", 1.0);
        wait_for("the API server to trust the webhook", || installation.dry_run("default").ok());
        Self { controller, _webhook: webhook, metrics, installation }
    }

    /// All at once, since most of a case is waiting.
    pub fn check(&self, cases: &[fn(&Self)]) {
        std::thread::scope(|scope| cases.iter().for_each(|case| drop(scope.spawn(|| case(self)))));
    }

    pub fn side(&self, case: &str, has_jobpack: bool) -> Side<'_> {
        let (cluster, word) =
            (&self.installation.cluster, if has_jobpack { "with" } else { "without" });
        let (name, neighbour) = (format!("{case}-{word}"), format!("{case}-{word}-other"));
        cluster.add_namespaces(&[&name, &neighbour]);
        let labels = json!({"metadata": {"labels": {"jobpack.dev/enabled": "false"}}});
        for namespace in [&name, &neighbour].into_iter().filter(|_| !has_jobpack) {
            cluster.api.patch(&format!("/api/v1/namespaces/{namespace}"), &labels).unwrap();
            wait_for("the API server to leave the namespace alone", || {
                let pod = cluster.api.dry_run_pod(namespace, &plain::job("probe", 0)).unwrap();
                pod["metadata"]["labels"]["group"].is_null().then_some(())
            });
        }
        Side { twins: self, api: &cluster.api, name, neighbour, has_jobpack }
    }

    /// Gives the outcome without jobpack, and that with it.
    pub fn play<T: Send>(&self, case: &str, play: impl Fn(&Side<'_>) -> T + Sync) -> [T; 2] {
        let sides = [false, true].map(|has_jobpack| self.side(case, has_jobpack));
        std::thread::scope(|scope| {
            let plays = sides.each_ref().map(|side| scope.spawn(|| play(side)));
            plays.map(|play| play.join().unwrap_or_else(|it| std::panic::resume_unwind(it)))
        })
    }
}

impl Side<'_> {
    /// Of 16 CPUs and 64Gi, with `fields` merged in.
    pub fn add_nodes(&self, prefix: &str, count: usize, fields: &str) {
        let mut all = json!({"metadata": {"labels": {"pool": self.name}}});
        json_patch::merge(&mut all, &yaml(&format!("{{{fields}}}")));
        self.twins.installation.cluster.add_nodes(&format!("{}-{prefix}", self.name), count, &all);
    }

    pub fn node(&self, prefix: &str, index: usize) -> String {
        format!("{}-{prefix}-{index}", self.name)
    }

    /// A pod of the Job with this name, with `fields` merged in.
    pub fn job(&self, name: &str, cpu: &str, start_ms: u64, fields: &str) -> Value {
        let mut pod = plain::job(name, start_ms);
        pod["spec"]["nodeSelector"] = json!({"pool": self.name});
        pod["spec"]["containers"][0]["resources"]["requests"]["cpu"] = cpu.into();
        json_patch::merge(&mut pod, &yaml(&format!("{{{fields}}}")));
        pod
    }

    /// The same, for a pod that uses this much CPU.
    pub fn job_using(&self, name: &str, cpu: &str, millicores: u64, fields: &str) -> Value {
        let mut pod = self.job(name, cpu, 0, fields);
        pod["metadata"]["annotations"][DEMAND] = millicores.to_string().into();
        pod
    }

    /// Lets these pods run until they succeed, and gives them once the webhook has their row.
    pub fn run(&self, count: usize, pod: &Value) -> Vec<Value> {
        let name = pod["metadata"]["labels"]["case"].as_str().unwrap();
        self.create(count, pod);
        let pods = wait_for("the pods to run", || {
            Some(self.list(&self.name, name, "&fieldSelector=status.phase=Running"))
                .filter(|it| it.len() == count)
        });
        self.twins.metrics.iter().for_each(MetricsApi::wait_for_a_round);
        pods.iter().for_each(|pod| plain::succeed(self.api, pod));
        let mut probe = plain::job(name, 0);
        probe["spec"]["containers"] = pod["spec"]["containers"].clone();
        wait_for("the webhook to have the row", || {
            self.twins.installation.sync_volumes();
            let notes =
                &self.api.dry_run_pod(&self.name, &probe).unwrap()["metadata"]["annotations"];
            (!self.has_jobpack || notes["jobpack.dev/expected-duration"].is_string()).then_some(())
        });
        self.api
            .delete(&format!("/api/v1/namespaces/{}/pods?labelSelector=case={name}", self.name))
            .unwrap();
        pods
    }

    /// The messages of the Events with this reason.
    pub fn events(&self, reason: &str) -> Vec<String> {
        let path = format!("/api/v1/namespaces/{}/events?fieldSelector=reason={reason}", self.name);
        let events = self.api.get(&path).unwrap();
        list(&events["items"]).iter().map(|it| it["message"].as_str().unwrap().into()).collect()
    }

    pub fn create(&self, count: usize, pod: &Value) {
        create_all(self.api, std::slice::from_ref(&self.name), &vec![pod; count]);
    }

    pub fn create_for_neighbour(&self, count: usize, pod: &Value) {
        create_all(self.api, std::slice::from_ref(&self.neighbour), &vec![pod; count]);
    }

    fn list(&self, namespace: &str, job: &str, query: &str) -> Vec<Value> {
        let path = format!("/api/v1/namespaces/{namespace}/pods?labelSelector=case={job}{query}");
        list(&self.api.get(&path).unwrap()["items"]).to_vec()
    }

    pub fn pods(&self, job: &str) -> Vec<Value> {
        self.list(&self.name, job, "")
    }

    pub fn neighbours_pods(&self, job: &str) -> Vec<Value> {
        self.list(&self.neighbour, job, "")
    }

    /// Waits until all the Job's pods have their nodes.
    #[track_caller]
    pub fn bound(&self, job: &str) -> Vec<Value> {
        wait_for(&format!("the pods of {}/{job} to get nodes", self.name), || {
            self.list(&self.name, job, "&limit=1&fieldSelector=spec.nodeName=")
                .is_empty()
                .then_some(())
        });
        self.pods(job)
    }

    /// The most starts at once on one of its nodes.
    pub fn most_starts(&self) -> usize {
        let peaks = self.twins.installation.cluster.kubelet.peaks().into_iter();
        let own = peaks.filter(|(node, _)| node.starts_with(&format!("{}-", self.name)));
        own.map(|(_, peak)| peak).max().unwrap()
    }
}

pub fn cpu_of(pod: &Value) -> &str {
    pod["spec"]["containers"][0]["resources"]["requests"]["cpu"].as_str().unwrap()
}

/// From a pod's creation until it had its node, in the API server's whole seconds.
pub fn wait_of(pod: &Value) -> Duration {
    let time = |value: &Value| value.as_str().unwrap().parse::<Timestamp>().unwrap();
    let mut conditions = list(&pod["status"]["conditions"]).iter();
    let bound = &conditions.find(|it| it["type"] == "PodScheduled").unwrap()["lastTransitionTime"];
    time(bound).duration_since(time(&pod["metadata"]["creationTimestamp"])).unsigned_abs()
}
