//! The commands that stop a chore or a run, and let one go on.

use std::process::ExitCode;
use std::time::Duration;

use serde_json::Value;

use super::connection;
use super::pauses::{Chores, Switch, switch};
use super::text::one_line;
use super::{print_json, print_run};
use crate::chore::brakes::Pause;
use crate::cli::args::{Global, Output, Usage, print};
use crate::run::{RunRecord, RunStatus};
use crate::web::wire::PauseRequest;

const PATIENCE: Duration = Duration::from_secs(60);

#[derive(clap::Subcommand)]
pub enum Command {
    /// Stop a chore, or all of them, until it is resumed. With no daemon to answer, this uses the kubeconfig
    Pause {
        #[command(flatten)]
        chores: Chores,
        /// Why, for whoever finds it paused
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
        /// End the pause by itself after this long
        #[arg(long = "for", value_name = "DURATION")]
        length: Option<String>,
    },
    /// Let a paused chore go on. One that its budget paused gets that anew
    Resume {
        #[command(flatten)]
        chores: Chores,
        /// Go on with the version that runs, even if the latest edit is not live
        #[arg(long)]
        force: bool,
    },
    /// End one run
    Cancel(OneRun),
    /// Carry out a plan that waits
    Approve(OneRun),
    /// Drop a plan that waits
    Reject(OneRun),
    /// Let an edit go live that its rehearsal holds back
    Accept {
        /// The chore
        name: String,
        #[command(flatten)]
        server: connection::Options,
    },
}

#[derive(clap::Args)]
pub struct OneRun {
    /// The run's ID
    #[arg(value_name = "RUN")]
    id: String,
    #[command(flatten)]
    server: connection::Options,
}

pub async fn run(command: Command, global: &Global) -> anyhow::Result<ExitCode> {
    match command {
        Command::Pause { chores, reason, length } => {
            Pause::new("", None, length.as_deref()).map_err(|problem| Usage(format!("--for: {problem}")))?;
            switch(chores, Switch::Pause(PauseRequest { reason, length }), global).await
        }
        Command::Resume { chores, force } => switch(chores, Switch::Resume { force }, global).await,
        Command::Cancel(run) => end(run, "cancel", global).await,
        Command::Reject(run) => end(run, "reject", global).await,
        Command::Approve(OneRun { id, server }) => {
            let record = server.connect(global).await?.start_run(&["runs", &id, "approve"], &[], String::new()).await?;
            print_run(&record, global.output);
            Ok(if record.status == RunStatus::Succeeded { ExitCode::SUCCESS } else { ExitCode::FAILURE })
        }
        Command::Accept { name, server } => {
            let answer: Value =
                server.connect(global).await?.post(&["chores", &name, "accept"], &[], String::new(), PATIENCE).await?;
            match global.output {
                Output::Json => print_json(&answer),
                Output::Text => {
                    print(&format!("Version {} of {name} goes live.\n", answer["version"].as_str().unwrap_or_default()))
                }
            }
            Ok(ExitCode::SUCCESS)
        }
    }
}

async fn end(OneRun { id, server }: OneRun, verb: &str, global: &Global) -> anyhow::Result<ExitCode> {
    let record: RunRecord =
        server.connect(global).await?.post(&["runs", &id, verb], &[], String::new(), PATIENCE).await?;
    let outcome = match (&record.error, &record.reason) {
        (Some(error), _) => format!("has ended after {} changes: {}", record.changes.len(), error.message),
        (None, Some(reason)) => format!("is dropped: {reason}"),
        (None, None) if record.status == RunStatus::Running => "will end as soon as it has a worker".into(),
        (None, None) => "had just ended by itself".into(),
    };
    match global.output {
        Output::Json => print_json(&record),
        Output::Text => print(&format!("Run {id} of {} {}.\n", record.chore, one_line(&outcome))),
    }
    Ok(ExitCode::SUCCESS)
}
