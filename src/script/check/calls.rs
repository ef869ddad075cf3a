//! Calls: that the function exists, takes that many arguments, and can use the literal ones.

use rhai::{Expr, FnAccess, FnCallExpr, Namespace, Position, ScriptFnMetadata};

use super::expressions::plain_variable;
use super::known::{Handle, Known};
use super::{Checker, did_you_mean};
use crate::diagnostic::closest;
use crate::duration;
use crate::kubernetes::quantity::Quantity;
use crate::kubernetes::resource::ResourceName;
use crate::script::api::text::compile_regex;
use crate::script::api::time::Time;
use crate::script::{Unit, engine};

/// The interpreter answers these itself.
const KEYWORD_FUNCTIONS: [&str; 7] = ["type_of", "Fn", "call", "curry", "is_shared", "is_def_var", "is_def_fn"];

/// What people bring from other languages.
#[rustfmt::skip]
const FOREIGN_NAMES: [(&str, &str); 12] = [
    ("length", "len"), ("size", "len"), ("includes", "contains"), ("has", "contains"), ("any", "some"), ("every", "all"),
    ("lower", "to_lower"), ("upper", "to_upper"), ("strip", "trimmed"), ("str", "to_string"), ("int", "parse_int"),
    ("timestamp", "now"),
];

pub fn native_arities(name: &str) -> impl Iterator<Item = usize> + use<> {
    let bits = engine::arities().get(name).copied().unwrap_or(0);
    (0..32).filter(move |arity| bits & (1 << arity) != 0)
}

fn named_functions(unit: &Unit) -> impl Iterator<Item = ScriptFnMetadata<'_>> {
    unit.ast.iter_functions().filter(|function| !function.name.starts_with("anon$"))
}

/// Why a function can't use its quoted argument, which is `literal`.
fn unusable(function: &str, literal: &str) -> Option<String> {
    match function {
        "kube" => literal.parse::<ResourceName>().err(),
        "duration" | "requeue" => duration::parse_signed(literal).err(),
        "time" => Time::parse(literal).err(),
        "quantity" => literal.parse::<Quantity>().err(),
        _ => None,
    }
}

impl<'a> Checker<'a> {
    pub(super) fn call(&mut self, call: &'a FnCallExpr, position: Position) -> Known {
        let arguments: Vec<Known> = call.args.iter().map(|argument| self.value(argument)).collect();
        let name = call.name.as_str();
        if !call.namespace.is_empty() {
            self.qualified_call(call, &arguments, position);
            return Known::Nothing;
        }
        self.name_clash(name, call.args.len(), false, position);
        match (name, arguments.as_slice()) {
            ("==", [Known::EventType, Known::Literal(text)] | [Known::Literal(text), Known::EventType])
                if let Ok(event) = serde_json::from_value(text.as_str().into()) =>
            {
                return Known::IsEvent(event);
            }
            ("==" | "!=" | "<" | "<=" | ">" | ">=", [left, right]) => self.comparison(name, left, right, position),
            _ if !name.starts_with(|c: char| c.is_alphabetic() || c == '_') => {}
            _ if self.script_arities(name).contains(&arguments.len()) => {}
            _ => {
                self.require_function(name, arguments.len(), false, position);
                self.copied_lookup(call, position);
                if let Some(Expr::StringConstant(literal, position)) = call.args.first() {
                    self.throws(*position, unusable(name, literal));
                }
                return self.native_call(name, &arguments, position);
            }
        }
        Known::Nothing
    }

    pub(super) fn method(&mut self, receiver: &Known, call: &'a FnCallExpr, position: Position) -> Known {
        let mut arguments = vec![receiver.clone()];
        arguments.extend(call.args.iter().map(|argument| self.value(argument)));
        let name = call.name.as_str();
        self.name_clash(name, call.args.len(), true, position);
        let may_be_closure = self.program.keys.contains(name) && !matches!(receiver, Known::Handle(_));
        if may_be_closure || self.script_arities(name).contains(&call.args.len()) {
            return Known::Nothing;
        }
        self.require_function(name, call.args.len(), true, position);
        if let ("matches" | "captures" | "find_all" | "replace_regex", Some(Expr::StringConstant(regex, position))) =
            (name, call.args.first())
        {
            self.throws(*position, compile_regex(regex).err());
        }
        self.native_call(name, &arguments, position)
    }

    /// A library may call its importer's functions, and a method with a type is visible in every file.
    fn script_functions(&self) -> impl Iterator<Item = ScriptFnMetadata<'a>> + use<'a> {
        let (own, is_library) = (self.unit.name.as_str(), self.unit.name != self.program.spec.script);
        self.program.units.values().flat_map(move |unit| {
            named_functions(unit).filter(move |function| is_library || unit.name == own || function.this_type.is_some())
        })
    }

    pub(super) fn script_arities(&self, name: &str) -> Vec<usize> {
        self.script_functions().filter(|function| function.name == name).map(|function| function.params.len()).collect()
    }

    /// `given` leaves out a method's receiver.
    fn require_function(&mut self, name: &str, given: usize, is_method: bool, position: Position) {
        let scripted = self.script_arities(name);
        let native = native_arities(name).filter_map(|arity| arity.checked_sub(is_method.into()));
        let arities: Vec<usize> = native.chain(scripted.iter().copied()).collect();
        if KEYWORD_FUNCTIONS.contains(&name) || arities.contains(&given) {
            return;
        }
        if is_method && scripted.contains(&(given + 1)) {
            let hint = format!("call it as `{name}(value, …)`; in a method, the receiver is `this`");
            return self.error(position, format!("`{name}` is not a method"), hint);
        }
        if !arities.is_empty() {
            return self.wrong_count(name, arities, given, position);
        }
        let natives = || engine::arities().keys().map(String::as_str);
        let in_namespace = natives().find(|other| other.split_once("::").is_some_and(|(_, rest)| rest == name));
        let in_library =
            self.aliases.iter().find(|(_, file)| self.library(file).is_some_and(|unit| unit.defines(name)));
        let hint = match (in_library, in_namespace, FOREIGN_NAMES.iter().find(|(foreign, _)| *foreign == name)) {
            _ if self.has_enough() => String::new(),
            _ if !is_method && self.binding(name).is_some() => format!("call a closure with `{name}.call(…)`"),
            (Some((alias, _)), ..) => did_you_mean(&format!("{alias}::{name}")),
            (_, Some(right), _) | (_, _, Some(&(_, right))) => did_you_mean(right),
            _ => {
                let mut names: Vec<&str> = self.script_functions().map(|function| function.name).collect();
                names.extend(engine::arities().keys().map(String::as_str));
                closest(name, names).map(did_you_mean).unwrap_or_default()
            }
        };
        self.error(position, format!("there is no function `{name}`"), hint);
    }

    fn wrong_count(&mut self, name: &str, mut arities: Vec<usize>, given: usize, position: Position) {
        arities.sort_unstable();
        arities.dedup();
        let counts = arities.iter().map(ToString::to_string).collect::<Vec<_>>().join(" or ");
        let noun = if counts == "1" { "argument" } else { "arguments" };
        let documented =
            engine::reference().iter().find(|doc| doc.name == name && self.script_arities(name).is_empty());
        let hint = documented.map(|doc| format!("see `{}`", doc.signature)).unwrap_or_default();
        self.error(position, format!("`{name}` takes {counts} {noun}, not {given}"), hint);
    }

    fn library(&self, file: &Option<String>) -> Option<&'a Unit> {
        self.program.units.get(file.as_ref()?)
    }

    fn qualified_call(&mut self, call: &FnCallExpr, arguments: &[Known], position: Position) {
        let root = call.namespace.root();
        let full_name = format!("{}::{}", call.namespace, call.name);
        let known: Vec<(String, usize)> = match self.aliases.get(root).map(|file| self.library(file)) {
            Some(Some(unit)) if call.namespace.path.len() == 1 => named_functions(unit)
                .filter(|function| function.access == FnAccess::Public)
                .map(|function| (format!("{root}::{}", function.name), function.params.len()))
                .collect(),
            // A library that didn't load has been reported already.
            Some(_) => return,
            None if !self.require_namespace(root, call.namespace.position()) => return,
            None => {
                self.http_rights(&full_name, arguments, position);
                let names = engine::arities().keys().filter(|name| name.contains("::"));
                names.flat_map(|name| native_arities(name).map(|arity| (name.clone(), arity))).collect()
            }
        };
        let arities: Vec<usize> =
            known.iter().filter(|(name, _)| *name == full_name).map(|(_, arity)| *arity).collect();
        if arities.is_empty() {
            let hint = closest(&full_name, known.iter().map(|(name, _)| name.as_str())).map(did_you_mean);
            self.error(position, format!("there is no function `{full_name}`"), hint.unwrap_or_default());
        } else if !arities.contains(&arguments.len()) {
            self.wrong_count(&full_name, arities, arguments.len(), position);
        }
    }

    fn require_namespace(&mut self, root: &str, position: Position) -> bool {
        let mut names: Vec<&str> = self.aliases.keys().map(String::as_str).collect();
        names.extend(engine::arities().keys().filter_map(|name| Some(name.split_once("::")?.0)));
        let exists = names.contains(&root);
        if !exists {
            let hint = closest(root, names).map_or(format!("add `import \"{root}\" as {root};`"), did_you_mean);
            self.error(position, format!("there is no module `{root}`"), hint);
        }
        exists
    }

    pub(super) fn qualified_variable(&mut self, namespace: &Namespace, name: &str, position: Position) -> Known {
        if namespace.root() != "global" {
            self.require_namespace(namespace.root(), namespace.position());
        } else if self.top_level(name) != Some(true) {
            self.error(position, format!("this file has no top-level constant `{name}`"), "declare it with `const`");
        }
        Known::Nothing
    }

    /// `key in map` passes the map by value once a closure has captured it.
    fn copied_lookup(&mut self, call: &FnCallExpr, position: Position) {
        let name = call.args.first().filter(|_| call.name == "contains").and_then(plain_variable);
        if let Some(name) = name
            && let Some(index) = self.binding(name)
            && index < self.closure_base
            && matches!(self.scope[index].known, Known::Map)
        {
            let message = format!("in a closure, `in` copies the whole of `{name}` each time");
            self.warn(position, message, format!("write `{name}.contains(key)`"));
        }
    }

    /// A method's receiver is the first of `arguments`.
    fn native_call(&mut self, name: &str, arguments: &[Known], position: Position) -> Known {
        match (name, arguments) {
            ("sleep", _) => {
                self.warn(position, "`sleep` always throws".into(), "call `requeue(after)` to look again later")
            }
            ("deny", _) => self.denial(position),
            ("children", _) => self.children(position),
            ("report_status" | "report_condition", _) => self.status_rights(position),
            ("enqueue", [trigger, ..]) => self.enqueue(trigger, position),
            ("by", [Known::Handle(handle), index, _]) => self.index(handle, index, position),
            ("emit_event", _) => self.event_rights(position),
            ("label" | "annotation", [_, _]) => return Known::Text(None),
            ("kube", [resource, namespace @ ..]) => {
                let namespace = match namespace {
                    [] | [Known::Unit] => Some(None),
                    [namespace, ..] => namespace.text().filter(|name| !name.is_empty()).map(|name| Some(name.into())),
                };
                let resource = resource.text().and_then(|text| text.parse().ok());
                let handle = resource.map(|resource| Handle { resource, cluster: Some(String::new()), namespace });
                return handle.map_or(Known::Nothing, Known::Handle);
            }
            ("cluster", [Known::Handle(handle), name]) => {
                return Known::Handle(Handle { cluster: name.text().map(Into::into), ..handle.clone() });
            }
            ("cached", [handle]) => return handle.clone(),
            (_, [Known::Handle(handle), ..]) => self.resource_rights(handle, name, position),
            _ => {}
        }
        Known::Nothing
    }
}
