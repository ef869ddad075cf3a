//! Finds out what an object was ahead of a write, and so what the write did.

use bytes::Bytes;
use serde_json::{Value, json};

use super::access::{Call, own_object};
use super::held::key;
use super::{Guard, Target, Write};
use crate::cluster::{PatchKind, Request, decode};
use crate::model::diff;
use crate::model::fault::Fault;
use crate::model::permission::Verb;
use crate::model::run::FieldChange;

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
        let in_hand = self.run.lock().held.get(&key).or_else(|| {
            self.watching(target, false)
                .find_map(|cache| cache.get(call.namespace(), call.name))
                .map(|object| object.json.clone())
        });
        let in_hand = in_hand
            .filter(|_| !must_be_fresh)
            .map(|json| decode::<Value>(&json).map(|object| (json, object)))
            .transpose()?;
        let (json, object) = match in_hand.filter(|(_, object)| object["apiVersion"] == call.api.api_version) {
            Some(found) => found,
            None => match self.look_up(call, must_be_fresh) {
                None => return Ok(Before::Unknown),
                Some(Ok(json)) => (json.clone(), decode(&json)?),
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
                return None;
            };
        Some(self.wait(call.cluster.send(request)))
    }

    /// The write's diff, and whether the returned version is certainly its work.
    ///
    /// `before` may be out of date, and a write that changes nothing returns someone else's version. Taking
    /// that for the chore's own would swallow their event.
    pub(super) fn judge(
        &self,
        call: &Call<'_>,
        write: &Write,
        before: &Before,
        after: &Value,
    ) -> (Vec<FieldChange>, bool) {
        let scale;
        let after = if call.subresource() == Some("scale") {
            scale = scale_of(after);
            &scale
        } else {
            after
        };
        let before = match before {
            Before::Unknown => {
                return (diff::objects(&Value::Null, &write.predict(&Value::Null).unwrap_or_default()), true);
            }
            known => known.value(),
        };
        let mut changes = diff::objects(before, after);
        let version = |object: &Value| object["metadata"]["resourceVersion"].as_str().map(str::to_owned);
        if before.is_null() || version(before) == version(after) {
            return (changes, before.is_null());
        }
        if version(write.body()) == version(before) {
            return (changes, true);
        }
        let manager = self.field_manager();
        let moved = |mine: bool| managed_fields(before, &manager, mine).ne(managed_fields(after, &manager, mine));
        let (mine_moved, others_moved) = (moved(true), moved(false));
        if mine_moved && !others_moved {
            return (changes, true);
        }
        let asked = diff::objects(before, &write.predict(before).unwrap_or_default());
        let was_asked = |change: &FieldChange| asked.iter().any(|one| one.path == change.path);
        let only_as_asked = !changes.is_empty() && changes.iter().all(was_asked);
        // An apply also removes the fields that it leaves out, which `predict` can't know.
        if others_moved && !matches!(write, Write::Apply(_)) && !call.target.resource.is("secrets", "") {
            changes.retain(was_asked);
        }
        (changes, mine_moved || only_as_asked)
    }
}

/// The part of an object, or of its Scale, that scaling changes.
pub(super) fn scale_of(object: &Value) -> Value {
    let metadata = &object["metadata"];
    json!({
        "metadata": {"name": metadata["name"], "resourceVersion": metadata["resourceVersion"]},
        "spec": {"replicas": object["spec"]["replicas"].as_i64().unwrap_or(0)},
    })
}

fn managed_fields<'a>(object: &'a Value, manager: &'a str, mine: bool) -> impl Iterator<Item = &'a Value> {
    object["metadata"]["managedFields"]
        .as_array()
        .into_iter()
        .flatten()
        .filter(move |entry| (entry["manager"] == manager) == mine)
}
