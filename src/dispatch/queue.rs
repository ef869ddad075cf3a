//! A queue that is serial by key and fair between chores. It has no threads and reads no clock.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

pub type Key = Arc<str>;

pub trait Work: Send + Sized + 'static {
    /// An idle item has nothing to do by itself, but may bring one that waits or runs up to date.
    fn is_idle(&self) -> bool {
        false
    }

    /// Offers an item of the same key that came later.
    fn merge(&mut self, newer: Self) -> Merge<Self>;

    /// Returns itself and a pause if it is to run again. Until then it holds up the items behind it.
    fn run(self, others_wait: bool) -> Option<(Self, Duration)>;
}

pub enum Merge<T> {
    /// Taken in. If the older item was pausing, it runs now.
    Urgent,
    /// Taken in, and any pause goes on.
    Quiet,
    /// It has to run after this one.
    After(T),
    /// It has nothing to do with this one, and may merge with one further ahead.
    Unrelated(T),
}

/// An item that a worker has taken. Its key stays busy until `finish`.
pub struct Taken<T> {
    pub place: Place,
    pub item: T,
    pub others_wait: bool,
}

/// A chore and a key.
pub type Place = (Key, Key);

pub struct Queue<T> {
    lanes: HashMap<Key, Lane<T>>,
    /// The chores with a ready key, in the order in which they are served.
    rotation: VecDeque<Key>,
    pauses: BTreeSet<(Instant, Place)>,
    running_per_lane: usize,
}

struct Lane<T> {
    lines: HashMap<Key, Line<T>>,
    ready: VecDeque<Key>,
    running: usize,
    /// The items that wait, less those that are pausing.
    depth: usize,
}

struct Line<T> {
    items: VecDeque<T>,
    state: State,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Ready,
    Running,
    Pausing(Instant),
}

impl<T: Work> Queue<T> {
    pub fn new(running_per_lane: usize) -> Self {
        Self { lanes: HashMap::new(), rotation: VecDeque::new(), pauses: BTreeSet::new(), running_per_lane }
    }

    pub fn push(&mut self, chore: &str, key: Key, item: T) {
        let Some(item) = self.merge(chore, &key, item) else { return };
        // A running item may come back, and must then still hear of this one.
        let line = self.lanes.get(chore).and_then(|lane| lane.lines.get(&key));
        if line.is_none_or(|line| line.state != State::Running) && item.is_idle() {
            return;
        }
        let chore = self.lanes.get_key_value(chore).map_or_else(|| chore.into(), |(known, _)| known.clone());
        let lane = self.lanes.entry(chore.clone()).or_insert_with(|| Lane {
            lines: HashMap::new(),
            ready: VecDeque::new(),
            running: 0,
            depth: 0,
        });
        lane.depth += 1;
        match lane.lines.get_mut(&key) {
            Some(line) => line.items.push_back(item),
            None => {
                lane.lines.insert(key.clone(), Line { items: [item].into(), state: State::Ready });
                self.make_ready((chore, key));
            }
        }
    }

    /// Merges the item into one that waits, or gives it back.
    fn merge(&mut self, chore: &str, key: &Key, mut item: T) -> Option<T> {
        let Some(line) = self.lanes.get_mut(chore).and_then(|lane| lane.lines.get_mut(key)) else { return Some(item) };
        for (index, older) in line.items.iter_mut().enumerate().rev() {
            match older.merge(item) {
                Merge::Unrelated(back) => item = back,
                Merge::After(back) => return Some(back),
                Merge::Urgent if index == 0 => {
                    self.resume((chore.into(), key.clone()));
                    return None;
                }
                Merge::Urgent | Merge::Quiet => return None,
            }
        }
        Some(item)
    }

    pub fn take(&mut self, now: Instant) -> Option<Taken<T>> {
        while let Some((_, place)) = self.pauses.first().filter(|(end, _)| *end <= now) {
            self.resume(place.clone());
        }
        let index = self.next_lane()?;
        let chore = self.rotation.remove(index)?;
        let lane = self.lanes.get_mut(&chore)?;
        let key = lane.ready.pop_front()?;
        if !lane.ready.is_empty() {
            self.rotation.push_back(chore.clone());
        }
        let line = lane.lines.get_mut(&key)?;
        let item = line.items.pop_front()?;
        line.state = State::Running;
        lane.running += 1;
        lane.depth -= 1;
        Some(Taken { place: (chore, key), item, others_wait: !line.items.is_empty() })
    }

    /// Frees the key. `again` is the item to run again, and when.
    pub fn finish(&mut self, place: Place, again: Option<(T, Instant)>) {
        let Some(lane) = self.lanes.get_mut(&place.0) else { return };
        let Some(line) = lane.lines.get_mut(&place.1) else { return };
        lane.running -= 1;
        match again {
            None if line.items.is_empty() => {
                lane.lines.remove(&place.1);
                if lane.lines.is_empty() {
                    self.lanes.remove(&place.0);
                }
            }
            None => self.make_ready(place),
            Some((item, end)) => {
                let behind = std::mem::replace(&mut line.items, [item].into());
                line.state = State::Pausing(end);
                lane.depth -= behind.len();
                self.pauses.insert((end, place.clone()));
                behind.into_iter().for_each(|item| self.push(&place.0, place.1.clone(), item));
            }
        }
    }

    /// Ends every pause in a chore's lane.
    pub fn resume_all(&mut self, chore: &str) {
        let places: Vec<Place> =
            self.pauses.iter().filter(|(_, place)| &*place.0 == chore).map(|(_, place)| place.clone()).collect();
        places.into_iter().for_each(|place| self.resume(place));
    }

    /// How many items wait for a worker, or behind another. Those that are pausing don't count.
    pub fn depth(&self, chore: &str) -> usize {
        self.lanes.get(chore).map_or(0, |lane| lane.depth)
    }

    pub fn can_take(&self) -> bool {
        self.next_lane().is_some()
    }

    pub fn next_resume(&self) -> Option<Instant> {
        self.pauses.first().map(|(end, _)| *end)
    }

    fn next_lane(&self) -> Option<usize> {
        self.rotation
            .iter()
            .position(|chore| self.lanes.get(chore).is_some_and(|lane| lane.running < self.running_per_lane))
    }

    fn resume(&mut self, place: Place) {
        let Some(lane) = self.lanes.get_mut(&place.0) else { return };
        if let Some(State::Pausing(end)) = lane.lines.get(&place.1).map(|line| line.state) {
            lane.depth += 1;
            self.pauses.remove(&(end, place.clone()));
            self.make_ready(place);
        }
    }

    fn make_ready(&mut self, (chore, key): Place) {
        let Some(lane) = self.lanes.get_mut(&chore) else { return };
        if let Some(line) = lane.lines.get_mut(&key) {
            line.state = State::Ready;
            if lane.ready.is_empty() {
                self.rotation.push_back(chore);
            }
            lane.ready.push_back(key);
        }
    }
}

#[cfg(test)]
mod tests;
