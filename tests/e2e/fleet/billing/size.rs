//! A ledger that is too large to hold as maps. The benchmark `ledger` has the full size, under the shipped limits.

use serde_json::{Map, Value, json};

use super::Fleet;
use crate::fleet::{fails, fleet_plane, items, succeeds};
use crate::support::{Proxy, Request};

const ENTRIES: usize = 6000;
const SHARDS: usize = 256;

fn import(fleet: &Fleet, entries: impl Iterator<Item = (String, Value)>) {
    let key = |uid| format!("runtime/{}/{uid}", fleet.project.namespace);
    let entries: Map<String, Value> = entries.map(|(uid, entry)| (key(uid), entry)).collect();
    fleet.project.write("ledger.json", &json!({"version": 1, "entries": entries}).to_string());
    fleet.project.cli(&["state", "import", "billing", "ledger.json"]).success();
}

/// Billed for the first hour of 2020, with its stop still unsent if `index` is below 300.
fn closed(index: usize) -> (String, Value) {
    let (uid, start, stop) = (format!("{index:036}"), "2020-01-01T00:00:00Z", "2020-01-01T01:00:00Z");
    let entry = json!({
        "version": 1, "uid": uid, "runtime": uid, "shoot": "c-1", "globalAccount": uid, "subaccount": "sub-1", "plan": "aws",
        "provisionedAt": start, "provisionedAtEstimated": false,
        "deletionRequestedAt": stop, "deletionRequestedAtEstimated": false,
        "events": [{"at": start, "estimated": false}, {"at": stop, "estimated": false}],
        "sent": if index < 300 { 1 } else { 2 },
    });
    (uid, entry)
}

#[test]
fn a_large_ledger_takes_little_memory_and_one_write_for_each_shard() {
    let Some(kube) = fleet_plane() else { return };
    let fleet = Fleet::on(kube);
    import(&fleet, (0..ENTRIES).map(closed));
    fleet.add_ready("open");
    let proxy = Proxy::start(kube);
    let is_write = |request: &Request| request.method != "GET" && request.path.contains("/kubechore-state-");
    let report = |retention: &str| {
        fleet.configure(json!({"retention": retention}));
        // The shipped limit is for 100,000 entries.
        let file = fleet.project.read("schedules/billing.yaml").replace("128Mi", "8Mi");
        fleet.project.write("schedules/billing.yaml", &file);
        let (before, body) =
            (proxy.count(is_write), r#"{"from": "2020-01-01T00:00:00Z", "to": "2020-02-01T00:00:00Z"}"#);
        let result = succeeds(&fleet.project.through(&proxy.kube), &["billing", "--body", body])["result"].take();
        (result, proxy.count(is_write) - before)
    };

    let (result, writes) = report("36500d");
    assert_eq!(result["clusterHours"], json!({"sub-1": ENTRIES as f64}));
    assert_eq!((items(&result["billable"]).len(), fleet.taken.lock().len()), (1, 301));
    assert!(writes <= SHARDS, "{writes}");
    assert_eq!(report("36500d").1, 1, "with nothing new, only the time of the sweep is written");

    let (_, writes) = report("90d");
    assert_eq!(fleet.ledger().len(), 1);
    assert!(writes <= SHARDS + 1, "{writes}");
}

#[test]
fn a_bad_entry_fails_the_run_and_stops_no_other() {
    let Some(kube) = fleet_plane() else { return };
    let fleet = Fleet::on(kube);
    let [newer, good] = ["newer", "good"].map(|name| fleet.add_ready(name));
    let (newer_entry, (odd, mut odd_entry)) = (json!({"version": 2, "uid": newer}), closed(999));
    odd_entry["deletionRequestedAt"] = "long ago".into();
    import(&fleet, [(newer.clone(), newer_entry.clone()), (odd.clone(), odd_entry), closed(1000)].into_iter());

    let record = fails(&fleet.project, &["billing"], "runtime/");

    assert_eq!(record["result"]["billable"][0]["runtime"], "good");
    assert_eq!(fleet.types(&good), ["started"]);
    let ledger = fleet.ledger();
    assert_eq!((ledger.len(), &ledger[&newer], ledger.contains_key(&odd)), (3, &newer_entry, true));
}

#[test]
fn a_backlog_that_one_run_may_not_send_is_sent_by_several() {
    let Some(kube) = fleet_plane() else { return };
    let fleet = Fleet::on(kube);
    import(&fleet, (0..3).map(closed));
    let file = fleet.project.read("schedules/billing.yaml").replace("25000", "2");
    fleet.project.write("schedules/billing.yaml", &file);

    fails(&fleet.project, &["billing"], "limits.writes");

    assert_eq!((&fleet.report()["undelivered"], fleet.taken.lock().len()), (&json!(0), 3));
}
