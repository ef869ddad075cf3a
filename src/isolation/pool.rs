//! The workers that wait for their next run.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::process::Process;
use crate::chore::ChoreSpec;

const IDLE_LIFETIME: Duration = Duration::from_secs(45);
pub const MAX_IDLE: usize = 64;
/// A worker never forgets a program, and may keep memory that it has freed. Past these, a new one takes its place.
const MAX_PROGRAMS: usize = 64;
const MAX_IDLE_BYTES: usize = 16 << 20;

#[derive(Clone, Default)]
pub struct Pool(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    /// The oldest comes first.
    idle: VecDeque<Idle>,
    has_reaper: bool,
}

struct Idle {
    process: Process,
    purpose: Purpose,
    bytes: usize,
    since: Instant,
}

/// What a worker may run. A script that took one over would see the later runs, so only one author's share it.
#[derive(Clone, PartialEq)]
pub(super) struct Purpose {
    party: String,
    memory: u64,
}

impl Purpose {
    pub fn of(spec: &ChoreSpec) -> Self {
        Self { party: spec.name.party().into(), memory: spec.limits.memory }
    }
}

impl Pool {
    pub fn idle_bytes(&self) -> usize {
        self.0.lock().idle.iter().map(|idle| idle.bytes).sum()
    }

    /// Returns false if none was idle.
    pub fn end_oldest(&self) -> bool {
        let oldest = self.0.lock().idle.pop_front();
        oldest.is_some()
    }

    pub(super) fn take(&self, purpose: &Purpose) -> Option<Process> {
        let mut state = self.0.lock();
        loop {
            let newest = state.idle.iter().rposition(|idle| idle.purpose == *purpose)?;
            let mut process = state.idle.remove(newest)?.process;
            if process.is_alive() {
                return Some(process);
            }
        }
    }

    pub(super) fn put_back(&self, process: Process, purpose: Purpose, bytes: usize) {
        if bytes > MAX_IDLE_BYTES || process.programs.len() > MAX_PROGRAMS {
            return;
        }
        let mut state = self.0.lock();
        state.idle.push_back(Idle { process, purpose, bytes, since: Instant::now() });
        let surplus = (state.idle.len() > MAX_IDLE).then(|| state.idle.pop_front());
        if !state.has_reaper {
            let pool = Arc::downgrade(&self.0);
            state.has_reaper = std::thread::Builder::new().name("reaper".into()).spawn(move || reap(&pool)).is_ok();
        }
        drop(state);
        drop(surplus);
    }
}

/// Goes on for as long as any worker is idle. It also ends one that grows while it has nothing to run.
fn reap(pool: &Weak<Mutex<State>>) {
    loop {
        std::thread::sleep(Duration::from_secs(1));
        let Some(pool) = pool.upgrade() else { return };
        let mut state = pool.lock();
        state.idle.iter_mut().for_each(|idle| idle.bytes = idle.process.resident_bytes());
        state.idle.retain(|idle| idle.since.elapsed() < IDLE_LIFETIME && idle.bytes <= MAX_IDLE_BYTES);
        state.has_reaper = !state.idle.is_empty();
        if !state.has_reaper {
            return;
        }
    }
}
