//! Shows that the suite can fail, by breaking one guarantee at a time.
//!
//! The binary is as shipped: its scripts, its wires and its store are tampered with.

use std::time::Duration;

use fastrand::Rng;
use serde_json::{Value, json};

use super::fault::{Fault, await_successor, fail_outside};
use super::stage::Stage;
use super::suite::Suite;
use super::wire::is_about_the_lease;
use super::workload::Subject;
use crate::support::{Mishap, PATIENCE, eventually, eventually_eq, private_control_plane};

/// Nothing will mend these complaints, so there is no use in waiting long.
const SHORT_PATIENCE: Duration = Duration::from_secs(3);
/// Billing mends a failed delivery in its next sweep, and that must not pass for the sabotage.
const THREE_SWEEPS: Duration = Duration::from_secs(9);
/// Chance decides which objects meet the sabotage, so it may take more than one round.
const MOST_ROUNDS: usize = 15;

#[test]
fn an_object_that_does_not_converge_is_noticed() {
    let only_once = edit("stamp", "item.metadata.annotations?.seen != item.data.n", r#"event.type == "added""#);
    notices(Subject::Items, &["has not converged"], only_once);
}

#[test]
fn a_missed_delete_is_noticed() {
    notices(Subject::Items, &["was missed"], swallow_deletes);
}

#[test]
fn a_skipped_finalize_run_is_noticed() {
    let never = edit("hold", r#"event.type == "finalize""#, r#"event.type == "unmatched""#);
    notices(Subject::Items, &["had no finalize run"], never);
}

#[test]
fn a_finished_slot_that_runs_again_is_noticed() {
    notices(Subject::Slots, &["of anchor ran again"], |stage| {
        rewind_stored_slots(stage);
        Fault::TerminateTheLeader.strike(stage, &mut Rng::with_seed(1), false);
    });
}

#[test]
fn a_write_by_a_deposed_leader_is_noticed() {
    notices(Subject::Fence, &["too long after its last renewal", "when the other had taken over"], forge_renewals);
}

#[test]
fn a_bill_for_a_runtime_that_was_never_ready_is_noticed() {
    let always_ready = edit("billing.ledger", "ready: ", "ready: true || ");
    notices(Subject::Billing, &["is billed, but was never Ready"], always_ready);
}

#[test]
fn a_brief_ready_spell_with_no_bill_is_noticed() {
    let sweeps_only = edit("billing", "return on_watch_event();", "return;");
    notices(Subject::Billing, &["was Ready for a while, and has no bill"], sweeps_only);
}

#[test]
fn an_event_that_the_sink_never_got_is_noticed() {
    notices(Subject::Billing, &["the sink and the ledger differ"], |stage| {
        edit("billing.sink", "expect: 200..300", "expect: 200..600")(stage);
        fail_outside(stage, &[&stage.outside.sink_failures]);
    });
}

#[test]
fn the_delete_of_a_protected_shoot_is_noticed() {
    let other_label = edit("cleanup", r#"shoot.label("owner.do-not-delete")"#, r#"shoot.label("do-not-delete")"#);
    notices(Subject::Cleanup, &["cleanup removed a Protected"], other_label);
}

#[test]
fn the_delete_of_a_shoot_that_keb_knows_is_noticed() {
    let skips_one = edit("cleanup", "let live = instances.filter(", "let live = instances.extract(1).filter(");
    notices(Subject::Cleanup, &["cleanup removed a Known"], skips_one);
}

#[test]
fn a_secret_that_the_migration_lost_is_noticed() {
    let all_orphans = edit("migrate.leftovers", "kube(global::NEW).scan()", "[]");
    notices(Subject::Migration, &["the migration lost the Secret"], all_orphans);
}

#[test]
fn a_passed_quota_is_noticed() {
    let lenient = edit("clusterset", "if !excess.is_empty()", "if excess.len() > 1");
    notices(Subject::Quota, &["the quota of 6 was passed"], lenient);
}

#[test]
fn a_passed_budget_is_noticed() {
    notices(Subject::Budget, &["the budget was passed"], |stage| drop_key(stage, "greedy", "budget"));
}

#[test]
fn a_delete_that_is_not_in_the_journal_is_noticed() {
    notices(Subject::Budget, &["is not in the journal"], |stage| {
        for wire in &stage.wires {
            wire.disturb(|request| request.body.contains("kubechore-journal").then_some(Mishap::Pretend));
        }
    });
}

#[test]
fn a_write_outside_an_approved_plan_is_noticed() {
    notices(Subject::Approval, &["outside every approved plan"], |stage| drop_key(stage, "careful", "approval"));
}

/// A round with no sabotage must draw no complaint, and those with it must draw each of `expected`.
fn notices(subject: Subject, expected: &[&str], sabotage: impl Fn(&Stage)) {
    let Some(plane) = private_control_plane() else { return };
    let mut suite = Suite::new(plane, &[subject], Rng::with_seed(1));
    suite.start();
    assert_eq!(suite.round(PATIENCE, |_, _| {}), [""; 0], "there are complaints before the sabotage");

    let patience = if matches!(subject, Subject::Billing) { THREE_SWEEPS } else { SHORT_PATIENCE };
    let mut complaints = Vec::new();
    for _ in 0..MOST_ROUNDS {
        complaints.extend(suite.round(patience, |stage, _| sabotage(stage)));
        if expected.iter().all(|part| complaints.iter().any(|complaint| complaint.contains(part))) {
            return;
        }
    }
    panic!("no check complained with {expected:?}, among {complaints:#?}");
}

/// Replaces a part of a chore's script or library, and waits until both replicas have loaded that.
fn edit(script: &str, part: &str, replacement: &str) -> impl Fn(&Stage) {
    const MARK: &str = "// Sabotaged.\n";
    move |stage| {
        let (path, chore) = (format!("scripts/{script}.rhai"), script.split('.').next().unwrap());
        let source = stage.project.read(&path);
        if source.starts_with(MARK) {
            return;
        }
        assert!(source.contains(part), "{path} no longer has `{part}`: sabotage it in another way");
        let version = |replica| stage.daemon(replica).api.get(&format!("/v1/chores/{chore}")).ok()["version"].take();
        let before = version(0);
        stage.project.write(&path, &format!("{MARK}{}", source.replace(part, replacement)));
        eventually_eq("the replicas with the old script", 0, || (0..2).filter(|it| version(*it) == before).count());
    }
}

/// Takes a key out of a chore's file.
fn drop_key(stage: &Stage, chore: &str, key: &str) {
    let path = format!("schedules/{chore}.yaml");
    let mut file: Value = serde_json::from_str(&stage.project.read(&path)).unwrap();
    file.as_object_mut().unwrap().remove(key);
    stage.project.write(&path, &file.to_string());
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
