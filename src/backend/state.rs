//! A live run's calls on its store.

use std::sync::Arc;
use std::time::Instant;

use serde_json::Value;
use tokio::sync::OwnedMutexGuard;

use super::StateRate;
use super::calls::{Calls, doubt_if_cut_short};
use super::reads::{Reads, ShardReading};
use crate::chore::ChoreName;
use crate::effect::{Reply, StateCall, StateChange};
use crate::fault::Fault;
use crate::json::json_size;
use crate::status::{StatusRegistry, Topic};

pub struct LiveState {
    chore: ChoreName,
    rate: Arc<StateRate>,
    status: StatusRegistry,
    lock: Option<OwnedMutexGuard<()>>,
    /// Of the shard that is locked.
    shard_bytes: usize,
}

impl LiveState {
    pub fn new(chore: ChoreName, rate: Arc<StateRate>, status: StatusRegistry) -> Self {
        Self { chore, rate, status, lock: None, shard_bytes: 0 }
    }

    pub fn handle(&mut self, reads: &Reads, call: &mut StateCall) -> Result<Reply, Fault> {
        let calls = &reads.calls;
        match call {
            StateCall::Get { key } => reads.state(key).map(Reply::State),
            StateCall::List(list) => reads.state_page(list).map(Reply::StatePage),
            StateCall::Lock { keys } => {
                if let (None, Some(key)) = (&self.lock, keys.first()) {
                    self.lock = Some(self.take_turn(calls, key)?);
                }
                let ShardReading { values, version, bytes } = reads.shard(keys)?;
                self.shard_bytes = bytes;
                Ok(Reply::Locked { values, version })
            }
            StateCall::Swap { changes, version } => {
                let reply = self.swap(calls, &Vec::from_iter(&*changes), version.as_deref(), self.shard_bytes)?;
                if let Reply::Stored { .. } = reply {
                    self.lock = None;
                }
                Ok(reply)
            }
            StateCall::Put(changes) => self.put(reads, changes),
            StateCall::Unlock => {
                self.lock = None;
                Ok(Reply::Done)
            }
        }
    }

    fn put(&self, reads: &Reads, changes: &mut [StateChange]) -> Result<Reply, Fault> {
        let calls = &reads.calls;
        let Some(first) = changes.first() else { return Ok(Reply::Stored { bytes: 0 }) };
        let _turn = self.take_turn(calls, &first.key)?;
        loop {
            let (version, shard_bytes) = fill_in_old_values(reads, changes)?;
            let different: Vec<&StateChange> = changes.iter().filter(|change| change.old != change.new).collect();
            if let stored @ Reply::Stored { .. } = self.swap(calls, &different, version.as_deref(), shard_bytes)? {
                return Ok(stored);
            }
        }
    }

    /// The pause for the rate comes first, so that it holds up no other writer of the shard.
    fn take_turn(&self, calls: &Calls, key: &str) -> Result<OwnedMutexGuard<()>, Fault> {
        let pause = calls.deadline.excuse(self.rate.pause(&self.chore, Instant::now()));
        if !pause.is_zero() {
            self.status.notify(&self.chore, Topic::StateRate, |_| self.rate.explain());
        }
        calls.wait(async {
            if !pause.is_zero() {
                tokio::time::sleep(pause).await;
            }
            Ok(calls.store.turn(key).await)
        })
    }

    fn swap(
        &self,
        calls: &Calls,
        changes: &[&StateChange],
        version: Option<&str>,
        shard_bytes: usize,
    ) -> Result<Reply, Fault> {
        let Some(first) = changes.first() else { return Ok(Reply::Stored { bytes: 0 }) };
        let entries: Vec<(&str, Option<&Value>)> =
            changes.iter().map(|change| (&*change.key, Some(&change.new).filter(|new| !new.is_null()))).collect();
        let swap = calls.store.swap_all(&entries, version, &calls.fence);
        if !calls.state(&first.key, swap).map_err(doubt_if_cut_short)? {
            return Ok(Reply::Overtaken);
        }
        let bytes = bytes_after(shard_bytes, changes.iter().copied());
        self.rate.charge(&self.chore, bytes, Instant::now());
        Ok(Reply::Stored { bytes })
    }
}

/// Returns the version and the size of the shard. A damaged entry differs from every value, so any write mends it.
pub fn fill_in_old_values(reads: &Reads, changes: &mut [StateChange]) -> Result<(Option<String>, usize), Fault> {
    let keys: Vec<&str> = changes.iter().map(|change| change.key.as_str()).collect();
    let ShardReading { values, version, bytes } = reads.shard(&keys)?;
    for (change, value) in changes.iter_mut().zip(values) {
        change.old = value.unwrap_or_else(|_| "(damaged)".into());
    }
    Ok((version, bytes))
}

/// About the size of a shard once these changes are in it.
pub fn bytes_after<'a>(shard_bytes: usize, changes: impl Iterator<Item = &'a StateChange>) -> u64 {
    changes.fold(shard_bytes, |bytes, change| bytes.saturating_sub(json_size(&change.old)) + json_size(&change.new))
        as u64
}
