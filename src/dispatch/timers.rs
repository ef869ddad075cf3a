//! Waiting for the time of a run. The pauses between a watch event's attempts are the queue's.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

/// Timers run on the monotonic clock, so a long sleep would miss a step of the wall clock.
const LONGEST_SLEEP: Duration = Duration::from_secs(5);

/// Sleeps until the wall clock should show `time`, or until it is worth looking at that again.
pub async fn toward(time: Timestamp) {
    let left = Duration::try_from(Timestamp::now().duration_until(time)).unwrap_or_default();
    tokio::time::sleep(left.min(LONGEST_SLEEP)).await;
}

/// At most one timer for each key. Any thread may set them, and one task waits for them.
pub struct Timers<K> {
    due: Mutex<Due<K>>,
    changed: Notify,
}

struct Due<K> {
    by_key: BTreeMap<K, Instant>,
    in_order: BTreeSet<(Instant, K)>,
}

impl<K: Ord + Clone> Timers<K> {
    pub fn new() -> Self {
        Self { due: Mutex::new(Due { by_key: BTreeMap::new(), in_order: BTreeSet::new() }), changed: Notify::new() }
    }

    /// Replaces any timer that the key has.
    pub fn set(&self, key: K, after: Duration) {
        let (mut due, time) = (self.due.lock(), Instant::now() + after);
        due.remove(&key);
        due.by_key.insert(key.clone(), time);
        due.in_order.insert((time, key));
        self.changed.notify_one();
    }

    /// Leaves a timer that ends sooner as it is, so that asking again and again can't put it off.
    pub fn set_by(&self, key: K, after: Duration) {
        if self.due.lock().by_key.get(&key).is_none_or(|time| *time > Instant::now() + after) {
            self.set(key, after);
        }
    }

    pub fn cancel(&self, key: &K) {
        self.due.lock().remove(key);
    }

    /// Waits for the next timer to end, and gives its key.
    pub async fn next(&self) -> K {
        loop {
            let first = self.due.lock().in_order.first().cloned();
            match first {
                Some((time, key)) if time <= Instant::now() => {
                    // Another thread may have moved or cancelled it since.
                    let mut due = self.due.lock();
                    if due.by_key.get(&key) == Some(&time) {
                        due.remove(&key);
                        return key;
                    }
                }
                Some((time, _)) => _ = tokio::time::timeout_at(time, self.changed.notified()).await,
                None => self.changed.notified().await,
            }
        }
    }
}

impl<K: Ord + Clone> Due<K> {
    fn remove(&mut self, key: &K) {
        if let Some(time) = self.by_key.remove(key) {
            self.in_order.remove(&(time, key.clone()));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_key_fires_once_at_its_latest_setting_unless_cancelled() {
        let (timers, start, second) = (Timers::new(), Instant::now(), Duration::from_secs(1));
        for (key, seconds) in [("moved", 1), ("cancelled", 2), ("kept", 3), ("moved", 4)] {
            timers.set(key, seconds * second);
        }
        timers.cancel(&"cancelled");
        assert_eq!((timers.next().await, start.elapsed()), ("kept", 3 * second));
        assert_eq!((timers.next().await, start.elapsed()), ("moved", 4 * second));
        assert!(tokio::time::timeout(100 * second, timers.next()).await.is_err());
    }
}
