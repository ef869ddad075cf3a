//! The daemon's config file.

use std::path::{Path, PathBuf};

use super::permissions::{parse_url, parse_url_prefix};
use super::reader::{Field, Reader, Section};
use super::{brakes, keys, limits, notify, permissions, tenants, text_file, yaml};
use crate::chore::settings::{Adhoc, ClusterAccess, Credential, CredentialSource, Settings};
use crate::diagnostic::Diagnostic;

/// Reads the config. Of several problems, the error gives the first in full and the rest in its hint.
pub fn load_settings(path: &Path) -> Result<Settings, Diagnostic> {
    let file = path.display().to_string();
    let text = text_file::read(path, &file)?;
    parse(&file, &text, path.parent().unwrap_or(Path::new(""))).map_err(|mut problems| {
        let mut first = problems.remove(0);
        let hints: Vec<_> = first.hint.into_iter().chain(problems.iter().map(|more| format!("also {more}"))).collect();
        first.hint = (!hints.is_empty()).then(|| hints.join("; "));
        first
    })
}

pub fn settings_schema() -> serde_json::Value {
    keys::schema("kubechore config", keys::SETTINGS)
}

pub fn parse(file: &str, text: &str, folder: &Path) -> Result<Settings, Vec<Diagnostic>> {
    let root = yaml::tree::parse(file, text).map_err(|problem| vec![problem])?;
    let reader = Reader::new(file);
    let settings = reader.field(file, &root).section(keys::SETTINGS).map(|section| read(section, folder));
    reader.finish(settings.unwrap_or_default())
}

fn read(section: Section<'_>, folder: &Path) -> Settings {
    let named = |key| section.get(key).and_then(|field| field.entries()).unwrap_or_default().into_iter();
    let (keys, credentials): (Vec<_>, Vec<_>) =
        named("credentials").partition(|field| field.node.get("signingKeyFile").is_some());
    let mut settings = Settings {
        clusters: named("clusters").filter_map(|field| Some((name(field)?, cluster(field, folder)?))).collect(),
        signing_keys: Some(
            keys.into_iter().filter_map(|field| Some((name(field)?, signing_key(field, folder)?))).collect(),
        ),
        credentials: credentials
            .into_iter()
            .filter_map(|field| Some((name(field)?, credential(field, folder)?)))
            .collect(),
        egress: section.get("egress").map(|field| list(field, |item| item.parsed(parse_url_prefix))),
        ca_files: section.get("caFiles").map(|field| list(field, |item| path(item, folder))).unwrap_or_default(),
        max_limits: limits::read(section.get("maxLimits"), Settings::default().max_limits),
        max_budget: section.get("maxBudget").and_then(|field| brakes::budget(field, true)),
        journal: brakes::journal(section.get("journal"), Settings::default().journal),
        accounts: section.get("serviceAccounts").map(|field| list(field, |item| item.parsed(str::parse))),
        ..Settings::default()
    };
    settings.tenants = section.get("tenants").and_then(|field| tenants::read(field, &settings));
    settings.notify = section.get("notify").map(|field| notify::read(field, &settings)).unwrap_or_default();
    let adhoc = section.get("adhoc").filter(|field| !field.is_null()).and_then(|field| field.section(keys::ADHOC));
    settings.adhoc = adhoc.map(|adhoc| Adhoc {
        permissions: permissions::read(adhoc.get("permissions"), &settings),
        limits: limits::read_under(adhoc.get("limits"), &settings),
    });
    settings
}

/// A key whose items are all commented out is an empty list, so `egress` then allows nothing.
fn list<'a, T: PartialEq>(field: Field<'a>, read: impl Fn(Field<'a>) -> Option<T>) -> Vec<T> {
    if field.is_null() { Vec::new() } else { field.each(read) }
}

fn name(field: Field<'_>) -> Option<String> {
    if field.name.is_empty() { field.refuse("a name can't be empty") } else { Some(field.name.into()) }
}

fn path(field: Field<'_>, folder: &Path) -> Option<PathBuf> {
    field.filled_text().map(|path| folder.join(path))
}

fn cluster(field: Field<'_>, folder: &Path) -> Option<ClusterAccess> {
    let section = field.section(keys::CLUSTER_ACCESS)?;
    let context = Some(section.text("context")).filter(|context| !context.is_empty()).map(Into::into);
    Some(ClusterAccess { kubeconfig: path(section.need("kubeconfig")?, folder)?, context })
}

fn credential(field: Field<'_>, folder: &Path) -> Option<Credential> {
    let section = field.section(keys::CREDENTIAL)?;
    let scope = section.need("for").and_then(|field| field.parsed(parse_url_prefix));
    let kinds = ["bearerFile", "oauth2", "basic", "header", "urlFile"];
    let source = match kinds.into_iter().filter_map(|kind| section.get(kind)).collect::<Vec<_>>()[..] {
        [given] => match given.name {
            "bearerFile" => path(given, folder).map(CredentialSource::BearerFile),
            "oauth2" => oauth2_source(given.section(keys::OAUTH2)?, folder),
            "basic" => basic_source(given.section(keys::BASIC)?, folder),
            "header" => header_source(given.section(keys::HEADER)?, folder),
            _ => path(given, folder).map(CredentialSource::UrlFile),
        },
        _ => field.refuse(format!(
            "the credential `{}` needs either `bearerFile` or `oauth2`, or else one of `basic`, `header` and `urlFile`",
            field.name
        )),
    };
    Some(Credential { scope: scope?, source: source? })
}

fn signing_key(field: Field<'_>, folder: &Path) -> Option<PathBuf> {
    let file = field.section(keys::CREDENTIAL)?.get("signingKeyFile")?;
    if field.entries()?.len() > 1 {
        return field.refuse_with_hint(
            format!("the credential `{}` has a `signingKeyFile`, which is never sent anywhere", field.name),
            "remove its other keys",
        );
    }
    path(file, folder)
}

fn basic_source(section: Section<'_>, folder: &Path) -> Option<CredentialSource> {
    let username = section.need("username").and_then(|field| match field.filled_text()? {
        name if name.contains(':') => {
            field.refuse("`username` can't have a colon: the password goes in `passwordFile`")
        }
        name => Some(name),
    });
    let password_file = section.need("passwordFile").and_then(|field| path(field, folder));
    Some(CredentialSource::Basic { username: username?.into(), password_file: password_file? })
}

fn header_source(section: Section<'_>, folder: &Path) -> Option<CredentialSource> {
    // What stands here may be the whole header, so it isn't quoted.
    let parse = |text: &str| text.parse().map_err(|_| "`name` must be a header's name alone, such as X-Api-Key".into());
    let name = section.need("name").and_then(|field| field.parsed(parse));
    let value_file = section.need("valueFile").and_then(|field| path(field, folder));
    Some(CredentialSource::Header { name: name?, value_file: value_file? })
}

fn oauth2_source(section: Section<'_>, folder: &Path) -> Option<CredentialSource> {
    let token_url = section.need("tokenUrl").and_then(|field| field.parsed(parse_url));
    let client_id = section.need("clientId").and_then(|field| field.filled_text());
    let secret_file = section.need("clientSecretFile").and_then(|field| path(field, folder));
    let scopes = section.get("scopes").map(|field| list(field, |item| item.filled_text().map(String::from)));
    Some(CredentialSource::OAuth2 {
        token_url: token_url?,
        client_id: client_id?.into(),
        client_secret_file: secret_file?,
        scopes: scopes.unwrap_or_default(),
    })
}

#[cfg(test)]
mod tests;
