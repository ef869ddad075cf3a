//! A chore that deletes all it sees passes no budget, and each of its deletes is in the journal.

use std::collections::BTreeSet;
use std::time::Duration;

use fastrand::Rng;
use serde_json::{Value, json};

use super::{Round, Workload, install_own};
use crate::faults::stage::Stage;
use crate::fleet::{items, text};
use crate::support::Api;

/// The one chore of the suite that is meant to be paused.
pub const CHORE: &str = "greedy";
const DELETES: usize = 6;

pub struct Budget {
    maps: Api,
    created: BTreeSet<String>,
    resumes: usize,
    journaled: usize,
}

impl Budget {
    pub fn new(stage: &Stage) -> Self {
        let namespace = stage.plane.namespace();
        let file = json!({
            "triggers": [{"watch": "configmaps", "namespace": namespace, "events": ["added"]}],
            "permissions": [{"resource": "configmaps", "verbs": ["delete"]}],
            "budget": {"deletes": DELETES, "per": "24h"},
            "undo": "deletes",
        });
        install_own(stage, CHORE, "greedy.rhai", file);
        Self { maps: stage.plane.api("configmaps", &namespace), created: BTreeSet::new(), resumes: 0, journaled: 0 }
    }

    fn gone(&self) -> BTreeSet<String> {
        &self.created - &BTreeSet::from_iter(self.maps.names())
    }
}

impl Workload for Budget {
    /// A resume as the round begins has the chore spend its budget while the fault strikes.
    fn begin(&mut self, stage: &Stage, _: &Round) {
        let daemon = stage.daemon(stage.await_leader().replica);
        if daemon.chore(CHORE)["state"] == "paused" {
            // It starts each budget with nothing to delete, so that its deletes are spread over the round.
            for name in self.maps.names() {
                self.maps.delete(&name);
                self.created.remove(&name);
            }
            daemon.api.post(&format!("/v1/chores/{CHORE}/resume"), "").ok();
            self.resumes += 1;
        }
    }

    fn churn(&mut self, rng: &mut Rng) -> Duration {
        let name = format!("bait-{}", rng.u64(..));
        self.maps.create(json!({"metadata": {"name": name}}));
        self.created.insert(name);
        Duration::from_millis(300)
    }

    fn audit(&mut self, stage: &Stage, _: &Round) -> Vec<String> {
        let (gone, most) = (self.gone(), DELETES * (self.resumes + 1));
        let mut complaints =
            Vec::from_iter((gone.len() > most).then(|| format!("the budget was passed: {} of {most}", gone.len())));
        let output = stage.project.cli(&["undo", "--chore", CHORE, "--since=24h", "--dry-run", "-o", "json"]);
        let plan: Value = serde_json::from_str(&output.stdout).unwrap_or(json!({"items": []}));
        let restored = items(&plan["items"]).iter().filter(|item| item["action"] == "restore");
        let restored: BTreeSet<String> = restored.map(|item| text(&item["object"]["name"]).into()).collect();
        self.journaled = gone.intersection(&restored).count();
        complaints.extend(gone.difference(&restored).map(|name| format!("the delete of {name} is not in the journal")));
        complaints
    }

    fn tally(&self, _: &Stage) -> Vec<(&'static str, usize)> {
        vec![("budgets that were spent", self.resumes), ("deletes found in the journal", self.journaled)]
    }
}
