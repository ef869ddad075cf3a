//! The chore's durable store. `Null` stands for no key, both ways.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::fault::Fault;
use crate::kubernetes::Cursor;

const MAX_KEY_BYTES: usize = 512;
const MAX_VALUE_BYTES: usize = 64 << 10;

/// A change that depends on the old value is a `Lock`, and then either an `Unlock` or a `Swap` that succeeds.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum StateCall {
    /// `State`.
    Get {
        key: String,
    },
    /// `StatePage`.
    List(StateList),
    /// `Locked`. The keys must lie in one shard. Other writers in this daemon then wait, which spares them conflicts.
    /// Safety rests on `Swap` alone.
    Lock {
        keys: Vec<String>,
    },
    /// `Stored` or `Overtaken`.
    Swap {
        changes: Vec<StateChange>,
        /// From the reply that gave the old values. The swap happens only if it still holds.
        version: Option<String>,
    },
    /// `Stored`. The keys must lie in one shard. The host fills in their old values, whatever those are.
    Put(Vec<StateChange>),
    Unlock,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct StateChange {
    pub key: String,
    pub old: Value,
    pub new: Value,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct StateList {
    pub prefix: String,
    /// `None` for the first page.
    pub continues: Option<Cursor>,
    /// The pages need not all show the same moment.
    pub may_resume: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct StatePage {
    /// Keys, with their values as JSON text.
    pub entries: BTreeMap<String, String>,
    /// What is wrong with each entry that was left out.
    pub damage: Vec<String>,
    pub next: Option<Cursor>,
}

impl StateChange {
    /// Whether a store can hold it.
    pub fn check(&self) -> Result<(), Fault> {
        check_key(&self.key)?;
        check_value(&self.key, &self.new)
    }
}

impl StateCall {
    pub fn check(&self) -> Result<(), Fault> {
        match self {
            Self::Get { key } => check_key(key),
            Self::Lock { keys } => keys.iter().try_for_each(|key| check_key(key)),
            Self::Swap { .. } | Self::Put(_) => self.writes().iter().try_for_each(StateChange::check),
            Self::List(_) | Self::Unlock => Ok(()),
        }
    }

    /// What it sets out to write.
    pub fn writes(&self) -> &[StateChange] {
        match self {
            Self::Swap { changes, .. } | Self::Put(changes) => changes,
            Self::Get { .. } | Self::List(_) | Self::Lock { .. } | Self::Unlock => &[],
        }
    }

    /// Once it has been answered: those of its writes that made a difference.
    pub fn changes(&self) -> impl Iterator<Item = &StateChange> {
        self.writes().iter().filter(|change| change.old != change.new)
    }
}

fn check_key(key: &str) -> Result<(), Fault> {
    if (1..=MAX_KEY_BYTES).contains(&key.len()) {
        return Ok(());
    }
    Err(Fault::invalid(format!("a state key needs 1 to {MAX_KEY_BYTES} bytes, and this one has {}", key.len())))
}

fn check_value(key: &str, value: &Value) -> Result<(), Fault> {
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
    Ok(())
}
