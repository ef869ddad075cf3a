//! What `state::reserve` shows its closure. Races between real reviews are in the clusterset tests.

use serde_json::{Value, json};

use super::World;
use crate::fault::ErrorKind;

const SHOW_OTHERS: &str = r#"
    let seen = ();
    state::reserve("key", #{ amounts: #{ cpu: 1 }, measure: |stored| #{ cpu: 2, memory: 1 } }, |others| seen = others);
    seen"#;

fn others_beside(reservation: Value) -> Value {
    let mut world = World::reviewing();
    let settings = world.config_map("settings").unwrap()["metadata"].take();
    let mut whole =
        json!({"name": "settings", "uid": settings["uid"], "usage": {"cpu": "5"}, "expires": "2030-01-01T00:00:00Z"});
    json_patch::merge(&mut whole, &reservation);
    if whole["basedOn"] == "the stored version" {
        whole["basedOn"] = settings["resourceVersion"].clone();
    }
    world.spec.params.insert("reservation".into(), whole);
    world.value(&format!(r#"state::set("key", [params.reservation]); {SHOW_OTHERS}"#))
}

#[test]
fn a_reservation_counts_for_as_long_as_its_write_may_still_be_stored() {
    let cases = [
        (json!({}), "2"),
        (json!({"uid": "a create of the same name"}), "5"),
        (json!({"basedOn": "the stored version"}), "5"),
        (json!({"basedOn": "the stored version", "usage": {"cpu": "1"}}), "2"),
        (json!({"basedOn": "the stored version", "expires": "2026-03-02T09:30:00Z"}), "2"),
        (json!({"basedOn": "an earlier version"}), "2"),
        (json!({"name": "a"}), "2"),
        (json!({"name": "gone", "basedOn": "1"}), "2"),
    ];
    for (reservation, cpu) in cases {
        assert_eq!(others_beside(reservation.clone()), json!({"settings": {"cpu": cpu}}), "{reservation}");
    }
    assert_eq!(others_beside(json!({"name": "new"})), json!({"settings": {"cpu": "2"}, "new": {"cpu": "5"}}));
}

#[test]
fn a_review_that_is_denied_or_fails_reserves_nothing() {
    for judge in [r#"deny("no")"#, r#"throw "no""#, "false", r#"state::set("other", 1)"#] {
        let world = World::reviewing();
        let outcome = world.run(&format!(r#"state::reserve("key", #{{}}, |others| {judge})"#));
        assert!(outcome.is_err() || outcome.unwrap().denial.is_some(), "{judge}");
        assert_eq!(world.value("state::entries()"), json!({}), "{judge}");
    }
}

#[test]
fn a_wrong_claim_key_or_event_is_refused_with_its_fix() {
    let reserve = |claim: &str| format!(r#"state::reserve("key", {claim}, |others| ())"#);
    let cases = [
        (World::new(), reserve("#{}"), "is for the `validate` review"),
        (World::reviewing(), reserve("#{amounts: #{cpu: 1}}"), "needs `measure`"),
        (World::reviewing(), reserve("#{measure: |stored| 1}"), "must return a map"),
        (World::reviewing(), reserve(r#"#{ttl: "-1s"}"#), "can't be negative"),
        (World::reviewing(), format!(r#"state::set("key", 1); {}"#, reserve("#{}")), "a key of their own"),
    ];
    for (world, script, fix) in cases {
        let error = world.error(&script);
        assert!(error.kind == ErrorKind::Invalid && error.message.contains(fix), "{script}: {error}");
    }
}
