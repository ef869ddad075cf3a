//! The commands that stop a chore or a run, and let one go on.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use reqwest::StatusCode;
use serde_json::{Value, json};

use super::connection::{self, Connection};
use super::runs::status_of;
use super::text::one_line;
use super::{print_json, print_run};
use crate::brakes::{Brakes, Subject};
use crate::chore::ChoreName;
use crate::chore::brakes::Pause;
use crate::cli::args::{Global, Output, Usage, print};
use crate::clock::Clock;
use crate::cluster::{Cluster, Request};
use crate::kubernetes::decode;
use crate::run::{RunRecord, RunStatus};
use crate::web::wire::{PauseAnswer, PauseRequest};

/// After this, the kubeconfig is the quicker way to a pause.
const PAUSE_PATIENCE: Duration = Duration::from_secs(3);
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
pub struct Chores {
    /// The chore
    #[arg(required_unless_present = "all")]
    name: Option<ChoreName>,
    /// Every chore
    #[arg(long, conflicts_with = "name")]
    all: bool,
    #[command(flatten)]
    server: connection::Options,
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
            switch(chores, Some(PauseRequest { reason, length }), global).await
        }
        Command::Resume { chores } => switch(chores, None, global).await,
        Command::Cancel(run) => end(run, "cancel", global.output).await,
        Command::Reject(run) => end(run, "reject", global.output).await,
        Command::Approve(OneRun { id, server }) => {
            let record = server.connect()?.start_run(&["runs", &id, "approve"], &[], String::new()).await?;
            print_run(&record, global.output);
            Ok(if record.status == RunStatus::Succeeded { ExitCode::SUCCESS } else { ExitCode::FAILURE })
        }
        Command::Accept { name, server } => {
            let answer: Value = server.connect()?.post(&["chores", &name, "accept"], String::new(), PATIENCE).await?;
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

async fn end(OneRun { id, server }: OneRun, verb: &str, output: Output) -> anyhow::Result<ExitCode> {
    let record: RunRecord = server.connect()?.post(&["runs", &id, verb], String::new(), PATIENCE).await?;
    let outcome = match (&record.error, &record.reason) {
        (Some(error), _) => format!("has ended after {} changes: {}", record.changes.len(), error.message),
        (None, Some(reason)) => format!("is dropped: {reason}"),
        (None, None) if record.status == RunStatus::Running => "will end as soon as it has a worker".into(),
        (None, None) => "had just ended by itself".into(),
    };
    match output {
        Output::Json => print_json(&record),
        Output::Text => print(&format!("Run {id} of {} {}.\n", record.chore, one_line(&outcome))),
    }
    Ok(ExitCode::SUCCESS)
}

/// Pauses if there is a `request`, and else resumes.
async fn switch(
    Chores { name, server, .. }: Chores,
    request: Option<PauseRequest>,
    global: &Global,
) -> anyhow::Result<ExitCode> {
    let daemon = server.connect()?;
    let answer = match ask(&daemon, name.as_ref(), request.as_ref()).await {
        Err(error) if is_unanswered(&error, &daemon) => {
            anstream::eprintln!("{error:#}\nUsing the kubeconfig instead.");
            store(name.as_ref(), request.as_ref(), global).await.context("nothing was stored")?
        }
        answer => answer?,
    };
    if global.output == Output::Json {
        print_json(&answer);
        return Ok(ExitCode::SUCCESS);
    }
    let line = match (&name, answer.pause.as_ref().filter(|_| request.is_some())) {
        (Some(name), Some(pause)) => format!("{name} is {pause}"),
        (None, Some(pause)) => format!("Every chore is {}", Pause { all: false, ..pause.clone() }),
        (Some(name), None) if answer.pause.is_some() => format!("{name} has no pause of its own now"),
        (Some(name), None) => format!("{name} is resumed"),
        (None, None) => "The pause on all chores has ended".into(),
    };
    print(&format!("{}.\n", one_line(&line)));
    for note in &answer.notes {
        print(&format!("Note: {}.\n", one_line(note)));
    }
    Ok(ExitCode::SUCCESS)
}

async fn ask(
    daemon: &Connection,
    name: Option<&ChoreName>,
    request: Option<&PauseRequest>,
) -> anyhow::Result<PauseAnswer> {
    let (verb, body) = request.map_or(("resume", String::new()), |request| ("pause", json!(request).to_string()));
    let path = name.map_or_else(|| vec![verb], |name| vec!["chores", name.as_str(), verb]);
    daemon.post(&path, body, PAUSE_PATIENCE).await
}

/// A daemon that says no has answered.
fn is_unanswered(error: &anyhow::Error, daemon: &Connection) -> bool {
    match status_of(error) {
        Some(StatusCode::UNAUTHORIZED) => !daemon.has_token(),
        Some(status) => status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS,
        None => true,
    }
}

async fn store(
    name: Option<&ChoreName>,
    request: Option<&PauseRequest>,
    global: &Global,
) -> anyhow::Result<PauseAnswer> {
    let (clusters, namespace) = global.connect(&Default::default()).await?;
    let brakes = Brakes::new(clusters.local().clone(), &namespace, Clock::system());
    brakes.pauses.load().await?;
    let mut notes = vec![format!(
        "this holds for the installation in the namespace `{namespace}`, and no daemon has checked that or the name; -n \
         names another"
    )];
    let Some(PauseRequest { reason, length }) = request else {
        notes.extend(brakes.resume(name).await?);
        return Ok(PauseAnswer { pause: name.and_then(|name| brakes.pauses.of(name)), notes });
    };
    let pause = Pause::new(&user_name(clusters.local()).await, reason.as_deref(), length.as_deref()).map_err(Usage)?;
    let subject = name.cloned().map_or(Subject::All, Subject::Chore);
    brakes.pauses.set(&subject, pause).await?;
    notes.push(Pause::admission_note(name.map_or("any chore", ChoreName::as_str)));
    Ok(PauseAnswer { pause: brakes.pauses.on(&subject), notes })
}

async fn user_name(cluster: &Cluster) -> String {
    let review = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"});
    let answer = cluster.send(Request::create("/apis/authentication.k8s.io/v1/selfsubjectreviews", &review)).await;
    let review: Value = answer.and_then(|answer| decode(&answer)).unwrap_or_default();
    review["status"]["userInfo"]["username"].as_str().unwrap_or("someone with a kubeconfig").into()
}
