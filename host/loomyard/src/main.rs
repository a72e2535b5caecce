//! The `loomyard` command.

mod config;
mod logging;
mod output;
mod progress;
mod show;
mod verbs;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use loomyard_sim::printable;

/// Requests, jobs and rows are made on one thread and freed on another, which is slow in glibc.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A cluster scheduler whose decisions are WebAssembly plug-ins.
#[derive(Parser)]
#[command(version, after_help = "Start with `loomyard demo`.")]
struct Cli {
    #[command(subcommand)]
    verb: Verb,
    #[command(flatten)]
    common: verbs::Common,
}

#[derive(Subcommand)]
enum Verb {
    /// Compare two policies on a synthetic workload, and write a report
    Demo(verbs::demo::Args),
    /// Replay a trace under a set of policies
    Simulate(verbs::simulate::Args),
    /// Replay a trace under several sets of policies, and say which is better
    Compare(verbs::compare::Args),
    /// Write a synthetic trace
    Generate(verbs::generate::Args),
    /// Check scenario files against the real scheduler and real policies
    Scenario(verbs::scenario::Args),
    /// Measure allocations a second
    Bench(verbs::bench::Args),
    /// Describe policies, and swap a daemon's
    #[command(subcommand)]
    Policy(verbs::policy::Verb),
    /// Run the scheduler as a service
    Serve(verbs::serve::Args),
    /// Run the daemon as a scheduler of a Kubernetes cluster
    Kube(verbs::kube::Args),
    /// Play a trace against a running daemon, with simulated nodes and apps
    Drive(verbs::drive::Args),
    /// A/B test policies in a running daemon
    Experiment(verbs::experiment::Args),
    /// Write what a daemon has run as a trace
    Export(verbs::export::Args),
    #[command(flatten)]
    Operate(verbs::operate::Verb),
    #[command(flatten)]
    Reference(verbs::reference::Verb),
}

fn main() -> ExitCode {
    if let Some(status) = config::run_as_compiler() {
        return status;
    }
    let Cli { verb, common } = Cli::parse();
    match &verb {
        Verb::Serve(args) => logging::start_for_daemon(args.daemon.log_json),
        Verb::Kube(args) => logging::start_for_daemon(args.daemon.log_json),
        _ => logging::start_for_command(),
    }
    let outcome = match verb {
        Verb::Demo(args) => args.run(&common),
        Verb::Simulate(args) => args.run(&common),
        Verb::Compare(args) => args.run(&common),
        Verb::Experiment(args) => args.run(&common),
        Verb::Export(args) => args.run(&common),
        Verb::Generate(args) => args.run(&common),
        Verb::Scenario(args) => args.run(&common),
        Verb::Bench(args) => args.run(&common),
        Verb::Policy(verb) => verb.run(&common),
        Verb::Serve(args) => args.run(&common),
        Verb::Kube(args) => args.run(&common),
        Verb::Drive(args) => args.run(&common),
        Verb::Operate(verb) => verb.run(&common),
        Verb::Reference(verb) => verb.run(&common, Cli::command()),
    };
    let failure = outcome.err().map(|error| {
        let lines: Vec<_> = format!("{error:#}").lines().map(printable).collect();
        format!("error: {}", lines.join("\n"))
    });
    let status = if failure.is_some() { ExitCode::FAILURE } else { ExitCode::SUCCESS };
    logging::finish(failure);
    status
}
