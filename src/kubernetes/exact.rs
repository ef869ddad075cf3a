//! What others have added to an object under the paths that are to be exact.

use json_patch::jsonptr::PointerBuf;
use serde_json::{Value, json};

use super::path::FieldPath;
use crate::fault::Fault;

/// The operations of a JSON patch that remove it. What no manager owns is the server's, and stays.
pub fn removals(wanted: &Value, stored: &Value, manager: &str, paths: &[FieldPath]) -> Result<Vec<Value>, Fault> {
    refuse_lists(stored, paths)?;
    let entries = stored["metadata"]["managedFields"].as_array();
    let others =
        entries.map(|all| all.iter().filter(|it| it["manager"] != manager).map(|it| &it["fieldsV1"]).collect());
    let root = Field { pointer: PointerBuf::new(), wanted, stored, others };
    let mut operations = Vec::new();
    for (index, path) in paths.iter().enumerate() {
        let is_covered = paths.iter().enumerate().any(|(place, it)| it.covers(path) && (it != path || place < index));
        if !is_covered {
            path.keys().iter().fold(root.clone(), |field, key| field.child(key)).remove_extras(&mut operations);
        }
    }
    Ok(operations)
}

/// To take the whole list in its place would remove more than the path names.
pub fn refuse_lists(object: &Value, paths: &[FieldPath]) -> Result<(), Fault> {
    match paths.iter().map(|path| (path, path.up_to_list(object))).find(|(path, list)| *path != list) {
        Some((path, list)) => Err(Fault::invalid(format!(
            "`{path}` lies within a list, which can only be exact as a whole: write `{list}`, or leave it out"
        ))),
        None => Ok(()),
    }
}

#[derive(Clone)]
struct Field<'a> {
    pointer: PointerBuf,
    wanted: &'a Value,
    stored: &'a Value,
    /// What each other manager owns of it, in the form of `fieldsV1`. `None` if the object doesn't say.
    others: Option<Vec<&'a Value>>,
}

impl Field<'_> {
    fn child(&self, key: &str) -> Self {
        let member = format!("f:{key}");
        Self {
            pointer: self.pointer.with_trailing_token(key),
            wanted: &self.wanted[key],
            stored: &self.stored[key],
            others: self.others.as_ref().map(|sets| sets.iter().filter_map(|set| set.get(&member)).collect()),
        }
    }

    fn remove_extras(&self, operations: &mut Vec<Value>) {
        if self.stored.is_null() || self.stored == self.wanted || self.others.as_ref().is_some_and(Vec::is_empty) {
            return;
        }
        // A manager that has made a map owns its `.`, or all of it as one value.
        let is_made_by = |set: &&Value| set.get(".").is_some() || **set == json!({});
        let is_anothers = self.wanted.is_null() && self.others.as_ref().is_none_or(|sets| sets.iter().any(is_made_by));
        match (self.stored, self.wanted) {
            (Value::Object(fields), Value::Object(_) | Value::Null) if !is_anothers => {
                fields.keys().for_each(|key| self.child(key).remove_extras(operations));
            }
            (_, Value::Null) => operations.push(json!({"op": "remove", "path": self.pointer.as_str()})),
            (_, value) => operations.push(json!({"op": "replace", "path": self.pointer.as_str(), "value": value})),
        }
    }
}
