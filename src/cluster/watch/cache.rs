//! The objects of one watch, and the events that follow from changing them. It never waits for a listener.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::index::Indexes;
use super::progress::Progress;
use super::room::size;
use super::{Listener, WatchEvent};
use crate::chore::WatchScope;
use crate::chore::status::TriggerHealth;
use crate::fault::Fault;
use crate::kubernetes::object::Unreadable;
use crate::kubernetes::{Object, partial};
use crate::run::event::Observed;

pub(super) type Objects = BTreeMap<Box<str>, Arc<Object>>;

pub(super) fn key(namespace: Option<&str>, name: &str) -> Box<str> {
    [namespace.unwrap_or_default(), name].join("/").into()
}

pub struct Cache {
    pub scope: WatchScope,
    /// The namespaces that its `namespaceSelector` selects. That cache is locked before this one, never after.
    pub namespaces: Option<Arc<Cache>>,
    /// Kept up only for children.
    pub progress: Progress,
    contents: Mutex<Contents>,
    /// Cancelled once the first list is in.
    synced: CancellationToken,
}

#[derive(Default)]
struct Contents {
    /// Also those of the namespaces that are not selected, so that none has to be listed when it comes to be.
    objects: Objects,
    bytes: usize,
    /// `None`: all namespaces.
    selected: Option<HashSet<Box<str>>>,
    indexes: Indexes,
    /// By key. `objects` keeps the last version of each that could be read, so that none passes for deleted.
    unreadable: BTreeMap<Box<str>, Unreadable>,
    listeners: BTreeMap<u64, Listener>,
    listeners_added: u64,
    problem: Option<String>,
    problem_since: Option<Timestamp>,
    last_event: Option<Timestamp>,
}

impl Cache {
    pub(super) fn new(scope: WatchScope, namespaces: Option<Arc<Cache>>) -> Self {
        let (selected, indexes) = (namespaces.as_ref().map(|_| HashSet::new()), Indexes::new(&scope.indexes));
        let contents = Mutex::new(Contents { selected, indexes, ..Contents::default() });
        Self { scope, namespaces, progress: Progress::default(), contents, synced: CancellationToken::new() }
    }

    pub fn get(&self, namespace: Option<&str>, name: &str) -> Option<Arc<Object>> {
        self.with(namespace, name, |object| object.cloned())
    }

    /// Looks at one object. No change comes between that and what `look` does, which the rules of a listener bind.
    pub fn with<T>(&self, namespace: Option<&str>, name: &str, look: impl FnOnce(Option<&Arc<Object>>) -> T) -> T {
        let contents = self.contents.lock();
        look(contents.objects.get(&key(namespace, name)).filter(|object| contents.shows(object)))
    }

    /// In the order of a list. `None` means all namespaces.
    pub fn list(&self, namespace: Option<&str>) -> Vec<Arc<Object>> {
        let contents = self.contents.lock();
        contents.shown(&contents.objects, namespace).cloned().collect()
    }

    /// The same, of the objects that have `value` in one of the scope's indexes.
    pub fn list_by(&self, namespace: Option<&str>, index: &str, value: &str) -> Vec<Arc<Object>> {
        let contents = self.contents.lock();
        let found = contents.indexes.get(index, value).into_iter();
        found.flat_map(|objects| contents.shown(objects, namespace)).cloned().collect()
    }

    pub(super) fn bytes(&self) -> usize {
        let contents = self.contents.lock();
        contents.bytes + contents.indexes.bytes
    }

    /// Waits for the first list.
    pub async fn synced(&self) {
        self.synced.cancelled().await;
    }

    fn is_synced(&self) -> bool {
        self.synced.is_cancelled()
    }

    /// Whether the cache is complete and still following the server.
    pub fn is_current(&self) -> bool {
        let knows_namespaces = self.namespaces.as_ref().is_none_or(|namespaces| namespaces.is_current());
        let contents = self.contents.lock();
        knows_namespaces && self.is_synced() && contents.problem.is_none() && contents.unreadable.is_empty()
    }

    /// Whether its watch is failing.
    pub fn has_problem(&self) -> bool {
        self.contents.lock().problem.is_some()
    }

    /// Why a cache that has been filled no longer shows what the server has.
    pub fn staleness(&self) -> Option<String> {
        let of_namespaces = self.namespaces.as_ref().and_then(|namespaces| namespaces.staleness());
        let contents = self.contents.lock();
        let unreadable = contents.unreadable.values().next().map(|item| Fault::from(item.clone()).message);
        contents.problem.clone().or(unreadable).or(of_namespaces).filter(|_| self.is_synced())
    }

    pub fn health(&self) -> TriggerHealth {
        let of_namespaces = self.namespaces.as_ref().and_then(|namespaces| namespaces.health().waiting);
        let contents = self.contents.lock();
        let (waiting, last_event) = (contents.problem.clone().or(of_namespaces), contents.last_event);
        let waiting_since = contents.problem_since;
        if self.is_synced() {
            return TriggerHealth { waiting, waiting_since, objects: Some(contents.count()), last_event };
        }
        let waiting = waiting.unwrap_or_else(|| format!("listing {}", self.scope.resource));
        TriggerHealth { waiting: Some(waiting), waiting_since, objects: None, last_event }
    }

    /// Returns whether this is news.
    pub(super) fn set_problem(&self, problem: Option<String>) -> bool {
        let mut contents = self.contents.lock();
        let changed = contents.problem != problem;
        contents.problem_since = problem.as_ref().map(|_| contents.problem_since.unwrap_or_else(Timestamp::now));
        contents.problem = problem;
        changed
    }

    /// It hears of what exists and is added under one lock, so nothing falls between the two.
    pub(super) fn add_listener(&self, listener: Listener) -> u64 {
        let (mut contents, observed) = (self.contents.lock(), Observed::now(true));
        for object in contents.shown(&contents.objects, None) {
            listener(WatchEvent::Added { object: object.clone(), initial: true }, observed);
        }
        if self.is_synced() {
            listener(WatchEvent::Synced, observed);
        }
        contents.listeners_added += 1;
        let id = contents.listeners_added;
        contents.listeners.insert(id, listener);
        id
    }

    pub(super) fn remove_listener(&self, id: u64) {
        self.contents.lock().listeners.remove(&id);
    }

    /// The objects of a namespace arrive or leave with it.
    pub(super) fn select(&self, namespace: &str, is_selected: bool, observed: Observed) {
        let mut contents = self.contents.lock();
        let shown = |contents: &Contents| Vec::from_iter(contents.shown(&contents.objects, Some(namespace)).cloned());
        let before = shown(&contents);
        let Some(selected) = &mut contents.selected else { return };
        let events = if !is_selected {
            selected.remove(namespace);
            before.into_iter().map(WatchEvent::Gone).collect()
        } else if selected.insert(namespace.into()) {
            shown(&contents).into_iter().map(|object| WatchEvent::Added { object, initial: false }).collect()
        } else {
            Vec::new()
        };
        // The last write to each object is not what caused this, so it must not pass for the chore's own.
        contents.tell(events, Observed { relisted: true, ..observed });
    }

    pub(super) fn put(&self, object: Object) {
        let (mut contents, object) = (self.contents.lock(), Arc::new(object));
        let key = key(object.namespace.as_deref(), &object.name);
        contents.unreadable.remove(&key);
        let old = contents.objects.insert(key.clone(), object.clone());
        contents.indexes.update(&key, old.as_ref(), Some(&object));
        contents.bytes = contents.bytes + size(&object) - old.as_deref().map_or(0, size);
        let mut events = Vec::new();
        compare(old, object, false, &mut events);
        contents.announce(events, Observed::now(false));
    }

    pub(super) fn remove(&self, object: Object) {
        let (mut contents, key) = (self.contents.lock(), key(object.namespace.as_deref(), &object.name));
        contents.unreadable.remove(&key);
        if contents.take(&key).is_some() {
            contents.announce(vec![WatchEvent::Gone(Arc::new(object))], Observed::now(false));
        }
    }

    /// Takes note of an event whose object can't be read.
    pub(super) fn pass_over(&self, item: Unreadable, is_gone: bool) {
        let (mut contents, key) = (self.contents.lock(), key(item.namespace.as_deref(), &item.name));
        if !is_gone {
            contents.unreadable.insert(key, item);
            return;
        }
        contents.unreadable.remove(&key);
        if let Some(last) = contents.take(&key) {
            contents.announce(vec![WatchEvent::Gone(last)], Observed::now(true));
        }
    }

    /// Swaps in a whole list, and reports only how it differs from what was known.
    pub(super) fn replace(&self, mut listed: Objects, unreadable: Vec<Unreadable>) {
        let (mut contents, is_first) = (self.contents.lock(), !self.is_synced());
        contents.unreadable =
            unreadable.into_iter().map(|item| (key(item.namespace.as_deref(), &item.name), item)).collect();
        for key in contents.unreadable.keys() {
            listed.extend(contents.objects.get(key).map(|last| (key.clone(), last.clone())));
        }
        contents.bytes = listed.values().map(|object| size(object)).sum();
        let mut known = std::mem::replace(&mut contents.objects, listed);
        let mut events = Vec::new();
        let Contents { objects, indexes, .. } = &mut *contents;
        for (key, object) in &*objects {
            let old = known.remove(key);
            indexes.update(key, old.as_ref(), Some(object));
            compare(old, object.clone(), is_first, &mut events);
        }
        known.iter().for_each(|(key, gone)| indexes.update(key, Some(gone), None));
        events.extend(known.into_values().map(WatchEvent::Gone));
        if is_first {
            events.push(WatchEvent::Synced);
            self.synced.cancel();
        }
        contents.announce(events, Observed::now(true));
    }
}

impl Contents {
    fn shows(&self, object: &Object) -> bool {
        self.selected.as_ref().is_none_or(|selected| object.namespace.as_ref().is_some_and(|it| selected.contains(it)))
    }

    fn shown<'a>(
        &'a self,
        objects: &'a Objects,
        namespace: Option<&str>,
    ) -> impl Iterator<Item = &'a Arc<Object>> + use<'a> {
        let prefix = namespace.map(|namespace| key(Some(namespace), "")).unwrap_or_default();
        let matching = objects.range(prefix.clone()..).take_while(move |(key, _)| key.starts_with(&*prefix));
        matching.map(|(_, object)| object).filter(|object| self.shows(object))
    }

    fn count(&self) -> usize {
        if self.selected.is_none() { self.objects.len() } else { self.shown(&self.objects, None).count() }
    }

    fn take(&mut self, key: &str) -> Option<Arc<Object>> {
        let object = self.objects.remove(key);
        self.indexes.update(key, object.as_ref(), None);
        self.bytes -= object.as_deref().map_or(0, size);
        object
    }

    fn announce(&mut self, mut events: Vec<WatchEvent>, observed: Observed) {
        events.retain(|event| event.object().is_none_or(|object| self.shows(object)));
        self.tell(events, observed);
    }

    fn tell(&mut self, events: Vec<WatchEvent>, observed: Observed) {
        for event in events {
            if !matches!(event, WatchEvent::Synced) {
                self.last_event = Some(observed.at);
            }
            for listener in self.listeners.values() {
                listener(event.clone(), observed);
            }
        }
    }
}

fn compare(old: Option<Arc<Object>>, object: Arc<Object>, initial: bool, events: &mut Vec<WatchEvent>) {
    match old {
        None => events.push(WatchEvent::Added { object, initial }),
        Some(old) if old.uid != object.uid => {
            events.extend([WatchEvent::Gone(old), WatchEvent::Added { object, initial }])
        }
        Some(old) if old.resource_version != object.resource_version && !partial::are_alike(&old, &object) => {
            events.push(WatchEvent::Modified { object, old })
        }
        Some(_) => {}
    }
}
