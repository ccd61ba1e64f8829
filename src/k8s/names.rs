//! The syntax that Kubernetes demands of names, and the keys that jobpack reads and writes.

/// Names the policies that changed the pod.
pub const POLICIES: &str = "jobpack.dev/policies";
/// Holds the requests that the pod asked for before it was sized.
pub const ORIGINAL_REQUESTS: &str = "jobpack.dev/original-requests";
/// What the controller may resize the pod to.
pub const RESIZABLE: &str = "jobpack.dev/resizable";
/// What the whole pod is expected to use, where that is above its requests: `{"cpu":"4"}`.
pub const EXPECTED_USE: &str = "jobpack.dev/expected-use";
/// How long a paced pod is expected to run: `12m`.
pub const EXPECTED_DURATION: &str = "jobpack.dev/expected-duration";
/// A pod's own start window, in place of its policy's.
pub const START_WITHIN: &str = "jobpack.dev/start-within";
/// Holds what shadow policies would change.
pub const SHADOW: &str = "jobpack.dev/shadow";
/// Opts a pod out of all actions or of some.
pub const SKIP: &str = "jobpack.dev/skip";
/// The name of `doctor`'s dry run, and the value of its opt-out, which names no action.
pub const DOCTOR: &str = "jobpack-doctor";
/// The scheduling gate of a paced pod, and the annotation that holds its settings.
pub const PACE: &str = "jobpack.dev/pace";
/// Says that a gated pod's preference on spot is jobpack's, which the controller may turn round.
pub const SPOT: &str = "jobpack.dev/spot";
/// Says why a pod prefers other nodes than spot.
pub const OFF_SPOT: &str = "jobpack.dev/off-spot";
/// Says why the gate was removed.
pub const RELEASED: &str = "jobpack.dev/released";
/// The label of a pod that only asks for a node, and the gate that keeps it from ever running.
pub const PLACEHOLDER: &str = "jobpack.dev/placeholder";
/// Begins the name of each placeholder.
pub const PLACEHOLDER_NAME: &str = "jobpack-placeholder";
/// On the controller's Lease, says why no more pods should be gated.
pub const PAUSED: &str = "jobpack.dev/paused";
/// On the controller's Lease, lists the namespaces in which no pod should be gated, and until when.
pub const REFUSING: &str = "jobpack.dev/refusing-namespaces";
/// A namespace's label, whose value `false` turns jobpack off there.
pub const ENABLED: &str = "jobpack.dev/enabled";
/// On a NodePool, records which of its limits is ours, and since when.
pub const ASLEEP: &str = "jobpack.dev/asleep";
/// The label of a node that jobpack has cordoned.
pub const CORDONED: &str = "jobpack.dev/cordoned";
/// On a NodePool, what `jobpack sleep` or `jobpack wake` has put in its schedule's place.
pub const HOLD: &str = "jobpack.dev/hold";
/// On a pod that the webhook missed, and that the controller has protected.
pub const PROTECTED_LATE: &str = "jobpack.dev/protected-late";
/// On a pod that came with a protection of its own, which the controller then never lifts.
pub const OWN_PROTECTION: &str = "jobpack.dev/own-protection";
/// Holds the protection that the controller has taken off a pod that does no work.
pub const LIFTED_PROTECTION: &str = "jobpack.dev/lifted-protection";
/// Names a pod's workload in the usage table.
pub const WORKLOAD: &str = "jobpack.dev/workload";
/// Selects all that the chart installs.
pub const OWN_SELECTOR: &str = "app.kubernetes.io/name=jobpack";
/// The entry of jobpack's registration that is sent pods.
pub const WEBHOOK: &str = "pods.jobpack.dev";
/// The name under which the API server records the fields that jobpack wrote.
pub const FIELD_MANAGER: &str = "jobpack";

pub const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";
pub const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";
/// The label of a pool's NodeClaims and nodes.
pub const NODE_POOL: &str = "karpenter.sh/nodepool";
/// Karpenter taints a node with this, and then neither evicts nor awaits a pod that tolerates it.
pub const DISRUPTED: &str = "karpenter.sh/disrupted";
/// The taints that the API server makes every pod tolerate for a while.
pub const NODE_TROUBLE: [&str; 2] =
    ["node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"];
pub const IAM_ROLE: &str = "eks.amazonaws.com/role-arn";
pub const HOSTNAME: &str = "kubernetes.io/hostname";

/// The API server's limit on the keys and values of all annotations together.
pub const MAX_ANNOTATION_BYTES: usize = 256 * 1024;

pub const LABEL_VALUE_RULE: &str = "use at most 63 letters, digits, `-`, `_` and `.`, \
    with a letter or digit at each end";
pub const KEY_RULE: &str = "write `name` or `example.com/name`: the prefix in lower case, the \
    name at most 63 letters, digits, `-`, `_` and `.`, with a letter or digit at each end";
pub const DNS_NAME_RULE: &str =
    "use lower-case letters, digits and `-`, with a letter or digit at each end";

/// Whether an extended resource is a GPU or the like, whose nodes are too dear to keep for other
/// jobs. Others, such as network interfaces, are on ordinary nodes too.
pub fn is_accelerator(resource: &str) -> bool {
    const VENDORS: [&str; 4] = ["nvidia.com", "amd.com", "habana.ai", "gpu.intel.com"];
    resource.split_once('/').is_some_and(|(vendor, device)| {
        VENDORS.contains(&vendor) || ["gpu", "tpu", "neuron"].iter().any(|it| device.contains(it))
    })
}

fn is_word(text: &str, at_ends: fn(&u8) -> bool, inside: &[u8]) -> bool {
    let bytes = text.as_bytes();
    bytes.first().is_some_and(at_ends)
        && bytes.last().is_some_and(at_ends)
        && bytes.iter().all(|b| at_ends(b) || inside.contains(b))
}

fn is_dns_word(text: &str) -> bool {
    is_word(text, |b| b.is_ascii_lowercase() || b.is_ascii_digit(), b"-")
}

/// The syntax of namespace and container names.
pub fn is_dns_label(text: &str) -> bool {
    text.len() <= 63 && is_dns_word(text)
}

/// The syntax of most object names.
pub fn is_dns_subdomain(text: &str) -> bool {
    text.len() <= 253 && text.split('.').all(is_dns_word)
}

pub fn is_label_value(text: &str) -> bool {
    text.is_empty() || text.len() <= 63 && is_word(text, u8::is_ascii_alphanumeric, b"-_.")
}

/// The syntax of label, annotation and taint keys.
pub fn is_key(text: &str) -> bool {
    let is_name = |name: &str| !name.is_empty() && is_label_value(name);
    match text.split_once('/') {
        Some((prefix, name)) => is_dns_subdomain(prefix) && is_name(name),
        None => is_name(text),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_have_an_optional_lower_case_prefix() {
        for key in ["a", "A_b.c-9", "example.com/Name", &"x".repeat(63)] {
            assert!(is_key(key), "{key}");
        }
        for key in ["", "/a", "a/", "a/b/c", "Example.com/a", "a b", "-a", "é", &"x".repeat(64)] {
            assert!(!is_key(key), "{key}");
        }
    }
}
