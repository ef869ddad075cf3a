//! Slows down a fight with whatever keeps changing a webhook's settings back.

use std::time::{Duration, Instant};

use serde_json::Value;

use crate::duration::backoff;

const PROMPT_REPAIRS: u32 = 3;
const FIRST_WAIT: Duration = Duration::from_secs(20);
/// The other side may be a former replica that is soon gone, so the daemon never gives up.
const LONGEST_WAIT: Duration = Duration::from_secs(600);
const FORGOTTEN_AFTER: Duration = Duration::from_secs(3600);

/// How often one configuration was given the same webhooks.
#[derive(Default)]
pub struct Repairs {
    wanted: Vec<Value>,
    count: u32,
    next_at: Option<Instant>,
}

impl Repairs {
    pub fn must_wait(&self, wanted: &[Value], now: Instant) -> bool {
        self.wanted == wanted && self.next_at.is_some_and(|time| now < time)
    }

    pub fn note(&mut self, wanted: Vec<Value>, now: Instant) {
        if self.wanted != wanted || self.next_at.is_some_and(|time| now > time + FORGOTTEN_AFTER) {
            *self = Self { wanted, ..Self::default() };
        }
        self.count += 1;
        let wait = self.count.checked_sub(PROMPT_REPAIRS).map(|beyond| backoff(FIRST_WAIT, LONGEST_WAIT, beyond));
        self.next_at = Some(now + wait.unwrap_or_default());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_same_repair_waits_ever_longer_but_not_for_ever_and_an_edit_goes_at_once() {
        let (mut repairs, wanted, start) = (Repairs::default(), vec![Value::from(1)], Instant::now());
        for _ in 0..PROMPT_REPAIRS {
            assert!(!repairs.must_wait(&wanted, start));
            repairs.note(wanted.clone(), start);
        }
        assert!(repairs.must_wait(&wanted, start) && !repairs.must_wait(&wanted, start + FIRST_WAIT));
        assert!(!repairs.must_wait(&[Value::from(2)], start));
        (0..50).for_each(|_| repairs.note(wanted.clone(), start));
        assert!(repairs.must_wait(&wanted, start + FIRST_WAIT) && !repairs.must_wait(&wanted, start + LONGEST_WAIT));

        let later = start + FORGOTTEN_AFTER * 2;
        repairs.note(wanted.clone(), later);
        assert!(!repairs.must_wait(&wanted, later));
    }
}
