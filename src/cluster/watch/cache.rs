//! The objects of one watch, and the events that follow from changing them.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::mpsc;

use super::WatchEvent;
use crate::chore::WatchScope;
use crate::chore::status::TriggerHealth;
use crate::kubernetes::Object;
use crate::run::event::Observed;

const EVENT_BUFFER: usize = 64;

pub(super) type Objects = BTreeMap<Box<str>, Arc<Object>>;

pub(super) fn key(namespace: Option<&str>, name: &str) -> Box<str> {
    [namespace.unwrap_or_default(), name].join("/").into()
}

pub struct Cache {
    pub scope: WatchScope,
    contents: Mutex<Contents>,
}

#[derive(Default)]
struct Contents {
    objects: Objects,
    subscribers: Vec<mpsc::Sender<(WatchEvent, Observed)>>,
    synced: bool,
    problem: Option<String>,
    last_event: Option<Timestamp>,
}

impl Cache {
    pub(super) fn new(scope: WatchScope) -> Self {
        Self { scope, contents: Mutex::default() }
    }

    pub fn get(&self, namespace: Option<&str>, name: &str) -> Option<Arc<Object>> {
        self.contents.lock().objects.get(&key(namespace, name)).cloned()
    }

    /// In the order of a list. `None` means all namespaces.
    pub fn list(&self, namespace: Option<&str>) -> Vec<Arc<Object>> {
        let prefix = namespace.map(|namespace| key(Some(namespace), "")).unwrap_or_default();
        let contents = self.contents.lock();
        let matching = contents.objects.range(prefix.clone()..).take_while(|(key, _)| key.starts_with(&*prefix));
        matching.map(|(_, object)| object.clone()).collect()
    }

    /// Whether the cache is complete and still following the server.
    pub fn is_current(&self) -> bool {
        let contents = self.contents.lock();
        contents.synced && contents.problem.is_none()
    }

    pub fn health(&self) -> TriggerHealth {
        let contents = self.contents.lock();
        TriggerHealth {
            waiting: contents
                .problem
                .clone()
                .or_else(|| (!contents.synced).then(|| format!("listing {}", self.scope.resource))),
            objects: contents.synced.then_some(contents.objects.len()),
            last_event: contents.last_event,
        }
    }

    /// Returns whether this is news.
    pub(super) fn set_problem(&self, problem: Option<String>) -> bool {
        let mut contents = self.contents.lock();
        let changed = contents.problem != problem;
        contents.problem = problem;
        changed
    }

    /// The backlog and the channel are made under one lock, so nothing falls between them.
    pub(super) fn join(&self) -> (VecDeque<WatchEvent>, mpsc::Receiver<(WatchEvent, Observed)>) {
        let (sender, receiver) = mpsc::channel(EVENT_BUFFER);
        let mut contents = self.contents.lock();
        contents.subscribers.push(sender);
        let existing =
            contents.objects.values().map(|object| WatchEvent::Added { object: object.clone(), initial: true });
        (existing.chain(contents.synced.then_some(WatchEvent::Synced)).collect(), receiver)
    }

    pub(super) async fn put(&self, object: Object) {
        self.change(false, |contents, events| {
            let object = Arc::new(object);
            let old = contents.objects.insert(key(object.namespace.as_deref(), &object.name), object.clone());
            compare(old, object, false, events);
        })
        .await;
    }

    pub(super) async fn remove(&self, object: Object) {
        self.change(false, |contents, events| {
            if contents.objects.remove(&key(object.namespace.as_deref(), &object.name)).is_some() {
                events.push(WatchEvent::Gone(Arc::new(object)));
            }
        })
        .await;
    }

    /// Swaps in a whole list, and reports only how it differs from what was known.
    pub(super) async fn replace(&self, listed: Objects) {
        self.change(true, |contents, events| {
            let mut known = std::mem::replace(&mut contents.objects, listed);
            for (key, object) in &contents.objects {
                compare(known.remove(key), object.clone(), !contents.synced, events);
            }
            events.extend(known.into_values().map(WatchEvent::Gone));
            if !std::mem::replace(&mut contents.synced, true) {
                events.push(WatchEvent::Synced);
            }
        })
        .await;
    }

    async fn change(&self, relisted: bool, apply: impl FnOnce(&mut Contents, &mut Vec<WatchEvent>)) {
        let observed = Observed::now(relisted);
        let mut events = Vec::new();
        let subscribers = {
            let mut contents = self.contents.lock();
            apply(&mut contents, &mut events);
            if events.iter().any(|event| !matches!(event, WatchEvent::Synced)) {
                contents.last_event = Some(observed.at);
            }
            contents.subscribers.retain(|subscriber| !subscriber.is_closed());
            contents.subscribers.clone()
        };
        for event in events {
            for subscriber in &subscribers {
                let _ = subscriber.send((event.clone(), observed)).await;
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
        Some(old) if old.resource_version != object.resource_version => {
            events.push(WatchEvent::Modified { object, old })
        }
        Some(_) => {}
    }
}
