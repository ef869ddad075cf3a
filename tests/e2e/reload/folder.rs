//! Chores in folders.

use std::fs;
use std::os::unix::fs::symlink;
use std::sync::mpsc;

use parking_lot::Mutex;
use serde_json::json;

use super::{await_load_error, await_result};
use crate::support::{Mock, Project, Proxy, Reply, control_plane, eventually};

#[test]
fn adding_changing_and_removing_files_takes_effect_however_an_editor_saves() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let daemon = project.serve(&[]);
    let script = project.path("scripts/a.rhai");

    project.chore("a", "params: {n: 1}", "params.n");
    await_result(&daemon, "a", 1);
    project.write("schedules/a.yaml", "params: {n: 2}");
    await_result(&daemon, "a", 2);
    fs::write(&script, "3").unwrap();
    await_result(&daemon, "a", 3);
    fs::rename(&script, project.path("scripts/a.rhai~")).unwrap();
    fs::write(&script, "4").unwrap();
    await_result(&daemon, "a", 4);

    project.write("scripts/lib.rhai", "fn n() { 5 }").write("scripts/a.rhai", r#"import "lib" as lib; lib::n()"#);
    await_result(&daemon, "a", 5);
    project.write("scripts/lib.rhai", "fn n() { 6 }");
    await_result(&daemon, "a", 6);
    fs::remove_file(project.path("scripts/lib.rhai")).unwrap();
    await_load_error(&daemon, "a", "lib");

    fs::remove_file(project.path("schedules/a.yaml")).unwrap();
    eventually("the chore to go", || daemon.run("a", "").status == 404);
}

#[test]
fn the_kubelets_swap_of_a_flat_folder_takes_effect() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let swap = |version: u32| {
        project.write(&format!("volume/..{version}/a.yaml"), &format!("params: {{n: {version}}}"));
        project.write(&format!("volume/..{version}/a.rhai"), &format!("[params.n, {version}]"));
        project.write(&format!("volume/..{version}/a.test.yaml"), "not: a chore");
        symlink(format!("..{version}"), project.path("volume/..data_tmp")).unwrap();
        fs::rename(project.path("volume/..data_tmp"), project.path("volume/..data")).unwrap();
    };
    swap(1);
    for file in ["a.yaml", "a.rhai", "a.test.yaml"] {
        symlink(format!("..data/{file}"), project.path(&format!("volume/{file}"))).unwrap();
    }
    let daemon = project.serve(&["--scripts=volume", "--schedules=volume"]);
    for version in 2..5 {
        swap(version);
        fs::remove_dir_all(project.path(&format!("volume/..{}", version - 1))).unwrap();
        await_result(&daemon, "a", json!([version, version]));
    }
    assert_eq!(daemon.api.get("/v1/chores").ok()["items"].as_array().unwrap().len(), 1);
    assert!(!daemon.logs().contains("failed to load"), "{}", daemon.logs());
}

#[test]
fn a_change_that_sends_no_event_is_found_by_polling() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    project.write("schedules/a.yaml", "").write("elsewhere/a.rhai", "1");
    symlink("../elsewhere/a.rhai", project.path("scripts/a.rhai")).unwrap();
    let daemon = project.serve(&[]);
    await_result(&daemon, "a", 1);
    project.write("elsewhere/a.rhai", "22");
    await_result(&daemon, "a", 22);
}

#[test]
fn chores_outlast_a_missing_folder_and_follow_the_new_one() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let daemon = project.chore("a", "params: {n: 1}", "params.n").serve(&[]);
    fs::rename(project.path("schedules"), project.path("former")).unwrap();
    daemon.await_log("can't read the folder");
    assert_eq!(daemon.run("a", "").ok()["result"], 1);
    project.write("schedules/a.yaml", "params: {n: 2}");
    await_result(&daemon, "a", 2);
}

#[test]
fn a_run_in_flight_keeps_its_version_and_its_imports() {
    let Some(kube) = control_plane() else { return };
    let (open, gate) = mpsc::channel::<()>();
    let gate = Mutex::new(gate);
    let server = Mock::start(move |_| {
        let _ = gate.lock().recv();
        Reply::text(200, "")
    });
    let project = Project::on(kube);
    let yaml = format!("{{permissions: [{{url: '{}'}}], limits: {{timeout: 5m}}}}", server.url);
    let script = format!(r#"http::get("{}"); import "lib" as lib; lib::n()"#, server.url);
    let daemon = project.write("scripts/lib.rhai", "fn n() { 1 }").chore("a", &yaml, &script).serve(&[]);
    let version = daemon.chore("a")["version"].clone();
    daemon.api.post("/v1/chores/a/run?wait=false", "").ok();
    eventually("the run to be under way", || server.count(|_| true) == 1);

    project.write("scripts/lib.rhai", "fn n() { 2 }");
    eventually("the new version", || daemon.chore("a")["version"] != version);
    drop(open);
    let run = daemon.await_run("a", |_| true);
    assert_eq!((&run["result"], &run["version"]), (&json!(1), &version));
    await_result(&daemon, "a", 2);
}

#[test]
fn other_chores_keep_their_watches_and_timers() {
    let Some(kube) = control_plane() else { return };
    let proxy = Proxy::start(kube);
    let project = Project::on(kube).through(&proxy.kube);
    let accounts = kube.api("serviceaccounts", &project.namespace);
    accounts.create(json!({"metadata": {"name": "first"}}));
    let triggers = "triggers: [{watch: serviceaccounts, namespace: $NS}, {startup: true}, {cron: '@yearly'}]";
    let daemon = project.chore("steady", triggers, "event.name ?? event.type").chore("edited", "", "0").serve(&[]);
    daemon.await_run("steady", |run| run["result"] == "first");
    let before = daemon.chore("steady");

    for number in 1..4 {
        project.write("scripts/edited.rhai", &number.to_string());
        await_result(&daemon, "edited", number);
    }
    accounts.create(json!({"metadata": {"name": "second"}}));
    daemon.await_run("steady", |run| run["result"] == "second");
    daemon.await_run("steady", |run| run["result"] == "startup");
    assert_eq!(daemon.runs("steady").len(), 3);
    assert_eq!(daemon.chore("steady")["nextRun"], before["nextRun"]);
    assert_eq!(proxy.count(|request| request.path.ends_with("/serviceaccounts") && !request.is_watch()), 1);
}

#[test]
fn a_broken_edit_keeps_the_last_good_version_and_says_where_it_is_wrong() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let daemon = project.chore("a", "", "1").serve(&[]);
    for (file, broken, good) in [("scripts/a.rhai", "2;\nlet = ;", "1"), ("schedules/a.yaml", "\ndryrun: true", "")] {
        project.write(file, broken);
        let name = file.rsplit('/').next().unwrap();
        await_load_error(&daemon, "a", name);
        daemon.await_log(&format!("{name}:2: "));
        assert_eq!(daemon.run("a", "").ok()["result"], 1);
        project.write(file, good);
        eventually("the error to clear", || daemon.chore("a")["loadError"].is_null());
    }
}

#[test]
fn a_file_that_a_failed_save_left_empty_counts_as_broken() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let daemon = project.chore("a", "", "1").serve(&[]);
    fs::write(project.path("scripts/a.rhai"), "").unwrap();
    await_load_error(&daemon, "a", "has become empty");
    assert_eq!(daemon.run("a", "").ok()["result"], 1);
}

#[test]
fn a_chore_can_be_suspended_and_put_in_dry_run_while_its_script_is_broken() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let daemon = project.chore("a", "", "event.dryRun").serve(&[]);
    project.chore("a", "{suspend: true, dryRun: true}", "let = ;");
    await_result(&daemon, "a", true);
    assert_eq!(daemon.chore("a")["state"], "suspended");
}

#[test]
fn files_as_people_save_them_load_and_broken_ones_stop_no_other_chore_at_start_up() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let saved = "\u{feff}---\r\n# mine\r\nsuspend: no\r\nparams: {on: yes}\r\ntriggers:\r\n- cron: 0 9 * * MON\r\n\
                 permissions:\r\n- {resource: pods, verbs: &read [GET, LIST]}\r\n- {resource: nodes, verbs: *read}";
    project.chore("saved", saved, "\u{feff}let text = `a\r\nb`;\r\n[params.on, text]");
    let level = |level: u32| format!("l{level}: &l{level} [{}]\n", format!("*l{},", level - 1).repeat(9));
    project.chore("bomb", &format!("l0: &l0 [x]\n{}", (1..12).map(level).collect::<String>()), "1");
    project.chore("unquoted", "triggers:\n- cron: */5 * * * *", "1");
    project.chore("huge", "", &"// padding\n".repeat(100_000));
    project.write("schedules/Bad_Name.yaml", "").write("schedules/saved.yml", "suspend: [");
    let daemon = project.serve(&[]);

    assert_eq!(daemon.run("saved", "").ok()["result"], json!([true, "a\nb"]));
    for (chore, words) in [("bomb", "aliases"), ("unquoted", "needs quotes"), ("huge", "1 MiB")] {
        await_load_error(&daemon, chore, words);
        assert_eq!(daemon.chore(chore)["state"], "invalid");
    }
    daemon.await_log("`Bad_Name` can't be the name of a chore");
    daemon.await_log("saved.yaml wins");
}
