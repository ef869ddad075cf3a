//! The vocabulary of the layers' tests. Effects are aimed at the namespace `team`.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Map, Value};

use super::OwnObjects;
use super::grants::Grants;
use crate::chore::EventType;
use crate::chore::settings::Settings;
use crate::config::chore_file;
use crate::effect::*;
use crate::fault::Fault;
use crate::kubernetes::resource::{ResourceName, builtin};
use crate::kubernetes::{Api, ListOptions, Object};
use crate::run::LogLevel;
use crate::run::event::{Event, Subject};

/// The daemon's namespace.
pub const HOME: &str = "kubechore";

type Answer = Box<dyn FnMut(&Effect) -> Result<Reply, Fault>>;

/// Stands in for all that lies below a layer.
pub struct Next {
    pub seen: Vec<Effect>,
    answer: Answer,
}

impl Next {
    pub fn new(answer: impl FnMut(&Effect) -> Result<Reply, Fault> + 'static) -> Self {
        Self { seen: Vec::new(), answer: Box::new(answer) }
    }

    pub fn replying(reply: Reply) -> Self {
        Self::new(move |_| Ok(reply.clone()))
    }

    pub fn last(&self) -> &Effect {
        self.seen.last().expect("an effect got through")
    }
}

impl Handler for Next {
    fn handle(&mut self, effect: &mut Effect) -> Result<Reply, Fault> {
        self.seen.push(effect.clone());
        (self.answer)(effect)
    }
}

/// The kind of a fault, or "ok".
pub fn kind(reply: Result<Reply, Fault>) -> String {
    reply.map_or_else(|fault| fault.kind.to_string(), |_| "ok".into())
}

/// `permissions` is the inside of that list in a chore file.
pub fn grants(permissions: &str) -> Rc<Grants> {
    let text = format!("permissions: [{permissions}]");
    let spec = chore_file::parse("job", "job.yaml", &text, &Map::new(), &Settings::default()).unwrap();
    Rc::new(Grants::new(&spec, spec.reach().into(), Arc::new(OwnObjects::new(HOME)), None))
}

pub fn manual() -> Event {
    Event::new(EventType::Manual)
}

pub fn added(resource: &str, object: Value) -> Event {
    let subject = Subject {
        cluster: String::new(),
        resource: resource.parse().unwrap(),
        namespace: Some("team".into()),
        name: "a".into(),
        object: Some(object.to_string().into()),
        old: None,
        initial: false,
        is_partial: false,
    };
    Event { subject: Some(subject), ..Event::new(EventType::Added) }
}

pub fn target(resource: &str) -> Target {
    Target::new("", resource.parse().unwrap(), Some("team"))
}

pub fn get(resource: &str, name: &str) -> Effect {
    Effect::Get(Get { target: target(resource), name: name.into(), for_update: false })
}

pub fn list(resource: &str) -> Effect {
    Effect::List(List {
        target: target(resource),
        options: ListOptions::default(),
        by: None,
        continues: None,
        may_resume: false,
    })
}

pub fn patch(resource: &str, name: &str, patch: Value) -> Effect {
    Effect::Write(Write::new(target(resource), WriteBody::Merge { name: name.into(), patch }, WriteOptions::default()))
}

pub fn delete(resource: &str, name: &str) -> Effect {
    let object = DeleteTarget { name: name.into(), ..DeleteTarget::default() };
    Effect::Delete(Delete::new(Removal::Delete, target(resource), object, DeleteOptions::default()))
}

/// A write or a delete, moved to the daemon's namespace.
pub fn at_home(mut effect: Effect) -> Effect {
    if let Effect::Write(Write { target, .. }) | Effect::Delete(Delete { target, .. }) = &mut effect {
        target.namespace = Some(HOME.into());
    }
    effect
}

pub fn swap(key: &str, new: Value) -> Effect {
    let changes = vec![StateChange { key: key.into(), old: Value::Null, new }];
    Effect::State(StateCall::Swap { changes, version: None })
}

pub fn http(method: &str, url: &str) -> Effect {
    let (method, url) = (method.into(), url.parse().unwrap());
    Effect::Http(HttpCall { method, url, headers: Vec::new(), body: None, timeout: Duration::ZERO, credential: None })
}

pub fn log(message: &str) -> Effect {
    Effect::Note(Note::Log { level: LogLevel::Info, message: message.into(), fields: Map::new() })
}

/// Of a resource in the core group.
pub fn api(plural: &str) -> Arc<Api> {
    let resource = ResourceName::new(plural, "");
    let known = builtin::find(&resource).unwrap();
    Arc::new(Api {
        resource,
        api_version: "v1".into(),
        kind: known.kind.into(),
        namespaced: known.namespaced,
        verbs: Vec::new(),
        subresources: Vec::new(),
        root: "/api/v1".into(),
    })
}

pub fn object(value: Value) -> Arc<Object> {
    Arc::new(Object::parse(value.to_string().into()).unwrap())
}

pub fn stored(value: Value) -> Before {
    Before::Stored { json: Some(value.to_string().into()), value }
}

pub fn page<const N: usize>(items: [Value; N]) -> Reply {
    Reply::Page(Page { items: items.map(object).into(), namespaces: Vec::new(), next: None, bytes: 0 })
}

pub fn written(value: Value) -> Reply {
    Reply::Written(Written {
        warnings: Vec::new(),
        object: value.to_string().into(),
        name: "a".into(),
        diff: Vec::new(),
        changed: true,
        unverified: false,
    })
}

pub fn http_reply(status: u16, sent: bool) -> Reply {
    Reply::Http(HttpReply { status, headers: Vec::new(), body: "".into(), sent })
}
