//! The gateway of one run: every effect of a script passes through it.
//!
//! It checks permissions, counts limits, applies dry run, records each change and hides secrets.
//! Its methods block, so they belong on a script's thread and never on the async runtime.

use std::sync::{Arc, OnceLock};
use std::time::Instant;

use jiff::Timestamp;
use parking_lot::Mutex;

use crate::chore::permission::Permissions;
use crate::chore::settings::Settings;
use crate::chore::{ChoreSpec, Limits, WatchScope};
use crate::clock::Clock;
use crate::cluster::Clusters;
use crate::cluster::lease::Fence;
use crate::cluster::state::{StateStore, Store};
use crate::cluster::watch::Cache;
use crate::duration;
use crate::fault::{ErrorKind, Fault};
use crate::run::event::Event;

mod access;
mod before;
mod deletes;
mod held;
mod http;
mod intent;
mod journal;
pub mod ledger;
mod mask;
pub mod metrics;
mod outbound;
mod own;
mod reads;
mod state;
mod tape;
mod writes;

pub use access::Target;
pub use deletes::{DeleteOptions, Victim};
pub use http::{HttpCall, HttpRequest, HttpResponse, Transport};
pub use intent::{Write, WriteOptions};
#[cfg(test)]
pub use journal::Report;
pub use own::OwnObjects;
pub use reads::Page;

pub use crate::cluster::ListOptions;

/// What all runs share.
pub struct Services {
    pub clusters: Clusters,
    pub settings: Arc<Settings>,
    /// The installation's namespace.
    pub namespace: String,
    pub state: StateStore,
    pub clock: Clock,
    pub transport: Arc<dyn Transport>,
    pub own: OwnObjects,
    pub ledger: ledger::Ledger,
    pub metrics: Arc<metrics::ScriptMetrics>,
    pub runtime: tokio::runtime::Handle,
}

impl Services {
    /// Must be called inside the async runtime.
    pub fn new(clusters: Clusters, settings: Arc<Settings>, namespace: &str) -> Self {
        Self {
            state: StateStore::new(clusters.local().clone(), namespace),
            transport: Arc::new(outbound::Network::new(settings.clone())),
            own: OwnObjects::new(namespace),
            namespace: namespace.into(),
            clock: Clock::system(),
            ledger: ledger::Ledger::default(),
            metrics: Arc::default(),
            runtime: tokio::runtime::Handle::current(),
            clusters,
            settings,
        }
    }
}

/// The terms of one run, beyond its chore file.
#[derive(Clone)]
pub struct Terms {
    pub run_id: String,
    pub dry_run: bool,
    /// Shortens the chore's timeout.
    pub deadline: Option<Instant>,
    pub fence: Fence,
    /// The chore's watches.
    pub caches: Vec<Arc<Cache>>,
    /// The write that triggered this run.
    pub cause: Option<Arc<ledger::Cause>>,
    /// Record all that is read, not just what a daemon can afford to keep.
    pub record_all: bool,
    /// In a replay, what `now()` gives in turn.
    pub clock: Vec<Timestamp>,
}

impl Default for Terms {
    fn default() -> Self {
        Self {
            run_id: String::new(),
            dry_run: false,
            deadline: None,
            fence: Fence::open(),
            caches: Vec::new(),
            cause: None,
            record_all: false,
            clock: Vec::new(),
        }
    }
}

pub struct Guard {
    services: Arc<Services>,
    terms: Terms,
    chore: String,
    permissions: Permissions,
    watches: Vec<WatchScope>,
    limits: Limits,
    store: Store,
    is_admission: bool,
    started: Instant,
    deadline: Instant,
    halted: OnceLock<Fault>,
    /// Never held across a call or a script's closure.
    run: Mutex<RunState>,
}

#[derive(Default)]
struct RunState {
    writes: u64,
    deletes: u64,
    /// How many closures that may be retried are running.
    retryable_closures: u32,
    held: held::Held,
    planned_state: std::collections::BTreeMap<String, Option<serde_json::Value>>,
    journal: journal::Journal,
    masker: mask::Masker,
    tape: tape::Tape,
}

impl Guard {
    pub fn new(services: Arc<Services>, spec: &ChoreSpec, event: &Event, terms: Terms) -> Self {
        let started = Instant::now();
        let own_deadline = started + spec.limits.timeout;
        let guard = Self {
            chore: spec.name.clone(),
            permissions: spec.script_permissions(),
            watches: spec.watches().map(|watch| watch.scope.clone()).collect(),
            limits: spec.limits,
            store: services.state.script(&spec.state_name),
            is_admission: event.kind.is_admission(),
            started,
            deadline: terms.deadline.map_or(own_deadline, |deadline| deadline.min(own_deadline)),
            halted: OnceLock::new(),
            run: Mutex::new(RunState { tape: tape::Tape::new(terms.record_all), ..RunState::default() }),
            services,
            terms,
        };
        guard.note_event(event);
        guard
    }

    pub fn now(&self) -> Timestamp {
        self.run.lock().tape.now(self.services.clock.now(), &self.terms.clock)
    }

    pub fn limits(&self) -> Limits {
        self.limits
    }

    pub fn is_dry_run(&self) -> bool {
        self.terms.dry_run
    }

    /// Ends the run: every later call fails. The first fault stands, and is returned.
    pub fn halt(&self, fault: Fault) -> Fault {
        self.halted.get_or_init(|| fault).clone()
    }

    pub fn halted(&self) -> Option<&Fault> {
        self.halted.get()
    }

    /// Fails if the run is halted, and halts it if its time is up.
    pub fn check(&self) -> Result<(), Fault> {
        match self.halted() {
            Some(fault) => Err(fault.clone()),
            None if Instant::now() >= self.deadline => Err(self.time_out()),
            None => Ok(()),
        }
    }

    fn time_out(&self) -> Fault {
        let allowed = self.deadline.saturating_duration_since(self.started);
        let message = if allowed < self.limits.timeout {
            "the run did not finish in the time that its caller waits: do less, or raise the trigger's `timeout`".into()
        } else {
            format!("the run took more than {}: do less, or raise `limits.timeout`", duration::format(allowed))
        };
        self.halt(Fault::new(ErrorKind::Timeout, message))
    }

    /// Waits for `call`, but not past the run's deadline.
    fn wait<T>(&self, call: impl Future<Output = Result<T, Fault>>) -> Result<T, Fault> {
        match self.services.runtime.block_on(async { tokio::time::timeout_at(self.deadline.into(), call).await }) {
            Ok(Err(fault)) if fault.kind.is_fatal() => Err(self.halt(fault)),
            Ok(result) => result,
            Err(_) => Err(self.time_out()),
        }
    }

    /// What must hold before any change, state included.
    fn check_may_change(&self) -> Result<(), Fault> {
        self.check()?;
        if self.run.lock().retryable_closures > 0 {
            return Err(Fault::denied(
                "an `update` closure may run more than once, so it can read but not write: move this call out of it",
            ));
        }
        self.terms.fence.check()
    }

    fn check_not_admission(&self) -> Result<(), Fault> {
        if self.is_admission {
            return Err(Fault::denied(
                "an admission run may only read the cluster and use `state::`: do this in a watch or cron run",
            ));
        }
        Ok(())
    }

    /// Counts a write that is about to be sent.
    fn spend_write(&self, is_delete: bool) -> Result<(), Fault> {
        self.check_may_change()?;
        let mut run = self.run.lock();
        run.writes += 1;
        run.deletes += u64::from(is_delete);
        for (what, spent, limit) in
            [("deletes", run.deletes, self.limits.deletes), ("writes", run.writes, self.limits.writes)]
        {
            if spent > limit {
                let message =
                    format!("the run tried more than {limit} {what}: if that is intended, raise `limits.{what}`");
                return Err(self.halt(Fault::new(ErrorKind::LimitExceeded, message)));
            }
        }
        Ok(())
    }

    /// Runs a script's closure that may be run again, and so must not write.
    fn retryable<T>(&self, closure: impl FnOnce() -> T) -> T {
        self.run.lock().retryable_closures += 1;
        let outcome = closure();
        self.run.lock().retryable_closures -= 1;
        outcome
    }

    /// Steps aside after losing a race, so that the rivals don't meet again at once.
    fn pause_after_conflict(&self, conflicts: u32) -> Result<(), Fault> {
        let longest =
            duration::backoff(std::time::Duration::from_millis(4), std::time::Duration::from_millis(200), conflicts);
        self.wait(async {
            tokio::time::sleep(longest.mul_f64(fastrand::f64())).await;
            Ok(())
        })
    }
}
