//! `status`: every chore in a table, or one with the reasons why it did or didn't run.

use std::process::ExitCode;

use jiff::Timestamp;

use super::connection::Connection;
use super::print_json;
use super::text::{Table, finished, one_line, relative};
use crate::cli::args::Output;
use crate::run::RunStatus;
use crate::status::{Failure, Health};
use crate::web::wire::{
    BudgetStatus, ChoreDetail, ChoreState, ChoreStatus, DaemonStatus, List, RunSummary, TriggerStatus,
};

const RUNS_EXAMINED: usize = 100;
const SHOWN_FAILURES: usize = 5;

pub async fn list(daemon: &Connection, output: Output) -> anyhow::Result<ExitCode> {
    let chores: List<ChoreStatus> = daemon.get(&["chores"], &[]).await?;
    if output == Output::Json {
        print_json(&chores);
        return Ok(ExitCode::SUCCESS);
    }
    let status: DaemonStatus = daemon.get(&["status"], &[]).await?;
    for problem in &status.problems {
        anstream::eprintln!("warning: {}", one_line(&problem.to_string()));
    }
    if status.dropped_log_lines > 0 {
        anstream::eprintln!("warning: {} log lines were dropped, as nothing read them", status.dropped_log_lines);
    }
    if chores.items.is_empty() {
        anstream::eprintln!("No chores are loaded. `kubechore new NAME` writes one.");
        return Ok(ExitCode::SUCCESS);
    }
    let mut rows = vec![["NAME", "STATE", "TRIGGERS", "LAST RUN", "NEXT RUN", "REASON"].map(String::from)];
    rows.extend(chores.items.iter().map(|chore| {
        let mut kinds: Vec<_> = chore.triggers.iter().map(|trigger| trigger.kind.as_str()).collect();
        kinds.dedup();
        let failure = chore.failing.first().map(|failure| &failure.message);
        let waiting = chore.pending.first().map(|id| format!("the plan {id} waits for approval"));
        [
            chore.name.clone(),
            state(chore),
            if kinds.is_empty() { "-".into() } else { kinds.join(",") },
            chore.last_run.as_ref().map_or("-".into(), |run| outcome(run, status.time)),
            chore.next_run.map_or("-".into(), |slot| relative(slot, status.time)),
            chore
                .reason
                .iter()
                .chain(&waiting)
                .chain(&chore.notices)
                .chain(failure)
                .next()
                .cloned()
                .unwrap_or_default(),
        ]
    }));
    finished(Table::default().print(&rows))
}

pub async fn explain(daemon: &Connection, name: &str, output: Output) -> anyhow::Result<ExitCode> {
    let detail: ChoreDetail = daemon.get(&["chores", name], &[]).await?;
    if output == Output::Json {
        print_json(&detail);
        return Ok(ExitCode::SUCCESS);
    }
    let (chore, status) = (detail.status, daemon.get::<DaemonStatus>(&["status"], &[]).await?);
    // Only the leader has the history, and the chore's state already says if there is none.
    let runs = match status.leader.as_ref() == Some(&status.identity) {
        true => {
            let query = [("chore", name.into()), ("limit", RUNS_EXAMINED.to_string()), ("summary", "true".into())];
            daemon.get::<List<RunSummary>>(&["runs"], &query).await?.items
        }
        false => Vec::new(),
    };
    let now = status.time;
    field("Name", [chore.name.clone()]);
    field("Description", Some(chore.description.clone()).filter(|text| !text.is_empty()));
    field("State", [state(&chore)]);
    field("Version", chore.version.clone());
    field("Leader", [status.leader.clone().unwrap_or("none".into())]);
    field("Triggers", chore.triggers.iter().map(|trigger| describe(trigger, now)));
    field("Budget", chore.budgets.iter().map(describe_budget));
    field("Next run", chore.next_run.map(|slot| format!("{slot} ({})", relative(slot, now))));
    field("Last run", chore.last_run.iter().map(|run| format!("{} ({})", outcome(run, now), run.outcome.id)));

    let findings = findings(&chore, &status, &runs);
    anstream::println!("\n{}", if findings.is_empty() { "Nothing keeps it from running." } else { "Findings:" });
    for finding in findings {
        anstream::println!("  - {}", one_line(&finding));
    }
    Ok(ExitCode::SUCCESS)
}

fn field(label: &str, values: impl IntoIterator<Item = String>) {
    let mut label = format!("{label}:");
    for value in values {
        anstream::println!("{:14}{}", std::mem::take(&mut label), one_line(&value));
    }
}

fn state(chore: &ChoreStatus) -> String {
    let failing = if chore.health == Health::Failing { ", failing" } else { "" };
    format!("{}{failing}{}", chore.state.as_str(), if chore.dry_run { " (dry run)" } else { "" })
}

fn outcome(run: &RunSummary, now: Timestamp) -> String {
    format!("{} {}", run.outcome.status.as_str(), relative(run.outcome.started_at, now))
}

fn describe(trigger: &TriggerStatus, now: Timestamp) -> String {
    let objects = trigger.health.objects.map(|count| format!("; objects in view: {count}"));
    let last = trigger.health.last_event.map(|time| format!("; last event {}", relative(time, now)));
    format!("{}{}{}", trigger.description, objects.unwrap_or_default(), last.unwrap_or_default())
}

fn describe_budget(BudgetStatus { deletes, writes, per, ceiling, spent }: &BudgetStatus) -> String {
    let counts =
        [(deletes, spent.map(|spent| spent.deletes), "deletes"), (writes, spent.map(|spent| spent.writes), "writes")];
    let counts = counts.into_iter().filter_map(|(most, spent, what)| {
        Some(format!("{}{} {what}", spent.map(|spent| format!("{spent} of ")).unwrap_or_default(), (*most)?))
    });
    format!("{} per {per}{}", counts.collect::<Vec<_>>().join(" and "), if *ceiling { " (maxBudget)" } else { "" })
}

/// Everything that keeps the chore from running, or from having the effect that its author expects.
fn findings(chore: &ChoreStatus, daemon: &DaemonStatus, runs: &[RunSummary]) -> Vec<String> {
    let mut found = Vec::new();
    found.extend(daemon.not_ready.iter().map(|reason| format!("The daemon isn't ready: {reason}")));
    found.extend(chore.problems.iter().map(|problem| match (problem.is_error(), chore.state) {
        (true, ChoreState::Invalid) => format!("It fails to load: {problem}"),
        (true, _) if chore.held => {
            format!("The latest edit failed its rehearsal, so the last good version runs: {problem}")
        }
        (true, _) => format!("The latest edit fails to load, so the last good version runs: {problem}"),
        (false, _) => format!("Warning: {problem}"),
    }));
    match chore.state {
        ChoreState::Invalid => {}
        ChoreState::Paused => found.extend(chore.pause.iter().map(|pause| {
            format!(
                "It is {pause}, since {}. `{}` lets it go on",
                relative(pause.since, daemon.time),
                pause.way_out(&chore.name)
            )
        })),
        ChoreState::Suspended => {
            found.push("It is suspended: its file says `suspend: true`, so no trigger fires".into())
        }
        _ if chore.triggers.is_empty() => {
            found.push(format!("It has no triggers, so it runs only on request: `kubechore trigger {}`", chore.name));
        }
        _ => found.extend(chore.triggers.iter().filter_map(|trigger| {
            let name = &trigger.name;
            match (&trigger.health.waiting, trigger.health.objects) {
                (Some(reason), _) => Some(format!("The trigger `{name}` is waiting: {reason}")),
                (None, Some(0)) => {
                    Some(format!("The trigger `{name}` sees no object: check its namespace and selectors"))
                }
                (None, _) => None,
            }
        })),
    }
    found.extend(chore.pending.iter().map(|id| {
        format!("A plan waits for approval. See `kubechore runs {id}`, then `kubechore approve {id}` or `reject`")
    }));
    found.extend(chore.notices.iter().cloned());
    if chore.dry_run {
        let cause = if daemon.dry_run { "The daemon has --dry-run" } else { "Its file says `dryRun: true`" };
        found.push(format!("{cause}, so its runs only plan"));
    }
    found.extend(history_findings(chore, runs, daemon.time));
    found.extend(chore.failing.iter().take(SHOWN_FAILURES).map(|failure| describe_failure(failure, daemon.time)));
    if chore.failing_count > SHOWN_FAILURES {
        found.push(format!("It is failing for {} more", chore.failing_count - SHOWN_FAILURES));
    }
    found
}

fn describe_failure(failure: &Failure, now: Timestamp) -> String {
    let Failure { object, since, run, kind, message, file, line, stopped, .. } = failure;
    let about = object.as_ref().map(|object| format!(" for `{}`", object.name)).unwrap_or_default();
    let place = file.as_ref().zip(*line).map(|(file, line)| format!("{file}:{line}: ")).unwrap_or_default();
    let why = match (stopped, object) {
        (true, Some(_)) => "it reached a limit, and runs again when the object, the script or the limit changes".into(),
        (true, None) => "it reached a limit, and was not retried".into(),
        (false, _) => format!("{kind}: {message}"),
    };
    format!(
        "Its last run{about} failed, first {}: {place}{why}. See `kubechore runs {run}` for what it did",
        relative(*since, now)
    )
}

fn history_findings(chore: &ChoreStatus, runs: &[RunSummary], now: Timestamp) -> Vec<String> {
    let with = |status| runs.iter().filter(move |run| run.outcome.status == status);
    let when = |run: &RunSummary| relative(run.outcome.started_at, now);
    let running =
        with(RunStatus::Running).map(|run| format!("Run {} is under way since {}", run.outcome.id, when(run)));
    // A plan that waits no longer is `skipped` too, though nothing went wrong.
    let slots = || with(RunStatus::Skipped).filter(|run| !run.dry_run || chore.dry_run);
    let skipped = slots().next().map(|latest| {
        let (count, reason) = (slots().count(), latest.reason.as_deref().unwrap_or_default());
        format!("It was skipped in {count} of its last {} runs, latest {}: {reason}", runs.len(), when(latest))
    });
    // Another object's success says nothing about one that keeps failing.
    let mut seen = Vec::new();
    let ended = runs.iter().filter(|run| matches!(run.outcome.status, RunStatus::Succeeded | RunStatus::Failed));
    let latest = ended.filter(|run| {
        !seen.contains(&&run.object) && {
            seen.push(&run.object);
            true
        }
    });
    // The chore's `failing` leaves plans out.
    let failed = latest.filter(|run| run.dry_run).filter_map(|run| {
        let (id, error) = (&run.outcome.id, run.error.as_ref()?);
        let about = run.object.as_ref().map(|object| format!(" for `{}`", object.name)).unwrap_or_default();
        Some(format!("Its last run{about} failed {}: {error}. See `kubechore runs {id}`", when(run)))
    });
    running.take(1).chain(skipped).chain(failed.take(SHOWN_FAILURES)).collect()
}
