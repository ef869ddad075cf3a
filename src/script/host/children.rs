//! Makes the children of an event's object the ones that the script names.
//!
//! Every write and delete names the version that it was decided on. So a stale cache can cost a second attempt, but
//! can't make the chore take or delete what is another's.

use std::cell::Cell;
use std::sync::Arc;

use bytes::Bytes;
use serde_json::Value;

use self::child::{Child, LABEL, Owned};
use super::{Host, Owner};
use crate::chore::OWNER_INDEX;
use crate::effect::{
    Delete, DeleteOptions, DeleteTarget, Effect, IndexEntry, List, Removal, Reply, Target, WriteOptions, wrong_reply,
};
use crate::fault::{Cause, ErrorKind, Fault};
use crate::kubernetes::path::FieldPath;
use crate::kubernetes::resource::ResourceName;
use crate::kubernetes::{ListOptions, Object, applied, decode};

mod child;

/// No stored object has this version, and a server ignores it when it creates one. So an apply with it only creates.
const NO_VERSION: &str = "1";

impl Host {
    /// Returns each child as it is stored, or as it was given if it is not.
    pub fn children(&self, owner: &Owner, objects: Vec<Value>, exact: &[FieldPath]) -> Result<Vec<Bytes>, Fault> {
        let owned = self.owned(owner)?;
        let children = Child::all(objects, owner, &owned, &self.ownership.chore)?;
        if self.has_named_children.replace(true) {
            return Err(Fault::invalid("a second call of `children` would delete those of the first: name all in one"));
        }
        let family = Family { host: self, owner, exact, owner_stays: Cell::new(owner.is_going.then_some(false)) };
        // One child's trouble keeps no other from being repaired, but nothing is deleted after it.
        let (mut stored, mut first_fault) = (Vec::new(), None);
        for child in &children {
            match family.keep(child) {
                Ok(json) => stored.push(json),
                Err(fault) if fault.kind.is_fatal() => return Err(fault),
                Err(fault) => _ = first_fault.get_or_insert(fault),
            }
        }
        first_fault.map_or(Ok(()), Err)?;
        owned.iter().filter(|_| !owner.is_going).try_for_each(|owned| family.prune(&owned.target, &children))?;
        Ok(stored)
    }

    fn owned(&self, owner: &Owner) -> Result<Vec<Owned>, Fault> {
        if self.ownership.owns.is_empty() {
            let resource = &owner.target.resource;
            return Err(Fault::invalid(format!(
                "the watch of {resource} owns nothing: list its children's resources under `owns`"
            )));
        }
        let describe = |resource: &ResourceName| {
            let target = Target { resource: resource.clone(), ..owner.target.clone() };
            match self.send(Effect::Discover(target.clone())) {
                Ok(Reply::Api(api)) => Ok(Some(Owned { target, api })),
                Ok(_) => Err(wrong_reply()),
                // It has nothing to prune, and a script may well name such children only where they can exist.
                Err(fault) if fault.is_missing_resource() => Ok(None),
                Err(fault) if fault.cause == Some(Cause::ClusterScoped) => Err(Fault::invalid(format!(
                    "an object in a namespace can't own {resource}, which are in none: take them out of `owns`"
                ))),
                Err(fault) => Err(fault),
            }
        };
        self.ownership.owns.iter().filter_map(|resource| describe(resource).transpose()).collect()
    }
}

struct Family<'a> {
    host: &'a Host,
    owner: &'a Owner,
    exact: &'a [FieldPath],
    /// `None` until it matters.
    owner_stays: Cell<Option<bool>>,
}

impl Family<'_> {
    fn keep(&self, child: &Child) -> Result<Bytes, Fault> {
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

    fn prune(&self, owned: &Target, children: &[Child]) -> Result<(), Fault> {
        let mut list = List {
            target: Target { cached: true, ..owned.clone() },
            options: ListOptions {
                label_selector: format!("{LABEL}={}", self.host.ownership.chore),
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
            // Without the label, it may be the child that the owner's own controller has made.
            let is_left_over = |it: &Arc<Object>| !it.deleting && self.is_own(it) && it.labels()[LABEL].is_string();
            let Some(object) = object.filter(is_left_over) else { return Ok(()) };
            if self.owner_stays()? {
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

    fn is_own(&self, object: &Object) -> bool {
        object.controller().is_some_and(|controller| controller.uid == self.owner.uid)
            && object.labels()[LABEL].as_str().is_none_or(|chore| chore == self.host.ownership.chore.as_str())
    }

    fn is_right(&self, child: &Child, stored: &Object) -> Result<bool, Fault> {
        let (stored, manager): (Value, _) = (decode(&stored.json)?, self.host.ownership.chore.field_manager());
        Ok(applied::is_applied(&child.object, &stored, &manager)
            && applied::removals(&child.object, &stored, &manager, self.exact).is_empty())
    }

    fn refusal(&self, child: &Child, stored: &Object) -> Fault {
        let whose = match stored.controller() {
            None => "has no controller".into(),
            Some(it) if it.uid == self.owner.uid => format!("is the child of the chore {}", stored.labels()[LABEL]),
            Some(it) if it.name == self.owner.name => format!("belongs to another {} `{}`", it.kind, it.name),
            Some(it) => format!("belongs to the {} `{}`", it.kind, it.name),
        };
        let object = child.target.object_ref(&child.name);
        let message =
            format!("{object} exists and {whose}, so it was left alone: delete it, or give the child another name");
        Fault::new(ErrorKind::AlreadyExists, message)
    }
}
