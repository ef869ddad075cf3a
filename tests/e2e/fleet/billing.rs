mod delivery;
mod size;

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{
    RUNTIMES, column, crd, fails, fleet_plane, hold, install_chore, instant, release, runtime, stored, succeeds, text,
};
use crate::support::{
    Api, Kube, Mishap, Mock, Project, Proxy, Reply, eventually, eventually_eq, private_control_plane,
};

/// So long that a test sees only what the watch and the startup run do.
const NO_SWEEP: &str = "8760h";

type Answer = Arc<dyn Fn(&Value) -> u16 + Send + Sync>;

struct Fleet<'a> {
    kube: &'a Kube,
    project: Project,
    runtimes: Api,
    sink: Mock,
    answer: Arc<Mutex<Answer>>,
    taken: Arc<Mutex<Vec<Value>>>,
}

impl<'a> Fleet<'a> {
    fn on(kube: &'a Kube) -> Self {
        let project = Project::on(kube);
        let answer = Arc::new(Mutex::new(Arc::new(|_: &Value| 201_u16) as Answer));
        let taken: Arc<Mutex<Vec<Value>>> = Arc::default();
        let (rule, log) = (Arc::clone(&answer), Arc::clone(&taken));
        let sink = Mock::start(move |request| {
            let rule = Arc::clone(&rule.lock());
            let status = rule(&request.json());
            if status == 201 {
                log.lock().push(request.json());
            }
            Reply::text(status, "")
        });
        let fleet = Self { kube, runtimes: kube.api(RUNTIMES, &project.namespace), project, sink, answer, taken };
        fleet.configure(json!({}));
        fleet
    }

    fn configure(&self, overrides: Value) {
        let mut params = json!({"namespace": "$NS", "sinkUrl": self.sink.url, "sweepInterval": NO_SWEEP});
        json_patch::merge(&mut params, &overrides);
        install_chore(&self.project, "billing", params);
    }

    /// Adds a Runtime with no status, and returns its UID.
    fn add(&self, name: &str, subaccount: &str, plan: &str) -> String {
        let mut runtime = runtime(name, &format!("shoot-{name}"));
        runtime["metadata"]["labels"] = json!({
            "kyma-project.io/global-account-id": format!("global-{subaccount}"),
            "kyma-project.io/subaccount-id": subaccount,
            "kyma-project.io/broker-plan-name": plan,
        });
        text(&self.runtimes.create(runtime)["metadata"]["uid"]).to_owned()
    }

    fn add_ready(&self, name: &str) -> String {
        let uid = self.add(name, "sub-1", "aws");
        self.set_state(name, "Ready");
        uid
    }

    fn set_state(&self, name: &str, state: &str) {
        self.runtimes.patch(&format!("{name}/status"), json!({"status": {"state": state}}));
    }

    fn set_ready_since(&self, name: &str, time: &str) {
        let condition = json!({"type": "Provisioned", "status": "True", "reason": "Done", "message": "", "lastTransitionTime": time});
        self.runtimes
            .patch(&format!("{name}/status"), json!({"status": {"state": "Ready", "conditions": [condition]}}));
    }

    /// Asks for the deletion, which a finalizer holds up, and returns when that was.
    fn request_deletion(&self, name: &str) -> Value {
        hold(&self.runtimes, name);
        self.runtimes.delete(name);
        self.runtimes.get(name).unwrap()["metadata"]["deletionTimestamp"].take()
    }

    /// The ledger by UID.
    fn ledger(&self) -> BTreeMap<String, Value> {
        let entries = stored(self.kube, &self.project, "runtime/");
        entries.into_iter().map(|entry| (text(&entry["uid"]).to_owned(), entry)).collect()
    }

    /// What the sink has taken for a Runtime, without repeats.
    fn messages(&self, uid: &str) -> Vec<Value> {
        let mut messages: Vec<Value> = Vec::new();
        for message in self.taken.lock().iter().filter(|message| message["uid"] == uid) {
            match messages.iter().find(|earlier| earlier["id"] == message["id"]) {
                Some(earlier) => assert_eq!(earlier, message, "a repeat must be the same"),
                None => messages.push(message.clone()),
            }
        }
        messages
    }

    fn types(&self, uid: &str) -> Vec<String> {
        self.messages(uid).iter().map(|message| text(&message["type"]).to_owned()).collect()
    }

    #[track_caller]
    fn await_types(&self, uid: &str, expected: &[&str]) {
        eventually_eq("what the sink has taken", expected, || self.types(uid));
    }

    fn report(&self) -> Value {
        succeeds(&self.project, &["billing"])["result"].take()
    }
}

fn gauge(metrics: &str, plan: &str) -> Option<f64> {
    let plan = format!("plan=\"{plan}\"");
    let line = metrics.lines().find(|line| line.starts_with("billing_billable_clusters{") && line.contains(&plan))?;
    line.rsplit(' ').next()?.parse().ok()
}

#[test]
fn billing_runs_from_the_first_ready_however_brief_to_the_request_for_deletion() {
    let Some(kube) = fleet_plane() else { return };
    let fleet = Fleet::on(kube);
    let proxy = Proxy::start(kube);
    let daemon = fleet.project.through(&proxy.kube).serve(&[]);
    let (brief, never) = (fleet.add("brief", "sub-1", "aws"), fleet.add("never", "sub-1", "aws"));
    // Before the watch has listed, a change would arrive as part of `added`.
    daemon.await_run("billing", |run| run["event"] == "added");
    fleet.set_state("never", "Failed");
    daemon.await_run("billing", |run| run["event"] == "startup");
    daemon.await_run("billing", |run| run["event"] == "modified");

    // The daemon gets all of these at once, when the Runtime has long stopped being Ready.
    let before = Timestamp::now().as_second();
    proxy.stall();
    for state in ["Pending", "Ready", "Pending", "Failed"] {
        fleet.set_state("brief", state);
    }
    proxy.heal();
    fleet.await_types(&brief, &["started"]);
    let started = fleet.messages(&brief).remove(0);
    let expected = json!({
        "id": format!("{brief}-started"), "type": "started", "at": started["at"], "estimated": false, "uid": brief,
        "runtime": "brief", "shoot": "shoot-brief", "globalAccount": "global-sub-1", "subaccount": "sub-1", "plan": "aws",
    });
    assert_eq!(started, expected);
    assert!((before..=Timestamp::now().as_second()).contains(&instant(&started["at"]).as_second()));

    let billable = daemon.run("billing", "").ok()["result"]["billable"].take();
    assert_eq!((column(&billable, "runtime"), column(&billable, "shoot")), (vec!["brief"], vec!["shoot-brief"]));
    assert_eq!(billable[0]["provisionedAt"], started["at"]);
    assert_eq!(gauge(&daemon.api.get("/metrics").body, "aws"), Some(1.0));

    // The state still reads Ready after the request, and a Ready that follows it starts nothing.
    fleet.set_state("brief", "Ready");
    let requested = fleet.request_deletion("brief");
    fleet.request_deletion("never");
    eventually("the request to be on record", || fleet.ledger().contains_key(&never));
    fleet.set_state("never", "Ready");
    fleet.await_types(&brief, &["started", "stopped"]);
    assert_eq!(fleet.messages(&brief)[1]["at"], requested);
    assert_eq!(fleet.ledger()[&brief]["deletionRequestedAt"], requested);
    assert_eq!(fleet.ledger()[&brief]["deletionRequestedAtEstimated"], false);
    assert_eq!(daemon.run("billing", "").ok()["result"]["billable"], json!([]));
    assert_eq!(gauge(&daemon.api.get("/metrics").body, "aws"), Some(0.0));
    assert_eq!(fleet.types(&never), [""; 0]);
    assert_eq!(proxy.count(|request| request.method != "GET" && request.path.contains("/runtimes")), 0);
}

#[test]
fn a_start_catches_up_with_what_happened_while_the_daemon_was_down() {
    let Some(kube) = fleet_plane() else { return };
    let fleet = Fleet::on(kube);
    let [vanished, reborn, leaving] = ["vanished", "reborn", "leaving"].map(|name| fleet.add_ready(name));
    let daemon = fleet.project.serve(&[]);
    for uid in [&vanished, &reborn, &leaving] {
        fleet.await_types(uid, &["started"]);
    }
    daemon.kill();
    let killed = Timestamp::now();

    fleet.runtimes.delete("vanished");
    fleet.runtimes.delete("reborn");
    let successor = fleet.add_ready("reborn");
    let requested = fleet.request_deletion("leaving");
    let [updating, fleeting] = ["updating", "fleeting"].map(|name| {
        let uid = fleet.add(name, "sub-1", "aws");
        let status = json!({"state": "Pending", "provisioningCompleted": true});
        fleet.runtimes.patch(&format!("{name}/status"), json!({"status": status}));
        uid
    });
    fleet.request_deletion("fleeting");
    let daemon = fleet.project.serve(&[]);

    for uid in [&vanished, &reborn, &leaving, &fleeting] {
        fleet.await_types(uid, &["started", "stopped"]);
    }
    for uid in [&successor, &updating] {
        fleet.await_types(uid, &["started"]);
    }
    let ledger = fleet.ledger();
    assert_eq!(ledger[&vanished]["deletionRequestedAtEstimated"], true);
    assert!(instant(&ledger[&vanished]["deletionRequestedAt"]) <= killed, "the downtime must not be billed");
    assert_eq!(ledger[&leaving]["deletionRequestedAt"], requested);
    assert_eq!(ledger[&leaving]["deletionRequestedAtEstimated"], false);
    assert_eq!(ledger[&updating]["provisionedAtEstimated"], true);
    assert_eq!(column(&daemon.run("billing", "").ok()["result"]["billable"], "runtime"), ["reborn", "updating"]);
}

#[test]
fn without_provisioning_completed_the_ledger_remembers_a_ready_through_a_restart() {
    let Some(plane) = private_control_plane() else { return };
    plane.install_crds(crd("kim-before-provisioningcompleted/crd-runtimes"));
    let fleet = Fleet::on(&plane);
    let daemon = fleet.project.serve(&[]);
    let uid = fleet.add_ready("seen");
    fleet.await_types(&uid, &["started"]);
    daemon.kill();
    fleet.set_state("seen", "Failed");
    fleet.add_ready("unseen");
    let status = json!({"status": {"state": "Pending", "provisioningCompleted": true}});
    assert_eq!(fleet.runtimes.patch("unseen/status", status)["status"], json!({"state": "Pending"}));

    let daemon = fleet.project.serve(&[]);

    let billable = daemon.run("billing", "").ok()["result"]["billable"].take();
    assert_eq!(column(&billable, "runtime"), ["seen"]);
    assert_eq!(billable[0]["provisionedAt"], fleet.messages(&uid)[0]["at"]);
}

#[test]
fn hours_are_summed_by_subaccount_from_a_start_that_later_updates_do_not_move() {
    let Some(kube) = fleet_plane() else { return };
    let fleet = Fleet::on(kube);
    fleet.configure(json!({"sinkUrl": null}));
    for (name, subaccount, since) in
        [("a", "sub-1", "01T00:00"), ("b", "sub-1", "02T12:00"), ("c", "sub-2", "02T23:30")]
    {
        fleet.add(name, subaccount, "aws");
        fleet.set_ready_since(name, &format!("2020-01-{since}:00Z"));
    }
    fleet.runtimes.create(json!({"metadata": {"name": "bare"}}));
    fleet.runtimes.create(json!({"metadata": {"name": "no-labels"}}));
    fleet.set_ready_since("no-labels", "2020-01-02T22:00:00Z");
    assert_eq!(column(&fleet.report()["billable"], "runtime"), ["a", "b", "c", "no-labels"]);
    fleet.set_ready_since("a", "2020-06-01T00:00:00Z");
    fleet.request_deletion("b");

    let body = r#"{"from": "2020-01-02T00:00:00Z", "to": "2020-01-03T00:00:00Z"}"#;
    let report = succeeds(&fleet.project, &["billing", "--body", body])["result"].take();

    assert_eq!(report["clusterHours"], json!({"sub-1": 36.0, "sub-2": 0.5, "unknown": 2.0}));
    assert_eq!(report["period"]["complete"], false);
    assert_eq!(report["billable"][0]["provisionedAt"], "2020-01-01T00:00:00Z");
    assert_eq!(report["billable"][0]["provisionedAtEstimated"], true);
    assert_eq!(fleet.sink.requests().len(), 0);
    fails(&fleet.project, &["billing", "--body", r#"{"form": "2020-01-02T00:00:00Z"}"#], "the body must look like");
}

#[test]
fn the_skip_list_counts_from_the_moment_it_changes() {
    let Some(kube) = fleet_plane() else { return };
    let fleet = Fleet::on(kube);
    let uid = fleet.add("a", "sub-1", "aws");
    fleet.set_ready_since("a", "2020-01-01T00:00:00Z");
    let billed_with = |skipped: Value| {
        fleet.configure(json!({"skipGlobalAccounts": skipped}));
        fleet.report()["billable"] != json!([])
    };

    assert!(!billed_with(json!(["global-sub-1"])));
    assert_eq!(fleet.types(&uid), [""; 0]);
    fleet.set_state("a", "Pending");
    let unskipped = Timestamp::now().as_second();
    assert!(billed_with(json!(["global-other"])));
    assert!(!billed_with(json!(["global-sub-1"])));
    assert!(billed_with(json!([])));

    assert_eq!(fleet.types(&uid), ["started", "stopped", "started"]);
    assert!(instant(&fleet.messages(&uid)[0]["at"]).as_second() >= unskipped);
}

#[test]
fn a_closed_entry_is_pruned_once_it_is_old_its_runtime_is_gone_and_the_sink_knows() {
    let Some(kube) = fleet_plane() else { return };
    let fleet = Fleet::on(kube);
    let [open, stuck, unsent] = ["open", "stuck", "unsent"].map(|name| fleet.add_ready(name));
    fleet.add_ready("gone");
    fleet.report();
    *fleet.answer.lock() = Arc::new(|message| if message["runtime"] == "unsent" { 503 } else { 201 });
    fleet.request_deletion("stuck");
    fleet.runtimes.delete("gone");
    fleet.runtimes.delete("unsent");
    fleet.report();
    fleet.report();
    assert_eq!(fleet.ledger().len(), 4);

    fleet.configure(json!({"retention": "1ms"}));
    fleet.report();
    let mut expected = [open.clone(), stuck, unsent];
    expected.sort();
    assert_eq!(fleet.ledger().into_keys().collect::<Vec<_>>(), expected);

    release(&fleet.runtimes, "stuck");
    fleet.report();
    assert_eq!(fleet.ledger().len(), 2);
    assert_eq!(fleet.types(&open), ["started"]);
}

#[test]
fn a_failed_list_or_a_wrong_namespace_ends_no_bill() {
    let Some(kube) = fleet_plane() else { return };
    let fleet = Fleet::on(kube);
    let uid = fleet.add_ready("a");
    fleet.report();
    let before = fleet.ledger();

    let proxy = Proxy::start(kube);
    proxy.inject(Mishap::Status(403), usize::MAX, |request| request.path.ends_with("/runtimes"));
    fails(&fleet.project.through(&proxy.kube), &["billing"], "injected");
    succeeds(&fleet.project, &["billing", "--param", "namespace=mistyped"]);

    assert_eq!(fleet.ledger(), before);
    assert_eq!(fleet.types(&uid), ["started"]);
}
