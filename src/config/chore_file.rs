//! A chore's YAML file.

use serde_json::{Map, Value};

use super::reader::{Field, Reader, Section, shorten};
use super::{brakes, keys, limits, permissions, tenants, yaml};
use crate::chore::settings::Settings;
use crate::chore::{Account, ChoreName, ChoreSpec};
use crate::diagnostic::Diagnostic;

mod params;
mod triggers;

pub use params::param_override;

pub const NAME_RULE: &str = "use up to 63 lower-case letters, digits and inner dashes";

/// Reads the chore `name` from `text`, with `overrides` in place of those params' defaults.
pub fn parse(
    name: &str,
    file: &str,
    text: &str,
    overrides: &Map<String, Value>,
    settings: &Settings,
) -> Result<ChoreSpec, Vec<Diagnostic>> {
    let name = check_name(name, file, settings).map_err(|problem| vec![problem])?;
    let root = yaml::tree::parse(file, text).map_err(|problem| vec![problem])?;
    let reader = Reader::new(file);
    let params = params::read(&reader, &root, overrides);
    let root = params::substitute(&reader, root, &params);
    if settings.tenant.is_some() {
        tenants::check_size(file, &root).map_err(|problem| vec![problem])?;
    }
    let spec = ChoreSpec { params, ..ChoreSpec::named(&name) };
    let spec = match reader.field(file, &root).section(keys::CHORE) {
        Some(section) => read(section, spec, settings),
        None => spec,
    };
    reader.finish(spec)
}

/// The params that a chore file declares, even if the chore doesn't load with them.
pub fn default_params(file: &str, text: &str) -> Result<Map<String, Value>, Diagnostic> {
    Ok(params::read(&Reader::new(file), &yaml::tree::parse(file, text)?, &Map::new()))
}

/// The whole name of the chore whose file is called `name`.
pub fn check_name(name: &str, file: &str, settings: &Settings) -> Result<ChoreName, Diagnostic> {
    let within = |local: ChoreName| match settings.tenant_namespace() {
        Some(tenant) => format!("{tenant}.{local}").parse().map_err(|_| NAME_RULE),
        None => Ok(local),
    };
    parse_name(name).and_then(within).map_err(|rule| {
        let problem = Diagnostic::error(file, format!("`{}` can't be the name of a chore", shorten(name)));
        problem.with_hint(format!("rename the file: {rule}"))
    })
}

/// The error is the rule that the name breaks.
fn parse_name(name: &str) -> Result<ChoreName, &'static str> {
    match name.parse::<ChoreName>() {
        Ok(name) if name.is_adhoc() => Err("ad-hoc scripts run under this name"),
        Ok(name) if name.tenant().is_none() => Ok(name),
        _ => Err(NAME_RULE),
    }
}

pub fn schema() -> Value {
    keys::schema("kubechore chore", keys::CHORE)
}

fn read(section: Section<'_>, defaults: ChoreSpec, settings: &Settings) -> ChoreSpec {
    let spec = ChoreSpec {
        description: section.text("description").trim().into(),
        script: section.get("script").and_then(script_name).unwrap_or(defaults.script),
        suspend: section.flag("suspend").unwrap_or(defaults.suspend),
        dry_run: section.flag("dryRun").unwrap_or(defaults.dry_run),
        state_name: section.get("stateName").and_then(state_name).unwrap_or(defaults.state_name),
        triggers: triggers::read(section.get("triggers"), settings),
        permissions: permissions::read(section.get("permissions"), settings),
        limits: limits::read_under(section.get("limits"), settings),
        budgets: brakes::budgets(section.get("budget"), settings),
        approval: section.get("approval").and_then(brakes::approval),
        undo: section.get("undo").and_then(brakes::undo).unwrap_or(defaults.undo),
        rehearse: section.flag("rehearse"),
        strict: section.flag("strict").unwrap_or(false),
        account: section.get("serviceAccount").and_then(|field| account(field, settings)),
        is_isolated: section.get("isolation").is_some_and(|field| field.word(keys::ISOLATIONS) == Some("process")),
        ..defaults
    };
    let mut spec = settings.tenant.iter().fold(spec, |spec, tenant| tenants::confine(section, spec, tenant));
    // Checks and tests also work on a laptop that can't isolate.
    spec.is_isolated &= cfg!(target_os = "linux") || !settings.stand_in;
    spec
}

fn account(field: Field<'_>, settings: &Settings) -> Option<Account> {
    match field.parsed(str::parse)? {
        account if settings.accounts.as_ref().is_none_or(|allowed| allowed.contains(&account)) => Some(account),
        account => field.refuse_with_hint(
            format!("the daemon's config doesn't let a chore act as {account}"),
            "add it to `serviceAccounts` there",
        ),
    }
}

fn script_name(field: Field<'_>) -> Option<String> {
    let name = field.filled_text()?;
    if name.ends_with(".rhai") && !name.starts_with('.') && !name.contains(['/', '\\', '\n']) {
        return Some(name.into());
    }
    field.refuse_with_hint(
        format!("`{}` is not the file name of a script", shorten(name)),
        "name a file in the scripts folder, such as stamp.rhai, with no path",
    )
}

fn state_name(field: Field<'_>) -> Option<String> {
    let name = field.filled_text()?;
    match parse_name(name) {
        Err(rule) => field.refuse_with_hint(format!("`{}` can't be the name of a store", shorten(name)), rule),
        Ok(_) => Some(name.into()),
    }
}

#[cfg(test)]
mod tests;
