//! The `triggers` section.

use std::collections::BTreeSet;
use std::time::Duration;

use super::NAME_RULE;
use crate::chore::cron::Schedule;
use crate::chore::settings::Settings;
use crate::chore::{AdmissionTrigger, CronTrigger, FailurePolicy, HookTrigger, Signature, Trigger, TriggerKind, cron};
use crate::config::keys;
use crate::config::reader::{Field, Section, shorten};
use crate::config::yaml::suggest;
use crate::config::yaml::tree::Content;
use crate::kubernetes::resource::{ResourceName, builtin, is_dns_label};
use crate::kubernetes::selector::Selector;

mod watch;

const MAX_TRIGGERS: usize = 256;
const MAX_RETRIES: u64 = 100;

pub fn read(field: Option<Field<'_>>, settings: &Settings) -> Vec<Trigger> {
    let sections = field.map(|field| field.sections("trigger", keys::TRIGGERS)).unwrap_or_default();
    // Given names come first, so that a default never takes one of them.
    let mut taken = BTreeSet::new();
    let given: Vec<_> = sections.iter().map(|section| given_name(*section, &mut taken)).collect();
    let mut triggers = Vec::new();
    for (section, given) in sections.into_iter().zip(given) {
        for (suffix, kind) in kinds(section, settings).unwrap_or_default() {
            if triggers.len() == MAX_TRIGGERS {
                return too_many(section).unwrap_or_default();
            }
            watch::refuse_second_finalizer(section, &kind, &triggers);
            let name = match given {
                Some(name) if suffix.is_empty() => name.to_owned(),
                _ => free_name(&format!("{}{suffix}", given.unwrap_or(section.kind())), &mut taken),
            };
            triggers.push(Trigger { name, kind });
        }
    }
    triggers
}

fn too_many<T>(section: Section<'_>) -> Option<T> {
    section.field.refuse(format!("a chore can have at most {MAX_TRIGGERS} triggers"))
}

fn given_name<'a>(section: Section<'a>, taken: &mut BTreeSet<String>) -> Option<&'a str> {
    let field = section.get("name")?;
    let name = field.filled_text()?;
    if !is_dns_label(name) {
        return field.refuse_with_hint(format!("`{}` can't be the name of a trigger", shorten(name)), NAME_RULE);
    }
    if taken.insert(name.into()) { Some(name) } else { field.refuse(format!("two triggers are called `{name}`")) }
}

fn free_name(base: &str, taken: &mut BTreeSet<String>) -> String {
    let (mut name, mut number) = (base.to_owned(), 1);
    while !taken.insert(name.clone()) {
        number += 1;
        name = format!("{base}-{number}");
    }
    name
}

/// The triggers that one entry stands for, each with what sets its name apart from the others'.
fn kinds(section: Section<'_>, settings: &Settings) -> Option<Vec<(String, TriggerKind)>> {
    let main = section.need(section.kind())?;
    let kind = match section.kind() {
        "watch" => return watch::read(section, main, settings),
        "cron" => TriggerKind::Cron(cron(section, main)?),
        "startup" => Some(TriggerKind::Startup { retries: retries(section) }).filter(|_| main.flag() == Some(true))?,
        other if settings.tenant.is_some() => {
            let hint = "use `cron`, `startup` or `watch`";
            return main.refuse_with_hint(format!("a tenant's chore can't have a `{other}` trigger"), hint);
        }
        "convert" => TriggerKind::Convert(main.parsed(convertible)?),
        "hook" if main.node.as_text().is_some() => {
            return main.refuse_with_hint("`hook` must be a map", "write it as {signature: github, credential: NAME}");
        }
        "hook" => TriggerKind::Hook(hook(main.section(keys::SENDER)?, settings)?),
        _ => TriggerKind::Admission(admission(section, main)?),
    };
    Some(vec![(String::new(), kind)])
}

fn retries(section: Section<'_>) -> u32 {
    let retries = section.get("retries").and_then(|field| match field.count()? {
        count @ 0..=MAX_RETRIES => Some(count as u32),
        _ => field.refuse(format!("`retries` can be at most {MAX_RETRIES}")),
    });
    retries.unwrap_or(0)
}

fn cron(section: Section<'_>, expression: Field<'_>) -> Option<CronTrigger> {
    let zone = section.get("timeZone").filter(|field| field.text().is_some_and(|zone| !zone.is_empty()));
    let zone = zone.and_then(|field| field.parsed(|zone| cron::time_zone(zone).map(|_| zone.to_owned())));
    let catch_up_within = section.get("catchUpWithin").and_then(|field| field.duration());
    Some(CronTrigger {
        catch_up_within: catch_up_within.unwrap_or(Duration::from_secs(3600)),
        retries: retries(section),
        schedule: expression.parsed(|text| Schedule::parse(text, zone.as_deref().unwrap_or("UTC")))?,
    })
}

fn label_selector(section: Section<'_>, key: &'static str) -> String {
    selector(section, key, |text| text.parse::<Selector>().err())
}

fn selector(section: Section<'_>, key: &'static str, problem: fn(&str) -> Option<String>) -> String {
    let selector = section.get(key).and_then(|field| {
        if matches!(field.node.content, Content::Map(_)) {
            return field
                .refuse_with_hint(format!("`{key}` must be text"), "write it as for kubectl: app=web,tier!=db");
        }
        let text = field.text()?.trim();
        problem(text).map_or(Some(text), |message| field.refuse(message))
    });
    selector.unwrap_or_default().into()
}

fn admission(section: Section<'_>, resource: Field<'_>) -> Option<AdmissionTrigger> {
    let operations = section.get("operations").and_then(|field| match field.items()[..] {
        [] => field.refuse("`operations` is an empty list: name CREATE, UPDATE, DELETE or CONNECT"),
        _ => Some(field.each(|item| item.word(keys::OPERATIONS).map(String::from))),
    });
    let policy = section.get("failurePolicy").and_then(|field| field.word(&["Fail", "Ignore"]));
    let timeout = section.get("timeout").and_then(|field| match field.duration()? {
        timeout if timeout.subsec_nanos() == 0 && (1..=30).contains(&timeout.as_secs()) => Some(timeout),
        _ => field.refuse("the API server takes a `timeout` of whole seconds from 1s to 30s"),
    });
    let resource = resource.parsed(reviewable);
    let usual: &[&str] = match resource.as_ref().and_then(ResourceName::connect_options_kind) {
        Some(_) => &["CONNECT"],
        None => &["CREATE", "UPDATE"],
    };
    Some(AdmissionTrigger {
        mutating: section.kind() == "mutate",
        operations: operations.unwrap_or_else(|| usual.iter().map(ToString::to_string).collect()),
        failure_policy: if policy == Some("Ignore") { FailurePolicy::Ignore } else { FailurePolicy::Fail },
        timeout: timeout.unwrap_or(Duration::from_secs(5)),
        namespace_selector: label_selector(section, "namespaceSelector"),
        object_selector: label_selector(section, "objectSelector"),
        include_system: section.flag("includeSystem").unwrap_or(false),
        resource: resource?,
    })
}

/// A script would see every caller's token in these, and a failure would lock everyone out.
fn reviewable(text: &str) -> Result<ResourceName, String> {
    let resource: ResourceName = text.parse()?;
    if matches!(resource.group.as_str(), "authentication.k8s.io" | "authorization.k8s.io") {
        return Err("reviews of tokens and rights can't be intercepted: remove this trigger".into());
    }
    Ok(resource)
}

fn convertible(text: &str) -> Result<ResourceName, String> {
    let resource: ResourceName = text.parse()?;
    let whole = ResourceName::new(&resource.plural, &resource.group);
    match builtin::find(&resource) {
        Some(_) => Err(format!("`{whole}` is built in, and only a custom resource can be converted")),
        None if resource != whole => Err(format!("one script converts between all versions: write `{whole}`")),
        None => Ok(resource),
    }
}

fn hook(section: Section<'_>, settings: &Settings) -> Option<HookTrigger> {
    let word = section.need("signature").and_then(|field| field.word(keys::SIGNATURES));
    let signature = Signature::ALL.into_iter().find(|signature| Some(signature.as_str()) == word);
    let header = section.get("header").and_then(|field| match signature? {
        Signature::Github | Signature::Slack => field.refuse("this sender has a header of its own: remove `header`"),
        _ => field
            .parsed(|text| text.parse().map_err(|_| "`header` must be a header's name alone, such as X-Token".into())),
    });
    let field = section.need("credential")?;
    let credential = field.filled_text()?;
    // With no config at all, as for a new chore, it loads and refuses every call.
    if let Some(keys) = settings.signing_keys.as_ref().filter(|keys| !keys.contains_key(credential)) {
        return field.refuse_with_hint(
            format!("the daemon's config has no credential `{}` with a `signingKeyFile`", shorten(credential)),
            suggest(credential, keys.keys().map(String::as_str)),
        );
    }
    Some(HookTrigger { signature: signature?, credential: credential.into(), header })
}
