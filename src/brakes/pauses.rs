//! Which chores are paused. One ConfigMap holds that, and every replica and `kubechore run` follow it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Map, Value, json};
use tokio::sync::watch;

use crate::chore::brakes::Pause;
use crate::chore::{ChoreName, WatchScope, party_of};
use crate::clock::Clock;
use crate::cluster::watch::{Subscription, WatchEvent};
use crate::cluster::{Cluster, PatchKind, Request};
use crate::fault::Cause;
use crate::fault::{ErrorKind, Fault};
use crate::kubernetes::decode;
use crate::kubernetes::resource::ResourceName;

pub const NAME: &str = "kubechore-pauses";
const FORMAT_KEY: &str = "format";
const FORMAT: &str = "1";
const MOST_OF_A_TENANT: usize = 200;
const RETRY: Duration = Duration::from_secs(1);
/// A pause can end by the clock, of which nothing gives notice.
const LOOK_AGAIN: Duration = Duration::from_millis(250);

/// What a pause is on. A budget's has its own place, so that no pause with an end can replace it.
#[derive(Debug, Clone)]
pub enum Subject {
    All,
    Chore(ChoreName),
    Budget(ChoreName),
}

impl Subject {
    fn key(&self) -> String {
        match self {
            Self::All => "all".into(),
            Self::Chore(chore) => format!("chore.{chore}"),
            Self::Budget(chore) => format!("budget.{chore}"),
        }
    }
}

#[derive(Default)]
struct Known {
    version: u128,
    stored: BTreeMap<String, Pause>,
    /// These hold here at once, while the write that stores them is under way or failing.
    unstored: BTreeMap<String, Pause>,
}

#[derive(Clone)]
pub struct Pauses(Arc<Shared>);

struct Shared {
    cluster: Cluster,
    namespace: String,
    clock: Clock,
    known: watch::Sender<Known>,
    /// Keeps a retry from storing a pause again that is just being lifted.
    writing: tokio::sync::Mutex<()>,
}

impl Pauses {
    pub fn new(cluster: Cluster, namespace: &str, clock: Clock) -> Self {
        let (known, writing) = Default::default();
        Self(Arc::new(Shared { cluster, namespace: namespace.into(), clock, known, writing }))
    }

    /// The pause that holds the chore. Of several, it is the one that names the chore and lasts longest.
    pub fn of(&self, chore: &ChoreName) -> Option<Pause> {
        {
            let known = self.0.known.borrow();
            if known.stored.is_empty() && known.unstored.is_empty() {
                return None;
            }
        }
        [Subject::Budget(chore.clone()), Subject::Chore(chore.clone()), Subject::All]
            .iter()
            .find_map(|subject| self.on(subject))
    }

    pub fn on(&self, subject: &Subject) -> Option<Pause> {
        let (known, key) = (self.0.known.borrow(), subject.key());
        let pause = known.unstored.get(&key).or(known.stored.get(&key))?;
        let pause = Pause { all: matches!(subject, Subject::All), ..pause.clone() };
        pause.until.is_none_or(|until| self.0.clock.now() < until).then_some(pause)
    }

    pub fn holds(&self, subject: &Subject) -> bool {
        self.on(subject).is_some()
    }

    /// Whether the chore has a pause that outlasts the one on all chores.
    pub fn is_own(&self, chore: &ChoreName) -> bool {
        self.holds(&Subject::Chore(chore.clone())) || self.holds(&Subject::Budget(chore.clone()))
    }

    /// The chores that have a pause of their own.
    pub fn chores(&self) -> Vec<ChoreName> {
        let keys: Vec<String> = {
            let known = self.0.known.borrow();
            known.stored.keys().chain(known.unstored.keys()).cloned().collect()
        };
        let mut chores: Vec<ChoreName> = keys.iter().filter_map(|key| key.split_once('.')?.1.parse().ok()).collect();
        chores.retain(|chore| self.of(chore).is_some_and(|pause| !pause.all));
        chores.sort();
        chores.dedup();
        chores
    }

    /// Waits until `check`, which asks about pauses, gives something.
    pub async fn until<T>(&self, mut check: impl FnMut() -> Option<T>) -> T {
        let mut changes = self.0.known.subscribe();
        loop {
            let now = self.0.clock.now();
            if let Some(found) = check() {
                return found;
            }
            let may_end = changes.borrow().stored.values().any(|pause| pause.until > Some(now));
            let patience = if may_end { LOOK_AGAIN } else { Duration::from_secs(60) };
            let _ = tokio::time::timeout(patience, changes.changed()).await;
        }
    }

    pub async fn resumed(&self, chore: &ChoreName) {
        self.until(|| self.of(chore).is_none().then_some(())).await;
    }

    /// The pause holds in this process at once. If it can't be stored, that is tried again until it is.
    pub async fn set(&self, subject: &Subject, pause: Pause) -> Result<(), Fault> {
        self.check_room(subject)?;
        self.0.known.send_modify(|known| _ = known.unstored.insert(subject.key(), pause));
        let (this, (sender, first_attempt)) = (self.clone(), tokio::sync::oneshot::channel());
        // In a task of its own, it is stored even if the caller gives up.
        tokio::spawn(async move {
            let mut outcome = this.store_unstored().await;
            let _ = sender.send(outcome.clone());
            while outcome.is_err() {
                tokio::time::sleep(RETRY).await;
                outcome = this.store_unstored().await;
            }
        });
        first_attempt.await.unwrap_or_else(|_| Err(Fault::unavailable("the daemon is stopping")))
    }

    /// A pause outlives its chore, so a tenant that kept renaming one could fill the ConfigMap that all share.
    fn check_room(&self, subject: &Subject) -> Result<(), Fault> {
        let (Subject::Chore(chore) | Subject::Budget(chore)) = subject else { return Ok(()) };
        let is_sibling = |key: &&String| key.split_once('.').is_some_and(|(_, other)| party_of(other) == chore.party());
        let known = self.0.known.borrow();
        if known.stored.keys().chain(known.unstored.keys()).filter(is_sibling).count() >= MOST_OF_A_TENANT {
            return Err(Fault::invalid(format!(
                "a tenant can have {MOST_OF_A_TENANT} pauses: resume its removed chores"
            ))
            .because(Cause::TooLarge));
        }
        Ok(())
    }

    async fn store_unstored(&self) -> Result<(), Fault> {
        let _turn = self.0.writing.lock().await;
        let unstored = self.0.known.borrow().unstored.clone();
        if !unstored.is_empty() {
            self.write(unstored.iter().map(|(key, pause)| (key.clone(), json!(pause).to_string().into())).collect())
                .await?;
            self.0.known.send_modify(|known| known.unstored.retain(|key, pause| unstored.get(key) != Some(pause)));
        }
        Ok(())
    }

    pub(super) async fn lift(&self, subjects: &[Subject]) -> Result<(), Fault> {
        let _turn = self.0.writing.lock().await;
        let removals: Map<String, Value> = subjects.iter().map(|subject| (subject.key(), Value::Null)).collect();
        let is_stored = self.0.known.borrow().stored.keys().any(|key| removals.contains_key(key));
        match self.write(removals.clone()).await {
            // A daemon that may store no pause can still end one that it holds alone.
            Err(fault) if is_stored || fault.kind != ErrorKind::Forbidden => return Err(fault),
            _ => self.0.known.send_modify(|known| known.unstored.retain(|key, _| !removals.contains_key(key))),
        }
        Ok(())
    }

    async fn write(&self, mut data: Map<String, Value>) -> Result<(), Fault> {
        let cluster = &self.0.cluster;
        let patch = Request::patch(self.path(), PatchKind::Merge, &json!({"data": data}));
        let written = match cluster.send_optional(patch.clone()).await? {
            Some(written) => written,
            None if data.values().all(Value::is_null) => {
                self.forget_stored();
                return Ok(());
            }
            None => {
                data.insert(FORMAT_KEY.into(), FORMAT.into());
                let metadata = json!({"name": NAME, "labels": {"app.kubernetes.io/managed-by": "kubechore"}});
                let object = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data});
                match cluster.send(Request::create(self.collection(), &object)).await {
                    Err(fault) if fault.kind == ErrorKind::AlreadyExists => cluster.send(patch).await?,
                    created => created?,
                }
            }
        };
        self.take_in(&written, false);
        Ok(())
    }

    /// Reads what is stored now.
    pub async fn load(&self) -> Result<(), Fault> {
        match self.0.cluster.send_optional(Request::get(self.path())).await? {
            Some(json) => self.take_in(&json, false),
            None => self.forget_stored(),
        }
        Ok(())
    }

    /// Waits until the pauses are known, and takes in each change for as long as the subscription is held.
    ///
    /// An account that may not read them goes on without, as it has no other state either.
    pub async fn follow(&self) -> Subscription {
        for attempt in 0.. {
            match self.load().await {
                Ok(()) => break,
                Err(fault) if fault.code == Some(403) => {
                    tracing::warn!("a pause that is stored in the cluster is not seen: {fault}");
                    break;
                }
                Err(fault) if attempt == 0 => tracing::warn!("nothing runs until the pauses can be read: {fault}"),
                Err(_) => {}
            }
            tokio::time::sleep(RETRY).await;
        }
        let mut subscription = self.0.cluster.subscribe(WatchScope {
            field_selector: format!("metadata.name={NAME}"),
            ..WatchScope::new("", ResourceName::new("configmaps", ""), Some(&self.0.namespace))
        });
        let this = self.clone();
        subscription.listen(Box::new(move |event, observed| match event {
            WatchEvent::Added { object, initial } => this.take_in(&object.json, observed.relisted && !initial),
            WatchEvent::Modified { object, .. } => this.take_in(&object.json, observed.relisted),
            WatchEvent::Gone(_) => this.forget_stored(),
            WatchEvent::Synced => {}
        }));
        subscription
    }

    /// The answer to a write can overtake the watch, so an older version is ignored. Only after a restore of etcd,
    /// which a relist follows, is a lower one the truth.
    fn take_in(&self, json: &[u8], is_relisted: bool) {
        let Ok(object) = decode::<Value>(json) else { return };
        let version = object["metadata"]["resourceVersion"].as_str().and_then(|version| version.parse().ok());
        self.0.known.send_modify(|known| {
            if is_relisted || version.is_none_or(|version| version >= known.version) {
                (known.version, known.stored) = (version.unwrap_or(0), parse(&object["data"]));
            }
        });
    }

    fn forget_stored(&self) {
        self.0.known.send_modify(|known| (known.version, known.stored) = Default::default());
    }

    fn collection(&self) -> String {
        format!("/api/v1/namespaces/{}/configmaps", self.0.namespace)
    }

    fn path(&self) -> String {
        format!("{}/{NAME}", self.collection())
    }
}

/// Whatever stands under a chore's key pauses it: text that isn't a pause is taken for its reason.
fn parse(data: &Value) -> BTreeMap<String, Pause> {
    let entries = data.as_object().into_iter().flatten().filter(|(key, _)| *key != FORMAT_KEY);
    let pause = |text: &str| {
        serde_json::from_str(text).unwrap_or_else(|_| Pause {
            by: format!("an edit of the ConfigMap {NAME}"),
            reason: text.chars().take(200).collect(),
            since: jiff::Timestamp::UNIX_EPOCH,
            until: None,
            all: false,
        })
    };
    entries.map(|(key, text)| (key.clone(), pause(text.as_str().unwrap_or_default()))).collect()
}
