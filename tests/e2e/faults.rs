//! The seeded fault suite. Two replicas reach a real API server through proxies, while objects churn.
//!
//! Each round has one fault. After it the churn stops, and every workload audits its guarantees.
//! The seed fixes the faults and each workload's dice, but not how the threads interleave.

mod fault;
mod journal;
mod sabotage;
mod stage;
mod suite;
mod wire;
mod workload;

use std::time::{Duration, Instant};

use fastrand::Rng;

use self::fault::Fault;
use self::suite::Suite;
use self::workload::Subject;
use crate::support::{PATIENCE, private_control_plane};

#[test]
fn every_guarantee_holds_through_each_kind_of_fault() {
    endure(setting("FAULTS_SEED").unwrap_or(1), Duration::ZERO);
}

#[test]
#[ignore = "the long form: FAULTS_MINUTES and FAULTS_SEED set its length and seed"]
fn every_guarantee_holds_through_a_long_run() {
    let seed = setting("FAULTS_SEED").unwrap_or_else(|| fastrand::u32(..).into());
    endure(seed, Duration::from_secs(60 * setting("FAULTS_MINUTES").unwrap_or(20)));
}

/// Goes through every kind of fault once, and from then on mixes them until `length` has passed.
fn endure(seed: u64, length: Duration) {
    let Some(plane) = private_control_plane() else { return };
    println!("FAULTS_SEED={seed}");
    let mut rng = Rng::with_seed(seed);
    let mut suite = Suite::new(plane, &Subject::ALL, rng.fork());
    suite.start();
    let started = Instant::now();
    let mut faults = Fault::ALL;
    rng.shuffle(&mut faults);
    let first_pass = faults.into_iter().map(|fault| (fault, false));
    let mixed = std::iter::repeat_with(|| (rng.choice(Fault::ALL).unwrap(), rng.bool()));
    for (fault, is_noisy) in first_pass.chain(mixed.take_while(|_| started.elapsed() < length)) {
        println!("{:>5}s {fault:?}{}", started.elapsed().as_secs(), if is_noisy { ", with noise" } else { "" });
        let complaints = suite.round(PATIENCE, |stage, rng| fault.strike(stage, rng, is_noisy));
        assert!(complaints.is_empty(), "FAULTS_SEED={seed}, after {fault:?}:\n{}", complaints.join("\n"));
    }
    for (what, count) in suite.tally() {
        println!("{count:>6} {what}");
    }
    for (what, count) in suite.tally() {
        assert!(count > 0, "FAULTS_SEED={seed}: a check had nothing to check, as there were no {what}");
    }
}

fn setting(name: &str) -> Option<u64> {
    let text = std::env::var(name).ok().filter(|text| !text.is_empty())?;
    Some(text.parse().unwrap_or_else(|_| panic!("{name} must be a whole number, and is `{text}`")))
}
