//! Remembers which chore made which version of an object, to recognise own writes and endless chains.

use std::collections::{BTreeSet, HashMap};
use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};
use serde_json::Value;

use super::family::Family;
use crate::chore::ChoreName;
use crate::effect::Target;
use crate::kubernetes::resource::ResourceName;

/// A chore with a backlog meets the echo of a write late, so an entry must outlast a large burst.
const GENERATION_ENTRIES: usize = 110_000;
const GENERATION_AGE: Duration = Duration::from_secs(300);
const TRAIL_LENGTH: usize = 12;
/// After this, an event is taken for someone else's. That costs a run at worst.
const LONGEST_WAIT_FOR_WRITE: Duration = Duration::from_secs(2);

/// The chain of runs that led to a write.
#[derive(Debug)]
pub struct Origin {
    /// How many runs in a row were each triggered by the write of the one before.
    pub depth: u32,
    /// The chores of the latest of those runs. The writer comes last.
    pub trail: Vec<ChoreName>,
    pub claim: Claim,
    /// `None` if no run of the chain has created anything.
    pub descent: Option<Descent>,
}

#[derive(Debug, Clone)]
pub struct Descent {
    pub family: Arc<Family>,
    /// How many runs of the chain created the object that triggered the next.
    generations: usize,
}

/// A run, as far as its writes are concerned.
#[derive(Clone)]
pub struct Writer {
    pub chore: ChoreName,
    /// Of the write that triggered the run.
    pub after: Option<Arc<Origin>>,
    /// Stands for the run's event, and is the same for all the chores that one change of an object triggers.
    pub event: u64,
}

/// How sure it is that a version is the work of the run that got it as the answer to a write.
#[derive(Debug, PartialEq)]
pub enum Claim {
    Certain,
    /// Certain if no other version lies between the given one and it.
    IfNextAfter(String),
    /// Enough to count a chain, but not to swallow an event.
    Possible,
    /// The daemon wrote it for the chore, to keep its finalizer.
    ByDaemon,
}

impl Origin {
    /// One more link of a chain, for a run that queues another object and so causes a run with no write.
    pub fn enqueued_by(chore: &ChoreName, after: Option<&Self>) -> Self {
        let depth = after.map_or(1, |after| after.depth.saturating_add(1));
        let (trail, descent) = (trail_to(chore, after), after.and_then(|after| after.descent.clone()));
        Self { depth, trail, claim: Claim::Possible, descent }
    }

    pub fn is_by(&self, chore: &ChoreName) -> bool {
        self.trail.last() == Some(chore)
    }

    /// The chores that multiply each other's objects along this chain, if `chore` is one of them.
    pub fn multipliers_with(&self, chore: &ChoreName) -> Option<BTreeSet<ChoreName>> {
        self.descent.as_ref()?.family.multipliers_with(chore)
    }
}

fn trail_to(chore: &ChoreName, after: Option<&Origin>) -> Vec<ChoreName> {
    let earlier = after.map_or(&[][..], |after| &after.trail[after.trail.len().saturating_sub(TRAIL_LENGTH - 1)..]);
    earlier.iter().chain([chore]).cloned().collect()
}

#[derive(Default)]
pub struct Provenance {
    entries: Mutex<Entries>,
    in_flight: Mutex<Vec<u64>>,
    landed: Condvar,
    hasher: RandomState,
}

#[derive(Default)]
struct Entries {
    recent: HashMap<u64, Arc<Origin>>,
    older: HashMap<u64, Arc<Origin>>,
    since: Option<Instant>,
    /// Most writes start a chain, and those of one chore share their origin.
    first_origins: HashMap<ChoreName, Arc<Origin>>,
    /// By the event that began each.
    families: HashMap<u64, Arc<Family>>,
}

/// A write whose event may arrive before its answer does.
pub(super) struct InFlight<'a> {
    provenance: &'a Provenance,
    place: u64,
}

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        let mut in_flight = self.provenance.in_flight.lock();
        if let Some(index) = in_flight.iter().position(|place| *place == self.place) {
            in_flight.swap_remove(index);
        }
        self.provenance.landed.notify_all();
    }
}

impl Provenance {
    /// `change` tells the run's event from all others.
    pub fn writer(&self, chore: &ChoreName, after: Option<Arc<Origin>>, change: impl Hash) -> Writer {
        Writer { chore: chore.clone(), after, event: self.hasher.hash_one(change) }
    }

    /// `name` is empty if the server picks it.
    pub(super) fn begin(&self, target: &Target, name: &str) -> InFlight<'_> {
        let place = self.place(&target.resource, target.namespace.as_deref(), name);
        self.in_flight.lock().push(place);
        InFlight { provenance: self, place }
    }

    pub fn daemon_wrote(&self, uid: &str, version: &str, chore: &ChoreName) {
        let origin = Arc::new(Origin { depth: 1, trail: vec![chore.clone()], claim: Claim::ByDaemon, descent: None });
        self.with_room().recent.insert(self.hasher.hash_one((uid, version)), origin);
    }

    pub(super) fn wrote(&self, metadata: &Value, claim: Claim, created: bool, writer: &Writer) {
        if let (Some(uid), Some(version)) = (metadata["uid"].as_str(), metadata["resourceVersion"].as_str()) {
            self.insert(self.hasher.hash_one((uid, version)), claim, created, writer);
        }
    }

    pub(super) fn deleted(&self, uid: &str, writer: &Writer) {
        self.insert(self.hasher.hash_one((uid, "")), Claim::Certain, false, writer);
    }

    /// Who made this version of an object. The empty version stands for its deletion.
    pub fn origin(&self, uid: &str, version: &str) -> Option<Arc<Origin>> {
        let (key, entries) = (self.hasher.hash_one((uid, version)), self.entries.lock());
        entries.recent.get(&key).or_else(|| entries.older.get(&key)).cloned()
    }

    /// Blocks until the writes that may have caused an event on this object have been noted.
    pub fn settle(&self, resource: &ResourceName, namespace: Option<&str>, name: &str, is_new: bool) {
        let named = self.place(resource, namespace, name);
        let unnamed = is_new.then(|| self.place(resource, namespace, ""));
        let is_pending =
            |in_flight: &mut Vec<u64>| in_flight.iter().any(|place| *place == named || Some(*place) == unnamed);
        self.landed.wait_while_for(&mut self.in_flight.lock(), is_pending, LONGEST_WAIT_FOR_WRITE);
    }

    fn place(&self, resource: &ResourceName, namespace: Option<&str>, name: &str) -> u64 {
        self.hasher.hash_one((&resource.group, &resource.plural, namespace, name))
    }

    fn with_room(&self) -> MutexGuard<'_, Entries> {
        let mut entries = self.entries.lock();
        if entries.recent.len() >= GENERATION_ENTRIES
            || entries.since.is_none_or(|since| since.elapsed() > GENERATION_AGE)
        {
            entries.older = std::mem::take(&mut entries.recent);
            entries.since = Some(Instant::now());
            entries.first_origins.clear();
            entries.families.clear();
        }
        entries
    }

    fn insert(&self, key: u64, claim: Claim, created: bool, Writer { chore, after, event }: &Writer) {
        let entries = &mut *self.with_room();
        if claim != Claim::Certain && entries.recent.contains_key(&key) {
            return;
        }
        let mut descent = after.as_ref().and_then(|after| after.descent.clone());
        if created {
            let founded = || Descent { family: entries.families.entry(*event).or_default().clone(), generations: 0 };
            let Descent { family, generations } = descent.get_or_insert_with(founded);
            family.add(*generations, chore, after.as_ref().is_some_and(|after| after.trail.contains(chore)));
            *generations += 1;
        }
        let origin = match after {
            Some(after) => {
                let trail = trail_to(chore, Some(after));
                Arc::new(Origin { depth: after.depth.saturating_add(1), trail, claim, descent })
            }
            None if claim != Claim::Certain || created => {
                Arc::new(Origin { depth: 1, trail: vec![chore.clone()], claim, descent })
            }
            None => {
                let first = || Arc::new(Origin { depth: 1, trail: vec![chore.clone()], claim, descent });
                entries.first_origins.entry(chore.clone()).or_insert_with(first).clone()
            }
        };
        entries.recent.insert(key, origin);
    }
}
