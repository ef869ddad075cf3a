//! The runs that outlast a restart.

use serde_json::json;

use super::{assert_holds, entries, restore};
use crate::fleet::{items, text};
use crate::support::{Daemon, Project, control_plane, eventually_eq};

const HISTORY: &str = "stored/history.yaml";

#[track_caller]
fn assert_has_stored_runs(daemon: &Daemon, newer: usize) {
    let stored = &entries(HISTORY)["runs"];
    eventually_eq("the number of runs", newer + items(stored).len(), || daemon.runs("diary").len());
    let mut listed = daemon.runs("diary");
    listed.retain(|run| items(stored).iter().any(|old| old["id"] == run["id"]));
    assert_holds(&json!(listed), stored, "runs");
    for run in items(stored) {
        assert_holds(&daemon.api.get(&format!("/v1/runs/{}", text(&run["id"]))).ok(), run, "run");
    }
}

#[test]
fn stored_runs_come_back_with_every_field_and_outlast_the_next_save() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    restore(kube, &project, HISTORY);
    let daemon = project.chore("diary", "", "7").serve(&[]);
    assert_has_stored_runs(&daemon, 0);

    let id = daemon.run("diary", "").ok()["id"].take();
    daemon.signal("TERM");
    assert!(daemon.wait().success());
    let daemon = project.serve(&[]);
    assert_has_stored_runs(&daemon, 1);
    assert_eq!(daemon.await_run("diary", |run| run["id"] == id)["result"], 7);
}
