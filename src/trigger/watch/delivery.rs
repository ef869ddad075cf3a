//! An entry in the daemon's queue: it merges there, runs on a worker, and comes back if it fails.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use super::allowance::{self, Share};
use super::decide::{self, LONGEST_CHAIN, Outcome};
use super::driver::Prepared;
use super::merge::{Facts, Merged, merge};
use super::pending::{Delay, Entry, Pending, Reason};
use super::{Name, Source, Timer, strays};
use crate::dispatch::{Job, Merge, Work};
use crate::duration::backoff;
use crate::fault::Fault;
use crate::status::Topic;

const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);
const FIRST_CHAIN_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_CHAIN_PAUSE: Duration = Duration::from_secs(30);

pub struct Delivery {
    pub source: Arc<Source>,
    pub name: Name,
    pub entry: Entry,
    /// An object that has gone needs one, and so does a snapshot that waits behind another.
    pub share: Option<Share>,
}

impl Work for Delivery {
    fn is_idle(&self) -> bool {
        let driver = &self.source.driver;
        self.entry.is_idle(&driver.rules, driver.origin(&self.entry.pending).as_deref())
    }

    fn merge(&mut self, newer: Self) -> Merge<Self> {
        if !Arc::ptr_eq(&self.source, &newer.source) {
            return Merge::Unrelated(newer);
        }
        let Self { source, name, entry, mut share } = newer;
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
            Merged::After(entry) => Merge::After(Self { source, name, entry, share }),
        }
    }

    fn run(mut self, others_wait: bool) -> Option<(Self, Duration)> {
        if self.is_moot() {
            return None;
        }
        let outcome = self.deliver().unwrap_or_else(|fault| {
            let (chore, name) = (self.source.driver.rules.chore.as_str(), &*self.name.name);
            tracing::warn!(chore, name, "can't handle a watch event yet: {fault}");
            Outcome::Failed
        });
        let pause = match outcome {
            Outcome::Done => return None,
            Outcome::Requeue(after) => {
                self.source.timers.set(Timer::Requeue(self.name), after);
                return None;
            }
            Outcome::Delayed(Delay::CatchingUp) => Duration::ZERO,
            Outcome::Delayed(Delay::Slowed) => self.report_chain(),
            Outcome::Failed => {
                self.entry.failures += 1;
                if decide::gives_up(&self.source.driver.rules, &self.entry, others_wait) {
                    self.report_giving_up();
                    return None;
                }
                backoff(FIRST_PAUSE, LONGEST_PAUSE, self.entry.failures - 1)
            }
        };
        Some((self, pause))
    }
}

impl Delivery {
    /// A trigger that replaces this one meets the objects that exist, but never hears of those that are gone.
    fn is_moot(&self) -> bool {
        let trigger = &self.source.trigger;
        let outlives_edit = self.entry.pending.is_gone() && trigger.fence.is_open() && trigger.is_wanted();
        trigger.stopped.is_cancelled() && !outlives_edit
    }

    fn deliver(&mut self) -> Result<Outcome, Fault> {
        let Source { trigger, driver, runtime, .. } = &*self.source;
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
        let job = Job { origin: run.origin.clone(), ..trigger.job(run.event.clone()) };
        let record = trigger.dispatcher.run_here(&job).record;
        runtime.block_on(driver.conclude(&mut self.entry, &run, &record))
    }

    /// Returns the pause that the entry owes for being part of an endless chain.
    fn report_chain(&self) -> Duration {
        let Some(origin) = self.source.driver.origin(&self.entry.pending) else { return Duration::ZERO };
        let chores: BTreeSet<&str> = origin.trail.iter().map(|chore| chore.as_str()).collect();
        let names = Vec::from_iter(chores).join(", ");
        self.source.trigger.dispatcher.count_loop(&self.source.driver.rules.chore);
        self.source.notify(Topic::Loop, |_| {
            format!(
                "these chores keep triggering each other and are being slowed: {names}; write only when something has \
                 to change"
            )
        });
        backoff(FIRST_CHAIN_PAUSE, LONGEST_CHAIN_PAUSE, origin.depth.saturating_sub(LONGEST_CHAIN))
    }

    fn report_giving_up(&self) {
        let (chore, name, attempts) = (self.source.driver.rules.chore.as_str(), &self.name, self.entry.failures);
        tracing::error!(chore, name = &*name.name, attempts, "giving up on a watch event that keeps failing");
        self.source.notify(Topic::GivenUp, |count| {
            format!("{count} events kept failing and were given up, the last for `{name}`; its runs say why")
        });
    }
}
