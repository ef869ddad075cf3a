//! `kubechore run`, and `serve` without a cluster.

use super::*;
use crate::support::{control_plane, free_port};

#[test]
fn without_a_cluster_serve_says_what_it_tried_and_points_to_the_demo() {
    let project = Project::offline();
    project.cli(&["serve"]).exits(1).says("~/.kube/config").says("ServiceAccount").says("kubechore demo");
    let server = format!("http://127.0.0.1:{}", free_port());
    let config = json!({
        "current-context": "a",
        "contexts": [{"name": "a", "context": {"cluster": "a"}}],
        "clusters": [{"name": "a", "cluster": {"server": server}}],
    });
    project.write("kubeconfig", &config.to_string());
    project.cli(&["serve", "--kubeconfig", "kubeconfig"]).exits(1).says(&server).says("kubechore demo");
    project.write("kubeconfig", "users: [{name: a, user: {token: do-not-print-me, exec: 1}}]");
    assert!(!project.cli(&["serve", "--kubeconfig", "kubeconfig"]).exits(1).text().contains("do-not-print-me"));
}

#[test]
fn a_plan_shows_each_change_with_its_diff_and_then_a_total() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let maps = kube.api("configmaps", &project.namespace);
    ["a", "b"].iter().for_each(|name| drop(maps.create(named(name))));
    let script = r#"
        let maps = kube("configmaps", "$NS");
        maps.apply(#{metadata: #{name: "c"}, data: #{n: `${params.n + event.body.n}`}});
        maps.patch("a", #{data: #{n: "1"}});
        maps.delete("b");
        print("working");"#;
    project.chore("job", &(granting(&["configmaps"]) + "params: {n: 1}"), script);
    let output = project.cli(&["run", "job", "--dry-run", "--param", "n=2", "--body", r#"{"n": 3}"#]).success();
    let expected = r#"+ apply configmaps $NS/c
    + data.n: "5"
~ patch configmaps $NS/a
    ~ data.n: "0" -> "1"
- delete configmaps $NS/b
    - data.n: "0"
    - metadata.labels.app: "web"

Plan: 1 to create, 1 to change, 1 to delete. This was a dry run: nothing was changed.
"#;
    assert!(output.stdout.starts_with(&expected.replace("$NS", &project.namespace)), "{}", output.stdout);
    assert!(
        output.stderr.contains("working")
            && output.stderr.contains(&format!("state `job` in namespace `{}`", project.namespace))
    );
    project.cli(&["run", "job", "--param", "m=2"]).exits(2).says("`m`");
    project.cli(&["run", "job", "--body", "{"]).exits(2).says("not JSON");
}

#[test]
fn an_error_shows_the_scripts_line_and_call_stack() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    project.chore("job", "{}", "fn inner() {\n    throw \"broken\";\n}\ninner();");
    project
        .cli(&["run", "job"])
        .exits(1)
        .says("job.rhai:2")
        .says("throw \"broken\";")
        .says("in inner, called at job.rhai:4");
}

#[test]
fn a_watch_chore_runs_on_one_live_object() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let maps = kube.api("configmaps", &project.namespace);
    maps.create(named("a"));
    maps.create(json!({"metadata": {"name": "unlabelled"}}));
    assert_eq!(result(run(&project, &watching(""), DESCRIBE, &["--object", "configmaps/a"])), "added a 0");
    project.cli(&["run", "job", "--object", "configmaps/unlabelled"]).exits(1).says("selectors");
    project.cli(&["run", "job", "--object", "cm/a"]).exits(2).says("write `configmaps`");
}

#[test]
fn a_one_off_script_is_read_only_unless_told_otherwise() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let maps = kube.api("configmaps", &project.namespace);
    maps.create(named("a"));
    let [count, delete] =
        ["count()", "delete(\"a\")"].map(|call| format!("kube(\"configmaps\", \"{}\").{call}", project.namespace));
    assert_eq!(project.cli(&["run", "-e", &count]).success().stdout, "1\n");
    project.cli(&["run", "-e", &delete]).exits(1).says("--write");
    project.cli(&["run", "-e", &delete, "--dry-run"]).success().says("1 to delete");
    project.cli(&["run", "-e", "state::set(\"a\", 1)"]).success();
    assert_eq!(maps.names(), ["a"]);
    project.cli(&["run", "-e", &delete, "--write"]).success().says("1 deleted");
    assert_eq!(left(&maps), [""; 0]);
}

#[test]
fn status_names_an_object_that_keeps_failing_and_a_watch_that_sees_nothing() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let maps = kube.api("configmaps", &project.namespace);
    maps.create(named("bad"));
    project.chore("picky", &watching(""), r#"if event.object.metadata.name == "bad" { throw "no"; }"#);
    let daemon = project.chore("blind", "triggers: [{watch: configmaps, namespace: $NS-typo}]", "1").serve(&[]);
    daemon.await_run("picky", |run| run["status"] == "failed");
    maps.create(named("good"));
    daemon.await_run("picky", |run| run["status"] == "succeeded");
    await_active(&daemon, "blind");
    let status =
        |chore| project.cli(&["status", chore, "--server", &daemon.api.url, "--token-file", "token"]).success();
    status("picky").says("for `bad` failed");
    status("blind").says("sees no object");
    project.cli(&["run", "picky"]).exits(1).says("run --object");
}

#[test]
fn a_live_object_gets_only_an_event_that_its_trigger_listens_for() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    kube.api("configmaps", &project.namespace).create(named("a"));
    let on_a = ["--object", "configmaps/a"];
    assert_eq!(result(run(&project, &watching("events: [modified]"), DESCRIBE, &on_a)), "modified a 0");
    assert_eq!(result(run(&project, &watching("events: [], resync: 1h"), DESCRIBE, &on_a)), "resync a 0");
    for trigger in ["events: [deleted]", "events: [deleted, unmatched], finalizer: true", "events: []"] {
        project.chore("job", &watching(trigger), r#"state::set("cleaned", true)"#);
        project.cli(&["run", "job", "--object", "configmaps/a"]).exits(2).says("no `added` or `modified`");
    }
    assert_eq!(result(run(&project, "{}", r#"state::get("cleaned")"#, &[])), Value::Null);
}

#[test]
fn a_run_on_one_object_leaves_the_finalizer_alone_unless_asked() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let maps = kube.api("configmaps", &project.namespace);
    maps.create(named("a"));
    let finalizers_after = |flags: &[&str]| {
        let flags = [&["--object", "configmaps/a"], flags].concat();
        let event = result(run(&project, &watching("finalizer: true"), "event.type", &flags));
        json!([event, maps.get("a").map(|map| map["metadata"]["finalizers"].clone())])
    };
    let ours = json!(["kubechore.dev/job"]);
    assert_eq!(finalizers_after(&[]), json!(["added", null]));
    assert_eq!(finalizers_after(&["--finalizer", "--dry-run"]), json!(["added", null]));
    assert_eq!(finalizers_after(&["--finalizer"]), json!(["added", ours]));
    maps.delete("a");
    assert_eq!(finalizers_after(&[]), json!(["finalize", ours]));
    assert_eq!(finalizers_after(&["--finalizer", "--dry-run"]), json!(["finalize", ours]));
    assert_eq!(finalizers_after(&["--finalizer"]), json!(["finalize", null]));
    assert_eq!(maps.get("a"), None);
}

#[test]
fn a_recording_replaces_no_file_but_a_test() {
    let project = Project::offline();
    project.chore("job", "description: mine", "1");
    project.cli(&["run", "job", "--record", "schedules/job.yaml"]).exits(2).says("which is no test");
    assert_eq!(project.read("schedules/job.yaml"), "description: mine");
}
