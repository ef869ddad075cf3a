//! How many items of one lane may run, so that slow lanes can't keep a quick one out.
//!
//! A thread can't be taken from a run. So when slow runs fill the pool, a lane that has less than its share goes on
//! beside them.

use std::time::{Duration, Instant};

use super::Place;

/// A run that has taken this long no longer keeps another lane from its share.
const SLOW: Duration = Duration::from_millis(250);

pub struct Shares {
    size: usize,
    per_lane: usize,
    /// When each running item started, the earliest first.
    started: Vec<(Instant, Place)>,
}

impl Shares {
    pub fn new(size: usize, per_lane: usize) -> Self {
        Self { size, per_lane, started: Vec::new() }
    }

    pub fn start(&mut self, place: Place, now: Instant) {
        self.started.push((now, place));
    }

    pub fn finish(&mut self, place: &Place) {
        self.started.retain(|(_, other)| other != place);
    }

    /// A lane may start an item while it has fewer running than this. `lanes` is how many there are.
    pub fn most_running(&self, lanes: usize, now: Instant) -> usize {
        match self.opens_at() {
            None => self.per_lane,
            Some(time) if time <= now => (self.size / lanes.max(1)).clamp(1, self.per_lane),
            Some(_) => 0,
        }
    }

    /// For a pool that is full: from when on fewer runs than its size are not yet slow.
    pub fn opens_at(&self) -> Option<Instant> {
        let (started, _) = self.started.get(self.started.len().checked_sub(self.size)?)?;
        Some(*started + SLOW)
    }
}
