//! Objects that churn, the chores that act on them, and the guarantees to hold them to.

mod approval;
mod billing;
pub mod budget;
mod cleanup;
mod fence;
mod items;
mod migration;
mod neighbours;
mod quota;
mod slots;

use std::fs;
use std::time::Duration;

use fastrand::Rng;
use jiff::Timestamp;
use serde_json::Value;

use super::stage::Stage;
use crate::fleet::text;
use crate::support::{Api, repo_path};

pub struct Round {
    pub number: usize,
    pub churned_until: Timestamp,
}

pub trait Workload: Send {
    /// Once, when the replicas are up.
    fn prepare(&mut self, _stage: &Stage) {}

    fn begin(&mut self, _stage: &Stage, _round: &Round) {}

    /// Makes one change, and returns the pause until the next.
    fn churn(&mut self, _rng: &mut Rng) -> Duration {
        Duration::from_millis(100)
    }

    /// What is wrong, or not yet right. It is asked again until nothing is.
    fn audit(&mut self, stage: &Stage, round: &Round) -> Vec<String>;

    /// After the round's last audit.
    fn close(&mut self, _stage: &Stage) {}

    /// What its checks have had to check. A zero fails the suite.
    fn tally(&self, stage: &Stage) -> Vec<(&'static str, usize)>;
}

/// What a workload is about.
#[derive(Clone, Copy)]
pub enum Subject {
    Items,
    Slots,
    Fence,
    Billing,
    Cleanup,
    Migration,
    Quota,
    Neighbours,
    Budget,
    Approval,
}

impl Subject {
    pub const ALL: [Self; 10] = [
        Self::Items,
        Self::Slots,
        Self::Fence,
        Self::Billing,
        Self::Cleanup,
        Self::Migration,
        Self::Quota,
        Self::Neighbours,
        Self::Budget,
        Self::Approval,
    ];

    /// Installs its chores.
    pub fn workload(self, stage: &Stage) -> Box<dyn Workload> {
        match self {
            Self::Items => Box::new(items::Items::new(stage)),
            Self::Slots => Box::new(slots::Slots::new(stage)),
            Self::Fence => Box::new(fence::Fence::new(stage)),
            Self::Billing => Box::new(billing::Billing::new(stage)),
            Self::Cleanup => Box::new(cleanup::Cleanup::new(stage)),
            Self::Migration => Box::new(migration::Migration::new(stage)),
            Self::Quota => Box::new(quota::Quota::new(stage)),
            Self::Neighbours => Box::new(neighbours::Neighbours::new(stage)),
            Self::Budget => Box::new(budget::Budget::new(stage)),
            Self::Approval => Box::new(approval::Approval::new(stage)),
        }
    }
}

/// Writes a chore file for one of the scripts in `chores/`.
fn install_own(stage: &Stage, name: &str, script: &str, mut file: Value) {
    let source = fs::read_to_string(repo_path(&format!("tests/e2e/faults/chores/{script}"))).unwrap();
    let path = format!("scripts/{script}");
    if !stage.project.path(&path).exists() {
        stage.project.write(&path, &source);
    }
    file["script"] = script.into();
    stage.project.write(&format!("schedules/{name}.yaml"), &file.to_string());
}

/// Makes a bundled chore that is installed run live, every two seconds.
fn run_often(stage: &Stage, name: &str) {
    let path = format!("schedules/{name}.yaml");
    let mut file: Value = serde_json::from_str(&stage.project.read(&path)).unwrap();
    file["dryRun"] = false.into();
    file["triggers"] = serde_json::json!([{"cron": "@every 2s"}]);
    stage.project.write(&path, &file.to_string());
}

fn uid(object: &Value) -> String {
    text(&object["metadata"]["uid"]).into()
}

fn uids(api: &Api) -> Vec<String> {
    api.list().iter().map(uid).collect()
}
