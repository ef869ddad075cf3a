//! Leader election, and what survives a change of leader.

use super::*;
use crate::support::{Proxy, control_plane};

fn leads(daemon: &Daemon) -> bool {
    daemon.api.get("/metrics").body.contains("\nkubechore_leader 1")
}

/// The slots that this process ran, by its own log.
fn slots_run(daemon: &Daemon) -> Vec<String> {
    daemon.logs().lines().filter_map(|line| Some(line.split_once("slot=")?.1[..10].to_owned())).collect()
}

#[test]
fn only_the_leader_runs_chores_and_a_successor_repeats_no_slot_misses_no_object_and_keeps_the_history() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let maps = kube.api("configmaps", &project.namespace);
    project.chore("tick", "triggers: [{cron: '@every 1s'}]", "print(`slot=${event.scheduledAt.unix}`)");
    project.chore("seen", &watching(""), "print(`saw ${event.name}`)").chore(
        "boot",
        "triggers: [{startup: true}]",
        r#"throw "booted""#,
    );
    let first = project.serve(&["--leader-elect"]);
    eventually("a leader", || leads(&first));
    let second = project.serve(&["--leader-elect"]);
    let boot = first.await_run("boot", |_| true);
    eventually("two slots", || slots_run(&first).len() >= 2);
    assert!(!leads(&second) && slots_run(&second).is_empty());

    first.signal("TERM");
    assert!(first.wait().success());
    let lease = kube.api("leases.coordination.k8s.io", &project.namespace).get("kubechore-leader").unwrap();
    assert!(
        lease["spec"]["holderIdentity"] == "" || lease["spec"]["leaseTransitions"] == 1,
        "it was not handed back: {lease}"
    );
    maps.create(named("between"));
    second.await_log("saw between");
    second.await_log("booted");
    eventually("two slots", || slots_run(&second).len() >= 2);
    assert!(slots_run(&second).iter().all(|slot| !slots_run(&first).contains(slot)));
    second.await_run("boot", |run| run["id"] == boot["id"]);
    assert!(kube.api("events", &project.namespace).list().iter().any(|event| event["reason"] == "RunFailed"));
}

#[test]
fn a_leader_that_cannot_renew_stops_writing_before_another_takes_over() {
    let Some(kube) = control_plane() else { return };
    let (project, gate, proxy) = (Project::on(kube), Gate::new(), Proxy::start(kube));
    let yaml = format!(
        "triggers: [{{startup: true}}]\nlimits: {{timeout: 5m}}\npermissions: [{}, {{resource: configmaps, verbs: [create]}}]",
        gate.grant()
    );
    project.chore(
        "job",
        &yaml,
        &format!(r#"{} kube("configmaps", "$NS").create(#{{metadata: #{{generateName: "by-"}}}});"#, gate.wait()),
    );
    let cut_off = project.through(&proxy.kube).serve(&["--leader-elect"]);
    gate.await_arrivals(1);
    let other = project.serve(&["--leader-elect"]);
    proxy.inject(crate::support::Mishap::Hang, usize::MAX, |request| request.path.contains("/leases"));
    gate.await_arrivals(2);
    assert!(leads(&other) && !leads(&cut_off));
    gate.open();
    cut_off.await_log("no longer the leader");
    result(other.await_run("job", |run| run["status"] == "succeeded"));
    assert_eq!(proxy.count(|request| request.body.contains("\"by-\"")), 0);
}

#[test]
fn a_chore_that_keeps_failing_makes_one_event_a_minute() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let daemon = project.chore("job", "{}", r#"throw "broken""#).serve(&[]);
    let (events, maps) = (kube.api("events", &project.namespace), kube.api("configmaps", &project.namespace));
    let started = std::time::Instant::now();
    for _ in 0..3 {
        let id = daemon.run("job", "").json()["id"].as_str().unwrap().to_owned();
        eventually("the run to be stored", || {
            maps.get("kubechore-history-job").is_some_and(|stored| stored.to_string().contains(&id))
        });
    }
    let events = events.list();
    assert!(events[0]["message"].as_str().unwrap().contains("job.rhai:1: Script: broken"), "{events:?}");
    assert!(events.len() as u64 <= 1 + started.elapsed().as_secs() / 60);
}

#[test]
fn a_process_that_regains_the_lease_with_no_leader_between_replays_nothing_and_misses_nothing() {
    let Some(kube) = control_plane() else { return };
    let proxy = Proxy::start(kube);
    let project = Project::on(kube).through(&proxy.kube);
    let maps = kube.api("configmaps", &project.namespace);
    maps.create(named("old"));
    project.chore("seen", &watching(""), DESCRIBE).chore("boot", "triggers: [{startup: true}]", "1");
    let daemon = project.chore("tick", "triggers: [{cron: '@every 1s'}]", "1").serve(&["--leader-elect"]);
    await_results(&daemon, "seen", &["added old 0"]);
    proxy.inject(crate::support::Mishap::Status(500), usize::MAX, |request| request.path.contains("/leases"));
    daemon.await_log("no longer leading");
    maps.create(named("meanwhile"));
    let ticks = run_count(&daemon, "tick", "succeeded");
    proxy.heal();
    eventually("cron to go on", || run_count(&daemon, "tick", "succeeded") >= ticks + 2);
    await_results(&daemon, "seen", &["added old 0", "added meanwhile 0"]);
    assert_eq!((daemon.runs("seen").len(), daemon.runs("boot").len()), (2, 1));
}

#[test]
fn a_process_that_regains_the_lease_after_another_has_led_meets_every_object_again() {
    let Some(kube) = control_plane() else { return };
    let (project, proxy) = (Project::on(kube), Proxy::start(kube));
    kube.api("configmaps", &project.namespace).create(named("old"));
    let first = project.chore("seen", &watching(""), DESCRIBE).through(&proxy.kube).serve(&["--leader-elect"]);
    await_results(&first, "seen", &["added old 0"]);
    proxy.inject(crate::support::Mishap::Status(500), usize::MAX, |request| request.path.contains("/leases"));
    let second = project.serve(&["--leader-elect"]);
    eventually("the takeover", || leads(&second));
    second.signal("TERM");
    second.wait();
    proxy.heal();
    eventually_eq("the runs", 2, || run_count(&first, "seen", "succeeded"));
}
