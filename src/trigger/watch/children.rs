//! Turns the change of a child into an entry for its owner, under the owner's own key. So the two never run at once.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::mpsc;

use super::Source;
use super::pending::{ChildChange, Reason};
use crate::chore::WatchTrigger;
use crate::cluster::Cluster;
use crate::cluster::watch::{Cache, Subscription, WatchEvent};
use crate::kubernetes::Object;
use crate::run::event::Observed;

/// How long a new trigger's runs wait for the first lists of children. A missing CRD must not hold them for good.
const PATIENCE: Duration = Duration::from_secs(5);

pub struct Children {
    pub caches: Vec<Arc<Cache>>,
    runs_begin_by: Instant,
}

/// The changes of children, on their way from one cache's lock to another's. Holding both could deadlock.
pub struct Following {
    changes: mpsc::UnboundedReceiver<(WatchEvent, Observed)>,
    _subscriptions: Vec<Subscription>,
}

impl Children {
    pub fn subscribe(cluster: &Cluster, watch: &WatchTrigger) -> (Self, Following) {
        let (runs_begin_by, (sender, changes)) = (Instant::now() + PATIENCE, mpsc::unbounded_channel());
        let mut subscriptions: Vec<_> = watch.child_scopes().map(|scope| cluster.subscribe(scope)).collect();
        for subscription in &mut subscriptions {
            let sender = sender.clone();
            subscription.listen(Box::new(move |event, observed| {
                // Every run is still to come, and will find this child as it is.
                if !matches!(event, WatchEvent::Added { initial: true, .. }) || Instant::now() >= runs_begin_by {
                    let _ = sender.send((event, observed));
                }
            }));
        }
        let caches = subscriptions.iter().map(|subscription| subscription.cache().clone()).collect();
        (Self { caches, runs_begin_by }, Following { changes, _subscriptions: subscriptions })
    }

    /// Waits until a run may begin.
    pub async fn listed(&self) {
        for cache in &self.caches {
            let _ = tokio::time::timeout_at(self.runs_begin_by.into(), cache.synced()).await;
        }
    }
}

impl Following {
    pub async fn queue_owners(mut self, source: Arc<Source>) {
        while let Some((event, observed)) = self.changes.recv().await {
            let (child, old, is_gone) = match &event {
                WatchEvent::Added { object, .. } => (object, None, false),
                WatchEvent::Modified { object, old } => (object, Some(old), false),
                WatchEvent::Gone(object) => (object, None, true),
                WatchEvent::Synced => continue,
            };
            let change = Arc::new(ChildChange {
                uid: child.uid.clone(),
                version: (!is_gone).then(|| child.resource_version.clone()),
                old_version: old.map(|old| old.resource_version.clone()),
            });
            // An edit may have taken the child from one owner, and given it to another.
            let mut owners: Vec<_> = old.into_iter().chain([child]).filter_map(|it| it.controller()).collect();
            owners.dedup_by(|a, b| a.uid == b.uid);
            for owner in owners {
                let queue = |found: Option<&Arc<Object>>| {
                    if let Some(found) = found.filter(|found| *found.uid == owner.uid) {
                        source.queue_change(Reason::Child(change.clone()), found, observed);
                    }
                };
                // The owner is in the child's namespace, or in none.
                for namespace in child.namespace.as_deref().map(Some).into_iter().chain([None]) {
                    source.cache.with(namespace, &owner.name, queue);
                }
            }
        }
    }
}
