//! `pause` and `resume`: through a daemon if one answers, and else with the kubeconfig.

use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::Context;
use reqwest::StatusCode;
use serde_json::{Value, json};

use super::connection::{self, Connection, NoTunnel};
use super::print_json;
use super::runs::status_of;
use super::text::one_line;
use crate::brakes::{Brakes, PAUSES_NAME};
use crate::chore::ChoreName;
use crate::chore::brakes::Pause;
use crate::cli::args::{Global, Output, Usage, print};
use crate::clock::Clock;
use crate::cluster::packed::{Holder, Packed};
use crate::cluster::{Cluster, Request};
use crate::config::yaml::suggest;
use crate::kubernetes::decode;
use crate::library::stored_chore;
use crate::web::wire::{PauseAnswer, PauseRequest};

/// After this, the kubeconfig is the quicker way to a pause.
const PAUSE_PATIENCE: Duration = Duration::from_secs(3);
const ASK_AGAIN_AFTER: Duration = Duration::from_millis(200);
/// A resume may wait for a rehearsal.
const RESUME_PATIENCE: Duration = Duration::from_secs(30);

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

pub enum Switch {
    Pause(PauseRequest),
    Resume { force: bool },
}

pub async fn switch(Chores { name, server, .. }: Chores, switch: Switch, global: &Global) -> anyhow::Result<ExitCode> {
    let (answer, has_token, tunnel) = match server.connect(global).await {
        Ok(daemon) => (ask_until_heard(&daemon, name.as_ref(), &switch).await, daemon.has_token(), daemon.tunnel()),
        Err(error) if error.is::<NoTunnel>() => (Err(error), false, None),
        Err(error) => return Err(error),
    };
    let answer = match answer {
        Err(error) if is_unanswered(&error, has_token) => {
            anstream::eprintln!("{error:#}\nUsing the kubeconfig instead.");
            let storing = async {
                // A piped kubeconfig can be read only once, and a plugin may ask a person.
                let (cluster, namespace) = match tunnel {
                    Some(tunnel) => (tunnel.cluster.clone(), tunnel.namespace.clone()),
                    None => global
                        .connect(&Default::default())
                        .await
                        .map(|(all, namespace)| (all.local().clone(), namespace))?,
                };
                store(name.as_ref(), &switch, cluster, &namespace).await
            };
            storing.await.context("nothing was stored")?
        }
        Err(error) if status_of(&error) == Some(StatusCode::UNAUTHORIZED) => {
            anyhow::bail!("{error:#}; with no token at all, this command uses your kubeconfig")
        }
        answer => answer?,
    };
    if global.output == Output::Json {
        print_json(&answer);
        return Ok(ExitCode::SUCCESS);
    }
    let line = match (&name, answer.pause.as_ref().filter(|_| matches!(switch, Switch::Pause(_)))) {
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

/// A daemon that is busy is worth a short wait, since it knows its namespace and the kubeconfig may not.
async fn ask_until_heard(
    daemon: &Connection,
    name: Option<&ChoreName>,
    switch: &Switch,
) -> anyhow::Result<PauseAnswer> {
    let give_up = Instant::now() + PAUSE_PATIENCE;
    loop {
        match ask(daemon, name, switch).await {
            Err(error) if status_of(&error) == Some(StatusCode::TOO_MANY_REQUESTS) && Instant::now() < give_up => {
                tokio::time::sleep(ASK_AGAIN_AFTER).await;
            }
            answer => return answer,
        }
    }
}

async fn ask(daemon: &Connection, name: Option<&ChoreName>, switch: &Switch) -> anyhow::Result<PauseAnswer> {
    let path = |verb| name.map_or_else(|| vec![verb], |name| vec!["chores", name.as_str(), verb]);
    match switch {
        Switch::Pause(request) => daemon.post(&path("pause"), &[], json!(request).to_string(), PAUSE_PATIENCE).await,
        Switch::Resume { force } => {
            daemon.post(&path("resume"), &[("force", force.to_string())], String::new(), RESUME_PATIENCE).await
        }
    }
}

/// A daemon that says no to a token has answered. With none, the right to write its ConfigMaps is still enough.
fn is_unanswered(error: &anyhow::Error, has_token: bool) -> bool {
    match status_of(error) {
        Some(StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) => !has_token,
        Some(status) => status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS,
        None => true,
    }
}

async fn store(
    name: Option<&ChoreName>,
    switch: &Switch,
    cluster: Cluster,
    namespace: &str,
) -> anyhow::Result<PauseAnswer> {
    let brakes = Brakes::new(cluster.clone(), namespace, Clock::system());
    brakes.pauses.load().await?;
    let mut notes = vec![format!(
        "this holds for the installation in the namespace `{namespace}`, and no daemon has checked that or the name; -n \
         names another"
    )];
    let pause = match switch {
        Switch::Resume { .. } => {
            notes.push("nor has one checked that the latest edit is live, as `kubechore status` would show".into());
            notes.extend(brakes.resume(name).await?);
            name.and_then(|name| brakes.pauses.of(name))
        }
        Switch::Pause(PauseRequest { reason, length }) => {
            let by = user_name(&cluster).await;
            let pause = Pause::new(&by, reason.as_deref(), length.as_deref()).map_err(Usage)?;
            let (pause, more) = brakes.pause(name, pause).await?;
            notes.extend(more);
            notes.push(format!("any {}", Pause::admission_note(name.map_or("a chore", ChoreName::as_str))));
            Some(pause)
        }
    };
    if let Some(doubt) = doubt_about_aim(Packed::new(cluster, namespace), name).await {
        anstream::eprintln!("warning: {doubt}");
    }
    Ok(PauseAnswer { pause, notes })
}

/// A pause in the wrong namespace, or with a misspelt name, stops nothing. What a daemon has stored is the only clue.
async fn doubt_about_aim(stored: Packed, name: Option<&ChoreName>) -> Option<String> {
    let (namespace, mut objects) = (stored.namespace(), stored.list(Holder::ConfigMap, "").await.ok()?);
    objects.retain(|object| object.name != PAUSES_NAME);
    if objects.is_empty() {
        return Some(format!(
            "no daemon has stored anything in the namespace `{namespace}`, so it may be the wrong one"
        ));
    }
    let known: Vec<&str> = objects.iter().filter_map(|object| stored_chore(&object.labels)).collect();
    let name = name.filter(|name| !known.is_empty() && !known.contains(&name.short().as_ref()))?;
    let hint = suggest(name.as_str(), known.iter().copied());
    Some(format!("`{name}` is not among the chores in the namespace `{namespace}`: {hint}"))
}

async fn user_name(cluster: &Cluster) -> String {
    let review = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"});
    let answer = cluster.send(Request::create("/apis/authentication.k8s.io/v1/selfsubjectreviews", &review)).await;
    let review: Value = answer.and_then(|answer| decode(&answer)).unwrap_or_default();
    review["status"]["userInfo"]["username"].as_str().unwrap_or("someone with a kubeconfig").into()
}
