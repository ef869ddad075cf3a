//! Whether a stored object is as an apply would leave it. In doubt the answer is no, which costs one idle request.

use serde_json::{Map, Value, json};

use super::quantity::Quantity;
use super::resource::{builtin, group_of};

/// A server rewrites the quantities in these maps, as `0.5` to `500m`.
const OF_QUANTITIES: [&str; 3] = ["limits", "requests", "hard"];
/// Elsewhere a server may drop a field that is empty, 0 or false.
const OF_FREE_TEXT: [&str; 3] = ["data", "labels", "annotations"];

/// Whether `stored` has each value of `wanted`, and `manager` still owns them.
///
/// Values alone would miss what someone has added to a field that is owned whole, such as a Service's selector.
pub fn is_applied(wanted: &Value, stored: &Value, manager: &str) -> bool {
    let group = group_of(stored["apiVersion"].as_str().unwrap_or_default());
    let is_built_in = builtin::all().any(|known| known.group == group && stored["kind"] == known.kind);
    let has_values = holds(stored, wanted, "", is_built_in);
    let Some(entries) = stored["metadata"]["managedFields"].as_array() else { return has_values };
    let mut owned = wanted.clone();
    json_patch::merge(
        &mut owned,
        &json!({"apiVersion": null, "kind": null, "metadata": {"name": null, "namespace": null}}),
    );
    has_values && entries.iter().any(|entry| is_apply_of(entry, manager) && owns(&entry["fieldsV1"], &owned))
}

/// Whether `manager` has applied any field of it.
pub fn has_applied(stored: &Value, manager: &str) -> bool {
    stored["metadata"]["managedFields"].as_array().into_iter().flatten().any(|entry| is_apply_of(entry, manager))
}

/// Whether anyone else has written more than its status.
pub fn has_other_writer(stored: &Value, manager: &str) -> bool {
    let mut entries = stored["metadata"]["managedFields"].as_array().into_iter().flatten();
    entries.any(|entry| entry["manager"] != manager && entry["subresource"] != "status")
}

/// Its `managedFields` less what `manager` has written in other ways than by apply, if there is any such entry.
pub fn without_updates(stored: &Value, manager: &str) -> Option<Vec<Value>> {
    let entries = stored["metadata"]["managedFields"].as_array()?;
    let is_update = |entry: &&Value| {
        entry["manager"] == manager && entry["operation"] == "Update" && entry["subresource"].is_null()
    };
    entries
        .iter()
        .any(|entry| is_update(&entry))
        .then(|| entries.iter().filter(|entry| !is_update(entry)).cloned().collect())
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

/// `field` is the key under which both lie. A server rewrites only the values of a built-in kind.
fn holds(stored: &Value, wanted: &Value, field: &str, is_built_in: bool) -> bool {
    match (stored, wanted) {
        // An empty selector selects everything.
        (Value::Object(stored), Value::Object(wanted)) if wanted.is_empty() => stored.is_empty(),
        (Value::Object(stored), Value::Object(wanted)) => wanted.iter().all(|(key, wanted)| match stored.get(key) {
            None => is_built_in && is_blank(wanted) && !OF_FREE_TEXT.contains(&field),
            Some(stored) if is_built_in && OF_QUANTITIES.contains(&field) && is_same_quantity(stored, wanted) => true,
            Some(stored) => holds(stored, wanted, key, is_built_in),
        }),
        (Value::Array(stored), Value::Array(wanted)) => {
            stored.len() == wanted.len()
                && stored.iter().zip(wanted).all(|(stored, wanted)| holds(stored, wanted, field, is_built_in))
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_a_server_would_rewrite_passes_for_the_same() {
        let is_same = |api_version: &str, wanted: Value, stored: Value| {
            let [wanted, stored] =
                [wanted, stored].map(|spec| json!({"apiVersion": api_version, "kind": "Pod", "spec": spec}));
            is_applied(&wanted, &stored, "a")
        };
        let rewritten =
            [(json!({"limits": {"a": "1.10"}}), json!({"limits": {"a": "1100m"}})), (json!({"a": false}), json!({}))];
        for (wanted, stored) in rewritten {
            assert!(is_same("v1", wanted.clone(), stored.clone()) && !is_same("example.com/v1", wanted, stored));
        }
        assert!(!is_same("v1", json!({"selector": {}}), json!({"selector": {"a": "b"}})));
        assert!(!is_same("v1", json!({"data": {"a": ""}}), json!({"data": {}})));
        assert!(!is_same("v1", json!({"args": ["a"]}), json!({"args": ["a", "b"]})));
    }
}
