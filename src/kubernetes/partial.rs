//! Objects that hold only the fields under a watch's `keep`.

use serde_json::{Value, json};

use super::lean::decode_lean;
use super::object::LAST_APPLIED;
use super::path::FieldPath;
use super::{Object, decode};

/// The field of `metadata` that marks such an object. It goes wherever a script takes the object, so that a write of
/// it is known for what it is.
const MARK: &str = "keptFields";

/// Its type, its metadata and the fields at `paths`.
pub fn keep(object: Object, paths: &[FieldPath]) -> Object {
    let Ok(whole) = decode_lean(&object.json) else { return object };
    let mut kept = json!({"apiVersion": whole["apiVersion"], "kind": whole["kind"], "metadata": whole["metadata"]});
    for path in paths.iter().map(|path| path.up_to_list(&whole)).filter(|path| !path.get(&whole).is_null()) {
        *path.keys().iter().fold(&mut kept, |value, key| &mut value[key]) = path.get(&whole).clone();
    }
    // These two describe the whole object, and change with any part of it.
    let metadata = &mut kept["metadata"];
    remove(metadata, "managedFields");
    if let Some(annotations) = metadata.get_mut("annotations") {
        remove(annotations, LAST_APPLIED);
    }
    if metadata["annotations"] == json!({}) {
        remove(metadata, "annotations");
    }
    metadata[MARK] = paths.iter().map(ToString::to_string).collect();
    Object { json: kept.to_string().into(), is_partial: true, ..object }
}

/// Whether two versions differ only in what counts the changes of the whole object.
pub fn are_alike(one: &Object, other: &Object) -> bool {
    let content = |object: &Object| {
        let mut object: Value = decode(&object.json).ok()?;
        ["resourceVersion", "generation"].iter().for_each(|field| remove(&mut object["metadata"], field));
        Some(object)
    };
    one.is_partial && content(one).is_some_and(|one| Some(one) == content(other))
}

pub fn is_marked(object: &Value) -> bool {
    !object["metadata"][MARK].is_null()
}

pub fn unmark(object: &mut Value) {
    if let Some(metadata) = object.get_mut("metadata") {
        remove(metadata, MARK);
    }
}

fn remove(map: &mut Value, key: &str) {
    map.as_object_mut().and_then(|fields| fields.remove(key));
}
