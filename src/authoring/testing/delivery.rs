//! Makes a step's event as the chore's triggers would, and does to the cluster what goes with it.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::clusters::TestClusters;
use super::verify::describe;
use crate::chore::{AdmissionTrigger, ChoreSpec, EventType, Trigger, TriggerKind, WatchTrigger, finalizer_name};
use crate::cluster::embedded::{Embedded, Filter};
use crate::config::test_file::Step;
use crate::config::yaml::suggest;
use crate::kubernetes::resource::ResourceName;
use crate::kubernetes::selector::Selector;
use crate::run::event::{Event, Observed, Review, Subject};
use crate::run::{RunRecord, RunStatus};

pub struct Delivery<'a> {
    pub event: Event,
    /// What the cluster does once the run has let it.
    sequel: Option<(&'a Embedded, Sequel)>,
}

enum Sequel {
    Store(Value),
    Remove(Value),
    Release { object: Value, finalizer: String },
}

/// An event's object, before anything is done to the cluster.
struct Draft<'a> {
    cluster: &'a Embedded,
    object: Value,
    old: Option<Value>,
}

pub fn prepare<'a>(
    kind: EventType,
    step: &Step,
    spec: &ChoreSpec,
    clusters: &'a TestClusters,
    now: Timestamp,
) -> Result<Delivery<'a>, String> {
    let event = Event {
        attempt: step.attempt.unwrap_or(1),
        body: step.body.clone(),
        scheduled_at: step.scheduled_at.or((kind == EventType::Cron).then_some(now)),
        observed: (step.observed_at.is_some() || step.relisted.is_some()).then(|| Observed {
            at: step.observed_at.unwrap_or(now),
            relisted: step.relisted.or(step.initial).unwrap_or(false),
        }),
        trigger: step.trigger.clone().unwrap_or(kind.as_str().into()),
        ..Event::new(kind)
    };
    if matches!(kind, EventType::Manual | EventType::Http) {
        return Ok(Delivery { event, sequel: None });
    }
    let mut objections = Vec::new();
    for trigger in candidates(kind, step, spec)? {
        let event = Event { trigger: trigger.name.clone(), ..event.clone() };
        let attempt = match &trigger.kind {
            TriggerKind::Watch(watch) => watched(event, watch, step, clusters, (&spec.name, now)),
            TriggerKind::Admission(admission) => reviewed(event, admission, step, clusters.get("")?),
            TriggerKind::Cron(_) | TriggerKind::Startup { .. } => Ok(Delivery { event, sequel: None }),
        };
        match attempt {
            Ok(delivery) => return Ok(delivery),
            Err(objection) => objections.push(format!("\n  {}: {objection}", trigger.name)),
        }
    }
    Err(format!("no trigger delivers this event:{}", objections.concat()))
}

fn candidates<'a>(kind: EventType, step: &Step, spec: &'a ChoreSpec) -> Result<Vec<&'a Trigger>, String> {
    let of_kind = spec.triggers.iter().filter(|trigger| match &trigger.kind {
        TriggerKind::Cron(_) => kind == EventType::Cron,
        TriggerKind::Startup { .. } => kind == EventType::Startup,
        TriggerKind::Watch(_) => kind.is_watch(),
        TriggerKind::Admission(admission) => kind.is_admission() && admission.mutating == (kind == EventType::Mutate),
    });
    let is_chosen = |trigger: &&Trigger| step.trigger.as_ref().is_none_or(|name| *name == trigger.name);
    let chosen: Vec<_> = of_kind.clone().filter(is_chosen).collect();
    match &step.trigger {
        _ if !chosen.is_empty() => Ok(chosen),
        Some(name) => {
            let hint = suggest(name, of_kind.map(|trigger| trigger.name.as_str()));
            Err(format!("the chore has no trigger `{name}` that gives `{}` events ({hint})", kind.as_str()))
        }
        None => {
            Err(format!("the chore has no trigger that gives `{}` events: add one, or use `manual`", kind.as_str()))
        }
    }
}

fn watched<'a>(
    mut event: Event,
    watch: &WatchTrigger,
    step: &Step,
    clusters: &'a TestClusters,
    (chore, now): (&str, Timestamp),
) -> Result<Delivery<'a>, String> {
    let (kind, scope) = (event.kind, &watch.scope);
    if step.cluster.as_ref().is_some_and(|cluster| *cluster != scope.cluster) {
        return Err("it watches another cluster".into());
    }
    let draft = Draft::new(clusters.get(&scope.cluster)?, &scope.resource, step)?;
    if step.trigger.is_none() {
        check_watch(kind, watch, &draft)?;
    }
    let Draft { cluster, mut object, old } = draft;
    let mut sequel = None;
    if step.stored != Some(false) {
        if kind == EventType::Finalize {
            let finalizer = finalizer_name(chore);
            start_deletion(&mut object, &finalizer, now);
            sequel = Some((cluster, Sequel::Release { object: object.clone(), finalizer }));
        }
        object = cluster.put(object)?;
        if kind == EventType::Deleted {
            cluster.remove(&object)?;
        }
    }
    let old = match kind {
        EventType::Modified => Some(old.unwrap_or_else(|| object.clone())),
        _ => step.old.as_ref().and(old),
    };
    let visible = |object: Value| match scope.metadata_only {
        true => json!({"apiVersion": object["apiVersion"], "kind": object["kind"], "metadata": object["metadata"]}),
        false => object,
    };
    event.subject = Some(Subject {
        cluster: scope.cluster.clone(),
        initial: step.initial.unwrap_or(false),
        metadata_only: scope.metadata_only,
        ..subject(&scope.resource, Some(visible(object)), old.map(visible))
    });
    Ok(Delivery { event, sequel })
}

fn check_watch(kind: EventType, watch: &WatchTrigger, Draft { cluster, object, .. }: &Draft<'_>) -> Result<(), String> {
    let scope = &watch.scope;
    match kind {
        // `requeue` and `run --object` give these on any watch.
        EventType::Resync => {}
        EventType::Finalize if watch.finalizer => {}
        EventType::Finalize => return Err("it lacks `finalizer: true`".into()),
        _ if watch.events.contains(&kind) => {}
        _ => return Err(format!("`{}` is not among its `events`", kind.as_str())),
    }
    if let Some(namespace) = scope.namespace.as_ref().filter(|namespace| object["metadata"]["namespace"] != **namespace)
    {
        return Err(format!("it watches the namespace `{namespace}`, and this is {}", describe(object)));
    }
    let filter = Filter::new(&*cluster.resource_of(object)?, &scope.label_selector, &scope.field_selector)?;
    match (filter.matches(object), kind == EventType::Unmatched) {
        (true, true) => Err(format!("{} still matches its selectors", describe(object))),
        (false, false) => Err(format!("{} does not match its selectors", describe(object))),
        _ => Ok(()),
    }
}

fn start_deletion(object: &mut Value, finalizer: &str, now: Timestamp) {
    let metadata = &mut object["metadata"];
    if metadata["deletionTimestamp"].is_null() {
        metadata["deletionTimestamp"] = format!("{now:.0}").into();
    }
    metadata["finalizers"] = other_finalizers(metadata, finalizer).into_iter().chain([finalizer.into()]).collect();
}

fn other_finalizers(metadata: &Value, own: &str) -> Vec<Value> {
    metadata["finalizers"].as_array().into_iter().flatten().filter(|finalizer| *finalizer != own).cloned().collect()
}

fn reviewed<'a>(
    mut event: Event,
    admission: &AdmissionTrigger,
    step: &Step,
    cluster: &'a Embedded,
) -> Result<Delivery<'a>, String> {
    let draft = Draft::new(cluster, &admission.resource, step)?;
    let operation = step.operation.as_deref().unwrap_or(if draft.old.is_some() { "UPDATE" } else { "CREATE" });
    if step.trigger.is_none() {
        check_admission(operation, admission, &draft)?;
    }
    let stores = step.stored != Some(false) && !admission.mutating;
    let object = if stores { cluster.preview(draft.object)? } else { draft.object };
    let (sequel, object, old) = match (operation, draft.old) {
        ("DELETE", _) => (Sequel::Remove(object.clone()), None, Some(object)),
        ("UPDATE", None) => return Err("an UPDATE needs a stored object, or `old`".into()),
        ("UPDATE", old) => (Sequel::Store(object.clone()), Some(object), old),
        _ => (Sequel::Store(object.clone()), Some(object), None),
    };
    event.subject = Some(subject(&admission.resource, object, old));
    let user = step.user.clone().map_or_else(|| json!({"username": "test", "groups": []}), Value::from);
    event.review = Some(Review { operation: operation.into(), user });
    Ok(Delivery { event, sequel: stores.then_some((cluster, sequel)) })
}

fn check_admission(operation: &str, admission: &AdmissionTrigger, draft: &Draft<'_>) -> Result<(), String> {
    if admission.operations.iter().all(|reviewed| reviewed != operation) {
        return Err(format!("{operation} is not among its `operations`"));
    }
    let selector: Selector = admission.object_selector.parse()?;
    if !draft.old.iter().chain([&draft.object]).any(|object| selector.matches(&object["metadata"]["labels"])) {
        return Err(format!("{} does not match its `objectSelector`", describe(&draft.object)));
    }
    if let Some(name) = draft.object["metadata"]["namespace"].as_str() {
        let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
        let namespace = draft.cluster.find(&namespace)?.map_or_else(|| draft.cluster.complete(namespace), Ok)?;
        if !admission.namespace_selector.parse::<Selector>()?.matches(&namespace["metadata"]["labels"]) {
            return Err(format!("the Namespace `{name}` does not match its `namespaceSelector`: give it in `objects`"));
        }
    }
    Ok(())
}

fn subject(resource: &ResourceName, object: Option<Value>, old: Option<Value>) -> Subject {
    let text = |field: &str| object.as_ref().or(old.as_ref())?["metadata"][field].as_str().map(str::to_owned);
    Subject {
        cluster: String::new(),
        resource: resource.clone(),
        namespace: text("namespace"),
        name: text("name").unwrap_or_default(),
        object: object.map(|object| object.to_string().into()),
        old: old.map(|old| old.to_string().into()),
        initial: false,
        metadata_only: false,
    }
}

impl<'a> Draft<'a> {
    fn new(cluster: &'a Embedded, resource: &ResourceName, step: &Step) -> Result<Self, String> {
        let given_old = step.old.clone().map(Value::from);
        let manifest = match step.object.clone().unwrap_or_default() {
            Value::String(path) => return Self::stored(cluster, resource, &path, given_old),
            object @ Value::Object(_) if step.stored == Some(false) && step.trigger.is_some() => {
                return Ok(Self { cluster, object, old: given_old });
            }
            manifest @ Value::Object(_) => manifest,
            _ => return Err("`object` must be a manifest, or NAMESPACE/NAME".into()),
        };
        if !cluster.resource_of(&manifest)?.name.same_objects(resource) {
            return Err(format!("it is for {resource}, and this is {}", describe(&manifest)));
        }
        let is_create = step.operation.as_deref() == Some("CREATE");
        let stored = cluster.find(&manifest)?.filter(|_| step.stored != Some(false) && !is_create);
        let object = cluster.complete(merged(stored.clone(), &manifest))?;
        Ok(Self { cluster, object, old: given_old.map(|old| cluster.complete(old)).transpose()?.or(stored) })
    }

    fn stored(cluster: &'a Embedded, resource: &ResourceName, path: &str, old: Option<Value>) -> Result<Self, String> {
        let missing = || format!("the cluster has no {resource} `{path}`");
        let served = cluster.resource(resource).ok_or_else(missing)?;
        let (namespace, name) = path.split_once('/').unwrap_or(("default", path));
        let metadata = json!({"namespace": namespace, "name": name});
        let reference =
            json!({"apiVersion": served.preferred_api_version(), "kind": served.kind, "metadata": metadata});
        let object = cluster.find(&reference)?.ok_or_else(missing)?;
        Ok(Self { cluster, old: old.or_else(|| Some(object.clone())), object })
    }
}

pub fn merged(stored: Option<Value>, manifest: &Value) -> Value {
    let mut object = stored.unwrap_or_default();
    json_patch::merge(&mut object, manifest);
    object
}

impl Delivery<'_> {
    pub fn finish(self, run: &RunRecord) -> Result<(), String> {
        let went_through = run.status == RunStatus::Succeeded
            && !run.dry_run
            && run.requeue_after_ms.is_none()
            && run.verdict.as_ref().is_none_or(|verdict| verdict.allowed);
        match self.sequel.filter(|_| went_through) {
            None => Ok(()),
            Some((cluster, Sequel::Store(object))) => cluster.put(object).map(drop),
            Some((cluster, Sequel::Remove(object))) => cluster.remove(&object).map(drop),
            Some((cluster, Sequel::Release { object, finalizer })) => {
                let Some(mut object) = cluster.find(&object)? else { return Ok(()) };
                let others = other_finalizers(&object["metadata"], &finalizer);
                if others.is_empty() {
                    return cluster.remove(&object).map(drop);
                }
                object["metadata"]["finalizers"] = others.into();
                cluster.put(object).map(drop)
            }
        }
    }
}
