//! All chores at one moment, each with its last good version.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::Map;

use super::chore::{self, Chore};
use super::edits::Edit;
use super::sources::{Sources, chore_name};
use crate::chore::settings::Settings;
use crate::chore::{ChoreName, ChoreSpec};
use crate::config::chore_file;
use crate::diagnostic::Diagnostic;

/// Each is a log line and an Event, and is compared at each reload.
const MAX_TENANT_PROBLEMS: usize = 20;
/// Each chore holds copies of its files, those that it shares included.
const MAX_TENANT_CHORE_BYTES: usize = 128 << 10;

#[derive(Clone, Default)]
pub struct Snapshot {
    pub entries: BTreeMap<ChoreName, Entry>,
    pub scripts: BTreeMap<String, String>,
    /// Problems of no one chore.
    pub problems: Vec<Diagnostic>,
    /// A source could not be read, so a chore that is missing may not have been removed.
    pub incomplete: bool,
    /// By namespace. `None` until they are known.
    pub tenants: Option<BTreeMap<String, Tenant>>,
}

#[derive(Clone)]
pub struct Tenant {
    /// Problems of no one of its chores.
    pub problems: Vec<Diagnostic>,
    /// Its ConfigMaps have not all been read yet.
    pub is_loading: bool,
}

impl Snapshot {
    /// Whether the chore may be missing only because its tenant has yet to be loaded.
    pub fn is_awaiting(&self, chore: &ChoreName) -> bool {
        let is_loading = |name| self.tenants.as_ref().is_none_or(|all| all.get(name).is_some_and(|it| it.is_loading));
        chore.tenant().is_some_and(is_loading) && !self.entries.contains_key(chore)
    }
}

#[derive(Clone, Default)]
pub struct Entry {
    /// The last good version. It is the same `Arc` for as long as the chore is unchanged.
    pub chore: Option<Arc<Chore>>,
    /// Why the files as they are now don't load.
    pub errors: Vec<Diagnostic>,
    /// Since when it has had any, as far as this process knows.
    pub errors_since: Option<Timestamp>,
    pub warnings: Vec<Diagnostic>,
    /// The chore's files as they are now.
    pub files: BTreeMap<String, String>,
    /// Its script doesn't load, but its chore file asks for `suspend` or `dryRun`.
    pub braked: bool,
    /// A version that loads, and has not passed its rehearsal. While that is under way there are no `errors`.
    pub edit: Option<Arc<Edit>>,
}

impl Entry {
    /// Why the version that runs is not the one in the chore's files.
    pub fn why_outdated(&self) -> Option<String> {
        self.chore.as_ref()?;
        match (&self.edit, self.errors.first()) {
            (Some(_), None) => Some("the latest edit is being rehearsed".into()),
            (Some(_), Some(why)) => Some(format!("the latest failed its rehearsal: {why}")),
            (None, Some(error)) => Some(format!("the latest fails to load: {error}")),
            (None, None) => None,
        }
    }

    pub fn is_being_rehearsed(&self) -> bool {
        self.edit.is_some() && self.errors.is_empty()
    }

    pub(super) fn loaded(chore: Arc<Chore>) -> Self {
        let (warnings, files) = (chore.warnings(), chore.files.clone());
        Self { chore: Some(chore), warnings, files, ..Self::default() }
    }
}

/// Compiles the chores that changed since `previous`, which must have been built with the same settings.
pub fn build(sources: &Sources, settings: &Settings, previous: Option<&Snapshot>) -> Snapshot {
    let scripts = sources.scripts();
    let mut problems = sources.problems.clone();
    problems.extend(sources.unreadable.values().filter(|problem| chore_name(&problem.file).is_none()).cloned());
    let mut names = BTreeSet::new();
    for (file, name) in sources.names().filter_map(|file| Some((file, chore_name(file)?))) {
        match chore_file::check_name(name, file, settings) {
            Ok(name) if names.contains(&name) => {
                let name = name.local();
                let message = format!("the chore `{name}` is defined twice, and {name}.yaml wins");
                problems.push(Diagnostic::warning(format!("{name}.yml"), message).with_hint("remove one of the files"));
            }
            Ok(name) => _ = names.insert(name),
            Err(problem) => problems.push(problem),
        }
    }
    if let Some(tenant) = &settings.tenant {
        if problems.len() > MAX_TENANT_PROBLEMS {
            let more = problems.drain(MAX_TENANT_PROBLEMS..).len();
            problems.push(Diagnostic::warning("ConfigMaps", format!("there are {more} more problems")));
        }
        problems.extend(keep_at_most(&mut names, tenant.max_chores, previous));
    }
    let entry = |name: &ChoreName| {
        let previous = previous.and_then(|snapshot| snapshot.entries.get(name));
        (name.clone(), build_entry(name.local(), sources, &scripts, settings, previous))
    };
    let (entries, incomplete) = (names.iter().map(entry).collect(), sources.incomplete);
    Snapshot { entries, scripts, problems, incomplete, tenants: Some(BTreeMap::new()) }
}

/// Those that run already come first, so that a new file stops none of them.
fn keep_at_most(names: &mut BTreeSet<ChoreName>, most: usize, previous: Option<&Snapshot>) -> Option<Diagnostic> {
    let mut ordered = Vec::from_iter(std::mem::take(names));
    ordered.sort_by_key(|name| !previous.is_some_and(|snapshot| snapshot.entries.contains_key(name)));
    let surplus = ordered.split_off(most.min(ordered.len()));
    names.extend(ordered);
    let mut shown: Vec<&str> = surplus.iter().take(10).map(ChoreName::local).collect();
    shown.extend((surplus.len() > shown.len()).then_some("…"));
    let message =
        format!("a tenant can have {most} chores, so {} more are not loaded: {}", surplus.len(), shown.join(", "));
    Some(
        Diagnostic::error(surplus.first()?.file(), message)
            .with_hint("remove some, or ask for a larger `tenants.maxChores`"),
    )
}

fn build_entry(
    name: &str,
    sources: &Sources,
    scripts: &BTreeMap<String, String>,
    settings: &Settings,
    previous: Option<&Entry>,
) -> Entry {
    let last_good = previous.and_then(|entry| entry.chore.clone());
    let file = sources.chore_file(name);
    let unchanged = previous.is_some_and(|entry| {
        entry.errors.is_empty()
            && entry.edit.is_none()
            && file.as_ref().is_some_and(|file| entry.files.contains_key(file))
            && entry.files.iter().all(|(file, text)| sources.get(file) == Some(text))
    });
    if let Some(chore) = last_good.clone().filter(|_| unchanged) {
        return Entry::loaded(chore);
    }
    let spec = chore::read_spec(sources, name, &Map::new(), settings);
    let compiled = spec.clone().and_then(|spec| chore::compile(sources, scripts, spec));
    let is_too_large = |files: &BTreeMap<String, String>| {
        settings.tenant.is_some() && files.values().map(String::len).sum::<usize>() > MAX_TENANT_CHORE_BYTES
    };
    let compiled =
        compiled.and_then(|chore| if is_too_large(&chore.files) { Err(too_large(&chore.spec)) } else { Ok(chore) });
    let problems = match compiled.and_then(|chore| refuse_emptied(chore, last_good.as_deref())) {
        Ok(chore) => {
            return Entry::loaded(
                last_good.filter(|last| last.version == chore.version).unwrap_or_else(|| Arc::new(chore)),
            );
        }
        Err(problems) => problems,
    };
    let script = spec.as_ref().map_or_else(|_| format!("{name}.rhai"), |spec| spec.script.clone());
    let known = last_good.iter().flat_map(|chore| chore.files.keys().cloned());
    let blamed = problems.iter().map(|problem| problem.file.clone());
    let files = sources.pick(file.into_iter().chain([script]).chain(known).chain(blamed));
    let files = if is_too_large(&files) { BTreeMap::new() } else { files };
    let (errors, warnings) = problems.into_iter().partition(Diagnostic::is_error);
    let braked = spec.as_ref().is_ok_and(|spec| spec.suspend || spec.dry_run);
    let chore = last_good.map(|last| spec.ok().and_then(|wanted| with_brakes(&last, &wanted)).unwrap_or(last));
    Entry { chore, errors, warnings, files, braked, ..Entry::default() }
}

fn too_large(spec: &ChoreSpec) -> Vec<Diagnostic> {
    let message = format!("a tenant's chore can have {} KiB of files, with its imports", MAX_TENANT_CHORE_BYTES >> 10);
    vec![Diagnostic::error(&spec.script, message).with_hint("import only what it uses")]
}

/// A failed save leaves an empty file, which would load, and then admit every request or release every finalizer.
fn refuse_emptied(chore: Chore, last_good: Option<&Chore>) -> Result<Chore, Vec<Diagnostic>> {
    let had_text = |file: &str| last_good.and_then(|last| last.files.get(file)).is_some_and(|text| !text.is_empty());
    let Some((file, _)) = chore.files.iter().find(|(file, text)| text.is_empty() && had_text(file)) else {
        return Ok(chore);
    };
    Err(vec![Diagnostic::error(file, "the file has become empty").with_hint("if you mean that, put a comment in it")])
}

/// Whoever turns on `suspend` or `dryRun` means to stop a chore, and a broken script must not stand in the way.
pub(super) fn with_brakes(last_good: &Chore, wanted: &ChoreSpec) -> Option<Arc<Chore>> {
    let old = &last_good.spec;
    let spec =
        ChoreSpec { suspend: old.suspend || wanted.suspend, dry_run: old.dry_run || wanted.dry_run, ..old.clone() };
    if spec == *old {
        return None;
    }
    Chore::compile(spec, &last_good.files, last_good.files.clone()).ok().map(Arc::new)
}
