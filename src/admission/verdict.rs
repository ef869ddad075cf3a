//! From a review's run to the answer that the API server gets. Nothing here does I/O.

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use serde_json::{Value, json};

use super::Hook;
use crate::chore::FailurePolicy;
use crate::dispatch::Ended;
use crate::json;

const PATHS_IN_A_WARNING: usize = 8;

#[derive(Default)]
pub struct Answer {
    /// `None`: the request is allowed.
    pub refusal: Option<Refusal>,
    pub patch: Option<json_patch::Patch>,
    pub warnings: Vec<String>,
}

pub struct Refusal {
    code: u16,
    reason: &'static str,
    pub message: String,
}

/// What the script made of the request, before dry run and the failure policy have their say.
enum Decision {
    Allow,
    Change { patch: json_patch::Patch, paths: Vec<String> },
    Deny(String),
    Fail(String),
}

/// `ended` is the run, or why there was none. A chore that `plans_only` turns whatever it decides into a warning.
pub fn answer(hook: Hook<'_>, ended: Result<Ended, String>, object: Option<&Bytes>, plans_only: bool) -> Answer {
    let verdict = ended.as_ref().ok().and_then(|ended| ended.record.verdict.as_ref());
    let mut answer =
        Answer { warnings: verdict.map(|it| it.warnings.clone()).unwrap_or_default(), ..Answer::default() };
    let chore = &hook.chore.spec.name;
    let note = match ended.map_or_else(Decision::Fail, |ended| decide(&ended, hook.trigger.mutating, object)) {
        Decision::Allow => return answer,
        Decision::Deny(message) if plans_only => format!("{chore} (dry run) would deny this: {message}"),
        Decision::Change { paths, .. } if plans_only => format!("{chore} (dry run) would change {}", some_of(&paths)),
        Decision::Fail(why) if plans_only => format!("{chore} (dry run) failed: {why}"),
        Decision::Fail(why) if hook.trigger.failure_policy == FailurePolicy::Ignore => {
            format!("the chore {chore} failed and was ignored: {why}")
        }
        Decision::Fail(why) => return answer.refused(500, "InternalError", format!("the chore failed: {why}")),
        Decision::Deny(message) => return answer.refused(403, "Forbidden", message),
        Decision::Change { patch, .. } => return Answer { patch: Some(patch), ..answer },
    };
    // The API server drops the warnings that come after its first 4 KiB.
    answer.warnings.insert(0, note);
    answer
}

fn decide(Ended { record, value, .. }: &Ended, mutating: bool, object: Option<&Bytes>) -> Decision {
    match (&record.verdict, &record.error, object) {
        (Some(verdict), ..) if !verdict.allowed => Decision::Deny(verdict.message.clone().unwrap_or_default()),
        (_, Some(error), _) => Decision::Fail(error.to_string()),
        (None, ..) => Decision::Fail("it reached no verdict".into()),
        (Some(verdict), _, Some(object)) if mutating && !value.is_null() => {
            let Ok(object) = json::parse::<Value>(object) else {
                return Decision::Fail("the object is nested too deeply".into());
            };
            let patch = json_patch::diff(&object, value);
            if patch.0.is_empty() {
                return Decision::Allow;
            }
            Decision::Change { patch, paths: verdict.diff.iter().map(|change| change.path.clone()).collect() }
        }
        _ => Decision::Allow,
    }
}

fn some_of(paths: &[String]) -> String {
    match paths.split_at_checked(PATHS_IN_A_WARNING) {
        Some((shown, rest @ [_, ..])) => format!("{} and {} more", shown.join(", "), rest.len()),
        _ => paths.join(", "),
    }
}

impl Answer {
    fn refused(self, code: u16, reason: &'static str, message: String) -> Self {
        Self { refusal: Some(Refusal { code, reason, message }), ..self }
    }

    /// The AdmissionReview that answers the request `uid`.
    pub fn to_review(&self, uid: &str) -> Value {
        // The API server drops a warning that has a control character.
        let warnings: Vec<_> = self.warnings.iter().map(|warning| warning.replace(char::is_control, " ")).collect();
        let mut response = json!({"uid": uid, "allowed": self.refusal.is_none(), "warnings": warnings});
        if let Some(Refusal { code, reason, message }) = &self.refusal {
            response["status"] = json!({"code": code, "reason": reason, "message": message});
        }
        if let Some(patch) = &self.patch {
            response["patchType"] = "JSONPatch".into();
            response["patch"] = BASE64_STANDARD.encode(patch.to_string()).into();
        }
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})
    }
}
