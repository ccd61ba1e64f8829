//! Creates pods all the time, and keeps account of any that is refused or unpatched.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::Duration;

use serde_json::{Value, json};

use super::api::Api;
use super::{job_pod, wait_for};

pub const NAMESPACE: &str = "reports";
const CREATORS: usize = 4;
/// Without it, the stream would take a core from the other tests.
const PAUSE: Duration = Duration::from_millis(60);

pub struct PodStream {
    shared: Arc<Shared>,
    creators: Vec<JoinHandle<()>>,
}

#[derive(Default)]
struct Shared {
    is_over: AtomicBool,
    api_server_may_be_down: AtomicBool,
    patched: AtomicUsize,
    misses: Mutex<Vec<String>>,
}

/// No scheduler takes it, which leaves the machine to the API server and jobpack.
pub fn idle_pod() -> Value {
    let mut pod = job_pod(&json!({"spec": {"schedulerName": "none"}}));
    pod["spec"]["containers"][0]["resources"] = json!({"requests": {"cpu": "10m"}});
    pod
}

impl PodStream {
    pub fn start(api: &Api) -> Self {
        let shared = Arc::new(Shared::default());
        let creator = |_| {
            let (api, shared) = (api.clone(), Arc::clone(&shared));
            std::thread::spawn(move || {
                while !shared.is_over.load(Ordering::SeqCst) {
                    shared.create_one(&api);
                    std::thread::sleep(PAUSE);
                }
            })
        };
        Self { creators: (0..CREATORS).map(creator).collect(), shared }
    }

    /// While it is, a call may fail, but never for the webhook's sake.
    pub fn expect_api_server_down(&self, may_be_down: bool) {
        self.shared.api_server_may_be_down.store(may_be_down, Ordering::SeqCst);
    }

    /// Returns once that many more pods are created, with no miss so far.
    #[track_caller]
    pub fn let_pass(&self, count: usize) -> usize {
        let patched = || self.shared.patched.load(Ordering::SeqCst);
        let goal = patched() + count;
        wait_for("more pods", || {
            let misses = self.shared.misses.lock().unwrap().clone();
            assert!(misses.is_empty(), "{} misses, the first: {}", misses.len(), misses[0]);
            Some(patched()).filter(|patched| *patched >= goal)
        })
    }

    #[track_caller]
    pub fn finish(mut self) {
        self.let_pass(50);
        self.stop();
        println!("{} pods were created, all patched", self.let_pass(0));
    }

    fn stop(&mut self) {
        self.shared.is_over.store(true, Ordering::SeqCst);
        self.creators.drain(..).for_each(|creator| creator.join().unwrap());
    }
}

/// An API server that has just started may not have read its Services yet.
fn is_webhooks_fault(error: &str) -> bool {
    error.contains("webhook") && !error.contains(r#"service \"jobpack\" not found"#)
}

impl Shared {
    fn create_one(&self, api: &Api) {
        let may_be_down = || self.api_server_may_be_down.load(Ordering::SeqCst);
        let was_down = may_be_down();
        match api.create_pod(NAMESPACE, &idle_pod()) {
            Ok(pod) if pod["metadata"]["labels"]["group"] == "job" => {
                self.patched.fetch_add(1, Ordering::SeqCst);
            }
            Ok(pod) => self.misses.lock().unwrap().push(format!("unpatched: {}", pod["metadata"])),
            Err(error) if (was_down || may_be_down()) && !is_webhooks_fault(&error) => {}
            Err(error) => self.misses.lock().unwrap().push(error),
        }
    }
}

impl Drop for PodStream {
    fn drop(&mut self) {
        self.stop();
    }
}
