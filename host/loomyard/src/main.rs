//! The `loomyard` command.

mod config;
mod show;
mod verbs;

use std::io::{self, IsTerminal};
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use loomyard_sim::printable;
use tracing_subscriber::EnvFilter;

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
    /// Run two policy sets on a synthetic workload, side by side
    Demo(verbs::demo::Args),
    /// Replay a trace under a set of policies
    Simulate(verbs::simulate::Args),
    /// Write a synthetic trace
    Generate(verbs::generate::Args),
    /// Check scenario files against the real scheduler and real policies
    Scenario(verbs::scenario::Args),
    /// Measure allocations a second
    Bench(verbs::bench::Args),
    /// Describe policies
    #[command(subcommand)]
    Policy(verbs::policy::Verb),
}

fn main() -> ExitCode {
    let Cli { verb, common } = Cli::parse();
    let filter = EnvFilter::try_from_env("LOOMYARD_LOG").unwrap_or_else(|_| "warn".into());
    let logs = tracing_subscriber::fmt().with_ansi(io::stderr().is_terminal());
    logs.with_env_filter(filter).with_writer(io::stderr).init();
    let outcome = match verb {
        Verb::Demo(args) => args.run(&common),
        Verb::Simulate(args) => args.run(&common),
        Verb::Generate(args) => args.run(&common),
        Verb::Scenario(args) => args.run(&common),
        Verb::Bench(args) => args.run(&common),
        Verb::Policy(verb) => verb.run(&common),
    };
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    // Whoever closed the pipe has read enough.
    if error.downcast_ref::<io::Error>().is_some_and(|e| e.kind() == io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    let lines: Vec<_> = format!("{error:#}").lines().map(printable).collect();
    eprintln!("error: {}", lines.join("\n"));
    ExitCode::FAILURE
}
