//! The limits of the run on this thread, and the latch that ends it.
//!
//! Rhai lets a script catch any error that passes through a closure, termination included. So the verdict is kept
//! here, where no script can reach it: once it is set, every variable, host call and operation fails.

use std::cell::{Cell, RefCell};

use super::error::{Throws, throw};
use super::memory::{self, Charge};
use super::run;
use crate::fault::{Cause, ErrorKind, Fault};
use crate::kubernetes::quantity::format_bytes;

pub const MAX_CALL_DEPTH: usize = 100;
const TICKS_PER_LOOK: u32 = 32;

/// How much stack the interpreter may use. It ticks as it descends, so this can be enforced.
const INTERPRETER_STACK: usize = 24 << 20;
/// Copying or freeing nested data recurses without a tick, so the stack must hold all that the memory limit can.
const STACK_PER_HEAP_BYTE: usize = 4;

/// Operations that may still pass after a limit is found. Termination by Rhai loses the call stack, so the next
/// variable or host call gets a chance to throw an error that has one.
const GRACE_OPERATIONS: u32 = 8;

/// A run has this much memory without asking. Most need no more.
const FIRST_GRANT: usize = 512 << 10;
/// After a run that held this much, its memory goes back to the system.
const LARGE_RUN: usize = 8 << 20;

/// A run's part in the memory that all runs share.
pub trait SharedMemory {
    /// Blocks until the run may hold `bytes`. An error ends the run.
    fn resize(&self, bytes: usize) -> Result<(), Fault>;

    /// The same, if that takes no waiting.
    fn try_resize(&self, _bytes: usize) -> bool {
        false
    }
}

/// Why a run ended early.
#[derive(Clone)]
pub enum Stop {
    Fault(Fault),
    Denial(String),
}

thread_local! {
    static MEMORY: Cell<usize> = const { Cell::new(usize::MAX) };
    /// How much of `MEMORY` the run may use before it has to ask again.
    static GRANTED: Cell<usize> = const { Cell::new(usize::MAX) };
    static WAS_LARGE: Cell<bool> = const { Cell::new(false) };
    static HOSTS: Cell<Option<Charge>> = const { Cell::new(None) };
    static STACK_BASE: Cell<usize> = const { Cell::new(0) };
    static TICKS: Cell<u32> = const { Cell::new(0) };
    /// `Some` once the run has stopped.
    static GRACE: Cell<Option<u32>> = const { Cell::new(None) };
    static STOP: RefCell<Option<Stop>> = const { RefCell::new(None) };
}

/// A thread that can run scripts whose memory limit is at most `max_memory`. Its stack costs nothing until used.
pub fn thread(name: &str, max_memory: u64) -> std::thread::Builder {
    std::thread::Builder::new().name(name.into()).stack_size(stack_size(max_memory))
}

pub fn stack_size(max_memory: u64) -> usize {
    let for_data = usize::try_from(max_memory).unwrap_or(usize::MAX).saturating_mul(STACK_PER_HEAP_BYTE);
    for_data.saturating_add(2 * INTERPRETER_STACK)
}

/// Does `work` within `max_memory`, and says whether anything stopped it.
pub fn enforce<T>(max_memory: u64, work: impl FnOnce() -> T) -> (T, Option<Stop>) {
    MEMORY.set(max_memory.try_into().unwrap_or(usize::MAX));
    GRANTED.set(FIRST_GRANT.min(memory()));
    STACK_BASE.set(stack_position());
    TICKS.set(0);
    memory::reset();
    let result = memory::counted(work);
    MEMORY.set(usize::MAX);
    GRANTED.set(usize::MAX);
    HOSTS.set(None);
    if WAS_LARGE.take() {
        memory::release_freed();
    }
    GRACE.set(None);
    (result, STOP.take())
}

pub fn memory() -> usize {
    MEMORY.get()
}

pub fn out_of_memory() -> Fault {
    out_of(memory() as u64)
}

/// For a run that has passed this `limits.memory`.
pub fn out_of(limit: u64) -> Fault {
    let amount = format_bytes(limit);
    let advice = "go through large lists with `scan`, or raise `limits.memory`";
    Fault::new(ErrorKind::MemoryLimit, format!("the script needs more than its {amount} of memory: {advice}"))
}

pub fn too_deep() -> Fault {
    Fault::new(ErrorKind::LimitExceeded, "calls or data are nested too deeply: look for recursion that never ends")
}

/// Ends the run. The first reason stands.
pub fn stop(reason: Stop) {
    latch(reason, 0);
}

/// Lets a run go on that has ended at a limit on what it changes, and gives that fault.
pub fn lift_change_limit() -> Option<Fault> {
    let is_change_limit =
        |stop: &mut Stop| matches!(stop, Stop::Fault(fault) if fault.cause == Some(Cause::ChangeLimit));
    let Some(Stop::Fault(fault)) = STOP.with_borrow_mut(|stop| stop.take_if(is_change_limit)) else { return None };
    GRACE.set(None);
    Some(fault)
}

fn latch(reason: Stop, grace: u32) {
    if GRACE.get().is_none() {
        STOP.set(Some(reason));
        GRACE.set(Some(grace));
    }
}

/// Fails if the run has stopped, or if `bytes` more would take it over its memory.
pub fn reserve(bytes: usize) -> Throws<()> {
    let needed = memory::held().saturating_add(bytes);
    if GRACE.get().is_none() && (needed <= GRANTED.get() || ask_for(needed, 0)) {
        return Ok(());
    }
    GRACE.set(Some(0));
    Err(throw(&Fault::new(ErrorKind::Script, "the run has ended")))
}

/// Counts what the host now holds for the run, in place of what it held before.
pub fn charge_host(bytes: usize) {
    HOSTS.set(Some(Charge::new(bytes)));
}

/// Gives up what the run has been granted and no longer uses.
pub fn return_unused() {
    if GRANTED.get() > FIRST_GRANT && memory::held() < GRANTED.get() / 2 && GRACE.get().is_none() {
        ask_for(memory::held(), GRACE_OPERATIONS);
    }
}

/// Returns false if that has ended the run. It asks for a little more, so that it need not ask often.
#[cold]
fn ask_for(needed: usize, grace: u32) -> bool {
    WAS_LARGE.set(WAS_LARGE.get() || needed > LARGE_RUN);
    if needed > memory() {
        latch(Stop::Fault(out_of_memory()), grace);
        return false;
    }
    let grant = (needed + FIRST_GRANT.max(needed / 16)).min(memory());
    let refusal = memory::uncounted(|| run::current().shared_memory.as_ref()?.resize(grant).err());
    match &*refusal {
        None => GRANTED.set(grant),
        Some(fault) => latch(Stop::Fault(fault.clone()), grace),
    }
    refusal.is_none()
}

/// For each round of a native loop or recursion.
pub fn tick() -> Throws<()> {
    look_now_and_then();
    reserve(0)
}

/// For each operation of the interpreter. False ends the script.
pub fn allow_operation() -> bool {
    if let Some(grace) = GRACE.get() {
        GRACE.set(Some(grace.saturating_sub(1)));
        return grace > 0;
    }
    if memory::held() > GRANTED.get() {
        ask_for(memory::held(), GRACE_OPERATIONS);
    }
    look_now_and_then();
    true
}

/// Reading the clock at every operation would nearly double a script's time.
fn look_now_and_then() {
    TICKS.set(TICKS.get().wrapping_add(1));
    if TICKS.get().is_multiple_of(TICKS_PER_LOOK) {
        let too_deep = (STACK_BASE.get().abs_diff(stack_position()) > INTERPRETER_STACK).then(too_deep);
        if let Some(fault) = too_deep.or_else(|| run::current().host.deadline.check().err()) {
            latch(Stop::Fault(fault), GRACE_OPERATIONS);
        }
    }
}

#[inline(never)]
fn stack_position() -> usize {
    let marker = 0_u8;
    std::ptr::from_ref(std::hint::black_box(&marker)).addr()
}
