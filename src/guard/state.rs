//! The chore's durable store. A dry run sees its own changes, and drops them at the end.

use std::collections::BTreeMap;

use serde_json::Value;

use super::Guard;
use crate::fault::{ErrorKind, Fault};

const MAX_KEY_BYTES: usize = 512;
const MAX_VALUE_BYTES: usize = 64 << 10;
/// About what a value takes once a script holds it, for each byte of its JSON.
const MEMORY_PER_BYTE: u64 = 2;

impl Guard {
    /// `Null` if there is no such key.
    pub fn state_get(&self, key: &str) -> Result<Value, Fault> {
        self.check()?;
        check_key(key)?;
        if let Some(planned) = self.run.lock().planned_state.get(key) {
            return Ok(planned.clone().unwrap_or_default());
        }
        let value = self.wait(self.store.read(key)).map_err(|fault| during(fault, key))?.value.unwrap_or_default();
        self.run.lock().tape.state(key, &value);
        Ok(value)
    }

    /// `Null` removes the key.
    pub fn state_set(&self, key: &str, value: Value) -> Result<(), Fault> {
        self.state_update(key, &mut |_| Ok::<_, Fault>(value.clone())).map(drop)
    }

    /// Replaces the value atomically, and returns the new one. `Null` stands for no key, both ways.
    pub fn state_update<E: From<Fault>>(
        &self,
        key: &str,
        change: &mut dyn FnMut(Value) -> Result<Value, E>,
    ) -> Result<Value, E> {
        self.check_may_change()?;
        check_key(key)?;
        if self.is_dry_run() {
            let old = self.state_get(key)?;
            let new = self.retryable(|| change(old.clone()))?;
            if new != old {
                self.check_storable(key, &new)?;
                self.run.lock().planned_state.insert(key.into(), Some(new.clone()).filter(|new| !new.is_null()));
                self.note_state_change(key, &old, &new);
            }
            return Ok(new);
        }
        let _turn = self.wait(async { Ok(self.store.turn(key).await) })?;
        let mut conflicts = 0;
        loop {
            let reading = self.wait(self.store.read(key)).map_err(|fault| during(fault, key))?;
            let old = reading.value.clone().unwrap_or_default();
            let new = self.retryable(|| change(old.clone()))?;
            if new != old {
                self.check_storable(key, &new)?;
                let swap = self.store.swap(key, &reading, Some(&new).filter(|new| !new.is_null()), &self.terms.fence);
                if !self.wait(swap).map_err(|fault| during(fault, key))? {
                    self.pause_after_conflict(conflicts)?;
                    conflicts += 1;
                    continue;
                }
                self.note_state_change(key, &old, &new);
            }
            self.run.lock().tape.state(key, &old);
            return Ok(new);
        }
    }

    /// Each key that starts with `prefix`, with its value as JSON text.
    pub fn state_entries(&self, prefix: &str) -> Result<BTreeMap<String, String>, Fault> {
        self.check()?;
        let (mut entries, mut bytes) = (BTreeMap::new(), 0);
        let keep = |key: String, value: Value| {
            let text = value.to_string();
            bytes += (key.len() + text.len()) as u64;
            if bytes * MEMORY_PER_BYTE <= self.limits.memory {
                self.run.lock().tape.state(&key, &value);
                entries.insert(key, text);
            }
        };
        self.wait(self.store.each(prefix, keep)).map_err(|fault| during(fault, prefix))?;
        if bytes * MEMORY_PER_BYTE > self.limits.memory {
            let message =
                "the state entries don't fit in the run's memory: give a longer prefix, or raise `limits.memory`";
            return Err(self.halt(Fault::new(ErrorKind::MemoryLimit, message)));
        }
        for (key, planned) in self.run.lock().planned_state.iter().filter(|(key, _)| key.starts_with(prefix)) {
            match planned {
                Some(value) => entries.insert(key.clone(), value.to_string()),
                None => entries.remove(key),
            };
        }
        Ok(entries)
    }

    /// The last check before a write, as the closure may have taken long or been cut short.
    fn check_storable(&self, key: &str, value: &Value) -> Result<(), Fault> {
        self.check()?;
        let text = value.to_string();
        if text.len() > MAX_VALUE_BYTES {
            return Err(Fault::invalid(format!(
                "the state value of `{key}` is {} bytes, and the limit is 64 KiB: split it over several keys",
                text.len()
            )));
        }
        // The entry is one level deeper than its value, and must parse again.
        if serde_json::from_str::<Value>(&format!("[{text}]")).is_err() {
            return Err(Fault::invalid(format!("the state value of `{key}` is nested too deeply")));
        }
        let run = self.run.lock();
        if run.masker.finds_secret(&text) || run.masker.finds_secret(key) {
            return Err(Fault::denied(
                "state is kept in ConfigMaps, so it must not hold a Secret's value: store its sha256() instead",
            ));
        }
        Ok(())
    }
}

fn check_key(key: &str) -> Result<(), Fault> {
    if (1..=MAX_KEY_BYTES).contains(&key.len()) {
        return Ok(());
    }
    Err(Fault::invalid(format!("a state key needs 1 to {MAX_KEY_BYTES} bytes, and this one has {}", key.len())))
}

fn during(fault: Fault, key: &str) -> Fault {
    if fault.kind.is_fatal() { fault } else { fault.during(format!("state `{key}`")) }
}
