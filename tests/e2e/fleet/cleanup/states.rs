//! Each state that KEB reports, with each history of operations that leads to it.

use serde_json::{Value, json};

use super::{LIVE, Landscape, verdict};
use crate::fleet::keb::instance;
use crate::fleet::succeeds;

const AGAIN: &str = "deprovision: KEB has it marked for deletion (deprovisioning failed)";
const UNDER_WAY: &str = "deprovision: KEB has it marked for deletion (deprovisioning)";
const INCOMPLETE: &str = "deprovision: KEB has it marked for deletion (deprovisionincomplete)";
const DONE: &str = "delete: KEB has finished deprovisioning it";

/// Operations from oldest to newest, the `state` that KEB derives from them, and the verdict. Those that follow a
/// provisioning which succeeded leave it out. A verdict of `keep` alone names that state as its reason.
const HISTORIES: [(&str, &str, &str); 33] = [
    ("provisioning running", "provisioning", "keep"),
    ("provisioning pending", "succeeded", "keep"),
    ("provisioning succeeded", "succeeded", "keep"),
    ("provisioning failed", "failed", "keep"),
    ("update running", "updating", "keep"),
    ("update succeeded", "succeeded", "keep"),
    ("update failed", "error", "keep"),
    ("upgradingCluster running", "upgrading", "keep"),
    ("upgradingCluster succeeded", "succeeded", "keep"),
    ("upgradingCluster failed", "error", "keep"),
    ("suspension running", "deprovisioning", "keep: KEB knows it (being suspended)"),
    ("suspension succeeded", "suspended", "keep"),
    ("suspension failed", "failed", "keep"),
    ("suspension succeeded, unsuspension running", "provisioning", "keep"),
    ("suspension succeeded, unsuspension succeeded", "succeeded", "keep"),
    ("suspension succeeded, unsuspension failed", "failed", "keep"),
    ("deprovisioning running", "deprovisioning", UNDER_WAY),
    ("deprovisioning failed", "failed", AGAIN),
    ("deprovisioning incomplete", "deprovisionincomplete", INCOMPLETE),
    ("deprovisioning succeeded", "deprovisioned", DONE),
    ("deprovisioning novel", "succeeded", "keep"),
    ("provisioning failed, deprovisioning failed", "failed", AGAIN),
    ("update failed, deprovisioning failed", "failed", AGAIN),
    ("suspension succeeded, deprovisioning running", "suspended", UNDER_WAY),
    ("suspension succeeded, deprovisioning failed", "suspended", AGAIN),
    ("suspension succeeded, deprovisioning incomplete", "suspended", INCOMPLETE),
    ("suspension failed, deprovisioning succeeded", "failed", DONE),
    ("deprovisioning failed, suspension succeeded", "suspended", "keep"),
    ("deprovisioning failed, suspension running", "deprovisioning", "keep: KEB knows it (being suspended)"),
    ("deprovisioning succeeded, provisioning succeeded", "succeeded", "keep"),
    ("deprovisioning succeeded, provisioning failed", "failed", "keep"),
    ("suspension pending", "deprovisioning", "keep: KEB knows it (being suspended)"),
    ("deprovisioning succeeded, unsuspension succeeded", "succeeded", "keep"),
];

fn row(shoot: &str, history: &str, state: &str) -> Value {
    let mut row = instance(shoot, state);
    row["status"]["provisioning"] = json!({"state": "succeeded", "createdAt": "2026-01-01T00:00:00Z"});
    for (step, day) in history.split(", ").zip(2..) {
        let (kind, outcome) = step.split_once(' ').unwrap();
        let mut operation = json!({"state": outcome, "createdAt": format!("2026-01-0{day}T00:00:00.123456789Z")});
        match outcome {
            "running" => operation["state"] = "in progress".into(),
            "incomplete" => {
                operation["state"] = "succeeded".into();
                operation["executedButNotCompletedSteps"] = json!(["Remove_Runtime"]);
            }
            _ => {}
        }
        let is_single = ["provisioning", "deprovisioning"].contains(&kind);
        row["status"][kind] =
            if is_single { operation } else { json!({"data": [operation], "count": 1, "totalCount": 1}) };
    }
    row
}

#[test]
fn a_shoot_goes_only_if_a_deprovisioning_is_the_last_that_keb_was_asked_for() {
    let names: Vec<String> = (0..HISTORIES.len()).map(|index| format!("shoot-{index:02}")).collect();
    let rows = names.iter().zip(HISTORIES).map(|(name, (history, state, _))| row(name, history, state));
    let Some(land) = Landscape::new(rows.collect()) else { return };
    land.add_shoots(&names.iter().map(String::as_str).collect::<Vec<_>>());

    let record = succeeds(&land.project, LIVE);

    for (name, (history, state, expected)) in names.iter().zip(HISTORIES) {
        let expected = if expected == "keep" { format!("keep: KEB knows it ({state})") } else { expected.into() };
        assert_eq!(verdict(&record, name), expected, "{history}");
        let was_asked = land.keb.deprovisioned().contains(&format!("instance-of-{name}"));
        assert_eq!(was_asked, expected.starts_with("deprovision"), "{history}");
        assert_eq!(land.shoots.get(name).is_none(), expected == DONE, "{history}");
    }
}

#[test]
fn an_instance_that_cannot_be_read_keeps_its_shoot_and_stops_no_other() {
    let mut undated = row("undated", "suspension succeeded, deprovisioning failed", "suspended");
    undated["status"]["suspension"]["data"][0]["createdAt"] = "yesterday".into();
    let mut odd = instance("odd", "failed");
    odd["status"] = "gone".into();
    let Some(land) = Landscape::new(vec![undated, odd]) else { return };
    land.add_shoots(&["odd", "orphan", "undated"]);

    let record = succeeds(&land.project, LIVE);

    assert_eq!(verdict(&record, "undated"), "keep: KEB knows it (suspended)");
    assert_eq!(verdict(&record, "odd"), "keep: KEB knows it (unreadable state)");
    assert_eq!(land.shoots.names(), ["odd", "undated"]);
}
