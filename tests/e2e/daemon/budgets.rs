//! What all of a chore's runs together may change.

use super::*;
use crate::api::client;
use crate::support::{Mishap, Proxy, control_plane};

fn greedy(budget: &str) -> String {
    format!("{}{}{budget}\n", watching(""), granting(&["configmaps"]))
}

#[test]
fn many_runs_at_once_spend_exactly_the_budget_and_neither_a_restart_nor_an_edit_ends_the_pause() {
    let Some(kube) = control_plane() else { return };
    let (project, file) = (Project::on(kube), greedy("budget: {deletes: 10}"));
    let maps = kube.api("configmaps", &project.namespace);
    fill(&maps, 60);
    let daemon = project.chore("job", &file, DELETE_IT).serve(&[]);
    let status = await_paused(&daemon, "job");
    assert_eq!((left(&maps).len(), &status["pause"]["by"]), (50, &json!("budget")));
    client(&project, &daemon, &["status", "job"])
        .success()
        .says("10 of 10 deletes per 1h")
        .says("kubechore resume job");

    let daemon = restart(&project, daemon, &[]);
    project.chore("job", &greedy("budget: {deletes: 15}"), DELETE_IT);
    eventually("the edit", || daemon.chore("job")["budgets"][0]["deletes"] == 15);
    assert_eq!((daemon.chore("job")["state"].clone(), daemon.run("job", "").status), (json!("paused"), 409));
    assert_eq!(left(&maps).len(), 50);

    client(&project, &daemon, &["resume", "job"]).success();
    eventually("the new budget to be spent", || left(&maps).len() <= 35 && daemon.chore("job")["state"] == "paused");
    assert_eq!(left(&maps).len(), 35);
}

#[test]
fn a_stop_loses_none_of_the_budget_and_a_kill_never_adds_to_it() {
    let Some(kube) = control_plane() else { return };
    for signal in ["TERM", "KILL"] {
        let project = Project::on(kube);
        let maps = kube.api("configmaps", &project.namespace);
        fill(&maps, 3);
        let daemon = project.chore("job", &greedy("budget: {deletes: 10}"), DELETE_IT).serve(&[]);
        eventually("the first deletes", || left(&maps).is_empty());
        daemon.signal(signal);
        daemon.wait();
        fill(&maps, 20);
        await_paused(&project.serve(&[]), "job");
        let deleted = 23 - left(&maps).len();
        assert!(if signal == "TERM" { deleted == 10 } else { (4..=10).contains(&deleted) }, "{signal}: {deleted}");
    }
}

#[test]
fn the_ceiling_holds_a_chore_with_no_budget_and_one_with_a_shorter_span() {
    let Some(kube) = control_plane() else { return };
    for budget in ["", "budget: {deletes: 4, per: 1s}"] {
        let project = Project::on(kube);
        let maps = kube.api("configmaps", &project.namespace);
        fill(&maps, 12);
        project.write("config.yaml", "maxBudget: {deletes: 4}").chore("job", &greedy(budget), DELETE_IT);
        await_paused(&project.serve(&["--config=config.yaml"]), "job");
        assert_eq!(left(&maps).len(), 8);
    }
}

#[test]
fn a_budget_adds_no_request_for_each_write_and_a_write_that_changes_nothing_is_free() {
    let Some(kube) = control_plane() else { return };
    let (proxy, project) = (Proxy::start(kube), Project::on(kube));
    kube.api("configmaps", &project.namespace).create(named("a"));
    let script = r#"for n in 0..120 { kube("configmaps", "$NS").patch("a", #{data: #{n: `${min(n + 1, 100)}`}}); }"#;
    let file = granting(&["configmaps"]) + "budget: {writes: 100}";
    let daemon = project.chore("job", &file, script).through(&proxy.kube).serve(&[]);
    assert_eq!(daemon.run("job", "").ok()["unchangedWrites"], 20);
    assert_eq!(daemon.chore("job")["state"], "active");
    assert!(proxy.count(|request| request.method != "GET" && request.body.contains("holders")) <= 10);
}

#[test]
fn while_the_budget_cannot_be_stored_nothing_is_changed() {
    let Some(kube) = control_plane() else { return };
    let (proxy, project) = (Proxy::start(kube), Project::on(kube));
    let maps = kube.api("configmaps", &project.namespace);
    fill(&maps, 2);
    proxy.inject(Mishap::Status(403), usize::MAX, |request| request.body.contains("kubechore-budget"));
    let record =
        run(&project.through(&proxy.kube), &(granting(&["configmaps"]) + "budget: {deletes: 9}"), DELETE_ALL, &[]);
    assert!(record["error"]["message"].as_str().unwrap().contains("the budget can't be stored"), "{record}");
    assert_eq!(left(&maps).len(), 2);
}

#[test]
fn the_run_command_shares_the_budget_and_the_pause_unless_it_is_forced() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let maps = kube.api("configmaps", &project.namespace);
    project.chore("job", &(granting(&["configmaps"]) + "budget: {deletes: 5}"), DELETE_ALL);
    fill(&maps, 3);
    project.cli(&["run", "job"]).success();
    fill(&maps, 4);
    project.cli(&["run", "job"]).exits(1).says("its `budget` of 5 deletes per 1h is spent");
    assert_eq!(left(&maps).len(), 2);
    project.cli(&["run", "job"]).exits(1).says("--force");
    project.cli(&["run", "job", "--dry-run"]).success().says("2 to delete");
    project.cli(&["run", "job", "--force"]).success().says("2 deleted");
}

#[test]
fn a_chore_test_can_expect_a_pause_and_a_plan_that_waits() {
    let project = Project::offline();
    project.chore("capped", &(granting(&["configmaps"]) + "budget: {deletes: 1}"), DELETE_ALL);
    project.chore("asked", &(granting(&["configmaps"]) + "approval: always"), DELETE_ALL);
    let tests = |paused: bool, status: &str| {
        let cases = format!(
            "defaults:
  objects: [{{kind: ConfigMap, metadata: {{name: a, namespace: $NS}}}}, {{kind: ConfigMap, metadata: {{name: b, namespace: $NS}}}}]
cases:
  - name: the budget pauses it
    chore: capped
    steps:
      - {{event: manual, expect: {{paused: {paused}, changes: [{{name: a}}]}}}}
      - {{event: manual, expect: {{status: skipped, paused: true}}}}
      - {{resume: true, event: manual, expect: {{paused: false, changes: [{{name: b}}]}}}}
  - name: the plan waits
    chore: asked
    steps:
      - {{event: manual, expect: {{status: {status}, objects: [{{kind: ConfigMap, metadata: {{name: a, namespace: $NS}}}}]}}}}
      - {{approve: true, expect: {{absent: [{{kind: ConfigMap, metadata: {{name: a, namespace: $NS}}}}]}}}}
"
        );
        project.write("scripts/brakes.test.yaml", &cases).cli(&["test"])
    };
    tests(true, "pending").success().says("2 passed");
    tests(false, "succeeded").exits(1).says("should not be paused").says("the run waited for approval");
}
