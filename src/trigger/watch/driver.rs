//! Carries out the steps for one entry, up to its run and after it.
//!
//! The daemon, `kubechore test` and `kubechore run --object` all deliver through this. Each only runs the script in
//! its own way, between `prepare` and `conclude`.

use std::sync::Arc;
use std::time::Duration;

use super::decide::{self, Outcome, Step};
use super::pending::{Entry, Pending, Reason, Rules};
use crate::backend::provenance::{Origin, Provenance};
use crate::chore::{ChoreName, EventType, WatchScope, WatchTrigger};
use crate::cluster::lease::Fence;
use crate::cluster::{Cluster, Request};
use crate::fault::Fault;
use crate::kubernetes::Object;
use crate::run::event::{Event, Subject};
use crate::run::{RunRecord, RunStatus};
use crate::trigger::finalizer::Finalizer;

pub struct Driver {
    /// The trigger's name.
    pub trigger: String,
    pub rules: Rules,
    pub cluster: Cluster,
    pub provenance: Arc<Provenance>,
    pub fence: Fence,
    /// A chore in dry run neither adds nor releases its finalizer.
    pub dry_run: bool,
}

pub enum Prepared {
    Run(Box<Run>),
    /// The turn has ended with no run.
    Over(Outcome),
}

pub struct Run {
    pub event: Event,
    pub origin: Option<Arc<Origin>>,
    pub object: Arc<Object>,
}

impl Driver {
    /// For a delivery with no daemon around it, and so with no leader and no other run to know of.
    pub fn alone(chore: &ChoreName, trigger: &str, watch: WatchTrigger, cluster: Cluster, dry_run: bool) -> Self {
        let (trigger, rules) = (trigger.into(), Rules::new(chore, watch));
        Self { trigger, rules, cluster, provenance: Arc::default(), fence: Fence::open(), dry_run }
    }

    /// Which run, if any, wrote the newest version that is pending.
    pub fn origin(&self, pending: &Pending) -> Option<Arc<Origin>> {
        let (uid, version) = pending.newest();
        match pending.reason() {
            Some(Reason::Resync | Reason::Added { initial: true }) => None,
            Some(Reason::Child(child)) => {
                self.provenance.origin(&child.uid, child.version.as_deref().unwrap_or_default())
            }
            _ if pending.is_gone() => self.provenance.origin(uid, "").or_else(|| self.provenance.origin(uid, version)),
            _ => self.provenance.origin(uid, version),
        }
    }

    /// `present` is the object as it is now, as far as the caller knows.
    pub async fn prepare(&self, entry: &mut Entry, present: Option<Arc<Object>>) -> Result<Prepared, Fault> {
        let origin = self.origin(&entry.pending);
        let mut step = decide::first_step(&self.rules, entry, present, origin.as_deref());
        entry.delay = None;
        loop {
            step = match step {
                Step::Done => return Ok(Prepared::Over(Outcome::Done)),
                Step::Delay(delay) => {
                    entry.delay = Some(delay);
                    return Ok(Prepared::Over(Outcome::Delayed(delay)));
                }
                Step::Confirm(seen) => {
                    let on_server = self.read_again(&seen).await?;
                    decide::after_confirming(&self.rules, entry, seen, on_server)
                }
                Step::AddFinalizer { object, then_run } => {
                    let object = self.add_finalizer(object).await?;
                    then_run.map_or(Step::Done, |event| Step::Run { event, object })
                }
                Step::Release { after, object } => {
                    self.release(after, &object).await?;
                    Step::Done
                }
                Step::Run { event, object } => {
                    // From here on a retry is owed, whatever becomes known of the write.
                    if let (Pending::Changed { version, .. }, Some(reason)) =
                        (&entry.pending, entry.owed(&self.rules, origin.as_deref()))
                    {
                        entry.pending = Pending::Owed { reason, version: version.clone() };
                    }
                    return Ok(Prepared::Run(Box::new(Run {
                        event: self.event(entry, event, &object),
                        origin,
                        object,
                    })));
                }
            };
        }
    }

    pub async fn conclude(&self, entry: &mut Entry, run: &Run, record: &RunRecord) -> Result<Outcome, Fault> {
        let event = run.event.kind;
        // An edit has turned dry run on or off meanwhile, and the trigger that it started meets this object again.
        if event == EventType::Finalize && record.dry_run != self.dry_run {
            return Ok(Outcome::Done);
        }
        if record.paused {
            return Ok(Outcome::Paused);
        }
        // No script has run, so not even leaving the selector may release the object yet.
        if record.status == RunStatus::Skipped {
            return Ok(Outcome::Failed);
        }
        let outcome = match record.requeue_after_ms {
            _ if record.error.as_ref().is_some_and(|error| error.is_at_change_limit()) => Outcome::Stopped,
            _ if record.status != RunStatus::Succeeded => Outcome::Failed,
            Some(after) if !entry.pending.is_gone() => Outcome::Requeue(Duration::from_millis(after)),
            _ => Outcome::Done,
        };
        if decide::releases(&self.rules, event, &run.object, outcome) {
            if outcome == Outcome::Done {
                entry.pending = Pending::Release { after: event, object: run.object.clone() };
            }
            self.release(event, &run.object).await?;
        }
        Ok(outcome)
    }

    /// The event that a run of this kind gets.
    fn event(&self, entry: &Entry, kind: EventType, object: &Object) -> Event {
        let mut subject = Subject::watched(object, &self.rules.watch.scope);
        match entry.pending.reason() {
            Some(Reason::Modified { old }) if kind == EventType::Modified => subject.old = Some(old.json.clone()),
            reason => subject.initial = reason.is_some_and(Reason::is_initial),
        }
        Event {
            trigger: self.trigger.clone(),
            attempt: entry.failures + 1,
            subject: Some(subject),
            observed: Some(entry.observed),
            ..Event::new(kind)
        }
    }

    /// Returns the object that the run is to see.
    async fn add_finalizer(&self, object: Arc<Object>) -> Result<Arc<Object>, Fault> {
        let watch = &self.rules.watch;
        match self.set_finalizer(&object, true).await? {
            // Each event of a watch that doesn't coalesce shows the object as it was then.
            Some(written) if watch.coalesce && !watch.scope.metadata_only => Ok(Arc::new(watch.scope.kept(written))),
            _ => Ok(object),
        }
    }

    async fn release(&self, after: EventType, object: &Arc<Object>) -> Result<(), Fault> {
        // An object that has come back into the selector is owed its finalize run.
        if after == EventType::Unmatched && self.matches_again(object).await? {
            return Ok(());
        }
        self.set_finalizer(object, false).await.map(drop)
    }

    /// Returns the written object, if there was anything to write.
    async fn set_finalizer(&self, object: &Arc<Object>, present: bool) -> Result<Option<Object>, Fault> {
        let (Some(name), false) = (&self.rules.finalizer, self.dry_run) else { return Ok(None) };
        let resource = &self.rules.watch.scope.resource;
        let finalizer = Finalizer { cluster: &self.cluster, resource, name, fence: &self.fence };
        let written = finalizer.set(object.clone(), present).await?;
        if let Some(written) = &written {
            self.provenance.daemon_wrote(&written.uid, &written.resource_version, &self.rules.chore);
        }
        Ok(written)
    }

    /// The object as the server has it now, if it still exists.
    async fn read_again(&self, seen: &Object) -> Result<Option<Arc<Object>>, Fault> {
        let scope = &self.rules.watch.scope;
        let read = async {
            let api = self.cluster.resolve(&scope.resource).await?;
            let request = Request::get(api.path(seen.namespace.as_deref(), &seen.name, None));
            let json = self.cluster.send(if scope.metadata_only { request.metadata_only() } else { request }).await?;
            Object::from_item(&String::from_utf8_lossy(&json), &api, scope.metadata_only)
        };
        match read.await {
            Ok(object) if object.uid == seen.uid => Ok(Some(Arc::new(scope.kept(object)))),
            Ok(_) => Ok(None),
            Err(fault) if fault.is_missing_object() || fault.is_missing_resource() => Ok(None),
            Err(fault) => Err(fault),
        }
    }

    async fn matches_again(&self, object: &Object) -> Result<bool, Fault> {
        let (scope, mut matches) = (WatchScope { metadata_only: true, ..self.rules.watch.scope.clone() }, false);
        self.cluster.list_watched(&scope, object.namespace.as_deref(), Some(&object.name), |_| matches = true).await?;
        Ok(matches)
    }
}
