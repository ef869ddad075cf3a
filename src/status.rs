//! How each chore's triggers are doing, and what else its owner should know.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use self::failures::Failures;
use crate::chore::status::{Load, TriggerHealth};
use crate::chore::{ChoreName, ChoreSpec};
use crate::cluster::watch::Cache;
use crate::duration;
use crate::run::RunRecord;

mod failures;

pub use failures::Failure;

/// From this many waiting events on, or after this long a wait, a chore counts as behind.
const LARGE_BACKLOG: usize = 1000;
const LONG_WAIT: Duration = Duration::from_secs(30);
const LISTED_FAILURES: usize = 20;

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
    failures: Failures,
}

/// How a chore is doing. The API, the commands and the metrics all show this.
#[derive(Default)]
pub struct Condition {
    /// The first few, with those that are stopped ahead of the oldest others.
    pub failing: Vec<Failure>,
    pub failing_count: usize,
    pub notices: Vec<(Option<Impairment>, String)>,
}

/// What keeps a chore from working at its usual pace.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Impairment {
    Slowed,
    Behind,
    Stopped,
    Stale,
}

impl Impairment {
    pub const ALL: [Self; 4] = [Self::Slowed, Self::Behind, Self::Stopped, Self::Stale];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Slowed => "slowed",
            Self::Behind => "behind",
            Self::Stopped => "stopped",
            Self::Stale => "stale",
        }
    }
}

/// A chore has at most one notice on each.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Topic {
    /// Its runs are slowed as part of an endless chain.
    Loop,
    StateRate,
    /// Its runs wait for the memory that all runs share.
    Memory,
    /// The clock was set back.
    Clock,
    SkippedSlots,
    /// Its reviews wait for a worker.
    Reviews,
    MergedEvents,
    TrimmedDeletes,
    GivenUp,
    /// What has to be done before or after a watch run keeps failing, such as releasing a finalizer.
    Undelivered,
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
            // Longer than the longest pause between two attempts.
            Self::Undelivered => Duration::from_secs(360),
            Self::Loop | Self::StateRate | Self::Memory | Self::SkippedSlots | Self::Reviews => {
                Duration::from_secs(120)
            }
            Self::Clock | Self::MergedEvents | Self::TrimmedDeletes | Self::GivenUp | Self::StaleFinalizer => {
                Duration::from_secs(3600)
            }
        }
    }

    fn impairment(self) -> Option<Impairment> {
        match self {
            Self::Loop | Self::StateRate | Self::Memory => Some(Impairment::Slowed),
            Self::SkippedSlots | Self::Reviews | Self::Undelivered => Some(Impairment::Behind),
            Self::Clock | Self::MergedEvents | Self::TrimmedDeletes | Self::GivenUp | Self::StaleFinalizer => None,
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

    /// Takes note of how a run has ended.
    pub fn observe(&self, run: &RunRecord) {
        self.0.lock().entry(run.chore.clone()).or_default().failures.observe(run);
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

    /// `version` is that of `spec`.
    pub fn condition(&self, spec: &ChoreSpec, version: &str, load: Load) -> Condition {
        let all = self.0.lock();
        let Some(status) = all.get(&spec.name) else { return Condition::default() };
        let mut failing: Vec<&Failure> = status.failures.current(spec, version).collect();
        failing.sort_unstable_by_key(|failure| (!failure.stopped, failure.since));
        let mut notices = Vec::from_iter(stopped(&failing));
        let current = status.notices.iter().filter(|(topic, notice)| notice.renewed.elapsed() < topic.lifetime());
        notices.extend(current.map(|(topic, notice)| (topic.impairment(), notice.text.clone())));
        let (failing_count, failing) = (failing.len(), failing.into_iter().take(LISTED_FAILURES).cloned().collect());
        let caches: Vec<Arc<Cache>> = status.watches.values().cloned().collect();
        drop(all);

        notices.extend(queued(load));
        notices.extend(caches.iter().filter_map(|cache| {
            let text = format!("its cache of {} is stale: {}", cache.scope.resource, cache.staleness()?);
            Some((Some(Impairment::Stale), text))
        }));
        Condition { failing, failing_count, notices }
    }

    /// Forgets the chores that `exists` rejects.
    pub fn retain(&self, exists: impl Fn(&ChoreName) -> bool) {
        self.0.lock().retain(|chore, _| exists(chore));
    }
}

fn stopped(failing: &[&Failure]) -> Option<(Option<Impairment>, String)> {
    let count = failing.iter().filter(|failure| failure.stopped).count();
    let first = failing.first().filter(|_| count > 0)?;
    let place = match (&first.object, count) {
        (None, _) => format!("on the trigger `{}`", first.trigger),
        (Some(object), 1) => format!("for `{}`", object.name),
        (Some(object), _) => format!("for `{}` and {} more", object.name, count - 1),
    };
    Some((Some(Impairment::Stopped), format!("a limit has stopped it {place}, with no retry: {}", first.message)))
}

fn queued(Load { waiting, longest_wait, held_retries }: Load) -> impl Iterator<Item = (Option<Impairment>, String)> {
    let behind = (waiting >= LARGE_BACKLOG || longest_wait >= LONG_WAIT).then(|| {
        let waited = duration::format(Duration::from_secs(longest_wait.as_secs()));
        (
            Some(Impairment::Behind),
            format!("it is behind: {waiting} watch events are waiting, the next one for {waited}"),
        )
    });
    let slowed = (held_retries > 0).then(|| {
        let text =
            format!("it fails so often that its retries are slowed, and {held_retries} wait; an edit runs them all");
        (Some(Impairment::Slowed), text)
    });
    behind.into_iter().chain(slowed)
}
