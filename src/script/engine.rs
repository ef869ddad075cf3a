//! The one engine that all runs share. What belongs to a run is found through its thread.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, LazyLock};

use rhai::{Dynamic, Engine, EvalAltResult, FuncInfo, GlobalRuntimeState, Module, ModuleResolver, Position, Scope};

use super::api::{self, Api, FunctionDoc};
use super::error::Throws;
use super::{limits, run, variables};

struct Shared {
    engine: Engine,
    docs: Vec<FunctionDoc>,
    /// For each function, such as `len` or `state::get`, one bit for each number of arguments it takes.
    arities: BTreeMap<String, u32>,
    yielding: BTreeSet<(&'static str, usize)>,
}

static SHARED: LazyLock<Shared> = LazyLock::new(|| {
    run::quiet_panics_in_runs();
    let mut api = Api::new(false);
    let yielding = std::mem::take(&mut api.yielding);
    let (mut engine, docs) = with_api(api);
    // Rhai's own limit could be caught, so `limits` bounds the depth instead.
    engine.set_max_call_levels(usize::MAX).set_module_resolver(Imports);
    engine.on_progress(|_| (!limits::allow_operation()).then_some(Dynamic::UNIT));
    engine.on_print(api::report::print).on_debug(|text, _, _| api::report::print(text));
    #[expect(deprecated, reason = "Rhai marks its volatile hooks this way")]
    engine.on_var(|name, _, context| variables::resolve(name, context));

    let mut arities = BTreeMap::new();
    let describe = |FuncInfo { metadata, namespace, .. }: FuncInfo| {
        let separator = if namespace.is_empty() { "" } else { "::" };
        Some((format!("{namespace}{separator}{}", metadata.name), metadata.num_params))
    };
    for (name, arity) in engine.collect_fn_metadata(None, describe, true) {
        *arities.entry(name).or_default() |= 1 << arity;
    }
    Shared { engine, docs, arities, yielding }
});

fn with_api(api: Api) -> (Engine, Vec<FunctionDoc>) {
    let mut engine = Engine::new_raw();
    engine.register_global_module(api.global.into());
    for (name, module) in api.namespaces {
        engine.register_static_module(name, module.into());
    }
    (engine, api.docs)
}

pub fn shared() -> &'static Engine {
    &SHARED.engine
}

pub fn arities() -> &'static BTreeMap<String, u32> {
    &SHARED.arities
}

/// Whether a script's own function may have the name of this built-in one.
pub fn yields(name: &str, arity: usize) -> bool {
    SHARED.yielding.contains(&(name, arity))
}

/// Every function that kubechore adds to Rhai, in the order of the reference page.
pub fn reference() -> &'static [FunctionDoc] {
    &SHARED.docs
}

/// The names and contents of the `.d.rhai` files that editors read.
pub fn definitions() -> Vec<(String, String)> {
    let (engine, _) = with_api(Api::new(true));
    let mut scope = Scope::new();
    scope.push_constant("event", rhai::Map::new()).push_constant("params", rhai::Map::new());
    engine.definitions_with_scope(&scope).include_standard_packages(true).iter_files().collect()
}

/// Resolves `import` within the running program, and never on disk.
struct Imports;

impl ModuleResolver for Imports {
    fn resolve(&self, engine: &Engine, _: Option<&str>, path: &str, position: Position) -> Throws<Arc<Module>> {
        self.resolve_raw(engine, &mut engine.new_global_runtime_state(), &mut Scope::new(), path, position)
    }

    /// A library's top level runs once in each run that imports it.
    fn resolve_raw(
        &self,
        engine: &Engine,
        global: &mut GlobalRuntimeState,
        _: &mut Scope,
        path: &str,
        position: Position,
    ) -> Throws<Arc<Module>> {
        let run = run::current();
        let unit =
            run.program.library(path).ok_or_else(|| EvalAltResult::ErrorModuleNotFound(path.into(), position))?;
        if let Some(module) = run.libraries.borrow().get(&unit.name) {
            return Ok(module.clone());
        }
        // Rhai records constants for `global::NAME` only at level 0, and an import may stand in a block.
        let scope_level = std::mem::take(&mut global.scope_level);
        let module = Module::eval_ast_as_new_raw(engine, &mut Scope::new(), global, &unit.ast);
        global.scope_level = scope_level;
        let module = Arc::new(module.map_err(|error| EvalAltResult::ErrorInModule(path.into(), error, position))?);
        run.libraries.borrow_mut().insert(unit.name.clone(), module.clone());
        Ok(module)
    }
}
