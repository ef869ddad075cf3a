//! Watches that are shared by all who ask for the same scope.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::task::AbortHandle;

use super::Cluster;
use crate::chore::WatchScope;
use crate::fault::Fault;
use crate::kubernetes::object::Unreadable;
use crate::kubernetes::{ListOptions, Object};
use crate::run::event::Observed;

mod cache;
mod index;
mod progress;
mod room;
mod stream;

pub use cache::Cache;

/// How long the server keeps one watch request open. A connection that stays silent for longer is dead.
pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);
/// The server checks a watch's rights only as it starts, so this is how long one outlives a right that is revoked.
const ACCOUNT_TIMEOUT: Duration = Duration::from_secs(10);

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

impl WatchEvent {
    pub fn object(&self) -> Option<&Arc<Object>> {
        match self {
            Self::Added { object, .. } | Self::Modified { object, .. } | Self::Gone(object) => Some(object),
            Self::Synced => None,
        }
    }
}

/// Hears of each change while the cache is locked, so whoever then reads the cache knows that it has been told.
/// It must not wait for anything, or use that cache.
pub type Listener = Box<dyn Fn(WatchEvent, Observed) + Send>;

/// By name.
pub type Namespaces = HashMap<Box<str>, Arc<Object>>;

#[derive(Default)]
pub(super) struct Watches {
    running: Mutex<HashMap<WatchScope, Weak<Running>>>,
    timeout: Mutex<Option<Duration>>,
    listing: tokio::sync::Mutex<()>,
}

/// Ends the watch when its last subscriber is dropped.
struct Running {
    cache: Arc<Cache>,
    task: AbortHandle,
    _namespaces: Option<Subscription>,
}

impl Drop for Running {
    fn drop(&mut self) {
        self.task.abort();
        self.cache.set_problem(Some("the watch has ended".into()));
    }
}

/// Keeps a watch going, and its cache current.
pub struct Subscription {
    running: Arc<Running>,
    listener: Option<u64>,
}

impl Subscription {
    pub fn cache(&self) -> &Arc<Cache> {
        &self.running.cache
    }

    /// The listener gets an `Added` for each object that exists, then `Synced`, then each change.
    pub fn listen(&mut self, listener: Listener) {
        self.stop_listening();
        self.listener = Some(self.running.cache.add_listener(listener));
    }

    fn stop_listening(&mut self) {
        if let Some(id) = self.listener.take() {
            self.running.cache.remove_listener(id);
        }
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.stop_listening();
    }
}

impl Cluster {
    /// The watch outlives any error.
    pub fn subscribe(&self, scope: WatchScope) -> Subscription {
        let mut namespaces = scope.namespaces().map(|namespaces| self.subscribe(namespaces));
        let mut all = self.0.watches.running.lock();
        all.retain(|_, running| running.strong_count() > 0);
        let running = all.get(&scope).and_then(Weak::upgrade).unwrap_or_else(|| {
            let cache = Arc::new(Cache::new(scope.clone(), namespaces.as_ref().map(|it| it.cache().clone())));
            if let Some(namespaces) = &mut namespaces {
                namespaces.listen(follow_namespaces(cache.clone()));
            }
            let task = tokio::spawn(stream::maintain(self.clone(), cache.clone(), self.watch_timeout())).abort_handle();
            Arc::new(Running { cache, task, _namespaces: namespaces })
        });
        all.insert(scope, Arc::downgrade(&running));
        Subscription { running, listener: None }
    }

    /// Visits what a watch of `scope` would hold, as far as `namespace` and `name` are given.
    pub async fn list_watched(
        &self,
        scope: &WatchScope,
        namespace: Option<&str>,
        name: Option<&str>,
        mut visit: impl FnMut(Object),
    ) -> Result<(), Fault> {
        let (api, namespace) = (self.resolve(&scope.resource).await?, namespace.or(scope.namespace.as_deref()));
        let selected = self.selected_namespaces(scope, namespace).await?;
        let options = name.into_iter().fold(scope.list_options(), ListOptions::named);
        let mut room = self.0.terms.max_cache.map_or(usize::MAX, |most| most as usize);
        let visit_selected = |item: Result<Object, Unreadable>| {
            let object = item?;
            if selected
                .as_ref()
                .is_none_or(|selected| selected.contains_key(object.namespace.as_deref().unwrap_or_default()))
            {
                let object = scope.kept(object);
                room = room.checked_sub(room::size(&object)).ok_or_else(|| self.out_of_room())?;
                visit(object);
            }
            Ok(())
        };
        self.list_items(&api, namespace, &options, visit_selected).await.map(drop)
    }

    /// Those that the scope's `namespaceSelector` selects now, if it has one. With `only`, no other is asked for.
    pub async fn selected_namespaces(
        &self,
        scope: &WatchScope,
        only: Option<&str>,
    ) -> Result<Option<Namespaces>, Fault> {
        let Some(scope) = scope.namespaces() else { return Ok(None) };
        let (api, mut selected) = (self.resolve(&scope.resource).await?, Namespaces::new());
        let options = only.into_iter().fold(scope.list_options(), ListOptions::named);
        self.list_each(&api, None, &options, |it| _ = selected.insert(it.name.clone(), Arc::new(it))).await?;
        Ok(Some(selected))
    }

    pub(super) fn watch_timeout(&self) -> Duration {
        let usual = self.0.watches.timeout.lock().unwrap_or(DEFAULT_TIMEOUT);
        if self.0.terms.account.is_some() { usual.min(ACCOUNT_TIMEOUT) } else { usual }
    }

    /// Replaces `DEFAULT_TIMEOUT` for the watches that start from now on.
    pub fn set_watch_timeout(&self, timeout: Duration) {
        *self.0.watches.timeout.lock() = Some(timeout);
    }
}

fn follow_namespaces(cache: Arc<Cache>) -> Listener {
    Box::new(move |event, observed| match event {
        WatchEvent::Added { object, .. } => cache.select(&object.name, true, observed),
        WatchEvent::Gone(object) => cache.select(&object.name, false, observed),
        WatchEvent::Modified { .. } | WatchEvent::Synced => {}
    })
}
