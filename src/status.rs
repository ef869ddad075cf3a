//! How each chore's triggers are doing, and what else its owner should know.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::chore::ChoreName;
use crate::chore::status::TriggerHealth;
use crate::cluster::watch::Cache;

/// Triggers write here, and the API and the metrics read. Clones share it.
#[derive(Clone, Default)]
pub struct StatusRegistry(Arc<Mutex<HashMap<ChoreName, Status>>>);

#[derive(Default)]
struct Status {
    /// By trigger name.
    watches: HashMap<String, Arc<Cache>>,
    /// By trigger name.
    webhooks: HashMap<String, TriggerHealth>,
    notices: BTreeMap<Topic, Notice>,
}

/// A chore has at most one notice on each.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Topic {
    /// Its runs are slowed as part of an endless chain.
    Loop,
    MergedEvents,
    TrimmedDeletes,
    GivenUp,
    /// A finalizer that it no longer has can't be released.
    StaleFinalizer,
}

struct Notice {
    text: String,
    /// How often it was given since it last lapsed.
    count: u64,
    renewed: Instant,
}

impl Topic {
    /// A loss stays on show for long enough to be seen.
    fn lifetime(self) -> Duration {
        match self {
            Self::Loop => Duration::from_secs(120),
            Self::MergedEvents | Self::TrimmedDeletes | Self::GivenUp | Self::StaleFinalizer => {
                Duration::from_secs(3600)
            }
        }
    }
}

impl StatusRegistry {
    pub fn health(&self, chore: &ChoreName, trigger: &str) -> TriggerHealth {
        let all = self.0.lock();
        let Some(status) = all.get(chore) else { return TriggerHealth::default() };
        let Some(cache) = status.watches.get(trigger).cloned() else {
            return status.webhooks.get(trigger).cloned().unwrap_or_default();
        };
        // A cache's listeners give notices while it is locked, so the two locks must never be taken in this order.
        drop(all);
        cache.health()
    }

    pub fn set_webhook(&self, chore: &ChoreName, trigger: &str, health: TriggerHealth) {
        self.0.lock().entry(chore.clone()).or_default().webhooks.insert(trigger.into(), health);
    }

    pub fn set_watches(&self, chore: &ChoreName, watches: Vec<(String, Arc<Cache>)>) {
        self.0.lock().entry(chore.clone()).or_default().watches = watches.into_iter().collect();
    }

    /// Gives or renews a notice, and logs it if it is new. `text` is told how often it has been given.
    pub fn notify(&self, chore: &ChoreName, topic: Topic, text: impl FnOnce(u64) -> String) {
        let mut all = self.0.lock();
        let notices = &mut all.entry(chore.clone()).or_default().notices;
        let count = match notices.get(&topic) {
            Some(notice) if notice.renewed.elapsed() < topic.lifetime() => notice.count + 1,
            _ => 1,
        };
        let text = text(count);
        notices.insert(topic, Notice { text: text.clone(), count, renewed: Instant::now() });
        drop(all);
        if count == 1 {
            tracing::warn!(chore = chore.as_str(), "{text}");
        }
    }

    pub fn withdraw(&self, chore: &ChoreName, topic: Topic) {
        if let Some(status) = self.0.lock().get_mut(chore) {
            status.notices.remove(&topic);
        }
    }

    pub fn notices(&self, chore: &ChoreName) -> Vec<String> {
        let all = self.0.lock();
        let notices = all.get(chore).into_iter().flat_map(|status| &status.notices);
        let current = notices.filter(|(topic, notice)| notice.renewed.elapsed() < topic.lifetime());
        current.map(|(_, notice)| notice.text.clone()).collect()
    }

    /// Forgets the chores that `exists` rejects.
    pub fn retain(&self, exists: impl Fn(&ChoreName) -> bool) {
        self.0.lock().retain(|chore, _| exists(chore));
    }
}
