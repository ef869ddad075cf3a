//! Which of the runs that have ended stay in memory, and which of those keep their recording.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use jiff::Timestamp;

use super::is_frequent;
use crate::chore::ChoreName;
use crate::run::recording::Recording;
use crate::run::{RunRecord, RunStatus};

const RUNS_PER_CATEGORY: usize = 50;
const LATEST_RECORDINGS: usize = 3;
/// So that a person can read a failure, and still download it.
const OPENED_RECORDINGS: usize = 5;
const DISTINCT_ERRORS: usize = 10;
const MAX_TOTAL_BYTES: usize = 16 << 20;
const CATEGORIES: usize = 5;
const FAILURES: usize = 0;

/// Each has its own room, so that no flood of plans or watch runs pushes out a failure, a cron run or a change.
fn category(record: &RunRecord) -> usize {
    if record.status == RunStatus::Failed {
        return FAILURES;
    }
    1 + 2 * usize::from(is_frequent(record)) + usize::from(record.made_changes())
}

/// A removed chore's runs stay too, until others need the room.
#[derive(Default)]
pub struct Ended {
    chores: HashMap<ChoreName, ChoreRuns>,
    bytes: usize,
}

/// The oldest run of each category comes first.
#[derive(Default)]
struct ChoreRuns {
    kept: [VecDeque<Kept>; CATEGORIES],
    bytes: usize,
    has_dropped_changes: bool,
    /// The start of the latest run that had to make room.
    dropped_until: Option<Timestamp>,
    /// The IDs of the failures that were last asked for.
    opened: VecDeque<String>,
}

struct Kept {
    record: Arc<RunRecord>,
    recording: Option<Arc<Recording>>,
    bytes: usize,
    /// Set on the first run with this error. Retries push out neither it nor its recording.
    first_of: Option<String>,
}

impl Kept {
    fn may_go(&self, opened: &VecDeque<String>) -> bool {
        self.first_of.is_none() && !opened.contains(&self.record.id)
    }
}

impl Ended {
    pub fn records(&self, chore: Option<&str>) -> impl Iterator<Item = &Arc<RunRecord>> {
        let chores: Vec<&ChoreRuns> = match chore {
            Some(chore) => self.chores.get(chore).into_iter().collect(),
            None => self.chores.values().collect(),
        };
        chores.into_iter().flat_map(|runs| runs.kept.iter().flatten()).map(|kept| &kept.record)
    }

    pub fn recording(&self, id: &str) -> Option<Arc<Recording>> {
        let mut all = self.chores.values().flat_map(|runs| runs.kept.iter().flatten());
        all.find(|kept| kept.record.id == id)?.recording.clone()
    }

    pub fn has_dropped_changes(&self, chore: &str) -> bool {
        self.chores.get(chore).is_some_and(|runs| runs.has_dropped_changes)
    }

    pub fn dropped_until(&self, is_meant: impl Fn(&ChoreName) -> bool) -> Option<Timestamp> {
        self.chores.iter().filter(|(chore, _)| is_meant(chore)).filter_map(|(_, runs)| runs.dropped_until).max()
    }

    pub fn note_opened(&mut self, run: &RunRecord) {
        let Some(ChoreRuns { opened, .. }) = self.chores.get_mut(&run.chore) else { return };
        opened.retain(|id| *id != run.id);
        opened.push_front(run.id.clone());
        opened.truncate(OPENED_RECORDINGS);
    }

    pub fn failure_mut(&mut self, chore: &ChoreName, id: &str) -> Option<&mut Arc<RunRecord>> {
        let failures = self.chores.get_mut(chore)?.kept[FAILURES].iter_mut();
        failures.rev().map(|kept| &mut kept.record).find(|record| record.id == id)
    }

    pub fn insert(&mut self, record: Arc<RunRecord>, recording: Option<Recording>) {
        let runs = self.chores.entry(record.chore.clone()).or_default();
        self.bytes -= runs.bytes;
        runs.insert(record, recording);
        self.bytes += runs.bytes;
        while self.bytes > MAX_TOTAL_BYTES {
            let Some(largest) = self.largest() else { break };
            let longest = (0..CATEGORIES).max_by_key(|category| largest.kept[*category].len()).unwrap_or(0);
            self.bytes -= largest.drop_oldest(longest);
        }
    }

    /// All the chores of a tenant count as one, so that many of them push out no more than one would.
    fn largest(&mut self) -> Option<&mut ChoreRuns> {
        let mut parties = HashMap::<&str, usize>::new();
        self.chores.iter().for_each(|(chore, runs)| *parties.entry(chore.party()).or_default() += runs.bytes);
        let chore = self.chores.iter().max_by_key(|(chore, runs)| (parties[chore.party()], runs.bytes))?.0.clone();
        self.chores.get_mut(&chore)
    }
}

impl ChoreRuns {
    fn insert(&mut self, record: Arc<RunRecord>, recording: Option<Recording>) {
        let category = category(&record);
        let list = &mut self.kept[category];
        let first_of = recording.as_ref().and_then(|_| note_if_new(list, &record));
        let (bytes, now) = (record.size() + recording.as_ref().map_or(0, Recording::size), Timestamp::now());
        let index =
            list.iter().rposition(|kept| kept.record.recency(now) <= record.recency(now)).map_or(0, |at| at + 1);
        list.insert(index, Kept { record, recording: recording.map(Arc::new), bytes, first_of });
        self.bytes += bytes;
        let recorded = list.iter_mut().rev().filter(|kept| kept.recording.is_some());
        for kept in recorded.skip(LATEST_RECORDINGS).filter(|kept| kept.may_go(&self.opened)) {
            kept.recording = None;
            Arc::make_mut(&mut kept.record).has_recording = false;
            self.bytes -= std::mem::replace(&mut kept.bytes, kept.record.size()) - kept.bytes;
        }
        if list.len() > RUNS_PER_CATEGORY {
            self.drop_oldest(category);
        }
    }

    /// Returns the bytes that this frees.
    fn drop_oldest(&mut self, category: usize) -> usize {
        let list = &mut self.kept[category];
        let Some(dropped) = list.remove(list.iter().position(|kept| kept.may_go(&self.opened)).unwrap_or(0)) else {
            return 0;
        };
        self.has_dropped_changes |= dropped.record.made_changes();
        self.dropped_until = self.dropped_until.max(Some(dropped.record.started_at));
        self.bytes -= dropped.bytes;
        dropped.bytes
    }
}

/// The run's error, if it is the first to have that and there is room. Those of an earlier version make room.
fn note_if_new(list: &mut VecDeque<Kept>, record: &RunRecord) -> Option<String> {
    let error = signature(record)?;
    let mut firsts: Vec<&mut Kept> = list.iter_mut().filter(|kept| kept.first_of.is_some()).collect();
    if firsts.iter().any(|kept| kept.first_of.as_ref() == Some(&error)) {
        return None;
    }
    if firsts.len() >= DISTINCT_ERRORS {
        firsts.iter_mut().find(|kept| kept.record.version != record.version)?.first_of = None;
    }
    Some(error)
}

/// Errors are the same if they differ only in numbers and in the names of their objects.
fn signature(record: &RunRecord) -> Option<String> {
    let error = record.error.as_ref()?;
    let own_name = record.object.as_ref().map(|object| object.name.as_str());
    let words = error.message.split(|c: char| !c.is_alphanumeric() && !matches!(c, '-' | '.'));
    let words = words.filter(|word| Some(*word) != own_name && !word.contains(|c: char| c.is_ascii_digit()));
    let words: Vec<&str> = words.filter(|word| !word.is_empty()).take(30).collect();
    Some(format!("{} {} {:?} {:?} {}", record.version, error.kind, error.file, error.line, words.join(" ")))
}
