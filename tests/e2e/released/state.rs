//! A script's store.

use serde_json::{Value, json};

use super::{entries, restore};
use crate::support::{Project, control_plane};

const STATE: &str = "stored/state.yaml";

#[track_caller]
fn result(project: &Project, script: &str, body: Value) -> Value {
    project.chore("keeper", "stateName: kept", script);
    project.cli(&["run", "keeper", "-o", "json", "--body", &body.to_string()]).success().json()["result"].take()
}

#[test]
fn stored_values_are_read_back_by_key_and_by_prefix() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    restore(kube, &project, STATE);
    let stored = entries(STATE);

    let by_key = result(&project, "event.body.map(|key| state::get(key))", stored.keys().cloned().collect());
    assert_eq!(by_key, stored.values().cloned().collect::<Value>());
    let listed = result(&project, r#"[state::entries(), state::entries("seen/").keys()]"#, Value::Null);
    assert_eq!(listed, json!([stored, ["seen/a b", "seen/ü"]]));
}

#[test]
fn stored_values_can_be_changed_and_the_others_stay() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    restore(kube, &project, STATE);

    let change = r#"
        state::set("text", "new"); state::remove("flag"); state::set("gone", "back");
        state::update("count", |count| count + 1)"#;
    assert_eq!(result(&project, change, Value::Null), 42);
    let mut expected = Value::Object(entries(STATE));
    json_patch::merge(&mut expected, &json!({"text": "new", "flag": null, "gone": "back", "count": 42}));
    assert_eq!(result(&project, "state::entries()", Value::Null), expected);
}
