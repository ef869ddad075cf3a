//! A live run's calls on its store.

use std::sync::Arc;
use std::time::Instant;

use serde_json::Value;
use tokio::sync::OwnedMutexGuard;

use super::StateRate;
use super::calls::{Calls, doubt_if_cut_short};
use super::reads::{Reads, state_reply};
use crate::chore::ChoreName;
use crate::cluster::state::Reading;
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
            StateCall::Get { key } => reads.state(key).map(state_reply),
            StateCall::List(list) => reads.state_page(list).map(Reply::StatePage),
            StateCall::Lock { key } => {
                if self.lock.is_none() {
                    self.lock = Some(self.take_turn(calls, key)?);
                }
                let reading = reads.state(key)?;
                self.shard_bytes = reading.shard_bytes;
                Ok(state_reply(reading))
            }
            StateCall::Swap { change, version } => {
                let reply = self.swap(calls, &[change], version.as_deref(), self.shard_bytes)?;
                if let Reply::Stored { .. } = reply {
                    self.lock = None;
                }
                Ok(reply)
            }
            StateCall::Put(changes) => self.put(calls, changes),
            StateCall::Unlock => {
                self.lock = None;
                Ok(Reply::Done)
            }
        }
    }

    fn put(&self, calls: &Calls, changes: &mut [StateChange]) -> Result<Reply, Fault> {
        let Some(first) = changes.first() else { return Ok(Reply::Stored { bytes: 0 }) };
        let _turn = self.take_turn(calls, &first.key)?;
        loop {
            let (version, shard_bytes) = fill_in_old_values(calls, changes)?;
            let different: Vec<&StateChange> = changes.iter().filter(|change| change.old != change.new).collect();
            if different.is_empty() {
                return Ok(Reply::Stored { bytes: 0 });
            }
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

    /// `changes` must not be empty.
    fn swap(
        &self,
        calls: &Calls,
        changes: &[&StateChange],
        version: Option<&str>,
        shard_bytes: usize,
    ) -> Result<Reply, Fault> {
        let entries: Vec<(&str, Option<&Value>)> =
            changes.iter().map(|change| (&*change.key, Some(&change.new).filter(|new| !new.is_null()))).collect();
        let swap = calls.store.swap_all(&entries, version, &calls.fence);
        if !calls.state(&changes[0].key, swap).map_err(doubt_if_cut_short)? {
            return Ok(Reply::Overtaken);
        }
        let bytes = bytes_after(shard_bytes, changes.iter().copied());
        self.rate.charge(&self.chore, bytes, Instant::now());
        Ok(Reply::Stored { bytes })
    }
}

/// Returns the version and the size of the shard. A damaged entry differs from every value, so any write mends it.
pub fn fill_in_old_values(calls: &Calls, changes: &mut [StateChange]) -> Result<(Option<String>, usize), Fault> {
    let keys: Vec<&str> = changes.iter().map(|change| change.key.as_str()).collect();
    let readings = calls.state(keys.first().unwrap_or(&""), calls.store.read_all(&keys))?;
    let mut shard = (None, 0);
    for (change, Reading { value, damage, shard_version, shard_bytes }) in changes.iter_mut().zip(readings) {
        change.old = damage.map(|_| "(damaged)".into()).or(value).unwrap_or_default();
        shard = (shard_version, shard_bytes);
    }
    Ok(shard)
}

/// About the size of a shard once these changes are in it.
pub fn bytes_after<'a>(shard_bytes: usize, changes: impl Iterator<Item = &'a StateChange>) -> u64 {
    changes.fold(shard_bytes, |bytes, change| bytes.saturating_sub(json_size(&change.old)) + json_size(&change.new))
        as u64
}
