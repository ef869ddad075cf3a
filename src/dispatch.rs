//! Runs chores: the queue, every pool and timer, and the history.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use parking_lot::Mutex;
use prometheus_client::collector::Collector;
use prometheus_client::registry::Registry;
use serde_json::Value;
use tokio::sync::{oneshot, watch};
use tokio_util::sync::CancellationToken;

use crate::backend::provenance::Origin;
use crate::brakes::{Brakes, Pauses};
use crate::chore::status::Load;
use crate::chore::{ChoreName, ChoreSpec, EventType};
use crate::cluster::lease::Leadership;
use crate::cluster::watch::Cache;
use crate::journal::Journal;
use crate::library::{Chore, Library};
use crate::run::{Change, Deleted, Enqueued, RunRecord};
use crate::status::{Condition, StatusRegistry, Topic};

mod activity;
mod approvals;
pub mod archive;
mod history;
mod job;
mod lookup;
mod memory;
mod pausing;
mod pools;
pub mod queue;
mod requests;
mod reviews;
mod runner;
mod stats;
pub mod timers;
mod turns;
mod workers;

pub use activity::Minute;
pub use history::History;
pub use job::Job;
pub use lookup::{Horizon, RunFilter, merge_runs};
pub use memory::MemoryPool;
pub use pools::{Backlog, PoolSize};
pub use queue::{Merge, Work};
pub use requests::Ticket;
pub use runner::{Finished, Runner};
pub use timers::Timers;
pub use turns::{Awaited, Turn, Turns};
pub use workers::Workers;

use pools::Pools;
use reviews::Reviews;
use workers::Task;

/// A review that waits this long for a worker makes its chore count as behind.
const LONG_REVIEW_WAIT: Duration = Duration::from_secs(1);
const PROGRESS_EVERY: Duration = Duration::from_secs(1);

/// Why a run was not accepted.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Busy {
    #[error("too many runs are waiting: try again later")]
    TooMany,
    #[error("this replica is stopping or is not the leader: try again")]
    NotLeading,
    #[error("{0}")]
    Paused(String),
}

/// A run that is in the history.
pub struct Ended {
    /// The whole record, however large.
    pub record: Arc<RunRecord>,
    /// What an admission or a conversion script returned, with no secret masked.
    pub value: Value,
    /// By this run and its earlier attempts.
    pub deleted: Deleted,
}

/// Tells how each chore is doing.
pub struct Conditions {
    pub status: StatusRegistry,
    pub backlog: Backlog,
    pauses: Pauses,
}

impl Conditions {
    pub fn of(&self, chore: &Chore) -> Condition {
        let pause = self.pauses.of(&chore.spec.name);
        // The events of a paused chore wait by design, so it isn't behind.
        let load = if pause.is_some() { Load::default() } else { self.backlog.of(&chore.spec.name) };
        Condition { pause, ..self.status.condition(&chore.spec, &chore.behaviour, load) }
    }
}

/// Queues an object for one of a chore's watches. It must not wait for anything.
pub type Enqueue = Box<dyn Fn(&Enqueued, &Arc<Origin>) + Send>;

#[derive(Clone)]
pub struct Dispatcher(Arc<Shared>);

struct Shared {
    runner: Runner,
    library: Library,
    leadership: Leadership,
    history: History,
    stats: Arc<stats::Stats>,
    registry: Mutex<Registry>,
    pools: Pools,
    reviews: Reviews,
    status: StatusRegistry,
    turns: Turns,
    queues: Mutex<HashMap<ChoreName, Enqueue>>,
    runtime: tokio::runtime::Handle,
    stopping: CancellationToken,
    /// Each piece of unfinished work holds a receiver.
    unfinished: watch::Sender<()>,
}

/// Keeps `drain` waiting.
pub struct Unfinished {
    _held: watch::Receiver<()>,
}

impl Dispatcher {
    pub fn new(
        runner: Runner,
        library: Library,
        leadership: Leadership,
        size: PoolSize,
        status: StatusRegistry,
    ) -> Self {
        let stats = Arc::new(stats::Stats::default());
        let mut registry = Registry::default();
        registry.register_collector(Box::new(stats.clone()));
        Self(Arc::new(Shared {
            runner,
            library,
            leadership,
            history: History::default(),
            stats,
            registry: Mutex::new(registry),
            pools: Pools::new(size),
            reviews: Reviews::new(),
            status,
            turns: Turns::default(),
            queues: Mutex::default(),
            runtime: tokio::runtime::Handle::current(),
            stopping: CancellationToken::new(),
            unfinished: watch::Sender::new(()),
        }))
    }

    /// Whether the chore's runs only plan, by its own file or by the daemon's flag.
    pub fn is_dry_run(&self, spec: &ChoreSpec) -> bool {
        self.0.runner.dry_run || spec.dry_run
    }

    /// Sets what the chore's `.cached()` handles read.
    pub fn set_caches(&self, chore: &ChoreName, caches: Vec<Arc<Cache>>) {
        self.0.runner.set_caches(chore, caches);
    }

    /// Sets where the chore's calls of `enqueue` go.
    pub fn set_queue(&self, chore: &ChoreName, queue: Option<Enqueue>) {
        let mut queues = self.0.queues.lock();
        queues.remove(chore);
        queues.extend(queue.map(|queue| (chore.clone(), queue)));
    }

    /// The chore's present version.
    pub fn loaded(&self, chore: &ChoreName) -> Option<Arc<Chore>> {
        self.0.library.borrow().entries.get(chore)?.chore.clone()
    }

    pub fn brakes(&self) -> &Brakes {
        self.0.runner.brakes()
    }

    pub fn history(&self) -> &History {
        &self.0.history
    }

    pub fn journal(&self) -> &Journal {
        self.0.runner.journal()
    }

    pub fn activity(&self, chore: &ChoreName) -> Vec<Minute> {
        let (mut activity, under_way, now) =
            (self.0.stats.activity(chore), self.0.history.cost_under_way(chore), Timestamp::now());
        if under_way.writes > 0 {
            activity.add(now, under_way, false);
        }
        activity.last_hour(now)
    }

    /// Runs an admission review, past every queue.
    pub async fn review(&self, job: Job) -> Result<Ended, Busy> {
        let namespace = job.event.subject.as_ref().and_then(|subject| subject.namespace.as_deref());
        let (this, joined) = (self.clone(), Instant::now());
        let place = self.0.reviews.join(job.name(), namespace).ok_or(Busy::TooMany)?;
        // In a task of its own, a review whose caller has left still gets its record.
        let review = tokio::spawn(async move {
            let _turn = place.turn().await;
            if joined.elapsed() >= LONG_REVIEW_WAIT {
                this.0.status.notify(job.name(), Topic::Reviews, |count| {
                    format!("it is behind: {count} reviews have waited over a second for a worker")
                });
            }
            this.run_on(&this.0.pools.admission, &place.lane, job).await
        });
        review.await.map_err(|_| Busy::NotLeading)
    }

    pub fn turns(&self) -> &Turns {
        &self.0.turns
    }

    pub fn open_watch_pool<T: Work>(&self) -> Workers<T> {
        self.0.pools.open_watch_pool()
    }

    pub fn conditions(&self) -> Conditions {
        Conditions {
            status: self.0.status.clone(),
            backlog: self.0.pools.backlog.clone(),
            pauses: self.brakes().pauses.clone(),
        }
    }

    /// Why a slot can't have the chore's turn.
    pub fn explain_taken_turn(&self, chore: &ChoreName) -> String {
        let state = match (self.0.history.in_turn(chore), self.0.turns.awaited(chore)) {
            (Some(run), _) => format!("its {} run {} was still going", run.event.as_str(), run.id),
            (None, Some(Awaited::Retry)) => "a failed run of it was waiting for its retry".into(),
            (None, Some(Awaited::Resume)) => "a run of it that had been cut short was to be made again".into(),
            (None, None) => "an earlier run of it was still waiting for a worker".into(),
        };
        format!("{state}, and a chore's runs never overlap")
    }

    pub async fn run_in_turn(&self, job: Job, _turn: &Turn) -> Ended {
        self.run_on(&self.0.pools.serial, &job.name().to_string(), job).await
    }

    async fn run_on(&self, workers: &Workers<Task>, lane: &str, job: Job) -> Ended {
        let (this, unstarted) = (self.clone(), job.clone());
        let (sender, done) = oneshot::channel();
        let task = Task::new(move || _ = sender.send(this.run_here(&job)));
        workers.push(lane, unstarted.id.as_str().into(), task);
        done.await.unwrap_or_else(|_| self.skip(&unstarted, "its worker ended unexpectedly"))
    }

    /// Runs on the calling thread, which must be a worker, and keeps the record.
    pub fn run_here(&self, job: &Job) -> Ended {
        let _unfinished = self.unfinished();
        // The sender of a hook has had its answer and won't call again, so its run gets the grace period.
        let is_too_late = self.0.stopping.is_cancelled() && job.event.kind != EventType::Hook;
        if !job.event.kind.is_webhook() && (is_too_late || !job.fence.is_open()) {
            return self.skip(job, "the daemon stopped or lost leadership before the run's turn came");
        }
        let deadline = job.start_deadline();
        self.0.history.begin(self.0.runner.blank_record(job), deadline.clone(), Some(job.progress.clone()));
        let mut finished = self.0.runner.run(job, deadline);
        self.let_wait(job, &mut finished);
        if !finished.enqueued.is_empty()
            && let Some(queue) = self.0.queues.lock().get(job.name())
        {
            let origin = Arc::new(Origin::enqueued_by(job.name(), job.origin.as_deref()));
            finished.enqueued.iter().for_each(|enqueued| queue(enqueued, &origin));
        }
        self.keep(job, finished)
    }

    /// Records that a run did not happen.
    pub fn skip(&self, job: &Job, reason: &str) -> Ended {
        self.keep(job, Finished::unrun(job, self.0.runner.skipped_record(job, reason)))
    }

    fn keep(&self, job: &Job, Finished { record, value, recording, deleted, .. }: Finished) -> Ended {
        let record = Arc::new(RunRecord { has_recording: recording.is_some(), ..record });
        stats::log(&record, &self.0.stats);
        self.0.stats.count(&record);
        // After a takeover, the chore's health is the new leader's to tell.
        if !job.fence.is_over() {
            self.0.status.observe(&record, &job.chore.behaviour, job.event.body.is_some());
        }
        if record.is_worth_storing() {
            self.keep_changes(&record);
        }
        self.0.history.finish(&record, recording);
        Ended { record, value, deleted }
    }

    fn keep_changes(&self, record: &RunRecord) {
        if !self.journal().records.add(record) {
            self.0.status.notify(&record.chore, Topic::LostRecords, |count| {
                format!("the records of {count} runs were not stored, because too many waited for the cluster")
            });
        }
        for change in &record.changes {
            if let Change::Object(change) = change
                && let Some(why) = &change.beyond_undo
            {
                self.0.status.notify(&record.chore, Topic::BeyondUndo, |count| {
                    format!("{count} of its deletes are beyond undo, the last of {}: {why}", change.object)
                });
            }
        }
    }

    /// Stores what long runs have changed so far, so that a crash loses only the last seconds of that too.
    pub async fn keep_progress(self) {
        loop {
            tokio::time::sleep(PROGRESS_EVERY).await;
            for partial in self.0.history.take_progress(PROGRESS_EVERY) {
                self.journal().records.add(&partial);
            }
        }
    }

    /// Whether a line about one of the chore's failures is still within its log's allowance.
    pub fn may_log_failure(&self, chore: &ChoreName) -> bool {
        self.0.stats.may_log_failure(chore).is_some()
    }

    /// Counts a run that is being slowed as part of an endless chain.
    pub fn count_loop(&self, chore: &ChoreName) {
        self.0.stats.count_loop(chore);
    }

    /// Forgets the metrics of the chores that `keep` rejects.
    pub fn retain(&self, keep: impl Fn(&ChoreName) -> bool) {
        self.0.stats.retain(&keep);
        self.0.turns.retain(&keep);
    }

    /// Names a run that the sandbox has failed to stop. Only a restart frees its worker.
    pub fn stuck(&self) -> Option<String> {
        let record = self.0.history.overdue_by(Duration::from_secs(60))?;
        Some(format!("run {} of `{}` is more than a minute past its timeout", record.id, record.chore))
    }

    pub fn register_metrics(&self, collector: impl Collector) {
        self.0.registry.lock().register_collector(Box::new(collector));
    }

    /// In the OpenMetrics text format.
    pub fn metrics_text(&self) -> String {
        let mut text = String::new();
        let _ = prometheus_client::encoding::text::encode(&mut text, &self.0.registry.lock());
        text
    }

    pub fn unfinished(&self) -> Unfinished {
        Unfinished { _held: self.0.unfinished.subscribe() }
    }

    /// Starts no more runs but those of webhooks and accepted hooks, and waits for those that have begun.
    pub async fn drain(&self) {
        self.0.stopping.cancel();
        self.0.unfinished.closed().await;
    }
}
