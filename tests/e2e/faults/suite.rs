//! Runs rounds: churn, a fault, and the audits.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use fastrand::Rng;
use jiff::Timestamp;

use super::stage::Stage;
use super::workload::{Round, Subject, Workload};
use crate::support::{ControlPlane, eventually_eq};

/// How long objects churn before a fault, and again after it.
const MARGIN: Duration = Duration::from_millis(500);
const PAUSE_BETWEEN_AUDITS: Duration = Duration::from_millis(400);

pub struct Suite {
    pub stage: Stage,
    workloads: Vec<(Box<dyn Workload>, Rng)>,
    rng: Rng,
    rounds: usize,
}

/// Stops the churn, also when a fault panics.
struct Stop<'a>(&'a AtomicBool);

impl Drop for Stop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::SeqCst);
    }
}

impl Suite {
    /// Installs the chores, and starts no replica yet.
    pub fn new(plane: ControlPlane, subjects: &[Subject], mut rng: Rng) -> Self {
        let stage = Stage::new(plane);
        let workloads = subjects.iter().map(|subject| (subject.workload(&stage), rng.fork())).collect();
        Self { stage, workloads, rng, rounds: 0 }
    }

    pub fn start(&mut self) {
        self.stage.start(0);
        self.stage.start(1);
        eventually_eq("what ails the installation", [""; 0], || self.stage.ailments());
        self.workloads.iter_mut().for_each(|(workload, _)| workload.prepare(&self.stage));
    }

    /// Returns the complaints that `patience` did not see mended.
    pub fn round(&mut self, patience: Duration, strike: impl FnOnce(&Stage, &mut Rng)) -> Vec<String> {
        let Self { stage, workloads, rng, rounds } = self;
        let stage = &*stage;
        *rounds += 1;
        let mut round = Round { number: *rounds, churned_until: Timestamp::MAX };
        workloads.iter_mut().for_each(|(workload, _)| workload.begin(stage, &round));
        let stopped = &AtomicBool::new(false);
        thread::scope(|scope| {
            let _stop = Stop(stopped);
            for (workload, rng) in workloads.iter_mut() {
                scope.spawn(move || {
                    while !stopped.load(Ordering::SeqCst) {
                        let up = stage.api_is_up.read();
                        let pause = workload.churn(rng);
                        drop(up);
                        sleep(pause);
                    }
                });
            }
            sleep(MARGIN);
            strike(stage, rng);
            sleep(MARGIN);
        });
        round.churned_until = Timestamp::now();

        let started = Instant::now();
        loop {
            let term = stage.journal().term();
            let mut complaints = stage.ailments();
            complaints.extend(workloads.iter_mut().flat_map(|(workload, _)| workload.audit(stage, &round)));
            if stage.journal().term() != term {
                complaints.push("the leader keeps changing".into());
            }
            if complaints.is_empty() || started.elapsed() > patience {
                workloads.iter_mut().for_each(|(workload, _)| workload.close(stage));
                return complaints;
            }
            sleep(PAUSE_BETWEEN_AUDITS);
        }
    }

    /// How much each check has had to check.
    pub fn tally(&self) -> BTreeMap<&'static str, usize> {
        self.workloads.iter().flat_map(|(workload, _)| workload.tally(&self.stage)).collect()
    }
}
