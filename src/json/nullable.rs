//! Fields where `null` is a value.

use serde::{Deserialize, Deserializer};

/// Tells `key: null` from a missing key. For `#[serde(default, deserialize_with)]`.
pub fn given<'de, D: Deserializer<'de>, T: Deserialize<'de>>(deserializer: D) -> Result<Option<T>, D::Error> {
    T::deserialize(deserializer).map(Some)
}
