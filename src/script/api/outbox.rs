//! Events that reach another service at least once and in order.
//!
//! An outbox is a stored map with an array `events` and the count `sent`. So one write stores a change together with the
//! duty to report it, and no crash can come between the two.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Instant;

use rhai::{Array, Dynamic, FnPtr, Map, NativeCallContext};
use serde_json::Value;

use super::errors::caught;
use super::report::fail;
use super::state::{Entries, to_keys};
use super::{Api, Options, map_of, time};
use crate::fault::Fault;
use crate::script::error::{Throws, invalid, throw};
use crate::script::json;
use crate::script::run::{self, host};

/// After this many keys in a row have failed, it is the receiver that is at fault.
const FAILURES_IN_A_ROW: usize = 5;
/// How many events' progress is stored at once, at most. Each write costs a whole shard.
const LARGEST_BATCH: usize = 200;

pub fn declare(api: &mut Api) {
    api.declare(
        "state::deliver(key, send) -> map",
        "Sends what waits in an outbox: a stored map with an array `events`, and `sent`, the count of those that are \
         delivered. The closure gets the map and the index of each waiting event, in order. If it throws or returns false, that is \
         logged as a warning, and the event and those after it go on waiting. So do all events once three quarters of \
         `limits.timeout` are gone. `sent` is stored afterwards, in batches that grow to 200 events, so an event can \
         be sent twice but is never lost. It returns the map with its new `sent`, or `()` if there is no such key.",
    )
    .example(
        r#"state::set("order/7", #{ events: ["placed", "paid"], sent: 1 });
let tell = |order, index| http::post("https://example.com/orders", #{ json: order.events[index], expect: 200..300 });
state::deliver("order/7", tell).sent"#,
        "2",
    )
    .bind(deliver);

    api.declare(
        "state::deliver_all(keys, send, options?) -> map",
        "As `deliver` for each key of an array, or each that starts with a prefix. It reads the whole store to find \
         those with waiting events, unless the array is empty. It leaves the rest to a later run after `atMost` such \
         keys (an option, to stay within `limits.writes`), or when five in a row have failed. The result counts the events that are still `waiting`, \
         and `isDown` is true after those five. The order of the keys changes with the time, so events that always \
         fail block no others. A value that is no outbox fails the run, and holds up no other.",
    )
    .example(
        r#"state::set_all(#{ "order/7": #{ events: ["placed", "paid"] }, "order/8": #{ events: ["placed"] } });
state::deliver_all("order/", |order, index| require(order.events[index] != "paid", "the bank is closed"))"#,
        r#"{"waiting": 1, "isDown": false}"#,
    )
    .bind(|context: NativeCallContext, keys: Dynamic, send: FnPtr| deliver_all(context, keys, send, Map::new()))
    .bind(deliver_all);
}

/// What delivery needs to know of a stored value.
struct Outbox<'a> {
    events: &'a [Value],
    sent: usize,
}

impl<'a> Outbox<'a> {
    fn read(key: &str, value: &'a Value) -> Result<Self, Fault> {
        let sent = if value["sent"].is_null() { Some(0) } else { value["sent"].as_u64() };
        match (value["events"].as_array(), sent) {
            (Some(events), Some(sent)) if sent <= events.len() as u64 => Ok(Self { events, sent: sent as usize }),
            _ => Err(Fault::invalid(format!(
                "state `{key}` is no outbox: store a map with an array `events`, and in `sent` how many of those are \
                 delivered, from 0 to all"
            ))),
        }
    }

    fn waiting(&self) -> usize {
        self.events.len() - self.sent
    }

    /// `None` if there are fewer events.
    fn progress_at(&self, sent: usize) -> Option<Progress> {
        let mut hasher = DefaultHasher::new();
        self.events.get(..sent)?.hash(&mut hasher);
        Some(Progress { sent, digest: hasher.finish() })
    }
}

#[derive(PartialEq)]
struct Progress {
    sent: usize,
    /// Of the events that were sent, since the key may hold others by the time that this is stored.
    digest: u64,
}

struct Delivery<'a> {
    context: NativeCallContext<'a>,
    send: FnPtr,
    /// Of each key that has gained since the last `store`.
    progress: BTreeMap<String, Progress>,
    events_stored: usize,
    events_in_batch: usize,
}

impl<'a> Delivery<'a> {
    fn new(context: NativeCallContext<'a>, send: FnPtr) -> Self {
        Self { context, send, progress: BTreeMap::new(), events_stored: 0, events_in_batch: 0 }
    }

    /// Returns the value as it is afterwards, and how many of its events still wait.
    fn send_waiting(&mut self, key: &str) -> Throws<(Dynamic, usize)> {
        let stored = host(|host| host.state_get(key))?;
        if stored.is_null() {
            return Ok((Dynamic::UNIT, 0));
        }
        let mut outbox = Outbox::read(key, &stored).map_err(|fault| throw(&fault))?;
        let mut value: Map = json::decode(&stored)?.cast();
        while outbox.waiting() > 0 && !is_in_last_quarter() && self.send_one(key, &value, outbox.sent)? {
            outbox.sent += 1;
            value.insert("sent".into(), (outbox.sent as i64).into());
            self.progress.extend(outbox.progress_at(outbox.sent).map(|progress| (key.into(), progress)));
            self.events_in_batch += 1;
            // Batches start small, so a run that a limit ends early still keeps half of its progress.
            if self.events_in_batch >= self.events_stored.min(LARGEST_BATCH) {
                self.store()?;
            }
        }
        Ok((value.into(), outbox.waiting()))
    }

    fn send_one(&self, key: &str, value: &Map, index: usize) -> Throws<bool> {
        let usage = "a delivery takes two arguments: the stored map and the event's index";
        let why = match self.send.call_raw(&self.context, None, [value.clone().into(), (index as i64).into()]) {
            Ok(answer) if answer.as_bool() == Ok(false) => "the closure returned false".into(),
            Ok(_) => return Ok(true),
            Err(thrown) => caught(&thrown, &self.send, usage)?.ok_or(thrown)?.to_string(),
        };
        host(|host| host.warn(format!("event {index} of `{key}` was not delivered: {why}")))?;
        Ok(false)
    }

    fn store(&mut self) -> Throws<()> {
        let batch = std::mem::take(&mut self.progress);
        self.events_stored += std::mem::take(&mut self.events_in_batch);
        // Meanwhile another run may have sent more, or have removed or replaced the events.
        let mut record = |key: &str, old: &Value| {
            let (progress, mut new) = (&batch[key], old.clone());
            if let Ok(outbox) = Outbox::read(key, old)
                && outbox.sent < progress.sent
                && outbox.progress_at(progress.sent).as_ref() == Some(progress)
            {
                new["sent"] = progress.sent.into();
            }
            Ok(new)
        };
        host(|host| host.state_update_all(&batch.keys().cloned().collect(), &mut record)).map(drop)
    }
}

fn deliver(context: NativeCallContext, key: &str, send: FnPtr) -> Throws<Dynamic> {
    let mut delivery = Delivery::new(context, send);
    let (value, _) = delivery.send_waiting(key)?;
    delivery.store().map(|()| value)
}

/// A key, and how many of its events wait.
struct Waiting {
    key: String,
    events: usize,
}

fn deliver_all(context: NativeCallContext, keys: Dynamic, send: FnPtr, options: Map) -> Throws<Map> {
    let at_most: i64 = Options::new(options, &["atMost"])?.typed("atMost", "a whole number")?.unwrap_or(i64::MAX);
    let at_most = usize::try_from(at_most).map_err(|_| invalid("the option `atMost` can't be negative"))?;
    let mut backlog = find_backlog(keys)?;
    let (count, seconds) = (backlog.len(), time::now()?.timestamp().as_second().unsigned_abs());
    // Neighbours in the store's own order share a shard, and so a write.
    backlog.rotate_left(seconds as usize % count.max(1));
    let mut random = fastrand::Rng::with_seed(seconds);

    let mut delivery = Delivery::new(context, send);
    let mut failures_in_a_row = 0;
    for turn in 0..count.min(at_most) {
        if failures_in_a_row == FAILURES_IN_A_ROW || is_in_last_quarter() {
            break;
        }
        // A regular schedule can begin at the same key in every run, and must not meet the same five that fail.
        if failures_in_a_row > 0 {
            backlog.swap(turn, random.usize(turn..count));
        }
        let (_, left) = delivery.send_waiting(&backlog[turn].key)?;
        backlog[turn].events = left;
        failures_in_a_row = if left == 0 { 0 } else { failures_in_a_row + 1 };
    }
    delivery.store()?;
    let waiting: usize = backlog.iter().map(|waiting| waiting.events).sum();
    Ok(map_of([("waiting", (waiting as i64).into()), ("isDown", (failures_in_a_row == FAILURES_IN_A_ROW).into())]))
}

/// `keys` is an array of them, or their prefix.
fn find_backlog(keys: Dynamic) -> Throws<Vec<Waiting>> {
    let (prefix, named): (String, Option<BTreeSet<String>>) = match keys.try_cast_result::<Array>() {
        Ok(keys) if keys.is_empty() => return Ok(Vec::new()),
        Ok(keys) => (String::new(), Some(to_keys(keys)?)),
        Err(prefix) => (prefix.into_string().map_err(|_| invalid("give an array of keys, or their prefix"))?, None),
    };
    let mut backlog = Vec::new();
    for entry in Entries::new(&prefix, true) {
        let (key, text) = entry?;
        if named.as_ref().is_some_and(|named| !named.contains(&key)) {
            continue;
        }
        match Outbox::read(&key, &serde_json::from_str(&text).unwrap_or_default()).map(|outbox| outbox.waiting()) {
            Ok(0) => {}
            Ok(events) => backlog.push(Waiting { key, events }),
            Err(fault) => fail(&fault.into())?,
        }
    }
    Ok(backlog)
}

/// That much of the timeout is kept for a slow last request, for storing the progress, and for the rest of the script.
fn is_in_last_quarter() -> bool {
    let deadline = &run::current().host.deadline;
    Instant::now() + deadline.timeout() / 4 > deadline.at()
}
