//! The hook on each use of a variable: it supplies `event` and `params`, and tracks what closures capture.

use std::cell::RefCell;
use std::sync::{Arc, RwLock, Weak};

use rhai::{Dynamic, EvalContext, Map};

use super::api::map_of;
use super::api::time::Time;
use super::error::{Throws, throw};
use super::host::Host;
use super::run::{self, Run, host};
use super::{json, limits};
use crate::kubernetes::lean;
use crate::run::event::{Conversion, Observed};

/// What Rhai turns a variable into when a closure captures it.
type SharedValue = RwLock<Dynamic>;

// Tags on shared values, which scripts can't reach.
const UNSEEN: i32 = 0;
const INPUT: i32 = 1;
const TRACKED: i32 = 2;

/// The keys that `event` can have.
pub const EVENT_FIELDS: [&str; 21] = [
    "type",
    "trigger",
    "dryRun",
    "attempt",
    "scheduledAt",
    "body",
    "caller",
    "headers",
    "resource",
    "cluster",
    "namespace",
    "name",
    "object",
    "old",
    "initial",
    "observedAt",
    "relisted",
    "operation",
    "user",
    "fromVersion",
    "toVersion",
];

#[derive(Default)]
pub struct Variables {
    event: Copies,
    params: Copies,
    captured: RefCell<Vec<Weak<SharedValue>>>,
}

/// An input is handed out as a shared value, so that `event.object.kind` doesn't copy the object. Rhai locks a
/// shared value for a whole chain such as `params.teams.map(…)`, so a closure within it needs another copy.
#[derive(Default)]
struct Copies(RefCell<Vec<Arc<SharedValue>>>);

impl Copies {
    fn idle(&self, make: impl FnOnce() -> Throws<Dynamic>) -> Throws<Dynamic> {
        let idle = self.0.borrow().iter().rev().find(|copy| Arc::strong_count(copy) == 1).cloned();
        let copy = match idle {
            Some(copy) => copy,
            None => {
                let copy = Arc::new(RwLock::new(make()?.into_read_only()));
                self.0.borrow_mut().push(copy.clone());
                copy
            }
        };
        Ok(tagged(copy, INPUT))
    }
}

fn tagged(shared: Arc<SharedValue>, tag: i32) -> Dynamic {
    let mut value = Dynamic::from(shared);
    value.set_tag(tag);
    value
}

pub fn resolve(name: &str, mut context: EvalContext) -> Throws<Option<Dynamic>> {
    if context.call_level() > limits::MAX_CALL_DEPTH {
        return Err(throw(&limits::too_deep()));
    }
    limits::reserve(0)?;
    match context.scope().get(name).map(|value| value.is_shared().then(|| value.tag())) {
        None | Some(Some(INPUT)) => input(name),
        Some(Some(UNSEEN)) => {
            if let Some(variable) = context.scope_mut().get_mut(name) {
                run::current().variables.track(variable);
            }
            Ok(None)
        }
        Some(_) => Ok(None),
    }
}

fn input(name: &str) -> Throws<Option<Dynamic>> {
    let run = run::current();
    match name {
        "event" => run.variables.event.idle(|| event(&run).map(Dynamic::from_map)).map(Some),
        "params" => run.variables.params.idle(|| json::decode_map(&run.params)).map(Some),
        _ => Ok(None),
    }
}

fn event(run: &Run) -> Throws<Map> {
    let event = &run.event;
    let mut fields = map_of([
        ("type", event.kind.as_str().into()),
        ("trigger", (&event.trigger).into()),
        ("dryRun", run.dry_run.into()),
        ("attempt", i64::from(event.attempt).into()),
    ]);
    if let Some(slot) = event.scheduled_at {
        fields.insert("scheduledAt".into(), Dynamic::from(Time::utc(slot)));
    }
    if let Some(body) = &event.body {
        fields.insert("body".into(), json::decode(body)?);
    }
    if let Some(caller) = &event.caller {
        fields.insert("caller".into(), caller.into());
    }
    if let Some(headers) = &event.headers {
        let headers: Map = headers.iter().map(|(name, value)| (name.into(), value.into())).collect();
        fields.insert("headers".into(), headers.into());
    }
    if let Some(subject) = &event.subject {
        let object = |text: Option<&bytes::Bytes>| match text {
            None => Ok(Dynamic::UNIT),
            Some(text) if run.program.0.reads_managed_fields => json::parse_object(text),
            Some(text) => json::parse_object(&lean::set_apart(text).0),
        };
        fields.extend(map_of([
            ("resource", subject.resource.to_string().into()),
            ("cluster", (&subject.cluster).into()),
            ("namespace", subject.namespace.as_ref().map_or(Dynamic::UNIT, Into::into)),
            ("name", (&subject.name).into()),
            ("initial", subject.initial.into()),
            ("object", object(subject.object.as_ref())?),
            ("old", object(subject.old.as_ref().filter(|_| run.program.0.reads_old))?),
        ]));
    }
    if let Some(subject) = event.subject.as_ref().filter(|_| event.kind.is_watch()) {
        let seen = match event.observed {
            Some(observed) => observed,
            None => Observed { at: *host(Host::now)?, relisted: subject.initial },
        };
        fields.extend(map_of([("observedAt", Dynamic::from(Time::utc(seen.at))), ("relisted", seen.relisted.into())]));
    }
    if let Some(Conversion { from, to }) = &event.conversion {
        fields.extend(map_of([("fromVersion", from.into()), ("toVersion", to.into())]));
    }
    if let Some(review) = &event.review {
        fields.extend(map_of([("operation", (&review.operation).into()), ("user", json::decode(&review.user)?)]));
    }
    Ok(fields)
}

impl Variables {
    /// Rhai has just shared `variable` and is about to hand it to a closure, so nothing else refers to it yet.
    fn track(&self, variable: &mut Dynamic) {
        let shared = Arc::new(RwLock::new(variable.take().flatten()));
        let mut captured = self.captured.borrow_mut();
        if captured.len() == captured.capacity() {
            captured.retain(|value| value.strong_count() > 0);
            let alive = captured.len();
            captured.reserve(alive);
        }
        captured.push(Arc::downgrade(&shared));
        *variable = tagged(shared, TRACKED);
    }

    /// Empties every captured variable. After `m.f = || m`, counting references alone would never free `m`.
    pub fn break_cycles(&self) {
        // Holding them all at once also keeps a long chain of closures from being freed by recursion.
        let mut shared: Vec<_> = self.captured.take().iter().filter_map(Weak::upgrade).collect();
        shared.extend([&self.event, &self.params].into_iter().flat_map(|copies| copies.0.take()));
        for value in &shared {
            *value.write().unwrap_or_else(|poisoned| poisoned.into_inner()) = Dynamic::UNIT;
        }
    }
}
