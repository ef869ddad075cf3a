//! What a run said and did, within a fixed size.

use std::time::Duration;

use serde_json::{Map, Value};

use super::Guard;
use crate::cluster::MAY_HAVE_APPLIED;
use crate::fault::{ErrorKind, Fault};
use crate::json::{JsonText, json_size};
use crate::run::{Change, FieldChange, LogLevel, LogLine, ObjectChange, ObjectRef, RunError, STATE_RESOURCE, diff};

const MAX_LOG_LINES: usize = 1000;
const MAX_MESSAGE_BYTES: usize = 8 << 10;
const MAX_LOG_BYTES: usize = 1 << 20;
/// Past this, changes are listed without their diffs.
const MAX_DIFF_BYTES: usize = 4 << 20;
/// `limits.writes` bounds the other changes.
const MAX_STATE_CHANGES: usize = 1000;
const MAX_REMARKS: usize = 20;
const SHORTEST_REQUEUE: Duration = Duration::from_millis(100);
const LONGEST_REQUEUE: Duration = Duration::from_secs(365 * 86_400);

#[derive(Default)]
pub(super) struct Journal {
    report: Report,
    log_bytes: usize,
    diff_bytes: usize,
    state_changes: usize,
    failures: usize,
}

/// The guard's part of a run record.
#[derive(Default)]
pub struct Report {
    pub logs: Vec<LogLine>,
    pub changes: Vec<Change>,
    /// What the script gave to `fail`, all in one.
    pub failure: Option<RunError>,
    pub warnings: Vec<String>,
    pub requeue_after: Option<Duration>,
    pub truncated: bool,
}

impl Guard {
    pub fn mask(&self, text: &str) -> String {
        self.run.lock().masker.text(text).into_owned()
    }

    /// Masked first and cut second, as half a secret would no longer be found.
    pub fn mask_message(&self, text: &str) -> String {
        let mut text = self.mask(text);
        if text.len() > MAX_MESSAGE_BYTES {
            text.truncate(text.floor_char_boundary(MAX_MESSAGE_BYTES));
            text.push('…');
        }
        text
    }

    fn mask_value(&self, value: &mut Value) {
        self.run.lock().masker.value(value);
    }

    pub fn mask_json(&self, json: JsonText) -> JsonText {
        self.run.lock().masker.json(json)
    }

    pub fn mask_diff(&self, diff: &mut [FieldChange], of_secret: bool) {
        self.run.lock().masker.diff(diff, of_secret);
    }

    /// Into the record and the daemon's log. Past the cap, lines are dropped.
    pub fn log(&self, level: LogLevel, message: &str, fields: Map<String, Value>) {
        let mut run = self.run.lock();
        if run.journal.report.logs.len() >= MAX_LOG_LINES || run.journal.log_bytes > MAX_LOG_BYTES {
            run.journal.report.truncated = true;
            return;
        }
        drop(run);
        let message = self.mask_message(message);
        let mut fields = Value::from(fields);
        self.mask_value(&mut fields);
        if json_size(&fields) > MAX_MESSAGE_BYTES {
            fields = serde_json::json!({"omitted": "the fields took more than 8 KiB"});
        }
        let shown =
            fields.as_object().is_some_and(|fields| !fields.is_empty()).then(|| tracing::field::display(&fields));
        let (chore, id) = (self.chore.as_str(), self.terms.run_id.as_str());
        match level {
            LogLevel::Info => tracing::info!(target: "script", chore, run = id, fields = shown, "{message}"),
            LogLevel::Warn => tracing::warn!(target: "script", chore, run = id, fields = shown, "{message}"),
            LogLevel::Error => tracing::error!(target: "script", chore, run = id, fields = shown, "{message}"),
        }
        let journal = &mut self.run.lock().journal;
        journal.log_bytes += message.len() + json_size(&fields);
        let fields = if let Value::Object(fields) = fields { fields } else { Map::new() };
        journal.report.logs.push(LogLine { time: self.services.clock.now(), level, message, fields });
    }

    /// Marks the run failed and lets it go on. `error` gives the message and the place of the call.
    pub fn fail(&self, mut error: RunError) {
        error.message = self.mask_message(&error.message);
        let journal = &mut self.run.lock().journal;
        journal.failures += 1;
        match &mut journal.report.failure {
            None => journal.report.failure = Some(error),
            Some(first) if journal.failures <= MAX_REMARKS => first.message += &format!("; {}", error.message),
            Some(_) => {}
        }
    }

    /// Of several calls, the soonest stands.
    pub fn requeue(&self, after: Duration) {
        let after = after.clamp(SHORTEST_REQUEUE, LONGEST_REQUEUE);
        let planned = &mut self.run.lock().journal.report.requeue_after;
        *planned = Some(planned.map_or(after, |planned| planned.min(after)));
    }

    /// A warning for whoever made the request under review. In other runs it is a log line.
    pub fn warn(&self, message: &str) {
        if !self.is_admission {
            return self.log(LogLevel::Warn, message, Map::new());
        }
        let message = self.mask_message(message);
        let warnings = &mut self.run.lock().journal.report.warnings;
        if warnings.len() < MAX_REMARKS {
            warnings.push(message);
        }
    }

    pub fn metric(
        &self,
        kind: super::metrics::MetricKind,
        name: &str,
        value: f64,
        labels: Vec<(String, String)>,
    ) -> Result<(), Fault> {
        self.check()?;
        let labels = labels.into_iter().map(|(name, value)| (self.mask(&name), self.mask(&value))).collect();
        let sample = super::metrics::Sample::new(kind, &self.mask(name), value, labels)?;
        if !self.is_dry_run()
            && let Err(why) = self.services.metrics.record(&self.chore, sample)
        {
            self.log(LogLevel::Warn, &why, Map::new());
        }
        Ok(())
    }

    /// Drops this chore's series of `name` whose labels include `labels`.
    pub fn remove_metric(&self, name: &str, labels: &[(String, String)]) -> Result<(), Fault> {
        self.check()?;
        if !self.is_dry_run() {
            self.services.metrics.remove(&self.chore, name, labels);
        }
        Ok(())
    }

    pub(super) fn note_state_change(&self, key: &str, old: &Value, new: &Value) {
        {
            let journal = &mut self.run.lock().journal;
            journal.state_changes += 1;
            if journal.state_changes > MAX_STATE_CHANGES {
                journal.report.truncated = true;
                return;
            }
        }
        let object =
            ObjectRef { cluster: String::new(), resource: STATE_RESOURCE.into(), namespace: None, name: key.into() };
        let verb = if new.is_null() { "remove" } else { "set" };
        self.note(Change::Object(ObjectChange::new(verb, object, diff::values("value", old, new))));
    }

    /// A write that got no clear answer may have happened, so the record must show it.
    pub(super) fn note_if_uncertain(&self, fault: Fault, change: ObjectChange) -> Fault {
        if !self.is_dry_run() && (fault.kind == ErrorKind::Timeout || fault.message.ends_with(MAY_HAVE_APPLIED)) {
            self.note(Change::Object(ObjectChange { uncertain: true, ..change }));
        }
        fault
    }

    pub(super) fn note(&self, mut change: Change) {
        let journal = &mut self.run.lock().journal;
        journal.diff_bytes += change.detail_size();
        if journal.diff_bytes > MAX_DIFF_BYTES {
            change.drop_details();
            journal.report.truncated = true;
        }
        journal.report.changes.push(change);
    }

    /// Masks all of it once more, since a value may have turned out secret after it was noted.
    pub fn report(&self) -> Report {
        let run = &mut *self.run.lock();
        let mut report = std::mem::take(&mut run.journal.report);
        if let Some(failure) = report.failure.as_mut().filter(|_| run.journal.failures > MAX_REMARKS) {
            failure.message += &format!("; and {} more", run.journal.failures - MAX_REMARKS);
        }
        let masker = &run.masker;
        for line in &mut report.logs {
            masker.string(&mut line.message);
            line.fields.values_mut().for_each(|value| _ = masker.value(value));
        }
        for change in &mut report.changes {
            match change {
                Change::Object(change) => {
                    masker.diff(&mut change.diff, change.object.resource == "secrets");
                    masker.string(&mut change.object.name);
                    change.object.namespace.iter_mut().for_each(|namespace| _ = masker.string(namespace));
                }
                Change::Http(change) => {
                    masker.string(&mut change.url);
                    change.body.iter_mut().for_each(|body| _ = masker.value(body));
                }
            }
        }
        report
    }
}
