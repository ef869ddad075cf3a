//! A request runs what its sender has agreed to, and once.

use std::io::Write;
use std::net::TcpStream;

use super::assert_refused;
use crate::support::{Daemon, Mock, Project, Reply, control_plane, eventually, eventually_eq};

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

#[cfg(target_os = "linux")]
#[test]
fn a_chore_gets_one_plan_of_all_at_a_time_and_that_ends_when_its_caller_hangs_up() {
    let Some(kube) = control_plane() else { return };
    let (project, service) = (Project::on(kube), Mock::start(|_| Reply::text(200, "")));
    let yaml = format!("{{permissions: [{{url: '{}'}}], limits: {{timeout: 10m}}}}", service.url);
    let daemon = project.chore("job", &yaml, &format!("http::get(\"{}\"); loop {{}}", service.url)).serve(&[]);
    let mut caller = TcpStream::connect(daemon.api.url.trim_start_matches("http://")).unwrap();
    write!(caller, "POST /v1/chores/job/plan HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {}\r\n\r\n", Daemon::TOKEN)
        .unwrap();
    eventually("the run", || service.requests().len() == 1);
    assert_refused(&daemon.api.post("/v1/chores/job/plan", ""), 429, "TooManyRequests", "under way already");
    let is_running = || {
        let threads = std::fs::read_dir(format!("/proc/{}/task", daemon.id)).unwrap().flatten();
        threads
            .into_iter()
            .any(|thread| std::fs::read_to_string(thread.path().join("comm")).is_ok_and(|name| name == "run\n"))
    };
    assert!(is_running());
    drop(caller);
    eventually("the run to end", || !is_running());
}

#[test]
fn what_a_long_run_has_changed_is_in_the_activity_before_it_ends() {
    let Some(kube) = control_plane() else { return };
    let (project, hung) = (Project::on(kube), Mock::silent());
    let yaml = format!("permissions: [{{url: '{}'}}, {{resource: configmaps, verbs: [create]}}]", hung.url);
    let script =
        format!(r#"kube("configmaps", "$NS").create(#{{ metadata: #{{ name: "a" }} }}); http::get("{}")"#, hung.url);
    let daemon = project.chore("job", &yaml, &script).serve(&[]);
    let run = daemon.api.post("/v1/chores/job/run?wait=false", "").json();
    eventually_eq("the writes", 1, || daemon.chore("job")["activity"][0]["writes"].clone());
    daemon.api.post(&format!("/v1/runs/{}/cancel", run["id"].as_str().unwrap()), "").ok();
    let minute = daemon.chore("job")["activity"][0].take();
    assert_eq!([&minute["writes"], &minute["failures"]], [1, 1]);
}
