//! Which watch events run a script, and in what order.

use super::*;
use crate::support::{Proxy, control_plane};

const PATCH: &str = "permissions: [{resource: configmaps, verbs: [patch], namespaces: [$NS]}]\n";

#[test]
fn each_change_is_one_event_and_leaving_the_selector_is_not_a_delete() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let maps = kube.api("configmaps", &project.namespace);
    maps.create(named("a"));
    project.chore(
        "seen",
        &watching(""),
        "`${event.type} ${event.name} ${event.initial} ${event.old?.data?.n} ${event.object.kind}`",
    );
    let daemon = project.serve(&[]);
    let steps: [(&dyn Fn(), &str); 5] = [
        (&|| (), "added a true  ConfigMap"),
        (&|| drop(maps.create(named("b"))), "added b false  ConfigMap"),
        (&|| drop(maps.patch("a", set_n(1))), "modified a false 0 ConfigMap"),
        (&|| drop(maps.patch("a", json!({"metadata": {"labels": null}}))), "unmatched a false  ConfigMap"),
        (&|| maps.delete("b"), "deleted b false  ConfigMap"),
    ];
    let mut expected = Vec::new();
    for (act, event) in steps {
        act();
        expected.push(event);
        await_results(&daemon, "seen", &expected);
    }
}

#[test]
fn chores_share_a_watch_and_a_patch_of_the_events_object_takes_one_request_and_triggers_only_the_other() {
    let Some(kube) = control_plane() else { return };
    let proxy = Proxy::start(kube);
    let project = Project::on(kube).through(&proxy.kube);
    let stamp = r#"kube("configmaps", "$NS").patch(event.name, #{metadata: #{annotations: #{at: `${now()}`}}}); event.object.data.n"#;
    project.chore("stamp", &(watching("") + PATCH), stamp);
    project.chore(
        "other",
        &watching("coalesce: false"),
        r#"kube("configmaps", "$NS").cached().list().len(); event.type"#,
    );
    let daemon = project.serve(&[]);
    await_active(&daemon, "stamp");
    let maps = kube.api("configmaps", &project.namespace);
    maps.create(named("a"));
    await_results(&daemon, "other", &["added", "modified"]);
    maps.patch("a", set_n(1));
    await_results(&daemon, "other", &["added", "modified", "modified", "modified"]);
    await_results(&daemon, "stamp", &["0", "1"]);
    assert_eq!(daemon.runs("stamp")[0]["changes"][0]["diff"][0]["path"], "metadata.annotations.at");
    assert_eq!(proxy.count(|request| request.path.ends_with("/configmaps/a")), 2);
    assert_eq!(
        proxy.count(|request| request.param("labelSelector").as_deref() == Some("app=web") && !request.is_watch()),
        1
    );
}

#[test]
fn own_writes_trigger_a_chore_that_asks_for_them() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    kube.api("configmaps", &project.namespace).create(named("a"));
    let script = r#"let n = event.object.data.n; if n.len() < 3 { kube("configmaps", "$NS").patch("a", #{data: #{n: n + "0"}}); } n"#;
    project.chore("grow", &(watching("ownWrites: true") + PATCH), script);
    await_results(&project.serve(&[]), "grow", &["0", "00", "000"]);
}

#[test]
fn a_write_that_changes_nothing_does_not_swallow_the_event_of_someone_elses() {
    let Some(kube) = control_plane() else { return };
    let (project, gate) = (Project::on(kube), Gate::new());
    let maps = kube.api("configmaps", &project.namespace);
    maps.create(named("a"));
    let yaml = format!(
        "{}limits: {{timeout: 5m}}\npermissions: [{}, {{resource: configmaps, verbs: [patch]}}]",
        watching(""),
        gate.grant()
    );
    project.chore(
        "late",
        &yaml,
        &format!(r#"{} kube("configmaps", "$NS").patch("a", #{{data: #{{mark: "x"}}}}); {DESCRIBE}"#, gate.wait()),
    );
    let daemon = project.serve(&[]);
    gate.await_arrivals(1);
    maps.patch("a", json!({"data": {"mark": "x", "n": "1"}}));
    gate.open();
    await_results(&daemon, "late", &["added a 0", "modified a 1"]);
}

#[test]
fn waiting_events_merge_into_the_newest_unless_told_not_to_and_a_delete_is_never_merged_away() {
    let Some(kube) = control_plane() else { return };
    let (project, gate) = (Project::on(kube), Gate::new());
    let maps = kube.api("configmaps", &project.namespace);
    maps.create(named("a"));
    let script = format!(r#"if event.name == "a" {{ {} {DESCRIBE} }} else {{ "passed" }}"#, gate.wait());
    project.chore("merging", &(watching("") + gate.terms().as_str()), &script).chore(
        "each",
        &(watching("coalesce: false") + gate.terms().as_str()),
        &script,
    );
    let daemon = project.serve(&[]);
    gate.await_arrivals(2);
    maps.patch("a", set_n(1));
    maps.delete("a");
    maps.create(named("a"));
    maps.patch("a", set_n(2));
    // Another object runs meanwhile, which also shows that all events before it have arrived.
    maps.create(named("b"));
    ["merging", "each"].iter().for_each(|chore| await_results(&daemon, chore, &["passed"]));
    gate.open();
    await_results(&daemon, "merging", &["added a 0", "passed", "deleted a 1", "added a 2"]);
    await_results(
        &daemon,
        "each",
        &["added a 0", "passed", "modified a 1", "deleted a 1", "added a 0", "modified a 2"],
    );
}

#[test]
fn a_failed_run_is_retried_and_requeue_and_resync_run_again() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    kube.api("configmaps", &project.namespace).create(named("a"));
    project.chore(
        "flaky",
        &watching(""),
        r#"if event.attempt < 3 { throw "not yet"; } `${event.type} ${event.attempt}`"#,
    );
    project.chore("again", &watching(""), r#"if event.type == "added" { requeue("200ms"); } event.type"#);
    project.chore(
        "timer",
        &watching("resync: 1s, events: [], metadataOnly: true"),
        "[event.type, event.object.kind, event.object.data]",
    );
    let daemon = project.serve(&[]);
    await_results(&daemon, "flaky", &["added 3"]);
    await_results(&daemon, "again", &["added", "resync"]);
    eventually("two resyncs", || results(&daemon, "timer").len() >= 2);
    assert_eq!(results(&daemon, "timer")[0], json!(["resync", "ConfigMap", null]));
}

#[test]
fn a_chore_that_fills_its_workers_holds_up_no_other() {
    let Some(kube) = control_plane() else { return };
    let (project, gate) = (Project::on(kube), Gate::new());
    let maps = kube.api("configmaps", &project.namespace);
    (0..40).for_each(|n| drop(maps.create(named(&format!("m{n}")))));
    project.chore("slow", &(watching("") + gate.terms().as_str()), &gate.wait());
    let daemon = project.serve(&[]);
    gate.await_arrivals(20);
    project.chore("tick", "triggers: [{cron: '@every 1s'}]", "1").chore("quick", &watching(""), "1");
    daemon.await_run("tick", |run| run["status"] == "succeeded");
    eventually_eq("every object to be seen", 40, || results(&daemon, "quick").len());
    assert_eq!(gate.server.requests().len(), 20);
    gate.open();
    eventually_eq("the slow chore to catch up", 40, || results(&daemon, "slow").len());
}

#[test]
fn chores_that_trigger_each_other_without_end_are_slowed_and_named() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    kube.api("configmaps", &project.namespace).create(named("a"));
    for chore in ["ping", "pong"] {
        project.chore(
            chore,
            &(watching("") + PATCH),
            r#"kube("configmaps", "$NS").patch("a", #{data: #{n: `${now()}`}});"#,
        );
    }
    let daemon = project.serve(&[]);
    assert!(daemon.await_log("keep triggering each other").contains("ping, pong"));
    eventually("a pause of seconds between runs", || {
        let starts: Vec<jiff::Timestamp> =
            daemon.runs("ping").iter().map(|run| run["startedAt"].as_str().unwrap().parse().unwrap()).collect();
        starts.windows(2).any(|pair| pair[0].duration_since(pair[1]).as_secs() >= 2)
    });
}

#[test]
fn an_event_that_waited_does_not_make_someone_elses_write_pass_for_the_chores_own() {
    let Some(kube) = control_plane() else { return };
    let (project, gates) = (Project::on(kube), [Gate::new(), Gate::new()]);
    let maps = kube.api("configmaps", &project.namespace);
    maps.create(named("a"));
    let grants = format!("{}, {}, {{resource: configmaps, verbs: [patch]}}", gates[0].grant(), gates[1].grant());
    let script = format!(
        r#"let n = event.object.data.n; if n == "0" {{ {} }} else {{ {} }} kube("configmaps", "$NS").patch("a", #{{data: #{{mark: "x"}}}}); n"#,
        gates[0].wait(),
        gates[1].wait()
    );
    project.chore(
        "each",
        &format!("{}limits: {{timeout: 5m}}\npermissions: [{grants}]", watching("coalesce: false")),
        &script,
    );
    let daemon = project.serve(&[]);
    for (gate, n) in gates.iter().zip(1..) {
        gate.await_arrivals(1);
        maps.patch("a", set_n(n));
        gate.open();
    }
    daemon.await_run("each", |run| run["result"] == "2");
}

#[test]
fn a_script_that_writes_and_then_fails_keeps_its_backoff() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    kube.api("configmaps", &project.namespace).create(named("a"));
    let script = r#"kube("configmaps", "$NS").patch("a", #{data: #{n: `${now()}`}}); throw "broken""#;
    let daemon = project.chore("job", &(watching("ownWrites: true") + PATCH), script).serve(&[]);
    let start = |attempt| {
        daemon.await_run("job", |run| run["attempt"] == attempt)["startedAt"]
            .as_str()
            .unwrap()
            .parse::<jiff::Timestamp>()
            .unwrap()
    };
    let first = start(1);
    assert!(start(3).duration_since(first).as_secs() >= 1);
}

#[test]
fn a_cached_list_shows_what_the_watch_selects_even_where_no_watch_runs() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let maps = kube.api("configmaps", &project.namespace);
    maps.create(named("web"));
    maps.create(json!({"metadata": {"name": "other"}}));
    let script = r#"kube("configmaps", "$NS").cached().list().map(|map| map.metadata.name)"#;
    assert_eq!(result(run(&project, &watching(""), script, &[])), json!(["web"]));
}

#[test]
fn a_delete_that_is_being_retried_outlives_an_edit_of_its_trigger() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let maps = kube.api("configmaps", &project.namespace);
    maps.create(named("a"));
    let script = format!(r#"if !params.fixed {{ throw "broken"; }} {DESCRIBE}"#);
    let daemon = project.chore("job", &(watching("events: [deleted]") + "params: {fixed: false}"), &script).serve(&[]);
    await_active(&daemon, "job");
    maps.delete("a");
    daemon.await_run("job", |run| run["status"] == "failed");
    project.write("schedules/job.yaml", &(watching("events: [deleted], resync: 1h") + "params: {fixed: true}"));
    await_results(&daemon, "job", &["deleted a 0"]);
}

#[test]
fn no_key_in_a_free_form_field_stops_a_list_a_watch_or_a_write() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let revisions = kube.api("controllerrevisions.apps", &project.namespace);
    let create = |name: &str| {
        let data = json!({"$serde_json::private::RawValue": "x"});
        assert_eq!(revisions.try_create(json!({"metadata": {"name": name}, "revision": 1, "data": data})).status, 201);
    };
    let chore = "triggers: [{watch: controllerrevisions.apps, namespace: $NS}]\n\
                 permissions: [{resource: controllerrevisions.apps, verbs: [update], namespaces: [$NS]}]\n";
    let script = r#"
        let revisions = kube("controllerrevisions.apps", "$NS");
        let written = revisions.update(event.name, |it| { it.revision = 2; it });
        `${event.name} ${written.revision} ${written.data.values()[0]} of ${revisions.list().len()}`"#;
    create("a");
    project.chore("odd", chore, script);
    let daemon = project.serve(&[]);
    await_results(&daemon, "odd", &["a 2 x of 1"]);
    create("b");
    await_results(&daemon, "odd", &["a 2 x of 1", "b 2 x of 2"]);
}

#[test]
fn a_retry_sees_the_present_object_though_the_trigger_ignores_changes() {
    let Some(kube) = control_plane() else { return };
    let (project, gate) = (Project::on(kube), Gate::new());
    let maps = kube.api("configmaps", &project.namespace);
    maps.create(named("a"));
    let script = format!(r#"if event.attempt == 1 {{ {} throw "not yet"; }} {DESCRIBE}"#, gate.wait());
    project.chore("job", &(watching("events: [added]") + gate.terms().as_str()), &script);
    let daemon = project.chore("witness", &watching("events: [modified]"), DESCRIBE).serve(&[]);
    gate.await_arrivals(1);
    await_active(&daemon, "witness");
    maps.patch("a", set_n(1));
    await_results(&daemon, "witness", &["modified a 1"]);
    gate.open();
    await_results(&daemon, "job", &["added a 1"]);
}
