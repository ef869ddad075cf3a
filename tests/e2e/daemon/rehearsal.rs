//! Edits that have to pass their tests and a dry run.

use super::*;
use crate::api::client;
use crate::support::control_plane;

fn rehearsed(rest: &str) -> String {
    format!("{}{}{rest}\n", watching(""), granting(&["configmaps"]))
}

#[track_caller]
fn await_held(daemon: &Daemon, words: &str) -> Value {
    eventually(&format!("an edit held for `{words}`"), || {
        Some(daemon.chore("job")).filter(|chore| chore["loadError"].to_string().contains(words))
    })
}

#[track_caller]
fn await_live(daemon: &Daemon, script: &str) {
    eventually_eq("the script that runs", json!(script), || daemon.chore("job")["loaded"]["files"]["job.rhai"].clone());
}

#[test]
fn an_edit_that_would_pass_the_budget_is_held_through_a_restart_until_it_is_overruled() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let maps = kube.api("configmaps", &project.namespace);
    fill(&maps, 8);
    let daemon = project.chore("job", &rehearsed("rehearse: true\nbudget: {deletes: 3}"), DESCRIBE).serve(&[]);
    await_live(&daemon, DESCRIBE);
    eventually("the last good version", || maps.get("kubechore-last-good-job"));
    project.write("scripts/job.rhai", DELETE_IT);
    let error = await_held(&daemon, "plans 8 deletes")["loadError"].to_string();
    assert!(error.contains("item-0") && error.contains("kubechore accept job"), "{error}");
    project.cli(&["run", "job", "--all", "--dry-run"]).exits(1).says("8 to delete").says("exceeds its `budget`");

    client(&project, &daemon, &["status", "job"]).says("The latest edit failed its rehearsal");

    // With these gone it would pass, but nobody has changed it.
    (1..8).for_each(|n| maps.delete(&format!("item-{n}")));
    let daemon = restart(&project, daemon, &[]);
    await_held(&daemon, "plans 8 deletes");
    await_results(&daemon, "job", &["added item-0 0"]);
    client(&project, &daemon, &["accept", "job"]).success();
    await_live(&daemon, DELETE_IT);
    client(&project, &daemon, &["accept", "job"]).exits(1).says("no edit of `job` is held");
}

#[test]
fn a_failing_test_holds_an_edit_in_a_config_map_on_every_replica_and_an_event_says_why() {
    let Some(kube) = control_plane() else { return };
    let (project, flags) = (Project::on(kube), ["--config-maps=chores=yes", "--leader-elect"]);
    let maps = kube.api("configmaps", &project.namespace);
    let test = |n: u32| format!("cases: [{{name: it counts, steps: [{{event: manual, expect: {{result: {n}}}}}]}}]");
    let files = json!({"job.yaml": "rehearse: true", "job.rhai": "1", "job.test.yaml": test(0)});
    maps.create(json!({"metadata": {"name": "chores", "labels": {"chores": "yes"}}, "data": files}));
    let leader = project.serve(&flags);
    leader.await_log("leading");
    let follower = project.serve(&flags);
    await_live(&leader, "1");

    maps.patch("chores", json!({"data": {"job.rhai": "2"}}));
    await_held(&leader, "the test `it counts` fails");
    follower.await_log("the test `it counts` fails");
    let events = kube.api("events", &project.namespace);
    eventually("the Event", || events.list().iter().any(|event| event["message"].to_string().contains("it counts")));
    assert_eq!(leader.run("job", "").ok()["result"], 1);

    maps.patch("chores", json!({"data": {"job.test.yaml": test(2)}}));
    await_live(&leader, "2");
    leader.signal("TERM");
    follower.await_log("leading");
    await_live(&follower, "2");
}

#[test]
fn only_a_failure_that_the_running_version_lacks_holds_an_edit() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    fill(&kube.api("configmaps", &project.namespace), 3);
    let failing_for = |names: &str| format!(r#"if event.name in [{names}] {{ throw "no"; }}"#);
    let (first, fix) = (failing_for(r#""item-0", "item-1""#), failing_for(r#""item-0""#));
    let file = rehearsed("rehearse: true\nlimits: {deletes: 1}");
    let daemon = project.chore("job", &file, &first).serve(&[]);
    await_live(&daemon, &first);
    project.write("scripts/job.rhai", &fix);
    await_live(&daemon, &fix);

    project.write("scripts/job.rhai", &failing_for(r#""item-2""#));
    await_held(&daemon, "item-2");
    project.write("scripts/job.rhai", &format!(r#"if event.name == "item-0" {{ {DELETE_ALL} }}"#));
    await_held(&daemon, "limits.deletes");
}

#[test]
fn a_held_edit_can_still_suspend_the_chore_and_only_a_plain_no_turns_rehearsal_off() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    fill(&kube.api("configmaps", &project.namespace), 1);
    let daemon = project.chore("job", &rehearsed("rehearse: true"), "1").serve(&[]);
    project.chore("job", &rehearsed("suspend: true"), r#"throw "wrong""#);
    eventually("the brake", || daemon.chore("job")["state"] == "suspended");
    await_held(&daemon, "wrong");
    await_live(&daemon, "1");
    project.write("schedules/job.yaml", &rehearsed("rehearse: false"));
    await_live(&daemon, r#"throw "wrong""#);
}

#[test]
fn the_edit_that_turns_rehearsal_on_is_held_through_a_restart_too() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let maps = kube.api("configmaps", &project.namespace);
    let daemon = project.write("scripts/wrong.rhai", r#"throw "wrong""#).chore("job", "", "1").serve(&[]);
    project.write("schedules/job.yaml", "rehearse: true\nscript: wrong.rhai");
    await_held(&daemon, "wrong");
    eventually("the last good version", || maps.get("kubechore-last-good-job"));
    assert_eq!(restart(&project, daemon, &[]).run("job", "").ok()["result"], 1);
}

#[test]
fn a_held_edit_does_not_pass_for_a_first_version_after_its_chore_was_gone() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let maps = kube.api("configmaps", &project.namespace);
    let chores = |script: &str| json!({"metadata": {"name": "chores", "labels": {"chores": "yes"}}, "data": {"job.yaml": "rehearse: true", "job.rhai": script}});
    maps.create(chores("1"));
    let daemon = project.serve(&["--config-maps=chores=yes"]);
    maps.patch("chores", chores(r#"throw "wrong""#));
    await_held(&daemon, "the edit is held");
    maps.delete("chores");
    eventually("the chore to go", || daemon.api.get("/v1/chores/job").status == 404);
    eventually("its last good version to go", || maps.get("kubechore-last-good-job").is_none());

    maps.create(chores(r#"throw "wrong""#));
    eventually("the chore to return", || daemon.api.get("/v1/chores/job").status == 200);
    assert_eq!(await_held(&daemon, "the edit is held")["state"], "invalid");
    let daemon = restart(&project, daemon, &["--config-maps=chores=yes"]);
    assert_eq!(await_held(&daemon, "the edit is held")["state"], "invalid");
    client(&project, &daemon, &["accept", "job"]).success();
    await_live(&daemon, r#"throw "wrong""#);
}
