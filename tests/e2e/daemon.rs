//! The guard, the triggers and the daemon's life, seen from outside.

use serde_json::{Value, json};

use crate::support::{Api, Daemon, Kube, Project, eventually, eventually_eq};

mod approval;
mod backlog;
mod budgets;
mod children;
mod command;
mod conditions;
mod cron;
mod enqueue;
mod exact;
mod finalizers;
mod helpers;
mod history;
mod hooks;
mod leader;
mod limits;
mod memory;
mod notifications;
mod operator;
mod outbound;
mod pauses;
mod permissions;
mod plans;
mod recovery;
mod rehearsal;
mod scopes;
mod secrets;
mod shares;
mod state;
mod stories;
mod surroundings;
mod text;
mod undo;
mod warnings;
mod watches;

const ALL_VERBS: &str = "[get, list, create, update, patch, delete]";

/// A chore file that grants every verb on each of `resources`.
fn granting(resources: &[&str]) -> String {
    let grants: Vec<String> =
        resources.iter().map(|resource| format!("{{resource: {resource}, verbs: {ALL_VERBS}}}")).collect();
    format!("permissions: [{}]\n", grants.join(", "))
}

/// The record of `kubechore run` on a chore made of `yaml` and `script`.
#[track_caller]
fn run(project: &Project, yaml: &str, script: &str, flags: &[&str]) -> Value {
    let output = project.chore("job", yaml, script).cli(&[&["run", "job", "-o", "json"], flags].concat());
    serde_json::from_str(&output.stdout).unwrap_or_else(|_| panic!("no run record: {}", output.text()))
}

/// The result of a run that must succeed.
#[track_caller]
fn result(record: Value) -> Value {
    assert_eq!(record["status"], "succeeded", "{record:#}");
    record["result"].clone()
}

/// A script whose result has, for each of `calls`, the kind of error that it throws, or "ok".
fn kinds_of(calls: &[&str]) -> String {
    let tried =
        calls.iter().map(|call| format!("try {{ {call}; kinds.push(\"ok\"); }} catch (e) {{ kinds.push(e.kind); }}\n"));
    format!("let kinds = [];\n{}kinds", tried.collect::<String>())
}

/// The field of a ConfigMap that holds `key` in format 1.
fn stored_field(key: &str) -> String {
    let digest = ring::digest::digest(&ring::digest::SHA256, key.as_bytes());
    digest.as_ref()[..16].iter().map(|byte| format!("{byte:02x}")).collect()
}

fn named(name: &str) -> Value {
    json!({"metadata": {"name": name, "labels": {"app": "web"}}, "data": {"n": "0"}})
}

fn set_n(n: u32) -> Value {
    json!({"data": {"n": n.to_string()}})
}

/// Creates `item-0` and so on.
fn fill(maps: &Api, count: usize) {
    (0..count).for_each(|n| _ = maps.create(named(&format!("item-{n}"))));
}

/// The names of the ConfigMaps that aren't the daemon's own.
fn left(maps: &Api) -> Vec<String> {
    maps.names().into_iter().filter(|name| !name.starts_with("kubechore-")).collect()
}

const DELETE_IT: &str = r#"if event.type != "deleted" { kube("configmaps", event.namespace).delete(event.name) }"#;
const DELETE_ALL: &str = r#"let maps = kube("configmaps", "$NS"); for map in maps.list() { maps.delete(map); }"#;

#[track_caller]
fn await_paused(daemon: &Daemon, chore: &str) -> Value {
    eventually("the chore to be paused", || Some(daemon.chore(chore)).filter(|chore| chore["state"] == "paused"))
}

#[track_caller]
fn restart(project: &Project, daemon: Daemon, flags: &[&str]) -> Daemon {
    daemon.signal("TERM");
    assert!(daemon.wait().success());
    project.serve(flags)
}

/// Replays the recording `run.test.yaml`, with no cluster in reach.
#[track_caller]
pub fn replay(project: &Project) {
    crate::support::run(project.command(&["test", RECORDING]).env_remove("KUBECONFIG")).success();
}

pub const RECORDING: &str = "run.test.yaml";

/// Access as a ServiceAccount that has what `kubechore rbac` prints, and no more.
pub fn with_least_rights(project: &Project, kube: &Kube) -> Kube {
    let account = kube.service_account(&project.namespace, "kubechore");
    kube.apply_yaml("", &project.cli(&["rbac"]).success().stdout);
    eventually("the rights to hold", || {
        !project.through(&account).cli(&["check", "--live"]).text().contains("lacks the right")
    });
    account
}

fn id(run: &Value) -> &str {
    run["id"].as_str().unwrap()
}

/// A watch on the ConfigMaps that `named` makes, with further keys for the trigger.
fn watching(options: &str) -> String {
    format!("triggers: [{{watch: configmaps, namespace: $NS, labelSelector: app=web, {options}}}]\n")
}

/// A script whose result says what its event was.
const DESCRIBE: &str = "`${event.type} ${event.name} ${event.object.data?.n}`";

/// The results of a chore's successful runs, oldest first.
fn results(daemon: &Daemon, chore: &str) -> Vec<Value> {
    daemon
        .runs(chore)
        .into_iter()
        .rev()
        .filter(|run| run["status"] == "succeeded")
        .map(|run| run["result"].clone())
        .collect()
}

#[track_caller]
fn await_results(daemon: &Daemon, chore: &str, expected: &[&str]) {
    eventually_eq("the runs' results", expected, || results(daemon, chore));
}

#[track_caller]
fn await_active(daemon: &Daemon, chore: &str) {
    eventually("the chore to be active", || daemon.chore(chore)["state"] == "active");
}

/// Waits until both the chore's status, in these words, and its metric say that it is impaired for `reason`.
#[track_caller]
fn await_impaired(daemon: &Daemon, chore: &str, reason: &str, words: &str) {
    let series = format!("kubechore_chore_impaired{{chore=\"{chore}\",reason=\"{reason}\"}} 1");
    eventually(&format!("the notice `{words}`"), || daemon.chore(chore)["notices"].to_string().contains(words));
    eventually(&series, || daemon.api.get("/metrics").body.contains(&series));
}

/// How many of a chore's runs have ended with this status.
fn run_count(daemon: &Daemon, chore: &str, status: &str) -> usize {
    let (start, end) = (format!("kubechore_runs_total{{chore=\"{chore}\""), format!("status=\"{status}\"}} "));
    let metrics = daemon.api.get("/metrics").body;
    let counts = metrics.lines().filter(|line| line.starts_with(&start)).filter_map(|line| line.split_once(&end));
    counts.map(|(_, count)| count.parse::<usize>().unwrap()).sum()
}

/// A statement that makes `text` a string of this many bytes.
fn text_of(bytes: usize) -> String {
    format!(r#"let text = ""; text.pad({bytes}, "x");"#)
}

/// Holds a script at a point of the test's choosing.
struct Gate {
    server: crate::support::Mock,
    open: std::sync::Arc<(parking_lot::Mutex<bool>, parking_lot::Condvar)>,
}

impl Gate {
    fn new() -> Self {
        let open = std::sync::Arc::new((parking_lot::Mutex::new(false), parking_lot::Condvar::new()));
        let shared = open.clone();
        let server = crate::support::Mock::start(move |_| {
            shared.1.wait_while(&mut shared.0.lock(), |open| !*open);
            crate::support::Reply::text(200, "")
        });
        Self { server, open }
    }

    /// The entry for `permissions`.
    fn grant(&self) -> String {
        format!("{{url: \"{}/\", methods: [GET]}}", self.server.url)
    }

    /// A chore file with nothing else but what it takes to wait here.
    fn terms(&self) -> String {
        format!("limits: {{timeout: 5m}}\npermissions: [{}]\n", self.grant())
    }

    /// The statement that waits.
    fn wait(&self) -> String {
        format!("http::get(\"{}/\", #{{timeout: \"5m\"}});", self.server.url)
    }

    fn await_arrivals(&self, count: usize) {
        eventually("scripts to reach the gate", || self.server.requests().len() >= count);
    }

    fn open(&self) {
        *self.open.0.lock() = true;
        self.open.1.notify_all();
    }
}

impl Drop for Gate {
    fn drop(&mut self) {
        self.open();
    }
}
