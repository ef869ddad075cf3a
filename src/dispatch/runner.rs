//! Makes one run: a guard, the script, and the record of both.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::RwLock;
use serde_json::Value;

use super::Job;
use crate::chore::EventType;
use crate::cluster::watch::Cache;
use crate::fault::Fault;
use crate::guard::{Guard, Services, Terms};
use crate::json::JsonText;
use crate::run::recording::Recording;
use crate::run::{ObjectRef, RunError, RunRecord, RunStatus, Verdict, diff};
use crate::{json, script};

pub struct Finished {
    pub record: RunRecord,
    /// What an admission script returned, with no secret masked. `Null` for other runs.
    pub value: Value,
    pub recording: Option<Recording>,
}

#[derive(Clone)]
pub struct Runner {
    services: Arc<Services>,
    /// Makes every run a dry run.
    pub dry_run: bool,
    caches: Arc<RwLock<HashMap<String, Vec<Arc<Cache>>>>>,
}

impl Runner {
    pub fn new(services: Arc<Services>) -> Self {
        Self { services, dry_run: false, caches: Arc::default() }
    }

    pub fn services(&self) -> &Arc<Services> {
        &self.services
    }

    /// Sets what the chore's `.cached()` handles read.
    pub fn set_caches(&self, chore: &str, caches: Vec<Arc<Cache>>) {
        if caches.is_empty() {
            self.caches.write().remove(chore);
        } else {
            self.caches.write().insert(chore.into(), caches);
        }
    }

    /// Runs on a thread of its own, for callers that have no workers.
    pub async fn run_once(&self, job: Job) -> Finished {
        let (this, mut record) = (self.clone(), self.blank_record(&job));
        let (sender, done) = tokio::sync::oneshot::channel();
        let spawned =
            script::thread("run", job.chore.spec.limits.memory).spawn(move || _ = sender.send(this.run(&job)));
        done.await.unwrap_or_else(|_| {
            let why = spawned.err().map_or_else(|| "it ended unexpectedly".into(), |error| error.to_string());
            record.status = RunStatus::Failed;
            record.error = Some(Fault::unavailable(format!("the script's thread failed: {why}")).into());
            Finished { record, value: Value::Null, recording: None }
        })
    }

    /// Blocks, and needs a thread from `script::thread`.
    pub fn run(&self, job: &Job) -> Finished {
        let (spec, started) = (&job.chore.spec, Instant::now());
        let mut record = self.blank_record(job);
        let terms = Terms {
            run_id: job.id.clone(),
            dry_run: record.dry_run,
            deadline: job.deadline,
            fence: job.fence.clone(),
            caches: self.caches.read().get(&spec.name).cloned().unwrap_or_default(),
            cause: job.cause.clone(),
            record_all: job.record,
            clock: job.clock.clone(),
        };
        let guard = Arc::new(Guard::new(self.services.clone(), spec, &job.event, terms));
        let outcome = guard
            .check()
            .map_err(RunError::from)
            .and_then(|()| script::run(&job.chore.program, &job.event, &spec.params, &guard));
        let report = guard.report();

        let mut value = Value::Null;
        record.error = match outcome {
            Ok(outcome) => {
                let mut error = report.failure;
                if job.event.kind.is_admission() {
                    value = outcome.result.value();
                    match verdict(&guard, job, &value, outcome.denial, report.warnings) {
                        Ok(verdict) => {
                            record.verdict = Some(verdict).filter(|verdict| error.is_none() || !verdict.allowed)
                        }
                        Err(fault) => error = Some(fault.into()),
                    }
                }
                record.result = guard.mask_json(outcome.result);
                error
            }
            Err(error) => Some(error),
        };
        if let Some(error) = &mut record.error {
            error.message = guard.mask_message(&error.message);
            let is_requested = matches!(job.event.kind, EventType::Http | EventType::Manual);
            if is_requested && error.message.contains("is missing") && spec.watches().next().is_some() {
                error.message += ". A requested run has no `event.object`: `kubechore run --object` gives it one";
            }
            error.source = error.source.as_deref().map(|source| guard.mask_message(source));
        }
        record.status = if record.error.is_some() { RunStatus::Failed } else { RunStatus::Succeeded };
        record.logs = report.logs;
        record.changes = report.changes;
        record.truncated = report.truncated;
        record.requeue_after_ms = report.requeue_after.map(|after| after.as_millis() as u64);
        record.duration_ms = started.elapsed().as_millis() as u64;
        let recording = (job.record || record.error.is_some())
            .then(|| guard.recording(record.started_at, &spec.params, &job.event));
        Finished { record, value, recording }
    }

    /// The record of a run that is just starting.
    pub fn blank_record(&self, job: &Job) -> RunRecord {
        let event = &job.event;
        RunRecord {
            id: job.id.clone(),
            chore: job.name().into(),
            version: job.chore.version.clone(),
            trigger: event.trigger.clone(),
            event: event.kind,
            attempt: event.attempt,
            caller: job.caller.clone(),
            object: event.subject.as_ref().map(|subject| ObjectRef {
                cluster: subject.cluster.clone(),
                resource: subject.resource.to_string(),
                namespace: subject.namespace.clone(),
                name: subject.name.clone(),
            }),
            scheduled_at: event.scheduled_at,
            status: RunStatus::Running,
            reason: None,
            dry_run: self.dry_run || job.dry_run || job.chore.spec.dry_run,
            started_at: self.services.clock.now(),
            duration_ms: 0,
            result: JsonText::default(),
            error: None,
            logs: Vec::new(),
            changes: Vec::new(),
            verdict: None,
            requeue_after_ms: None,
            truncated: false,
            has_recording: false,
        }
    }
}

fn verdict(
    guard: &Guard,
    job: &Job,
    returned: &Value,
    denial: Option<String>,
    warnings: Vec<String>,
) -> Result<Verdict, Fault> {
    let mut changes = Vec::new();
    let is_mutation = job.event.kind == EventType::Mutate && denial.is_none() && !returned.is_null();
    if let Some(subject) = job.event.subject.as_ref().filter(|_| is_mutation) {
        let reviewed: Value = subject.object.as_ref().and_then(|json| json::parse(json).ok()).unwrap_or_default();
        // A fragment, as for a merge patch, would wipe out the rest of the object.
        if !returned["metadata"].is_object()
            || ["apiVersion", "kind"].iter().any(|field| returned[field] != reviewed[field])
        {
            return Err(Fault::invalid("a `mutate` script must end with the whole changed object, or with ()"));
        }
        changes = diff::objects(&reviewed, returned);
        guard.mask_diff(&mut changes, subject.resource.is("secrets", ""));
    }
    Ok(Verdict {
        allowed: denial.is_none(),
        message: denial.map(|message| guard.mask_message(&message)),
        warnings,
        diff: changes,
    })
}
