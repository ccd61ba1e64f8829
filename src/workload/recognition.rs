//! Which framework a pod belongs to, and what follows from that.

use std::borrow::Cow;
use std::fmt;

use super::framework::{Framework, Lifetime};
use super::frameworks::{FRAMEWORKS, OWNERS, job};
use super::metadata::Key::{Annotation, Label};
use super::metadata::PodMetadata;
use super::naming::{self, Names};
use super::retry::RetryKey;
use super::sign::{Sign, any_is_on};
use crate::k8s::object::Metadata;
use crate::k8s::pod::Pod;

/// They keep their pods running, whatever labels those have.
pub const SERVICE_OWNERS: [(&str, &str); 4] = [
    ("apps", "ReplicaSet"),
    ("apps", "StatefulSet"),
    ("apps", "DaemonSet"),
    ("", "ReplicationController"),
];

/// By which coscheduling, Volcano, YuniKorn, Koordinator and Kueue know a gang of any framework.
const POD_GROUPS: [Sign; 8] = [
    Sign::Has(Label("scheduling.x-k8s.io/pod-group")),
    Sign::Has(Label("pod-group.scheduling.sigs.k8s.io/name")),
    Sign::Has(Annotation("scheduling.k8s.io/group-name")),
    Sign::Has(Annotation("scheduling.volcano.sh/group-name")),
    Sign::Has(Annotation("yunikorn.apache.org/task-group-name")),
    Sign::Has(Annotation("gang.scheduling.koordinator.sh/name")),
    Sign::Has(Label("kueue.x-k8s.io/pod-group-name")),
    Sign::Has(Annotation("kueue.x-k8s.io/pod-group-name")),
];

#[derive(Clone, Copy, Default)]
pub struct Recognition {
    pub(super) framework: Option<&'static Framework>,
    /// The Job controller or Argo, if one of them owns the pod.
    owner: Option<&'static Framework>,
}

impl Recognition {
    pub fn of(pod: &dyn PodMetadata) -> Self {
        let owner = OWNERS.into_iter().find(|it| any_is_on(it.signs, pod));
        if owner.is_none() && belongs_to_a_service(pod) {
            return Self::default();
        }
        let framework = FRAMEWORKS.iter().find(|it| any_is_on(it.signs, pod));
        let is_job = |it: &&Framework| owner.is_some() || lifetime_in(it, pod) != Lifetime::Endless;
        Self { framework: framework.filter(is_job), owner }
    }

    /// Whether it takes more than an owner's name to name the pod.
    pub fn is_named_by_labels(self) -> bool {
        self.framework.is_some()
    }

    /// Flyte and Nextflow name a task's container after its pod or its Job, which is of no use to the next run.
    pub fn is_named_for_one_run(self, pod: &dyn PodMetadata, container: &str) -> bool {
        self.is_named_by_labels()
            && (container == pod.pod_name() || pod.owner("batch", "Job") == Some(container))
    }

    /// The framework's names, and then the owner's.
    pub(super) fn names(self, pod: &dyn PodMetadata) -> Names<'_> {
        let mut by_owner = self.owner.map(|it| it.naming.names(pod)).unwrap_or_default();
        let Some(framework) = self.framework else { return by_owner };
        let is_shared = |name: &str| {
            framework.signs.iter().any(|it| matches!(it, Sign::JobPrefix(all) if *all == name))
        };
        let mut names = framework.naming.names(pod);
        by_owner.retain(|name| !is_shared(name) && !names.contains(name));
        names.append(&mut by_owner);
        names
    }

    /// None if the pod lacks its framework's labels, since its owner's name would not do instead.
    pub fn lasting_name(self, pod: &dyn PodMetadata) -> Option<Cow<'_, str>> {
        naming::lasting(self.framework.or(self.owner)?.naming.names(pod))
    }

    pub fn retry_key(self, pod: &Metadata) -> Option<RetryKey> {
        self.framework.iter().chain(&self.owner).find_map(|it| it.retries.key(it.name, pod))
    }

    pub fn lifetime(self, pod: &Pod<'_>) -> Lifetime {
        match (self.owner, self.framework) {
            (Some(_), _) if pod.spec.active_deadline_seconds.is_some() => Lifetime::Finite,
            (Some(owner), _) => lifetime_in(owner, pod),
            (None, Some(framework)) => by_its_spec(lifetime_in(framework, pod), pod),
            (None, None) => Lifetime::Endless,
        }
    }

    /// Of a pod that a policy has called a job.
    pub fn lifetime_as_a_job(self, pod: &Pod<'_>) -> Lifetime {
        match self.lifetime(pod) {
            Lifetime::Endless if !belongs_to_a_service(pod) => by_its_spec(Lifetime::Finite, pod),
            known => known,
        }
    }
}

impl fmt::Debug for Recognition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.framework.iter().chain(&self.owner).map(|it| it.name)).finish()
    }
}

/// Whether it cannot work without other pods that are created with it.
pub fn is_in_a_gang(pod: &dyn PodMetadata, has_subdomain: bool) -> bool {
    // The ranks of an Indexed Job find each other through a headless Service.
    has_subdomain && pod.value(Annotation(job::COMPLETION_INDEX)).is_some()
        || any_is_on(&POD_GROUPS, pod)
        || FRAMEWORKS.iter().any(|it| any_is_on(it.gang, pod))
}

pub fn belongs_to_a_service(pod: &dyn PodMetadata) -> bool {
    SERVICE_OWNERS.iter().any(|(group, kind)| pod.owner(group, kind).is_some())
}

fn lifetime_in(framework: &Framework, pod: &dyn PodMetadata) -> Lifetime {
    let exception = framework.exceptions.iter().find(|(sign, _)| sign.is_on(pod));
    exception.map_or(framework.lifetime, |(_, lifetime)| *lifetime)
}

fn by_its_spec(usual: Lifetime, pod: &Pod<'_>) -> Lifetime {
    if pod.spec.active_deadline_seconds.is_some() {
        Lifetime::Finite
    } else if pod.spec.restart_policy.as_deref() == Some("Always") {
        Lifetime::Unknown
    } else {
        usual
    }
}
