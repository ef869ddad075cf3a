//! Whether a stored object is as an apply would leave it. In doubt the answer is no, which costs one idle request.

use serde_json::{Map, Value, json};

use super::path::FieldPath;
use super::quantity::Quantity;

/// A server rewrites the quantities in these maps, as `0.5` to `500m`.
const OF_QUANTITIES: [&str; 3] = ["limits", "requests", "hard"];
/// Elsewhere a server may drop a field that is empty, 0 or false.
const OF_FREE_TEXT: [&str; 3] = ["data", "labels", "annotations"];

/// Whether `stored` has each value of `wanted`, and `manager` still owns them.
///
/// Values alone would miss what someone has added to a field that is owned whole, such as a Service's selector.
pub fn is_applied(wanted: &Value, stored: &Value, manager: &str) -> bool {
    let Some(entries) = stored["metadata"]["managedFields"].as_array() else { return holds(stored, wanted, "") };
    let mut owned = wanted.clone();
    json_patch::merge(
        &mut owned,
        &json!({"apiVersion": null, "kind": null, "metadata": {"name": null, "namespace": null}}),
    );
    holds(stored, wanted, "")
        && entries.iter().any(|entry| is_apply_of(entry, manager) && owns(&entry["fieldsV1"], &owned))
}

/// The operations of a JSON patch that leave nothing at `paths` but what `wanted` has there.
pub fn removals(wanted: &Value, stored: &Value, manager: &str, paths: &[FieldPath]) -> Vec<Value> {
    // What nobody owns is a default, which the server would only fill in again.
    let has_other_owner = |path: &FieldPath| {
        let Some(entries) = stored["metadata"]["managedFields"].as_array() else { return true };
        let mut others = entries.iter().filter(|entry| !is_apply_of(entry, manager));
        others.any(|entry| path.keys().iter().fold(&entry["fieldsV1"], |set, key| &set[format!("f:{key}")]).is_object())
    };
    let paths: Vec<FieldPath> = paths.iter().map(|path| path.up_to_list(stored)).collect();
    let is_outermost = |index: usize, path: &FieldPath| {
        !paths.iter().enumerate().any(|(place, other)| other.covers(path) && (other != path || place < index))
    };
    let outermost = paths.iter().enumerate().filter(|(index, path)| is_outermost(*index, path)).map(|(_, path)| path);
    outermost
        .filter(|path| !path.get(stored).is_null() && path.get(stored) != path.get(wanted) && has_other_owner(path))
        .map(|path| match path.get(wanted) {
            Value::Null => json!({"op": "remove", "path": path.pointer()}),
            value => json!({"op": "replace", "path": path.pointer(), "value": value}),
        })
        .collect()
}

/// The fields of an object without their values, which may be secret.
pub fn outline(value: &Value) -> Value {
    match value {
        Value::Object(fields) => fields.iter().map(|(key, value)| (key.clone(), outline(value))).collect(),
        Value::Array(items) => items.iter().map(outline).collect(),
        _ => Value::Null,
    }
}

fn is_apply_of(entry: &Value, manager: &str) -> bool {
    entry["manager"] == manager && entry["operation"] == "Apply" && entry["subresource"].is_null()
}

/// `field` is the key under which both lie.
fn holds(stored: &Value, wanted: &Value, field: &str) -> bool {
    match (stored, wanted) {
        (Value::Object(stored), Value::Object(wanted)) => wanted.iter().all(|(key, wanted)| match stored.get(key) {
            None => is_blank(wanted) && !OF_FREE_TEXT.contains(&field),
            Some(stored) if OF_QUANTITIES.contains(&field) && is_same_quantity(stored, wanted) => true,
            Some(stored) => holds(stored, wanted, key),
        }),
        (Value::Array(stored), Value::Array(wanted)) => {
            stored.len() == wanted.len()
                && stored.iter().zip(wanted).all(|(stored, wanted)| holds(stored, wanted, field))
        }
        _ => stored == wanted,
    }
}

fn is_blank(value: &Value) -> bool {
    is_empty(value) || *value == false || *value == 0 || *value == ""
}

fn is_empty(value: &Value) -> bool {
    value.as_object().is_some_and(Map::is_empty) || value.as_array().is_some_and(Vec::is_empty)
}

fn is_same_quantity(one: &Value, other: &Value) -> bool {
    let amount = |value: &Value| value.as_str().map_or_else(|| value.to_string(), Into::into).parse::<Quantity>().ok();
    amount(one).is_some_and(|one| Some(one) == amount(other))
}

/// `set` is in the form of `fieldsV1`, where an empty map stands for a field that is owned whole.
fn owns(set: &Value, wanted: &Value) -> bool {
    let Some(members) = set.as_object() else { return is_empty(wanted) };
    match wanted {
        _ if members.is_empty() => true,
        Value::Object(fields) => fields.iter().all(|(key, wanted)| owns(&set[format!("f:{key}")], wanted)),
        Value::Array(items) => {
            items.iter().all(|item| members.iter().any(|(name, set)| names(name, item) && owns(set, item)))
        }
        _ => true,
    }
}

/// A key that the item leaves out has its default, as a port's protocol may.
fn names(member: &str, item: &Value) -> bool {
    let Some((kind, id)) = member.split_once(':') else { return false };
    match (kind, serde_json::from_str(id)) {
        ("k", Ok(Value::Object(keys))) => keys.iter().all(|(key, id)| item[key].is_null() || item[key] == *id),
        ("v", Ok(id)) => *item == id,
        _ => false,
    }
}
