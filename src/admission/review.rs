//! From an AdmissionReview to a run, and from the run to the answer.

use std::sync::Arc;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use serde::Deserialize;
use serde_json::{Value, json};

use super::webhook::{Hook, hooks_of};
use crate::chore::{EventType, FailurePolicy};
use crate::dispatch::{Dispatcher, Ended, Job};
use crate::duration;
use crate::json::parts;
use crate::kubernetes::Object;
use crate::library::Library;
use crate::run::event::{Event, Review, Subject};

/// The part of a trigger's timeout that is kept for the network, at most.
const MAX_MARGIN: Duration = Duration::from_millis(500);
const PATHS_IN_A_WARNING: usize = 8;

#[derive(Clone)]
pub struct Reviewer {
    library: Library,
    dispatcher: Dispatcher,
    dry_run: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum Unanswered {
    #[error("the body is not an admission.k8s.io/v1 AdmissionReview with a request")]
    NoReview,
    #[error("the chore {0} failed to load; `kubechore status {0}` says why")]
    NotLoaded(String),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Request<'a> {
    uid: String,
    resource: Resource,
    sub_resource: Option<String>,
    namespace: Option<String>,
    name: Option<String>,
    operation: String,
    #[serde(default)]
    user_info: Value,
    #[serde(skip)]
    object: Option<&'a str>,
    #[serde(skip)]
    old_object: Option<&'a str>,
    dry_run: Option<bool>,
}

#[derive(Deserialize)]
struct Resource {
    #[serde(default)]
    group: String,
    resource: String,
}

enum Decision {
    Allow,
    Change { patch: json_patch::Patch, paths: Vec<String> },
    Deny(String),
    Fail(String),
}

impl Reviewer {
    pub fn new(library: Library, dispatcher: Dispatcher, dry_run: bool) -> Self {
        Self { library, dispatcher, dry_run }
    }

    /// The AdmissionReview that answers the one in `body`.
    pub async fn answer(&self, chore: &str, trigger: &str, body: &Bytes) -> Result<Value, Unanswered> {
        let request = Request::of_review(body).ok_or(Unanswered::NoReview)?;
        let loaded = match self.library.borrow().entries.get(chore) {
            Some(entry) => Some(entry.chore.clone().ok_or_else(|| Unanswered::NotLoaded(chore.into()))?),
            None => None,
        };
        let hook = loaded.iter().flat_map(hooks_of).find(|hook| hook.trigger_name == trigger && request.is_for(hook));
        let mut response = match hook {
            Some(hook) => self.review(hook, &request, body).await,
            // The registration follows an edit by a moment.
            None => allowed(vec![format!("the chore {chore} has no trigger for this request, and did not review it")]),
        };
        response["uid"] = request.uid.into();
        Ok(json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}))
    }

    async fn review(&self, hook: Hook<'_>, request: &Request<'_>, body: &Bytes) -> Value {
        let timeout = hook.trigger.timeout;
        let margin = MAX_MARGIN.min(timeout / 5);
        let plans_only = self.dry_run || hook.chore.spec.dry_run;
        let event = request.event(hook, body);
        if hook.trigger.include_system && event.subject.as_ref().is_some_and(|subject| self.is_the_daemons(subject)) {
            return allowed(Vec::new());
        }
        let mut job = Job::new(Arc::clone(hook.chore), event);
        job.dry_run = plans_only || request.dry_run == Some(true);
        job.caller = request.user_info["username"].as_str().map(Into::into);
        job.deadline = Some(Instant::now() + timeout - margin);
        // A run that stops at its deadline says where it was. This covers one that is still waiting for a worker.
        let (decision, warnings) = match tokio::time::timeout(timeout - margin / 2, self.dispatcher.review(job)).await {
            Ok(Ok(finished)) => decide(finished, hook.trigger.mutating, request.object),
            Ok(Err(_)) => (Decision::Fail("too many reviews are waiting".into()), Vec::new()),
            Err(_) => (Decision::Fail(format!("it did not finish within {}", duration::format(timeout))), Vec::new()),
        };
        respond(hook, decision, warnings, plans_only)
    }

    /// No script sees the daemon's own objects, and the API server can tell only some of them by name.
    fn is_the_daemons(&self, subject: &Subject) -> bool {
        let own = &self.dispatcher.runner().services().own;
        let mut objects = subject.object.iter().chain(&subject.old).filter_map(|json| Object::parse(json.clone()).ok());
        objects.any(|object| own.contains(&subject.resource, &object))
    }
}

impl<'a> Request<'a> {
    fn of_review(body: &'a [u8]) -> Option<Self> {
        let request = *parts::fields(str::from_utf8(body).ok()?)?.get("request")?;
        let fields = parts::fields(request)?;
        let [object, old_object] =
            ["object", "oldObject"].map(|name| fields.get(name).copied().filter(|text| *text != "null"));
        Some(Self { object, old_object, ..serde_json::from_str(request).ok()? })
    }

    fn is_for(&self, hook: &Hook<'_>) -> bool {
        let wanted = &hook.trigger.resource;
        wanted.is(&self.resource.resource, &self.resource.group)
            && wanted.subresource.as_deref().unwrap_or_default() == self.sub_resource.as_deref().unwrap_or_default()
            && hook.trigger.operations.contains(&self.operation)
    }

    fn event(&self, hook: Hook<'_>, body: &Bytes) -> Event {
        let shared = |object: &str| body.slice_ref(object.as_bytes());
        let resource = hook.trigger.resource.clone();
        // A Namespace is reported as lying in itself, but on every other event it lies in none.
        let namespace = self.namespace.clone().filter(|name| !name.is_empty() && !resource.is("namespaces", ""));
        let subject = Subject {
            cluster: String::new(),
            resource,
            namespace,
            name: self.object_name(),
            object: self.object.map(shared),
            old: self.old_object.map(shared),
            initial: false,
            metadata_only: false,
        };
        Event {
            trigger: hook.trigger_name.into(),
            subject: Some(subject),
            review: Some(Review { operation: self.operation.clone(), user: self.user_info.clone() }),
            ..Event::new(if hook.trigger.mutating { EventType::Mutate } else { EventType::Validate })
        }
    }

    /// The deletion of a collection is reviewed object by object, but with no name in the request.
    fn object_name(&self) -> String {
        let stored = || {
            let old: Value = serde_json::from_str(self.old_object?).ok()?;
            Some(old["metadata"]["name"].as_str()?.into())
        };
        self.name.clone().filter(|name| !name.is_empty()).or_else(stored).unwrap_or_default()
    }
}

fn decide(Ended { record, value }: Ended, mutating: bool, object: Option<&str>) -> (Decision, Vec<String>) {
    let (verdict, error) = match (record.verdict.as_ref(), &record.error) {
        (Some(verdict), _) if !verdict.allowed => {
            return (Decision::Deny(verdict.message.clone().unwrap_or_default()), verdict.warnings.clone());
        }
        found => found,
    };
    let decision = match (verdict, error, object) {
        (_, Some(error), _) => Decision::Fail(error.to_string()),
        (None, ..) => Decision::Fail("it reached no verdict".into()),
        (Some(verdict), _, Some(object)) if mutating && !value.is_null() => match patch(object, &value) {
            Ok(patch) if patch.0.is_empty() => Decision::Allow,
            Ok(patch) => Decision::Change { patch, paths: verdict.diff.iter().map(|it| it.path.clone()).collect() },
            Err(why) => Decision::Fail(why),
        },
        _ => Decision::Allow,
    };
    (decision, verdict.map(|verdict| verdict.warnings.clone()).unwrap_or_default())
}

fn patch(object: &str, returned: &Value) -> Result<json_patch::Patch, String> {
    let object: Value = serde_json::from_str(object).map_err(|_| "the object is nested too deeply")?;
    Ok(json_patch::diff(&object, returned))
}

fn respond(hook: Hook<'_>, decision: Decision, mut warnings: Vec<String>, plans_only: bool) -> Value {
    let chore = &hook.chore.spec.name;
    let note = match decision {
        Decision::Allow => return allowed(warnings),
        Decision::Deny(message) if plans_only => format!("{chore} (dry run) would deny this: {message}"),
        Decision::Change { paths, .. } if plans_only => format!("{chore} (dry run) would change {}", some_of(&paths)),
        Decision::Fail(why) if plans_only => format!("{chore} (dry run) failed: {why}"),
        Decision::Fail(why) if hook.trigger.failure_policy == FailurePolicy::Ignore => {
            format!("the chore {chore} failed and was ignored: {why}")
        }
        Decision::Fail(why) => return refused(500, "InternalError", &format!("the chore failed: {why}"), warnings),
        Decision::Deny(message) => return refused(403, "Forbidden", &message, warnings),
        Decision::Change { patch, .. } => {
            let mut response = allowed(warnings);
            response["patchType"] = "JSONPatch".into();
            response["patch"] = BASE64_STANDARD.encode(patch.to_string()).into();
            return response;
        }
    };
    // The API server drops the warnings that come after its first 4 KiB.
    warnings.insert(0, note);
    allowed(warnings)
}

fn some_of(paths: &[String]) -> String {
    match paths.split_at_checked(PATHS_IN_A_WARNING) {
        Some((shown, rest @ [_, ..])) => format!("{} and {} more", shown.join(", "), rest.len()),
        _ => paths.join(", "),
    }
}

fn allowed(warnings: Vec<String>) -> Value {
    // The API server drops a warning that has a control character.
    let lines: Vec<_> = warnings.iter().map(|warning| warning.replace(char::is_control, " ")).collect();
    json!({"allowed": true, "warnings": lines})
}

fn refused(code: u16, reason: &str, message: &str, warnings: Vec<String>) -> Value {
    let mut response = allowed(warnings);
    response["allowed"] = false.into();
    response["status"] = json!({"code": code, "reason": reason, "message": message});
    response
}
