//! What the result of a run means to the API server that waits for it.

use serde_json::Value;

use crate::chore::EventType;
use crate::fault::Fault;
use crate::json;
use crate::masker::Masker;
use crate::run::event::Event;
use crate::run::{Verdict, diff};

pub fn verdict(
    masker: &Masker,
    event: &Event,
    returned: &Value,
    denial: Option<String>,
    warnings: Vec<String>,
) -> Result<Verdict, Fault> {
    let mut changes = Vec::new();
    let is_mutation = event.kind == EventType::Mutate && denial.is_none() && !returned.is_null();
    if is_mutation && let Some(subject) = &event.subject {
        let reviewed: Value = subject.object.as_ref().and_then(|json| json::parse(json).ok()).unwrap_or_default();
        // A fragment, as for a merge patch, would wipe out the rest of the object.
        if !returned["metadata"].is_object()
            || ["apiVersion", "kind"].iter().any(|field| returned[field] != reviewed[field])
        {
            return Err(Fault::invalid("a `mutate` script must end with the whole changed object, or with ()"));
        }
        changes = diff::objects(&reviewed, returned);
        masker.diff(&mut changes, subject.resource.is("secrets", ""));
    }
    let message = denial.as_deref().map(|message| masker.message(message));
    Ok(Verdict { allowed: denial.is_none(), message, warnings, diff: changes })
}

/// What a `convert` script has returned, with its new `apiVersion`.
pub fn converted(event: &Event, mut returned: Value) -> Result<Value, Fault> {
    let (Some(subject), Some(conversion)) = (&event.subject, &event.conversion) else { return Ok(returned) };
    let given: Value = subject.object.as_ref().and_then(|json| json::parse(json).ok()).unwrap_or_default();
    let is_same = |field: &&str| returned["metadata"][field] == given["metadata"][field];
    if !returned["metadata"].is_object()
        || returned["kind"] != given["kind"]
        || !["name", "namespace", "uid"].iter().all(is_same)
    {
        return Err(Fault::invalid(
            "a `convert` script must end with the whole object, with its kind, name, namespace and UID unchanged",
        ));
    }
    returned["apiVersion"] = format!("{}/{}", subject.resource.group, conversion.to).into();
    Ok(returned)
}
