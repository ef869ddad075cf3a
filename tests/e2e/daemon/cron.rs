//! Cron slots across overlaps, restarts and stops.

use jiff::Timestamp;

use super::*;
use crate::support::{Api, control_plane};

const SLOT: &str = "event.scheduledAt.unix";

/// Format 1 of the stored slots, with the last finished one two days ago.
fn store_old_slot(maps: &Api, chore: &str) {
    let finished = Timestamp::now() - jiff::SignedDuration::from_hours(48);
    let entry = json!({"key": "cron", "value": {"finished": finished, "schedule": "@every 24h UTC"}});
    let field = stored_field("cron");
    maps.create(json!({"metadata": {"name": format!("kubechore-slots-{chore}")}, "data": {"format": "1", field: entry.to_string()}}));
}

fn daily(catch_up: &str) -> String {
    format!("triggers: [{{cron: '@every 24h', catchUpWithin: {catch_up}}}]\n")
}

/// Lets a daemon live long enough to have caught up on whatever it was going to.
fn await_two_ticks(daemon: &Daemon) {
    let since = Timestamp::now().as_second();
    daemon.await_run("tick", |run| run["result"].as_i64() > Some(since + 1));
}

#[test]
fn after_downtime_only_the_newest_missed_slot_runs_and_only_once() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let maps = kube.api("configmaps", &project.namespace);
    project.chore("tick", "triggers: [{cron: '@every 1s'}]", SLOT).chore("new", &daily("48h"), SLOT);
    project.chore("missed", &daily("48h"), &format!(r#"fail("no"); {SLOT}"#)).chore("never", &daily("0s"), SLOT);
    project.chore("paused", &(daily("48h") + "suspend: true"), SLOT);
    ["missed", "never", "paused"].iter().for_each(|chore| store_old_slot(&maps, chore));

    let daemon = project.serve(&[]);
    assert_eq!(daemon.await_run("missed", |_| true)["result"], Timestamp::now().as_second() / 86_400 * 86_400);
    eventually("the paused chore's slot to be forgotten", || {
        maps.get("kubechore-slots-paused").unwrap()["data"] == json!({"format": "1"})
    });
    daemon.signal("TERM");
    assert!(daemon.wait().success());

    let daemon = project.chore("paused", &daily("48h"), SLOT).serve(&[]);
    eventually("the stored history", || !daemon.runs("missed").is_empty());
    await_two_ticks(&daemon);
    assert_eq!(["missed", "new", "never", "paused"].map(|chore| daemon.runs(chore).len()), [1, 0, 0, 0]);
}

#[test]
fn a_slot_that_a_crash_cut_short_runs_again() {
    let Some(kube) = control_plane() else { return };
    let (project, gate) = (Project::on(kube), Gate::new());
    store_old_slot(&kube.api("configmaps", &project.namespace), "job");
    project.chore("job", &(daily("48h") + gate.terms().as_str()), &gate.wait());
    let daemon = project.serve(&[]);
    gate.await_arrivals(1);
    daemon.kill();
    gate.open();
    result(project.serve(&[]).await_run("job", |run| run["event"] == "cron"));
}

#[test]
fn a_slot_is_skipped_while_a_run_is_going_and_an_http_run_waits_its_turn() {
    let Some(kube) = control_plane() else { return };
    let (project, gate) = (Project::on(kube), Gate::new());
    let script = format!("if !event.dryRun {{ {} }} event.type", gate.wait());
    project.chore("job", &(gate.terms() + "triggers: [{startup: true}, {cron: '@every 1s'}]"), &script);
    let daemon = project.serve(&[]);
    gate.await_arrivals(1);
    let waiting = daemon.api.post("/v1/chores/job/run?wait=false", "").ok();
    assert_eq!(result(daemon.api.post("/v1/chores/job/run?dryRun=true", "").json()), "http");
    eventually("two skipped slots", || daemon.runs("job").iter().filter(|run| run["status"] == "skipped").count() >= 2);
    assert_eq!(gate.server.requests().len(), 1);
    gate.open();
    assert_eq!(result(daemon.await_run("job", |run| run["id"] == waiting["id"])), "http");
    assert_eq!(result(daemon.await_run("job", |run| run["event"] == "startup")), "startup");
}

#[test]
fn retries_keep_their_slot() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    store_old_slot(&kube.api("configmaps", &project.namespace), "job");
    let yaml = "triggers: [{cron: '@every 24h', catchUpWithin: 48h, retries: 3}]";
    let daemon = project.chore("job", yaml, &format!(r#"if event.attempt == 1 {{ fail("no"); }} {SLOT}"#)).serve(&[]);
    let second = daemon.await_run("job", |run| run["attempt"] == 2);
    assert_eq!(result(second), daemon.await_run("job", |run| run["status"] == "failed")["result"]);
}

#[test]
fn sigterm_lets_a_running_script_finish_within_the_grace_period() {
    let Some(kube) = control_plane() else { return };
    let (project, gate) = (Project::on(kube), Gate::new());
    project.chore(
        "job",
        &(gate.terms() + "triggers: [{startup: true}]"),
        &format!(r#"{} state::set("done", true);"#, gate.wait()),
    );
    let hasty = project.serve(&["--grace-period", "1s"]);
    gate.await_arrivals(1);
    hasty.signal("TERM");
    hasty.wait();
    assert!(hasty.logs().contains("the grace period is over"));

    let daemon = project.serve(&["--grace-period", "5m"]);
    gate.await_arrivals(2);
    daemon.signal("TERM");
    eventually("readiness to fail", || daemon.api.get("/readyz").status == 503);
    gate.open();
    assert!(daemon.wait().success());
    assert_eq!(result(run(&project, "{}", r#"state::get("done")"#, &[])), true);
}

#[test]
fn a_request_that_waited_runs_the_version_that_is_loaded_when_its_turn_comes() {
    let Some(kube) = control_plane() else { return };
    let (project, gate) = (Project::on(kube), Gate::new());
    let daemon = project.chore("job", &gate.terms(), &gate.wait()).serve(&[]);
    let [first, second] = [(); 2].map(|()| daemon.api.post("/v1/chores/job/run?wait=false", "").ok());
    gate.await_arrivals(1);
    project.write("schedules/job.yaml", &(gate.terms() + "dryRun: true"));
    eventually("the edit", || daemon.chore("job")["version"] != first["version"]);
    gate.open();
    assert_eq!(
        [first, second].map(|run| daemon.await_run("job", |ended| ended["id"] == run["id"])["dryRun"].clone()),
        [false, true]
    );
}

#[test]
fn triggers_that_fall_due_together_all_run_in_turn() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let yaml = "triggers: [{name: a, cron: '@every 5s'}, {name: b, cron: '@every 5s'}, {name: c, cron: '@every 5s'}]";
    let script = r#"
        let others = state::get("running") ?? 0;
        state::set("running", 1);
        state::remove("running");
        [event.trigger, others]"#;
    let daemon = project.chore("job", yaml, script).serve(&[]);
    let slot = daemon.await_run("job", |_| true)["scheduledAt"].clone();
    for trigger in ["a", "b", "c"] {
        let run = daemon.await_run("job", |run| run["scheduledAt"] == slot && run["trigger"] == trigger);
        assert_eq!(result(run), json!([trigger, 0]));
    }
}
