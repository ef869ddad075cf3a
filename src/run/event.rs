//! What started a run, as the script's `event` shows it.

use std::collections::BTreeMap;

use bytes::Bytes;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::chore::{EventType, WatchScope};
use crate::kubernetes::Object;
use crate::kubernetes::resource::ResourceName;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Event {
    pub kind: EventType,
    /// The trigger's name.
    pub trigger: String,
    /// Counted from 1.
    pub attempt: u32,
    pub scheduled_at: Option<Timestamp>,
    pub body: Option<Value>,
    /// Who asked for the run, or whose request is reviewed.
    pub caller: Option<String>,
    /// On hook events. Names are in lower case.
    pub headers: Option<BTreeMap<String, String>>,
    /// On watch and admission events.
    pub subject: Option<Subject>,
    /// On watch events.
    pub observed: Option<Observed>,
    /// On admission events.
    pub review: Option<Review>,
    /// On conversion events.
    pub conversion: Option<Conversion>,
}

impl Event {
    /// A first attempt with no details, from a trigger named after the type.
    pub fn new(kind: EventType) -> Self {
        Self {
            kind,
            trigger: kind.as_str().into(),
            attempt: 1,
            scheduled_at: None,
            body: None,
            caller: None,
            headers: None,
            subject: None,
            observed: None,
            review: None,
            conversion: None,
        }
    }

    /// For an object of `resource` that is wanted in the version `to`.
    pub fn converting(resource: &ResourceName, object: &Value, to: &str) -> Self {
        let text = |value: &Value| value.as_str().map(str::to_owned);
        let subject = Subject {
            cluster: String::new(),
            resource: resource.clone(),
            namespace: text(&object["metadata"]["namespace"]),
            name: text(&object["metadata"]["name"]).unwrap_or_default(),
            object: Some(object.to_string().into()),
            old: None,
            initial: false,
            is_partial: false,
        };
        let from = object["apiVersion"].as_str().and_then(|text| text.rsplit('/').next()).unwrap_or_default();
        let conversion = Conversion { from: from.into(), to: to.into() };
        Self { subject: Some(subject), conversion: Some(conversion), ..Self::new(EventType::Convert) }
    }

    /// The whole object of a watch event, unless it has been deleted.
    pub fn stored_object(&self) -> Option<(&Subject, &Bytes)> {
        let subject = self.subject.as_ref()?;
        if !self.kind.is_watch() || self.kind == EventType::Deleted || subject.is_partial {
            return None;
        }
        Some((subject, subject.object.as_ref()?))
    }
}

/// The object that an event is about. Objects are JSON text until a worker needs them.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Subject {
    /// Empty for the local cluster.
    pub cluster: String,
    pub resource: ResourceName,
    pub namespace: Option<String>,
    pub name: String,
    pub object: Option<Bytes>,
    pub old: Option<Bytes>,
    pub initial: bool,
    /// The objects hold only their metadata, or what `keep` names.
    pub is_partial: bool,
}

impl Subject {
    pub fn key(&self) -> String {
        self.resource.object_key(&self.cluster, self.namespace.as_deref(), &self.name)
    }

    /// What an event of a watch on `scope` says about `object`.
    pub fn watched(object: &Object, scope: &WatchScope) -> Self {
        Self {
            cluster: scope.cluster.clone(),
            resource: scope.resource.clone(),
            namespace: object.namespace.as_deref().map(Into::into),
            name: object.name.to_string(),
            object: Some(object.json.clone()),
            old: None,
            initial: false,
            is_partial: scope.is_partial(),
        }
    }
}

/// When and how a watch learned of a change.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Observed {
    pub at: Timestamp,
    /// It was found by a list, so it may have happened long before.
    pub relisted: bool,
}

impl Observed {
    pub fn now(relisted: bool) -> Self {
        Self { at: Timestamp::now(), relisted }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Review {
    pub operation: String,
    /// The request's `userInfo`.
    pub user: Value,
}

/// Both are versions without their group, such as `v1`.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Conversion {
    pub from: String,
    pub to: String,
}
