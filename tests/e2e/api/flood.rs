//! Past its limits the API answers 429, and chores go on.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};

use super::{Gate, Wire, assert_refused};
use crate::support::{Client, Project, control_plane, eventually, eventually_eq};

#[test]
fn too_many_waiting_runs_get_429_and_the_accepted_ones_all_run() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let gate = Gate::add_chore(&project, "");
    project.chore("other", "{}", "1");
    let daemon = project.serve(&[]);

    let submit = || daemon.api.post("/v1/chores/held/run?wait=false", "");
    let accepted: Vec<_> = (0..1000).map(|_| submit()).take_while(|answer| answer.status == 202).collect();
    let refused = submit();
    assert_refused(&refused, 429, "TooManyRequests", "wait");
    assert_eq!(refused.headers["retry-after"], "1");
    daemon.run("other", "").ok();

    gate.open();
    let last = accepted.last().unwrap().headers["location"].to_str().unwrap();
    eventually_eq("the last run", "succeeded", || daemon.api.get(last).ok()["status"].clone());
    let counted = format!("chore=\"held\",event=\"http\",status=\"succeeded\"}} {}\n", accepted.len());
    eventually("every run to be counted", || daemon.api.get("/metrics").body.contains(&counted));
}

#[test]
fn streams_are_limited_and_a_closed_one_makes_room() {
    let Some(kube) = control_plane() else { return };
    let daemon = Project::on(kube).serve(&[]);
    let open = || Wire::request(&daemon.api, "GET /v1/stream", "");
    let mut streams: Vec<_> = (0..64).map(|_| open()).collect();
    assert!(streams.iter_mut().all(|stream| stream.status() == 200));
    assert_eq!(open().status(), 429);
    daemon.api.get("/v1/chores").ok();
    streams.pop();
    eventually_eq("another stream", 200, || open().status());
}

#[test]
fn slow_bodies_time_out_and_past_the_limit_get_429_while_the_heartbeat_and_probes_go_on() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    project.copy("scripts/heartbeat.rhai").copy("schedules/heartbeat.yaml");
    let schedule = project.read("schedules/heartbeat.yaml").replace("intervalSeconds: 30", "intervalSeconds: 1");
    let schedule =
        regex::Regex::new(r"(?m)^  namespace: \S+").unwrap().replace(&schedule, regex::NoExpand("  namespace: $NS"));
    project.write("schedules/heartbeat.yaml", &schedule);
    let daemon = project.serve(&[]);
    let leases = kube.api("leases.coordination.k8s.io", &project.namespace);
    let (flooding, anyone) = (AtomicBool::new(true), Client::new(&daemon.api.url));

    let _silent: Vec<_> = (0..100).map(|_| Wire::send(&daemon.api, "GET /healthz HTTP/1.1\r\nHo")).collect();
    let mut slow: Vec<_> =
        (0..200).map(|_| Wire::request(&daemon.api, "POST /v1/eval", "Content-Length: 9\r\n")).collect();
    std::thread::scope(|scope| {
        for (api, path) in [(&anyone, "/metrics"), (&anyone, "/v1/runs"), (&daemon.api, "/v1/chores")] {
            let flooding = &flooding;
            scope.spawn(move || {
                while flooding.load(Ordering::SeqCst) {
                    api.get(path);
                }
            });
        }
        let watcher = scope.spawn(|| {
            let mut renewals = BTreeSet::new();
            eventually("five renewals", || {
                assert_eq!(anyone.get("/healthz").status, 200);
                renewals.extend(leases.get("gardener-extensions-heartbeat").map(|lease| lease["spec"].to_string()));
                renewals.len() >= 5
            });
        });
        let watched = watcher.join();
        flooding.store(false, Ordering::SeqCst);
        watched.unwrap();
    });

    let statuses: Vec<_> = slow.iter_mut().map(Wire::status).collect();
    let count = |wanted| statuses.iter().filter(|status| **status == wanted).count();
    assert!(count(408) >= 128 && count(429) > 0 && count(408) + count(429) == 200, "{statuses:?}");
    daemon.run("heartbeat", "").ok();
}
