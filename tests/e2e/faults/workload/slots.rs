//! No finished cron slot runs twice.
//!
//! A new leader catches up on the newest slot alone, so a fast schedule would never tempt it. Hence `anchor`, whose
//! one slot stays the newest for good, and the `shot` chores, whose slots fall inside the faults.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::{Round, Workload, install_own};
use crate::faults::journal::Term;
use crate::faults::stage::Stage;
use crate::fleet::{instant, items, text};
use crate::support::eventually;

const LEAD: SignedDuration = SignedDuration::from_secs(3);

type Slot = (String, Timestamp);

#[derive(Default)]
pub struct Slots {
    /// When each slot was first found stored as finished. A term that began earlier may not have known.
    finished: BTreeMap<Slot, Timestamp>,
    anchored_at: Timestamp,
}

impl Slots {
    pub fn new(stage: &Stage) -> Self {
        schedule(stage, "tick", "@every 1s");
        Self::default()
    }
}

fn schedule(stage: &Stage, chore: &str, cron: &str) {
    let trigger = json!({"name": chore, "cron": cron, "catchUpWithin": "720h"});
    install_own(stage, chore, "tick.rhai", json!({"triggers": [trigger]}));
}

/// Gives the chore one slot, a moment from now.
fn schedule_once(stage: &Stage, chore: &str) -> Timestamp {
    let at = Timestamp::now() + LEAD;
    schedule(stage, chore, &at.strftime("%-S %-M %-H %-d %-m *").to_string());
    at
}

/// The terms in which each slot has run.
fn runs(stage: &Stage) -> BTreeMap<Slot, Vec<Term>> {
    let mut runs: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for note in stage.journal().notes("slot") {
        let (chore, slot) = note.text.split_once(' ').unwrap();
        runs.entry((chore.into(), slot.parse().unwrap())).or_default().push(note.term);
    }
    runs
}

/// The time up to which each chore's slots are stored as finished.
fn progress(stage: &Stage) -> BTreeMap<String, Timestamp> {
    let path = stage.plane.api("configmaps", &stage.project.namespace).path;
    let maps = stage.plane.client.get(&format!("{path}?labelSelector=kubechore.dev/slots")).ok();
    let fields = items(&maps["items"]).iter().flat_map(|map| map["data"].as_object().unwrap().values());
    let entries = fields.map(|field| serde_json::from_str::<Value>(text(field)).unwrap()).filter(Value::is_object);
    entries.map(|entry| (text(&entry["key"]).into(), instant(&entry["value"]["finished"]))).collect()
}

impl Workload for Slots {
    fn prepare(&mut self, stage: &Stage) {
        // A busy machine may load the chore only after its slot.
        let mut due = Timestamp::MIN;
        let slot = eventually("the anchor's slot to run", || {
            let slot = runs(stage).into_keys().rfind(|(chore, _)| chore == "anchor");
            if slot.is_none() && Timestamp::now() > due + 2 * LEAD {
                due = schedule_once(stage, "anchor");
            }
            slot
        });
        eventually("the anchor's slot to be stored", || progress(stage).get("anchor") >= Some(&slot.1));
        self.anchored_at = Timestamp::now();
        self.finished.insert(slot, self.anchored_at);
    }

    fn begin(&mut self, stage: &Stage, round: &Round) {
        schedule_once(stage, &format!("shot-{}", round.number % 3));
    }

    fn audit(&mut self, stage: &Stage, round: &Round) -> Vec<String> {
        let (progress, term) = (progress(stage), stage.journal().term());
        let mut complaints = Vec::new();
        for (slot, terms) in runs(stage) {
            let (chore, at) = &slot;
            let is_stored = progress.get(chore) >= Some(at);
            if self.finished.get(&slot).is_some_and(|found| terms.iter().any(|term| term.began > *found)) {
                complaints.push(format!("the finished slot {at} of {chore} ran again"));
            } else if terms.iter().enumerate().any(|(index, term)| terms[..index].contains(term)) {
                complaints.push(format!("the slot {at} of {chore} ran twice in one term"));
            } else if is_stored {
                self.finished.entry(slot).or_insert_with(Timestamp::now);
            } else if *at < round.churned_until && term.is_some_and(|term| terms.contains(&term)) {
                complaints.push(format!("the slot {at} of {chore} has run, but is not stored as finished"));
            }
        }
        complaints
    }

    fn tally(&self, stage: &Stage) -> Vec<(&'static str, usize)> {
        let takeovers = stage.journal().terms().filter(|term| term.began > self.anchored_at).count();
        vec![("finished cron slots", self.finished.len()), ("takeovers with a finished slot as the newest", takeovers)]
    }
}
