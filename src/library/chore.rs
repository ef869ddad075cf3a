//! One version of one chore, compiled and ready to run.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Map, Value};

use super::sources::{Sources, chore_name};
use crate::chore::settings::Settings;
use crate::chore::{ChoreSpec, Reach, TriggerKind};
use crate::config::chore_file;
use crate::config::yaml::suggest;
use crate::diagnostic::Diagnostic;
use crate::encoding::sha256_hex;
use crate::isolation::Code;

pub struct Chore {
    pub spec: ChoreSpec,
    /// A hash of what it is made of, so every replica gives the same chore the same version.
    pub version: String,
    /// A hash of what decides how a run goes: the scripts, params, permissions, limits, account and `strict`. A comment in the
    /// chore file is no part of it.
    pub behaviour: String,
    pub code: Code,
    /// The chore file, the script and its imports.
    pub files: BTreeMap<String, String>,
    pub reach: Arc<Reach>,
}

impl Chore {
    /// A chore with no file, whose script is `source`. It may import from `libraries`.
    pub fn inline(
        spec: ChoreSpec,
        source: &str,
        libraries: &BTreeMap<String, String>,
    ) -> Result<Self, Vec<Diagnostic>> {
        let mut scripts = libraries.clone();
        scripts.insert(spec.script.clone(), source.trim_start_matches('\u{feff}').into());
        Self::compile(spec, &scripts, BTreeMap::new())
    }

    /// `files` starts with the chore file, and gains the scripts that are used.
    pub(super) fn compile(
        spec: ChoreSpec,
        scripts: &BTreeMap<String, String>,
        mut files: BTreeMap<String, String>,
    ) -> Result<Self, Vec<Diagnostic>> {
        let code = Code::compile(&spec, scripts)?;
        let used: BTreeMap<String, String> =
            code.files().into_iter().filter_map(|file| scripts.get(&file).cloned().map(|text| (file, text))).collect();
        let behaviour =
            serde_json::json!([used, spec.params, spec.permissions, format!("{:?}", spec.limits), spec.strict]);
        let account = spec.account.as_ref().map(ToString::to_string).unwrap_or_default();
        let behaviour = sha256_hex(format!("{behaviour}{account}").as_bytes());
        files.extend(used);
        let identity = serde_json::json!([files, spec.params, spec.suspend, spec.dry_run]).to_string();
        let version = sha256_hex(identity.as_bytes())[..12].into();
        Ok(Self { version, behaviour, reach: spec.reach().into(), spec, code, files })
    }

    /// What is likely a mistake, in its scripts or its triggers.
    pub(super) fn warnings(&self) -> Vec<Diagnostic> {
        let file = self.files.keys().find(|file| chore_name(file).is_some()).unwrap_or(&self.spec.script);
        let never_called = self.spec.triggers.iter().filter_map(|trigger| {
            let TriggerKind::Admission(admission) = &trigger.kind else { return None };
            let (why, hint) = admission.why_never_called()?;
            let message = format!("the trigger `{}` is never called, since {why}", trigger.name);
            Some(Diagnostic::warning(file, message).with_hint(hint))
        });
        self.code.warnings().iter().cloned().chain(never_called).collect()
    }
}

/// Loads one chore, with `overrides` in place of those params' defaults.
pub fn load(
    sources: &Sources,
    name: &str,
    overrides: &Map<String, Value>,
    settings: &Settings,
) -> Result<Chore, Vec<Diagnostic>> {
    compile(sources, &sources.scripts(), read_spec(sources, name, overrides, settings)?)
}

/// Reads each `KEY=VALUE` as the type of that param's default.
pub fn overrides(sources: &Sources, name: &str, assignments: &[String]) -> Result<Map<String, Value>, String> {
    // If the file can't be read, `load` will say why.
    let Ok(defaults) = source(sources, name).and_then(|(file, text)| chore_file::default_params(&file, text)) else {
        return Ok(Map::new());
    };
    assignments.iter().map(|assignment| chore_file::param_override(&defaults, assignment)).collect()
}

/// Reads a chore file without compiling its script.
pub fn read_spec(
    sources: &Sources,
    name: &str,
    overrides: &Map<String, Value>,
    settings: &Settings,
) -> Result<ChoreSpec, Vec<Diagnostic>> {
    let (file, text) = source(sources, name).map_err(|problem| vec![problem])?;
    chore_file::parse(name, &file, text, overrides, settings)
}

pub(super) fn compile(
    sources: &Sources,
    scripts: &BTreeMap<String, String>,
    spec: ChoreSpec,
) -> Result<Chore, Vec<Diagnostic>> {
    if let Some(problem) = sources.unreadable.get(&spec.script) {
        return Err(vec![problem.clone()]);
    }
    let files = sources.pick(sources.chore_file(spec.name.local()));
    Chore::compile(spec, scripts, files)
}

fn source<'a>(sources: &'a Sources, name: &str) -> Result<(String, &'a str), Diagnostic> {
    let file = sources.chore_file(name).unwrap_or_else(|| format!("{name}.yaml"));
    if let Some(text) = sources.get(&file) {
        return Ok((file, text));
    }
    let unlisted = sources.problems.iter().find(|problem| sources.incomplete && problem.is_error());
    Err(sources.unreadable.get(&file).or(unlisted).cloned().unwrap_or_else(|| {
        Diagnostic::error(file, format!("there is no chore `{name}`"))
            .with_hint(suggest(name, sources.names().filter_map(chore_name)))
    }))
}
