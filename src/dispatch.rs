//! Runs chores: the queue, the workers, retries and history.
//!
//! Each kind of run has workers of its own, so that no flood of one kind delays another.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use prometheus_client::collector::Collector;
use prometheus_client::registry::Registry;
use serde_json::Value;
use tokio::sync::{OwnedMutexGuard, Semaphore, oneshot, watch};
use tokio_util::sync::CancellationToken;

use crate::cluster::lease::Leadership;
use crate::library::{Chore, Library};
use crate::run::{RunRecord, RunStatus};

pub mod archive;
mod history;
mod job;
mod queue;
mod runner;
mod stats;
mod workers;

pub use history::History;
pub use job::Job;
pub use queue::{Merge, Work};
pub use runner::{Finished, Runner};
pub use workers::Workers;

use workers::Task;

/// The name under which ad-hoc scripts run.
pub const ADHOC: &str = "adhoc";
const ADMISSION_WORKERS: usize = 8;
const SIDE_WORKERS: usize = 4;
/// How many requested runs one chore may have, running or waiting.
const MAX_REQUESTED: usize = 32;
const MAX_REVIEWS: usize = 512;
const LOOP_NOTICE_LIFETIME: Duration = Duration::from_secs(120);

/// Why a run was not accepted.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Busy {
    #[error("too many runs are waiting: try again later")]
    TooMany,
    #[error("this replica is stopping or is not the leader: try again")]
    NotLeading,
}

/// A run that is in the history.
pub struct Ended {
    /// The whole record, however large.
    pub record: Arc<RunRecord>,
    /// What an admission script returned, with no secret masked.
    pub value: Value,
}

pub struct Ticket {
    /// The run as it was accepted.
    pub record: Arc<RunRecord>,
    /// The whole record, however large.
    pub done: oneshot::Receiver<Arc<RunRecord>>,
}

#[derive(Clone)]
pub struct Dispatcher(Arc<Shared>);

struct Shared {
    runner: Runner,
    library: Library,
    leadership: Leadership,
    history: History,
    stats: Arc<stats::Stats>,
    registry: Mutex<Registry>,
    /// For cron, startup and HTTP runs.
    serial: Workers<Task>,
    /// For requested dry runs and ad-hoc scripts.
    side: Workers<Task>,
    admission: Workers<Task>,
    reviews: Semaphore,
    desks: Mutex<HashMap<String, Desk>>,
    stopping: CancellationToken,
    /// Each piece of unfinished work holds a receiver.
    unfinished: watch::Sender<()>,
}

/// What the runs of one chore share.
#[derive(Clone)]
struct Desk {
    turn: Arc<tokio::sync::Mutex<()>>,
    places: Arc<Semaphore>,
    loop_notice: Option<(String, Instant)>,
}

impl Default for Desk {
    fn default() -> Self {
        Self { turn: Arc::default(), places: Arc::new(Semaphore::new(MAX_REQUESTED)), loop_notice: None }
    }
}

/// The right to the one cron, startup or HTTP run that a chore may have at a time.
pub struct Turn {
    _held: OwnedMutexGuard<()>,
}

/// Keeps `drain` waiting.
pub struct Unfinished {
    _held: watch::Receiver<()>,
}

impl Dispatcher {
    pub fn new(runner: Runner, library: Library, leadership: Leadership, workers: usize) -> Self {
        let memory = runner.services().settings.max_limits.memory;
        let stats = Arc::new(stats::Stats::default());
        let mut registry = Registry::default();
        registry.register_collector(Box::new(stats.clone()));
        registry.register_collector(Box::new(runner.services().metrics.clone()));
        Self(Arc::new(Shared {
            runner,
            library,
            leadership,
            history: History::default(),
            stats,
            registry: Mutex::new(registry),
            serial: Workers::new("serial", workers, memory),
            side: Workers::new("side", SIDE_WORKERS, memory),
            admission: Workers::new("admission", ADMISSION_WORKERS, memory),
            reviews: Semaphore::new(MAX_REVIEWS),
            desks: Mutex::default(),
            stopping: CancellationToken::new(),
            unfinished: watch::Sender::new(()),
        }))
    }

    pub fn runner(&self) -> &Runner {
        &self.0.runner
    }

    /// The chore's present version.
    pub fn loaded(&self, chore: &str) -> Option<Arc<Chore>> {
        self.0.library.borrow().entries.get(chore)?.chore.clone()
    }

    pub fn history(&self) -> &History {
        &self.0.history
    }

    /// Accepts a run that someone asked for. It waits its turn, and goes on if the ticket is dropped.
    pub fn submit(&self, mut job: Job) -> Result<Ticket, Busy> {
        job.fence = self.0.leadership.term().filter(|_| !self.0.stopping.is_cancelled()).ok_or(Busy::NotLeading)?;
        let place = self.desk(job.name()).places.try_acquire_owned().map_err(|_| Busy::TooMany)?;
        let record = self.0.history.begin(self.0.runner.blank_record(&job), None);
        let (sender, done) = oneshot::channel();
        let (this, unfinished, aside) = (self.clone(), self.unfinished(), record.dry_run || job.name() == ADHOC);
        self.0.runner.services().runtime.spawn(async move {
            let record = if aside {
                this.run_on(&this.0.side, job).await.record
            } else {
                let turn = this.turn(job.name()).await;
                // An edit made while it waited may be the one that turns dry run on.
                match this.loaded(job.name()) {
                    Some(chore) => this.run_in_turn(Job { chore, ..job }, &turn).await,
                    None => this.skip(&job, "the chore was removed before the run's turn came").record,
                }
            };
            drop((place, unfinished));
            let _ = sender.send(record);
        });
        Ok(Ticket { record, done })
    }

    /// Runs an admission review, past every queue.
    pub async fn review(&self, job: Job) -> Result<Ended, Busy> {
        let _place = self.0.reviews.try_acquire().map_err(|_| Busy::TooMany)?;
        Ok(self.run_on(&self.0.admission, job).await)
    }

    pub async fn turn(&self, chore: &str) -> Turn {
        Turn { _held: self.desk(chore).turn.lock_owned().await }
    }

    pub fn try_turn(&self, chore: &str) -> Option<Turn> {
        Some(Turn { _held: self.desk(chore).turn.try_lock_owned().ok()? })
    }

    pub async fn run_in_turn(&self, job: Job, _turn: &Turn) -> Arc<RunRecord> {
        self.run_on(&self.0.serial, job).await.record
    }

    async fn run_on(&self, workers: &Workers<Task>, job: Job) -> Ended {
        let (this, unstarted) = (self.clone(), job.clone());
        let (sender, done) = oneshot::channel();
        let task = Task::new(move || _ = sender.send(this.run_here(&job)));
        workers.push(unstarted.name(), unstarted.id.as_str().into(), task);
        done.await.unwrap_or_else(|_| self.skip(&unstarted, "its worker ended unexpectedly"))
    }

    /// Runs on the calling thread, which must be a worker, and keeps the record.
    pub fn run_here(&self, job: &Job) -> Ended {
        let _unfinished = self.unfinished();
        if !job.event.kind.is_admission() && (self.0.stopping.is_cancelled() || !job.fence.is_open()) {
            return self.skip(job, "the daemon stopped or lost leadership before the run's turn came");
        }
        self.0.history.begin(self.0.runner.blank_record(job), Some(Instant::now() + job.chore.spec.limits.timeout));
        self.keep(self.0.runner.run(job))
    }

    /// Records that a run did not happen.
    pub fn skip(&self, job: &Job, reason: &str) -> Ended {
        let record =
            RunRecord { status: RunStatus::Skipped, reason: Some(reason.into()), ..self.0.runner.blank_record(job) };
        self.keep(Finished { record, value: Value::Null, recording: None })
    }

    fn keep(&self, Finished { record, value, recording }: Finished) -> Ended {
        let record = Arc::new(RunRecord { has_recording: recording.is_some(), ..record });
        stats::log(&record);
        self.0.stats.count(&record);
        self.0.history.finish(&record, recording);
        Ended { record, value }
    }

    fn desk(&self, chore: &str) -> Desk {
        self.0.desks.lock().entry(chore.into()).or_default().clone()
    }

    /// Reports that a run of `chore` is being slowed as part of an endless chain.
    pub fn report_loop(&self, chore: &str, notice: String) {
        self.0.stats.count_loop(chore);
        if self.notices(chore).is_empty() {
            tracing::warn!(chore, "{notice}");
        }
        self.0.desks.lock().entry(chore.into()).or_default().loop_notice = Some((notice, Instant::now()));
    }

    /// What the chore's owner should know, beyond the state of its triggers.
    pub fn notices(&self, chore: &str) -> Vec<String> {
        let desks = self.0.desks.lock();
        let notice = desks.get(chore).and_then(|desk| desk.loop_notice.as_ref());
        notice
            .filter(|(_, since)| since.elapsed() < LOOP_NOTICE_LIFETIME)
            .map(|(text, _)| text.clone())
            .into_iter()
            .collect()
    }

    /// Forgets the history and metrics of the chores that `exists` rejects.
    pub fn retain(&self, exists: impl Fn(&str) -> bool) {
        let keep = |chore: &str| chore == ADHOC || exists(chore);
        self.0.history.retain(keep);
        self.0.stats.retain(keep);
        self.0.runner.services().metrics.retain(keep);
        self.0.desks.lock().retain(|chore, desk| keep(chore) || Arc::strong_count(&desk.turn) > 1);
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

    /// Starts no more runs but admission reviews, and waits for those that have begun.
    pub async fn drain(&self) {
        self.0.stopping.cancel();
        self.0.unfinished.closed().await;
    }
}
