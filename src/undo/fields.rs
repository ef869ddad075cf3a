//! Puts back the fields that writes replaced, and none that has changed again since.

use serde_json::{Value, json};

use super::{Action, Step};
use crate::journal::Line;
use crate::run::diff::{self, Replaced};

/// `writes` come from the oldest to the newest. Returns the paths of the fields that hold something newer.
pub fn take_back(object: &mut Value, writes: &[&Replaced]) -> Vec<String> {
    let mut paths: Vec<&Vec<String>> = writes.iter().rev().map(|write| &write.path).collect();
    for Replaced { path, old, new } in writes.iter().rev() {
        if at(object, path) == new {
            json_patch::merge(object, &nested(path, old));
        }
    }
    // Whatever is back at a value that some write replaced has been undone, now or before.
    paths.retain(|path| !writes.iter().any(|write| write.path == **path && write.old == *at(object, path)));
    paths.sort();
    paths.dedup();
    paths.into_iter().map(|path| path.join(".")).collect()
}

pub fn revert(line: &Line, present: &Value, writes: &[&Replaced]) -> Step {
    let mut reverted = present.clone();
    let newer = take_back(&mut reverted, writes);
    let (mut patch, mut is_empty) =
        (json!({"metadata": {"resourceVersion": present["metadata"]["resourceVersion"]}}), true);
    for Replaced { path, new, .. } in diff::replaced(present, &reverted) {
        let place = path.iter().fold(&mut patch, |place, key| &mut place[key]);
        (*place, is_empty) = (new, false);
    }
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

fn at<'a>(object: &'a Value, path: &[String]) -> &'a Value {
    path.iter().fold(object, |value, key| &value[key])
}

fn nested(path: &[String], value: &Value) -> Value {
    path.iter().rev().fold(value.clone(), |value, key| json!({key: value}))
}

#[cfg(test)]
mod tests {
    use super::*;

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
