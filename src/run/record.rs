//! The record of one run. Secrets are masked before one is made.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;

use super::change::{Change, FieldChange, diff_size};
use crate::chore::brakes::Cost;
use crate::chore::{ChoreName, EventType};
use crate::clock::is_ahead;
use crate::json::{JsonText, json_size};
use crate::run::{Enqueued, ObjectRef, RunError};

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
    /// What those count as.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub omitted_cost: Option<Cost>,
    /// Of a plan that waits: when it expires.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>)]
    pub expires_at: Option<Timestamp>,
    /// Of a run that carries out an approved plan.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approved: Option<Approved>,
    /// Of a plan that waits in the place of one that had gone stale.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replaces: Option<Replaces>,
    /// What follows a failed run of a trigger. It is set just after the run has ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retry: Option<Retry>,
    /// Of an ad-hoc run that has ended: its source.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub script: Option<String>,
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

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Replaces {
    /// The ID of the stale plan.
    pub plan: String,
    /// The places in `changes` of those that it lacked.
    pub new_changes: Vec<usize>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum Retry {
    /// The next attempt is due then.
    #[schema(value_type = String)]
    At(Timestamp),
    /// Why there is none.
    Never(String),
}

impl Retry {
    pub fn after(pause: std::time::Duration) -> Self {
        Self::At(Timestamp::now().checked_add(pause).unwrap_or(Timestamp::MAX))
    }
}

impl RunRecord {
    pub fn made_changes(&self) -> bool {
        !self.dry_run && !self.changes.is_empty()
    }

    pub fn is_worth_storing(&self) -> bool {
        !self.dry_run && (self.has_entries || !self.changes.is_empty())
    }

    pub fn cost(&self) -> Cost {
        self.changes.iter().map(Change::cost).fold(self.omitted_cost.unwrap_or_default(), Cost::plus)
    }

    /// It changed nothing but its state, and neither failed nor refused anything.
    pub fn is_idle(&self) -> bool {
        matches!(self.status, RunStatus::Succeeded | RunStatus::Skipped)
            && self.cost().writes == 0
            && self.verdict.as_ref().is_none_or(|verdict| verdict.allowed && verdict.diff.is_empty())
    }

    /// Whether the run was about such an object, or changed one.
    pub fn concerns(&self, is_meant: impl Fn(&ObjectRef) -> bool) -> bool {
        let changed = self.changes.iter().filter_map(|change| match change {
            Change::Object(change) if !self.dry_run => Some(&change.object),
            _ => None,
        });
        self.object.iter().chain(changed).any(is_meant)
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
            + self.script.as_ref().map_or(0, String::len)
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
            let omitted = cut.changes.drain(most..).map(|change| change.cost());
            cut.omitted_cost = Some(omitted.fold(self.omitted_cost.unwrap_or_default(), Cost::plus));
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
        cut.script.take_if(|script| script.len() > budget / 4);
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
