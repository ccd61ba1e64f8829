//! Clients that make the server hold as much as they can: each sends all of a review but its last byte.

use std::net::SocketAddr;

use anyhow::Result;
use futures_util::future::join_all;
use tokio::io::AsyncWriteExt;

use crate::client::{Load, request_head};

/// How many clients, and the size of their reviews. Each group alone fills its share of the budget,
/// and the last is more than the cap on connections.
const WAVES: [(usize, usize); 3] = [(40, 7 << 20), (100, 1 << 20), (1500, 32 << 10)];

/// Returns the answer to an ordinary review that is sent in the midst of them.
pub fn ask_during_flood(load: &Load, address: SocketAddr) -> Result<Vec<u8>> {
    load.runtime.block_on(async {
        let mut stalled = Vec::new();
        for (clients, bytes) in WAVES {
            let request = request_head(bytes) + &" ".repeat(bytes - 1);
            let mut wave = Vec::new();
            for _ in 0..clients {
                wave.push(load.connect(address).await?.stream);
            }
            // Writing fails for those that are turned away.
            join_all(wave.iter_mut().map(async |stream| {
                stream.write_all(request.as_bytes()).await?;
                stream.flush().await
            }))
            .await;
            stalled.append(&mut wave);
        }
        Ok(load.connect(address).await?.ask().await?.to_vec())
    })
}
