//! The wall clock that scripts see. Deadlines use the monotonic clock instead.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;

/// The clocks of two replicas may differ by this much.
const SKEW: SignedDuration = SignedDuration::from_secs(30);

/// Whether a time that was read off a clock lies so far after `now` that one of the two readings was wrong.
pub fn is_ahead(time: Timestamp, now: Timestamp) -> bool {
    time.duration_since(now) > SKEW
}

#[derive(Debug, Clone, Default)]
pub struct Clock {
    fixed: Option<Arc<Mutex<Timestamp>>>,
}

impl Clock {
    pub fn system() -> Self {
        Self::default()
    }

    /// A clock that stands still until it is `set`. Its clones move with it.
    pub fn fixed(time: Timestamp) -> Self {
        Self { fixed: Some(Arc::new(Mutex::new(time))) }
    }

    pub fn now(&self) -> Timestamp {
        self.fixed.as_ref().map_or_else(Timestamp::now, |time| *time.lock())
    }

    /// Moves a fixed clock. The system clock ignores this.
    pub fn set(&self, time: Timestamp) {
        if let Some(fixed) = &self.fixed {
            *fixed.lock() = time;
        }
    }
}
