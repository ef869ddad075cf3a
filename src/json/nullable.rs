//! Fields where `null` is a value, and those where it is none.

use serde::{Deserialize, Deserializer};
use serde_json::Value;

/// Tells `key: null` from a missing key. For `#[serde(default, deserialize_with)]`.
pub fn given<'de, D: Deserializer<'de>, T: Deserialize<'de>>(deserializer: D) -> Result<Option<T>, D::Error> {
    T::deserialize(deserializer).map(Some)
}

/// Removes each field that is `null`, at any depth.
pub fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, value| !value.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(values) => values.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}
