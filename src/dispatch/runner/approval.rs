//! A run of a chore that has `approval`: it plans first, and then does what it planned or waits.

use std::collections::HashSet;
use std::time::Instant;

use serde_json::{Value, json};

use super::{Finished, Runner};
use crate::chore::brakes::{Approval, Cost};
use crate::dispatch::Job;
use crate::guard::Binding;
use crate::run::{Change, Deadline, Replaces, RunRecord, RunStatus};

impl Runner {
    pub(super) fn run_as_planned(&self, job: &Job, deadline: &Deadline, approval: Approval) -> Finished {
        let (approved, started) = (job.approved.as_ref().map(|(waiting, _)| waiting), Instant::now());
        let earlier = approved.map(|waiting| waiting.plan.clone()).unwrap_or_default();
        let mut planned = self.attempt(job, deadline, Binding::Planning(earlier));
        planned.deleted.clone_from(&job.deleted);
        planned.enqueued.clear();
        // A script that went on after a failure has planned all that it would do. One that met a limit has not.
        let is_whole = planned.has_returned
            && planned.record.error.as_ref().is_some_and(|error| !error.kind.is_fatal() && !error.is_at_change_limit());
        let failure = planned.record.error.take_if(|_| is_whole && approval.despite_failures);
        if let Some(error) = &mut planned.record.error {
            error.message += "; this happened while it planned for approval, so nothing was changed";
            if is_whole && !planned.plan.steps.is_empty() {
                error.message += ". To go on with the rest, set `approval.despiteFailures`";
            }
            planned.record.changes.clear();
            return planned;
        }
        let cost = planned.record.cost();
        // An item may fail before its delete and after a request that does as much harm, so each change then counts as one.
        let weight = if failure.is_some() { Cost { deletes: cost.writes, ..cost } } else { cost };
        let reason = match approved {
            Some(waiting) if waiting.plan.covers(&planned.plan) => None,
            Some(waiting) => Some(format!(
                "the script would now do something that the plan {} lacks, so this one waits instead",
                waiting.record.id
            )),
            None if !planned.record.enqueued.is_empty() => {
                Some(format!("it plans {cost} and enqueues objects, whose runs no plan can show, which needs approval"))
            }
            None if approval.over.covers(weight) => None,
            None => Some(format!("it plans {cost}, which needs approval")),
        };
        let Some(reason) = reason else {
            // The chore's timeout is for each of the two runs.
            deadline.excuse(started.elapsed());
            let plan = approved.map_or(planned.plan, |waiting| waiting.plan.clone());
            return self.attempt(job, deadline, Binding::Bound(plan));
        };
        let failure = failure.map(|error| {
            format!("; some items failed, and the plan includes their changes up to the failure: {}", error.message)
        });
        let reason: String = [Some(reason), self.budget_warning(job, cost), failure].into_iter().flatten().collect();
        let record = &mut planned.record;
        (record.status, record.reason, record.dry_run) = (RunStatus::Pending, Some(reason), true);
        record.expires_at = self.backend.clock.now().checked_add(approval.expires).ok();
        record.approved = None;
        record.replaces = approved.map(|stale| replaces(&stale.record, record));
        planned
    }

    /// Whoever approves should know if the run would stop halfway.
    fn budget_warning(&self, job: &Job, cost: Cost) -> Option<String> {
        let exceeded = job.chore.spec.budgets.iter().find_map(|budget| {
            let spent = self.backend.spent(job.name(), budget).unwrap_or_default();
            budget.passed_by(spent.plus(cost))
        })?;
        Some(format!(
            "; with what is spent already it exceeds {exceeded}, so approving it now would pause the chore partway"
        ))
    }
}

/// A delete is the same whatever its object holds by now, and state is no part of a plan.
fn replaces(stale: &RunRecord, fresh: &RunRecord) -> Replaces {
    let essence = |change: &Change| match change {
        Change::Object(object) if change.cost().deletes == 0 => {
            json!([change.to_string(), Vec::from_iter(object.diff.iter().map(|field| (&field.path, &field.new)))])
        }
        Change::Object(_) => json!(change.to_string()),
        Change::Http(call) => json!(call),
    };
    let known: HashSet<Value> = stale.changes.iter().map(essence).collect();
    let is_new = |change: &Change| change.cost().writes > 0 && !known.contains(&essence(change));
    let new_changes = fresh.changes.iter().enumerate().filter(|(_, change)| is_new(change)).map(|(place, _)| place);
    Replaces { plan: stale.id.clone(), new_changes: new_changes.collect() }
}
