//! The request under review, and the event that a script gets for it.

use bytes::Bytes;
use serde::Deserialize;
use serde_json::Value;

use crate::chore::{AdmissionTrigger, EventType};
use crate::json::{self, parts};
use crate::kubernetes::resource::ResourceName;
use crate::run::event::{Event, Review, Subject};

pub struct Request {
    pub uid: String,
    pub resource: ResourceName,
    /// `None` for a cluster-scoped object, and so for a Namespace.
    pub namespace: Option<String>,
    /// Empty if the server is still to pick it.
    pub name: String,
    /// `CREATE`, `UPDATE`, `DELETE` or `CONNECT`.
    pub operation: String,
    /// The `userInfo`.
    pub user: Value,
    pub object: Option<Bytes>,
    pub old: Option<Bytes>,
    pub dry_run: bool,
}

/// An AdmissionRequest, but for its objects.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Sent {
    uid: String,
    resource: SentResource,
    sub_resource: Option<String>,
    namespace: Option<String>,
    name: Option<String>,
    operation: String,
    #[serde(default)]
    user_info: Value,
    dry_run: Option<bool>,
}

#[derive(Deserialize)]
struct SentResource {
    #[serde(default)]
    group: String,
    resource: String,
}

impl Request {
    /// Reads an AdmissionReview. The objects stay text, and share the body's memory.
    pub fn of_review(body: &Bytes) -> Option<Self> {
        let text = *parts::fields(str::from_utf8(body).ok()?)?.get("request")?;
        let (sent, fields): (Sent, _) = (serde_json::from_str(text).ok()?, parts::fields(text)?);
        let [object, old] = ["object", "oldObject"].map(|name| match fields.get(name) {
            None | Some(&"null") => None,
            Some(object) => Some(body.slice_ref(object.as_bytes())),
        });
        let resource = ResourceName {
            subresource: sent.sub_resource.filter(|name| !name.is_empty()),
            ..ResourceName::new(&sent.resource.resource, &sent.resource.group)
        };
        let namespace = match sent.namespace {
            // A Namespace is reported as lying in itself, but on every other event it lies in none.
            Some(name) if !name.is_empty() && !resource.is("namespaces", "") => Some(name),
            _ => None,
        };
        let name = match sent.name {
            Some(name) if !name.is_empty() => name,
            // The deletion of a collection is reviewed object by object, but with no name in the request.
            _ => metadata(old.as_ref())["name"].as_str().unwrap_or_default().into(),
        };
        let (uid, operation, user, dry_run) = (sent.uid, sent.operation, sent.user_info, sent.dry_run == Some(true));
        Some(Self { uid, resource, namespace, name, operation, user, object, old, dry_run })
    }

    pub fn event(&self, name: &str, trigger: &AdmissionTrigger) -> Event {
        let subject = Subject {
            cluster: String::new(),
            resource: trigger.resource.clone(),
            namespace: self.namespace.clone(),
            name: self.name.clone(),
            object: self.object.clone(),
            old: self.old.clone(),
            initial: false,
            is_partial: false,
        };
        Event {
            trigger: name.into(),
            caller: self.user["username"].as_str().map(Into::into),
            subject: Some(subject),
            review: Some(Review { operation: self.operation.clone(), user: self.user.clone() }),
            ..Event::new(if trigger.mutating { EventType::Mutate } else { EventType::Validate })
        }
    }
}

/// `Null` if there is no object.
pub(super) fn metadata(object: Option<&Bytes>) -> Value {
    let mut object: Value = object.and_then(|json| json::parse(json).ok()).unwrap_or_default();
    object.get_mut("metadata").map(Value::take).unwrap_or_default()
}
