//! How a later event merges into what is pending. Nothing here does I/O.

use super::pending::{Delay, Entry, FinalizerWork, Pending, Reason, Rules};
use crate::backend::provenance::Origin;
use crate::run::event::Observed;

/// What a merge has to know beyond the two entries.
pub struct Facts<'a> {
    pub older_origin: Option<&'a Origin>,
    pub newer_origin: Option<&'a Origin>,
    /// The chore's allowance has room for the newer entry's snapshot.
    pub has_room: bool,
}

#[derive(Debug)]
pub enum Merged {
    /// Taken in, and any pause of the older entry ends.
    Urgent,
    /// Taken in, and any pause goes on.
    Quiet,
    /// Taken in for want of room, so the script misses a run that it was owed.
    Lossy,
    /// It has to wait behind the older entry.
    After(Entry),
}

/// Offers an entry of the same trigger and object that came later.
pub fn merge(rules: &Rules, older: &mut Entry, newer: Entry, facts: &Facts<'_>) -> Merged {
    if older.pending.is_gone() || older.pending.newest().0 != newer.pending.newest().0 {
        return Merged::After(newer);
    }
    older.delay.take_if(|delay| *delay == Delay::CatchingUp);
    let is_resync = matches!(newer.pending.reason(), Some(Reason::Resync));
    let is_news = !is_resync && !newer.is_idle(rules, facts.newer_origin);
    // Only a change from outside cuts a pause short, or a script that writes and then fails would spin.
    let is_urgent = is_news && older.delay.is_none() && (older.failures == 0 || facts.newer_origin.is_none());
    let merged = if newer.pending.is_gone() {
        merge_gone(rules, older, newer, facts)
    } else if rules.watch.coalesce {
        merge_keys(rules, older, newer, facts)
    } else {
        merge_snapshots(rules, older, newer, facts)
    };
    match merged {
        Merged::Quiet if is_urgent => Merged::Urgent,
        merged => merged,
    }
}

/// Two changes of an object that exists become one run, for the older reason.
fn merge_keys(rules: &Rules, older: &mut Entry, newer: Entry, facts: &Facts<'_>) -> Merged {
    let (Pending::Changed { version, .. } | Pending::Owed { version, .. }) = &newer.pending else {
        return Merged::After(newer);
    };
    let awaits_finalize = version.finalizer == FinalizerWork::Finalize;
    let reason = match older.owed(rules, facts.older_origin) {
        None if awaits_finalize && matches!(older.pending, Pending::Release { .. }) => return Merged::Quiet,
        None => return replace(older, newer),
        Some(Reason::Finalize { .. }) if !awaits_finalize => return replace(older, newer),
        Some(Reason::Resync) => newer.owed(rules, facts.newer_origin).unwrap_or(Reason::Resync),
        // A change of the object itself says more, and its run sees the children too.
        Some(child @ Reason::Child(_)) => {
            newer.owed(rules, facts.newer_origin).filter(|reason| !matches!(reason, Reason::Resync)).unwrap_or(child)
        }
        Some(reason) => reason,
    };
    older.pending = Pending::Owed { reason, version: version.clone() };
    // A resync observes nothing.
    if !matches!(newer.pending.reason(), Some(Reason::Resync)) {
        older.observed =
            Observed { at: newer.observed.at, relisted: older.observed.relisted || newer.observed.relisted };
    }
    Merged::Quiet
}

/// Each change keeps its own run for as long as there is room.
fn merge_snapshots(rules: &Rules, older: &mut Entry, newer: Entry, facts: &Facts<'_>) -> Merged {
    let (Pending::Snapshot { .. }, Pending::Snapshot { reason: newer_reason, object }) =
        (&older.pending, &newer.pending)
    else {
        return Merged::After(newer);
    };
    let is_resync = matches!(newer_reason, Reason::Resync);
    match older.owed(rules, facts.older_origin) {
        None => replace(older, newer),
        Some(Reason::Resync) if is_resync => replace(older, newer),
        Some(_) if facts.has_room || newer.is_idle(rules, facts.newer_origin) => Merged::After(newer),
        Some(_) if is_resync => Merged::Quiet,
        Some(reason) => {
            // A change says more than a resync does.
            let reason =
                if matches!(reason, Reason::Resync | Reason::Child(_)) { newer_reason.clone() } else { reason };
            older.pending = Pending::Snapshot { reason, object: object.clone() };
            older.observed = Observed { relisted: true, ..newer.observed };
            Merged::Lossy
        }
    }
}

/// The object has gone. Its delete takes the place of the run that was owed, if the trigger listens for that.
fn merge_gone(rules: &Rules, older: &mut Entry, newer: Entry, facts: &Facts<'_>) -> Merged {
    let (Pending::Gone { object: last } | Pending::Vanished { object: last, .. }) = &newer.pending else {
        return Merged::After(newer);
    };
    let awaits_finalize = older.pending.finalizer_work(rules) == FinalizerWork::Finalize;
    let reason = match older.owed(rules, facts.older_origin) {
        // It may only have left the selector in the course of its deletion, and then the finalizer still holds it.
        Some(owed) if awaits_finalize && rules.watch.scope.has_selector() => {
            older.pending =
                Pending::Snapshot { reason: Reason::Finalize { initial: owed.is_initial() }, object: last.clone() };
            return Merged::After(newer);
        }
        // Any run after that would undo the work of `finalize`.
        _ if awaits_finalize => None,
        Some(Reason::Resync | Reason::Child(_)) => None,
        owed => owed,
    };
    let has_own_run = rules.listens_for_gone() || matches!(newer.pending, Pending::Vanished { .. });
    let is_spent = has_own_run || newer.is_idle(rules, None);
    let Some(reason) = reason else { return start_over(older, newer) };
    match &older.pending {
        _ if rules.watch.coalesce && rules.listens_for_gone() => start_over(older, newer),
        _ if !facts.has_room => {
            start_over(older, newer);
            Merged::Lossy
        }
        Pending::Snapshot { .. } if has_own_run => Merged::After(newer),
        Pending::Snapshot { object, .. } => {
            older.pending = Pending::Vanished { reason, object: object.clone() };
            if is_spent { Merged::Quiet } else { Merged::After(newer) }
        }
        _ => {
            older.pending = Pending::Vanished { reason, object: last.clone() };
            if is_spent { Merged::Quiet } else { Merged::After(newer) }
        }
    }
}

/// The older entry's failures stay, so its backoff goes on growing.
fn replace(older: &mut Entry, newer: Entry) -> Merged {
    (older.pending, older.observed) = (newer.pending, newer.observed);
    Merged::Quiet
}

fn start_over(older: &mut Entry, newer: Entry) -> Merged {
    let relisted = older.observed.relisted || newer.observed.relisted;
    older.observed = Observed { at: newer.observed.at, relisted };
    (older.pending, older.failures) = (newer.pending, 0);
    Merged::Quiet
}
