//! Puts back the fields that writes replaced, and none that has changed again since.

use serde_json::{Value, json};

use super::{Action, Step};
use crate::journal::Line;
use crate::run::diff::{self, Replaced};

/// `writes` come from the oldest to the newest. Returns the paths of the fields that hold something newer.
pub fn take_back(object: &mut Value, writes: &[&Replaced]) -> Vec<String> {
    let mut paths: Vec<&Vec<String>> = writes.iter().rev().map(|write| &write.path).collect();
    for Replaced { path, old, new } in writes.iter().rev() {
        if at(object, path) == new && has_room(object, path) {
            json_patch::merge(object, &nested(path, old));
        }
    }
    // Whatever is back at a value that some write replaced has been undone, now or before.
    paths.retain(|path| !writes.iter().any(|write| write.path == **path && write.old == *at(object, path)));
    paths.sort();
    paths.dedup();
    let all = paths.clone();
    paths.retain(|path| !all.iter().any(|inner| inner != path && inner.starts_with(path)));
    paths.into_iter().map(|path| path.join(".")).collect()
}

pub fn revert(line: &Line, present: &Value, writes: &[&Replaced]) -> Step {
    let mut reverted = present.clone();
    let newer = take_back(&mut reverted, writes);
    let mut patch = merge_patch(present, &reverted);
    let is_empty = patch == json!({});
    json_patch::merge(&mut patch, &json!({"metadata": {"resourceVersion": present["metadata"]["resourceVersion"]}}));
    let note = (!newer.is_empty()).then(|| format!("something newer stays in {}", newer.join(", ")));
    if is_empty {
        return Step::new(line, Action::Leave(note.unwrap_or_else(|| "it is as it was".into())));
    }
    Step {
        diff: diff::objects(present, &reverted),
        notes: Vec::from_iter(note),
        ..Step::new(line, Action::Revert(patch))
    }
}

fn merge_patch(old: &Value, new: &Value) -> Value {
    let (Value::Object(old_fields), Value::Object(new_fields)) = (old, new) else { return new.clone() };
    let changed = old_fields.keys().chain(new_fields.keys()).filter(|key| old[key] != new[key]);
    changed.map(|key| (key.clone(), merge_patch(&old[key], &new[key]))).collect()
}

fn at<'a>(object: &'a Value, path: &[String]) -> &'a Value {
    path.iter().fold(object, |value, key| &value[key])
}

/// False if someone has put another kind of value where the field's map was.
fn has_room(object: &Value, path: &[String]) -> bool {
    (0..path.len()).all(|depth| matches!(at(object, &path[..depth]), Value::Object(_) | Value::Null))
}

fn nested(path: &[String], value: &Value) -> Value {
    path.iter().rev().fold(value.clone(), |value, key| json!({key: value}))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_map_that_a_write_made_goes_with_its_last_field() {
        let (before, after) =
            (json!({"spec": {"n": 1}}), json!({"spec": {"n": 1, "selector": {"matchLabels": {"a": "b"}}}}));
        let (writes, mut reverted) = (diff::replaced(&before, &after), after.clone());
        assert!(take_back(&mut reverted, &Vec::from_iter(&writes)).is_empty());
        assert_eq!(merge_patch(&after, &reverted), json!({"spec": {"selector": null}}));
    }

    #[test]
    fn a_newer_value_in_the_place_of_a_fields_map_stays() {
        let writes = diff::replaced(&json!({"a": {"x": 1, "y": 1}}), &json!({"a": {"y": 1}}));
        let mut present = json!({"a": "newer"});
        assert_eq!(take_back(&mut present, &Vec::from_iter(&writes)), ["a.x"]);
        assert_eq!(present, json!({"a": "newer"}));
    }

    #[test]
    fn writes_are_taken_back_in_turn_and_a_newer_value_stays() {
        let versions = [
            json!({"a": 1, "b": [1], "c": 1}),
            json!({"a": 2, "b": [1, 2], "d": 1}),
            json!({"a": 3, "b": [1, 2], "d": 1}),
        ];
        let writes: Vec<Replaced> = versions.windows(2).flat_map(|pair| diff::replaced(&pair[0], &pair[1])).collect();
        let writes: Vec<&Replaced> = writes.iter().collect();

        let mut present = json!({"a": 3, "b": [1, 2, 3], "d": 1, "e": 1});
        let expected = json!({"a": 1, "b": [1, 2, 3], "c": 1, "e": 1});
        for _ in ["the first time", "and again"] {
            assert_eq!(take_back(&mut present, &writes), ["b"]);
            assert_eq!(present, expected);
        }
    }
}
