//! Finds out what an object was ahead of a write, and so what the write did.

use std::collections::{HashMap, HashSet};

use bytes::Bytes;
use serde_json::{Value, json};

use super::access::{Call, not_found, own_object};
use super::held::key;
use super::ledger::Claim;
use super::{Guard, Target, Write};
use crate::chore::permission::Verb;
use crate::cluster::{ListOptions, PatchKind, Request};
use crate::fault::Fault;
use crate::kubernetes::lean::{decode_lean, managed_fields};
use crate::kubernetes::{Object, decode};
use crate::run::{FieldChange, diff};

/// An object ahead of a write.
pub(super) enum Before {
    /// The chore has no right that would show it.
    Unknown,
    Absent,
    Stored(Value),
    /// An earlier write of this dry run made it so. `Null` if that was a delete.
    Planned(Value),
}

impl Before {
    pub fn value(&self) -> &Value {
        match self {
            Self::Stored(object) | Self::Planned(object) => object,
            Self::Unknown | Self::Absent => &Value::Null,
        }
    }
}

impl Guard {
    /// The object as it stands, from what the run already has if that will do.
    pub(super) fn before(&self, call: &Call<'_>) -> Result<Before, Fault> {
        let target = call.target;
        let key = key(target, call.namespace(), call.name);
        let is_scale = call.subresource() == Some("scale");
        if let Some(planned) = self.run.lock().held.planned.get(&key) {
            let planned: Value = planned.as_deref().map(decode).transpose()?.unwrap_or_default();
            return Ok(Before::Planned(if is_scale && !planned.is_null() { scale_of(&planned) } else { planned }));
        }
        if call.verb == Verb::Create && call.subresource().is_none() {
            return Ok(Before::Absent);
        }
        let must_be_fresh = self.services.own.needs_a_look(&target.resource, call.namespace());
        let held = self.run.lock().held.get(&key);
        let cached = self.watched(target).find_map(|cache| cache.get(call.namespace(), call.name));
        let in_hand = match (held, cached) {
            // An event that waited shows an older version than the watch has seen since.
            (Some(held), Some(cached)) if held != cached.json && is_older(&held, &cached) => Some(cached.json.clone()),
            (held, cached) => held.or(cached.map(|cached| cached.json.clone())),
        };
        let in_hand = in_hand
            .filter(|_| !must_be_fresh)
            .map(|json| decode_lean(&json).map(|object| (json, object)))
            .transpose()?;
        let (json, object) = match in_hand.filter(|(_, object)| object["apiVersion"] == call.api.api_version) {
            Some(found) => found,
            None => match self.look_up(call, must_be_fresh) {
                // Only a look can tell whether it is one of the daemon's own.
                None if must_be_fresh => return Err(self.refusal(&target.access(Verb::Get, Some(call.name)))),
                None => return Ok(Before::Unknown),
                Some(Ok(json)) => (json.clone(), decode_lean(&json)?),
                Some(Err(fault)) if fault.is_missing_object() => return Ok(Before::Absent),
                Some(Err(fault)) if must_be_fresh || fault.kind.is_fatal() => return Err(self.failed(call, fault)),
                Some(Err(_)) => return Ok(Before::Unknown),
            },
        };
        if must_be_fresh && self.services.own.has_metadata(&target.resource, &object) {
            return Err(own_object(&call.access()));
        }
        let mut run = self.run.lock();
        run.masker.learn_object(&target.resource, &json);
        if object["kind"] == call.api.kind {
            run.tape.object(&key, target, &json);
            run.held.keep(key, json);
        }
        Ok(Before::Stored(if is_scale { scale_of(&object) } else { object }))
    }

    /// Asks the server for the object, by a call that the chore's own rights cover.
    fn look_up(&self, call: &Call<'_>, must_be_fresh: bool) -> Option<Result<Bytes, Fault>> {
        let whole = Target { resource: call.target.resource.with_subresource(None), ..call.target.clone() };
        // The daemon may read the ConfigMaps of its own namespace in any case.
        let request =
            if self.allows(&whole, Verb::Get, call.name) || must_be_fresh && whole.resource.is("configmaps", "") {
                Request::get(call.api.path(call.namespace(), call.name, None))
            } else if call.verb == Verb::Patch {
                Request::patch(call.path(), PatchKind::Merge, &json!({})).query("dryRun", "All")
            } else {
                return (must_be_fresh && self.allows(&whole, Verb::List, call.name)).then(|| self.list_one(call));
            };
        Some(self.wait(call.cluster.send(request)))
    }

    /// The object's metadata, for a chore that may list it but not get it.
    fn list_one(&self, call: &Call<'_>) -> Result<Bytes, Fault> {
        let options = ListOptions { metadata_only: true, ..Default::default() }.named(call.name);
        let mut found = None;
        self.wait(call.cluster.list_each(&call.api, call.namespace(), &options, |object| found = Some(object.json)))?;
        found.ok_or_else(|| not_found(call.target, call.name))
    }

    /// The write's diff, and how sure it is that the returned version is its work.
    ///
    /// `before` may be out of date, and a write that changes nothing returns someone else's version. Taking
    /// that for the chore's own would swallow their event.
    pub(super) fn judge(
        &self,
        call: &Call<'_>,
        write: &Write,
        before: &Before,
        after: &Value,
    ) -> (Vec<FieldChange>, Option<Claim>) {
        let scale;
        let after = if call.subresource() == Some("scale") {
            scale = scale_of(after);
            &scale
        } else {
            after
        };
        let before = match before {
            Before::Unknown => {
                let asked = diff::objects(&Value::Null, &write.predict(&Value::Null).unwrap_or_default());
                let is_swap = write.body()["metadata"]["resourceVersion"].is_string();
                return (asked, Some(if is_swap { Claim::Certain } else { Claim::Possible }));
            }
            known => known.value(),
        };
        let mut changes = diff::objects(before, after);
        let version = |object: &Value| object["metadata"]["resourceVersion"].as_str().map(str::to_owned);
        if before.is_null() || version(before) == version(after) {
            return (changes, before.is_null().then_some(Claim::Certain));
        }
        if version(write.body()) == version(before) || is_spelled_out(&changes, write) {
            return (changes, Some(Claim::Certain));
        }
        let manager = self.field_manager();
        let moved = |mine: bool| managed_fields(before, &manager, mine) != managed_fields(after, &manager, mine);
        let asked = diff::objects(before, &write.predict(before).unwrap_or_default());
        let asked: HashSet<&str> = asked.iter().map(|change| change.path.as_str()).collect();
        let was_asked = |change: &FieldChange| asked.contains(change.path.as_str());
        if !changes.is_empty() && changes.iter().all(was_asked) {
            return (changes, Some(Claim::Certain));
        }
        if !moved(false) {
            // The rest may be the server's defaults, or a second write by someone in the same second.
            return (
                changes,
                Some(version(before).filter(|_| moved(true)).map_or(Claim::Possible, Claim::IfNextAfter)),
            );
        }
        // An apply also removes the fields that it leaves out, which `predict` can't know.
        changes.retain(|change| was_asked(change) || matches!(write, Write::Apply(_)) && change.new.is_none());
        (changes, Some(Claim::Possible))
    }
}

/// Whether a merge patch holds each of the changes as it is. That is usual, and spares predicting the whole object.
fn is_spelled_out(changes: &[FieldChange], write: &Write) -> bool {
    let Write::Merge { patch, .. } = write else { return false };
    let set: HashMap<_, _> = diff::objects(&Value::Null, patch).into_iter().map(|set| (set.path, set.new)).collect();
    !changes.is_empty() && changes.iter().all(|change| set.get(&change.path) == Some(&change.new))
}

/// Versions are numbers on every server known. Where they aren't, the diff is only less exact.
fn is_older(json: &Bytes, than: &Object) -> bool {
    let number = |object: &Object| object.resource_version.parse::<u128>().ok();
    Object::parse(json.clone())
        .is_ok_and(|object| object.uid == than.uid && number(&object).zip(number(than)).is_some_and(|(a, b)| a < b))
}

/// The part of an object, or of its Scale, that scaling changes.
pub(super) fn scale_of(object: &Value) -> Value {
    let metadata = &object["metadata"];
    json!({
        "metadata": {"name": metadata["name"], "resourceVersion": metadata["resourceVersion"]},
        "spec": {"replicas": object["spec"]["replicas"].as_i64().unwrap_or(0)},
    })
}
