//! All that jobpack has to know of a batch framework.

use serde_json::Value;

use super::naming::Naming;
use super::retry::Retries;
use super::sign::Sign;
use super::template::{Derived, NoPods};
use crate::k8s::pod::Pod;

/// An object's metadata, with what to call that place.
pub type Metadata<'a> = (&'static str, &'a Value);

pub struct Framework {
    /// As messages and the manual name it.
    pub name: &'static str,
    /// A pod with any of these is its own.
    pub signs: &'static [Sign],
    pub naming: Naming,
    /// For one that gives all its jobs one name. No row could be written for that, but the controller learns one
    /// under this name for each size of request.
    pub learned_as: Option<&'static str>,
    pub lifetime: Lifetime,
    /// The first whose sign a pod has takes the place of `lifetime`.
    pub exceptions: &'static [(Sign, Lifetime)],
    /// A pod with any of these holds a node while it waits for its siblings, or they do for it.
    pub gang: &'static [Sign],
    /// If its own link is missing from a pod, that of the Job or the Workflow counts.
    pub retries: Retries,
    /// The containers that the framework itself puts in a pod.
    pub helpers: Helpers,
    /// The label and annotation keys that no policy may set. One that ends in `/` is a prefix.
    pub reserved_keys: &'static [&'static str],
    /// The environment variable in which its pods carry their deadline.
    pub deadline_variable: Option<&'static str>,
    /// By default, it gives up on a pod that has not started after this long.
    pub start_timeout_seconds: Option<u64>,
    /// If `preview` can derive its pods from manifests.
    pub kinds: Option<Kinds>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lifetime {
    /// It runs to an end.
    Finite,
    /// A pod that runs for ever would look the same.
    Unknown,
    /// It is no job.
    Endless,
}

/// A name that ends in `*` is a prefix.
pub enum Helpers {
    Named(&'static [&'static str]),
    AllBut(&'static str),
    By(fn(&Pod<'_>, &str) -> bool),
}

pub struct Kinds {
    /// The API group and the kind of the pods' owner.
    pub group: &'static str,
    pub owner: &'static str,
    /// The kinds in that group from which such owners are made.
    pub parents: &'static [&'static str],
    /// The pods that an owner or a parent would create.
    pub derive: fn(&Value) -> Result<Vec<Derived>, NoPods>,
    /// Where in such an object people write annotations that no pod gets.
    pub metadata_without_pods: fn(&Value) -> Vec<Metadata<'_>>,
}

impl Framework {
    /// One whose pods all run to an end, each by itself, with no helpers.
    pub const fn new(name: &'static str, signs: &'static [Sign], naming: Naming) -> Self {
        Self {
            name,
            signs,
            naming,
            learned_as: None,
            lifetime: Lifetime::Finite,
            exceptions: &[],
            gang: &[],
            retries: Retries::Unlinked,
            helpers: Helpers::Named(&[]),
            reserved_keys: &[],
            deadline_variable: None,
            start_timeout_seconds: None,
            kinds: None,
        }
    }
}

impl Helpers {
    pub fn include(&self, pod: &Pod<'_>, container: &str) -> bool {
        let is_it = |name: &str| match name.strip_suffix('*') {
            Some(prefix) => container.starts_with(prefix),
            None => container == name,
        };
        match self {
            Self::Named(names) => names.iter().copied().any(is_it),
            Self::AllBut(work) => !is_it(work),
            Self::By(is_helper) => is_helper(pod, container),
        }
    }
}
