//! `jobpack preview`.

mod explanation;
mod facts;
mod output;

use std::path::PathBuf;
use std::sync::Arc;

use serde::de::IgnoredAny;
use serde_json::Value;

use self::facts::Gatherer;
use self::output::{Format, Printer};
use super::{Verdict, config, say, tell};
use crate::admission::Review;
use crate::derive::{self, Derived, NoPods};
use crate::diagnostic::Diagnostic;
use crate::engine::{self, Decision, Snapshot};
use crate::manifest::{self, Manifest};
use crate::pod::Pod;
use crate::source::Source;

const MAX_MANIFEST_MIB: u64 = 512;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Pods, Jobs, CronJobs, Deployments, Argo workflows, Lists or AdmissionReviews, in YAML or JSON; also their Namespaces, LimitRanges and ResourceQuotas. `-` is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// What to print
    #[arg(short, long, value_name = "FORMAT", default_value = "diff")]
    output: Format,
    /// The namespace of objects that name none [default: the context's, or default]
    #[arg(long, value_name = "NAMESPACE", value_parser = config::namespace)]
    default_namespace: Option<String>,
    #[command(flatten)]
    config: config::Args,
}

/// One pod, and what the webhook would make of it.
struct Case<'a> {
    title: String,
    /// Set for an Argo template's pod.
    is_approximate: bool,
    before: &'a Value,
    view: &'a Pod<'a>,
    /// `None` for a review that the webhook passes untouched.
    decision: Option<Decision<'a>>,
}

struct Run {
    snapshot: Snapshot,
    gatherer: Gatherer,
    printer: Printer,
    verdict: Verdict,
}

impl Args {
    pub fn run(self) -> anyhow::Result<Verdict> {
        let Self { files, output, default_namespace, config } = self;
        config.claim_stdin(&files);
        let loaded = config
            .policies()
            .and_then(|policies| Ok((policies, config.usage().map_err(|error| vec![error])?)));
        let (policies, usage) = match loaded {
            Ok(loaded) => loaded,
            Err(errors) => {
                errors.iter().for_each(tell);
                return Ok(Verdict::Findings);
            }
        };
        // The server goes on without a bad row, so the preview does too.
        usage.diagnostics.into_iter().for_each(|finding| tell(&finding.into_warning()));

        let gatherer = Gatherer::new(config.cluster.named())?;
        let default_namespace = default_namespace.or_else(|| gatherer.default_namespace());
        let mut run = Run {
            // What a policy would do is of interest before any controller is installed.
            snapshot: Snapshot::new(policies, usage.table, &config.cluster.namespace)
                .with_controller(),
            gatherer,
            printer: Printer::new(output),
            verdict: Verdict::Fine,
        };
        for manifest in run.read(&files, default_namespace.as_deref()) {
            run.manifest(manifest)?;
        }
        if run.printer.finish()? == 0 && run.verdict == Verdict::Fine {
            let cure = "give a Pod, a Job, a CronJob, a Deployment, an Argo workflow or an AdmissionReview";
            run.fail(&Diagnostic::error("there is no pod to preview").cure(cure));
        }
        Ok(run.verdict)
    }
}

impl Run {
    fn fail(&mut self, error: &Diagnostic) {
        tell(error);
        self.verdict = Verdict::Findings;
    }

    /// Takes the facts out of all files first, so that their order does not matter. Bad input is
    /// reported and costs only itself.
    fn read(&mut self, files: &[PathBuf], default_namespace: Option<&str>) -> Vec<Manifest> {
        let mut others = Vec::new();
        for file in files {
            let read = Source::read(file, MAX_MANIFEST_MIB).and_then(|text| manifest::read(&text));
            for mut manifest in read.inspect_err(|error| self.fail(error)).unwrap_or_default() {
                let object = &mut manifest.object;
                if let (None, Some(namespace)) = (derive::namespace(object), default_namespace) {
                    derive::set(object, &["metadata", "namespace"], namespace);
                }
                match facts::kind_of(&manifest) {
                    Some(kind) => (self.gatherer.add_document(kind, &manifest))
                        .unwrap_or_else(|error| self.fail(&error)),
                    None => others.push(manifest),
                }
            }
        }
        others
    }

    /// The error is for a cluster that cannot be read, or output that cannot be written.
    fn manifest(&mut self, manifest: Manifest) -> anyhow::Result<()> {
        let subject = match derive::kind(&manifest.object) {
            "AdmissionReview" => subject_of_review(&manifest),
            _ => subject_of_object(manifest),
        };
        let Ok(mut subject) = subject.inspect_err(|error| self.fail(error)) else { return Ok(()) };
        for mut derived in std::mem::take(&mut subject.pods) {
            let facts = Arc::make_mut(&mut self.snapshot.facts);
            self.gatherer.gather(&subject.namespace, facts)?;
            if !subject.is_admitted {
                derive::apply_limit_ranges(&mut derived.pod, facts.of(&subject.namespace));
            }
            self.pod(&subject, &derived)?;
        }
        Ok(())
    }

    fn pod(&mut self, subject: &Subject, derived: &Derived) -> anyhow::Result<()> {
        let view = match subject.manifest.view(derived) {
            Ok(view) => view,
            Err(error) => {
                self.fail(&error);
                return Ok(());
            }
        };
        let namespace = &subject.namespace;
        let kind = derive::kind(&subject.manifest.object);
        let mut title = match kind {
            "Pod" | "" => format!("Pod {namespace}/{}", view.display_name()),
            _ => format!("{kind} {namespace}/{}", derive::name(&subject.manifest.object)),
        };
        if let Some(template) = &derived.template {
            title = format!("{title}, template {template}");
        }
        self.printer.print(&Case {
            title,
            is_approximate: derived.template.is_some(),
            before: &derived.pod,
            view: &view,
            decision: subject.is_created.then(|| engine::explain(&self.snapshot, namespace, &view)),
        })
    }
}

/// An object and its pods.
struct Subject {
    manifest: Manifest,
    namespace: String,
    pods: Vec<Derived>,
    /// Whether the pods come from a review, and so have their namespace's defaults already.
    is_admitted: bool,
    /// False for a review of an update or a deletion.
    is_created: bool,
}

fn subject_of_object(manifest: Manifest) -> Result<Subject, Diagnostic> {
    let (kind, name) = (derive::kind(&manifest.object), derive::name(&manifest.object));
    if kind.is_empty() {
        let error = Diagnostic::error("this is not a Kubernetes object").at(manifest.site(""));
        return Err(error.cure("give it `apiVersion` and `kind`"));
    }
    let pods = match derive::pods(&manifest.object) {
        Ok(pods) => pods,
        Err(why @ NoPods::Malformed(pointer)) => {
            let error = Diagnostic::error(format!("cannot preview {kind} {name}: {why}"));
            return Err(error
                .at(manifest.site(pointer))
                .cure("check the spelling and the indentation"));
        }
        Err(why) => {
            say(format_args!("Skipping {kind} {name}: {why}."));
            Vec::new()
        }
    };
    let namespace = derive::namespace(&manifest.object).unwrap_or("default").to_owned();
    Ok(Subject { manifest, namespace, pods, is_admitted: false, is_created: true })
}

fn subject_of_review(review: &Manifest) -> Result<Subject, Diagnostic> {
    let Review { request } = review.deserialize::<Review<'_, IgnoredAny>>(&review.object, "")?;
    let mut manifest = review.part("/request/object", review.object["request"]["object"].clone());
    let namespace = request.namespace_or(derive::namespace(&manifest.object)).to_owned();
    if request.object.is_none() {
        say("Skipping a review that has no object.");
        return Ok(Subject {
            manifest,
            namespace,
            pods: Vec::new(),
            is_admitted: true,
            is_created: false,
        });
    }
    if !request.is_of_pod() {
        derive::set(&mut manifest.object, &["metadata", "namespace"], namespace);
        return subject_of_object(manifest);
    }
    // The API server has filled this pod in already, and the patch must fit it exactly as it is.
    let pods =
        vec![Derived { pod: manifest.object.clone(), template: None, origin: String::new() }];
    let is_created = request.irrelevance().is_none();
    Ok(Subject { manifest, namespace, pods, is_admitted: true, is_created })
}
