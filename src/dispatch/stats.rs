//! What each finished run adds to the metrics and the log.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use parking_lot::Mutex;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::metrics::histogram::Histogram;

use super::activity::Activity;
use crate::chore::{ChoreName, EventType};
use crate::meter::Meter;
use crate::run::{RunRecord, RunStatus};

const BUCKET_SECONDS: [f64; 9] = [0.005, 0.025, 0.1, 0.5, 2.0, 10.0, 30.0, 120.0, 600.0];
/// After a burst, a chore that keeps failing gets one line this often.
const FAILURE_LINE_EVERY: Duration = Duration::from_secs(5);
const FAILURE_LINE_BURST: u32 = 50;

/// The labels are chore names and fixed words, so their number is bounded.
#[derive(Debug, Default)]
pub(super) struct Stats(Mutex<BTreeMap<ChoreName, ChoreStats>>);

#[derive(Debug)]
struct ChoreStats {
    runs: HashMap<(EventType, RunStatus), u64>,
    durations: Histogram,
    last_success: Option<i64>,
    loops: u64,
    activity: Activity,
    failure_lines: Meter,
    /// Since the last line about a failure.
    unlogged: u64,
}

impl Default for ChoreStats {
    fn default() -> Self {
        Self {
            runs: HashMap::new(),
            durations: Histogram::new(BUCKET_SECONDS),
            last_success: None,
            loops: 0,
            activity: Activity::default(),
            failure_lines: Meter::default(),
            unlogged: 0,
        }
    }
}

impl Stats {
    pub fn count(&self, record: &RunRecord) {
        let mut all = self.0.lock();
        let stats = all.entry(record.chore.clone()).or_default();
        // A series that starts at zero lets `increase()` see the first failure.
        stats.runs.entry((record.event, RunStatus::Failed)).or_default();
        *stats.runs.entry((record.event, record.status)).or_default() += 1;
        if record.status != RunStatus::Skipped {
            stats.durations.observe(record.duration_ms as f64 / 1000.0);
        }
        if record.status == RunStatus::Succeeded {
            stats.last_success = Some(record.started_at.as_second() + (record.duration_ms / 1000) as i64);
        }
        let (cost, has_failed) = (record.cost(), record.status == RunStatus::Failed && !record.paused);
        if !record.dry_run && (has_failed || cost.writes > 0) {
            stats.activity.add(Timestamp::now(), cost, has_failed);
        }
    }

    pub fn activity(&self, chore: &ChoreName) -> Activity {
        self.0.lock().get(chore).map(|stats| stats.activity.clone()).unwrap_or_default()
    }

    pub fn count_loop(&self, chore: &ChoreName) {
        self.0.lock().entry(chore.clone()).or_default().loops += 1;
    }

    /// `None` if the chore has had too many lines about failures. Otherwise, how many were left out since the last.
    pub fn may_log_failure(&self, chore: &ChoreName) -> Option<u64> {
        let (mut all, now) = (self.0.lock(), Instant::now());
        let stats = all.entry(chore.clone()).or_default();
        if stats.failure_lines.debt(now) >= FAILURE_LINE_BURST * FAILURE_LINE_EVERY {
            stats.unlogged += 1;
            return None;
        }
        stats.failure_lines.charge(now, FAILURE_LINE_EVERY);
        Some(std::mem::take(&mut stats.unlogged))
    }

    pub fn retain(&self, keep: impl Fn(&ChoreName) -> bool) {
        self.0.lock().retain(|chore, _| keep(chore));
    }
}

impl Collector for Stats {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let all = self.0.lock();
        let mut runs = encoder.encode_descriptor("kubechore_runs", "Finished runs.", None, MetricType::Counter)?;
        for (chore, stats) in all.iter() {
            for ((event, status), count) in &stats.runs {
                let labels = [("chore", chore.as_str()), ("event", event.as_str()), ("status", status.as_str())];
                ConstCounter::new(*count).encode(runs.encode_family(&labels)?)?;
            }
        }
        let help = "How long runs take.";
        let mut durations =
            encoder.encode_descriptor("kubechore_run_duration_seconds", help, None, MetricType::Histogram)?;
        for (chore, stats) in all.iter() {
            stats.durations.encode(durations.encode_family(&[("chore", chore.as_str())])?)?;
        }
        let help = "When a run last succeeded.";
        let mut successes =
            encoder.encode_descriptor("kubechore_last_success_timestamp_seconds", help, None, MetricType::Gauge)?;
        for (chore, time) in all.iter().filter_map(|(chore, stats)| Some((chore, stats.last_success?))) {
            ConstGauge::new(time).encode(successes.encode_family(&[("chore", chore.as_str())])?)?;
        }
        let help = "Runs that were slowed as part of an endless chain.";
        let mut loops = encoder.encode_descriptor("kubechore_trigger_loops", help, None, MetricType::Counter)?;
        for (chore, stats) in all.iter() {
            ConstCounter::new(stats.loops).encode(loops.encode_family(&[("chore", chore.as_str())])?)?;
        }
        Ok(())
    }
}

/// A watch or admission run that succeeds and changes nothing is too common for the normal log.
pub(super) fn log(record: &RunRecord, stats: &Stats) {
    let (chore, run, event) = (record.chore.as_str(), record.id.as_str(), record.event.as_str());
    let namespace = record.object.as_ref().and_then(|object| object.namespace.as_deref());
    let name = record.object.as_ref().map(|object| object.name.as_str());
    let (caller, dry_run) = (record.caller.as_deref(), record.dry_run.then_some(true));
    let (changes, ms) = (record.changes.len(), record.duration_ms);
    let is_routine = name.is_some() && changes == 0;
    let is_denial = record.verdict.as_ref().is_some_and(|verdict| !verdict.allowed);
    match (&record.error, &record.reason) {
        (Some(error), _) => {
            let allowed = if name.is_some() { stats.may_log_failure(&record.chore) } else { Some(0) };
            let Some(unlogged) = allowed else { return };
            let (attempt, unlogged) = (record.attempt, (unlogged > 0).then_some(unlogged));
            tracing::warn!(chore, run, event, namespace, name, caller, attempt, unlogged, %error, "run failed")
        }
        (None, Some(reason)) if record.status == RunStatus::Pending => {
            tracing::warn!(chore, run, event, caller, reason, "a plan waits for approval")
        }
        (None, Some(reason)) => tracing::warn!(chore, run, event, reason, "run skipped"),
        _ if is_denial => tracing::info!(chore, run, event, namespace, name, caller, dry_run, ms, "request denied"),
        _ if is_routine => tracing::debug!(chore, run, event, namespace, name, ms, "run succeeded"),
        _ => tracing::info!(chore, run, event, namespace, name, caller, dry_run, changes, ms, "run succeeded"),
    }
}
