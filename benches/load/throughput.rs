//! Reviews a second, and what they cost. Contenders take turns, so that a noisy machine slows all alike.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, ensure};

use crate::client::{Check, Client};
use crate::endpoint::Endpoint;
use crate::servers::{Stage, allowed_cores};
use crate::statistics::quantile;
use crate::targets::Targets;
use crate::{mutations, process, workload};

const CONNECTIONS: usize = 32;
/// Many short turns, because a shared machine's speed changes from second to second.
const ROUNDS: usize = 41;
const TURN: Duration = Duration::from_millis(400);
/// Lets a contender collect its garbage before the next one is timed.
const REST: Duration = Duration::from_millis(50);

// Each bound leaves a tenth to a fifth beyond the worst run, for noise.
const MAX_RESIDENT_MIB: f64 = 30.0;
const MAX_MEMORY_OF_A_PEER: f64 = 0.18;

const IDLE: usize = 0;
const JOBPACK: usize = 1;
const AT_SCALE: usize = 2;
const EVERY_ACTION: usize = 3;

struct Turn {
    per_second: f64,
    per_cpu_second: f64,
}

/// Each contender's turn in each round.
struct Rounds(Vec<Vec<Turn>>);

impl Rounds {
    fn median(&self, figure: impl Fn(&[Turn]) -> f64) -> f64 {
        quantile(self.0.iter().map(|round| figure(round)).collect(), 0.5)
    }

    fn throughput_ratio(&self, of: usize, to: usize) -> f64 {
        self.median(|round| round[of].per_second / round[to].per_second)
    }
}

async fn turn(endpoint: &Endpoint, client: &Client) -> Result<Turn> {
    let connections = client.open(CONNECTIONS).await?;
    let cpu_before = process::cpu_time(endpoint.process)?;
    let (answers, elapsed) = client.run(connections, TURN).await?;
    let cpu_time = process::cpu_time(endpoint.process)? - cpu_before;
    ensure!(
        !cpu_time.is_zero(),
        "process {} did none of {}'s work",
        endpoint.process,
        endpoint.name
    );
    tokio::time::sleep(REST).await;
    let per = |time: Duration| answers as f64 / time.as_secs_f64();
    Ok(Turn { per_second: per(elapsed), per_cpu_second: per(cpu_time) })
}

pub async fn run(peers: &[Endpoint], targets: &mut Targets) -> Result<()> {
    let stage = Stage::new()?;
    let (at_scale, every_action) = (mutations::policies_among(1000)?, workload::POLICY);
    let own: [(_, Check); 4] = [
        (stage.do_nothing()?, |_, _| Ok(())),
        (
            stage.jobpack("jobpack", mutations::POLICIES, &workload::table(100)?)?,
            mutations::ensure_made,
        ),
        (
            stage.jobpack("jobpack at scale", &at_scale, &workload::table(100_000)?)?,
            mutations::ensure_made,
        ),
        (
            stage.jobpack(
                "jobpack, every action",
                every_action,
                &workload::table(workload::ROWS)?,
            )?,
            |_, answer| workload::ensure_every_action_ran(answer),
        ),
    ];
    for peer in peers {
        let (name, core) = (&peer.name, &stage.server_core);
        ensure!(
            allowed_cores(peer.process)? == *core,
            "start {name} under `taskset -c {core}`, as the others are"
        );
    }
    let reviews = mutations::reviews()?;
    let mut contenders = Vec::new();
    let all = own.iter().map(|(server, check)| (&server.endpoint, *check));
    for (endpoint, check) in
        all.chain(peers.iter().map(|peer| (peer, mutations::ensure_made as Check)))
    {
        contenders.push((endpoint, Client::new(endpoint, &reviews, check).await?));
    }

    let mut rounds = Rounds(Vec::new());
    let (mut order, mut random) =
        (Vec::from_iter(0..contenders.len()), fastrand::Rng::with_seed(1));
    for _ in 0..=ROUNDS {
        // Nobody is always the one who comes after the heaviest.
        random.shuffle(&mut order);
        let mut round = BTreeMap::new();
        for &index in &order {
            let (endpoint, client) = &contenders[index];
            round.insert(index, turn(endpoint, client).await?);
        }
        rounds.0.push(round.into_values().collect());
    }
    let _warm_up = rounds.0.remove(0);

    println!(
        "{} reviews in turn, {CONNECTIONS} HTTP/1.1 connections, medians of {ROUNDS} rounds",
        reviews.len()
    );
    println!(
        "{:24}{:>12}{:>18}{:>16}{:>16}",
        "", "reviews/s", "per CPU-second", "peak resident", "heap and stack"
    );
    let mut resident = Vec::new();
    for (index, (Endpoint { name, process, .. }, _)) in contenders.iter().enumerate() {
        let rate = rounds.median(|round| round[index].per_second);
        let cpu_rate = rounds.median(|round| round[index].per_cpu_second);
        resident.push(process::peak_resident_mib(*process)?);
        let private = process::mib(*process, "RssAnon")?;
        println!(
            "{name:24}{rate:12.0}{cpu_rate:18.0}{:12.1} MiB{private:12.1} MiB",
            resident[index]
        );
    }

    println!("throughput against doing nothing: {:.2}", rounds.throughput_ratio(JOBPACK, IDLE));
    targets.at_least(
        "1,000 policies and 100,000 rows against 3 and 100",
        rounds.throughput_ratio(AT_SCALE, JOBPACK),
        0.8,
    );
    targets.at_most("resident MiB with every action", resident[EVERY_ACTION], MAX_RESIDENT_MIB);
    for (index, Endpoint { name, .. }) in (own.len()..).zip(peers) {
        let cheaper =
            rounds.median(|round| round[JOBPACK].per_cpu_second / round[index].per_cpu_second);
        targets.at_least(&format!("reviews per CPU-second against {name}"), cheaper, 200.0);
        let memory = resident[JOBPACK] / resident[index];
        targets.at_most(&format!("resident memory against {name}"), memory, MAX_MEMORY_OF_A_PEER);
    }
    Ok(())
}
