//! The object of a watch event, as the owner of children and of a status.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Host;
use crate::chore::{ChoreName, ChoreSpec, EventType};
use crate::effect::Target;
use crate::fault::Fault;
use crate::kubernetes::resource::ResourceName;
use crate::kubernetes::{Object, decode};
use crate::run::event::Event;

/// What a script's side has to know of its chore to tell what is its own.
#[derive(Clone, Serialize, Deserialize)]
pub struct Ownership {
    pub chore: ChoreName,
    /// What the event's object may own.
    pub owns: Vec<ResourceName>,
}

impl Ownership {
    pub fn new(spec: &ChoreSpec, event: &Event) -> Self {
        let owns = event.subject.as_ref().map(|it| spec.owned_by(&it.cluster, &it.resource, it.namespace.as_deref()));
        Self { chore: spec.name.clone(), owns: owns.unwrap_or_default() }
    }
}

pub struct Owner {
    pub target: Target,
    pub name: String,
    pub uid: String,
    /// As the event has it.
    pub object: Value,
    /// It is being deleted, or has left the watch.
    pub is_going: bool,
}

impl Owner {
    /// `function` is for the message.
    pub fn of(event: &Event, function: &str) -> Result<Self, Fault> {
        let subject = event.subject.as_ref().filter(|_| event.kind.is_watch());
        let Some((subject, json)) = subject.and_then(|subject| Some((subject, subject.object.as_ref()?))) else {
            return Err(Fault::invalid(format!(
                "`{function}` is for the object of a watch event, and a `{}` run has none: `enqueue` the object, or \
                 use `kubechore run --object`",
                event.kind.as_str()
            )));
        };
        let object: Value = decode(json)?;
        let has_left = matches!(event.kind, EventType::Deleted | EventType::Unmatched | EventType::Finalize);
        Ok(Self {
            target: Target::new(&subject.cluster, subject.resource.clone(), subject.namespace.as_deref()),
            name: subject.name.clone(),
            uid: object["metadata"]["uid"].as_str().unwrap_or_default().into(),
            is_going: has_left || !object["metadata"]["deletionTimestamp"].is_null(),
            object,
        })
    }

    /// Where there is no generation to count the changes of its spec, any change counts.
    pub(super) fn is_as_seen(&self, present: &Object) -> bool {
        let seen = &self.object["metadata"];
        match &seen["generation"] {
            Value::Null => seen["resourceVersion"].as_str().is_none_or(|version| *version == *present.resource_version),
            generation => decode::<Value>(&present.json).is_ok_and(|it| it["metadata"]["generation"] == *generation),
        }
    }

    /// As the server has it now, unless it is gone or another object has its name.
    pub(super) fn read_again(&self, host: &Host) -> Result<Option<Arc<Object>>, Fault> {
        Ok(host.get(&self.target, &self.name)?.filter(|object| *object.uid == self.uid))
    }
}
