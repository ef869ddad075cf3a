//! Pages of lists, what the host holds for a run, and the bound on all runs together.

use super::*;
use crate::support::{Api, Mishap, Proxy, Request, control_plane};

/// Removes its objects when it is dropped, as they would slow down the lists of other tests.
struct Bulk<'a>(&'a crate::support::Kube, Api);

impl<'a> Bulk<'a> {
    fn new(kube: &'a crate::support::Kube, project: &Project, sizes: impl Iterator<Item = usize>) -> Self {
        let maps = kube.api("configmaps", &project.namespace);
        for (n, bytes) in sizes.enumerate() {
            maps.create(
                json!({"metadata": named(&format!("m{n:03}"))["metadata"], "data": {"text": "x".repeat(bytes)}}),
            );
        }
        Self(kube, maps)
    }
}

impl Drop for Bulk<'_> {
    fn drop(&mut self) {
        self.0.client.send("DELETE", &self.1.path, &[], "");
    }
}

const COUNT_BY_SCAN: &str = r#"let count = 0; for map in kube("configmaps", "$NS").scan() { count += 1; } count"#;

#[test]
fn a_scan_and_a_watch_take_large_objects_in_small_pages_wherever_those_begin() {
    let Some(kube) = control_plane() else { return };
    let proxy = Proxy::start(kube);
    let project = Project::on(kube).through(&proxy.kube);
    let _bulk = Bulk::new(kube, &project, [10; 255].into_iter().chain([900_000; 12]).chain([10; 5]));
    let yaml = granting(&["configmaps"]) + "limits: {memory: 8Mi, timeout: 2m}";
    assert_eq!(result(run(&project, &yaml, COUNT_BY_SCAN, &[])), 272);

    let scanned = proxy.requests().len();
    let daemon = project.chore("job", &watching("events: []"), "1").serve(&[]);
    eventually_eq("the cache's size", json!(272), || daemon.chore("job")["triggers"][0]["objects"].clone());
    let limit = |request: &Request| request.param("limit")?.parse::<usize>().ok();
    assert!(proxy.requests()[scanned..].iter().filter_map(limit).any(|limit| limit <= 4));
}

#[test]
fn a_scan_goes_on_after_its_snapshot_has_expired_and_a_list_fails_clearly() {
    let Some(kube) = control_plane() else { return };
    let proxy = Proxy::start(kube);
    let project = Project::on(kube).through(&proxy.kube);
    let _bulk = Bulk::new(kube, &project, [10; 260].into_iter());
    let is_later_page = |request: &Request| request.param("continue").is_some();
    proxy.inject(Mishap::Expired, 1, is_later_page);
    assert_eq!(result(run(&project, &granting(&["configmaps"]), COUNT_BY_SCAN, &[])), 260);
    let tokens = Vec::from_iter(proxy.requests().iter().filter_map(|request| request.param("continue")));
    assert!(tokens.len() == 2 && tokens[0] != tokens[1], "{tokens:?}");

    proxy.inject(Mishap::Expired, 1, is_later_page);
    let error = &run(&project, &granting(&["configmaps"]), r#"kube("configmaps", "$NS").list().len()"#, &[])["error"];
    assert!(error["message"].as_str().unwrap().contains("dropped its snapshot"), "{error}");
    assert_eq!(proxy.count(is_later_page), 3);
}

#[test]
fn what_the_host_holds_for_a_run_counts_as_its_memory() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let _bulk = Bulk::new(kube, &project, [10, 200_000].into_iter());
    let open_pages = r#"fn dive(depth) { for map in kube("configmaps", "$NS").scan() { if depth > 0 { dive(depth - 1); } break; } } dive(40)"#;
    let planned_objects = r#"for n in 0..40 { kube("configmaps", "$NS").create(#{ metadata: #{ name: `n${n}` }, data: #{ a: text } }); }"#;
    let planned_state = r#"text.truncate(60000); for n in 0..100 { state::set(`key-${n}`, text); }"#;
    for script in [open_pages, planned_objects, planned_state] {
        let yaml = granting(&["configmaps"]) + "limits: {memory: 4Mi, timeout: 2m}";
        let record = run(&project, &yaml, &(text_of(200_000) + script), &["--dry-run"]);
        assert_eq!(record["error"]["kind"], "MemoryLimit", "{script}: {}", record["error"]);
    }
}

/// Statements that hold this many MiB.
fn holding(mebibytes: usize) -> String {
    format!("let held = []; for n in 0..{mebibytes} {{ held.push(blob(1 << 20)); }}")
}

#[test]
fn runs_that_do_not_fit_together_take_turns_and_all_succeed() {
    let Some(kube) = control_plane() else { return };
    let (project, gate) = (Project::on(kube), Gate::new());
    let _bulk = Bulk::new(kube, &project, [1; 12].into_iter());
    project.chore("big", &(watching("") + gate.terms().as_str()), &(holding(14) + gate.wait().as_str()));
    let daemon = project.chore("tick", "triggers: [{cron: '@every 1s'}]", &holding(2)).serve(&["--run-memory", "32Mi"]);
    gate.await_arrivals(1);
    await_impaired(&daemon, "big", "slowed", "wait for memory");
    let ticks = run_count(&daemon, "tick", "succeeded");
    eventually("cron to go on in its share", || run_count(&daemon, "tick", "succeeded") >= ticks + 3);
    assert_eq!(gate.server.requests().len(), 1);
    gate.open();
    eventually_eq("the runs", 12, || run_count(&daemon, "big", "succeeded"));
    assert_eq!(run_count(&daemon, "big", "failed"), 0);
}

#[test]
fn when_memory_stays_short_the_largest_run_ends_even_in_the_middle_of_a_call() {
    let Some(kube) = control_plane() else { return };
    let (project, gate) = (Project::on(kube), Gate::new());
    project.chore("largest", &gate.terms(), &(holding(18) + gate.wait().as_str()));
    let daemon = project.chore("smaller", "{}", &(holding(10) + "held.len()")).serve(&["--run-memory", "32Mi"]);
    daemon.api.post("/v1/chores/largest/run?wait=false", "");
    gate.await_arrivals(1);
    assert_eq!(result(daemon.run("smaller", "").json()), 10);
    let error = &daemon.await_run("largest", |_| true)["error"];
    assert!(error["kind"] == "MemoryLimit" && error["message"].as_str().unwrap().contains("--run-memory"), "{error}");
}
