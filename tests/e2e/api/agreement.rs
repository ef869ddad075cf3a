//! A request runs what its sender has agreed to, and once.

use super::assert_refused;
use crate::support::{Mock, Project, control_plane, eventually, eventually_eq};

#[test]
fn a_run_is_refused_unless_its_version_and_mode_hold_also_when_its_turn_comes() {
    let Some(kube) = control_plane() else { return };
    let (project, service) = (Project::on(kube), Mock::silent());
    let script = format!("if event.body == 1 {{ http::get(\"{}\"); }}", service.url);
    project.chore("job", &format!("permissions: [{{url: '{}'}}]", service.url), &script).chore(
        "dry",
        "dryRun: true",
        "1",
    );
    let daemon = project.serve(&[]);
    let version = daemon.chore("job")["version"].as_str().unwrap().to_owned();
    let run = |query: &str, body: &str| daemon.api.post(&format!("/v1/chores/job/run?{query}"), body);
    assert_refused(&run("version=other", ""), 409, "Conflict", &version);
    assert_refused(&run("mode=plan", ""), 409, "Conflict", "would be a real run");
    assert_refused(&daemon.api.post("/v1/chores/dry/run?mode=real", ""), 409, "Conflict", "would only plan");
    assert_refused(&daemon.api.post("/v1/chores/job/resume?version=other", ""), 409, "Conflict", &version);
    assert!(daemon.runs("job").is_empty());

    let blocker = run("wait=false", "1").json();
    eventually("the first run", || service.requests().len() == 1);
    std::thread::scope(|scope| {
        let waiting = scope.spawn(|| run(&format!("version={version}&mode=real"), ""));
        eventually_eq("the runs", 2, || daemon.runs("job").len());
        project.write("scripts/job.rhai", "2");
        eventually("the edit", || daemon.chore("job")["version"] != version);
        daemon.api.post(&format!("/v1/runs/{}/cancel", blocker["id"].as_str().unwrap()), "").ok();
        assert_refused(&waiting.join().unwrap(), 409, "Conflict", "has been edited");
    });
    assert_eq!(daemon.runs("job")[0]["status"], "skipped");
}

#[test]
fn a_request_that_comes_again_with_its_key_starts_no_second_run() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let daemon = project.chore("job", "{}", "1").serve(&[]);
    let [first, again, other] =
        ["a", "a", "b"].map(|key| daemon.api.post(&format!("/v1/chores/job/run?key={key}"), ""));
    assert_eq!([first.status, again.status, other.status], [200, 202, 200]);
    assert_eq!((again.json(), daemon.runs("job").len()), (first.json(), 2));
}
