use serde_json::json;

use super::*;
use crate::chore::{ChoreName, ChoreSpec};
use crate::clock::Clock;
use crate::effect::StateCall;
use crate::fault::ErrorKind;
use crate::guard::fixtures::*;
use crate::masker::Masker;
use crate::run::recording::Recording;

/// The record layer after each effect has got its reply.
fn after(exchanges: impl IntoIterator<Item = (Effect, Result<Reply, Fault>)>) -> Record {
    let spec = ChoreSpec::named(&ChoreName::adhoc());
    let report = ReportBuilder::new(&spec, "1".into(), Clock::system(), manual().kind, false);
    let mut record = Record::new(report, &manual(), false);
    for (mut effect, reply) in exchanges {
        let _ = record.handle(&mut effect, &mut |_: &mut Effect| reply.clone());
    }
    record
}

fn changes(mut record: Record) -> Value {
    json!(record.report.finish(&Masker::default()).changes)
}

fn recording(record: Record) -> Recording {
    record.recorder.finish(&Masker::default(), jiff::Timestamp::UNIX_EPOCH, &Default::default(), &manual())
}

fn each_kind_of_write() -> [Effect; 3] {
    [patch("pods", "a", json!({"spec": {"n": 1}})), delete("pods", "a"), swap("key", json!(1))]
}

#[test]
fn each_kind_of_write_that_got_no_clear_answer_is_recorded_as_uncertain() {
    let lost = Fault::unavailable("").because(Cause::MayHaveApplied);
    let pod = |verb, diff| json!({"verb": verb, "resource": "pods", "namespace": "team", "name": "a", "diff": diff, "uncertain": true});
    let diff = json!([{"path": "value", "new": 1}]);
    let state =
        json!({"verb": "set", "resource": "state", "namespace": null, "name": "key", "diff": diff, "uncertain": true});
    assert_eq!(
        changes(after(each_kind_of_write().map(|effect| (effect, Err(lost.clone()))))),
        json!([pod("patch", json!([{"path": "spec.n", "new": 1}])), pod("delete", json!([])), state])
    );
}

#[test]
fn a_write_that_certainly_did_nothing_is_no_change() {
    let refused = each_kind_of_write().map(|effect| (effect, Err(Fault::new(ErrorKind::Forbidden, ""))));
    let beaten = [(delete("pods", "a"), Ok(Reply::AlreadyGone)), (swap("key", json!(1)), Ok(Reply::Overtaken))];
    assert_eq!(changes(after(refused.into_iter().chain(beaten))), json!([]));
}

#[test]
fn an_http_write_has_a_status_only_if_it_was_answered() {
    let replies = [Ok(http_reply(500, true)), Ok(http_reply(202, false)), Err(Fault::unavailable(""))];
    let posts = replies.map(|reply| (http("POST", "https://a.example/"), reply));
    let read = (http("GET", "https://a.example/"), Ok(http_reply(200, true)));
    let unanswered = json!({"method": "POST", "url": "https://a.example/"});
    assert_eq!(
        changes(after(posts.into_iter().chain([read]))),
        json!([{"method": "POST", "url": "https://a.example/", "status": 500}, unanswered, unanswered])
    );
}

#[test]
fn a_recording_holds_each_object_and_key_as_it_was_before_the_run_changed_it() {
    let pod = |n: u32| json!({"metadata": {"name": "a", "namespace": "team"}, "n": n});
    let state = |n: u32| (Effect::State(StateCall::Get { key: "key".into() }), Ok(Reply::State(json!(n))));
    let recording = recording(after([
        (list("pods"), Ok(page([pod(1)]))),
        state(1),
        (patch("pods", "a", json!({})), Ok(written(pod(20)))),
        (get("pods", "a"), Ok(Reply::Object(Some(object(pod(20)))))),
        state(2),
    ]));
    assert_eq!(Vec::from_iter(recording.objects.into_iter().map(|seen| seen.object)), [pod(1)]);
    assert_eq!(json!(recording.state), json!({"key": 1}));
}

#[test]
fn a_recording_holds_the_failures_that_a_replay_would_not_meet_by_itself() {
    let from_server = |kind, message| Fault::new(kind, message).in_call("patch");
    let faults = [
        from_server(ErrorKind::Forbidden, "no entry"),
        from_server(ErrorKind::NotFound, "no namespace").because(Cause::MissingNamespace),
        from_server(ErrorKind::NotFound, "no object"),
        Fault::invalid("the host's own"),
    ];
    let recording = recording(after(faults.map(|fault| (patch("pods", "a", json!({})), Err(fault)))));
    assert_eq!(Vec::from_iter(recording.failures.iter().map(|seen| &seen.message)), ["no entry", "no namespace"]);
}
