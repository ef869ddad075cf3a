//! A request for one run.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::Instant;

use jiff::Timestamp;

use crate::backend::provenance::Origin;
use crate::brakes::WaitingPlan;
use crate::chore::{ChoreName, EventType};
use crate::cluster::lease::Fence;
use crate::library::Chore;
use crate::run::event::Event;
use crate::run::recording::Readings;
use crate::run::{Deadline, Deleted, Progress};

#[derive(Clone)]
pub struct Job {
    pub id: String,
    /// The run keeps this version, whatever is loaded meanwhile.
    pub chore: Arc<Chore>,
    pub event: Event,
    /// Turns dry run on. The chore's own `dryRun` holds in any case.
    pub dry_run: bool,
    /// Someone has agreed to this very version, so it doesn't run if an edit comes before its turn.
    pub is_pinned: bool,
    /// Keep a whole recording, also of a run that succeeds.
    pub record: bool,
    /// List the writes that change nothing, which a test may expect.
    pub list_unchanged: bool,
    /// By earlier attempts at the same event or slot.
    pub deleted: Deleted,
    /// Empty but in a replay.
    pub replayed: Readings,
    /// Shortens the chore's timeout.
    pub deadline: Option<Instant>,
    pub fence: Fence,
    /// Of the write that triggered the run.
    pub origin: Option<Arc<Origin>>,
    /// How to get a right on a resource, for a run that has no chore file to add it to.
    pub rights_advice: Option<&'static str>,
    /// The plan that it carries out, and who approved that.
    pub approved: Option<(Arc<WaitingPlan>, String)>,
    /// Neither a pause, the budget nor approval holds.
    pub is_forced: bool,
    /// It is made by hand, beside any daemon.
    pub is_manual: bool,
    pub progress: Progress,
}

impl Job {
    pub fn new(chore: Arc<Chore>, mut event: Event) -> Self {
        // The script of a hook can then be tried by hand.
        if matches!(event.kind, EventType::Http | EventType::Manual) && chore.spec.hooks().next().is_some() {
            event.headers.get_or_insert_default();
        }
        Self {
            id: next_id(),
            chore,
            event,
            dry_run: false,
            is_pinned: false,
            record: false,
            list_unchanged: false,
            deleted: Deleted::new(),
            replayed: Readings::default(),
            deadline: None,
            fence: Fence::open(),
            origin: None,
            rights_advice: None,
            approved: None,
            is_forced: false,
            is_manual: false,
            progress: Progress::default(),
        }
    }

    /// The run that carries out a plan. It stays the run of whoever asked for that.
    pub fn approved(chore: Arc<Chore>, waiting: Arc<WaitingPlan>, by: &str) -> Self {
        let job = Self::new(chore, waiting.event());
        Self { approved: Some((waiting, by.into())), ..job }
    }

    /// For a run that starts now.
    pub fn start_deadline(&self) -> Deadline {
        Deadline::after(self.chore.spec.limits.timeout, self.deadline)
    }

    pub fn name(&self) -> &ChoreName {
        &self.chore.spec.name
    }
}

/// The time, then a count that starts at random so that replicas differ.
fn next_id() -> String {
    static COUNT: LazyLock<AtomicU32> = LazyLock::new(|| fastrand::u32(..).into());
    format!("{:08x}{:08x}", Timestamp::now().as_second(), COUNT.fetch_add(1, Ordering::Relaxed))
}
