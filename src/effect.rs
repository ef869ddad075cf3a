//! What a script asks of the world, and the reply, as values.
//!
//! A script has no other way out. Nothing here borrows, calls back or does I/O, so an effect can be checked, stored,
//! compared with a plan, or sent to another process.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::chore::brakes::Cost;
use crate::fault::{Cause, Fault};
use crate::kubernetes::{Api, Object};
use crate::run::{Enqueued, LogLevel, RunError};

mod delete;
mod entry;
mod http;
mod logs;
mod metric;
mod random;
mod read;
mod state;
mod target;
mod write;

pub use self::delete::{Delete, DeleteOptions, DeleteTarget, Propagation, Removal};
pub use self::entry::{Entry, Kept};
pub use self::http::{HttpBody, HttpCall, HttpReply, SECRET_HEADERS};
pub use self::logs::Logs;
pub use self::metric::{Labels, Metric, MetricKind};
pub use self::random::Random;
pub use self::read::{Before, Get, IndexEntry, List, ListId, Look, Means, Page};
pub use self::state::{StateCall, StateChange, StateList, StatePage};
pub use self::target::Target;
pub use self::write::{Write, WriteBody, WriteOptions, Written};

/// Whatever answers effects: the guard as a whole, the rest of its layers, a live run or a plan.
pub trait Handler {
    /// Blocks until there is a reply. A handler may complete the effect, and whoever sent it then sees that.
    fn handle(&mut self, effect: &mut Effect) -> Result<Reply, Fault>;

    /// About how much memory it holds for the run, which counts as the run's.
    fn held_bytes(&self) -> usize {
        0
    }
}

impl<F: FnMut(&mut Effect) -> Result<Reply, Fault>> Handler for F {
    fn handle(&mut self, effect: &mut Effect) -> Result<Reply, Fault> {
        self(effect)
    }
}

/// Each names its reply, where that is not `Done`.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Effect {
    /// `Object`.
    Get(Get),
    /// `Page`.
    List(List),
    /// Gives up a list before its last page.
    CloseList(ListId),
    /// `Logs`.
    Logs(Logs),
    /// `Written`.
    Write(Write),
    /// `Deleted` or `AlreadyGone`.
    Delete(Delete),
    /// `Http`.
    Http(HttpCall),
    State(StateCall),
    /// `Done` or `Dropped`.
    SetMetric(Metric),
    /// Drops the chore's series of this name whose labels include all of `labels` and none of `except`.
    RemoveMetric {
        name: String,
        labels: Labels,
        except: BTreeSet<(String, String)>,
    },
    Note(Note),
    /// `Time`.
    Now,
    /// `Text`.
    Random(Random),
    /// `Text`, with the secrets that the run has seen hidden.
    Mask(String),
    /// `Api`. A script needs the right to list the target.
    Discover(Target),
    /// `Before`. Only layers may ask this.
    Look(Look),
    /// `Written`, for a write that is checked and not stored. Only layers may ask this.
    Try(Write),
    /// The same for a delete, with its replies.
    TryDelete(Delete),
    /// Asks whether the chore is unpaused, and takes this much of its budget. `Done` or `OverBudget`, which takes
    /// nothing. Only layers may ask this, or the next three.
    Spend(Cost),
    /// Ends a `Spend`, and gives its cost back if nothing changed.
    Settle {
        changed: bool,
    },
    /// Pauses the chore, because of the budget that this names. It always fails, with the fault that ends the run.
    Exhaust(String),
    /// `Done` once it is stored for good, or `Dropped`.
    Journal(Entry),
}

/// What a script says about its own run.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Note {
    Log {
        level: LogLevel,
        message: String,
        fields: Map<String, Value>,
    },
    /// Marks the run as failed, and lets it go on.
    Fail(RunError),
    Requeue(Duration),
    Enqueue(Enqueued),
    /// For whoever made the request under review. In other runs it is a log line.
    Warn(String),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Reply {
    Done,
    Object(Option<Arc<Object>>),
    Page(Page),
    Logs {
        text: String,
        /// Its end is missing.
        is_cut: bool,
    },
    Written(Written),
    Deleted {
        /// It was planned on top of an earlier planned write, so the server couldn't check it.
        unverified: bool,
    },
    AlreadyGone,
    Http(HttpReply),
    /// `Null` if there is no such key.
    State(Value),
    Locked {
        /// One for each key. An error stands for a damaged entry.
        values: Vec<Result<Value, Fault>>,
        /// What a swap of these values has to name.
        version: Option<String>,
    },
    StatePage(StatePage),
    Stored {
        /// What it cost etcd, which stores a whole shard anew for each write.
        bytes: u64,
    },
    /// Someone else wrote first.
    Overtaken,
    /// Why a metric or a journal entry was not kept.
    Dropped(String),
    /// Names the budget that has no room.
    OverBudget(String),
    Time(Timestamp),
    Text(String),
    Api(Arc<Api>),
    Before(Before),
}

impl Effect {
    /// Whether it changes, or sets out to change, the cluster, another server or the chore's state.
    pub fn is_change(&self) -> bool {
        match self {
            Self::Write(_)
            | Self::Delete(_)
            | Self::State(StateCall::Lock { .. } | StateCall::Swap { .. } | StateCall::Put(_)) => true,
            Self::Get(get) => get.for_update,
            Self::Http(call) => !call.is_read(),
            // There is no wildcard, so that a new effect can't pass for harmless by default.
            Self::State(StateCall::Get { .. } | StateCall::List(_) | StateCall::Unlock)
            | Self::List(_)
            | Self::CloseList(_)
            | Self::SetMetric(_)
            | Self::RemoveMetric { .. }
            | Self::Note(_)
            | Self::Logs(_)
            | Self::Random(_)
            | Self::Now
            | Self::Mask(_)
            | Self::Discover(_)
            | Self::Look(_)
            | Self::Try(_)
            | Self::TryDelete(_)
            | Self::Spend(_)
            | Self::Settle { .. }
            | Self::Exhaust(_)
            | Self::Journal(_) => false,
        }
    }

    /// What it counts as, for a budget or a threshold.
    pub fn cost(&self) -> Cost {
        match self {
            Self::Delete(_) => Cost::DELETE,
            Self::Http(call) if call.method == "DELETE" => Cost::DELETE,
            Self::Http(call) if !call.is_read() => Cost::WRITE,
            Self::Write(_) => Cost::WRITE,
            _ => Cost::default(),
        }
    }

    /// Whether a change that got this reply has happened, or may have.
    pub fn may_have_changed(&self, reply: &Result<Reply, Fault>) -> bool {
        match reply {
            Ok(Reply::Written(written)) => written.changed,
            Ok(Reply::AlreadyGone) => false,
            Ok(_) => true,
            Err(fault) => fault.cause == Some(Cause::MayHaveApplied) || matches!(self, Self::Http(_)),
        }
    }
}

/// For a reply that is not one of those that its effect names.
pub fn wrong_reply() -> Fault {
    Fault::unavailable("the host's reply does not fit the call: this is a bug in kubechore")
}
