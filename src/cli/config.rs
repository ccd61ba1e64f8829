//! The flags that all commands share.

use std::path::{Path, PathBuf};

use crate::input::diagnostic::Diagnostic;
use crate::k8s::names;
use crate::policy::{PolicySet, files};
use crate::runtime::client::ClusterAddress;
use crate::runtime::reload::WatchedFiles;
use crate::usage::io::table_file;
use crate::usage::{LoadedTable, UsageTable};

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Shared options")]
#[group(id = "shared")]
pub struct Args {
    /// A policy file, or a folder of them without its subfolders; repeatable [default: the built-in policy; for doctor and report, the deployed ones]
    #[arg(long, value_name = "PATH", env = "JOBPACK_POLICIES")]
    pub policies: Vec<PathBuf>,
    /// A usage table, as CSV; repeatable, and for each value the first that has one wins
    #[arg(long, value_name = "FILE", env = "JOBPACK_USAGE")]
    pub usage: Vec<PathBuf>,
    #[command(flatten)]
    pub cluster: ClusterArgs,
}

#[derive(Debug, clap::Args)]
pub struct ClusterArgs {
    /// jobpack's own namespace, whose pods are never changed
    #[arg(short, long, env = "JOBPACK_NAMESPACE", default_value = "jobpack-system", value_parser = namespace)]
    pub namespace: String,
    /// The cluster to talk to; check and test read none, and only commands that change nothing there fall back on kubectl's current one
    #[arg(long, value_name = "FILE", env = "JOBPACK_KUBECONFIG")]
    kubeconfig: Option<PathBuf>,
    /// The context to use; by itself, one of kubectl's own configuration
    #[arg(long, value_name = "NAME", env = "JOBPACK_CONTEXT")]
    context: Option<String>,
}

/// For a command that acts on pods, whose `--namespace` must mean what kubectl's does.
pub fn own_namespace_flag(flag: clap::Arg) -> clap::Arg {
    flag.short(None).long("jobpack-namespace")
}

pub fn namespace(name: &str) -> Result<String, &'static str> {
    names::is_dns_label(name).then(|| name.to_owned()).ok_or(names::DNS_NAME_RULE)
}

pub fn object_name(name: &str) -> Result<String, &'static str> {
    names::is_dns_subdomain(name).then(|| name.to_owned()).ok_or(names::DNS_NAME_RULE)
}

impl Args {
    pub fn policies(&self) -> Result<PolicySet, Vec<Diagnostic>> {
        Ok(files::policies(&self.policies)?.value)
    }

    /// Call this before they are first read.
    pub fn watch_policies(&self, source: &'static str) -> WatchedFiles {
        let paths = self.policies.clone();
        WatchedFiles::new(source, move || files::all_policy_files(&paths).collect())
    }

    /// Empty when no table is named.
    pub fn usage(&self) -> Result<LoadedTable, Diagnostic> {
        let tables = self.usage.iter().map(|path| table_file::usage(path));
        Ok(table_file::stacked(tables.collect::<Result<_, _>>()?).value)
    }

    /// Only those that are named, for a command that can find the deployed ones.
    pub fn given(&self) -> anyhow::Result<(Option<PolicySet>, Option<UsageTable>)> {
        let policies = (!self.policies.is_empty()).then(|| self.policies()).transpose();
        let usage = (!self.usage.is_empty()).then(|| self.usage()).transpose()?;
        usage.iter().flat_map(|loaded| &loaded.diagnostics).for_each(super::terminal::tell);
        Ok((policies.map_err(invalid_policies)?, usage.map(|loaded| loaded.table)))
    }

    pub fn claim_stdin(&self, other_inputs: &[PathBuf]) {
        claim_stdin(self.policies.iter().chain(&self.usage).chain(other_inputs));
    }
}

/// Shows each error, and gives one to end with.
pub fn invalid_policies(errors: Vec<Diagnostic>) -> anyhow::Error {
    errors.iter().for_each(super::terminal::tell);
    anyhow::anyhow!("the policies are invalid")
}

impl ClusterArgs {
    /// `KUBECONFIG` and `~/.kube/config` alone name no cluster: they often lead to production.
    pub fn named(&self) -> Option<ClusterAddress> {
        let (file, context) = (self.kubeconfig.clone(), self.context.clone());
        (file.is_some() || context.is_some())
            .then_some(ClusterAddress::Kubeconfig { file, context })
    }

    /// For a command that only reads, and is mostly run for production.
    pub fn named_or_current(&self) -> ClusterAddress {
        self.named().unwrap_or_else(ClusterAddress::current)
    }

    pub fn as_kubectl_flags(&self) -> Vec<String> {
        let file =
            self.kubeconfig.iter().map(|it| ["--kubeconfig".into(), it.display().to_string()]);
        file.chain(self.context.iter().map(|it| ["--context".into(), it.clone()]))
            .flatten()
            .collect()
    }

    /// Ends the process if no cluster is named and it runs in none.
    pub fn required(&self, what: &str) -> ClusterAddress {
        self.named().or_else(ClusterAddress::own).unwrap_or_else(|| {
            super::terminal::wrong_call(&format!(
                "outside a pod, {what} needs --kubeconfig or --context"
            ))
        })
    }
}

/// Ends the process if standard input is named twice, since the second read would be empty.
pub fn claim_stdin<'a>(inputs: impl Iterator<Item = &'a PathBuf>) {
    if inputs.filter(|path| *path == Path::new("-")).count() > 1 {
        super::terminal::wrong_call("`-` can stand for only one input; name a file for the others");
    }
}

pub fn percent(text: &str) -> Result<f64, String> {
    let number = text.strip_suffix('%').unwrap_or(text).trim_end().parse::<f64>().ok();
    match number.filter(|number| (0.0..=1000.0).contains(number)) {
        Some(share) if 0.0 < share && share < 1.0 && !text.ends_with('%') => Err(format!(
            "this is in percent: write {}, or {text}% if you mean so little",
            (share * 1e4).round() / 100.0
        )),
        Some(number) => Ok(number),
        None => Err("write a number of percent from 0 to 1000, such as 15".into()),
    }
}

pub fn price(text: &str) -> Result<f64, &'static str> {
    let price = text.parse().ok().filter(|price: &f64| price.is_finite() && *price >= 0.0);
    price.ok_or("write a number with no currency, such as 0.68")
}
