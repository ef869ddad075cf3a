//! The files that a chore falls back on.

use serde_json::json;

use super::{document, restore};
use crate::support::{Project, control_plane};

const LAST_GOOD: &str = "stored/last-good.yaml";

#[test]
fn the_stored_files_run_after_a_broken_edit() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    restore(kube, &project, LAST_GOOD);
    // No part of the result can come from these: the param differs, and the library is gone.
    let edited = json!({"greet.yaml": "params: {name: nobody}", "greet.rhai": "let = ;"});
    let metadata = json!({"name": "chores", "labels": {"chores": "yes"}});
    kube.api("configmaps", &project.namespace).create(json!({"metadata": metadata, "data": edited}));

    let daemon = project.serve(&["--config-maps=chores=yes"]);
    assert_eq!(daemon.run("greet", "").ok()["result"], "hello, world");
    let chore = daemon.chore("greet");
    assert_eq!(chore["loadError"]["file"], "greet.rhai");
    assert_eq!(chore["loaded"]["files"], document(LAST_GOOD)["data"]);
}
