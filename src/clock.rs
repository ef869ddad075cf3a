//! The wall clock that scripts see. Deadlines use the monotonic clock instead.

use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::Mutex;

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
