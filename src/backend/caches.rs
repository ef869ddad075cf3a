//! Which of a chore's watches can answer a read.

use std::sync::Arc;

use crate::chore::{ChoreSpec, WatchScope};
use crate::cluster::watch::Cache;
use crate::effect::Target;
use crate::kubernetes::Object;

pub struct Caches {
    /// Of every watch in the chore's file, whether or not it runs here.
    scopes: Vec<WatchScope>,
    running: Vec<Arc<Cache>>,
}

impl Caches {
    pub fn new(spec: &ChoreSpec, running: Vec<Arc<Cache>>) -> Self {
        Self { scopes: spec.watches().map(|watch| watch.scope.clone()).collect(), running }
    }

    /// The watch that a `.cached()` handle stands for. Of several, one without selectors wins.
    pub fn scope_of(&self, target: &Target) -> Option<&WatchScope> {
        if !target.cached || target.subresource().is_some() {
            return None;
        }
        let covering = self.scopes.iter().filter(|scope| covers(scope, target));
        covering.min_by_key(|scope| (scope.has_selector(), scope.metadata_only))
    }

    /// That watch's cache, if it is current and holds enough of each object.
    pub fn cache_of(&self, target: &Target, metadata_will_do: bool) -> Option<&Arc<Cache>> {
        let scope = self.scope_of(target)?;
        if scope.metadata_only && !metadata_will_do {
            return None;
        }
        self.running.iter().find(|cache| cache.scope == *scope && cache.is_current())
    }

    /// The whole object as any watch last saw it, whether or not the handle is `.cached()`.
    pub fn last_seen(&self, target: &Target, name: &str) -> Option<Arc<Object>> {
        let mut whole = self.running.iter().filter(|cache| covers(&cache.scope, target) && !cache.scope.metadata_only);
        whole.find_map(|cache| cache.get(target.namespace(), name))
    }
}

fn covers(scope: &WatchScope, target: &Target) -> bool {
    scope.cluster == target.cluster
        && scope.resource.same_objects(&target.resource)
        && scope.resource.version == target.resource.version
        && (scope.namespace.is_none() || scope.namespace == target.namespace)
}
