//! Shows that the suite can fail. The binary is as shipped: its scripts, its wires and its store are tampered with.

use std::time::Duration;

use fastrand::Rng;
use serde_json::{Value, json};

use super::fault::{await_successor, fail_outside};
use super::stage::Stage;
use super::suite::Suite;
use super::wire::is_about_the_lease;
use crate::support::{Mishap, eventually, private_control_plane};

/// Nothing will mend these complaints, so there is no use in waiting long.
const PATIENCE: Duration = Duration::from_secs(5);

/// A script, a part of it, and what takes its place.
const EDITS: [(&str, &str, &str); 8] = [
    ("stamp", "item.metadata.annotations?.seen != item.data.n", r#"event.type == "added""#),
    ("hold", r#"event.type == "finalize""#, r#"event.type == "unmatched""#),
    ("billing", "let ready = ", "let ready = true || "),
    ("billing", "reply.status !in 200..300", "reply.status == 404"),
    ("cleanup", r#"shoot.label("owner.do-not-delete")"#, r#"shoot.label("do-not-delete")"#),
    ("cleanup", "let live = instances.filter(", "let live = instances.extract(1).filter("),
    ("migrate", "for object in kube(global::NEW).scan()", "for object in []"),
    ("clusterset", "if !excess.is_empty()", "if excess.len() > 1"),
];

const COMPLAINTS: [&str; 12] = [
    "has not converged",
    "had no finalize run",
    "is billed, but was never Ready",
    "the sink and the ledger differ",
    "cleanup removed a Protected",
    "cleanup removed a Known",
    "the migration lost the Secret",
    "the quota of 6 was passed",
    "was missed",
    "of anchor ran again",
    "too long after its last renewal",
    "when the other had taken over",
];

#[test]
fn each_check_complains_when_its_guarantee_is_broken() {
    let Some(plane) = private_control_plane() else { return };
    let mut suite = Suite::new(plane, Rng::with_seed(1));
    for (script, part, replacement) in EDITS {
        let path = format!("scripts/{script}.rhai");
        let source = suite.stage.project.read(&path);
        assert!(source.contains(part), "{path} no longer has `{part}`: sabotage it in another way");
        suite.stage.project.write(&path, &source.replace(part, replacement));
    }
    suite.start();

    let mut complaints = suite.round(PATIENCE, |stage, _| {
        rewind_stored_slots(stage);
        forge_renewals(stage);
    });
    // Chance decides which objects meet a sabotaged script, so it may take more than one round.
    let unheard = |complaints: &[String]| -> Vec<_> {
        COMPLAINTS.into_iter().filter(|part| !complaints.iter().any(|complaint| complaint.contains(part))).collect()
    };
    for round in 0..6 {
        if round == 0 || !unheard(&complaints).is_empty() {
            complaints.extend(suite.round(PATIENCE, |stage, _| {
                swallow_deletes(stage);
                fail_outside(stage);
            }));
        }
    }
    assert_eq!(unheard(&complaints), [""; 0], "no check made these complaints, among {complaints:#?}");
    for part in COMPLAINTS {
        println!("{}", complaints.iter().find(|complaint| complaint.contains(part)).unwrap());
    }
}

/// As a restore of an old backup would.
fn rewind_stored_slots(stage: &Stage) {
    let (maps, name) = (stage.plane.api("configmaps", &stage.project.namespace), "kubechore-slots-anchor");
    let data = maps.get(name).unwrap()["data"].take();
    let (field, entry) = data.as_object().unwrap().iter().find(|(field, _)| *field != "format").unwrap();
    let mut entry: Value = serde_json::from_str(entry.as_str().unwrap()).unwrap();
    entry["value"]["finished"] = json!(jiff::Timestamp::now() - jiff::SignedDuration::from_hours(1));
    maps.patch(name, json!({"data": {field: entry.to_string()}}));
}

/// The leader believes that it keeps renewing, and writes on after the other has taken over.
fn forge_renewals(stage: &Stage) {
    let leader = stage.await_leader().replica;
    stage.wires[leader].disturb(|request| {
        is_about_the_lease(request).then_some(if request.method == "GET" {
            Mishap::Status(404)
        } else {
            Mishap::Pretend
        })
    });
    await_successor(stage, leader);
    let posts = || stage.journal().notes("posted").iter().filter(|note| note.term.replica == leader).count();
    let before = posts();
    eventually("the old leader to write on", || posts() > before + 2);
    stage.wires[leader].heal();
}

/// Turns each delete that a watch reports into a bookmark, from now on.
fn swallow_deletes(stage: &Stage) {
    for wire in &stage.wires {
        wire.disturb(|request| {
            let is_of_items = request.is_watch() && request.param("labelSelector").is_some_and(|it| it == "item");
            is_of_items.then_some(Mishap::Rewrite(r#""type":"DELETED""#, r#""type":"BOOKMARK""#))
        });
        wire.proxy.cut();
    }
}
