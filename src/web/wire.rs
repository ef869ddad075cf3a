//! What the API sends besides run records. The command-line clients read the same types.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;

use crate::chore::brakes::{Cost, Pause};
use crate::chore::status::TriggerHealth;
use crate::diagnostic::Diagnostic;
use crate::dispatch::Minute;
use crate::library::Findings;
use crate::status::{Failure, Health, Notice};

mod runs;

pub use runs::{
    Outcome, RunList, RunSummary, STREAM_TYPE, SurveyAnswer, SurveyFailure, SurveyOutcome, UndoPreview, Undoable,
    Update,
};

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct List<T> {
    pub items: Vec<T>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct ErrorBody {
    pub error: ErrorDetail,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct ErrorDetail {
    pub kind: String,
    pub message: String,
    /// What is wrong in a script or chore file, where that is the cause.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub problems: Vec<Diagnostic>,
}

/// The daemon as a whole, and who is asking.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct DaemonStatus {
    pub version: String,
    #[schema(value_type = String)]
    pub time: Timestamp,
    pub namespace: String,
    /// The replica that answered.
    pub identity: String,
    /// The replica that holds the Lease, as far as the one that answered knows.
    pub leader: Option<String>,
    /// Why the daemon isn't ready.
    pub not_ready: Option<String>,
    /// Every run only plans.
    pub dry_run: bool,
    /// What ad-hoc scripts may do. Null if they are off.
    pub adhoc: Option<Sandbox>,
    /// Load problems that belong to no one chore.
    pub problems: Vec<Diagnostic>,
    /// Lines that this replica could not log, because nothing read its stderr.
    #[serde(default)]
    pub dropped_log_lines: u64,
    pub caller: String,
    pub may_eval: bool,
    /// The tenants whose chores the caller may view. Null if they may view all.
    pub tenants: Option<BTreeSet<String>>,
    #[serde(default)]
    pub pauses: Vec<PauseStatus>,
    /// Null unless the leader has answered. It knows of `activity` from then on.
    #[schema(value_type = Option<String>)]
    pub leading_since: Option<Timestamp>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct PauseStatus {
    /// Null for the pause on all chores.
    pub chore: Option<String>,
    #[serde(flatten)]
    pub pause: Pause,
}

/// For each right that the caller lacks, the rule that would give it.
#[derive(Debug, Serialize, ToSchema)]
pub struct Refusals {
    pub run: Option<String>,
    pub pause: Option<String>,
    pub approve: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Sandbox {
    /// `resources` and `urls`, with what watch triggers imply.
    #[schema(value_type = Object)]
    pub permissions: Value,
    pub limits: RunLimits,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct RunLimits {
    pub timeout: String,
    pub memory_bytes: u64,
    pub writes: u64,
    pub deletes: u64,
    #[serde(default)]
    pub state_bytes: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum ChoreState {
    Active,
    Suspended,
    /// By a person or by its budget.
    Paused,
    /// A trigger can't fire.
    Waiting,
    /// No version has loaded.
    Invalid,
}

impl ChoreState {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Active => "active",
            Self::Suspended => "suspended",
            Self::Paused => "paused",
            Self::Waiting => "waiting",
            Self::Invalid => "invalid",
        }
    }
}

/// The optional body of a request to pause.
#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct PauseRequest {
    pub reason: Option<String>,
    /// How long it lasts, such as `1h`. By default, until it is resumed.
    #[serde(rename = "for")]
    pub length: Option<String>,
}

/// The answer to a pause or a resume.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct PauseAnswer {
    /// What holds the chore now, or all chores.
    pub pause: Option<Pause>,
    /// What goes on in spite of a pause, or stays paused in spite of a resume.
    pub notes: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct BudgetStatus {
    /// Null where there is no bound.
    pub deletes: Option<u64>,
    pub writes: Option<u64>,
    pub per: String,
    /// It is the daemon's `maxBudget`.
    pub ceiling: bool,
    /// In a list, null until the chore has tried a change under this leader.
    #[schema(value_type = Option<Object>)]
    pub spent: Option<Cost>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct ChoreStatus {
    pub name: String,
    pub description: String,
    pub state: ChoreState,
    /// Why the chore isn't simply running as it is written.
    pub reason: Option<String>,
    /// The first error in its files as they are now.
    pub load_error: Option<Diagnostic>,
    /// Every error and warning in its files as they are now.
    pub problems: Vec<Diagnostic>,
    /// Trouble seen at run time, such as chores that trigger each other without end.
    pub notices: Vec<String>,
    /// The same, each with its kind and its start.
    #[serde(default)]
    pub notice_details: Vec<Notice>,
    /// When this replica first saw a `loadError`, in this row of them.
    #[schema(value_type = Option<String>)]
    pub load_error_since: Option<Timestamp>,
    /// Of an edit that is being rehearsed, or is held.
    pub edit_version: Option<String>,
    /// Each minute of the last hour in which a real run changed something or failed.
    #[serde(default)]
    pub activity: Vec<Minute>,
    #[serde(default)]
    pub health: Health,
    /// The triggers and objects whose last real run failed, 20 at most.
    #[serde(default)]
    pub failing: Vec<Failure>,
    /// How many there are in all.
    #[serde(default)]
    pub failing_count: usize,
    #[serde(default)]
    pub pause: Option<Pause>,
    #[serde(default)]
    pub budgets: Vec<BudgetStatus>,
    /// Its `loadError` is about an edit that loads, and failed its rehearsal.
    #[serde(default)]
    pub held: bool,
    /// The IDs of its plans that wait for approval.
    #[serde(default)]
    pub pending: Vec<String>,
    /// The version that runs: the last one that loaded.
    pub version: Option<String>,
    pub dry_run: bool,
    pub triggers: Vec<TriggerStatus>,
    #[schema(value_type = Option<String>)]
    pub next_run: Option<Timestamp>,
    pub last_run: Option<RunSummary>,
    /// Newest first.
    pub recent: Vec<Outcome>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct TriggerStatus {
    pub name: String,
    /// `cron`, `startup`, `watch`, `validate` or `mutate`.
    pub kind: String,
    /// In plain words.
    pub description: String,
    /// Of a watch.
    pub resource: Option<String>,
    #[serde(flatten)]
    pub health: TriggerHealth,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct ChoreDetail {
    #[serde(flatten)]
    pub status: ChoreStatus,
    /// Null if no version has loaded.
    pub loaded: Option<LoadedChore>,
    /// Its files as they are now, if they fail to load.
    pub broken_files: BTreeMap<String, String>,
    pub may_run: bool,
}

/// The version of a chore that runs.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct LoadedChore {
    pub script: String,
    /// The chore file, the script and its imports, by name.
    pub files: BTreeMap<String, String>,
    #[schema(value_type = Object)]
    pub params: Map<String, Value>,
    pub state_name: String,
    pub approval: Option<ApprovalRule>,
    #[serde(flatten)]
    pub sandbox: Sandbox,
    /// The coming cron slots.
    #[schema(value_type = Vec<String>)]
    pub slots: Vec<Timestamp>,
}

/// A plan with more than this waits for approval. Null is no bound.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct ApprovalRule {
    pub deletes: Option<u64>,
    pub writes: Option<u64>,
    pub other_person: bool,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct HeldEdit {
    pub version: String,
    /// The chore file, the script and its imports, by name.
    pub files: BTreeMap<String, String>,
    /// Null while it is being rehearsed, or if that could not be finished.
    pub findings: Option<Findings>,
}
