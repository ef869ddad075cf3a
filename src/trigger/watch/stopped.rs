//! The events whose run ended at a limit. They wait outside the queue until their object or their chore changes.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::allowance::Share;
use super::delivery::{Delivery, Past, given_up};
use super::pending::{Entry, FinalizerWork, Pending, Reason};
use super::{Name, Source};
use crate::status::Topic;

#[derive(Default)]
pub struct Stopped(Mutex<BTreeMap<Name, Parked>>);

/// A delivery without its source, which would otherwise hold itself.
struct Parked {
    entry: Entry,
    share: Option<Share>,
    past: Box<Past>,
}

/// What a later event of its object means for a stopped one.
#[derive(PartialEq)]
enum Later {
    /// A resync, a child's change, or the echo of the chore's own write.
    Nothing,
    /// The object has changed, in a way that the trigger doesn't listen for.
    Unheard,
    /// It is an event of its own.
    News,
}

impl Source {
    pub(super) fn stop(self: &Arc<Self>, Delivery { name, entry, share, past, .. }: Delivery) {
        let entry = Entry { failures: 0, ..entry };
        self.stopped.0.lock().insert(name, Parked { entry, share, past: past.unwrap_or_default() });
        // The edit may have come during the run.
        self.resume_stopped();
    }

    /// Queues the events that were stopped before an edit of how the chore behaves.
    pub(in crate::trigger) fn resume_stopped(self: &Arc<Self>) {
        let current = self.trigger.chore.read().behaviour.clone();
        let outdated: Vec<_> =
            self.stopped.0.lock().extract_if(.., |_, parked| parked.past.behaviour != current).collect();
        for (name, Parked { entry, share, .. }) in outdated {
            self.push(name, entry, share, None);
        }
    }

    /// Whether a later event of an object is to go on. A change of the object ends its stop.
    pub(super) fn passes_stop(self: &Arc<Self>, name: &Name, later: &Entry) -> bool {
        let (rules, mut stopped) = (&self.driver.rules, self.stopped.0.lock());
        let Some(Parked { entry, .. }) = stopped.get(name) else { return true };
        let meaning = self.meaning(entry, later);
        // Such a run reads the present object, so it stands for the later event too.
        let stands_for_both = rules.watch.coalesce && !entry.pending.is_gone() && !later.pending.is_gone();
        if meaning == Later::Nothing || meaning == Later::Unheard && !stands_for_both {
            return false;
        }
        let Some(Parked { entry, share, past }) = stopped.remove(name) else { return true };
        drop(stopped);
        if stands_for_both || later.pending.is_gone() && entry.pending.finalizer_work(rules) == FinalizerWork::Finalize
        {
            // It is still the same event, with the deletes that it has left, unless the trigger listens for the change.
            let is_new_event = meaning == Later::News && !later.pending.is_gone();
            self.push(name.clone(), entry, share, (!is_new_event).then_some(past));
            return !stands_for_both;
        }
        self.forget_failure(name);
        // To clean up after an object once another has its name could harm that one.
        if entry.pending.is_gone() {
            self.notify(Topic::GivenUp, |count| given_up(count, name));
        }
        true
    }

    fn meaning(&self, stopped: &Entry, later: &Entry) -> Later {
        let (rules, origin) = (&self.driver.rules, self.driver.origin(&later.pending));
        let awaits_finalize = |entry: &Entry| entry.pending.finalizer_work(rules) == FinalizerWork::Finalize;
        // An entry is `Owed` once it has taken in a change that the trigger listens for, whoever wrote last.
        let may_hold_more =
            later.observed.relisted || matches!(later.pending, Pending::Owed { .. }) && !rules.watch.own_writes;
        let is_echo = !may_hold_more && origin.as_ref().is_some_and(|origin| origin.is_by(&rules.chore));
        if later.pending.is_gone() || stopped.pending.is_gone() || awaits_finalize(later) && !awaits_finalize(stopped) {
            Later::News
        } else if is_echo || matches!(later.pending.reason(), Some(Reason::Resync | Reason::Child(_))) {
            Later::Nothing
        } else if later.is_idle(rules, origin.as_deref()) {
            Later::Unheard
        } else {
            Later::News
        }
    }
}
