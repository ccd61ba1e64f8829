//! A container that was killed for the memory that it used.

use super::quantity::{Quantity, Resource};
use super::summary::{Container, PodSummary};

/// It was still growing, so it is taken to need this many times what it had.
pub const GROWTH: f64 = 1.5;

#[derive(Clone, Debug, PartialEq)]
pub struct MemoryKill {
    pub container: Box<str>,
    /// Tells the kills of a container that restarts apart.
    pub attempt: i32,
    /// If the kernel killed it, and it has one. Otherwise its node ran out of memory.
    pub limit: Option<Quantity>,
    /// The most that it is known to have had.
    pub had: Quantity,
}

impl MemoryKill {
    /// The latest of the first container that has had one.
    pub fn of(pod: &PodSummary) -> Option<Self> {
        let mut containers = pod.lasting_containers();
        containers.clone().find_map(|it| Self::by_the_kernel(pod, it)).or_else(|| {
            let message = Some(&pod.status.message).filter(|_| pod.status.reason == "Evicted")?;
            message.contains("low on resource: memory").then_some(())?;
            let used = |container: &Container| {
                let (_, rest) =
                    message.split_once(&format!("Container {} was using ", container.name))?;
                rest.split(',').next()?.parse::<Quantity>().ok()
            };
            let container = containers.clone().find(|it| used(it).is_some());
            let container = container.or_else(|| containers.find(|it| !it.is_sidecar()))?;
            let had = container
                .resources
                .requests
                .get(Resource::Memory)
                .max(used(container).unwrap_or_default());
            Some(Self { container: container.name.as_str().into(), attempt: -1, limit: None, had })
        })
    }

    fn by_the_kernel(pod: &PodSummary, container: &Container) -> Option<Self> {
        let status = pod.status_of(&container.name)?;
        let is_running = status.state.as_ref().is_some_and(|it| it.running.is_some());
        let end = [&status.state, &status.last_state]
            .into_iter()
            .flatten()
            .find_map(|it| it.terminated.as_ref())?;
        (end.reason.as_deref() == Some("OOMKilled")).then_some(())?;
        // The kubelet may not have applied a resize yet.
        let in_force = status
            .resources
            .as_ref()
            .and_then(|it| it.limits.as_ref()?.get("memory")?.0.parse().ok());
        let limit = in_force.unwrap_or(container.resources.limits.get(Resource::Memory));
        Some(Self {
            container: container.name.as_str().into(),
            attempt: status.restart_count - i32::from(is_running),
            limit: Some(limit).filter(|it| *it > Quantity::ZERO),
            had: limit.max(container.resources.requests.get(Resource::Memory)),
        })
    }

    /// Whether this is another kill than the one that the pod showed before.
    pub fn follows(&self, earlier: Option<&Self>) -> bool {
        earlier.is_none_or(|it| (&it.container, it.attempt) != (&self.container, self.attempt))
    }

    /// In bytes. `peak` is the most that its samples showed.
    pub fn need(&self, peak: f64) -> f64 {
        self.had.units().max(peak) * GROWTH
    }
}

#[test]
fn a_kill_is_told_from_other_failures_and_from_the_kill_before() {
    let kill = |status: &str| {
        let pod = format!(
            "{{spec: {{containers: [{{name: app, resources: {{requests: {{memory: 1Gi}}, limits: {{memory: 2Gi}}}}}}]}}, status: {{{status}}}}}"
        );
        let json: serde_json::Value = serde_saphyr::from_str(&pod).unwrap();
        MemoryKill::of(&super::object::from_json(&json.to_string()).unwrap())
    };
    let of_app = |fields: &str| kill(&format!("containerStatuses: [{{name: app, {fields}}}]"));
    let killed = "{terminated: {exitCode: 137, reason: OOMKilled}}";
    let first = of_app(&format!("state: {killed}")).unwrap();
    assert_eq!(first.limit, "2Gi".parse().ok());
    for (state, restarts, is_new) in
        [("waiting", 0, false), ("running", 1, false), ("waiting", 1, true)]
    {
        let later = of_app(&format!(
            "restartCount: {restarts}, state: {{{state}: {{}}}}, lastState: {killed}"
        ));
        assert_eq!(later.unwrap().follows(Some(&first)), is_new, "{state} {restarts}");
    }
    assert_eq!(of_app("state: {terminated: {exitCode: 137, reason: Error}}"), None);

    let evicted = "reason: Evicted, message: 'The node was low on resource: memory. Container app was using 1572864Ki, request is 1Gi'";
    assert_eq!(kill(evicted).map(|it| (it.limit, it.had)), Some((None, "1.5Gi".parse().unwrap())));
    assert_eq!(kill(&evicted.replace(": memory", ": ephemeral-storage")), None);
}
