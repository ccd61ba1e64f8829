//! `jobpack serve`, over its sockets.

mod bounds;
mod reload;

use std::net::TcpListener;
use std::path::Path;

use serde_json::{Value, json};

use crate::support::command::jobpack;
use crate::support::connection::Connection;
use crate::support::pki::{Pki, client_trusting};
use crate::support::process::Scratch;
use crate::support::webhook::Webhook;
use crate::support::{job_pod, patched, policy, review_of, wait_for};

#[test]
fn with_no_certificate_it_prints_a_request_that_works_and_leaves_no_file() {
    let mut webhook = Webhook::start_with_throw_away_certificate();
    let stdout = webhook.process.stdout();
    let [_, certificate, url, _, _, review, _] =
        stdout[stdout.find("curl").unwrap()..].split('\'').collect::<Vec<_>>()[..]
    else {
        panic!("{stdout}");
    };
    assert!(url.contains(&webhook.url), "{stdout}");
    let pod = serde_json::from_str::<Value>(review).unwrap()["request"]["object"].take();
    assert_eq!(
        patched(&pod, &webhook.post(review.to_owned()).1).unwrap()["metadata"]["labels"]["group"],
        "job"
    );
    assert_eq!([webhook.admin("/healthz"), webhook.admin("/readyz")], ["ok\n"; 2]);

    webhook.stop();
    assert!(!Path::new(certificate).exists());
}

#[test]
fn it_speaks_both_protocols_and_keeps_connections_open() {
    let webhook = Webhook::start(&[]);
    let pod = job_pod(&json!({}));
    let review = review_of("team", &pod).to_string();

    let http2 = client_trusting(&webhook.ca_pem)
        .build()
        .unwrap()
        .post(&webhook.url)
        .body(review.clone())
        .send()
        .unwrap();
    assert_eq!(http2.version(), reqwest::Version::HTTP_2);
    let expected: Value = http2.json().unwrap();
    assert!(patched(&pod, &expected).is_some());

    let mut connection = Connection::open(&webhook);
    for _ in 0..3 {
        assert_eq!(connection.post(review.len(), &review).answer, expected);
    }
}

#[test]
fn after_sigterm_it_is_unready_but_answers_and_sends_clients_elsewhere() {
    let mut webhook = Webhook::start(&["--shutdown-delay", "1h"]);
    let pod = job_pod(&json!({}));
    let review = review_of("team", &pod).to_string();
    let mut open_before = Connection::open(&webhook);
    assert!(!open_before.post(review.len(), &review).closes);

    webhook.process.send_sigterm();
    assert_eq!(wait_for("unreadiness", || webhook.why_unready()), "shutting down");
    assert_eq!(webhook.admin("/healthz"), "ok\n");
    for mut connection in [open_before, Connection::open(&webhook)] {
        let response = connection.post(review.len(), &review);
        assert!(response.closes && patched(&pod, &response.answer).is_some());
        connection.assert_closes();
    }
    // HTTP/2 has no such header.
    assert!(patched(&pod, &webhook.post(review).1).is_some());
    webhook.process.assert_running();
    webhook.stop();
}

#[test]
fn without_a_cluster_a_policy_that_selects_namespaces_is_skipped_with_that_reason() {
    let scratch = Scratch::new();
    let spec = json!({"match": {"namespaceSelector": {"matchLabels": {"a": "b"}}}, "protect": {}});
    let webhook =
        Webhook::start(&["--policies", &scratch.write("p.yaml", policy("p", &spec).to_string())]);
    let pod = job_pod(&json!({}));
    assert_eq!(patched(&pod, &webhook.post(review_of("team", &pod).to_string()).1), None);
    let skipped = r#"jobpack_actions_total{action="protect",outcome="skipped",policy="p",reason="no_cluster"}"#;
    assert_eq!(webhook.metric(skipped), 1.0);
}

#[test]
fn outcomes_are_counted_and_logged_without_any_part_of_the_body() {
    let mut webhook = Webhook::start(&["--log-level", "debug"]);
    let secretive = json!([{"name": "app", "env": [{"name": "PASSWORD", "value": "hunter2"}]}]);
    for (fields, status) in [
        (json!({"spec": {"containers": secretive}}), 200),
        (json!({"spec": {"containers": secretive}, "metadata": {"ownerReferences": null}}), 200),
        (json!({"spec": {"containers": "hunter2"}}), 200),
    ] {
        assert_eq!(webhook.post(review_of("team", &job_pod(&fields)).to_string()).0, status);
    }
    let (status, answer) = webhook.post("\"hunter2\"");
    assert_eq!((status, &answer["response"]["allowed"]), (400, &json!(true)));

    for (series, expected) in [
        (r#"jobpack_reviews_total{outcome="patched""#, 1.0),
        (r#"jobpack_reviews_total{outcome="unchanged",reason="no_match"}"#, 1.0),
        (r#"jobpack_reviews_total{outcome="failed""#, 2.0),
        (r#"jobpack_actions_total{action="protect",outcome="applied",policy="jobs""#, 1.0),
        (
            r#"jobpack_actions_total{action="rightSize",outcome="skipped",policy="jobs",reason="no_row"}"#,
            1.0,
        ),
        ("jobpack_review_duration_seconds_count", 4.0),
        ("jobpack_policies", 1.0),
    ] {
        assert_eq!(webhook.metric(series), expected, "{series}");
    }
    let log = webhook.stop();
    let with =
        |message: &str| log.iter().filter(|line| line["message"] == message).collect::<Vec<_>>();
    let fields =
        ["uid", "namespace", "pod", "outcome"].map(|field| with("Allowed")[0][field].clone());
    assert_eq!(fields, ["review-1", "team", "report-", "patched"]);
    assert_eq!([with("Allowed").len(), with("Allowed unpatched").len()], [2, 2]);
    assert!(!webhook.process.log().contains("hunter2"));
}

#[test]
fn a_bad_row_costs_only_itself_and_a_bad_table_only_sizing() {
    let scratch = Scratch::new();
    let table = scratch
        .write("usage.csv", "namespace,workload,container,cpu\na,b,c,500\nteam,report,app,750m\n");
    let pod = job_pod(&json!({}));
    for (file, cpu, rejected, logged) in [
        (&*table, json!("750m"), 1.0, "usage.csv:2"),
        ("gone.csv", Value::Null, 0.0, "cannot read gone.csv"),
    ] {
        let webhook = Webhook::start(&["--usage", file]);
        let pod = patched(&pod, &webhook.post(review_of("team", &pod).to_string()).1).unwrap();
        assert_eq!(pod["spec"]["containers"][0]["resources"]["requests"]["cpu"], cpu);
        assert_eq!(webhook.metric("jobpack_usage_rejected_rows"), rejected);
        assert!(webhook.process.log().contains(logged), "{}", webhook.process.log());
    }
}

#[test]
fn it_refuses_to_start_on_a_bad_policy_certificate_or_address() {
    let (scratch, elsewhere) = (Scratch::new(), Scratch::new());
    let (pki, other) = (Pki::new(&scratch), Pki::new(&elsewhere));
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let taken = taken.local_addr().unwrap().to_string();
    for (args, expected) in [
        (&["--policies", "docs/examples/cronjob.yaml"][..], "cronjob.yaml:1"),
        (&["--tls-cert", &pki.certificate_file, "--tls-key", &other.key_file], "are they a pair"),
        (
            &["--tls-cert", &pki.key_file, "--tls-key", &pki.certificate_file],
            "holds no PEM certificate",
        ),
        (&["--kubeconfig", "gone"], "cannot use the kubeconfig gone"),
        (&[], "choose another address with --listen"),
    ] {
        let run = jobpack(&[&["serve", "--listen", &taken], args].concat(), "");
        assert!(run.code == Some(1) && run.stderr.contains(expected), "{args:?}: {run:?}");
    }
}

#[test]
fn certificate_flags_that_cannot_work_are_a_wrong_call() {
    for (args, expected) in [
        ("--tls-secret a", "needs a cluster"),
        ("--tls-secret a --tls-cert b --tls-key c", "cannot be used with"),
        ("--tls-secret a --ca-lifetime 1d", "cannot outlive its CA"),
        ("--tls-secret a --tls-lifetime 90", "a number and a unit"),
        ("--tls-secret a --tls-host example.com:443", "with no port"),
        ("--tls-lifetime 1d", "--tls-secret"),
    ] {
        let run = jobpack(&["serve"].into_iter().chain(args.split(' ')).collect::<Vec<_>>(), "");
        assert!(run.code == Some(2) && run.stderr.contains(expected), "{args}: {run:?}");
    }
}
