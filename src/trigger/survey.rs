//! One plan for all that a chore would do now: a dry run for each object that it watches, and for each other trigger.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Instant;

use futures::StreamExt;
use jiff::Timestamp;
use parking_lot::Mutex;

use crate::chore::{ChoreName, ChoreSpec, EventType, TriggerKind, WatchTrigger};
use crate::cluster::Clusters;
use crate::dispatch::{Job, Runner};
use crate::encoding::sha256_hex;
use crate::fault::Fault;
use crate::guard::OwnObjects;
use crate::library::Chore;
use crate::run::event::Event;
use crate::run::{Change, RunError, RunRecord, RunStatus};
use crate::trigger::watch::{Driver, Entry, Prepared};

const RUNS_AT_ONCE: usize = 4;
const KEPT_FAILURES: usize = 20;
/// Past this, changes are listed without their diffs.
const MAX_DETAIL_BYTES: usize = 8 << 20;

#[derive(Clone)]
pub struct Surveyor {
    runner: Runner,
    clusters: Clusters,
    pub own: Arc<OwnObjects>,
    turns: Arc<Mutex<HashMap<String, Arc<tokio::sync::Mutex<()>>>>>,
}

pub struct Survey {
    /// The changes of all the runs, as if of one.
    pub record: RunRecord,
    pub runs: usize,
    /// The first few, each with the object or trigger of its run.
    pub failures: Vec<(String, RunError)>,
    pub failure_count: usize,
    /// Runs don't see each other's plans, so several may plan what only the first would do.
    seen: HashSet<String>,
    detail_bytes: usize,
}

impl Survey {
    /// Why the chore should not run like this.
    pub fn objection(&self, spec: &ChoreSpec) -> Option<String> {
        if let Some((subject, error)) = self.failures.first() {
            return Some(format!("its dry run fails for {subject}: {}: {}", error.kind, error.message));
        }
        let cost = self.record.cost();
        let passed = spec.budgets.iter().find_map(|budget| budget.passed_by(cost))?;
        Some(format!("its dry run plans {cost}, which exceeds {passed}"))
    }

    fn add(&mut self, run: RunRecord) {
        self.runs += 1;
        self.record.unchanged_writes += run.unchanged_writes;
        for mut change in run.changes {
            let digest = sha256_hex(serde_json::json!(change).to_string().as_bytes());
            if matches!(change, Change::Object(_)) && !self.seen.insert(digest) {
                continue;
            }
            self.detail_bytes += change.detail_size();
            if self.detail_bytes > MAX_DETAIL_BYTES {
                change.drop_details();
                self.record.truncated = true;
            }
            self.record.changes.push(change);
        }
    }
}

impl Surveyor {
    pub fn new(runner: Runner, clusters: Clusters, own: Arc<OwnObjects>) -> Self {
        Self { runner, clusters, own, turns: Arc::default() }
    }

    /// Its runs are in no pool, so a chore or a tenant gets one survey at a time.
    fn turn_of(&self, chore: &ChoreName) -> Arc<tokio::sync::Mutex<()>> {
        let mut turns = self.turns.lock();
        turns.retain(|_, turn| Arc::strong_count(turn) > 1);
        turns.entry(chore.party().into()).or_default().clone()
    }

    pub fn is_busy(&self, chore: &ChoreName) -> bool {
        self.turn_of(chore).try_lock().is_err()
    }

    /// Given the `running` version, a failure that it shares is no failure, and the first other one ends the survey.
    pub async fn survey(&self, chore: &Arc<Chore>, running: Option<&Arc<Chore>>) -> Result<Survey, Fault> {
        let _turn = self.turn_of(&chore.spec.name).lock_owned().await;
        let (started, job) =
            (Instant::now(), Job { dry_run: true, ..Job::new(chore.clone(), Event::new(EventType::Manual)) });
        let record = self.runner.blank_record(&job);
        let mut survey =
            Survey { record, runs: 0, failures: Vec::new(), failure_count: 0, seen: HashSet::new(), detail_bytes: 0 };
        let events = self.events(&chore.spec).await?;
        let mut runs =
            futures::stream::iter(events).map(|event| self.plan(chore, running, event)).buffered(RUNS_AT_ONCE);
        while let Some(mut run) = runs.next().await {
            let subject =
                run.object.as_ref().map_or_else(|| format!("the trigger `{}`", run.trigger), ToString::to_string);
            survey.failure_count += usize::from(run.error.is_some());
            survey.failures.extend(run.error.take().map(|error| (subject, error)));
            survey.failures.truncate(KEPT_FAILURES);
            survey.add(run);
            if running.is_some() && !survey.failures.is_empty() {
                break;
            }
        }
        survey.record.error = survey.failures.first().map(|(_, error)| error.clone());
        survey.record.status = if survey.failures.is_empty() { RunStatus::Succeeded } else { RunStatus::Failed };
        survey.record.duration_ms = started.elapsed().as_millis() as u64;
        Ok(survey)
    }

    async fn plan(&self, chore: &Arc<Chore>, running: Option<&Arc<Chore>>, event: Event) -> RunRecord {
        let dry_run = async |chore: &Arc<Chore>| {
            self.runner.run_once(Job { dry_run: true, ..Job::new(chore.clone(), event.clone()) }).await.record
        };
        let mut run = dry_run(chore).await;
        if let (Some(error), Some(running)) = (&run.error, running)
            && gets(&running.spec, &event)
            && let Some(old) = dry_run(running).await.error
            // Some other fault of the running version is no excuse for passing a limit.
            && (old.is_at_change_limit() || !error.is_at_change_limit())
        {
            run.error = None;
        }
        run
    }

    async fn events(&self, spec: &ChoreSpec) -> Result<Vec<Event>, Fault> {
        let mut events = Vec::new();
        for trigger in &spec.triggers {
            let plain = |kind| Event { trigger: trigger.name.clone(), ..Event::new(kind) };
            match &trigger.kind {
                TriggerKind::Cron(_) => {
                    events.push(Event { scheduled_at: Some(Timestamp::now()), ..plain(EventType::Cron) })
                }
                TriggerKind::Startup { .. } => events.push(plain(EventType::Startup)),
                TriggerKind::Watch(watch) => events.extend(self.watch_events(spec, &trigger.name, watch).await?),
                // What these would be sent is not known.
                TriggerKind::Admission(_) | TriggerKind::Convert(_) | TriggerKind::Hook(_) => {}
            }
        }
        if spec.triggers.is_empty() {
            events.push(Event::new(EventType::Http));
        }
        Ok(events)
    }

    async fn watch_events(&self, spec: &ChoreSpec, trigger: &str, watch: &WatchTrigger) -> Result<Vec<Event>, Fault> {
        let (scope, clusters) = (&watch.scope, self.clusters.of_chore(spec));
        let cluster = clusters.get(&scope.cluster)?;
        let mut objects = Vec::new();
        match cluster.list_watched(scope, None, None, |object| objects.push(Arc::new(object))).await {
            Err(fault) if fault.is_missing_resource() => return Ok(Vec::new()),
            listed => listed?,
        }
        let (driver, mut events) =
            (Driver::alone(&spec.name, trigger, watch.clone(), cluster.clone(), true), Vec::new());
        for object in objects.into_iter().filter(|object| !self.own.contains(&scope.resource, object)) {
            if let Some(mut entry) = Entry::first(&driver.rules, &object)
                && let Prepared::Run(run) = driver.prepare(&mut entry, Some(object)).await?
            {
                events.push(run.event);
            }
        }
        Ok(events)
    }
}

/// Whether the chore has a trigger that gives it such events.
fn gets(spec: &ChoreSpec, event: &Event) -> bool {
    let gives = |kind: &TriggerKind| match (kind, &event.subject) {
        (TriggerKind::Watch(watch), Some(subject)) => watch.scope.resource.same_objects(&subject.resource),
        (TriggerKind::Cron(_), _) => event.kind == EventType::Cron,
        (TriggerKind::Startup { .. }, _) => event.kind == EventType::Startup,
        _ => false,
    };
    event.kind == EventType::Http || spec.triggers.iter().any(|trigger| gives(&trigger.kind))
}
