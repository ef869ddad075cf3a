//! Notes what a run reads. It only shares bytes that exist anyway, and parses them if the recording is wanted.

use std::collections::HashSet;
use std::sync::Arc;

use bytes::Bytes;
use jiff::Timestamp;
use serde_json::{Map, Value};

use super::{Guard, Target};
use crate::chore::permission::Access;
use crate::fault::{ErrorKind, Fault};
use crate::json;
use crate::json::json_size;
use crate::kubernetes::Api;
use crate::run::event::Event;
use crate::run::recording::{MAX_CLOCK_READINGS, Recording, SeenExchange, SeenFailure, SeenObject, SeenResource};

const DAEMON_BYTES: usize = 512 << 10;
const COMMAND_BYTES: usize = 64 << 20;
const ENTRY_OVERHEAD: usize = 100;
/// `***` in base64, so that a recorded Secret is still a valid one.
const DATA_MASK: &str = "Kioq";

#[derive(Default)]
pub(super) struct Tape {
    room: usize,
    truncated: bool,
    clock: Vec<Timestamp>,
    resources: Vec<(String, Arc<Api>)>,
    /// The objects that the run has changed: what it reads of them later is its own work.
    changed: HashSet<String>,
    objects: std::collections::BTreeMap<String, (String, Bytes)>,
    state: Map<String, Value>,
    http: Vec<SeenExchange>,
    failures: Vec<SeenFailure>,
}

impl Tape {
    pub fn new(record_all: bool) -> Self {
        Self { room: if record_all { COMMAND_BYTES } else { DAEMON_BYTES }, ..Self::default() }
    }

    fn has_room(&mut self, bytes: usize) -> bool {
        match self.room.checked_sub(bytes + ENTRY_OVERHEAD).filter(|_| !self.truncated) {
            Some(left) => self.room = left,
            None => self.truncated = true,
        }
        !self.truncated
    }

    /// Notes and returns a reading of the clock. In a replay, the `recorded` ones come in turn in place of `time`.
    pub fn now(&mut self, time: Timestamp, recorded: &[Timestamp]) -> Timestamp {
        let time = recorded.get(self.clock.len()).or(recorded.last()).copied().unwrap_or(time);
        if self.clock.len() < MAX_CLOCK_READINGS {
            self.clock.push(time);
        }
        time
    }

    pub fn resource(&mut self, cluster: &str, api: &Arc<Api>) {
        if !self
            .resources
            .iter()
            .any(|(known_cluster, known)| known_cluster == cluster && known.resource == api.resource)
        {
            self.resources.push((cluster.into(), api.clone()));
        }
    }

    pub fn object(&mut self, key: &str, target: &Target, json: &Bytes) {
        // A longer reading of an object that was only seen as metadata replaces that.
        let is_news = self.objects.get(key).is_none_or(|(.., seen)| seen.len() < json.len());
        if is_news && !self.changed.contains(key) && self.has_room(json.len()) {
            self.objects.insert(key.into(), (target.cluster.clone(), json.clone()));
        }
    }

    pub fn changed(&mut self, key: &str) {
        if self.has_room(0) {
            self.changed.insert(key.into());
        }
    }

    /// `Null` notes that the key was absent, so that a later reading doesn't pass for the first.
    pub fn state(&mut self, key: &str, value: &Value) {
        if !self.state.contains_key(key) && self.has_room(key.len() + json_size(value)) {
            self.state.insert(key.into(), value.clone());
        }
    }

    pub fn exchange(&mut self, bytes: usize, exchange: impl FnOnce() -> SeenExchange) {
        if self.has_room(bytes) {
            self.http.push(exchange());
        }
    }

    pub fn failure(&mut self, access: &Access<'_>, fault: &Fault) {
        // A missing object is missing from the recording too, but a replay has every namespace.
        let is_absence = fault.kind == ErrorKind::NotFound
            && (access.namespace.is_none() || !fault.message.starts_with("namespaces \""));
        if is_absence || fault.kind.is_fatal() || !self.has_room(fault.message.len()) {
            return;
        }
        self.failures.push(SeenFailure {
            cluster: access.cluster.into(),
            verb: access.verb.to_string(),
            resource: access.resource.clone(),
            namespace: access.namespace.map(Into::into),
            name: access.name.map(Into::into),
            code: fault.code.unwrap_or(503),
            message: fault.message.clone(),
        });
    }
}

impl Guard {
    /// What the run saw, with secrets masked. `time` is when it started.
    pub fn recording(&self, time: Timestamp, params: &Map<String, Value>, event: &Event) -> Recording {
        let run = &mut *self.run.lock();
        let (mut tape, masker) = (std::mem::take(&mut run.tape), &run.masker);
        let mut masked = false;
        let mut hide = |mut value: Value| {
            masked |= masker.value_with(&mut value, DATA_MASK);
            value
        };
        let parse = |json: &Bytes| json::parse::<Value>(json).unwrap_or_default();

        let objects = std::mem::take(&mut tape.objects).into_values();
        let objects = objects.map(|(cluster, json)| SeenObject { cluster, object: hide(parse(&json)) }).collect();
        let mut event = event.clone();
        event.body = event.body.map(&mut hide);
        for json in event.subject.iter_mut().flat_map(|subject| subject.object.iter_mut().chain(&mut subject.old)) {
            *json = hide(parse(json)).to_string().into();
        }
        tape.state.retain(|_, value| !value.is_null());
        let [params, state] = [params.clone(), tape.state]
            .map(|map| if let Value::Object(map) = hide(map.into()) { map } else { Map::new() });

        let replies = tape.http.iter_mut().flat_map(|exchange| {
            let texts: Vec<&mut String> = match &mut exchange.reply {
                Ok(reply) => reply.headers.iter_mut().map(|(_, value)| value).chain([&mut reply.body]).collect(),
                Err(message) => vec![message],
            };
            texts.into_iter().chain([&mut exchange.url])
        });
        let failures =
            tape.failures.iter_mut().flat_map(|failure| failure.name.iter_mut().chain([&mut failure.message]));
        replies.chain(failures).for_each(|text| masked |= masker.string(text));

        let resources = tape.resources.into_iter().map(|(cluster, api)| SeenResource {
            cluster,
            resource: api.resource.clone(),
            kind: api.kind.clone(),
            namespaced: api.namespaced,
            has_status: api.has_subresource("status"),
        });
        let (http, failures, truncated) = (tape.http, tape.failures, tape.truncated);
        Recording {
            time,
            clock: tape.clock,
            params,
            event,
            resources: resources.collect(),
            objects,
            state,
            http,
            failures,
            masked,
            truncated,
        }
    }
}
