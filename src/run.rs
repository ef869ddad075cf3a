//! What a run is: the event that starts it, its record, and the recording that replays it.

mod deadline;
pub mod diff;
mod error;
pub mod event;
mod record;
pub mod recording;

pub use deadline::Deadline;
pub use error::{Frame, RunError};
pub use record::{
    Change, FieldChange, HttpChange, LogLevel, LogLine, ObjectChange, ObjectRef, RunRecord, RunStatus, STATE_RESOURCE,
    Verdict,
};
