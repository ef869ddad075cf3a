//! Waiting on conditions.

use std::fmt::Debug;
use std::time::{Duration, Instant};

/// Only a failing test waits this long, so it can suit the slowest machine.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// `true`, or `Some` of what was waited for.
pub trait Condition {
    type Found;
    fn found(self) -> Option<Self::Found>;
}

impl Condition for bool {
    type Found = ();
    fn found(self) -> Option<()> {
        self.then_some(())
    }
}

impl<T> Condition for Option<T> {
    type Found = T;
    fn found(self) -> Option<T> {
        self
    }
}

/// Polls until `check` gives `true` or `Some`.
#[track_caller]
pub fn eventually<C: Condition>(what: &str, mut check: impl FnMut() -> C) -> C::Found {
    let Some(found) = poll(|| check().found()) else { panic!("gave up waiting for {what}") };
    found
}

/// Polls until `read` gives `expected`, and shows the last value if it never does.
#[track_caller]
pub fn eventually_eq<T: PartialEq<E> + Debug, E: Debug>(what: &str, expected: E, mut read: impl FnMut() -> T) {
    if poll(|| (read() == expected).then_some(())).is_none() {
        panic!("gave up waiting for {what} to be {expected:#?}; it is {:#?}", read());
    }
}

fn poll<T>(mut check: impl FnMut() -> Option<T>) -> Option<T> {
    let started = Instant::now();
    loop {
        let found = check();
        if found.is_some() || started.elapsed() > PATIENCE {
            return found;
        }
        std::thread::sleep((started.elapsed() / 8).clamp(Duration::from_millis(10), Duration::from_millis(400)));
    }
}
