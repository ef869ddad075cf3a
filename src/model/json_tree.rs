//! Reads JSON into a `Value`, whatever its keys. Use it for all that a user or a script can have written.
//!
//! `Value`'s own reader takes a map that starts with the key `$serde_json::private::RawValue` for embedded JSON.

use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

/// Checks the encoding of the whole text once, which is quicker than `from_slice` doing so for each string.
pub fn parse_as<'a, T: Deserialize<'a>>(json: &'a [u8]) -> serde_json::Result<T> {
    str::from_utf8(json).map_or_else(|_| serde_json::from_slice(json), serde_json::from_str)
}

pub fn parse(json: impl AsRef<[u8]>) -> serde_json::Result<Value> {
    parse_as(json.as_ref()).map(|Tree(value)| value)
}

/// For `#[serde(deserialize_with)]`.
pub fn field<'de, D: Deserializer<'de>, T: From<Value>>(deserializer: D) -> Result<T, D::Error> {
    deserializer.deserialize_any(AnyValue).map(T::from)
}

/// As `field`, for a map.
pub fn map_field<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Map<String, Value>, D::Error> {
    Ok(if let Value::Object(fields) = deserializer.deserialize_map(AnyValue)? { fields } else { Map::new() })
}

pub struct Tree(pub Value);

impl<'de> Deserialize<'de> for Tree {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        field(deserializer).map(Self)
    }
}

struct AnyValue;

impl<'de> Visitor<'de> for AnyValue {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, flag: bool) -> Result<Value, E> {
        Ok(flag.into())
    }

    fn visit_i64<E>(self, number: i64) -> Result<Value, E> {
        Ok(number.into())
    }

    fn visit_u64<E>(self, number: u64) -> Result<Value, E> {
        Ok(number.into())
    }

    fn visit_f64<E>(self, number: f64) -> Result<Value, E> {
        Ok(number.into())
    }

    fn visit_str<E>(self, text: &str) -> Result<Value, E> {
        Ok(text.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut sequence: A) -> Result<Value, A::Error> {
        let mut items = Vec::new();
        while let Some(Tree(item)) = sequence.next_element()? {
            items.push(item);
        }
        Ok(Value::Array(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let mut fields = Map::new();
        while let Some((key, Tree(value))) = entries.next_entry()? {
            fields.insert(key, value);
        }
        Ok(Value::Object(fields))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::model::run::RunRecord;

    #[test]
    fn no_key_is_special_in_a_value_or_in_a_stored_run() {
        let odd = json!({"$serde_json::private::RawValue": "x"});
        let value = json!([odd, null, true, -1, u64::MAX, 0.1 + 0.2, "é"]);
        assert_eq!(super::parse(value.to_string()).unwrap(), value);

        let time = "2026-03-04T03:00:00Z";
        let diff = json!([{"path": "a", "old": value, "new": odd}]);
        let run = json!({
            "id": "1", "chore": "a", "version": "v", "trigger": "manual", "event": "manual", "attempt": 1,
            "status": "succeeded", "dryRun": false, "startedAt": time, "durationMs": 1, "result": odd, "error": null,
            "logs": [{"time": time, "level": "info", "message": "", "fields": {"a": odd}}],
            "changes": [
                {"verb": "patch", "resource": "pods", "namespace": null, "name": "a", "diff": diff},
                {"method": "POST", "url": "https://a.example", "body": odd},
            ],
        });
        assert_eq!(json!(serde_json::from_str::<RunRecord>(&run.to_string()).unwrap()), run);
    }
}
