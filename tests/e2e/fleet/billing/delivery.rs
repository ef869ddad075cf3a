//! Each start and stop reaches the sink at least once, under one id.

use std::sync::{Arc, mpsc};

use parking_lot::Mutex;
use serde_json::json;

use super::Fleet;
use crate::fleet::{column, fleet_plane, text};
use crate::support::{Mishap, Proxy, eventually, eventually_eq, free_port};

#[test]
fn events_outlast_an_outage_of_the_sink_and_a_kill() {
    let Some(kube) = fleet_plane() else { return };
    let fleet = Fleet::on(kube);
    fleet.configure(json!({"sweepInterval": "1s", "sinkUrl": format!("http://127.0.0.1:{}", free_port())}));
    let daemon = fleet.project.serve(&[]);
    let [short, long] = ["short", "long"].map(|name| fleet.add_ready(name));
    eventually_eq("the ledger's size", 2, || fleet.ledger().len());
    fleet.runtimes.delete("short");
    daemon.await_run("billing", |run| run["error"]["message"].as_str().is_some_and(|text| text.contains("3 events")));
    let report = daemon.run("billing", "").ok()["result"].take();
    assert_eq!((column(&report["billable"], "runtime"), &report["undelivered"]), (vec!["long"], &json!(3)));
    daemon.kill();

    *fleet.answer.lock() = Arc::new(|_| 503);
    fleet.configure(json!({"sweepInterval": "1s"}));
    let daemon = fleet.project.serve(&[]);
    daemon.await_run("billing", |run| run["event"] == "cron" && run["status"] == "failed");
    assert_eq!(fleet.sink.count(|request| request.json()["type"] == "stopped"), 0, "a stop must wait for its start");
    *fleet.answer.lock() = Arc::new(|_| 201);

    fleet.await_types(&short, &["started", "stopped"]);
    fleet.await_types(&long, &["started"]);
    eventually_eq("the backlog", 0, || daemon.run("billing", "").ok()["result"]["undelivered"].take());
    let sent = fleet.sink.requests().len();
    daemon.run("billing", "").ok();
    assert_eq!(fleet.sink.requests().len(), sent, "what the sink has taken is not sent again");
}

#[test]
fn a_sink_that_hangs_holds_up_no_other_runtime_and_a_kill_repeats_the_event() {
    let Some(kube) = fleet_plane() else { return };
    let fleet = Fleet::on(kube);
    let (hang_up, hanging) = mpsc::channel::<()>();
    let hanging = Mutex::new(hanging);
    *fleet.answer.lock() = Arc::new(move |_| {
        let _ = hanging.lock().recv();
        201
    });
    let daemon = fleet.project.serve(&[]);
    let first = fleet.add_ready("first");
    eventually("the first request", || !fleet.sink.requests().is_empty());
    fleet.add_ready("second");
    eventually_eq("the ledger's size", 2, || fleet.ledger().len());

    // The sink takes the event, but the daemon never hears of it.
    daemon.kill();
    drop(hang_up);
    fleet.await_types(&first, &["started"]);
    let heard = fleet.sink.count(|request| request.json()["uid"] == first);
    fleet.report();

    assert_eq!(fleet.sink.count(|request| request.json()["uid"] == first), heard + 1);
    assert_eq!(fleet.types(&first), ["started"]);
}

#[test]
fn an_event_that_the_sink_always_refuses_holds_up_no_other() {
    let Some(kube) = fleet_plane() else { return };
    let fleet = Fleet::on(kube);
    *fleet.answer.lock() = Arc::new(|message| if text(&message["runtime"]).starts_with("bad") { 400 } else { 201 });
    for index in 0..7 {
        fleet.add_ready(&format!("bad-{index}"));
    }
    let good = fleet.add_ready("good");

    eventually_eq("the backlog", 7, || fleet.report()["undelivered"].take());

    assert_eq!(fleet.types(&good), ["started"]);
}

#[test]
fn a_brief_ready_survives_an_outage_of_the_store() {
    let Some(kube) = fleet_plane() else { return };
    let fleet = Fleet::on(kube);
    let proxy = Proxy::start(kube);
    let daemon = fleet.project.through(&proxy.kube).serve(&[]);
    let uid = fleet.add("a", "sub-1", "aws");
    daemon.await_run("billing", |run| run["event"] == "startup");
    daemon.await_run("billing", |run| run["event"] == "added");
    proxy.inject(Mishap::Status(403), usize::MAX, |request| request.path.contains("/kubechore-state-"));

    fleet.set_state("a", "Ready");
    fleet.set_state("a", "Pending");
    fleet.runtimes.delete("a");
    daemon.await_run("billing", |run| run["status"] == "failed" && run["attempt"] == 2);
    assert_eq!(fleet.sink.requests().len(), 0, "nothing is sent before it is stored");
    proxy.heal();

    fleet.await_types(&uid, &["started", "stopped"]);
}
