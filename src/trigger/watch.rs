//! Moves the events of one watch trigger into the queue, along with its resyncs and requeues.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc;
use tokio::time::Instant;

use super::Armed;
use super::delivery::{Delivery, Kind};
use crate::chore::{WatchTrigger, finalizer_name};
use crate::cluster::watch::{Cache, Subscription, WatchEvent};
use crate::cluster::{Cluster, ListOptions};
use crate::dispatch::Workers;
use crate::duration::backoff;
use crate::fault::Fault;
use crate::kubernetes::Object;
use crate::run::event::Observed;

/// What the deliveries of one trigger share.
pub(super) struct Source {
    pub armed: Arc<Armed>,
    pub watch: WatchTrigger,
    pub cluster: Cluster,
    /// `None` if the trigger has none.
    pub finalizer: Option<String>,
    pub requeues: mpsc::UnboundedSender<(Arc<Object>, Duration)>,
}

/// A namespace and a name.
type Name = (Option<Box<str>>, Box<str>);

struct Pump {
    source: Arc<Source>,
    workers: Workers<Delivery>,
    cache: Arc<Cache>,
    requeue_times: HashMap<Name, Instant>,
    requeues: BTreeSet<(Instant, Name)>,
}

/// Subscribes at once, so that a watch which an edited trigger keeps is never without a subscriber.
pub(super) fn start(armed: Arc<Armed>, watch: WatchTrigger, workers: Workers<Delivery>) -> Option<Arc<Cache>> {
    let cluster = armed.dispatcher.runner().services().clusters.get(&watch.scope.cluster).ok()?.clone();
    let subscription = cluster.subscribe(watch.scope.clone());
    let cache = subscription.cache().clone();
    let (requeues, requeued) = mpsc::unbounded_channel();
    let (disarmed, finalizer) = (armed.disarmed.clone(), watch.finalizer.then(|| finalizer_name(&armed.chore_name)));
    let source = Arc::new(Source { armed, watch, cluster, finalizer, requeues });
    let pump = Pump { source, workers, cache: cache.clone(), requeue_times: HashMap::new(), requeues: BTreeSet::new() };
    tokio::spawn(disarmed.run_until_cancelled_owned(pump.run(subscription, requeued)));
    Some(cache)
}

impl Pump {
    async fn run(
        mut self,
        mut subscription: Subscription,
        mut requeued: mpsc::UnboundedReceiver<(Arc<Object>, Duration)>,
    ) {
        let mut next_resync = None;
        loop {
            let next_requeue = self.requeues.first().map(|(due, _)| *due);
            tokio::select! {
                event = subscription.next() => {
                    if matches!(event, WatchEvent::Synced) {
                        next_resync = self.source.watch.resync.map(|every| Instant::now() + every);
                    }
                    self.take(event, subscription.observed()).await;
                }
                Some((object, after)) = requeued.recv() => self.set_requeue(&object, Some(Instant::now() + after)),
                () = until(next_requeue) => {
                    let Some((_, name)) = self.requeues.pop_first() else { continue };
                    self.requeue_times.remove(&name);
                    self.resync(name.0.as_deref(), &name.1).await;
                }
                () = until(next_resync) => {
                    for object in self.cache.list(None) {
                        self.resync(object.namespace.as_deref(), &object.name).await;
                    }
                    next_resync = self.source.watch.resync.map(|every| Instant::now() + every);
                }
            }
        }
    }

    async fn take(&mut self, event: WatchEvent, observed: Observed) {
        let (kind, object) = match event {
            WatchEvent::Added { object, initial } => (Kind::Added { initial }, object),
            WatchEvent::Modified { object, old } => (Kind::Modified { old }, object),
            WatchEvent::Gone(object) => {
                self.set_requeue(&object, None);
                (Kind::Gone, object)
            }
            WatchEvent::Synced => {
                if self.source.finalizer.is_some() && self.source.watch.scope.has_selector() {
                    let sweep = find_strays(self.source.clone(), self.cache.clone(), self.workers.clone());
                    tokio::spawn(self.source.armed.disarmed.clone().run_until_cancelled_owned(sweep));
                }
                return;
            }
        };
        enqueue(&self.workers, Delivery::new(self.source.clone(), kind, object, observed)).await;
    }

    async fn resync(&self, namespace: Option<&str>, name: &str) {
        if let Some(object) = self.cache.get(namespace, name) {
            enqueue(&self.workers, Delivery::new(self.source.clone(), Kind::Resync, object, Observed::now(false)))
                .await;
        }
    }

    fn set_requeue(&mut self, object: &Object, due: Option<Instant>) {
        let name = (object.namespace.clone(), object.name.clone());
        if let Some(earlier) = self.requeue_times.remove(&name) {
            self.requeues.remove(&(earlier, name.clone()));
        }
        if let Some(due) = due {
            self.requeue_times.insert(name.clone(), due);
            self.requeues.insert((due, name));
        }
    }
}

async fn until(time: Option<Instant>) {
    match time {
        Some(time) => tokio::time::sleep_until(time).await,
        None => std::future::pending().await,
    }
}

async fn enqueue(workers: &Workers<Delivery>, delivery: Delivery) {
    let source = delivery.source.clone();
    let (chore, scope, object) = (&source.armed.chore_name, &source.watch.scope, &delivery.object);
    if source.armed.dispatcher.runner().services().own.contains(&scope.resource, object) {
        return;
    }
    // The trigger is no part of the key: a chore's runs for one object are serial, whichever watch saw it.
    let parts = [
        scope.cluster.as_str(),
        &scope.resource.group,
        &scope.resource.plural,
        object.namespace.as_deref().unwrap_or_default(),
        &object.name,
    ];
    let key = parts.join("/").into();
    if delivery.is_idle() {
        // It can still bring a run that waits up to date.
        return workers.merge(chore, &key, delivery);
    }
    workers.room(chore).await;
    workers.push(chore, key, delivery);
}

/// Finds the objects that left the selector while no daemon was watching, and so still carry the finalizer.
async fn find_strays(source: Arc<Source>, cache: Arc<Cache>, workers: Workers<Delivery>) {
    let search = async || -> Result<Vec<Object>, Fault> {
        let api = source.cluster.resolve(&source.watch.scope.resource).await?;
        let mut strays = Vec::new();
        let keep = |object: Object| {
            let is_held = source.finalizer.as_ref().is_some_and(|finalizer| object.has_finalizer(finalizer));
            if is_held && cache.get(object.namespace.as_deref(), &object.name).is_none() {
                strays.push(object);
            }
        };
        let options = ListOptions { metadata_only: true, ..Default::default() };
        source.cluster.list_each(&api, source.watch.scope.namespace.as_deref(), &options, keep).await?;
        Ok(strays)
    };
    for failures in 0.. {
        match search().await {
            Ok(strays) => {
                for object in strays {
                    enqueue(&workers, Delivery::new(source.clone(), Kind::Gone, Arc::new(object), Observed::now(true)))
                        .await;
                }
                return;
            }
            Err(fault) => tracing::warn!(
                chore = source.armed.chore_name,
                "can't look for objects that left the selector: {fault}"
            ),
        }
        tokio::time::sleep(backoff(Duration::from_secs(1), Duration::from_secs(300), failures)).await;
    }
}
