//! Learns each secret that passes, and keeps it out of what a script says or stores.

use std::sync::Arc;

use serde_json::Value;

use super::Layer;
use crate::effect::{Before, Effect, Handler, HttpCall, Note, Reply, SECRET_HEADERS, Target};
use crate::fault::Fault;
use crate::kubernetes::Object;
use crate::masker::Masker;

use crate::run::event::Event;

/// It comes first, so that it also learns from a write that is refused.
pub struct Mask {
    pub masker: Masker,
}

impl Layer for Mask {
    fn handle(&mut self, effect: &mut Effect, next: &mut dyn Handler) -> Result<Reply, Fault> {
        match effect {
            Effect::Write(write) => self.masker.learn_write(&write.target.resource, write.body.value()),
            Effect::Http(call) => self.learn_headers(call),
            Effect::Note(note) => self.mask_note(note),
            Effect::Mask(text) => _ = self.masker.string(text),
            Effect::SetMetric(metric) => {
                let labels = metric.labels.iter_mut().flat_map(|(name, value)| [name, value]);
                for text in labels.chain([&mut metric.name]) {
                    self.masker.string(text);
                }
            }
            // These name series as `SetMetric` stored them.
            Effect::RemoveMetric { labels, except, .. } => {
                let masked = |(name, mut value): (String, String)| {
                    self.masker.string(&mut value);
                    (name, value)
                };
                *labels = labels.drain(..).map(masked).collect();
                *except = std::mem::take(except).into_iter().map(masked).collect();
            }
            Effect::State(call) if call.writes().iter().any(|change| self.is_secret(&change.key, &change.new)) => {
                return Err(Fault::denied(
                    "state is kept in ConfigMaps, so it must not hold a Secret's value: store its sha256() instead",
                ));
            }
            _ => {}
        }
        let reply = next.handle(effect);
        if let (Effect::Random(_), Ok(Reply::Text(text))) = (&*effect, &reply) {
            self.masker.note_random(text);
        }
        self.learn_objects(effect, reply.as_ref().ok());
        reply
    }
}

impl Mask {
    pub fn new(event: &Event) -> Self {
        let mut masker = Masker::default();
        if let Some(subject) = &event.subject {
            masker.learn_names(subject.namespace.as_deref(), &subject.name);
            for json in subject.object.iter().chain(&subject.old) {
                masker.learn_object(&subject.resource, json);
            }
        }
        Self { masker }
    }

    fn learn_headers(&mut self, call: &HttpCall) {
        for (name, value) in &call.headers {
            if SECRET_HEADERS.iter().any(|secret| secret.eq_ignore_ascii_case(name)) {
                // The secret is what follows a scheme such as `Bearer`.
                self.masker.learn(value.rsplit(' ').next().unwrap_or_default().as_bytes());
            }
        }
    }

    fn learn_objects(&mut self, effect: &Effect, reply: Option<&Reply>) {
        let (target, before): (&Target, Option<&Before>) = match effect {
            Effect::Get(get) => (&get.target, None),
            Effect::List(list) => (&list.target, None),
            Effect::Write(write) => (&write.target, Some(&write.before)),
            Effect::Delete(delete) => (&delete.target, Some(&delete.before)),
            _ => return,
        };
        let mut learn = |json: &[u8]| self.masker.learn_object(&target.resource, json);
        if let Some(json) = before.and_then(Before::json) {
            learn(json);
        }
        match reply {
            Some(Reply::Object(Some(object))) => learn(&object.json),
            Some(Reply::Page(page)) => page.items.iter().for_each(|object| learn(&object.json)),
            Some(Reply::Written(written)) => learn(&written.object),
            _ => {}
        }
        // Only a reply shows that a name is an object's. What a script asks for by mistake may be a password.
        let mut learn = |object: &Arc<Object>| self.masker.learn_names(object.namespace.as_deref(), &object.name);
        match (effect, reply) {
            (_, Some(Reply::Object(Some(object)))) => learn(object),
            (_, Some(Reply::Page(page))) => page.items.iter().for_each(learn),
            (_, Some(Reply::Written(written))) => self.masker.learn_names(target.namespace(), &written.name),
            (Effect::Delete(delete), Some(Reply::Deleted { .. })) => {
                self.masker.learn_names(target.namespace(), &delete.object.name)
            }
            _ => {}
        }
    }

    fn mask_note(&self, note: &mut Note) {
        match note {
            Note::Log { message, fields, .. } => {
                *message = self.masker.message(message);
                self.masker.map(fields);
            }
            Note::Fail(error) => error.message = self.masker.message(&error.message),
            Note::Warn(message) => *message = self.masker.message(message),
            Note::Requeue(_) | Note::Enqueue(_) => {}
        }
    }

    fn is_secret(&self, key: &str, value: &Value) -> bool {
        self.masker.finds_secret(key) || self.masker.finds_secret(&value.to_string())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::guard::fixtures::*;

    const PASSWORD: &str = "hunter2hunter2";

    fn secret() -> Value {
        json!({"kind": "Secret", "metadata": {"name": "a"}, "data": {"password": "aHVudGVyMmh1bnRlcjI="}})
    }

    /// What the next layer gets of a log line that quotes the password.
    fn logged(mask: &mut Mask) -> String {
        let mut next = Next::replying(Reply::Done);
        mask.handle(&mut log(&format!("it is {PASSWORD}")), &mut next).unwrap();
        let Effect::Note(Note::Log { message, .. }) = next.last() else { panic!("no log line") };
        message.clone()
    }

    #[test]
    fn a_secret_is_learnt_from_every_way_that_it_can_pass() {
        let mut deleted = delete("secrets", "a");
        let Effect::Delete(with_before) = &mut deleted else { unreachable!() };
        with_before.before = stored(secret());
        let mut authorised = http("GET", "https://a.example");
        let Effect::Http(call) = &mut authorised else { unreachable!() };
        call.headers.push(("Authorization".into(), format!("Bearer {PASSWORD}")));
        for (mut effect, reply) in [
            (get("secrets", "a"), Ok(Reply::Object(Some(object(secret()))))),
            (list("secrets"), Ok(page([secret()]))),
            (patch("secrets", "a", json!({})), Ok(written(secret()))),
            (patch("secrets", "a", secret()), Err(Fault::denied("no"))),
            (deleted, Ok(Reply::Deleted { unverified: false })),
            (authorised, Err(Fault::denied("no"))),
        ] {
            let mut mask = Mask::new(&manual());
            assert_eq!(logged(&mut mask), format!("it is {PASSWORD}"));
            let _ = mask.handle(&mut effect, &mut |_: &mut Effect| reply.clone());
            assert_eq!(logged(&mut mask), "it is ***", "{effect:?}");
        }
    }

    #[test]
    fn state_that_holds_a_secret_goes_no_further() {
        let (mut mask, mut next) = (Mask::new(&added("secrets", secret())), Next::replying(Reply::Stored { bytes: 0 }));
        for (key, value) in [("key", json!({"a": PASSWORD})), (PASSWORD, json!(1))] {
            assert_eq!(kind(mask.handle(&mut swap(key, value), &mut next)), "Denied");
        }
        assert!(next.seen.is_empty());
        assert_eq!(kind(mask.handle(&mut swap("key", json!(1)), &mut next)), "ok");
    }
}
