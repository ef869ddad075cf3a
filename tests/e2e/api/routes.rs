//! What each route answers.

use serde_json::{Value, json};

use super::{CREATE_MAP, Gate, MAY_WRITE_MAPS, Wire, adhoc, assert_refused};
use crate::support::{Client, Mishap, Project, Proxy, control_plane, eventually, eventually_eq};

#[test]
fn a_run_answers_with_its_record_and_a_status_that_tells_its_outcome() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    project.chore(
        "echo",
        "{}",
        "log::info(\"heard\");\nif event.body?.bad == true { throw \"asked to\"; }\nevent.body",
    );
    let daemon = project.serve(&[]);

    let record = daemon.run("echo", "\u{feff}{\"n\": 9007199254740993}").ok();
    assert_eq!(record["result"], json!({"n": 9_007_199_254_740_993_i64}));
    assert_eq!([&record["status"], &record["event"], &record["caller"]], ["succeeded", "http", "static-token"]);
    assert_eq!(record["logs"][0]["message"], "heard");
    assert_eq!(daemon.api.get(&format!("/v1/runs/{}", record["id"].as_str().unwrap())).ok(), record);
    assert_eq!(daemon.run("echo", "").ok()["result"], Value::Null);

    let failed = daemon.run("echo", json!({"bad": true}));
    assert_eq!((failed.status, &failed.json()["error"]["line"]), (422, &json!(2)));

    let statuses = |query: &str| -> Vec<Value> {
        let runs = daemon.api.get(&format!("/v1/runs?{query}")).ok();
        runs["items"].as_array().unwrap().iter().map(|run| run["status"].clone()).collect()
    };
    assert_eq!(statuses("chore=&status="), ["failed", "succeeded", "succeeded"]);
    assert_eq!(statuses("status=succeeded&limit=1&summary=true"), ["succeeded"]);
    assert_eq!(statuses("chore=other"), [""; 0]);
}

#[test]
fn a_large_history_arrives_whole() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    project.chore("echo", "{}", "event.body");
    let daemon = project.serve(&[]);
    let mut records: Vec<_> = (0..7).map(|_| daemon.run("echo", json!("x".repeat(40_000))).ok()).collect();
    records.reverse();
    assert!(daemon.runs("echo") == records);
}

#[test]
fn a_run_that_is_not_waited_for_is_found_at_its_location() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let gate = Gate::add_chore(&project, "");
    let daemon = project.serve(&[]);

    let accepted = daemon.api.post("/v1/chores/held/run?wait=false", "");
    assert_eq!(accepted.status, 202);
    let status = || daemon.api.get(accepted.headers["location"].to_str().unwrap()).ok()["status"].clone();
    assert_eq!(status(), "running");
    gate.open();
    eventually_eq("the run", "succeeded", status);
}

#[test]
fn a_request_can_turn_dry_run_on_but_never_off_and_a_doubtful_one_runs_nothing() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    project.chore("make", MAY_WRITE_MAPS, CREATE_MAP);
    project.chore("careful", &format!("dryRun: true\n{MAY_WRITE_MAPS}"), CREATE_MAP);
    let (daemon, planner) = (project.serve(&[]), project.serve(&["--dry-run", adhoc(&project)]));

    for query in ["dryrun=true", "dry-run=true", "dryRun", "dryRun=", "dryRun=maybe", "dryRun=true&dryRun=false"] {
        assert_refused(&daemon.api.post(&format!("/v1/chores/make/run?{query}"), ""), 400, "Invalid", "dryRun");
    }
    for plan in [
        daemon.api.post("/v1/chores/make/run?dryRun=true", ""),
        daemon.api.post("/v1/chores/careful/run?dryRun=false", ""),
        planner.api.post("/v1/chores/make/run?dryRun=false", ""),
        planner.api.post("/v1/eval?dryRun=false", CREATE_MAP.replace("$NS", &project.namespace)),
    ] {
        assert_eq!((&plan.ok()["dryRun"], &plan.ok()["changes"][0]["name"]), (&json!(true), &json!("made")));
    }
    let maps = kube.api("configmaps", &project.namespace);
    assert_eq!(maps.get("made"), None);
    daemon.api.post("/v1/chores/make/run?dryRun=false", "").ok();
    assert!(maps.get("made").is_some());
}

#[test]
fn eval_runs_under_the_adhoc_permissions_and_is_off_without_them() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    project.write("scripts/maths.rhai", "fn double(n) { 2 * n }");
    assert_refused(&project.serve(&[]).api.post("/v1/eval", "1"), 403, "Forbidden", "`adhoc`");

    let daemon = project.serve(&[adhoc(&project)]);
    let eval = |source: &str| daemon.api.post("/v1/eval", source.replace("$NS", &project.namespace));
    assert_eq!(eval("import \"maths\" as maths; maths::double(21)").ok()["result"], 42);
    assert_eq!(eval(CREATE_MAP).ok()["chore"], "adhoc");
    assert!(kube.api("configmaps", &project.namespace).get("made").is_some());

    let denied = eval(r#"kube("secrets", "$NS").list()"#);
    assert_eq!((denied.status, &denied.json()["error"]["kind"]), (422, &json!("Denied")));
    assert_refused(&eval("1 +\n(2"), 422, "Script", "adhoc.rhai:2");
    assert_refused(&eval(&"[".repeat(100_000)), 422, "Script", "doesn't compile");
    assert_refused(&eval(" \n"), 400, "Invalid", "empty");
}

#[test]
fn every_refusal_is_json_and_names_its_cause() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    project.chore("echo", "{}", "event.body").chore("broken", "{}", "let = ;");
    let daemon = project.serve(&[]);
    let api = &daemon.api;

    assert_refused(&api.get("/v1/chores/ecoh"), 404, "NotFound", "did you mean `echo`?");
    assert_refused(&daemon.run("ecoh", ""), 404, "NotFound", "did you mean `echo`?");
    assert_refused(&daemon.run("broken", ""), 409, "Conflict", "broken.rhai:1");
    assert_refused(&daemon.run("echo", "{a: 1}"), 400, "Invalid", "must be JSON");
    assert_refused(&daemon.run("echo", "[".repeat(100_000)), 400, "Invalid", "must be JSON");
    assert_refused(&api.get("/v1/chores/echo/run"), 405, "MethodNotAllowed", "GET");
    assert_refused(&api.get("/v1/chores/%ff"), 400, "Invalid", "UTF-8");
    assert_refused(&api.get("/v1/runs/none"), 404, "NotFound", "`none`");
    assert_refused(&api.get("/v1/runs?status=broken"), 400, "Invalid", "`failed`");
    assert_refused(&api.get("/v1/runs?limit=-1"), 400, "Invalid", "limit");
    for path in ["/v1/nothing", "/v2", "/console/..%2f..%2fweb.rs"] {
        assert_refused(&api.get(path), 404, "NotFound", "no");
    }
    assert_eq!(daemon.runs("echo"), [Value::Null; 0]);
}

#[test]
fn a_body_may_have_one_mebibyte_and_no_more() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    project.chore("measure", "{}", "event.body.len()");
    let daemon = project.serve(&[]);
    let body = |bytes: usize| format!("\"{}\"", "x".repeat(bytes - 2));

    assert_eq!(daemon.run("measure", body(1 << 20)).ok()["result"], (1 << 20) - 2);
    assert_refused(&daemon.run("measure", body((1 << 20) + 1)), 413, "TooLarge", "1 MiB");
    let post = |headers: &str| Wire::request(&daemon.api, "POST /v1/chores/measure/run", headers).status();
    assert_eq!(post("Content-Length: 99999999999\r\n"), 413);
    assert_eq!(post("Content-Length: 2000000\r\nExpect: 100-continue\r\n"), 413);
    assert_eq!(post(&format!("Transfer-Encoding: chunked\r\n\r\n200000\r\n{}\r\n0\r\n", body(2 << 20))), 413);
}

#[test]
fn a_chore_says_its_state_and_the_reason() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let nightly = "triggers: [{cron: '0 3 * * *'}]";
    project.chore("nightly", nightly, "1").chore("paused", &format!("suspend: true\n{nightly}"), "1");
    project.chore("early", "triggers: [{watch: gadgets.absent.example.com}]", "1").chore("broken", "{}", "\nlet = ;");
    let daemon = project.serve(&[]);

    eventually_eq("the states", ["invalid", "waiting", "active", "suspended"], || {
        let chores = daemon.api.get("/v1/chores").ok();
        chores["items"].as_array().unwrap().iter().map(|chore| chore["state"].clone()).collect::<Vec<_>>()
    });
    eventually("the reason", || daemon.chore("early")["reason"].to_string().contains("gadgets.absent.example.com"));
    assert_eq!(daemon.chore("paused")["nextRun"], Value::Null);
    assert_eq!(daemon.chore("broken")["loadError"]["line"], 2);
    let before = daemon.chore("nightly");
    assert!(before["nextRun"].as_str().unwrap().ends_with("T03:00:00Z"), "{before}");
    assert_eq!((&before["loaded"]["slots"][0], &before["lastRun"]), (&before["nextRun"], &Value::Null));

    let run = daemon.run("nightly", "").ok();
    project.write("scripts/nightly.rhai", "let = ;");
    let after =
        eventually("the load error", || Some(daemon.chore("nightly")).filter(|now| now["loadError"].is_object()));
    assert_eq!((&after["state"], &after["version"]), (&before["state"], &before["version"]));
    assert_eq!([&after["loaded"]["files"]["nightly.rhai"], &after["brokenFiles"]["nightly.rhai"]], ["1", "let = ;"]);
    assert_eq!(after["lastRun"]["id"], run["id"]);
}

#[test]
fn the_stream_tells_of_runs_and_reloads_and_ends_with_the_daemon() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    project.chore("wanted", "{}", "7").chore("other", "{}", "8");
    let daemon = project.serve(&[]);
    let mut stream = Wire::request(&daemon.api, "GET /v1/stream?chore=wanted&status=succeeded", "");
    stream.update("ping").unwrap();

    daemon.run("other", "").ok();
    let record = daemon.run("wanted", "").ok();
    assert_eq!(stream.update("run").unwrap()["run"], record);
    project.write("scripts/other.rhai", "9");
    stream.update("reload").unwrap();

    daemon.signal("TERM");
    assert_eq!(stream.update("run"), None);
    assert!(daemon.wait().success());
}

#[test]
fn a_stopping_daemon_is_alive_but_not_ready_and_answers_the_run_under_way() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let gate = Gate::add_chore(&project, "");
    let daemon = project.serve(&["--grace-period=5m"]);
    std::thread::scope(|scope| {
        let caller = scope.spawn(|| daemon.run("held", ""));
        gate.await_arrival();
        daemon.signal("TERM");
        eventually_eq("readiness", 503, || daemon.api.get("/readyz").status);
        assert_eq!(daemon.api.get("/healthz").status, 200);
        assert_refused(&daemon.run("held", ""), 503, "Unavailable", "stopping");
        gate.open();
        assert_eq!(caller.join().unwrap().ok()["status"], "succeeded");
    });
}

#[test]
fn probes_metrics_and_the_description_need_no_token() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    project.chore("once", "{}", "1");
    let daemon = project.serve(&[]);
    daemon.run("once", "").ok();
    let anyone = Client::new(&daemon.api.url);

    for path in ["/healthz", "/readyz", "/"] {
        assert_eq!(anyone.get(path).status, 200, "{path}");
    }
    let metrics = anyone.get("/metrics").body;
    assert!(metrics.contains(r#"kubechore_runs_total{chore="once",event="http",status="succeeded"} 1"#), "{metrics}");

    let description = anyone.get("/openapi.json");
    for reference in description.body.split("\"$ref\":\"#").skip(1).filter_map(|rest| rest.split('"').next()) {
        assert!(description.json().pointer(reference).is_some(), "{reference} leads nowhere");
    }
    let documented = std::fs::read_to_string(crate::support::repo_path("docs/http-api.md")).unwrap();
    for (path, operations) in description.json()["paths"].as_object().unwrap() {
        let method = operations.as_object().unwrap().keys().next().unwrap().to_uppercase();
        let written = path.replace("{name}", "NAME").replace("{id}", "ID");
        assert!(documented.contains(&format!("`{method} {written}`")), "the docs lack {method} {written}");
        let expected = if path.starts_with("/v1/") || path.starts_with("/hooks/") { 401 } else { 200 };
        assert_eq!(anyone.send(&method, &written, &[], "").status, expected, "{path}");
        if path != "/v1/stream" {
            let answer = daemon.api.send(&method, &written, &[], "");
            assert!(answer.status != 405 && !answer.body.contains("see /openapi.json"), "{path} is not served");
        }
    }
}

#[test]
fn a_daemon_that_loses_its_api_server_is_alive_but_not_ready() {
    let Some(kube) = control_plane() else { return };
    let (project, proxy) = (Project::on(kube), Proxy::start(kube));
    let daemon = project.through(&proxy.kube).serve(&[]);

    proxy.inject(Mishap::Cut, usize::MAX, |_| true);
    eventually_eq("readiness", 503, || daemon.api.get("/readyz").status);
    assert_eq!(daemon.api.get("/healthz").status, 200);
    assert!(daemon.api.get("/v1/status").ok()["notReady"].is_string());
    proxy.heal();
    daemon.await_ready();
}
