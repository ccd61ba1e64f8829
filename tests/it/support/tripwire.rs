//! Stands between a process and the real API server, and cuts it off after so many writes.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Weak};

use super::cluster::{Cluster, bare_kubeconfig};
use super::process::Process;
use super::{free_ports, wait_for};

/// `kubectl proxy`, so that requests can be seen without TLS.
pub struct Proxy {
    port: u16,
    _process: Process,
}

pub struct Tripwire {
    pub kubeconfig: String,
    writes: Arc<Writes>,
}

struct Writes {
    is_counted: fn(&str) -> bool,
    allowed: usize,
    asked: AtomicUsize,
    answered: AtomicUsize,
}

impl Proxy {
    pub fn start(cluster: &Cluster) -> Self {
        let ([port], mut kubectl) = (free_ports(), cluster.kubectl_command());
        kubectl.args(["proxy", &format!("--port={port}")]);
        let process = Process::start("proxy", &mut kubectl, &cluster.scratch);
        wait_for("the proxy", || TcpStream::connect(("127.0.0.1", port)).ok());
        Self { port, _process: process }
    }

    /// Of the requests whose first line `is_counted`, only the first few arrive.
    pub fn tripwire(
        &self,
        cluster: &Cluster,
        allowed: usize,
        is_counted: fn(&str) -> bool,
    ) -> Tripwire {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let kubeconfig = bare_kubeconfig(listener.local_addr().unwrap());
        let writes = Arc::new(Writes { is_counted, allowed, asked: 0.into(), answered: 0.into() });
        let (port, shared) = (self.port, Arc::downgrade(&writes));
        std::thread::spawn(move || accept(&listener, port, &shared));
        Tripwire { kubeconfig: cluster.scratch.write("tripwire", kubeconfig), writes }
    }
}

impl Tripwire {
    /// Whether the API server has answered the last write that it will get.
    pub fn is_tripped(&self) -> bool {
        self.writes.answered.load(SeqCst) == self.writes.allowed
    }
}

fn accept(listener: &TcpListener, port: u16, shared: &Weak<Writes>) {
    for client in listener.incoming().map(Result::unwrap) {
        let Some(writes) = shared.upgrade() else { return };
        let server = TcpStream::connect(("127.0.0.1", port)).unwrap();
        let (unanswered, its_writes) = (Arc::new(AtomicUsize::new(0)), Arc::clone(&writes));
        let its_unanswered = Arc::clone(&unanswered);
        // In HTTP/1.1 a request begins a chunk, since the last one has been answered.
        relay(&client, &server, move |chunk| {
            let text = String::from_utf8_lossy(chunk);
            if !(writes.is_counted)(text.lines().next().unwrap_or_default()) {
                return true;
            }
            unanswered.store(1, SeqCst);
            writes.asked.fetch_add(1, SeqCst) < writes.allowed
        });
        relay(&server, &client, move |_| {
            its_writes.answered.fetch_add(its_unanswered.swap(0, SeqCst), SeqCst);
            true
        });
    }
}

fn relay(from: &TcpStream, to: &TcpStream, passes: impl Fn(&[u8]) -> bool + Send + 'static) {
    let [mut from, mut to] = [from, to].map(|stream| stream.try_clone().unwrap());
    to.set_nodelay(true).unwrap();
    std::thread::spawn(move || {
        let mut buffer = vec![0; 1 << 16];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            if !passes(&buffer[..length]) || to.write_all(&buffer[..length]).is_err() {
                break;
            }
        }
        let _ = to.shutdown(Shutdown::Both);
    });
}
