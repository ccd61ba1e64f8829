//! How the controller may resize a pod, by what the webhook has written on it.

use serde_json::{Value, json};

use crate::k8s::names;
use crate::k8s::quantity::{MEMORY, Quantity, Resource};
use crate::k8s::resizable::{Bound, Resizable};
use crate::k8s::resources::Resources;
use crate::k8s::summary::PodSummary;
use crate::usage::evidence::raised_memory;

/// Its name is a metric label.
#[derive(Clone, Debug, PartialEq, strum::IntoStaticStr, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Resize {
    /// Each request that was raised goes back to the pod's own.
    TakeBack,
    /// A memory request that was lowered goes back to the pod's own.
    RestoreMemory,
    /// For the container that was killed at this limit.
    RaiseLimit(Box<str>, Quantity),
}

#[derive(Clone, Debug)]
pub struct Resizing {
    pub name: Box<str>,
    /// The whole pod's, once every raise is taken back.
    pub least_requests: Resources,
    /// By resource, by how much the whole pod was lowered.
    pub lowered_by: [Quantity; 2],
    containers: Box<[Container]>,
    /// The sum of [`Sizes`] over all containers.
    total: Sizes,
}

/// The requests of CPU and memory, and then the limits.
type Sizes = [Quantity; 4];
const MEMORY_REQUEST: usize = 1;
const MEMORY_LIMIT: usize = 3;

#[derive(Clone, Debug)]
struct Container {
    name: Box<str>,
    is_sidecar: bool,
    sizes: Sizes,
    own_requests: [Option<Quantity>; 2],
    highest_limit: Option<Quantity>,
}

/// One write to `pods/resize`.
#[derive(Debug)]
pub struct ResizePatch {
    pub spec: Value,
    /// In words.
    pub changes: String,
    total: Sizes,
}

fn sizes_of(container: &crate::k8s::summary::Container) -> Sizes {
    let [[a, b], [c, d]] =
        [&container.resources.requests, &container.resources.limits].map(Resources::amounts);
    [a, b, c, d]
}

fn total_of(pod: &PodSummary) -> Sizes {
    let all = || pod.spec.init_containers.iter().chain(&pod.spec.containers).map(sizes_of);
    std::array::from_fn(|index| all().map(|sizes| sizes[index]).sum())
}

impl Resizing {
    pub fn of(pod: &PodSummary, requests: &Resources) -> Option<Self> {
        let allowed = Resizable::read(pod.annotation(names::RESIZABLE)?);
        let containers = pod.lasting_containers().map(|it| Container {
            name: it.name.as_str().into(),
            is_sidecar: !pod.spec.containers.iter().any(|main| main.name == it.name),
            sizes: sizes_of(it),
            own_requests: Resource::ALL
                .map(|resource| allowed.get(&it.name, Bound::OwnRequest(resource))),
            highest_limit: allowed.get(&it.name, Bound::MemoryLimit),
        });
        let containers = Box::<[_]>::from_iter(containers);
        let with_own = |choose: fn(Quantity, Quantity) -> Quantity| {
            pod.requests_with(|name, resource| {
                let container = containers.iter().find(|it| *it.name == *name)?;
                Some(choose(
                    container.own_requests[resource as usize]?,
                    container.sizes[resource as usize],
                ))
            })
        };
        let (least_requests, mut lowered_by) = (with_own(Ord::min), with_own(Ord::max));
        lowered_by.subtract(requests);
        let name = pod.metadata.name.as_str().into();
        Some(Self {
            name,
            least_requests,
            lowered_by: lowered_by.amounts(),
            containers,
            total: total_of(pod),
        })
    }

    fn resized(&self, container: &Container, resize: &Resize) -> Sizes {
        let mut sizes = container.sizes;
        match resize {
            Resize::TakeBack => {
                let requests = sizes.iter_mut().zip(container.own_requests);
                requests.for_each(|(size, own)| *size = own.map_or(*size, |own| own.min(*size)));
                // The API server refuses to change its QoS class.
                if self.is_guaranteed() {
                    sizes[MEMORY_LIMIT] = sizes[MEMORY_REQUEST];
                }
            }
            Resize::RestoreMemory => {
                let own = container.own_requests[MEMORY_REQUEST].unwrap_or_default();
                sizes[MEMORY_REQUEST] = sizes[MEMORY_REQUEST].max(own);
            }
            Resize::RaiseLimit(name, killed_at) => {
                // Some frameworks name the only container after its pod.
                let is_meant = container.name == *name
                    || self.containers.iter().all(|it| {
                        it.name != *name
                            && (it.highest_limit.is_none() || it.name == container.name)
                    });
                let present = [sizes[MEMORY_REQUEST], sizes[MEMORY_LIMIT]];
                let most = container
                    .highest_limit
                    .filter(|_| is_meant && present[MEMORY] > Quantity::ZERO);
                let raised = most.and_then(|most| raised_memory(present, *killed_at, most));
                [sizes[MEMORY_REQUEST], sizes[MEMORY_LIMIT]] = raised.unwrap_or(present);
            }
        }
        sizes
    }

    fn is_guaranteed(&self) -> bool {
        self.containers
            .iter()
            .all(|it| it.sizes[..2] == it.sizes[2..] && !it.sizes.contains(&Quantity::ZERO))
    }

    pub fn may_raise_a_limit(&self) -> bool {
        self.containers.iter().any(|it| it.highest_limit.is_some())
    }

    pub fn is_changed_by(&self, resize: &Resize) -> bool {
        self.containers.iter().any(|it| self.resized(it, resize) != it.sizes)
    }

    pub fn patch(&self, resize: &Resize) -> ResizePatch {
        let (mut lists, mut changes, mut total) =
            ([Vec::new(), Vec::new()], Vec::new(), self.total);
        for container in &self.containers {
            let (mut entry, sizes) =
                (json!({"name": container.name}), self.resized(container, resize));
            for (index, (from, to)) in
                container.sizes.into_iter().zip(sizes).enumerate().filter(|(_, (a, b))| a != b)
            {
                let (side, resource) = (["request", "limit"][index / 2], Resource::ALL[index % 2]);
                total[index] = (total[index] + to).saturating_sub(from);
                let [from, to] = [from, to].map(|it| resource.format(it));
                changes.push(format!(
                    "the {resource} {side} of {} from {from} to {to}",
                    container.name
                ));
                entry["resources"][format!("{side}s")][resource.name()] = to.into();
            }
            lists[usize::from(container.is_sidecar)].push(entry);
        }
        let lists = ["containers", "initContainers"]
            .into_iter()
            .zip(lists)
            .filter(|(_, list)| !list.is_empty());
        ResizePatch { spec: Value::from_iter(lists), changes: changes.join(" and "), total }
    }
}

impl Resize {
    pub fn reason(&self) -> &'static str {
        match self {
            Self::TakeBack => "its own raise must keep no pod from a node",
            Self::RestoreMemory | Self::RaiseLimit(..) => {
                "a run of this workload ran out of memory"
            }
        }
    }
}

impl ResizePatch {
    /// A LimitRange applies its defaults to a resize, and could give the pod a limit that kills it.
    pub fn is_all_that_changed(&self, resized: &PodSummary) -> bool {
        total_of(resized) == self.total
    }
}
