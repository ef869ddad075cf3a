//! The `triggers` section.

use std::collections::BTreeSet;
use std::time::Duration;

use super::NAME_RULE;
use crate::chore::cron::Schedule;
use crate::chore::settings::Settings;
use crate::chore::{
    AdmissionTrigger, CronTrigger, EventType, FailurePolicy, Trigger, TriggerKind, WatchScope, WatchTrigger, cron,
};
use crate::config::reader::{Field, Section, shorten};
use crate::config::yaml::tree::Content;
use crate::config::{keys, permissions};
use crate::kubernetes::resource::{ResourceName, is_dns_label};
use crate::kubernetes::selector::Selector;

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
            refuse_second_finalizer(section, &kind, &triggers);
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
        "watch" => return watches(section, main, settings),
        "cron" => TriggerKind::Cron(cron(section, main)?),
        "startup" => Some(TriggerKind::Startup { retries: retries(section) }).filter(|_| main.flag() == Some(true))?,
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

fn watches(section: Section<'_>, main: Field<'_>, settings: &Settings) -> Option<Vec<(String, TriggerKind)>> {
    let resources = main.each(|item| match item.parsed(str::parse::<ResourceName>)? {
        resource if resource.subresource.is_none() => Some(resource),
        resource => item.refuse(format!("a subresource can't be watched: write `{}`", resource.with_subresource(None))),
    });
    let namespace_field = section.get("namespace");
    let namespaces = match namespace_field {
        Some(field) => permissions::namespaces(field, &resources).into_iter().map(Some).collect(),
        None => vec![None],
    };
    if resources.len() * namespaces.len() > MAX_TRIGGERS {
        return too_many(section);
    }
    let cluster = permissions::cluster(section, settings);
    let label_selector = label_selector(section, "labelSelector");
    let field_selector = selector(section, "fieldSelector", field_selector_problem);
    let flag = |name, default| section.flag(name).unwrap_or(default);
    let (metadata_only, coalesce) = (flag("metadataOnly", false), flag("coalesce", true));
    let (own_writes, finalizer) = (flag("ownWrites", false), flag("finalizer", false));
    let resync = section.get("resync").and_then(resync);
    let events = events(section, resync.is_some(), finalizer);

    let watch = |resource: &ResourceName, namespace: &Option<String>| {
        let mut suffix = if main.is_list() { format!("-{resource}") } else { String::new() };
        if let Some(namespace) = namespace.as_ref().filter(|_| namespace_field.is_some_and(|field| field.is_list())) {
            suffix = format!("{suffix}-{namespace}");
        }
        let scope = WatchScope {
            cluster: cluster.clone(),
            resource: resource.clone(),
            namespace: namespace.clone(),
            label_selector: label_selector.clone(),
            field_selector: field_selector.clone(),
            metadata_only,
        };
        let watch = WatchTrigger { scope, events: events.clone(), resync, coalesce, own_writes, finalizer };
        (suffix, TriggerKind::Watch(watch))
    };
    Some(
        resources
            .iter()
            .flat_map(|resource| namespaces.iter().map(move |namespace| watch(resource, namespace)))
            .collect(),
    )
}

fn resync(field: Field<'_>) -> Option<Duration> {
    match field.duration()? {
        Duration::ZERO => None,
        interval if interval.as_secs() == 0 => field.refuse("`resync` must be 1s or more, or 0s for never"),
        interval => Some(interval),
    }
}

fn events(section: Section<'_>, resync: bool, finalizer: bool) -> Vec<EventType> {
    let changes = [EventType::Added, EventType::Modified, EventType::Deleted, EventType::Unmatched];
    let Some(field) = section.get("events") else { return changes.into() };
    field.each(|item| match item.word(keys::EVENTS)? {
        "resync" if !resync => item.refuse("a `resync` event needs an interval, such as `resync: 10m`"),
        "finalize" if !finalizer => item.refuse("a `finalize` event needs `finalizer: true`"),
        word => changes.into_iter().find(|event| event.as_str() == word),
    })
}

/// Both would add and release the chore's one finalizer, each by its own selector.
fn refuse_second_finalizer(section: Section<'_>, kind: &TriggerKind, earlier: &[Trigger]) {
    let TriggerKind::Watch(WatchTrigger { finalizer: true, scope, .. }) = kind else { return };
    let overlaps = |other: &WatchScope| {
        other.cluster == scope.cluster
            && other.resource.same_objects(&scope.resource)
            && (other.namespace.is_none() || scope.namespace.is_none() || other.namespace == scope.namespace)
    };
    let clash = earlier.iter().find(
        |trigger| matches!(&trigger.kind, TriggerKind::Watch(other) if other.finalizer && overlaps(&other.scope)),
    );
    if let Some(other) = clash {
        section.field.refuse_with_hint::<()>(
            format!("the trigger `{}` already puts this chore's finalizer on `{}`", other.name, scope.resource),
            "keep `finalizer: true` on one of them, or make two chores",
        );
    }
}

fn label_selector(section: Section<'_>, key: &'static str) -> String {
    selector(section, key, |text| text.parse::<Selector>().err())
}

/// Only the server knows which fields it can select by.
fn field_selector_problem(text: &str) -> Option<String> {
    let unescaped = text.replace("\\,", "");
    let term = unescaped.split(',').find(|term| !term.is_empty() && !term.contains('='))?;
    Some(format!("`{}` is not a field selector: write field=value or field!=value", shorten(term)))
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
