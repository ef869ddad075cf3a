//! A rate limit that counts in time: each use costs a duration, and passing time pays the debt off.

use std::time::{Duration, Instant};

/// It reads no clock. A burst is allowed by letting the debt grow to some length before anything has to wait.
#[derive(Debug, Default, Clone, Copy)]
pub struct Meter {
    paid_off: Option<Instant>,
}

impl Meter {
    pub fn debt(&self, now: Instant) -> Duration {
        self.paid_off.map_or(Duration::ZERO, |time| time.saturating_duration_since(now))
    }

    pub fn charge(&mut self, now: Instant, cost: Duration) {
        self.paid_off = Some(now + self.debt(now) + cost);
    }

    pub fn refund(&mut self, now: Instant, cost: Duration) {
        self.paid_off = Some(now + self.debt(now).saturating_sub(cost));
    }

    /// How long it takes until the debt is no more than `burst`.
    pub fn wait(&self, now: Instant, burst: Duration) -> Duration {
        self.debt(now).saturating_sub(burst)
    }
}
