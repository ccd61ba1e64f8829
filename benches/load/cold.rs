//! A server that has only just started meets a burst: the API server opens a connection for each
//! review that is in flight.

use std::time::Instant;

use anyhow::Result;
use futures_util::future::join_all;

use crate::client::Client;
use crate::servers::Stage;
use crate::statistics::quantile;
use crate::targets::Targets;
use crate::{mutations, workload};

const CONNECTIONS: usize = 1000;
const ROUNDS: usize = 5;
/// The shipped registration's.
const WEBHOOK_TIMEOUT_SECONDS: f64 = 2.0;

pub async fn run(targets: &mut Targets) -> Result<()> {
    let (stage, reviews) = (Stage::new()?, mutations::reviews()?);
    let (mut waits, mut failures) = (Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        let server = stage.jobpack("jobpack", mutations::POLICIES, &workload::table(100)?)?;
        let client = Client::untried(&server.endpoint, &reviews, mutations::ensure_made)?;
        let started = Instant::now();
        // Answers are checked afterwards, since that takes the generator longer than a review does.
        let ask = async |nth| {
            let mut connection = client.connect().await?;
            client.send(&mut connection, nth).await?;
            anyhow::Ok((nth, connection, started.elapsed()))
        };
        for outcome in join_all((0..CONNECTIONS).map(ask)).await {
            match outcome
                .and_then(|(nth, connection, wait)| client.check(&connection, nth).map(|()| wait))
            {
                Ok(wait) => waits.push(wait.as_secs_f64()),
                Err(error) => failures.push(error),
            }
        }
    }
    let [median, longest] = [0.5, 1.0].map(|share| quantile(waits.clone(), share));
    println!(
        "{ROUNDS} bursts of {CONNECTIONS} connections: answered after {median:.2} s in the median, {longest:.2} s at most"
    );
    if let Some(first) = failures.first() {
        println!("the first failure: {first:#}");
    }
    targets.at_most("connections that failed", failures.len() as f64, 0.0);
    targets.at_most("the longest wait against the timeout", longest / WEBHOOK_TIMEOUT_SECONDS, 0.5);
    Ok(())
}
