//! `jobpack serve` under HTTPS load, beside a handler that does nothing on the same stack.
//!
//! Both servers share one core and the load generator has another. They take turns, so that a noisy
//! machine slows both alike. Needs Linux, for `taskset` and `/proc`, and `ulimit -n 2048`.

mod client;
mod flood;
#[path = "../process/mod.rs"]
mod process;
mod servers;
#[path = "../workload/mod.rs"]
mod workload;

use std::time::Duration;

use anyhow::{Result, ensure};

use self::client::Load;
use self::servers::{Bench, Server};

const CONNECTIONS: usize = 32;
/// Many short turns, because a shared machine's speed changes from second to second.
const ROUNDS: usize = 41;
const TURN: Duration = Duration::from_millis(400);
const MIN_THROUGHPUT_RATIO: f64 = 0.5;
const MAX_RESIDENT_MIB: f64 = 25.0;
/// Half of the chart's memory limit.
const MAX_FLOODED_MIB: f64 = 192.0;

struct Turn {
    per_second: f64,
    per_cpu_second: f64,
}

/// The same as jobpack's own.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> Result<()> {
    if let Some(ended) = servers::be_do_nothing_server_if_asked() {
        return ended;
    }
    let bench = Bench::prepare()?;
    let servers = [bench.start_do_nothing()?, bench.start_jobpack()?];
    let review = workload::review()?;
    let load = Load::new(&bench.certificate_pem, &review)?;
    workload::ensure_every_action_ran(&load.ask_once(servers[1].address)?)?;

    let turn = |server: &Server| -> Result<Turn> {
        let cpu_before = server.process.cpu_time()?;
        let (answers, elapsed) = load.run(server.address, CONNECTIONS, TURN)?;
        let per = |time: Duration| answers as f64 / time.as_secs_f64();
        Ok(Turn {
            per_second: per(elapsed),
            per_cpu_second: per(server.process.cpu_time()? - cpu_before),
        })
    };
    let round = || Ok([turn(&servers[0])?, turn(&servers[1])?]);
    let _warm_up = round()?;
    let rounds: Vec<_> = (0..ROUNDS).map(|_| round()).collect::<Result<_>>()?;
    let median = |figure: &dyn Fn(&[Turn; 2]) -> f64| {
        let mut figures: Vec<_> = rounds.iter().map(figure).collect();
        figures.sort_by(f64::total_cmp);
        figures[ROUNDS / 2]
    };

    println!(
        "{} byte review, {} rows, {CONNECTIONS} HTTP/1.1 connections, medians of {ROUNDS} rounds\n",
        review.len(),
        workload::ROWS
    );
    println!("{:12}{:>12}{:>18}{:>16}", "", "reviews/s", "per CPU-second", "peak resident");
    for (index, name) in ["do nothing", "jobpack"].into_iter().enumerate() {
        let (rate, cpu_rate) =
            (median(&|r| r[index].per_second), median(&|r| r[index].per_cpu_second));
        println!(
            "{name:12}{rate:12.0}{cpu_rate:18.0}{:12.1} MiB",
            servers[index].process.peak_resident_mib()?
        );
    }
    // If the generator cannot keep the idle server busy, only the second ratio is a fair one.
    let ratio = median(&|[idle, jobpack]| jobpack.per_second / idle.per_second);
    let cpu_ratio = median(&|[idle, jobpack]| jobpack.per_cpu_second / idle.per_cpu_second);
    println!("{:12}{ratio:12.2}{cpu_ratio:18.2}", "ratio");

    let resident = servers[1].process.peak_resident_mib()?;
    workload::ensure_every_action_ran(&flood::ask_during_flood(&load, servers[1].address)?)?;
    let flooded = servers[1].process.peak_resident_mib()?;
    println!("\namong stalled clients: {flooded:.1} MiB, {:.1} times as much", flooded / resident);

    ensure!(flooded <= MAX_FLOODED_MIB, "stalled clients took memory past {MAX_FLOODED_MIB} MiB");
    ensure!(
        ratio >= MIN_THROUGHPUT_RATIO,
        "throughput is under {MIN_THROUGHPUT_RATIO} of the do-nothing handler's"
    );
    ensure!(resident <= MAX_RESIDENT_MIB, "resident memory is over {MAX_RESIDENT_MIB} MiB");
    Ok(())
}
