//! The fields in which two JSON values differ.

use std::collections::BTreeSet;
use std::fmt::Write;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::run::FieldChange;

/// What names an object or is the server's bookkeeping, and so tells nothing about a change.
const NOISE: [&str; 9] = [
    "apiVersion",
    "kind",
    "metadata.name",
    "metadata.namespace",
    "metadata.uid",
    "metadata.creationTimestamp",
    "metadata.resourceVersion",
    "metadata.generation",
    "metadata.managedFields",
];

/// A field that a write changed, in a form that can be applied again. `Null` stands for no field.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Replaced {
    pub path: Vec<String>,
    pub old: Value,
    pub new: Value,
}

/// Like `objects`, but a list is one value, since the place of an item says nothing once others have moved.
pub fn replaced(old: &Value, new: &Value) -> Vec<Replaced> {
    let (mut found, mut open) = (Vec::new(), vec![(Vec::<String>::new(), old, new)]);
    while let Some((path, old, new)) = open.pop() {
        if old == new || NOISE.iter().any(|noise| noise.split('.').eq(&path)) {
            continue;
        }
        let are_maps = [old, new].iter().all(|value| value.is_object() || value.is_null());
        let keys: BTreeSet<&String> = fields(old).chain(fields(new)).map(|(key, _)| key).collect();
        if !are_maps || keys.is_empty() {
            found.push(Replaced { path, old: old.clone(), new: new.clone() });
            continue;
        }
        // An empty map can mean the opposite of none, as a selector does, so the map itself is a change too.
        if old.is_null() && !path.is_empty() {
            found.push(Replaced { path: path.clone(), old: Value::Null, new: Value::Object(Default::default()) });
        }
        open.extend(
            keys.into_iter().rev().map(|key| ([&path[..], std::slice::from_ref(key)].concat(), &old[key], &new[key])),
        );
    }
    found
}

/// Compares two versions of an object. `Null` stands for no object.
pub fn objects(old: &Value, new: &Value) -> Vec<FieldChange> {
    compare("", old, new, &NOISE)
}

/// Compares any two values, under the path `root`.
pub fn values(root: &str, old: &Value, new: &Value) -> Vec<FieldChange> {
    compare(root, old, new, &[])
}

fn compare(root: &str, old: &Value, new: &Value, skipped: &[&str]) -> Vec<FieldChange> {
    let mut changes = Vec::new();
    if old != new {
        walk(&mut root.to_owned(), old, new, skipped, &mut changes);
    }
    changes
}

/// `old` and `new` differ. The caller checks that, so that no path is built for what is the same.
fn walk(path: &mut String, old: &Value, new: &Value, skipped: &[&str], changes: &mut Vec<FieldChange>) {
    if skipped.contains(&path.as_str()) {
        return;
    }
    let parent_length = path.len();
    match (old, new) {
        (Value::Object(_) | Value::Null, Value::Object(_) | Value::Null)
            if fields(old).chain(fields(new)).next().is_some() =>
        {
            let kept = fields(old).map(|(key, item)| (key, item, &new[key]));
            let added =
                fields(new).filter(|(key, _)| old.get(key).is_none()).map(|(key, item)| (key, &Value::Null, item));
            for (key, old, new) in kept.chain(added).filter(|(_, old, new)| old != new) {
                push_key(path, key);
                walk(path, old, new, skipped, changes);
                path.truncate(parent_length);
            }
        }
        (Value::Array(old_items), Value::Array(new_items)) => {
            for index in (0..old_items.len().max(new_items.len())).filter(|&index| old[index] != new[index]) {
                let _ = write!(path, "[{index}]");
                walk(path, &old[index], &new[index], skipped, changes);
                path.truncate(parent_length);
            }
        }
        _ => {
            let present = |value: &Value| (!value.is_null()).then(|| value.clone());
            changes.push(FieldChange { path: path.clone(), old: present(old), new: present(new) });
        }
    }
}

fn fields(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

fn push_key(path: &mut String, key: &str) {
    if key.is_empty() || !key.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'-') {
        let _ = write!(path, "[{}]", Value::from(key));
        return;
    }
    if !path.is_empty() {
        path.push('.');
    }
    path.push_str(key);
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_diff_names_each_changed_leaf_and_no_bookkeeping() {
        let old =
            json!({"metadata": {"resourceVersion": "1"}, "spec": {"gone": 1, "ports": [{"port": 80}], "same": 1}});
        let new = json!({
            "metadata": {"resourceVersion": "2", "labels": {"a.b/c": "x"}},
            "spec": {"ports": [{"port": 81}, {"port": 82}], "same": 1},
        });
        let expected = json!([
            {"path": "metadata.labels[\"a.b/c\"]", "new": "x"},
            {"path": "spec.gone", "old": 1},
            {"path": "spec.ports[0].port", "old": 80, "new": 81},
            {"path": "spec.ports[1].port", "new": 82},
        ]);
        assert_eq!(json!(objects(&old, &new)), expected);
    }
}
