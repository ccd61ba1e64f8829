//! Real etcd, kube-apiserver, kube-controller-manager and kube-scheduler on loopback.
//!
//! To boot them costs more than most tests do. So tests take turns on a few, and between two tests etcd is
//! put back as it was after the boot.

use std::sync::Mutex;

use serde_json::{Value, json};

use super::api::{Api, TOKEN};
use super::binaries::program;
use super::etcd::Checkpoint;
use super::pki::Pki;
use super::process::{Process, Scratch};
use super::{free_ports, job_pod, wait_for};

/// Without the node lifecycle controller, Node objects stay ready with no kubelet to renew them.
const CONTROLLERS: &str = "job-controller,cronjob-controller,deployment-controller,replicaset-controller,\
    serviceaccount-controller,resourcequota-controller,validatingadmissionpolicy-status-controller";

static IDLE: Mutex<Vec<ControlPlane>> = Mutex::new(Vec::new());

pub struct ControlPlane {
    pub api: Api,
    /// An administrator's.
    pub kubeconfig: String,
    pub ca_file: String,
    api_server_flags: Vec<String>,
    /// `None` if it has flags of its own, and so suits no other test.
    after_boot: Option<Checkpoint>,
    // Fields are dropped in this order: the processes before their folder.
    api_server: Option<Process>,
    #[allow(dead_code, reason = "a benchmark measures it")]
    pub scheduler: Process,
    _processes: Vec<Process>,
    scratch: Scratch,
}

fn launch(name: &str, flags: &[String], scratch: &Scratch) -> Process {
    Process::start(name, program(name).current_dir(scratch.path()).args(flags), scratch)
}

pub fn as_flags(pairs: &[(&str, &str)]) -> Vec<String> {
    pairs.iter().map(|(flag, value)| format!("--{flag}={value}")).collect()
}

impl ControlPlane {
    pub fn take(more_api_server_flags: &[(&str, &str)]) -> Self {
        let idle = IDLE.lock().unwrap().pop_if(|_| more_api_server_flags.is_empty());
        idle.unwrap_or_else(|| Self::boot(more_api_server_flags))
    }

    /// Once nothing of the test writes to it any more.
    pub fn give_back(mut self) {
        if let Some(checkpoint) = &mut self.after_boot {
            checkpoint.restore();
            wait_for("the API server to forget the last test", || {
                self.api.dry_run_pod("default", &job_pod(&json!({}))).ok()
            });
            IDLE.lock().unwrap().push(self);
        }
    }

    fn boot(more_api_server_flags: &[(&str, &str)]) -> Self {
        let scratch = Scratch::new();
        let pki = Pki::new(&scratch);
        let start = |name: &str, flags: &[(&str, &str)]| launch(name, &as_flags(flags), &scratch);

        let [etcd_port, peer_port, api_port] = free_ports();
        let [etcd_url, peer_url] =
            [etcd_port, peer_port].map(|port| format!("http://127.0.0.1:{port}"));
        let mut processes = vec![start(
            "etcd",
            &[
                ("data-dir", "etcd-data"),
                ("listen-client-urls", &etcd_url),
                ("advertise-client-urls", &etcd_url),
                ("listen-peer-urls", &peer_url),
                ("initial-advertise-peer-urls", &peer_url),
                ("initial-cluster", &format!("default={peer_url}")),
                ("unsafe-no-fsync", "true"),
            ],
        )];
        let mut api_server_flags = as_flags(&[
            ("etcd-servers", &etcd_url),
            ("bind-address", "127.0.0.1"),
            ("advertise-address", "127.0.0.1"),
            ("endpoint-reconciler-type", "none"),
            ("secure-port", &api_port.to_string()),
            ("tls-cert-file", &pki.certificate_file),
            ("tls-private-key-file", &pki.key_file),
            (
                "token-auth-file",
                &scratch.write("tokens.csv", format!("{TOKEN},admin,admin,system:masters\n")),
            ),
            ("authorization-mode", "RBAC"),
            ("enable-priority-and-fairness", "false"),
            ("service-account-issuer", "https://kubernetes.default.svc"),
            ("service-account-key-file", &pki.certificate_file),
            ("service-account-signing-key-file", &pki.key_file),
            ("service-cluster-ip-range", "10.0.0.0/24"),
            // It taints new nodes as not ready, and only the lifecycle controller lifts that.
            ("disable-admission-plugins", "TaintNodesByCondition"),
        ]);
        api_server_flags.extend(as_flags(more_api_server_flags));
        let mut api_server = launch("kube-apiserver", &api_server_flags, &scratch);
        let api = Api::new(api_port, &pki.ca_pem);
        wait_for("the API server", || {
            processes.iter_mut().chain([&mut api_server]).for_each(Process::assert_running);
            api.get("/readyz").ok()
        });

        let kubeconfig =
            scratch.write("kubeconfig", kubeconfig(&api.url, &pki.ca_file, TOKEN).to_string());
        let common = [
            ("kubeconfig", kubeconfig.as_str()),
            ("leader-elect", "false"),
            ("secure-port", "0"),
            ("kube-api-qps", "500"),
            ("kube-api-burst", "500"),
        ];
        processes.push(start(
            "kube-controller-manager",
            &[&common[..], &[("controllers", CONTROLLERS)]].concat(),
        ));
        let mut scheduler = start("kube-scheduler", &common);
        wait_for("the controllers", || {
            processes.iter_mut().chain([&mut scheduler]).for_each(Process::assert_running);
            api.dry_run_pod("default", &job_pod(&json!({}))).ok()
        });
        // The API server and the controllers make these a moment later.
        for namespace in ["kube-system", "kube-public", "kube-node-lease"] {
            let account = format!("/api/v1/namespaces/{namespace}/serviceaccounts/default");
            wait_for("a default service account", || api.get(&account).ok());
        }
        Self {
            after_boot: more_api_server_flags.is_empty().then(|| Checkpoint::of(etcd_url)),
            api,
            kubeconfig,
            ca_file: pki.ca_file,
            api_server_flags,
            api_server: Some(api_server),
            scheduler,
            _processes: processes,
            scratch,
        }
    }

    /// It is not used again, since its controllers may take a minute to catch up.
    pub fn kill_api_server(&mut self) {
        (self.api_server, self.after_boot) = (None, None);
    }

    pub fn start_api_server(&mut self) {
        let api_server =
            self.api_server.insert(launch("kube-apiserver", &self.api_server_flags, &self.scratch));
        wait_for("the API server", || {
            api_server.assert_running();
            self.api.get("/readyz").ok()
        });
    }
}

pub fn kubeconfig(server: &str, ca_file: &str, token: &str) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "test", "cluster": {"server": server, "certificate-authority": ca_file}}],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    })
}
