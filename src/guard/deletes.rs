//! Deleting and evicting objects.

use serde_json::{Value, json};

use super::before::Before;
use super::held::key;
use super::{Guard, Target};
use crate::chore::permission::Verb;
use crate::cluster::Request;
use crate::fault::{ErrorKind, Fault};
use crate::kubernetes::decode;
use crate::run::{Change, ObjectChange, diff};

/// The object to remove. Given its UID or resourceVersion, it is removed only if they still hold.
#[derive(Debug, Clone, Default)]
pub struct Victim {
    pub name: String,
    pub namespace: Option<String>,
    pub kind: Option<String>,
    pub uid: Option<String>,
    pub resource_version: Option<String>,
}

#[derive(Debug, Clone, Default)]
pub struct DeleteOptions {
    /// `Background` (the default), `Foreground` or `Orphan`.
    pub propagation: Option<String>,
    pub grace_period_seconds: Option<u64>,
}

impl Guard {
    /// Returns false if the object was already gone.
    pub fn delete(&self, target: &Target, victim: &Victim, options: &DeleteOptions) -> Result<bool, Fault> {
        if target.resource.subresource.is_some() {
            return Err(Fault::invalid(format!("{} is a subresource, which can't be deleted", target.resource)));
        }
        self.remove(target, Verb::Delete, victim, options)
    }

    /// Returns false if the Pod was already gone. A disruption budget's refusal is `Unavailable` with code 429.
    pub fn evict(&self, target: &Target, victim: &Victim, options: &DeleteOptions) -> Result<bool, Fault> {
        self.remove(&target.subresource("eviction"), Verb::Create, victim, options)
    }

    fn remove(&self, target: &Target, verb: Verb, victim: &Victim, options: &DeleteOptions) -> Result<bool, Fault> {
        let propagation = options.propagation.as_deref().unwrap_or("Background");
        if !["Background", "Foreground", "Orphan"].contains(&propagation) {
            return Err(Fault::invalid("`propagation` must be Background, Foreground or Orphan"));
        }
        let target = target.holding(victim.namespace.as_deref())?;
        let call = self.authorize(&target, verb, &victim.name)?;
        if let Some(kind) = victim.kind.as_ref().filter(|kind| **kind != call.api.kind) {
            return Err(Fault::invalid(format!("the object is a {kind}, but the handle is for {}", target.resource)));
        }
        self.check_may_change()?;
        let before = self.before(&call)?;
        if matches!(before, Before::Absent | Before::Planned(Value::Null)) {
            return Ok(false);
        }
        self.spend_write(true)?;

        let label = if verb == Verb::Delete { "delete" } else { "evict" };
        let change = ObjectChange::new(label, target.object(call.name), diff::objects(before.value(), &Value::Null));
        let unverified = matches!(before, Before::Planned(_));
        let _in_flight = (!self.is_dry_run()).then(|| self.services.ledger.begin(&target, call.name));
        let answer = if unverified {
            check_preconditions(victim, before.value())?;
            Value::Null
        } else {
            let options = json!({
                "apiVersion": "v1",
                "kind": "DeleteOptions",
                "propagationPolicy": propagation,
                "gracePeriodSeconds": options.grace_period_seconds,
                "preconditions": {"uid": victim.uid, "resourceVersion": victim.resource_version},
                "dryRun": self.is_dry_run().then_some(["All"]),
            });
            let request = if verb == Verb::Delete {
                Request::delete(call.path(), &options)
            } else {
                let metadata = json!({"name": victim.name, "namespace": target.namespace});
                let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": metadata, "deleteOptions": options});
                // Here 429 means that a disruption budget said no, which is for the script to handle.
                Request::create(call.path(), &eviction).without_retry()
            };
            match self.send(
                &call,
                request.query("dryRun", if self.is_dry_run() { "All" } else { "" }).fenced(&self.terms.fence),
            ) {
                Err(fault) if fault.is_missing_object() => return Ok(false),
                Err(fault) => return Err(self.note_if_uncertain(fault, change)),
                Ok(answer) => decode(&answer).unwrap_or_default(),
            }
        };

        let key = key(&target, call.namespace(), call.name);
        let mut run = self.run.lock();
        run.held.forget(&key);
        run.tape.changed(&key);
        if self.is_dry_run() {
            run.held.planned.insert(key, None);
        } else if let Some(uid) = [&answer["metadata"], &answer["details"], &before.value()["metadata"]]
            .iter()
            .find_map(|place| place["uid"].as_str())
        {
            self.services.ledger.deleted(uid, &self.chore, self.terms.cause.as_deref());
        }
        drop(run);
        self.note(Change::Object(ObjectChange { unverified, ..change }));
        Ok(true)
    }
}

fn check_preconditions(victim: &Victim, planned: &Value) -> Result<(), Fault> {
    for (field, wanted) in [("uid", &victim.uid), ("resourceVersion", &victim.resource_version)] {
        if wanted.as_ref().is_some_and(|wanted| planned["metadata"][field] != *wanted) {
            let message = format!("the {field} of `{}` has moved on", victim.name);
            return Err(Fault { kind: ErrorKind::Conflict, message, code: Some(409) });
        }
    }
    Ok(())
}
