//! The undo command: shows a plan, asks, and restores.

use std::process::ExitCode;

use anyhow::bail;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::args::{self, Global, Output, print};
use super::logging;
use super::plan::{describe, printable};
use crate::brakes::Pauses;
use crate::chore::ChoreName;
use crate::clock::Clock;
use crate::fault::Fault;
use crate::journal::{Journal, Search, parse_since};
use crate::masker::Masker;
use crate::run::{FieldChange, ObjectChange};
use crate::undo::{Action, Step, Undo};

#[derive(clap::Args)]
pub struct Arguments {
    /// The ID of the run to take back
    #[arg(value_name = "RUN", required_unless_present = "chore", conflicts_with_all = ["chore", "since"])]
    run: Option<String>,
    /// Take back this chore's runs instead
    #[arg(long, value_name = "NAME", requires = "since")]
    chore: Option<ChoreName>,
    /// How far back, such as 10m, or a time such as 2030-03-30T02:30:00Z
    #[arg(long, value_name = "DURATION", value_parser = parse_since, requires = "chore")]
    since: Option<Timestamp>,
    /// Only show the plan
    #[arg(long)]
    dry_run: bool,
    /// Don't ask
    #[arg(short, long)]
    yes: bool,
}

pub fn run(arguments: Arguments, global: &Global) -> anyhow::Result<ExitCode> {
    logging::start_brief();
    let settings = global.settings()?;
    let since = arguments.since;
    let search = Search { chore: arguments.chore.as_ref().map(ToString::to_string), run: arguments.run.clone(), since };
    args::runtime()?.block_on(async {
        let (clusters, namespace) = global.connect(&settings).await?;
        let journal = Journal::new(clusters.local().clone(), &namespace, settings.journal);
        let pauses = Pauses::new(clusters.local().clone(), &namespace, Clock::system());
        pauses.load().await?;
        let undo = Undo::plan(&journal, clusters, &search).await?;
        if undo.chores.is_empty() {
            undo.beyond.iter().for_each(|problem| anstream::eprintln!("warning: {}", printable(problem)));
            bail!(
                "the journal in the namespace `{namespace}` has no change by {}: check that, and -n. A run's entries go \
                 after `journal.keep`. A plan has none: an approved one is carried out by another run, which \
                 `kubechore runs ID` names",
                arguments.run.as_ref().map_or("that chore in that time".into(), |run| format!("a run `{run}`"))
            );
        }
        let to_do = undo.steps.iter().filter(|step| !matches!(step.action, Action::Leave(_))).count();
        let live = undo.chores.iter().filter(|chore| to_do > 0 && !chore.is_adhoc() && pauses.of(chore).is_none());
        let warnings: Vec<String> = live.map(live_warning).collect();
        let plan = show(&undo, &warnings);
        match global.output {
            Output::Text => print(&plan),
            Output::Json if !arguments.dry_run && !arguments.yes => anstream::eprint!("{plan}"),
            Output::Json => {}
        }

        let mut outcomes = vec![None; undo.steps.len()];
        if to_do > 0 && !arguments.dry_run {
            if !arguments.yes && !is_confirmed(to_do) {
                bail!("nothing was changed: answer yes, or give --yes");
            }
            undo.carry_out(|index, outcome| {
                if let Err(fault) = &outcome {
                    anstream::eprintln!("error: {}", printable(&format!("{}: {fault}", undo.steps[index].object)));
                }
                outcomes[index] = Some(outcome);
            })
            .await;
        }
        let failed = outcomes.iter().flatten().filter(|outcome| outcome.is_err()).count();
        match global.output {
            Output::Json => {
                let items: Vec<Value> = undo.steps.iter().zip(&outcomes).map(|(step, outcome)| item(step, outcome.as_ref())).collect();
                let all = json!({"dryRun": arguments.dry_run, "items": items, "beyondUndo": undo.beyond, "warnings": warnings});
                print(&format!("{all:#}\n"));
            }
            Output::Text if to_do == 0 => print("There is nothing to do.\n"),
            Output::Text if arguments.dry_run => print(&format!("Plan: {to_do} to take back. This was a dry run: nothing was changed.\n")),
            Output::Text => print(&format!("Done: {} taken back, {failed} failed.\n", to_do - failed)),
        }
        Ok(if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    })
}

fn live_warning(chore: &ChoreName) -> String {
    format!(
        "`{chore}` is not paused. If it is still live as it was, it will delete or change these again: first run \
         `kubechore pause {chore}`, or mend it"
    )
}

fn masked_diff(step: &Step) -> Vec<FieldChange> {
    let mut diff = step.diff.clone();
    Masker::default().diff(&mut diff, step.object.resource == "secrets");
    diff
}

/// Every object is shown with its fields, since an entry can be forged.
fn show(undo: &Undo, warnings: &[String]) -> String {
    let mut text = String::new();
    for step in &undo.steps {
        text += &match &step.action {
            Action::Restore(_) => describe(&ObjectChange::new("create", step.object.clone(), masked_diff(step))),
            Action::Revert(_) => describe(&ObjectChange::new("patch", step.object.clone(), masked_diff(step))),
            Action::Leave(why) => printable(&format!("= leave {}: {why}\n", step.object)),
        };
        text.extend(step.notes.iter().map(|note| printable(&format!("    note: {note}\n"))));
    }
    let flagged = undo.steps.iter().filter_map(|step| Some(format!("{}: {}", step.object, step.grants_rights?)));
    let sections = [
        ("Beyond undo", undo.beyond.clone()),
        ("Check these, as whoever may write to the daemon's namespace can forge an entry", flagged.collect()),
        ("Warning", warnings.to_vec()),
    ];
    for (heading, lines) in sections.into_iter().filter(|(_, lines)| !lines.is_empty()) {
        text += &format!("\n{heading}:\n");
        text.extend(lines.iter().map(|line| printable(&format!("  - {line}\n"))));
    }
    text + "\n"
}

fn item(step: &Step, outcome: Option<&Result<(), Fault>>) -> Value {
    let (action, reason) = match &step.action {
        Action::Restore(_) => ("restore", None),
        Action::Revert(_) => ("revert", None),
        Action::Leave(why) => ("leave", Some(why)),
    };
    json!({
        "object": step.object, "action": action, "reason": reason, "diff": masked_diff(step), "notes": step.notes,
        "grantsRights": step.grants_rights.is_some(), "done": outcome.is_some_and(Result::is_ok),
        "error": outcome.and_then(|outcome| outcome.as_ref().err()).map(|fault| &fault.message),
    })
}

fn is_confirmed(count: usize) -> bool {
    anstream::eprint!("Take back {count}? [y/N] ");
    let mut answer = String::new();
    std::io::stdin().read_line(&mut answer).is_ok() && matches!(answer.trim().to_lowercase().as_str(), "y" | "yes")
}
