//! What a list shows. Where something else stands in for a cache, it must show no more than the watch does.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::calls::{Calls, in_call};
use crate::chore::WatchScope;
use crate::cluster::watch::{Cache, Namespaces};
use crate::effect::{IndexEntry, List};
use crate::fault::Fault;
use crate::kubernetes::path::FieldPath;
use crate::kubernetes::{ListOptions, Object, decode};

pub struct View {
    /// The part that a server can see to.
    pub options: ListOptions,
    scope: Option<WatchScope>,
    by: Option<(FieldPath, String)>,
    selected: Selected,
}

/// The namespaces that a watch selects.
enum Selected {
    All,
    Cached(Arc<Cache>),
    Listed(Namespaces),
}

impl View {
    /// `scope` is the watch that the list stands for, and `cache` is given if that answers it.
    pub fn new(
        calls: &Calls,
        list: &List,
        scope: Option<&WatchScope>,
        cache: Option<&Arc<Cache>>,
    ) -> Result<Self, Fault> {
        let by = list.by.as_ref().map(|IndexEntry { index, value }| {
            let path = scope.and_then(|scope| scope.index(index)).map(|index| (index.path.clone(), value.clone()));
            path.ok_or_else(|| no_such_index(list, index))
        });
        let selected = match (cache, scope) {
            (Some(cache), _) => cache.namespaces.clone().map(Selected::Cached),
            (None, Some(scope)) => {
                let listing = calls.clusters.get(&scope.cluster)?.selected_namespaces(scope, list.target.namespace());
                calls.wait(listing).map_err(|fault| in_call(fault, "list namespaces"))?.map(Selected::Listed)
            }
            (None, None) => None,
        };
        Ok(Self {
            options: scope.iter().fold(list.options.clone(), |options, scope| options.within(&scope.list_options())),
            scope: scope.cloned(),
            by: by.transpose()?,
            selected: selected.unwrap_or(Selected::All),
        })
    }

    /// What the list shows of an object that fits its `options`, if anything.
    pub fn show(&self, object: Object) -> Option<Arc<Object>> {
        let is_selected =
            matches!(self.selected, Selected::All) || self.namespace(object.namespace.as_deref()?).is_some();
        let has_value =
            |(path, value): &(FieldPath, String)| decode(&object.json).is_ok_and(|it| path.texts(&it).contains(value));
        let is_shown = is_selected && self.by.as_ref().is_none_or(has_value);
        is_shown.then(|| Arc::new(self.scope.iter().fold(object, |object, scope| scope.kept(object))))
    }

    /// Empty unless the watch has a `namespaceSelector`.
    pub fn namespaces_of(&self, objects: &[Arc<Object>]) -> Vec<Arc<Object>> {
        if let Selected::All = self.selected {
            return Vec::new();
        }
        let names: BTreeSet<&str> = objects.iter().filter_map(|object| object.namespace.as_deref()).collect();
        names.into_iter().filter_map(|name| self.namespace(name)).collect()
    }

    fn namespace(&self, name: &str) -> Option<Arc<Object>> {
        match &self.selected {
            Selected::All => None,
            Selected::Cached(cache) => cache.get(None, name),
            Selected::Listed(listed) => listed.get(name).cloned(),
        }
    }
}

fn no_such_index(List { target, .. }: &List, index: &str) -> Fault {
    let place = target.namespace().map_or("all namespaces".into(), |namespace| format!("namespace `{namespace}`"));
    Fault::invalid(format!(
        "no watch of {} in {place} has an index `{index}`: add it to the watch's `index`, and give `kube` the watch's \
         namespace and its version, if it names one",
        target.resource
    ))
}
