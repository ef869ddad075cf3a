//! What a chore's owner is told, and which of that means that the chore is impaired.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Failure;
use crate::chore::status::Load;
use crate::duration;

/// From this many waiting events on, or after this long a wait, a chore counts as behind.
const LARGE_BACKLOG: usize = 1000;
const LONG_WAIT: Duration = Duration::from_secs(30);

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Notice {
    /// Null if the chore works at its usual pace all the same.
    pub impairment: Option<Impairment>,
    #[schema(value_type = Option<String>)]
    pub since: Option<Timestamp>,
    pub message: String,
}

/// What keeps a chore from working at its usual pace.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Impairment {
    Slowed,
    Behind,
    Stopped,
    Stale,
}

impl Impairment {
    pub const ALL: [Self; 4] = [Self::Slowed, Self::Behind, Self::Stopped, Self::Stale];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Slowed => "slowed",
            Self::Behind => "behind",
            Self::Stopped => "stopped",
            Self::Stale => "stale",
        }
    }
}

/// A chore has at most one notice on each.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Topic {
    /// Its runs are slowed as part of an endless chain.
    Loop,
    StateRate,
    /// Its runs wait for the memory that all runs share.
    Memory,
    /// The clock was set back.
    Clock,
    SkippedSlots,
    /// Its reviews wait for a worker.
    Reviews,
    MergedEvents,
    TrimmedDeletes,
    GivenUp,
    /// What has to be done before or after a watch run keeps failing, such as releasing a finalizer.
    Undelivered,
    /// A finalizer that it no longer has can't be released.
    StaleFinalizer,
    /// Some of its changes are not in the journal.
    BeyondUndo,
    /// Its run records can't be stored.
    Records,
    LostRecords,
    /// A webhook doesn't take a notification about it.
    Notification,
}

impl Topic {
    /// A loss stays on show for long enough to be seen.
    pub(super) fn lifetime(self) -> Duration {
        match self {
            // Longer than the longest pause between two attempts.
            Self::Undelivered | Self::Records | Self::Notification => Duration::from_secs(360),
            Self::Loop | Self::StateRate | Self::Memory | Self::SkippedSlots | Self::Reviews => {
                Duration::from_secs(120)
            }
            Self::Clock
            | Self::MergedEvents
            | Self::TrimmedDeletes
            | Self::GivenUp
            | Self::StaleFinalizer
            | Self::BeyondUndo
            | Self::LostRecords => Duration::from_secs(3600),
        }
    }

    pub(super) fn impairment(self) -> Option<Impairment> {
        match self {
            Self::Loop | Self::StateRate | Self::Memory => Some(Impairment::Slowed),
            Self::SkippedSlots | Self::Reviews | Self::Undelivered => Some(Impairment::Behind),
            Self::Clock
            | Self::MergedEvents
            | Self::TrimmedDeletes
            | Self::GivenUp
            | Self::StaleFinalizer
            | Self::BeyondUndo
            | Self::Records
            | Self::LostRecords
            | Self::Notification => None,
        }
    }
}

pub(super) fn stopped(failing: &[&Failure]) -> Option<Notice> {
    let count = failing.iter().filter(|failure| failure.stopped).count();
    let first = failing.first().filter(|_| count > 0)?;
    let place = match &first.object {
        None => format!("on `{}`", first.trigger),
        Some(object) => format!("for `{}`", object.name),
    };
    let others = if count > 1 { format!("; {count} of its events or triggers are stopped") } else { String::new() };
    let message = format!("stopped {place}: {}{others}", first.message);
    Some(Notice { impairment: Some(Impairment::Stopped), since: Some(first.since), message })
}

pub(super) fn queued(
    Load { waiting, longest_wait, held_retries }: Load,
    failing_since: Option<Timestamp>,
) -> impl Iterator<Item = Notice> {
    let behind = (waiting >= LARGE_BACKLOG || longest_wait >= LONG_WAIT).then(|| {
        let waited = duration::format(Duration::from_secs(longest_wait.as_secs()));
        Notice {
            impairment: Some(Impairment::Behind),
            since: Timestamp::now().checked_sub(longest_wait).ok(),
            message: format!("it is behind: {waiting} watch events are waiting, the next one for {waited}"),
        }
    });
    let slowed = (held_retries > 0).then(|| Notice {
        impairment: Some(Impairment::Slowed),
        since: failing_since,
        message: format!(
            "it fails so often that its retries are slowed, and {held_retries} wait; an edit runs them all"
        ),
    });
    behind.into_iter().chain(slowed)
}
