use serde_json::json;

use super::*;
use crate::guard::fixtures::*;

const READS: &str = "{resource: pods, verbs: [get, delete, patch]}";
const DELETED: Reply = Reply::Deleted { unverified: false };

fn pod(version: u32) -> Value {
    json!({"metadata": {"name": "a", "uid": "u", "resourceVersion": version.to_string(), "managedFields": "[]"}})
}

fn seen(mut effect: Effect) -> Effect {
    if let Effect::Delete(Delete { before, .. }) | Effect::Write(Write { before, .. }) = &mut effect {
        *before = stored(pod(1));
    }
    effect
}

/// The version that each entry kept, and that each delete named.
fn story(next: &Next) -> Vec<String> {
    let told = next.seen.iter().filter_map(|effect| match effect {
        Effect::Journal(Entry { kept: Kept::Object(object), .. }) => {
            Some(format!("keep {}", object["metadata"]["resourceVersion"].as_str()?))
        }
        Effect::Delete(delete) => {
            Some(format!("delete {}", delete.object.resource_version.as_deref().unwrap_or("any")))
        }
        _ => None,
    });
    told.collect()
}

#[test]
fn a_copy_that_is_out_of_date_is_read_and_kept_again() {
    let mut next = Next::new(|effect| match effect {
        Effect::Delete(delete) if delete.object.resource_version.as_deref() == Some("1") => {
            Err(Fault::new(ErrorKind::Conflict, ""))
        }
        Effect::Look(_) => Ok(Reply::Before(stored(pod(2)))),
        Effect::Delete(_) => Ok(DELETED),
        _ => Ok(Reply::Done),
    });
    assert_eq!(
        kind(Journal::new(grants(READS), Undo::Unstated).handle(&mut seen(delete("pods", "a")), &mut next)),
        "ok"
    );
    assert_eq!(story(&next), ["keep 1", "delete 1", "keep 2", "delete 2"]);
}

#[test]
fn a_conflict_that_no_change_explains_goes_to_the_script() {
    let mut next = Next::new(|effect| match effect {
        Effect::Delete(_) => Err(Fault::new(ErrorKind::Conflict, "")),
        Effect::Look(_) => Ok(Reply::Before(stored(pod(1)))),
        _ => Ok(Reply::Done),
    });
    let reply = Journal::new(grants(READS), Undo::Unstated).handle(&mut seen(delete("pods", "a")), &mut next);
    assert_eq!((kind(reply), story(&next).len()), ("Conflict".into(), 2));
}

#[test]
fn what_cannot_be_kept_is_refused_if_the_chore_states_undo_and_marked_if_not() {
    let blind = "{resource: pods, verbs: [delete]}";
    for (permissions, effect, why) in
        [(READS, seen(delete("pods", "a")), "full"), (blind, delete("pods", "a"), "may not read")]
    {
        let answer = |effect: &Effect| match effect {
            Effect::Journal(_) => Ok(Reply::Dropped("full".into())),
            Effect::Delete(_) => Ok(DELETED),
            other => panic!("{other:?} was asked"),
        };
        let mut next = Next::new(answer);
        let fault =
            Journal::new(grants(permissions), Undo::Deletes).handle(&mut effect.clone(), &mut next).unwrap_err();
        assert!(fault.message.contains(why) && !story(&next).iter().any(|step| step.starts_with("delete")));

        let mut effect = effect;
        Journal::new(grants(permissions), Undo::Unstated).handle(&mut effect, &mut Next::new(answer)).unwrap();
        assert!(matches!(effect, Effect::Delete(Delete { beyond_undo: Some(mark), .. }) if mark.contains(why)));
    }
}

#[test]
fn only_undo_changes_keeps_a_write_and_only_one_that_changes_something() {
    let mut changed = pod(1);
    changed["spec"] = json!({"n": 1});
    for (undo, after, entries) in
        [(Undo::Changes, &changed, 1), (Undo::Changes, &pod(1), 0), (Undo::Deletes, &changed, 0)]
    {
        let mut next = Next::replying(written(after.clone()));
        Journal::new(grants(READS), undo).handle(&mut seen(patch("pods", "a", json!({}))), &mut next).unwrap();
        assert_eq!(next.seen.iter().filter(|effect| matches!(effect, Effect::Journal(_))).count(), entries);
    }
}
