//! The names under which a pod's workload is looked up in the usage table.
//!
//! They derive from the pod's metadata alone, because that is all that Prometheus can know of a pod,
//! and a table built from it must agree with the webhook.

use std::borrow::Cow;

use super::metadata::{Key, PodMetadata};
use super::recognition::Recognition;
use crate::k8s::names;

/// With which a pod names its workload itself.
pub const EXPLICIT_KEYS: [Key; 2] = [Key::Label(names::WORKLOAD), Key::Annotation(names::WORKLOAD)];

impl Recognition {
    /// The names to try, most specific first. Empty for a pod that has no identity.
    pub fn workloads(self, pod: &dyn PodMetadata) -> Vec<Cow<'_, str>> {
        let mut found = self.names(pod);
        found.splice(..0, explicit_names(pod));
        found.extend(self.framework.and_then(|it| it.learned_as).map(Cow::from));
        found.dedup();
        found
    }

    /// The names that a row for this pod and its later runs could have, the best first.
    pub fn lasting_workloads(self, pod: &dyn PodMetadata) -> impl Iterator<Item = Cow<'_, str>> {
        explicit_names(pod).chain(self.lasting_name(pod))
    }

    /// The same for a learned row.
    pub fn learned_workloads(self, pod: &dyn PodMetadata) -> impl Iterator<Item = Cow<'_, str>> {
        self.lasting_workloads(pod)
            .chain(self.framework.and_then(|it| it.learned_as).map(Cow::from))
    }
}

fn explicit_names(pod: &dyn PodMetadata) -> impl Iterator<Item = Cow<'_, str>> {
    EXPLICIT_KEYS.into_iter().filter_map(|key| pod.word(key)).map(Cow::from)
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;
    use serde_json::{Value, json};

    use super::*;
    use crate::k8s::pod::Pod;
    use crate::workload::metadata::ReportedPod;

    const UUID: &str = "5e1d7a90-3bc4-4f62-a8d1-09c7e2b64f35";

    fn names_of(metadata: &Value) -> String {
        let pod = json!({"metadata": metadata, "spec": {"containers": []}});
        let pod = Pod::deserialize(&pod).unwrap();
        Recognition::of(&pod).workloads(&pod).join(" ")
    }

    fn owned(api_version: &str, kind: &str, owner: &str, pod: &str) -> Value {
        json!({"name": pod, "ownerReferences": [{"apiVersion": api_version, "kind": kind, "name": owner}]})
    }

    #[test]
    fn a_ray_cluster_loses_its_own_suffix_and_then_its_jobs() {
        for (cluster, shorter) in [
            ("train-x7k2p-raycluster-b9z4q", " train-x7k2p/cpu train/cpu"),
            ("train-20261103-raycluster-b9z4q", " train-20261103/cpu train/cpu"),
            ("train-x7k2p-b9z4q", " train-x7k2p/cpu train/cpu"),
            ("train-20261103", " train/cpu"),
            ("shared-raycluster", ""),
        ] {
            let mut metadata = owned("ray.io/v1", "RayCluster", cluster, "a");
            metadata["labels"] = json!({"ray.io/cluster": cluster, "ray.io/group": "cpu"});
            assert_eq!(names_of(&metadata), format!("{cluster}/cpu{shorter}"));
        }
    }

    #[test]
    fn a_job_is_tried_as_it_is_and_then_without_its_suffix() {
        for (job, expected) in [
            ("migrate", "migrate"),
            ("rollup-29453760", "rollup-29453760 rollup"),
            ("rollup-x7k2p", "rollup-x7k2p rollup"),
            ("rollup-2026", "rollup-2026"),
            ("rollup-daily", "rollup-daily"),
            ("rollup-UUID", "rollup-UUID rollup"),
            ("rollup-UUID-x7k2p", "rollup-UUID-x7k2p rollup-UUID rollup"),
            ("tenant-UUID-29453760", "tenant-UUID-29453760 tenant-UUID"),
            ("UUID", "UUID"),
            ("rollupUUID", "rollupUUID"),
            ("rollup-UUIDa", "rollup-UUIDa"),
            ("lint-9be04d1", "lint-9be04d1 lint"),
            (
                "lint-0c1d2e3f40516273849506a7b8c9d0e1f2031425",
                "lint-0c1d2e3f40516273849506a7b8c9d0e1f2031425 lint",
            ),
            ("site-defaced", "site-defaced"),
            ("dump-20270214", "dump-20270214 dump"),
            ("dump-20270214-233000", "dump-20270214-233000 dump"),
            ("dump-2027-02-14-23-30", "dump-2027-02-14-23-30 dump"),
            ("dump-2027-02-14t23-30-00", "dump-2027-02-14t23-30-00 dump"),
            ("dump-20270214t233000z", "dump-20270214t233000z dump"),
            ("dump-2024-20270214", "dump-2024-20270214 dump-2024"),
            ("dump-1802647800", "dump-1802647800 dump"),
            ("dump-9be04d1-20270214", "dump-9be04d1-20270214 dump-9be04d1 dump"),
            ("dump-20270214-29453760", "dump-20270214-29453760 dump-20270214"),
            ("seed-12", "seed-12 seed"),
            ("shard-1-29453760", "shard-1-29453760 shard-1"),
            ("shard-1-x7k2p", "shard-1-x7k2p shard-1"),
            ("seed-9be04d1-postsync-1802647800", "seed-9be04d1-postsync-1802647800 seed"),
            ("seed9be04d1-presync-1802647800", "seed9be04d1-presync-1802647800 seed"),
            ("seed-1.14.2-sync-1802647800", "seed-1.14.2-sync-1802647800 seed"),
            ("bank-data-sync-1802647800", "bank-data-sync-1802647800 bank-data-sync"),
            ("buildkite-UUID", "buildkite-UUID"),
            ("buildkite-29453760", "buildkite-29453760 buildkite"),
            ("a-database-copy-east-west-incrementals", "a-database-copy-east-west-incrementals"),
        ] {
            let [job, expected] = [job, expected].map(|text| text.replace("UUID", UUID));
            assert_eq!(names_of(&owned("batch/v1", "Job", &job, "")), expected);
        }
        assert_eq!(names_of(&owned("batch.volcano.sh/v1alpha1", "Job", "train", "")), "");
    }

    #[test]
    fn an_argo_pod_is_tried_with_its_template_and_then_without() {
        for (workflow, pod, expected) in [
            ("etl", "etl-load-2-3030329808", "etl/load-2 etl"),
            ("etl", "etl-agent-7", "etl/agent etl"),
            ("etl", "etl", "etl"),
            ("etl-u7ea2", "etl-u7ea2-load-1", "etl-u7ea2/load etl/load etl-u7ea2 etl"),
            ("etl-early", "etl-early-load-1", "etl-early/load etl-early"),
            ("etl-part1", "etl-part1-load-1", "etl-part1/load etl-part1"),
            ("etl", "etl-3030329808", "etl"),
            ("etl", "etl-1340600742-agent", ""),
            ("etl-x7k2p", "etl-x7k2p-load-1", "etl-x7k2p/load etl/load etl-x7k2p etl"),
            (
                "etl-1767225600-x7k2p",
                "etl-1767225600-x7k2p",
                "etl-1767225600-x7k2p etl-1767225600 etl",
            ),
        ] {
            let metadata = owned("argoproj.io/v1alpha1", "Workflow", workflow, pod);
            assert_eq!(names_of(&metadata), expected, "{pod}");
        }
    }

    #[test]
    fn the_lasting_name_has_no_suffix_and_keeps_the_template() {
        let (job, step) = (|name| ("Job", name, ""), |name, pod| ("Workflow", name, pod));
        let (once, its_pod) = (format!("etl-{UUID}"), format!("etl-{UUID}-load-1"));
        for ((kind, owner, pod), expected) in [
            (job("migrate"), Some("migrate")),
            (job("rollup-29453760"), Some("rollup")),
            (job("sync-https-29453760"), Some("sync-https")),
            (step("etl-1767225600-x7k2p", "etl-1767225600-x7k2p-load-1"), Some("etl/load")),
            (step("etl-x7k2p", "etl-x7k2p"), Some("etl")),
            (job(&once), Some("etl")),
            (step(&once, &its_pod), Some("etl/load")),
            (step("etl", "etl-1340600742-agent"), None),
        ] {
            let owners = [(kind.into(), owner.into())].into();
            let reported = ReportedPod { name: pod.into(), owners, ..ReportedPod::default() };
            let lasting = Recognition::of(&reported).lasting_name(&reported);
            assert_eq!(lasting.as_deref(), expected, "{owner} {pod}");
        }
    }

    #[test]
    fn an_explicit_name_comes_first() {
        let mut metadata = owned("batch/v1", "Job", "migrate", "");
        metadata["labels"] = json!({names::WORKLOAD: "by-label"});
        metadata["annotations"] = json!({names::WORKLOAD: "dag/task"});
        assert_eq!(names_of(&metadata), "by-label dag/task migrate");
    }
}
