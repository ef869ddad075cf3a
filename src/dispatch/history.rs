//! The latest runs, in bounded memory.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::{Notify, broadcast};

use crate::chore::{ChoreName, EventType};
use crate::run::recording::Recording;
use crate::run::{Deadline, RunRecord, RunStatus};

const RUNS_PER_CATEGORY: usize = 50;
const RECORDINGS_PER_CHORE: usize = 3;
const MAX_RECORD_BYTES: usize = 1 << 20;
const MAX_TOTAL_BYTES: usize = 16 << 20;

/// Each has its own room, so that a flood of watch runs pushes out no failure and no cron run.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Category {
    Failed,
    Requested,
    Frequent,
}

impl Category {
    pub fn of(record: &RunRecord) -> Self {
        match record.status {
            RunStatus::Failed => Self::Failed,
            _ if record.event.is_watch() || record.event.is_admission() => Self::Frequent,
            _ => Self::Requested,
        }
    }
}

pub struct History {
    runs: Mutex<Runs>,
    updates: broadcast::Sender<Arc<RunRecord>>,
    pub(super) worth_saving: Notify,
}

#[derive(Default)]
struct Runs {
    /// With the time by which each should be over, once it has a worker.
    running: HashMap<String, (Arc<RunRecord>, Option<Deadline>)>,
    chores: HashMap<ChoreName, ChoreRuns>,
    bytes: usize,
    unsaved: BTreeSet<ChoreName>,
}

/// The oldest run of each category comes first.
#[derive(Default)]
struct ChoreRuns {
    kept: [VecDeque<Kept>; 3],
    bytes: usize,
}

struct Kept {
    record: Arc<RunRecord>,
    recording: Option<Arc<Recording>>,
    bytes: usize,
}

impl Default for History {
    fn default() -> Self {
        Self { runs: Mutex::default(), updates: broadcast::Sender::new(256), worth_saving: Notify::new() }
    }
}

impl History {
    /// Newest first.
    pub fn list(&self, chore: Option<&str>, status: Option<RunStatus>, limit: usize) -> Vec<Arc<RunRecord>> {
        let runs = self.runs.lock();
        let chore_runs: Vec<&ChoreRuns> = match chore {
            Some(chore) => runs.chores.get(chore).into_iter().collect(),
            None => runs.chores.values().collect(),
        };
        let running = runs
            .running
            .values()
            .map(|(record, _)| record)
            .filter(|record| chore.is_none_or(|chore| record.chore.as_str() == chore));
        let all = chore_runs
            .into_iter()
            .flat_map(|chore_runs| chore_runs.kept.iter().flatten())
            .map(|kept| &kept.record)
            .chain(running);
        let mut found: Vec<_> = all.filter(|record| status.is_none_or(|status| record.status == status)).collect();
        let now = Timestamp::now();
        found.sort_unstable_by(|a, b| (b.recency(now), &b.id).cmp(&(a.recency(now), &a.id)));
        found.into_iter().take(limit).cloned().collect()
    }

    pub fn get(&self, id: &str) -> Option<Arc<RunRecord>> {
        let runs = self.runs.lock();
        runs.running.get(id).map(|(record, _)| record).or_else(|| runs.find(id).map(|kept| &kept.record)).cloned()
    }

    pub fn recording(&self, id: &str) -> Option<Arc<Recording>> {
        self.runs.lock().find(id)?.recording.clone()
    }

    /// Each record when its run starts and when it ends.
    pub fn subscribe(&self) -> broadcast::Receiver<Arc<RunRecord>> {
        self.updates.subscribe()
    }

    pub(super) fn begin(&self, record: RunRecord, deadline: Option<Deadline>) -> Arc<RunRecord> {
        let record = Arc::new(record);
        self.runs.lock().running.insert(record.id.clone(), (record.clone(), deadline));
        let _ = self.updates.send(record.clone());
        record
    }

    pub(super) fn finish(&self, record: &Arc<RunRecord>, recording: Option<Recording>) {
        let record =
            if record.size() > MAX_RECORD_BYTES { Arc::new(record.cut_to(MAX_RECORD_BYTES)) } else { record.clone() };
        let mut runs = self.runs.lock();
        runs.running.remove(&record.id);
        if Category::of(&record) != Category::Frequent {
            runs.unsaved.insert(record.chore.clone());
            self.worth_saving.notify_one();
        }
        runs.insert(record.clone(), recording);
        drop(runs);
        let _ = self.updates.send(record);
    }

    /// Takes in runs that were stored by an earlier process or by another replica.
    pub(super) fn adopt(&self, records: Vec<RunRecord>) {
        let mut runs = self.runs.lock();
        for record in records {
            let list =
                runs.chores.get(&record.chore).map(|chore_runs| &chore_runs.kept[Category::of(&record) as usize]);
            if list.is_none_or(|list| list.iter().all(|kept| kept.record.id != record.id)) {
                runs.insert(Arc::new(record), None);
            }
        }
    }

    /// The chores that have had a run worth storing since the last call.
    pub(super) fn take_unsaved(&self) -> BTreeSet<ChoreName> {
        std::mem::take(&mut self.runs.lock().unsaved)
    }

    /// The cron, startup or requested run that has the chore's turn and a worker.
    pub(super) fn in_turn(&self, chore: &ChoreName) -> Option<Arc<RunRecord>> {
        let runs = self.runs.lock();
        let mut begun = runs.running.values().filter(|(_, deadline)| deadline.is_some()).map(|(record, _)| record);
        let takes_turns = |run: &RunRecord| match run.event {
            EventType::Cron | EventType::Startup => true,
            event => event == EventType::Http && !run.dry_run,
        };
        begun.find(|run| run.chore == *chore && takes_turns(run)).cloned()
    }

    pub(super) fn overdue_by(&self, margin: Duration) -> Option<Arc<RunRecord>> {
        let runs = self.runs.lock();
        let mut running = runs.running.values();
        running
            .find(|(_, deadline)| deadline.as_ref().is_some_and(|deadline| deadline.at().elapsed() > margin))
            .map(|(record, _)| record.clone())
    }

    pub(super) fn retain(&self, keep: impl Fn(&ChoreName) -> bool) {
        let runs = &mut *self.runs.lock();
        runs.chores.retain(|chore, _| keep(chore));
        runs.bytes = runs.chores.values().map(|chore_runs| chore_runs.bytes).sum();
    }
}

impl Runs {
    fn find(&self, id: &str) -> Option<&Kept> {
        self.chores.values().flat_map(|chore_runs| chore_runs.kept.iter().flatten()).find(|kept| kept.record.id == id)
    }

    fn insert(&mut self, record: Arc<RunRecord>, recording: Option<Recording>) {
        let chore_runs = self.chores.entry(record.chore.clone()).or_default();
        let before = chore_runs.bytes;
        let list = &mut chore_runs.kept[Category::of(&record) as usize];
        let bytes = record.size() + recording.as_ref().map_or(0, Recording::size);
        let now = Timestamp::now();
        let index =
            list.iter().rposition(|kept| kept.record.recency(now) <= record.recency(now)).map_or(0, |at| at + 1);
        list.insert(index, Kept { record, recording: recording.map(Arc::new), bytes });
        chore_runs.bytes += bytes;
        for kept in list.iter_mut().rev().filter(|kept| kept.recording.is_some()).skip(RECORDINGS_PER_CHORE) {
            kept.recording = None;
            Arc::make_mut(&mut kept.record).has_recording = false;
            chore_runs.bytes -= std::mem::replace(&mut kept.bytes, kept.record.size()) - kept.bytes;
        }
        if list.len() > RUNS_PER_CATEGORY {
            chore_runs.bytes -= list.pop_front().map_or(0, |kept| kept.bytes);
        }
        self.bytes = self.bytes + chore_runs.bytes - before;
        while self.bytes > MAX_TOTAL_BYTES {
            let Some(largest) = self.chores.values_mut().max_by_key(|chore_runs| chore_runs.bytes) else { break };
            let Some(dropped) = largest.kept.iter_mut().max_by_key(|list| list.len()).and_then(VecDeque::pop_front)
            else {
                break;
            };
            largest.bytes -= dropped.bytes;
            self.bytes -= dropped.bytes;
        }
    }
}
