//! Notes what a run says and does, for its record, and what it reads, for its recording.

use serde_json::Value;

use self::recorder::Recorder;
pub use self::report::{Report, ReportBuilder};
use super::Layer;
use crate::effect::{Delete, Effect, Handler, HttpBody, Reply, StateChange, Write, WriteBody};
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
    pub fn new(report: ReportBuilder, event: &Event, record_all: bool) -> Self {
        Self { report, recorder: Recorder::new(event, record_all) }
    }
}

impl Layer for Record {
    fn handle(&mut self, effect: &mut Effect, next: &mut dyn Handler) -> Result<Reply, Fault> {
        let mut reply = next.handle(effect);
        self.recorder.observe(effect, &reply);
        let uncertain = matches!(&reply, Err(fault) if fault.cause == Some(Cause::MayHaveApplied));
        let is_unchanged = matches!(&reply, Ok(Reply::Written(written)) if !written.changed);
        match effect {
            Effect::Note(note) => self.report.add_note(note),
            Effect::State(call) if uncertain || matches!(reply, Ok(Reply::Stored { .. })) => {
                for change in call.changes() {
                    self.report.add_change(Change::Object(ObjectChange { uncertain, ..state_change(change) }));
                }
            }
            _ => match change(effect, &mut reply, uncertain) {
                Some(change) if is_unchanged => self.report.add_unchanged(change),
                Some(change) => self.report.add_change(change),
                None => {}
            },
        }
        reply
    }
}

/// How the record shows a write or a delete, if it was carried out or may have been.
fn change(effect: &Effect, reply: &mut Result<Reply, Fault>, uncertain: bool) -> Option<Change> {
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
        (Effect::Write(write), _) if uncertain => predicted(write),
        (Effect::Delete(delete), _) if uncertain => deletion(delete),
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
    let change = ObjectChange::new(delete.removal.label(), delete.target.object_ref(&delete.object.name), diff);
    ObjectChange { beyond_undo: delete.beyond_undo.clone(), ..change }
}

fn state_change(StateChange { key, old, new }: &StateChange) -> ObjectChange {
    let object =
        ObjectRef { cluster: String::new(), resource: STATE_RESOURCE.into(), namespace: None, name: key.clone() };
    ObjectChange::new(if new.is_null() { "remove" } else { "set" }, object, diff::values("value", old, new))
}
