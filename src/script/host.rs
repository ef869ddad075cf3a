//! The script's side of the line: each call becomes an effect, and its reply a value.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;

use bytes::Bytes;
use jiff::Timestamp;
use serde_json::{Map, Value};

use crate::effect::{
    Delete, Effect, Get, Handler, HttpCall, HttpReply, List, Logs, Metric, Note, Page, Random, Reply, StateCall,
    StateChange, StateList, StatePage, Target, Write, WriteBody, WriteOptions, wrong_reply,
};
use crate::encoding::shard_of;
use crate::fault::Fault;
use crate::kubernetes::Object;
use crate::run::{Deadline, LogLevel};

mod apply;
mod children;
mod owner;
mod status;
mod update;

pub use owner::{Owner, Ownership};

/// How many different warnings of the API server one run logs.
const MAX_WARNINGS: usize = 100;

pub struct Host {
    handler: Rc<RefCell<dyn Handler>>,
    pub deadline: Deadline,
    ownership: Ownership,
    has_named_children: Cell<bool>,
    /// How many closures that may be retried are running.
    retryable_closures: Cell<u32>,
    /// Each is logged once, since a loop of writes would repeat it until the log is full.
    warnings: RefCell<BTreeSet<String>>,
}

impl Host {
    pub fn new(handler: Rc<RefCell<dyn Handler>>, deadline: Deadline, ownership: Ownership) -> Self {
        Self {
            handler,
            deadline,
            ownership,
            has_named_children: Cell::new(false),
            retryable_closures: Cell::new(0),
            warnings: RefCell::default(),
        }
    }

    pub fn send(&self, mut effect: Effect) -> Result<Reply, Fault> {
        self.lend(&mut effect)
    }

    fn lend(&self, effect: &mut Effect) -> Result<Reply, Fault> {
        if self.retryable_closures.get() > 0 && effect.is_change() {
            return Err(Fault::denied(
                "an `update` closure may run more than once, so it can read but not write: move this call out of it",
            ));
        }
        self.handler.borrow_mut().handle(effect)
    }

    pub fn held_bytes(&self) -> usize {
        self.handler.borrow().held_bytes()
    }

    pub fn get(&self, target: &Target, name: &str) -> Result<Option<Arc<Object>>, Fault> {
        self.read(Get { target: target.clone(), name: name.into(), for_update: false })
    }

    fn read(&self, get: Get) -> Result<Option<Arc<Object>>, Fault> {
        let Reply::Object(object) = self.send(Effect::Get(get))? else { return Err(wrong_reply()) };
        Ok(object)
    }

    pub fn list(&self, list: List) -> Result<Page, Fault> {
        let Reply::Page(page) = self.send(Effect::List(list))? else { return Err(wrong_reply()) };
        Ok(page)
    }

    /// Returns the stored object.
    pub fn write(&self, target: Target, body: WriteBody, options: &WriteOptions) -> Result<Bytes, Fault> {
        let mut effect = Effect::Write(Write::new(target, body, options.clone()));
        let reply = self.lend(&mut effect).map_err(|mut fault| {
            if fault.code == Some(415)
                && matches!(&effect, Effect::Write(Write { body: WriteBody::Strategic { .. }, .. }))
            {
                fault.message += "; a custom resource takes no strategic patch: leave out `type`, or use `update`";
            }
            fault
        });
        let (Reply::Written(written), Effect::Write(write)) = (reply?, &effect) else {
            return Err(wrong_reply());
        };
        for warning in written.warnings {
            let access = write.target.access(write.body.verb(), &written.name);
            let message = format!("{access}: the API server warns: {warning}");
            if self.warnings.borrow().len() < MAX_WARNINGS && self.warnings.borrow_mut().insert(warning) {
                self.warn(message)?;
            }
        }
        Ok(written.object)
    }

    /// Returns false if the object was already gone.
    pub fn delete(&self, delete: Delete) -> Result<bool, Fault> {
        match self.send(Effect::Delete(delete))? {
            Reply::Deleted { .. } => Ok(true),
            Reply::AlreadyGone => Ok(false),
            _ => Err(wrong_reply()),
        }
    }

    pub fn http(&self, call: HttpCall) -> Result<HttpReply, Fault> {
        let Reply::Http(reply) = self.send(Effect::Http(call))? else { return Err(wrong_reply()) };
        Ok(reply)
    }

    /// `Null` if there is no such key.
    pub fn state_get(&self, key: &str) -> Result<Value, Fault> {
        let reply = self.send(Effect::State(StateCall::Get { key: key.into() }))?;
        let Reply::State(value) = reply else { return Err(wrong_reply()) };
        Ok(value)
    }

    /// Stores each value, with one write for each shard. `Null` removes its key.
    pub fn state_put(&self, entries: impl IntoIterator<Item = (String, Value)>) -> Result<(), Fault> {
        let mut shards = BTreeMap::<u8, Vec<StateChange>>::new();
        for (key, new) in entries {
            shards.entry(shard_of(&key)).or_default().push(StateChange { key, old: Value::Null, new });
        }
        shards.into_values().try_for_each(|changes| self.send(Effect::State(StateCall::Put(changes))).map(drop))
    }

    /// Warns of each damaged entry that it leaves out.
    pub fn state_page(&self, list: StateList) -> Result<StatePage, Fault> {
        let reply = self.send(Effect::State(StateCall::List(list)))?;
        let Reply::StatePage(mut page) = reply else { return Err(wrong_reply()) };
        for damage in page.damage.drain(..) {
            self.warn(format!("left out: {damage}"))?;
        }
        Ok(page)
    }

    pub fn set_metric(&self, metric: Metric) -> Result<(), Fault> {
        // A number that isn't finite has no JSON, so it must not become part of an effect.
        metric.check()?;
        match self.send(Effect::SetMetric(metric))? {
            Reply::Dropped(message) => self.warn(message),
            _ => Ok(()),
        }
    }

    pub fn note(&self, note: Note) -> Result<(), Fault> {
        self.send(Effect::Note(note)).map(drop)
    }

    /// Adds a warning to the run's log.
    pub fn warn(&self, message: String) -> Result<(), Fault> {
        self.note(Note::Log { level: LogLevel::Warn, message, fields: Map::new() })
    }

    pub fn logs(&self, logs: Logs) -> Result<String, Fault> {
        let pod = logs.pod.clone();
        let Reply::Logs { text, is_cut } = self.send(Effect::Logs(logs))? else { return Err(wrong_reply()) };
        if is_cut {
            self.warn(format!(
                "the end of the log of `{pod}` was left out, since it is over 1 MiB: lower `tailLines`"
            ))?;
        }
        Ok(text)
    }

    pub fn random(&self, random: Random) -> Result<String, Fault> {
        let Reply::Text(text) = self.send(Effect::Random(random))? else { return Err(wrong_reply()) };
        Ok(text)
    }

    pub fn now(&self) -> Result<Timestamp, Fault> {
        let Reply::Time(time) = self.send(Effect::Now)? else { return Err(wrong_reply()) };
        Ok(time)
    }

    pub fn mask(&self, text: &str) -> Result<String, Fault> {
        let Reply::Text(masked) = self.send(Effect::Mask(text.into()))? else { return Err(wrong_reply()) };
        Ok(masked)
    }
}
