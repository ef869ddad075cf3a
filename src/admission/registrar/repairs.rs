//! Gives way to whatever keeps changing a webhook's settings back.

use std::time::{Duration, Instant};

use serde_json::Value;

const MOST: usize = 3;
const WINDOW: Duration = Duration::from_secs(3600);

/// When one configuration was given the same webhooks.
#[derive(Default)]
pub struct Repairs {
    wanted: Vec<Value>,
    times: Vec<Instant>,
}

impl Repairs {
    pub fn are_in_vain(&mut self, wanted: &[Value], now: Instant) -> bool {
        self.times.retain(|time| now - *time < WINDOW);
        self.wanted == wanted && self.times.len() >= MOST
    }

    pub fn note(&mut self, wanted: Vec<Value>, now: Instant) {
        if self.wanted != wanted {
            *self = Self { wanted, times: Vec::new() };
        }
        self.times.push(now);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_same_repair_is_made_three_times_in_an_hour_and_an_edit_at_once() {
        let (mut repairs, wanted, start) = (Repairs::default(), vec![Value::from(1)], Instant::now());
        for _ in 0..MOST {
            assert!(!repairs.are_in_vain(&wanted, start));
            repairs.note(wanted.clone(), start);
        }
        assert!(repairs.are_in_vain(&wanted, start + WINDOW / 2));
        assert!(!repairs.are_in_vain(&[Value::from(2)], start + WINDOW / 2));
        assert!(!repairs.are_in_vain(&wanted, start + WINDOW));
    }
}
