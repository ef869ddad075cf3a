//! What the API says of runs, besides their records.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::chore::EventType;
use crate::chore::brakes::Cost;
use crate::dispatch::Horizon;
use crate::run::{Change, ObjectRef, RunError, RunRecord, RunStatus};

const NAMED_CHANGES: usize = 3;

#[derive(Debug, Serialize, ToSchema)]
pub struct RunList<T> {
    pub items: Vec<T>,
    pub horizon: Horizon,
}

/// The changes of many dry runs, as if of one.
#[derive(Debug, Serialize, ToSchema)]
pub struct SurveyAnswer {
    #[serde(flatten)]
    pub plan: RunRecord,
    pub survey: SurveyOutcome,
}

#[derive(Debug, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct SurveyOutcome {
    pub runs: usize,
    pub failure_count: usize,
    /// 20 at most.
    pub failures: Vec<SurveyFailure>,
    /// Why a rehearsal would object.
    pub objection: Option<String>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct SurveyFailure {
    /// The object or the trigger of the run.
    pub subject: String,
    pub error: RunError,
}

#[derive(Debug, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct UndoPreview {
    pub command: String,
    /// What the journal has entries of. The command looks at each object as it is by then, and may leave it.
    pub undoable: Vec<Undoable>,
    /// A line for each change that it has none of.
    pub beyond_undo: Vec<String>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Undoable {
    #[serde(flatten)]
    pub object: ObjectRef,
    /// Otherwise, only fields of it were changed.
    pub deleted: bool,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Outcome {
    pub id: String,
    pub status: RunStatus,
    #[schema(value_type = String)]
    pub started_at: Timestamp,
    pub duration_ms: u64,
}

impl From<&RunRecord> for Outcome {
    fn from(run: &RunRecord) -> Self {
        Self { id: run.id.clone(), status: run.status, started_at: run.started_at, duration_ms: run.duration_ms }
    }
}

/// A run record without its logs, changes and result.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct RunSummary {
    #[serde(flatten)]
    pub outcome: Outcome,
    pub chore: String,
    pub version: String,
    pub trigger: String,
    pub event: EventType,
    pub attempt: u32,
    pub caller: Option<String>,
    pub object: Option<ObjectRef>,
    pub reason: Option<String>,
    pub dry_run: bool,
    pub error: Option<RunError>,
    /// Why an admission run refused the request.
    pub denial: Option<String>,
    /// Those of its state included.
    pub change_count: usize,
    /// What its changes count as. State doesn't.
    #[serde(default)]
    pub cost: Cost,
    /// A few of them, with no diffs: first those of an object that was asked for, then deletes.
    #[serde(default)]
    pub changed: Vec<Change>,
    pub has_recording: bool,
}

impl From<&RunRecord> for RunSummary {
    fn from(run: &RunRecord) -> Self {
        Self::naming(run, |_| true)
    }
}

impl RunSummary {
    pub fn naming(run: &RunRecord, is_wanted: impl Fn(&ObjectRef) -> bool) -> Self {
        let is_unwanted = |change: &Change| !matches!(change, Change::Object(change) if is_wanted(&change.object));
        let mut changed = Vec::from_iter(run.changes.iter().filter(|change| change.cost().writes > 0));
        changed.sort_by_cached_key(|change| (is_unwanted(change), change.cost().deletes == 0));
        let refusal = run.verdict.as_ref().filter(|verdict| !verdict.allowed);
        Self {
            outcome: run.into(),
            chore: run.chore.to_string(),
            version: run.version.clone(),
            trigger: run.trigger.clone(),
            event: run.event,
            attempt: run.attempt,
            caller: run.caller.clone(),
            object: run.object.clone(),
            reason: run.reason.clone(),
            dry_run: run.dry_run,
            error: run.error.clone(),
            denial: refusal.and_then(|verdict| verdict.message.clone()),
            change_count: run.changes.len()
                + run.omitted_changes as usize
                + run.verdict.iter().filter(|verdict| !verdict.diff.is_empty()).count(),
            cost: run.cost(),
            changed: changed.into_iter().take(NAMED_CHANGES).map(Change::without_details).collect(),
            has_recording: run.has_recording,
        }
    }
}

/// The media type of `GET /v1/stream`.
pub const STREAM_TYPE: &str = "application/x-ndjson";

/// One line of `GET /v1/stream`.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type", rename_all = "camelCase")]
pub enum Update {
    /// A run started or ended.
    Run {
        #[schema(value_type = RunRecord)]
        run: Arc<RunRecord>,
    },
    /// The same, with `summary=true`.
    Summary { run: Box<RunSummary> },
    /// A script or chore file changed.
    Reload,
    /// The reader was too slow for this many updates.
    Missed { count: u64 },
    /// Sent first, and then every five seconds.
    Ping,
}
