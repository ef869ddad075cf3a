//! `finalizer: true` and the release command.

use super::*;
use crate::support::{Api, control_plane};

const OURS: &str = "kubechore.dev/keeper";

fn await_finalizers(maps: &Api, name: &str, expected: Value) {
    eventually_eq("the finalizers", expected, || maps.get(name).unwrap()["metadata"]["finalizers"].clone());
}

#[test]
fn an_object_goes_only_after_a_finalize_run_succeeds_and_other_finalizers_stay() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let maps = kube.api("configmaps", &project.namespace);
    maps.create(named("a"));
    maps.patch("a", json!({"metadata": {"finalizers": ["example.com/other"]}}));
    let script =
        format!(r#"if event.type == "finalize" && event.object.data.n == "0" {{ throw "not yet"; }} {DESCRIBE}"#);
    project.chore("keeper", &watching("finalizer: true, ownWrites: true, events: [added, deleted]"), &script);
    let daemon = project.serve(&[]);
    await_finalizers(&maps, "a", json!(["example.com/other", OURS]));
    maps.delete("a");
    daemon.await_run("keeper", |run| run["status"] == "failed" && run["attempt"] == 2);
    await_finalizers(&maps, "a", json!(["example.com/other", OURS]));
    maps.patch("a", set_n(1));
    await_finalizers(&maps, "a", json!(["example.com/other"]));
    maps.patch("a", json!({"metadata": {"finalizers": null}}));
    await_results(&daemon, "keeper", &["added a 0", "finalize a 1", "deleted a 1"]);
}

#[test]
fn leaving_the_selector_releases_the_finalizer_also_during_downtime() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let maps = kube.api("configmaps", &project.namespace);
    project.chore("keeper", &watching("finalizer: true"), DESCRIBE);
    let daemon = project.serve(&[]);
    for name in ["live", "down", "doomed"] {
        maps.create(named(name));
        await_finalizers(&maps, name, json!([OURS]));
    }
    let unlabel = json!({"metadata": {"labels": null}});
    maps.patch("live", unlabel.clone());
    await_finalizers(&maps, "live", Value::Null);
    daemon.kill();
    maps.patch("down", unlabel);
    maps.delete("doomed");
    let daemon = project.serve(&[]);
    await_finalizers(&maps, "down", Value::Null);
    for event in ["unmatched down 0", "finalize doomed 0", "deleted doomed 0"] {
        daemon.await_run("keeper", |run| run["result"] == event);
    }
}

#[test]
fn release_takes_off_the_named_chores_finalizer_and_no_other() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let maps = kube.api("configmaps", &project.namespace);
    let all = json!([OURS, "example.com/other", "kubechore.dev/second"]);
    maps.create(json!({"metadata": {"name": "a", "finalizers": all}}));
    let release = |args: &[&str]| project.cli(&[&["release", "--in-namespace", &project.namespace], args].concat());
    release(&["keeper", "--resource", "configmaps", "--dry-run"]).success().says("1 finalizers would be released");
    await_finalizers(&maps, "a", all);
    release(&["keeper"]).says(OURS);
    await_finalizers(&maps, "a", json!(["example.com/other", "kubechore.dev/second"]));
    release(&["--all", "--resource", "configmaps", "--resource", "absent.example.com"]).success();
    await_finalizers(&maps, "a", json!(["example.com/other"]));
}

#[test]
fn a_deletion_is_not_lost_behind_the_chores_own_write() {
    let Some(kube) = control_plane() else { return };
    let (project, gate) = (Project::on(kube), Gate::new());
    let maps = kube.api("configmaps", &project.namespace);
    maps.create(named("a"));
    let terms = format!(
        "limits: {{timeout: 5m}}\npermissions: [{}, {{resource: configmaps, verbs: [get, update]}}]",
        gate.grant()
    );
    let script = format!(
        r#"if event.type == "added" {{ {} kube("configmaps", "$NS").update("a", |map| {{ map.data.n = "1"; map }}); {} }}"#,
        gate.wait(),
        gate.wait()
    );
    let _daemon =
        project.chore("keeper", &(watching("finalizer: true, events: [added]") + terms.as_str()), &script).serve(&[]);
    gate.await_arrivals(1);
    maps.delete("a");
    gate.open();
    eventually("the object to go", || maps.get("a").is_none());
}

#[test]
fn deny_fails_a_finalize_run_so_the_object_stays_and_check_points_it_out() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let maps = kube.api("configmaps", &project.namespace);
    maps.create(named("a"));
    project.chore("keeper", &watching("finalizer: true"), r#"if event.type == "finalize" { deny("no backup"); }"#);
    project.cli(&["check"]).exits(1).says("`deny` is for admission reviews").says("keeper.rhai:1");
    let daemon = project.serve(&[]);
    await_finalizers(&maps, "a", json!([OURS]));
    maps.delete("a");
    let retry = daemon.await_run("keeper", |run| run["event"] == "finalize" && run["attempt"] == 2);
    assert_eq!(retry["status"], "failed");
    assert!(retry["error"]["message"].as_str().unwrap().contains("no backup"), "{retry:#}");
    await_finalizers(&maps, "a", json!([OURS]));
}

#[test]
fn a_finalizer_that_is_edited_away_is_released_also_during_downtime() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let maps = kube.api("configmaps", &project.namespace);
    let script = r#"if event.type == "finalize" { throw "never"; }"#;
    let hold = |name: &str| {
        project.chore("keeper", &watching("finalizer: true"), script);
        maps.create(named(name));
        maps.create(named(&format!("{name}-going")));
        await_finalizers(&maps, name, json!([OURS]));
        await_finalizers(&maps, &format!("{name}-going"), json!([OURS]));
        maps.delete(&format!("{name}-going"));
    };
    let await_release = |name: &str| {
        await_finalizers(&maps, name, Value::Null);
        eventually("the deleted object to go", || maps.get(&format!("{name}-going")).is_none());
    };
    let daemon = project.serve(&[]);
    for (name, edited) in [("key", watching("")), ("trigger", "triggers: [{cron: '@daily'}]".into())] {
        hold(name);
        project.write("schedules/keeper.yaml", &edited);
        await_release(name);
    }
    hold("down");
    daemon.kill();
    let _daemon = project.write("schedules/keeper.yaml", &watching("")).serve(&[]);
    await_release("down");
}

#[test]
fn suspending_a_chore_or_breaking_its_file_releases_nothing() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let maps = kube.api("configmaps", &project.namespace);
    maps.create(named("a"));
    let daemon = project.chore("keeper", &watching("finalizer: true"), DESCRIBE).serve(&[]);
    await_results(&daemon, "keeper", &["added a 0"]);
    project.write("schedules/keeper.yaml", &watching("finaliser: true"));
    eventually("the broken edit to be seen", || !daemon.chore("keeper")["loadError"].is_null());
    project.write("schedules/keeper.yaml", &(watching("finalizer: true") + "suspend: true"));
    eventually("the chore to be suspended", || daemon.chore("keeper")["state"] == "suspended");
    maps.delete("a");
    project.write("schedules/keeper.yaml", &watching("finalizer: true, events: [added]"));
    await_results(&daemon, "keeper", &["added a 0", "finalize a 0"]);
}

#[test]
fn a_typo_in_the_triggers_namespace_releases_nothing_and_is_pointed_out() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let maps = kube.api("configmaps", &project.namespace);
    maps.create(named("a"));
    let daemon = project.chore("keeper", &watching("finalizer: true"), DESCRIBE).serve(&[]);
    await_finalizers(&maps, "a", json!([OURS]));
    project.write("schedules/keeper.yaml", &watching("finalizer: true").replace("$NS", "$NS-typo"));
    eventually("the notice", || daemon.chore("keeper")["notices"].to_string().contains("1 configmaps keep its"));
    maps.delete("a");
    project.write("schedules/keeper.yaml", &watching("finalizer: true"));
    daemon.await_run("keeper", |run| run["result"] == "finalize a 0");
    eventually_eq("the notices", json!([]), || daemon.chore("keeper")["notices"].clone());
}

#[test]
fn an_object_that_leaves_the_selector_during_its_deletion_still_gets_its_finalize_run() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let maps = kube.api("configmaps", &project.namespace);
    maps.create(named("a"));
    let script = format!(r#"if event.type == "finalize" && event.object.data.n == "0" {{ throw "no"; }} {DESCRIBE}"#);
    let daemon = project.chore("keeper", &watching("finalizer: true, events: []"), &script).serve(&[]);
    await_finalizers(&maps, "a", json!([OURS]));
    maps.delete("a");
    daemon.await_run("keeper", |run| run["status"] == "failed");
    maps.patch("a", json!({"metadata": {"labels": null}, "data": {"n": "1"}}));
    await_results(&daemon, "keeper", &["finalize a 1"]);
    eventually("the object to go", || maps.get("a").is_none());
}

#[test]
fn an_object_that_awaits_its_finalize_run_at_the_start_is_initial_whatever_the_events() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let maps = kube.api("configmaps", &project.namespace);
    maps.create(named("a"));
    maps.patch("a", json!({"metadata": {"finalizers": [OURS]}}));
    maps.delete("a");
    project.chore("keeper", &watching("finalizer: true, events: []"), "`${event.type} ${event.initial}`");
    await_results(&project.serve(&[]), "keeper", &["finalize true"]);
}

#[test]
fn an_event_in_a_namespace_that_is_going_or_gone_is_a_warning_and_holds_no_object() {
    let Some(kube) = control_plane() else { return };
    let (project, doomed) = (Project::on(kube), kube.namespace());
    let maps = kube.api("configmaps", &doomed);
    maps.create(named("a"));
    let trigger = format!("triggers: [{{watch: configmaps, namespace: {doomed}, finalizer: true}}]\n");
    let script = r#"if event.type == "finalize" { emit_event(event.object, "Going", "bye"); "went on" }"#;
    let daemon = project.chore("keeper", &(trigger + granting(&["events"]).as_str()), script).serve(&[]);
    await_finalizers(&maps, "a", json!([OURS]));
    kube.api("namespaces", "").delete(&doomed);
    eventually("the namespace to refuse new objects", || {
        kube.client.post(&format!("{}?dryRun=All", maps.path), named("probe")).status == 403
    });
    maps.delete("a");
    eventually_eq("the object", None, || maps.get("a"));
    let record = daemon.await_run("keeper", |run| run["result"] == "went on");
    let record = daemon.api.get(&format!("/v1/runs/{}", id(&record))).ok();
    assert!(record["logs"].to_string().contains("the Event `Going` was not created"), "{record:#}");

    let script = r#"emit_event(#{kind: "Pod", metadata: #{namespace: "$NS-gone", name: "a"}}, "Gone", "bye")"#;
    let record = run(&project, &granting(&["events"]), script, &[]);
    assert_eq!(
        json!([record["status"], record["logs"][0]["level"], record["changes"]]),
        json!(["succeeded", "warn", []])
    );
}
