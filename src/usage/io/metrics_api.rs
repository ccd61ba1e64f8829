//! Lists the objects of `metrics.k8s.io`.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::APIGroup;
use kube::Client;
use kube::api::GetParams;
use kube::core::Request;
use serde::de::DeserializeOwned;

use crate::runtime::api::{CallError, call};
use crate::usage::learn::{MetricsList, NodeMetrics, PodMetrics};

const GROUP: &str = "metrics.k8s.io";

pub struct MetricsApi<'a> {
    client: &'a Client,
    path: String,
}

impl<'a> MetricsApi<'a> {
    /// `v1` and `v1beta1` are alike, and a cluster may serve either.
    pub async fn discover(client: &'a Client) -> Result<Self, CallError> {
        let group: APIGroup = get(client, "/apis", GROUP).await?;
        let version = group.preferred_version.map(|it| it.version).unwrap_or_default();
        Ok(Self { client, path: format!("/apis/{GROUP}/{version}") })
    }

    pub async fn pods(&self) -> Result<Vec<PodMetrics>, CallError> {
        get(self.client, &self.path, "pods").await.map(|MetricsList(items)| items)
    }

    pub async fn nodes(&self) -> Result<Vec<NodeMetrics>, CallError> {
        get(self.client, &self.path, "nodes").await.map(|MetricsList(items)| items)
    }
}

async fn get<T: DeserializeOwned>(client: &Client, path: &str, name: &str) -> Result<T, CallError> {
    let request = Request::new(path).get(name, &GetParams::default());
    call(async { client.request(request.map_err(kube::Error::BuildRequest)?).await }).await
}
