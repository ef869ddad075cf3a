//! Stored work that outlasts a run: records that follow a list, outboxes, and turns.

use std::time::Duration;

use serde_json::{Value, json};

use super::World;
use crate::clock::Clock;
use crate::fault::ErrorKind;

/// Stores that many outboxes, each with two waiting events.
fn with_outboxes(count: usize) -> World {
    let world = World::new();
    world.value(&format!(r#"for n in 0..{count} {{ state::set(`box/${{n}}`, #{{ n: n, events: ["a", "b"] }}); }}"#));
    world
}

fn events_sent(world: &World) -> Value {
    world.value(r#"state::entries("box/").values().reduce(|sum, box| sum + (box.sent ?? 0), 0)"#)
}

#[test]
fn a_key_whose_closure_throws_stays_as_it_is_and_holds_up_no_other() {
    let script = r#"
        state::set_all(#{ "a/bad": 1, "a/gone": 1, "a/good": 1, "b/other": 1 });
        let items = #{ "a/bad": "no", "a/good": 2, "a/new": 3, "a/new-and-bad": "no" };
        let failed = state::reconcile("a/", items, |old, item| if item == "no" { throw item; } else { item });
        [failed.map(|it| [it.item, it.kind, it.isNew]), state::entries()]"#;
    let (result, failure) = World::new().outcome(script);
    assert_eq!(result[0], json!([["a/bad", "Script", false], ["a/new-and-bad", "Script", true]]));
    assert_eq!(result[1], json!({"a/bad": 1, "a/good": 2, "a/new": 3, "b/other": 1}));
    assert_eq!(failure.unwrap().message, "a/bad: no; a/new-and-bad: no");
}

#[test]
fn a_reconcile_writes_nothing_outside_its_prefix_or_from_its_closure() {
    let world = World::new();
    assert!(world.error(r#"state::reconcile("a/", #{ b: 1 }, |old, item| item)"#).message.contains("must start with"));
    let writing = r#"state::set("a", 1); state::reconcile("a", #{}, |old, item| state::set("b", 1))[0].kind"#;
    assert_eq!(world.outcome(writing).0, "Denied");
    assert!(world.error(r#"state::reconcile("a", #{}, |old| ())"#).message.contains("takes two arguments"));
    assert_eq!(
        world.error(r#"fn f() { f() } state::reconcile("a", #{}, |old, item| f())"#).kind,
        ErrorKind::LimitExceeded
    );
    assert_eq!(world.value("state::entries()"), json!({"a": 1}));
}

#[test]
fn an_event_waits_for_the_one_before_it_and_a_delivered_one_is_not_sent_again() {
    let world = with_outboxes(1);
    let deliver = |refused: &str| {
        let send = format!(r#"|box, index| {{ seen.push(index); require(index !in {refused}, "no"); }}"#);
        world.outcome(&format!(r#"let seen = []; [state::deliver("box/0", {send}).sent, seen]"#))
    };
    assert_eq!(world.value(r#"state::deliver("box/0", |box, index| false).sent"#), json!(null));
    assert_eq!(deliver("[0]"), (json!([null, [0]]), None));
    assert_eq!(deliver("[1]"), (json!([1, [0, 1]]), None));
    assert_eq!(deliver("[]"), (json!([2, [1]]), None));
    assert_eq!(deliver("[]"), (json!([2, []]), None));
}

#[test]
fn progress_overwrites_nothing_that_was_stored_meanwhile() {
    for (meanwhile, after) in [
        (r#"#{ events: ["a", "b", "c"], more: 1 }"#, json!({"events": ["a", "b", "c"], "more": 1, "sent": 2})),
        (r#"#{ events: ["a", "b", "c"], sent: 3 }"#, json!({"events": ["a", "b", "c"], "sent": 3})),
        (r#"#{ events: ["c", "d"] }"#, json!({"events": ["c", "d"]})),
        ("()", json!(null)),
    ] {
        let script =
            format!(r#"state::deliver("box/0", |box, index| state::set("box/0", {meanwhile})); state::get("box/0")"#);
        assert_eq!(with_outboxes(1).value(&script), after);
    }
}

#[test]
fn a_backlog_stops_at_its_bound_or_at_a_receiver_that_is_down() {
    let world = with_outboxes(8);
    let down = r#"let calls = 0; [state::deliver_all("box/", |box, index| { calls += 1; throw "no"; }), calls]"#;
    assert_eq!(world.outcome(down), (json!([{"waiting": 16, "isDown": true}, 5]), None));
    let bounded = r#"state::deliver_all("box/", |box, index| (), #{ atMost: 3 })"#;
    assert_eq!((world.value(bounded), events_sent(&world)), (json!({"waiting": 10, "isDown": false}), json!(6)));
}

#[test]
fn only_the_keys_of_an_array_are_sent_or_counted() {
    let world = with_outboxes(3);
    let script =
        r#"state::set("box/bad", 7); state::deliver_all(["box/1", "absent"], |box, index| require(index == 0, "no"))"#;
    assert_eq!(world.outcome(script), (json!({"waiting": 1, "isDown": false}), None));
    assert_eq!(world.value(r#"[0, 1, 2].map(|n| state::get(`box/${n}`).sent)"#), json!([null, 1, null]));
}

#[test]
fn keys_that_always_fail_block_no_other_though_every_run_begins_at_the_same_key() {
    for good in 0..6 {
        let mut world = with_outboxes(6);
        let script = format!(r#"state::deliver_all("box/", |box, index| require(box.n == {good}, "no"))"#);
        for minute in 0..10 {
            world.backend.clock = Clock::fixed(jiff::Timestamp::from_second(1_800_000_000 + 60 * minute).unwrap());
            world.value(&script);
        }
        assert_eq!(events_sent(&world), 2, "{good}");
    }
}

#[test]
fn an_outbox_that_is_longer_than_a_run_allows_is_sent_by_several() {
    let mut world = World::new();
    world.value(r#"state::set("box/0", #{ events: [1, 2, 3, 4, 5, 6] })"#);
    world.spec.limits.writes = 5;
    let script = r#"state::deliver("box/0", |box, index| http::post("https://example.com/a")).sent"#;
    assert_eq!(world.error(script).kind, ErrorKind::LimitExceeded);
    assert_eq!((events_sent(&world), world.value(script)), (json!(4), json!(6)));
}

#[test]
fn a_backlog_leaves_the_run_time_to_end() {
    let mut world = World::new();
    world.value("let all = #{}; for n in 0..2000 { all[`box/${n}`] = #{ events: [1] }; } state::set_all(all)");
    world.spec.limits.timeout = Duration::from_secs(8);
    let slow = r#"state::deliver_all("box/", |box, index| { for n in 0..200000 { } }).waiting"#;
    let (waiting, sent) = (world.value(slow).as_i64().unwrap(), events_sent(&world));
    assert!(waiting > 0 && sent == 2000 - waiting, "{waiting} {sent}");
}

#[test]
fn a_value_that_is_no_outbox_fails_the_run_and_holds_up_no_other() {
    for bad in ["7", "[[1], 0]", "#{ events: 1 }", "#{ events: [1], sent: 2 }", "#{ events: [1], sent: -1 }"] {
        let world = with_outboxes(1);
        let script = format!(r#"state::set("box/bad", {bad}); state::deliver_all("box/", |box, index| ()).waiting"#);
        let (waiting, failure) = world.outcome(&script);
        assert!(waiting == 0 && failure.unwrap().message.contains("`box/bad` is no outbox"), "{bad}");
        assert_eq!(world.value(r#"state::get("box/0").sent"#), 2);
        assert_eq!(world.error(r#"state::deliver("box/bad", |box, index| ())"#).kind, ErrorKind::Invalid);
    }
}

#[test]
fn turns_go_round_even_if_the_item_that_was_next_is_gone() {
    let world = World::new();
    let served = |names: &str| {
        world.value(&format!(r#""{names}".split().filter(|it| state::take_turn("turn", it, 2)).join("")"#))
    };
    assert_eq!(["a b c d e"; 4].map(served), ["ab", "cd", "e", "ab"]);
    assert_eq!(served("a b d e f"), "de");
    assert_eq!(served("f g"), "fg");
    assert_eq!(world.value("state::entries()"), json!({}));
}

#[test]
fn turns_take_no_key_that_holds_something_else() {
    let world = World::new();
    for value in ["7", r#"#{ version: 2, next: "a", place: 1 }"#] {
        let script = format!(r#"state::set("turn", {value}); state::take_turn("turn", "a", 1)"#);
        assert!(world.error(&script).message.contains("a key of its own"));
        assert_eq!(world.value(&format!(r#"state::get("turn") == {value}"#)), true);
    }
}
