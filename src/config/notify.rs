//! The config's `notify` list.

use super::keys;
use super::permissions::parse_url;
use super::reader::{Field, Section, shorten};
use super::yaml::suggest;
use crate::chore::permission::url_is_under;
use crate::chore::settings::{NotifyTarget, Settings};

/// `settings` already has the credentials.
pub fn read(field: Field<'_>, settings: &Settings) -> Vec<NotifyTarget> {
    let sections = field.sections("webhook", &[keys::NOTIFY]);
    sections.into_iter().filter_map(|section| target(section, settings)).collect()
}

fn target(section: Section<'_>, settings: &Settings) -> Option<NotifyTarget> {
    let url = section.need("url")?.parsed(parse_url)?;
    let credential = section.get("credential").and_then(|field| {
        let name = field.filled_text()?;
        match settings.credentials.get(name) {
            Some(credential) if url_is_under(&url, &credential.scope) => Some(name.to_owned()),
            Some(credential) => field.refuse_with_hint(
                format!("the credential `{name}` is `for` {}, and this `url` is not under that", credential.scope),
                "make the two agree",
            ),
            None => field.refuse_with_hint(
                format!("there is no credential `{}`", shorten(name)),
                suggest(name, settings.credentials.keys().map(String::as_str)),
            ),
        }
    });
    let events = section.get("events").map(|field| field.each(|item| item.word(keys::NOTIFY_EVENTS)));
    Some(NotifyTarget { url, credential, events: events.unwrap_or_else(|| keys::NOTIFY_EVENTS.into()) })
}
