//! `status`, `runs`, `trigger` and `eval`.

use serde_json::{Value, json};

use super::{CREATE_MAP, Gate, MAY_WRITE_MAPS, adhoc, client};
use crate::support::{Mishap, Process, Project, Proxy, control_plane, eventually, free_port};

#[test]
fn status_says_why_a_chore_did_not_run() {
    let Some(kube) = control_plane() else { return };
    let (project, proxy) = (Project::on(kube), Proxy::start(kube));
    proxy.inject(Mishap::Status(403), usize::MAX, |request| request.path.ends_with("/services"));
    let gate = Gate::add_chore(&project, "triggers: [{cron: '@every 1s'}]");
    project.chore("fine", "triggers: [{cron: '@daily'}]", "1").chore("manual", "{}", "1");
    project.chore("paused", "suspend: true", "1").chore("broken", "{}", "\n\nlet = ;");
    project.chore("early", "triggers: [{watch: gadgets.absent.example.com}]", "1");
    project.chore("barred", "triggers: [{watch: services, namespace: $NS}]", "1");
    project.chore("failing", "dryRun: true\ntriggers: [{startup: true}]", "throw \"no luck\"");
    let daemon = project.through(&proxy.kube).serve(&[]);

    for (chore, finding) in [
        ("fine", "Nothing keeps it from running"),
        ("manual", "runs only on request"),
        ("paused", "It is suspended"),
        ("broken", "It fails to load: broken.rhai:3"),
        ("early", "CRD"),
        ("barred", "forbidden"),
        ("held", "It was skipped"),
        ("failing", "no luck"),
        ("failing", "only plan"),
    ] {
        eventually(&format!("status {chore} to say `{finding}`"), || {
            let report = client(&project, &daemon, &["status", chore]).success().stdout.to_lowercase();
            report.split("\n\n").last().unwrap().contains(&finding.to_lowercase())
        });
    }
    gate.open();

    let table = client(&project, &daemon, &["status"]).success().stdout;
    let column = table.find("STATE").unwrap();
    assert!(
        table.lines().any(|line| line.starts_with("paused ") && line[column..].starts_with("suspended")),
        "{table}"
    );
    assert_eq!(client(&project, &daemon, &["status", "-o", "json"]).json()["items"].as_array().unwrap().len(), 8);
    client(&project, &daemon, &["status", "pasued"]).exits(1).says("did you mean `paused`?");
}

#[test]
fn trigger_and_eval_print_the_run_and_exit_with_its_outcome() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    project.chore("make", MAY_WRITE_MAPS, CREATE_MAP).chore("echo", "{}", "event.body").write("sum.rhai", "40 + 2");
    let daemon = project.serve(&[adhoc(&project)]);
    let call = |args: &[&str]| client(&project, &daemon, args);
    let maps = kube.api("configmaps", &project.namespace);

    call(&["trigger", "make", "--dry-run"]).success().says("create").says("made");
    call(&["eval", &project.read("scripts/make.rhai"), "--dry-run"]).success().says("made");
    assert_eq!(maps.get("made"), None);
    call(&["trigger", "make"]).success();
    assert!(maps.get("made").is_some());
    call(&["trigger", "make"]).exits(1).says("AlreadyExists");

    assert_eq!(call(&["trigger", "echo", "--body", "[1]", "-o", "json"]).success().json()["result"], json!([1]));
    call(&["trigger", "echo", "--body", "{"]).exits(2).says("not JSON");
    call(&["trigger", "echo/run?x"]).exits(1).says("there is no chore `echo/run?x`");
    let id = call(&["trigger", "echo", "--no-wait"]).success().stdout;
    assert_eq!(call(&["runs", id.trim(), "-o", "json"]).success().json()["chore"], "echo");

    call(&["eval", "--file", "sum.rhai"]).success().says("42");
    call(&["eval", "1 +"]).exits(1).says("doesn't compile");
}

#[test]
fn runs_lists_filters_and_follows() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    project.chore("good", "{}", "1").chore("bad", "{}", r#"throw "\x1b[2Jtwo\nlines""#);
    let daemon = project.serve(&[]);
    let id = |chore| daemon.run(chore, "").json()["id"].as_str().unwrap().to_owned();
    let (good, bad) = (id("good"), id("bad"));
    let listed = |args: &[&str]| -> Vec<String> {
        let table = client(&project, &daemon, &[&["runs"], args].concat()).success().stdout;
        assert!(!table.contains('\x1b'));
        table.lines().skip(1).map(|line| line.split(' ').next().unwrap().to_owned()).collect()
    };
    assert_eq!(listed(&[]), [&*bad, &*good]);
    assert_eq!(listed(&["good"]), [&*good]);
    assert_eq!(listed(&["--status=failed"]), [&*bad]);
    assert_eq!(listed(&["--limit=1"]), [&*bad]);
    client(&project, &daemon, &["runs", "goood"]).exits(1).says("did you mean `good`?");

    let args = ["runs", "good", "-f", "-o", "json", "--server", &daemon.api.url, "--token-file=token"];
    let tail = Process::spawn(&mut project.command(&args));
    tail.await_log(&good);
    let [_, later] = [id("bad"), id("good")];
    tail.await_log(&later);
    let printed: Vec<_> = tail.logs().lines().map(|line| line.parse::<Value>().unwrap()["id"].clone()).collect();
    assert_eq!(printed, [good, later]);
}

#[test]
fn one_command_turns_a_failed_run_into_a_test_that_replays_offline() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let script = r#"10 / parse_int(kube("configmaps", "$NS").get("input").data.divisor)"#;
    project.chore("divide", MAY_WRITE_MAPS, script).chore("fine", "{}", "1");
    kube.api("configmaps", &project.namespace).create(json!({"metadata": {"name": "input"}, "data": {"divisor": "0"}}));
    let daemon = project.serve(&[]);
    let failure = daemon.run("divide", "").json();
    let success = daemon.run("fine", "").ok();
    let call = |args: &[&str]| client(&project, &daemon, args);

    call(&["runs", "divide", "--record", "scripts/night.test.yaml"]).success().says("kubechore test");
    let saved = project.read("scripts/night.test.yaml");
    assert_eq!(call(&["runs", failure["id"].as_str().unwrap(), "--record", "-"]).success().stdout, saved);
    call(&["runs", "divide", "--record", "scripts/divide.rhai"]).exits(1).says("left as it is");
    call(&["runs", "fine", "--record", "-"]).exits(1).says("no recording");
    call(&["runs", success["id"].as_str().unwrap(), "--record", "-"]).exits(1).says("no recording");

    let laptop = Project::offline();
    laptop.chore("divide", &project.read("schedules/divide.yaml"), &project.read("scripts/divide.rhai"));
    laptop.write("scripts/night.test.yaml", &saved).cli(&["test", "scripts/night.test.yaml"]).success();
    laptop.write("scripts/divide.rhai", "1").cli(&["test", "scripts/night.test.yaml"]).exits(1);
}

#[test]
fn a_client_says_how_to_name_the_daemon_and_the_token() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let daemon = project.serve(&[]);
    let nowhere = format!("127.0.0.1:{}", free_port());
    project.cli(&["status", "--server", &nowhere]).exits(1).says(&nowhere).says("--server");
    project.cli(&["runs", "--follow", "--server", &nowhere]).exits(1).says("--server");
    project.cli(&["status", "--server", &daemon.api.url]).exits(1).says("KUBECHORE_TOKEN");
    project.cli(&["status", "--server", &daemon.api.url, "--token=wrong"]).exits(1).says("token is wrong");
}
