//! Compiles and runs scripts in worker processes, which have nothing but a socket to the daemon.
//!
//! | File | Its side | Its job |
//! |---|---|---|
//! | `messages` | Both | What passes over the socket |
//! | `worker`, `confine` | The worker's | Serves orders, once it has given up all else |
//! | `process`, `pool` | The daemon's | One worker, and those that are idle |
//! | `supervisor` | The daemon's | Answers a run's effects, and ends it at its limits |
//! | `vetting` | The daemon's | Checks what a worker claims |

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::FairMutex;

use self::messages::{Compiled, Order, Source};
use self::process::Process;
use crate::chore::ChoreSpec;
use crate::diagnostic::Diagnostic;
use crate::duration;
use crate::fault::{ErrorKind, Fault};
use crate::script::{self, Outline};

mod confine;
mod messages;
mod pool;
mod process;
mod supervisor;
mod vetting;
mod worker;

pub use pool::{MAX_IDLE, Pool};
pub use worker::serve;

const COMPILE_MEMORY: u64 = 64 << 20;
const COMPILE_TIME: Duration = Duration::from_secs(10);

/// Tenants take turns, so however many edit at once, their compilers hold the memory of one.
static TENANTS_TURN: FairMutex<()> = FairMutex::new(());

/// A chore's script, ready to run where its file says.
pub enum Code {
    InProcess(script::Program),
    Isolated(Isolated),
}

/// A script that has compiled in a worker. The daemon keeps only its text.
pub struct Isolated {
    source: Arc<Source>,
    warnings: Vec<Diagnostic>,
}

impl Code {
    /// On failure, the warnings come with the errors.
    pub fn compile(spec: &ChoreSpec, scripts: &BTreeMap<String, String>) -> Result<Self, Vec<Diagnostic>> {
        if !spec.is_isolated {
            return script::compile(spec, scripts).map(Self::InProcess);
        }
        let _turn = spec.name.tenant().map(|_| TENANTS_TURN.lock());
        let mut source = Source { id: fastrand::u64(..), outline: Outline::of(spec), scripts: scripts.clone() };
        let compiled = compile_in_worker(&source)
            .map_err(|fault| vec![Diagnostic::error(&spec.script, format!("can't compile this: {fault}"))])?;
        let Compiled { files, problems } = compiled;
        let problems = vetting::diagnostics(problems);
        if problems.iter().any(Diagnostic::is_error) {
            return Err(problems);
        }
        source.scripts.retain(|file, _| *file == spec.script || files.contains(file));
        Ok(Self::Isolated(Isolated { source: Arc::new(source), warnings: problems }))
    }

    /// The script and its imports.
    pub fn files(&self) -> Vec<String> {
        match self {
            Self::InProcess(program) => program.files(),
            Self::Isolated(isolated) => isolated.source.scripts.keys().cloned().collect(),
        }
    }

    pub fn warnings(&self) -> &[Diagnostic] {
        match self {
            Self::InProcess(program) => program.warnings(),
            Self::Isolated(isolated) => &isolated.warnings,
        }
    }
}

fn compile_in_worker(source: &Source) -> Result<Compiled, Fault> {
    let end = Instant::now() + COMPILE_TIME;
    let mut watch = |_: &Process| match Instant::now() < end {
        true => Ok(()),
        false => {
            Err(Fault::new(ErrorKind::Timeout, format!("it takes over {}: split it", duration::format(COMPILE_TIME))))
        }
    };
    let mut process = Process::start(COMPILE_MEMORY, &mut watch)?;
    process.send(&Order::Compile(source.clone()), &mut watch)?;
    process.receive(&mut watch)
}
