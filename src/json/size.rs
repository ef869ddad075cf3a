//! Estimates of how much room a value takes, for things that must stay within a budget.

use serde_json::Value;

/// About the length of the value's JSON.
pub fn json_size(value: &Value) -> usize {
    match value {
        Value::String(text) => text.len() + 3,
        Value::Array(items) => items.iter().map(json_size).sum::<usize>() + 2,
        Value::Object(map) => map.iter().map(|(key, item)| key.len() + 3 + json_size(item)).sum::<usize>() + 2,
        _ => 8,
    }
}
