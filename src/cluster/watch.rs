//! Watches that are shared by all who ask for the same scope.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio::task::AbortHandle;

use super::Cluster;
use crate::chore::WatchScope;
use crate::kubernetes::Object;
use crate::run::event::Observed;

mod cache;
mod stream;

pub use cache::Cache;

/// How long the server keeps one watch request open. A connection that stays silent for longer is dead.
pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Debug, Clone)]
pub enum WatchEvent {
    Added {
        object: Arc<Object>,
        /// It was there when the subscription began.
        initial: bool,
    },
    Modified {
        object: Arc<Object>,
        old: Arc<Object>,
    },
    /// Deleted, or no longer matched by the selectors: the server reports both alike.
    Gone(Arc<Object>),
    /// Every initial object has been reported.
    Synced,
}

#[derive(Default)]
pub(super) struct Watches {
    running: Mutex<HashMap<WatchScope, Weak<Running>>>,
    timeout: Mutex<Option<Duration>>,
}

/// Ends the watch when its last subscriber is dropped.
struct Running {
    cache: Arc<Cache>,
    task: AbortHandle,
}

impl Drop for Running {
    fn drop(&mut self) {
        self.task.abort();
        self.cache.set_problem(Some("the watch has ended".into()));
    }
}

/// A subscriber that stops calling `next` pauses the watch. No event is dropped.
pub struct Subscription {
    running: Arc<Running>,
    backlog: VecDeque<WatchEvent>,
    events: mpsc::Receiver<(WatchEvent, Observed)>,
    observed: Observed,
}

impl Subscription {
    /// Safe to cancel.
    pub async fn next(&mut self) -> WatchEvent {
        if let Some(event) = self.backlog.pop_front() {
            return event;
        }
        self.backlog.shrink_to_fit();
        match self.events.recv().await {
            Some((event, observed)) => {
                self.observed = observed;
                event
            }
            None => std::future::pending().await,
        }
    }

    /// Of the event that `next` returned last.
    pub fn observed(&self) -> Observed {
        self.observed
    }

    pub fn cache(&self) -> &Arc<Cache> {
        &self.running.cache
    }
}

impl Cluster {
    /// Starts with an `Added` for each object that exists, then `Synced`. It outlives any error.
    pub fn subscribe(&self, scope: WatchScope) -> Subscription {
        let mut all = self.0.watches.running.lock();
        all.retain(|_, running| running.strong_count() > 0);
        let shared = all.get(&scope).and_then(Weak::upgrade);
        let cache =
            shared.as_ref().map_or_else(|| Arc::new(Cache::new(scope.clone())), |running| running.cache.clone());
        let (backlog, events) = cache.join();
        let running = shared.unwrap_or_else(|| {
            let timeout = self.0.watches.timeout.lock().unwrap_or(DEFAULT_TIMEOUT);
            let task = tokio::spawn(stream::maintain(self.clone(), cache.clone(), timeout)).abort_handle();
            Arc::new(Running { cache, task })
        });
        all.insert(scope, Arc::downgrade(&running));
        Subscription { running, backlog, events, observed: Observed::now(true) }
    }

    /// Replaces `DEFAULT_TIMEOUT` for the watches that start from now on.
    pub fn set_watch_timeout(&self, timeout: Duration) {
        *self.0.watches.timeout.lock() = Some(timeout);
    }
}
