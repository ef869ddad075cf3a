//! Keeps the cron, startup and HTTP runs of one chore from overlapping.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::{OwnedMutexGuard, OwnedSemaphorePermit, Semaphore};

use crate::chore::ChoreName;

/// How many requested runs one chore or tenant may have, running or waiting.
const MAX_REQUESTED: usize = 32;

#[derive(Default)]
pub struct Turns {
    lines: Mutex<HashMap<ChoreName, Arc<Line>>>,
    /// By `ChoreName::party`.
    requests: Mutex<HashMap<String, Arc<Semaphore>>>,
}

struct Line {
    turn: Arc<tokio::sync::Mutex<()>>,
    /// When the turn was last taken.
    taken_at: Mutex<Timestamp>,
    awaited: Mutex<Option<Awaited>>,
}

/// What the holder of a turn waits for between two attempts.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Awaited {
    Retry,
    /// The end of a pause, or of a lapse of the Lease.
    Resume,
}

/// The right to the one cron, startup or HTTP run that a chore may have at a time.
pub struct Turn {
    _held: OwnedMutexGuard<()>,
    line: Arc<Line>,
}

impl Turn {
    /// Keeps the turn through the wait between two attempts.
    pub async fn through<T>(&self, awaited: Awaited, wait: impl Future<Output = T>) -> T {
        *self.line.awaited.lock() = Some(awaited);
        let outcome = wait.await;
        *self.line.awaited.lock() = None;
        outcome
    }
}

impl Turns {
    pub async fn wait(&self, chore: &ChoreName) -> Turn {
        let line = self.line(chore);
        line.hand_out(line.turn.clone().lock_owned().await)
    }

    /// The error says since when another run has had the turn.
    pub fn try_take(&self, chore: &ChoreName) -> Result<Turn, Timestamp> {
        let line = self.line(chore);
        match line.turn.clone().try_lock_owned() {
            Ok(held) => Ok(line.hand_out(held)),
            Err(_) => Err(*line.taken_at.lock()),
        }
    }

    pub fn awaited(&self, chore: &ChoreName) -> Option<Awaited> {
        *self.line(chore).awaited.lock()
    }

    /// `None` if too many requested runs of the chore are running or waiting.
    pub(super) fn admit_request(&self, chore: &ChoreName) -> Option<OwnedSemaphorePermit> {
        let mut requests = self.requests.lock();
        requests.retain(|_, places| Arc::strong_count(places) > 1);
        let places = requests.entry(chore.party().into()).or_insert_with(|| Arc::new(Semaphore::new(MAX_REQUESTED)));
        places.clone().try_acquire_owned().ok()
    }

    /// A turn that is in use stays, or a chore that is put back could overlap with its former self.
    pub(super) fn retain(&self, keep: impl Fn(&ChoreName) -> bool) {
        self.lines.lock().retain(|chore, line| keep(chore) || Arc::strong_count(&line.turn) > 1);
    }

    fn line(&self, chore: &ChoreName) -> Arc<Line> {
        let new = || Line { turn: Arc::default(), taken_at: Mutex::new(Timestamp::MIN), awaited: Mutex::default() };
        self.lines.lock().entry(chore.clone()).or_insert_with(|| Arc::new(new())).clone()
    }
}

impl Line {
    fn hand_out(self: &Arc<Self>, held: OwnedMutexGuard<()>) -> Turn {
        *self.taken_at.lock() = Timestamp::now();
        Turn { _held: held, line: self.clone() }
    }
}
