//! An entry in the daemon's queue: it merges there, runs on a worker, and comes back if it fails.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::allowance::{self, Share};
use super::decide::{self, LONGEST_CHAIN, Outcome};
use super::driver::Prepared;
use super::merge::{Facts, Merged, merge};
use super::pending::{Delay, Entry, Pending, Reason};
use super::{Name, Source, Timer, strays};
use crate::backend::provenance::Origin;
use crate::chore::{ChoreName, EventType};
use crate::dispatch::{Ended, Merge, Work};
use crate::duration::backoff;
use crate::fault::Fault;
use crate::run::{Deleted, Retry, RunStatus};
use crate::status::Topic;

const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);
const FIRST_CHAIN_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_CHAIN_PAUSE: Duration = Duration::from_secs(30);
/// A trigger meets one of the objects that multiply this often, however many there are.
const MULTIPLYING_EVERY: Duration = Duration::from_secs(10);
const LAPSED_LEASE_PAUSE: Duration = Duration::from_secs(1);
/// The queue holds back a paused chore's entries a moment after the pause begins.
const UNTIL_HELD: Duration = Duration::from_millis(100);

pub struct Delivery {
    pub source: Arc<Source>,
    pub name: Name,
    pub entry: Entry,
    /// An object that has gone needs one, and so does a snapshot that waits behind another.
    pub share: Option<Share>,
    /// Few entries ever come back, so this takes no room in the others.
    pub past: Option<Box<Past>>,
}

/// What an entry's earlier turns have left for the next.
#[derive(Default)]
pub struct Past {
    /// The chore's, in the last attempt.
    pub behaviour: String,
    /// The ID of the last attempt, until its record says what follows it.
    run: Option<String>,
    deleted: Deleted,
    /// Of an entry that is slowed for so long that its write would be forgotten.
    origin: Option<Arc<Origin>>,
}

impl Work for Delivery {
    fn is_idle(&self) -> bool {
        let driver = &self.source.driver;
        self.entry.is_idle(&driver.rules, driver.origin(&self.entry.pending).as_deref())
    }

    fn is_retry(&self) -> bool {
        self.entry.failures > 0 && self.entry.delay.is_none()
    }

    fn merge(&mut self, newer: Self) -> Merge<Self> {
        if !Arc::ptr_eq(&self.source, &newer.source) {
            return Merge::Unrelated(newer);
        }
        let Self { source, name, entry, mut share, past } = newer;
        if let (None, Pending::Snapshot { object, .. }) = (&share, &entry.pending) {
            share = source.allowance.take(object);
        }
        let (older_origin, newer_origin) =
            (source.driver.origin(&self.entry.pending), source.driver.origin(&entry.pending));
        let facts = Facts {
            older_origin: older_origin.as_deref(),
            newer_origin: newer_origin.as_deref(),
            has_room: share.is_some(),
        };
        let was_gone = self.entry.pending.is_gone();
        let merged = merge(&source.driver.rules, &mut self.entry, entry, &facts);
        // The object's last state has moved into this entry, and its room goes along.
        if !was_gone && self.entry.pending.is_gone() && self.share.is_none() {
            self.share = share.take();
        }
        // A change from outside is a new event, with deletes of its own.
        if matches!(merged, Merged::Urgent) {
            self.past = None;
        }
        match merged {
            Merged::Urgent => Merge::Urgent,
            Merged::Quiet => Merge::Quiet,
            Merged::Lossy => {
                source.notify(Topic::MergedEvents, |count| {
                    format!(
                        "{count} events were merged into later ones and got no run of their own, because over {} \
                         were waiting; make the script faster, or mend what it fails on",
                        allowance::SNAPSHOTS
                    )
                });
                Merge::Quiet
            }
            Merged::After(entry) => Merge::After(Self { source, name, entry, share, past }),
        }
    }

    fn run(mut self, others_wait: bool) -> Option<(Self, Duration)> {
        if self.is_moot() || !self.source.passes_stop(&self.name, &self.entry) {
            return None;
        }
        if !self.source.trigger.fence.is_open() {
            return Some((self, LAPSED_LEASE_PAUSE));
        }
        if self.source.trigger.is_paused() {
            return Some((self, UNTIL_HELD));
        }
        let outcome = self.deliver().unwrap_or_else(|fault| {
            self.source.notify(Topic::Undelivered, |_| format!("it can't handle `{}` yet: {fault}", self.name));
            Outcome::Failed
        });
        // The edit that stopped the trigger has cleared its failures, and this run must not leave one behind.
        if self.is_moot() {
            self.source.forget_failure(&self.name);
        }
        let pause = match outcome {
            Outcome::Done => {
                if self.entry.failures > 0 || self.entry.pending.is_gone() {
                    self.source.forget_failure(&self.name);
                }
                return None;
            }
            // Without room for its object, a delete can't wait for an edit that may never come.
            Outcome::Stopped if self.entry.pending.is_gone() && self.share.is_none() => {
                self.report_giving_up();
                return None;
            }
            Outcome::Stopped => {
                self.note_retry(Retry::Never(
                    "it ended at a limit, and waits for a change to the object or the chore".into(),
                ));
                self.source.clone().stop(self);
                return None;
            }
            Outcome::Requeue(after) => {
                self.source.timers.set(Timer::Requeue(self.name), after);
                return None;
            }
            Outcome::Paused => UNTIL_HELD,
            Outcome::Delayed(Delay::CatchingUp) => Duration::ZERO,
            Outcome::Delayed(Delay::Slowed) => self.slow_down(),
            Outcome::Failed => {
                self.entry.failures += 1;
                if decide::gives_up(&self.source.driver.rules, &self.entry, others_wait) {
                    self.report_giving_up();
                    return None;
                }
                backoff(FIRST_PAUSE, LONGEST_PAUSE, self.entry.failures - 1)
            }
        };
        self.note_retry(match outcome {
            Outcome::Paused => Retry::Never("it runs again once the chore is resumed".into()),
            _ => Retry::after(pause),
        });
        Some((self, pause))
    }
}

impl Delivery {
    fn note_retry(&mut self, retry: Retry) {
        if let Some(run) = self.past.as_mut().and_then(|past| past.run.take()) {
            self.source.trigger.dispatcher.history().note_retry(&self.source.driver.rules.chore, &run, retry);
        }
    }

    /// A trigger that replaces this one meets the objects that exist, but never hears of those that are gone.
    fn is_moot(&self) -> bool {
        let trigger = &self.source.trigger;
        let outlives_edit = self.entry.pending.is_gone() && !trigger.fence.is_over() && trigger.is_wanted();
        trigger.stopped.is_cancelled() && !outlives_edit
    }

    fn deliver(&mut self) -> Result<Outcome, Fault> {
        let Source { trigger, driver, runtime, children, .. } = &*self.source;
        if !children.caches.is_empty() {
            runtime.block_on(children.listed());
        }
        let is_new = matches!(self.entry.pending.reason(), Some(Reason::Added { initial: false }));
        // Read after the wait, an object that others keep writing would always be ahead of its entry.
        let present = self.source.present(&self.name);
        driver.provenance.settle(&driver.rules.watch.scope.resource, self.name.namespace(), &self.name.name, is_new);
        let _unfinished = trigger.dispatcher.unfinished();
        let prepared = runtime.block_on(driver.prepare(&mut self.entry, present));
        if trigger.stopped.is_cancelled() {
            // The sweep that the edit began may have missed a finalizer that was just being added.
            strays::release_if_abandoned(&self.source, &self.name);
        }
        let run = match prepared? {
            Prepared::Run(run) => run,
            Prepared::Over(outcome) => return Ok(outcome),
        };
        let (mut job, past) = (trigger.job(run.event.clone()), self.past.take().unwrap_or_default());
        let enqueued_by = self.source.chains.take(&self.name).filter(|_| run.event.kind == EventType::Resync);
        job.origin = run.origin.clone().or(past.origin).or(enqueued_by);
        // An edit may have changed what the limit is, or what the script deletes.
        if past.behaviour == job.chore.behaviour {
            job.deleted = past.deleted;
        }
        let Ended { record, deleted, .. } = trigger.dispatcher.run_here(&job);
        if record.status != RunStatus::Succeeded {
            self.past = Some(Box::new(Past {
                behaviour: job.chore.behaviour.clone(),
                run: Some(job.id),
                deleted,
                origin: job.origin,
            }));
        }
        runtime.block_on(driver.conclude(&mut self.entry, &run, &record))
    }

    /// Returns the pause that the entry owes for being part of an endless chain.
    fn slow_down(&mut self) -> Duration {
        let (source, chore) = (&self.source, &self.source.driver.rules.chore);
        let Some(origin) = source.driver.origin(&self.entry.pending) else { return Duration::ZERO };
        self.past.get_or_insert_default().origin = Some(origin.clone());
        source.trigger.dispatcher.count_loop(chore);
        let names = |chores: BTreeSet<ChoreName>| {
            let is_known = |other: &ChoreName| chore.tenant().is_none() || other.tenant() == chore.tenant();
            let names = chores.iter().map(|other| if is_known(other) { other.as_str() } else { "someone else's" });
            Vec::from_iter(BTreeSet::from_iter(names)).join(", ")
        };
        let Some(multipliers) = origin.multipliers_with(chore) else {
            source.notify(Topic::Loop, |_| {
                format!(
                    "these chores keep triggering each other and are being slowed: {}; write only when something has \
                     to change",
                    names(origin.trail.iter().cloned().collect())
                )
            });
            return chain_pause(&origin);
        };
        source.notify(Topic::Loop, |_| {
            format!(
                "these chores keep creating objects for each other's objects and are being slowed: {}; give their \
                 watches a selector that leaves out what they create",
                names(multipliers)
            )
        });
        let (mut pace, now) = (source.multiplying.lock(), Instant::now());
        pace.charge(now, MULTIPLYING_EVERY);
        pace.debt(now)
    }

    fn report_giving_up(&mut self) {
        self.note_retry(Retry::Never("the event was given up".into()));
        let (chore, name, attempts) = (self.source.driver.rules.chore.as_str(), &self.name, self.entry.failures);
        if self.source.trigger.dispatcher.may_log_failure(&self.source.driver.rules.chore) {
            tracing::error!(chore, name = &*name.name, attempts, "giving up on a watch event that keeps failing");
        }
        if self.entry.pending.is_gone() {
            self.source.forget_failure(name);
        }
        self.source.notify(Topic::GivenUp, |count| given_up(count, name));
    }
}

pub fn chain_pause(origin: &Origin) -> Duration {
    backoff(FIRST_CHAIN_PAUSE, LONGEST_CHAIN_PAUSE, origin.depth.saturating_sub(LONGEST_CHAIN))
}

pub fn given_up(count: u64, last: &Name) -> String {
    format!("{count} events kept failing and were given up, the last for `{last}`; its runs say why")
}
