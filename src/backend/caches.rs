//! Which of a chore's watches can answer a read.

use std::sync::Arc;

use crate::chore::{Reach, WatchScope};
use crate::cluster::watch::Cache;
use crate::effect::Target;
use crate::kubernetes::Object;

pub struct Caches {
    /// It has the scope of every watch in the chore's file, whether or not that runs here.
    reach: Arc<Reach>,
    running: Vec<Arc<Cache>>,
}

impl Caches {
    pub fn new(reach: Arc<Reach>, running: Vec<Arc<Cache>>) -> Self {
        Self { reach, running }
    }

    /// The watch that a `.cached()` handle stands for, among those with `index`. Of several, the fullest wins.
    pub fn scope_of(&self, target: &Target, index: Option<&str>) -> Option<&WatchScope> {
        if !target.cached || target.subresource().is_some() {
            return None;
        }
        let covering = self.reach.scopes.iter().filter(|scope| covers(scope, target));
        let indexed = covering.filter(|scope| index.is_none_or(|name| scope.index(name).is_some()));
        indexed.min_by_key(|scope| {
            (scope.has_selector(), scope.is_partial(), scope.metadata_only, !scope.is_of_children())
        })
    }

    /// A watch's cache, if it is current and holds enough of each object.
    pub fn cache_of(&self, scope: &WatchScope, metadata_will_do: bool) -> Option<&Arc<Cache>> {
        if scope.metadata_only && !metadata_will_do {
            return None;
        }
        self.running.iter().find(|cache| cache.scope == *scope && cache.is_current())
    }

    /// The whole object as any watch last saw it, whether or not the handle is `.cached()`.
    pub fn last_seen(&self, target: &Target, name: &str) -> Option<Arc<Object>> {
        let mut whole = self.running.iter().filter(|cache| covers(&cache.scope, target) && !cache.scope.is_partial());
        whole.find_map(|cache| cache.get(target.namespace(), name))
    }

    /// The echo of a chore's own write runs nothing, so a run that read a child as it was before would stay wrong.
    pub fn expect(&self, target: &Target, version: &str) {
        let of_children = self.running.iter().filter(|cache| cache.scope.is_of_children());
        of_children.filter(|cache| spans(&cache.scope, target)).for_each(|cache| cache.progress.expect(version));
    }
}

fn covers(scope: &WatchScope, target: &Target) -> bool {
    spans(scope, target) && scope.resource.version == target.resource.version
}

fn spans(scope: &WatchScope, target: &Target) -> bool {
    scope.cluster == target.cluster
        && scope.resource.same_objects(&target.resource)
        && (scope.namespace.is_none() || scope.namespace == target.namespace)
}
