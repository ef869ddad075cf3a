//! The objects that a run has in hand, and those that a dry run has planned.

use std::collections::{BTreeMap, HashMap};

use bytes::Bytes;

use super::Target;

/// Enough for the pages of a long scan to be at hand when the script writes to their objects.
const GENERATION_BYTES: usize = 8 << 20;

#[derive(Default)]
pub(super) struct Held {
    recent: HashMap<String, Bytes>,
    older: HashMap<String, Bytes>,
    recent_bytes: usize,
    /// `None`: planned to be deleted.
    pub planned: BTreeMap<String, Option<Bytes>>,
}

/// The start of the keys of all objects that a list of `target` covers.
pub(super) fn collection_key(target: &Target) -> String {
    let resource = &target.resource;
    let namespace = target.namespace.as_deref();
    [
        target.cluster.as_str(),
        "/",
        &resource.group,
        "/",
        &resource.plural,
        "/",
        namespace.unwrap_or_default(),
        namespace.map_or("", |_| "/"),
    ]
    .concat()
}

/// One key for an object in all its versions and subresources.
pub(super) fn key(target: &Target, namespace: Option<&str>, name: &str) -> String {
    [&target.cluster, &target.resource.group, &target.resource.plural, namespace.unwrap_or_default(), name].join("/")
}

impl Held {
    pub fn keep(&mut self, key: String, json: Bytes) {
        self.recent_bytes += json.len();
        if self.recent_bytes > GENERATION_BYTES {
            self.older = std::mem::take(&mut self.recent);
            self.recent_bytes = json.len();
        }
        self.recent.insert(key, json);
    }

    pub fn get(&self, key: &str) -> Option<Bytes> {
        self.recent.get(key).or_else(|| self.older.get(key)).cloned()
    }

    pub fn forget(&mut self, key: &str) {
        self.recent.remove(key);
        self.older.remove(key);
    }
}
