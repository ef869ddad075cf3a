//! Finds out what an object is ahead of a write or a delete, and makes the checks that depend on that.
//!
//! The layers below read it from the effect's `before`.

use std::rc::Rc;

use serde_json::json;

use self::held::Held;
use super::Layer;
use super::grants::{Grants, reserved};
use crate::chore::permission::Verb;
use crate::effect::{Before, Effect, Handler, Look, Means, Reply, Target, Write, WriteBody, wrong_reply};
use crate::fault::Fault;
use crate::run::event::Event;

mod held;
#[cfg(test)]
mod tests;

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

pub struct Inspect {
    grants: Rc<Grants>,
    held: Held,
}

impl Layer for Inspect {
    fn handle(&mut self, effect: &mut Effect, next: &mut dyn Handler) -> Result<Reply, Fault> {
        match effect {
            Effect::Write(write) => {
                write.before = self.look(&write.target, write.body.verb(), write.body.name(), next)?;
                self.prevent_ungranted_create(write)?;
                self.refuse_making_own_object(write)?;
            }
            Effect::Delete(delete) => {
                delete.before = self.look(&delete.target, delete.removal.verb(), &delete.object.name, next)?;
                if delete.before.is_absent() {
                    return Ok(Reply::AlreadyGone);
                }
            }
            _ => {}
        }
        let reply = next.handle(effect)?;
        self.hold(effect, &reply);
        Ok(reply)
    }
}

impl Inspect {
    pub fn new(grants: Rc<Grants>, event: &Event, memory_limit: u64) -> Self {
        let mut held = Held::new(memory_limit);
        if let Some((subject, json)) = event.stored_object() {
            held.keep(subject.key(), json.clone());
        }
        Self { grants, held }
    }

    pub fn held_bytes(&self) -> usize {
        self.held.bytes()
    }

    fn look(&mut self, target: &Target, verb: Verb, name: &str, next: &mut dyn Handler) -> Result<Before, Fault> {
        let key = target.key(name);
        // Only its present metadata can tell whether such an object is one of the daemon's own.
        let fresh = self.grants.own.is_told_by_metadata(&target.resource, target.namespace());
        let means = self.means(target, verb, name, fresh);
        let look = Look { target: target.clone(), name: name.into(), verb, in_hand: self.held.get(&key), fresh, means };
        let Reply::Before(before) = next.handle(&mut Effect::Look(look))? else { return Err(wrong_reply()) };
        if fresh && matches!(before, Before::Unknown) {
            return Err(self.grants.refusal(&target.access(Verb::Get, name)));
        }
        if let Some(json) = before.json() {
            self.held.keep(key, json.clone());
        }
        Ok(before)
    }

    fn means(&self, target: &Target, verb: Verb, name: &str, fresh: bool) -> Means {
        let whole = target.with_subresource(None);
        // The daemon may read the ConfigMaps of its own namespace in any case.
        let is_daemons_to_read = fresh && whole.resource.is("configmaps", "");
        if verb == Verb::Create && target.subresource().is_none() {
            Means::AssumeAbsent
        } else if is_daemons_to_read || self.grants.allows(&whole, Verb::Get, name) {
            Means::Get
        } else if verb == Verb::Patch {
            Means::EmptyPatch
        } else if (fresh || self.grants.has_approval) && self.grants.allows(&whole, Verb::List, name) {
            Means::List
        } else {
            Means::None
        }
    }

    /// An apply, and some replaces, create what is absent. With a UID in the body, the server refuses to.
    fn prevent_ungranted_create(&self, write: &mut Write) -> Result<(), Fault> {
        let Write { target, body, before, .. } = write;
        let can_create = match body {
            _ if target.subresource().is_some() => false,
            WriteBody::Apply(_) => true,
            WriteBody::Replace(_) => CREATED_BY_PUT.contains(&target.resource.plural.as_str()),
            _ => false,
        };
        let has_uid = body.value()["metadata"]["uid"].as_str().is_some_and(|uid| !uid.is_empty());
        if !can_create || has_uid || self.grants.allows(target, Verb::Create, body.name()) {
            return Ok(());
        }
        let Some(uid) = before.value()["metadata"]["uid"].as_str() else {
            return Err(self.grants.refusal(&target.access(Verb::Create, body.name())));
        };
        if let Some(object) = body.object_mut() {
            object["metadata"]["uid"] = json!(uid);
        }
        Ok(())
    }

    fn refuse_making_own_object(&self, write: &Write) -> Result<(), Fault> {
        let (own, resource) = (&self.grants.own, &write.target.resource);
        if own.is_told_by_metadata(resource, write.target.namespace())
            && own.has_metadata(resource, &write.body.predict(write.before.value())?)
        {
            return Err(reserved(&write.access()));
        }
        Ok(())
    }

    /// Keeps the objects that pass by, so that a later write to one needs no request to look.
    fn hold(&mut self, effect: &Effect, reply: &Reply) {
        match (effect, reply) {
            (Effect::Get(get), Reply::Object(Some(object))) if !get.target.is_scale() && !object.is_partial => {
                self.held.keep(get.target.key_of(object), object.json.clone());
            }
            (Effect::List(list), Reply::Page(page))
                if !list.options.metadata_only && self.grants.may_change(&list.target) =>
            {
                for object in page.items.iter().filter(|object| !object.is_partial) {
                    self.held.keep(list.target.key_of(object), object.json.clone());
                }
            }
            (Effect::Write(write), Reply::Written(written)) => {
                let key = write.target.key(&written.name);
                if write.target.is_scale() {
                    self.held.forget(&key);
                } else {
                    self.held.keep(key, written.object.clone());
                }
            }
            (Effect::Delete(delete), _) => self.held.forget(&delete.target.key(&delete.object.name)),
            _ => {}
        }
    }
}
