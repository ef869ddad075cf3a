//! Creates, updates, patches and deletes.

use std::sync::Arc;

use serde_json::{Value, json};

use super::apply::Owners;
use super::call::{Call, scale_of};
use super::catalog::items;
use super::refusal::Refusal;
use super::store::{Key, Record};
use super::{Embedded, Phase, rules};
use crate::chore::permission::Verb;
use crate::cluster::PatchKind;
use crate::json;
use crate::kubernetes::strategic;

impl Embedded {
    /// The status code and the stored object. Admission runs unlocked, so a write that is overtaken starts over.
    pub(super) async fn write(&self, call: &Call) -> Result<(u16, Value), Refusal> {
        let dry_run = !call.param("dryRun").is_empty();
        let may_create = call.patch == Some(PatchKind::Apply) && call.subresource.is_none();
        loop {
            let old = match call.verb {
                Verb::Create => None,
                _ if may_create => self.existing(call).ok(),
                _ => Some(self.existing(call)?),
            };
            let before = old.as_ref().map(|old| &old.object);
            let Record { mut object, mut owners } = propose(call, old.as_deref())?;
            if let Some(changed) = self.review(Phase::Mutate, call, Some(&object), before, dry_run).await? {
                object = changed;
                call.key.stamp(&call.resource, &mut object)?;
            }
            self.settle(call, &mut object, before)?;
            self.review(Phase::Validate, call, Some(&object), before, dry_run).await?;

            let key = Key::of(&call.resource, &object);
            let mut store = self.0.store.lock();
            if !is_same(store.get(&key).as_ref(), old.as_ref()) {
                if call.verb == Verb::Create {
                    return Err(Refusal::new(409, format!("{key} already exists")).because("AlreadyExists"));
                }
                continue;
            }
            if let Some(old) = old.as_ref().filter(|_| call.patch != Some(PatchKind::Apply)) {
                owners.release_changed(&old.object, &object);
            }
            let code = if old.is_some() { 200 } else { 201 };
            if dry_run || old.is_some_and(|old| old.object == object && old.owners == owners) {
                return Ok((code, object));
            }
            let stays = object["metadata"]["deletionTimestamp"].is_null() || has_finalizers(&object);
            if stays {
                object = store.insert(key, Record { object, owners }).object.clone();
            } else {
                store.remove(&key);
            }
            self.follow_definition(&mut store, &call.resource, &object, stays);
            return Ok((code, object));
        }
    }

    /// Makes `object` what would be stored: the server keeps its own fields, whatever the request says.
    fn settle(&self, call: &Call, object: &mut Value, old: Option<&Value>) -> Result<(), Refusal> {
        if let Some(old) = old {
            check_identity(call, object, old)?;
            let mut kept = old.clone();
            if call.is_for("status") {
                kept["status"] = object["status"].take();
                *object = kept;
            } else if call.resource.has_status {
                object["status"] = kept["status"].take();
            }
            object["apiVersion"] = old["apiVersion"].clone();
        } else {
            if call.verb == Verb::Create && !object["metadata"]["resourceVersion"].is_null() {
                return Err(Refusal::new(500, "resourceVersion should not be set on objects to be created"));
            }
            if call.resource.has_status {
                object["status"] = Value::Null;
            }
            rules::generate_name(object);
        }
        for field in ["uid", "resourceVersion", "creationTimestamp", "deletionTimestamp", "generation", "managedFields"]
        {
            object["metadata"][field] = old.map_or(Value::Null, |old| old["metadata"][field].clone());
        }
        rules::normalize(&call.resource, object)?;
        rules::validate(&call.resource, object, old)?;
        rules::identify(&call.resource, object, old, &self.0.clock);
        Ok(())
    }

    /// `options` is a DeleteOptions object. The answer is the object if finalizers hold it, or else a Status.
    pub(super) async fn delete(&self, call: &Call, options: &Value) -> Result<Value, Refusal> {
        let dry_run = !call.param("dryRun").is_empty() || items(&options["dryRun"]).next().is_some();
        loop {
            let old = self.existing(call)?;
            let mut object = old.object.clone();
            for (field, label) in [("uid", "UID"), ("resourceVersion", "ResourceVersion")] {
                check_precondition(&call.key, label, &options["preconditions"][field], &object["metadata"][field])?;
            }
            for phase in [Phase::Mutate, Phase::Validate] {
                self.review(phase, call, None, Some(&object), dry_run).await?;
            }

            let mut store = self.0.store.lock();
            if !is_same(store.get(&call.key).as_ref(), Some(&old)) {
                continue;
            }
            if !has_finalizers(&object) {
                if !dry_run {
                    store.remove(&call.key);
                    self.follow_definition(&mut store, &call.resource, &object, false);
                }
                let details =
                    json!({"name": call.key.name, "kind": call.key.resource.plural, "uid": object["metadata"]["uid"]});
                return Ok(json!({"apiVersion": "v1", "kind": "Status", "status": "Success", "details": details}));
            }
            let metadata = &mut object["metadata"];
            if metadata["deletionTimestamp"].is_null() {
                metadata["deletionTimestamp"] = rules::now(&self.0.clock);
                metadata["deletionGracePeriodSeconds"] = 0.into();
                rules::next_generation(metadata);
                if !dry_run {
                    object =
                        store.insert(call.key.clone(), Record { object, owners: old.owners.clone() }).object.clone();
                }
            }
            return Ok(object);
        }
    }

    async fn review(
        &self,
        phase: Phase,
        call: &Call,
        object: Option<&Value>,
        old: Option<&Value>,
        dry_run: bool,
    ) -> Result<Option<Value>, Refusal> {
        let Some(review) = self.0.admission.get().filter(|_| call.subresource.is_none()) else { return Ok(None) };
        let operation = match (old, object) {
            (None, _) => "CREATE",
            (_, None) => "DELETE",
            _ => "UPDATE",
        };
        let (group, version) = (&call.resource.name.group, &call.version);
        let request = json!({
            "uid": uuid::Uuid::new_v4().to_string(),
            "kind": {"group": group, "version": version, "kind": call.resource.kind},
            "resource": {"group": group, "version": version, "resource": call.resource.name.plural},
            "namespace": call.key.namespace,
            "name": object.or(old).and_then(|object| object["metadata"]["name"].as_str()).unwrap_or_default(),
            "operation": operation,
            "userInfo": {"username": "embedded", "groups": ["system:authenticated"]},
            "object": object,
            "oldObject": old,
            "dryRun": dry_run,
        });
        let reviewed = review(phase, request).await;
        call.warnings.lock().extend(reviewed.warnings);
        reviewed.outcome.map_err(|reason| Refusal::new(403, reason))
    }
}

/// The object as the request would have it.
fn propose(call: &Call, old: Option<&Record>) -> Result<Record, Refusal> {
    let mut owners = old.map_or_else(Owners::default, |old| old.owners.clone());
    let stored = old.map_or(json!({}), |old| old.object.clone());
    let mut object = if call.is_for("scale") { scale_of(&stored) } else { stored.clone() };
    match call.patch {
        None => object = call.body.clone(),
        Some(PatchKind::Merge) => json_patch::merge(&mut object, &call.body),
        Some(PatchKind::Strategic) => strategic::merge(&mut object, &call.body),
        Some(PatchKind::Json) => {
            let operations: json_patch::Patch =
                serde_json::from_value(call.body.clone()).map_err(|error| Refusal::new(400, error.to_string()))?;
            json_patch::patch(&mut object, &operations).map_err(|error| Refusal::new(422, error.to_string()))?;
        }
        Some(PatchKind::Apply) => owners.apply(call, &mut object)?,
    }
    if call.is_for("scale") {
        let scale = std::mem::replace(&mut object, stored);
        let replicas = scale["spec"].get("replicas").unwrap_or(&json!(0)).clone();
        let version = &scale["metadata"]["resourceVersion"];
        json_patch::merge(
            &mut object,
            &json!({"metadata": {"resourceVersion": version}, "spec": {"replicas": replicas}}),
        );
    }
    json::drop_nulls(&mut object);
    call.key.stamp(&call.resource, &mut object)?;
    if call.verb != Verb::Create && object["metadata"]["name"] != call.key.name {
        return Err(Refusal::new(
            400,
            format!("the name of the object does not match the name on the URL ({})", call.key.name),
        ));
    }
    Ok(Record { object, owners })
}

fn check_identity(call: &Call, object: &Value, old: &Value) -> Result<(), Refusal> {
    let (given, stored) = (&object["metadata"], &old["metadata"]);
    if call.verb == Verb::Update {
        check_precondition(&call.key, "UID", &given["uid"], &stored["uid"])?;
    }
    match &given["resourceVersion"] {
        Value::Null if call.verb == Verb::Update && !call.resource.is_builtin() && !call.is_for("scale") => {
            Err(Refusal::invalid(old, "metadata.resourceVersion: Invalid value: must be specified for an update"))
        }
        version if !version.is_null() && *version != stored["resourceVersion"] => Err(Refusal::conflict(
            &call.key,
            "the object has been modified; please apply your changes to the latest version and try again",
        )),
        _ if !given["uid"].is_null() && given["uid"] != stored["uid"] => {
            Err(Refusal::invalid(old, "metadata.uid: Invalid value: field is immutable"))
        }
        _ => Ok(()),
    }
}

fn check_precondition(key: &Key, label: &str, wanted: &Value, actual: &Value) -> Result<(), Refusal> {
    if wanted.is_null() || wanted == actual {
        return Ok(());
    }
    let cause = format!("Precondition failed: {label} in precondition: {wanted}, {label} in object meta: {actual}");
    Err(Refusal::conflict(key, &cause))
}

fn is_same(one: Option<&Arc<Record>>, other: Option<&Arc<Record>>) -> bool {
    one.map(Arc::as_ptr) == other.map(Arc::as_ptr)
}

fn has_finalizers(object: &Value) -> bool {
    items(&object["metadata"]["finalizers"]).next().is_some()
}
