//! When a run must be over.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::duration;
use crate::fault::{ErrorKind, Fault};

/// Clones share it, so whoever holds one can end the run early or give it more time.
#[derive(Debug, Clone)]
pub struct Deadline(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    timeout: Duration,
    own_end: Mutex<Instant>,
    caller_leaves: Option<Instant>,
    cut_short_by: OnceLock<Fault>,
    cut_short: CancellationToken,
}

impl Deadline {
    /// `timeout` from now, unless a caller stops waiting before that.
    pub fn after(timeout: Duration, caller_leaves: Option<Instant>) -> Self {
        Self(Arc::new(Shared {
            timeout,
            own_end: Mutex::new(Instant::now() + timeout),
            caller_leaves,
            cut_short_by: OnceLock::new(),
            cut_short: CancellationToken::new(),
        }))
    }

    /// For a run that has `time_left` of its `timeout`.
    pub fn under_way(timeout: Duration, time_left: Duration) -> Self {
        let deadline = Self::after(timeout, None);
        *deadline.0.own_end.lock() = Instant::now() + time_left;
        deadline
    }

    /// The chore's `limits.timeout`.
    pub fn timeout(&self) -> Duration {
        self.0.timeout
    }

    pub fn at(&self) -> Instant {
        let own = *self.0.own_end.lock();
        self.0.caller_leaves.map_or(own, |leaves| leaves.min(own))
    }

    pub fn check(&self) -> Result<(), Fault> {
        if !self.is_cut_short() && Instant::now() < self.at() { Ok(()) } else { Err(self.exceeded()) }
    }

    /// Waits until the run must be over, as that stands now, and says why.
    pub async fn passed(&self) -> Fault {
        let _ = tokio::time::timeout_at(self.at().into(), self.0.cut_short.cancelled()).await;
        self.exceeded()
    }

    /// For a time in which the daemon holds the run back, which is not the run's own doing.
    ///
    /// Returns how much of it the run can afford: a caller can't be made to wait longer, so half of its time is kept.
    pub fn excuse(&self, pause: Duration) -> Duration {
        let affordable = self.0.caller_leaves.map(|leaves| leaves.saturating_duration_since(Instant::now()) / 2);
        let pause = affordable.map_or(pause, |affordable| affordable.min(pause));
        *self.0.own_end.lock() += pause;
        pause
    }

    /// Ends the run, even in the middle of a call. The fault's kind must be a fatal one.
    pub fn cut_short(&self, fault: Fault) {
        self.0.cut_short_by.get_or_init(|| fault);
        self.0.cut_short.cancel();
    }

    pub fn is_cut_short(&self) -> bool {
        self.0.cut_short_by.get().is_some()
    }

    fn exceeded(&self) -> Fault {
        if let Some(fault) = self.0.cut_short_by.get() {
            return fault.clone();
        }
        let message = if self.0.caller_leaves == Some(self.at()) {
            "the run did not finish in the time that its caller waits: do less, or raise the trigger's `timeout`".into()
        } else {
            format!("the run took more than {}: do less, or raise `limits.timeout`", duration::format(self.0.timeout))
        };
        Fault::new(ErrorKind::Timeout, message)
    }
}
