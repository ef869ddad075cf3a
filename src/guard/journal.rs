//! Has the journal keep what a delete or a write replaces, before that is sent.
//!
//! The request then names the version that was kept, so the journal never holds another than the one that went.

use std::cell::Cell;
use std::rc::Rc;

use serde_json::Value;

use super::Layer;
use super::grants::Grants;
use crate::chore::brakes::Undo;
use crate::chore::permission::Verb;
use crate::effect::{
    Before, Delete, Effect, Entry, Handler, Kept, Look, Means, Removal, Reply, Target, Write, wrong_reply,
};
use crate::fault::{ErrorKind, Fault};
use crate::kubernetes::lean::decode_lean;
use crate::run::diff;

#[cfg(test)]
mod tests;

/// An object that others keep writing is deleted by its UID alone after this many.
const MAX_CONFLICTS: u32 = 3;

pub struct Journal {
    grants: Rc<Grants>,
    undo: Undo,
    is_retry: bool,
    has_entries: Cell<bool>,
}

/// What became of the attempt to keep something.
enum Keeping {
    Kept,
    /// The object is absent, or an earlier write of this plan made it.
    NothingToKeep,
    Failed(String),
}

impl Layer for Journal {
    fn handle(&mut self, effect: &mut Effect, next: &mut dyn Handler) -> Result<Reply, Fault> {
        let next = &mut |effect: &mut Effect| {
            let reply = next.handle(effect);
            self.has_entries.update(|has| has || matches!((&*effect, &reply), (Effect::Journal(_), Ok(Reply::Done))));
            reply
        };
        match effect {
            Effect::Delete(delete) if self.undo != Undo::Off => self.delete(delete, next),
            Effect::Write(write) if self.undo == Undo::Changes && write.body.verb() != Verb::Create => {
                self.write(write, next)
            }
            _ => next.handle(effect),
        }
    }
}

impl Journal {
    pub fn new(grants: Rc<Grants>, undo: Undo) -> Self {
        Self { grants, undo, is_retry: false, has_entries: false.into() }
    }

    pub fn for_attempt(self, attempt: u32) -> Self {
        Self { is_retry: attempt > 1, ..self }
    }

    pub fn has_entries(&self) -> bool {
        self.has_entries.get()
    }

    fn delete(&self, delete: &mut Delete, next: &mut dyn Handler) -> Result<Reply, Fault> {
        // These are often refused, again and again, and each attempt would otherwise take room in the journal.
        if self.is_retry || delete.removal == Removal::Evict {
            match next.handle(&mut Effect::TryDelete(delete.clone())) {
                Err(refusal) if refusal.code.is_some() => return Err(refusal),
                _ => {}
            }
        }
        let whole = delete.target.with_subresource(None);
        let wanted = [("uid", &delete.object.uid), ("resourceVersion", &delete.object.resource_version)];
        let is_another = wanted
            .iter()
            .any(|(field, wanted)| wanted.as_ref().is_some_and(|wanted| wanted != delete.before.metadata(field)));
        let mut unreadable = None;
        if is_another || matches!(delete.before, Before::Unknown) {
            unreadable = self.look_again(&whole, &delete.object.name, &mut delete.before, next)?;
        }
        let mut conflicts = 0;
        loop {
            let mut sent = delete.clone();
            let keeping = match unreadable.take() {
                Some(why) => Keeping::Failed(why),
                None if delete.before.is_absent() => return Ok(Reply::AlreadyGone),
                // No undo brings back what is going anyway, and a stuck object would fill the journal.
                None if !delete.before.metadata("deletionTimestamp").is_empty() => Keeping::Kept,
                None => keep_object(&whole, delete, next)?,
            };
            match keeping {
                Keeping::NothingToKeep => {}
                Keeping::Kept => pin(&mut sent, conflicts < MAX_CONFLICTS),
                Keeping::Failed(why) if self.undo == Undo::Unstated => delete.beyond_undo = Some(why),
                Keeping::Failed(why) => return Err(refusal(&delete.access(), &why)),
            }
            let is_pinned = sent.object.resource_version != delete.object.resource_version;
            let conflict = match next.handle(&mut Effect::Delete(sent)) {
                Err(fault) if fault.kind == ErrorKind::Conflict && is_pinned => fault,
                reply => return reply,
            };
            let version = delete.before.metadata("resourceVersion").to_owned();
            unreadable = self.look_again(&whole, &delete.object.name, &mut delete.before, next)?;
            if unreadable.is_none() && delete.before.metadata("resourceVersion") == version {
                return Err(conflict);
            }
            conflicts += 1;
        }
    }

    fn write(&self, write: &mut Write, next: &mut dyn Handler) -> Result<Reply, Fault> {
        let own_version = write.body.value()["metadata"]["resourceVersion"].as_str().map(str::to_owned);
        let is_another = own_version.as_ref().is_some_and(|own| own != write.before.metadata("resourceVersion"));
        if is_another || matches!(write.before, Before::Unknown) {
            self.look_before_write(write, next)?;
        }
        let mut conflicts = 0;
        loop {
            let (mut sent, version) = (write.clone(), write.before.metadata("resourceVersion").to_owned());
            if !matches!(write.before, Before::Stored { .. }) {
                return next.handle(&mut Effect::Write(sent));
            }
            if own_version.is_none() {
                sent.body.require("resourceVersion", &version);
            }
            let conflict = match keep_fields(&sent, next).and_then(|()| next.handle(&mut Effect::Write(sent))) {
                Err(fault) if fault.kind == ErrorKind::Conflict && own_version.is_none() => fault,
                reply => return reply,
            };
            self.look_before_write(write, next)?;
            conflicts += 1;
            if conflicts > 3 * MAX_CONFLICTS || write.before.metadata("resourceVersion") == version {
                return Err(conflict);
            }
        }
    }

    fn look_before_write(&self, write: &mut Write, next: &mut dyn Handler) -> Result<(), Fault> {
        match self.look_again(&write.target, write.body.name(), &mut write.before, next)? {
            Some(why) => Err(refusal(&write.access(), &why)),
            None => Ok(()),
        }
    }

    /// Reads the object anew, by the chore's own rights. Returns why it could not.
    fn look_again(
        &self,
        target: &Target,
        name: &str,
        before: &mut Before,
        next: &mut dyn Handler,
    ) -> Result<Option<String>, Fault> {
        let whole = target.with_subresource(None);
        let means = if self.grants.allows(&whole, Verb::Get, name) {
            Means::Get
        } else if self.grants.allows(&whole, Verb::List, name) {
            Means::List
        } else if self.grants.allows(target, Verb::Patch, name) {
            Means::EmptyPatch
        } else {
            let grant = whole.access(Verb::Get, name).as_grant();
            return Ok(Some(format!("the chore may not read it; add to its permissions: {grant}")));
        };
        let look =
            Look { target: target.clone(), name: name.into(), verb: Verb::Get, in_hand: None, fresh: true, means };
        match next.handle(&mut Effect::Look(look)) {
            Ok(Reply::Before(found)) => *before = found,
            Ok(_) => return Err(wrong_reply()),
            Err(fault) if fault.kind.is_fatal() || fault.kind == ErrorKind::Denied => return Err(fault),
            Err(fault) => return Ok(Some(format!("it can't be read: {fault}"))),
        }
        Ok(None)
    }
}

fn keep_object(whole: &Target, delete: &Delete, next: &mut dyn Handler) -> Result<Keeping, Fault> {
    let mut object = match &delete.before {
        Before::Stored { value, .. } => value.clone(),
        Before::Absent | Before::Planned(_) => return Ok(Keeping::NothingToKeep),
        Before::Unknown => return Ok(Keeping::Failed("it can't be read".into())),
    };
    if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.remove("managedFields");
    }
    keep(whole, &delete.object.name, &delete.before, Kept::Object(object), next)
}

/// A dry run shows what the write changes, with the server's defaults.
fn keep_fields(write: &Write, next: &mut dyn Handler) -> Result<(), Fault> {
    let Reply::Written(tried) = next.handle(&mut Effect::Try(write.clone()))? else { return Err(wrong_reply()) };
    let fields = diff::replaced(write.before.value(), &write.target.shown(decode_lean(&tried.object)?));
    if fields.is_empty() {
        return Ok(());
    }
    match keep(&write.target, write.body.name(), &write.before, Kept::Fields(fields), next)? {
        Keeping::Failed(why) => Err(refusal(&write.access(), &why)),
        Keeping::Kept | Keeping::NothingToKeep => Ok(()),
    }
}

fn keep(target: &Target, name: &str, before: &Before, kept: Kept, next: &mut dyn Handler) -> Result<Keeping, Fault> {
    let target = Target { cached: false, ..target.clone() };
    let entry = Entry { target, name: name.into(), uid: before.metadata("uid").into(), kept };
    match next.handle(&mut Effect::Journal(entry))? {
        Reply::Dropped(why) => Ok(Keeping::Failed(why)),
        _ => Ok(Keeping::Kept),
    }
}

/// The script's own preconditions stay as they are.
fn pin(delete: &mut Delete, with_version: bool) {
    let known = |field| Some(delete.before.metadata(field).to_owned()).filter(|text| !text.is_empty());
    delete.object.uid = delete.object.uid.take().or(known("uid"));
    if with_version {
        delete.object.resource_version = delete.object.resource_version.take().or(known("resourceVersion"));
    }
}

fn refusal(access: &impl std::fmt::Display, why: &str) -> Fault {
    Fault::denied(format!("the chore states `undo`, so it may not {access}, which the journal can't keep: {why}"))
}
