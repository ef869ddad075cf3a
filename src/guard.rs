//! The policies of one run, as a stack of layers. Every effect of a script passes through all of them.
//!
//! ```text
//! script ─► mask ─► authorise ─► strict ─► inspect ─► limit ─► approval ─► brake ─► record ─► journal ─► hide ─► an end
//! ```
//!
//! No layer does I/O or knows which end it has. What one needs of the world, it asks of the next as an effect.

use std::rc::Rc;
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::{Map, Value};
use url::Url;

use crate::chore::settings::Settings;
use crate::chore::{ChoreSpec, Reach};
use crate::clock::Clock;
use crate::cluster::lease::Fence;
use crate::effect::{Effect, Handler, Reply};
use crate::fault::Fault;
use crate::masker::Masker;
use crate::run::event::Event;
use crate::run::plan::Plan;
use crate::run::recording::Recording;
use crate::run::{Deadline, Deleted, Progress};

mod approval;
mod authorise;
mod brake;
#[cfg(test)]
mod fixtures;
mod grants;
mod hide;
mod inspect;
mod journal;
mod limit;
mod mask;
mod own;
mod record;
mod strict;
mod unchanged;

pub use approval::Binding;
pub use own::OwnObjects;
pub use record::Report;

/// One policy.
trait Layer {
    /// Refuses the effect, answers it, or hands it to `next`, and may then look at the reply or change it.
    fn handle(&mut self, effect: &mut Effect, next: &mut dyn Handler) -> Result<Reply, Fault>;
}

/// What holds for every run of an installation, whatever its chore file says.
#[derive(Clone)]
pub struct Policy {
    pub own: Arc<OwnObjects>,
    /// `None`: no ceiling on URL grants.
    pub egress: Option<Arc<[Url]>>,
}

impl Policy {
    pub fn new(own: OwnObjects, settings: &Settings) -> Self {
        Self { own: Arc::new(own), egress: settings.egress.as_deref().map(Into::into) }
    }
}

/// The terms of one run, beyond its chore file.
pub struct Terms {
    pub run_id: String,
    pub reach: Arc<Reach>,
    /// Stamps log lines.
    pub clock: Clock,
    pub deadline: Deadline,
    pub fence: Fence,
    /// By earlier attempts at the same event or slot.
    pub deleted: Deleted,
    /// List the writes that change nothing, which a test may expect.
    pub list_unchanged: bool,
    /// Record all that is read, not just what a daemon can afford to keep.
    pub record_all: bool,
    /// How to get a right on a resource, for a run that has no chore file to add it to.
    pub rights_advice: Option<&'static str>,
    pub binding: Binding,
    /// Neither a pause nor the budget holds.
    pub is_forced: bool,
    pub progress: Option<Progress>,
}

pub struct Guard {
    mask: mask::Mask,
    authorise: authorise::Authorise,
    strict: strict::Strict,
    inspect: inspect::Inspect,
    limit: limit::Limit,
    approval: approval::Approval,
    brake: brake::Brake,
    record: record::Record,
    journal: journal::Journal,
    hide: hide::Hide,
    end: Box<dyn Handler>,
    progress: Option<Progress>,
}

impl Guard {
    pub fn new(policy: &Policy, spec: &ChoreSpec, event: &Event, terms: Terms, end: Box<dyn Handler>) -> Self {
        let grants = Rc::new(grants::Grants::new(spec, terms.reach, policy.own.clone(), terms.rights_advice));
        let report = record::ReportBuilder::new(spec, terms.run_id, terms.clock, event.kind, terms.list_unchanged);
        Self {
            mask: mask::Mask::new(event),
            authorise: authorise::Authorise::new(grants.clone(), policy.egress.clone(), event.kind),
            strict: strict::Strict { is_on: spec.strict },
            inspect: inspect::Inspect::new(grants.clone(), event, spec.limits.memory),
            limit: limit::Limit::new(spec.limits, terms.deadline, terms.fence, terms.deleted),
            approval: approval::Approval::new(terms.binding),
            brake: brake::Brake::new(event.kind, terms.is_forced),
            record: record::Record::new(report, event, terms.record_all),
            journal: journal::Journal::new(grants.clone(), spec.undo).for_attempt(event.attempt),
            hide: hide::Hide::new(grants),
            end,
            progress: terms.progress,
        }
    }

    /// Knows the secrets that the run has seen so far.
    pub fn masker(&self) -> &Masker {
        &self.mask.masker
    }

    /// What the run and its earlier attempts have deleted.
    pub fn deleted(&self) -> Deleted {
        self.limit.deleted()
    }

    pub fn has_entries(&self) -> bool {
        self.journal.has_entries()
    }

    /// The steps of a run that was planning.
    pub fn take_plan(&mut self) -> Plan {
        self.approval.take_plan()
    }

    /// What the run said and did, with secrets masked.
    pub fn take_report(&mut self) -> Report {
        self.record.report.finish(&self.mask.masker)
    }

    /// What the run saw, with secrets masked. `time` is when it started.
    pub fn take_recording(&mut self, time: Timestamp, params: &Map<String, Value>, event: &Event) -> Recording {
        std::mem::take(&mut self.record.recorder).finish(&self.mask.masker, time, params, event)
    }
}

impl Handler for Guard {
    fn handle(&mut self, effect: &mut Effect) -> Result<Reply, Fault> {
        let layers: &mut [&mut dyn Layer] = &mut [
            &mut self.mask,
            &mut self.authorise,
            &mut self.strict,
            &mut self.inspect,
            &mut self.limit,
            &mut self.approval,
            &mut self.brake,
            &mut self.record,
            &mut self.journal,
            &mut self.hide,
        ];
        let reply = pass_down(effect, layers, &mut *self.end);
        if let (Some(progress), true) = (&self.progress, effect.is_change()) {
            progress.lock().extend(self.record.report.take_news(&self.mask.masker));
        }
        reply
    }

    fn held_bytes(&self) -> usize {
        self.mask.masker.held_bytes()
            + self.inspect.held_bytes()
            + self.record.report.held_bytes()
            + self.end.held_bytes()
    }
}

fn pass_down(effect: &mut Effect, layers: &mut [&mut dyn Layer], end: &mut dyn Handler) -> Result<Reply, Fault> {
    match layers {
        [] => end.handle(effect),
        [first, rest @ ..] => first.handle(effect, &mut |effect: &mut Effect| pass_down(effect, rest, end)),
    }
}
