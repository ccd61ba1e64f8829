//! `jobpack serve` under HTTPS load, beside a handler that does nothing on the same stack, the API
//! server's own MutatingAdmissionPolicy, and any other webhook. Needs Linux, for `taskset` and `/proc`.

mod client;
mod cold;
mod creation;
mod endpoint;
mod flood;
mod mutations;
mod servers;
mod targets;
mod throughput;

#[path = "../../tests/it"]
#[allow(dead_code, unused_imports, clippy::unwrap_used)]
mod it {
    pub mod support;
}
#[path = "../process/mod.rs"]
mod process;
#[path = "../statistics/mod.rs"]
mod statistics;
#[path = "../workload/mod.rs"]
mod workload;

use anyhow::{Result, ensure};
use clap::{Parser, ValueEnum};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use self::endpoint::Endpoint;
use self::it::support;
use self::targets::Targets;

/// The same as jobpack's own.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
struct Args {
    /// [default: all]
    parts: Vec<Part>,
    /// Another webhook, which makes the mutations in benches/load/policies; repeatable
    #[arg(long = "peer", value_name = "NAME,URL,PID,CA_FILE")]
    peers: Vec<Endpoint>,
    /// Passed by cargo
    #[arg(long = "bench", hide = true)]
    _bench: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Part {
    Throughput,
    Cold,
    Flood,
    Creation,
}

fn main() -> Result<()> {
    if let Some(ended) = servers::be_do_nothing_server_if_asked() {
        return ended;
    }
    let Args { parts, peers, .. } = Args::parse();
    let files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files })?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let mut targets = Targets::default();
    for part in
        Part::value_variants().iter().filter(|part| parts.is_empty() || parts.contains(part))
    {
        println!("\n{part:?}");
        match part {
            Part::Throughput => runtime.block_on(throughput::run(&peers, &mut targets))?,
            Part::Cold => runtime.block_on(cold::run(&mut targets))?,
            Part::Flood => runtime.block_on(flood::run(&mut targets))?,
            Part::Creation => creation::run(&peers, &mut targets)?,
        }
    }
    ensure!(targets.missed.is_empty(), "missed: {}", targets.missed.join("; "));
    Ok(())
}
