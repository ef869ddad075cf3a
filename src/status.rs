//! How each chore's triggers are doing, and what else its owner should know.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Instant;

use jiff::Timestamp;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use self::failures::Failures;
use self::notices::{queued, stopped};
use crate::chore::brakes::Pause;
use crate::chore::status::{Load, TriggerHealth};
use crate::chore::{ChoreName, ChoreSpec};
use crate::cluster::watch::Cache;
use crate::run::RunRecord;

mod failures;
mod notices;

pub use failures::Failure;
pub use notices::{Impairment, Notice, Topic};

const LISTED_FAILURES: usize = 20;

/// Triggers write here, and the API and the metrics read. Clones share it.
#[derive(Clone, Default)]
pub struct StatusRegistry(Arc<Mutex<HashMap<ChoreName, Status>>>);

#[derive(Default)]
struct Status {
    /// By trigger name: its own cache, and then those of its children.
    watches: HashMap<String, Vec<Arc<Cache>>>,
    /// By trigger name.
    webhooks: HashMap<String, TriggerHealth>,
    notices: BTreeMap<Topic, Given>,
    failures: Failures,
}

/// How a chore is doing. The API, the commands, the metrics and the notifications all show this.
#[derive(Default)]
pub struct Condition {
    /// The first few, with those that are stopped ahead of the oldest others.
    pub failing: Vec<Failure>,
    pub failing_count: usize,
    pub notices: Vec<Notice>,
    pub pause: Option<Pause>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Health {
    #[default]
    Ok,
    Failing,
}

impl Condition {
    pub fn health(&self) -> Health {
        if self.failing_count == 0 { Health::Ok } else { Health::Failing }
    }
}

/// A notice on one topic.
struct Given {
    text: String,
    since: Timestamp,
    /// How often it was given since it last lapsed.
    count: u64,
    renewed: Instant,
}

impl StatusRegistry {
    pub fn health(&self, chore: &ChoreName, trigger: &str) -> TriggerHealth {
        let all = self.0.lock();
        let Some(status) = all.get(chore) else { return TriggerHealth::default() };
        let Some(caches) = status.watches.get(trigger).cloned() else {
            return status.webhooks.get(trigger).cloned().unwrap_or_default();
        };
        // A cache's listeners give notices while it is locked, so the two locks must never be taken in this order.
        drop(all);
        let each = caches.iter().map(|cache| cache.health());
        each.reduce(|own, child| TriggerHealth {
            waiting: own.waiting.or(child.waiting),
            waiting_since: own.waiting_since.or(child.waiting_since),
            ..own
        })
        .unwrap_or_default()
    }

    pub fn set_webhook(&self, chore: &ChoreName, trigger: &str, health: TriggerHealth) {
        self.0.lock().entry(chore.clone()).or_default().webhooks.insert(trigger.into(), health);
    }

    pub fn set_watches(&self, chore: &ChoreName, watches: Vec<(String, Vec<Arc<Cache>>)>) {
        self.0.lock().entry(chore.clone()).or_default().watches = watches.into_iter().collect();
    }

    /// Gives or renews a notice, and logs it if it is new. `text` is told how often it has been given.
    pub fn notify(&self, chore: &ChoreName, topic: Topic, text: impl FnOnce(u64) -> String) {
        let mut all = self.0.lock();
        let notices = &mut all.entry(chore.clone()).or_default().notices;
        let (count, since) = match notices.get(&topic) {
            Some(notice) if notice.renewed.elapsed() < topic.lifetime() => (notice.count + 1, notice.since),
            _ => (1, Timestamp::now()),
        };
        let text = text(count);
        notices.insert(topic, Given { text: text.clone(), since, count, renewed: Instant::now() });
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

    /// Takes note of how a run has ended. `behaviour` is that of its chore.
    pub fn observe(&self, run: &RunRecord, behaviour: &str, had_body: bool) {
        self.0.lock().entry(run.chore.clone()).or_default().failures.observe(run, behaviour, had_body);
    }

    /// For an object that the trigger owes nothing more, though its last run may have failed.
    pub fn forget_object(&self, chore: &ChoreName, trigger: &str, namespace: Option<&str>, name: &str) {
        if let Some(status) = self.0.lock().get_mut(chore) {
            status.failures.forget_object(trigger, namespace, name);
        }
    }

    /// For a trigger that has stopped here.
    pub fn forget_trigger(&self, chore: &ChoreName, trigger: &str) {
        if let Some(status) = self.0.lock().get_mut(chore) {
            status.failures.forget_trigger(trigger);
        }
    }

    /// `behaviour` is that of `spec`.
    pub fn condition(&self, spec: &ChoreSpec, behaviour: &str, load: Load) -> Condition {
        let all = self.0.lock();
        let Some(status) = all.get(&spec.name) else { return Condition::default() };
        let mut failing: Vec<&Failure> = status.failures.current(spec, behaviour).collect();
        failing.sort_unstable_by_key(|failure| (!failure.stopped, failure.since));
        let mut notices = Vec::from_iter(stopped(&failing));
        let current = status.notices.iter().filter(|(topic, notice)| notice.renewed.elapsed() < topic.lifetime());
        notices.extend(current.map(|(topic, given)| Notice {
            impairment: topic.impairment(),
            since: Some(given.since),
            message: given.text.clone(),
        }));
        let failing_since = failing.iter().map(|failure| failure.since).min();
        let (failing_count, failing) = (failing.len(), failing.into_iter().take(LISTED_FAILURES).cloned().collect());
        let caches: Vec<Arc<Cache>> = status.watches.values().flatten().cloned().collect();
        drop(all);

        notices.extend(queued(load, failing_since));
        notices.extend(caches.iter().filter_map(|cache| {
            let message = format!("its cache of {} is stale: {}", cache.scope.resource, cache.staleness()?);
            Some(Notice { impairment: Some(Impairment::Stale), since: cache.health().waiting_since, message })
        }));
        Condition { failing, failing_count, notices, pause: None }
    }

    /// Forgets the chores that `exists` rejects.
    pub fn retain(&self, exists: impl Fn(&ChoreName) -> bool) {
        self.0.lock().retain(|chore, _| exists(chore));
    }
}
