//! Notes the steps of a plan that may need approval, and holds the real run to them.

use std::collections::BTreeSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::Layer;
use super::unchanged::{Trial, pass_if_unchanged};
use crate::chore::brakes::Cost;
use crate::effect::{Effect, Handler, HttpBody, Note, Reply, Write, WriteBody, wrong_reply};
use crate::encoding::{sha256_hex, without_query};
use crate::fault::{ErrorKind, Fault};
use crate::kubernetes::Object;
use crate::masker::MIN_BYTES as SHORTEST_SECRET;
use crate::run::plan::{Plan, Step};
use crate::run::{Enqueued, diff};

#[cfg(test)]
mod tests;

/// Later calls of `now()` repeat the last of these.
const MAX_TIMES: usize = 10_000;
/// In hex digits.
const DIGEST_LENGTH: usize = 32;

#[derive(Debug, Clone, Default)]
pub enum Binding {
    #[default]
    Free,
    /// The run makes a plan. It gets the times and texts of this earlier one, so that those make no difference.
    Planning(Plan),
    /// The run may do what is left of this plan, and no more.
    Bound(Plan),
}

pub struct Approval {
    binding: Binding,
    /// What the run has done, and the times that it was told.
    done: Plan,
    /// The UIDs, names and random values that were chosen in this run, each with what stands for it in any run.
    chosen: Vec<(String, String)>,
    long_texts: usize,
}

impl Layer for Approval {
    fn handle(&mut self, effect: &mut Effect, next: &mut dyn Handler) -> Result<Reply, Fault> {
        match (&self.binding, &*effect) {
            (Binding::Free, _) => next.handle(effect),
            (_, Effect::Now) => self.now(next),
            (_, Effect::Random(_)) => self.random(effect, next),
            (_, Effect::Note(Note::Enqueue(enqueued))) => {
                self.enqueue(enqueued)?;
                next.handle(effect)
            }
            _ if effect.cost() == Cost::default() => next.handle(effect),
            _ => self.change(effect, next),
        }
    }
}

impl Approval {
    pub fn new(binding: Binding) -> Self {
        Self { binding, done: Plan::default(), chosen: Vec::new(), long_texts: 0 }
    }

    pub fn take_plan(&mut self) -> Plan {
        std::mem::take(&mut self.done)
    }

    fn now(&mut self, next: &mut dyn Handler) -> Result<Reply, Fault> {
        let replayed = match &self.binding {
            Binding::Planning(plan) | Binding::Bound(plan) => &plan.times[..],
            Binding::Free => &[],
        };
        let count = self.done.times.len();
        let time = match (replayed.get(count).or(replayed.last()), next.handle(&mut Effect::Now)?) {
            _ if count == MAX_TIMES => return Ok(Reply::Time(self.done.times[count - 1])),
            (Some(time), _) => *time,
            (None, Reply::Time(time)) => time,
            (None, other) => return Ok(other),
        };
        self.done.times.push(time);
        Ok(Reply::Time(time))
    }

    /// A plan is stored, so it must not hold what may become a password. Any such value fits in the place of another.
    fn random(&mut self, effect: &mut Effect, next: &mut dyn Handler) -> Result<Reply, Fault> {
        let Reply::Text(mut text) = next.handle(effect)? else { return Err(wrong_reply()) };
        if text.len() >= SHORTEST_SECRET {
            self.long_texts += 1;
            self.chosen.push((text.clone(), format!("<random {} {}>", text.len(), self.long_texts)));
        } else if let Binding::Planning(plan) | Binding::Bound(plan) = &self.binding
            && self.done.short_texts.len() < MAX_TIMES
        {
            let planned = plan.short_texts.get(self.done.short_texts.len());
            text = planned.filter(|planned| planned.len() == text.len()).cloned().unwrap_or(text);
            self.done.short_texts.push(text.clone());
        }
        Ok(Reply::Text(text))
    }

    fn enqueue(&mut self, enqueued: &Enqueued) -> Result<(), Fault> {
        let step = Step { aim: self.digest(&json!(["enqueue", enqueued])), values: BTreeSet::new() };
        if matches!(&self.binding, Binding::Bound(plan) if plan.position(&step).is_none()) {
            return Err(unplanned(&format!("enqueue {enqueued}")));
        }
        self.done.steps.push(step);
        Ok(())
    }

    fn change(&mut self, effect: &mut Effect, next: &mut dyn Handler) -> Result<Reply, Fault> {
        let (step, mut planned) = (self.step(effect), None);
        if let Binding::Bound(plan) = &self.binding {
            planned = plan.position(&step);
            if planned.is_none() {
                // The plan has no step for a call that changed nothing or failed, and the script may count on those.
                return match pass_if_unchanged(effect, next) {
                    Trial::Passed(reply) => reply,
                    Trial::Failed(fault) => Err(fault),
                    Trial::WouldChange => Err(unplanned(&deed(effect))),
                };
            }
            pin_uid(effect);
        }
        let reply = next.handle(effect);
        if effect.may_have_changed(&reply) {
            if let (Binding::Bound(plan), Some(index)) = (&mut self.binding, planned) {
                plan.steps.remove(index);
            }
            if let (Effect::Write(write), Ok(Reply::Written(written))) = (&*effect, &reply)
                && write.before.is_absent()
                && let Ok(created) = Object::parse(written.object.clone())
            {
                self.note_created(write, &created, &step);
            }
            self.done.steps.push(step);
        }
        reply
    }

    fn note_created(&mut self, write: &Write, created: &Object, step: &Step) {
        let number = self.done.steps.iter().filter(|earlier| earlier.aim == step.aim).count();
        let mut chosen = vec![(&created.uid, "uid")];
        if write.body.name().is_empty() {
            chosen.push((&created.name, "name"));
        }
        for (text, what) in chosen.into_iter().filter(|(text, _)| !text.is_empty()) {
            self.chosen.push((text.to_string(), format!("<{what} {} {number}>", step.aim)));
        }
    }

    fn step(&self, effect: &Effect) -> Step {
        let (aim, values) = match effect {
            Effect::Write(write) => {
                let Write { target, body, before, .. } = write;
                // An object that this run has made may have no UID in its plan.
                let uid = Some(before.metadata("uid")).filter(|uid| self.chosen.iter().all(|(own, _)| own != uid));
                (
                    json!([body.label(), target.object_ref(body.name()), uid.unwrap_or_default()]),
                    changed_values(write, self.long_texts > 0),
                )
            }
            Effect::Delete(delete) => {
                let uid = delete.object.uid.as_deref().unwrap_or(delete.before.metadata("uid"));
                let object = delete.target.object_ref(&delete.object.name);
                (json!([delete.removal.label(), object, uid, delete.options]), Vec::new())
            }
            Effect::Http(call) => {
                (json!([call.method, call.url]), vec![json!(call.body.as_ref().map(HttpBody::value))])
            }
            _ => (Value::Null, Vec::new()),
        };
        Step { aim: self.digest(&aim), values: values.iter().map(|value| self.digest(value)).collect() }
    }

    fn digest(&self, value: &Value) -> String {
        let mut text = value.to_string();
        for (chosen, stand_in) in &self.chosen {
            if text.contains(chosen) {
                text = text.replace(chosen, stand_in);
            }
        }
        sha256_hex(text.as_bytes())[..DIGEST_LENGTH].into()
    }
}

/// They are predicted here, since the server's answer has values that it makes up anew each time.
fn changed_values(Write { target, body, before, .. }: &Write, has_random: bool) -> Vec<Value> {
    let Ok(after) = body.predict(before.value()) else { return vec![body.value().clone()] };
    let mut changed = diff::objects(before.value(), &after);
    // In base64, a random value could not be found.
    if has_random && target.resource.is("secrets", "") {
        for new in changed.iter_mut().filter(|field| field.path.starts_with("data")).flat_map(|field| &mut field.new) {
            if let Some(text) = new.as_str().and_then(|text| String::from_utf8(BASE64_STANDARD.decode(text).ok()?).ok())
            {
                *new = json!({"text": text});
            }
        }
    }
    let mut values: Vec<Value> = changed.into_iter().map(|field| json!([field.path, field.new])).collect();
    // An apply also removes what it leaves out, so the fields that it names are part of what it does.
    if let WriteBody::Apply(object) = body {
        values.push(diff::objects(&Value::Null, object).into_iter().map(|field| field.path).collect());
    }
    values
}

/// The copy that the step was made from may be older than an object that has taken its name.
fn pin_uid(effect: &mut Effect) {
    match effect {
        Effect::Write(write) if !write.before.metadata("uid").is_empty() => {
            write.body.require("uid", write.before.metadata("uid"));
        }
        Effect::Delete(delete) if !delete.before.metadata("uid").is_empty() => {
            delete.object.uid.get_or_insert_with(|| delete.before.metadata("uid").into());
        }
        _ => {}
    }
}

fn deed(effect: &Effect) -> String {
    match effect {
        Effect::Write(write) => write.access().to_string(),
        Effect::Delete(delete) => delete.access().to_string(),
        Effect::Http(call) => format!("{} {}", call.method, without_query(&call.url)),
        _ => "make a change".into(),
    }
}

fn unplanned(deed: &str) -> Fault {
    let message = format!("the run tried to {deed} in a way that its plan did not hold: run it again for a new plan");
    Fault::new(ErrorKind::Unplanned, message)
}
