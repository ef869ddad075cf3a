//! Read, change and write, again after a conflict. These loops call a script's closure, so they run on its side.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use bytes::Bytes;
use serde_json::Value;

use super::Host;
use crate::duration::backoff;
use crate::effect::{Effect, Get, Note, Reply, StateCall, StateChange, Target, WriteBody, WriteOptions, wrong_reply};
use crate::encoding::shard_of;
use crate::fault::{ErrorKind, Fault};
use crate::json::json_size;
use crate::kubernetes::decode;

const MAX_CONFLICTS: u32 = 10;
const FIRST_PAUSE: Duration = Duration::from_millis(4);
const LONGEST_PAUSE: Duration = Duration::from_millis(200);
const SHARD_BYTES: usize = 1 << 20;

/// Makes the new value of a key from the key and its old value.
type StateRevision<'a> = dyn FnMut(&str, &Value) -> Result<Value, Fault> + 'a;

impl Host {
    /// `change` returns `Null` to leave the object as it is.
    pub fn update(
        &self,
        target: &Target,
        name: &str,
        options: &WriteOptions,
        change: &mut dyn FnMut(&[u8]) -> Result<Value, Fault>,
    ) -> Result<Bytes, Fault> {
        self.despite_conflicts(options, |options, _| {
            let get = Get { target: target.clone(), name: name.into(), for_update: true };
            let object = self.read(get)?.ok_or_else(|| target.not_found(name))?;
            let current: Value = decode(&object.json)?;
            let mut changed = self.retryable(|| change(&object.json))?;
            if changed.is_null() || changed == current {
                return Ok(object.json.clone());
            }
            if ["name", "namespace"].iter().any(|field| changed["metadata"][field] != current["metadata"][field]) {
                return Err(Fault::invalid(
                    "an `update` closure must return the object that it was given, with the same name and namespace",
                ));
            }
            changed["metadata"]["resourceVersion"] = current["metadata"]["resourceVersion"].clone();
            self.write(target.clone(), WriteBody::Replace(changed), options)
        })
    }

    /// Calls `attempt` again after each conflict, with the options for its write and with whether it is the first.
    pub(super) fn despite_conflicts<T>(
        &self,
        options: &WriteOptions,
        mut attempt: impl FnMut(&WriteOptions, bool) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let mut conflicts = 0;
        loop {
            let options = WriteOptions { will_retry: conflicts < MAX_CONFLICTS, ..options.clone() };
            match attempt(&options, conflicts == 0) {
                Err(fault) if fault.kind == ErrorKind::Conflict && options.will_retry => self.step_aside(conflicts),
                outcome => return outcome,
            }
            conflicts += 1;
        }
    }

    /// Replaces the value atomically, and returns the new one. `Null` stands for no key, both ways.
    pub fn state_update(&self, key: &str, change: &mut StateRevision) -> Result<Value, Fault> {
        self.update_shard(&[key.into()], change)?.pop().ok_or_else(wrong_reply)?
    }

    /// The same for each key, with one write for each shard. A damaged entry fails the run, and holds up no other.
    pub fn state_update_all(&self, keys: &BTreeSet<String>, change: &mut StateRevision) -> Result<(), Fault> {
        let mut shards = BTreeMap::<u8, Vec<&str>>::new();
        for key in keys {
            shards.entry(shard_of(key)).or_default().push(key);
        }
        for keys in shards.into_values() {
            let keys: Vec<String> = keys.into_iter().map(String::from).collect();
            for damage in self.update_shard(&keys, change)?.into_iter().filter_map(Result::err) {
                self.note(Note::Fail(damage.into()))?;
            }
        }
        Ok(())
    }

    /// Whether an update would change a value that the key has had. It sends nothing but what `change` reads.
    pub fn state_would_change(&self, key: &str, json: &str, change: &mut StateRevision) -> Result<bool, Fault> {
        let old: Value = decode(json.as_bytes())?;
        Ok(self.retryable(|| change(key, &old))? != old)
    }

    /// Returns the new values, with an error in place of each damaged entry.
    fn update_shard(&self, keys: &[String], change: &mut StateRevision) -> Result<Vec<Result<Value, Fault>>, Fault> {
        let updated = self.swap_until_stored(keys, change);
        // A call from within a closure was refused, and the lock that is held belongs to the outer call.
        if self.retryable_closures.get() == 0 {
            self.send(Effect::State(StateCall::Unlock))?;
        }
        updated
    }

    fn swap_until_stored(
        &self,
        keys: &[String],
        change: &mut StateRevision,
    ) -> Result<Vec<Result<Value, Fault>>, Fault> {
        let mut conflicts = 0;
        loop {
            let reply = self.send(Effect::State(StateCall::Lock { keys: keys.into() }))?;
            let Reply::Locked { mut values, version } = reply else { return Err(wrong_reply()) };
            let changes = self.revise(keys, &mut values, change)?;
            if changes.is_empty() {
                return Ok(values);
            }
            match self.send(Effect::State(StateCall::Swap { changes, version }))? {
                Reply::Stored { .. } => return Ok(values),
                Reply::Overtaken => self.step_aside(conflicts),
                _ => return Err(wrong_reply()),
            }
            conflicts += 1;
        }
    }

    /// Puts the new values in the place of the old ones, and returns the differences.
    fn revise(
        &self,
        keys: &[String],
        values: &mut [Result<Value, Fault>],
        change: &mut StateRevision,
    ) -> Result<Vec<StateChange>, Fault> {
        let (mut changes, mut bytes) = (Vec::new(), 0);
        for (key, value) in keys.iter().zip(values) {
            let Ok(value) = value else { continue };
            // They wait outside the run's memory limit, so they need a bound of their own.
            if bytes > SHARD_BYTES {
                return Err(Fault::invalid("a shard would pass 1 MiB: use fewer keys, or store smaller values"));
            }
            let new = self.retryable(|| change(key, value))?;
            if new != *value {
                bytes += json_size(&new);
                changes.push(StateChange { key: key.clone(), old: std::mem::replace(value, new.clone()), new });
            }
        }
        Ok(changes)
    }

    /// Runs a script's closure that may be run again, and so must not write.
    fn retryable<T>(&self, closure: impl FnOnce() -> T) -> T {
        self.retryable_closures.update(|running| running + 1);
        let outcome = closure();
        self.retryable_closures.update(|running| running - 1);
        outcome
    }

    /// Pauses after losing a race, so that the rivals don't meet again at once.
    fn step_aside(&self, conflicts: u32) {
        let pause = backoff(FIRST_PAUSE, LONGEST_PAUSE, conflicts).mul_f64(fastrand::f64());
        std::thread::sleep(pause.min(self.deadline.at().saturating_duration_since(Instant::now())));
    }
}
