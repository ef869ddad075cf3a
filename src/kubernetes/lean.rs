//! Parses an object, but leaves its `managedFields` as text. They are half of most objects, and seldom needed.

use std::borrow::Cow;

use serde_json::Value;

use crate::fault::Fault;
use crate::json::parts;
use crate::kubernetes::decode;

pub fn decode_lean(json: &[u8]) -> Result<Value, Fault> {
    let (rest, managed) = set_apart(json);
    let mut object: Value = decode(&rest)?;
    if let Some(place) = object.get_mut("metadata").and_then(|metadata| metadata.get_mut("managedFields")) {
        *place = managed.into();
    }
    Ok(object)
}

/// The object with null for its `managedFields`, and their text.
pub fn set_apart(json: &[u8]) -> (Cow<'_, [u8]>, Option<&str>) {
    match str::from_utf8(json).ok().and_then(|text| parts::around(text, &["metadata", "managedFields"])) {
        Some([before, managed, after]) => ([before, "null", after].concat().into_bytes().into(), Some(managed)),
        None => (json.into(), None),
    }
}

/// The entries of this manager, or of all others, in an object from `decode_lean`.
pub fn managed_fields(object: &Value, manager: &str, mine: bool) -> Vec<Value> {
    let text = object["metadata"]["managedFields"].as_str().unwrap_or_default();
    let mut entries: Vec<Value> = serde_json::from_str(text).unwrap_or_default();
    entries.retain(|entry| (entry["manager"] == manager) == mine);
    entries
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
