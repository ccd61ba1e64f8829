//! The kinds of object through which a Kyverno rule reaches a pod.

use wildmatch::WildMatch;

#[derive(Debug, PartialEq, Eq)]
pub struct MatchedKind {
    pub group: &'static str,
    pub kind: &'static str,
    /// The path to the pod template.
    pub template: &'static [&'static str],
    /// The kind that owns its pods. `None` for a pod itself.
    pub owner: Option<&'static str>,
}

const TEMPLATE: &[&str] = &["spec", "template"];
const JOB_TEMPLATE: &[&str] = &["spec", "jobTemplate", "spec", "template"];

pub static MATCHED_KINDS: [MatchedKind; 6] = [
    MatchedKind { group: "", kind: "Pod", template: &[], owner: None },
    MatchedKind { group: "batch", kind: "Job", template: TEMPLATE, owner: Some("Job") },
    MatchedKind { group: "batch", kind: "CronJob", template: JOB_TEMPLATE, owner: Some("Job") },
    MatchedKind {
        group: "apps",
        kind: "ReplicaSet",
        template: TEMPLATE,
        owner: Some("ReplicaSet"),
    },
    MatchedKind {
        group: "apps",
        kind: "Deployment",
        template: TEMPLATE,
        owner: Some("ReplicaSet"),
    },
    MatchedKind {
        group: "apps",
        kind: "StatefulSet",
        template: TEMPLATE,
        owner: Some("StatefulSet"),
    },
];

impl MatchedKind {
    pub fn is_pod(&self) -> bool {
        self.owner.is_none()
    }

    /// Its name in the API.
    pub fn resource(&self) -> String {
        format!("{}s", self.kind.to_lowercase())
    }

    /// Whether an entry of Kyverno's `kinds` takes it in: `[[group/]version/]Kind[/subresource]`.
    pub fn is_named_by(&self, pattern: &str) -> bool {
        let is_version = |part: &str| {
            let number = part.strip_prefix('v').unwrap_or_default();
            part == "*" || number.starts_with(|c: char| c.is_ascii_digit())
        };
        let (group, kind, subresource) = match pattern.split('/').collect::<Vec<_>>()[..] {
            [kind] => ("*", kind, ""),
            [version, kind] if is_version(version) => ("*", kind, ""),
            [kind, subresource] => ("*", kind, subresource),
            [group, version, kind] if is_version(version) => (group, kind, ""),
            [_, kind, subresource] => ("*", kind, subresource),
            [group, _, kind, subresource] => (group, kind, subresource),
            _ => return false,
        };
        let pairs = [(group, self.group), (kind, self.kind), (subresource, "")];
        pairs.into_iter().all(|(pattern, name)| WildMatch::new(pattern).matches(name))
    }

    /// The rest of a variable's path, if it leads into the pod or the pod template.
    pub fn within_pod<'p>(&self, variable: &'p str) -> Option<&'p str> {
        let mut steps = ["request", "object"].iter().chain(self.template);
        steps.try_fold(variable, |rest, step| rest.strip_prefix(step)?.strip_prefix('.'))
    }

    pub fn own_labels_differ(&self) -> String {
        format!("Kyverno looks at the {}'s own labels, and jobpack at those of its pods", self.kind)
    }
}
