//! Starts servers as processes on one core, while the load generator keeps to another.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use axum::body::Bytes;
use axum::http::header;
use jobpack::server::{Identity, serve_https};

use crate::endpoint::Endpoint;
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

pub fn allowed_cores(process: u32) -> Result<String> {
    status_field(process, "Cpus_allowed_list")
}

fn move_self_to(cores: &str) -> Result<()> {
    let moved =
        Command::new("taskset").args(["-pc", cores, &std::process::id().to_string()]).output();
    ensure!(moved.context("cannot run taskset")?.status.success(), "taskset failed");
    Ok(())
}

/// While it lasts, this process keeps to the last core. Servers get the first.
pub struct Stage {
    certificate_pem: String,
    folder: tempfile::TempDir,
    all_cores: String,
    pub server_core: String,
}

pub struct Server {
    pub endpoint: Endpoint,
    _process: Process,
}

impl Stage {
    pub fn new() -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let pair = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()])?;
        fs::write(folder.path().join("tls.crt"), pair.cert.pem())?;
        fs::write(folder.path().join("tls.key"), pair.signing_key.serialize_pem())?;
        let all_cores = allowed_cores(std::process::id())?;
        let [server_core, .., own_core] = all_cores.split([',', '-']).collect::<Vec<_>>()[..]
        else {
            bail!("this benchmark needs two cores");
        };
        move_self_to(own_core)?;
        let server_core = server_core.to_owned();
        Ok(Self { certificate_pem: pair.cert.pem(), server_core, all_cores, folder })
    }

    pub fn do_nothing(&self) -> Result<Server> {
        self.start("do nothing", std::env::current_exe()?, &[DO_NOTHING])
    }

    pub fn jobpack(&self, name: &str, policies: &str, table: &str) -> Result<Server> {
        let files = [format!("{name}.yaml"), format!("{name}.csv")];
        for (file, text) in files.iter().zip([policies, table]) {
            fs::write(self.folder.path().join(file), text)?;
        }
        let own = ["serve", "--policies", &files[0], "--usage", &files[1]];
        let common = "--tls-cert tls.crt --tls-key tls.key --admin-listen 127.0.0.1:0 --listen";
        let args: Vec<_> = own.into_iter().chain(common.split(' ')).collect();
        self.start(name, env!("CARGO_BIN_EXE_jobpack"), &args)
    }

    /// The address to listen on follows the arguments.
    fn start(&self, name: &str, program: impl AsRef<OsStr>, args: &[&str]) -> Result<Server> {
        let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
        let log = self.folder.path().join(format!("{name}.log"));
        let mut command = Command::new("taskset");
        command.args(["-c", &self.server_core]).arg(program).args(args).arg(address.to_string());
        command.current_dir(self.folder.path()).stdin(Stdio::null()).stderr(File::create(&log)?);
        let process = Process(command.spawn()?);
        let endpoint = Endpoint {
            name: name.to_owned(),
            url: format!("https://{address}/mutate").parse()?,
            process: process.0.id(),
            trusted_pem: self.certificate_pem.clone(),
        };
        for _ in 0..200 {
            if TcpStream::connect(address).is_ok() {
                return Ok(Server { endpoint, _process: process });
            }
            std::thread::sleep(Duration::from_millis(50));
        }
        bail!("{name} did not start: {}", fs::read_to_string(log)?)
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        if let Err(error) = move_self_to(&self.all_cores) {
            eprintln!("later parts will run on one core: {error:#}");
        }
    }
}
