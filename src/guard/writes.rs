//! Creating and changing objects.

use bytes::Bytes;
use serde_json::{Value, json};

use super::access::{Call, not_found, own_object};
use super::before::{Before, scale_of};
use super::held::key;
use super::{Guard, Target, Write, WriteOptions};
use crate::chore::permission::Verb;
use crate::cluster::{PatchKind, Request, events};
use crate::fault::{ErrorKind, Fault};
use crate::kubernetes::decode;
use crate::kubernetes::lean::decode_lean;
use crate::kubernetes::resource::ResourceName;
use crate::run::{Change, ObjectChange, diff};

const MAX_CONFLICTS: u32 = 10;
/// The built-in resources that a PUT creates if they don't exist.
const CREATED_BY_PUT: [&str; 10] = [
    "clusterrolebindings",
    "clusterroles",
    "endpoints",
    "events",
    "leases",
    "limitranges",
    "rolebindings",
    "roles",
    "runtimeclasses",
    "services",
];

impl Guard {
    /// Returns the stored object.
    pub fn write(&self, target: &Target, mut write: Write, options: &WriteOptions) -> Result<Bytes, Fault> {
        let (verb, label) = write.verbs();
        let (name, is_generated) = write.name()?;
        let target = target.holding(write.body()["metadata"]["namespace"].as_str())?;
        self.run.lock().masker.learn_write(&target.resource, write.body());
        if verb == Verb::Create && target.resource.subresource.is_some() {
            return Err(Fault::invalid(format!(
                "{} is a subresource, which can't be created; for evictions use `evict`",
                target.resource
            )));
        }
        let mut call = self.authorize(&target, verb, &name)?;
        if is_generated {
            call.name = "";
        }
        self.check_may_change()?;
        let before = self.before(&call)?;
        self.complete(&call, &mut write, &before)?;
        if self.services.own.needs_a_look(&target.resource, call.namespace())
            && self.services.own.has_metadata(&target.resource, &write.predict(before.value())?)
        {
            return Err(own_object(&call.access()));
        }
        self.spend_write(false)?;

        let _in_flight = (!self.is_dry_run()).then(|| self.services.ledger.begin(&target, call.name));
        let (json, unverified) = match &before {
            Before::Planned(planned) => (plan_offline(&call, &write, planned)?, true),
            _ => match self.send(&call, self.request(&call, &write, options)) {
                Err(fault) if self.awaits_planned_write(&call, &fault) => {
                    (plan_offline(&call, &write, &Value::Null)?, true)
                }
                Err(fault) => {
                    let diff = diff::objects(before.value(), &write.predict(before.value()).unwrap_or_default());
                    return Err(self.note_if_uncertain(fault, ObjectChange::new(label, target.object(call.name), diff)));
                }
                Ok(json) => (json, false),
            },
        };
        let after = decode_lean(&json)?;
        let (diff, claim) = self.judge(&call, &write, &before, &after);
        if let Some(claim) = claim.filter(|_| !self.is_dry_run()) {
            self.services.ledger.wrote(&after["metadata"], claim, &self.chore, self.terms.cause.as_deref());
        }
        let name = after["metadata"]["name"].as_str().unwrap_or(call.name);
        self.remember(&call, name, &before, &after, &json);
        let created =
            matches!(write, Write::Apply(_)) && matches!(before, Before::Absent | Before::Planned(Value::Null));
        self.note(Change::Object(ObjectChange {
            created,
            unverified,
            ..ObjectChange::new(label, target.object(name), diff)
        }));
        Ok(json)
    }

    /// Reads, changes and writes, again on a conflict. `change` returns `Null` to leave the object as it is.
    /// For `update_status`, aim it at `target.subresource("status")`.
    pub fn update<E: From<Fault>>(
        &self,
        target: &Target,
        name: &str,
        options: &WriteOptions,
        change: &mut dyn FnMut(Bytes) -> Result<Value, E>,
    ) -> Result<Bytes, E> {
        self.authorize(target, Verb::Update, name)?;
        self.check_may_change()?;
        let resource =
            target.resource.with_subresource(target.resource.subresource.as_deref().filter(|name| *name == "scale"));
        let source = Target { resource, cached: false, ..target.clone() };
        let mut conflicts = 0;
        loop {
            let json = self.get(&source, name)?.ok_or_else(|| not_found(target, name))?;
            let current: Value = decode(&json)?;
            let mut changed = self.retryable(|| change(json.clone()))?;
            if changed.is_null() || changed == current {
                return Ok(json);
            }
            if ["name", "namespace"].iter().any(|field| changed["metadata"][field] != current["metadata"][field]) {
                return Err(Fault::invalid(
                    "an `update` closure must return the object that it was given, with the same name and namespace",
                )
                .into());
            }
            changed["metadata"]["resourceVersion"] = current["metadata"]["resourceVersion"].clone();
            match self.write(target, Write::Replace(changed), options) {
                Err(fault) if fault.kind == ErrorKind::Conflict && conflicts < MAX_CONFLICTS => {
                    self.run.lock().writes -= 1;
                    self.pause_after_conflict(conflicts)?;
                    conflicts += 1;
                }
                written => return Ok(written?),
            }
        }
    }

    /// Returns the Scale object.
    pub fn scale(&self, target: &Target, name: &str, replicas: i64) -> Result<Bytes, Fault> {
        let write = Write::Merge { name: name.into(), patch: json!({"spec": {"replicas": replicas}}) };
        self.write(&target.subresource("scale"), write, &WriteOptions::default())
    }

    /// An Event about `object`, on the local cluster unless `cluster` names another.
    pub fn emit_event(
        &self,
        cluster: &str,
        object: &Value,
        warning: bool,
        reason: &str,
        message: &str,
    ) -> Result<(), Fault> {
        if !object["metadata"]["name"].is_string() || !object["kind"].is_string() {
            return Err(Fault::invalid("`emit_event` needs an object with a `kind` and a `metadata.name`"));
        }
        let event = events::manifest(object, warning, &self.mask(reason), &self.mask(message), self.now());
        let target = Target {
            cluster: cluster.into(),
            resource: ResourceName::new("events", ""),
            namespace: None,
            cached: false,
        };
        self.write(&target, Write::Create(event), &WriteOptions::default()).map(drop)
    }

    /// Fills in what the handle already says, and keeps a write from creating what the chore may not create.
    fn complete(&self, call: &Call<'_>, write: &mut Write, before: &Before) -> Result<(), Fault> {
        let can_create = match write {
            Write::Apply(_) => call.subresource().is_none(),
            Write::Replace(_) => {
                call.subresource().is_none() && CREATED_BY_PUT.contains(&call.api.resource.plural.as_str())
            }
            _ => false,
        };
        let Some(object) = write.object_mut() else { return Ok(()) };
        if call.subresource() != Some("scale") {
            for (field, served) in [("apiVersion", &call.api.api_version), ("kind", &call.api.kind)] {
                if object[field].is_null() {
                    object[field] = json!(served);
                } else if object[field] != *served {
                    let message = format!(
                        "the object's {field} is {}, but {} holds `{served}`",
                        object[field], call.api.resource
                    );
                    return Err(Fault::invalid(message + ": change the object, or the resource given to `kube`"));
                }
            }
        }
        if let Some(namespace) = call.namespace() {
            object["metadata"]["namespace"] = json!(namespace);
        }
        let has_uid = object["metadata"]["uid"].as_str().is_some_and(|uid| !uid.is_empty());
        if can_create && !self.allows(call.target, Verb::Create, call.name) && !has_uid {
            // With a UID in the body, the server refuses to create the object.
            let uid = before.value()["metadata"]["uid"].as_str();
            object["metadata"]["uid"] =
                json!(uid.ok_or_else(|| self.refusal(&call.target.access(Verb::Create, Some(call.name))))?);
        }
        Ok(())
    }

    pub(super) fn field_manager(&self) -> String {
        format!("kubechore/{}", self.chore)
    }

    fn request(&self, call: &Call<'_>, write: &Write, options: &WriteOptions) -> Request {
        let request = match write {
            Write::Create(object) => Request::create(call.api.collection(call.namespace()), object),
            Write::Replace(object) => Request::replace(call.path(), object),
            Write::Apply(object) => Request::patch(call.path(), PatchKind::Apply, object)
                .query("force", if options.force { "true" } else { "" }),
            Write::Merge { patch, .. } => Request::patch(call.path(), PatchKind::Merge, patch),
            Write::JsonPatch { operations, .. } => Request::patch(call.path(), PatchKind::Json, operations),
        };
        request
            .query("fieldManager", &self.field_manager())
            .query("fieldValidation", &options.field_validation)
            .query("dryRun", if self.is_dry_run() { "All" } else { "" })
            .fenced(&self.terms.fence)
    }

    /// Whether the server refused a planned write only because its namespace is planned too.
    fn awaits_planned_write(&self, call: &Call<'_>, fault: &Fault) -> bool {
        let namespaces = Target { resource: ResourceName::new("namespaces", ""), ..call.target.clone() };
        let is_planned =
            |namespace| matches!(self.run.lock().held.planned.get(&key(&namespaces, None, namespace)), Some(Some(_)));
        fault.is_missing_object() && call.namespace().is_some_and(is_planned)
    }

    fn remember(&self, call: &Call<'_>, name: &str, before: &Before, after: &Value, json: &Bytes) {
        let key = key(call.target, call.namespace(), name);
        let mut run = self.run.lock();
        run.masker.learn_object(&call.target.resource, json);
        run.tape.changed(&key);
        if call.subresource() != Some("scale") {
            if self.is_dry_run() {
                run.held.planned.insert(key.clone(), Some(json.clone()));
            }
            return run.held.keep(key, json.clone());
        }
        let whole = if matches!(before, Before::Planned(_)) {
            run.held.planned.get(&key).cloned().flatten()
        } else {
            run.held.get(&key)
        };
        run.held.forget(&key);
        if let Some(mut whole) = whole.filter(|_| self.is_dry_run()).and_then(|json| decode::<Value>(&json).ok()) {
            json_patch::merge(&mut whole, &json!({"spec": scale_of(after)["spec"]}));
            run.held.planned.insert(key, Some(whole.to_string().into()));
        }
    }
}

/// The result of a write that rests on an earlier planned one, which the server knows nothing of.
fn plan_offline(call: &Call<'_>, write: &Write, planned: &Value) -> Result<Bytes, Fault> {
    match (write, planned.is_null()) {
        (Write::Create(_), false) => {
            let message = format!("{}: this dry run has already planned it", call.access());
            Err(Fault { kind: ErrorKind::AlreadyExists, message, code: Some(409) })
        }
        (Write::Replace(_) | Write::Merge { .. } | Write::JsonPatch { .. }, true) => {
            Err(not_found(call.target, call.name))
        }
        _ => {
            let mut after = write.predict(planned)?;
            if let Some(start) = after["metadata"]["generateName"].as_str().filter(|_| call.name.is_empty()) {
                after["metadata"]["name"] = json!(format!("{start}{:05x}", fastrand::u32(..1 << 20)));
            }
            Ok(after.to_string().into())
        }
    }
}
