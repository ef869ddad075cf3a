//! The reads, writes and deletes for one owner's children.
//!
//! Every write and delete names the version that it was decided on. So a stale cache can cost a second attempt, but
//! can't make the chore take or delete what is another's.

use std::cell::Cell;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use serde_json::{Value, json};

use super::child::{Child, LABEL};
use crate::chore::OWNER_INDEX;
use crate::effect::{
    Delete, DeleteOptions, DeleteTarget, IndexEntry, List, Note, Removal, Target, WriteBody, WriteOptions,
};
use crate::fault::{Cause, ErrorKind, Fault};
use crate::kubernetes::path::FieldPath;
use crate::kubernetes::{ListOptions, Object, applied, decode, exact};
use crate::script::host::{Host, Owner};

/// No stored object has this version, and a server ignores it when it creates one. So an apply with it only creates.
const NO_VERSION: &str = "1";

pub struct Family<'a> {
    host: &'a Host,
    owner: &'a Owner,
    exact: &'a [FieldPath],
    /// `None` until it matters.
    owner_stays: Cell<Option<bool>>,
    /// `None` until there is something to prune.
    may_prune: Cell<Option<bool>>,
}

impl<'a> Family<'a> {
    pub fn new(host: &'a Host, owner: &'a Owner, exact: &'a [FieldPath]) -> Self {
        Self { host, owner, exact, owner_stays: Cell::new(owner.is_going.then_some(false)), may_prune: Cell::new(None) }
    }

    pub fn keep(&self, child: &Child) -> Result<Bytes, Fault> {
        let as_given = || Bytes::from(child.object.to_string());
        self.host.despite_conflicts(&WriteOptions::default(), |options, is_first| {
            let stored = self.host.get(&Target { cached: is_first, ..child.target.clone() }, &child.name)?;
            let version = match &stored {
                Some(stored) if !self.is_own(stored) => {
                    return if self.owner_stays()? { Err(self.refusal(child, stored)) } else { Ok(as_given()) };
                }
                // One that is going is made anew when it has gone.
                Some(stored) if stored.deleting || self.is_right(child, stored)? || !self.owner_stays()? => {
                    return Ok(stored.json.clone());
                }
                None if !self.owner_stays()? => return Ok(as_given()),
                Some(stored) => &stored.resource_version,
                None => NO_VERSION,
            };
            let mut object = child.object.clone();
            object["metadata"]["resourceVersion"] = version.into();
            match self.host.apply(&child.target, object, options, self.exact) {
                Err(refusal) if refusal.code == Some(422) && stored.as_ref().is_some_and(|it| self.is_edited(it)) => {
                    self.overwrite(child, version, options, refusal)
                }
                // The namespace takes the owner with it.
                Err(fault)
                    if fault.cause == Some(Cause::TerminatingNamespace) && self.owner.target.namespace.is_some() =>
                {
                    self.owner_stays.set(Some(false));
                    Ok(as_given())
                }
                applied => applied,
            }
        })
    }

    fn is_edited(&self, stored: &Object) -> bool {
        decode(&stored.json).is_ok_and(|it| applied::has_other_writer(&it, &self.host.ownership.chore.field_manager()))
    }

    /// An apply merges lists with another's edit, and the result may be invalid, as two ports of one name are. A merge
    /// patch replaces them. If that is refused too, the fault is the script's.
    fn overwrite(&self, child: &Child, version: &str, options: &WriteOptions, refusal: Fault) -> Result<Bytes, Fault> {
        let patch = |patch: Value| {
            self.host.write(child.target.clone(), WriteBody::Merge { name: child.name.clone(), patch }, options)
        };
        let pinned = |mut object: Value, stored: &Value| {
            object["metadata"]["resourceVersion"] = stored["metadata"]["resourceVersion"].clone();
            object
        };
        let mut content = child.object.clone();
        content["metadata"] = json!({"resourceVersion": version});
        let patched = match patch(content) {
            Err(fault) if fault.kind == ErrorKind::Invalid => return Err(refusal),
            patched => decode(&patched?)?,
        };
        self.host.warn(format!("another's edit did not merge, so the child's lists were replaced: {refusal}"))?;
        let json = self.host.apply(&child.target, pinned(child.object.clone(), &patched), options, self.exact)?;
        // While the patch owns those fields too, no later apply could remove one.
        let stored = decode(&json)?;
        match applied::without_updates(&stored, &self.host.ownership.chore.field_manager()) {
            Some(entries) => patch(pinned(json!({"metadata": {"managedFields": entries}}), &stored)),
            None => Ok(json),
        }
    }

    pub fn prune(&self, owned: &Target, children: &[Child]) -> Result<(), Fault> {
        let mut list = List {
            target: Target { cached: true, ..owned.clone() },
            options: ListOptions {
                label_selector: format!("{LABEL}={}", self.host.ownership.chore.short()),
                ..Default::default()
            },
            by: Some(IndexEntry { index: OWNER_INDEX.into(), value: self.owner.uid.clone() }),
            continues: None,
            may_resume: true,
        };
        loop {
            let page = self.host.list(list.clone())?;
            for object in page.items {
                let key = owned.key_of(&object);
                if children.iter().all(|child| child.key != key) {
                    self.delete(owned, object)?;
                }
            }
            list.continues = page.next;
            if list.continues.is_none() {
                return Ok(());
            }
        }
    }

    fn delete(&self, owned: &Target, listed: Arc<Object>) -> Result<(), Fault> {
        let target = Target::new(&owned.cluster, owned.resource.clone(), listed.namespace.as_deref());
        self.host.despite_conflicts(&WriteOptions::default(), |_, is_first| {
            let object = if is_first { Some(listed.clone()) } else { self.host.get(&target, &listed.name)? };
            let is_left_over = |it: &Arc<Object>| !it.deleting && self.is_own(it) && it.labels()[LABEL].is_string();
            let Some(object) = object.filter(is_left_over) else { return Ok(()) };
            if self.may_prune()? {
                let (uid, resource_version) = (Some(object.uid.to_string()), Some(object.resource_version.to_string()));
                let object =
                    DeleteTarget { name: object.name.to_string(), uid, resource_version, ..Default::default() };
                self.host.delete(Delete::new(Removal::Delete, target.clone(), object, DeleteOptions::default()))?;
            }
            Ok(())
        })
    }

    /// The garbage collector's delete of a child can be seen before that of its owner, so the event is not enough.
    fn owner_stays(&self) -> Result<bool, Fault> {
        let stays = match self.owner_stays.get() {
            Some(known) => known,
            None => self.owner.read_again(self.host)?.is_some_and(|owner| !owner.deleting),
        };
        self.owner_stays.set(Some(stays));
        Ok(stays)
    }

    /// What the script has named for an older version of the owner is no reason to delete what a newer one may want.
    fn may_prune(&self) -> Result<bool, Fault> {
        if let Some(known) = self.may_prune.get() {
            return Ok(known);
        }
        let present = self.owner.read_again(self.host)?.filter(|owner| !owner.deleting);
        let is_current = present.as_ref().is_some_and(|present| self.owner.is_as_seen(present));
        if present.is_some() && !is_current {
            self.host.warn("the owner has changed during this run, so its next run prunes its children".into())?;
            self.host.note(Note::Requeue(Duration::ZERO))?;
        }
        self.may_prune.set(Some(is_current));
        Ok(is_current)
    }

    /// Another controller of the owner may have children too. If the label was removed, the chore's fields still tell.
    fn is_own(&self, object: &Object) -> bool {
        let chore = &self.host.ownership.chore;
        let has_applied =
            || decode(&object.json).is_ok_and(|stored| applied::has_applied(&stored, &chore.field_manager()));
        object.controller().is_some_and(|controller| controller.uid == self.owner.uid)
            && object.labels()[LABEL].as_str().map_or_else(has_applied, |name| name == chore.short())
    }

    fn is_right(&self, child: &Child, stored: &Object) -> Result<bool, Fault> {
        let (stored, manager): (Value, _) = (decode(&stored.json)?, self.host.ownership.chore.field_manager());
        Ok(applied::is_applied(&child.object, &stored, &manager)
            && exact::removals(&child.object, &stored, &manager, self.exact)?.is_empty())
    }

    fn refusal(&self, child: &Child, stored: &Object) -> Fault {
        let whose = match stored.controller() {
            None => "has no controller".into(),
            Some(it) if it.uid == self.owner.uid => {
                format!("lacks the label {LABEL}={}", self.host.ownership.chore.short())
            }
            Some(it) if it.name == self.owner.name => format!("belongs to another {} `{}`", it.kind, it.name),
            Some(it) => format!("belongs to the {} `{}`", it.kind, it.name),
        };
        let object = child.target.object_ref(&child.name);
        let message =
            format!("{object} exists and {whose}, so it was left alone: delete it, or give the child another name");
        Fault::new(ErrorKind::AlreadyExists, message)
    }
}
