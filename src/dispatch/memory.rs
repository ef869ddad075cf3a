//! The bound on the memory of all runs together. `ledger` has the rules, and this file the waiting.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

pub use self::ledger::Class;
use self::ledger::{Answer, Ledger};
use crate::chore::ChoreName;
use crate::fault::{ErrorKind, Fault};
use crate::isolation;
use crate::kubernetes::quantity::format_bytes;
use crate::run::Deadline;
use crate::script::SharedMemory;
use crate::status::{StatusRegistry, Topic};

mod ledger;

/// The rules depend on the time too, so a run that waits asks again this often.
const ASK_EVERY: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub struct MemoryPool(Arc<Shared>);

struct Shared {
    total: u64,
    ledger: Mutex<Ledger<Deadline>>,
    freed: Condvar,
    /// Its idle workers count too, and give way to any run.
    processes: isolation::Pool,
    status: StatusRegistry,
}

/// One run's part. It takes none until the run asks.
pub struct Lease {
    pool: MemoryPool,
    run: String,
    chore: ChoreName,
    class: Class,
    deadline: Deadline,
}

impl MemoryPool {
    pub fn new(total: u64, processes: isolation::Pool, status: StatusRegistry) -> Self {
        Self(Arc::new(Shared {
            total,
            ledger: Mutex::new(Ledger::new(total as usize)),
            freed: Condvar::new(),
            processes,
            status,
        }))
    }

    pub fn lease(&self, run: &str, chore: &ChoreName, class: Class, deadline: &Deadline) -> Lease {
        Lease { pool: self.clone(), run: run.into(), chore: chore.clone(), class, deadline: deadline.clone() }
    }
}

impl Lease {
    fn ask(&self, ledger: &mut Ledger<Deadline>, bytes: usize, now: Instant) -> Answer<Deadline> {
        ledger.enter(&self.run, &self.chore, self.class, || self.deadline.clone(), now);
        let processes = &self.pool.0.processes;
        while !ledger.has_room_beside(processes.idle_bytes(), &self.run, bytes) && processes.end_oldest() {}
        ledger.ask(&self.run, bytes, now)
    }
}

impl SharedMemory for Lease {
    fn try_resize(&self, bytes: usize) -> bool {
        matches!(self.ask(&mut self.pool.0.ledger.lock(), bytes, Instant::now()), Answer::Granted)
    }

    fn resize(&self, bytes: usize) -> Result<(), Fault> {
        let Shared { total, ledger, freed, status, .. } = &*self.pool.0;
        let (mut ledger, total) = (ledger.lock(), format_bytes(*total));
        loop {
            self.deadline.check()?;
            let asked = Instant::now();
            match self.ask(&mut ledger, bytes, asked) {
                Answer::Granted => return Ok(()),
                Answer::End(largest) => {
                    let message = format!(
                        "all runs together may hold {total}, which was short, and this one held the most: go through \
                         large lists with `scan`, or raise `--run-memory`"
                    );
                    largest.cut_short(Fault::new(ErrorKind::MemoryLimit, message));
                    freed.notify_all();
                }
                Answer::Wait => {
                    status.notify(&self.chore, Topic::Memory, |_| {
                        let bound = match self.chore.tenant() {
                            Some(_) => {
                                format!("of which a tenant may hold an eighth of {total} besides its largest run")
                            }
                            None => format!("of which all runs may hold {total}"),
                        };
                        format!("its runs have lately had to wait for memory, {bound}; see `--run-memory`")
                    });
                    freed.wait_for(&mut ledger, ASK_EVERY);
                    self.deadline.excuse(asked.elapsed());
                }
            }
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if self.pool.0.ledger.lock().leave(&self.run) {
            self.pool.0.freed.notify_all();
        }
    }
}
