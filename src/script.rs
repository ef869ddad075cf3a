//! The Rhai engine, its sandbox and its standard library.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use rhai::AST;

use crate::diagnostic::Diagnostic;

mod api;
mod check;
mod compile;
mod engine;
mod error;
mod host;
mod json;
mod limits;
mod managed_fields;
mod memory;
mod outline;
mod run;
mod show;
mod variables;

pub use api::FunctionDoc;
pub use compile::{compile, compile_here};
pub use engine::{definitions, reference};
pub use host::Ownership;
pub use limits::{SharedMemory, out_of, stack_size, thread};
pub use memory::{metered, release_freed, release_large_blocks_at_once};
pub use outline::Outline;
pub use run::{Outcome, Terms, run};

/// A script and the libraries it imports, compiled and checked.
#[derive(Clone)]
pub struct Program(Arc<Compiled>);

struct Compiled {
    main: String,
    /// By file name.
    units: BTreeMap<String, Unit>,
    warnings: Vec<Diagnostic>,
    /// Whether the script might look at `event.old`, which is otherwise not worth parsing.
    reads_old: bool,
    /// The same for the `managedFields` of the event's objects.
    reads_managed_fields: bool,
}

/// One file.
struct Unit {
    name: String,
    text: String,
    ast: AST,
}

impl Unit {
    fn line(&self, line: u32) -> Option<&str> {
        self.text.lines().nth((line as usize).checked_sub(1)?)
    }

    fn defines(&self, function: &str) -> bool {
        self.ast.iter_functions().any(|defined| defined.name == function)
    }
}

impl Program {
    /// The script, and then its imports.
    pub fn files(&self) -> Vec<String> {
        let imports = self.0.units.keys().filter(|name| **name != self.0.main);
        [&self.0.main].into_iter().chain(imports).cloned().collect()
    }

    pub fn warnings(&self) -> &[Diagnostic] {
        &self.0.warnings
    }

    fn main(&self) -> &Unit {
        &self.0.units[&self.0.main]
    }

    fn library(&self, import: &str) -> Option<&Unit> {
        self.0.units.get(&library_file(import))
    }

    fn line(&self, file: &str, line: u32) -> Option<&str> {
        self.0.units.get(file)?.line(line)
    }

    /// `likely` is Rhai's answer, which is the caller's file for a closure that was passed to a library.
    fn file_defining(&self, function: &str, likely: &str) -> Option<&str> {
        let mut units = self.0.units.get(likely).into_iter().chain(self.0.units.values());
        units.find(|unit| unit.defines(function)).map(|unit| unit.name.as_str())
    }
}

impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Program").field(&self.files()).finish()
    }
}

/// The file that `import "name"` loads.
fn library_file(import: &str) -> String {
    format!("{}.rhai", import.strip_suffix(".rhai").unwrap_or(import))
}

#[cfg(test)]
mod tests;
