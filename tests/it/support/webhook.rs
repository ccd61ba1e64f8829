//! A running `jobpack serve`.

use reqwest::blocking::Client;
use serde_json::Value;

use super::command::jobpack_command;
use super::pki::{Pki, client_trusting};
use super::process::{Process, Scratch};
use super::wait_for;

pub struct Webhook {
    pub process: Process,
    pub address: String,
    pub url: String,
    /// Empty for a replica, which only the API server calls.
    pub ca_pem: String,
    pub client: Client,
    pub admin_url: String,
    _scratch: Scratch,
}

impl Webhook {
    pub fn start(args: &[&str]) -> Self {
        let scratch = Scratch::new();
        let pki = Pki::new(&scratch);
        let tls = ["--tls-cert", &pki.certificate_file, "--tls-key", &pki.key_file];
        Self::launch(&[args, &tls].concat(), scratch, |_| pki.ca_pem.clone())
    }

    /// With the certificate flags among `args`.
    pub fn start_trusting(ca_pem: &str, args: &[&str]) -> Self {
        Self::launch(args, Scratch::new(), |_| ca_pem.to_owned())
    }

    /// Trusts the certificate file that the server names in its request to try.
    pub fn start_with_throw_away_certificate() -> Self {
        Self::launch(&[], Scratch::new(), |stdout| {
            std::fs::read_to_string(stdout.split('\'').find(|part| part.ends_with(".crt")).unwrap())
                .unwrap()
        })
    }

    fn launch(args: &[&str], scratch: Scratch, trust: impl FnOnce(&str) -> String) -> Self {
        let mut command = jobpack_command();
        command.env("TMPDIR", scratch.path()).env("JOBPACK_ADMIN_LISTEN", "127.0.0.1:0");
        command.env("JOBPACK_SHUTDOWN_DELAY", "0");
        command.args(["serve", "--listen", "127.0.0.1:0"]).args(args);
        let mut process = Process::start("jobpack", &mut command, &scratch);
        let serving = wait_for("jobpack to serve", || {
            process.assert_running();
            let log = process.log();
            let mut lines = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
            lines.find(|line| line["message"] == "Serving")
        });
        let [address, admin] =
            ["listen", "admin_listen"].map(|key| serving[key].as_str().unwrap().to_owned());
        let ca_pem = trust(&process.stdout());
        Self {
            process,
            url: format!("https://{address}/mutate"),
            address,
            client: client_trusting(&ca_pem).build().unwrap(),
            ca_pem,
            admin_url: format!("http://{admin}"),
            _scratch: scratch,
        }
    }

    /// The HTTP status and the answer.
    pub fn post(&self, body: impl Into<reqwest::blocking::Body>) -> (u16, Value) {
        // The API server adds this query.
        let response =
            self.client.post(format!("{}?timeout=2s", self.url)).body(body).send().unwrap();
        assert_eq!(response.headers()["content-type"], "application/json");
        (response.status().as_u16(), response.json().unwrap())
    }

    pub fn admin(&self, path: &str) -> String {
        let response = self.client.get(format!("{}{path}", self.admin_url)).send().unwrap();
        response.error_for_status().unwrap().text().unwrap()
    }

    /// What /readyz says, if that is not ok.
    pub fn why_unready(&self) -> Option<String> {
        let response = self.client.get(format!("{}/readyz", self.admin_url)).send().unwrap();
        assert!([200, 503].contains(&response.status().as_u16()));
        (response.status() == 503).then(|| response.text().unwrap().trim().to_owned())
    }

    #[track_caller]
    pub fn wait_until_ready(&self) {
        wait_for("jobpack to be ready", || self.why_unready().is_none().then_some(()));
    }

    #[track_caller]
    pub fn wait_for_metric(&self, series: &str, at_least: f64) {
        wait_for(series, || (self.metric(series) >= at_least).then_some(()));
    }

    #[track_caller]
    pub fn wait_for_log(&self, text: &str) {
        wait_for(text, || self.process.log().contains(text).then_some(()));
    }

    /// The sum of the samples whose name and labels start with `series`.
    pub fn metric(&self, series: &str) -> f64 {
        let text = self.admin("/metrics");
        let samples = text.lines().filter(|line| line.starts_with(series));
        samples.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
    }

    /// Stops the server, so that its log is complete, and returns the log's lines.
    pub fn stop(&mut self) -> Vec<Value> {
        self.process.send_sigterm();
        assert!(self.process.wait().success());
        self.process.log().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}
