//! A queue that is serial by key and fair between chores and tenants. It has no threads and reads no clock.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use self::shares::Shares;
use crate::chore::status::Load;
use crate::chore::{party_of, tenant_of};
use crate::isolation;
use crate::meter::Meter;

mod shares;

/// After a burst, a lane gets one retry this often, and two more for each that succeeds.
const RETRY_EVERY: Duration = Duration::from_millis(200);
const RETRY_BURST: Duration = RETRY_EVERY.saturating_mul(100);
/// How long a tenant may go on in its worker process while more tenants are busy than workers are kept.
const TURN: Duration = Duration::from_millis(250);

pub type Key = Arc<str>;

pub trait Work: Send + Sized + 'static {
    /// An idle item has nothing to do by itself, but may bring one that waits or runs up to date.
    fn is_idle(&self) -> bool {
        false
    }

    /// Whether it comes back because it has failed.
    fn is_retry(&self) -> bool {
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
    /// Of the items that are not retries.
    pauses: BTreeSet<(Instant, Place)>,
    /// The chores that have a retry pausing.
    retrying: BTreeSet<Key>,
    /// The chores whose items wait, and merge, but are not taken.
    held: BTreeSet<Key>,
    shares: Shares,
    /// The time that it was last told.
    now: Option<Instant>,
}

struct Lane<T> {
    lines: HashMap<Key, Line<T>>,
    /// Each with when it became ready.
    ready: VecDeque<(Key, Option<Instant>)>,
    /// By the end of their pause. They go only as fast as `retry_rate` lets them.
    retries: BTreeSet<(Instant, Key)>,
    retry_rate: Meter,
    /// The items that wait, less those that are pausing.
    depth: usize,
    /// When the first item of its present turn was taken.
    turn_began: Option<Instant>,
}

struct Line<T> {
    items: VecDeque<T>,
    state: State,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Ready,
    Running { is_retry: bool },
    Pausing(Instant),
}

impl<T: Work> Queue<T> {
    /// For a pool of `size` workers, of which one chore may have `per_lane`.
    pub fn new(size: usize, per_lane: usize) -> Self {
        Self {
            lanes: HashMap::new(),
            rotation: VecDeque::new(),
            pauses: BTreeSet::new(),
            retrying: BTreeSet::new(),
            held: BTreeSet::new(),
            shares: Shares::new(size, per_lane),
            now: None,
        }
    }

    /// Tells it the time, which ends the pauses that are over.
    pub fn advance(&mut self, now: Instant) {
        self.now = Some(now);
        while let Some((_, place)) = self.pauses.first().filter(|(end, _)| *end <= now) {
            self.resume(place.clone());
        }
        while let Some((_, place)) = self.next_retry(now).filter(|(time, _)| *time <= now) {
            if let Some(lane) = self.lanes.get_mut(&place.0) {
                lane.retry_rate.charge(now, RETRY_EVERY);
            }
            self.resume(place);
        }
    }

    pub fn push(&mut self, chore: &str, key: Key, item: T) {
        let Some(item) = self.merge(chore, &key, item) else { return };
        // A running item may come back, and must then still hear of this one.
        let line = self.lanes.get(chore).and_then(|lane| lane.lines.get(&key));
        if line.is_none_or(|line| !matches!(line.state, State::Running { .. })) && item.is_idle() {
            return;
        }
        let chore = self.lanes.get_key_value(chore).map_or_else(|| chore.into(), |(known, _)| known.clone());
        if !self.lanes.contains_key(&chore) {
            self.shares.open_lane(&chore);
        }
        let lane = self.lanes.entry(chore.clone()).or_insert_with(|| Lane {
            lines: HashMap::new(),
            ready: VecDeque::new(),
            retries: BTreeSet::new(),
            retry_rate: Meter::default(),
            depth: 0,
            turn_began: None,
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
        self.advance(now);
        let index = self.next_lane()?;
        let chore = self.rotation.remove(index)?;
        let lane = self.lanes.get_mut(&chore)?;
        let (key, _) = lane.ready.pop_front()?;
        lane.turn_began.get_or_insert(now);
        if !lane.ready.is_empty() {
            self.rotation.push_back(chore.clone());
        }
        // A tenant has had its turn, whichever of its chores took it.
        if self.shares.lanes_of_party(&chore) > 1 {
            self.rotation.make_contiguous().sort_by_key(|other| party_of(other) == party_of(&chore));
        }
        let line = lane.lines.get_mut(&key)?;
        let item = line.items.pop_front()?;
        line.state = State::Running { is_retry: item.is_retry() };
        self.shares.start((chore.clone(), key.clone()), now);
        lane.depth -= 1;
        Some(Taken { place: (chore, key), item, others_wait: !line.items.is_empty() })
    }

    /// Frees the key. `again` is the item to run again, and when.
    pub fn finish(&mut self, place: Place, again: Option<(T, Instant)>) {
        self.extend_turn(&place.0);
        let Some(lane) = self.lanes.get_mut(&place.0) else { return };
        let Some(line) = lane.lines.get_mut(&place.1) else { return };
        self.shares.finish(&place);
        // Once the cause is mended, the retries that were held back soon go at full speed.
        if let (None, State::Running { is_retry: true }, Some(now)) = (&again, line.state, self.now) {
            lane.retry_rate.refund(now, 2 * RETRY_EVERY);
        }
        match again {
            None if line.items.is_empty() => {
                lane.lines.remove(&place.1);
                if lane.lines.is_empty() {
                    self.lanes.remove(&place.0);
                    self.shares.close_lane(&place.0);
                }
            }
            None => self.make_ready(place),
            Some((item, end)) => {
                if item.is_retry() {
                    lane.retries.insert((end, place.1.clone()));
                    self.retrying.insert(place.0.clone());
                } else {
                    self.pauses.insert((end, place.clone()));
                }
                let behind = std::mem::replace(&mut line.items, [item].into());
                line.state = State::Pausing(end);
                lane.depth -= behind.len();
                behind.into_iter().for_each(|item| self.push(&place.0, place.1.clone(), item));
            }
        }
    }

    /// In a crowd of tenants, each would find its worker gone after every item, and a new one costs more than most runs.
    /// So the lane goes first again until its turn is over, unless a chore that is no tenant's is waiting.
    fn extend_turn(&mut self, chore: &Key) {
        let (Some(lane), Some(now)) = (self.lanes.get_mut(chore), self.now) else { return };
        let goes_on = self.shares.parties().min(self.rotation.len()) > isolation::MAX_IDLE
            && lane.turn_began.is_some_and(|began| now < began + TURN)
            && self.rotation.iter().all(|waiting| tenant_of(waiting).is_some() || self.held.contains(waiting));
        if goes_on && let Some(index) = self.rotation.iter().rposition(|waiting| waiting == chore) {
            self.rotation.remove(index);
            self.rotation.push_front(chore.clone());
        } else {
            lane.turn_began = None;
        }
    }

    /// Holds these chores back, and lets all others go.
    pub fn hold(&mut self, chores: BTreeSet<Key>) {
        self.held = chores;
    }

    /// Ends every pause in a chore's lane.
    pub fn resume_all(&mut self, chore: &str) {
        let Some((chore, lane)) = self.lanes.get_key_value(chore) else { return };
        let pausing = self.pauses.iter().map(|(_, place)| place.clone()).filter(|place| place.0 == *chore);
        let places: Vec<Place> =
            pausing.chain(lane.retries.iter().map(|(_, key)| (chore.clone(), key.clone()))).collect();
        places.into_iter().for_each(|place| self.resume(place));
    }

    /// How many items wait for a worker, or behind another. Those that are pausing don't count.
    pub fn depth(&self, chore: &str) -> usize {
        self.lanes.get(chore).map_or(0, |lane| lane.depth)
    }

    pub fn load(&self, chore: &str, now: Instant) -> Load {
        let Some(lane) = self.lanes.get(chore) else { return Load::default() };
        let ready_since = lane.ready.front().and_then(|(_, since)| *since);
        let is_rationed = lane.retry_rate.debt(now) + 2 * RETRY_EVERY > RETRY_BURST;
        Load {
            waiting: self.depth(chore),
            longest_wait: ready_since.map_or(Duration::ZERO, |since| now.saturating_duration_since(since)),
            held_retries: lane.retries.iter().take_while(|(end, _)| is_rationed && *end <= now).count(),
        }
    }

    /// Nothing runs, and nothing is ready to.
    pub fn is_at_rest(&self) -> bool {
        self.rotation.is_empty() && !self.is_running()
    }

    pub fn is_running(&self) -> bool {
        !self.shares.is_empty()
    }

    pub fn can_take(&self) -> bool {
        self.next_lane().is_some()
    }

    /// When time alone will next let an item go.
    pub fn next_wake(&self) -> Option<Instant> {
        let now = self.now?;
        let opening = self.shares.opens_at().filter(|time| *time > now && !self.rotation.is_empty());
        let ends = [self.pauses.first().map(|(end, _)| *end), self.next_retry(now).map(|(time, _)| time), opening];
        ends.into_iter().flatten().min()
    }

    fn next_retry(&self, now: Instant) -> Option<(Instant, Place)> {
        let first = |chore: &Key| {
            let lane = self.lanes.get(chore)?;
            let (end, key) = lane.retries.first()?;
            Some(((now + lane.retry_rate.wait(now, RETRY_BURST)).max(*end), (chore.clone(), key.clone())))
        };
        self.retrying.iter().filter_map(first).min()
    }

    fn next_lane(&self) -> Option<usize> {
        let most = Some(self.shares.most_running(self.now?)).filter(|most| *most > 0)?;
        let may_start = |chore: &Key| self.shares.running(chore) < most;
        self.rotation.iter().position(|chore| may_start(chore) && !self.held.contains(chore))
    }

    fn resume(&mut self, place: Place) {
        let Some(lane) = self.lanes.get_mut(&place.0) else { return };
        if let Some(State::Pausing(end)) = lane.lines.get(&place.1).map(|line| line.state) {
            lane.depth += 1;
            self.pauses.remove(&(end, place.clone()));
            if lane.retries.remove(&(end, place.1.clone())) && lane.retries.is_empty() {
                self.retrying.remove(&place.0);
            }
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
            lane.ready.push_back((key, self.now));
        }
    }
}

#[cfg(test)]
mod tests;
