//! `namespaceSelector`, `keep` and `index`.

use super::*;
use crate::support::{Proxy, control_plane};

#[test]
fn objects_arrive_and_leave_with_the_labels_of_their_namespace() {
    let Some(kube) = control_plane() else { return };
    let (project, [first, second]) = (Project::on(kube), [kube.namespace(), kube.namespace()]);
    let label = |namespace: &str, value: Value| {
        kube.api("namespaces", "").patch(namespace, json!({"metadata": {"labels": {&project.namespace: value}}}))
    };
    let [one, two] = [&first, &second].map(|namespace| kube.api("configmaps", namespace));
    label(&first, json!("on"));
    one.create(named("a"));
    two.create(named("b"));
    let script = r#"if event.type == "http" || event.type == "manual" { kube("configmaps").cached().list().map(|it| it.metadata.name).join(",") } else { `${event.type} ${event.name}` }"#;
    project.chore("tenants", "triggers: [{watch: configmaps, namespaceSelector: $NS=on, finalizer: true}]", script);
    let least = project.through(&with_least_rights(&project, kube));
    let daemon = least.serve(&[]);
    await_results(&daemon, "tenants", &["added a"]);
    two.patch("b", set_n(1));
    assert_eq!(result(daemon.run("tenants", "").ok()), "a");
    assert_eq!(result(least.cli(&["run", "tenants", "-o", "json", "--record", RECORDING]).json()), "a");
    replay(&project);
    least.cli(&["run", "tenants", "--object", "configmaps/b", "--dry-run"]).exits(1).says("watches no");

    label(&second, json!("on"));
    await_results(&daemon, "tenants", &["added a", "a", "added b"]);
    label(&first, Value::Null);
    await_results(&daemon, "tenants", &["added a", "a", "added b", "unmatched a"]);
    eventually("the finalizer to be released", || one.get("a").unwrap()["metadata"]["finalizers"].is_null());

    daemon.signal("TERM");
    daemon.wait();
    label(&second, json!("off"));
    let daemon = least.serve(&[]);
    daemon.await_run("tenants", |run| run["result"] == "unmatched b");
    eventually("the finalizer to be released", || two.get("b").unwrap()["metadata"]["finalizers"].is_null());
}

#[test]
fn a_watch_holds_only_what_it_keeps_and_a_change_elsewhere_runs_nothing() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let maps = kube.api("configmaps", &project.namespace);
    maps.create(named("a"));
    let script = "`${event.type} ${event.name} ${event.object.data.to_json()} ${event.old?.data?.n}`";
    let daemon = project.chore("job", &watching("keep: data.n"), script).serve(&[]);
    await_results(&daemon, "job", &[r#"added a {"n":"0"} "#]);
    let applied = json!({"kubectl.kubernetes.io/last-applied-configuration": "{}"});
    maps.patch("a", json!({"metadata": {"annotations": applied}, "data": {"other": "1"}}));
    maps.create(named("b"));
    await_results(&daemon, "job", &[r#"added a {"n":"0"} "#, r#"added b {"n":"0"} "#]);
    maps.patch("a", set_n(1));
    await_results(&daemon, "job", &[r#"added a {"n":"0"} "#, r#"added b {"n":"0"} "#, r#"modified a {"n":"1"} 0"#]);
}

#[test]
fn no_write_of_a_kept_object_erases_the_rest_and_the_journal_has_all_of_a_deleted_one() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let maps = kube.api("configmaps", &project.namespace);
    maps.create(json!({"metadata": {"name": "a", "labels": {"app": "web"}}, "data": {"n": "0", "rest": "stays"}}));
    let calls = kinds_of(&[
        "maps.replace(kept)",
        "maps.apply(kept)",
        r#"maps.update("a", |whole| kept)"#,
        r#"maps.json_patch("a", [#{op: "replace", path: "", value: kept}])"#,
        r#"maps.replace(maps.cached().get("a"))"#,
        "maps.replace(maps.cached().list()[0])",
        r#"maps.patch("a", kept, #{fieldValidation: "Strict"})"#,
    ]);
    let script = format!(
        r#"let maps = kube("configmaps", "$NS"); if event.type == "http" {{ return maps.delete(maps.cached().list()[0].metadata.name); }}
        let kept = event.object; kept.data.n = "1"; {calls}"#
    );
    let (yaml, expected) = (
        watching("keep: data.n, events: added") + granting(&["configmaps"]).as_str(),
        json!([vec!["Invalid"; 6], vec!["ok"]].concat()),
    );
    assert_eq!(
        result(run(&project, &yaml, &script, &["--object", "configmaps/a", "--dry-run", "--record", RECORDING])),
        expected
    );
    replay(&project);
    let daemon = project.serve(&[]);
    assert_eq!(result(daemon.await_run("job", |_| true)), expected);
    let whole = json!({"n": "1", "rest": "stays"});
    assert_eq!(maps.get("a").unwrap()["data"], whole);

    let deletion = daemon.run("job", "").ok();
    project.cli(&["undo", id(&deletion), "--yes"]).success();
    assert_eq!(maps.get("a").unwrap()["data"], whole);
}

#[test]
fn an_index_follows_its_objects_with_no_request_and_the_server_gives_the_same_answer() {
    let Some(kube) = control_plane() else { return };
    let (project, proxy) = (Project::on(kube), Proxy::start(kube));
    let maps = kube.api("configmaps", &project.namespace);
    fill(&maps, 3);
    maps.patch("item-1", set_n(1));
    let script = r#"[0, "1", 2].map(|n| kube("configmaps", "$NS").cached().by("n", n).map(|it| it.metadata.name))"#;
    let daemon =
        project.chore("job", &watching("index: {n: data.n}, events: []"), script).through(&proxy.kube).serve(&[]);
    await_active(&daemon, "job");
    let lists = || {
        proxy.count(|request| request.param("labelSelector").is_some_and(|it| it == "app=web") && !request.is_watch())
    };
    let before = lists();
    assert_eq!(result(daemon.run("job", "").ok()), json!([["item-0", "item-2"], ["item-1"], []]));
    maps.patch("item-0", set_n(2));
    maps.delete("item-1");
    let expected = json!([["item-2"], [], ["item-0"]]);
    eventually_eq("the index", expected.clone(), || result(daemon.run("job", "").ok()));
    assert_eq!(lists(), before);
    assert_eq!(result(project.cli(&["run", "job", "-o", "json", "--record", RECORDING]).json()), expected);
    replay(&project);
}
