//! How a pod is paced. The webhook writes this on the pod, so that whoever releases it needs no policy.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::k8s::duration;

/// Stored as JSON in the annotation `jobpack.dev/pace`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PaceSettings {
    /// The limit on the pods between release and running on one node.
    pub max_starting_per_node: u32,
    /// After this a pod is due, whatever the nodes are doing.
    pub max_wait_seconds: u32,
    /// For this long it may wait for room on the nodes that are there anyway.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub start_within_seconds: Option<u32>,
}

impl Default for PaceSettings {
    fn default() -> Self {
        Self { max_starting_per_node: 8, max_wait_seconds: 600, start_within_seconds: None }
    }
}

impl PaceSettings {
    pub const LONGEST_WAIT_SECONDS: u32 = 24 * 3600;

    /// Anyone may have edited the annotation, and no edit may hold a pod for ever.
    pub fn read(annotation: &str) -> Option<Self> {
        serde_json::from_str(annotation).ok().filter(|read: &Self| {
            let longest = read.max_wait_seconds.max(read.start_within_seconds.unwrap_or_default());
            read.max_starting_per_node > 0 && longest <= Self::LONGEST_WAIT_SECONDS
        })
    }

    pub fn annotation(self) -> String {
        serde_json::to_string(&self).expect("numbers always serialise")
    }

    pub fn max_wait(self) -> Duration {
        Duration::from_secs(self.max_wait_seconds.into())
    }

    pub fn start_within(self) -> Duration {
        Duration::from_secs(self.start_within_seconds.unwrap_or_default().into())
    }

    pub fn longest_wait(self) -> Duration {
        self.max_wait().max(self.start_within())
    }

    /// With the window that this text gives, where `0` is none. The error is a cure.
    pub fn starting_within(self, window: &str) -> Result<Self, &'static str> {
        let seconds = u32::try_from(duration::parse(window.trim())?.as_secs()).ok();
        let seconds = seconds.filter(|it| *it <= Self::LONGEST_WAIT_SECONDS);
        let seconds = seconds.ok_or("use at most 24h, such as `30m`")?;
        Ok(Self { start_within_seconds: (seconds > 0).then_some(seconds), ..self })
    }

    /// The end of a window that is kept for a new node to arrive in, and for the pod to start there.
    pub fn node_lead_time(self) -> Duration {
        self.max_wait() / 2
    }
}

impl fmt::Display for PaceSettings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let wait = jiff::SignedDuration::from_secs(self.max_wait_seconds.into());
        write!(f, "{} starts a node, a wait of at most {wait:#}", self.max_starting_per_node)?;
        match self.start_within_seconds {
            Some(_) => write!(f, ", or {} to save nodes", duration::format(self.start_within())),
            None => Ok(()),
        }
    }
}

#[test]
fn the_stored_form_is_read_and_one_that_would_strand_a_pod_is_not() {
    let stored = r#"{"maxStartingPerNode":8,"maxWaitSeconds":600}"#;
    assert_eq!(PaceSettings::default().annotation(), stored);
    assert_eq!(PaceSettings::read(stored), Some(PaceSettings::default()));
    let endless = stored.replace('}', r#","startWithinSeconds":86401}"#);
    for bad in [&stored.replace('8', "0"), &stored.replace("600", "86401"), &endless, "true", ""] {
        assert_eq!(PaceSettings::read(bad), None, "{bad}");
    }
}
