//! What a run is: the event that starts it, its record, and the recording that replays it.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

mod change;
mod deadline;
pub mod diff;
mod error;
pub mod event;
mod object_ref;
pub mod plan;
mod record;
pub mod recording;

pub use change::{Change, FieldChange, HttpChange, ObjectChange, STATE_RESOURCE};
pub use deadline::Deadline;
pub use error::{Frame, RunError};
pub use object_ref::{Enqueued, ObjectName, ObjectRef, ObjectSearch};
pub use record::{Approved, CHANGE_BYTES, LogLevel, LogLine, Replaces, Retry, RunRecord, RunStatus, Verdict};

/// The changes of a run under way that have not been stored yet, masked and with no diffs.
pub type Progress = Arc<Mutex<Vec<Change>>>;

/// What the attempts at one event or slot have deleted, or may have, and how often. They share one `limits.deletes`.
pub type Deleted = BTreeMap<String, u64>;
