//! Nothing on the side stalls the daemon: its log, its clock, a Secret's values, or one odd object.

use super::*;
use crate::support::{Client, Mishap, Process, Proxy, control_plane, free_port};

#[test]
fn chores_and_probes_go_on_while_nothing_reads_the_log_and_dropped_lines_are_counted() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    project.chore("chatty", "{}", &(text_of(8000) + "for n in 0..120 { print(text); } 1"));
    let (address, (_unread, stderr)) = (format!("127.0.0.1:{}", free_port()), std::io::pipe().unwrap());
    let process = Process::spawn_with_stderr(&mut project.serve_command(&["--listen", &address]), stderr.into());
    let daemon = Daemon { api: Client::new(&format!("http://{address}")).with_token(Daemon::TOKEN), process };
    eventually("the daemon to listen", || daemon.api.try_send("GET", "/healthz", &[], "").is_ok());
    for _ in 0..12 {
        result(daemon.run("chatty", "").json());
    }
    daemon.await_ready();
    let dropped = daemon.api.get("/v1/status").ok()["droppedLogLines"].as_u64().unwrap();
    assert!(dropped > 0 && !daemon.api.get("/metrics").body.contains("kubechore_log_lines_dropped_total 0"));
    daemon.signal("TERM");
    assert!(daemon.wait().success());
}

#[test]
fn a_slot_and_a_run_that_a_wrong_clock_dated_tomorrow_hold_up_nothing() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let maps = kube.api("configmaps", &project.namespace);
    let daemon = project.chore("tick", "triggers: [{cron: '@every 1s'}]", "1").serve(&[]);
    daemon.await_run("tick", |_| true);
    daemon.signal("TERM");
    daemon.wait();
    let year = jiff::Timestamp::now().strftime("%Y").to_string().parse::<u32>().unwrap();
    let (now, ahead) = (format!("{year}-"), format!("{}-", year + 1));
    for name in ["kubechore-slots-tick", "kubechore-history-tick"] {
        let data = maps.get(name).unwrap()["data"].to_string().replace(&now, &ahead);
        maps.patch(name, json!({"data": serde_json::from_str::<Value>(&data).unwrap()}));
    }

    let daemon = project.serve(&[]);
    let is_ahead = |value: &Value| value.to_string().contains(&ahead);
    eventually("the stored runs", || daemon.runs("tick").iter().any(is_ahead));
    eventually("a slot", || run_count(&daemon, "tick", "succeeded") > 0);
    assert!(!is_ahead(&daemon.chore("tick")["lastRun"]));
    let progress = eventually("the right slot to be stored", || {
        let entry = &maps.get("kubechore-slots-tick").unwrap()["data"][stored_field("cron")];
        let progress = serde_json::from_str::<Value>(entry.as_str().unwrap()).unwrap()["value"].take();
        (!is_ahead(&progress["finished"])).then_some(progress)
    });
    assert!(is_ahead(&progress["setBackFrom"]), "{progress}");
}

#[test]
fn a_secret_whose_values_repeat_themselves_is_masked_within_the_runs_time() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let data = json!({"a": "A".repeat(400_000), "b": "A".repeat(400_400)});
    kube.api("secrets", &project.namespace).create(json!({"metadata": {"name": "zeros"}, "data": data}));
    let script = r#"print(kube("secrets", "$NS").get("zeros")); now(); 1"#;
    let record = run(&project, &(granting(&["secrets"]) + "limits: {timeout: 1m}"), script, &[]);
    let line = record["logs"][0]["message"].as_str().unwrap();
    assert!(!line.contains("AAAA") && line.contains("zeros"), "{line}");
    result(record);
}

const NESTS: &str = "
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: nests.surroundings.example.com}
spec:
  group: surroundings.example.com
  scope: Namespaced
  names: {plural: nests, kind: Nest}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]
";

#[test]
fn an_object_that_is_nested_too_deeply_is_named_fails_alone_and_can_be_deleted() {
    let Some(kube) = control_plane() else { return };
    kube.apply_yaml("", NESTS);
    let (project, resource) = (Project::on(kube), "nests.surroundings.example.com");
    let nests = kube.api(resource, &project.namespace);
    let deep = (0..200).fold(json!(1), |inner, _| json!([inner]));
    assert_eq!(nests.try_create(json!({"metadata": {"name": "deep"}, "spec": deep})).status, 201);
    nests.create(json!({"metadata": {"name": "plain"}}));
    let named = format!("`{}/deep` can't be read", project.namespace);

    let daemon = project
        .chore("watcher", &format!("triggers: [{{watch: {resource}, namespace: $NS}}]"), "event.object.metadata.name")
        .serve(&[]);
    await_results(&daemon, "watcher", &["plain"]);
    assert!(daemon.await_run("watcher", |run| run["status"] == "failed")["error"].to_string().contains(&named));
    let handle = format!(r#"kube("{resource}", "$NS")"#);
    for call in [r#"get("deep")"#, "list()", r#"update("deep", |nest| nest)"#] {
        let error = &run(&project, &granting(&[resource]), &format!("{handle}.{call}"), &[])["error"];
        assert!(error["kind"] == "Invalid" && error.to_string().contains(&named), "{call}: {error}");
    }
    assert_eq!(result(run(&project, &granting(&[resource]), &format!(r#"{handle}.delete("deep")"#), &[])), true);
}

#[test]
fn a_malformed_object_stops_no_watch_and_the_cache_counts_as_stale_until_it_is_mended() {
    let Some(kube) = control_plane() else { return };
    let proxy = Proxy::start(kube);
    let project = Project::on(kube).through(&proxy.kube);
    let maps = kube.api("configmaps", &project.namespace);
    let malformed = Mishap::Rewrite(r#"["example.com/odd"]"#, "[12345678901234567]");
    proxy.inject(malformed, usize::MAX, |request| request.param("labelSelector").is_some());
    maps.create(named("odd"));
    maps.patch("odd", json!({"metadata": {"finalizers": ["example.com/odd"]}}));
    let daemon = project.chore("job", &watching(""), DESCRIBE).serve(&[]);
    await_impaired(&daemon, "job", "stale", "/odd` can't be read");
    maps.patch("odd", set_n(1));
    maps.create(named("plain"));
    await_results(&daemon, "job", &["added plain 0"]);
    maps.patch("odd", json!({"metadata": {"finalizers": null}}));
    await_results(&daemon, "job", &["added plain 0", "added odd 1"]);
    eventually_eq("the notices", json!([]), || daemon.chore("job")["notices"].clone());
}

#[test]
fn a_cache_whose_watch_is_refused_counts_as_stale() {
    let Some(kube) = control_plane() else { return };
    let proxy = Proxy::start(kube);
    let project = Project::on(kube).through(&proxy.kube);
    let daemon = project.chore("job", &watching(""), "1").serve(&[]);
    await_active(&daemon, "job");
    proxy.inject(Mishap::Status(500), usize::MAX, |request| request.is_watch());
    proxy.cut();
    await_impaired(&daemon, "job", "stale", "cache of configmaps is stale");
}
