//! The objects, and enough of their recent past for watches and paged lists.

use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::sync::Arc;

use serde_json::Value;
use tokio::sync::watch;

use super::apply::Owners;
use super::catalog::Resource;
use super::refusal::Refusal;
use crate::kubernetes::resource::ResourceName;

const REMEMBERED_CHANGES: usize = 10_000;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub resource: ResourceName,
    /// Empty for none.
    pub namespace: String,
    pub name: String,
}

impl Key {
    pub fn of(resource: &Resource, object: &Value) -> Self {
        let metadata = &object["metadata"];
        let namespace = if resource.namespaced { metadata["namespace"].as_str().unwrap_or("default") } else { "" };
        let name = metadata["name"].as_str().unwrap_or_default();
        Self { resource: resource.name.clone(), namespace: namespace.into(), name: name.into() }
    }

    /// Fills in what `object` leaves out of its type and namespace. Afterwards it and its `metadata` are maps.
    pub fn stamp(&self, resource: &Resource, object: &mut Value) -> Result<(), Refusal> {
        let fields = object.as_object_mut().ok_or_else(|| Refusal::new(400, "an object must be a map"))?;
        fields.entry("apiVersion").or_insert_with(|| resource.preferred_api_version().into());
        if *fields.entry("kind").or_insert_with(|| resource.kind.as_str().into()) != *resource.kind {
            return Err(Refusal::new(400, format!("the kind of {} is {}", self.resource, resource.kind)));
        }
        let metadata = fields.entry("metadata").or_insert_with(|| serde_json::Map::new().into()).as_object_mut();
        let metadata = metadata.ok_or_else(|| Refusal::new(400, "`metadata` must be a map"))?;
        if !resource.namespaced {
            metadata.remove("namespace");
        } else if *metadata.entry("namespace").or_insert_with(|| self.namespace.as_str().into()) != *self.namespace {
            let message = "the namespace of the provided object does not match the namespace sent on the request";
            return Err(Refusal::new(400, message));
        }
        Ok(())
    }

    /// Whether `other` lies in the collection that this key stands for.
    pub fn spans(&self, other: &Self) -> bool {
        self.resource == other.resource && (self.namespace.is_empty() || self.namespace == other.namespace)
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:?}", self.resource, self.name)
    }
}

pub struct Record {
    pub object: Value,
    pub owners: Owners,
}

pub struct Change {
    pub revision: u64,
    pub key: Key,
    pub old: Option<Arc<Record>>,
    pub new: Option<Arc<Record>>,
}

pub struct Store {
    objects: BTreeMap<Key, Arc<Record>>,
    changes: VecDeque<Change>,
    /// The newest revision whose change is no longer remembered.
    forgotten: u64,
    revision: watch::Sender<u64>,
}

impl Default for Store {
    fn default() -> Self {
        // To a client, revision 0 means "any".
        Self { objects: BTreeMap::new(), changes: VecDeque::new(), forgotten: 0, revision: watch::Sender::new(1) }
    }
}

impl Store {
    pub fn revision(&self) -> u64 {
        *self.revision.borrow()
    }

    pub fn subscribe(&self) -> watch::Receiver<u64> {
        self.revision.subscribe()
    }

    pub fn get(&self, key: &Key) -> Option<Arc<Record>> {
        self.objects.get(key).cloned()
    }

    /// A new object keeps a resourceVersion that it brings along, as recorded ones do.
    pub fn insert(&mut self, key: Key, mut record: Record) -> Arc<Record> {
        let version = &mut record.object["metadata"]["resourceVersion"];
        let brought = version.as_str().and_then(|text| text.parse::<i64>().ok()?.try_into().ok());
        let brought = brought.filter(|_| !self.objects.contains_key(&key));
        let revision = brought.unwrap_or(0).max(self.revision() + 1);
        *version = brought.unwrap_or(revision).to_string().into();
        let record = Arc::new(record);
        let old = self.objects.insert(key.clone(), Arc::clone(&record));
        self.publish(Change { revision, key, old, new: Some(Arc::clone(&record)) });
        record
    }

    pub fn remove(&mut self, key: &Key) -> Option<Arc<Record>> {
        let old = self.objects.remove(key)?;
        self.publish(Change {
            revision: self.revision() + 1,
            key: key.clone(),
            old: Some(Arc::clone(&old)),
            new: None,
        });
        Some(old)
    }

    pub fn remove_all(&mut self, resource: &ResourceName) {
        let keys: Vec<_> = self.objects.keys().filter(|key| key.resource == *resource).cloned().collect();
        for key in keys {
            self.remove(&key);
        }
    }

    pub fn changes_after(&self, revision: u64) -> Result<impl DoubleEndedIterator<Item = &Change>, Refusal> {
        if revision < self.forgotten {
            return Err(Refusal::new(410, format!("too old resource version: {revision} ({})", self.forgotten)));
        }
        Ok(self.changes.range(self.changes.partition_point(|change| change.revision <= revision)..))
    }

    /// A collection as it was at `revision`.
    pub fn snapshot(&self, collection: &Key, revision: u64) -> Result<BTreeMap<&Key, &Arc<Record>>, Refusal> {
        let mut objects: BTreeMap<_, _> =
            self.objects.range(collection..).take_while(|(key, _)| collection.spans(key)).collect();
        for change in self.changes_after(revision)?.rev().filter(|change| collection.spans(&change.key)) {
            match &change.old {
                Some(old) => objects.insert(&change.key, old),
                None => objects.remove(&change.key),
            };
        }
        Ok(objects)
    }

    fn publish(&mut self, change: Change) {
        if self.changes.len() == REMEMBERED_CHANGES {
            self.forgotten = self.changes.pop_front().map_or(0, |change| change.revision);
        }
        self.revision.send_replace(change.revision);
        self.changes.push_back(change);
    }
}
