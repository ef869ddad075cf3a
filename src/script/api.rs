//! The functions that scripts can call. Each is declared once, and the engine, the static checks, the reference
//! page, the editor definitions and the example tests all come from that declaration.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::SignedDuration;
use rhai::packages::{Package, StandardPackage};
use rhai::{Dynamic, FuncRegistration, Map, Module, NativeCallContext, RhaiFunc, RhaiNativeFunc, Variant};
use serde::Serialize;

use super::error::{Throws, invalid};
use super::show;
use crate::chore::permission::Verb;
use crate::diagnostic::closest;

mod collections;
mod crypto;
mod each;
mod encoding;
mod errors;
mod http;
mod kube;
mod objects;
mod operators;
mod ordering;
mod outbox;
mod pages;
mod quantity;
mod reconcile;
pub mod report;
mod reservations;
mod scan;
mod shape;
mod standard;
mod state;
pub mod text;
pub mod time;
pub mod turns;

/// One entry of the function reference.
#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
pub struct FunctionDoc {
    pub section: &'static str,
    /// Such as `get` or `state::get`.
    pub name: &'static str,
    pub signature: &'static str,
    /// Markdown, with no markup but `code`.
    pub description: &'static str,
    /// The permissions that a call needs.
    pub needs: Vec<Need>,
    /// A whole script.
    pub example: &'static str,
    /// What the example returns, as JSON.
    pub result: &'static str,
    /// The kind of run that the example needs. Null if any will do.
    pub setting: Option<Setting>,
}

#[derive(Debug, Clone, Copy, Serialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Setting {
    Watch,
    Review,
}

/// A verb on the handle's resource, or on one of its subresources.
#[derive(Debug, Clone, Copy, Serialize, utoipa::ToSchema)]
pub struct Need {
    #[schema(value_type = String)]
    pub verb: Verb,
    pub subresource: Option<&'static str>,
}

/// Rhai's standard library with kubechore's functions laid over it.
pub struct Api {
    pub global: Module,
    pub namespaces: BTreeMap<&'static str, Module>,
    pub docs: Vec<FunctionDoc>,
    /// Each name and number of arguments that a script of the first release was free to give its own function.
    pub yielding: BTreeSet<(&'static str, usize)>,
    section: &'static str,
    annotated: bool,
}

impl Api {
    /// `annotated` adds the parameter names and comments that only editor definitions need.
    pub fn new(annotated: bool) -> Self {
        let mut global = Module::new();
        StandardPackage::init(&mut global);
        // Left lazy, each lookup would hash the whole library again, and every run starts with a cold cache.
        global.register_lazy_functions();
        let mut api = Self {
            global,
            namespaces: BTreeMap::new(),
            docs: Vec::new(),
            yielding: BTreeSet::new(),
            section: "",
            annotated,
        };
        type Declare = fn(&mut Api);
        let sections: [(&str, Declare); 22] = [
            ("Kubernetes objects", kube::declare),
            ("Operators", operators::declare),
            ("State", state::declare),
            ("State", reconcile::declare),
            ("State", outbox::declare),
            ("State", reservations::declare),
            ("HTTP", http::declare),
            ("HTTP", pages::declare),
            ("Logs, metrics and outcomes", report::declare),
            ("Batches", each::declare),
            ("Batches", turns::declare),
            ("Expected errors", errors::declare),
            ("Collections", collections::declare),
            ("Collections", shape::declare),
            ("Time", time::declare),
            ("Quantities", quantity::declare),
            ("Fields, conditions and labels", objects::declare),
            ("Encodings", encoding::declare),
            ("Certificates, signatures and random values", crypto::declare),
            ("Text", text::declare),
            ("Sorting", ordering::declare),
            ("", standard::replace),
        ];
        for (section, declare) in sections {
            api.section = section;
            declare(&mut api);
        }
        api
    }

    /// `signature` is `[receiver.][namespace::]name(params) -> result`, or else describes operators or properties.
    fn declare(&mut self, signature: &'static str, description: &'static str) -> Declaration<'_> {
        let head = signature.split(['(', ',']).next().unwrap_or(signature);
        let name = head.rsplit('.').next().unwrap_or(head);
        let section = self.section;
        self.docs.push(FunctionDoc {
            section,
            name,
            signature,
            description,
            needs: vec![],
            example: "",
            result: "",
            setting: None,
        });
        Declaration { api: self, name, documented: true, pure: true, yields: false }
    }

    /// Puts a checked function in the place of one of Rhai's, which Rhai documents.
    fn replace(&mut self, name: &'static str) -> Declaration<'_> {
        Declaration { api: self, name, documented: false, pure: true, yields: false }
    }
}

struct Declaration<'a> {
    api: &'a mut Api,
    name: &'static str,
    documented: bool,
    pure: bool,
    yields: bool,
}

impl Declaration<'_> {
    fn doc(&mut self) -> &mut FunctionDoc {
        self.api.docs.last_mut().expect("`declare` added one")
    }

    fn needs(mut self, verb: Verb, subresource: Option<&'static str>) -> Self {
        self.doc().needs.push(Need { verb, subresource });
        self
    }

    fn only_in(mut self, setting: Setting) -> Self {
        self.doc().setting = Some(setting);
        self
    }

    fn example(mut self, script: &'static str, result: &'static str) -> Self {
        (self.doc().example, self.doc().result) = (script, result);
        self
    }

    /// The functions bound from here on change their first argument, so constants refuse them.
    fn in_place(self) -> Self {
        Self { pure: false, ..self }
    }

    /// For every function that came after the first release. A script's own of that name draws no objection.
    fn yielding(self) -> Self {
        Self { yields: true, ..self }
    }

    /// The functions bound from here on have this name.
    fn named(self, name: &'static str) -> Self {
        Self { name, ..self }
    }

    fn bind<A: 'static, const N: usize, const X: bool, R: Variant + Clone, const F: bool, Func>(
        self,
        function: Func,
    ) -> Self
    where
        Func: RhaiNativeFunc<A, N, X, R, F> + Send + Sync + 'static,
    {
        let function = function.into_rhai_function(self.pure, true);
        self.register(&Func::param_types(), &Func::param_names(), std::any::type_name::<R>(), function)
    }

    /// The part of `bind` that isn't generic, which keeps the binary small.
    fn register(mut self, types: &[std::any::TypeId], type_names: &[&str], result: &str, function: RhaiFunc) -> Self {
        let (namespace, name) = self.name.split_once("::").unwrap_or(("", self.name));
        let mut registration = FuncRegistration::new(name);
        if self.yields {
            self.api.yielding.insert((self.name, types.len()));
        }
        if self.api.annotated {
            let doc = self.documented.then(|| self.doc().clone());
            let mut names = doc.iter().flat_map(FunctionDoc::param_names);
            let params = type_names.iter().map(|type_name| format!("{}: {type_name}", names.next().unwrap_or("_")));
            registration = registration
                .with_params_info(params.chain([result.to_owned()]))
                .with_comments(doc.iter().map(|doc| format!("/// {}", doc.description)));
        }
        if namespace.is_empty() {
            registration.set_into_module_raw(&mut self.api.global, types, function);
        } else {
            let module = self.api.namespaces.entry(namespace).or_default();
            registration.set_into_module_raw(module, types, with_position(function));
        }
        self
    }
}

impl FunctionDoc {
    /// The receiver, if any, and then the parameters.
    fn param_names(&self) -> impl Iterator<Item = &'static str> {
        let (head, rest) = self.signature.split_once('(').unwrap_or(("", ""));
        let params = rest.split(')').next().unwrap_or("").split(", ").map(|param| param.trim_end_matches('?'));
        head.split_once('.').map(|(receiver, _)| receiver).into_iter().chain(params).filter(|name| !name.is_empty())
    }
}

/// Rhai gives no position to the error of a call like `state::get(…)`.
fn with_position(function: RhaiFunc) -> RhaiFunc {
    let (RhaiFunc::Pure { func, .. } | RhaiFunc::Method { func, .. }) = function else { return function };
    let located = move |context: Option<NativeCallContext>, args: &mut [&mut Dynamic]| {
        let position = context.as_ref().map(NativeCallContext::call_position).unwrap_or_default();
        func(context, args).map_err(|mut error| {
            if error.position().is_none() {
                error.set_position(position);
            }
            error
        })
    };
    RhaiFunc::Pure { func: Arc::new(located), has_context: true, is_pure: true, is_volatile: true }
}

/// The options of a call. A misspelt one is an error: to skip a `labelSelector` would select everything.
struct Options(Map);

impl Options {
    fn new(fields: Map, known: &[&str]) -> Throws<Self> {
        match fields.keys().find(|key| !known.contains(&key.as_str())) {
            None => Ok(Self(fields)),
            Some(key) => Err(invalid(match closest(key, known.iter().copied()) {
                Some(right) => format!("there is no option `{key}`: did you mean `{right}`?"),
                None if known.is_empty() => format!("there is no option `{key}`: this call has none"),
                None => format!("there is no option `{key}`: this call has {}", known.join(", ")),
            })),
        }
    }

    fn get(&self, key: &str) -> Option<&Dynamic> {
        self.0.get(key)
    }

    /// `kind` names `T` for the error message.
    fn typed<T: Variant + Clone>(&self, key: &str, kind: &str) -> Throws<Option<T>> {
        let wrong = |value| invalid(format!("the option `{key}` must be {kind}, not {}", show::type_name(&value)));
        self.get(key).map(|value| value.clone().try_cast_result().map_err(wrong)).transpose()
    }

    /// Seconds, a duration or its text.
    fn duration(&self, key: &str) -> Throws<Option<Duration>> {
        let Some(value) = self.get(key) else { return Ok(None) };
        let signed = value.as_int().map(SignedDuration::from_secs).or_else(|_| time::to_duration(value.clone()))?;
        signed.try_into().map(Some).map_err(|_| invalid(format!("the option `{key}` can't be negative")))
    }
}

/// A map with fixed keys.
pub fn map_of<const N: usize>(fields: [(&str, Dynamic); N]) -> Map {
    fields.into_iter().map(|(key, value)| (key.into(), value)).collect()
}
