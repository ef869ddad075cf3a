//! What a run said and did, within a fixed size.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::{Map, Value};

use crate::chore::{ChoreName, ChoreSpec, EventType};
use crate::clock::Clock;
use crate::effect::Note;
use crate::masker::{MAX_MESSAGE_BYTES, Masker};
use crate::run::{CHANGE_BYTES, Change, Enqueued, LogLevel, LogLine, RunError, STATE_RESOURCE};

const MAX_LOG_LINES: usize = 1000;
const MAX_LOG_BYTES: usize = 1 << 20;
/// Past this, or an eighth of the run's memory, changes are listed without their diffs.
const MAX_DIFF_BYTES: usize = 4 << 20;
/// `limits.writes` bounds the other changes.
const MAX_STATE_CHANGES: usize = 1000;
const MAX_REMARKS: usize = 20;
const SHORTEST_REQUEUE: Duration = Duration::from_millis(100);
const LONGEST_REQUEUE: Duration = Duration::from_secs(365 * 86_400);

/// The guard's part of a run record.
#[derive(Default)]
pub struct Report {
    pub logs: Vec<LogLine>,
    pub changes: Vec<Change>,
    pub unchanged_writes: u64,
    pub unchanged: Vec<(usize, Change)>,
    /// What the script gave to `fail`, all in one.
    pub failure: Option<RunError>,
    pub warnings: Vec<String>,
    pub requeue_after: Option<Duration>,
    pub enqueued: BTreeSet<Enqueued>,
    pub truncated: bool,
}

pub struct ReportBuilder {
    chore: ChoreName,
    run_id: String,
    clock: Clock,
    is_admission: bool,
    list_unchanged: bool,
    report: Report,
    log_bytes: usize,
    enqueued_bytes: usize,
    diff_bytes: usize,
    most_diff_bytes: usize,
    state_changes: usize,
    /// How many changes `take_news` has given.
    told: usize,
    failures: usize,
    /// Past the cap it is still kept, since a script often ends with a summary.
    last_failure: String,
}

impl ReportBuilder {
    pub fn new(spec: &ChoreSpec, run_id: String, clock: Clock, event: EventType, list_unchanged: bool) -> Self {
        Self {
            chore: spec.name.clone(),
            run_id,
            clock,
            is_admission: event.is_admission(),
            list_unchanged,
            report: Report::default(),
            log_bytes: 0,
            enqueued_bytes: 0,
            diff_bytes: 0,
            most_diff_bytes: MAX_DIFF_BYTES.min(spec.limits.memory as usize / 8),
            state_changes: 0,
            told: 0,
            failures: 0,
            last_failure: String::new(),
        }
    }

    pub fn held_bytes(&self) -> usize {
        self.log_bytes
            + self.enqueued_bytes
            + self.diff_bytes.min(self.most_diff_bytes)
            + self.report.changes.len() * CHANGE_BYTES
    }

    pub fn add_unchanged(&mut self, write: Change) {
        self.report.unchanged_writes += 1;
        if self.list_unchanged {
            self.report.unchanged.push((self.report.changes.len(), write));
        }
    }

    pub fn add_note(&mut self, note: &Note) {
        match note {
            Note::Log { level, message, fields } => self.log(*level, message, fields),
            Note::Warn(message) if !self.is_admission => self.log(LogLevel::Warn, message, &Map::new()),
            Note::Warn(message) => {
                if self.report.warnings.len() < MAX_REMARKS {
                    self.report.warnings.push(message.clone());
                }
            }
            Note::Fail(error) => {
                self.failures += 1;
                match &mut self.report.failure {
                    None => self.report.failure = Some(error.clone()),
                    // Such a run must not be tried again, or pass for whole, whatever failed before.
                    Some(first) if error.is_at_change_limit() || (error.kind.is_fatal() && !first.kind.is_fatal()) => {
                        *first = RunError {
                            message: format!("{}; before that: {}", error.message, first.message),
                            ..error.clone()
                        };
                    }
                    Some(first) if self.failures <= MAX_REMARKS => first.message += &format!("; {}", error.message),
                    Some(_) => self.last_failure.clone_from(&error.message),
                }
            }
            Note::Enqueue(enqueued) => {
                if self.report.enqueued.insert(enqueued.clone()) {
                    self.enqueued_bytes += enqueued.size();
                }
            }
            // Of several calls, the soonest stands.
            Note::Requeue(after) => {
                let after = (*after).clamp(SHORTEST_REQUEUE, LONGEST_REQUEUE);
                self.report.requeue_after = Some(self.report.requeue_after.map_or(after, |earlier| earlier.min(after)));
            }
        }
    }

    /// Into the record and the daemon's log. Past the cap, lines are dropped.
    fn log(&mut self, level: LogLevel, message: &str, fields: &Map<String, Value>) {
        if self.report.logs.len() >= MAX_LOG_LINES || self.log_bytes > MAX_LOG_BYTES {
            self.report.truncated = true;
            return;
        }
        let mut line = LogLine { time: self.clock.now(), level, message: message.into(), fields: fields.clone() };
        if line.fields_size() > MAX_MESSAGE_BYTES {
            line.fields = Map::from_iter([("omitted".into(), "the fields took more than 8 KiB".into())]);
        }
        let fields = (!line.fields.is_empty()).then(|| tracing::field::display(Value::from(line.fields.clone())));
        let (chore, run) = (self.chore.as_str(), self.run_id.as_str());
        match level {
            LogLevel::Info => tracing::info!(target: "script", chore, run, fields, "{message}"),
            LogLevel::Warn => tracing::warn!(target: "script", chore, run, fields, "{message}"),
            LogLevel::Error => tracing::error!(target: "script", chore, run, fields, "{message}"),
        }
        self.log_bytes += message.len() + line.fields_size();
        self.report.logs.push(line);
    }

    pub fn add_change(&mut self, mut change: Change) {
        // A change that may have happened is too rare to flood the record, and too important to leave out.
        if matches!(&change, Change::Object(change) if change.object.resource == STATE_RESOURCE && !change.uncertain) {
            self.state_changes += 1;
            if self.state_changes > MAX_STATE_CHANGES {
                self.report.truncated = true;
                return;
            }
        }
        self.diff_bytes += change.detail_size();
        if self.diff_bytes > self.most_diff_bytes {
            change.drop_details();
            self.report.truncated = true;
        }
        self.report.changes.push(change);
    }

    /// The changes since the last call, with no diffs.
    pub fn take_news(&mut self, masker: &Masker) -> Vec<Change> {
        let told = std::mem::replace(&mut self.told, self.report.changes.len());
        let mut news: Vec<Change> = self.report.changes.iter().skip(told).map(Change::without_details).collect();
        news.iter_mut().for_each(|change| mask(change, masker));
        news
    }

    /// Masks all of it once more, since a value may have turned out secret after it was noted.
    pub fn finish(&mut self, masker: &Masker) -> Report {
        let mut report = std::mem::take(&mut self.report);
        if let Some(failure) = &mut report.failure
            && self.failures > MAX_REMARKS
        {
            failure.message += &format!("; and {} more", self.failures - MAX_REMARKS);
            if !self.last_failure.is_empty() {
                failure.message += &format!(", the last being: {}", self.last_failure);
            }
        }
        for line in &mut report.logs {
            masker.string(&mut line.message);
            masker.map(&mut line.fields);
        }
        report.changes.iter_mut().for_each(|change| mask(change, masker));
        report
    }
}

fn mask(change: &mut Change, masker: &Masker) {
    match change {
        Change::Object(change) => {
            masker.diff(&mut change.diff, change.object.resource == "secrets");
            masker.string(&mut change.object.name);
            if let Some(why) = &mut change.beyond_undo {
                masker.string(why);
            }
            if let Some(namespace) = &mut change.object.namespace {
                masker.string(namespace);
            }
        }
        Change::Http(change) => {
            masker.string(&mut change.url);
            if let Some(body) = &mut change.body {
                masker.value(body);
            }
        }
    }
}
