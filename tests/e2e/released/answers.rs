//! The fields and types in what the API and `-o json` really send.

use serde_json::{Value, json};

use super::add_sample;
use super::surface::Surface;
use crate::api::{Wire, client};
use crate::fleet::text;
use crate::support::{Daemon, Mock, Project, control_plane, eventually};

#[track_caller]
fn assert_shape(answer: &Value, name: &str) {
    Surface::of_json(answer).assert_keeps_listed(&format!("answers/{name}"));
}

/// A daemon whose chore `sample` has run once, so that every later run has the same shape.
fn serve_sample() -> Option<(Project, Daemon, Mock)> {
    let project = Project::on(control_plane()?);
    let sink = add_sample(&project);
    project.write("config.yaml", "adhoc: {}").chore("broken", "", "nwo()");
    let daemon = project.serve(&["--config=config.yaml"]);
    daemon.run("sample", "").ok();
    eventually("its watch to have listed", || daemon.chore("sample")["triggers"][1]["objects"] == 0);
    Some((project, daemon, sink))
}

#[test]
fn runs_keep_their_fields_on_every_route_and_in_every_client() {
    let Some((project, daemon, _sink)) = serve_sample() else { return };
    let cli = |args: &[&str]| client(&project, &daemon, &[args, &["-o", "json"]].concat());
    let get = |path: &str| daemon.api.get(path).ok();
    let mut streams = ["false", "true"].map(|summary| {
        Wire::request(&daemon.api, &format!("GET /v1/stream?chore=sample&status=succeeded&summary={summary}"), "")
    });
    streams.iter_mut().for_each(|stream| assert!(stream.update("ping").is_some()));

    let run = daemon.run("sample", "").ok();
    assert_shape(&run, "run");
    assert_shape(&get(&format!("/v1/runs/{}", text(&run["id"]))), "run");
    assert_shape(&get("/v1/runs?chore=sample&status=succeeded&limit=1")["items"][0], "run");
    assert_shape(&streams[0].update("run").unwrap()["run"], "run");
    assert_shape(&cli(&["runs", text(&run["id"])]).success().json(), "run");
    assert_shape(&cli(&["runs", "sample"]).success().json()["items"][0], "run");
    assert_shape(&cli(&["trigger", "sample"]).success().json(), "run");
    assert_shape(&get("/v1/runs?summary=true")["items"][0], "run-summary");
    assert_shape(&streams[1].update("summary").unwrap()["run"], "run-summary");
    assert_shape(&daemon.api.post("/v1/eval?dryRun=true", "1").ok(), "eval");
    assert_shape(&cli(&["eval", "1"]).success().json(), "eval");
    assert_shape(&project.cli(&["run", "sample", "-o", "json"]).success().json(), "cli-run");

    let failed = daemon.run("sample", json!({"fail": true}));
    assert_eq!(failed.status, 422);
    assert_shape(&failed.json(), "run-failed");
    let recording = daemon.api.get(&format!("/v1/runs/{}/recording", text(&failed.json()["id"])));
    project.write("scripts/failed.test.yaml", &recording.body).cli(&["test"]).success().says("1 passed");

    let accepted = daemon.api.post("/v1/chores/sample/run?wait=false&dryRun=true", "");
    assert_eq!(accepted.status, 202);
    assert_eq!(get(accepted.headers["location"].to_str().unwrap())["dryRun"], true);
    assert!(cli(&["trigger", "sample", "--no-wait", "--dry-run"]).success().json()["id"].is_string());
}

#[test]
fn statuses_and_refusals_keep_their_fields() {
    let Some((project, daemon, _sink)) = serve_sample() else { return };
    let cli = |args: &[&str]| client(&project, &daemon, &[args, &["-o", "json"]].concat()).success().json();
    let get = |path: &str| daemon.api.get(path).ok();

    assert_shape(&get("/v1/status"), "status");
    assert_shape(&get("/v1/reference"), "reference");
    assert_shape(&get("/v1/chores"), "chores");
    assert_shape(&cli(&["status"]), "chores");
    assert_shape(&get("/v1/chores/sample"), "chore");
    assert_shape(&cli(&["status", "sample"]), "chore");
    assert_shape(&daemon.run("broken", "").json(), "refusal");
    for path in ["/", "/healthz", "/readyz"] {
        assert_eq!(daemon.api.get(path).status, 200, "{path}");
    }
}

#[test]
fn commands_that_need_no_daemon_keep_their_json_fields() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let cli = |args: &[&str], code| project.cli(&[args, &["-o", "json"]].concat()).exits(code).json();

    assert_shape(&cli(&["new", "fresh", "--watch", "pods"], 0), "cli-files");
    assert_shape(&cli(&["definitions"], 0), "cli-files");
    assert_shape(&cli(&["next", "@daily"], 0), "cli-next");
    assert_shape(&cli(&["rbac"], 0), "cli-rbac");
    project.write("scripts/fresh.wrong.test.yaml", "cases: [{name: a, steps: [{event: manual, expect: {result: 7}}]}]");
    assert_shape(&cli(&["test"], 1), "cli-test");
    project.chore("broken", "", "nwo()");
    assert_shape(&cli(&["check"], 1), "cli-check");
    let webhook = json!({
        "name": "idle.kubechore.dev", "clientConfig": {"url": "https://127.0.0.1"}, "rules": [],
        "sideEffects": "None", "admissionReviewVersions": ["v1"],
    });
    let registered = json!({"metadata": {"name": format!("kubechore-{}", project.namespace)}, "webhooks": [webhook]});
    kube.api("validatingwebhookconfigurations.admissionregistration.k8s.io", "").create(registered);
    assert_shape(&cli(&["unregister"], 0), "cli-unregister");
}
