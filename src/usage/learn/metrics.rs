//! The objects of `metrics.k8s.io`.

use std::time::Duration;

use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use crate::k8s::quantity::Resource;
use crate::k8s::resources::Resources;

/// Without the items that cannot be read. metrics-server lists a pod with no time and no containers when
/// its counters have gone backwards.
pub struct MetricsList<T>(pub Vec<T>);

impl<'de, T: DeserializeOwned> Deserialize<'de> for MetricsList<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct List<'a> {
            #[serde(borrow)]
            items: Option<Vec<&'a RawValue>>,
        }
        let items = List::deserialize(deserializer)?.items.into_iter().flatten();
        Ok(Self(items.filter_map(|item| serde_json::from_str(item.get()).ok()).collect()))
    }
}

#[derive(Deserialize)]
pub struct PodMetrics {
    pub metadata: Name,
    /// The end of the window.
    pub timestamp: Timestamp,
    /// Over which CPU is averaged.
    #[serde(deserialize_with = "go_duration")]
    pub window: Duration,
    #[serde(default)]
    pub containers: Vec<ContainerMetrics>,
}

#[derive(Deserialize)]
pub struct ContainerMetrics {
    pub name: Box<str>,
    pub usage: Resources,
}

#[derive(Deserialize)]
pub struct NodeMetrics {
    pub metadata: Name,
    pub usage: Resources,
}

#[derive(Deserialize)]
pub struct Name {
    #[serde(default)]
    pub namespace: Box<str>,
    pub name: Box<str>,
}

impl PodMetrics {
    /// By resource, in cores and bytes.
    pub fn used(&self) -> [f64; 2] {
        Resource::ALL
            .map(|resource| self.containers.iter().map(|it| it.usage.get(resource).units()).sum())
    }
}

fn go_duration<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    kube::core::Duration::deserialize(deserializer).map(Duration::from)
}
