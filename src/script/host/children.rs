//! Makes the children of an event's object the ones that the script names.

use bytes::Bytes;
use serde_json::Value;

use self::child::{Child, Owned};
use self::family::Family;
use super::{Host, Owner};
use crate::effect::{Effect, Reply, Target, wrong_reply};
use crate::fault::{Cause, Fault};
use crate::kubernetes::exact;
use crate::kubernetes::path::FieldPath;
use crate::kubernetes::resource::ResourceName;

mod child;
mod family;

impl Host {
    /// Returns each child as it is stored, or as it was given if it is not.
    pub fn children(&self, owner: &Owner, objects: Vec<Value>, exact: &[FieldPath]) -> Result<Vec<Bytes>, Fault> {
        let owned = self.owned(owner)?;
        let children = Child::all(objects, owner, &owned, &self.ownership.chore)?;
        if self.has_named_children.replace(true) {
            return Err(Fault::invalid("a second call of `children` would delete those of the first: name all in one"));
        }
        children.iter().try_for_each(|child| exact::refuse_lists(&child.object, exact))?;
        let family = Family::new(self, owner, exact);
        // A Namespace that could not be kept may be someone else's, so those go first and nothing is put into such a one.
        let mut in_order = Vec::from_iter(children.iter().enumerate());
        in_order.sort_by_key(|(_, child)| !child.is_namespace());
        // Otherwise one child's trouble keeps no other from being repaired, but nothing is deleted after it.
        let (mut stored, mut first_fault, mut closed) = (vec![Bytes::new(); children.len()], None, Vec::new());
        for (place, child) in in_order {
            if closed.contains(&child.target.namespace()) {
                continue;
            }
            match family.keep(child) {
                Ok(json) => stored[place] = json,
                Err(fault) if fault.kind.is_fatal() => return Err(fault),
                Err(fault) => {
                    closed.extend(child.is_namespace().then_some(Some(child.name.as_str())));
                    first_fault.get_or_insert(fault);
                }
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
