//! How many items of one lane may run, so that slow lanes can't keep a quick one out.
//!
//! A thread can't be taken from a run. So when slow runs fill the pool, a lane that has less than its share goes on
//! beside them. All the lanes of a tenant have one share.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::Place;
use crate::chore::party_of;

/// A run that has taken this long no longer keeps another lane from its share.
const SLOW: Duration = Duration::from_millis(250);

pub struct Shares {
    size: usize,
    per_lane: usize,
    /// When each running item started, the earliest first.
    started: Vec<(Instant, Place)>,
    /// How many lanes each party has.
    parties: HashMap<String, usize>,
}

impl Shares {
    pub fn new(size: usize, per_lane: usize) -> Self {
        Self { size, per_lane, started: Vec::new(), parties: HashMap::new() }
    }

    pub fn open_lane(&mut self, lane: &str) {
        *self.parties.entry(party_of(lane).into()).or_default() += 1;
    }

    pub fn close_lane(&mut self, lane: &str) {
        match self.parties.get_mut(party_of(lane)) {
            Some(lanes) if *lanes > 1 => *lanes -= 1,
            _ => drop(self.parties.remove(party_of(lane))),
        }
    }

    pub fn parties(&self) -> usize {
        self.parties.len()
    }

    pub fn lanes_of_party(&self, lane: &str) -> usize {
        self.parties.get(party_of(lane)).copied().unwrap_or(0)
    }

    /// Of the lane's whole party.
    pub fn running(&self, lane: &str) -> usize {
        let party = party_of(lane);
        self.started.iter().filter(|(_, (other, _))| party_of(other) == party).count()
    }

    pub fn is_empty(&self) -> bool {
        self.started.is_empty()
    }

    pub fn start(&mut self, place: Place, now: Instant) {
        self.started.push((now, place));
    }

    pub fn finish(&mut self, place: &Place) {
        self.started.retain(|(_, other)| other != place);
    }

    /// A lane may start an item while it has fewer running than this.
    pub fn most_running(&self, now: Instant) -> usize {
        match self.opens_at() {
            None => self.per_lane,
            Some(time) if time <= now => (self.size / self.parties.len().max(1)).clamp(1, self.per_lane),
            Some(_) => 0,
        }
    }

    /// For a pool that is full: from when on fewer runs than its size are not yet slow.
    pub fn opens_at(&self) -> Option<Instant> {
        let (started, _) = self.started.get(self.started.len().checked_sub(self.size)?)?;
        Some(*started + SLOW)
    }
}
