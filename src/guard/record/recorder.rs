//! Notes what a run reads. It only shares bytes that exist anyway, and parses them if the recording is wanted.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use bytes::Bytes;
use jiff::Timestamp;
use serde_json::{Map, Value};

use crate::chore::permission::{Access, Verb};
use crate::effect::{Effect, HttpCall, HttpReply, Logs, Reply, SECRET_HEADERS, StateCall};
use crate::fault::{Cause, ErrorKind, Fault};
use crate::json::{self, json_size};
use crate::kubernetes::Api;
use crate::kubernetes::resource::ResourceName;
use crate::masker::{MASK, Masker};
use crate::run::event::Event;
use crate::run::recording::{
    MAX_CLOCK_READINGS, Readings, Recording, SeenExchange, SeenFailure, SeenLog, SeenObject, SeenReply, SeenResource,
};

const DAEMON_BYTES: usize = 512 << 10;
const COMMAND_BYTES: usize = 64 << 20;
const ENTRY_OVERHEAD: usize = 100;
/// `***` in base64, so that a recorded Secret is still a valid one.
const DATA_MASK: &str = "Kioq";

#[derive(Default)]
pub struct Recorder {
    room: usize,
    truncated: bool,
    readings: Readings,
    /// Each with the name of its cluster.
    resources: Vec<(String, Arc<Api>)>,
    /// The keys of the objects that the run has changed: what it reads of them later is its own work.
    changed: HashSet<String>,
    /// By key, each with the name of its cluster.
    objects: BTreeMap<String, (String, Bytes)>,
    state: Map<String, Value>,
    http: Vec<SeenExchange>,
    logs: Vec<SeenLog>,
    failures: Vec<SeenFailure>,
}

impl Recorder {
    pub fn new(event: &Event, record_all: bool) -> Self {
        let mut recorder = Self { room: if record_all { COMMAND_BYTES } else { DAEMON_BYTES }, ..Self::default() };
        if let Some((subject, json)) = event.stored_object() {
            recorder.object(subject.key(), &subject.cluster, json);
        }
        recorder
    }

    pub fn observe(&mut self, effect: &Effect, reply: &Result<Reply, Fault>) {
        match reply {
            Ok(reply) => self.observe_reply(effect, reply),
            Err(fault) => self.observe_fault(effect, fault),
        }
    }

    fn observe_reply(&mut self, effect: &Effect, reply: &Reply) {
        match (effect, reply) {
            (_, Reply::Time(time)) if self.readings.clock.len() < MAX_CLOCK_READINGS => self.readings.clock.push(*time),
            (Effect::Discover(target), Reply::Api(api)) => self.resource(&target.cluster, api),
            // A full recording would take none of the rest, and a long list need not pay to find that out.
            _ if self.truncated => {}
            (Effect::Get(get), Reply::Object(Some(object))) if !get.target.is_scale() => {
                self.object(get.target.key_of(object), &get.target.cluster, &object.json);
            }
            (Effect::List(list), Reply::Page(page)) => {
                for object in &page.items {
                    self.object(list.target.key_of(object), &list.target.cluster, &object.json);
                }
                for namespace in &page.namespaces {
                    let key =
                        ResourceName::new("namespaces", "").object_key(&list.target.cluster, None, &namespace.name);
                    self.object(key, &list.target.cluster, &namespace.json);
                }
            }
            (Effect::Random(_), Reply::Text(text)) if self.has_room(text.len()) => {
                self.readings.random.push(text.clone())
            }
            (Effect::Logs(logs), Reply::Logs { text, .. }) if self.has_room(text.len()) => {
                self.logs.push(seen_log(logs, text))
            }
            (Effect::Look(look), Reply::Before(before)) => {
                if let Some(json) = before.json() {
                    self.object(look.target.key(&look.name), &look.target.cluster, json);
                }
            }
            (Effect::Write(write), Reply::Written(written)) => self.changed(write.target.key(&written.name)),
            (Effect::Delete(delete), Reply::Deleted { .. }) => self.changed(delete.target.key(&delete.object.name)),
            (Effect::State(StateCall::Get { key }), Reply::State(value)) => {
                self.state(key, json_size(value), || value.clone());
            }
            (Effect::State(StateCall::Lock { keys }), Reply::Locked { values, .. }) => {
                for (key, value) in keys.iter().zip(values) {
                    if let Ok(value) = value {
                        self.state(key, json_size(value), || value.clone());
                    }
                }
            }
            (Effect::State(StateCall::Put(changes)), _) => {
                for change in changes {
                    self.state(&change.key, json_size(&change.old), || change.old.clone());
                }
            }
            (_, Reply::StatePage(page)) => {
                for (key, text) in &page.entries {
                    self.state(key, text.len(), || serde_json::from_str(text).unwrap_or_default());
                }
            }
            (Effect::Http(call), Reply::Http(reply)) if reply.sent && self.has_room(reply.body.len()) => {
                self.http.push(exchange(call, Ok(seen_reply(reply))));
            }
            _ => {}
        }
    }

    /// Only what a server or the network did is recorded. A replay makes the host's own refusals again.
    fn observe_fault(&mut self, effect: &Effect, fault: &Fault) {
        let Some(message) = &fault.remote else { return };
        let access = match effect {
            Effect::Get(get) => get.target.access(Verb::Get, &get.name),
            Effect::List(list) => list.target.access(Verb::List, ""),
            Effect::Logs(logs) => logs.target.access(Verb::Get, &logs.pod),
            Effect::Look(look) => look.target.access(look.verb, &look.name),
            Effect::Write(write) => write.access(),
            Effect::Delete(delete) => delete.access(),
            Effect::Http(call) if self.has_room(message.len()) => {
                return self.http.push(exchange(call, Err(message.clone())));
            }
            _ => return,
        };
        // A missing object is missing from the recording too, but a replay has every namespace.
        let is_namespace_missing = access.namespace.is_some() && fault.cause == Some(Cause::MissingNamespace);
        let is_absence = fault.kind == ErrorKind::NotFound && !is_namespace_missing;
        if !is_absence && self.has_room(message.len()) {
            self.failures.push(seen_failure(&access, fault.code, message));
        }
    }

    fn has_room(&mut self, bytes: usize) -> bool {
        match self.room.checked_sub(bytes + ENTRY_OVERHEAD) {
            Some(left) if !self.truncated => self.room = left,
            _ => self.truncated = true,
        }
        !self.truncated
    }

    fn resource(&mut self, cluster: &str, api: &Arc<Api>) {
        let is_known = self.resources.iter().any(|(name, known)| name == cluster && known.resource == api.resource);
        if !is_known {
            self.resources.push((cluster.into(), api.clone()));
        }
    }

    fn object(&mut self, key: String, cluster: &str, json: &Bytes) {
        // A longer reading of an object that was only seen as metadata replaces that.
        let is_news = self.objects.get(&key).is_none_or(|(_, seen)| seen.len() < json.len());
        if is_news && !self.changed.contains(&key) && self.has_room(json.len()) {
            self.objects.insert(key, (cluster.into(), json.clone()));
        }
    }

    fn changed(&mut self, key: String) {
        if self.has_room(0) {
            self.changed.insert(key);
        }
    }

    /// `Null` notes that the key was absent, so that a later reading doesn't pass for the first.
    fn state(&mut self, key: &str, bytes: usize, value: impl FnOnce() -> Value) {
        if !self.state.contains_key(key) && self.has_room(key.len() + bytes) {
            self.state.insert(key.into(), value());
        }
    }

    pub fn finish(mut self, masker: &Masker, time: Timestamp, params: &Map<String, Value>, event: &Event) -> Recording {
        let mut masked = false;
        let mut hide = |mut value: Value| {
            masked |= masker.value_with(&mut value, DATA_MASK);
            value
        };
        let parse = |json: &Bytes| json::parse::<Value>(json).unwrap_or_default();

        let objects = self.objects.into_values();
        let objects = objects.map(|(cluster, json)| SeenObject { cluster, object: hide(parse(&json)) }).collect();
        let mut event = event.clone();
        event.body = event.body.map(&mut hide);
        for json in event.subject.iter_mut().flat_map(|subject| subject.object.iter_mut().chain(&mut subject.old)) {
            *json = hide(parse(json)).to_string().into();
        }
        self.state.retain(|_, value| !value.is_null());
        let [params, state] = [params.clone(), self.state].map(|map| match hide(map.into()) {
            Value::Object(map) => map,
            _ => Map::new(),
        });

        for reply in self.http.iter_mut().filter_map(|exchange| exchange.reply.as_mut().ok()) {
            masked |= masker.bytes(&mut reply.body);
        }
        let replies = self.http.iter_mut().flat_map(|exchange| {
            let texts: Vec<&mut String> = match &mut exchange.reply {
                Ok(reply) => reply.headers.iter_mut().map(|(_, value)| value).collect(),
                Err(message) => vec![message],
            };
            texts.into_iter().chain([&mut exchange.url])
        });
        let failures =
            self.failures.iter_mut().flat_map(|failure| failure.name.iter_mut().chain([&mut failure.message]));
        let logs = self.logs.iter_mut().map(|log| &mut log.text);
        let headers = event.headers.iter_mut().flat_map(BTreeMap::values_mut);
        for text in replies.chain(failures).chain(logs).chain(headers).chain(&mut self.readings.random) {
            masked |= masker.string(text);
        }

        let resources = self.resources.into_iter().map(|(cluster, api)| seen_resource(cluster, &api)).collect();
        let Self { readings, http, logs, failures, truncated, .. } = self;
        Recording { time, readings, params, event, resources, objects, state, http, logs, failures, masked, truncated }
    }
}

fn seen_resource(cluster: String, api: &Api) -> SeenResource {
    SeenResource {
        cluster,
        resource: api.resource.clone(),
        kind: api.kind.clone(),
        namespaced: api.namespaced,
        has_status: api.has_subresource("status"),
    }
}

fn seen_failure(access: &Access<'_>, code: Option<u16>, message: &str) -> SeenFailure {
    SeenFailure {
        cluster: access.cluster.into(),
        verb: access.verb.to_string(),
        resource: access.resource.clone(),
        namespace: access.namespace.map(Into::into),
        name: access.name.map(Into::into),
        code: code.unwrap_or(503),
        message: message.into(),
    }
}

fn seen_log(Logs { target, pod, container, previous, .. }: &Logs, text: &str) -> SeenLog {
    SeenLog {
        cluster: target.cluster.clone(),
        namespace: target.namespace.clone().unwrap_or_default(),
        pod: pod.clone(),
        container: container.clone(),
        previous: *previous,
        text: text.into(),
    }
}

fn exchange(call: &HttpCall, reply: Result<SeenReply, String>) -> SeenExchange {
    SeenExchange { method: call.method.clone(), url: call.url.to_string(), reply }
}

fn seen_reply(reply: &HttpReply) -> SeenReply {
    let mut headers = reply.headers.clone();
    for (name, value) in &mut headers {
        if SECRET_HEADERS.contains(&name.as_str()) {
            *value = MASK.into();
        }
    }
    SeenReply { status: reply.status, headers, body: reply.body.clone() }
}
