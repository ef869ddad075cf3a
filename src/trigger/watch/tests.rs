//! The rules of merging and deciding, as tables. Events and steps are written as words.

use std::sync::Arc;

use serde_json::{Map, json};

use super::decide::{self, Outcome, Step};
use super::merge::{Facts, Merged, merge};
use super::pending::{Delay, Entry, Pending, Reason, Rules};
use crate::backend::provenance::{Claim, Origin};
use crate::chore::EventType;
use crate::config::chore_file;
use crate::kubernetes::Object;
use crate::run::event::Observed;

mod model;

/// `options` are further keys of a watch trigger of the chore `job`.
fn rules(options: &str) -> Rules {
    let text = format!("triggers: [{{watch: configmaps, {options}}}]");
    let spec = chore_file::parse("job", "job.yaml", &text, &Map::new(), &Default::default()).unwrap();
    Rules::new(&spec.name, spec.watches().next().unwrap().clone())
}

/// `traits` may have the words `held`, `deleting` and `reborn`, which gives it another UID.
fn object(version: u32, traits: &str) -> Arc<Object> {
    let metadata = json!({
        "name": "a",
        "uid": if traits.contains("reborn") { "second" } else { "first" },
        "resourceVersion": version.to_string(),
        "finalizers": traits.contains("held").then_some(["kubechore.dev/job"]),
        "deletionTimestamp": traits.contains("deleting").then_some("2026-01-01T00:00:00Z"),
    });
    Arc::new(Object::parse(json!({"metadata": metadata}).to_string().into()).unwrap())
}

/// Reads such as `modified 2 own held`. `again` means that the version before was deleting too, and `chain` that it
/// ends a long chain of writes.
fn event(rules: &Rules, words: &str) -> (Entry, Option<Origin>) {
    let version: u32 = words.split(' ').nth(1).unwrap().parse().unwrap();
    let (now, has) = (object(version, words), |word| words.split(' ').any(|one| one == word));
    let old = object(version - 1, if has("again") { words } else { "" });
    let pending = match words.split(' ').next().unwrap() {
        "added" => rules.change(Reason::Added { initial: false }, &now),
        "modified" => rules.change(Reason::Modified { old }, &now),
        "resync" => rules.change(Reason::Resync, &now),
        "gone" => Pending::Gone { object: now },
        "release" => Pending::Release { after: EventType::Finalize, object: now },
        other => panic!("{other}"),
    };
    let origin =
        |chore: &str, depth, claim| Some(Origin { depth, trail: vec![chore.parse().unwrap()], claim, descent: None });
    let origin = match () {
        () if has("own") => origin("job", 1, Claim::Certain),
        () if has("maybe-own") => origin("job", 1, Claim::Possible),
        () if has("daemon") => origin("job", 1, Claim::ByDaemon),
        () if has("chain") => origin("other", decide::LONGEST_CHAIN, Claim::Certain),
        () => None,
    };
    let entry = Entry { failures: has("failed").into(), ..Entry::new(pending, Observed::now(has("relisted"))) };
    (entry, origin)
}

fn describe(entry: &Entry) -> String {
    let variant = format!("{:?}", entry.pending).split(' ').next().unwrap().to_owned();
    let reason = match entry.pending.reason() {
        Some(Reason::Modified { old }) => format!(" modified from {}", old.resource_version),
        Some(reason) => format!(" {}", reason.event().as_str()),
        None => String::new(),
    };
    format!(
        "{variant}{reason} at {}{}",
        entry.pending.newest().1,
        if entry.observed.relisted { " relisted" } else { "" }
    )
}

#[track_caller]
fn merges(has_room: bool, table: &[(&str, &str, &str, &str)]) {
    for (options, older, newer, expected) in table {
        let rules = rules(options);
        let ((mut entry, older_origin), (later, newer_origin)) = (event(&rules, older), event(&rules, newer));
        let facts = Facts { older_origin: older_origin.as_ref(), newer_origin: newer_origin.as_ref(), has_room };
        let actual = match merge(&rules, &mut entry, later, &facts) {
            Merged::After(later) => format!("{}, then {}", describe(&entry), describe(&later)),
            merged => format!("{}, {merged:?}", describe(&entry)),
        };
        assert_eq!(actual, *expected, "{{{options}}}: {older} + {newer}");
    }
}

#[test]
#[rustfmt::skip]
fn changes_of_one_object_become_one_run_for_the_first_reason() {
    merges(true, &[
        ("", "added 1", "modified 2", "Owed added at 2, Urgent"),
        ("", "modified 2", "modified 3", "Owed modified from 1 at 3, Urgent"),
        ("", "modified 2", "modified 3 own", "Owed modified from 1 at 3, Quiet"),
        ("", "modified 2 own", "modified 3", "Changed modified from 2 at 3, Urgent"),
        ("", "modified 2", "resync 2", "Owed modified from 1 at 2, Quiet"),
        ("", "resync 1", "modified 2", "Owed modified from 1 at 2, Urgent"),
        ("", "resync 1", "modified 2 own", "Owed resync at 2, Quiet"),
        ("", "modified 2 relisted", "modified 3", "Owed modified from 1 at 3 relisted, Urgent"),
        ("events: [added]", "added 1 failed", "modified 2", "Owed added at 2, Quiet"),
        ("events: [modified]", "added 1", "modified 2", "Changed modified from 1 at 2, Urgent"),
        ("ownWrites: true", "added 1 failed", "modified 2 own", "Owed added at 2, Quiet"),
        ("ownWrites: true", "added 1 failed", "modified 2", "Owed added at 2, Urgent"),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_delete_is_never_merged_away_and_takes_no_owed_run_from_a_trigger_that_ignores_it() {
    merges(true, &[
        ("", "added 1", "gone 2", "Gone at 2, Urgent"),
        ("", "gone 2", "added 3 reborn", "Gone at 2, then Changed added at 3"),
        ("", "gone 2", "added 3", "Gone at 2, then Changed added at 3"),
        ("events: [added]", "added 1", "gone 2", "Vanished added at 2, Quiet"),
        ("events: [added], finalizer: true", "added 1 held", "gone 2 held", "Vanished added at 2, then Gone at 2"),
        ("events: [added]", "modified 2", "gone 3", "Gone at 3, Quiet"),
        ("events: [], resync: 1h", "resync 1", "gone 2", "Gone at 2, Quiet"),
        ("coalesce: false", "added 1", "gone 2", "Snapshot added at 1, then Gone at 2"),
        ("coalesce: false, events: [added]", "added 1", "gone 2", "Vanished added at 1, Quiet"),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_finalize_run_is_neither_lost_nor_repeated_nor_undone() {
    let (only, selective) = ("finalizer: true, events: []", "finalizer: true, labelSelector: a=b");
    merges(true, &[
        (only, "modified 2 held deleting", "modified 3 held deleting again own", "Owed finalize at 3, Quiet"),
        (only, "modified 2 held deleting", "modified 3 deleting again", "Changed modified from 2 at 3, Quiet"),
        (only, "release 2 held deleting", "modified 3 held deleting again", "Release at 2, Urgent"),
        ("finalizer: true, events: [modified]", "modified 2 held deleting", "gone 3 deleting", "Gone at 3, Urgent"),
        (selective, "modified 2 held deleting failed", "gone 3 held deleting", "Snapshot finalize at 3, then Gone at 3"),
        (selective, "release 2 held deleting", "gone 3 held deleting", "Gone at 3, Urgent"),
    ]);
}

#[test]
#[rustfmt::skip]
fn without_coalescing_each_change_waits_its_turn_until_the_room_is_used_up() {
    let each = "coalesce: false";
    merges(true, &[
        (each, "added 1", "modified 2", "Snapshot added at 1, then Snapshot modified from 1 at 2"),
        (each, "modified 2", "resync 2", "Snapshot modified from 1 at 2, then Snapshot resync at 2"),
        (each, "resync 1", "resync 1", "Snapshot resync at 1, Quiet"),
        (each, "modified 2 own", "modified 3", "Snapshot modified from 2 at 3, Urgent"),
    ]);
    merges(false, &[
        (each, "modified 2", "modified 3", "Snapshot modified from 1 at 3 relisted, Lossy"),
        (each, "modified 2", "gone 3 relisted", "Gone at 3 relisted, Lossy"),
        (each, "modified 2", "resync 2", "Snapshot modified from 1 at 2, Quiet"),
        (each, "modified 2", "modified 3 own", "Snapshot modified from 1 at 2, then Snapshot modified from 2 at 3"),
        ("", "modified 2", "gone 3 relisted", "Gone at 3 relisted, Urgent"),
        ("events: [added]", "added 1", "gone 2 relisted", "Gone at 2 relisted, Lossy"),
    ]);
}

fn words(step: Step) -> String {
    match step {
        Step::Done => "done".into(),
        Step::Delay(delay) => format!("{delay:?}"),
        Step::Confirm(_) => "confirm".into(),
        Step::AddFinalizer { then_run, .. } => format!("add, then {}", then_run.map_or("done", EventType::as_str)),
        Step::Run { event, object } => format!("{} {}", event.as_str(), object.resource_version),
        Step::Release { after, .. } => format!("release after {}", after.as_str()),
    }
}

#[test]
#[rustfmt::skip]
fn the_first_step_follows_from_the_trigger_the_entry_and_who_wrote_it() {
    for (options, pending, expected) in [
        ("", "added 1", "added 1"),
        ("", "added 1 own", "done"),
        ("", "modified 2 own", "done"),
        ("", "modified 2 maybe-own", "modified 2"),
        ("", "modified 2 own relisted", "modified 2"),
        ("", "modified 2 chain", "Slowed"),
        ("", "gone 2", "deleted 2"),
        ("ownWrites: true", "modified 2 own", "modified 2"),
        ("ownWrites: true", "modified 2 daemon", "done"),
        ("events: []", "resync 1", "resync 1"),
        ("events: [deleted]", "added 1", "done"),
        ("events: [unmatched]", "gone 2", "done"),
        ("labelSelector: a=b", "gone 2", "confirm"),
        ("finalizer: true", "added 1", "add, then added"),
        ("finalizer: true", "added 1 held", "added 1"),
        ("finalizer: true", "added 1 deleting", "added 1"),
        ("finalizer: true", "modified 2 held deleting", "confirm"),
        ("finalizer: true", "modified 2 held deleting own", "confirm"),
        ("finalizer: true", "modified 3 held deleting again own", "done"),
        ("finalizer: true", "release 3 held deleting", "release after finalize"),
        ("finalizer: true, events: []", "added 1", "add, then done"),
    ] {
        let rules = rules(options);
        let (entry, origin) = event(&rules, pending);
        let present = object(entry.pending.newest().1.parse().unwrap(), pending);
        let step = decide::first_step(&rules, &entry, Some(present), origin.as_ref());
        assert_eq!(words(step), expected, "{{{options}}}: {pending}");
    }
}

#[test]
fn an_entry_that_is_behind_the_cache_waits_once_and_then_takes_what_is_there() {
    let step = |options, present, delay| {
        let rules = rules(options);
        words(decide::first_step(&rules, &Entry { delay, ..event(&rules, "added 1").0 }, present, None))
    };
    for (present, at_last) in [(Some(object(2, "")), "added 2"), (Some(object(2, "reborn")), "done"), (None, "done")] {
        assert_eq!(step("", present.clone(), None), "CatchingUp");
        assert_eq!(step("", present.clone(), Some(Delay::CatchingUp)), at_last);
        assert_eq!(step("coalesce: false", present, None), "added 1");
    }
}

#[test]
fn the_server_tells_a_delete_from_a_relabelling_and_a_held_object_from_a_released_one() {
    for (options, pending, on_server, expected) in [
        ("", "gone 2", None, "deleted 2"),
        ("", "gone 2", Some(""), "unmatched 3"),
        ("events: [deleted]", "gone 2", Some(""), "done"),
        ("finalizer: true, events: []", "gone 2", Some("held"), "release after unmatched"),
        ("finalizer: true", "modified 2 held deleting", Some("held deleting"), "finalize 3"),
        ("finalizer: true", "modified 2 held deleting", Some("deleting"), "done"),
        ("finalizer: true", "modified 2 held deleting", None, "done"),
    ] {
        let rules = rules(options);
        let on_server = on_server.map(|traits| object(3, traits));
        let step = decide::after_confirming(&rules, &event(&rules, pending).0, object(2, pending), on_server);
        assert_eq!(words(step), expected, "{{{options}}}: {pending}");
    }
}

#[test]
fn only_a_finalize_run_that_is_done_or_leaving_the_selector_releases_an_object() {
    let (rules, held) = (rules("finalizer: true"), object(1, "held"));
    let outcomes = [Outcome::Done, Outcome::Requeue(Default::default()), Outcome::Failed];
    let released = |event| outcomes.map(|outcome| decide::releases(&rules, event, &held, outcome));
    assert_eq!(released(EventType::Finalize), [true, false, false]);
    assert_eq!(released(EventType::Unmatched), [true; 3]);
    assert_eq!(released(EventType::Modified), [false; 3]);
}

#[test]
fn an_entry_is_given_up_only_if_it_blocks_others_or_its_object_is_gone() {
    let rules = rules("finalizer: true");
    for (pending, others_wait, expected) in [
        ("added 1", false, None),
        ("added 1", true, Some(10)),
        ("gone 1", false, Some(30)),
        ("modified 2 held deleting", true, None),
        ("release 2 held deleting", true, None),
    ] {
        let gives_up =
            |failures| decide::gives_up(&rules, &Entry { failures, ..event(&rules, pending).0 }, others_wait);
        assert_eq!((1..1000).find(|failures| gives_up(*failures)), expected, "{pending}");
    }
}
