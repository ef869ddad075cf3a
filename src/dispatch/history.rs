//! The runs that are under way, the plans that wait, and the latest runs, in bounded memory.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::{Notify, broadcast};

use self::ended::Ended;
use crate::chore::brakes::Cost;
use crate::chore::{ChoreName, EventType};
use crate::fault::Fault;
use crate::run::recording::Recording;
use crate::run::{Change, Deadline, Progress, Retry, RunRecord, RunStatus};

mod ended;

const MAX_RECORD_BYTES: usize = 1 << 20;

pub struct History {
    runs: Mutex<Runs>,
    updates: broadcast::Sender<Arc<RunRecord>>,
    pub(super) worth_saving: Notify,
}

#[derive(Default)]
struct Runs {
    running: HashMap<String, Running>,
    /// No other run pushes these out.
    pending: HashMap<String, Arc<RunRecord>>,
    ended: Ended,
    unsaved: BTreeSet<ChoreName>,
    /// When this replica began to make the runs.
    since: Timestamp,
}

struct Running {
    record: Arc<RunRecord>,
    /// Until the run has a worker, this is only a way to cancel it.
    deadline: Deadline,
    /// `None` until the run has a worker.
    progress: Option<Progress>,
    since: Instant,
    /// Of the changes that `take_progress` has given.
    told: Cost,
}

impl Default for History {
    fn default() -> Self {
        let runs = Mutex::new(Runs { since: Timestamp::now(), ..Runs::default() });
        Self { runs, updates: broadcast::Sender::new(256), worth_saving: Notify::new() }
    }
}

/// Whether it is a watch or admission run that did not fail. Those are too many for the archive.
pub(super) fn is_frequent(record: &RunRecord) -> bool {
    record.status != RunStatus::Failed && (record.event.is_watch() || record.event.is_webhook())
}

impl History {
    /// Newest first.
    pub fn list(&self, chore: Option<&str>, status: Option<RunStatus>, limit: usize) -> Vec<Arc<RunRecord>> {
        let runs = self.runs.lock();
        let open = runs.running.values().map(|running| &running.record).chain(runs.pending.values());
        let all = runs
            .ended
            .records(chore)
            .chain(open.filter(|record| chore.is_none_or(|chore| record.chore.as_str() == chore)));
        let mut found: Vec<_> = all.filter(|record| status.is_none_or(|status| record.status == status)).collect();
        let now = Timestamp::now();
        found.sort_unstable_by(|a, b| (b.recency(now), &b.id).cmp(&(a.recency(now), &a.id)));
        found.into_iter().take(limit).cloned().collect()
    }

    pub fn get(&self, id: &str) -> Option<Arc<RunRecord>> {
        let runs = self.runs.lock();
        let open = runs.running.get(id).map(|running| &running.record).or(runs.pending.get(id));
        open.or_else(|| runs.ended.records(None).find(|record| record.id == id)).cloned()
    }

    /// The plans that wait for approval, the oldest first.
    pub fn pending(&self) -> Vec<Arc<RunRecord>> {
        let mut plans: Vec<_> = self.runs.lock().pending.values().cloned().collect();
        plans.sort_by_key(|plan| plan.started_at);
        plans
    }

    pub fn is_running(&self, chore: &ChoreName) -> bool {
        self.runs.lock().running.values().any(|running| running.record.chore == *chore)
    }

    pub fn recording(&self, id: &str) -> Option<Arc<Recording>> {
        self.runs.lock().ended.recording(id)
    }

    /// Later failures don't push out the run or its recording, until a few others of its chore have been opened.
    pub fn note_opened(&self, run: &RunRecord) {
        if run.has_recording {
            self.runs.lock().ended.note_opened(run);
        }
    }

    /// Does nothing unless the run has failed.
    pub fn note_retry(&self, chore: &ChoreName, id: &str, retry: Retry) {
        if let Some(record) = self.runs.lock().ended.failure_mut(chore, id) {
            Arc::make_mut(record).retry = Some(retry);
        }
    }

    /// From then on, it has every run of these chores.
    pub fn complete_since(&self, is_meant: impl Fn(&ChoreName) -> bool) -> Timestamp {
        let runs = self.runs.lock();
        runs.since.max(runs.ended.dropped_until(is_meant).unwrap_or_default())
    }

    /// When this replica came to lead.
    pub fn since(&self) -> Timestamp {
        self.runs.lock().since
    }

    pub(super) fn begin_term(&self) {
        self.runs.lock().since = Timestamp::now();
    }

    /// Each record when its run starts and when it ends.
    pub fn subscribe(&self) -> broadcast::Receiver<Arc<RunRecord>> {
        self.updates.subscribe()
    }

    /// Ends each run under way for which `reason` gives a fault.
    pub fn cut_short(&self, reason: impl Fn(&RunRecord) -> Option<Fault>) {
        for Running { record, deadline, .. } in self.runs.lock().running.values() {
            if let Some(fault) = reason(record) {
                deadline.cut_short(fault);
            }
        }
    }

    pub(super) fn begin(&self, record: RunRecord, deadline: Deadline, progress: Option<Progress>) -> Arc<RunRecord> {
        let record = Arc::new(record);
        let running = Running {
            record: record.clone(),
            deadline: deadline.clone(),
            progress,
            since: Instant::now(),
            told: Cost::default(),
        };
        let queued = self.runs.lock().running.insert(record.id.clone(), running);
        if let Some(Err(fault)) = queued.map(|queued| queued.deadline.check()) {
            deadline.cut_short(fault);
        }
        let _ = self.updates.send(record.clone());
        record
    }

    pub(super) fn finish(&self, record: &Arc<RunRecord>, recording: Option<Recording>) {
        let mut record = record.clone();
        // A person has to see every change of a plan that they approve.
        if record.size() > MAX_RECORD_BYTES && record.status == RunStatus::Pending {
            record = Arc::new(record.cut_details_to(MAX_RECORD_BYTES));
        } else if record.size() > MAX_RECORD_BYTES {
            record = Arc::new(record.cut_to(MAX_RECORD_BYTES));
        }
        let mut runs = self.runs.lock();
        runs.running.remove(&record.id);
        if record.status == RunStatus::Pending {
            runs.pending.insert(record.id.clone(), record.clone());
        } else {
            runs.pending.remove(&record.id);
            if !is_frequent(&record) {
                runs.unsaved.insert(record.chore.clone());
                self.worth_saving.notify_one();
            }
            runs.ended.insert(record.clone(), recording);
        }
        drop(runs);
        let _ = self.updates.send(record);
    }

    /// Takes in runs that were stored by an earlier process or by another replica.
    pub(super) fn adopt(&self, records: Vec<RunRecord>) {
        let mut runs = self.runs.lock();
        for record in records {
            if runs.ended.records(Some(record.chore.as_str())).any(|known| known.id == record.id) {
                continue;
            }
            if record.status == RunStatus::Pending {
                runs.pending.insert(record.id.clone(), Arc::new(record.cut_details_to(MAX_RECORD_BYTES)));
            } else {
                runs.ended.insert(Arc::new(record), None);
            }
        }
    }

    /// For each run that has gone on for `age`, a record of what it has changed since the last call.
    pub(super) fn take_progress(&self, age: Duration) -> Vec<RunRecord> {
        let mut runs = self.runs.lock();
        let long = runs.running.values_mut().filter(|running| running.since.elapsed() >= age);
        let partial = |running: &mut Running| {
            let changes = std::mem::take(&mut *running.progress.as_ref()?.lock());
            running.told = changes.iter().map(Change::cost).fold(running.told, Cost::plus);
            (!changes.is_empty()).then(|| RunRecord { changes, truncated: true, ..RunRecord::clone(&running.record) })
        };
        long.filter_map(partial).collect()
    }

    /// What the chore's long runs have changed so far.
    pub(super) fn cost_under_way(&self, chore: &ChoreName) -> Cost {
        let runs = self.runs.lock();
        let own = runs.running.values().filter(|running| running.record.chore == *chore);
        own.map(|running| running.told).fold(Cost::default(), Cost::plus)
    }

    pub fn forget_pending(&self, is_meant: impl Fn(&str) -> bool) {
        self.runs.lock().pending.retain(|id, _| !is_meant(id));
    }

    /// Whether a run of the chore that changed something has had to make room.
    pub(super) fn has_dropped_changes(&self, chore: &str) -> bool {
        self.runs.lock().ended.has_dropped_changes(chore)
    }

    /// The chores that have had a run worth storing since the last call.
    pub(super) fn take_unsaved(&self) -> BTreeSet<ChoreName> {
        std::mem::take(&mut self.runs.lock().unsaved)
    }

    /// The cron, startup or requested run that has the chore's turn and a worker.
    pub(super) fn in_turn(&self, chore: &ChoreName) -> Option<Arc<RunRecord>> {
        let runs = self.runs.lock();
        let mut begun =
            runs.running.values().filter(|running| running.progress.is_some()).map(|running| &running.record);
        let takes_turns = |run: &RunRecord| match run.event {
            EventType::Cron | EventType::Startup => true,
            event => event.is_call() && !run.dry_run,
        };
        begun.find(|run| run.chore == *chore && takes_turns(run)).cloned()
    }

    pub(super) fn overdue_by(&self, margin: Duration) -> Option<Arc<RunRecord>> {
        let runs = self.runs.lock();
        let overdue = runs
            .running
            .values()
            .find(|running| running.progress.is_some() && running.deadline.at().elapsed() > margin);
        overdue.map(|running| running.record.clone())
    }
}
