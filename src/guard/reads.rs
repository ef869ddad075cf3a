//! Reads: from the server, the chore's watch cache, or a dry run's own plan.

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use serde_json::Value;

use super::access::{Call, own_object};
use super::held::{collection_key, key};
use super::{Guard, ListOptions, Target};
use crate::chore::permission::Verb;
use crate::chore::{EventType, WatchScope};
use crate::cluster::Request;
use crate::cluster::watch::Cache;
use crate::fault::Fault;
use crate::json;
use crate::kubernetes::Object;
use crate::kubernetes::selector::Selector;
use crate::run::event::Event;

const CACHED_PAGE_SIZE: usize = 250;

pub struct Page {
    /// May be empty though more pages follow.
    pub items: Vec<Bytes>,
    pub next: Option<Cursor>,
}

/// Where a list goes on.
#[derive(Clone)]
pub struct Cursor {
    source: Source,
    /// The plan as it was when the list began, less the objects that have come by since.
    planned: BTreeMap<String, Option<Bytes>>,
}

#[derive(Clone)]
enum Source {
    Server { token: String },
    Cache { objects: Arc<[Arc<Object>]>, offset: usize, metadata_only: bool },
}

impl Guard {
    pub fn get(&self, target: &Target, name: &str) -> Result<Option<Bytes>, Fault> {
        let call = self.authorize(target, Verb::Get, name)?;
        let key = key(target, call.namespace(), name);
        if let Some(planned) = self.run.lock().held.planned.get(&key).filter(|_| call.subresource() != Some("scale")) {
            return Ok(planned.clone());
        }
        let cached = self.cache_for(target, false).and_then(|cache| cache.get(call.namespace(), name));
        // A cache that lacks the object may only have left it out by its selectors.
        let is_certainly_absent = || self.cache_for(target, false).is_some_and(|cache| !cache.scope.has_selector());
        let object = match cached {
            Some(object) => object,
            None if is_certainly_absent() => return Ok(None),
            None => match self.send(&call, Request::get(call.path())) {
                Ok(json) => Arc::new(Object::parse(json)?),
                Err(fault) if fault.is_missing_object() => return Ok(None),
                Err(fault) => return Err(fault),
            },
        };
        if self.services.own.contains(&target.resource, &object) {
            return Err(own_object(&call.access()));
        }
        if call.subresource() != Some("scale") {
            self.note_read(&call, &object, true);
        }
        Ok(Some(object.json.clone()))
    }

    /// One page of a list. Pass `None` for the first. A page that can't be had is an error.
    pub fn list_page(&self, target: &Target, options: &ListOptions, cursor: Option<Cursor>) -> Result<Page, Fault> {
        let call = self.authorize_list(target)?;
        let Cursor { source, mut planned } = cursor.unwrap_or_else(|| self.start_list(target, options));
        // Where the server has to stand in for a cache, the list must not grow beyond what the watch selects.
        let narrowed = self.cached_scope(target).map(|scope| options.clone().within(scope));
        let for_cache = Filter::new(options)?;
        let options = narrowed.as_ref().unwrap_or(options);
        let filter = Filter::new(options)?;
        let (objects, next, strip): (Vec<Arc<Object>>, _, _) = match source {
            Source::Server { token } => {
                let page = self.wait(call.cluster.list_page(&call.api, call.namespace(), options, &token));
                let page = page.map_err(|fault| self.failed(&call, fault))?;
                (page.items.into_iter().map(Arc::new).collect(), page.next.map(|token| Source::Server { token }), false)
            }
            Source::Cache { objects, offset, metadata_only } => {
                let end = objects.len().min(offset + CACHED_PAGE_SIZE);
                let page =
                    objects[offset..end].iter().filter(|object| for_cache.matches_labels(object)).cloned().collect();
                let next = (end < objects.len()).then(|| Source::Cache { objects, offset: end, metadata_only });
                (page, next, options.metadata_only && !metadata_only)
            }
        };
        let may_write = self.may_write_to(target);
        let mut items = Vec::with_capacity(objects.len());
        for object in objects {
            let replaced = if planned.is_empty() {
                None
            } else {
                planned.remove(&key(target, object.namespace.as_deref(), &object.name))
            };
            match replaced {
                Some(plan) => items.extend(self.planned_item(target, &filter, plan)?),
                None if self.is_listable(target, &object) => {
                    self.note_read(&call, &object, may_write && !options.metadata_only);
                    items.push(if strip { bare_metadata(&object.json) } else { object.json.clone() });
                }
                None => {}
            }
        }
        if next.is_none() {
            for plan in std::mem::take(&mut planned).into_values() {
                items.extend(self.planned_item(target, &filter, plan)?);
            }
        }
        Ok(Page { items, next: next.map(|source| Cursor { source, planned }) })
    }

    pub fn count(&self, target: &Target, options: &ListOptions) -> Result<u64, Fault> {
        let options = ListOptions { metadata_only: true, ..options.clone() };
        let (mut count, mut cursor) = (0, None);
        loop {
            let page = self.list_page(target, &options, cursor)?;
            count += page.items.len() as u64;
            cursor = page.next;
            if cursor.is_none() {
                return Ok(count);
            }
        }
    }

    fn start_list(&self, target: &Target, options: &ListOptions) -> Cursor {
        let cache = self
            .cache_for(target, options.metadata_only)
            .filter(|cache| options.field_selector.is_empty() || options.field_selector == cache.scope.field_selector);
        let source = match cache {
            Some(cache) => Source::Cache {
                objects: cache.list(target.namespace.as_deref()).into(),
                offset: 0,
                metadata_only: cache.scope.metadata_only,
            },
            None => Source::Server { token: String::new() },
        };
        let prefix = collection_key(target);
        let run = self.run.lock();
        let planned = run.held.planned.range(prefix.clone()..).take_while(|(key, _)| key.starts_with(&prefix));
        Cursor { source, planned: planned.map(|(key, plan)| (key.clone(), plan.clone())).collect() }
    }

    fn planned_item(&self, target: &Target, filter: &Filter<'_>, plan: Option<Bytes>) -> Result<Option<Bytes>, Fault> {
        let Some(object) = plan.map(Object::parse).transpose()? else { return Ok(None) };
        let listed =
            filter.matches_labels(&object) && filter.matches_fields(&object) && self.is_listable(target, &object);
        Ok(listed.then(|| if filter.options.metadata_only { bare_metadata(&object.json) } else { object.json }))
    }

    fn is_listable(&self, target: &Target, object: &Object) -> bool {
        self.allows(target, Verb::List, &object.name) && !self.services.own.contains(&target.resource, object)
    }

    fn may_write_to(&self, target: &Target) -> bool {
        let mut grants =
            self.permissions.resources.iter().filter(|grant| grant.resource.same_objects(&target.resource));
        grants.any(|grant| grant.verbs.iter().any(|verb| matches!(verb, Verb::Update | Verb::Patch | Verb::Delete)))
    }

    /// The watch that a `.cached()` handle stands for. Of several, one without selectors wins.
    fn cached_scope(&self, target: &Target) -> Option<&WatchScope> {
        let covering = self
            .watches
            .iter()
            .filter(|scope| target.cached && target.resource.subresource.is_none() && covers(scope, target));
        covering.min_by_key(|scope| (scope.has_selector(), scope.metadata_only))
    }

    fn cache_for(&self, target: &Target, metadata_will_do: bool) -> Option<&Arc<Cache>> {
        let scope = self.cached_scope(target).filter(|scope| metadata_will_do || !scope.metadata_only)?;
        self.terms.caches.iter().find(|cache| cache.scope == *scope && cache.is_current())
    }

    /// The caches that may hold whole objects of `target`.
    pub(super) fn watched<'a>(&'a self, target: &Target) -> impl Iterator<Item = &'a Arc<Cache>> {
        self.terms.caches.iter().filter(move |cache| covers(&cache.scope, target) && !cache.scope.metadata_only)
    }

    fn note_read(&self, call: &Call<'_>, object: &Object, keep: bool) {
        let key = key(call.target, object.namespace.as_deref(), &object.name);
        let mut run = self.run.lock();
        run.masker.learn_object(&call.target.resource, &object.json);
        run.tape.object(&key, call.target, &object.json);
        if keep {
            run.held.keep(key, object.json.clone());
        }
    }

    pub(super) fn note_event(&self, event: &Event) {
        let Some(subject) = &event.subject else { return };
        let mut run = self.run.lock();
        for json in subject.object.iter().chain(&subject.old) {
            run.masker.learn_object(&subject.resource, json);
        }
        let is_stored = event.kind.is_watch() && event.kind != EventType::Deleted;
        if let Some(json) = subject.object.as_ref().filter(|_| is_stored && !subject.metadata_only) {
            let target = Target {
                cluster: subject.cluster.clone(),
                resource: subject.resource.clone(),
                namespace: None,
                cached: false,
            };
            let key = key(&target, subject.namespace.as_deref(), &subject.name);
            run.tape.object(&key, &target, json);
            run.held.keep(key, json.clone());
        }
    }
}

fn covers(scope: &WatchScope, target: &Target) -> bool {
    scope.cluster == target.cluster
        && scope.resource.same_objects(&target.resource)
        && scope.resource.version == target.resource.version
        && (scope.namespace.is_none() || scope.namespace == target.namespace)
}

/// A list's selectors, for the objects that don't come from the server.
struct Filter<'a> {
    options: &'a ListOptions,
    labels: Option<Selector>,
}

impl<'a> Filter<'a> {
    fn new(options: &'a ListOptions) -> Result<Self, Fault> {
        let labels = Some(&options.label_selector).filter(|text| !text.is_empty()).map(|text| text.parse());
        Ok(Self { options, labels: labels.transpose().map_err(Fault::invalid)? })
    }

    fn matches_labels(&self, object: &Object) -> bool {
        self.labels.as_ref().is_none_or(|selector| selector.matches(&object.labels()))
    }

    fn matches_fields(&self, object: &Object) -> bool {
        let object = LazyCell::new(|| json::parse::<Value>(&object.json).unwrap_or_default());
        self.options.field_selector.split_terminator(',').all(|term| {
            let Some((path, wanted)) = term.split_once('=') else { return false };
            let actual = match path.trim().trim_end_matches('!').split('.').fold(&*object, |value, field| &value[field])
            {
                Value::String(text) => text.clone(),
                Value::Null => String::new(),
                other => other.to_string(),
            };
            (actual == wanted.trim_start_matches('=').trim()) != path.ends_with('!')
        })
    }
}

fn bare_metadata(json: &Bytes) -> Bytes {
    let mut object: serde_json::Map<String, Value> = json::parse(json).unwrap_or_default();
    object.retain(|field, _| ["apiVersion", "kind", "metadata"].contains(&field.as_str()));
    Value::from(object).to_string().into()
}
