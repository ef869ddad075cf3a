//! A run of a chore that has `approval`: it plans first, and then does what it planned or waits.

use std::time::Instant;

use super::{Finished, Runner};
use crate::chore::brakes::Approval;
use crate::dispatch::Job;
use crate::guard::Binding;
use crate::run::{Deadline, RunStatus};

impl Runner {
    pub(super) fn run_as_planned(&self, job: &Job, deadline: &Deadline, approval: Approval) -> Finished {
        let (approved, started) = (job.approved.as_ref().map(|(waiting, _)| waiting), Instant::now());
        let earlier = approved.map(|waiting| waiting.plan.clone()).unwrap_or_default();
        let mut planned = self.attempt(job, deadline, Binding::Planning(earlier));
        planned.deleted.clone_from(&job.deleted);
        planned.enqueued.clear();
        if let Some(error) = &mut planned.record.error {
            error.message += "; this happened while it planned for approval, so nothing was changed";
            planned.record.changes.clear();
            return planned;
        }
        let cost = planned.record.cost();
        let reason = match approved {
            Some(waiting) if waiting.plan.covers(&planned.plan) => None,
            Some(waiting) => Some(format!(
                "the script would now do something that the plan {} lacks, so this one waits instead",
                waiting.record.id
            )),
            None if !planned.record.enqueued.is_empty() => {
                Some(format!("it plans {cost} and enqueues objects, whose runs no plan can show, which needs approval"))
            }
            None if approval.over.covers(cost) => None,
            None => Some(format!("it plans {cost}, which needs approval")),
        };
        let Some(reason) = reason else {
            // The chore's timeout is for each of the two runs.
            deadline.excuse(started.elapsed());
            let plan = approved.map_or(planned.plan, |waiting| waiting.plan.clone());
            return self.attempt(job, deadline, Binding::Bound(plan));
        };
        let record = &mut planned.record;
        (record.status, record.reason, record.dry_run) = (RunStatus::Pending, Some(reason), true);
        record.expires_at = self.backend.clock.now().checked_add(approval.expires).ok();
        record.approved = None;
        planned
    }
}
