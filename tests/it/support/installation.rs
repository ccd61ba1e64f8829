//! The chart, installed by Helm on a real control plane.
//!
//! No kubelet runs its pods, so replicas are processes here. They get the Deployment's arguments and
//! volumes, and the service account's token. The API server reaches them as in production: through
//! the Service, by its name, in HTTP/1.1.

use std::collections::BTreeMap;
use std::sync::Mutex;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use super::balancer::Balancer;
use super::binaries::RARE_GC;
use super::cluster::Cluster;
use super::command::{Finished, finish, jobpack};
use super::daemon::Daemon;
use super::pod_stream::{self, idle_pod};
use super::process::Scratch;
use super::volume::Volume;
use super::webhook::Webhook;
use super::{in_repository, list, tools, wait_for};

pub const NAMESPACE: &str = "jobpack-system";
pub const HOST: &str = "jobpack.jobpack-system.svc";
pub const REGISTRATION: &str =
    "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/zzz-jobpack";
pub const SECRET: &str = "/api/v1/namespaces/jobpack-system/secrets/jobpack-ca";

pub struct Installation {
    pub balancer: Balancer,
    /// By mount path.
    volumes: Mutex<BTreeMap<String, Volume>>,
    args: Vec<String>,
    pub cluster: Cluster,
}

/// Free of the developer's own cluster and settings.
pub fn helm(args: &[&str], values: &Value) -> Finished {
    let home = tempfile::tempdir().unwrap();
    let mut helm = tools::helm();
    helm.env_clear()
        .env(RARE_GC.0, RARE_GC.1)
        .env("HOME", home.path())
        .env("PATH", std::env::var_os("PATH").unwrap_or_default());
    finish(helm.current_dir(in_repository("")).args(args), values.to_string())
}

pub fn decoded(value: &Value) -> String {
    String::from_utf8(BASE64_STANDARD.decode(value.as_str().unwrap_or_default()).unwrap()).unwrap()
}

impl Installation {
    pub fn new(values: &Value) -> Self {
        Self::on(Cluster::start(), values)
    }

    /// In a namespace that enforces the restricted Pod Security profile.
    pub fn on(cluster: Cluster, values: &Value) -> Self {
        cluster.kubectl(&["apply", "-f", "deploy/manifests/namespace.yaml"], "").text();
        cluster.add_namespaces(&[pod_stream::NAMESPACE]);
        let mut this = Self {
            balancer: Balancer::start(),
            volumes: Mutex::default(),
            args: Vec::new(),
            cluster,
        };
        this.upgrade(values);
        this
    }

    pub fn helm(&self, args: &[&str], values: &Value) -> Finished {
        helm(&[args, &["-n", NAMESPACE, "--kubeconfig", &self.cluster.kubeconfig]].concat(), values)
    }

    /// Installs or upgrades, and brings the volumes up to date. Few tests need the controller and its
    /// hooks, so it is off unless the values turn it on, or have `controller: null` for the default.
    pub fn upgrade(&mut self, values: &Value) {
        // A loaded test machine must not be taken for a webhook that is down.
        let mut all = json!({"service": {"port": self.balancer.port}, "webhook": {"timeoutSeconds": 10},
            "controller": {"enabled": false}});
        json_patch::merge(&mut all, values);
        let run = self.helm(&["upgrade", "--install", "jobpack", "deploy/chart", "-f", "-"], &all);
        assert!(run.code == Some(0) && !run.stderr.contains("PodSecurity"), "{}", run.stderr);

        let to_balancer = json!({"spec": {"type": "ExternalName", "externalName": "127.0.0.1"}});
        self.cluster
            .api
            .patch(&format!("/api/v1/namespaces/{NAMESPACE}/services/jobpack"), &to_balancer)
            .unwrap();
        self.sync();
    }

    /// Does what the kubelet would after a change to the Deployment, a ConfigMap or a Secret.
    pub fn sync(&mut self) {
        let args = command_of(&self.cluster, &self.sync_volumes()).into_iter();
        self.args = args.filter(|arg| arg != "serve").map(|arg| self.relocate(arg)).collect();
    }

    /// Gives the Deployment.
    pub fn sync_volumes(&self) -> Value {
        let mut volumes = self.volumes.lock().unwrap();
        let api = &self.cluster.api;
        let deployment =
            api.get(&format!("/apis/apps/v1/namespaces/{NAMESPACE}/deployments/jobpack")).unwrap();
        let pod = &deployment["spec"]["template"]["spec"];
        let container = &pod["containers"][0];
        for mount in list(&container["volumeMounts"]) {
            let source = list(&pod["volumes"]).iter().find(|v| v["name"] == mount["name"]).unwrap();
            let files = files_of(&self.cluster, source);
            let files: Vec<_> = files.iter().map(|(name, text)| (&**name, text)).collect();
            let path = mount["mountPath"].as_str().unwrap();
            volumes.entry(path.to_owned()).or_insert_with(|| Volume::new(&[])).set(&files);
        }
        deployment
    }

    /// From a path in the container to the volume's folder here.
    pub fn relocate(&self, arg: String) -> String {
        self.volumes
            .lock()
            .unwrap()
            .iter()
            .fold(arg, |arg, (path, volume)| arg.replace(path, &volume.path("")))
    }

    /// Can be called on another thread.
    pub fn replica_starter(&self) -> impl Fn() -> Webhook + Send {
        let args: Vec<_> = self.args.iter().map(String::as_str).collect();
        move || Webhook::start_trusting("", &args)
    }

    pub fn start_replica(&self) -> Webhook {
        self.replica_starter()()
    }

    /// Starts one, and sends it connections once it is ready.
    pub fn add_replica(&self) -> Webhook {
        let replica = self.start_replica();
        replica.wait_until_ready();
        self.balancer.add(&replica.address);
        replica
    }

    pub fn controller_args(&self) -> Vec<String> {
        let path = format!("/apis/apps/v1/namespaces/{NAMESPACE}/deployments/jobpack-controller");
        command_of(&self.cluster, &self.cluster.api.get(&path).unwrap())
    }

    pub fn start_controller(&self, more: &[&str]) -> Daemon {
        let args = self.controller_args().into_iter().map(|arg| self.relocate(arg));
        Daemon::start(
            &Vec::from_iter(args.chain(more.iter().map(|&arg| arg.into()))),
            Scratch::new(),
        )
    }

    /// Also frees its Lease, so that the next controller need not wait for that to expire.
    pub fn kill(&self, controller: &mut Daemon) {
        controller.process.send_signal("KILL");
        controller.process.wait();
        let lease = format!(
            "/apis/coordination.k8s.io/v1/namespaces/{NAMESPACE}/leases/jobpack-controller"
        );
        self.cluster.api.patch(&lease, &json!({"spec": {"holderIdentity": null}})).unwrap();
    }

    /// Helm waits for each hook's Job in turn, whose container is run here as a process.
    pub fn with_hooks(&self, hooks: &[&str], helm: impl FnOnce() -> String + Send) {
        std::thread::scope(|scope| {
            scope.spawn(helm);
            let mut done = Vec::new();
            hooks.iter().for_each(|hook| self.run_hook(hook, &mut done));
        });
    }

    /// `hook` is its name, and then any flags that only a test needs. `done` has the Jobs' uids.
    fn run_hook(&self, hook: &str, done: &mut Vec<Value>) {
        let mut words = hook.split(' ');
        let name = words.next().unwrap();
        let api = &self.cluster.api;
        let path = format!("/apis/batch/v1/namespaces/{NAMESPACE}/jobs/jobpack-{name}");
        let job = wait_for("the hook", || {
            api.get(&path).ok().filter(|job| !done.contains(&job["metadata"]["uid"]))
        });
        let mut args = command_of(&self.cluster, &job);
        args.iter_mut()
            .filter(|arg| arg.starts_with("--for="))
            .for_each(|arg| *arg = "--for=1s".into());
        args.extend(words.map(str::to_owned));
        jobpack(&args, "").text();
        let (pods, uid) = (format!("/api/v1/namespaces/{NAMESPACE}/pods"), &job["metadata"]["uid"]);
        let own = format!("{pods}?labelSelector=controller-uid={}", uid.as_str().unwrap());
        let pod = wait_for("the hook's pod", || {
            api.get(&own).unwrap()["items"][0]["metadata"]["name"].as_str().map(str::to_owned)
        });
        api.patch(&format!("{pods}/{pod}/status"), &json!({"status": {"phase": "Succeeded"}}))
            .unwrap();
        done.push(uid.clone());
    }

    /// So that no miss can hide. Call it before any replica gets connections.
    pub fn fail_closed(&self) {
        let patch = r#"[{"op": "replace", "path": "/webhooks/0/failurePolicy", "value": "Fail"}]"#;
        let args =
            ["patch", "mutatingwebhookconfiguration/zzz-jobpack", "--type=json", "-p", patch];
        self.cluster.kubectl(&args, "").text();
        let refusal = wait_for("a refusal", || self.dry_run(pod_stream::NAMESPACE).err());
        assert!(refusal.contains("failed calling webhook"), "{refusal}");
    }

    pub fn dry_run(&self, namespace: &str) -> Result<Value, String> {
        self.cluster.api.dry_run_pod(namespace, &idle_pod())
    }

    pub fn ca_bundle(&self) -> String {
        let registration = self.cluster.api.get(REGISTRATION).unwrap();
        decoded(&registration["webhooks"][0]["clientConfig"]["caBundle"])
    }
}

/// The arguments of a Deployment's or a Job's container, with its service account's token.
fn command_of(cluster: &Cluster, workload: &Value) -> Vec<String> {
    let pod = &workload["spec"]["template"]["spec"];
    let kubeconfig = cluster.kubeconfig_of(NAMESPACE, pod["serviceAccountName"].as_str().unwrap());
    let args = list(&pod["containers"][0]["args"]).iter().map(|arg| arg.as_str().unwrap());
    let args = args.filter(|arg| !arg.contains("listen=")).map(str::to_owned);
    args.chain([format!("--kubeconfig={kubeconfig}")]).collect()
}

fn files_of(cluster: &Cluster, volume: &Value) -> Vec<(String, Vec<u8>)> {
    let get =
        |kind, name| cluster.api.get(&format!("/api/v1/namespaces/{NAMESPACE}/{kind}/{name}"));
    let (object, in_base64) = match volume["secret"]["secretName"].as_str() {
        Some(name) => (get("secrets", name), "data"),
        None => (get("configmaps", volume["configMap"]["name"].as_str().unwrap()), "binaryData"),
    };
    let object = if volume["configMap"]["optional"] == true {
        object.unwrap_or_default()
    } else {
        object.unwrap()
    };
    let mut files = Vec::new();
    for field in ["data", "binaryData"] {
        for (name, value) in object[field].as_object().into_iter().flatten() {
            let text = value.as_str().unwrap();
            let bytes = if field == in_base64 {
                BASE64_STANDARD.decode(text).unwrap()
            } else {
                text.into()
            };
            files.push((name.clone(), bytes));
        }
    }
    files
}
