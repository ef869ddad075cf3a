//! The present billing script on the ledger that the released one kept.
//!
//! Each Runtime is named for its entry: `open` is billed, `closed` has had its start and stop delivered, the stop of
//! `unsent` still waits for the sink, and the account of `skipped` isn't billed.

use serde_json::{Value, json};

use super::{assert_holds, document, entries, restore};
use crate::fleet::{fleet_plane, install_chore, instant, runtime, text};
use crate::support::{Mock, Project, Reply, Request};

const LEDGER: &str = "stored/ledger.yaml";
const REPORT: &str = "stored/ledger-report.json";
/// It is part of the ledger's keys.
const NAMESPACE: &str = "released-fleet";

fn add_billing(project: &Project) -> Mock {
    let sink = Mock::start(|_| Reply::text(200, ""));
    // With the default retention, the closed entries would be pruned as the fixture ages.
    let params = json!({
        "namespace": NAMESPACE, "sinkUrl": sink.url, "skipGlobalAccounts": ["global-free"], "retention": "36500d",
    });
    install_chore(project, "billing", params);
    sink
}

fn entry(runtime: &str) -> Value {
    entries(LEDGER).into_values().find(|entry| entry["runtime"] == runtime).unwrap()
}

fn last_sweep() -> Value {
    entries(LEDGER)[&format!("sweptAt/{NAMESPACE}")].clone()
}

fn period() -> Value {
    let period = &document(REPORT)["period"];
    json!({"from": period["from"], "to": period["to"]})
}

fn stop(runtime: &str, at: &Value, estimated: bool) -> Value {
    let entry = entry(runtime);
    json!({
        "id": format!("{}-stopped", text(&entry["uid"])), "type": "stopped", "at": at, "estimated": estimated,
        "uid": entry["uid"], "runtime": runtime, "shoot": entry["shoot"], "globalAccount": entry["globalAccount"],
        "subaccount": entry["subaccount"], "plan": entry["plan"],
    })
}

#[test]
fn the_ledger_keeps_its_hours_and_the_sink_gets_each_outstanding_stop_once() {
    let Some(kube) = fleet_plane() else { return };
    let project = Project::on(kube);
    restore(kube, &project, LEDGER);
    let sink = add_billing(&project);

    for _ in 0..2 {
        let record = project.cli(&["run", "billing", "-o", "json", "--body", &period().to_string()]).success().json();
        assert_eq!(record["result"]["clusterHours"], document(REPORT)["clusterHours"]);
        assert_holds(&record["result"], &json!({"billable": [], "undelivered": 0}), "report");
    }
    let mut taken: Vec<_> = sink.requests().iter().map(Request::json).collect();
    taken.sort_by_key(|message| message["runtime"].to_string());
    // This cluster has no Runtime, so `open` vanished unseen, and its bill ends at the release's last sweep.
    let vanished_at = json!(format!("{:.0}", instant(&last_sweep())));
    let stops = [stop("open", &vanished_at, true), stop("unsent", &entry("unsent")["deletionRequestedAt"], false)];
    assert_holds(&json!(taken), &json!(stops), "messages");
}

/// A real API server gives each object a new UID, so only the embedded one can hold the ledger's own Runtime.
#[test]
fn a_runtime_that_is_still_there_is_billed_on_from_its_stored_start() {
    let project = Project::offline();
    let sink = add_billing(&project);
    let mut open = runtime("open", "shoot-open");
    let stored = json!({
        "apiVersion": "infrastructuremanager.kyma-project.io/v1", "kind": "Runtime",
        "metadata": {"namespace": NAMESPACE, "uid": entry("open")["uid"]}, "status": {"state": "Ready"},
    });
    json_patch::merge(&mut open, &stored);
    let mut report = document(REPORT);
    report["undelivered"] = json!(0);

    let expect = json!({"result": report, "requests": [{"body": {"runtime": "unsent", "type": "stopped"}}]});
    let case = json!({
        "name": "the report is the release's", "time": last_sweep(), "state": entries(LEDGER), "objects": [open],
        "http": [{"url": format!("{}/*", sink.url)}],
        "steps": [{"advance": "1h", "event": "manual", "body": period(), "expect": expect}],
    });
    project.write("scripts/billing.test.yaml", &json!({"cases": [case]}).to_string());
    project.cli(&["test"]).success().says("1 passed");
}
