//! Dry runs and diffs.

use super::*;
use crate::support::{Proxy, control_plane};

fn summary(record: &Value) -> Vec<String> {
    let line = |change: &Value| {
        let unverified = if change["unverified"] == true { " unverified" } else { "" };
        format!("{} {} {}{unverified}", change["verb"], change["resource"], change["name"]).replace('"', "")
    };
    record["changes"].as_array().unwrap().iter().map(line).collect()
}

#[test]
fn a_dry_run_changes_nothing_reads_its_own_plan_and_marks_what_the_server_could_not_check() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let maps = kube.api("configmaps", &project.namespace);
    ["gone", "kept"].iter().for_each(|name| drop(maps.create(named(name))));
    let before = maps.list();
    let script = r#"
        let maps = kube("configmaps", "$NS");
        maps.create(#{metadata: #{name: "new", labels: #{app: "web"}}});
        maps.patch("new", #{data: #{n: "1"}});
        maps.patch("kept", #{metadata: #{labels: #{app: "db"}}});
        maps.delete("gone");
        kube("namespaces").create(#{metadata: #{name: "$NS-planned"}});
        kube("configmaps", "$NS-planned").apply(#{metadata: #{name: "inner"}});
        state::set("key", 1);
        [maps.get("new").data.n, maps.get("gone"), maps.count(), state::get("key"), state::entries(),
         maps.list(#{labelSelector: "app=web"}).map(|map| map.metadata.name)]"#;
    let record = run(&project, &granting(&["configmaps", "namespaces"]), script, &["--dry-run"]);
    assert_eq!(result(record.clone()), json!(["1", null, 2, 1, {"key": 1}, ["new"]]));
    let namespace = format!("create namespaces {}-planned", project.namespace);
    let expected = [
        "create configmaps new",
        "patch configmaps new unverified",
        "patch configmaps kept",
        "delete configmaps gone",
        &namespace,
        "apply configmaps inner unverified",
        "set state key",
    ];
    assert_eq!(summary(&record), expected);
    assert_eq!(record["changes"][2]["diff"], json!([{"path": "metadata.labels.app", "old": "web", "new": "db"}]));
    assert_eq!(maps.list(), before);
    assert_eq!(kube.api("namespaces", "").get(&format!("{}-planned", project.namespace)), None);
}

#[test]
fn the_server_checks_a_planned_write() {
    let Some(kube) = control_plane() else { return };
    let script = r#"kube("configmaps", "$NS").create(#{metadata: #{name: "Not_A_Name"}})"#;
    assert_eq!(run(&Project::on(kube), &granting(&["configmaps"]), script, &["--dry-run"])["error"]["kind"], "Invalid");
}

#[test]
fn only_the_command_line_turns_off_a_chores_dry_run() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let (yaml, script) =
        (granting(&["configmaps"]) + "dryRun: true", r#"kube("configmaps", "$NS").create(#{metadata: #{name: "a"}})"#);
    assert_eq!(run(&project, &yaml, script, &[])["dryRun"], true);
    assert_eq!(project.serve(&[]).api.post("/v1/chores/job/run?dryRun=false", "").ok()["dryRun"], true);
    let maps = kube.api("configmaps", &project.namespace);
    assert_eq!(maps.get("a"), None);
    assert_eq!(run(&project, &yaml, script, &["--no-dry-run"])["dryRun"], false);
    assert!(maps.get("a").is_some());
}

#[test]
fn a_daemon_in_dry_run_writes_nothing_at_all() {
    let Some(kube) = control_plane() else { return };
    let proxy = Proxy::start(kube);
    let project = Project::on(kube).through(&proxy.kube);
    kube.api("configmaps", &project.namespace).create(named("a"));
    let triggers = "triggers: [{cron: '@every 1s'}, {watch: configmaps, namespace: $NS, finalizer: true}]";
    project.chore(
        "job",
        &(granting(&["configmaps"]) + triggers),
        r#"state::set("a", 1); kube("configmaps", "$NS").delete("a"); fail("no")"#,
    );
    let daemon = project.serve(&["--dry-run"]);
    for event in ["cron", "added"] {
        assert_eq!(
            summary(&daemon.await_run("job", |run| run["event"] == event)),
            ["set state a", "delete configmaps a"]
        );
    }
    daemon.signal("TERM");
    daemon.wait();
    let is_write = |request: &crate::support::Request| request.method != "GET" && request.path.contains("/namespaces/");
    assert_eq!(proxy.count(|request| is_write(request) && request.param("dryRun").is_none()), 0);
}

#[test]
fn scaling_status_and_eviction_are_planned_and_made_like_any_write() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let pod =
        json!({"metadata": {"name": "a", "labels": {"a": "b"}}, "spec": {"containers": [{"name": "a", "image": "a"}]}});
    let (deployments, pods) = (kube.api("deployments.apps", &project.namespace), kube.api("pods", &project.namespace));
    deployments
        .create(json!({"metadata": {"name": "a"}, "spec": {"selector": {"matchLabels": {"a": "b"}}, "template": pod}}));
    pods.create(pod);
    let yaml = granting(&["deployments.apps", "deployments.apps/scale", "deployments.apps/status", "pods/eviction"]);
    let script = r#"
        let deployments = kube("deployments.apps", "$NS");
        deployments.scale("a", 3);
        deployments.update_status("a", |it| { it.status.collisionCount = 7; it });
        [deployments.get("a").spec.replicas, kube("pods", "$NS").evict("a"), kube("pods", "$NS").evict("absent")]"#;
    for (flags, replicas, pods_left) in [(&["--dry-run"][..], 1, 1), (&[], 3, 0)] {
        let record = run(&project, &yaml, script, flags);
        assert_eq!(result(record.clone()), json!([3, true, false]));
        assert_eq!(record["changes"][0]["diff"], json!([{"path": "spec.replicas", "old": 1, "new": 3}]));
        assert_eq!(record["changes"][1]["diff"], json!([{"path": "status.collisionCount", "new": 7}]));
        assert_eq!(deployments.get("a").unwrap()["spec"]["replicas"], replicas);
        assert_eq!(pods.list().len(), pods_left);
    }
}

#[test]
fn an_object_that_a_plan_creates_can_be_given_to_a_patch() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let script = r#"
        let maps = kube("configmaps", "$NS");
        let made = maps.create(#{ metadata: #{ name: "made" } });
        maps.patch(made, #{ data: #{ size: "2" } }).data"#;
    project.chore("job", "permissions: [{resource: configmaps, verbs: [create, patch]}]", script);
    for run in [&["run", "job", "--dry-run"][..], &["run", "job"]] {
        project.cli(run).success().says(r#""size": "2""#);
    }
}
