//! Expressions, and the traps in them.

use rhai::{ASTFlags, Expr, FnCallExpr, FnPtr, Position, Stmt};

use super::{Checker, Known, did_you_mean};
use crate::chore::EventType;
use crate::diagnostic::closest;
use crate::script::error::DATA_RACE_HINT;
use crate::script::variables::EVENT_FIELDS;

/// One step of a chain such as `a.b[c].d()`.
enum Link<'a> {
    Field(&'a str, Position),
    Index(&'a Expr),
    Method(&'a FnCallExpr, Position),
}

/// The start of a chain, and its steps. Each says whether it is optional, as after `?.`.
fn chain(whole: &Expr) -> (&Expr, Vec<(Link<'_>, bool)>) {
    let (Expr::Dot(first, ..) | Expr::Index(first, ..)) = whole else { return (whole, Vec::new()) };
    let (mut parent, mut rest, mut links) = (whole, &first.rhs, Vec::new());
    loop {
        let next = match rest {
            Expr::Dot(next, ..) | Expr::Index(next, ..) if !parent.options().contains(ASTFlags::BREAK) => Some(next),
            _ => None,
        };
        let link = match next.map_or(rest, |next| &next.lhs) {
            Expr::Property(property, position) => Link::Field(&property.2, *position),
            Expr::MethodCall(call, position) => Link::Method(call, *position),
            Expr::StringConstant(key, position) => Link::Field(key, *position),
            index => Link::Index(index),
        };
        links.push((link, parent.options().contains(ASTFlags::NEGATED)));
        let Some(next) = next else { return (&first.lhs, links) };
        (parent, rest) = (rest, &next.rhs);
    }
}

/// The field that an assignment to `target` sets.
pub fn assigned_field(target: &Expr) -> Option<&str> {
    match chain(target).1.pop()? {
        (Link::Field(name, _), _) => Some(name),
        _ => None,
    }
}

pub fn plain_variable(expression: &Expr) -> Option<&str> {
    match expression {
        Expr::Variable(variable, ..) if variable.2.is_empty() => Some(&variable.1),
        _ => None,
    }
}

/// A closure's function and the variables that it captures. The parser writes the latter as a call of `curry`.
fn closure(expression: &Expr) -> Option<(String, &[Expr])> {
    match expression {
        Expr::DynamicConstant(value, _) => Some((value.read_lock::<FnPtr>()?.fn_name().into(), &[])),
        Expr::Stmt(block) => match block.statements() {
            [Stmt::Share(_), Stmt::Expr(curried)] => match &**curried {
                Expr::FnCall(curry, _) => Some((closure(curry.args.first()?)?.0, &curry.args[1..])),
                _ => None,
            },
            _ => None,
        },
        _ => None,
    }
}

/// Whether a method changes its receiver and returns `()`.
fn works_in_place(call: &FnCallExpr) -> bool {
    match call.name.as_str() {
        "trim" | "make_upper" | "make_lower" | "sort" | "sort_by_key" | "reverse" | "dedup" | "push" | "append"
        | "mixin" | "merge" | "set_path" | "crop" | "pad" => true,
        // A handle has a `replace` too.
        "replace" => matches!(call.args.first(), Some(Expr::StringConstant(..) | Expr::CharConstant(..))),
        _ => false,
    }
}

impl<'a> Checker<'a> {
    pub(super) fn value(&mut self, expression: &'a Expr) -> Known {
        self.expression(expression, true)
    }

    /// `used` is false where the value may be thrown away.
    pub(super) fn expression(&mut self, expression: &'a Expr, used: bool) -> Known {
        if let Some((name, captures)) = closure(expression) {
            if let Some(function) = self.functions.iter().find(|function| function.definition.name == name) {
                self.function(function, captures.len());
            }
            return Known::Nothing;
        }
        match expression {
            Expr::Unit(_) => return Known::Unit,
            Expr::BoolConstant(..) => return Known::Bool,
            Expr::IntegerConstant(..) | Expr::FloatConstant(..) => return Known::Number,
            Expr::StringConstant(text, _) => return Known::Literal(text.to_string()),
            Expr::FnCall(call, position) => return self.call(call, *position),
            Expr::Variable(..) | Expr::Dot(..) | Expr::Index(..) => return self.read(expression, used, false),
            Expr::InterpolatedString(parts, _) => {
                parts.iter().for_each(|part| drop(self.value(part)));
                return Known::Text(None);
            }
            Expr::Map(map, _) => {
                map.0.iter().for_each(|(_, value)| drop(self.value(value)));
                return Known::Map;
            }
            Expr::Array(items, _) => items.iter().for_each(|item| drop(self.value(item))),
            Expr::And(parts, _) | Expr::Or(parts, _) => parts.iter().for_each(|part| drop(self.value(part))),
            Expr::Coalesce(parts, _) => {
                for (index, part) in parts.iter().enumerate() {
                    self.read(part, true, index + 1 < parts.len());
                }
            }
            Expr::Stmt(block) => self.block(block.statements()),
            _ => {}
        }
        Known::Nothing
    }

    /// A chain, or a bare variable. `has_default` is true before `??`.
    fn read(&mut self, whole: &'a Expr, used: bool, has_default: bool) -> Known {
        let (root, links) = chain(whole);
        let mut known = match root {
            Expr::Variable(variable, _, position) if variable.2.is_empty() => self.variable(&variable.1, *position),
            Expr::Variable(variable, _, position) => self.qualified_variable(&variable.2, &variable.1, *position),
            _ => self.value(root),
        };
        let by_other_field = matches!(links.first(), Some((Link::Field(name, _), _)) if *name != "old");
        self.findings.reads_old |= matches!(known, Known::Event) && !by_other_field;
        let mut change = None;
        for (index, (link, _)) in links.iter().enumerate() {
            let next = links.get(index + 1);
            known = match link {
                Link::Field(name, position) => {
                    self.field(&known, name, *position, has_default || next.is_some_and(|(_, optional)| *optional))
                }
                Link::Index(key) => {
                    self.value(key);
                    Known::Nothing
                }
                Link::Method(call, position) => {
                    if works_in_place(call) && !self.unit.defines(&call.name) {
                        self.in_place_result(call, *position, used || next.is_some());
                        change = Some(*position).filter(|_| !used && next.is_none());
                    }
                    self.self_capture(root, call);
                    self.method(&known, call, *position)
                }
            };
        }
        if let Some(index) = plain_variable(root).and_then(|name| self.binding(name)) {
            self.scope[index].reads += usize::from(change.is_none());
            self.scope[index].unread_change = change;
            if change.is_some() {
                self.forget_text(index);
            }
        }
        known
    }

    pub(super) fn assign(&mut self, target: &'a Expr) {
        let (root, links) = chain(target);
        for (link, _) in &links {
            if let Link::Index(key) = link {
                self.value(key);
            }
        }
        let Some(name) = plain_variable(root) else { return };
        if matches!(self.variable(name, root.position()), Known::Event | Known::Params) {
            let hint = "copy it first, as in `let object = event.object;`";
            self.error(root.position(), format!("`{name}` can't be changed"), hint);
        }
        match self.binding(name) {
            Some(index) if links.is_empty() => self.scope[index].known = Known::Nothing,
            Some(index) => self.scope[index].unread_change = Some(root.position()),
            None => {}
        }
    }

    fn forget_text(&mut self, binding: usize) {
        if self.scope[binding].known.text().is_some() {
            self.scope[binding].known = Known::Text(None);
        }
    }

    fn field(&mut self, owner: &Known, name: &str, position: Position, may_be_missing: bool) -> Known {
        let params = &self.program.spec.params;
        match (owner, name) {
            (Known::Params, _) if params.contains_key(name) => return Known::of_param(&params[name]),
            (Known::Event, "type") => return Known::EventType,
            (Known::Event, _) if EVENT_FIELDS.contains(&name) => {}
            (_, "len" | "is_empty") if owner.is_map() && !self.program.keys.contains(name) => {
                self.warn(position, format!("on a map, `.{name}` looks up a key"), format!("write `.{name}()`"));
            }
            (Known::Params, _) if self.reachable && !may_be_missing => {
                let hint = closest(name, params.keys().map(String::as_str))
                    .map_or(format!("add `{name}` to `params` in the chore file"), did_you_mean);
                self.warn(position, format!("the chore `{}` has no param `{name}`", self.program.spec.name), hint);
            }
            (Known::Event, _) => {
                let hint =
                    closest(name, EVENT_FIELDS).map_or(format!("it has {}", EVENT_FIELDS.join(", ")), did_you_mean);
                self.warn(position, format!("`event` has no field `{name}`"), hint);
            }
            (Known::Metadata, "labels" | "annotations") => return Known::MapOfText,
            (Known::MapOfText, _) => return Known::Text(None),
            (_, "metadata") => return Known::Metadata,
            _ => {}
        }
        Known::Nothing
    }

    fn in_place_result(&mut self, call: &FnCallExpr, position: Position, used: bool) {
        let hint = match call.name.as_str() {
            "trim" => "`trimmed()` returns a new string",
            "replace" => "`replaced(from, to)` returns a new string",
            _ => "call it on a variable, in a statement of its own",
        };
        if used {
            self.warn(position, format!("`{}` works in place and returns `()`", call.name), hint);
        }
    }

    /// Rhai locks a captured variable for the whole of a chain that starts at it.
    fn self_capture(&mut self, root: &Expr, call: &FnCallExpr) {
        let Some(name) = plain_variable(root).filter(|name| self.binding(name).is_some()) else { return };
        let mut captures = call.args.iter().filter_map(closure).flat_map(|(_, captures)| captures);
        if let Some(capture) = captures.find(|capture| plain_variable(capture) == Some(name)) {
            self.warn(capture.position(), format!("`{name}` is locked while `{}` runs", call.name), DATA_RACE_HINT);
        }
    }

    pub(super) fn comparison(&mut self, operator: &str, left: &Known, right: &Known, position: Position) {
        if let (Known::EventType, Known::Literal(text)) | (Known::Literal(text), Known::EventType) = (left, right)
            && serde_json::from_value::<EventType>(text.as_str().into()).is_err()
        {
            let hint = "it is cron, startup, http, manual, added, modified, deleted, unmatched, resync, finalize, \
                        validate or mutate";
            self.warn(position, format!("`event.type` is never \"{text}\""), hint);
        }
        if let (Some(a), Some(b)) = (left.scalar_type(), right.scalar_type())
            && a != b
            && self.reachable
        {
            let message = format!("`{operator}` between {a} and {b} is always {}", operator == "!=");
            self.warn(position, message, "Rhai converts nothing: quote the value, or use `parse_int`");
        }
    }
}
