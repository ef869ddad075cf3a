//! Stores how far a cron trigger has come.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::chore::ChoreName;
use crate::chore::cron::Schedule;
use crate::clock::is_ahead;
use crate::cluster::lease::Fence;
use crate::cluster::state::{StateStore, Store};
use crate::duration::backoff;
use crate::fault::Fault;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Progress {
    /// No slot up to this time is to run.
    finished: Timestamp,
    schedule: String,
    /// What `finished` was before the clock went back. It holds again if the clock returns.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    set_back_from: Option<Timestamp>,
}

impl Progress {
    fn times(&self) -> impl Iterator<Item = Timestamp> {
        self.set_back_from.into_iter().chain([self.finished])
    }

    /// A time that has not come yet is no progress.
    fn finished_by(&self, now: Timestamp) -> Option<Timestamp> {
        self.times().filter(|time| !is_ahead(*time, now)).max()
    }
}

/// The slots of all cron triggers.
pub struct SlotStore {
    /// `None` for a daemon in dry run, which neither reads nor stores any, so it can't take slots from a live one.
    state: Option<StateStore>,
    remembered: Remembered,
}

/// The newest slot that this process has finished, by chore and trigger. It covers for a store that was out of reach.
type Remembered = Arc<Mutex<HashMap<(ChoreName, String), Timestamp>>>;

impl SlotStore {
    pub fn new(state: Option<StateStore>) -> Self {
        Self { state, remembered: Remembered::default() }
    }

    pub(super) fn of(&self, chore: &ChoreName, trigger: &str, schedule: &Schedule, fence: &Fence) -> Slots {
        Slots {
            store: self.state.as_ref().map(|state| state.internal("slots", chore)),
            remembered: self.remembered.clone(),
            chore: chore.clone(),
            trigger: trigger.into(),
            schedule: format!("{} {}", schedule.expression, schedule.time_zone),
            fence: fence.clone(),
        }
    }
}

/// The slots of one cron trigger.
pub(super) struct Slots {
    store: Option<Store>,
    remembered: Remembered,
    chore: ChoreName,
    trigger: String,
    schedule: String,
    fence: Fence,
}

impl Slots {
    /// Whether this process has finished the slot, in this term or an earlier one.
    pub fn is_remembered(&self, slot: Timestamp) -> bool {
        let newest = self.remembered.lock().get(&(self.chore.clone(), self.trigger.clone())).copied();
        newest.is_some_and(|newest| newest >= slot && !is_ahead(newest, Timestamp::now()))
    }

    pub fn remember(&self, finished: Timestamp) {
        self.remembered.lock().insert((self.chore.clone(), self.trigger.clone()), finished);
    }

    /// `None` for a trigger that is new, or whose schedule is, and for a time that has not come yet.
    pub async fn finished(&self) -> Result<Option<Timestamp>, Fault> {
        let Some(store) = &self.store else { return Ok(None) };
        let stored = self.progress(store.read(&self.trigger).await?.value);
        Ok(stored.and_then(|stored| stored.finished_by(Timestamp::now())))
    }

    /// Moves back only from a time that a wrong clock gave, so even a deposed leader may do it, and spare its successor a repeat.
    pub async fn finish(&self, time: Timestamp) -> Result<(), Fault> {
        let Some(store) = &self.store else { return Ok(()) };
        let _turn = store.turn(&self.trigger).await;
        loop {
            let reading = store.read(&self.trigger).await?;
            let (stored, now) = (self.progress(reading.value), Timestamp::now());
            if stored.as_ref().and_then(|stored| stored.finished_by(now)) >= Some(time) {
                return Ok(());
            }
            let set_back_from = stored.and_then(|stored| stored.times().filter(|time| is_ahead(*time, now)).min());
            let progress = json!(Progress { finished: time, schedule: self.schedule.clone(), set_back_from });
            if store.swap(&self.trigger, reading.shard_version.as_deref(), Some(&progress), &Fence::open()).await? {
                return Ok(());
            }
        }
    }

    /// Gives up once the trigger `is_back`, whose progress is then its own.
    pub async fn forget(&self, is_back: impl Fn() -> bool) {
        let Some(store) = &self.store else { return };
        for failures in 0..8 {
            let Err(fault) = store.put(&self.trigger, None, &self.fence).await else { return };
            tracing::warn!(trigger = self.trigger, "can't forget the cron slots of a trigger that is off: {fault}");
            tokio::time::sleep(backoff(Duration::from_secs(1), Duration::from_secs(60), failures)).await;
            if is_back() || self.fence.is_over() {
                return;
            }
        }
    }

    fn progress(&self, stored: Option<serde_json::Value>) -> Option<Progress> {
        serde_json::from_value(stored?).ok().filter(|progress: &Progress| progress.schedule == self.schedule)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn progress_from_before_the_clock_went_back_holds_again_when_it_returns() {
        let [yesterday, today] = ["2026-03-01T03:00:05Z", "2026-03-02T03:00:00Z"].map(|time| time.parse().unwrap());
        let progress = Progress { finished: yesterday, schedule: String::new(), set_back_from: Some(today) };
        assert_eq!([yesterday, today].map(|now| progress.finished_by(now)), [Some(yesterday), Some(today)]);
    }
}
