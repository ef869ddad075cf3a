//! The objects that a run has seen last, in bounded memory.

use std::collections::HashMap;

use bytes::Bytes;

/// Enough for a page of a long scan to be at hand when the script writes to its objects.
const LARGEST_GENERATION: usize = 4 << 20;

pub struct Held {
    recent: HashMap<String, Bytes>,
    older: HashMap<String, Bytes>,
    recent_bytes: usize,
    generation_bytes: usize,
}

impl Held {
    /// It takes an eighth of the run's memory at most.
    pub fn new(memory_limit: u64) -> Self {
        let generation_bytes = LARGEST_GENERATION.min(memory_limit as usize / 16);
        Self { recent: HashMap::new(), older: HashMap::new(), recent_bytes: 0, generation_bytes }
    }

    pub fn bytes(&self) -> usize {
        self.recent_bytes.min(self.generation_bytes) + if self.older.is_empty() { 0 } else { self.generation_bytes }
    }

    pub fn keep(&mut self, key: String, json: Bytes) {
        self.recent_bytes += json.len();
        if self.recent_bytes > self.generation_bytes {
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
