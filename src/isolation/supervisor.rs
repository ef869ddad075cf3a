//! The daemon's side of one run: it answers the worker's effects, and kills it past its time or its memory.

use std::time::{Duration, Instant};

use super::messages::{Answer, Order, RunOrder, Step};
use super::pool::{Pool, Purpose};
use super::process::Process;
use super::vetting::Vetting;
use super::{Isolated, confine};
use crate::chore::ChoreSpec;
use crate::effect::{Handler, Reply};
use crate::fault::{ErrorKind, Fault};
use crate::run::RunError;
use crate::run::event::Event;
use crate::script::{self, Outcome, Terms};

/// A worker that ends by itself can say at which line, and be used again.
const GRACE: Duration = Duration::from_millis(300);
/// About what a worker holds before its first run.
const NEW_WORKER_BYTES: usize = 3 << 20;

impl Isolated {
    /// Blocks until the run is over.
    pub fn run(
        &self,
        pool: &Pool,
        spec: &ChoreSpec,
        event: &Event,
        terms: Terms,
        guard: &mut dyn Handler,
    ) -> Result<Outcome, RunError> {
        let at_script = |fault: Fault| RunError { file: Some(spec.script.clone()), ..fault.into() };
        let purpose = Purpose::of(spec);
        let idle = pool.take(&purpose);
        let base = idle.as_ref().map_or(NEW_WORKER_BYTES, Process::resident_bytes);
        let mut limits = Limits { terms: &terms, base, of_guard: 0, granted: 0, is_over_since: None };
        limits.hold(base)?;
        let mut process = idle.map_or_else(|| Process::start(terms.memory, &mut |it| limits.watch(it)), Ok)?;

        let order = RunOrder {
            id: self.source.id,
            source: process.programs.insert(self.source.id).then(|| self.source.clone()),
            event: event.clone(),
            timeout: terms.deadline.timeout(),
            time_left: limits.time_left(),
            dry_run: terms.dry_run,
            ownership: terms.ownership.clone(),
            params: spec.params.clone(),
        };
        let outcome = converse(&mut process, order, &mut limits, guard).map_err(at_script)?;
        let bytes = process.resident_bytes();
        if terms.shared_memory.as_ref().is_none_or(|shared| shared.try_resize(bytes)) {
            pool.put_back(process, purpose, bytes);
        }
        outcome.map_err(|error| match terms.deadline.check() {
            // The worker doesn't know whether it was a caller that set the end.
            Err(Fault { kind, message, cause, .. }) if error.kind == ErrorKind::Timeout => {
                RunError { kind, message, cause, ..error }
            }
            _ => error,
        })
    }
}

/// The outer error means that the worker is of no more use.
fn converse(
    process: &mut Process,
    order: RunOrder,
    limits: &mut Limits<'_>,
    guard: &mut dyn Handler,
) -> Result<Result<Outcome, RunError>, Fault> {
    let mut vetting = Vetting::default();
    process.send(&Order::Run(order), &mut |it| limits.watch(it))?;
    loop {
        let reply = match process.receive(&mut |it| limits.watch(it))? {
            Step::Effect(mut effect, cause) => {
                limits.check_guard()?;
                vetting.effect(&mut effect, cause)?;
                let reply = guard.handle(&mut effect);
                vetting.note_reply(effect, &reply);
                limits.of_guard = guard.held_bytes();
                reply
            }
            Step::Grow(bytes) => {
                let reply = limits.hold(limits.base + bytes.min(limits.terms.memory as usize)).map(|()| Reply::Done);
                vetting.note_fault(&reply);
                reply
            }
            Step::End(outcome, cause) => return Ok(outcome.map_err(|error| vetting.error(error, cause))),
        };
        let answer = Answer { reply, held_bytes: limits.of_guard, time_left: limits.time_left() };
        process.send(&answer, &mut |it| limits.watch(it))?;
    }
}

/// A worker keeps to its limits by itself between two operations. This holds it to them when it doesn't.
struct Limits<'a> {
    terms: &'a Terms,
    /// What the worker held before the run.
    base: usize,
    of_guard: usize,
    /// Of the memory that runs share.
    granted: usize,
    is_over_since: Option<Instant>,
}

impl Limits<'_> {
    fn time_left(&self) -> Duration {
        self.terms.deadline.at().saturating_duration_since(Instant::now())
    }

    fn hold(&mut self, bytes: usize) -> Result<(), Fault> {
        self.terms.shared_memory.iter().try_for_each(|shared| shared.resize(bytes))?;
        self.granted = bytes;
        Ok(())
    }

    fn check_guard(&self) -> Result<(), Fault> {
        if self.of_guard as u64 > self.terms.memory { Err(script::out_of(self.terms.memory)) } else { Ok(()) }
    }

    fn watch(&mut self, process: &Process) -> Result<(), Fault> {
        let resident = process.resident_bytes();
        // The kernel refuses more heap than this, but the stack has room of its own.
        if resident as u64 > confine::hard_limit(self.terms.memory) {
            return Err(script::out_of(self.terms.memory));
        }
        if let Err(fault) = self.terms.deadline.check() {
            let since = *self.is_over_since.get_or_insert_with(Instant::now);
            return if since.elapsed() < GRACE { Ok(()) } else { Err(fault) };
        }
        let held = resident + self.of_guard;
        if let Some(shared) = self.terms.shared_memory.as_ref().filter(|_| held > self.granted) {
            if !shared.try_resize(held) {
                process.frozen(|| shared.resize(held))?;
            }
            self.granted = held;
        }
        Ok(())
    }
}
