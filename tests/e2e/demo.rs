//! `kubechore demo`, with no cluster and no checkout.

use std::path::Path;
use std::process::Command;

use serde_json::Value;

use crate::support::{Client, Daemon, Kube, Mock, Process, Project, Reply, eventually, eventually_eq, run, tool};

/// A running demo whose temporary folders lie inside `project`.
pub struct Demo {
    pub daemon: Daemon,
    /// The embedded cluster.
    pub kube: Kube,
    pub dir: String,
}

impl Demo {
    pub fn start(project: &Project, flags: &[&str]) -> Self {
        let process = spawn(project, &[&["-o", "json"], flags].concat());
        let facts: Value = serde_json::from_str(&process.await_log("\"kubeconfig\"")).unwrap();
        let fact = |name: &str| facts[name].as_str().unwrap();
        let config: Value = serde_json::from_str(&project.read(fact("kubeconfig"))).unwrap();
        let mut kube =
            Kube::new(Client::new(config["clusters"][0]["cluster"]["server"].as_str().unwrap()), "", &project.path(""));
        kube.kubeconfig = fact("kubeconfig").into();
        let daemon = Daemon { api: Client::new(fact("url")).with_token(fact("token")), process };
        daemon.await_ready();
        Self { daemon, kube, dir: fact("dir").into() }
    }

    fn stop(&self) {
        self.daemon.signal("INT");
        assert!(self.daemon.wait().success());
    }
}

fn spawn(project: &Project, flags: &[&str]) -> Process {
    Process::spawn(project.command(&["demo", "--listen", "127.0.0.1:0"]).args(flags).env("TMPDIR", project.path("")))
}

#[test]
fn the_printed_link_and_commands_work() {
    let project = Project::offline();
    let demo = spawn(&project, &[]);
    demo.await_log("/v1/eval");
    let link = demo.await_log("/#token=");
    let (url, token) = link.split_whitespace().last().unwrap().split_once("/#token=").unwrap();
    assert_eq!(Client::new(url).get("/v1/chores").status, 401);
    let api = Client::new(url).with_token(token);
    let quoted_after = |mark: &str| demo.await_log(mark).split('\'').nth(1).unwrap().to_owned();

    let plan = api.post(quoted_after("-X POST").strip_prefix(url).unwrap(), "").ok();
    assert!(plan["dryRun"] == true && !plan["changes"].as_array().unwrap().is_empty(), "{plan}");
    let pods = api.post("/v1/eval", quoted_after("/v1/eval")).ok();
    assert!(
        pods["result"].as_array().unwrap().iter().any(|name| name.as_str().unwrap().starts_with("shop-")),
        "{pods}"
    );

    let script = demo.await_log("greet.rhai");
    project.write(script.trim(), &project.read(script.trim()).replace("Hello", "Welcome"));
    eventually("the edit to greet a new Pod", || api.get("/v1/runs?chore=greet").body.contains("Welcome, "));

    if let Some(kubectl) = tool("kubectl") {
        let line = demo.await_log("kubectl --kubeconfig");
        let args = line.split_whitespace().skip(2);
        run(Command::new(kubectl).args(args).env("HOME", project.path(""))).success().says("playground");
    }
}

#[test]
fn every_chore_is_active_and_its_test_passes() {
    let project = Project::offline();
    let demo = Demo::start(&project, &["--dir", "."]);
    for file in std::fs::read_dir(project.path("schedules")).unwrap() {
        let name = file.unwrap().path().file_stem().unwrap().to_str().unwrap().to_owned();
        eventually_eq(&name, "active", || demo.daemon.chore(&name)["state"].clone());
    }
    let plan = demo.daemon.api.post("/v1/chores/greet/run?dryRun=true", "").ok();
    assert!(plan["changes"][0]["diff"].to_string().contains("greetedAt"), "{plan}");
    project.cli(&["test"]).success().says("1 passed");
}

#[test]
fn files_in_the_chosen_folder_are_never_overwritten() {
    let project = Project::offline();
    project.write("mine/scripts/greet.rhai", "\"my own\"");
    let demo = Demo::start(&project, &["--dir", "mine"]);
    demo.daemon.await_run("greet", |run| run["result"] == "my own");
    demo.stop();
    assert_eq!(project.read("mine/scripts/greet.rhai"), "\"my own\"");
    assert!(project.path("mine/scripts/heartbeat.rhai").exists());
}

#[test]
fn a_temporary_folder_goes_at_exit_unless_it_was_edited() {
    let project = Project::offline();
    let untouched = Demo::start(&project, &[]);
    untouched.stop();
    assert!(!Path::new(&untouched.dir).exists() && !untouched.kube.kubeconfig.exists());

    let edited = Demo::start(&project, &[]);
    let script = format!("{}/scripts/new.rhai", edited.dir);
    project.write(&script, "1");
    edited.stop();
    edited.daemon.await_log(&format!("kubechore demo --dir {}", edited.dir));
    assert_eq!(project.read(&script), "1");
}

#[test]
fn the_demo_reaches_no_network_and_its_cluster_is_closed_without_the_kubeconfig() {
    let project = Project::offline();
    let server = Mock::start(|_| Reply::text(200, ""));
    let url = &server.url;
    project.chore(
        "call",
        &format!("permissions: [{{url: '{url}', methods: [GET]}}]"),
        &format!("http::get(\"{url}\")"),
    );
    let demo = Demo::start(&project, &["--dir", "."]);
    assert!(demo.daemon.run("call", "").body.contains("the demo has no network"));
    assert!(server.requests().is_empty());

    let (origin, _secret) = demo.kube.client.url.rsplit_once('/').unwrap();
    assert_eq!(demo.kube.client.get("/api/v1/pods").status, 200);
    assert_eq!(Client::new(origin).get("/api/v1/pods").status, 404);
}

#[test]
fn a_wrong_edit_is_stopped_undone_and_resumed() {
    let project = Project::offline();
    let demo = Demo::start(&project, &[]);
    let (script, carts) = (format!("{}/scripts/tidy.rhai", demo.dir), demo.kube.api("configmaps", "carts"));
    let cli = |args: &[&str]| {
        let mut command = project.command(args);
        command
            .env("KUBECHORE_SERVER", &demo.daemon.api.url)
            .env("KUBECHORE_TOKEN", demo.daemon.api.token.as_ref().unwrap());
        run(command.env("KUBECHORE_KUBECONFIG", &demo.kube.kubeconfig).env("KUBECHORE_NAMESPACE", "kubechore"))
            .success()
    };
    let right = project.read(&script);
    project.write(&script, &right.replace(r#"== "true""#, r#"!= "true""#));
    eventually("the pause", || cli(&["status", "tidy"]).stdout.contains("paused by budget"));
    assert_eq!(carts.names().len(), 7);
    cli(&["undo", "--chore", "tidy", "--since", "10m", "--yes"]).says("3 taken back");

    project.write(&script, &right);
    eventually("the mended script", || demo.daemon.chore("tidy")["loaded"]["files"]["tidy.rhai"] == right);
    let resumed = jiff::Timestamp::now();
    cli(&["resume", "tidy"]);
    demo.daemon
        .await_run("tidy", |run| run["status"] == "succeeded" && crate::fleet::instant(&run["startedAt"]) > resumed);
    assert_eq!(carts.names().len(), 10);
}

#[test]
fn the_examples_of_the_reference_give_their_results_in_the_scratchpad() {
    let project = Project::offline();
    let demo = Demo::start(&project, &[]);
    let api = &demo.daemon.api;
    let reference = api.get("/v1/reference").ok();
    let examples = Vec::from_iter(reference["items"].as_array().unwrap().iter().filter(|doc| doc["setting"].is_null()));
    assert!(examples.len() >= 100);
    for doc in examples {
        let run = api.post("/v1/eval?dryRun=true", doc["example"].as_str().unwrap()).json();
        assert_eq!(
            run["result"],
            serde_json::from_str::<Value>(doc["result"].as_str().unwrap()).unwrap(),
            "{doc}\n{run}"
        );
        // These three show how a run is failed.
        assert_eq!(
            run["error"].is_object(),
            ["fail", "each", "attempt"].iter().any(|name| doc["name"] == *name),
            "{doc}\n{run}"
        );
    }
}
