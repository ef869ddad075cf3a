//! A plan's calls on its store: what it writes is laid over what is stored.

use std::collections::BTreeMap;

use serde_json::Value;

use super::reads::Reads;
use super::state::{bytes_after, fill_in_old_values};
use crate::effect::{Reply, StateCall, StateChange};
use crate::fault::Fault;
use crate::json::json_size;

#[derive(Default)]
pub struct PlannedState {
    entries: BTreeMap<String, Planned>,
    bytes: usize,
    /// Of the shard that was read last, as it is stored.
    shard_bytes: usize,
}

struct Planned {
    /// `Null`: the key is removed.
    value: Value,
    is_stored: bool,
}

impl PlannedState {
    pub fn held_bytes(&self) -> usize {
        self.bytes
    }

    pub fn handle(&mut self, reads: &Reads, call: &mut StateCall) -> Result<Reply, Fault> {
        match call {
            StateCall::Get { key } => self.planned(key).map_or_else(|| reads.state(key), Ok).map(Reply::State),
            StateCall::Lock { keys } => {
                let planned: Option<Vec<_>> = keys.iter().map(|key| self.planned(key).map(Ok)).collect();
                if let Some(values) = planned {
                    return Ok(Reply::Locked { values, version: None });
                }
                let shard = reads.shard(keys)?;
                self.shard_bytes = shard.bytes;
                let values = keys.iter().zip(shard.values).map(|(key, stored)| self.planned(key).map_or(stored, Ok));
                Ok(Reply::Locked { values: values.collect(), version: shard.version })
            }
            StateCall::List(list) => {
                let mut page = reads.state_page(list)?;
                for (key, planned) in self.entries.iter().filter(|(key, _)| key.starts_with(&list.prefix)) {
                    // A key that is on no stored page comes with the first.
                    let is_here = page.entries.remove(key).is_some() || !planned.is_stored && list.continues.is_none();
                    if is_here && !planned.value.is_null() {
                        page.entries.insert(key.clone(), planned.value.to_string());
                    }
                }
                Ok(Reply::StatePage(page))
            }
            StateCall::Swap { changes, .. } => Ok(self.keep(changes)),
            StateCall::Put(changes) => {
                if changes.iter().any(|change| !self.entries.contains_key(&change.key)) {
                    (_, self.shard_bytes) = fill_in_old_values(reads, changes)?;
                }
                for change in changes.iter_mut() {
                    if let Some(planned) = self.entries.get(&change.key) {
                        change.old = planned.value.clone();
                    }
                }
                Ok(self.keep(changes))
            }
            StateCall::Unlock => Ok(Reply::Done),
        }
    }

    fn planned(&self, key: &str) -> Option<Value> {
        self.entries.get(key).map(|planned| planned.value.clone())
    }

    fn keep(&mut self, changes: &[StateChange]) -> Reply {
        for StateChange { key, old, new } in changes.iter().filter(|change| change.old != change.new) {
            let planned = self.entries.entry(key.clone()).or_insert_with(|| {
                self.bytes += key.len() + json_size(&Value::Null);
                Planned { value: Value::Null, is_stored: !old.is_null() }
            });
            self.bytes = self.bytes + json_size(new) - json_size(&planned.value);
            planned.value = new.clone();
        }
        Reply::Stored { bytes: bytes_after(self.shard_bytes, changes.iter()) }
    }
}
