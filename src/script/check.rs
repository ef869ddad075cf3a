//! Static checks. An error is certain to fail when it is reached, and blocks a load. The rest are warnings.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rhai::{AST, ASTNode, Expr, Module, Position, ScriptFuncDef, Stmt};

use super::compile::{imports, located};
use super::{Outline, Unit};
use crate::chore::EventType;
use crate::diagnostic::Diagnostic;

mod calls;
mod clashes;
mod denials;
mod expressions;
mod known;
mod operators;
mod rights;
mod statements;

use known::Known;

/// In a comment on a line, or on the line before, this silences the warnings there.
const IGNORE_MARK: &str = "kubechore:ignore";
/// More than this are no help, and each costs a search for a suggestion.
const MAX_PROBLEMS: usize = 100;

pub struct Findings {
    pub problems: Vec<Diagnostic>,
    pub reads_old: bool,
}

pub fn program(spec: &Outline, units: &BTreeMap<String, Unit>) -> Findings {
    let program = Survey::new(spec, units);
    let mut findings = Findings { problems: Vec::new(), reads_old: false };
    for unit in units.values() {
        let aliases = imports(unit).into_iter().map(|import| (import.alias, import.file)).collect();
        let functions: Vec<Function> = unit.ast.iter_fn_def().map(Function::new).collect();
        let mut checker = Checker {
            program: &program,
            unit,
            functions: &functions,
            aliases,
            scope: Vec::new(),
            closure_base: 0,
            try_depth: 0,
            reachable: true,
            branch_event: None,
            findings: &mut findings,
        };
        checker.file();
    }
    findings
}

/// What the checks of one file need to know about the whole program.
struct Survey<'a> {
    spec: &'a Outline,
    units: &'a BTreeMap<String, Unit>,
    /// The keys that the program gives to maps. `x.name()` may call a closure that is stored under one.
    keys: BTreeSet<String>,
    /// Every name that might be that of a function in use.
    mentioned: BTreeSet<String>,
    /// The file, name and number of arguments of each call that names no module.
    plain_calls: BTreeSet<(&'a str, String, usize)>,
    has_this: bool,
    /// `f!()` and `is_def_var` let a script use variables that no reading of it can find.
    dynamic_scope: bool,
}

impl<'a> Survey<'a> {
    fn new(spec: &'a Outline, units: &'a BTreeMap<String, Unit>) -> Self {
        let (keys, mentioned, plain_calls, has_this, dynamic_scope) = Default::default();
        let mut survey = Self { spec, units, keys, mentioned, plain_calls, has_this, dynamic_scope };
        for unit in units.values() {
            unit.ast.walk(&mut |path: &[ASTNode]| {
                path.last().into_iter().for_each(|node| survey.note(&unit.name, node));
                true
            });
        }
        survey
    }

    fn note(&mut self, file: &'a str, node: &ASTNode) {
        let mut mention = |name: &str| self.mentioned.insert(name.into());
        match node {
            ASTNode::Expr(Expr::Map(map, _)) => {
                let may_be_closures = map.0.iter().filter(|(key, value)| key.name == "len" || !is_plain_data(value));
                self.keys.extend(may_be_closures.map(|(key, _)| key.name.to_string()));
            }
            ASTNode::Stmt(Stmt::Assignment(assignment)) => {
                self.keys.extend(expressions::assigned_field(&assignment.1.lhs).map(Into::into));
            }
            ASTNode::Expr(Expr::ThisPtr(_)) => self.has_this = true,
            ASTNode::Expr(Expr::StringConstant(text, _)) => drop(mention(text)),
            ASTNode::Expr(Expr::Variable(variable, ..)) => drop(mention(&variable.1)),
            ASTNode::Expr(Expr::FnCall(call, _) | Expr::MethodCall(call, _)) | ASTNode::Stmt(Stmt::FnCall(call, _)) => {
                mention(&call.name);
                if call.namespace.is_empty() {
                    self.plain_calls.insert((file, call.name.to_string(), call.args.len()));
                }
                self.dynamic_scope |= call.capture_parent_scope || call.name == "is_def_var";
            }
            _ => {}
        }
    }
}

fn is_plain_data(value: &Expr) -> bool {
    !matches!(value, Expr::DynamicConstant(..))
        && (value.is_constant() || matches!(value, Expr::InterpolatedString(..)))
}

struct Function {
    definition: Arc<ScriptFuncDef>,
    body: Vec<Stmt>,
}

impl Function {
    /// Rhai doesn't export the type of a function's body, so the only way in is to walk an AST that holds it.
    fn new(definition: &Arc<ScriptFuncDef>) -> Self {
        let mut body = Vec::new();
        AST::new_from_module(Module::from([definition.clone()])).walk(&mut |path: &[ASTNode]| {
            if let [ASTNode::Stmt(statement)] = path {
                body.push((*statement).clone());
            }
            true
        });
        Self { definition: definition.clone(), body }
    }
}

fn did_you_mean(name: &str) -> String {
    format!("did you mean `{name}`?")
}

/// Walks one file in the order it runs.
struct Checker<'a> {
    program: &'a Survey<'a>,
    unit: &'a Unit,
    functions: &'a [Function],
    /// The file behind each `import … as alias`.
    aliases: BTreeMap<String, Option<String>>,
    scope: Vec<Binding<'a>>,
    /// The bindings below this index are captured by the closure being checked.
    closure_base: usize,
    try_depth: usize,
    /// False in a function that nothing calls, such as another chore's part of a shared library.
    reachable: bool,
    /// Within `if event.type == "…"`, that type.
    branch_event: Option<EventType>,
    findings: &'a mut Findings,
}

struct Binding<'a> {
    name: &'a str,
    known: Known,
    /// It is a parameter or a loop variable, and so a copy of something else.
    is_copy: bool,
    reads: usize,
    /// The latest change to its content, if nothing has read it since.
    unread_change: Option<Position>,
}

impl Checker<'_> {
    fn error(&mut self, position: Position, message: String, hint: impl Into<String>) {
        self.report(Diagnostic::error(&self.unit.name, message), position, hint.into());
    }

    fn warn(&mut self, position: Position, message: String, hint: impl Into<String>) {
        let line = position.line().unwrap_or(0) as u32;
        let marked = |line| self.unit.line(line).is_some_and(|text| text.contains(IGNORE_MARK));
        if !self.has_enough() && !marked(line) && !marked(line.saturating_sub(1)) {
            self.report(Diagnostic::warning(&self.unit.name, message), position, hint.into());
        }
    }

    /// For a call that is certain to throw, which is fine where the script is ready to catch it.
    fn throws(&mut self, position: Position, message: Option<String>) {
        if let (Some(message), 0) = (message, self.try_depth) {
            self.error(position, message, "");
        }
    }

    fn has_enough(&self) -> bool {
        self.findings.problems.len() >= MAX_PROBLEMS
    }

    fn report(&mut self, problem: Diagnostic, position: Position, hint: String) {
        let problems = &mut self.findings.problems;
        // No number of warnings may hide that there is an error.
        if problems.len() < MAX_PROBLEMS || !problems.iter().any(Diagnostic::is_error) {
            problems.push(Diagnostic { hint: (!hint.is_empty()).then_some(hint), ..located(problem, position) });
        }
    }
}
