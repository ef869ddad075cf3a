//! The runs that someone asks for or approves.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;

use super::{Busy, Dispatcher, Ended, Finished, Job};
use crate::fault::Cause;
use crate::run::{Deadline, RunRecord, RunStatus};

/// A request waits for its turn for as long as that takes.
const NO_END: Duration = Duration::from_secs(3650 * 86_400);

pub struct Ticket {
    /// The run as it was accepted.
    pub record: Arc<RunRecord>,
    /// The whole record, however large.
    pub done: oneshot::Receiver<Arc<RunRecord>>,
}

impl Dispatcher {
    /// Accepts a run. It waits its turn, and goes on if the ticket is dropped.
    pub fn submit(&self, mut job: Job) -> Result<Ticket, Busy> {
        if self.0.stopping.is_cancelled() {
            return Err(Busy::NotLeading);
        }
        job.fence = self.0.leadership.term().ok_or(Busy::NotLeading)?;
        if let Some(reason) = self.0.runner.held_by_pause(&job) {
            return Err(Busy::Paused(reason));
        }
        let place = self.0.turns.admit_request(job.name()).ok_or(Busy::TooMany)?;
        let waiting = Deadline::after(NO_END, None);
        let record = self.0.history.begin(self.0.runner.blank_record(&job), waiting.clone(), None);
        let (sender, done) = oneshot::channel();
        let (this, unfinished, aside) = (self.clone(), self.unfinished(), record.dry_run || job.name().is_adhoc());
        tokio::spawn(async move {
            let ended = if aside {
                this.run_on(&this.0.pools.side, &job.name().to_string(), job).await
            } else {
                this.run_when_due(job, waiting).await
            };
            drop((place, unfinished));
            let _ = sender.send(ended.record);
        });
        Ok(Ticket { record, done })
    }

    async fn run_when_due(&self, job: Job, waiting: Deadline) -> Ended {
        let turn = tokio::select! {
            turn = self.0.turns.wait(job.name()) => turn,
            fault = waiting.passed() => {
                let record = if fault.cause == Some(Cause::Paused) {
                    RunRecord { paused: true, ..self.0.runner.skipped_record(&job, &fault.message) }
                } else {
                    RunRecord { status: RunStatus::Failed, error: Some(fault.into()), ..self.0.runner.blank_record(&job) }
                };
                return self.keep(&job, Finished::unrun(&job, record));
            }
        };
        if let Some((plan, by)) = &job.approved {
            // A pause keeps the run from starting, and must leave its plan waiting.
            if let Some(reason) = self.0.runner.held_by_pause(&job) {
                return self.skip(&job, &reason);
            }
            if let Err(reason) = self.claim_plan(&job, plan, by).await {
                return self.skip(&job, &reason);
            }
            return self.run_in_turn(job, &turn).await;
        }
        // An edit made while it waited may be the one that turns dry run on.
        match self.loaded(job.name()) {
            Some(chore) if job.is_pinned && chore.version != job.chore.version => {
                self.skip(&job, "the chore was edited before the run's turn came, and the request named its version")
            }
            Some(chore) => self.run_in_turn(Job { chore, ..job }, &turn).await,
            None => self.skip(&job, "the chore was removed before the run's turn came"),
        }
    }
}
