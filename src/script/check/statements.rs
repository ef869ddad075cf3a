//! Statements, and the variables that they bring into scope.

use rhai::{ASTFlags, Expr, FlowControl, Position, Stmt};

use super::{Binding, Checker, Function, Known, did_you_mean};
use crate::diagnostic::closest;

impl<'a> Checker<'a> {
    pub(super) fn file(&mut self) {
        self.block(self.unit.ast.statements());
        for function in self.functions.iter().filter(|function| !function.definition.name.starts_with("anon$")) {
            let name = function.definition.name.as_str();
            self.reachable = self.program.mentioned.contains(name);
            self.function(function, 0);
        }
    }

    /// A closure's first `captures` parameters are the variables that it captured.
    pub(super) fn function(&mut self, function: &'a Function, captures: usize) {
        let base = self.scope.len();
        let outer_base = std::mem::replace(&mut self.closure_base, base);
        for param in function.definition.params.iter().skip(captures) {
            self.declare(param, Known::Nothing, true);
        }
        self.block(&function.body);
        self.leave(base);
        self.closure_base = outer_base;
    }

    pub(super) fn block(&mut self, statements: &'a [Stmt]) {
        let base = self.scope.len();
        statements.iter().for_each(|statement| self.statement(statement));
        self.leave(base);
    }

    fn declare(&mut self, name: &'a str, known: Known, is_copy: bool) {
        self.scope.push(Binding { name, known, is_copy, reads: 0, unread_change: None });
    }

    fn leave(&mut self, base: usize) {
        for binding in self.scope.split_off(base) {
            if let (true, Some(position)) = (binding.is_copy, binding.unread_change) {
                let message = format!("this change is lost, because `{}` is a copy", binding.name);
                self.warn(position, message, "return the changed value, or change the original through its index");
            }
        }
    }

    fn statement(&mut self, statement: &'a Stmt) {
        match statement {
            Stmt::Var(variable, ..) => {
                let known = match self.value(&variable.1) {
                    // A copy may be changed and may grow other keys.
                    Known::Event | Known::Params => Known::Map,
                    Known::Unit | Known::IsEvent(_) => Known::Nothing,
                    known => known,
                };
                self.declare(&variable.0.name, known, false);
            }
            Stmt::Assignment(assignment) => {
                self.value(&assignment.1.rhs);
                self.assign(&assignment.1.lhs);
            }
            Stmt::If(flow, _) => {
                let outer = self.branch_event;
                if let Known::IsEvent(event) = self.value(&flow.expr) {
                    self.branch_event = Some(event);
                }
                self.block(flow.body.statements());
                self.branch_event = outer;
                self.block(flow.branch.statements());
            }
            Stmt::Switch(switch, _) => {
                self.value(&switch.0);
                for case in &switch.1.expressions {
                    self.value(&case.lhs);
                    self.expression(&case.rhs, false);
                }
            }
            Stmt::While(flow, _) | Stmt::Do(flow, ..) => self.repeated(|checker| {
                checker.value(&flow.expr);
                checker.block(flow.body.statements());
            }),
            Stmt::For(each, _) => self.for_loop(&each.0.name, each.1.as_ref().map(|counter| &*counter.name), &each.2),
            Stmt::TryCatch(flow, _) => {
                self.try_depth += 1;
                self.block(flow.body.statements());
                self.try_depth -= 1;
                let base = self.scope.len();
                if let Expr::Variable(error, ..) = &flow.expr {
                    self.declare(&error.1, Known::Nothing, false);
                }
                self.block(flow.branch.statements());
                self.leave(base);
            }
            Stmt::Block(block) => self.block(block.statements()),
            Stmt::FnCall(call, position) => drop(self.call(call, *position)),
            Stmt::Expr(expression) => drop(self.expression(expression, false)),
            Stmt::Return(Some(value), ..) | Stmt::BreakLoop(Some(value), ..) => drop(self.expression(value, false)),
            _ => {}
        }
    }

    fn for_loop(&mut self, item: &'a str, counter: Option<&'a str>, flow: &'a FlowControl) {
        if self.value(&flow.expr).is_map() {
            self.warn(
                flow.expr.start_position(),
                "`for` can't go through a map".into(),
                "use `.keys()` or `.values()`",
            );
        }
        self.repeated(|checker| {
            let base = checker.scope.len();
            checker.declare(item, Known::Nothing, true);
            counter.into_iter().for_each(|counter| checker.declare(counter, Known::Number, false));
            checker.block(flow.body.statements());
            checker.leave(base);
        });
    }

    /// In a loop, a read before a change also comes after it.
    fn repeated(&mut self, body: impl FnOnce(&mut Self)) {
        let reads: Vec<usize> = self.scope.iter().map(|binding| binding.reads).collect();
        body(self);
        for (binding, before) in self.scope.iter_mut().zip(reads) {
            binding.unread_change = binding.unread_change.filter(|_| binding.reads == before);
        }
    }

    pub(super) fn binding(&self, name: &str) -> Option<usize> {
        self.scope.iter().rposition(|binding| binding.name == name)
    }

    /// Looks a variable up without counting that as a read.
    pub(super) fn variable(&mut self, name: &str, position: Position) -> Known {
        match (self.binding(name), name) {
            (Some(index), _) => return self.scope[index].known.clone(),
            (None, "event") => return Known::Event,
            (None, "params") => return Known::Params,
            (None, _) if self.program.dynamic_scope || self.unit.defines(name) => return Known::Nothing,
            (None, _) => {}
        }
        let visible = self.scope.iter().map(|binding| binding.name).chain(["event", "params"]);
        let hint = match (self.top_level(name), name) {
            _ if self.has_enough() => String::new(),
            (Some(true), _) => format!("a function sees a top-level constant as `global::{name}`"),
            (Some(false), _) => {
                "a variable exists only after its `let`, and a function sees only its parameters".into()
            }
            (None, "None" | "undefined") => "Rhai writes this as `()`".into(),
            (None, _) if self.program.spec.params.contains_key(name) => did_you_mean(&format!("params.{name}")),
            (None, _) => closest(name, visible).map_or(format!("declare it with `let {name} = …;`"), did_you_mean),
        };
        self.error(position, format!("there is no variable `{name}`"), hint);
        Known::Nothing
    }

    /// Whether the file's top-level variable of that name is a constant, if it has one.
    pub(super) fn top_level(&self, name: &str) -> Option<bool> {
        self.unit.ast.statements().iter().rev().find_map(|statement| match statement {
            Stmt::Var(variable, flags, _) if variable.0.name == name => Some(flags.contains(ASTFlags::CONSTANT)),
            _ => None,
        })
    }
}
