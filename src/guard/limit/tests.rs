use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::*;
use crate::guard::fixtures::*;

const HOUR: Duration = Duration::from_secs(3600);

fn limit(writes: u64, deletes: u64) -> Limit {
    retry(writes, deletes, Deleted::new())
}

fn retry(writes: u64, deletes: u64, deleted: Deleted) -> Limit {
    Limit::new(Limits { writes, deletes, ..Limits::default() }, Deadline::after(HOUR, None), Fence::open(), deleted)
}

fn kinds<const N: usize>(mut limit: Limit, effects: [Effect; N]) -> [String; N] {
    effects.map(|mut effect| kind(limit.handle(&mut effect, &mut Next::replying(Reply::Done))))
}

#[test]
fn reads_and_state_are_free_and_each_kind_of_delete_counts_twice() {
    let free = [get("pods", "a"), http("GET", "https://a.example"), swap("key", json!(1))];
    assert_eq!(kinds(limit(0, 0), free), ["ok"; 3]);
    for removal in [delete("pods", "a"), http("DELETE", "https://a.example")] {
        assert_eq!(kinds(limit(9, 1), [removal.clone(), removal.clone()]), ["ok", "LimitExceeded"]);
        assert_eq!(kinds(limit(1, 9), [removal, patch("pods", "a", json!({}))]), ["ok", "LimitExceeded"]);
    }
}

#[test]
fn after_a_limit_only_notes_and_clean_up_pass() {
    let effects = [delete("pods", "a"), get("pods", "a"), log("bye"), Effect::State(StateCall::Unlock)];
    assert_eq!(kinds(limit(9, 0), effects), ["LimitExceeded", "LimitExceeded", "ok", "ok"]);
}

#[test]
fn only_a_conflict_that_is_tried_again_is_not_counted() {
    for (will_retry, second) in [(true, "Conflict"), (false, "LimitExceeded")] {
        let (mut limit, mut effect) = (limit(1, 0), patch("pods", "a", json!({})));
        let Effect::Write(write) = &mut effect else { unreachable!() };
        write.options.will_retry = will_retry;
        let mut next = Next::new(|_| Err(Fault::new(ErrorKind::Conflict, "")));
        assert_eq!([(); 2].map(|()| kind(limit.handle(&mut effect, &mut next))), ["Conflict", second]);
    }
}

#[test]
fn a_former_leader_may_read_but_change_nothing() {
    let limit = Limit { fence: Fence::until(Instant::now()), ..limit(9, 9) };
    let effects = [get("pods", "a"), delete("pods", "a"), swap("key", json!(1)), http("POST", "https://a.example")];
    assert_eq!(kinds(limit, effects), ["ok", "Unavailable", "Unavailable", "Unavailable"]);
}

#[test]
fn no_call_starts_after_the_deadline() {
    let limit = Limit { deadline: Deadline::after(HOUR, Some(Instant::now())), ..limit(9, 9) };
    assert_eq!(kinds(limit, [get("pods", "a")]), ["Timeout"]);
}

#[test]
fn attempts_share_their_deletes_but_may_repeat_each_other() {
    let mut first = limit(9, 3);
    for (name, reply) in [
        ("done", Ok(Reply::Deleted { unverified: false })),
        ("unsure", Err(Fault::unavailable("").may_have_applied())),
        ("refused", Err(Fault::new(ErrorKind::Forbidden, ""))),
    ] {
        let _ = first.handle(&mut delete("pods", name), &mut |_: &mut Effect| reply.clone());
    }
    let again = ["done", "unsure", "refused", "more"].map(|name| delete("pods", name));
    assert_eq!(kinds(retry(9, 3, first.deleted()), again), ["ok", "ok", "ok", "LimitExceeded"]);
}

#[test]
fn a_write_that_changes_nothing_is_free_and_is_sent_even_when_none_are_left() {
    let mut next = Next::new(|effect| {
        let (Effect::Write(write) | Effect::Try(write)) = effect else { unreachable!() };
        let Reply::Written(mut reply) = written(json!({"metadata": {"resourceVersion": "7"}})) else { unreachable!() };
        reply.changed = write.body.name() != "same";
        Ok(Reply::Written(reply))
    });
    let mut limit = limit(1, 0);
    let outcomes =
        ["same", "a", "same", "b"].map(|name| kind(limit.handle(&mut patch("pods", name, json!({})), &mut next)));
    assert_eq!(outcomes, ["ok", "ok", "ok", "LimitExceeded"]);
    let sent = next.seen.iter().filter_map(|effect| match effect {
        Effect::Write(write) => Some(json!([write.body.name(), write.body.value()])),
        _ => None,
    });
    let pinned = json!({"metadata": {"resourceVersion": "7"}});
    assert_eq!(Value::from_iter(sent), json!([["same", {}], ["a", {}], ["same", pinned]]));
}

#[test]
fn only_a_key_that_is_written_again_and_again_is_charged_its_shard() {
    let writes_until_the_limit = |key: fn(u32) -> String| {
        let (mut limit, mut next) = (limit(0, 0), Next::replying(Reply::Stored { bytes: 1 << 20 }));
        (0..1000).take_while(|n| limit.handle(&mut swap(&key(*n), json!(n)), &mut next).is_ok()).count()
    };
    assert_eq!(writes_until_the_limit(|_| "counter".into()), 3 + 32);
    assert_eq!(writes_until_the_limit(|n| format!("key-{}", n % 2)), 6 + 32);
    assert_eq!(writes_until_the_limit(|n| format!("key-{}", n / 3)), 1000);
}

#[test]
fn a_retry_repeats_a_delete_for_free_only_as_often_as_it_was_made() {
    let (mut first, oldest) = (limit(9, 2), http("DELETE", "https://a.example/oldest"));
    first.handle(&mut oldest.clone(), &mut Next::replying(Reply::Done)).unwrap();
    assert_eq!(kinds(retry(9, 2, first.deleted()), [(); 3].map(|()| oldest.clone())), ["ok", "ok", "LimitExceeded"]);
}
