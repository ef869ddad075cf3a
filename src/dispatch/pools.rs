//! Every pool of worker threads. Each kind of run has its own, so that no flood of one kind delays another.

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};

use super::queue::Work;
use super::workers::{Task, Workers};
use crate::chore::ChoreName;
use crate::chore::status::Load;

const ADMISSION_WORKERS: usize = 8;
const SIDE_WORKERS: usize = 4;

/// The watch pool, whatever its items are.
trait Lanes: Send + Sync {
    fn load(&self, chore: &ChoreName) -> Load;
    fn hold(&self, chores: &BTreeSet<ChoreName>);
}

impl<T: Work> Lanes for Workers<T> {
    fn load(&self, chore: &ChoreName) -> Load {
        Workers::load(self, chore)
    }

    fn hold(&self, chores: &BTreeSet<ChoreName>) {
        Workers::hold(self, chores);
    }
}

/// What waits in the watch pool.
#[derive(Clone, Default)]
pub struct Backlog(Arc<OnceLock<Box<dyn Lanes>>>);

impl Backlog {
    pub fn of(&self, chore: &ChoreName) -> Load {
        self.0.get().map(|lanes| lanes.load(chore)).unwrap_or_default()
    }

    /// Starts none of these chores' events, until the next call.
    pub(super) fn hold(&self, chores: &BTreeSet<ChoreName>) {
        if let Some(lanes) = self.0.get() {
            lanes.hold(chores);
        }
    }
}

#[derive(Clone, Copy)]
pub struct PoolSize {
    /// Of the pool for watch runs, and again of that for cron, startup and HTTP runs.
    pub workers: usize,
    /// The most memory that any one run may have, in bytes.
    pub max_memory: u64,
}

pub(super) struct Pools {
    /// For cron, startup and HTTP runs.
    pub serial: Workers<Task>,
    /// For requested dry runs and ad-hoc scripts.
    pub side: Workers<Task>,
    pub admission: Workers<Task>,
    size: PoolSize,
    pub backlog: Backlog,
}

impl Pools {
    pub fn new(size: PoolSize) -> Self {
        Self {
            serial: Workers::new("serial", size.workers, size.max_memory),
            side: Workers::new("side", SIDE_WORKERS, size.max_memory),
            admission: Workers::new("admission", ADMISSION_WORKERS, size.max_memory),
            size,
            backlog: Backlog::default(),
        }
    }

    /// Made on request, and once, since the type of its items belongs to a module above this one.
    pub fn open_watch_pool<T: Work>(&self) -> Workers<T> {
        let workers = Workers::new("watch", self.size.workers, self.size.max_memory);
        self.backlog.0.get_or_init(|| Box::new(workers.clone()));
        workers
    }
}
