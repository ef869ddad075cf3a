//! What the runs' records add to the journal's entries: which changes were made, and which have no entry.

use std::collections::{BTreeSet, HashSet};

use jiff::Timestamp;

use crate::effect::Kept;
use crate::journal::Line;
use crate::masker::MASK;
use crate::run::{Change, ObjectChange, RunRecord, RunStatus, STATE_RESOURCE};

fn is_removal(change: &ObjectChange) -> bool {
    matches!(change.verb.as_str(), "delete" | "evict")
}

/// An entry is stored before its change is sent, which may then fail. With no final record, as after a crash, that is open.
pub fn may_have_happened(line: &Line, runs: &[RunRecord]) -> bool {
    let Some(run) = runs.iter().find(|run| run.id == line.run && run.status != RunStatus::Running) else { return true };
    let (object, removes) =
        (line.entry.target.object_ref(&line.entry.name), matches!(line.entry.kept, Kept::Object(_)));
    run.changes.iter().any(|change| match change {
        Change::Object(change) => {
            is_removal(change) == removes && (change.object == object || change.object.to_string().contains(MASK))
        }
        Change::Http(_) => false,
    })
}

/// A line for each change that no entry takes back.
pub fn beyond_undo(runs: &[RunRecord], lines: &[Line], since: Option<Timestamp>) -> Vec<String> {
    let kept: HashSet<(&str, String)> = lines
        .iter()
        .map(|line| (line.run.as_str(), line.entry.target.object_ref(&line.entry.name).to_string()))
        .collect();
    let (mut beyond, mut listed) = (Vec::new(), HashSet::new());
    for (run, change) in runs.iter().rev().flat_map(|run| run.changes.iter().map(move |change| (run, change))) {
        let began_earlier = since.is_some_and(|since| run.started_at < since);
        let why = match change {
            Change::Http(_) => "an HTTP call can't be taken back",
            Change::Object(ObjectChange { beyond_undo: Some(why), .. }) => why,
            Change::Object(change) if kept.contains(&(run.id.as_str(), change.object.to_string())) => continue,
            Change::Object(change) if change.object.resource == STATE_RESOURCE => {
                "state is not in the journal; `kubechore state set` changes it"
            }
            Change::Object(change) if change.verb == "create" || change.created => {
                "what a run created stays; delete it if it is not wanted"
            }
            Change::Object(_) if began_earlier => continue,
            Change::Object(change) if is_removal(change) => {
                "it was being deleted already, or the journal has no entry for it that you can read"
            }
            Change::Object(_) => "the journal keeps what a write replaced only with `undo: changes`",
        };
        let line = format!("{change}: {why}");
        if listed.insert(line.clone()) {
            beyond.push(line);
        }
    }
    for RunRecord { id, .. } in runs.iter().filter(|run| since.is_some_and(|since| run.started_at < since)) {
        beyond.push(format!("what the run {id} did before that span: `kubechore undo {id}` covers all of it"));
    }
    let ended: HashSet<&str> =
        runs.iter().filter(|run| run.status != RunStatus::Running).map(|run| run.id.as_str()).collect();
    let open: BTreeSet<&str> = lines.iter().map(|line| line.run.as_str()).filter(|run| !ended.contains(run)).collect();
    if let Some(run) = open.first() {
        beyond.push(format!(
            "maybe more: the end of the run {run} is not stored. If it has just ended, look again in a few seconds"
        ));
    }
    if lines.iter().any(|line| matches!(line.entry.kept, Kept::Object(_))) {
        beyond.push("whatever the garbage collector or a finalizer removed along with the deleted objects".into());
    }
    beyond
}
