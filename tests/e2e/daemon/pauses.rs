//! Pausing a chore, and cancelling a run.

use std::sync::atomic::{AtomicUsize, Ordering};

use super::*;
use crate::api::client;
use crate::api::sign_in::{account, run as may_run, view};
use crate::support::{Mishap, Mock, Proxy, Reply, control_plane};

const STAMP: &str = r#"if event.type != "deleted" && event.type != "finalize" {
    kube("configmaps", "$NS").patch(event.name, #{data: #{seen: event.object.data.n}});
}"#;

fn running(daemon: &Daemon, chore: &str) -> Value {
    eventually("a run under way", || daemon.runs(chore).into_iter().find(|run| run["status"] == "running"))
}

#[test]
fn a_run_in_flight_makes_no_further_write_and_only_plans_are_taken() {
    let Some(kube) = control_plane() else { return };
    let (project, gate) = (Project::on(kube), Gate::new());
    let maps = kube.api("configmaps", &project.namespace);
    fill(&maps, 2);
    let file = format!("permissions: [{}, {{resource: configmaps, verbs: [get, delete]}}]", gate.grant());
    let delete = |n| format!(r#"try {{ kube("configmaps", "$NS").delete("item-{n}"); }} catch {{}}"#);
    let daemon = project.chore("job", &file, &[delete(0), gate.wait(), delete(1)].concat()).serve(&[]);
    daemon.api.post("/v1/chores/job/run?wait=false", "").ok();
    gate.await_arrivals(1);
    client(&project, &daemon, &["pause", "job", "--reason", "too keen"])
        .success()
        .says("paused by static-token: too keen");
    gate.open();
    let run = daemon.await_run("job", |_| true);
    assert_eq!((&run["error"]["kind"], left(&maps)), (&json!("Paused"), vec!["item-1".into()]));

    let daemon = restart(&project, daemon, &[]);
    let status = daemon.chore("job");
    assert_eq!([&status["state"], &status["health"], &status["pause"]["reason"]], ["paused", "ok", "too keen"]);
    assert!(daemon.api.get("/metrics").body.contains("kubechore_chore_paused{chore=\"job\"} 1"));
    assert_eq!(daemon.run("job", "").status, 409);
    assert_eq!(daemon.api.post("/v1/chores/job/run?dryRun=true", "").ok()["changes"][0]["name"], "item-1");
}

#[test]
fn after_a_resume_the_chore_meets_each_present_state_and_finalizers_held_meanwhile() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let maps = kube.api("configmaps", &project.namespace);
    fill(&maps, 2);
    project.chore("job", &[watching("finalizer: true"), granting(&["configmaps"])].concat(), STAMP);
    let daemon = project.chore("witness", &watching(""), DESCRIBE).serve(&[]);
    let seen = |name: &str| maps.get(name).map(|map| map["data"]["seen"].clone());
    eventually("the first stamps", || seen("item-0") == Some(json!("0")) && seen("item-1") == Some(json!("0")));

    daemon.api.post("/v1/chores/job/pause", "").ok();
    (1..=3).for_each(|n| _ = maps.patch("item-0", set_n(n)));
    maps.delete("item-1");
    maps.create(named("late"));
    daemon.await_run("witness", |run| run["result"] == "added late 0");
    assert_eq!(["item-0", "item-1", "late"].map(seen), [json!("0"), json!("0"), Value::Null].map(Some));

    daemon.api.post("/v1/chores/job/resume", "").ok();
    eventually_eq("the stamps", [Some(json!("3")), None, Some(json!("0"))], || ["item-0", "item-1", "late"].map(seen));
}

#[test]
fn a_slot_that_a_pause_missed_runs_on_resume_and_a_pause_can_end_by_itself() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    project.cli(&["pause", "--all", "--server=127.0.0.1:1"]).success();
    project.chore("tick", "triggers: [{cron: '@every 1s'}]", "1").chore("boot", "triggers: [{startup: true}]", "1");
    let daemon = project.serve(&[]);
    daemon.api.post("/v1/chores/tick/pause", json!({"for": "2s"})).ok();
    assert_eq!((daemon.runs("tick").len(), daemon.runs("boot").len()), (0, 0));
    daemon.api.post("/v1/resume", "").ok();
    for chore in ["boot", "tick"] {
        assert_eq!(daemon.await_run(chore, |_| true)["status"], "succeeded");
    }
    assert_eq!(daemon.api.post("/v1/chores/tick/pause", json!({"for": "soon"})).status, 400);
}

#[test]
fn a_kubeconfig_is_enough_to_pause_a_daemon_that_runs_and_a_follower_passes_a_resume_on() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let leader = project.chore("job", "", "1").serve(&["--leader-elect"]);
    leader.await_log("leading");
    let follower = project.serve(&["--leader-elect"]);
    project
        .cli(&["pause", "job", "--server=127.0.0.1:1"])
        .success()
        .says("Using the kubeconfig")
        .says(&project.namespace);
    assert_ne!(await_paused(&leader, "job")["pause"]["by"], "someone with a kubeconfig");

    leader.signal("TERM");
    follower.await_log("leading");
    assert_eq!(follower.run("job", "").status, 409);
    client(&project, &project.serve(&["--leader-elect"]), &["resume", "job"]).success();
    follower.run("job", "").ok();
}

#[test]
fn cancel_ends_a_run_that_loops_waits_on_a_call_or_waits_its_turn() {
    let Some(kube) = control_plane() else { return };
    let (project, gate) = (Project::on(kube), Gate::new());
    project.chore("loops", &gate.terms(), "loop { try { [1].map(|n| { loop {} }); } catch {} }");
    let daemon = project.chore("waits", &gate.terms(), &gate.wait()).serve(&[]);
    let start = |chore: &str| daemon.api.post(&format!("/v1/chores/{chore}/run?wait=false"), "").ok();
    let [looping, waiting] = ["loops", "waits"].map(start);
    gate.await_arrivals(1);
    for run in [start("waits"), looping, waiting] {
        client(&project, &daemon, &["cancel", id(&run)]).success();
        let ended = daemon.await_run(run["chore"].as_str().unwrap(), |ended| ended["id"] == run["id"]);
        assert_eq!([&ended["status"], &ended["error"]["kind"]], ["failed", "Cancelled"]);
        assert_eq!(daemon.api.post(&format!("/v1/runs/{}/cancel", id(&run)), "").status, 409);
    }

    start("loops");
    let run = running(&daemon, "loops");
    daemon.api.post("/v1/pause", "").ok();
    assert_eq!(daemon.await_run("loops", |ended| ended["id"] == run["id"])["paused"], true);
}

#[test]
fn pausing_and_approving_are_rights_of_their_own() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    fill(&kube.api("configmaps", &project.namespace), 1);
    let file = granting(&["configmaps"]) + "approval: {otherPerson: true}";
    let daemon = project.chore("job", &file, DELETE_ALL).serve(&["--kubernetes-auth"]);
    let may =
        |what: &str| json!({"resources": [format!("chores/{what}")], "verbs": ["create"], "resourceNames": ["job"]});
    let caller = |name, rules| daemon.api.with_token(&account(kube, &project.namespace, name, rules));
    let asker = caller("asker", json!([view(), may_run("job"), may("approve")]));
    let (pauser, approver) = (caller("pauser", json!([may("pause")])), caller("approver", json!([may("approve")])));

    let plan =
        eventually("the right to run", || Some(asker.post("/v1/chores/job/run", "")).filter(|it| it.status == 202))
            .json();
    let approve = format!("/v1/runs/{}/approve", id(&plan));
    assert!(asker.post(&approve, "").body.contains("someone else has to approve it"));
    assert_eq!(
        [pauser.post(&approve, ""), asker.post("/v1/chores/job/pause", ""), pauser.post("/v1/pause", "")]
            .map(|it| it.status),
        [403; 3]
    );
    assert!(pauser.post("/v1/chores/job/pause", "").ok()["pause"]["by"].as_str().unwrap().ends_with(":pauser"));
    assert_eq!(approver.post(&approve, "").status, 409);
    pauser.post("/v1/chores/job/resume", "").ok();
    assert!(approver.post(&approve, "").ok()["approved"]["by"].as_str().unwrap().ends_with(":approver"));
}

#[test]
fn a_run_that_a_pause_ends_in_the_middle_of_a_write_is_still_owed() {
    let Some(kube) = control_plane() else { return };
    let (proxy, project) = (Proxy::start(kube), Project::on(kube));
    let maps = kube.api("configmaps", &project.namespace);
    fill(&maps, 1);
    proxy.inject(Mishap::Hang, 1, |request| request.method == "DELETE");
    let daemon = project
        .chore("job", &(granting(&["configmaps"]) + "triggers: [{startup: true}]"), DELETE_ALL)
        .through(&proxy.kube)
        .serve(&[]);
    eventually("the write", || proxy.count(|request| request.method == "DELETE") == 1);
    daemon.api.post("/v1/chores/job/pause", "").ok();
    assert_eq!(daemon.await_run("job", |_| true)["changes"][0]["uncertain"], true);
    assert_eq!(daemon.chore("job")["health"], "ok");
    daemon.api.post("/v1/chores/job/resume", "").ok();
    eventually("the run to be made again", || left(&maps).is_empty());
}

#[test]
fn a_resume_never_lets_an_earlier_version_go_on_unasked() {
    let Some(kube) = control_plane() else { return };
    for (rehearse, which) in [(false, "job"), (true, "--all")] {
        let project = Project::on(kube);
        let daemon = project.chore("job", &format!("rehearse: {rehearse}"), "1").serve(&[]);
        client(&project, &daemon, &["pause", which]).success();
        project.write("scripts/job.rhai", "let typo = ;");
        client(&project, &daemon, &["resume", which]).exits(1).says("stays paused").says("fails to load");
        assert_eq!(daemon.run("job", "").status, 409);
        client(&project, &daemon, &["resume", which, "--force"]).success();
        assert_eq!(daemon.run("job", "").ok()["result"], 1);

        daemon.api.post("/v1/chores/job/pause", "").ok();
        project.write("scripts/job.rhai", "2");
        daemon.api.post("/v1/chores/job/resume", "").ok();
        assert_eq!(daemon.run("job", "").ok()["result"], 2);
        client(&project, &daemon, &["resume", "job"]).success().says("there was no such pause");
    }
}

#[test]
fn a_pause_with_no_daemon_warns_of_a_namespace_or_a_name_that_looks_wrong() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let pause = |name| project.cli(&["pause", name, "--server=127.0.0.1:1"]).success();
    pause("job").says("may be the wrong one");
    let maps = kube.api("configmaps", &project.namespace);
    maps.create(json!({"metadata": {"name": "chores", "labels": {"chores": "yes"}}, "data": {"job.yaml": "{}", "job.rhai": "1"}}));
    let _daemon = project.serve(&["--config-maps=chores=yes"]);
    eventually("the last good version", || maps.get("kubechore-last-good-job"));
    pause("jbo").says("`jbo` is not among the chores");
    assert!(!pause("job").stderr.contains("warning"));
}

#[test]
fn a_pause_asks_a_busy_daemon_again_before_it_turns_to_the_kubeconfig() {
    let asked = AtomicUsize::new(0);
    let daemon = Mock::start(move |_| match asked.fetch_add(1, Ordering::Relaxed) {
        0 | 1 => Reply::json(429, json!({"error": {"kind": "TooManyRequests", "message": "busy"}})),
        _ => Reply::json(200, json!({"pause": null, "notes": ["heard"]})),
    });
    let outcome = Project::offline().cli(&["pause", "job", "--server", &daemon.url]).success().says("heard");
    assert_eq!((outcome.stderr.as_str(), daemon.requests().len()), ("", 3));
}

#[test]
fn a_follower_stores_a_pause_while_the_leader_hangs_and_no_shorter_one_replaces_it() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let leader = project.chore("job", "", "1").serve(&["--leader-elect"]);
    leader.await_log("leading");
    let follower = project.serve(&["--leader-elect"]);
    follower.run("job", "").ok();
    leader.signal("STOP");
    let answer = follower.api.post("/v1/chores/job/pause", json!({"reason": "first"}));
    leader.signal("CONT");
    assert_eq!(answer.status, 200, "{}", answer.body);
    assert!(
        kube.api("configmaps", &project.namespace).get("kubechore-pauses").unwrap()["data"]["chore.job"].is_string()
    );
    await_paused(&leader, "job");
    client(&project, &leader, &["pause", "job", "--for=1s"]).success().says("first").says("lasts longer");
    assert_eq!(leader.chore("job")["pause"]["until"], Value::Null);
}
