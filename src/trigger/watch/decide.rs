//! What to do next for an entry whose turn has come. Nothing here does I/O.

use std::sync::Arc;
use std::time::Duration;

use super::pending::{Delay, Entry, FinalizerWork, Pending, Rules};
use crate::backend::provenance::Origin;
use crate::chore::EventType;
use crate::kubernetes::Object;

/// A failing event is given up after this many attempts if later ones wait behind it.
pub const ATTEMPTS_WHILE_BLOCKING: u32 = 10;
/// Nothing else would ever end the retries for an object that is gone.
pub const ATTEMPTS_WHEN_GONE: u32 = 30;
/// A chain of runs, each caused by the last one's write, counts as endless from this length on.
pub const LONGEST_CHAIN: u32 = 25;

#[derive(Debug)]
pub enum Step {
    Done,
    /// Give up the turn, and come again.
    Delay(Delay),
    /// Ask the server what has become of the object, and go on with `after_confirming`.
    Confirm(Arc<Object>),
    /// This comes before the first run, so that no run's work is ever left unguarded.
    AddFinalizer {
        object: Arc<Object>,
        then_run: Option<EventType>,
    },
    Run {
        event: EventType,
        object: Arc<Object>,
    },
    Release {
        after: EventType,
        object: Arc<Object>,
    },
}

/// `present` is what the cache holds under the entry's key, and `origin` is that of the entry's newest version.
pub fn first_step(rules: &Rules, entry: &Entry, present: Option<Arc<Object>>, origin: Option<&Origin>) -> Step {
    if entry.is_idle(rules, origin) {
        return Step::Done;
    }
    let is_endless = |origin: &Origin| origin.depth >= LONGEST_CHAIN || origin.multipliers_with(&rules.chore).is_some();
    if entry.delay.is_none() && origin.is_some_and(is_endless) {
        return Step::Delay(Delay::Slowed);
    }
    let owed = entry.owed(rules, origin).map(|reason| reason.event());
    let object = match &entry.pending {
        Pending::Release { after, object } => return Step::Release { after: *after, object: object.clone() },
        Pending::Vanished { reason, object } => return Step::Run { event: reason.event(), object: object.clone() },
        Pending::Gone { object } if rules.watch.scope.has_selector() => return Step::Confirm(object.clone()),
        Pending::Gone { object } => return after_confirming(rules, entry, object.clone(), None),
        Pending::Snapshot { object, .. } => object.clone(),
        Pending::Changed { version, .. } | Pending::Owed { version, .. } => {
            let present = present.filter(|object| object.uid == version.uid);
            let is_current = present.as_ref().is_some_and(|object| object.resource_version == version.resource_version);
            // A change has come since the entry left the queue. Merging it in first spares the script a second run.
            if !is_current && entry.delay != Some(Delay::CatchingUp) {
                return Step::Delay(Delay::CatchingUp);
            }
            let Some(object) = present else { return Step::Done };
            object
        }
    };
    match (rules.finalizer_work(&object), owed) {
        // The cache may still show a finalizer that an earlier run has released.
        (FinalizerWork::Finalize, _) => Step::Confirm(object),
        (_, Some(EventType::Finalize)) | (FinalizerWork::None, None) => Step::Done,
        (FinalizerWork::Add, then_run) => Step::AddFinalizer { object, then_run },
        (FinalizerWork::None, Some(event)) => Step::Run { event, object },
    }
}

/// `on_server` is the object as it is now, if it still exists. That also tells `unmatched` from `deleted`.
pub fn after_confirming(rules: &Rules, entry: &Entry, seen: Arc<Object>, on_server: Option<Arc<Object>>) -> Step {
    match (entry.pending.is_gone(), on_server) {
        (false, Some(object)) if rules.holds(&object) => Step::Run { event: EventType::Finalize, object },
        (true, None) if rules.listens_for(EventType::Deleted) => Step::Run { event: EventType::Deleted, object: seen },
        (true, Some(object)) if rules.listens_for(EventType::Unmatched) => {
            Step::Run { event: EventType::Unmatched, object }
        }
        (true, Some(object)) if rules.holds(&object) => Step::Release { after: EventType::Unmatched, object },
        _ => Step::Done,
    }
}

/// How a run, or a whole turn, ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Done,
    /// The script asked to run again after this long.
    Requeue(Duration),
    Failed,
    /// It reached a limit on what it may change, which a retry would get around.
    Stopped,
    /// The chore was paused. All that was owed still is.
    Paused,
    Delayed(Delay),
}

/// Whether the finalizer is to be released after a run of `event` for `object`.
pub fn releases(rules: &Rules, event: EventType, object: &Object, outcome: Outcome) -> bool {
    match event {
        EventType::Finalize => outcome == Outcome::Done,
        // Leaving the selector releases the object whatever the script makes of it.
        EventType::Unmatched => rules.holds(object),
        _ => false,
    }
}

/// Whether an entry that has just failed again is dropped. One that keeps its object from going never is.
pub fn gives_up(rules: &Rules, entry: &Entry, others_wait: bool) -> bool {
    if entry.pending.finalizer_work(rules) == FinalizerWork::Finalize {
        return false;
    }
    others_wait && entry.failures >= ATTEMPTS_WHILE_BLOCKING
        || entry.pending.is_gone() && entry.failures >= ATTEMPTS_WHEN_GONE
}
