//! Stands in for a Service: new connections go to its backends in turn, and open ones stay put.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Runtime;

pub struct Balancer {
    pub port: u16,
    backends: Arc<Mutex<VecDeque<String>>>,
    _runtime: Runtime,
}

impl Balancer {
    pub fn start() -> Self {
        let runtime = super::one_thread_runtime();
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let (port, backends) = (listener.local_addr().unwrap().port(), Arc::default());
        runtime.spawn(forward(listener, Arc::clone(&backends)));
        Self { port, backends, _runtime: runtime }
    }

    pub fn add(&self, address: &str) {
        self.backends.lock().unwrap().push_front(address.to_owned());
    }

    pub fn remove(&self, address: &str) {
        self.backends.lock().unwrap().retain(|backend| backend != address);
    }
}

/// It never tries a second backend, and so hides no failure.
async fn forward(listener: TcpListener, backends: Arc<Mutex<VecDeque<String>>>) {
    while let Ok((mut client, _)) = listener.accept().await {
        let mut backends = backends.lock().unwrap();
        let Some(backend) = backends.pop_front() else { continue };
        backends.push_back(backend.clone());
        tokio::spawn(async move {
            let mut server = TcpStream::connect(backend).await?;
            client.set_nodelay(true).and(server.set_nodelay(true))?;
            tokio::io::copy_bidirectional(&mut client, &mut server).await
        });
    }
}
