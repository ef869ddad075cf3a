//! `enqueue`.

use super::*;
use crate::support::control_plane;

#[test]
fn enqueue_gives_another_object_a_run_but_a_requested_plan_only_lists_it() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    fill(&kube.api("configmaps", &project.namespace), 2);
    let script = format!(
        r#"if event.type == "http" {{ enqueue("maps", "$NS", event.body); enqueue("maps", "$NS", "absent"); event.caller }} else {{ {DESCRIBE} }}"#
    );
    let daemon = project.chore("job", &watching("name: maps, events: []"), &script).serve(&[]);
    await_active(&daemon, "job");
    let plan = daemon.api.post("/v1/chores/job/run?dryRun=true", json!("item-0")).ok();
    assert_eq!(plan["enqueued"][1], json!({"trigger": "maps", "namespace": project.namespace, "name": "item-0"}));
    daemon.run("job", json!("item-1")).ok();
    await_results(&daemon, "job", &["static-token", "static-token", "resync item-1 0"]);
    project.write("scripts/job.rhai", r#"enqueue("map", "$NS", "a")"#);
    project.cli(&["check"]).exits(1).says("did you mean `maps`?");
    project.cli(&["run", "job"]).exits(1).says("no watch trigger `map`");
}

#[test]
fn what_a_run_enqueues_waits_for_its_approval() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    fill(&kube.api("configmaps", &project.namespace), 1);
    let script = r#"if event.type == "http" { enqueue("watch", "$NS", "item-0"); } event.type"#;
    let daemon = project.chore("job", &(watching("events: []") + "approval: {over: {deletes: 5}}"), script).serve(&[]);
    await_active(&daemon, "job");
    let plan = daemon.run("job", "").json();
    assert_eq!(plan["status"], "pending");
    daemon.api.post(&format!("/v1/runs/{}/approve", id(&plan)), "").ok();
    await_results(&daemon, "job", &["http", "resync"]);
}

#[test]
fn runs_that_keep_queuing_each_other_are_slowed_and_reported() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    fill(&kube.api("configmaps", &project.namespace), 1);
    let daemon = project.chore("job", &watching(""), r#"enqueue("watch", event.namespace, event.name)"#).serve(&[]);
    await_impaired(&daemon, "job", "slowed", "keep queuing each other");
}
