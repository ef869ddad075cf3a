//! Notes what a run says and does, for its record, and what it reads, for its recording.

use serde_json::Value;

use self::recorder::Recorder;
pub use self::report::Report;
use self::report::ReportBuilder;
use super::Layer;
use crate::chore::ChoreName;
use crate::clock::Clock;
use crate::effect::{Delete, Effect, Handler, HttpBody, Reply, StateCall, StateSwap, Write, WriteBody};
use crate::fault::{Cause, Fault};
use crate::run::event::Event;
use crate::run::{Change, HttpChange, ObjectChange, ObjectRef, STATE_RESOURCE, diff};

mod recorder;
mod report;
#[cfg(test)]
mod tests;

pub struct Record {
    pub report: ReportBuilder,
    pub recorder: Recorder,
}

impl Record {
    pub fn new(chore: &ChoreName, run_id: String, clock: Clock, event: &Event, record_all: bool) -> Self {
        let report = ReportBuilder::new(chore.clone(), run_id, clock, event.kind.is_admission());
        Self { report, recorder: Recorder::new(event, record_all) }
    }
}

impl Layer for Record {
    fn handle(&mut self, effect: &mut Effect, next: &mut dyn Handler) -> Result<Reply, Fault> {
        let mut reply = next.handle(effect);
        self.recorder.observe(effect, &reply);
        if let Effect::Note(note) = effect {
            self.report.add_note(note);
        } else if let Some(change) = change(effect, &mut reply) {
            self.report.add_change(change);
        }
        reply
    }
}

/// How the record shows an effect, if it changed anything or may have.
fn change(effect: &Effect, reply: &mut Result<Reply, Fault>) -> Option<Change> {
    let uncertain = matches!(reply, Err(fault) if fault.cause == Some(Cause::MayHaveApplied));
    let change = match (effect, reply) {
        (Effect::Http(call), reply) if !call.is_read() => {
            let status = match reply {
                Ok(Reply::Http(reply)) if reply.sent => Some(reply.status),
                _ => None,
            };
            let body = call.body.as_ref().map(HttpBody::value);
            return Some(Change::Http(HttpChange {
                method: call.method.clone(),
                url: call.url.to_string(),
                body,
                status,
            }));
        }
        (Effect::Write(write), Ok(Reply::Written(written))) => {
            let diff = std::mem::take(&mut written.diff);
            ObjectChange {
                created: matches!(write.body, WriteBody::Apply(_)) && write.before.is_absent(),
                unverified: written.unverified,
                ..ObjectChange::new(write.body.label(), write.target.object_ref(&written.name), diff)
            }
        }
        (Effect::Delete(delete), Ok(Reply::Deleted { unverified })) => {
            ObjectChange { unverified: *unverified, ..deletion(delete) }
        }
        (Effect::State(StateCall::Swap(swap)), Ok(Reply::Swapped(true))) => state_change(swap),
        (Effect::Write(write), _) if uncertain => predicted(write),
        (Effect::Delete(delete), _) if uncertain => deletion(delete),
        (Effect::State(StateCall::Swap(swap)), _) if uncertain => state_change(swap),
        _ => return None,
    };
    Some(Change::Object(ObjectChange { uncertain, ..change }))
}

fn predicted(Write { target, body, before, .. }: &Write) -> ObjectChange {
    let diff = diff::objects(before.value(), &body.predict(before.value()).unwrap_or_default());
    ObjectChange::new(body.label(), target.object_ref(body.name()), diff)
}

fn deletion(delete: &Delete) -> ObjectChange {
    let diff = diff::objects(delete.before.value(), &Value::Null);
    ObjectChange::new(delete.removal.label(), delete.target.object_ref(&delete.object.name), diff)
}

fn state_change(StateSwap { key, old, new, .. }: &StateSwap) -> ObjectChange {
    let object =
        ObjectRef { cluster: String::new(), resource: STATE_RESOURCE.into(), namespace: None, name: key.clone() };
    ObjectChange::new(if new.is_null() { "remove" } else { "set" }, object, diff::values("value", old, new))
}
