//! What users have stored in format version 1 opens whole.
//!
//! jobpack at commit 043d3a9 wrote the fixtures, from the policies and the table beside them. They are
//! never regenerated: a later format gets a folder of its own. The Secret's keys serve only this test.

use serde_json::{Value, json};

use crate::support::command::jobpack;
use crate::support::connection::Connection;
use crate::support::daemon::Daemon;
use crate::support::installation::{HOST, Installation, NAMESPACE, SECRET, decoded};
use crate::support::karpenter::{Karpenter, POOLS};
use crate::support::process::Scratch;
use crate::support::{in_repository, wait_for, yaml};

const FOLDER: &str = "tests/fixtures/format-1";
/// The schedule has the pool awake then, and someone has put it to sleep by hand.
const FRIDAY_NOON: &str = "2027-01-08T12:00+01";
const MONDAY_NOON: &str = "2027-01-11T12:00+01";

fn text(file: &str) -> String {
    std::fs::read_to_string(in_repository(FOLDER).join(file)).unwrap()
}

fn stored(name: &str) -> Value {
    serde_json::from_str(&text(&format!("{name}.json"))).unwrap()
}

/// The stored certificates last for so long that they are never due for renewal.
fn install() -> Installation {
    Installation::new(&json!({
        "policies": {"files": {"stored": text("policies.yaml")}},
        "certificates": {"lifetime": "438000h", "caLifetime": "876000h"},
        "controller": {"enabled": true},
        "offHours": {"enabled": true},
    }))
}

#[test]
fn policies_and_a_table_give_the_same_pod() {
    let [policies, usage, input] =
        ["policies.yaml", "usage.csv", "cronjob.yaml"].map(|file| format!("{FOLDER}/{file}"));
    let args = ["preview", "-o", "json", "--policies", &policies, "--usage", &usage, &input];
    let mut expected = stored("patched-pod");
    expected["metadata"]["annotations"]["jobpack.dev/spot"] = r#"{"provider":"gke"}"#.into();
    expected["metadata"]["annotations"]["jobpack.dev/resizable"] =
        "app:cpu=100m app:memory=0".into();
    assert_eq!(jobpack(&args, "").json(), expected);
}

#[test]
fn a_secret_a_gated_pod_and_a_sleeping_pool_are_taken_over() {
    let installation = install();
    let (cluster, api) = (&installation.cluster, &installation.cluster.api);
    let karpenter = Karpenter(cluster);
    karpenter.install();
    api.create(POOLS, &stored("node-pool")).unwrap();
    karpenter.add_node("batch", "busy");
    karpenter.add_job("protected", "busy", true);
    api.patch("/api/v1/nodes/busy", &stored("cordon")).unwrap();
    let config_map = format!("/api/v1/namespaces/{NAMESPACE}/configmaps/jobpack-off-hours");
    api.patch(&config_map, &stored("config-map")).unwrap();
    api.create_pod("default", &stored("gated-pod")).unwrap();
    cluster.add_nodes("base", 1, &yaml("metadata: {labels: {kubernetes.io/os: linux}}"));

    let secret = stored("secret");
    api.patch(SECRET, &secret).unwrap();
    let replica = installation.add_replica();
    let ca = decoded(&secret["data"]["ca.crt"]);
    let leaf = pem::parse(decoded(&secret["data"]["tls.crt"])).unwrap();
    assert_eq!(Connection::handshake(&replica.address, HOST, &ca).unwrap().leaf(), leaf.contents());
    wait_for("the stored CA to be trusted", || (installation.ca_bundle() == ca).then_some(()));

    let clock = Scratch::new();
    let set_time = |time| {
        std::fs::rename(clock.write("next", time), clock.path().join("time")).unwrap();
    };
    set_time(FRIDAY_NOON);
    let own = [
        format!("--clock-file={}", clock.path().join("time").display()),
        "--off-hours-interval=50ms".into(),
    ];
    let args = installation.controller_args().into_iter().map(|arg| installation.relocate(arg));
    let controller = Daemon::start(&Vec::from_iter(args.chain(own)), Scratch::new());

    let pod = cluster.running_pods("stored=gated", 1).remove(0);
    assert_eq!(pod["metadata"]["annotations"]["jobpack.dev/released"], "nominated");

    controller.wait_for_metric("jobpack_sleep_rounds_total", 3.0);
    assert!(karpenter.is_blocked("batch") && karpenter.is_cordoned("busy"));
    set_time(MONDAY_NOON);
    wait_for("the pool to wake", || {
        (!karpenter.is_blocked("batch") && !karpenter.is_cordoned("busy")).then_some(())
    });
    assert_eq!(karpenter.pool("batch")["spec"]["limits"], json!({"cpu": "100"}));
    assert_eq!(api.get(SECRET).unwrap()["data"], secret["data"]);
}
