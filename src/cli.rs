//! The command line. There is one module for each command.

mod check;
mod config;
mod controller;
mod cost;
mod daemon;
mod doctor;
mod explain;
mod history;
mod import;
mod manifest_pods;
mod namespaces;
mod off_hours;
mod output;
mod page;
mod preview;
mod progress;
mod release;
mod render;
mod report;
mod serve;
mod simulate;
mod socket;
mod terminal;
mod test;
mod usage;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use self::terminal::{Verdict, tell};
use crate::input::diagnostic::Diagnostic;
use crate::policy;

/// Packs, protects, right-sizes, paces and steers batch pods
#[derive(Debug, Parser)]
#[command(
    version,
    propagate_version = true,
    after_help = "Exit status: 0 fine, 1 findings or invalid input, 2 wrong call."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Run the admission webhook
    #[command(after_help = "Example:\n  jobpack serve --policies policies --usage usage.csv")]
    Serve(serve::Args),
    /// Show what would change in the pods of some manifests, and why
    #[command(after_help = "Example:\n  kubectl get cronjob nightly -o yaml | jobpack preview -")]
    Preview(preview::Args),
    /// Validate the policies and the usage table, warn of what is unwise, and show when pools sleep
    #[command(
        after_help = "Example:\n  jobpack check --policies policies --usage usage.csv --strict"
    )]
    Check(check::Args),
    /// Run your own test cases for policies
    #[command(after_help = "Example:\n  jobpack test policies/tests")]
    Test(test::Args),
    /// Find out whether jobpack works in a cluster, and what there works against it
    #[command(after_help = "Example:\n  jobpack doctor --context production --asg groups.json")]
    Doctor(doctor::Args),
    /// Say what jobpack did to one pod, why, and what the pod waits for
    #[command(after_help = "Example:\n  jobpack explain rollup-x7k2p -n reports")]
    Explain(explain::Args),
    /// Show what jobs have cost by namespace and workload, and what jobpack has saved
    #[command(after_help = "Example:\n  jobpack cost --since 30d --price 0.68 --html cost.html")]
    Cost(cost::Args),
    /// Show how full the nodes are, and what keeps each from being scaled in
    #[command(after_help = "Example:\n  jobpack report --context production --html report.html")]
    Report(report::Args),
    /// Play a trace of jobs, or a cluster's history, and show what jobpack would save
    #[command(
        after_help = "Example:\n  jobpack simulate trace.csv --price 0.68 --html saving.html"
    )]
    Simulate(Box<simulate::Args>),
    /// Write a usage table
    #[command(
        subcommand,
        after_help = "Example:\n  jobpack usage import krr.json --output usage.csv"
    )]
    Usage(usage::Command),
    /// Write policies from another tool's
    #[command(
        subcommand,
        after_help = "Example:\n  jobpack import kyverno rules.yaml > imported.yaml"
    )]
    Import(import::Command),
    /// Release paced pods node by node, and keep the off-hours schedules
    #[command(after_help = "Example:\n  jobpack controller --context staging")]
    Controller(controller::Args),
    /// Remove jobpack's scheduling gate from pods, with or without a controller
    #[command(after_help = "Example:\n  jobpack release --all --context production")]
    Release(release::Args),
    /// Put a schedule's NodePools to sleep until its next transition
    #[command(
        after_help = "Example:\n  jobpack sleep staging --for 2h --dry-run --context staging"
    )]
    Sleep(off_hours::sleep_and_wake::Sleep),
    /// Wake a schedule's NodePools until its next transition
    #[command(after_help = "Example:\n  jobpack wake staging --for 2h --context staging")]
    Wake(off_hours::sleep_and_wake::Wake),
    /// List the pods that wait and why, and the NodePools that have a schedule
    #[command(after_help = "Example:\n  jobpack status --context staging")]
    Status(off_hours::status::Args),
    /// Print the JSON Schema of policies and schedules, for editors
    #[command(after_help = "Example:\n  jobpack schema > policy.schema.json")]
    Schema,
    /// Print the completions for a shell
    #[command(after_help = "Example:\n  source <(jobpack completions bash)")]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

/// Runs the command that the process was called with.
pub fn run() -> ExitCode {
    let verdict = match Cli::parse().command {
        Command::Serve(args) => args.run(),
        Command::Preview(args) => args.run(),
        Command::Check(args) => args.run(),
        Command::Test(args) => args.run(),
        Command::Doctor(args) => args.run(),
        Command::Explain(args) => args.run(),
        Command::Cost(args) => args.run(),
        Command::Report(args) => args.run(),
        Command::Simulate(args) => args.run(),
        Command::Usage(command) => command.run(),
        Command::Import(command) => command.run(),
        Command::Controller(args) => args.run(),
        Command::Release(args) => args.run(),
        Command::Sleep(args) => args.run(),
        Command::Wake(args) => args.run(),
        Command::Status(args) => args.run(),
        Command::Schema => print_schema(),
        Command::Completions { shell } => print_completions(shell),
    };
    match verdict {
        Ok(Verdict::Fine) => return ExitCode::SUCCESS,
        Ok(Verdict::Findings) => {}
        // The reader has seen enough, as with `| head`.
        Err(error) if is_broken_pipe(&error) => return ExitCode::SUCCESS,
        Err(error) => match error.downcast_ref::<Diagnostic>().filter(|_| error.chain().len() == 1)
        {
            Some(diagnostic) => tell(diagnostic),
            None => tell(&Diagnostic::error(format!("{error:#}"))),
        },
    }
    ExitCode::FAILURE
}

fn is_broken_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

fn print_schema() -> anyhow::Result<Verdict> {
    writeln!(io::stdout(), "{}", serde_json::to_string_pretty(&policy::json_schema())?)?;
    Ok(Verdict::Fine)
}

fn print_completions(shell: clap_complete::Shell) -> anyhow::Result<Verdict> {
    // The generator panics if it cannot write.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "jobpack", &mut script);
    io::stdout().write_all(&script)?;
    Ok(Verdict::Fine)
}

#[test]
fn each_command_has_an_example_that_it_accepts() {
    let mut commands: Vec<_> = Cli::command().get_subcommands().cloned().collect();
    while let Some(command) = commands.pop() {
        commands.extend(command.get_subcommands().cloned());
        let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
        let (_, example) = help
            .split_once(" jobpack ")
            .or(help.split_once("(jobpack "))
            .unwrap_or_else(|| panic!("give {command} an example"));
        let call = example.split(['>', ')', '|', '\n']).next().unwrap();
        let words = ["jobpack".to_owned()].into_iter().chain(shlex::split(call).unwrap());
        assert!(Cli::try_parse_from(words).is_ok() && call.contains(command.get_name()), "{call}");
    }
}
