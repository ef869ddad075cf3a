//! Events that reach another service at least once and in order.
//!
//! An outbox is a stored map with an array `events` and the count `sent`. So one write stores a change together with the
//! duty to report it, and no crash can come between the two.

use std::collections::BTreeMap;
use std::time::Instant;

use rhai::{Dynamic, FnPtr, Map, NativeCallContext};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::errors::caught;
use super::report::fail;
use super::state::Entries;
use super::{Api, Options, map_of, time};
use crate::fault::Fault;
use crate::script::error::{Throws, invalid, throw};
use crate::script::json;
use crate::script::run::{self, host};

/// After this many keys in a row have failed, it is the receiver that is at fault.
const FAILURES_IN_A_ROW: usize = 5;
/// How many keys' progress is stored at once, at most. Each write costs a whole shard.
const LARGEST_BATCH: usize = 200;
/// One part in this many of the run's timeout is kept for what follows.
const SPARE_TIME_PART: u32 = 4;

pub fn declare(api: &mut Api) {
    api.declare(
        "state::deliver(key, send) -> map",
        "Sends what waits in an outbox: a stored map with an array `events`, and `sent`, the count of those that are \
         delivered. The closure gets the map and the index of each waiting event, in order. If it throws, that is \
         logged as a warning, and the event and those after it go on waiting. `sent` is stored afterwards, so an event \
         can be sent twice but is never lost. It returns the map with its new `sent`, or `()` if there is no such key.",
    )
    .example(
        r#"state::set("order/7", #{ events: ["placed", "paid"], sent: 1 });
let tell = |order, index| http::post("https://example.com/orders", #{ json: order.events[index], expect: 200..300 });
state::deliver("order/7", tell).sent"#,
        "2",
    )
    .bind(deliver);

    api.declare(
        "state::deliver_all(prefix, send, options?) -> map",
        "As `deliver` for each key that starts with the prefix. It leaves the rest to a later run after `atMost` keys \
         with waiting events (an option), or once three quarters of `limits.timeout` are gone, or when five keys in a \
         row have failed. The result counts the events that are still `waiting`, and `isDown` is true in the last \
         case. The key that goes first changes with the time, so events that always fail block no others. `sent` is \
         stored in batches that grow to 200 keys, and a crash repeats one batch at most. A value that is no outbox \
         fails the run, and holds up no other.",
    )
    .example(
        r#"state::set_all(#{ "order/7": #{ events: ["placed", "paid"] }, "order/8": #{ events: ["placed"] } });
state::deliver_all("order/", |order, index| require(order.events[index] != "paid", "the bank is closed"))"#,
        r#"{"waiting": 1, "isDown": false}"#,
    )
    .bind(|context: NativeCallContext, prefix: &str, send: FnPtr| deliver_all(context, prefix, send, Map::new()))
    .bind(deliver_all);
}

/// What delivery needs to know of a stored value.
#[derive(Deserialize)]
struct Outbox {
    events: Vec<IgnoredAny>,
    #[serde(default)]
    sent: usize,
}

impl Outbox {
    fn read(key: &str, value: &Value) -> Result<Self, Fault> {
        // Serde would also read a struct from an array.
        let outbox = value.as_object().and_then(|fields| Self::deserialize(fields).ok());
        outbox.filter(|outbox| outbox.sent <= outbox.events.len()).ok_or_else(|| {
            Fault::invalid(format!(
                "state `{key}` is no outbox: store a map with an array `events`, and in `sent` how many are delivered"
            ))
        })
    }

    fn waiting(&self) -> usize {
        self.events.len() - self.sent
    }
}

struct Delivery<'a> {
    context: NativeCallContext<'a>,
    send: FnPtr,
    /// The `sent` of each key that has gained since the last `store`.
    progress: BTreeMap<String, usize>,
}

impl Delivery<'_> {
    /// Returns the value as it is afterwards, and how many of its events still wait.
    fn send_waiting(&mut self, key: &str) -> Throws<(Dynamic, usize)> {
        let stored = host(|host| host.state_get(key))?;
        if stored.is_null() {
            return Ok((Dynamic::UNIT, 0));
        }
        let mut outbox = Outbox::read(key, &stored).map_err(|fault| throw(&fault))?;
        let mut value: Map = json::decode(&stored)?.cast();
        while outbox.waiting() > 0 && self.send_one(key, &value, outbox.sent)? {
            outbox.sent += 1;
            self.progress.insert(key.into(), outbox.sent);
            value.insert("sent".into(), (outbox.sent as i64).into());
        }
        Ok((value.into(), outbox.waiting()))
    }

    fn send_one(&self, key: &str, value: &Map, index: usize) -> Throws<bool> {
        let Err(thrown) = self.send.call_raw(&self.context, None, [value.clone().into(), (index as i64).into()]) else {
            return Ok(true);
        };
        let usage = "a delivery takes two arguments: the stored map and the event's index";
        let Some(error) = caught(&thrown, &self.send, usage)? else { return Err(thrown) };
        host(|host| host.warn(format!("event {index} of `{key}` was not delivered: {}", error.message)))?;
        Ok(false)
    }

    fn store(&mut self) -> Throws<()> {
        let progress = std::mem::take(&mut self.progress);
        // Another run may have sent more meanwhile, or have removed the key.
        let mut record = |key: &str, old: &Value| {
            let mut new = old.clone();
            if Outbox::read(key, old).is_ok_and(|it| (it.sent + 1..=it.events.len()).contains(&progress[key])) {
                new["sent"] = progress[key].into();
            }
            Ok(new)
        };
        host(|host| host.state_update_all(&progress.keys().cloned().collect(), &mut record)).map(drop)
    }
}

fn deliver(context: NativeCallContext, key: &str, send: FnPtr) -> Throws<Dynamic> {
    let mut delivery = Delivery { context, send, progress: BTreeMap::new() };
    let (value, _) = delivery.send_waiting(key)?;
    delivery.store().map(|()| value)
}

fn deliver_all(context: NativeCallContext, prefix: &str, send: FnPtr, options: Map) -> Throws<Map> {
    let at_most: i64 = Options::new(options, &["atMost"])?.typed("atMost", "a whole number")?.unwrap_or(i64::MAX);
    let at_most = usize::try_from(at_most).map_err(|_| invalid("the option `atMost` can't be negative"))?;
    let mut backlog = backlog_under(prefix)?;
    let first = time::now()?.timestamp().as_second().unsigned_abs() as usize % backlog.len().max(1);
    backlog.rotate_left(first);

    let mut delivery = Delivery { context, send, progress: BTreeMap::new() };
    let mut failures_in_a_row = 0;
    for (turn, (key, waiting)) in backlog.iter_mut().take(at_most).enumerate() {
        if failures_in_a_row == FAILURES_IN_A_ROW || is_short_of_time() {
            break;
        }
        (_, *waiting) = delivery.send_waiting(key)?;
        failures_in_a_row = if *waiting == 0 { 0 } else { failures_in_a_row + 1 };
        // Batches start small, so a run that a limit ends early still keeps half of its progress.
        if delivery.progress.len() > (turn / 2).min(LARGEST_BATCH - 1) {
            delivery.store()?;
        }
    }
    delivery.store()?;
    let waiting: usize = backlog.iter().map(|(_, waiting)| waiting).sum();
    Ok(map_of([("waiting", (waiting as i64).into()), ("isDown", (failures_in_a_row == FAILURES_IN_A_ROW).into())]))
}

/// The keys that have waiting events, and how many each has.
fn backlog_under(prefix: &str) -> Throws<Vec<(String, usize)>> {
    let mut backlog = Vec::new();
    for entry in Entries::new(prefix, true) {
        let (key, text) = entry?;
        match Outbox::read(&key, &serde_json::from_str(&text).unwrap_or_default()) {
            Ok(outbox) if outbox.waiting() > 0 => backlog.push((key, outbox.waiting())),
            Ok(_) => {}
            Err(fault) => fail(&fault.into())?,
        }
    }
    Ok(backlog)
}

fn is_short_of_time() -> bool {
    let deadline = &run::current().host.deadline;
    Instant::now() + deadline.timeout() / SPARE_TIME_PART > deadline.at()
}
