//! The objects that a run has seen last, in bounded memory.

use std::collections::HashMap;

use bytes::Bytes;

/// Enough for the pages of a long scan to be at hand when the script writes to their objects.
const GENERATION_BYTES: usize = 8 << 20;

#[derive(Default)]
pub struct Held {
    recent: HashMap<String, Bytes>,
    older: HashMap<String, Bytes>,
    recent_bytes: usize,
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
