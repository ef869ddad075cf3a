//! Makes one run: the script, its guard, a live or a planning end, and the record of all three.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::RwLock;
use serde_json::Value;

use super::Job;
use super::memory::{Class, MemoryPool};
use crate::backend::{self, Backend};
use crate::brakes::{Brakes, WaitingPlan, explain_pause};
use crate::chore::{ChoreName, EventType};
use crate::cluster::watch::Cache;
use crate::fault::{Cause, ErrorKind, Fault};
use crate::guard::{self, Binding, Guard, Policy};
use crate::isolation::{self, Code};
use crate::journal::Journal;
use crate::json::JsonText;
use crate::masker::Masker;

use crate::run::plan::Plan;
use crate::run::recording::Recording;
use crate::run::{Approved, Deadline, Deleted, Enqueued, ObjectRef, RunError, RunRecord, RunStatus};
use crate::script;

mod answers;
mod approval;

/// Of the logs, diffs and result of a plan that waits.
const PLAN_DETAIL_BYTES: usize = 8 << 20;

pub struct Finished {
    pub record: RunRecord,
    /// What an admission or a conversion script returned, with no secret masked. `Null` for other runs.
    pub value: Value,
    pub recording: Option<Recording>,
    /// By this run and its earlier attempts.
    pub deleted: Deleted,
    /// What it has queued, with no secret masked. A requested plan queues nothing.
    pub enqueued: BTreeSet<Enqueued>,
    /// The steps of a run that planned for approval.
    pub plan: Plan,
    /// The script returned, though it may have noted failures on the way.
    pub has_returned: bool,
}

impl Finished {
    /// For a job whose script never ran.
    pub fn unrun(job: &Job, record: RunRecord) -> Self {
        Self {
            record,
            value: Value::Null,
            recording: None,
            deleted: job.deleted.clone(),
            enqueued: BTreeSet::new(),
            plan: Plan::default(),
            has_returned: false,
        }
    }

    /// What there is to store of a run that now waits for approval.
    pub fn waiting_plan(&self, job: &Job) -> Option<WaitingPlan> {
        if self.record.status != RunStatus::Pending {
            return None;
        }
        let record = self.record.cut_details_to(PLAN_DETAIL_BYTES);
        Some(WaitingPlan {
            record,
            plan: self.plan.clone(),
            body: job.event.body.clone(),
            headers: job.event.headers.clone(),
        })
    }
}

struct CancelOnDrop(Deadline);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.cut_short(Fault::new(ErrorKind::Cancelled, "nobody waits for the run any more"));
    }
}

#[derive(Clone)]
pub struct Runner {
    backend: Backend,
    policy: Policy,
    /// Makes every run a dry run.
    pub dry_run: bool,
    /// Bounds the memory of all runs together.
    pub memory: Option<MemoryPool>,
    pub processes: isolation::Pool,
    caches: Arc<RwLock<HashMap<ChoreName, Vec<Arc<Cache>>>>>,
}

impl Runner {
    pub fn new(backend: Backend, policy: Policy) -> Self {
        Self {
            backend,
            policy,
            dry_run: false,
            memory: None,
            processes: isolation::Pool::default(),
            caches: Arc::default(),
        }
    }

    /// Sets what the chore's `.cached()` handles read.
    pub fn set_caches(&self, chore: &ChoreName, caches: Vec<Arc<Cache>>) {
        if caches.is_empty() {
            self.caches.write().remove(chore);
        } else {
            self.caches.write().insert(chore.clone(), caches);
        }
    }

    /// Runs on a thread of its own, for callers that have no workers. The run ends if the future is dropped.
    pub async fn run_once(&self, job: Job) -> Finished {
        let (this, mut record, unrun) = (self.clone(), self.blank_record(&job), job.clone());
        let (sender, done) = tokio::sync::oneshot::channel();
        let deadline = job.start_deadline();
        let _awaited = CancelOnDrop(deadline.clone());
        let spawned = script::thread("run", job.chore.spec.limits.memory)
            .spawn(move || _ = sender.send(this.run(&job, deadline)));
        done.await.unwrap_or_else(|_| {
            let why = spawned.err().map_or_else(|| "it ended unexpectedly".into(), |error| error.to_string());
            record.status = RunStatus::Failed;
            record.error = Some(Fault::unavailable(format!("the script's thread failed: {why}")).into());
            Finished::unrun(&unrun, record)
        })
    }

    /// Blocks, and needs a thread from `script::thread`.
    pub fn run(&self, job: &Job, deadline: Deadline) -> Finished {
        if let Some(reason) = self.held_by_pause(job) {
            return Finished::unrun(job, RunRecord { paused: true, ..self.skipped_record(job, &reason) });
        }
        match job.chore.spec.approval {
            Some(approval) if self.is_braked(job) && !job.event.kind.is_watch() => {
                self.run_as_planned(job, &deadline, approval)
            }
            _ => self.attempt(job, &deadline, Binding::Free),
        }
    }

    pub fn brakes(&self) -> &Brakes {
        &self.backend.brakes
    }

    pub fn journal(&self) -> &Journal {
        &self.backend.journal
    }

    /// Why the job may not start now.
    pub fn held_by_pause(&self, job: &Job) -> Option<String> {
        let pause = self.brakes().pauses.of(job.name())?;
        self.is_braked(job).then(|| explain_pause(job.name(), &pause))
    }

    /// Plans and reviews go on whatever the brakes say.
    fn is_braked(&self, job: &Job) -> bool {
        !self.is_dry_run(job) && !job.event.kind.is_webhook() && !job.is_forced
    }

    fn is_dry_run(&self, job: &Job) -> bool {
        self.dry_run || job.dry_run || job.chore.spec.dry_run
    }

    /// Runs the script once. One that plans for approval is not told so, since it must plan what it would really do.
    fn attempt(&self, job: &Job, deadline: &Deadline, binding: Binding) -> Finished {
        let (spec, started) = (&job.chore.spec, Instant::now());
        let mut record = self.blank_record(job);
        let only_plans = record.dry_run || matches!(binding, Binding::Planning(_));
        let guard = Rc::new(RefCell::new(self.guard(job, deadline, only_plans, binding)));
        let shared_memory = self.lease(job, deadline);
        let terms = script::Terms {
            memory: spec.limits.memory,
            shared_memory,
            deadline: deadline.clone(),
            dry_run: record.dry_run,
            ownership: script::Ownership::new(spec, &job.event),
        };
        let outcome = deadline.check().map_err(RunError::from).and_then(|()| match &job.chore.code {
            Code::InProcess(program) => script::run(program, &job.event, &spec.params, terms, guard.clone()),
            Code::Isolated(code) => code.run(&self.processes, spec, &job.event, terms, &mut *guard.borrow_mut()),
        });

        let mut guard = guard.borrow_mut();
        let (report, masker) = (guard.take_report(), guard.masker());
        let (mut value, has_returned) = (Value::Null, outcome.is_ok());
        match outcome {
            // `each` lets a script go on after a limit, and a later error must not earn it a retry.
            Err(error) => record.error = report.failure.filter(RunError::is_at_change_limit).or(Some(error)),
            Ok(mut outcome) => {
                record.error = report.failure;
                if job.event.kind.is_admission() {
                    value = outcome.result.value();
                    match answers::verdict(masker, &job.event, &value, outcome.denial, report.warnings) {
                        // A failed run admits nothing, but its denial stands.
                        Ok(verdict) if record.error.is_some() && verdict.allowed => {}
                        Ok(verdict) => record.verdict = Some(verdict),
                        Err(fault) => record.error = Some(fault.into()),
                    }
                }
                if job.event.kind == EventType::Convert && record.error.is_none() {
                    match answers::converted(&job.event, outcome.result.value()) {
                        Ok(object) => (outcome.result, value) = (JsonText::from(&object), object),
                        Err(fault) => record.error = Some(fault.into()),
                    }
                }
                record.result = masker.json(outcome.result);
            }
        }
        if let Some(error) = &mut record.error {
            present(error, masker, job);
            // A write that the pause cut short has another cause.
            record.paused = error.kind == ErrorKind::Paused || error.cause == Some(Cause::Paused);
        }
        record.status = if record.error.is_some() { RunStatus::Failed } else { RunStatus::Succeeded };
        let mask = |Enqueued { trigger, namespace, name }: &Enqueued| Enqueued {
            trigger: trigger.clone(),
            namespace: namespace.as_deref().map(|namespace| masker.message(namespace)),
            name: masker.message(name),
        };
        record.enqueued = report.enqueued.iter().map(mask).collect();
        record.script = job.chore.files.get(&spec.script).filter(|_| spec.name.is_adhoc()).cloned();
        record.script.iter_mut().for_each(|script| _ = masker.string(script));
        record.logs = report.logs;
        record.changes = report.changes;
        (record.unchanged_writes, record.unchanged) = (report.unchanged_writes, report.unchanged);
        (record.truncated, record.has_entries) = (report.truncated, guard.has_entries());
        record.requeue_after_ms = report.requeue_after.map(|after| after.as_millis() as u64);
        record.duration_ms = started.elapsed().as_millis() as u64;
        let enqueued = if job.dry_run { BTreeSet::new() } else { report.enqueued };
        let is_recorded = job.record || record.error.is_some() && !record.paused;
        let recording = is_recorded.then(|| guard.take_recording(record.started_at, &spec.params, &job.event));
        Finished { record, value, recording, deleted: guard.deleted(), enqueued, plan: guard.take_plan(), has_returned }
    }

    fn lease(&self, job: &Job, deadline: &Deadline) -> Option<Rc<dyn script::SharedMemory>> {
        let class = match job.event.kind {
            EventType::Cron | EventType::Startup => Class::Scheduled,
            kind if kind.is_webhook() => Class::Admission,
            _ => Class::Other,
        };
        Some(Rc::new(self.memory.as_ref()?.lease(&job.id, job.name(), class, deadline)))
    }

    /// This is the one place where a dry run differs from a real one.
    pub fn guard(&self, job: &Job, deadline: &Deadline, dry_run: bool, binding: Binding) -> Guard {
        let spec = &job.chore.spec;
        let provenance = &self.backend.provenance;
        let writer = match (&job.event.subject, job.event.observed) {
            (Some(subject), Some(observed)) => {
                provenance.writer(&spec.name, job.origin.clone(), (&subject.namespace, &subject.name, observed.at))
            }
            _ => provenance.writer(&spec.name, job.origin.clone(), &job.id),
        };
        let terms = backend::Terms {
            run_id: job.id.clone(),
            is_manual: job.is_manual,
            deadline: deadline.clone(),
            fence: job.fence.clone(),
            reach: job.chore.reach.clone(),
            caches: self.caches.read().get(&spec.name).cloned().unwrap_or_default(),
            writer,
            replayed: job.replayed.clone(),
        };
        let end = if dry_run { self.backend.plan(spec, terms) } else { self.backend.live(spec, terms) };
        let terms = guard::Terms {
            run_id: job.id.clone(),
            reach: job.chore.reach.clone(),
            clock: self.backend.clock.clone(),
            deadline: deadline.clone(),
            fence: job.fence.clone(),
            deleted: job.deleted.clone(),
            list_unchanged: job.list_unchanged,
            record_all: job.record,
            rights_advice: job.rights_advice,
            binding,
            progress: if dry_run { None } else { Some(job.progress.clone()) },
            is_forced: job.is_forced,
        };
        Guard::new(&self.policy, spec, &job.event, terms, end)
    }

    pub fn skipped_record(&self, job: &Job, reason: &str) -> RunRecord {
        RunRecord { status: RunStatus::Skipped, reason: Some(reason.into()), ..self.blank_record(job) }
    }

    /// The record of a run that is just starting.
    pub fn blank_record(&self, job: &Job) -> RunRecord {
        let event = &job.event;
        RunRecord {
            id: job.id.clone(),
            chore: job.name().clone(),
            version: job.chore.version.clone(),
            trigger: event.trigger.clone(),
            event: event.kind,
            attempt: event.attempt,
            caller: event.caller.clone(),
            object: event.subject.as_ref().map(|subject| ObjectRef {
                cluster: subject.cluster.clone(),
                resource: subject.resource.to_string(),
                namespace: subject.namespace.clone(),
                name: subject.name.clone(),
            }),
            scheduled_at: event.scheduled_at,
            status: RunStatus::Running,
            reason: None,
            dry_run: self.is_dry_run(job),
            started_at: self.backend.clock.now(),
            duration_ms: 0,
            result: JsonText::default(),
            error: None,
            logs: Vec::new(),
            changes: Vec::new(),
            unchanged_writes: 0,
            unchanged: Vec::new(),
            verdict: None,
            requeue_after_ms: None,
            enqueued: Vec::new(),
            truncated: false,
            has_recording: false,
            omitted_changes: 0,
            omitted_cost: None,
            expires_at: None,
            replaces: None,
            retry: None,
            script: None,
            approved: job
                .approved
                .as_ref()
                .map(|(waiting, by)| Approved { plan: waiting.record.id.clone(), by: by.clone() }),
            paused: false,
            has_entries: false,
        }
    }
}

/// Masks an error, and adds what only the kind of run explains.
fn present(error: &mut RunError, masker: &Masker, job: &Job) {
    error.message = masker.message(&error.message);
    error.source = error.source.as_deref().map(|source| masker.message(source));
    let is_requested = matches!(job.event.kind, EventType::Http | EventType::Manual);
    if is_requested && error.cause == Some(Cause::MissingValue) && job.chore.spec.watches().next().is_some() {
        error.message += ". A requested run has no `event.object`: `kubechore run --object` gives it one";
    }
    if error.cause == Some(Cause::MissingValue)
        && job.chore.spec.watches().any(|watch| !watch.scope.keep.is_empty())
        && !is_requested
    {
        error.message += ". But first see that the watch's `keep` has the field";
    }
}
