//! The record of one run. Secrets are masked before one is made.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;

use crate::chore::brakes::Cost;
use crate::chore::{ChoreName, EventType};
use crate::clock::is_ahead;
use crate::json::{JsonText, given, json_size};
use crate::run::{Enqueued, ObjectName, ObjectRef, RunError};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum RunStatus {
    Running,
    Succeeded,
    Failed,
    Skipped,
    /// A plan that waits for approval.
    Pending,
}

impl RunStatus {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Succeeded => "succeeded",
            Self::Failed => "failed",
            Self::Skipped => "skipped",
            Self::Pending => "pending",
        }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct RunRecord {
    pub id: String,
    #[schema(value_type = String)]
    pub chore: ChoreName,
    pub version: String,
    /// The trigger's name.
    pub trigger: String,
    /// The script's `event.type`.
    pub event: EventType,
    pub attempt: u32,
    /// Who asked for an HTTP run, or whose request was reviewed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub caller: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub object: Option<ObjectRef>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>)]
    pub scheduled_at: Option<Timestamp>,
    pub status: RunStatus,
    /// Why the run was skipped, or waits.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    pub dry_run: bool,
    #[schema(value_type = String)]
    pub started_at: Timestamp,
    pub duration_ms: u64,
    #[schema(value_type = Value)]
    pub result: JsonText,
    pub error: Option<RunError>,
    pub logs: Vec<LogLine>,
    pub changes: Vec<Change>,
    /// How many writes were sent and changed nothing. `changes` leaves them out.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub unchanged_writes: u64,
    /// Those writes, each with the number of changes before it. Only a test keeps them.
    #[serde(skip)]
    pub unchanged: Vec<(usize, Change)>,
    /// On admission runs that reached one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub verdict: Option<Verdict>,
    /// The script called `requeue`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub requeue_after_ms: Option<u64>,
    /// What the script gave to `enqueue`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub enqueued: Vec<Enqueued>,
    /// The record was cut to size: logs, diffs, changes or the result are incomplete.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub truncated: bool,
    /// The daemon holds a recording of this run.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_recording: bool,
    /// How many changes were cut from the end of `changes`.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub omitted_changes: u64,
    /// Of a plan that waits: when it expires.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>)]
    pub expires_at: Option<Timestamp>,
    /// Of a run that carries out an approved plan.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approved: Option<Approved>,
    /// A pause kept the run from starting, or ended it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub paused: bool,
    /// The journal has entries of it. If their changes then failed, only its record says so.
    #[serde(skip)]
    pub has_entries: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Approved {
    /// The ID of the plan.
    pub plan: String,
    pub by: String,
}

impl RunRecord {
    pub fn made_changes(&self) -> bool {
        !self.dry_run && !self.changes.is_empty()
    }

    pub fn is_worth_storing(&self) -> bool {
        !self.dry_run && (self.has_entries || !self.changes.is_empty())
    }

    pub fn cost(&self) -> Cost {
        self.changes.iter().map(Change::cost).fold(Cost::default(), Cost::plus)
    }

    /// Whether the run was about this object, or changed it.
    pub fn concerns(&self, object: &ObjectName) -> bool {
        let changed = self.changes.iter().filter_map(|change| match change {
            Change::Object(change) if !self.dry_run => Some(&change.object),
            _ => None,
        });
        self.object.iter().chain(changed).any(|other| object.matches(other))
    }

    /// Sorts runs from the oldest to the newest. One that is dated after `now` began before the clock was set back.
    pub fn recency(&self, now: Timestamp) -> (bool, Timestamp) {
        (!is_ahead(self.started_at, now), self.started_at)
    }

    /// About how many bytes it takes.
    pub fn size(&self) -> usize {
        let logs: usize = self.logs.iter().map(LogLine::size).sum();
        let changes: usize = self.changes.iter().map(|change| CHANGE_BYTES + change.detail_size()).sum();
        let verdict = self.verdict.as_ref().map_or(0, |verdict| diff_size(&verdict.diff));
        512 + self.error.as_ref().map_or(0, |error| error.message.len())
            + self.result.as_str().len()
            + logs
            + changes
            + verdict
            + self.enqueued.iter().map(Enqueued::size).sum::<usize>()
    }

    /// A copy of about `budget` bytes at most. It keeps the last log lines and the first changes.
    pub fn cut_to(&self, budget: usize) -> Self {
        let mut cut = self.cut_details_to(budget);
        let most = budget / 4 / CHANGE_BYTES;
        if self.size() > budget && cut.changes.len() > most {
            cut.omitted_changes += (cut.changes.len() - most) as u64;
            cut.changes.truncate(most);
            cut.changes.shrink_to_fit();
        }
        cut
    }

    /// A copy that names every change, and has about `budget` bytes of logs, diffs and result at most.
    pub fn cut_details_to(&self, budget: usize) -> Self {
        let mut cut = self.clone();
        if self.size() <= budget {
            return cut;
        }
        cut.truncated = true;
        let result_bytes = self.result.as_str().len();
        if result_bytes > budget / 2 {
            let note = Value::from(format!("(a result of about {} KiB was left out)", result_bytes >> 10));
            cut.result = JsonText::from(&note);
        }
        if let Some(verdict) = cut.verdict.as_mut().filter(|verdict| diff_size(&verdict.diff) > budget / 8) {
            verdict.diff.clear();
        }
        let mut room = budget / 16;
        cut.enqueued.retain(|enqueued| spend(&mut room, enqueued.size()));
        cut.enqueued.shrink_to_fit();
        let mut room = budget / 8;
        let kept = cut.logs.iter().rev().take_while(|line| spend(&mut room, line.size())).count();
        cut.logs.drain(..cut.logs.len() - kept);
        let mut room = budget / 8;
        cut.changes.iter_mut().filter(|change| !spend(&mut room, change.detail_size())).for_each(Change::drop_details);
        cut
    }
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

pub const CHANGE_BYTES: usize = 160;

fn spend(room: &mut usize, bytes: usize) -> bool {
    room.checked_sub(bytes).map(|left| *room = left).is_some()
}

fn diff_size(diff: &[FieldChange]) -> usize {
    let values = |field: &FieldChange| field.old.iter().chain(&field.new).map(json_size).sum::<usize>();
    diff.iter().map(|field| 64 + field.path.len() + values(field)).sum()
}

impl LogLine {
    pub fn size(&self) -> usize {
        64 + self.message.len() + self.fields_size()
    }

    pub fn fields_size(&self) -> usize {
        self.fields.iter().map(|(key, value)| key.len() + json_size(value)).sum()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum LogLevel {
    Info,
    Warn,
    Error,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct LogLine {
    #[schema(value_type = String)]
    pub time: Timestamp,
    pub level: LogLevel,
    pub message: String,
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    #[schema(value_type = Object)]
    pub fields: Map<String, Value>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(untagged)]
pub enum Change {
    Object(ObjectChange),
    Http(HttpChange),
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Object(change) => write!(f, "{} {}", change.verb, change.object),
            // A query can hold a token.
            Self::Http(change) => write!(f, "{} {}", change.method, change.url.split('?').next().unwrap_or_default()),
        }
    }
}

impl Change {
    /// What it counts as, for a budget or a threshold.
    pub fn cost(&self) -> Cost {
        match self {
            Self::Object(change) if change.object.resource == STATE_RESOURCE => Cost::default(),
            Self::Object(change) if matches!(change.verb.as_str(), "delete" | "evict") => Cost::DELETE,
            Self::Http(change) if change.method == "DELETE" => Cost::DELETE,
            _ => Cost::WRITE,
        }
    }

    /// About how many bytes its diff or body takes.
    pub fn detail_size(&self) -> usize {
        match self {
            Self::Object(change) => diff_size(&change.diff),
            Self::Http(change) => change.body.as_ref().map_or(0, json_size),
        }
    }

    pub fn without_details(&self) -> Self {
        match self {
            Self::Object(change) => Self::Object(ObjectChange {
                verb: change.verb.clone(),
                object: change.object.clone(),
                diff: Vec::new(),
                beyond_undo: change.beyond_undo.clone(),
                ..*change
            }),
            Self::Http(change) => Self::Http(HttpChange {
                method: change.method.clone(),
                url: change.url.clone(),
                body: None,
                status: change.status,
            }),
        }
    }

    pub fn drop_details(&mut self) {
        match self {
            Self::Object(change) => change.diff = Vec::new(),
            Self::Http(change) => change.body = None,
        }
    }
}

/// The `resource` of a change to the chore's own store, whose `name` is the key.
pub const STATE_RESOURCE: &str = "state";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ObjectChange {
    /// `create`, `update`, `patch`, `apply`, `delete` or `evict`; for state, `set` or `remove`.
    pub verb: String,
    #[serde(flatten)]
    pub object: ObjectRef,
    pub diff: Vec<FieldChange>,
    /// An `apply` made the object.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub created: bool,
    /// It got no clear answer, and may or may not have happened.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub uncertain: bool,
    /// Planned on top of an earlier planned write, so the server couldn't check it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unverified: bool,
    /// Why the journal could not keep what this change replaced.
    #[serde(default, rename = "beyondUndo", skip_serializing_if = "Option::is_none")]
    pub beyond_undo: Option<String>,
}

impl ObjectChange {
    pub fn new(verb: &str, object: ObjectRef, diff: Vec<FieldChange>) -> Self {
        Self { verb: verb.into(), object, diff, created: false, uncertain: false, unverified: false, beyond_undo: None }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct HttpChange {
    pub method: String,
    pub url: String,
    /// What was sent, or would have been.
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "given")]
    pub body: Option<Value>,
    /// Absent if the request was held back or got no answer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub status: Option<u16>,
}

/// One field that a write added (no `old`), removed (no `new`) or changed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct FieldChange {
    /// Such as `spec.containers[0].image` or `metadata.labels["app.kubernetes.io/name"]`.
    pub path: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub old: Option<Value>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub new: Option<Value>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Verdict {
    pub allowed: bool,
    /// The text given to `deny`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// What a `mutate` script changed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub diff: Vec<FieldChange>,
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_stored_run_reads_back_whole_whatever_it_holds() {
        let odd = json!({"$serde_json::private::RawValue": "x"});
        let time = "2026-03-04T03:00:00Z";
        let diff = json!([{"path": "a", "old": [odd, null, true, -1, u64::MAX, 0.1 + 0.2, "é"], "new": odd}]);
        let run = json!({
            "id": "1", "chore": "a", "version": "v", "trigger": "manual", "event": "manual", "attempt": 1,
            "status": "succeeded", "dryRun": false, "startedAt": time, "durationMs": 1, "result": odd, "error": null,
            "logs": [{"time": time, "level": "info", "message": "", "fields": {"a": odd}}],
            "changes": [
                {"verb": "patch", "resource": "pods", "namespace": null, "name": "a", "diff": diff},
                {"method": "POST", "url": "https://a.example", "body": odd},
                {"method": "POST", "url": "https://a.example", "body": null},
            ],
        });
        assert_eq!(json!(serde_json::from_str::<RunRecord>(&run.to_string()).unwrap()), run);
    }
}
