//! Where triggers post how they are doing.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::chore::status::TriggerHealth;
use crate::cluster::watch::Cache;

#[derive(Clone, Default)]
pub struct Board(Arc<Mutex<HashMap<String, Postings>>>);

/// By trigger name.
#[derive(Default)]
struct Postings {
    watches: HashMap<String, Arc<Cache>>,
    others: HashMap<String, TriggerHealth>,
}

impl Board {
    pub fn health(&self, chore: &str, trigger: &str) -> TriggerHealth {
        let board = self.0.lock();
        let Some(postings) = board.get(chore) else { return TriggerHealth::default() };
        postings
            .watches
            .get(trigger)
            .map(|cache| cache.health())
            .or_else(|| postings.others.get(trigger).cloned())
            .unwrap_or_default()
    }

    pub fn set(&self, chore: &str, trigger: &str, health: TriggerHealth) {
        self.0.lock().entry(chore.into()).or_default().others.insert(trigger.into(), health);
    }

    pub(super) fn set_watches(&self, chore: &str, watches: Vec<(String, Arc<Cache>)>) {
        self.0.lock().entry(chore.into()).or_default().watches = watches.into_iter().collect();
    }

    /// Forgets the chores that `exists` rejects.
    pub fn retain(&self, exists: impl Fn(&str) -> bool) {
        self.0.lock().retain(|chore, _| exists(chore));
    }
}
