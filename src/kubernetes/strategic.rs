//! What a strategic merge patch makes of a built-in object, for where no API server can be asked.

use serde_json::{Map, Value};

/// The field by which the items of the list `field` merge. An empty one means the item itself.
///
/// `None` for a list that is replaced whole, or that is too rare to be known here.
pub fn merge_key(parent: &str, field: &str) -> Option<&'static str> {
    match (parent, field) {
        ("metadata", "finalizers") => Some(""),
        ("metadata", "ownerReferences") => Some("uid"),
        ("containers" | "initContainers", "ports") => Some("containerPort"),
        ("spec", "ports") => Some("port"),
        ("", "secrets" | "webhooks")
        | ("spec", "imagePullSecrets" | "schedulingGates")
        | (_, "containers" | "initContainers" | "ephemeralContainers" | "env" | "volumes") => Some("name"),
        (_, "volumeMounts") => Some("mountPath"),
        (_, "volumeDevices") => Some("devicePath"),
        (_, "hostAliases") => Some("ip"),
        (_, "topologySpreadConstraints") => Some("topologyKey"),
        (_, "conditions") => Some("type"),
        _ => None,
    }
}

pub fn merge(object: &mut Value, patch: &Value) {
    merge_value(object, patch, "", "");
}

fn merge_value(target: &mut Value, patch: &Value, parent: &str, field: &str) {
    match (patch, merge_key(parent, field)) {
        (Value::Object(changes), _) => *target = merged_map(target.take(), changes, field).into(),
        (Value::Array(items), Some(key)) => *target = merged_list(target.take(), items, key, field).into(),
        _ => *target = patch.clone(),
    }
}

fn merged_map(old: Value, changes: &Map<String, Value>, field: &str) -> Map<String, Value> {
    let mut fields = match (old, changes.get("$patch").and_then(Value::as_str)) {
        (_, Some("delete")) => return Map::new(),
        (Value::Object(fields), None | Some("merge")) => fields,
        _ => Map::new(),
    };
    if let Some(Value::Array(retained)) = changes.get("$retainKeys") {
        fields.retain(|key, _| retained.iter().any(|kept| kept == key));
    }
    for (key, change) in changes {
        if let Some(list) = key.strip_prefix("$deleteFromPrimitiveList/")
            && let (Some(Value::Array(items)), Value::Array(unwanted)) = (fields.get_mut(list), change)
        {
            items.retain(|item| !unwanted.contains(item));
        } else if change.is_null() {
            fields.remove(key);
        } else if !key.starts_with('$') {
            merge_value(fields.entry(key).or_insert(Value::Null), change, field, key);
        }
    }
    fields
}

fn merged_list(old: Value, changes: &[Value], key: &str, field: &str) -> Vec<Value> {
    let is_same = |one: &Value, other: &Value| if key.is_empty() { one == other } else { one[key] == other[key] };
    let mut items = match old {
        Value::Array(items) if changes.iter().all(|change| change["$patch"] != "replace") => items,
        _ => Vec::new(),
    };
    // A server puts a new item behind the one that precedes it in the patch, or else in front.
    let mut place = 0;
    for change in changes {
        match (items.iter().position(|item| is_same(item, change)), change["$patch"].as_str()) {
            (Some(index), Some("delete")) => {
                items.remove(index);
                place -= usize::from(index < place);
            }
            (_, Some(_)) => {}
            (found, None) => {
                let index = found.unwrap_or_else(|| {
                    items.insert(place, Value::Null);
                    place
                });
                merge_value(&mut items[index], change, "", field);
                place = index + 1;
            }
        }
    }
    items
}
