//! The triggers and objects of one chore whose last real run failed.

use std::collections::HashMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::chore::{ChoreSpec, EventType};
use crate::fault::ErrorKind;
use crate::run::{ObjectRef, RunRecord, RunStatus};

/// A chore may fail on every object, so each keeps only this much of its error.
const MESSAGE_BYTES: usize = 300;

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Failure {
    pub trigger: String,
    /// Of a watch run.
    pub object: Option<ObjectRef>,
    /// The start of the first run in this row of failures.
    #[schema(value_type = String)]
    pub since: Timestamp,
    /// The ID of the last one.
    pub run: String,
    /// The chore's, in that run. `file` and `line` are of it.
    #[serde(default)]
    pub version: String,
    pub kind: ErrorKind,
    pub message: String,
    pub file: Option<String>,
    pub line: Option<u32>,
    /// It ended at a limit on what it may change, and is not retried.
    pub stopped: bool,
}

struct Noted {
    failure: Failure,
    event: EventType,
    /// The chore's, in that run.
    behaviour: String,
    /// One request with a body has failed, which may be its caller's mistake. A second in a row counts.
    is_doubtful: bool,
}

/// A trigger's name, and for a watch an object's namespace and name.
type Key = (String, Option<String>, String);

#[derive(Default)]
pub struct Failures(HashMap<Key, Noted>);

impl Failures {
    /// Plans, runs that did not end or that a pause ended, and a caller's bad request change nothing.
    pub fn observe(&mut self, run: &RunRecord, behaviour: &str, had_body: bool) {
        if run.dry_run || run.paused || run.status == RunStatus::Succeeded && self.0.is_empty() {
            return;
        }
        let object = run.object.as_ref().filter(|_| run.event.is_watch());
        let name = object.map(|object| object.name.clone()).unwrap_or_default();
        let key = (run.trigger.clone(), object.and_then(|object| object.namespace.clone()), name);
        match (run.status, &run.error) {
            (RunStatus::Succeeded, _) => _ = self.0.remove(&key),
            (_, Some(error)) if run.event == EventType::Http && error.kind == ErrorKind::Invalid => {}
            (RunStatus::Failed, Some(error)) => {
                let failure = Failure {
                    trigger: run.trigger.clone(),
                    object: object.cloned(),
                    since: self.0.get(&key).map_or(run.started_at, |earlier| earlier.failure.since),
                    run: run.id.clone(),
                    version: run.version.clone(),
                    kind: error.kind,
                    message: error.message[..error.message.floor_char_boundary(MESSAGE_BYTES)].into(),
                    file: error.file.clone(),
                    line: error.line,
                    stopped: error.is_at_change_limit(),
                };
                let is_doubtful = run.event == EventType::Http && had_body && !self.0.contains_key(&key);
                self.0.insert(key, Noted { failure, event: run.event, behaviour: behaviour.into(), is_doubtful });
            }
            _ => {}
        }
    }

    pub fn forget_object(&mut self, trigger: &str, namespace: Option<&str>, name: &str) {
        if !self.0.is_empty() {
            self.0.remove(&(trigger.into(), namespace.map(Into::into), name.into()));
        }
    }

    pub fn forget_trigger(&mut self, trigger: &str) {
        self.0.retain(|(name, ..), _| name != trigger);
    }

    /// Those that still say something about the chore as it is loaded now.
    pub fn current<'a>(&'a self, spec: &'a ChoreSpec, behaviour: &'a str) -> impl Iterator<Item = &'a Failure> {
        let still_holds = move |noted: &&Noted| {
            let is_on = !spec.suspend && spec.triggers.iter().any(|trigger| trigger.name == noted.failure.trigger);
            match noted.event {
                // Nothing may ever run it again, so an edit has to count as the fix.
                EventType::Http => noted.behaviour == behaviour && !noted.is_doubtful,
                EventType::Startup | EventType::Hook => is_on && noted.behaviour == behaviour,
                _ => is_on && (!noted.failure.stopped || noted.behaviour == behaviour),
            }
        };
        self.0.values().filter(still_holds).map(|noted| &noted.failure)
    }
}
