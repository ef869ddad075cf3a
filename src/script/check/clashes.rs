//! Calls that would silently run another function than the one they seem to name.

use rhai::Position;

use super::Checker;
use super::calls::native_arities;
use crate::script::{Unit, engine};

impl Checker<'_> {
    /// Rhai finds a script's function by name and number of arguments, ahead of any built-in one, and remembers
    /// the answer across files. `given` leaves out a method's receiver.
    pub(super) fn name_clash(&mut self, name: &str, given: usize, is_method: bool, position: Position) {
        let defines = |unit: &Unit| {
            let mut functions = unit.ast.iter_functions();
            functions.any(|function| (function.name, function.params.len(), function.this_type) == (name, given, None))
        };
        let is_own = defines(self.unit);
        let arity = given + usize::from(is_method);
        let is_taken_over = engine::yields(name, arity) && self.script_arities(name).contains(&given);
        let is_native = !is_taken_over && native_arities(name).any(|native| native == arity);
        if !is_own && !is_native {
            return;
        }
        let program = self.program;
        let rival = program.units.values().filter(|unit| unit.name != self.unit.name && defines(unit)).find(|unit| {
            let always_in_sight = unit.name == program.spec.script && !is_own;
            always_in_sight || program.plain_calls.contains(&(unit.name.as_str(), name.into(), given))
        });
        if let Some(rival) = rival {
            let message = format!("Rhai would mix this `{name}` up with the function in {}", rival.name);
            self.error(position, message, "rename that function");
        } else if is_method && is_own && is_native && !program.has_this {
            let message = format!("this calls this script's own `{name}`, not the built-in method");
            self.warn(position, message, "rename the script's function");
        }
    }
}
