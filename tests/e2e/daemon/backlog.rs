//! One chore's backlog holds up no cache and no other chore.

use super::*;
use crate::support::{Api, control_plane, private_control_plane};

/// More than the 4,096 snapshots that a chore may hold.
const MANY: u32 = 4_400;

/// Calls `act` for each number below `MANY`, several at a time.
fn many_times(act: impl Fn(u32) + Sync) {
    const THREADS: u32 = 8;
    std::thread::scope(|scope| {
        for first in 0..THREADS {
            let act = &act;
            scope.spawn(move || (first..MANY).step_by(THREADS as usize).for_each(act));
        }
    });
}

fn notices(daemon: &Daemon, chore: &str) -> String {
    daemon.chore(chore)["notices"].to_string()
}

/// Makes the object, and waits until each of `chores` has run for it.
fn await_delivery(daemon: &Daemon, maps: &Api, name: &str, chores: &[&str]) {
    maps.create(named(name));
    for chore in chores {
        result(daemon.await_run(chore, |run| run["object"]["name"] == name));
    }
}

#[test]
fn past_its_allowance_a_chores_events_merge_and_its_status_says_so_while_all_else_goes_on() {
    let Some(kube) = control_plane() else { return };
    let (project, gate) = (Project::on(kube), Gate::new());
    let maps = kube.api("configmaps", &project.namespace);
    // So large that the allowance is a number of snapshots.
    maps.create(json!({"metadata": named("hot")["metadata"], "data": {"padding": "x".repeat(8 << 10)}}));
    let script = format!(
        r#"if event.name == "hot" && event.initial {{ {} }} [event.object.data.n, event.relisted]"#,
        gate.wait()
    );
    project.chore("each", &(watching("coalesce: false") + gate.terms().as_str()), &script);
    let daemon = project.chore("other", &watching("events: [added]"), "1").serve(&[]);
    gate.await_arrivals(1);
    many_times(|n| drop(maps.patch("hot", set_n(n))));
    maps.patch("hot", set_n(MANY));

    await_delivery(&daemon, &maps, "late", &["each", "other"]);
    let said = notices(&daemon, "each");
    // The first event that waits for an object takes none of the allowance.
    assert!(said.contains("304 events were merged") && said.contains("4097 watch events are waiting"), "{said}");
    project.cli(&["status", "--server", &daemon.api.url, "--token-file", "token"]).says("events were merged");
    assert!(!notices(&daemon, "other").contains("events"));
    gate.open();
    daemon.await_run("each", |run| run["result"] == json!([MANY.to_string(), true]));
}

#[test]
fn an_object_that_always_fails_stops_no_other_however_often_it_changes() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let maps = kube.api("configmaps", &project.namespace);
    maps.create(named("hot"));
    project.chore("each", &watching("coalesce: false"), r#"if event.name == "hot" { throw "no"; }"#);
    let daemon = project.chore("other", &watching("events: [added]"), "1").serve(&[]);
    daemon.await_run("each", |run| run["status"] == "failed");
    many_times(|n| drop(maps.patch("hot", set_n(n))));
    await_delivery(&daemon, &maps, "late", &["each", "other"]);
    assert!(notices(&daemon, "each").contains("it is behind"));
}

#[test]
fn a_slow_chore_holds_up_neither_the_cache_nor_a_chore_that_shares_its_watch() {
    // Its objects would slow down every list of ConfigMaps on the shared server.
    let Some(plane) = private_control_plane() else { return };
    let (project, gate) = (Project::on(&plane), Gate::new());
    let maps = plane.api("configmaps", &project.namespace);
    project.chore("slow", &(watching("") + gate.terms().as_str()), &gate.wait());
    let script = r#"if event.name == "late" { let maps = kube("configmaps", "$NS").cached(); [maps.count(), maps.get("late") != ()] }"#;
    let daemon = project.chore("quick", &watching(""), script).serve(&[]);
    ["slow", "quick"].iter().for_each(|chore| await_active(&daemon, chore));
    many_times(|n| drop(maps.create(named(&format!("m{n}")))));

    maps.create(named("late"));
    assert_eq!(result(daemon.await_run("quick", |run| run["object"]["name"] == "late")), json!([MANY + 1, true]));
    let all_runs = format!(r#"chore="quick",event="added",status="succeeded"}} {}"#, MANY + 1);
    eventually("a run for every object", || daemon.api.get("/metrics").body.contains(&all_runs));
    assert!(notices(&daemon, "slow").contains("it is behind"));
}
