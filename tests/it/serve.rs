//! `jobpack serve`, over its sockets.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use serde_json::{Value, json};

use crate::support::command::jobpack;
use crate::support::pki::{Pki, client_trusting};
use crate::support::process::Scratch;
use crate::support::webhook::Webhook;
use crate::support::{job_pod, patched, review_of};

const MAX_REVIEW_BYTES: usize = 7 << 20;

/// One HTTP/1.1 connection, for what an HTTP client would hide.
struct Connection(BufReader<rustls::StreamOwned<rustls::ClientConnection, TcpStream>>);

impl Connection {
    fn open(webhook: &Webhook) -> Self {
        let mut roots = rustls::RootCertStore::empty();
        roots.add(CertificateDer::from_pem_slice(webhook.ca_pem.as_bytes()).unwrap()).unwrap();
        let config = rustls::ClientConfig::builder_with_provider(
            rustls::crypto::aws_lc_rs::default_provider().into(),
        )
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(roots)
        .with_no_client_auth();
        let tls = rustls::ClientConnection::new(
            Arc::new(config),
            ServerName::try_from("127.0.0.1").unwrap(),
        );
        Self(BufReader::new(rustls::StreamOwned::new(
            tls.unwrap(),
            TcpStream::connect(&webhook.address).unwrap(),
        )))
    }

    fn post(&mut self, announced_length: usize, body: &str) -> Value {
        let request = format!(
            "POST /mutate HTTP/1.1\r\nhost: x\r\ncontent-length: {announced_length}\r\n\r\n{body}"
        );
        self.0.get_mut().write_all(request.as_bytes()).unwrap();
        let head: Vec<_> = self
            .0
            .by_ref()
            .lines()
            .map(Result::unwrap)
            .take_while(|line| !line.is_empty())
            .collect();
        assert_eq!(head[0], "HTTP/1.1 200 OK");
        let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")).unwrap();
        serde_json::from_reader(self.0.by_ref().take(length.parse().unwrap())).unwrap()
    }
}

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
        assert_eq!(connection.post(review.len(), &review), expected);
    }
}

#[test]
fn a_review_may_have_seven_mebibytes_and_one_past_that_is_allowed_at_once() {
    let webhook = Webhook::start(&[]);
    let pod = job_pod(&json!({}));
    let review = review_of("team", &pod).to_string();
    let largest = review.clone() + &" ".repeat(MAX_REVIEW_BYTES - review.len());
    assert!(patched(&pod, &webhook.post(largest).1).is_some());

    // The answer comes although the rest of the body never does.
    let answer = Connection::open(&webhook)
        .post(MAX_REVIEW_BYTES + 1, r#"{"request":{"uid":"big","object":{"#);
    let warnings = ["jobpack changed nothing: the review is over the limit of 7 MiB"];
    assert_eq!(answer["response"], json!({"uid": "big", "allowed": true, "warnings": warnings}));
    assert_eq!(
        webhook.metric(r#"jobpack_reviews_total{outcome="failed",reason="too_large"}"#),
        1.0
    );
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
fn a_bad_row_costs_only_itself_and_a_bad_table_only_its_rows() {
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
        (&[], "choose another address with --listen"),
    ] {
        let run = jobpack(&[&["serve", "--listen", &taken], args].concat(), "");
        assert!(run.code == Some(1) && run.stderr.contains(expected), "{args:?}: {run:?}");
    }
}
