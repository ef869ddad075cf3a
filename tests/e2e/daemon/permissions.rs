//! Deny by default, limits, and which calls are repeated.

use super::*;
use crate::support::{Mishap, Proxy, control_plane};

#[test]
fn a_refused_call_never_leaves_the_process_and_names_the_permission() {
    let Some(kube) = control_plane() else { return };
    let proxy = Proxy::start(kube);
    let record =
        run(&Project::on(kube).through(&proxy.kube), "{}", r#"let r = "secrets"; kube(r, "team").get("db")"#, &[]);
    assert_eq!(record["error"]["kind"], "Denied");
    assert!(
        record["error"]["message"].as_str().unwrap().ends_with("{resource: secrets, verbs: [get], namespaces: [team]}"),
        "{record}"
    );
    // The command itself asks for the version, and looks up ConfigMaps to follow the pauses.
    let mut sent = proxy.requests();
    sent.retain(|request| !matches!(request.path.as_str(), "/version" | "/api/v1") && !request.is_bookkeeping());
    assert_eq!(Vec::from_iter(sent.iter().map(|request| &request.path)), [""; 0]);
}

#[test]
fn no_subresource_body_or_path_gets_around_a_grant() {
    let Some(kube) = control_plane() else { return };
    let (project, other) = (Project::on(kube), kube.namespace());
    let maps = kube.api("configmaps", &project.namespace);
    for name in ["web-1", "db"] {
        maps.create(named(name));
    }
    let yaml = "permissions:
      - {resource: configmaps, verbs: [get, list, create, patch], namespaces: [$NS], names: ['web-*']}
      - {resource: deployments.apps, verbs: [get, patch]}
      - {resource: runtimeclasses.node.k8s.io, verbs: [get], namespaces: [$NS]}
      - {resource: pods/log, verbs: [get]}";
    let elsewhere = format!(r#"#{{metadata: #{{name: "web-2", namespace: "{other}"}}}}"#);
    let cases = [
        (r#"maps.get("web-1")"#.to_owned(), "ok"),
        (r#"maps.create(#{metadata: #{generateName: "web-"}})"#.into(), "ok"),
        (r#"maps.cached().get("db")"#.into(), "Denied"),
        (r#"maps.create(#{metadata: #{generateName: "db-"}})"#.into(), "Denied"),
        (r#"maps.apply(#{metadata: #{name: "db"}})"#.into(), "Denied"),
        (r#"maps.get("web-1/../db")"#.into(), "Invalid"),
        (r#"maps.patch("web-1", #{metadata: #{name: "db"}})"#.into(), "Invalid"),
        (format!("maps.create({elsewhere})"), "Invalid"),
        (format!("kube(r[0]).create({elsewhere})"), "Denied"),
        ("kube(r[0]).list()".into(), "Denied"),
        (r#"kube(r[1], "$NS").scale("a", 0)"#.into(), "Denied"),
        (r#"kube(r[1], "$NS").patch_status("a", #{})"#.into(), "Denied"),
        (r#"kube(r[2], "$NS").get("default")"#.into(), "Invalid"),
        (r#"kube(r[3], "$NS").get("a")"#.into(), "Denied"),
        (r#"if maps.list().some(|map| map.metadata.name == "db") { throw #{kind: "listed"} }"#.into(), "ok"),
    ];
    let (calls, expected): (Vec<&str>, Vec<&str>) = cases.iter().map(|(call, kind)| (call.as_str(), *kind)).unzip();
    let start = r#"let r = ["configmaps", "deployments.apps", "runtimeclasses.node.k8s.io", "pods/log"]; let maps = kube(r[0], "$NS");"#;
    assert_eq!(result(run(&project, yaml, &format!("{start}\n{}", kinds_of(&calls)), &[])), json!(expected));
    assert_eq!(kube.api("configmaps", &other).names(), [""; 0]);
}

#[test]
fn apply_and_replace_create_nothing_without_the_create_verb() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let leases = kube.api("leases.coordination.k8s.io", &project.namespace);
    leases.create(json!({"metadata": {"name": "old"}}));
    let script = kinds_of(&[
        r#"leases.apply(#{metadata: #{name: "old"}, spec: #{holderIdentity: "me"}})"#,
        r#"leases.apply(#{metadata: #{name: "new"}})"#,
        r#"leases.replace(#{metadata: #{name: "new"}})"#,
    ]);
    let yaml = "permissions: [{resource: leases.coordination.k8s.io, verbs: [patch, update]}]";
    let script = format!(r#"let leases = kube("leases.coordination.k8s.io", "$NS"); {script}"#);
    assert_eq!(result(run(&project, yaml, &script, &[])), json!(["ok", "Denied", "Denied"]));
    assert_eq!(leases.names(), ["old"]);
}

#[test]
fn the_daemons_own_objects_are_out_of_reach_whatever_a_chore_declares() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let maps = kube.api("configmaps", &project.namespace);
    maps.create(named("plain"));
    maps.create(json!({"metadata": {"name": "source", "labels": {"chores": "yes"}}}));
    kube.api("secrets", &project.namespace).create(json!({"metadata": {"name": "api-token"}}));
    let denied = [
        r#"maps.get("source")"#,
        r#"maps.delete("source")"#,
        r#"maps.patch("source", #{metadata: #{labels: ()}})"#,
        r#"maps.patch("plain", #{metadata: #{labels: #{chores: "yes"}}})"#,
        r#"maps.create(#{metadata: #{name: "new", labels: #{chores: "yes"}}})"#,
        r#"maps.create(#{metadata: #{generateName: "kubechore-state-"}})"#,
        r#"kube("secrets", "$NS").get("api-token")"#,
        r#"kube("leases.coordination.k8s.io", "$NS").delete("kubechore-leader")"#,
        r#"kube("namespaces").delete("$NS")"#,
    ];
    let script = format!(
        r#"state::set("a", 1); let maps = kube("configmaps", "$NS"); {} + maps.list().map(|map| map.metadata.name)"#,
        kinds_of(&denied)
    );
    project.chore("nosy", &granting(&["configmaps", "secrets", "leases.coordination.k8s.io", "namespaces"]), &script);
    project.chore("seen", "triggers: [{watch: configmaps, namespace: $NS}]", "event.name");
    let daemon = project.serve(&["--config-maps", "chores=yes", "--protect-secret", "api-token"]);
    await_results(&daemon, "seen", &["plain"]);
    assert_eq!(result(daemon.run("nosy", "").json()), json!([&denied.map(|_| "Denied")[..], &["plain"]].concat()));
    maps.create(named("last"));
    await_results(&daemon, "seen", &["plain", "last"]);
}

#[test]
fn a_write_or_delete_past_the_limit_is_not_sent_and_cannot_be_caught() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let maps = kube.api("configmaps", &project.namespace);
    for (limit, call, count) in
        [("writes: 3", "create(#{metadata: #{name: `m${n}`}})", 3), ("deletes: 1", "delete(`m${n}`)", 2)]
    {
        let script = format!(r#"for n in 0..9 {{ try {{ kube("configmaps", "$NS").{call}; }} catch {{}} }}"#);
        let record = run(&project, &format!("{}limits: {{{limit}}}", granting(&["configmaps"])), &script, &[]);
        assert_eq!(record["error"]["kind"], "LimitExceeded", "{record}");
        assert_eq!(left(&maps).len(), count);
    }
}

#[test]
fn deleting_an_object_that_has_moved_on_is_a_conflict() {
    let Some(kube) = control_plane() else { return };
    let script = r#"
        let maps = kube("configmaps", "$NS");
        let stale = maps.create(#{metadata: #{name: "a"}});
        let fresh = maps.patch("a", #{data: #{n: "1"}});
        let kind;
        try { maps.delete(stale); } catch (e) { kind = e.kind; }
        [kind, maps.delete(fresh), maps.delete(fresh), maps.get("a")]"#;
    assert_eq!(
        result(run(&Project::on(kube), &granting(&["configmaps"]), script, &[])),
        json!(["Conflict", true, false, null])
    );
}

#[test]
fn only_calls_that_are_safe_to_repeat_are_retried() {
    let Some(kube) = control_plane() else { return };
    let proxy = Proxy::start(kube);
    let project = Project::on(kube).through(&proxy.kube);
    proxy.inject(Mishap::Status(500), 2, |request| request.path.ends_with("/read"));
    proxy.inject(Mishap::Status(429), 1, |request| request.body.contains("throttled-"));
    proxy.inject(Mishap::Status(504), 1, |request| request.body.contains("late-"));
    proxy.inject(Mishap::DropReply, 1, |request| request.body.contains("lost-"));
    let create = |start| format!(r#"kube("configmaps", "$NS").create(#{{metadata: #{{generateName: "{start}-"}}}})"#);
    let script =
        kinds_of(&[r#"kube("configmaps", "$NS").get("read")"#, &create("throttled"), &create("late"), &create("lost")]);
    assert_eq!(
        result(run(&project, &granting(&["configmaps"]), &script, &[])),
        json!(["ok", "ok", "Unavailable", "Unavailable"])
    );
    assert_eq!(proxy.count(|request| request.method == "POST" && !request.is_bookkeeping()), 4);
    proxy.inject(Mishap::DropReply, 1, |request| request.method == "DELETE");
    let name = kube.api("configmaps", &project.namespace).create(named("doomed"))["metadata"]["name"].clone();
    let record =
        run(&project, &granting(&["configmaps"]), &format!(r#"kube("configmaps", "$NS").delete({name})"#), &[]);
    assert_eq!([&record["changes"][0]["name"], &record["changes"][0]["uncertain"]], [&name, &json!(true)]);
    assert_eq!(left(&kube.api("configmaps", &project.namespace)).len(), 2);
}

#[test]
fn a_hung_call_ends_at_the_runs_timeout_and_a_list_is_never_short() {
    let Some(kube) = control_plane() else { return };
    let proxy = Proxy::start(kube);
    let project = Project::on(kube).through(&proxy.kube);
    let maps = kube.api("configmaps", &project.namespace);
    (0..260).for_each(|n| drop(maps.create(named(&format!("m{n}")))));
    let (yaml, list) = (granting(&["configmaps"]), r#"kube("configmaps", "$NS").list().len()"#);
    assert_eq!(result(run(&project, &yaml, list, &[])), 260);
    proxy.inject(Mishap::Status(410), usize::MAX, |request| request.param("continue").is_some());
    assert_eq!(run(&project, &yaml, list, &[])["error"]["kind"], "Unavailable");

    proxy.inject(Mishap::Hang, usize::MAX, |request| request.path.ends_with("/m1"));
    let script = kinds_of(&[r#"kube("configmaps", "$NS").get("m1")"#]);
    assert_eq!(run(&project, &format!("{yaml}limits: {{timeout: 1s}}"), &script, &[])["error"]["kind"], "Timeout");
}

#[test]
fn update_retries_on_conflict_skips_a_write_that_changes_nothing_and_lets_its_closure_only_read() {
    let Some(kube) = control_plane() else { return };
    let proxy = Proxy::start(kube);
    let project = Project::on(kube).through(&proxy.kube);
    let maps = kube.api("configmaps", &project.namespace);
    maps.create(named("a"));
    proxy.inject(Mishap::Status(409), 2, |request| request.method == "PUT");
    let script = kinds_of(&[
        r#"maps.update("a", |map| { map.data.n += "!"; map })"#,
        r#"maps.update("a", |map| map)"#,
        r#"maps.update("a", |map| { kube("configmaps", "$NS").delete("a"); map })"#,
        r#"maps.update("absent", |map| map)"#,
    ]);
    let record =
        run(&project, &granting(&["configmaps"]), &format!(r#"let maps = kube("configmaps", "$NS"); {script}"#), &[]);
    assert_eq!(result(record), json!(["ok", "ok", "Denied", "NotFound"]));
    assert_eq!(maps.get("a").unwrap()["data"]["n"], "0!");
    assert_eq!(proxy.count(|request| request.method == "PUT"), 3);
}

#[test]
fn a_token_secret_of_the_daemons_namespace_is_safe_from_a_chore_that_may_not_get_it() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let secrets = kube.api("secrets", &project.namespace);
    let annotations = json!({"kubernetes.io/service-account.name": "daemon"});
    secrets.create(json!({"metadata": {"name": "token", "annotations": annotations}, "type": "kubernetes.io/service-account-token"}));
    secrets.create(json!({"metadata": {"name": "plain"}}));
    let script = kinds_of(&[r#"kube("secrets", "$NS").delete("token")"#, r#"kube("secrets", "$NS").delete("plain")"#]);
    for (verbs, expected) in [("delete", ["Denied", "Denied"]), ("list, delete", ["Denied", "ok"])] {
        let yaml = format!("permissions: [{{resource: secrets, verbs: [{verbs}]}}]");
        assert_eq!(result(run(&project, &yaml, &script, &[])), json!(expected));
    }
    assert_eq!(secrets.names(), ["token"]);
}
