//! Works out what a write did, from the object before it and the server's answer.

use std::collections::{HashMap, HashSet};

use serde_json::{Value, json};

use super::provenance::Claim;
use crate::cluster::Answer;
use crate::effect::{Before, Write, WriteBody, Written};
use crate::fault::Fault;
use crate::kubernetes::lean::{decode_lean, managed_fields};
use crate::run::{FieldChange, diff};

pub struct Judgement {
    pub written: Written,
    /// Of the answer.
    pub metadata: Value,
    /// `None` if the write changed nothing.
    pub claim: Option<Claim>,
}

pub fn judge(write: &Write, answer: Answer, field_manager: &str) -> Result<Judgement, Fault> {
    let Answer { body: object, warnings } = answer;
    let mut after = decode_lean(&object)?;
    let scale = write.target.is_scale().then(|| write.target.shown(after.clone()));
    let shown = scale.as_ref().unwrap_or(&after);
    let (diff, claim) = compare(write, shown, field_manager);
    let changed = !diff.is_empty() || may_have_changed_unseen(write, shown, field_manager);
    let metadata = after.get_mut("metadata").map(Value::take).unwrap_or_default();
    let name = metadata["name"].as_str().unwrap_or(write.body.name()).into();
    let written = Written { object, name, diff, changed, unverified: false, warnings };
    Ok(Judgement { written, metadata, claim })
}

/// The write's diff, and how sure it is that the returned version is its work.
///
/// `before` may be out of date, and a write that changes nothing returns someone else's version. Taking that for the
/// chore's own would swallow their event.
fn compare(Write { body, before, .. }: &Write, after: &Value, manager: &str) -> (Vec<FieldChange>, Option<Claim>) {
    if let Before::Unknown = before {
        let asked = diff::objects(&Value::Null, &body.predict(&Value::Null).unwrap_or_default());
        let claim = if version(body.value()).is_some() { Claim::Certain } else { Claim::Possible };
        return (asked, Some(claim));
    }
    let before = before.value();
    let mut changes = diff::objects(before, after);
    if before.is_null() {
        return (changes, Some(Claim::Certain));
    }
    if version(before) == version(after) {
        return (changes, None);
    }
    if version(body.value()) == version(before) || is_spelled_out(&changes, body) {
        return (changes, Some(Claim::Certain));
    }
    let asked = diff::objects(before, &body.predict(before).unwrap_or_default());
    let asked: HashSet<&str> = asked.iter().map(|change| change.path.as_str()).collect();
    let was_asked = |change: &FieldChange| asked.contains(change.path.as_str());
    if !changes.is_empty() && changes.iter().all(was_asked) {
        return (changes, Some(Claim::Certain));
    }
    let moved = |mine: bool| managed_fields(before, manager, mine) != managed_fields(after, manager, mine);
    if !moved(false) {
        // The rest may be the server's defaults, or a second write by someone in the same second.
        let claim = match version(before) {
            Some(version) if moved(true) => Claim::IfNextAfter(version.into()),
            _ => Claim::Possible,
        };
        return (changes, Some(claim));
    }
    // An apply also removes the fields that it leaves out, which `predict` can't know.
    changes.retain(|change| was_asked(change) || matches!(body, WriteBody::Apply(_)) && change.new.is_none());
    (changes, Some(Claim::Possible))
}

/// For a write whose diff is empty. If `before` was out of date, it may have undone someone else's change.
fn may_have_changed_unseen(Write { body, before, .. }: &Write, after: &Value, manager: &str) -> bool {
    let before = before.value();
    if before.is_null() {
        return true;
    }
    // A storage migration writes an object as it is, and gets a new version for that.
    let asks_nothing = *body.value() == json!({}) || *body.value() == json!([]);
    if version(before) == version(after) || version(body.value()) == version(before) || asks_nothing {
        return false;
    }
    let moved = |mine: bool| managed_fields(before, manager, mine) != managed_fields(after, manager, mine);
    match (moved(true), moved(false)) {
        // The new version is someone else's.
        (false, true) => false,
        // A first apply only makes the chore a further owner of the fields.
        (true, false) => !managed_fields(before, manager, true).is_empty(),
        _ => true,
    }
}

fn version(object: &Value) -> Option<&str> {
    object["metadata"]["resourceVersion"].as_str()
}

/// Whether a merge patch holds each of the changes as it is. That is usual, and spares predicting the whole object.
fn is_spelled_out(changes: &[FieldChange], body: &WriteBody) -> bool {
    let WriteBody::Merge { patch, .. } = body else { return false };
    let set: HashMap<_, _> = diff::objects(&Value::Null, patch).into_iter().map(|set| (set.path, set.new)).collect();
    !changes.is_empty() && changes.iter().all(|change| set.get(&change.path) == Some(&change.new))
}
