//! Every object converges, and no delete is missed.
//!
//! A term as leader owes the delete of each object that it has seen, unless the term ends first.
//! With a finalizer, the delete is owed whatever happens.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fastrand::Rng;
use serde_json::json;

use super::{Round, Workload, install_own, uid};
use crate::faults::stage::Stage;
use crate::support::Api;

/// So few that a name often passes to a new object while the old one's events still wait.
const NAMES: u32 = 16;

pub struct Items {
    maps: Api,
    /// The UID by name.
    live: BTreeMap<String, String>,
    changes: usize,
    deleted: BTreeSet<String>,
    finalizing: BTreeSet<String>,
    converged: usize,
    owed: usize,
    /// The sums of the two counts above over the closed rounds.
    totals: (usize, usize),
}

impl Items {
    pub fn new(stage: &Stage) -> Self {
        let namespace = stage.plane.namespace();
        let watch = json!({"watch": "configmaps", "namespace": namespace, "labelSelector": "item"});
        let grant = json!({"resource": "configmaps", "verbs": ["patch"], "namespaces": [namespace]});
        install_own(stage, "stamp", "stamp.rhai", json!({"triggers": [watch], "permissions": [grant]}));
        let watch =
            json!({"watch": "configmaps", "namespace": namespace, "labelSelector": "item=held", "finalizer": true});
        install_own(stage, "hold", "hold.rhai", json!({"triggers": [watch]}));
        let (live, changes, deleted, finalizing, converged, owed, totals) = Default::default();
        let maps = stage.plane.api("configmaps", &namespace);
        Self { maps, live, changes, deleted, finalizing, converged, owed, totals }
    }
}

impl Workload for Items {
    fn churn(&mut self, rng: &mut Rng) -> Duration {
        let (name, label, deletes) = (format!("item-{}", rng.u32(..NAMES)), rng.choice(["held", "plain"]), rng.bool());
        self.changes += 1;
        let data = json!({"n": self.changes.to_string()});
        if !self.live.contains_key(&name) {
            let item = json!({"metadata": {"name": name, "labels": {"item": label}}, "data": data});
            let response = self.maps.try_create(item);
            // A finalizer may still hold the last object of this name.
            if response.status != 409 {
                self.live.insert(name, uid(&response.ok()));
            }
        } else if deletes {
            let uid = self.live.remove(&name).unwrap();
            if self.maps.try_delete(&name).ok()["metadata"]["finalizers"].is_array() {
                self.finalizing.insert(uid.clone());
            }
            self.deleted.insert(uid);
        } else {
            self.maps.patch(&name, json!({"data": data}));
        }
        Duration::from_millis(60)
    }

    fn audit(&mut self, stage: &Stage, _: &Round) -> Vec<String> {
        let mut complaints = Vec::new();
        let stored = self.maps.list();
        self.converged = stored.len();
        for item in &stored {
            let (metadata, name) = (&item["metadata"], &item["metadata"]["name"]);
            if !metadata["deletionTimestamp"].is_null() {
                complaints.push(format!("{name} is still held by its finalizer"));
            } else if metadata["annotations"]["seen"] != item["data"]["n"] {
                complaints.push(format!("{name} has not converged"));
            } else if metadata["finalizers"].is_array() != (metadata["labels"]["item"] == "held") {
                complaints.push(format!("{name} has the finalizers {}", metadata["finalizers"]));
            }
        }

        let journal = stage.journal();
        let noted = |kind| journal.notes(kind).iter().map(|note| &note.text).collect::<BTreeSet<_>>();
        let (reported, finalized) = (noted("deleted"), noted("finalized"));
        let seen = journal.notes("saw").iter().filter(|note| Some(note.term) == journal.term());
        let owed: BTreeSet<_> = seen.map(|note| &note.text).filter(|uid| self.deleted.contains(*uid)).collect();
        self.owed = owed.len();
        complaints.extend(owed.difference(&reported).map(|uid| format!("the delete of {uid} was missed")));
        let alive = self.live.values().filter(|uid| reported.contains(uid) || finalized.contains(uid));
        complaints.extend(alive.map(|uid| format!("{uid} was reported as deleted, but lives")));
        let unfinalized = self.finalizing.iter().filter(|uid| !finalized.contains(uid));
        complaints.extend(unfinalized.map(|uid| format!("{uid} had no finalize run")));
        complaints
    }

    fn close(&mut self, _: &Stage) {
        self.totals = (self.totals.0 + self.converged, self.totals.1 + self.owed);
        self.deleted.clear();
    }

    fn tally(&self, _: &Stage) -> Vec<(&'static str, usize)> {
        vec![
            ("objects found converged", self.totals.0),
            ("deletes owed to a watch", self.totals.1),
            ("deletes owed to a finalizer", self.finalizing.len()),
        ]
    }
}
