//! Arguments, terminal output and exit codes.

use std::process::ExitCode;

use clap::Parser;

mod args;
mod authoring;
mod client;
mod demo;
mod logging;
mod manifests;
mod next;
mod plan;
mod rbac;
mod release;
mod run;
mod serve;
mod signals;
mod state;
mod test;
mod undo;
mod webhooks;

/// Automate Kubernetes with small, sandboxed Rhai scripts.
///
/// Start with `kubechore demo`, which needs no cluster.
#[derive(Parser)]
#[command(name = "kubechore", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    global: args::Global,
}

#[derive(clap::Subcommand)]
enum Command {
    #[command(flatten)]
    Demo(demo::Command),
    /// Run the daemon
    Serve(Box<serve::Arguments>),
    /// Run a chore once, with no daemon
    Run(run::Arguments),
    #[command(flatten)]
    Next(next::Command),
    #[command(flatten)]
    Authoring(authoring::Command),
    #[command(flatten)]
    Test(test::Command),
    /// Check a folder of chores, and print its ConfigMaps and RBAC, to apply beside an installed chart
    Manifests(manifests::Arguments),
    #[command(flatten)]
    Rbac(rbac::Command),
    #[command(flatten)]
    Client(client::Command),
    /// Take back what runs deleted or changed, with your own rights and no daemon
    Undo(undo::Arguments),
    /// Read and change a chore's store, with your own rights and no daemon
    #[command(subcommand)]
    State(state::Command),
    #[command(flatten)]
    Webhooks(webhooks::Command),
    /// Take the finalizers of removed chores off their objects
    Release(release::Arguments),
    /// The daemon starts this itself, for chores with `isolation: process`
    #[command(hide = true)]
    Worker { memory: u64 },
}

pub fn main() -> ExitCode {
    let Cli { command, global } = Cli::parse();
    let _ = crate::tls::provider().install_default();
    crate::script::release_large_blocks_at_once();
    let outcome = match command {
        Command::Demo(command) => demo::run(command, &global),
        Command::Serve(arguments) => serve::run(*arguments, &global),
        Command::Run(arguments) => run::run(arguments, &global),
        Command::Release(arguments) => release::run(arguments, &global),
        Command::Undo(arguments) => undo::run(arguments, &global),
        Command::State(command) => state::run(command, &global),
        Command::Next(command) => next::run(command, &global),
        Command::Authoring(command) => authoring::run(command, &global),
        Command::Test(command) => test::run(command, &global),
        Command::Manifests(arguments) => manifests::run(arguments, &global),
        Command::Rbac(command) => rbac::run(command, &global),
        Command::Client(command) => client::run(command, &global),
        Command::Webhooks(command) => webhooks::run(command, &global),
        Command::Worker { memory } => crate::isolation::serve(memory).map(|()| ExitCode::SUCCESS).map_err(Into::into),
    };
    outcome.unwrap_or_else(|error| {
        anstream::eprintln!("error: {error:#}");
        ExitCode::from(if error.is::<args::Usage>() { 2 } else { 1 })
    })
}
