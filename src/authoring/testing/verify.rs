//! Holds a run and the cluster against a step's expectations.

use std::collections::BTreeSet;

use serde::Serialize;
use serde_json::{Map, Value, json};

use super::canned::{Sent, url_fits};
use super::clusters::TestClusters;
use super::matching::compare;
use crate::config::test_file::{Expect, ExpectedChange, ExpectedRequest};
use crate::duration;
use crate::fault::Cause;
use crate::run::{Change, RunRecord, RunStatus, STATE_RESOURCE, Verdict};

const SHOWN_LOG_LINES: usize = 20;

pub fn run(expect: &Expect, run: &RunRecord, sent: &[Sent]) -> Vec<String> {
    let unanswered = sent
        .iter()
        .filter(|sent| !sent.had_reply)
        .map(|Sent { request, .. }| format!("no reply fits {} {}: add one under `http`", request.method, request.url));
    let status = expect.status.unwrap_or(match (&expect.error, expect.paused) {
        // A pause ends the run that spends the budget, and skips those that follow.
        (None, Some(true)) if run.paused => run.status,
        (None, _) => RunStatus::Succeeded,
        (Some(_), _) => RunStatus::Failed,
    });
    if run.status != status {
        let words = |status| match status {
            RunStatus::Pending => "waited for approval",
            other => RunStatus::as_str(other),
        };
        let reason = run.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
        let problem = format!("the run {}, but should have {}{reason}", words(run.status), words(status));
        return unanswered.chain([problem]).collect();
    }
    let differences = [
        expect.error.as_ref().and_then(|expected| {
            let mut actual = value(&run.error);
            accept_part(&mut actual["message"], expected.message.as_ref());
            compare("error", &value(expected), &actual)
        }),
        expect.result.as_ref().and_then(|expected| compare("result", expected, &run.result.value())),
        verdict(expect, run),
        expect.changes.as_ref().and_then(|expected| changes(expected, run)),
        expect.requests.as_ref().and_then(|expected| requests(expected, sent)),
        expect.enqueued.as_ref().and_then(|expected| {
            compare(
                "enqueued",
                &value(expected),
                &value(&BTreeSet::from_iter(run.enqueued.iter().map(ToString::to_string))),
            )
        }),
        expect.requeue.as_ref().and_then(|expected| requeue(expected, run)),
    ];
    let lines = log_lines(run);
    let unlogged = expect.logs.iter().filter(|text| !lines.iter().any(|line| line.contains(*text)));
    let unlogged = unlogged.map(|text| format!("no log line contains `{text}`"));
    unanswered.chain(differences.into_iter().flatten()).chain(unlogged).collect()
}

pub fn cluster(expect: &Expect, clusters: &TestClusters) -> Result<Vec<String>, String> {
    let mut problems = Vec::new();
    for manifest in &expect.objects {
        let (cluster, expected) = clusters.locate(manifest)?;
        problems.extend(match cluster.find(&expected)? {
            Some(actual) => compare(&describe(&expected), &expected, &actual),
            None => Some(format!("{} is missing", describe(&expected))),
        });
    }
    for manifest in &expect.absent {
        let (cluster, object) = clusters.locate(manifest)?;
        problems
            .extend(cluster.find(&object)?.map(|_| format!("{} should be absent, but is there", describe(&object))));
    }
    Ok(problems)
}

/// The run's error and last log lines, to go with a failure.
pub fn account(run: &RunRecord) -> Vec<String> {
    let mut lines = Vec::new();
    if let Some(error) = &run.error {
        lines.push(format!("error: {error}"));
        lines.extend(error.source.iter().map(|source| format!("  | {}", source.trim())));
        lines.extend(error.stack.iter().map(|frame| {
            let line = frame.line.map(|line| format!(":{line}")).unwrap_or_default();
            format!("  in {}, called at {}{line}", frame.function, frame.file)
        }));
        if error.cause == Some(Cause::ClusterScoped) {
            lines.push("hint: a custom kind is taken for cluster-scoped if its first object has no namespace".into());
        }
    }
    let logs = log_lines(run);
    lines.extend(logs[logs.len().saturating_sub(SHOWN_LOG_LINES)..].iter().map(|line| format!("log: {line}")));
    lines
}

pub fn describe(object: &Value) -> String {
    let metadata = &object["metadata"];
    let path: Vec<_> = [&metadata["namespace"], &metadata["name"]].into_iter().filter_map(Value::as_str).collect();
    format!("{} {}", object["kind"].as_str().unwrap_or("object"), path.join("/"))
}

fn log_lines(run: &RunRecord) -> Vec<String> {
    let with_fields = |message: &str, fields: &Map<String, Value>| match fields.is_empty() {
        true => message.into(),
        false => format!("{message} {}", value(fields)),
    };
    run.logs.iter().map(|line| with_fields(&line.message, &line.fields)).collect()
}

fn verdict(expect: &Expect, run: &RunRecord) -> Option<String> {
    let Some(expected) = &expect.verdict else {
        let Verdict { message, .. } = run.verdict.as_ref().filter(|verdict| !verdict.allowed && run.error.is_none())?;
        let message = message.as_deref().unwrap_or_default();
        return Some(format!("the request was denied: {message}\nto expect that, add `verdict: {{allowed: false}}`"));
    };
    let Some(verdict) = &run.verdict else { return Some("the run reached no verdict".into()) };
    let mut wanted = value(expected);
    wanted["allowed"] = expected.allowed.unwrap_or(expected.message.is_none()).into();
    let mut actual = json!({"allowed": verdict.allowed, "message": verdict.message, "warnings": verdict.warnings});
    accept_part(&mut actual["message"], expected.message.as_ref());
    for (warning, part) in
        actual["warnings"].as_array_mut().into_iter().flatten().zip(expected.warnings.iter().flatten())
    {
        accept_part(warning, Some(part));
    }
    let denial = verdict.message.iter().map(|message| format!("\ndenied: {message}"));
    compare("verdict", &wanted, &actual).map(|diff| [diff].into_iter().chain(denial).collect())
}

/// A write that changed nothing is no change, but a test may list it all the same.
fn changes(expected: &[ExpectedChange], run: &RunRecord) -> Option<String> {
    let is_state =
        |change: &Change| matches!(change, Change::Object(change) if change.object.resource == STATE_RESOURCE);
    let mut unchanged = run.unchanged.iter().peekable();
    let mut spare = expected.len().saturating_sub(run.changes.iter().filter(|change| !is_state(change)).count());
    let mut actual = Vec::new();
    for index in 0..=run.changes.len() {
        while let Some((_, write)) = unchanged.next_if(|(before, _)| *before == index) {
            let Some(wanted) = expected.get(actual.len()).filter(|_| spare > 0) else { continue };
            let shown = comparable(write, Some(wanted));
            if compare("", &value(wanted), &shown).is_none() {
                actual.push(shown);
                spare -= 1;
            }
        }
        if let Some(change) = run.changes.get(index).filter(|change| !is_state(change)) {
            actual.push(comparable(change, expected.get(actual.len())));
        }
    }
    compare("changes", &value(&expected), &actual.into())
}

/// A change in the form that a test writes one.
fn comparable(change: &Change, wanted: Option<&ExpectedChange>) -> Value {
    let mut actual = value(change);
    match (change, wanted) {
        (Change::Http(_), _) => accept_url(&mut actual["url"], wanted.and_then(|wanted| wanted.url.as_ref())),
        (Change::Object(change), _) => {
            // Without this, a misspelt path would pass for a removed field.
            let paths = wanted.into_iter().flat_map(|wanted| wanted.diff.iter().flat_map(Map::keys));
            let unchanged = paths.map(|path| (path.clone(), json!("(no change at this path)")));
            let changed = change.diff.iter().map(|field| (field.path.clone(), json!(field.new)));
            actual["diff"] = unchanged.chain(changed).collect();
            if wanted.is_some_and(|wanted| wanted.cluster.is_some()) {
                actual["cluster"] = json!(change.object.cluster);
            }
        }
    }
    actual
}

fn requests(expected: &[ExpectedRequest], sent: &[Sent]) -> Option<String> {
    let actual = sent.iter().enumerate().map(|(index, Sent { request, .. })| {
        let text = String::from_utf8_lossy(&request.body);
        let body = serde_json::from_str(&text).unwrap_or_else(|_| json!((!text.is_empty()).then_some(&text)));
        let headers: Value = request.headers.iter().map(|(name, value)| (name.as_str(), value.to_str().ok())).collect();
        let mut actual =
            json!({"method": request.method.as_str(), "url": request.url, "headers": headers, "body": body});
        accept_url(&mut actual["url"], expected.get(index).and_then(|wanted| wanted.url.as_ref()));
        actual
    });
    compare("requests", &value(&expected), &actual.collect())
}

fn requeue(expected: &Value, run: &RunRecord) -> Option<String> {
    let actual = run.requeue_after_ms.map(std::time::Duration::from_millis);
    if expected.as_str().is_some_and(|text| duration::parse(text).is_ok_and(|wanted| Some(wanted) == actual)) {
        return None;
    }
    compare("requeue", expected, &actual.map_or(json!(false), |after| json!(duration::format(after))))
}

/// Lets `actual` pass for `part` if it contains that.
fn accept_part(actual: &mut Value, part: Option<&String>) {
    if let Some(part) = part.filter(|part| actual.as_str().is_some_and(|text| text.contains(*part))) {
        *actual = json!(part);
    }
}

fn accept_url(actual: &mut Value, pattern: Option<&String>) {
    let url = actual.as_str().and_then(|text| text.parse().ok());
    if let Some(pattern) = pattern.filter(|pattern| url.is_some_and(|url| url_fits(pattern, &url))) {
        *actual = json!(pattern);
    }
}

fn value(of: &impl Serialize) -> Value {
    serde_json::to_value(of).unwrap_or_default()
}
