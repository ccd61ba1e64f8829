//! Bad bodies and stalled clients each get an answer or a closed connection, and harm no one else.

use std::io::Write;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::{Value, json};

use crate::support::connection::{Connection, assert_closes, connect};
use crate::support::webhook::Webhook;
use crate::support::{job_pod, patched, review_of};

const MAX_REVIEW_BYTES: usize = 7 << 20;
const BEGINNING: &str = r#"{"request":{"uid":"review-1","object":{"#;

fn failures(reason: &str) -> String {
    format!(r#"jobpack_reviews_total{{outcome="failed",reason="{reason}"}}"#)
}

/// A pod's review, with spaces after it.
fn review_of_size(bytes: usize) -> String {
    let review = review_of("team", &job_pod(&json!({}))).to_string();
    review.clone() + &" ".repeat(bytes - review.len())
}

#[track_caller]
fn assert_patches(webhook: &Webhook, bytes: usize) {
    let answer = Connection::open(webhook).post(bytes, &review_of_size(bytes)).answer;
    assert!(patched(&job_pod(&json!({})), &answer).is_some(), "{answer}");
}

#[test]
fn a_review_may_have_seven_mebibytes_and_one_past_that_is_allowed_at_once() {
    let webhook = Webhook::start(&[]);
    assert_patches(&webhook, MAX_REVIEW_BYTES);

    // The answer comes although the rest of the body never does.
    let response = Connection::open(&webhook).post(MAX_REVIEW_BYTES + 1, BEGINNING);
    let warnings = ["jobpack changed nothing: the review is over the limit of 7 MiB"];
    assert_eq!((response.status, response.closes), (200, true));
    assert_eq!(
        response.answer["response"],
        json!({"uid": "review-1", "allowed": true, "warnings": warnings})
    );

    let mut unannounced = Connection::open(&webhook);
    let (size, body) = (MAX_REVIEW_BYTES + 1, review_of_size(MAX_REVIEW_BYTES + 1));
    let head = "POST /mutate HTTP/1.1\r\nhost: x\r\ntransfer-encoding: chunked";
    unannounced.write(&format!("{head}\r\n\r\n{size:x}\r\n{body}")).unwrap();
    assert_eq!(unannounced.response().answer["response"]["warnings"], json!(warnings));
    assert_eq!(webhook.metric(&failures("too_large")), 2.0);
}

#[test]
fn a_client_that_sends_all_of_a_large_review_before_it_reads_gets_the_answer() {
    let webhook = Webhook::start(&[]);
    let warnings = json!(["jobpack changed nothing: the review is over the limit of 7 MiB"]);
    // More than the buffers of both sockets hold.
    let body = review_of_size(3 * MAX_REVIEW_BYTES);
    let response = Connection::open(&webhook).post(body.len(), &body);
    assert_eq!((response.status, &response.answer["response"]["warnings"]), (200, &warnings));

    // This client speaks HTTP/2.
    let (status, answer) = webhook.post(body);
    assert_eq!((status, &answer["response"]["warnings"]), (200, &warnings));
}

#[test]
fn a_body_that_cannot_be_used_is_allowed_and_leaves_the_connection_fit_for_the_next() {
    let webhook = Webhook::start(&[]);
    let with = |field: &str, json: &str| {
        review_of("team", &job_pod(&json!({"spec": {field: "here"}})))
            .to_string()
            .replace(r#""here""#, json)
    };
    let nested = "[".repeat(500_000) + &"]".repeat(500_000);
    let dry_run = |json: &str| {
        let mut review = review_of("team", &json!({"kind": "Job", "spec": "here"}));
        review["request"]["kind"] = json!({"group": "batch", "kind": "Job"});
        review["request"]["dryRun"] = true.into();
        review.to_string().replace(r#""here""#, json)
    };
    let many = format!("[{}{{}}]", "{},".repeat(60_000));
    let good = review_of_size(1000);
    let mut connection = Connection::open(&webhook);
    for (body, status, reason) in [
        (BEGINNING.to_owned(), 200, "malformed_review"),
        (String::new(), 400, "malformed_review"),
        ("<html>".to_owned(), 400, "malformed_review"),
        ("[".repeat(1_000_000), 400, "malformed_review"),
        (with("containers", &nested), 200, "too_complex"),
        (with("tolerations", &many), 200, "too_complex"),
        (with("futureField", &nested), 200, "too_complex"),
        (dry_run(&nested), 200, "too_complex"),
        (dry_run(&many), 200, "too_complex"),
    ] {
        let before = webhook.metric(&failures(reason));
        let response = connection.post(body.len(), &body);
        assert_eq!((response.status, patched(&Value::Null, &response.answer)), (status, None));
        assert_eq!(webhook.metric(&failures(reason)), before + 1.0, "{reason}");
        assert!(connection.post(good.len(), &good).answer["response"]["patch"].is_string());
    }

    connection.send(1000, BEGINNING).unwrap();
    drop(connection);
    webhook.wait_for_metric(&failures("interrupted"), 1.0);
}

#[test]
fn stalled_clients_are_cut_off_while_others_are_served() {
    let webhook = Webhook::start(&[]);
    let silent = connect(&webhook.address);
    let mut in_handshake = connect(&webhook.address);
    in_handshake.write_all(&[0x16, 0x03, 0x01, 0x02]).unwrap();
    let before_request = Connection::open(&webhook);
    let mut in_headers = Connection::open(&webhook);
    in_headers.write("POST /mutate HTTP/1.1\r\nhost").unwrap();
    let mut in_body: Vec<_> = (0..50).map(|_| Connection::open(&webhook)).collect();
    in_body.iter_mut().for_each(|connection| connection.send(MAX_REVIEW_BYTES, BEGINNING).unwrap());

    assert_patches(&webhook, 1000);
    assert_patches(&webhook, MAX_REVIEW_BYTES);
    for mut connection in in_body {
        let response = connection.response();
        assert_eq!((response.status, patched(&Value::Null, &response.answer)), (200, None));
        connection.assert_closes();
    }
    assert_eq!(webhook.metric(&failures("too_slow")), 50.0);
    [before_request, in_headers].into_iter().for_each(Connection::assert_closes);
    [silent, in_handshake].into_iter().for_each(assert_closes);
}

#[test]
fn large_bodies_in_flight_are_bounded_and_leave_room_for_small_ones() {
    let webhook = Webhook::start(&[]);
    let nearly_all = review_of_size(MAX_REVIEW_BYTES - 1);
    let stall = |_| {
        let mut connection = Connection::open(&webhook);
        connection.send(MAX_REVIEW_BYTES, &nearly_all).unwrap();
        connection
    };
    let stalled: Vec<_> = (0..8).map(stall).collect();
    webhook.wait_for_metric(&failures("overloaded"), 1.0);
    assert_patches(&webhook, 20_000);
    assert_patches(&webhook, 500_000);

    stalled.into_iter().for_each(Connection::assert_closes);
    assert_patches(&webhook, MAX_REVIEW_BYTES);
}

#[test]
fn a_thousand_connections_at_once_evict_none() {
    let files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: files.current.max(Some(4096)), ..files })
        .unwrap();
    let webhook = Webhook::start(&[]);
    let _burst: Vec<_> = (0..1000).map(|_| connect(&webhook.address)).collect();
    assert_patches(&webhook, 1000);
    assert_eq!(webhook.metric("jobpack_connections_evicted_total"), 0.0);
}

#[test]
fn a_listener_that_is_full_of_idle_connections_still_takes_a_new_one() {
    let webhook = Webhook::start(&[]);
    // The webhook's own cap is the same code, and this one takes fewer sockets.
    let idle = |_| {
        let mut socket = connect(webhook.admin_url.trim_start_matches("http://"));
        socket.write_all(b"GET /healthz HTTP/1.1\r\nhost: x\r\n\r\n").unwrap();
        socket.peek(&mut [0]).unwrap();
        socket
    };
    let mut sockets: Vec<_> = (0..40).map(idle).collect();
    assert_eq!(webhook.admin("/healthz"), "ok\n");
    assert_closes(sockets.remove(0));
}
