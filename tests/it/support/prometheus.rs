//! A real Prometheus on loopback, over backfilled history.

use serde_json::Value;

use super::history::{Run, backfill, server_flags};
use super::process::{Process, Scratch};
use super::{free_ports, tools, wait_for};

pub struct Prometheus {
    pub url: String,
    // Dropped in this order.
    _process: Process,
    _scratch: Scratch,
}

impl Prometheus {
    pub fn with(runs: &[Run], flags: &[&str]) -> Self {
        let scratch = Scratch::new();
        backfill(runs, scratch.path()).unwrap();
        let address = format!("127.0.0.1:{}", free_ports::<1>()[0]);
        let mut command = tools::prometheus();
        command.args(server_flags(scratch.path(), &address)).args(flags);
        let mut process = Process::start("prometheus", &mut command, &scratch);
        wait_for("Prometheus", || {
            process.assert_running();
            process.log().contains("ready to receive web requests").then_some(())
        });
        Self { url: format!("http://{address}"), _process: process, _scratch: scratch }
    }

    pub fn query(&self, query: &str, time: f64) -> Value {
        let client = reqwest::blocking::Client::builder().no_proxy().timeout(None).build().unwrap();
        let request = client.post(format!("{}/api/v1/query", self.url));
        let answer = request.form(&[("query", query), ("time", &time.to_string())]).send().unwrap();
        answer.error_for_status().unwrap().json::<Value>().unwrap()["data"]["result"].take()
    }
}
