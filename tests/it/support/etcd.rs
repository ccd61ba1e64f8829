//! Puts a control plane's objects back as they were. It goes through etcd, where no finalizer, webhook or
//! grace period is in the way. The API server and its clients see ordinary changes.

use std::collections::BTreeMap;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use reqwest::blocking::Client;
use serde_json::{Value, json};

use super::pki::client_trusting;
use super::{list, wait_for};

/// The API server keeps renewing or repairing these, and no test touches them.
const ITS_OWN: [&str; 3] =
    ["/registry/leases/kube-system/", "/registry/configmaps/kube-system/", "/registry/ranges/"];
/// For a controller to act on an object that it has not yet seen go.
const SETTLING_TIME: Duration = Duration::from_millis(250);

const REVISION: &str = "mod_revision";

pub struct Checkpoint {
    client: Client,
    url: String,
    /// By key, each with its value and revision. Keys and values are in base64, as etcd's JSON has them.
    entries: BTreeMap<String, Value>,
}

impl Checkpoint {
    pub fn of(url: String) -> Self {
        let client = client_trusting("").build().unwrap();
        let mut this = Self { client, url, entries: BTreeMap::new() };
        this.entries = this.current(false).into_iter().collect();
        this
    }

    pub fn restore(&mut self) {
        wait_for("etcd to stay as it was restored", || {
            self.undo_changes();
            std::thread::sleep(SETTLING_TIME);
            (self.undo_changes() == 0).then_some(())
        });
    }

    /// Gives their number. The oldest objects go first, so that no owner outlasts its pods.
    fn undo_changes(&mut self) -> usize {
        let (mut to_put, mut deleted) = (self.entries.clone(), 0);
        for (key, entry) in self.current(true) {
            match self.entries.get(&key) {
                Some(kept) if kept[REVISION] == entry[REVISION] => drop(to_put.remove(&key)),
                Some(_) => {}
                None => {
                    self.call("deleterange", &json!({"key": key}));
                    deleted += 1;
                }
            }
        }
        let changes = deleted + to_put.len();
        for (key, mut entry) in to_put {
            let mut put = self.call("put", &json!({"key": key, "value": entry["value"]}));
            entry[REVISION] = put["header"]["revision"].take();
            self.entries.insert(key, entry);
        }
        changes
    }

    fn current(&self, keys_only: bool) -> Vec<(String, Value)> {
        let [key, range_end] = ["/registry/", "/registry0"].map(|it| BASE64_STANDARD.encode(it));
        let range = json!({"key": key, "range_end": range_end, "keys_only": keys_only,
            "sort_target": "CREATE", "sort_order": "ASCEND"});
        let found = self.call("range", &range);
        let entries = list(&found["kvs"]).iter().filter_map(|entry| {
            let key = entry["key"].as_str().unwrap();
            let path = BASE64_STANDARD.decode(key).unwrap();
            let is_its_own = ITS_OWN.iter().any(|prefix| path.starts_with(prefix.as_bytes()));
            (!is_its_own).then(|| (key.to_owned(), entry.clone()))
        });
        entries.collect()
    }

    fn call(&self, method: &str, request: &Value) -> Value {
        let sent = self.client.post(format!("{}/v3/kv/{method}", self.url)).json(request).send();
        sent.unwrap().error_for_status().unwrap().json().unwrap()
    }
}
