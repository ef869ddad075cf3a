//! Holds a run to `limits.stateBytes`.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};

use super::reached;
use crate::effect::{Effect, Handler, Reply, StateChange};
use crate::fault::Fault;
use crate::guard::Layer;
use crate::json::json_size;
use crate::kubernetes::quantity::format_bytes;

/// A run may fill a store of any size, and take each small entry through a few steps.
const FREE_WRITES_OF_SMALL_VALUES: u8 = 3;
const SMALL_VALUE_BYTES: usize = 4 << 10;

pub struct Rewrites {
    limit: u64,
    spent: u64,
    /// By the hash of the key.
    writes: HashMap<u64, u8>,
    hasher: RandomState,
}

impl Rewrites {
    pub fn new(limit: u64) -> Self {
        Self { limit, spent: 0, writes: HashMap::new(), hasher: RandomState::new() }
    }

    fn is_rewrite(&self, change: &StateChange) -> bool {
        let free = if json_size(&change.new) <= SMALL_VALUE_BYTES { FREE_WRITES_OF_SMALL_VALUES } else { 1 };
        self.writes.get(&self.hasher.hash_one(&change.key)) >= Some(&free)
    }
}

impl Layer for Rewrites {
    fn handle(&mut self, effect: &mut Effect, next: &mut dyn Handler) -> Result<Reply, Fault> {
        let Effect::State(call) = &*effect else { return next.handle(effect) };
        if self.spent >= self.limit && call.writes().iter().any(|change| self.is_rewrite(change)) {
            let limit = format_bytes(self.limit);
            let deed = format!("tried to cost etcd over {limit} by writing the same state keys again");
            return Err(reached(deed, "stateBytes"));
        }
        let reply = next.handle(effect)?;
        if let (Effect::State(call), Reply::Stored { bytes }) = (&*effect, &reply) {
            if call.changes().any(|change| self.is_rewrite(change)) {
                self.spent += bytes;
            }
            for change in call.changes() {
                let writes = self.writes.entry(self.hasher.hash_one(&change.key)).or_default();
                *writes = writes.saturating_add(1);
            }
        }
        Ok(reply)
    }
}
