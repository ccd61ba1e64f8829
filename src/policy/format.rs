//! The policy file as people write it. The doc comments become the JSON Schema's descriptions.

pub mod off_hours;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Action;
use super::lenient::{AllOrSome, Entries, List, Scalar, Section, Settings, even_if_blank};
use crate::input::yaml::At;

/// Says what jobpack does to which pods.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[schemars(rename = "Policy")]
pub struct Document {
    #[serde(rename = "apiVersion")]
    _api_version: ApiVersion,
    #[serde(rename = "kind")]
    _kind: Kind,
    pub metadata: Metadata,
    pub spec: Spec,
}

#[derive(Debug, Deserialize, JsonSchema)]
enum ApiVersion {
    #[serde(rename = "jobpack.dev/v1")]
    V1,
}

#[derive(Debug, Deserialize, JsonSchema)]
enum Kind {
    Policy,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Metadata {
    /// Unique within its kind. It appears in metrics, and on the pods that a policy changes.
    pub name: At<String>,
    /// For your own tools.
    #[serde(default, rename = "labels")]
    _labels: Entries,
    /// For your own tools. `jobpack.dev/accept-warnings` lists warnings to leave out of `check`.
    #[serde(default)]
    pub annotations: Entries,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Spec {
    /// `enforce` by default.
    pub mode: Option<Mode>,
    /// Every matching policy applies, highest priority first, then by name. The first to set a
    /// value wins. 0 by default.
    pub priority: Option<i32>,
    /// The pods that the policy is for: one clause, or a list of which one must hold.
    #[serde(rename = "match")]
    pub include: Option<At<List<Clause>>>,
    /// Pods to leave out. Like `match` but with no defaults: an empty clause excludes nothing.
    pub exclude: Option<At<List<Clause>>>,
    /// Which actions a pod may opt out of with `jobpack.dev/skip`. All by default.
    pub allow_skip: Option<At<AllOrSome>>,
    /// Draws the pods onto few nodes.
    pub bin_pack: Section<BinPack>,
    /// Tells autoscalers not to evict the pod.
    pub protect: Section<Protect>,
    /// Steers the pod to or from spot nodes.
    pub spot: Section<Spot>,
    /// As in a pod. Each is added unless one already covers it.
    pub tolerations: Option<At<List<Toleration>>>,
    /// Narrows or ranks the nodes that the pod may run on.
    pub node_affinity: Option<NodeAffinity>,
    /// Sets requests from the usage table.
    pub right_size: At<Section<RightSize>>,
    /// Requests for containers that have none.
    pub default_requests: Option<DefaultRequests>,
    /// Limits how many pods start on a node at once. It needs `jobpack controller`.
    pub pace: Section<Pace>,
    /// Labels to add. An existing label is never replaced.
    pub labels: Entries,
    /// Annotations to add.
    pub annotations: Entries,
    /// Node selector entries to add.
    pub node_selector: Entries,
    /// For a framework of your own: the labels whose values, joined by `/`, name a pod's workload. A
    /// pod that has them all counts as `Batch`.
    pub workload_labels: Option<At<List<String>>>,
    /// Whether this policy's annotations, node selector and protection replace the pod's own.
    /// False by default.
    pub overwrite: Option<bool>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    /// Change the pod.
    #[default]
    Enforce,
    /// Only say what would change, in the annotation `jobpack.dev/shadow`.
    Shadow,
}

/// All of a clause's fields must hold.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[serde(expecting = "`owners`, `namespaces`, `selector`, `namespaceSelector` or `tolerationKeys`")]
pub struct Clause {
    /// Kinds of the pod's owner: `Kind` or `Kind.group`. `Batch` is any pod that jobpack recognises as
    /// a job, and `Any` is any owner or none. In `match` the default is `[Job, Workflow]`.
    #[serde(deserialize_with = "even_if_blank")]
    pub owners: Option<At<List<String>>>,
    /// Namespace names, in which `*` and `?` are wildcards.
    #[serde(deserialize_with = "even_if_blank")]
    pub namespaces: Option<At<List<Scalar>>>,
    /// A selector on the pod's labels.
    pub selector: Option<At<Selector>>,
    /// A selector on the labels of the pod's namespace. Where those cannot be read, a policy that
    /// depends on them is skipped.
    pub namespace_selector: Option<At<Selector>>,
    /// The pod has a toleration with one of these keys.
    #[serde(deserialize_with = "even_if_blank")]
    pub toleration_keys: Option<At<List<String>>>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Selector {
    pub match_labels: Entries,
    pub match_expressions: Option<At<List<Expression>>>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "`key`, `operator` and `values`")]
pub struct Expression {
    pub key: At<String>,
    pub operator: At<Operator>,
    pub values: Option<Vec<At<Scalar>>>,
}

/// `Gt` and `Lt` are for node labels only.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
    Gt,
    Lt,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct BinPack {
    /// The label that packed pods get and are drawn to. `{group: job}` by default.
    pub label: Option<At<Entries>>,
    /// The weight of the preferred pod affinity. 100 by default.
    #[schemars(range(min = 1, max = 100))]
    pub weight: Option<At<i64>>,
    /// The node label to pack by. `kubernetes.io/hostname` by default.
    pub topology_key: Option<At<String>>,
    /// Whether pods of other namespaces attract too. True by default.
    pub across_namespaces: Option<bool>,
    /// A hard cap on one namespace's packed pods on a node. None by default.
    #[schemars(range(min = 1))]
    pub max_pods_per_node: Option<At<i64>>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Protect {
    /// `true` (the default), `false`, or `on-completion` for Cluster Autoscaler 1.36 and later.
    pub cluster_autoscaler: Option<At<Scalar>>,
    /// `true` (the default), `false`, or a duration such as `4h` for Karpenter 1.12 and later.
    pub karpenter: Option<At<Scalar>>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Spot {
    /// Whose labels and taints mark the spot nodes. `eks` by default.
    pub provider: Option<SpotProvider>,
    /// `prefer` by default.
    pub mode: Option<At<SpotMode>>,
    /// The weight of the preference, for `prefer`. 100 by default.
    #[schemars(range(min = 1, max = 100))]
    pub weight: Option<At<i64>>,
    /// Jobs that are expected to take longer prefer other nodes, under `prefer` and `tolerate`.
    pub max_run_time: Option<At<Scalar>>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum SpotProvider {
    #[default]
    Eks,
    Karpenter,
    Gke,
    Aks,
}

impl SpotProvider {
    pub const ALL: [Self; 4] = [Self::Eks, Self::Karpenter, Self::Gke, Self::Aks];
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum SpotMode {
    /// Spot if there is room, else any node.
    #[default]
    Prefer,
    /// Spot only.
    Require,
    /// Tolerate the provider's spot taint, with no preference.
    Tolerate,
    /// Never spot.
    Avoid,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[serde(expecting = "`key`, `operator`, `value` and `effect`")]
pub struct Toleration {
    /// Required: an empty key would tolerate the taints that autoscalers drain nodes with.
    pub key: Option<At<String>>,
    pub operator: Option<TolerationOperator>,
    pub value: Option<At<Scalar>>,
    pub effect: Option<Effect>,
    /// For `NoExecute` only.
    pub toleration_seconds: Option<At<i64>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
pub enum TolerationOperator {
    #[serde(alias = "")]
    Equal,
    Exists,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
pub enum Effect {
    NoSchedule,
    PreferNoSchedule,
    NoExecute,
    #[serde(rename = "")]
    All,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct NodeAffinity {
    /// Match expressions, all of which must hold.
    pub required: Option<At<List<Expression>>>,
    /// As in a pod.
    pub preferred: Option<At<List<Preferred>>>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "`weight` and `preference`")]
pub struct Preferred {
    #[schemars(range(min = 1, max = 100))]
    pub weight: At<i64>,
    pub preference: At<NodeTerm>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct NodeTerm {
    pub match_expressions: Option<At<List<Expression>>>,
    pub match_fields: Option<At<List<Expression>>>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct RightSize {
    /// Also raise requests that a ResourceQuota counts, while it has room. False by default.
    pub use_quota: Option<bool>,
    pub cpu: At<Section<Bounds>>,
    pub memory: At<Section<Bounds>>,
}

/// A lone amount is short for `{max: amount}`.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[schemars(extend("required" = ["max"], "type" = ["object", "string", "number"]))]
pub struct Bounds {
    /// `up` by default.
    pub direction: Option<Direction>,
    /// The least that a container asks for, with or without a row. None by default.
    pub min: Option<At<Scalar>>,
    /// Raising never takes the whole pod above this, so choose what fits your smallest node.
    /// `auto` is what fits a node that the pod can run on.
    pub max: Option<At<Scalar>>,
    /// For `memory`: after an OOM kill, raise the limit too, up to `max`. False by default.
    pub raise_limit: Option<At<bool>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Direction {
    /// Never lower a request.
    #[default]
    Up,
    /// Also lower a request to its row.
    Both,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct DefaultRequests {
    pub cpu: Option<At<Scalar>>,
    pub memory: Option<At<Scalar>>,
    /// The same for init containers and sidecars, which get none otherwise.
    pub init_containers: Option<Amounts>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Amounts {
    pub cpu: Option<At<Scalar>>,
    pub memory: Option<At<Scalar>>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Pace {
    /// The most pods between release and running on one node. 8 by default.
    #[schemars(range(min = 1))]
    pub max_starting_per_node: Option<At<i64>>,
    /// After this long a pod is released whatever the nodes are doing, so make it longer than a new
    /// node takes to arrive. `10m` by default.
    pub max_wait: Option<At<Scalar>>,
    /// A pod may wait this long if that saves nodes. By default it does not.
    pub start_within: Option<At<Scalar>>,
}

impl Settings for Pace {
    const EXAMPLE: &str = "{maxStartingPerNode: 8}";
}

impl Settings for BinPack {
    const EXAMPLE: &str = "{weight: 100}";
}

impl Settings for Protect {
    const EXAMPLE: &str = "{karpenter: 4h}";
}

impl Settings for Spot {
    const EXAMPLE: &str = "{provider: eks, mode: prefer}";
}

impl Settings for RightSize {
    const EXAMPLE: &str = "{cpu: {max: 1500m}}";
}

impl Settings for Bounds {
    const EXAMPLE: &str = "{direction: up, max: 4}";

    fn from_scalar(value: Scalar) -> Option<Self> {
        Some(Self { max: Some(At::unplaced(value)), ..Self::default() })
    }
}

/// Cures for keys that are right somewhere else, most often in a pod.
pub fn cure_for_key(key: &str, valid: &[&str]) -> Option<&'static str> {
    let beside = |neighbour| valid.contains(&neighbour);
    Some(match key {
        _ if beside("Policy") => "write `Policy`, or `OffHours` for a schedule",
        "namespace" if beside("name") => {
            "a policy is cluster-wide; confine it with `spec.match.namespaces`"
        }
        "maxPodsPerNode" if beside("maxWait") => "put it under `binPack`",
        "maxStartingPerNode" | "maxWait" if !beside("maxWait") => "put it under `pace`",
        "kinds" | "kind" if beside("owners") => "name the kind of the pod's owner in `owners`",
        "labels" | "matchLabels" if beside("selector") => "put labels under `selector.matchLabels`",
        "owners" | "namespaces" | "selector" | "namespaceSelector" | "tolerationKeys"
            if beside("match") =>
        {
            "indent it under `match`"
        }
        "tolerations" if beside("tolerationKeys") => {
            "list their keys in `tolerationKeys`, or indent it less"
        }
        "affinity" if beside("nodeAffinity") => "use `nodeAffinity`, or `binPack` for pod affinity",
        "matchExpressions" | "nodeSelectorTerms" if beside("operator") => {
            "list the expressions directly, each with `key`, `operator` and `values`"
        }
        "requests" | "resources" if beside("initContainers") => "write `cpu` and `memory` directly",
        "min" | "max" | "direction" if beside("initContainers") => "put it under `rightSize`",
        "min" | "max" | "direction" if beside("cpu") => "indent it under `cpu` or `memory`",
        _ if key.starts_with("requiredDuring") => "write `required`, with a list of expressions",
        _ if key.starts_with("preferredDuring") => "write `preferred`",
        _ if beside("matchLabels") && !key.starts_with("match") => "put labels under `matchLabels`",
        _ if beside("spec") && key.parse::<Action>().is_ok() => "indent it under `spec`",
        _ => return None,
    })
}
