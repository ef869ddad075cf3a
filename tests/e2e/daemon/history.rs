//! Every change of a real run stays findable, and a chore's health says what is so.

use super::*;
use crate::api::client;
use crate::support::control_plane;

const SET_N: &str = r#"if event.body != () { kube("configmaps", "$NS").patch("item-0", #{data: #{n: event.body}}); }"#;

#[test]
fn all_of_a_runs_changes_are_found_by_run_and_by_object_after_a_restart_and_the_chores_removal() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    fill(&kube.api("configmaps", &project.namespace), 15);
    let daemon = project.chore("job", &granting(&["configmaps"]), DELETE_ALL).serve(&[]);
    let run = daemon.run("job", "").ok();
    let assert_found = |daemon: &Daemon| {
        client(&project, daemon, &["runs", id(&run)]).success().says("Done: 15 deleted.").says("item-9");
        client(&project, daemon, &["runs", "job"]).success().says("15 changes");
        for object in ["configmaps/item-14".into(), format!("configmaps/{}/item-14", project.namespace)] {
            client(&project, daemon, &["runs", "--object", &object]).success().says(id(&run));
        }
        client(&project, daemon, &["runs", "--object=secrets/item-14"]).success().says("No runs found");
    };
    let daemon = restart(&project, daemon, &[]);
    assert_found(&daemon);
    std::fs::remove_file(project.path("schedules/job.yaml")).unwrap();
    eventually("the removal", || daemon.chore("job").is_null());
    assert_found(&daemon);
    assert_found(&restart(&project, daemon, &[]));
}

#[test]
fn no_number_of_plans_idle_runs_or_later_changes_pushes_a_change_out() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    fill(&kube.api("configmaps", &project.namespace), 1);
    let daemon = project.chore("job", &granting(&["configmaps"]), SET_N).serve(&[]);
    let first = daemon.run("job", json!("first")).ok();
    for n in 0..60 {
        daemon.run("job", "").ok();
        daemon.api.post("/v1/chores/job/run?dryRun=true", json!("plan")).ok();
        daemon.run("job", json!(n.to_string())).ok();
    }
    let daemon = restart(&project, daemon, &[]);
    assert_eq!(daemon.api.get(&format!("/v1/runs/{}", id(&first))).ok()["changes"], first["changes"]);
    let changes =
        |runs: Vec<Value>| runs.iter().filter(|run| run["dryRun"] == false && run["changes"] != json!([])).count();
    assert_eq!(changes(daemon.runs("job")), 61);
    assert_eq!(daemon.api.get("/v1/runs?object=configmaps/item-0").ok()["items"].as_array().unwrap().len(), 61);
}

#[test]
fn in_a_full_journal_a_busy_chore_pushes_out_only_its_own_records() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let maps = kube.api("configmaps", &project.namespace);
    fill(&maps, 1);
    project.write("config.yaml", "journal: {maxSize: 32Ki}").chore("quiet", &granting(&["configmaps"]), SET_N);
    let daemon = project.chore("busy", &granting(&["configmaps"]), SET_N).serve(&["--config=config.yaml"]);
    let batches = |chore: &str| {
        Vec::from_iter(maps.names().into_iter().filter(|name| name.starts_with(&format!("kubechore-runs-{chore}"))))
    };
    let write = |chore| daemon.run(chore, json!(String::from_iter((0..2000).map(|_| fastrand::alphanumeric())))).ok();
    daemon.run("quiet", json!("1")).ok();
    write("busy");
    let oldest = eventually("the first records", || batches("busy").pop());
    eventually("the oldest records to go", || {
        write("busy");
        !batches("busy").contains(&oldest)
    });
    assert_eq!(batches("quiet").len(), 1);
}

#[test]
fn health_follows_each_object_and_the_first_run_with_each_error_keeps_its_recording() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let maps = kube.api("configmaps", &project.namespace);
    let script = r#"if event.object.data.n == "1" { throw "the rare error"; }
        if event.object.data.n == "2" { throw `the common error of ${event.name}`; }"#;
    let daemon = project.chore("job", &watching(""), script).serve(&[]);
    fill(&maps, 60);
    maps.patch("item-0", set_n(1));
    let rare = daemon.await_run("job", |run| run["status"] == "failed");
    assert_eq!(daemon.chore("job")["failing"][0]["object"]["name"], "item-0");
    assert!(daemon.api.get("/metrics").body.contains("kubechore_chore_failing{chore=\"job\"} 1"));

    (0..60).for_each(|n| _ = maps.patch(&format!("item-{n}"), set_n(2)));
    eventually("many more failures", || run_count(&daemon, "job", "failed") > 100);
    let mut firsts =
        daemon.runs("job").into_iter().filter(|run| run["hasRecording"] == true && run["error"] == rare["error"]);
    let first = firsts.next_back().expect("a recording of the rare error");
    assert_eq!(daemon.api.get(&format!("/v1/runs/{}/recording", id(&first))).status, 200);

    (0..60).for_each(|n| _ = maps.patch(&format!("item-{n}"), set_n(3)));
    eventually("health", || daemon.chore("job")["health"] == "ok");
    client(&project, &daemon, &["status", "job"]).success().says("Nothing keeps it from running");
}

#[test]
fn a_kill_in_a_long_run_loses_none_of_its_earlier_changes() {
    let Some(kube) = control_plane() else { return };
    let (project, gate) = (Project::on(kube), Gate::new());
    let maps = kube.api("configmaps", &project.namespace);
    fill(&maps, 1);
    let file =
        format!("limits: {{timeout: 5m}}\npermissions: [{}, {{resource: configmaps, verbs: [delete]}}]", gate.grant());
    let daemon = project
        .chore("job", &file, &(r#"kube("configmaps", "$NS").delete("item-0");"#.to_owned() + gate.wait().as_str()))
        .serve(&[]);
    let run = daemon.api.post("/v1/chores/job/run?wait=false", "").ok();
    eventually("a part of its record", || maps.names().iter().any(|name| name.starts_with("kubechore-runs")));
    daemon.kill();
    client(&project, &project.serve(&[]), &["runs", id(&run)])
        .success()
        .says("item-0 (beyond undo")
        .says("after a crash");
}

#[test]
fn a_chore_whose_last_request_failed_is_still_failing_after_a_restart() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let daemon = project.chore("job", "", r#"if event.body == () { throw "no" }"#).serve(&[]);
    assert_eq!(daemon.run("job", "").status, 422);
    let daemon = restart(&project, daemon, &[]);
    eventually_eq("its health", json!("failing"), || daemon.chore("job")["health"].take());
    daemon.run("job", "1").ok();
    assert_eq!(daemon.chore("job")["health"], "ok");
}
