//! When a run must be over.

use std::time::{Duration, Instant};

use crate::duration;
use crate::fault::{ErrorKind, Fault};

#[derive(Debug, Clone, Copy)]
pub struct Deadline {
    pub at: Instant,
    /// The chore's `limits.timeout`.
    pub timeout: Duration,
    is_callers: bool,
}

impl Deadline {
    /// `timeout` from now, unless a caller stops waiting before that.
    pub fn after(timeout: Duration, caller_leaves: Option<Instant>) -> Self {
        let own = Instant::now() + timeout;
        let at = caller_leaves.map_or(own, |leaves| leaves.min(own));
        Self { at, timeout, is_callers: at < own }
    }

    pub fn check(&self) -> Result<(), Fault> {
        if Instant::now() < self.at { Ok(()) } else { Err(self.exceeded()) }
    }

    pub fn exceeded(&self) -> Fault {
        let message = if self.is_callers {
            "the run did not finish in the time that its caller waits: do less, or raise the trigger's `timeout`".into()
        } else {
            format!("the run took more than {}: do less, or raise `limits.timeout`", duration::format(self.timeout))
        };
        Fault::new(ErrorKind::Timeout, message)
    }
}
