//! Turns what a run saw and did into a test that repeats it.

use std::collections::{BTreeMap, HashSet};
use std::ops::RangeInclusive;
use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::{SignedDuration, Timestamp};
use regex::Regex;
use serde_json::{Map, Value, json};
use serde_saphyr::{Location, Spanned};

use super::expect::{ExpectedError, ExpectedVerdict};
use super::{
    Adhoc, ApiError, CannedReply, Case, ClusterContent, CustomResource, Expect, ExpectedChange, Manifest, PodLog, Step,
    TestFile, VERSION,
};
use crate::chore::{ChoreSpec, EventType};
use crate::config::yaml::MAX_LARGE_FILE_BYTES;
use crate::duration;
use crate::fault::ErrorKind;
use crate::kubernetes::partial;
use crate::kubernetes::quantity::format_bytes;
use crate::kubernetes::resource::builtin;
use crate::run::event::Event;
use crate::run::recording::{MAX_CLOCK_READINGS, Recording, SeenExchange, SeenFailure, SeenLog};
use crate::run::{Change, ObjectChange, RunRecord, STATE_RESOURCE};

/// The text of a test file with one case, which expects what the run did. An ad-hoc run needs its `spec`.
pub fn from_recording(recording: &Recording, run: &RunRecord, spec: Option<&ChoreSpec>) -> String {
    let mut clusters = contents(recording, run);
    let local = clusters.remove("").unwrap_or_default();
    let step = Step {
        now: recording.readings.clock.clone(),
        random: recording.readings.random.clone(),
        dry_run: Some(run.dry_run),
        expect: expectation(recording, run),
        ..step(&recording.event)
    };
    let case = Case {
        name: format!("replay of run {}", run.id),
        chore: run.script.is_none().then(|| run.chore.local().into()),
        adhoc: run.script.as_ref().zip(spec).map(|(script, spec)| adhoc(script, spec)),
        time: Some(recording.time),
        params: recording.params.clone(),
        dry_run: None,
        resources: local.resources,
        objects: local.objects,
        clusters,
        state: recording.state.clone(),
        http: recording.http.iter().map(canned_reply).collect(),
        logs: recording.logs.iter().map(pod_log).collect(),
        errors: recording.failures.iter().map(api_error).collect(),
        steps: vec![Spanned::new(step, Location::UNKNOWN, Location::UNKNOWN)],
    };
    let tests = TestFile { version: Some(VERSION), cases: vec![case], ..TestFile::default() };
    let body = serde_saphyr::to_string(&tests).unwrap_or_else(|error| format!("# It can't be written: {error}\n"));

    let ran_out = run.error.as_ref().is_some_and(|error| error.kind == ErrorKind::Timeout);
    let caveats = [
        (recording.masked, "Secret values were masked. If the script depends on them, put stand-ins in their place."),
        (recording.truncated, "The run read more than a recording holds, so some of what it read is missing."),
        (
            body.len() > MAX_LARGE_FILE_BYTES,
            "It is over the 64 MiB that a test file may have: remove objects to make it fit.",
        ),
        (recording.readings.clock.len() == MAX_CLOCK_READINGS, "Only the first calls of now() were recorded."),
        (ran_out, "The run timed out. Slow servers were not recorded as slow."),
    ];
    let mut text = format!(
        "# What version {} of the chore {} saw and did. Replay it with `kubechore test FILE`.\n\
         # It expects what happened. To fix a bug, first change `expect` to what should have happened.\n",
        run.version, run.chore
    );
    for (_, caveat) in caveats.iter().filter(|(applies, _)| *applies) {
        text += &format!("# May not replay: {caveat}\n");
    }
    format!("{text}{body}")
}

fn adhoc(script: &str, ChoreSpec { permissions, limits, .. }: &ChoreSpec) -> Adhoc {
    let grants =
        permissions.resources.iter().map(|grant| json!(grant)).chain(permissions.urls.iter().map(|grant| json!(grant)));
    let stated = |mut grant: Value| {
        grant.as_object_mut().into_iter().for_each(|keys| keys.retain(|_, value| !value.is_null() && value != ""));
        grant
    };
    let limits = [
        ("timeout", json!(duration::format(limits.timeout))),
        ("memory", json!(format_bytes(limits.memory))),
        ("writes", json!(limits.writes)),
        ("deletes", json!(limits.deletes)),
    ];
    let limits = limits.into_iter().map(|(key, value)| (key.into(), value)).collect();
    Adhoc { script: script.into(), permissions: grants.map(stated).collect(), limits }
}

fn contents(recording: &Recording, run: &RunRecord) -> BTreeMap<String, ClusterContent> {
    let mut clusters = BTreeMap::<String, ClusterContent>::new();
    for seen in &recording.resources {
        let content = clusters.entry(seen.cluster.clone()).or_default();
        let name = seen.resource.with_subresource(None);
        let is_served = builtin::find(&name).is_some_and(|known| name.version.as_deref() == Some(known.version));
        if !is_served && content.resources.iter().all(|known| known.name != name) {
            content.resources.push(CustomResource {
                name,
                kind: seen.kind.clone(),
                namespaced: (!seen.namespaced).then_some(false),
                status: (!seen.has_status).then_some(false),
            });
        }
    }

    let read = recording.objects.iter().map(|seen| (&seen.cluster, seen.object.clone()));
    let exists = recording.event.kind.is_watch() && recording.event.kind != EventType::Deleted;
    let subject = recording.event.subject.iter().filter(|_| exists);
    let subject = subject.filter_map(|subject| Some((&subject.cluster, decode(subject.object.as_deref())?)));
    let mut changed = HashSet::new();
    let first_changes = object_changes(run).filter(|ObjectChange { object, .. }| {
        changed.insert((&object.cluster, object.resource.split('/').next(), &object.namespace, &object.name))
    });
    let unread = first_changes.filter_map(|change| Some((&change.object.cluster, stub(recording, change)?)));
    let mut seen = HashSet::new();
    for (cluster, object) in read.chain(subject).chain(unread) {
        let group = object["apiVersion"].as_str().and_then(|text| text.split_once('/')).map(|(group, _)| group);
        let identity =
            json!([cluster, group, object["kind"], object["metadata"]["namespace"], object["metadata"]["name"]]);
        if seen.insert(identity.to_string()) {
            clusters.entry(cluster.clone()).or_default().objects.push(manifest(object));
        }
    }
    clusters
}

/// An object that the run changed without having read it must still be there in the replay.
fn stub(recording: &Recording, change: &ObjectChange) -> Option<Value> {
    let target = &change.object;
    if matches!(change.verb.as_str(), "create" | "apply") {
        return None;
    }
    let resource = target.resource.parse().ok()?;
    let seen = recording
        .resources
        .iter()
        .find(|seen| seen.cluster == target.cluster && seen.resource.same_objects(&resource))?;
    let api_version = format!("{}/{}", seen.resource.group, seen.resource.version.as_ref()?);
    let mut metadata = json!({"name": target.name});
    target.namespace.iter().for_each(|namespace| metadata["namespace"] = json!(namespace));
    Some(json!({"apiVersion": api_version.trim_start_matches('/'), "kind": seen.kind, "metadata": metadata}))
}

fn object_changes(run: &RunRecord) -> impl Iterator<Item = &ObjectChange> {
    run.changes.iter().filter_map(|change| match change {
        Change::Object(change) if change.object.resource != STATE_RESOURCE => Some(change),
        _ => None,
    })
}

/// Scripts see no finer times.
fn to_micros(time: Timestamp) -> Timestamp {
    Timestamp::from_microsecond(time.as_microsecond()).unwrap_or(time)
}

fn decode(json: Option<&[u8]>) -> Option<Value> {
    serde_json::from_slice(json?).ok()
}

fn manifest(mut object: Value) -> Manifest {
    partial::unmark(&mut object);
    let Value::Object(mut fields) = object else { return Map::new() };
    if let Some(metadata) = fields.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.remove("managedFields");
    }
    fields
}

fn step(event: &Event) -> Step {
    let mut step = Step {
        event: Some(event.kind),
        trigger: Some(event.trigger.clone()),
        attempt: Some(event.attempt).filter(|attempt| *attempt != 1),
        body: event.body.clone(),
        caller: event.caller.clone().filter(|_| event.kind == EventType::Http),
        headers: event.headers.clone().unwrap_or_default(),
        to_version: event.conversion.as_ref().map(|conversion| conversion.to.clone()),
        scheduled_at: event.scheduled_at,
        observed_at: event.observed.map(|observed| observed.at),
        relisted: event.observed.map(|observed| observed.relisted),
        ..Step::default()
    };
    if let Some(subject) = &event.subject {
        let (object, old) =
            (decode(subject.object.as_deref()).map(manifest), decode(subject.old.as_deref()).map(manifest));
        // A review of a DELETE has only the old object.
        (step.object, step.old) =
            if object.is_some() { (object.map(Into::into), old) } else { (old.map(Into::into), None) };
        step.cluster = Some(subject.cluster.clone()).filter(|cluster| !cluster.is_empty());
        step.initial = subject.initial.then_some(true);
        step.stored = event.conversion.is_none().then_some(false);
    }
    if let Some(review) = &event.review {
        step.operation = Some(review.operation.clone());
        step.user = review.user.as_object().cloned();
        // The options of a CONNECT don't name the object that it is to.
        if let Some(subject) = event.subject.as_ref().filter(|_| review.operation == "CONNECT") {
            let named = json!({"metadata": {"namespace": subject.namespace, "name": subject.name}});
            step.options = step.object.replace(named).map(manifest);
        }
    }
    step
}

fn canned_reply(exchange: &SeenExchange) -> CannedReply {
    let SeenExchange { method, url, reply } = exchange;
    let canned =
        CannedReply { method: Some(method.clone()), url: url.clone(), times: Some(1), ..CannedReply::default() };
    match reply {
        Ok(reply) => {
            let text = str::from_utf8(&reply.body).ok();
            CannedReply {
                status: Some(reply.status),
                headers: reply.headers.iter().cloned().collect(),
                body: text.filter(|text| !text.is_empty()).map(Into::into),
                base64: text.is_none().then(|| BASE64_STANDARD.encode(&reply.body)),
                ..canned
            }
        }
        Err(message) => CannedReply { error: Some(message.clone()), ..canned },
    }
}

fn pod_log(seen: &SeenLog) -> PodLog {
    PodLog {
        cluster: seen.cluster.clone(),
        pod: format!("{}/{}", seen.namespace, seen.pod),
        container: Some(seen.container.clone()).filter(|name| !name.is_empty()),
        previous: seen.previous,
        text: seen.text.clone(),
    }
}

fn api_error(failure: &SeenFailure) -> ApiError {
    // The client gave up on these only after trying again, and will in the replay.
    let was_retried = matches!(failure.code, 408 | 410 | 429 | 500..);
    ApiError {
        cluster: failure.cluster.clone(),
        verb: Some(failure.verb.clone()),
        resource: failure.resource.clone(),
        namespace: failure.namespace.clone(),
        name: failure.name.clone(),
        code: failure.code,
        message: Some(failure.message.clone()),
        times: (!was_retried).then_some(1),
    }
}

fn expectation(recording: &Recording, run: &RunRecord) -> Expect {
    let replay = Replay::of(recording, run);
    let text = |text: &String| Some(text.clone()).filter(|text| replay.repeats_text(text));
    let requeue = run.requeue_after_ms.map(|millis| duration::format(std::time::Duration::from_millis(millis)));
    Expect {
        status: Some(run.status),
        error: run.error.as_ref().map(|error| ExpectedError {
            kind: Some(error.kind),
            message: text(&error.message),
            file: error.file.clone(),
            line: error.line.filter(|_| !error.kind.is_fatal()),
        }),
        result: replay.repeatable(&run.result.value()).filter(|result| !run.truncated && !result.is_null()),
        verdict: run.verdict.as_ref().map(|verdict| ExpectedVerdict {
            allowed: Some(verdict.allowed),
            message: verdict.message.as_ref().and_then(text),
            warnings: verdict.warnings.iter().map(text).collect(),
        }),
        changes: (!run.truncated).then(|| run.changes.iter().filter_map(|change| replay.change(change)).collect()),
        requeue: requeue.map(Into::into),
        enqueued: Some(run.enqueued.iter().map(ToString::to_string).collect())
            .filter(|_| !run.enqueued.is_empty() && !run.truncated),
        ..Expect::default()
    }
}

/// Tells which outputs a replay repeats. It has no secrets, and its cluster stamps other times and makes up other names.
struct Replay {
    during_run: RangeInclusive<Timestamp>,
    readings: HashSet<Timestamp>,
    made_up: Vec<String>,
    written: HashSet<String>,
}

impl Replay {
    fn of(recording: &Recording, run: &RunRecord) -> Self {
        let took = SignedDuration::from_millis(run.duration_ms.try_into().unwrap_or(0));
        // Servers cut times to the second.
        let slack = SignedDuration::from_secs(1);
        let shifted = |by| recording.time.saturating_add(by).unwrap_or(recording.time);
        let is_generated = |change: &&ObjectChange| {
            change.verb == "create" && change.diff.iter().any(|field| field.path == "metadata.generateName")
        };
        Self {
            during_run: shifted(-slack)..=shifted(took + slack),
            readings: recording.readings.clock.iter().map(|time| to_micros(*time)).collect(),
            made_up: object_changes(run).filter(is_generated).map(|change| change.object.name.clone()).collect(),
            written: object_changes(run).map(|change| change.object.name.clone()).collect(),
        }
    }

    fn repeats_text(&self, text: &str) -> bool {
        static TIME: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)").expect("the pattern is valid")
        });
        let mut times = TIME.find_iter(text).filter_map(|found| found.as_str().parse::<Timestamp>().ok());
        !text.contains("***")
            && !times.any(|time| self.during_run.contains(&time) && !self.readings.contains(&time))
            && !self.made_up.iter().any(|name| text.contains(name))
    }

    /// The part of `value` that a replay repeats.
    fn repeatable(&self, value: &Value) -> Option<Value> {
        match value {
            Value::String(text) => self.repeats_text(text).then(|| value.clone()),
            Value::Array(items) => items.iter().map(|item| self.repeatable(item)).collect(),
            // A real server fills a written object with defaults that the embedded one doesn't know.
            Value::Object(_)
                if value["kind"].is_string()
                    && value["metadata"]["name"].as_str().is_some_and(|name| self.written.contains(name)) =>
            {
                Some(json!({"kind": value["kind"]}))
            }
            Value::Object(fields) if !fields.is_empty() => {
                let is_stable = |key: &str| key != "managedFields" && self.repeats_text(key);
                let kept = fields.iter().filter(|(key, _)| is_stable(key));
                let kept: Map<_, _> =
                    kept.filter_map(|(key, value)| Some((key.clone(), self.repeatable(value)?))).collect();
                (!kept.is_empty()).then(|| kept.into())
            }
            _ => Some(value.clone()),
        }
    }

    fn change(&self, change: &Change) -> Option<ExpectedChange> {
        match change {
            Change::Http(request) => Some(ExpectedChange {
                method: Some(request.method.clone()),
                url: Some(request.url.clone()),
                body: request.body.as_ref().and_then(|body| self.repeatable(body)),
                ..ExpectedChange::default()
            }),
            Change::Object(change) if change.object.resource == STATE_RESOURCE => None,
            Change::Object(ObjectChange { verb, object, diff, .. }) => {
                let is_free_of_defaults = |path: &str| {
                    let is_edit = matches!(verb.as_str(), "patch" | "update");
                    ["data", "metadata.labels", "metadata.annotations"].iter().any(|start| path.starts_with(start))
                        || (is_edit && !path.starts_with("metadata") && !path.contains('['))
                };
                let fields: Map<_, _> = (diff.iter().filter(|field| is_free_of_defaults(&field.path)))
                    .filter_map(|field| Some((field.path.clone(), field.new.as_ref().filter(|new| !new.is_array())?)))
                    .filter_map(|(path, new)| Some((path, self.repeatable(new)?)))
                    .collect();
                Some(ExpectedChange {
                    verb: Some(verb.clone()),
                    cluster: Some(object.cluster.clone()).filter(|cluster| !cluster.is_empty()),
                    resource: Some(object.resource.clone()),
                    namespace: object.namespace.clone(),
                    name: Some(object.name.clone()).filter(|name| self.repeats_text(name)),
                    diff: Some(fields).filter(|fields| !fields.is_empty()),
                    ..ExpectedChange::default()
                })
            }
        }
    }
}
