//! One watch event on its way to a script: what merges into it, whether it runs, and what follows the run.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use super::finalizer::Finalizer;
use super::watch::Source;
use crate::chore::EventType;
use crate::cluster::{ListOptions, Request};
use crate::dispatch::{Job, Merge, Work};
use crate::duration::backoff;
use crate::fault::Fault;
use crate::guard::Services;
use crate::guard::ledger::{Cause, Claim};
use crate::kubernetes::Object;
use crate::run::RunStatus;
use crate::run::event::{Event, Observed, Subject};

const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);
/// A failing event is given up after this many attempts if later ones wait behind it.
const ATTEMPTS_WHILE_BLOCKING: u32 = 10;
/// Nothing else would ever end the retries for an object that is gone.
const ATTEMPTS_WHEN_GONE: u32 = 30;
/// A chain of runs, each caused by the last one's write, counts as endless from this length on.
const LONGEST_CHAIN: u32 = 25;
const LONGEST_CHAIN_PAUSE: Duration = Duration::from_secs(30);

pub(super) enum Kind {
    Added {
        initial: bool,
    },
    Modified {
        old: Arc<Object>,
    },
    Resync,
    /// Deleted or unmatched.
    Gone,
}

pub(super) struct Delivery {
    pub source: Arc<Source>,
    pub object: Arc<Object>,
    kind: Kind,
    observed: Observed,
    /// It stands for more than its newest version, and must run whoever wrote that.
    is_owed: bool,
    is_merged: bool,
    failures: u32,
    /// It has had its pause as part of an endless chain.
    slowed: bool,
    /// The script has succeeded, and only the finalizer is left to release.
    is_done: bool,
}

impl Delivery {
    pub fn new(source: Arc<Source>, kind: Kind, object: Arc<Object>, observed: Observed) -> Self {
        Self {
            source,
            object,
            kind,
            observed,
            is_owed: false,
            is_merged: false,
            failures: 0,
            slowed: false,
            is_done: false,
        }
    }

    /// Whether there is nothing to do for it, neither for the script nor for the finalizer.
    pub fn is_idle(&self) -> bool {
        let is_finalizer_work = self.source.finalizer.as_ref().is_some_and(|finalizer| match self.kind {
            Kind::Gone => true,
            // A finalize run's own write is no reason for another.
            Kind::Modified { ref old } if old.deleting && !self.is_merged && self.is_own_write() => false,
            _ => self.object.deleting == self.object.has_finalizer(finalizer),
        });
        !is_finalizer_work && !self.is_for_script()
    }

    fn is_for_script(&self) -> bool {
        let wants = |kind| self.source.watch.events.contains(&kind);
        match &self.kind {
            _ if self.is_owed => true,
            Kind::Added { initial } => wants(EventType::Added) && (*initial || !self.is_own_write()),
            Kind::Modified { .. } => wants(EventType::Modified) && !self.is_own_write(),
            Kind::Resync => true,
            Kind::Gone => wants(EventType::Deleted) || wants(EventType::Unmatched),
        }
    }

    fn is_own_write(&self) -> bool {
        // A relist may show several versions as one, and only the last of them is known to be the chore's.
        let cause = self.cause().filter(|cause| !self.observed.relisted && cause.is_by(&self.source.armed.chore_name));
        cause.is_some_and(|cause| match (&cause.claim, &self.kind) {
            (Claim::ByDaemon, _) => true,
            _ if self.source.watch.own_writes => false,
            (Claim::Certain, _) => true,
            (Claim::IfNextAfter(version), Kind::Modified { old }) => *old.resource_version == **version,
            _ => false,
        })
    }

    fn cause(&self) -> Option<Arc<Cause>> {
        let ledger = &self.services().ledger;
        match self.kind {
            Kind::Resync | Kind::Added { initial: true } => None,
            Kind::Gone => ledger
                .cause(&self.object.uid, "")
                .or_else(|| ledger.cause(&self.object.uid, &self.object.resource_version)),
            _ => ledger.cause(&self.object.uid, &self.object.resource_version),
        }
    }

    fn services(&self) -> &Services {
        self.source.armed.dispatcher.runner().services()
    }

    /// A chore in dry run neither adds nor releases its finalizer.
    fn finalizer(&self) -> Option<Finalizer<'_>> {
        let Source { armed, watch, cluster, finalizer, .. } = &*self.source;
        let name = finalizer.as_deref().filter(|_| !armed.dry_run)?;
        Some(Finalizer { cluster, resource: &watch.scope.resource, name, fence: &armed.fence })
    }

    /// The pause that this run owes for being part of an endless chain.
    fn chain_pause(&self) -> Option<Duration> {
        let cause = self.cause().filter(|cause| cause.depth >= LONGEST_CHAIN && !self.slowed)?;
        let chores: BTreeSet<&str> = cause.trail.iter().map(|chore| &**chore).collect();
        let names = chores.into_iter().collect::<Vec<_>>().join(", ");
        let notice = format!(
            "these chores keep triggering each other and are being slowed: {names}; write only when something has to change"
        );
        self.source.armed.dispatcher.report_loop(&self.source.armed.chore_name, notice);
        Some(backoff(Duration::from_millis(100), LONGEST_CHAIN_PAUSE, cause.depth - LONGEST_CHAIN))
    }

    /// Returns whether all went well.
    fn deliver(&mut self) -> Result<bool, Fault> {
        let runtime = self.services().runtime.clone();
        let held =
            |object: &Object| self.source.finalizer.as_ref().is_some_and(|finalizer| object.has_finalizer(finalizer));
        let (kind, object) = match self.kind {
            Kind::Gone => match runtime.block_on(self.survivor())? {
                Some(object) => (EventType::Unmatched, Arc::new(object)),
                None => (EventType::Deleted, self.object.clone()),
            },
            _ if self.object.deleting && held(&self.object) => match runtime.block_on(self.survivor())? {
                // An event that waited may show a finalizer that an earlier run has released since.
                Some(object) if held(&object) => (EventType::Finalize, Arc::new(object)),
                _ => return Ok(true),
            },
            Kind::Added { .. } => (EventType::Added, self.with_finalizer()?),
            Kind::Modified { .. } => (EventType::Modified, self.with_finalizer()?),
            Kind::Resync => (EventType::Resync, self.with_finalizer()?),
        };
        let is_held = held(&object);
        let is_wanted = match kind {
            EventType::Finalize => true,
            EventType::Deleted | EventType::Unmatched => self.source.watch.events.contains(&kind),
            _ => self.is_for_script(),
        };
        if is_wanted && !self.is_done {
            self.is_owed = true;
            let record = self.source.armed.dispatcher.run_here(&self.job(kind, &object)).record;
            if record.dry_run != self.source.armed.dry_run && kind == EventType::Finalize {
                // An edit came between, and the trigger that it armed meets this object again.
                return Ok(true);
            }
            if record.status != RunStatus::Succeeded {
                // Leaving the selector releases the object whatever the script makes of it.
                if kind == EventType::Unmatched && is_held {
                    self.release(&object, kind)?;
                }
                return Ok(false);
            }
            if let Some(after) = record.requeue_after_ms.filter(|_| !matches!(self.kind, Kind::Gone)) {
                let _ = self.source.requeues.send((object, Duration::from_millis(after)));
                return Ok(true);
            }
        }
        if is_held && matches!(kind, EventType::Finalize | EventType::Unmatched) {
            self.is_done = true;
            self.release(&object, kind)?;
        }
        Ok(true)
    }

    fn release(&self, object: &Arc<Object>, kind: EventType) -> Result<(), Fault> {
        let Some(finalizer) = self.finalizer() else { return Ok(()) };
        let services = self.services();
        // An object that has come back into the selector is owed its finalize run.
        if kind == EventType::Unmatched && services.runtime.block_on(self.matches_again())? {
            return Ok(());
        }
        let released = services.runtime.block_on(finalizer.set(object.clone(), false))?;
        released.iter().for_each(|written| self.note_daemon_write(written));
        Ok(())
    }

    /// The object with the finalizer on it. That comes before the first run, so no run's work is ever left unguarded.
    fn with_finalizer(&self) -> Result<Arc<Object>, Fault> {
        let Some(finalizer) = self.finalizer() else { return Ok(self.object.clone()) };
        let Some(written) = self.services().runtime.block_on(finalizer.set(self.object.clone(), true))? else {
            return Ok(self.object.clone());
        };
        self.note_daemon_write(&written);
        // Each event of a watch that doesn't coalesce shows the object as it was then.
        let scope = &self.source.watch.scope;
        Ok(if self.source.watch.coalesce && !scope.metadata_only { Arc::new(written) } else { self.object.clone() })
    }

    fn note_daemon_write(&self, written: &Object) {
        self.services().ledger.daemon_wrote(&written.uid, &written.resource_version, &self.source.armed.chore_name);
    }

    /// The object as it is now, if it still exists. That tells `unmatched` from `deleted`.
    async fn survivor(&self) -> Result<Option<Object>, Fault> {
        let Source { cluster, watch, .. } = &*self.source;
        if matches!(self.kind, Kind::Gone) && !watch.scope.has_selector() {
            return Ok(None);
        }
        let read = async {
            let api = cluster.resolve(&watch.scope.resource).await?;
            let request = Request::get(api.path(self.object.namespace.as_deref(), &self.object.name, None));
            let json = cluster.send(if watch.scope.metadata_only { request.metadata_only() } else { request }).await?;
            Object::from_item(&String::from_utf8_lossy(&json), &api, watch.scope.metadata_only)
        };
        match read.await {
            Err(fault) if fault.is_missing_object() || fault.is_missing_resource() => Ok(None),
            found => Ok(Some(found?).filter(|object| object.uid == self.object.uid)),
        }
    }

    async fn matches_again(&self) -> Result<bool, Fault> {
        let Source { cluster, watch, .. } = &*self.source;
        let options = ListOptions { metadata_only: true, ..ListOptions::of(&watch.scope).named(&self.object.name) };
        let mut matches = false;
        let api = cluster.resolve(&watch.scope.resource).await?;
        cluster.list_each(&api, self.object.namespace.as_deref(), &options, |_| matches = true).await?;
        Ok(matches)
    }

    fn job(&self, kind: EventType, object: &Object) -> Job {
        let subject = Subject {
            old: match &self.kind {
                Kind::Modified { old } if kind == EventType::Modified => Some(old.json.clone()),
                _ => None,
            },
            initial: matches!(self.kind, Kind::Added { initial: true }),
            ..Subject::watched(object, &self.source.watch.scope)
        };
        let event = Event {
            attempt: self.failures + 1,
            subject: Some(subject),
            observed: Some(self.observed),
            ..Event::new(kind)
        };
        Job { cause: self.cause(), ..self.source.armed.job(event) }
    }
}

impl Work for Delivery {
    fn merge(&mut self, newer: Self) -> Merge<Self> {
        if !Arc::ptr_eq(&self.source, &newer.source) {
            return Merge::Unrelated(newer);
        }
        let is_resync = matches!(newer.kind, Kind::Resync);
        if matches!(self.kind, Kind::Gone) || self.object.uid != newer.object.uid {
            return Merge::After(newer);
        }
        let is_repeat = is_resync && matches!(self.kind, Kind::Resync);
        if !self.source.watch.coalesce && !is_repeat {
            return Merge::After(newer);
        }
        // A chore that doesn't listen for deletes is still owed the event that waits.
        if matches!(newer.kind, Kind::Gone) && !newer.is_for_script() {
            return Merge::After(newer);
        }
        let is_news = !is_resync && !newer.is_idle() && !self.slowed;
        // Only a change from outside cuts a backoff short, or a script that writes and then fails would spin.
        let is_news = is_news && (self.failures == 0 || newer.cause().is_none());
        self.is_merged = true;
        let was_for_script = self.is_for_script();
        self.is_owed = was_for_script || newer.is_owed || is_resync;
        if matches!(newer.kind, Kind::Gone) {
            (self.failures, self.is_done) = (0, false);
        }
        if !was_for_script
            || matches!((&self.kind, &newer.kind), (_, Kind::Gone) | (Kind::Resync, _)) && !newer.is_idle()
        {
            self.kind = newer.kind;
        }
        // A resync comes from the cache, which can be ahead of the events that are still to arrive.
        if !is_resync || matches!(self.kind, Kind::Resync) {
            self.object = newer.object;
            self.observed = Observed { relisted: self.observed.relisted || newer.observed.relisted, ..newer.observed };
        }
        if is_news { Merge::Urgent } else { Merge::Quiet }
    }

    fn run(mut self, others_wait: bool) -> Option<(Self, Duration)> {
        let source = self.source.clone();
        // A trigger that replaces this one meets the objects that exist, but never hears of those that are gone.
        if source.armed.disarmed.is_cancelled()
            && !(matches!(self.kind, Kind::Gone) && source.armed.fence.is_open() && source.armed.is_wanted())
        {
            return None;
        }
        let is_new = matches!(self.kind, Kind::Added { initial: false });
        self.services().ledger.settle(
            &source.watch.scope.resource,
            self.object.namespace.as_deref(),
            &self.object.name,
            is_new,
        );
        if self.is_idle() {
            return None;
        }
        if let Some(pause) = self.chain_pause() {
            return Some((Self { slowed: true, ..self }, pause));
        }
        let _unfinished = source.armed.dispatcher.unfinished();
        let (chore, name) = (source.armed.chore_name.as_str(), self.object.name.clone());
        match self.deliver() {
            Ok(true) => return None,
            Ok(false) => {}
            Err(fault) => tracing::warn!(chore, name, "can't handle a watch event yet: {fault}"),
        }
        self.failures += 1;
        self.slowed = false;
        let is_gone = matches!(self.kind, Kind::Gone);
        let holds_object = self.object.deleting && source.finalizer.is_some() && !is_gone;
        if !holds_object
            && (others_wait && self.failures >= ATTEMPTS_WHILE_BLOCKING
                || is_gone && self.failures >= ATTEMPTS_WHEN_GONE)
        {
            tracing::error!(chore, name, attempts = self.failures, "giving up on a watch event that keeps failing");
            return None;
        }
        let pause = backoff(FIRST_PAUSE, LONGEST_PAUSE, self.failures - 1);
        Some((self, pause))
    }
}
