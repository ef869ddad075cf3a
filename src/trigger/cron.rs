//! Runs a chore at its cron slots, and at start-up.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;

use self::position::{Position, Step};
use super::LiveTrigger;
use super::slots::Slots;
use crate::chore::{CronTrigger, EventType};
use crate::dispatch::{Awaited, Job, Turn, timers};
use crate::duration::backoff;
use crate::fault::ErrorKind;
use crate::run::event::Event;
use crate::run::{Deleted, Retry, RunError, RunStatus};
use crate::status::Topic;

mod position;

/// A slot that is this late still runs, even with `catchUpWithin: 0s`.
const ORDINARY_LATENESS: Duration = Duration::from_secs(10);
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
const LONGEST_STORE_PAUSE: Duration = Duration::from_secs(5);

struct Timer {
    trigger: Arc<LiveTrigger>,
    cron: CronTrigger,
    slots: Slots,
    /// While a slot runs or waits for its turn: the newest slot so far. Those skipped meanwhile are finished when it is.
    running: Mutex<Option<Timestamp>>,
    stores_begun: AtomicU64,
}

/// `may_catch_up` is false for a trigger that an edit has just added or changed.
pub(super) async fn keep_time(trigger: Arc<LiveTrigger>, cron: CronTrigger, slots: Slots, may_catch_up: bool) {
    let timer = Arc::new(Timer { trigger, cron, slots, running: Mutex::new(None), stores_begun: AtomicU64::new(0) });
    let mut passed = Timestamp::now();
    let finished = if may_catch_up { timer.stored_progress(passed).await } else { None };
    let day_before = finished.and_then(|finished| finished.checked_sub(SignedDuration::from_hours(24)).ok());
    let mut last_run = day_before.zip(finished).and_then(|(from, to)| timer.cron.schedule.latest_between(from, to));
    match finished {
        // The last leader's clock may have been ahead of this one.
        Some(finished) if finished >= passed => passed = finished,
        Some(finished) => {
            let missed = timer.cron.schedule.latest_between(finished, passed);
            if let Some(slot) = missed.filter(|slot| is_within(*slot, timer.cron.catch_up_within)) {
                last_run = Some(slot);
                timer.start(slot, None);
            }
        }
        // From here on, a crash leaves a slot to catch up on.
        None => drop(tokio::spawn(timer.clone().store(passed))),
    }
    let mut position = Position::new(passed, last_run);
    // After a pause, as after a restart, the latest slot that was missed runs if it is timely.
    while timer.trigger.may_run().await {
        match position.step(&timer.cron.schedule, Timestamp::now()) {
            Step::Wait(next) => timers::toward(next).await,
            Step::Due(slot) if timer.is_timely(slot) => {
                position.run(slot);
                timer.fall_due(slot);
            }
            Step::Due(slot) => timer.skip(
                slot,
                "the clock jumped, or the chore or the process was paused or not leading, and the slot is older than `catchUpWithin`",
            ),
            Step::SetBack(from) => timer.set_back(from),
            Step::End => return,
        }
    }
}

fn is_within(slot: Timestamp, lateness: Duration) -> bool {
    slot.duration_until(Timestamp::now()).unsigned_abs() <= lateness
}

fn slot_event(slot: Timestamp) -> Event {
    Event { scheduled_at: Some(slot), ..Event::new(EventType::Cron) }
}

impl Timer {
    fn is_timely(&self, slot: Timestamp) -> bool {
        is_within(slot, self.cron.catch_up_within.max(ORDINARY_LATENESS))
    }

    fn set_back(self: &Arc<Self>, from: Timestamp) {
        let now = Timestamp::now();
        self.trigger.status.notify(&self.trigger.chore_name, Topic::Clock, |_| {
            format!("the clock went back from {from:.0} to {now:.0}, and its cron slots went on from there")
        });
        tokio::spawn(self.clone().store(now));
    }

    /// Keeps trying until the next slot is due, which makes catching up moot.
    async fn stored_progress(&self, now: Timestamp) -> Option<Timestamp> {
        let read = async {
            for failures in 0.. {
                match self.slots.finished().await {
                    Ok(finished) => return finished,
                    Err(fault) if failures == 0 => {
                        tracing::warn!(
                            chore = self.trigger.chore_name.as_str(),
                            "can't read the last cron slot: {fault}"
                        )
                    }
                    Err(_) => {}
                }
                tokio::time::sleep(backoff(FIRST_PAUSE, LONGEST_PAUSE, failures)).await;
            }
            None
        };
        let until_next = now.duration_until(self.cron.schedule.next_after(now)?).unsigned_abs();
        tokio::time::timeout(until_next.max(Duration::from_secs(1)), read).await.ok().flatten()
    }

    /// Runs that fall due together go in turn. Only a run that was going before the slot came makes it be skipped.
    fn fall_due(self: &Arc<Self>, slot: Timestamp) {
        if self.running.lock().is_some() {
            return self.skip_for_earlier_run(slot);
        }
        match self.trigger.dispatcher.turns().try_take(&self.trigger.chore_name) {
            Ok(turn) => self.start(slot, Some(turn)),
            Err(taken_at) if taken_at >= slot => self.start(slot, None),
            Err(_) => self.skip_for_earlier_run(slot),
        }
    }

    /// In a task of its own, so that a run outlives an edit of its trigger.
    fn start(self: &Arc<Self>, slot: Timestamp, turn: Option<Turn>) {
        *self.running.lock() = Some(slot);
        let (this, unfinished) = (self.clone(), self.trigger.dispatcher.unfinished());
        tokio::spawn(async move {
            let trigger = &this.trigger;
            let turn = match turn {
                Some(turn) => turn,
                None => trigger.dispatcher.turns().wait(&trigger.chore_name).await,
            };
            // The trigger may have been switched off while the slot waited.
            let is_timely = || this.is_timely(slot);
            let is_finished = this.slots.is_remembered(slot)
                || trigger.is_wanted()
                    && run_with_retries(trigger, slot_event(slot), this.cron.retries, &turn, is_timely).await;
            let newest = this.running.lock().take().unwrap_or(slot);
            if is_finished {
                this.slots.remember(newest);
            }
            drop(turn);
            if is_finished {
                // A store that is refused for good must not use up the grace period.
                let _ = tokio::time::timeout(LONGEST_STORE_PAUSE, tokio::spawn(this.store(newest))).await;
            }
            drop(unfinished);
        });
    }

    fn skip_for_earlier_run(self: &Arc<Self>, slot: Timestamp) {
        let LiveTrigger { chore_name, dispatcher, status, .. } = &*self.trigger;
        let reason = dispatcher.explain_taken_turn(chore_name);
        // A chore that has just been resumed is not behind.
        if dispatcher.turns().awaited(chore_name) != Some(Awaited::Resume) {
            status.notify(chore_name, Topic::SkippedSlots, |count| {
                format!("it is behind: cron slots were skipped ({count} so far), the last because {reason}")
            });
        }
        self.skip(slot, &reason);
    }

    fn skip(self: &Arc<Self>, slot: Timestamp, reason: &str) {
        self.trigger.dispatcher.skip(&self.trigger.job(slot_event(slot)), reason);
        match &mut *self.running.lock() {
            Some(newest) => *newest = slot,
            None => drop(tokio::spawn(self.clone().store(slot))),
        }
    }

    /// Tries until it has succeeded, or a newer slot or another trigger has made it moot.
    async fn store(self: Arc<Self>, finished: Timestamp) {
        let number = self.stores_begun.fetch_add(1, Ordering::Relaxed) + 1;
        for failures in 0.. {
            let Err(fault) = self.slots.finish(finished).await else { return };
            if failures == 0 {
                tracing::warn!(
                    chore = self.trigger.chore_name.as_str(),
                    "can't store the finished cron slot yet, so a restart may repeat it: {fault}"
                );
            }
            tokio::time::sleep(backoff(FIRST_PAUSE, LONGEST_STORE_PAUSE, failures)).await;
            if self.stores_begun.load(Ordering::Relaxed) > number || !self.trigger.is_wanted() {
                return;
            }
        }
    }
}

pub(super) async fn run_at_startup(trigger: Arc<LiveTrigger>, retries: u32) {
    let turn = trigger.dispatcher.turns().wait(&trigger.chore_name);
    if let Some(turn) = trigger.stopped.run_until_cancelled(turn).await {
        run_with_retries(&trigger, Event::new(EventType::Startup), retries, &turn, || true).await;
    }
}

/// Returns false if the daemon's stop or a lost term cut the work short. An attempt that a pause or a lapse of the
/// Lease cut short is made again once that is over, if it `is_timely`.
async fn run_with_retries(
    trigger: &LiveTrigger,
    event: Event,
    retries: u32,
    turn: &Turn,
    is_timely: impl Fn() -> bool,
) -> bool {
    let (mut failures, mut deleted) = (0, Deleted::new());
    loop {
        if !trigger.fence.is_open() || trigger.is_paused() {
            let reopened = trigger.stopped.run_until_cancelled(turn.through(Awaited::Resume, trigger.may_run())).await;
            if reopened != Some(true) || !is_timely() {
                return false;
            }
        }
        let job = Job { deleted, ..trigger.job(Event { attempt: failures + 1, ..event.clone() }) };
        let ended = trigger.dispatcher.run_in_turn(job, turn).await;
        deleted = ended.deleted;
        let is_final = |error: &RunError| error.is_at_change_limit() || error.kind == ErrorKind::Cancelled;
        let note = |retry| trigger.dispatcher.history().note_retry(&trigger.chore_name, &ended.record.id, retry);
        match ended.record.status {
            RunStatus::Succeeded | RunStatus::Pending => return true,
            RunStatus::Failed if ended.record.error.as_ref().is_some_and(is_final) => {
                note(Retry::Never("it was cancelled, or ended at a limit".into()));
                return true;
            }
            _ if ended.record.paused || !trigger.fence.is_open() => continue,
            RunStatus::Failed if failures == retries => {
                note(Retry::Never(format!("its trigger has `retries: {retries}`")));
                return true;
            }
            RunStatus::Failed => {}
            RunStatus::Skipped | RunStatus::Running => return false,
        }
        let pause = backoff(2 * FIRST_PAUSE, LONGEST_PAUSE, failures);
        note(Retry::after(pause));
        if trigger.stopped.run_until_cancelled(turn.through(Awaited::Retry, tokio::time::sleep(pause))).await.is_none()
        {
            return false;
        }
        failures += 1;
    }
}
