//! How far an undo reaches: the entries of the changes that were made, and the changes that have no entry.

use std::collections::{BTreeSet, HashMap, HashSet};

use jiff::Timestamp;

use super::batches::off_runtime;
use super::{Journal, Line, Reader, Search};
use crate::chore::ChoreName;
use crate::effect::Kept;
use crate::fault::Fault;
use crate::masker::MASK;
use crate::run::{Change, ObjectChange, RunRecord, RunStatus, STATE_RESOURCE};

pub struct Reach {
    /// From the oldest to the newest.
    pub lines: Vec<Line>,
    /// What the runs did that no entry takes back, and what could not be read.
    pub beyond: Vec<String>,
    /// The chores whose runs these are.
    pub chores: BTreeSet<ChoreName>,
}

impl Journal {
    pub async fn reach(&self, search: &Search, reader: Reader) -> Result<Reach, Fault> {
        let (mut entries, since) = (self.entries.find(search, reader).await?, search.since);
        let needle = search.run.as_deref().unwrap_or_default();
        let mut runs = self.records.find(search, needle, usize::MAX, |run| Some(run.cut_details_to(0))).await?;
        runs.items.retain(|run| {
            let end = run.started_at.as_millisecond().saturating_add_unsigned(run.duration_ms);
            run.status == RunStatus::Running || since.is_none_or(|since| end >= since.as_millisecond())
        });
        let weigh = move || {
            let made = Made::by(&runs.items);
            entries.items.retain(|line| made.may_include(line));
            let mut beyond = beyond_undo(&runs.items, &entries.items, since);
            beyond.extend(entries.problems.into_iter().chain(runs.problems));
            let chores = entries.items.iter().map(|line| &line.chore).chain(runs.items.iter().map(|run| &run.chore));
            Reach { chores: chores.cloned().collect(), lines: entries.items, beyond }
        };
        off_runtime(weigh).await
    }
}

fn is_removal(change: &ObjectChange) -> bool {
    matches!(change.verb.as_str(), "delete" | "evict")
}

/// For each run that has ended, its changes: whether each is a removal, and its object, or `None` if that was masked.
struct Made<'a>(HashMap<&'a str, HashSet<(bool, Option<String>)>>);

impl<'a> Made<'a> {
    fn by(runs: &'a [RunRecord]) -> Self {
        let key = |change: &Change| match change {
            Change::Object(change) => {
                Some((is_removal(change), Some(change.object.to_string()).filter(|object| !object.contains(MASK))))
            }
            Change::Http(_) => None,
        };
        let ended = runs.iter().filter(|run| run.status != RunStatus::Running);
        Self(ended.map(|run| (run.id.as_str(), run.changes.iter().filter_map(key).collect())).collect())
    }

    /// An entry is stored before its change is sent, which may then fail. With no final record, as after a crash, that is open.
    fn may_include(&self, line: &Line) -> bool {
        let Some(changes) = self.0.get(line.run.as_str()) else { return true };
        let (object, removes) =
            (line.entry.target.object_ref(&line.entry.name), matches!(line.entry.kept, Kept::Object(_)));
        [Some(object.to_string()), None].into_iter().any(|object| changes.contains(&(removes, object)))
    }
}

/// A line for each change that no entry takes back.
fn beyond_undo(runs: &[RunRecord], lines: &[Line], since: Option<Timestamp>) -> Vec<String> {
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
