//! Clients that make the server hold as much as they can: each sends all of a review but its last byte.

use anyhow::Result;
use futures_util::future::join_all;
use tokio::io::AsyncWriteExt;

use crate::client::Client;
use crate::servers::Stage;
use crate::targets::Targets;
use crate::{mutations, process, workload};

/// How many clients, and the size of their reviews. Each group alone fills its share of the budget,
/// and the last is more than the cap on connections.
const WAVES: [(usize, usize); 3] = [(40, 7 << 20), (100, 1 << 20), (2000, 32 << 10)];
/// Half of the chart's memory limit.
const MAX_FLOODED_MIB: f64 = 192.0;

pub async fn run(targets: &mut Targets) -> Result<()> {
    let stage = Stage::new()?;
    let server =
        stage.jobpack("jobpack", mutations::POLICIES, &workload::table(workload::ROWS)?)?;
    let client =
        Client::new(&server.endpoint, &mutations::reviews()?, mutations::ensure_made).await?;
    let mut stalled = Vec::new();
    for (clients, bytes) in WAVES {
        let request = client.request_head(bytes) + &" ".repeat(bytes - 1);
        let mut wave = client.open(clients).await?;
        // Writing fails for those that are turned away.
        join_all(wave.iter_mut().map(async |connection| {
            connection.stream.write_all(request.as_bytes()).await?;
            connection.stream.flush().await
        }))
        .await;
        stalled.append(&mut wave);
    }
    let mut connection = client.connect().await?;
    client.send(&mut connection, 0).await?;
    client.check(&connection, 0)?;
    println!("a review among {} stalled clients was patched", stalled.len());
    targets.at_most(
        "resident MiB",
        process::peak_resident_mib(server.endpoint.process)?,
        MAX_FLOODED_MIB,
    );
    Ok(())
}
