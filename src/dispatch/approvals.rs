//! The life of a plan that waits: it is stored, and then approved, rejected, voided by an edit, or expires.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::{Dispatcher, Finished, Job};
use crate::brakes::WaitingPlan;

use crate::fault::{ErrorKind, Fault};
use crate::run::{RunRecord, RunStatus};

const MAX_WAITING_PER_CHORE: usize = 20;
const LOOK_EVERY: Duration = Duration::from_millis(500);

impl Dispatcher {
    /// Stores the plan of a run that is to wait, or else changes its record to say why it doesn't.
    pub(super) fn let_wait(&self, job: &Job, finished: &mut Finished) {
        let Some(waiting) = finished.waiting_plan(job) else { return };
        let others = self.0.history.list(Some(job.name().as_str()), Some(RunStatus::Pending), usize::MAX);
        let record = &mut finished.record;
        // Otherwise a frequent slot would bury a person in plans, or replace each before it could be read.
        let is_of_same_trigger = |other: &&Arc<RunRecord>| !other.event.is_call() && other.trigger == record.trigger;
        if let Some(other) = others.iter().find(is_of_same_trigger) {
            *record = self.0.runner.skipped_record(job, &format!("the plan {} still waits for approval", other.id));
            return;
        }
        let stored = if others.len() < MAX_WAITING_PER_CHORE {
            self.0.runtime.block_on(self.brakes().plans.store(&waiting))
        } else {
            Err(Fault::unavailable(format!("{} of this chore wait already: approve or reject those", others.len())))
        };
        if let Err(fault) = stored {
            let error = Some(fault.during("the plan needs approval, and can't be stored").into());
            *record = RunRecord { status: RunStatus::Failed, error, ..self.0.runner.blank_record(job) };
        }
    }

    /// Why a plan can no longer be approved.
    pub fn void_reason(&self, plan: &RunRecord) -> Option<String> {
        if self.loaded(&plan.chore).is_none_or(|chore| chore.version != plan.version) {
            return Some("its chore was edited or removed, which voids it".into());
        }
        let expired = plan.expires_at.filter(|end| *end <= Timestamp::now());
        expired.map(|end| format!("it expired at {end:.0} with no approval"))
    }

    /// Ends the wait. Returns the plan's record as it then is, or `None` if someone else has ended it.
    pub async fn close_plan(&self, plan: &RunRecord, reason: String) -> Result<Option<Arc<RunRecord>>, Fault> {
        if !self.brakes().plans.claim(&plan.id).await? {
            self.0.history.forget_pending(|id| id == plan.id);
            return Ok(None);
        }
        tracing::info!(chore = plan.chore.as_str(), run = plan.id, reason, "a plan waits no longer");
        let closed =
            Arc::new(RunRecord { status: RunStatus::Skipped, reason: Some(reason), expires_at: None, ..plan.clone() });
        self.0.history.finish(&closed, None);
        Ok(Some(closed))
    }

    /// For an approved run whose turn has come. The error says why it doesn't start.
    pub(super) async fn claim_plan(&self, job: &Job, waiting: &WaitingPlan, by: &str) -> Result<(), String> {
        let (plan, void) = (&waiting.record, self.void_reason(&waiting.record));
        let reason = void
            .clone()
            .unwrap_or_else(|| format!("{by} approved it, and the run {} shows whether it was carried out", job.id));
        match (self.close_plan(plan, reason).await, void) {
            (Ok(Some(_)), None) => Ok(()),
            (_, Some(void)) => Err(format!("the plan {} can't be approved: {void}", plan.id)),
            (Ok(None), _) => Err(format!("the plan {} was approved or rejected meanwhile", plan.id)),
            (Err(fault), _) => Err(format!("the plan {} can't be taken up: {fault}", plan.id)),
        }
    }

    /// While this replica leads, knows the plans that wait, and closes those that are void.
    pub async fn tend_plans(self) {
        let mut library = self.0.library.clone();
        loop {
            let (fence, mut is_loaded) = (self.0.leadership.elected().await, false);
            while !fence.is_over() {
                is_loaded = is_loaded || self.load_plans().await;
                let snapshot = library.borrow().clone();
                for plan in self.0.history.pending().into_iter().filter(|plan| !snapshot.is_awaiting(&plan.chore)) {
                    if let Some(reason) = self.void_reason(&plan).filter(|_| fence.is_open()) {
                        let _ = self.close_plan(&plan, reason).await;
                    }
                }
                let _ = tokio::time::timeout(LOOK_EVERY, library.changed()).await;
            }
            self.0.history.forget_pending(|_| true);
        }
    }

    /// Returns false if it is worth trying again.
    async fn load_plans(&self) -> bool {
        match self.brakes().plans.list().await {
            Ok(plans) => {
                self.0.history.adopt(plans.into_iter().map(|waiting| waiting.record).collect());
                true
            }
            Err(fault) => fault.kind == ErrorKind::Forbidden && fault.code == Some(403),
        }
    }
}
