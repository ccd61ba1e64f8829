//! Gets a question answered, by waiting or by asking it in smaller parts.
//!
//! A query that is too large is halved in time, down to a minute, and then by its list of pods. The queries that
//! find the pods have no such list, so the server must allow the series that all pods have in a minute.

use std::time::Duration;

use anyhow::{Result, bail};

use super::answer::{Failure, Remedy, Series};
use super::client::Client;
use super::promql::{Matcher, Query, Window};
use crate::usage::measure::PodName;

const SHORTEST_PART_SECONDS: i64 = 60;
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// Hears how the read is going.
pub trait Observer {
    /// All history up to this Unix time has been read.
    fn reached(&self, time: i64);
    fn retrying(&self, problem: &str, pause: Duration);
}

pub struct Server<'a> {
    pub client: &'a Client,
    pub matchers: &'a [Matcher],
    pub retries: u32,
    pub observer: &'a dyn Observer,
}

impl Server<'_> {
    /// A series may come in several pieces, which are in order of time.
    pub(super) async fn ask(
        &self,
        query_kind: Query,
        pods: &[PodName],
        window: Window,
    ) -> Result<Vec<Series>> {
        let (mut found, mut start, mut length) = (Vec::new(), window.start, window.seconds());
        let mut retries = 0;
        while start < window.end {
            let part = Window { start, end: window.end.min(start + length) };
            let query = query_kind.promql(self.matchers, pods, part);
            let Failure { problem, remedy } = match self.client.query(&query, part.end).await {
                Ok(series) => {
                    found.extend(series);
                    (start, retries) = (part.end, 0);
                    continue;
                }
                Err(failure) => failure,
            };
            let can_shrink = part.seconds() > SHORTEST_PART_SECONDS;
            if matches!(remedy, Remedy::Shrink | Remedy::ShrinkAndWait) && can_shrink {
                length = (part.seconds() + 1) / 2;
            }
            let failed = format!(
                "cannot read {} from {}: {problem}",
                query_kind.metric(),
                self.client.shown_url()
            );
            let asked_pause = match remedy {
                Remedy::Shrink if can_shrink => continue,
                // The limit is then on the number of series, or on the query's length.
                Remedy::Shrink if pods.len() > 1 => {
                    for half in pods.chunks(pods.len().div_ceil(2)) {
                        found.extend(
                            Box::pin(self.ask(query_kind, half, Window { start, ..window }))
                                .await?,
                        );
                    }
                    break;
                }
                Remedy::Shrink => bail!(
                    "{failed}; even a minute is too much, so narrow --selector or raise the server's limit"
                ),
                Remedy::None => bail!(failed),
                _ if retries == self.retries => {
                    bail!("{failed}; gave up after --retries {retries}")
                }
                Remedy::Wait(asked) => asked,
                Remedy::ShrinkAndWait => Duration::ZERO,
            };
            let backed_off = FIRST_PAUSE.saturating_mul(2_u32.saturating_pow(retries));
            let pause = backed_off.max(asked_pause).min(LONGEST_PAUSE);
            self.observer.retrying(&problem, pause);
            tokio::time::sleep(pause).await;
            retries += 1;
        }
        Ok(found)
    }
}
