//! The agents of Jenkins' Kubernetes plugin.

use crate::workload::framework::{Framework, Helpers, Lifetime};
use crate::workload::metadata::{Key, PodMetadata};
use crate::workload::naming::{Names, Naming};
use crate::workload::sign::Sign;

pub const FRAMEWORK: Framework = Framework {
    // Only a pipeline's own agent has a run. With `idleMinutes`, even that stays for further builds.
    lifetime: Lifetime::Endless,
    exceptions: &[(Sign::Has(RUN_URL), Lifetime::Unknown)],
    helpers: Helpers::Named(&["jnlp"]),
    // That of the agent template in its Helm chart. Other agents have 1,000 s.
    start_timeout_seconds: Some(100),
    ..Framework::new(
        "Jenkins",
        &[Sign::Has(Key::Label("jenkins/label"))],
        Naming::By(workloads, &[RUN_URL]),
    )
};

/// Such as `job/FOLDER/job/NAME/41/`.
const RUN_URL: Key = Key::Annotation("runUrl");

fn workloads(pod: &dyn PodMetadata) -> Names<'_> {
    let steps: Vec<_> = pod.word(RUN_URL).unwrap_or_default().split('/').collect();
    let jobs = steps.chunks_exact(2).filter(|pair| pair[0] == "job").map(|pair| pair[1]);
    let name = jobs.collect::<Vec<_>>().join("/");
    Names::from_iter((!name.is_empty()).then_some(name.into()))
}
