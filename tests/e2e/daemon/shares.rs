//! A healthy chore goes on beside any number of slow, hung or looping ones.

use super::*;
use crate::admission::rig::{Answer, NO_BAD, Rig};
use crate::support::control_plane;

#[test]
fn watch_cron_and_requested_runs_go_on_while_hung_chores_fill_every_pool() {
    let Some(kube) = control_plane() else { return };
    let (project, gate) = (Project::on(kube), Gate::new());
    let maps = kube.api("configmaps", &project.namespace);
    (0..20).for_each(|n| drop(maps.create(named(&format!("m{n}")))));
    for (name, count, triggers) in [("watch", 3, watching("")), ("start", 10, "triggers: [{startup: true}]\n".into())] {
        for n in 0..count {
            project.chore(&format!("{name}-{n}"), &(triggers.clone() + gate.terms().as_str()), &gate.wait());
        }
    }
    let daemon = project.serve(&["--workers", "8"]);
    for n in 0..6 {
        assert_eq!(daemon.api.post(&format!("/v1/chores/start-{n}/run?dryRun=true&wait=false"), "").status, 202);
    }
    gate.await_arrivals(8 + 10 + 6);

    project.chore("healthy", &watching(""), "1").chore("tick", "triggers: [{cron: '@every 1s'}]", "1");
    eventually_eq("the healthy chore's runs", 20, || run_count(&daemon, "healthy", "succeeded"));
    eventually("two slots", || run_count(&daemon, "tick", "succeeded") >= 2);
    result(daemon.api.post("/v1/chores/tick/run?dryRun=true", "").json());
}

#[test]
fn a_skipped_slot_says_what_had_the_turn() {
    let Some(kube) = control_plane() else { return };
    let (project, gate) = (Project::on(kube), Gate::new());
    let triggers = "triggers: [{startup: true, retries: 20}, {cron: '@every 1s'}]\n";
    project.chore(
        "hung",
        &(triggers.to_owned() + gate.terms().as_str()),
        &format!(r#"if event.type == "startup" {{ {} }}"#, gate.wait()),
    );
    let daemon = project.chore("failing", triggers, r#"if event.type == "startup" { throw "no"; }"#).serve(&[]);
    for (chore, reason) in [("hung", "its startup run"), ("failing", "waiting for its retry")] {
        daemon.await_run(chore, |run| run["reason"].as_str().is_some_and(|given| given.contains(reason)));
        await_impaired(&daemon, chore, "behind", "cron slots were skipped");
    }
}

fn running(daemon: &Daemon, chore: &str) -> usize {
    daemon.runs(chore).iter().filter(|run| run["status"] == "running").count()
}

#[test]
fn a_review_is_answered_while_other_chores_loop() {
    let Some(rig) = Rig::new() else { return };
    for n in 0..3 {
        let trigger = format!("validate: configmaps, objectSelector: loop{n}, failurePolicy: Ignore, timeout: 30s");
        rig.hook(&format!("loop-{n}"), &trigger, "", "loop {}");
    }
    let daemon = rig.hook("healthy", "validate: configmaps", "", NO_BAD).serve_reviewing("healthy", &[]);
    let labels = json!({"loop0": "", "loop1": "", "loop2": ""});
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| rig.maps.try_create(json!({"metadata": {"generateName": "a", "labels": labels}})));
        }
        eventually("the pool to be full", || {
            (0..3).map(|n| running(&daemon, &format!("loop-{n}"))).sum::<usize>() >= 8
        });
        rig.create("b", json!({"bad": "1"})).is_refused_with("no bad data");
        daemon.kill();
    });
}

#[test]
fn a_crowd_in_one_namespace_keeps_no_review_of_the_same_chore_in_another_waiting() {
    let Some(rig) = Rig::new() else { return };
    let crowded = rig.kube.namespace();
    let selector = format!("kubernetes.io/metadata.name in ({crowded}, {})", rig.target);
    // One review holds its namespace's key for good, and the others wait for it.
    let script =
        format!(r#"if event.namespace == "{crowded}" {{ state::update("key", |old| {{ loop {{}} }}); }} {NO_BAD}"#);
    let yaml = format!("triggers: [{{validate: configmaps, namespaceSelector: '{selector}', timeout: 30s}}]");
    rig.project.chore("quota", &yaml, &script);
    let daemon = rig.serve_reviewing("quota", &[]);
    let maps = rig.kube.api("configmaps", &crowded);
    std::thread::scope(|scope| {
        for _ in 0..20 {
            scope.spawn(|| maps.try_create(json!({"metadata": {"generateName": "a"}})));
        }
        eventually("the crowd", || running(&daemon, "quota") >= 5);
        rig.create("b", json!({"bad": "1"})).is_refused_with("no bad data");
        assert_eq!(run_count(&daemon, "quota", "failed"), 0, "the crowd's reviews timed out first");
        daemon.kill();
    });
}
