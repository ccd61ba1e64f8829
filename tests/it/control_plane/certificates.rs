//! Certificates come and go while pods are created, and every handshake is trusted.

use std::collections::HashSet;

use serde_json::json;

use crate::support::cluster::Cluster;
use crate::support::connection::Connection;
use crate::support::installation::{HOST, Installation, NAMESPACE, REGISTRATION, SECRET, decoded};
use crate::support::pki::Pki;
use crate::support::pod_stream::PodStream;
use crate::support::wait_for;
use crate::support::webhook::Webhook;

fn count_in_logs(replicas: &[Webhook], text: &str) -> usize {
    replicas.iter().map(|replica| replica.process.log().matches(text).count()).sum()
}

/// The leaf of each. The API server keeps its connections open, so it alone would rarely check one.
#[track_caller]
fn trusted_leaves(installation: &Installation, replicas: &[Webhook]) -> HashSet<Vec<u8>> {
    let bundle = installation.ca_bundle();
    let shake = |replica: &Webhook| Connection::handshake(&replica.address, HOST, &bundle);
    replicas.iter().map(|replica| shake(replica).unwrap().leaf()).collect()
}

fn count_cas(installation: &Installation) -> usize {
    installation.ca_bundle().matches("BEGIN CERTIFICATE").count()
}

#[test]
fn three_replicas_that_race_on_first_start_agree_and_mend_what_is_lost() {
    let installation = Installation::new(&json!({}));
    let api = &installation.cluster.api;
    installation.fail_closed();
    // So that they race to create it as well as to fill it.
    api.delete(SECRET).unwrap();
    let replicas: Vec<_> = std::thread::scope(|scope| {
        let starting = [(); 3].map(|()| scope.spawn(installation.replica_starter()));
        starting.map(|thread| thread.join().unwrap()).into()
    });
    let mut pods = None;
    for replica in &replicas {
        replica.wait_until_ready();
        installation.balancer.add(&replica.address);
        pods.get_or_insert_with(|| PodStream::start(api));
    }
    pods.unwrap().finish();
    assert_eq!(trusted_leaves(&installation, &replicas).len(), 1);
    assert_eq!(count_in_logs(&replicas, "Wrote the certificate Secret"), 1);
    assert_eq!(installation.ca_bundle(), decoded(&api.get(SECRET).unwrap()["data"]["ca.crt"]));

    // As `kubectl replace` would.
    let bundle = installation.ca_bundle();
    let mut registration = api.get(REGISTRATION).unwrap();
    registration["webhooks"][0]["clientConfig"]["caBundle"].take();
    api.send(reqwest::Method::PUT, REGISTRATION, &registration).unwrap();
    wait_for("the caBundle to be put back", || (installation.ca_bundle() == bundle).then_some(()));
    assert_eq!(
        replicas.iter().map(|replica| replica.metric("jobpack_api_errors_total")).sum::<f64>(),
        0.0
    );

    // A renewal that is due but forbidden does not keep a new replica from the leaf that there is.
    let read_only =
        r#"[{"op": "replace", "path": "/rules/0/verbs", "value": ["get", "list", "watch"]}]"#;
    let cluster = &installation.cluster;
    cluster
        .kubectl(&["patch", "role/jobpack", "-n", NAMESPACE, "--type=json", "-p", read_only], "")
        .text();
    let own = cluster.kubeconfig_of(NAMESPACE, "jobpack");
    let flags = [
        "--kubeconfig",
        &own,
        "--tls-secret=jobpack-ca",
        "--registration=zzz-jobpack",
        "--tls-lifetime=1000d",
    ];
    let hindered = Webhook::start_trusting("", &flags);
    hindered.wait_for_log("cannot write the Secret");
    hindered.wait_until_ready();
    assert_eq!(
        trusted_leaves(&installation, &[hindered]),
        trusted_leaves(&installation, &replicas)
    );
}

#[test]
fn the_leaf_and_the_ca_rotate_and_a_deleted_secret_is_replaced_without_a_miss() {
    let installation =
        Installation::new(&json!({"certificates": {"lifetime": "21s", "caLifetime": "39s"}}));
    installation.fail_closed();
    let replicas = [(); 2].map(|()| installation.add_replica());
    let pods = PodStream::start(&installation.cluster.api);
    let (first_ca, mut leaves) = (installation.ca_bundle(), HashSet::new());
    let mut watch_until = |what, is_done: &dyn Fn() -> bool| {
        wait_for(what, || {
            leaves.extend(trusted_leaves(&installation, &replicas));
            is_done().then_some(())
        });
    };

    watch_until("both CAs to be trusted", &|| count_cas(&installation) == 2);
    assert!(installation.ca_bundle().ends_with(&first_ca));
    watch_until("the first CA to be dropped", &|| count_cas(&installation) == 1);
    let second_ca = installation.ca_bundle();
    assert_ne!(second_ca, first_ca);

    installation.cluster.api.delete(SECRET).unwrap();
    watch_until("the second CA to be dropped", &|| !installation.ca_bundle().contains(&second_ca));
    // A slow machine sees more of each.
    assert!(count_in_logs(&replicas, "NewCa") >= 3 && count_in_logs(&replicas, "NewLeaf") >= 1);
    assert!(leaves.len() >= 4, "only {} leaves were served", leaves.len());
    pods.finish();
}

#[test]
fn a_mounted_certificate_is_trusted_and_takes_no_permission_to_write() {
    let cluster = Cluster::start();
    let pki = Pki::new(&cluster.scratch);
    cluster.add_namespaces(&[NAMESPACE]);
    let pair = ["--cert", &pki.certificate_file, "--key", &pki.key_file];
    cluster
        .kubectl(
            &[&["create", "secret", "tls", "jobpack-ca", "-n", NAMESPACE][..], &pair].concat(),
            "",
        )
        .text();
    let mounted = json!({"secretName": "jobpack-ca", "caBundle": pki.ca_pem});
    let installation = Installation::on(
        cluster,
        &json!({"certificates": {"mode": "mounted", "mounted": mounted}}),
    );
    installation.fail_closed();
    let _replica = installation.add_replica();
    PodStream::start(&installation.cluster.api).finish();

    let cluster = &installation.cluster;
    let account = "--as=system:serviceaccount:jobpack-system:jobpack";
    let permissions = cluster.kubectl(&["auth", "can-i", "--list", "-n", NAMESPACE, account], "");
    assert!(permissions.text().contains("limitranges"));
    assert!(!permissions.text().contains("secrets") && !permissions.text().contains("webhook"));

    // Even with every permission, another tool's Secret is left alone.
    let before = cluster.api.get(SECRET).unwrap();
    let mistaken = Webhook::start_trusting(
        "",
        &["--kubeconfig", &cluster.kubeconfig, "--tls-secret", "jobpack-ca"],
    );
    mistaken.wait_for_log("is another tool's");
    assert!(mistaken.why_unready().is_some());
    assert_eq!(cluster.api.get(SECRET).unwrap(), before);
}
