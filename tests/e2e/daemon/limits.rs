//! Limits on what a run changes, and chores that fail everywhere or multiply.

use super::*;
use crate::support::{Api, Proxy, control_plane};

fn with_secrets(secrets: &Api, count: usize) {
    (0..count).for_each(|n| drop(secrets.create(json!({"metadata": {"name": format!("s{n:02}")}}))));
}

#[test]
fn a_run_that_ends_at_a_limit_is_not_retried_until_its_object_or_its_chore_changes() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let (maps, secrets) = (kube.api("configmaps", &project.namespace), kube.api("secrets", &project.namespace));
    with_secrets(&secrets, 25);
    ["purge", "bystander"].iter().for_each(|name| drop(maps.create(named(name))));
    let yaml = |deletes| format!("{}{}limits: {{deletes: {deletes}}}", watching("resync: 1s"), granting(&["secrets"]));
    let script = r#"let secrets = kube("secrets", "$NS");
        if event.name == "purge" { for secret in secrets.list() { secrets.delete(secret); } }"#;
    let daemon = project.chore("job", &yaml(5), script).serve(&[]);
    await_impaired(&daemon, "job", "stopped", "raise `limits.deletes`");
    let version = daemon.chore("job")["version"].clone();
    project.write("schedules/job.yaml", &(yaml(5) + " # A comment changes nothing."));
    eventually("the edit", || daemon.chore("job")["version"] != version);
    let resyncs = run_count(&daemon, "job", "succeeded");
    eventually("three resyncs", || run_count(&daemon, "job", "succeeded") >= resyncs + 3);
    assert_eq!((secrets.names().len(), run_count(&daemon, "job", "failed")), (20, 1));
    let status = daemon.chore("job");
    assert_eq!(json!([status["health"], status["failing"][0]["object"]["name"]]), json!(["failing", "purge"]));
    project.cli(&["status", "--server", &daemon.api.url, "--token-file", "token"]).says("active, failing");

    maps.patch("purge", set_n(1));
    eventually_eq("the failed runs", 2, || run_count(&daemon, "job", "failed"));
    assert_eq!(secrets.names().len(), 15);
    project.write("schedules/job.yaml", &yaml(15));
    eventually("the rest to go", || secrets.names().is_empty());
    let status = daemon.chore("job");
    assert_eq!(status["health"], "ok");
    let [notice] = &status["notices"].as_array().unwrap()[..] else { panic!("{status}") };
    assert!(notice.as_str().unwrap().starts_with("25 of its deletes are beyond undo"), "{notice}");
}

#[test]
fn all_attempts_at_one_event_or_slot_share_their_deletes() {
    let Some(kube) = control_plane() else { return };
    let script = r#"let secrets = kube("secrets", "$NS");
        for secret in secrets.list().extract(0, 2) { secrets.delete(secret); }
        throw "and again";"#;
    for triggers in [watching(""), "triggers: [{startup: true, retries: 9}]\n".into()] {
        let project = Project::on(kube);
        let secrets = kube.api("secrets", &project.namespace);
        with_secrets(&secrets, 12);
        kube.api("configmaps", &project.namespace).create(named("a"));
        let yaml = format!("{triggers}{}limits: {{deletes: 5}}", granting(&["secrets"]));
        let daemon = project.chore("job", &yaml, script).serve(&[]);
        await_impaired(&daemon, "job", "stopped", "counting the 4 of its earlier attempts");
        assert_eq!((secrets.names().len(), daemon.runs("job").len()), (7, 3));
    }
}

#[test]
fn a_write_that_changes_nothing_is_sent_but_neither_counted_nor_shown() {
    let Some(kube) = control_plane() else { return };
    let proxy = Proxy::start(kube);
    let project = Project::on(kube).through(&proxy.kube);
    let maps = kube.api("configmaps", &project.namespace);
    (0..8).for_each(|n| drop(maps.create(json!({"metadata": {"name": format!("m{n}")}, "data": {"n": "0"}}))));
    let yaml = granting(&["configmaps"]) + "limits: {writes: 3}";
    let is_stored_write = |request: &crate::support::Request| {
        request.method != "GET" && request.param("dryRun").is_none() && !request.is_bookkeeping()
    };
    for (round, write) in [
        "maps.apply(#{ metadata: #{ name: name }, data: #{ n: n } })",
        "maps.patch(name, #{ data: #{ n: n } })",
        r#"maps.json_patch(name, [#{ op: "replace", path: "/data/n", value: n }])"#,
        "let map = maps.get(name); map.data.n = n; maps.replace(map)",
    ]
    .iter()
    .enumerate()
    {
        // Some that are right come before the limit is reached, and some after.
        let script = format!(
            r#"let maps = kube("configmaps", "$NS");
            for index in 0..8 {{ let name = `m${{index}}`; let n = if index in 2..5 {{ "{}" }} else {{ "0" }}; {write}; }}"#,
            round + 1
        );
        for (flags, sent) in [(&["--dry-run"][..], 0), (&[], 8)] {
            let before = proxy.count(is_stored_write);
            let record = run(&project, &yaml, &script, flags);
            assert_eq!(record["status"], "succeeded", "{write}: {record:#}");
            let changed = Vec::from_iter(record["changes"].as_array().unwrap().iter().map(|change| &change["name"]));
            assert_eq!(json!([changed, record["unchangedWrites"]]), json!([["m2", "m3", "m4"], 5]), "{write}");
            assert_eq!(proxy.count(is_stored_write) - before, sent, "{write}");
        }
    }
}

#[test]
fn a_write_that_undoes_a_change_which_the_run_has_not_seen_is_a_change() {
    let Some(kube) = control_plane() else { return };
    let (project, gate) = (Project::on(kube), Gate::new());
    let maps = kube.api("configmaps", &project.namespace);
    maps.create(named("a"));
    let yaml = format!("permissions: [{}, {{resource: configmaps, verbs: [get, patch]}}]", gate.grant());
    let script = format!(
        r#"let maps = kube("configmaps", "$NS"); maps.get("a"); {} maps.patch("a", #{{data: #{{n: "0"}}}});"#,
        gate.wait()
    );
    let record = std::thread::scope(|scope| {
        let running = scope.spawn(|| run(&project, &yaml, &script, &[]));
        gate.await_arrivals(1);
        maps.patch("a", set_n(1));
        gate.open();
        running.join().unwrap()
    });
    assert_eq!(record["changes"][0]["name"], "a", "{record:#}");
}

#[test]
fn a_test_may_list_a_write_that_changes_nothing_or_leave_it_out() {
    let project = Project::offline();
    let script = r#"for name in ["same", "other"] { kube("configmaps", "default").patch(name, #{data: #{n: "0"}}); }"#;
    project.chore("job", &granting(&["configmaps"]), script);
    let map =
        |name, n| json!({"kind": "ConfigMap", "metadata": {"name": name, "namespace": "default"}, "data": {"n": n}});
    for (names, code) in [(&["same", "other"][..], 0), (&["other"], 0), (&["same"], 1), (&["other", "same"], 1)] {
        let changes = Vec::from_iter(names.iter().map(|name| json!({"verb": "patch", "name": name})));
        let steps = json!([{"event": "manual", "expect": {"changes": changes}}]);
        let case = json!({"name": "it", "objects": [map("same", "0"), map("other", "1")], "steps": steps});
        project.write("scripts/job.test.yaml", &json!({"cases": [case]}).to_string()).cli(&["test"]).exits(code);
    }
}

#[test]
fn a_chore_that_fails_on_every_object_has_its_retries_slowed_and_its_log_kept_small() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let maps = kube.api("configmaps", &project.namespace);
    (0..400).for_each(|n| drop(maps.create(named(&format!("m{n}")))));
    let daemon = project.chore("job", &watching(""), r#"if event.name != "late" { throw "no"; }"#).serve(&[]);
    await_impaired(&daemon, "job", "slowed", "retries are slowed");
    eventually_eq("the failing objects", json!(400), || daemon.chore("job")["failingCount"].clone());
    maps.create(named("late"));
    daemon.await_run("job", |run| run["status"] == "succeeded");
    assert!(daemon.logs().matches("run failed").count() < 100);

    project.write("scripts/job.rhai", "1");
    eventually_eq("the health", json!("ok"), || daemon.chore("job")["health"].clone());
    assert_eq!(daemon.chore("job")["notices"], json!([]));
}

#[test]
fn an_object_that_goes_takes_its_failure_along() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let maps = kube.api("configmaps", &project.namespace);
    maps.create(named("a"));
    let script = r#"if event.type == "added" { kube("configmaps", "$NS").delete("a"); }"#;
    let yaml = watching("events: [added]") + granting(&["configmaps"]).as_str() + "limits: {deletes: 0}";
    let daemon = project.chore("job", &yaml, script).serve(&[]);
    eventually_eq("the health", json!("failing"), || daemon.chore("job")["health"].clone());
    maps.delete("a");
    eventually_eq("the health", json!("ok"), || daemon.chore("job")["health"].clone());
}

/// Creates a ConfigMap that the watch selects.
const COMPANION: &str = r#"fn companion(name) {
    kube("configmaps", "$NS").create(#{ metadata: #{ name: name, labels: #{ app: "web" } } });
}
"#;

#[test]
fn chores_that_multiply_each_others_objects_are_slowed_early_and_an_onlooker_is_not() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let maps = kube.api("configmaps", &project.namespace);
    for chore in ["a", "b", "c"] {
        let script = format!("{COMPANION} companion(`${{event.name}}-{chore}`);");
        project.chore(chore, &(watching("events: [added]") + granting(&["configmaps"]).as_str()), &script);
    }
    let daemon = project.chore("onlooker", &watching("events: [added]"), "1").serve(&[]);
    ["a", "b", "c"].iter().for_each(|chore| await_active(&daemon, chore));
    maps.create(named("seed"));
    for chore in ["a", "b", "c"] {
        await_impaired(&daemon, chore, "slowed", "each other's objects and are being slowed: a, b, c");
    }
    let made = || maps.names().iter().filter(|name| name.starts_with("seed")).count();
    eventually("the onlooker to have met them all", || made() == run_count(&daemon, "onlooker", "succeeded"));
    assert!(made() < 300, "{}", made());
    assert_eq!(daemon.chore("onlooker")["notices"], json!([]));
}

#[test]
fn hundreds_of_objects_from_one_event_are_not_slowed() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let yaml = watching("events: [added]") + granting(&["configmaps"]).as_str();
    let first = r#"if event.name == "seed" { for n in 0..150 { companion(`${n}-child`); } }
        if event.name.ends_with("-copy") { companion(`${event.name}-last`); }"#;
    let second = r#"if event.name.ends_with("-child") { companion(`${event.name}-copy`); }"#;
    project.chore("first", &yaml, &format!("{COMPANION}{first}")).chore(
        "second",
        &yaml,
        &format!("{COMPANION}{second}"),
    );
    let daemon = project.serve(&[]);
    let maps = kube.api("configmaps", &project.namespace);
    maps.create(named("seed"));
    eventually_eq("the last ones", 150, || maps.names().iter().filter(|name| name.ends_with("-last")).count());
    ["first", "second"]
        .iter()
        .for_each(|chore| assert!(!daemon.chore(chore)["notices"].to_string().contains("slowed")));
}

#[test]
fn a_change_that_the_trigger_does_not_listen_for_brings_no_new_deletes_and_loses_no_event() {
    let Some(kube) = control_plane() else { return };
    let script = r#"let secrets = kube("secrets", "$NS");
        if event.name == "purge" { for secret in secrets.list() { secrets.delete(secret); } }"#;
    for (options, failed) in [("", 2), (", coalesce: false", 1)] {
        let project = Project::on(kube);
        let (maps, secrets) = (kube.api("configmaps", &project.namespace), kube.api("secrets", &project.namespace));
        with_secrets(&secrets, 6);
        maps.create(named("purge"));
        let yaml = watching(&format!("events: [added]{options}")) + granting(&["secrets"]).as_str();
        let daemon = project.chore("job", &(yaml.clone() + "limits: {deletes: 2}"), script).serve(&[]);
        await_impaired(&daemon, "job", "stopped", "limits.deletes");
        maps.patch("purge", set_n(1));
        maps.create(named("later"));
        daemon.await_run("job", |run| run["status"] == "succeeded");
        eventually_eq("the failed runs", failed, || run_count(&daemon, "job", "failed"));
        assert_eq!((secrets.names().len(), &daemon.chore("job")["health"]), (4, &json!("failing")));
        project.write("schedules/job.yaml", &yaml);
        eventually("the rest to go", || secrets.names().is_empty());
    }
}

#[test]
fn a_deletion_during_a_run_that_ends_at_a_limit_still_gets_its_finalize_run() {
    let Some(kube) = control_plane() else { return };
    let (project, gate) = (Project::on(kube), Gate::new());
    let maps = kube.api("configmaps", &project.namespace);
    maps.create(named("a"));
    let grants = format!("permissions: [{}, {{resource: configmaps, verbs: [patch]}}]\n", gate.grant());
    let yaml = watching("finalizer: true") + grants.as_str() + "limits: {writes: 1, timeout: 5m}";
    let writes = r#"for n in 1..3 { kube("configmaps", "$NS").patch("a", #{data: #{n: `${n}`}}); }"#;
    let _daemon =
        project.chore("job", &yaml, &format!(r#"if event.type == "added" {{ {} {writes} }}"#, gate.wait())).serve(&[]);
    gate.await_arrivals(1);
    maps.delete("a");
    gate.open();
    eventually("the object to go", || maps.get("a").is_none());
}
