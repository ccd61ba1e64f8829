//! Plain JSON calls to a test's API server, as its administrator.

use std::io::{BufRead, BufReader};
use std::sync::Weak;
use std::time::Duration;

use reqwest::Method;
use reqwest::blocking::Client;
use serde_json::Value;

use super::pki::client_trusting;

pub const TOKEN: &str = "test-admin";
const LONGEST_WATCH: Duration = Duration::from_secs(3600);

#[derive(Clone)]
pub struct Api {
    client: Client,
    pub url: String,
    acts_as: Option<String>,
}

impl Api {
    pub fn new(port: u16, ca_pem: &str) -> Self {
        let client = client_trusting(ca_pem).build().unwrap();
        Self { client, url: format!("https://127.0.0.1:{port}"), acts_as: None }
    }

    /// With a service account's permissions only.
    pub fn acting_as(&self, namespace: &str, account: &str) -> Self {
        Self {
            acts_as: Some(format!("system:serviceaccount:{namespace}:{account}")),
            ..self.clone()
        }
    }

    /// The error is the API server's own message.
    pub fn send(&self, method: Method, path: &str, body: &Value) -> Result<Value, String> {
        let content_type = if method == Method::PATCH {
            "application/merge-patch+json"
        } else {
            "application/json"
        };
        let body = if body.is_null() { String::new() } else { body.to_string() };
        let mut request =
            self.client.request(method, format!("{}{path}", self.url)).bearer_auth(TOKEN);
        if let Some(user) = &self.acts_as {
            request = request.header("impersonate-user", user);
        }
        let response = request
            .header("content-type", content_type)
            .body(body)
            .send()
            .map_err(|e| e.to_string())?;
        let (status, text) = (response.status(), response.text().map_err(|e| e.to_string())?);
        if !status.is_success() {
            return Err(format!("{status} for {path}: {text}"));
        }
        Ok(serde_json::from_str(&text).unwrap_or(Value::String(text)))
    }

    /// Watches on a thread of its own, for as long as `state` lasts.
    pub fn follow<T: Send + Sync + 'static>(
        self,
        path: &'static str,
        state: Weak<T>,
        note: impl Fn(&Value, &Weak<T>) + Send + 'static,
    ) {
        std::thread::spawn(move || {
            // The API server ends a watch that lags, and one that began anew would miss deletions.
            let mut version = String::new();
            while state.strong_count() > 0 {
                let url = format!("{}{path}&watch=true&resourceVersion={version}", self.url);
                let response =
                    self.client.get(url).bearer_auth(TOKEN).timeout(LONGEST_WATCH).send();
                let lines = response.into_iter().flat_map(|body| BufReader::new(body).lines());
                for event in lines.map_while(|line| serde_json::from_str::<Value>(&line.ok()?).ok())
                {
                    if state.strong_count() == 0 {
                        return;
                    }
                    let metadata = &event["object"]["metadata"];
                    version = metadata["resourceVersion"].as_str().unwrap_or_default().into();
                    note(&event, &state);
                }
                std::thread::sleep(Duration::from_millis(50));
            }
        });
    }

    pub fn get(&self, path: &str) -> Result<Value, String> {
        self.send(Method::GET, path, &Value::Null)
    }

    pub fn create(&self, path: &str, object: &Value) -> Result<Value, String> {
        self.send(Method::POST, path, object)
    }

    pub fn patch(&self, path: &str, patch: &Value) -> Result<Value, String> {
        self.send(Method::PATCH, path, patch)
    }

    pub fn delete(&self, path: &str) -> Result<Value, String> {
        self.send(Method::DELETE, path, &Value::Null)
    }

    pub fn create_pod(&self, namespace: &str, pod: &Value) -> Result<Value, String> {
        self.create(&format!("/api/v1/namespaces/{namespace}/pods"), pod)
    }

    pub fn dry_run_pod(&self, namespace: &str, pod: &Value) -> Result<Value, String> {
        self.create(&format!("/api/v1/namespaces/{namespace}/pods?dryRun=All"), pod)
    }
}
