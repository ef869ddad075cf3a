//! Puts the events of one watch trigger into the queue, along with its resyncs and requeues.
//!
//! | File | Its job |
//! |---|---|
//! | `pending`, `merge` | What is owed for an object, and how a later event changes that |
//! | `decide` | The next step for an entry whose turn has come |
//! | `driver` | Carries steps out |
//! | `delivery` | An entry in the daemon's queue |
//! | `stopped` | An entry whose run ended at a limit |
//! | `children` | Turns the change of a child into an entry for its owner |
//! | `enqueued` | The objects that a script has queued |

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use self::allowance::Share;
use self::children::Children;
use self::delivery::{Delivery, Past};
use self::enqueued::Chains;
use self::stopped::Stopped;
use super::LiveTrigger;
use crate::backend::provenance::Provenance;
use crate::chore::{ChoreName, EventType, WatchTrigger};
use crate::cluster::Clusters;
use crate::cluster::watch::{Cache, Subscription, WatchEvent};
use crate::dispatch::{Dispatcher, Timers, Workers};
use crate::guard::OwnObjects;
use crate::kubernetes::Object;
use crate::meter::Meter;

use crate::run::event::Observed;
use crate::status::Topic;

mod allowance;
mod children;
mod decide;
mod delivery;
mod driver;
mod enqueued;
mod merge;
mod pending;
mod stopped;
mod strays;
#[cfg(test)]
mod tests;

pub use allowance::{Allowance, SNAPSHOTS};
pub use decide::Outcome;
pub use driver::{Driver, Prepared, Run};
pub use pending::{Entry, Pending, Reason, Rules};
pub(super) use strays::release_abandoned;

const LOOK_AGAIN: Duration = Duration::from_secs(5);

/// Starts watch triggers.
#[derive(Clone)]
pub struct Watches {
    clusters: Clusters,
    provenance: Arc<Provenance>,
    own: Arc<OwnObjects>,
    workers: Workers<Delivery>,
}

/// One running trigger. Its entries in the queue share it.
pub struct Source {
    trigger: Arc<LiveTrigger>,
    driver: Driver,
    cache: Arc<Cache>,
    children: Children,
    own: Arc<OwnObjects>,
    allowance: Arc<Allowance>,
    timers: Timers<Timer>,
    stopped: Stopped,
    chains: Chains,
    /// Paces the events of objects that multiply.
    multiplying: Mutex<Meter>,
    workers: Workers<Delivery>,
    runtime: tokio::runtime::Handle,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Name {
    namespace: Option<Box<str>>,
    name: Box<str>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Timer {
    Resync,
    Requeue(Name),
    Enqueue(Name),
}

impl Watches {
    pub fn new(dispatcher: &Dispatcher, clusters: Clusters, provenance: Arc<Provenance>, own: Arc<OwnObjects>) -> Self {
        Self { clusters, provenance, own, workers: dispatcher.open_watch_pool() }
    }

    /// Subscribes at once, so that a watch which an edited trigger keeps is never without a subscriber.
    pub(super) fn start(
        &self,
        trigger: Arc<LiveTrigger>,
        watch: WatchTrigger,
        allowance: Arc<Allowance>,
    ) -> Option<Arc<Source>> {
        let cluster = self.clusters.of_chore(&trigger.chore.read().spec).get(&watch.scope.cluster).ok()?.clone();
        let mut subscription = cluster.subscribe(watch.scope.clone());
        let (children, following) = Children::subscribe(&cluster, &watch);
        let driver = Driver {
            trigger: trigger.name.clone(),
            rules: Rules::new(&trigger.chore_name, watch),
            cluster,
            provenance: self.provenance.clone(),
            fence: trigger.fence.clone(),
            dry_run: trigger.dry_run,
        };
        let source = Arc::new(Source {
            trigger,
            driver,
            cache: subscription.cache().clone(),
            children,
            own: self.own.clone(),
            allowance,
            timers: Timers::new(),
            stopped: Stopped::default(),
            chains: Chains::default(),
            multiplying: Mutex::default(),
            workers: self.workers.clone(),
            runtime: tokio::runtime::Handle::current(),
        });
        let listening = source.clone();
        subscription.listen(Box::new(move |event, observed| listening.take(event, observed)));
        tokio::spawn(source.trigger.stopped.clone().run_until_cancelled_owned(source.clone().keep_time(subscription)));
        tokio::spawn(source.trigger.stopped.clone().run_until_cancelled_owned(following.queue_owners(source.clone())));
        Some(source)
    }

    /// Ends the pauses of a chore's failed entries.
    pub(super) fn retry_now(&self, chore: &ChoreName) {
        self.workers.resume_all(chore);
    }
}

impl Source {
    /// Its own, and then those of its children.
    pub(super) fn caches(&self) -> Vec<Arc<Cache>> {
        [&self.cache].into_iter().chain(&self.children.caches).cloned().collect()
    }

    /// Holds the subscription for as long as the trigger runs.
    async fn keep_time(self: Arc<Self>, _subscription: Subscription) {
        self.cache.synced().await;
        tokio::spawn(self.trigger.stopped.clone().run_until_cancelled_owned(strays::find(self.clone())));
        self.set_resync();
        loop {
            match self.timers.next().await {
                timer if self.may_have_lost_its_right() => self.timers.set(timer, LOOK_AGAIN),
                Timer::Requeue(name) => self.resync(&name),
                Timer::Enqueue(name) => self.queue_enqueued(&name),
                Timer::Resync => {
                    for object in self.cache.list(None) {
                        self.resync(&Name::of(&object));
                        tokio::task::coop::consume_budget().await;
                    }
                    self.set_resync();
                }
            }
        }
    }

    /// A chore with an account of its own is given nothing more from a cache that it can no longer fill.
    fn may_have_lost_its_right(&self) -> bool {
        self.trigger.chore.read().spec.account.is_some() && self.cache.has_problem()
    }

    fn set_resync(&self) {
        if let Some(every) = self.driver.rules.watch.resync {
            self.timers.set(Timer::Resync, every);
        }
    }

    fn resync(self: &Arc<Self>, name: &Name) {
        self.cache.with(name.namespace(), &name.name, |object| {
            if let Some(object) = object {
                self.queue_change(Reason::Resync, object, Observed::now(false));
            }
        });
    }

    fn take(self: &Arc<Self>, event: WatchEvent, observed: Observed) {
        let rules = &self.driver.rules;
        match event {
            _ if self.trigger.stopped.is_cancelled() => {}
            // A child may have changed while nobody was watching, and no `added` run would find that.
            WatchEvent::Added { object, initial: true }
                if !rules.watch.owns.is_empty() && !rules.listens_for(EventType::Added) =>
            {
                self.queue_change(Reason::Child(Arc::default()), &object, observed)
            }
            WatchEvent::Added { object, initial } => self.queue_change(Reason::Added { initial }, &object, observed),
            WatchEvent::Modified { object, old } => self.queue_change(Reason::Modified { old }, &object, observed),
            WatchEvent::Gone(object) => self.queue_gone(object, observed),
            WatchEvent::Synced => {}
        }
    }

    fn queue_change(self: &Arc<Self>, reason: Reason, object: &Arc<Object>, observed: Observed) {
        if !self.is_hidden(object) {
            self.queue(Name::of(object), Entry::new(self.driver.rules.change(reason, object), observed), None);
        }
    }

    /// A delete is never dropped. If there is no room for its object, it keeps only the metadata.
    fn queue_gone(self: &Arc<Self>, mut object: Arc<Object>, mut observed: Observed) {
        if self.is_hidden(&object) {
            return;
        }
        let name = Name::of(&object);
        self.timers.cancel(&Timer::Requeue(name.clone()));
        let share = self.allowance.take(&object);
        if share.is_none() {
            object = Arc::new(object.trimmed());
            observed.relisted = true;
            if self.driver.rules.listens_for_gone() {
                self.notify(Topic::TrimmedDeletes, |count| {
                    format!(
                        "{count} deletes kept only their object's metadata, because over {SNAPSHOTS} events were \
                         waiting; make the script faster, or mend what it fails on"
                    )
                });
            }
        }
        self.queue(name, Entry::new(Pending::Gone { object }, observed), share);
    }

    fn queue(self: &Arc<Self>, name: Name, entry: Entry, share: Option<Share>) {
        if self.passes_stop(&name, &entry) {
            self.push(name, entry, share, None);
        }
    }

    fn push(self: &Arc<Self>, name: Name, entry: Entry, share: Option<Share>, past: Option<Box<Past>>) {
        let Rules { chore, watch, .. } = &self.driver.rules;
        // The trigger is no part of the key: a chore's runs for one object are serial, whichever watch saw it.
        let key = watch.scope.resource.object_key(&watch.scope.cluster, name.namespace(), &name.name);
        self.workers.push(chore.as_str(), key.into(), Delivery { source: self.clone(), name, entry, share, past });
    }

    /// The object as the cache has it now.
    fn present(&self, name: &Name) -> Option<Arc<Object>> {
        self.cache.get(name.namespace(), &name.name).filter(|object| !self.is_hidden(object))
    }

    fn is_hidden(&self, object: &Object) -> bool {
        self.own.contains(&self.driver.rules.watch.scope.resource, object)
    }

    fn notify(&self, topic: Topic, text: impl FnOnce(u64) -> String) {
        self.trigger.status.notify(&self.driver.rules.chore, topic, text);
    }

    fn forget_failure(&self, name: &Name) {
        self.trigger.status.forget_object(&self.driver.rules.chore, &self.trigger.name, name.namespace(), &name.name);
    }
}

impl Name {
    fn of(object: &Object) -> Self {
        Self { namespace: object.namespace.clone(), name: object.name.clone() }
    }

    fn namespace(&self) -> Option<&str> {
        self.namespace.as_deref()
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.namespace {
            Some(namespace) => write!(f, "{namespace}/{}", self.name),
            None => f.write_str(&self.name),
        }
    }
}
