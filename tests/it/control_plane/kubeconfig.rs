//! A kubeconfig that works with kubectl works with jobpack, and by the same route.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use crate::support::api::TOKEN;
use crate::support::binaries::program;
use crate::support::cluster::Cluster;
use crate::support::command::{finish, jobpack, jobpack_command};
use crate::support::forward_proxy::ForwardProxy;
use crate::support::process::Scratch;
use crate::support::tripwire::Proxy;
use crate::support::yaml;

struct Bench {
    cluster: Cluster,
    proxy: ForwardProxy,
    port: u16,
    differences: Vec<String>,
}

impl Bench {
    fn start() -> Self {
        let cluster = Cluster::start();
        fs::copy(&cluster.control_plane().ca_file, cluster.scratch.path().join("ca.crt")).unwrap();
        let port = cluster.api.url.rsplit(':').next().unwrap().parse().unwrap();
        Self { cluster, proxy: ForwardProxy::to(port), port, differences: Vec::new() }
    }

    /// With `changes` merged into its `cluster`, `user` and `context`.
    fn kubeconfig(&self, changes: &Value) -> String {
        let mut parts = json!({
            // This reaches loopback, but is not exempt from proxies as loopback is.
            "cluster": {
                "server": "https://0.0.0.0:PORT",
                "tls-server-name": "127.0.0.1",
                "certificate-authority": "ca.crt",
            },
            "user": {"token": TOKEN},
            "context": {"cluster": "a", "user": "a"},
        });
        json_patch::merge(&mut parts, changes);
        let mut config = json!({});
        for kind in ["cluster", "user", "context"] {
            config[format!("{kind}s")] = json!([{"name": "a", kind: parts[kind]}]);
        }
        self.cluster.scratch.write("tried", self.filled_in(&config.to_string()))
    }

    fn filled_in(&self, text: &str) -> String {
        text.replace("PORT", &self.port.to_string()).replace("VIA", &self.proxy.address.to_string())
    }

    /// Notes it unless both programs list pods by this route. `variables` is as in a shell.
    fn expect(&mut self, route: &str, files: &str, variables: &str) {
        let variables = self.filled_in(variables);
        let (mut kubectl, mut jobpack) = (program("kubectl"), jobpack_command(&[""; 0]));
        kubectl.env_clear().args(["get", "--raw", "/api/v1/pods"]);
        jobpack.args(["release", "--all"]);
        for (name, mut command) in [("kubectl", kubectl), ("jobpack", jobpack)] {
            command.args(["--context", "a"]).env("KUBECONFIG", files);
            command.envs(variables.split(' ').filter_map(|pair| pair.split_once('=')));
            let (run, taken) = (finish(&mut command, ""), self.proxy.route());
            if run.code != Some(0) || taken != route {
                let config = fs::read_to_string(files).unwrap_or(files.into());
                self.differences
                    .push(format!("{name} {taken}, {variables} {config}: {}", run.stderr));
            }
        }
    }
}

#[test]
fn the_proxy_is_the_one_that_kubectl_takes() {
    let mut bench = Bench::start();
    let plain = bench.kubeconfig(&json!({}));
    for (route, variables) in [
        ("http", "HTTPS_PROXY=http://VIA"),
        ("http", "HTTPS_PROXY=VIA"),
        ("http", "HTTPS_PROXY= https_proxy=http://VIA/"),
        ("http", "HTTPS_PROXY=socks://VIA"),
        ("http me:a@b:c", "HTTPS_PROXY=http://me:a%40b%3Ac@VIA"),
        ("http me:a@b", "HTTPS_PROXY=me:a@b@VIA"),
        ("http me:", "HTTPS_PROXY=http://me@VIA"),
        ("socks5", "HTTPS_PROXY=socks5://VIA"),
        ("socks5 me:a@b", "HTTPS_PROXY=socks5h://me:a%40b@VIA"),
        ("http", "HTTPS_PROXY=http://VIA NO_PROXY=a.example,,0.0.0.0:1,<local>,"),
        ("direct", "HTTPS_PROXY=http://VIA NO_PROXY=0.0.0.0:PORT"),
        ("direct", "HTTPS_PROXY=http://VIA no_proxy=0.0.0.0/8,"),
        ("direct", "HTTPS_PROXY=http://VIA NO_PROXY=a.example,*"),
        ("direct", "HTTP_PROXY=http://VIA ALL_PROXY=http://VIA"),
        ("direct", "HTTPS_PROXY=%"),
    ] {
        bench.expect(route, &plain, variables);
    }
    for (route, cluster, variables) in [
        ("direct", json!({"server": "https://127.0.0.1:PORT"}), "HTTPS_PROXY=http://VIA"),
        ("direct", json!({"server": "https://localhost:PORT"}), "HTTPS_PROXY=http://VIA"),
        ("http", json!({"server": "https://127.0.0.1:PORT", "proxy-url": "http://VIA"}), ""),
        ("http", json!({"proxy-url": "http://VIA"}), "NO_PROXY=* HTTPS_PROXY=socks5://VIA"),
        ("socks5 me:pw", json!({"proxy-url": "socks5://me:pw@VIA"}), ""),
    ] {
        bench.expect(route, &bench.kubeconfig(&json!({"cluster": cluster})), variables);
    }
    assert!(bench.differences.is_empty(), "{}", bench.differences.join("\n"));
}

#[test]
fn what_kubectl_accepts_in_a_kubeconfig_is_accepted() {
    let mut bench = Bench::start();
    let scratch = &bench.cluster.scratch;
    let ca = BASE64_STANDARD.encode(fs::read(scratch.path().join("ca.crt")).unwrap());
    let wrapped = format!("{}\n{}\n", &ca[..64], &ca[64..]);
    scratch.write("token", TOKEN);
    let version = "client.authentication.k8s.io/v1";
    let answer =
        json!({"apiVersion": version, "kind": "ExecCredential", "status": {"token": TOKEN}});
    let script =
        format!("#!/bin/sh\ncase $KUBERNETES_EXEC_INFO in *server*) echo '{answer}'; esac");
    fs::set_permissions(scratch.write("plugin", script), Permissions::from_mode(0o755)).unwrap();
    let plugin = json!({"apiVersion": version, "command": "./plugin", "env": null,
        "interactiveMode": "Never", "provideClusterInfo": true});
    let blank = scratch.write("blank", "current-context: ''\ncontexts: [{name: b, context: {}}]");

    let in_the_clear = Proxy::start(&bench.cluster);
    let tripwire = in_the_clear.tripwire(&bench.cluster, 0, |_| false);
    let bare = yaml(&fs::read_to_string(&tripwire.kubeconfig).unwrap());
    let no_scheme =
        bare["clusters"][0]["cluster"]["server"].as_str().unwrap().replace("http://", "");

    for changes in [
        // The API server would refuse this token, if it were sent.
        json!({"cluster": {"server": no_scheme}, "user": {"token": "secret"}}),
        json!({"cluster": {"server": "https://127.0.0.1:PORT", "tls-server-name": ""}}),
        json!({"cluster": {"certificate-authority-data": "", "proxy-url": ""}}),
        json!({"cluster": {"certificate-authority": "", "certificate-authority-data": wrapped}}),
        json!({"cluster": {"certificate-authority": null, "insecure-skip-tls-verify": true}}),
        json!({"user": {"username": "", "password": "", "client-key": "", "as": ""}}),
        json!({"user": {"token": "", "tokenFile": "token"}}),
        json!({"user": {"token": "expired", "tokenFile": "token"}}),
        json!({"user": {"token": null, "exec": plugin}}),
    ] {
        bench.expect("direct", &bench.kubeconfig(&changes), "");
    }
    let plain = bench.kubeconfig(&json!({}));
    bench.expect("direct", &format!("{plain}.missing::{plain}"), "");
    bench.expect("direct", &format!("{blank}:{plain}"), "");
    assert!(bench.differences.is_empty(), "{}", bench.differences.join("\n"));
}

#[test]
fn a_fault_in_a_kubeconfig_is_named_by_its_line() {
    let text = "contexts: [{name: a, context: {cluster: a}}]\n\
        clusters: [{name: a, cluster: {server: [1]}}]";
    let scratch = Scratch::new();
    let file = scratch.write("config", text);
    for (context, expected) in [("a", "config:2: server"), ("b", "it has no context `b`")] {
        let run = jobpack(&["release", "--all", "--kubeconfig", &file, "--context", context], "");
        assert!(run.code != Some(0) && run.stderr.contains(expected), "{run:?}");
    }
}
