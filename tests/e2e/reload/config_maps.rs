//! Chores straight from ConfigMaps.

use serde_json::{Value, json};

use super::{await_load_error, await_result};
use crate::support::{Api, Kube, Project, control_plane, eventually, eventually_eq, tool};

const FOLLOW: &[&str] = &["--config-maps=chores=yes"];

fn add(maps: &Api, name: &str, data: Value) {
    maps.create(json!({"metadata": {"name": name, "labels": {"chores": "yes"}}, "data": data}));
}

/// The messages of the Events with this reason on a ConfigMap.
fn events(kube: &Kube, project: &Project, config_map: &str, reason: &str) -> Vec<String> {
    let events = kube.api("events", &project.namespace).list().into_iter();
    let wanted = events.filter(|event| event["involvedObject"]["name"] == config_map && event["reason"] == reason);
    wanted.map(|event| event["message"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn an_edit_goes_live_and_kubectl_describe_shows_the_outcome() {
    let Some(kube) = tool("kubectl").and(control_plane()) else { return };
    let project = Project::on(kube);
    let maps = kube.api("configmaps", &project.namespace);
    add(&maps, "chores", json!({"a.yaml": "", "a.rhai": "1", "README": "not a chore"}));
    maps.create(json!({"metadata": {"name": "unlabelled"}, "data": {"b.yaml": "", "b.rhai": "1"}}));
    let daemon = project.serve(FOLLOW);
    let await_event = |words: &str| {
        let describe = || kube.kubectl(&["-n", &project.namespace, "describe", "configmap", "chores"]).success();
        eventually(words, || describe().stdout.contains(words));
    };
    assert_eq!(daemon.run("a", "").ok()["result"], 1);
    assert_eq!(daemon.run("b", "").status, 404);

    maps.patch("chores", json!({"data": {"a.rhai": "2"}}));
    await_result(&daemon, "a", 2);
    let version = daemon.chore("a")["version"].as_str().unwrap().to_owned();
    await_event(&format!("Loaded chore a, version {version}"));
    maps.patch("chores", json!({"data": {"a.rhai": "3;\nlet = ;"}}));
    await_event(&format!("Chore a stays at version {version}: a.rhai:2: "));
    maps.patch("chores", json!({"data": {"a.yaml": null}}));
    await_event("Removed chore a");
}

#[test]
fn replicas_publish_each_event_once() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let maps = kube.api("configmaps", &project.namespace);
    add(&maps, "chores", json!({"a.yaml": "", "a.rhai": "1"}));
    let _first = project.serve(FOLLOW);
    // A replica publishes in order, so its later Event shows that the earlier one has been dealt with.
    let _second = project.chore("z", "script: z.rhai", "1").write("scripts/a.rhai", "1").serve(FOLLOW);
    eventually("the second replica's Events", || events(kube, &project, "chores", "LoadProblem").len() == 1);
    assert_eq!(events(kube, &project, "chores", "Loaded").len(), 1);
}

#[test]
fn config_maps_add_up_and_the_last_name_wins_with_a_warning() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let maps = kube.api("configmaps", &project.namespace);
    add(&maps, "override", json!({"lib.rhai": "fn n() { 3 }"}));
    add(&maps, "base", json!({"lib.rhai": "fn n() { 2 }", "a.yaml": ""}));
    project.write("scripts/lib.rhai", "fn n() { 1 }").write("scripts/a.rhai", r#"import "lib" as lib; lib::n()"#);
    let daemon = project.serve(FOLLOW);
    assert_eq!(daemon.run("a", "").ok()["result"], 3);
    let warning = "the ConfigMap override wins over the ConfigMap base";
    daemon.await_log(warning);
    eventually(warning, || events(kube, &project, "base", "LoadProblem").concat().contains(warning));

    maps.delete("override");
    await_result(&daemon, "a", 2);
    maps.patch("base", json!({"data": {"lib.rhai": null}}));
    await_result(&daemon, "a", 1);
}

#[test]
fn a_restart_after_a_broken_edit_runs_the_last_good_version() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let maps = kube.api("configmaps", &project.namespace);
    let stored = || maps.get("kubechore-last-good-a").map(|map| map["data"]["a.rhai"].clone());
    add(&maps, "chores", json!({"a.yaml": "limits: {writes: 9}", "a.rhai": "1"}));
    let daemon = project.serve(FOLLOW);
    maps.patch("chores", json!({"data": {"a.rhai": "2"}}));
    eventually_eq("the stored version", Some(json!("2")), stored);
    maps.patch("chores", json!({"data": {"a.rhai": "let = ;"}}));
    await_load_error(&daemon, "a", "a.rhai");
    daemon.kill();

    let daemon = project.serve(FOLLOW);
    assert_eq!(daemon.run("a", "").ok()["result"], 2);
    await_load_error(&daemon, "a", "a.rhai");
    daemon.kill();

    // A stored version gets no more than today's config allows.
    let daemon = project.write("config.yaml", "maxLimits: {writes: 1}").serve(&[FOLLOW[0], "--config=config.yaml"]);
    assert_eq!(daemon.chore("a")["state"], "invalid");
    maps.delete("chores");
    eventually_eq("the stored version to go with its chore", None, stored);
}

#[test]
fn a_right_that_the_account_lacks_is_reported_with_the_rule_to_add() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let permissions = "permissions: [{resource: deployments.apps, verbs: [get], namespaces: [$NS]}]";
    project.chore("a", permissions, "1");
    kube.apply_yaml("", &project.cli(&["rbac"]).success().stdout);
    let more = permissions.replace("[get]", "[get, patch]").replace("$NS", &project.namespace);
    add(&kube.api("configmaps", &project.namespace), "chores", json!({"b.yaml": more, "b.rhai": "1"}));
    let account = kube.service_account(&project.namespace, "kubechore");
    let maps = format!("/api/v1/namespaces/{}/configmaps", project.namespace);
    eventually("the Role to hold", || account.client.get(&maps).status == 200);
    let daemon = project.through(&account).serve(FOLLOW);

    let warnings = eventually("the warning", || {
        Some(events(kube, &project, "chores", "LoadWarning")).filter(|warnings| !warnings.is_empty())
    });
    let rule = r#"{apiGroups: ["apps"], resources: [deployments], verbs: [patch]}"#;
    assert!(warnings.len() == 1 && warnings[0].contains(rule), "{warnings:?}");
    assert!(daemon.await_log("lacks the right").contains("b.yaml"));
    assert_eq!(daemon.run("b", "").ok()["result"], 1);
}
