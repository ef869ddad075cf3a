//! A step's watch event: does to the cluster what would cause it, and hands it to the daemon's own driver.

use std::sync::Arc;

use bytes::Bytes;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::draft::{Draft, identity};
use super::events::{Delivered, Delivery};
use super::verify::describe;
use crate::chore::{EventType, WatchScope, WatchTrigger};
use crate::cluster::embedded::Filter;
use crate::kubernetes::Object;
use crate::kubernetes::selector::Selector;
use crate::run::event::{Event, Observed, Subject};
use crate::trigger::watch::{Driver, Entry, Pending, Prepared, Reason};

/// The event's object, or why this watch would not deliver it.
pub fn draft<'a>(delivery: &Delivery<'a>, watch: &WatchTrigger) -> Result<Draft<'a>, String> {
    let scope = &watch.scope;
    if delivery.step.cluster.as_ref().is_some_and(|cluster| *cluster != scope.cluster) {
        return Err("it watches another cluster".into());
    }
    let draft = Draft::new(delivery.clusters.get(&scope.cluster)?, &scope.resource, delivery.step)?;
    if !delivery.is_forced() {
        check(delivery.kind, watch, &draft)?;
    }
    Ok(draft)
}

fn check(kind: EventType, watch: &WatchTrigger, Draft { cluster, object, .. }: &Draft<'_>) -> Result<(), String> {
    let scope = &watch.scope;
    match kind {
        // `requeue` gives these on any watch.
        EventType::Resync => {}
        EventType::Child if !watch.owns.is_empty() => {}
        EventType::Child => return Err("it lacks `owns`".into()),
        EventType::Finalize if watch.finalizer => {}
        EventType::Finalize => return Err("it lacks `finalizer: true`".into()),
        _ if watch.events.contains(&kind) => {}
        _ => return Err(format!("`{}` is not among its `events`", kind.as_str())),
    }
    if let Some(namespace) = &scope.namespace
        && object["metadata"]["namespace"] != *namespace
    {
        return Err(format!("it watches the namespace `{namespace}`, and this is {}", describe(object)));
    }
    let filter = Filter::new(&*cluster.resource_of(object)?, &scope.label_selector, &scope.field_selector)?;
    let namespace = object["metadata"]["namespace"].as_str().unwrap_or_default();
    let is_in_selected = scope.namespace_selector.parse::<Selector>()?.matches(&cluster.namespace_labels(namespace));
    if !is_in_selected && kind != EventType::Unmatched {
        return Err(format!(
            "the Namespace `{namespace}` does not match its `namespaceSelector`: give it in `objects`, with \
             those labels"
        ));
    }
    match (is_in_selected && filter.matches(object), kind == EventType::Unmatched) {
        (true, true) => Err(format!("{} still matches its selectors", describe(object))),
        (false, false) => Err(format!("{} does not match its selectors", describe(object))),
        _ => Ok(()),
    }
}

pub async fn deliver(
    delivery: &Delivery<'_>,
    trigger: &str,
    watch: &WatchTrigger,
    mut draft: Draft<'_>,
) -> Result<Delivered, String> {
    let (kind, scope) = (delivery.kind, &watch.scope);
    if delivery.step.stored == Some(false) {
        return run_as_written(delivery, trigger, scope, &draft).await;
    }
    if kind == EventType::Finalize {
        start_deletion(&mut draft.object, &delivery.chore.spec.name.finalizer(), delivery.clock.now());
    }
    draft.object = draft.cluster.put(draft.object)?;
    if kind == EventType::Deleted {
        draft.cluster.remove(&draft.object)?;
    }

    let mut watch = watch.clone();
    if delivery.is_forced() {
        watch.events.push(kind);
        watch.finalizer |= kind == EventType::Finalize;
    }
    let client = delivery.clients.get(&scope.cluster).map_err(|fault| fault.message)?;
    let driver = Driver::alone(&delivery.chore.spec.name, trigger, watch, client.clone(), delivery.is_dry_run());
    let seen = |object: &Value| Object::parse(visible(scope, object)).map(Arc::new).map_err(|fault| fault.message);
    let object = seen(&draft.object)?;
    let pending = match kind {
        EventType::Deleted | EventType::Unmatched => Pending::Gone { object: object.clone() },
        EventType::Added => driver.rules.change(Reason::Added { initial: false }, &object),
        EventType::Modified => {
            let old = seen(draft.old.as_ref().unwrap_or(&draft.object))?;
            driver.rules.change(Reason::Modified { old }, &object)
        }
        EventType::Child => driver.rules.change(Reason::Child(Arc::default()), &object),
        _ => driver.rules.change(Reason::Resync, &object),
    };
    let mut entry = Entry::new(pending, Observed::now(false));
    let prepared = delivery.clusters.without_errors(driver.prepare(&mut entry, Some(object))).await;
    let run = match prepared.map_err(|fault| fault.message)? {
        Prepared::Run(run) if run.event.kind == kind || !delivery.is_forced() => run,
        _ => return run_as_written(delivery, trigger, scope, &draft).await,
    };
    let record = delivery.run(delivery.job(as_the_step_says(run.event.clone(), delivery, scope, &draft))).await?.record;
    let concluded = delivery.clusters.without_errors(driver.conclude(&mut entry, &run, &record)).await;
    concluded.map_err(|fault| fault.message)?;
    let actual = run.event.kind;
    let remark = (actual != kind).then(|| format!("as in the daemon, the event was `{}`", actual.as_str()));
    Ok(Delivered { record, remark })
}

/// For an event that the daemon would not make of the cluster as it is, such as a stale one in a recording.
async fn run_as_written(
    delivery: &Delivery<'_>,
    trigger: &str,
    scope: &WatchScope,
    draft: &Draft<'_>,
) -> Result<Delivered, String> {
    let (namespace, name) = identity(&draft.object);
    let old = draft.old.as_ref().unwrap_or(&draft.object);
    let subject = Subject {
        cluster: scope.cluster.clone(),
        resource: scope.resource.clone(),
        namespace,
        name,
        object: Some(visible(scope, &draft.object)),
        old: (delivery.kind == EventType::Modified).then(|| visible(scope, old)),
        initial: false,
        is_partial: scope.is_partial(),
    };
    let event = Event { trigger: trigger.into(), subject: Some(subject), ..Event::new(delivery.kind) };
    let record = delivery.run(delivery.job(as_the_step_says(event, delivery, scope, draft))).await?.record;
    Ok(Delivered { record, remark: None })
}

/// Sets what only the step can know: when and how the watch learned of the event.
fn as_the_step_says(mut event: Event, delivery: &Delivery<'_>, scope: &WatchScope, draft: &Draft<'_>) -> Event {
    let step = delivery.step;
    event.observed = (step.observed_at.is_some() || step.relisted.is_some()).then(|| Observed {
        at: step.observed_at.unwrap_or(delivery.clock.now()),
        relisted: step.relisted.or(step.initial).unwrap_or(false),
    });
    if let Some(subject) = &mut event.subject {
        subject.initial = step.initial.unwrap_or(false);
        if event.kind == EventType::Unmatched && step.old.is_some() {
            subject.old = draft.old.as_ref().map(|old| visible(scope, old));
        }
    }
    event
}

/// As much of an object as the watch holds.
fn visible(scope: &WatchScope, object: &Value) -> Bytes {
    if scope.metadata_only {
        let (api_version, kind, metadata) = (&object["apiVersion"], &object["kind"], &object["metadata"]);
        return json!({"apiVersion": api_version, "kind": kind, "metadata": metadata}).to_string().into();
    }
    let json = Bytes::from(object.to_string());
    Object::parse(json.clone()).map_or(json, |object| scope.kept(object).json)
}

fn start_deletion(object: &mut Value, finalizer: &str, now: Timestamp) {
    let metadata = &mut object["metadata"];
    if metadata["deletionTimestamp"].is_null() {
        metadata["deletionTimestamp"] = format!("{now:.0}").into();
    }
    let mut finalizers = metadata["finalizers"].as_array().cloned().unwrap_or_default();
    finalizers.retain(|other| other != finalizer);
    finalizers.push(finalizer.into());
    metadata["finalizers"] = finalizers.into();
}
