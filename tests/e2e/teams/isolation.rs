//! `isolation: process`.

use std::fs;

use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};
use serde_json::{Value, json};

use super::{process_field, workers};
use crate::support::{Daemon, Project, control_plane, eventually, eventually_eq};

const ISOLATED: &str = "isolation: process";
/// A word boundary in text beyond ASCII takes the slowest engine, so this one call takes minutes.
const ONE_LONG_CALL: &str = r#"let text = "é"; for n in 0..22 { text += text; } text.matches("(?:é\\B){1,900}[^é]")"#;

fn error_of(daemon: &Daemon, chore: &str) -> Value {
    daemon.run(chore, "").json()["error"].take()
}

#[test]
fn a_script_gives_the_same_record_in_a_worker_as_in_the_daemon() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let script = r#"
        import "lib" as lib;
        let maps = kube("configmaps", "$NS");
        maps.create(#{ metadata: #{ name: "a" }, data: #{ text: "é\u0085" } });
        let seen = [event.body, params.n, lib::twice(0.1), maps.update("a", |it| { it.data.n = "1"; it }).data];
        seen.push([state::update("n", |n| 1), state::remove("n"), maps.delete("a"), maps.get("a")]);
        seen.push(unix_time(1782907200).in_zone("Europe/Berlin").format("%H"));
        try { kube("pods", "$NS").list(); } catch (error) { seen.push(error.kind); }
        log::info("seen", #{ seen: seen });
        for n in 0..9 { maps.apply(#{ metadata: #{ name: "b" }, data: #{ n: `${n}` } }); }
    "#;
    let yaml = |more| {
        format!(
            "{{script: job.rhai, params: {{n: 1}}, limits: {{writes: 5}}, permissions: [{{resource: configmaps, verbs: [get, create, update, patch, delete]}}], {more}}}"
        )
    };
    project.write("scripts/job.rhai", script).write("scripts/lib.rhai", "fn twice(x) { x * 2 }");
    project.write("schedules/inside.yaml", &yaml("")).write("schedules/apart.yaml", &yaml(ISOLATED));
    let daemon = project.serve(&[]);
    let story = |chore| {
        let run = daemon.run(chore, json!({"deep": [[null, 1.5]]})).json();
        kube.api("configmaps", &project.namespace).delete("b");
        let verbs = Vec::from_iter(run["changes"].as_array().unwrap().iter().map(|change| change["verb"].clone()));
        json!([run["logs"][0]["fields"], verbs, run["error"].to_string().replace(chore, "")])
    };
    let inside = story("inside");
    assert!(
        inside[0].to_string().contains(r#""14","Denied""#) && inside[2].as_str().unwrap().contains("LimitExceeded"),
        "{inside}"
    );
    assert!(workers(&daemon).is_empty());
    assert_eq!(story("apart"), inside);

    project.write("scripts/job.rhai", "\nlet = 1;");
    eventually_eq("the error", 2, || daemon.chore("apart")["loadError"]["line"].take());
}

#[test]
fn a_worker_has_nothing_but_its_socket_is_used_again_and_ends_with_the_daemon() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    project.chore("job", "{isolation: process, limits: {timeout: 10m}}", r#"if event.body == "spin" { loop {} } 1"#);
    let daemon = project.serve(&[]);
    daemon.run("job", "").ok();
    let [worker] = workers(&daemon)[..] else { panic!("{:?}", workers(&daemon)) };
    daemon.run("job", "").ok();
    assert_eq!(workers(&daemon), [worker]);

    assert_eq!([process_field(worker, "Seccomp"), process_field(worker, "NoNewPrivs")], [Some(2), Some(1)]);
    assert_eq!(fs::read(format!("/proc/{worker}/environ")).unwrap(), b"");
    for open in fs::read_dir(format!("/proc/{worker}/fd")).unwrap() {
        let target = fs::read_link(open.unwrap().path()).unwrap().display().to_string();
        assert!(["socket:", "pipe:", "/dev/null"].iter().any(|start| target.starts_with(start)), "{target}");
    }

    let run = daemon.api.post("/v1/chores/job/run?wait=false", r#""spin""#).json();
    let is_spinning = |id| {
        fs::read_dir(format!("/proc/{id}/task")).into_iter().flatten().any(|task| {
            fs::read_to_string(task.unwrap().path().join("status")).is_ok_and(|status| status.contains("(running)"))
        })
    };
    eventually("the loop", || is_spinning(worker));
    let cancelled = daemon.api.post(&format!("/v1/runs/{}/cancel", run["id"].as_str().unwrap()), "").ok();
    assert_eq!(cancelled["error"]["kind"], "Cancelled");

    daemon.run("job", "").ok();
    daemon.api.post("/v1/chores/job/run?wait=false", r#""spin""#);
    let worker = eventually("another loop", || workers(&daemon).into_iter().find(|id| is_spinning(*id)));
    rustix::process::kill_process(
        rustix::process::Pid::from_raw(daemon.id as i32).unwrap(),
        rustix::process::Signal::KILL,
    )
    .unwrap();
    eventually("the worker to end", || process_field(worker, "VmRSS").is_none());
}

#[test]
fn one_operation_past_the_time_or_the_memory_is_killed_and_costs_the_daemon_nothing() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let copies = r#"let text = ""; text.pad(100000, "x"); let row = text.to_chars(); let all = []; all.pad(90, row); [all, all, all, all, all, all, all, all]"#;
    let large_result = r#"let all = []; for n in 0..70000 { all.push(#{ n: n }); } all"#;
    let unless_told = |script: &str| format!("if event.body == 1 {{ return 1; }} {script}");
    project.chore("slow", "{isolation: process, limits: {timeout: 2s}}", &unless_told(ONE_LONG_CALL));
    project.chore("greedy", "{isolation: process, limits: {memory: 200Mi}}", &unless_told(copies));
    project.chore("wordy", "{isolation: process, limits: {memory: 200Mi}}", &unless_told(large_result));
    let daemon = project.serve(&[]);
    daemon.run("greedy", "1").ok();
    let peak = process_field(daemon.id, "VmHWM").unwrap();

    // An error with no line is one that the worker had no chance to give.
    for (chore, kind) in [("slow", "Timeout"), ("greedy", "MemoryLimit")] {
        let error = error_of(&daemon, chore);
        assert_eq!((&error["kind"], &error["line"]), (&json!(kind), &Value::Null), "{error}");
        assert_eq!(daemon.run(chore, "1").ok()["result"], 1);
    }
    assert!(process_field(daemon.id, "VmHWM").unwrap() < peak + 8 * 1024);
    assert!(error_of(&daemon, "wordy")["message"].to_string().contains("32Mi of the daemon's memory"));
}

#[test]
fn idle_workers_count_toward_the_shared_memory_and_give_way() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let names = Vec::from_iter((0..12).map(|number| format!("job-{number}")));
    names.iter().for_each(|name| _ = project.chore(name, ISOLATED, "1"));
    project.chore("large", ISOLATED, r#"let all = []; loop { all.push(`${all.len()} of many`); }"#);
    let daemon = project.serve(&["--run-memory=16Mi"]);
    names.iter().for_each(|name| _ = daemon.run(name, "").ok());
    let idle = workers(&daemon);
    assert!(idle.len() > 1 && idle.len() < names.len(), "{idle:?}");
    assert!(idle.iter().map(|id| process_field(*id, "RssAnon").unwrap()).sum::<u64>() <= 12 * 1024);

    assert!(error_of(&daemon, "large")["message"].to_string().contains("all runs together may hold 16Mi"));
    assert!(workers(&daemon).iter().all(|id| !idle.contains(id)));
}

#[test]
fn without_seccomp_an_isolated_chore_does_not_load_and_says_why() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    project.chore("apart", ISOLATED, "1").chore("inside", "", "1");
    let check_without_seccomp = || {
        let (calls, absent) = ([(libc::SYS_seccomp, Vec::new())].into(), SeccompAction::Errno(libc::ENOSYS as u32));
        let filter =
            SeccompFilter::new(calls, SeccompAction::Allow, absent, std::env::consts::ARCH.try_into().unwrap());
        seccompiler::apply_filter(&BpfProgram::try_from(filter.unwrap()).unwrap()).unwrap();
        let daemon = project.serve(&[]);
        assert_eq!(daemon.chore("apart")["state"], "invalid");
        assert!(daemon.chore("apart")["reason"].to_string().contains("it needs seccomp"));
        daemon.run("inside", "").ok();
    };
    std::thread::scope(|scope| scope.spawn(check_without_seccomp).join().unwrap());
}
