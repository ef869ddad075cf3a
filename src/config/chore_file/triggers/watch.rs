//! A `watch` trigger.

use std::time::Duration;

use super::{MAX_TRIGGERS, label_selector, selector, too_many};
use crate::chore::settings::Settings;
use crate::chore::{EventType, Index, Trigger, TriggerKind, WatchScope, WatchTrigger};
use crate::config::reader::{Field, Section, shorten};
use crate::config::{keys, permissions};
use crate::kubernetes::path::FieldPath;
use crate::kubernetes::resource::{ResourceName, builtin};

const MAX_INDEXES: usize = 16;

pub fn read(section: Section<'_>, main: Field<'_>, settings: &Settings) -> Option<Vec<(String, TriggerKind)>> {
    let resources = main.each(watchable);
    let namespace_field = section.get("namespace");
    let namespaces = match namespace_field {
        Some(field) => permissions::namespaces(field, &resources).into_iter().map(Some).collect(),
        None => vec![None],
    };
    if resources.len() * namespaces.len() > MAX_TRIGGERS {
        return too_many(section);
    }
    let cluster = permissions::cluster(section, settings);
    let namespace_selector = label_selector(section, "namespaceSelector");
    if let Some(field) = section.get("namespaceSelector").filter(|_| !namespace_selector.is_empty()) {
        for resource in resources.iter().filter(|resource| is_cluster_scoped(resource)) {
            field.refuse_with_hint::<()>(format!("`{resource}` are not in a namespace"), "use `labelSelector`");
        }
    }
    let label_selector = label_selector(section, "labelSelector");
    let field_selector = selector(section, "fieldSelector", field_selector_problem);
    let flag = |name, default| section.flag(name).unwrap_or(default);
    let (metadata_only, coalesce) = (flag("metadataOnly", false), flag("coalesce", true));
    let (own_writes, finalizer) = (flag("ownWrites", false), flag("finalizer", false));
    let resync = section.get("resync").and_then(resync);
    let keep = section.get("keep").map(|field| keep(field, metadata_only)).unwrap_or_default();
    let indexes = section.get("index").map(|field| indexes(field, &keep, metadata_only)).unwrap_or_default();
    let is_namespaced =
        namespace_field.is_some() || resources.iter().any(|it| builtin::find(it).is_some_and(|it| it.namespaced));
    let owns = section.get("owns").map(|field| owns(field, is_namespaced)).unwrap_or_default();
    let events = events(section, resync.is_some(), finalizer, !owns.is_empty());

    let watch = |resource: &ResourceName, namespace: &Option<String>| {
        let mut suffix = if main.is_list() { format!("-{resource}") } else { String::new() };
        if let Some(namespace) = namespace.as_ref().filter(|_| namespace_field.is_some_and(|field| field.is_list())) {
            suffix = format!("{suffix}-{namespace}");
        }
        // A tenant seldom has the right to watch all namespaces.
        let home =
            settings.tenant_namespace().filter(|_| namespace_selector.is_empty() && !is_cluster_scoped(resource));
        let scope = WatchScope {
            cluster: cluster.clone(),
            resource: resource.clone(),
            namespace: namespace.clone().or(home.map(Into::into)),
            label_selector: label_selector.clone(),
            field_selector: field_selector.clone(),
            namespace_selector: namespace_selector.clone(),
            metadata_only,
            keep: keep.clone(),
            indexes: indexes.clone(),
        };
        let watch =
            WatchTrigger { scope, events: events.clone(), resync, coalesce, own_writes, finalizer, owns: owns.clone() };
        (suffix, TriggerKind::Watch(watch))
    };
    Some(
        resources
            .iter()
            .flat_map(|resource| namespaces.iter().map(move |namespace| watch(resource, namespace)))
            .collect(),
    )
}

fn watchable(field: Field<'_>) -> Option<ResourceName> {
    match field.parsed(str::parse::<ResourceName>)? {
        resource if resource.subresource.is_none() => Some(resource),
        resource => {
            field.refuse(format!("a subresource can't be watched: write `{}`", resource.with_subresource(None)))
        }
    }
}

fn is_cluster_scoped(resource: &ResourceName) -> bool {
    builtin::find(resource).is_some_and(|known| !known.namespaced)
}

fn owns(field: Field<'_>, is_namespaced: bool) -> Vec<ResourceName> {
    field.each(|item| match watchable(item)? {
        resource if is_namespaced && is_cluster_scoped(&resource) => item.refuse_with_hint(
            format!("an object in a namespace can't own `{resource}`, which are in none"),
            "apply them in the script, and delete them in a `finalize` run",
        ),
        resource => Some(resource),
    })
}

fn keep(field: Field<'_>, metadata_only: bool) -> Vec<FieldPath> {
    if metadata_only {
        field.refuse_with_hint::<()>("`metadataOnly` leaves nothing to `keep`", "remove one of the two");
    } else if field.items().is_empty() {
        field.refuse_with_hint::<()>("`keep` is an empty list", "name a field, or `metadata` for no other");
    }
    field.each(|item| item.parsed(str::parse))
}

fn indexes(field: Field<'_>, keep: &[FieldPath], metadata_only: bool) -> Vec<Index> {
    let entries = field.entries().unwrap_or_default();
    if entries.len() > MAX_INDEXES {
        return field.refuse(format!("a watch can have at most {MAX_INDEXES} indexes")).unwrap_or_default();
    }
    let index = |entry: Field<'_>| {
        let is_word = |letter: char| letter.is_ascii_alphanumeric() || "-_".contains(letter);
        if entry.name.is_empty() || !entry.name.chars().all(is_word) {
            return entry.refuse("the name of an index takes letters, digits, - and _");
        }
        let path: FieldPath = entry.parsed(str::parse)?;
        let is_held = keep.iter().any(|kept| kept.covers(&path)) || keep.is_empty() && !metadata_only;
        if !is_held && !path.is_in_metadata() {
            return entry.refuse_with_hint(format!("the watch doesn't hold `{path}`"), "list it under `keep`");
        }
        Some(Index { name: entry.name.into(), path })
    };
    entries.into_iter().filter_map(index).collect()
}

fn resync(field: Field<'_>) -> Option<Duration> {
    match field.duration()? {
        Duration::ZERO => None,
        interval if interval.as_secs() == 0 => field.refuse("`resync` must be 1s or more, or 0s for never"),
        interval => Some(interval),
    }
}

fn events(section: Section<'_>, resync: bool, finalizer: bool, owns: bool) -> Vec<EventType> {
    let changes = [EventType::Added, EventType::Modified, EventType::Deleted, EventType::Unmatched];
    let Some(field) = section.get("events") else { return changes.into() };
    field.each(|item| match item.word(keys::EVENTS)? {
        "resync" if !resync => item.refuse("a `resync` event needs an interval, such as `resync: 10m`"),
        "finalize" if !finalizer => item.refuse("a `finalize` event needs `finalizer: true`"),
        "child" if !owns => item.refuse("a `child` event needs `owns`"),
        word => changes.into_iter().find(|event| event.as_str() == word),
    })
}

/// Both would add and release the chore's one finalizer, each by its own selector.
pub fn refuse_second_finalizer(section: Section<'_>, kind: &TriggerKind, earlier: &[Trigger]) {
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

/// Only the server knows which fields it can select by.
fn field_selector_problem(text: &str) -> Option<String> {
    let unescaped = text.replace("\\,", "");
    let term = unescaped.split(',').find(|term| !term.is_empty() && !term.contains('='))?;
    Some(format!("`{}` is not a field selector: write field=value or field!=value", shorten(term)))
}
