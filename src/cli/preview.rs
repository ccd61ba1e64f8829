//! `jobpack preview`.

mod case;
mod explanation;
mod output;

use std::path::PathBuf;
use std::sync::Arc;

use self::case::Case;
use self::output::{Format, Printer};
use super::config;
use super::manifest_pods::{KINDS_WITH_PODS, ManifestPods};
use super::namespaces::{self, NamespaceLoader};
use super::terminal::{Verdict, tell};
use crate::engine::{self, Snapshot};
use crate::input::diagnostic::Diagnostic;
use crate::input::manifest::{self, Manifest};
use crate::input::object;
use crate::policy::files;
use crate::workload::template::Derived;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Pods, Jobs, CronJobs, Deployments, Argo workflows, Lists or AdmissionReviews, in YAML or JSON; also their Namespaces, LimitRanges and ResourceQuotas. A folder stands for its files, and `-` for standard input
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

struct Run {
    snapshot: Snapshot,
    loader: NamespaceLoader,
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

        let loader = NamespaceLoader::new(config.cluster.named())?;
        let default_namespace = default_namespace.or_else(|| loader.default_namespace());
        let mut run = Run {
            // What a policy would do is of interest before any controller is installed.
            snapshot: loader
                .snapshot(policies, usage.table, &config.cluster.namespace)
                .with_controller(),
            loader,
            printer: Printer::new(output),
            verdict: Verdict::Fine,
        };
        for subject in ManifestPods::all(run.read(&files, default_namespace.as_deref())) {
            match subject {
                Ok(subject) if subject.pods.is_empty() => {}
                Ok(subject) => run.subject(subject)?,
                Err(error) => run.fail(&error),
            }
        }
        if run.printer.finish()? == 0 && run.verdict == Verdict::Fine {
            run.fail(&Diagnostic::error("there is no pod to preview").cure(KINDS_WITH_PODS));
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
        let listed = files
            .iter()
            .map(|path| files::documents_at(path).inspect_err(|error| self.fail(error)));
        for file in Vec::from_iter(listed.flatten().flatten()) {
            let read = manifest::read_file(&file);
            for mut manifest in read.inspect_err(|error| self.fail(error)).unwrap_or_default() {
                let object = &mut manifest.object;
                if let (None, Some(namespace)) = (object::namespace(object), default_namespace) {
                    object::set(object, &["metadata", "namespace"], namespace);
                }
                match namespaces::kind_of(&manifest) {
                    Some(kind) => (self.loader.add_document(kind, &manifest))
                        .unwrap_or_else(|error| self.fail(&error)),
                    None => others.push(manifest),
                }
            }
        }
        others
    }

    /// The error is for a cluster that cannot be read, or output that cannot be written.
    fn subject(&mut self, mut subject: ManifestPods) -> anyhow::Result<()> {
        let facts = Arc::make_mut(&mut self.snapshot.facts);
        self.loader.gather(&subject.namespace, facts)?;
        subject.admit(facts);
        subject.pods.iter().try_for_each(|derived| self.pod(&subject, derived))
    }

    fn pod(&mut self, subject: &ManifestPods, derived: &Derived) -> anyhow::Result<()> {
        let view = match subject.view(derived) {
            Ok(view) => view,
            Err(error) => {
                self.fail(&error);
                return Ok(());
            }
        };
        let namespace = &subject.namespace;
        self.printer.print(&Case {
            title: subject.title(derived, &view),
            is_approximate: derived.template.is_some(),
            hint: subject.hint(derived),
            before: &derived.pod,
            view: &view,
            decision: subject.is_created.then(|| engine::explain(&self.snapshot, namespace, &view)),
        })
    }
}
