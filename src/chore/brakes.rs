//! What holds a chore back across its runs: its budget, approval, the journal, and a pause.

use std::fmt;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::duration;

/// A number of changes. Each delete is also one of the writes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Cost {
    pub deletes: u64,
    pub writes: u64,
}

impl Cost {
    pub const WRITE: Self = Self { deletes: 0, writes: 1 };
    pub const DELETE: Self = Self { deletes: 1, writes: 1 };
    pub const UNBOUNDED: Self = Self { deletes: u64::MAX, writes: u64::MAX };

    pub fn plus(self, other: Self) -> Self {
        self.combine(other, u64::saturating_add)
    }

    pub fn minus(self, other: Self) -> Self {
        self.combine(other, u64::saturating_sub)
    }

    pub fn combine(self, other: Self, each: impl Fn(u64, u64) -> u64) -> Self {
        Self { deletes: each(self.deletes, other.deletes), writes: each(self.writes, other.writes) }
    }

    pub fn covers(self, other: Self) -> bool {
        self.deletes >= other.deletes && self.writes >= other.writes
    }

    /// Such as "10 deletes": the part of this bound that `wanted` passes.
    pub fn passed_by(self, wanted: Self) -> Option<String> {
        if wanted.deletes > self.deletes {
            Some(format!("{} deletes", self.deletes))
        } else if wanted.writes > self.writes {
            Some(format!("{} writes", self.writes))
        } else {
            None
        }
    }
}

impl fmt::Display for Cost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (deletes, others) = (self.deletes, self.writes.saturating_sub(self.deletes));
        let ending = |count: u64| if count == 1 { "" } else { "s" };
        write!(f, "{deletes} delete{} and {others} other write{}", ending(deletes), ending(others))
    }
}

/// What all of a chore's runs together may change in any span of `per`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Budget {
    pub most: Cost,
    pub per: Duration,
    /// It is the daemon's `maxBudget`.
    pub is_ceiling: bool,
}

impl Budget {
    /// Names the budget, if `wanted` is more than it allows.
    pub fn passed_by(&self, wanted: Cost) -> Option<String> {
        let whose = if self.is_ceiling { "the daemon's `maxBudget`" } else { "its `budget`" };
        Some(format!("{whose} of {} per {}", self.most.passed_by(wanted)?, duration::format(self.per)))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Approval {
    /// A plan within this is carried out at once.
    pub over: Cost,
    pub expires: Duration,
    /// Whoever asked for the run may not approve it.
    pub other_person: bool,
    /// A plan counts even if the script went on after a failure.
    pub despite_failures: bool,
}

/// What the journal keeps of a chore's changes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Undo {
    Off,
    /// The chore file doesn't say. Deletes are kept, and one that can't be goes ahead all the same.
    Unstated,
    Deletes,
    /// Deletes, and what other writes replace.
    Changes,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Pause {
    /// A caller's name, or `budget`.
    pub by: String,
    pub reason: String,
    #[schema(value_type = String)]
    pub since: Timestamp,
    /// When it ends by itself.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>)]
    pub until: Option<Timestamp>,
    /// It holds every chore.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub all: bool,
}

const MAX_REASON_BYTES: usize = 500;

impl Pause {
    /// One that a person begins now. The error says what is wrong with `length`.
    pub fn new(by: &str, reason: Option<&str>, length: Option<&str>) -> Result<Self, String> {
        let (since, reason) = (Timestamp::now(), reason.unwrap_or_default().trim());
        let end = |length: &str| {
            let length = Some(duration::parse(length)?).filter(|length| !length.is_zero());
            let end = length.and_then(|length| since.checked_add(length).ok());
            end.ok_or_else(|| {
                "give the pause a length such as 1h, or none for one that lasts until `resume`".to_owned()
            })
        };
        let reason = reason[..reason.floor_char_boundary(MAX_REASON_BYTES)].into();
        Ok(Self { by: by.into(), reason, since, until: length.map(end).transpose()?, all: false })
    }

    /// What a person who pauses a chore with a `validate` or `mutate` trigger has to know.
    pub fn admission_note(chore: &str) -> String {
        format!(
            "admission reviews by {chore} go on, since the cluster depends on their answers; to turn that policy \
             off, set `suspend: true` in its chore file, or run `kubechore unregister` with the daemon stopped"
        )
    }

    /// The command that ends it.
    pub fn way_out(&self, chore: &str) -> String {
        format!("kubechore resume {}", if self.all { "--all" } else { chore })
    }
}

impl fmt::Display for Pause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "paused{} by {}", if self.all { " with all chores" } else { "" }, self.by)?;
        if let Some(until) = self.until {
            write!(f, " until {until:.0}")?;
        }
        if !self.reason.is_empty() {
            write!(f, ": {}", self.reason)?;
        }
        Ok(())
    }
}
