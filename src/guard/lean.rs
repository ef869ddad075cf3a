//! Parses an object, but leaves its `managedFields` as text. They are half of most objects, and seldom needed.

use std::fmt;

use serde::de::{Deserialize, DeserializeSeed, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use crate::cluster::{decode, decode_tree};
use crate::model::fault::Fault;
use crate::model::json_tree::Tree;

pub fn decode_lean(json: &[u8]) -> Result<Value, Fault> {
    decode(json).map(|Lean(object)| object).or_else(|_| decode_tree(json))
}

/// The entries of this manager, or of all others, in an object from `decode_lean`.
pub(super) fn managed_fields(object: &Value, manager: &str, mine: bool) -> Vec<Value> {
    let text = object["metadata"]["managedFields"].as_str().unwrap_or_default();
    let mut entries: Vec<Value> = serde_json::from_str(text).unwrap_or_default();
    entries.retain(|entry| (entry["manager"] == manager) == mine);
    entries
}

struct Lean(Value);

impl<'de> Deserialize<'de> for Lean {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Level::Object.deserialize(deserializer).map(Self)
    }
}

#[derive(Clone, Copy)]
enum Level {
    Object,
    Metadata,
}

impl<'de> DeserializeSeed<'de> for Level {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        deserializer.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for Level {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let mut fields = Map::new();
        while let Some(key) = entries.next_key::<String>()? {
            let value = match (self, key.as_str()) {
                (Self::Object, "metadata") => entries.next_value_seed(Self::Metadata)?,
                (Self::Metadata, "managedFields") => entries.next_value::<&RawValue>()?.get().into(),
                _ => entries.next_value::<Tree>()?.0,
            };
            fields.insert(key, value);
        }
        Ok(fields.into())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_objects_own_managed_fields_stay_text() {
        let template = json!({"metadata": {"managedFields": [1]}});
        let entries = json!([{"manager": "me"}, {"manager": "you"}]);
        let object = json!({"metadata": {"name": "a", "managedFields": entries}, "spec": template});
        let lean = decode_lean(object.to_string().as_bytes()).unwrap();
        assert_eq!(lean, json!({"metadata": {"name": "a", "managedFields": entries.to_string()}, "spec": template}));
        assert_eq!(managed_fields(&lean, "me", false), [json!({"manager": "you"})]);
        assert_eq!(decode_lean(br#"{"metadata": null}"#).unwrap(), json!({"metadata": null}));
    }
}
