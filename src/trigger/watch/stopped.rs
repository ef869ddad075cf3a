//! The events whose run ended at a limit. They wait outside the queue until their object or their chore changes.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::allowance::Share;
use super::pending::{Entry, FinalizerWork, Reason};
use super::{Name, Source};

#[derive(Default)]
pub struct Stopped(Mutex<BTreeMap<Name, Parked>>);

struct Parked {
    entry: Entry,
    share: Option<Share>,
    /// Of the chore, in the run that ended.
    version: String,
}

impl Source {
    pub(super) fn stop(self: &Arc<Self>, name: Name, entry: Entry, share: Option<Share>, version: String) {
        let entry = Entry { failures: 0, ..entry };
        self.stopped.0.lock().insert(name, Parked { entry, share, version });
        // The edit may have come during the run.
        self.resume_stopped();
    }

    /// Queues the events that another version of the chore stopped at.
    pub(in crate::trigger) fn resume_stopped(self: &Arc<Self>) {
        let current = self.trigger.chore.read().version.clone();
        let outdated: Vec<_> = self.stopped.0.lock().extract_if(.., |_, parked| parked.version != current).collect();
        for (name, Parked { entry, share, .. }) in outdated {
            self.push(name, entry, share);
        }
    }

    /// Whether a later event of an object is to go on. If it is news, it ends the object's stop.
    pub(super) fn passes_stop(self: &Arc<Self>, name: &Name, later: &Entry) -> bool {
        let (rules, mut stopped) = (&self.driver.rules, self.stopped.0.lock());
        if !stopped.contains_key(name) {
            return true;
        }
        let is_own = self.driver.origin(&later.pending).is_some_and(|origin| origin.is_by(&rules.chore));
        if !later.pending.is_gone() && (is_own || matches!(later.pending.reason(), Some(Reason::Resync))) {
            return false;
        }
        let Some(Parked { entry, share, .. }) = stopped.remove(name) else { return true };
        drop(stopped);
        let awaits_finalize = entry.pending.finalizer_work(rules) == FinalizerWork::Finalize;
        // Its run reads the present object, so it stands for the later event too.
        let stands_for_both = rules.watch.coalesce && !entry.pending.is_gone() && !later.pending.is_gone();
        if stands_for_both || awaits_finalize && later.pending.is_gone() {
            self.push(name.clone(), entry, share);
        } else {
            self.forget_failure(name);
        }
        !stands_for_both
    }
}
