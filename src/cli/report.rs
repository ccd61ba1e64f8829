//! `jobpack report`.

mod listing;

use std::path::PathBuf;

use anyhow::anyhow;
use jiff::Timestamp;

use super::output::Output;
use super::terminal::{Verdict, say};
use super::{config, page};
use crate::input::diagnostic::Diagnostic;
use crate::input::manifest::MAX_FILE_MIB;
use crate::input::source::Source;
use crate::input::unavailable::Unavailable;
use crate::input::words::count;
use crate::inspect::inventory::dump::{self, Dump};
use crate::inspect::inventory::{Inventory, Setup};
use crate::inspect::io::deployed::Deployed;
use crate::inspect::io::inventory::Origin;
use crate::inspect::io::observe;
use crate::inspect::report::{Report, html};
use crate::policy::files;
use crate::runtime::clock;
use crate::runtime::executor::single_threaded_runtime;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Read no cluster, but the output of `kubectl get nodes,pods -A -o json`; `-` is standard input
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Also write one self-contained page that draws the nodes and their pods; `-` prints only that
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    config: config::Args,
}

impl Args {
    pub fn run(self) -> anyhow::Result<Verdict> {
        self.config.claim_stdin(&self.files);
        page::spare_inputs(self.html.as_deref(), self.inputs());
        let runtime = single_threaded_runtime()?;
        let (setup, inventory, taken) = match self.files[..] {
            [] => runtime.block_on(self.read_cluster())?,
            _ => runtime.block_on(self.read_files())?,
        };
        let report = Report::of(&inventory, &setup, taken.unwrap_or(clock::now()))
            .map_err(|Unavailable(why)| anyhow!(why))?;
        if page::write(self.html.as_deref(), || html::page(&report))? {
            self.output.print(&report, || listing::render(&report))?;
        }
        Ok(Verdict::Fine)
    }

    fn inputs(&self) -> impl Iterator<Item = &PathBuf> {
        self.files.iter().chain(&self.config.policies).chain(&self.config.usage)
    }

    async fn read_cluster(&self) -> anyhow::Result<(Setup, Inventory, Option<Timestamp>)> {
        let ((policies, usage), cluster) = (self.config.given()?, &self.config.cluster);
        let reached = observe::reach(cluster.named_or_current()).await;
        let client = &Ok(reached.map_err(|Unavailable(why)| anyhow!(why))?.0);
        let setup = Deployed { client, namespace: &cluster.namespace }.setup(policies, usage).await;
        let inventory = Origin::Cluster(client).inventory(&setup).await;
        Ok((setup, inventory, None))
    }

    async fn read_files(&self) -> anyhow::Result<(Setup, Inventory, Option<Timestamp>)> {
        let (policies, usage) = self.config.given()?;
        let mut dump = Dump::default();
        for path in &self.files {
            for file in files::documents_at(path)? {
                dump.add(&Source::read(&file, MAX_FILE_MIB)?)?;
            }
        }
        if let Some(kind) = ["Node", "Pod"].into_iter().find(|kind| !dump.has(kind)) {
            let names: Vec<_> = self.files.iter().map(|file| file.display().to_string()).collect();
            let error = Diagnostic::error(format!("there is no {kind} in {}", names.join(", ")));
            return Err(error.cure(format!("give the output of `{}`", dump::COMMAND)).into());
        }
        for (kind, objects) in dump.unused() {
            say(format_args!(
                "Skipping {} of the kind {kind:?}.",
                count(objects, "object", "objects")
            ));
        }
        let setup = Setup::offline(&self.config.cluster.namespace, policies, usage);
        let mut inventory = Origin::Dump(&dump).inventory(&setup).await;
        inventory.doubt_what_is_absent_from(&dump, &setup);
        let taken = inventory.latest_time();
        Ok((setup, inventory, taken))
    }
}
