//! A place in what an expression can read, such as `object.spec.nodeSelector`.

use std::fmt;

/// Stands for each item of a list.
pub const EACH: &str = "*";
/// Stands for a new item of a list.
pub const APPENDED: &str = "-";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Path(Vec<String>);

impl Path {
    pub fn of(steps: &[&str]) -> Self {
        Self(steps.iter().map(|step| (*step).to_owned()).collect())
    }

    /// From a JSON pointer into `object`.
    pub fn of_pointer(pointer: &str) -> Option<Self> {
        let steps = pointer.strip_prefix('/')?.split('/');
        let steps = steps.map(|step| step.replace("~1", "/").replace("~0", "~"));
        Some(Self(["object".to_owned()].into_iter().chain(steps).collect()))
    }

    /// The name of the object's namespace, however an expression gets at it.
    pub fn namespace() -> Self {
        Self::of(&["request", "namespace"])
    }

    pub fn steps(&self) -> Vec<&str> {
        self.0.iter().map(String::as_str).collect()
    }

    /// Without the variable that it starts from.
    pub fn fields(&self) -> Vec<&str> {
        self.0.iter().skip(1).map(String::as_str).collect()
    }

    pub fn last(&self) -> &str {
        self.0.last().map_or("", String::as_str)
    }

    pub fn child(&self, step: &str) -> Self {
        Self([&self.0[..], &[step.to_owned()]].concat())
    }

    pub fn parent(&self) -> Option<Self> {
        self.0.split_last().filter(|(_, rest)| !rest.is_empty()).map(|(_, rest)| Self(rest.into()))
    }

    /// From the variable down to this place.
    pub fn ancestry(&self) -> impl Iterator<Item = Self> {
        (1..=self.0.len()).map(|length| Self(self.0[..length].into()))
    }

    /// Or is that very place.
    pub fn is_within(&self, outer: &Self) -> bool {
        self.0.starts_with(&outer.0)
    }

    pub fn is_in_a_list(&self) -> bool {
        self.0.iter().any(|step| step == EACH)
    }

    pub fn is_a_list_of_containers(&self) -> bool {
        matches!(self.last(), "containers" | "initContainers")
    }

    /// Whether its keys are the author's own, so that even `1` is no index.
    pub fn is_a_string_map(&self) -> bool {
        matches!(self.last(), "labels" | "annotations" | "nodeSelector")
    }

    /// Of the fields that a policy can select by or set, those that hold text.
    pub fn holds_text(&self) -> bool {
        self.parent().is_some_and(|map| map.is_a_string_map())
            || matches!(
                self.steps()[..],
                ["request", "namespace"]
                    | [.., "ownerReferences", EACH, "kind"]
                    | [.., "tolerations", EACH, "key"]
                    | [.., "requests", _]
            )
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}`", self.0.join(".").replace(".*", "[*]"))
    }
}
