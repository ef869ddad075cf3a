//! The billing ledger and the sink agree with what happened.
//!
//! A Runtime must be billed if it shows that it has been Ready, or if it was Ready, however briefly, under an
//! unbroken watch. It may be billed if it was ever Ready.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{Round, Workload, uid};
use crate::faults::journal::Term;
use crate::faults::stage::Stage;
use crate::fleet::{RUNTIMES, hold, install_chore, instant, items, release, runtime, stored, text};
use crate::support::{Api, Mock, Reply};

const AT_A_TIME: usize = 5;
/// The ledger has whole seconds.
const ROUNDING: SignedDuration = SignedDuration::from_secs(1);

pub struct Billing {
    runtimes: Api,
    _sink: Mock,
    taken: Arc<Mutex<Vec<Value>>>,
    lives: Vec<Life>,
    /// As the round began.
    watch: Watch,
    brief_spells: usize,
}

/// What really happened to a Runtime. Each time is from just before the request.
#[derive(Default)]
struct Life {
    name: String,
    uid: String,
    first_ready: Option<Timestamp>,
    ready_in_this_round: bool,
    is_ready: bool,
    is_completed: bool,
    deleted: Option<Timestamp>,
    /// Known only if a finalizer kept the object for a while.
    deletion_timestamp: Option<Timestamp>,
    is_gone: bool,
    was_billed: bool,
}

/// While it stays the same, one watch has seen every change.
#[derive(Default, PartialEq)]
struct Watch(Option<Term>, usize);

impl Watch {
    fn now(stage: &Stage, runtimes: &Api) -> Self {
        let term = stage.journal().term();
        Self(
            term,
            stage.wires.iter().filter_map(|wire| wire.traffic().runtime_lists.get(&runtimes.path).copied()).sum(),
        )
    }
}

impl Billing {
    pub fn new(stage: &Stage) -> Self {
        let taken: Arc<Mutex<Vec<Value>>> = Arc::default();
        let (outside, log) = (Arc::clone(&stage.outside), Arc::clone(&taken));
        let sink = Mock::start(move |request| {
            let failure = outside.failure(&outside.sink_failures);
            // In one way to fail, the sink takes the event all the same.
            if matches!(failure, None | Some(2)) {
                log.lock().push(request.json());
            }
            Reply::text(failure.map_or(201, |way| [503, 429, 500][way]), "")
        });
        let namespace = stage.plane.namespace();
        let params = json!({"namespace": namespace, "sinkUrl": sink.url, "sweepInterval": "3s"});
        install_chore(&stage.project, "billing", params);
        let (lives, watch, brief_spells) = Default::default();
        Self { runtimes: stage.plane.api(RUNTIMES, &namespace), _sink: sink, taken, lives, watch, brief_spells }
    }
}

impl Life {
    fn set_state(&mut self, runtimes: &Api, state: &str) {
        self.is_ready = state == "Ready";
        if self.is_ready {
            self.first_ready.get_or_insert_with(Timestamp::now);
            self.ready_in_this_round = true;
        }
        let status = json!({"state": state, "provisioningCompleted": self.is_completed.then_some(true)});
        runtimes.patch(&format!("{}/status", self.name), json!({"status": status}));
    }

    fn delete(&mut self, runtimes: &Api, is_held: bool) {
        if is_held {
            hold(runtimes, &self.name);
        }
        self.deleted = Some(Timestamp::now());
        let answer = runtimes.try_delete(&self.name).ok();
        self.deletion_timestamp = is_held.then(|| instant(&answer["metadata"]["deletionTimestamp"]));
        self.is_gone = !is_held;
    }

    fn shows_ready(&self) -> bool {
        !self.is_gone && (self.is_ready || self.is_completed)
    }

    /// Holds a ledger entry's start and stop against the truth.
    fn judge(&self, events: &[Value]) -> Option<&'static str> {
        let exact = |event: Option<&Value>| event.filter(|it| it["estimated"] == false).map(|it| instant(&it["at"]));
        let (start, stop) = (events.first(), events.get(1));
        let started = instant(&start?["at"]);
        let Some(first_ready) = self.first_ready else { return Some("is billed, but was never Ready") };
        let wrong_stop = |at: Timestamp| match self.deletion_timestamp {
            Some(requested) => at != requested.max(started),
            None => Some(at + ROUNDING) < self.deleted,
        };
        [
            (events.len() > 2, "was started twice"),
            (stop.is_some() && self.deleted.is_none(), "was stopped, but not deleted"),
            (stop.is_none() && self.deleted.is_some(), "is deleted, but still billed"),
            (exact(start).is_some_and(|at| at + ROUNDING < first_ready), "is billed from before it was Ready"),
            (exact(stop).is_some_and(wrong_stop), "was stopped at the wrong time"),
            (stop.is_some_and(|stop| instant(&stop["at"]) < started), "was stopped before it was started"),
        ]
        .into_iter()
        .find_map(|(is_so, complaint)| is_so.then_some(complaint))
    }
}

/// Whether the sink has exactly these events, in order, with any repeat the same as the first.
fn agree(events: &[Value], messages: &[&Value]) -> bool {
    let mut distinct: Vec<&Value> = Vec::new();
    for message in messages {
        if !distinct.contains(message) {
            distinct.push(message);
        }
    }
    let is_about = |((message, event), kind): ((&&Value, &Value), &str)| {
        message["id"] == format!("{}-{kind}", text(&message["uid"]))
            && message["type"] == kind
            && message["at"] == event["at"]
    };
    distinct.len() == events.len() && distinct.iter().zip(events).zip(["started", "stopped"]).all(is_about)
}

impl Workload for Billing {
    fn begin(&mut self, stage: &Stage, _: &Round) {
        self.watch = Watch::now(stage, &self.runtimes);
        self.lives.iter_mut().for_each(|life| life.ready_in_this_round = false);
    }

    fn churn(&mut self, rng: &mut Rng) -> Duration {
        let (runtimes, name) = (&self.runtimes, format!("runtime-{}", self.lives.len()));
        match self.lives.iter_mut().filter(|life| !life.is_gone).nth(rng.usize(..AT_A_TIME)) {
            None => {
                let uid = uid(&runtimes.create(runtime(&name, &name)));
                self.lives.push(Life { name, uid, ..Life::default() });
            }
            Some(life) if life.deleted.is_some() => {
                release(runtimes, &life.name);
                life.is_gone = true;
            }
            Some(life) => match rng.u8(..7) {
                0 => {
                    life.is_completed |= rng.bool();
                    life.set_state(runtimes, "Ready");
                }
                1..=3 => ["Ready", "Pending"].into_iter().for_each(|state| life.set_state(runtimes, state)),
                4 => life.set_state(runtimes, "Failed"),
                _ => life.delete(runtimes, rng.bool()),
            },
        }
        Duration::from_millis(200)
    }

    fn audit(&mut self, stage: &Stage, _: &Round) -> Vec<String> {
        let entries = stored(&stage.plane, &stage.project, "runtime/");
        let ledger: BTreeMap<_, _> = entries.iter().map(|it| (text(&it["uid"]), items(&it["events"]))).collect();
        let taken = self.taken.lock().clone();
        let mut messages: BTreeMap<_, Vec<_>> = BTreeMap::new();
        taken.iter().for_each(|message| messages.entry(text(&message["uid"])).or_default().push(message));
        let is_unbroken = self.watch == Watch::now(stage, &self.runtimes);

        let mut complaints = Vec::new();
        for life in &mut self.lives {
            let events = ledger.get(&*life.uid).copied().unwrap_or_default();
            let complaint = match events {
                [] if life.was_billed || life.shows_ready() => Some("is not billed"),
                [] if is_unbroken && life.ready_in_this_round => Some("was Ready for a while, and has no bill"),
                _ => life.judge(events),
            };
            life.was_billed |= !events.is_empty();
            complaints.extend(complaint.map(|complaint| format!("{} {complaint}: {}", life.name, json!(events))));
            let messages = messages.remove(&*life.uid).unwrap_or_default();
            if !agree(events, &messages) {
                let (events, messages) = (json!(events), json!(messages));
                complaints.push(format!("the sink and the ledger differ on {}: {messages} and {events}", life.name));
            }
        }
        complaints.extend(messages.keys().map(|uid| format!("the sink has events of {uid}, which never existed")));
        complaints
    }

    fn close(&mut self, stage: &Stage) {
        if self.watch == Watch::now(stage, &self.runtimes) {
            self.brief_spells += self.lives.iter().filter(|it| it.ready_in_this_round && !it.shows_ready()).count();
        }
    }

    fn tally(&self, _: &Stage) -> Vec<(&'static str, usize)> {
        let count = |wanted: fn(&Life) -> bool| self.lives.iter().filter(|life| wanted(life)).count();
        vec![
            ("Runtimes that were billed and stopped", count(|life| life.was_billed && life.deleted.is_some())),
            ("Runtimes that were never Ready", count(|life| life.first_ready.is_none())),
            ("Runtimes that were briefly Ready under an unbroken watch", self.brief_spells),
            ("events that the sink took", self.taken.lock().len()),
        ]
    }
}
