//! The chore's durable store. `Null` stands for no key, both ways.

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A change is a `Lock`, and then either an `Unlock` or a `Swap` that succeeds.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum StateCall {
    /// `State`.
    Get {
        key: String,
    },
    /// `StateEntries`.
    List {
        prefix: String,
    },
    /// `State`. Other writers in this daemon then wait, which spares them conflicts. Safety rests on `Swap` alone.
    Lock {
        key: String,
    },
    /// `Swapped`.
    Swap(StateSwap),
    Unlock,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct StateSwap {
    pub key: String,
    pub old: Value,
    pub new: Value,
    /// From the reply that gave `old`. The swap happens only if it still holds.
    pub version: Option<String>,
}
