//! A tenant from its first day to its last.

use serde_json::json;

use super::Platform;
use crate::support::{eventually, eventually_eq};

#[test]
fn a_team_sees_its_load_results_and_a_restart_keeps_its_last_good_version_and_its_plans() {
    let Some(platform) = Platform::with_tenants("") else { return };
    let (daemon, team) = (platform.serve(&[]), platform.team());
    let problems = || daemon.api.get("/v1/status").ok()["problems"].to_string();
    eventually("the missing RoleBinding", || problems().contains(&format!("manifests --tenant {}", team.name)));

    let script = r#"kube("configmaps", "$NS").create(#{ metadata: #{ name: "made" } }); 1"#;
    team.folder.chore("job", "{approval: always, permissions: [{resource: configmaps, verbs: [create]}]}", script);
    platform.ship(&daemon, &team, "job");
    let (job, maps) = (team.chore("job"), platform.kube.api("configmaps", &team.name));
    platform.await_event(&team.name, "Loaded", &job);
    assert_eq!(problems(), "[]");
    let plan = daemon.run(&job, "").json()["id"].take();
    let stored = platform.kube.api("configmaps", &platform.project.namespace);
    eventually("the last good files", || stored.get(&format!("kubechore-last-good-{job}")));
    maps.patch("kubechore-chores-custom", json!({"data": {"job.rhai": "let = ;"}}));
    platform.await_event(&team.name, "LoadFailed", "job.rhai:1");

    daemon.kill();
    let daemon = platform.serve(&[]);
    eventually_eq("the plans", json!([plan]), || daemon.chore(&job)["pending"].take());
    daemon.api.post(&format!("/v1/runs/{}/approve", plan.as_str().unwrap()), "").ok();
    assert!(maps.get("made").is_some());
}

#[test]
fn the_longest_names_work_and_a_namespace_that_loses_its_label_keeps_its_state_and_finalizers() {
    let Some(platform) = Platform::with_tenants("") else { return };
    let (namespace, name) = (format!("{:x<63}", platform.project.namespace), "n".repeat(63));
    platform.kube.api("namespaces", "").create(json!({"metadata": {"name": namespace}}));
    let (daemon, team) = (platform.serve(&[]), platform.team_called(namespace));
    let yaml = "{triggers: [{watch: secrets, finalizer: true, owns: [services]}], \
        permissions: [{resource: services, verbs: [create, patch, delete]}, {resource: configmaps, verbs: [get, delete]}]}";
    let script = r#"
        if event.type == "http" { kube("configmaps", "$NS").delete("old"); return state::entries(); }
        state::set(event.name, true);
        children([#{ apiVersion: "v1", kind: "Service", metadata: #{ name: event.name }, spec: #{ clusterIP: "None" } }]);
    "#;
    team.folder.chore(&name, yaml, script);
    platform.ship(&daemon, &team, &name);
    let (chore, [secrets, services, maps]) =
        (team.chore(&name), ["secrets", "services", "configmaps"].map(|it| platform.kube.api(it, &team.name)));
    secrets.create(json!({"metadata": {"name": "held"}}));
    maps.create(json!({"metadata": {"name": "old"}}));
    eventually("the child", || services.get("held"));
    assert_eq!(daemon.run(&chore, "").ok()["result"], json!({"held": true}));
    platform.project.cli(&["state", "list"]).success().says(&chore);
    platform.project.cli(&["undo", "--chore", &chore, "--since", "1h", "--yes"]).success();
    assert!(maps.get("old").is_some());

    platform.label(&team.name, json!(null));
    eventually("the chore to go", || daemon.chore(&chore).is_null());
    let finalizers = || secrets.get("held").unwrap()["metadata"]["finalizers"].take();
    assert_eq!(finalizers().as_array().unwrap().len(), 1);
    platform.project.cli(&["release", &chore, "--resource", "secrets", "--in-namespace", &team.name]).success();
    assert_eq!(finalizers(), json!(null));
    platform.project.cli(&["state", "get", &chore, "held"]).success().says("true");

    daemon.signal("TERM");
    daemon.wait();
    let (home, selector) = (&platform.project.namespace, format!("kubechore.dev/tenant={}", team.name));
    platform.kube.kubectl(&["-n", home, "delete", "configmaps", "-l", &selector]).success();
    let left = platform.kube.api("configmaps", home).names();
    assert!(left.iter().all(|object| !object.contains(&name)), "{left:?}");
}

#[test]
fn the_daemons_own_namespace_is_never_a_tenant() {
    let Some(platform) = Platform::with_tenants("") else { return };
    let home = platform.team_called(platform.project.namespace.clone());
    platform.smuggle(&home.name, json!({"job.yaml": "{}", "job.rhai": "1"}));
    let (daemon, team) = (platform.serve(&[]), platform.team());
    team.folder.chore("job", "{}", "1");
    platform.ship(&daemon, &team, "job");
    assert!(daemon.chore(&home.chore("job")).is_null());
    team.folder.cli(&["manifests", "-n", &home.name, "--tenant", &home.name]).exits(2).says("never a tenant");
}

#[test]
fn a_tenants_wrong_edit_is_held_by_its_rehearsal() {
    let Some(platform) = Platform::with_tenants("") else { return };
    let (daemon, team) = (platform.serve(&[]), platform.team());
    team.folder.chore("job", "rehearse: true", "1");
    platform.ship(&daemon, &team, "job");
    platform
        .kube
        .api("configmaps", &team.name)
        .patch("kubechore-chores-custom", json!({"data": {"job.rhai": "throw 1"}}));
    platform.await_event(&team.name, "LoadFailed", "the edit is held");
    assert_eq!(daemon.run(&team.chore("job"), "").ok()["result"], 1);
    team.folder.chore("job", "rehearse: true", "2");
    platform.ship(&daemon, &team, "job");
}
