//! The flags that all commands share.

use std::path::{Path, PathBuf};

use crate::diagnostic::Diagnostic;
use crate::policy::PolicySet;
use crate::usage::LoadedTable;
use crate::{cluster, inputs, names};

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Shared options")]
#[group(id = "shared")]
pub struct Args {
    /// A policy file, or a folder of them without its subfolders; repeatable [default: the embedded policy]
    #[arg(long, value_name = "PATH", env = "JOBPACK_POLICIES")]
    pub policies: Vec<PathBuf>,
    /// The usage table, as CSV
    #[arg(long, value_name = "FILE", env = "JOBPACK_USAGE")]
    pub usage: Option<PathBuf>,
    #[command(flatten)]
    pub cluster: ClusterArgs,
}

#[derive(Debug, clap::Args)]
pub struct ClusterArgs {
    /// jobpack's own namespace, whose pods are never changed
    #[arg(long, env = "JOBPACK_NAMESPACE", default_value = "jobpack-system", value_parser = namespace)]
    pub namespace: String,
    /// The cluster to talk to; KUBECONFIG alone names none
    #[arg(long, value_name = "FILE", env = "JOBPACK_KUBECONFIG")]
    kubeconfig: Option<PathBuf>,
    /// The context to use; by itself, one of kubectl's own configuration
    #[arg(long, value_name = "NAME", env = "JOBPACK_CONTEXT")]
    context: Option<String>,
}

pub fn namespace(name: &str) -> Result<String, &'static str> {
    names::is_dns_label(name).then(|| name.to_owned()).ok_or(names::DNS_NAME_RULE)
}

impl Args {
    pub fn policies(&self) -> Result<PolicySet, Vec<Diagnostic>> {
        Ok(inputs::policies(&self.policies)?.value)
    }

    /// Empty when no table is named.
    pub fn usage(&self) -> Result<LoadedTable, Diagnostic> {
        Ok(self.usage.as_deref().map(inputs::usage).transpose()?.unwrap_or_default().value)
    }

    pub fn claim_stdin(&self, other_inputs: &[PathBuf]) {
        claim_stdin(self.policies.iter().chain(&self.usage).chain(other_inputs));
    }
}

impl ClusterArgs {
    /// `KUBECONFIG` and `~/.kube/config` alone name no cluster: they often lead to production.
    pub fn named(&self) -> Option<cluster::Address> {
        let (file, context) = (self.kubeconfig.clone(), self.context.clone());
        (file.is_some() || context.is_some())
            .then_some(cluster::Address::Kubeconfig { file, context })
    }

    /// Ends the process if no cluster is named and it runs in none.
    pub fn required(&self, what: &str) -> cluster::Address {
        self.named().or_else(cluster::Address::own).unwrap_or_else(|| {
            super::wrong_call(&format!("outside a pod, {what} needs --kubeconfig or --context"))
        })
    }
}

/// Ends the process if standard input is named twice, since the second read would be empty.
pub fn claim_stdin<'a>(inputs: impl Iterator<Item = &'a PathBuf>) {
    if inputs.filter(|path| *path == Path::new("-")).count() > 1 {
        super::wrong_call("`-` can stand for only one input; name a file for the others");
    }
}
