//! A control plane that one test has to itself, with simulated kubelets.

use std::net::SocketAddr;
use std::process::Command;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use super::api::Api;
use super::binaries::program;
use super::command::{Finished, finish};
use super::control_plane::{ControlPlane, as_flags, kubeconfig};
use super::kubelet::Kubelet;
use super::process::{Process, Scratch};
use super::turn::Turn;
use super::webhook::Webhook;
use super::{in_repository, job_pod, list, wait_for, yaml_documents};

pub const WEBHOOKS: &str = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations";

pub struct Cluster {
    pub api: Api,
    /// An administrator's.
    pub kubeconfig: String,
    // Fields are dropped in this order: what writes to the control plane before that, and the turn last.
    pub kubelet: Kubelet,
    pub scratch: Scratch,
    control_plane: Borrowed,
    _turn: Turn,
}

/// `None` only once it is dropped.
struct Borrowed(Option<ControlPlane>);

impl Drop for Borrowed {
    fn drop(&mut self) {
        // That of a test that fails is stopped, which prints its logs.
        if let Some(control_plane) = self.0.take().filter(|_| !std::thread::panicking()) {
            control_plane.give_back();
        }
    }
}

impl Cluster {
    pub fn start() -> Self {
        Self::start_with(Turn::light(), &[])
    }

    pub fn start_with(turn: Turn, more_api_server_flags: &[(&str, &str)]) -> Self {
        let control_plane = ControlPlane::take(more_api_server_flags);
        Self {
            api: control_plane.api.clone(),
            kubeconfig: control_plane.kubeconfig.clone(),
            kubelet: Kubelet::start(control_plane.api.clone()),
            scratch: Scratch::new(),
            control_plane: Borrowed(Some(control_plane)),
            _turn: turn,
        }
    }

    pub fn control_plane(&self) -> &ControlPlane {
        self.control_plane.0.as_ref().unwrap()
    }

    /// It deletes the pods of [`job_pod`], whose owner does not exist, so few tests want it.
    pub fn start_garbage_collector(&self) -> Process {
        let controllers = ("controllers", "garbage-collector-controller,namespace-controller");
        let flags = [("kubeconfig", &*self.kubeconfig), ("leader-elect", "false"), controllers];
        self.start_another("kube-controller-manager", &flags)
    }

    pub fn start_another(&self, name: &str, flags: &[(&str, &str)]) -> Process {
        let mut command = program(name);
        command.args(as_flags(flags)).arg("--secure-port=0");
        Process::start(&format!("another-{name}"), &mut command, &self.scratch)
    }

    pub fn kill_api_server(&mut self) {
        self.control_plane.0.as_mut().unwrap().kill_api_server();
    }

    pub fn start_api_server(&mut self) {
        self.control_plane.0.as_mut().unwrap().start_api_server();
    }

    /// A file with a service account's token, and so with its permissions only.
    pub fn kubeconfig_of(&self, namespace: &str, account: &str) -> String {
        let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token");
        let token = &self.api.create(&path, &json!({"spec": {}})).unwrap()["status"]["token"];
        let config =
            kubeconfig(&self.api.url, &self.control_plane().ca_file, token.as_str().unwrap());
        self.scratch.write(&format!("{account}.kubeconfig"), config.to_string())
    }

    pub fn kubectl(&self, args: &[&str], stdin: &str) -> Finished {
        finish(self.kubectl_command().args(args), stdin)
    }

    pub fn kubectl_command(&self) -> Command {
        let (mut kubectl, cache) = (program("kubectl"), self.scratch.path().join("kubectl-cache"));
        kubectl.args(["--kubeconfig", &self.kubeconfig, "--cache-dir"]).arg(cache);
        kubectl
    }

    /// Returns once pods can be created in them, which takes their default service accounts.
    pub fn add_namespaces(&self, names: &[impl AsRef<str>]) {
        for name in names {
            self.api
                .create("/api/v1/namespaces", &json!({"metadata": {"name": name.as_ref()}}))
                .unwrap();
        }
        for name in names {
            let account = format!("/api/v1/namespaces/{}/serviceaccounts/default", name.as_ref());
            wait_for("a default service account", || self.api.get(&account).ok());
        }
    }

    /// Ready nodes of 16 CPUs and 110 pods, with `fields` merged in.
    pub fn add_nodes(&self, prefix: &str, count: usize, fields: &Value) {
        let size = json!({"cpu": "16", "memory": "64Gi", "pods": "110"});
        for name in (0..count).map(|index| format!("{prefix}-{index}")) {
            let mut node = json!({
                "metadata": {"name": name, "labels": {"kubernetes.io/hostname": name}},
                "status": {"capacity": size, "allocatable": size, "conditions": [{"type": "Ready", "status": "True"}]},
            });
            json_patch::merge(&mut node, fields);
            self.api.create("/api/v1/nodes", &node).unwrap();
        }
    }

    /// Applies the shipped registration, with only its address and CA changed, and returns once the
    /// API server calls this webhook.
    pub fn register(&self, webhook: &Webhook) {
        let mut registration = yaml_documents(&in_repository("deploy/webhook.yaml")).remove(0);
        for entry in registration["webhooks"].as_array_mut().unwrap() {
            let path = entry["clientConfig"]["service"]["path"].as_str().unwrap();
            let url = format!("https://{}{path}", webhook.address);
            entry["clientConfig"] =
                json!({"url": url, "caBundle": BASE64_STANDARD.encode(&webhook.ca_pem)});
        }
        let replace = |_| self.api.patch(&format!("{WEBHOOKS}/jobpack"), &registration);
        self.api.create(WEBHOOKS, &registration).or_else(replace).unwrap();
        wait_for("the API server to call the webhook", || {
            self.api.dry_run_pod("default", &job_pod(&json!({}))).unwrap();
            (webhook.metric("jobpack_reviews_total") > 0.0).then_some(())
        });
    }

    /// Waits until exactly `count` pods with this label are running, in any namespace.
    #[track_caller]
    pub fn running_pods(&self, label: &str, count: usize) -> Vec<Value> {
        let path = format!("/api/v1/pods?labelSelector={label}&fieldSelector=status.phase=Running");
        wait_for(&format!("{count} running pods with {label}"), || {
            let pods = list(&self.api.get(&path).unwrap()["items"]).to_vec();
            (pods.len() == count).then_some(pods)
        })
    }

    pub fn delete_pods(&self, namespace: &str) {
        let path = format!("/api/v1/namespaces/{namespace}/pods?gracePeriodSeconds=0");
        self.api.delete(&path).unwrap();
    }
}

/// For a server that speaks plain HTTP and asks for no credentials.
pub fn bare_kubeconfig(address: SocketAddr) -> String {
    let config = json!({
        "clusters": [{"name": "a", "cluster": {"server": format!("http://{address}")}}],
        "contexts": [{"name": "a", "context": {"cluster": "a"}}],
        "current-context": "a",
    });
    config.to_string()
}
