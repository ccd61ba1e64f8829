//! The containers that a framework or an injector puts beside the job's own.

use super::framework::Helpers;
use super::frameworks::argo;
use super::recognition::Recognition;
use crate::k8s::pod::Pod;

impl Recognition {
    /// Whether someone other than the job's author put this container in the pod.
    pub fn is_helper(self, pod: &Pod<'_>, container: &str) -> bool {
        let helpers = self.framework.map(|it| &it.helpers);
        let is_added =
            |name: &str| is_injected(name) || helpers.is_some_and(|it| it.include(pod, name));
        // A job may run one of these programs as its work, and Jenkins' agent builds if it is alone.
        let has_other_work = || pod.spec.containers.iter().any(|it| !is_added(&it.name));
        argo::FRAMEWORK.helpers.include(pod, container)
            || is_added(container) && (matches!(helpers, Some(Helpers::By(_))) || has_other_work())
    }
}

pub fn is_injected(name: &str) -> bool {
    // Consul appends the service's name in a pod that has several.
    name.starts_with("consul-dataplane")
        || name.starts_with("envoy-sidecar")
        || matches!(
            name,
            "istio-proxy"
                | "linkerd-proxy"
                | "linkerd-debug"
                | "kuma-sidecar"
                | "envoy"
                | "daprd"
                | "vault-agent"
                | "otc-container"
                | "cloud-sql-proxy"
                | "cloudsql-proxy"
                | "gke-gcsfuse-sidecar"
        )
}
