//! One run of a program.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::sync::Arc;

use rhai::{Dynamic, EvalAltResult, Module, Scope};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::api::turns::Turns;
use super::error::{self, DATA_RACE_HINT, Thrown, Throws, throw};
use super::host::{Host, Ownership};
use super::limits::{self, SharedMemory, Stop};
use super::memory::{Uncounted, counted, uncounted};
use super::variables::Variables;
use super::{Program, engine, json};
use crate::effect::Handler;
use crate::fault::{ErrorKind, Fault};
use crate::json::JsonText;
use crate::run::event::Event;
use crate::run::{Deadline, RunError};

#[derive(Debug, Serialize, Deserialize)]
pub struct Outcome {
    /// The script's last value. Secrets in it are not masked yet.
    pub result: JsonText,
    /// The text given to `deny`.
    pub denial: Option<String>,
}

/// What a script's side has to know of its run. All else is the handler's business.
pub struct Terms {
    /// In bytes.
    pub memory: u64,
    /// `None` if all runs together have no bound.
    pub shared_memory: Option<Rc<dyn SharedMemory>>,
    pub deadline: Deadline,
    /// What `event.dryRun` says.
    pub dry_run: bool,
    pub ownership: Ownership,
}

/// What the shared engine's functions know about the run that calls them.
pub struct Run {
    pub program: Program,
    pub event: Event,
    pub params: Map<String, Value>,
    pub dry_run: bool,
    pub host: Host,
    pub shared_memory: Option<Rc<dyn SharedMemory>>,
    pub variables: Variables,
    /// `each` has let it go on after a limit on its changes.
    pub is_past_change_limit: Cell<bool>,
    /// By the file, the closure's name and the key.
    pub memoized: RefCell<BTreeMap<[String; 3], Dynamic>>,
    /// By the key of `state::take_turn`.
    pub turns: RefCell<BTreeMap<String, Turns>>,
    /// Those imported so far, by file name.
    pub libraries: RefCell<BTreeMap<String, Arc<Module>>>,
}

thread_local! {
    static CURRENT: RefCell<Option<Rc<Run>>> = const { RefCell::new(None) };
}

pub fn current() -> Rc<Run> {
    CURRENT.with_borrow(Clone::clone).expect("scripts run only inside `run`")
}

/// The default hook would print a panic's message, which may quote a Secret, and break a log of JSON lines.
pub fn quiet_panics_in_runs() {
    let elsewhere = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if CURRENT.try_with(|run| run.try_borrow().is_ok_and(|run| run.is_some())) == Ok(true) {
            tracing::warn!(at = panic.location().map(tracing::field::display), "a script's run ended in a panic");
        } else {
            elsewhere(panic);
        }
    }));
}

/// Sends effects. What that allocates may outlive the run, so the run is charged only what the host says it holds.
pub fn host<T>(call: impl FnOnce(&Host) -> Result<T, Fault>) -> Throws<Uncounted<T>> {
    limits::reserve(0)?;
    limits::return_unused();
    let run = current();
    let answer = uncounted(|| call(&run.host));
    limits::charge_host(run.host.held_bytes());
    answer.transpose().map_err(|fault| throw(&fault))
}

/// Script work that a retry loop calls from within [`host`], such as a closure.
#[derive(Default)]
pub struct Callback {
    thrown: Option<Thrown>,
}

impl Callback {
    pub fn call(&mut self, work: impl FnOnce() -> Throws<Dynamic>) -> Result<Value, Fault> {
        let answer = counted(|| {
            let answer = work()?;
            // The closure may have swallowed the end of the run, and then its answer must not be written.
            limits::reserve(0)?;
            Ok(uncounted(|| json::encode(&answer)).into_inner())
        });
        answer.unwrap_or_else(|thrown| {
            self.thrown = Some(thrown);
            Err(Fault::new(ErrorKind::Script, "the closure failed"))
        })
    }

    /// The host call's result, with the closure's own error in place of the loop's.
    pub fn outcome<T>(self, result: Throws<T>) -> Throws<T> {
        self.thrown.map_or(result, Err)
    }
}

/// Runs a script to its end. It blocks, and needs a thread from [`super::thread`].
pub fn run(
    program: &Program,
    event: &Event,
    params: &Map<String, Value>,
    terms: Terms,
    handler: Rc<RefCell<dyn Handler>>,
) -> Result<Outcome, RunError> {
    let engine = engine::shared();
    let run = Rc::new(Run {
        program: program.clone(),
        event: event.clone(),
        params: params.clone(),
        dry_run: terms.dry_run,
        host: Host::new(handler, terms.deadline, terms.ownership),
        shared_memory: terms.shared_memory,
        variables: Variables::default(),
        is_past_change_limit: Cell::new(false),
        memoized: RefCell::default(),
        turns: RefCell::default(),
        libraries: RefCell::default(),
    });
    CURRENT.set(Some(run.clone()));
    let (result, stop) = limits::enforce(terms.memory, || {
        let mut scope = Scope::new();
        let evaluate = || engine.eval_ast_with_scope(&mut scope, &program.main().ast);
        let result = catch_unwind(AssertUnwindSafe(evaluate)).map_err(|panic| explain_panic(program, &*panic));
        let result = uncounted(|| conclude(program, result?)).into_inner();
        run.memoized.take();
        run.variables.break_cycles();
        result
    });
    CURRENT.set(None);
    match stop {
        None => result.map(|result| Outcome { result, denial: None }),
        Some(Stop::Denial(message)) => Ok(Outcome { result: JsonText::default(), denial: Some(message) }),
        Some(Stop::Fault(Fault { kind, message, cause, .. })) => Err(RunError {
            kind,
            message,
            cause,
            ..result.err().unwrap_or_else(|| in_main(program, kind, String::new()))
        }),
    }
}

fn conclude(program: &Program, result: Throws<Dynamic>) -> Result<JsonText, RunError> {
    let value = match result.as_ref().map_err(|error| (error.unwrap_inner(), error)) {
        // Rhai passes an `exit` in a closure on as an error.
        Ok(value) | Err((EvalAltResult::Exit(value, _), _)) => value,
        Err((_, error)) => return Err(error::locate(program, error)),
    };
    json::encode_text(value).map_err(|fault| {
        let kind = if fault.kind.is_fatal() { fault.kind } else { ErrorKind::Script };
        in_main(program, kind, format!("the script's last value can't be its result: {fault}"))
    })
}

/// Only a constant message is shown.
fn explain_panic(program: &Program, panic: &(dyn std::any::Any + Send)) -> RunError {
    let message = match panic.downcast_ref::<&str>() {
        // This is how Rhai meets a locked variable.
        Some(text) if text.contains("Option::unwrap()") => {
            format!("the interpreter gave up; most likely, {DATA_RACE_HINT}")
        }
        Some(text) => format!("the interpreter gave up: {text}"),
        None => "the interpreter gave up on this script".into(),
    };
    in_main(program, ErrorKind::Script, message)
}

fn in_main(program: &Program, kind: ErrorKind, message: String) -> RunError {
    RunError { file: Some(program.main().name.clone()), ..Fault::new(kind, message).into() }
}
