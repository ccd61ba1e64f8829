//! The annotation in which the webhook says what the controller may resize a pod to. It is made of words such
//! as `app:cpu=100m`, since the admission policy that holds the controller to it cannot read JSON.

use std::fmt;

use super::quantity::{Quantity, Resource};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Resizable(pub Vec<Allowance>);

#[derive(Clone, Debug, PartialEq)]
pub struct Allowance {
    pub container: Box<str>,
    pub bound: Bound,
    pub amount: Quantity,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Bound {
    /// What the request would be with no row.
    OwnRequest(Resource),
    /// The most that the memory limit may rise to.
    MemoryLimit,
}

impl Bound {
    const ALL: [Self; 3] =
        [Self::OwnRequest(Resource::Cpu), Self::OwnRequest(Resource::Memory), Self::MemoryLimit];

    fn name(self) -> &'static str {
        match self {
            Self::OwnRequest(resource) => resource.name(),
            Self::MemoryLimit => "limit",
        }
    }
}

impl Resizable {
    /// Passes over any word that it cannot read.
    pub fn read(annotation: &str) -> Self {
        let allowance = |word: &str| {
            let (container, rest) = word.split_once(':')?;
            let (name, amount) = rest.split_once('=')?;
            let bound = Bound::ALL.into_iter().find(|bound| bound.name() == name)?;
            Some(Allowance { container: container.into(), bound, amount: amount.parse().ok()? })
        };
        Self(annotation.split(' ').filter_map(allowance).collect())
    }

    pub fn get(&self, container: &str, bound: Bound) -> Option<Quantity> {
        self.0
            .iter()
            .find(|it| *it.container == *container && it.bound == bound)
            .map(|it| it.amount)
    }
}

impl fmt::Display for Resizable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, Allowance { container, bound, amount }) in self.0.iter().enumerate() {
            let resource = if let Bound::OwnRequest(it) = bound { *it } else { Resource::Memory };
            let space = if index > 0 { " " } else { "" };
            write!(f, "{space}{container}:{}={}", bound.name(), resource.format(*amount))?;
        }
        Ok(())
    }
}
