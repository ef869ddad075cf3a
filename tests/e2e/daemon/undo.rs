//! The journal, and taking changes back.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::*;
use crate::support::{Mishap, Mock, Output, Proxy, Reply, control_plane};

fn undo(project: &Project, run: &Value, flags: &[&str]) -> Output {
    project.cli(&[&["undo", id(run)], flags].concat())
}

/// Text that doesn't compress much.
fn noise(bytes: usize) -> String {
    BASE64_STANDARD.encode(std::iter::repeat_with(|| fastrand::u8(..)).take(bytes).collect::<Vec<_>>())
}

#[test]
fn undo_asks_restores_whole_objects_with_their_owners_and_is_safe_to_repeat() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let maps = kube.api("configmaps", &project.namespace);
    let owned_by = |name: &str, owner: &Value| {
        let reference = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": owner["metadata"]["name"], "uid": owner["metadata"]["uid"]});
        maps.create(json!({"metadata": {"name": name, "ownerReferences": [reference]}}))
    };
    owned_by("a-grandchild", &owned_by("b-child", &maps.create(named("c-owner"))));
    owned_by("orphan", &json!({"metadata": {"name": "gone", "uid": "1234"}}));
    let large = maps.create(json!({"metadata": {"name": "large"}, "binaryData": {"blob": noise(1_040_000)}}));
    maps.create(named("replaced"));
    let record = run(&project, &granting(&["configmaps"]), DELETE_ALL, &[]);
    maps.create(json!({"metadata": {"name": "replaced"}, "data": {"n": "newer"}}));

    undo(&project, &record, &["--dry-run"])
        .success()
        .says("5 to take back")
        .says("`job` is not paused")
        .says("garbage collector");
    undo(&project, &record, &[]).exits(1).says("give --yes");
    assert_eq!(left(&maps), ["replaced"]);
    undo(&project, &record, &["--yes"]).success().says("5 taken back").says("exists already");
    let metadata = |name: &str| maps.get(name).unwrap()["metadata"].take();
    for (child, owner) in [("a-grandchild", "b-child"), ("b-child", "c-owner")] {
        assert_eq!(metadata(child)["ownerReferences"][0]["uid"], metadata(owner)["uid"]);
    }
    assert_eq!(metadata("orphan")["ownerReferences"], Value::Null);
    assert_eq!(maps.get("large").unwrap()["binaryData"], large["binaryData"]);
    assert_eq!(maps.get("replaced").unwrap()["data"]["n"], "newer");
    undo(&project, &record, &["--yes"]).success().says("nothing to do");
    project.cli(&["undo", "0123456789abcdef"]).exits(1).says("has no change by a run");
}

#[test]
fn undo_changes_puts_back_each_field_that_holds_nothing_newer_and_lists_the_rest() {
    let Some(kube) = control_plane() else { return };
    let (project, sink) = (Project::on(kube), Mock::start(|_| Reply::text(200, "")));
    let (maps, deployments) =
        (kube.api("configmaps", &project.namespace), kube.api("deployments.apps", &project.namespace));
    fill(&maps, 3);
    let template = json!({"metadata": {"labels": {"a": "b"}}, "spec": {"containers": [{"name": "c", "image": "i"}]}});
    deployments.create(json!({"metadata": {"name": "web"}, "spec": {"replicas": 3, "selector": {"matchLabels": {"a": "b"}}, "template": template}}));
    let script = r#"let maps = kube("configmaps", "$NS");
        for map in maps.list() { for n in ["1", "2"] { maps.patch(map.metadata.name, #{data: #{n: n, added: "x"}}); } }
        maps.delete("item-2");
        maps.create(#{metadata: #{name: "made"}});
        kube("deployments.apps/scale", "$NS").patch("web", #{spec: #{replicas: 0}});
        http::post("SINK", #{body: ""});"#;
    let grants = format!(
        "[{{url: {}, methods: [POST]}}, {{resource: [configmaps, deployments.apps/scale], verbs: {ALL_VERBS}}}]",
        sink.url
    );
    result(run(&project, &format!("permissions: {grants}\nundo: changes"), &script.replace("SINK", &sink.url), &[]));
    maps.patch("item-1", set_n(7));

    let output = project.cli(&["undo", "--chore=job", "--since=10m", "--yes"]).success();
    output
        .says("something newer stays in data.n")
        .says("an HTTP call can't be taken back")
        .says("what a run created stays")
        .says("grants rights");
    let data = ["item-0", "item-1", "item-2"].map(|name| maps.get(name).unwrap()["data"].take());
    assert_eq!(data, ["0", "7", "0"].map(|n| json!({"n": n})));
    assert_eq!(deployments.get("web").unwrap()["spec"]["replicas"], 3);
}

#[test]
fn the_version_that_is_kept_is_the_one_that_was_deleted() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let maps = kube.api("configmaps", &project.namespace);
    fill(&maps, 1);
    let world = maps.clone();
    let server = Mock::start(move |_| Reply::json(200, world.patch("item-0", set_n(1))));
    let file = format!("permissions: [{{url: {}}}, {{resource: configmaps, verbs: [list, delete]}}]", server.url);
    let script = format!(
        r#"let maps = kube("configmaps", "$NS"); maps.list(); http::get("{}"); maps.delete("item-0")"#,
        server.url
    );
    undo(&project, &run(&project, &file, &script, &[]), &["--yes"]).success();
    assert_eq!(maps.get("item-0").unwrap()["data"]["n"], "1");
}

#[test]
fn a_delete_that_failed_is_not_undone_when_someone_else_makes_it() {
    let Some(kube) = control_plane() else { return };
    let (proxy, project) = (Proxy::start(kube), Project::on(kube));
    let maps = kube.api("configmaps", &project.namespace);
    fill(&maps, 2);
    proxy.inject(Mishap::Status(403), 1, |request| request.method == "DELETE" && request.path.ends_with("item-1"));
    proxy.inject(Mishap::Status(403), 1, |request| request.method == "DELETE" && request.path.ends_with("item-1"));
    for _ in ["after another delete", "as the run's only one"] {
        run(&project.through(&proxy.kube), &granting(&["configmaps"]), DELETE_ALL, &[]);
    }
    maps.delete("item-1");
    project.cli(&["undo", "--chore=job", "--since=10m", "--yes"]).success();
    assert_eq!(left(&maps), ["item-0"]);
}

#[test]
fn a_secret_is_kept_only_on_request_and_then_in_no_config_map_or_output() {
    let Some(kube) = control_plane() else { return };
    let (project, team) = (Project::on(kube), kube.namespace());
    let secrets = kube.api("secrets", &team);
    let create = || secrets.create(json!({"metadata": {"name": "login"}, "stringData": {"password": "correct-horse"}}));
    let script = format!(r#"kube("secrets", "{team}").delete("login")"#);
    create();
    let stated = run(&project, &(granting(&["secrets"]) + "undo: deletes"), &script, &[]);
    assert!(stated["error"]["message"].as_str().unwrap().contains("journal.secrets") && secrets.get("login").is_some());
    let unstated = run(&project, &granting(&["secrets"]), &script, &[]);
    undo(&project, &unstated, &["--yes"]).success().says("journal.secrets").says("nothing to do");

    let original = create();
    project.write("config.yaml", "journal: {secrets: true}");
    let record = run(&project, &granting(&["secrets"]), &script, &["--config=config.yaml"]);
    let holds_entries = |resource| {
        kube.api(resource, &project.namespace).names().iter().any(|name| name.starts_with("kubechore-journal"))
    };
    assert_eq!(["configmaps", "secrets"].map(holds_entries), [false, true]);
    let output = undo(&project, &record, &["--yes"]).success().text();
    assert!(!output.contains(original["data"]["password"].as_str().unwrap()) && !output.contains("correct-horse"));
    assert_eq!(secrets.get("login").unwrap()["data"], original["data"]);
}

#[test]
fn a_journal_that_is_full_refused_or_blind_stops_a_chore_that_states_undo_and_marks_one_that_does_not() {
    let Some(kube) = control_plane() else { return };
    for (verbs, size, is_refused, why) in [
        ("[get, delete]", "16Ki", false, "the journal is full"),
        ("[get, delete]", "32Mi", true, "can't be written"),
        ("[delete]", "32Mi", false, "may not read it"),
    ] {
        let proxy = Proxy::start(kube);
        let project = Project::on(kube).through(&proxy.kube);
        let maps = kube.api("configmaps", &project.namespace);
        maps.create(json!({"metadata": {"name": "a"}, "data": {"blob": noise(20_000)}}));
        proxy.inject(Mishap::Status(403), usize::MAX, move |request| {
            is_refused && request.body.contains("kubechore-journal")
        });
        project.write("config.yaml", &format!("journal: {{maxSize: {size}}}"));
        let delete = |undo: &str| {
            let file = format!("permissions: [{{resource: configmaps, verbs: {verbs}}}]\n{undo}");
            run(&project, &file, r#"kube("configmaps", "$NS").delete("a")"#, &["--config=config.yaml"])
        };
        assert!(
            delete("undo: deletes")["error"]["message"].as_str().unwrap().contains(why) && maps.get("a").is_some(),
            "{why}"
        );
        assert!(
            delete("")["changes"][0]["beyondUndo"].as_str().unwrap().contains(why) && maps.get("a").is_none(),
            "{why}"
        );
        if verbs == "[delete]" {
            assert_eq!(proxy.count(|request| request.method == "GET" && request.path.ends_with("/configmaps/a")), 0);
        }
    }
}

#[test]
fn entries_are_written_once_in_batches_outlive_a_kill_are_hidden_from_scripts_and_expire() {
    let Some(kube) = control_plane() else { return };
    let (proxy, project) = (Proxy::start(kube), Project::on(kube));
    let maps = kube.api("configmaps", &project.namespace);
    fill(&maps, 100);
    let is_entry = |request: &crate::support::Request| request.body.contains("kubechore-journal");
    proxy.inject(Mishap::Delay(std::time::Duration::from_millis(200)), usize::MAX, is_entry);
    project.chore("job", &[watching(""), granting(&["configmaps"])].concat(), DELETE_IT);
    let daemon = project.through(&proxy.kube).serve(&[]);
    eventually("the deletes", || left(&maps).is_empty());
    daemon.kill();
    assert!(proxy.count(is_entry) <= 50 && proxy.count(|request| is_entry(request) && request.method != "POST") == 0);
    assert_eq!(
        project
            .cli(&["run", "-e", &format!(r#"kube("configmaps", "{}").list().len()"#, project.namespace)])
            .success()
            .stdout,
        "0\n"
    );
    project.cli(&["undo", "--chore=job", "--since=10m", "--yes"]).success().says("100 taken back");

    project.write("schedules/job.yaml", "").write("config.yaml", "journal: {keep: 1s}");
    let _daemon = project.serve(&["--config=config.yaml"]);
    eventually("the entries to go", || !maps.names().iter().any(|name| name.starts_with("kubechore-journal")));
}

#[test]
fn of_repeated_deletes_and_of_namesakes_the_first_comes_back_and_a_repeat_costs_no_budget() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let (maps, file) = (kube.api("configmaps", &project.namespace), granting(&["configmaps"]) + "budget: {deletes: 2}");
    maps.create(json!({"metadata": {"name": "a", "finalizers": ["example.com/slow"]}, "data": {"n": "real"}}));
    (0..4).for_each(|_| _ = result(run(&project, &file, DELETE_ALL, &[])));
    let undo = || project.cli(&["undo", "--chore=job", "--since=10m", "--yes"]).success();
    undo().says("still being deleted");
    maps.patch("a", json!({"metadata": {"finalizers": null}}));
    maps.create(named("a"));
    result(run(&project, &file, DELETE_ALL, &[]));
    undo().says("other objects of this name");
    assert_eq!(maps.get("a").unwrap()["data"]["n"], "real");
}

#[test]
fn an_object_that_is_stuck_takes_room_in_the_journal_once() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let maps = kube.api("configmaps", &project.namespace);
    maps.create(json!({"metadata": {"name": "stuck", "finalizers": ["example.com/hold"]}}));
    (0..3).for_each(|_| _ = result(run(&project, &(granting(&["configmaps"]) + "undo: deletes"), DELETE_ALL, &[])));
    assert_eq!(maps.names().iter().filter(|name| name.starts_with("kubechore-journal")).count(), 1);
}

#[test]
fn undo_says_when_it_may_not_know_all_that_a_run_did() {
    let Some(kube) = control_plane() else { return };
    let (project, gate) = (Project::on(kube), Gate::new());
    fill(&kube.api("configmaps", &project.namespace), 1);
    let file = format!("permissions: [{}, {{resource: configmaps, verbs: [list, delete]}}]", gate.grant());
    let daemon = project.chore("job", &file, &[DELETE_ALL, &gate.wait()].concat()).serve(&[]);
    let started = daemon.api.post("/v1/chores/job/run?wait=false", "").ok();
    gate.await_arrivals(1);
    undo(&project, &started, &["--dry-run"]).success().says("maybe more");
    let since_now = || project.cli(&["undo", "--chore=job", "--since=0s", "--dry-run"]);
    let part = eventually("a part of the record", || {
        Some(since_now().stdout).filter(|plan| plan.contains("before that span"))
    });
    assert!(!part.contains("no entry"), "{part}");
    gate.open();
    eventually("the end of the record", || !undo(&project, &started, &["--dry-run"]).stdout.contains("maybe more"));
    since_now().exits(1).says("has no change by that chore in that time");
}

#[test]
fn a_service_whose_address_is_taken_comes_back_with_another() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let services = kube.api("services", &project.namespace);
    let service = |name: &str, address: &Value| json!({"metadata": {"name": name}, "spec": {"clusterIP": address, "ports": [{"port": 80}]}});
    let address = services.create(service("web", &Value::Null))["spec"]["clusterIP"].take();
    let record = run(&project, &granting(&["services"]), r#"kube("services", "$NS").delete("web")"#, &[]);
    eventually("the address to be free", || services.try_create(service("other", &address)).status == 201);
    undo(&project, &record, &["--yes"]).success().says("it gets a new one");
    assert_ne!(services.get("web").unwrap()["spec"]["clusterIP"], address);
}
