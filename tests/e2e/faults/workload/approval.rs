//! Nothing is deleted that an approved plan did not hold.

use std::collections::BTreeSet;
use std::time::Duration;

use fastrand::Rng;
use serde_json::{Value, json};

use super::{Round, Workload, install_own};
use crate::faults::stage::Stage;
use crate::fleet::{items, text};
use crate::support::{Api, Client};

pub struct Approval {
    maps: Api,
    replicas: Vec<Client>,
    created: BTreeSet<String>,
    /// By every plan whose approval was sent, whatever came of that.
    approved: BTreeSet<String>,
    waiting: Option<Value>,
    unapproved: BTreeSet<String>,
    carried_out: usize,
    stale: usize,
}

impl Approval {
    pub fn new(stage: &Stage) -> Self {
        let namespace = stage.plane.namespace();
        let file = json!({
            "permissions": [{"resource": "configmaps", "verbs": ["list", "delete"]}],
            "params": {"namespace": namespace},
            "limits": {"deletes": 500},
            "approval": "always",
        });
        install_own(stage, "careful", "careful.rhai", file);
        let (replicas, created, approved, unapproved) = Default::default();
        let maps = stage.plane.api("configmaps", &namespace);
        Self { maps, replicas, created, approved, waiting: None, unapproved, carried_out: 0, stale: 0 }
    }

    fn create(&mut self, rng: &mut Rng) {
        let name = format!("map-{}", rng.u64(..));
        self.maps.create(json!({"metadata": {"name": name}}));
        self.created.insert(name);
    }

    /// Null if there is no answer.
    fn post(&self, rng: &mut Rng, path: &str) -> Value {
        let answer = rng.choice(&self.replicas).unwrap().try_send("POST", path, &[], "");
        answer.ok().and_then(|answer| serde_json::from_str(&answer.body).ok()).unwrap_or_default()
    }

    /// A later plan may come to hold the same object, so this has to be asked before each approval.
    fn note_unapproved(&mut self) {
        let gone = &self.created - &BTreeSet::from_iter(self.maps.names());
        self.unapproved.extend(&gone - &self.approved);
    }
}

impl Workload for Approval {
    fn begin(&mut self, stage: &Stage, _: &Round) {
        self.replicas = [0, 1].map(|replica| stage.daemon(replica).api.clone()).into();
    }

    fn churn(&mut self, rng: &mut Rng) -> Duration {
        self.note_unapproved();
        let answer = match self.waiting.take() {
            None => {
                self.create(rng);
                self.post(rng, "/v1/chores/careful/run")
            }
            Some(plan) => {
                if rng.u8(..3) == 0 {
                    self.create(rng);
                }
                self.approved.extend(items(&plan["changes"]).iter().map(|change| text(&change["name"]).into()));
                let answer = self.post(rng, &format!("/v1/runs/{}/approve", text(&plan["id"])));
                self.carried_out += usize::from(answer["status"] == "succeeded");
                self.stale += usize::from(answer["status"] == "pending");
                answer
            }
        };
        self.waiting = Some(answer).filter(|answer| answer["status"] == "pending");
        Duration::from_millis(300)
    }

    fn audit(&mut self, _: &Stage, _: &Round) -> Vec<String> {
        self.note_unapproved();
        self.unapproved.iter().map(|name| format!("{name} was deleted outside every approved plan")).collect()
    }

    /// Plans whose answer was lost would otherwise pile up.
    fn close(&mut self, stage: &Stage) {
        let daemon = stage.daemon(stage.await_leader().replica);
        for id in items(&daemon.chore("careful")["pending"]) {
            daemon.api.post(&format!("/v1/runs/{}/reject", text(id)), "");
        }
        self.waiting = None;
    }

    fn tally(&self, _: &Stage) -> Vec<(&'static str, usize)> {
        vec![("plans approved and carried out", self.carried_out), ("plans found stale", self.stale)]
    }
}
