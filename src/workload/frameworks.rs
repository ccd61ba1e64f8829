//! The table of batch frameworks. To add one, add a row, and a file if the row needs code.
//!
//! A lifetime is `Unknown` where a job's pod looks like a server's: a streaming Spark application, a standing Ray
//! cluster, or a Jenkins agent that `idleMinutes` keeps.

pub mod argo;
mod jenkins;
pub mod job;
mod kubeflow_pipelines;
mod volcano;

use std::collections::BTreeSet;
use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use super::framework::Lifetime::{Endless, Finite, Unknown};
use super::framework::{Framework, Helpers, Kinds};
use super::metadata::Key::{self, Annotation, Label};
use super::naming::Naming;
use super::naming::Part::{Run, RunBy, Text, Word};
use super::retry::Retries;
use super::sign::Sign::{self, Has, Is, JobPrefix, Owner};
use super::suffix::ray_cluster_shortenings;
use crate::k8s::duration;
use crate::k8s::summary::PodSummary;

/// Others build on these two, and their pods run to an end whatever else they say.
pub const OWNERS: [&Framework; 2] = [&job::FRAMEWORK, &argo::FRAMEWORK];

/// The first with a sign on the pod counts. Orchestrators pass their labels on to the pods of the
/// engines that they launch, so those come first.
pub const FRAMEWORKS: &[Framework] = &[
    Framework {
        lifetime: Unknown,
        exceptions: &[
            (Has(Label("sparkoperator.k8s.io/connect-name")), Endless),
            (Is(SPARK_APP, "spark-connect-server"), Endless),
            (Is(SPARK_APP, "thrift-jdbc-odbc-server"), Endless),
            (Has(SPARK_SCHEDULE), Finite),
        ],
        gang: &[SPARK_EXECUTOR],
        retries: Retries::SAME_OWNER,
        ..Framework::new(
            "Spark",
            &[Is(SPARK_ROLE, "driver"), SPARK_EXECUTOR],
            Naming::Parts {
                alternatives: &[
                    &[Word(SPARK_SCHEDULE)],
                    &[Run(Label("sparkoperator.k8s.io/app-name"))],
                    &[Run(Label("spark.operator/spark-app-name"))],
                    &[Run(SPARK_APP)],
                ],
                prefix: &[],
                suffix: &[Word(SPARK_ROLE)],
            },
        )
    },
    Framework {
        lifetime: Unknown,
        exceptions: &[(Has(Label("ray.io/serve")), Endless)],
        gang: &[RAY],
        helpers: Helpers::Named(&["autoscaler", "ray-job-submitter"]),
        ..Framework::new(
            "Ray",
            &[RAY],
            Naming::of(&[&[
                RunBy(Label("ray.io/cluster"), ray_cluster_shortenings),
                Word(Label("ray.io/group")),
            ]]),
        )
    },
    Framework {
        // By default, parameter servers and MPI's workers run on after their job has ended.
        exceptions: &[
            (Is(REPLICA_TYPE, "ps"), Unknown),
            (Is(REPLICA_TYPE, "launcher"), Finite),
            (Owner("kubeflow.org", "MPIJob"), Unknown),
        ],
        gang: &[Has(TRAINING_JOB)],
        retries: Retries::SAME_NAME,
        ..Framework::new(
            "Kubeflow's training operators",
            &[
                Has(TRAINING_JOB),
                Owner("kubeflow.org", "PyTorchJob"),
                Owner("kubeflow.org", "TFJob"),
            ],
            Naming::of(&[
                &[Run(TRAINING_JOB), Word(REPLICA_TYPE)],
                &[Run(TRAINING_JOB), Word(Label("training.kubeflow.org/job-role"))],
            ]),
        )
    },
    volcano::FRAMEWORK,
    Framework {
        helpers: Helpers::Named(&["airflow-xcom-sidecar"]),
        retries: AIRFLOW_RETRIES,
        start_timeout_seconds: Some(120),
        ..Framework::new(
            "Airflow's pod operator",
            &[Is(Label("kubernetes_pod_operator"), "True")],
            // Under the Kubernetes executor, the pod that launches this one has the same task.
            Naming::Parts {
                alternatives: &[&[Word(Label("dag_id")), Word(Label("task_id"))]],
                prefix: &[],
                suffix: &[Text("operator")],
            },
        )
    },
    Framework {
        helpers: Helpers::Named(&["git-sync", "worker-kerberos"]),
        retries: AIRFLOW_RETRIES,
        start_timeout_seconds: Some(600),
        ..Framework::new(
            "Airflow's executor",
            &[Is(Label("kubernetes_executor"), "True"), Has(Label("airflow-worker"))],
            Naming::of(&[&[Word(Label("dag_id")), Word(Label("task_id"))]]),
        )
    },
    Framework {
        retries: Retries::Same(&[Label("dagster/run-id"), DAGSTER_OP]),
        ..Framework::new(
            "Dagster's steps",
            &[Has(DAGSTER_OP), JobPrefix("dagster-step")],
            Naming::Parts {
                alternatives: &[&[Word(DAGSTER_JOB), Word(DAGSTER_OP)]],
                prefix: &[Word(DAGSTER_LOCATION)],
                suffix: &[],
            },
        )
    },
    Framework {
        start_timeout_seconds: Some(180),
        ..Framework::new(
            "Dagster's runs",
            &[Has(DAGSTER_JOB), JobPrefix("dagster-run")],
            Naming::Parts {
                alternatives: &[&[Word(DAGSTER_JOB)]],
                prefix: &[Word(DAGSTER_LOCATION)],
                suffix: &[],
            },
        )
    },
    Framework {
        retries: Retries::Same(&[Label("prefect.io/flow-run-id")]),
        // That of prefect-kubernetes before 0.6. No label tells the version.
        start_timeout_seconds: Some(60),
        ..Framework::new(
            "Prefect",
            &[Has(PREFECT_FLOW)],
            Naming::of(&[
                &[Word(PREFECT_FLOW), Word(Label("prefect.io/deployment-name"))],
                &[Word(PREFECT_FLOW)],
            ]),
        )
    },
    Framework {
        retries: Retries::Same(&[
            Annotation("metaflow/task_id"),
            Annotation("metaflow/run_id"),
            METAFLOW_FLOW,
        ]),
        ..Framework::new(
            "Metaflow",
            &[Has(METAFLOW_FLOW), JobPrefix("t")],
            Naming::of(&[&[Word(METAFLOW_FLOW), Word(Annotation("metaflow/step_name"))]]),
        )
    },
    kubeflow_pipelines::FRAMEWORK,
    Framework {
        helpers: Helpers::Named(&["flyte-copilot-*"]),
        retries: Retries::Same(&[Label("execution-id"), Label("node-id"), Label("task-name")]),
        ..Framework::new(
            "Flyte",
            &[
                Owner("flyte.lyft.com", "flyteworkflow"),
                Owner("flyte.lyft.com", "FlyteWorkflow"),
                Owner("flyte.org", "TaskAction"),
            ],
            Naming::Parts {
                alternatives: &[&[Word(Label("task-name"))]],
                prefix: &[Word(Label("project")), Word(Label("domain"))],
                suffix: &[],
            },
        )
    },
    Framework {
        gang: &[Has(JOB_SET)],
        retries: Retries::Same(&[
            Label("jobset.sigs.k8s.io/jobset-uid"),
            Label("job-name"),
            Annotation(job::COMPLETION_INDEX),
        ]),
        ..Framework::new(
            "JobSet",
            &[Has(JOB_SET)],
            Naming::of(&[&[Run(JOB_SET), Word(Label("jobset.sigs.k8s.io/replicatedjob-name"))]]),
        )
    },
    Framework {
        helpers: Helpers::AllBut("step-*"),
        retries: Retries::SAME_OWNER,
        ..Framework::new(
            "Tekton",
            &[TASK_RUN],
            // A pipeline that is written inline has the name of its run.
            Naming::of(&[
                &[Run(Label("tekton.dev/pipeline")), Word(Label("tekton.dev/pipelineTask"))],
                &[Word(Label("tekton.dev/task"))],
                &[Run(Label("tekton.dev/taskRun"))],
            ]),
        )
    },
    Framework {
        // An idle runner waits for a job for ever.
        lifetime: Unknown,
        helpers: Helpers::Named(&["dind"]),
        retries: Retries::SAME_OWNER,
        ..Framework::new(
            "Actions Runner Controller",
            &[Owner("actions.github.com", "EphemeralRunner")],
            Naming::of(&[&[Word(Label("actions.github.com/scale-set-name"))]]),
        )
    },
    Framework {
        // A service's container can have any name.
        helpers: Helpers::AllBut("build"),
        start_timeout_seconds: Some(180),
        ..Framework::new(
            "GitLab Runner",
            &[Has(GITLAB_JOB), Has(Label("job.runner.gitlab.com/pod"))],
            Naming::of(&[
                &[
                    Word(Label("project.runner.gitlab.com/namespace")),
                    Word(Label("project.runner.gitlab.com/name")),
                    Word(GITLAB_JOB),
                ],
                &[Word(Annotation("project.runner.gitlab.com/id")), Word(GITLAB_JOB)],
            ]),
        )
    },
    Framework {
        helpers: Helpers::Named(&["agent", "checkout"]),
        retries: Retries::Same(&[
            Annotation("buildkite.com/build-url"),
            Annotation("buildkite.com/step-key"),
        ]),
        start_timeout_seconds: Some(900),
        ..Framework::new(
            "Buildkite",
            &[Has(BUILDKITE_PIPELINE), JobPrefix("buildkite")],
            Naming::of(&[
                &[Word(BUILDKITE_PIPELINE), Word(Annotation("buildkite.com/step-key"))],
                &[Word(BUILDKITE_PIPELINE)],
            ]),
        )
    },
    jenkins::FRAMEWORK,
    Framework {
        retries: Retries::Same(&[Label("nextflow.io/taskName"), Label("nextflow.io/runName")]),
        ..Framework::new(
            "Nextflow",
            &[Has(NEXTFLOW_PROCESS), JobPrefix("nf")],
            Naming::of(&[&[Word(NEXTFLOW_PROCESS)]]),
        )
    },
    Framework {
        learned_as: Some("snakemake-rule"),
        ..Framework::new("Snakemake", &[JobPrefix("snakejob")], Naming::of(&[]))
    },
];

/// Kueue puts this label on the pods of a workload that it has admitted.
pub const KUEUE_POD_SET: &str = "kueue.x-k8s.io/podset";

const AIRFLOW_RETRIES: Retries =
    Retries::Same(&[Label("run_id"), Label("dag_id"), Label("task_id"), Label("map_index")]);
const BUILDKITE_PIPELINE: Key = Annotation("buildkite.com/pipeline-slug");
const DAGSTER_JOB: Key = Label("dagster/job");
const DAGSTER_LOCATION: Key = Label("dagster/code-location");
const DAGSTER_OP: Key = Label("dagster/op");
const GITLAB_JOB: Key = Annotation("job.runner.gitlab.com/name");
const JOB_SET: Key = Label("jobset.sigs.k8s.io/jobset-name");
const METAFLOW_FLOW: Key = Annotation("metaflow/flow_name");
const NEXTFLOW_PROCESS: Key = Label("nextflow.io/processName");
const PREFECT_FLOW: Key = Label("prefect.io/flow-name");
const RAY: Sign = Owner("ray.io", "RayCluster");
const REPLICA_TYPE: Key = Label("training.kubeflow.org/replica-type");
const SPARK_APP: Key = Label("spark-app-name");
const SPARK_EXECUTOR: Sign = Is(SPARK_ROLE, "executor");
const SPARK_ROLE: Key = Label("spark-role");
const SPARK_SCHEDULE: Key = Label("sparkoperator.k8s.io/scheduled-app-name");
const TASK_RUN: Sign = Owner("tekton.dev", "TaskRun");
const TRAINING_JOB: Key = Label("training.kubeflow.org/job-name");

pub fn all() -> impl Iterator<Item = &'static Framework> {
    FRAMEWORKS.iter().chain(OWNERS)
}

/// The labels and annotations that recognising and naming a pod can take.
pub static KEYS: LazyLock<BTreeSet<Key>> = LazyLock::new(|| {
    let of_framework = |it: &Framework| {
        let signs = it.signs.iter().chain(it.exceptions.iter().map(|(sign, _)| sign));
        signs.filter_map(|sign| sign.key()).chain(it.naming.keys()).collect::<Vec<_>>()
    };
    all().flat_map(of_framework).collect()
});

pub fn with_owner(kind: &str) -> Option<&'static Kinds> {
    all().flat_map(|it| &it.kinds).find(|kinds| kinds.owner == kind)
}

/// Those among which this kind is. A manifest may leave its group out.
pub fn of_kind(group: &str, kind: &str) -> Option<&'static Kinds> {
    all().flat_map(|it| &it.kinds).find(|it| {
        [it.group, ""].contains(&group) && (it.owner == kind || it.parents.contains(&kind))
    })
}

/// At its creation, the time until the pod or its framework ends it.
pub fn time_left(pod: &PodSummary, created: SystemTime) -> Option<Duration> {
    let own = pod.spec.active_deadline_seconds.map(Duration::from_secs);
    // Tekton gives the pod half as much again as the TaskRun has.
    let own = own.map(|it| if TASK_RUN.is_on(&pod.metadata) { it / 3 * 2 } else { it });
    let frameworks = deadline(pod).map(|it| it.duration_since(created).unwrap_or_default());
    own.into_iter().chain(frameworks).min()
}

fn deadline(pod: &PodSummary) -> Option<SystemTime> {
    let mut variables = pod.spec.containers.iter().flat_map(|container| &container.env);
    let found =
        variables.find(|variable| all().any(|it| it.deadline_variable == Some(&variable.name)))?;
    // Argo writes the year 1 for no deadline.
    duration::system_time(duration::parse_time(found.value.as_deref()?)?)
}
