//! Starts the two servers as processes on one core, and reads what they use.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use axum::body::Bytes;
use axum::http::header;
use jobpack::server::{Identity, serve_https};

use crate::workload;

use crate::process::{Process, status_field};

const DO_NOTHING: &str = "--be-do-nothing-server";
const ALLOWED: &str = r#"{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","response":{"uid":"","allowed":true}}"#;

/// Takes in the whole body, looks at none of it, and gives a fixed answer.
pub fn be_do_nothing_server_if_asked() -> Option<Result<()>> {
    let address = std::env::args().skip_while(|arg| arg != DO_NOTHING).nth(1)?;
    let serve = || {
        let identity = Identity::from_files(Path::new("tls.crt"), Path::new("tls.key"))?;
        let handler = async |_body: Bytes| ([(header::CONTENT_TYPE, "application/json")], ALLOWED);
        let routes = axum::Router::new().route("/mutate", axum::routing::post(handler));
        let runtime = tokio::runtime::Runtime::new()?;
        let server =
            serve_https(TcpListener::bind(address)?, identity, routes, axum_server::Control::new());
        Ok(runtime.block_on(runtime.spawn(server))??)
    };
    Some(serve())
}

pub struct Bench {
    pub certificate_pem: String,
    folder: tempfile::TempDir,
    server_core: String,
}

impl Bench {
    /// Writes the servers' files, and moves this process to a core of its own.
    pub fn prepare() -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let pair = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()])?;
        for (name, content) in [
            ("tls.crt", pair.cert.pem()),
            ("tls.key", pair.signing_key.serialize_pem()),
            ("policy.yaml", workload::POLICY.to_owned()),
            ("usage.csv", workload::table()?),
        ] {
            fs::write(folder.path().join(name), content)?;
        }
        let cores = status_field(std::process::id(), "Cpus_allowed_list")?;
        let [server_core, .., own_core] = cores.split([',', '-']).collect::<Vec<_>>()[..] else {
            bail!("this benchmark needs two cores");
        };
        let pinned = Command::new("taskset")
            .args(["-pc", own_core, &std::process::id().to_string()])
            .output();
        ensure!(pinned.context("cannot run taskset")?.status.success(), "taskset failed");
        Ok(Self { certificate_pem: pair.cert.pem(), server_core: server_core.to_owned(), folder })
    }

    pub fn start_do_nothing(&self) -> Result<Server> {
        self.start("do-nothing", std::env::current_exe()?, DO_NOTHING)
    }

    pub fn start_jobpack(&self) -> Result<Server> {
        let args = "serve --policies policy.yaml --usage usage.csv --tls-cert tls.crt --tls-key tls.key \
            --admin-listen 127.0.0.1:0 --listen";
        self.start("jobpack", env!("CARGO_BIN_EXE_jobpack"), args)
    }

    /// The address to listen on follows the arguments.
    fn start(&self, name: &str, program: impl AsRef<OsStr>, args: &str) -> Result<Server> {
        let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
        let log = self.folder.path().join(format!("{name}.log"));
        let mut command = Command::new("taskset");
        command
            .args(["-c", &self.server_core])
            .arg(program)
            .args(args.split(' '))
            .arg(address.to_string());
        command.current_dir(self.folder.path()).stdin(Stdio::null()).stderr(File::create(&log)?);
        let server = Server { address, process: Process(command.spawn()?) };
        for _ in 0..200 {
            if TcpStream::connect(address).is_ok() {
                return Ok(server);
            }
            std::thread::sleep(Duration::from_millis(50));
        }
        bail!("{name} did not start: {}", fs::read_to_string(log)?)
    }
}

pub struct Server {
    pub address: SocketAddr,
    pub process: Process,
}
