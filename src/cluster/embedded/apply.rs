//! Server-side apply. Ownership is kept beside the object rather than in `managedFields`.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::call::Call;
use super::catalog::items;
use super::refusal::Refusal;
use crate::kubernetes::strategic::merge_key;

/// Stands for everyone who wrote a field in another way than by apply.
const UPDATERS: &str = "";

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Step {
    Field(String),
    /// The list item whose `key` field has this JSON text. An empty key means the item itself.
    Item {
        key: &'static str,
        id: String,
    },
}

type Path = Vec<Step>;

/// The fields that each manager has applied.
#[derive(Clone, Default, PartialEq)]
pub struct Owners(BTreeMap<String, BTreeSet<Path>>);

impl Owners {
    /// Lays the call's body over `object`, and removes what its manager alone applied before and now leaves out.
    pub fn apply(&mut self, call: &Call, object: &mut Value) -> Result<(), Refusal> {
        let manager = call.param("fieldManager");
        if manager.is_empty() {
            return Err(Refusal::new(422, "fieldManager: Required value: is required for apply patch"));
        }
        if !call.body["apiVersion"].is_string() || !call.body["kind"].is_string() {
            return Err(Refusal::new(400, "an applied object needs `apiVersion` and `kind`"));
        }
        let manager = format!("{manager}/{}", call.subresource.as_deref().unwrap_or_default());
        let mut wanted = BTreeMap::new();
        flatten(&call.body, &mut Vec::new(), call.resource.is_builtin(), &mut wanted);
        let before = self.0.remove(&manager).unwrap_or_default();

        for (path, value) in &wanted {
            let Some(present) = find(object, path).filter(|_| !is_identity(path)) else { continue };
            if !before.contains(path) && !self.is_owned(path) {
                self.0.entry(UPDATERS.into()).or_default().insert(path.clone());
            }
            if !value.is_object() && present != *value && self.is_owned(path) {
                if call.param("force") != "true" {
                    return Err(Refusal::new(409, format!("Apply failed with a conflict: {}", show(path))));
                }
                self.0.values_mut().for_each(|paths| paths.retain(|owned| owned != path));
            }
        }
        for path in before.iter().filter(|path| !is_identity(path)) {
            if !wanted.keys().any(|kept| kept.starts_with(path)) && !self.is_owned(path) {
                remove(object, path);
            }
        }
        merge(object, &call.body, &mut Vec::new(), call.resource.is_builtin());
        self.0.insert(manager, wanted.into_keys().collect());
        Ok(())
    }

    /// A field that another kind of write has changed belongs to its applier no longer.
    pub fn release_changed(&mut self, old: &Value, new: &Value) {
        for paths in self.0.values_mut() {
            paths.retain(|path| find(new, path).is_some_and(|now| now.is_object() || find(old, path) == Some(now)));
        }
    }

    fn is_owned(&self, path: &Path) -> bool {
        self.0.values().any(|paths| paths.range(path.clone()..).next().is_some_and(|owned| owned.starts_with(path)))
    }
}

/// The field by which the items of the list at `path` merge. Any other list is replaced whole.
fn list_key(path: &[Step], builtin: bool) -> Option<&'static str> {
    let Some(Step::Field(field)) = path.last() else { return None };
    let mut parents = path.iter().rev().skip(1).filter_map(|step| match step {
        Step::Field(parent) => Some(parent.as_str()),
        Step::Item { .. } => None,
    });
    let parent = parents.next().unwrap_or_default();
    // An apply tells these apart by a second key too, so to merge them by one would make one item of two.
    if field == "ports" || field == "topologySpreadConstraints" {
        return None;
    }
    // The lists of a custom resource merge only as its schema says, and that is not known here.
    merge_key(parent, field).filter(|_| builtin || parent == "metadata" && path.len() == 2)
}

fn item_step(key: &'static str, item: &Value) -> Step {
    Step::Item { key, id: if key.is_empty() { item.to_string() } else { item[key].to_string() } }
}

fn position(list: &Value, step: &Step) -> Option<usize> {
    let Step::Item { key, .. } = step else { return None };
    items(list).position(|item| item_step(key, item) == *step)
}

/// Collects each leaf, and each item of a list that merges.
fn flatten<'a>(value: &'a Value, path: &mut Path, builtin: bool, found: &mut BTreeMap<Path, &'a Value>) {
    let children: Vec<_> = match (value, list_key(path, builtin)) {
        (Value::Null, _) => return,
        (Value::Object(fields), _) => fields.iter().map(|(field, child)| (Step::Field(field.clone()), child)).collect(),
        (Value::Array(list), Some(key)) => list.iter().map(|item| (item_step(key, item), item)).collect(),
        _ => return found.extend([(path.clone(), value)]),
    };
    if matches!(path.last(), Some(Step::Item { .. })) {
        found.insert(path.clone(), value);
    }
    for (step, child) in children {
        path.push(step);
        flatten(child, path, builtin, found);
        path.pop();
    }
}

fn merge(target: &mut Value, wanted: &Value, path: &mut Path, builtin: bool) {
    match (&mut *target, wanted, list_key(path, builtin)) {
        (Value::Object(present), Value::Object(fields), _) => {
            for (field, child) in fields.iter().filter(|(_, child)| !child.is_null()) {
                path.push(Step::Field(field.clone()));
                merge(present.entry(field).or_insert(Value::Null), child, path, builtin);
                path.pop();
            }
        }
        (Value::Array(present), Value::Array(list), Some(key)) => {
            for item in list {
                let step = item_step(key, item);
                let Some(known) = present.iter_mut().find(|known| item_step(key, known) == step) else {
                    present.push(item.clone());
                    continue;
                };
                path.push(step);
                merge(known, item, path, builtin);
                path.pop();
            }
        }
        _ => *target = wanted.clone(),
    }
}

fn find<'a>(object: &'a Value, path: &[Step]) -> Option<&'a Value> {
    path.iter().try_fold(object, |value, step| match step {
        Step::Field(field) => value.get(field),
        Step::Item { .. } => value.get(position(value, step)?),
    })
}

/// Also removes the maps and lists that this leaves empty.
fn remove(value: &mut Value, path: &[Step]) {
    let Some((step, rest)) = path.split_first() else { return };
    let index = position(value, step);
    let child = match step {
        Step::Field(field) => value.get_mut(field),
        Step::Item { .. } => index.and_then(|index| value.get_mut(index)),
    };
    let Some(child) = child else { return };
    remove(child, rest);
    if rest.is_empty() || *child == json!({}) || *child == json!([]) {
        match (value, step, index) {
            (Value::Object(fields), Step::Field(field), _) => _ = fields.remove(field),
            (Value::Array(list), _, Some(index)) => _ = list.remove(index),
            _ => {}
        }
    }
}

/// The fields that say which object is meant, and that nobody owns.
fn is_identity(path: &[Step]) -> bool {
    match path {
        [Step::Field(field)] => field == "apiVersion" || field == "kind",
        [Step::Field(parent), Step::Field(field)] if parent == "metadata" => {
            ["name", "namespace", "uid", "resourceVersion"].contains(&field.as_str())
        }
        _ => false,
    }
}

fn show(path: &[Step]) -> String {
    let show_step = |step: &Step| match step {
        Step::Field(field) => format!(".{field}"),
        Step::Item { key, id } => format!("[{key}={id}]"),
    };
    path.iter().map(show_step).collect()
}
