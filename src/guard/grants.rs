//! What one chore may touch, and the words of a refusal. Three layers consult it.

use std::sync::Arc;

use super::OwnObjects;
use crate::chore::permission::{Access, Verb};
use crate::chore::{ChoreName, ChoreSpec, Reach};
use crate::effect::Target;
use crate::fault::Fault;

pub struct Grants {
    pub chore: ChoreName,
    pub reach: Arc<Reach>,
    /// No permission opens these.
    pub own: Arc<OwnObjects>,
    /// Its plans name objects by UID, so a delete is worth a list to learn that.
    pub has_approval: bool,
    /// The names of its watch triggers.
    pub watches: Vec<String>,
    advice: Option<&'static str>,
}

impl Grants {
    pub fn new(spec: &ChoreSpec, reach: Arc<Reach>, own: Arc<OwnObjects>, advice: Option<&'static str>) -> Self {
        Self {
            chore: spec.name.clone(),
            reach,
            own,
            has_approval: spec.approval.is_some(),
            watches: spec.watch_names().map(Into::into).collect(),
            advice,
        }
    }

    pub fn allows(&self, target: &Target, verb: Verb, name: &str) -> bool {
        self.reach.permissions.allows(&target.access(verb, name))
    }

    /// Whether the chore may change or delete some object of the target's resource.
    pub fn may_change(&self, target: &Target) -> bool {
        let mut grants =
            self.reach.permissions.resources.iter().filter(|grant| grant.resource.same_objects(&target.resource));
        grants.any(|grant| grant.verbs.iter().any(|verb| matches!(verb, Verb::Update | Verb::Patch | Verb::Delete)))
    }

    /// A call on one object that names no namespace is a slip, which a grant for all namespaces would not mend.
    fn lacks_only_a_namespace(&self, access: &Access<'_>) -> bool {
        let permissions = &self.reach.permissions;
        let mut granted = permissions.resources.iter().flat_map(|grant| grant.namespaces.iter().flatten());
        let is_allowed_in = |namespace: &String| permissions.allows(&Access { namespace: Some(namespace), ..*access });
        access.namespace.is_none() && access.verb != Verb::List && granted.any(is_allowed_in)
    }

    pub fn refusal(&self, access: &Access<'_>) -> Fault {
        let fix = match self.advice {
            Some(advice) => advice.into(),
            None if self.reach.permissions.allows_some_name(access) => {
                "add the name to `names` in its permission".into()
            }
            None if self.lacks_only_a_namespace(access) => "give its handle one of the permission's namespaces".into(),
            None => format!("add to its permissions: {}", access.as_grant()),
        };
        Fault::denied(format!("`{}` may not {access}; {fix}", self.chore))
    }
}

pub fn reserved(access: &Access<'_>) -> Fault {
    Fault::denied(format!("scripts may not {access}, whatever their permissions: it is reserved for the daemon itself"))
}
