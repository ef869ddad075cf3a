//! What a run saw, from which an offline test can be made. Secrets are already masked.

use bytes::Bytes;
use jiff::Timestamp;
use serde_json::{Map, Value};

use crate::json::json_size;
use crate::kubernetes::resource::ResourceName;
use crate::run::event::Event;

pub const MAX_CLOCK_READINGS: usize = 1000;

/// What a run's calls for the time and for random values gave, each in turn.
#[derive(Debug, Clone, Default)]
pub struct Readings {
    /// Up to `MAX_CLOCK_READINGS` of them.
    pub clock: Vec<Timestamp>,
    pub random: Vec<String>,
}

#[derive(Debug, Clone)]
pub struct Recording {
    pub time: Timestamp,
    pub readings: Readings,
    pub params: Map<String, Value>,
    pub event: Event,
    /// Each resource that the run used, even if it found no object.
    pub resources: Vec<SeenResource>,
    /// Each object as it was before the run first changed it.
    pub objects: Vec<SeenObject>,
    /// Each key that was read, with its value before the run first changed it.
    pub state: Map<String, Value>,
    pub http: Vec<SeenExchange>,
    pub logs: Vec<SeenLog>,
    /// The calls that the API server failed.
    pub failures: Vec<SeenFailure>,
    /// A secret value was masked somewhere, so a replay may take another path.
    pub masked: bool,
    /// The run read more than a recording holds.
    pub truncated: bool,
}

impl Recording {
    /// About how many bytes it takes. Parsed JSON needs several times the room of its text.
    pub fn size(&self) -> usize {
        let parsed = self.objects.iter().map(|seen| &seen.object).chain(self.state.values()).chain(&self.event.body);
        let subject = self.event.subject.iter().flat_map(|subject| subject.object.iter().chain(&subject.old));
        let replies = self.http.iter().filter_map(|exchange| exchange.reply.as_ref().ok());
        4 * parsed.map(json_size).sum::<usize>()
            + subject.map(|json| json.len()).sum::<usize>()
            + replies.map(|reply| reply.body.len()).sum::<usize>()
            + self.logs.iter().map(|log| log.text.len()).sum::<usize>()
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct SeenResource {
    pub cluster: String,
    /// With its version.
    pub resource: ResourceName,
    pub kind: String,
    pub namespaced: bool,
    pub has_status: bool,
}

#[derive(Debug, Clone)]
pub struct SeenObject {
    pub cluster: String,
    pub object: Value,
}

#[derive(Debug, Clone)]
pub struct SeenExchange {
    pub method: String,
    pub url: String,
    /// The error's message if there was no answer.
    pub reply: Result<SeenReply, String>,
}

#[derive(Debug, Clone)]
pub struct SeenReply {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub body: Bytes,
}

#[derive(Debug, Clone)]
pub struct SeenLog {
    pub cluster: String,
    pub namespace: String,
    pub pod: String,
    /// Empty for the Pod's only one.
    pub container: String,
    pub previous: bool,
    pub text: String,
}

#[derive(Debug, Clone)]
pub struct SeenFailure {
    pub cluster: String,
    /// The RBAC verb.
    pub verb: String,
    pub resource: ResourceName,
    pub namespace: Option<String>,
    pub name: Option<String>,
    /// 503 if the server didn't answer.
    pub code: u16,
    pub message: String,
}
