//! The metrics that are read off the daemon's present state at each scrape.

use std::fmt;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;

use crate::cluster::lease::Leadership;
use crate::dispatch::Dispatcher;
use crate::library::Library;
use crate::log_queue;
use crate::status::Impairment;

pub(super) struct Gauges {
    pub library: Library,
    pub leadership: Leadership,
    pub dispatcher: Dispatcher,
}

impl fmt::Debug for Gauges {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Gauges")
    }
}

impl Collector for Gauges {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let snapshot = self.library.borrow().clone();
        let shared = self.dispatcher.conditions();
        let flag = |set: bool| ConstGauge::new(i64::from(set));
        flag(self.leadership.is_leader()).encode(encoder.encode_descriptor(
            "kubechore_leader",
            "1 on the leader.",
            None,
            MetricType::Gauge,
        )?)?;

        let help = "1 if the chore's latest edit failed to load.";
        let mut family = encoder.encode_descriptor("kubechore_chore_load_error", help, None, MetricType::Gauge)?;
        for (chore, entry) in &snapshot.entries {
            flag(!entry.errors.is_empty()).encode(family.encode_family(&[("chore", chore.as_str())])?)?;
        }
        let mut family =
            encoder.encode_descriptor("kubechore_queue_depth", "Watch events that wait.", None, MetricType::Gauge)?;
        for chore in snapshot.entries.keys() {
            ConstGauge::new(shared.backlog.of(chore).waiting as i64)
                .encode(family.encode_family(&[("chore", chore.as_str())])?)?;
        }
        let mut family = encoder.encode_descriptor(
            "kubechore_trigger_waiting",
            "1 if the trigger can't fire.",
            None,
            MetricType::Gauge,
        )?;
        for spec in snapshot.entries.values().filter_map(|entry| Some(&entry.chore.as_ref()?.spec)) {
            for trigger in &spec.triggers {
                let labels = [("chore", spec.name.as_str()), ("trigger", trigger.name.as_str())];
                flag(shared.status.health(&spec.name, &trigger.name).waiting.is_some())
                    .encode(family.encode_family(&labels)?)?;
            }
        }

        let loaded = snapshot.entries.values().filter_map(|entry| entry.chore.as_ref());
        let conditions: Vec<_> = loaded.map(|chore| (chore.spec.name.as_str(), shared.of(chore))).collect();
        let help = "How many of the chore's triggers and objects had a last real run that failed.";
        let mut family = encoder.encode_descriptor("kubechore_chore_failing", help, None, MetricType::Gauge)?;
        for (chore, condition) in &conditions {
            ConstGauge::new(condition.failing_count as i64).encode(family.encode_family(&[("chore", *chore)])?)?;
        }
        let help = "1 while the chore is slowed, behind, stopped by a limit or reading a stale cache.";
        let mut family = encoder.encode_descriptor("kubechore_chore_impaired", help, None, MetricType::Gauge)?;
        for (chore, condition) in &conditions {
            for impairment in Impairment::ALL {
                let is_impaired = condition.notices.iter().any(|notice| notice.impairment == Some(impairment));
                flag(is_impaired)
                    .encode(family.encode_family(&[("chore", *chore), ("reason", impairment.as_str())])?)?;
            }
        }
        let help = "1 while the chore is paused, by a person or by its budget.";
        let mut family = encoder.encode_descriptor("kubechore_chore_paused", help, None, MetricType::Gauge)?;
        for (chore, condition) in &conditions {
            flag(condition.pause.is_some()).encode(family.encode_family(&[("chore", *chore)])?)?;
        }
        let (help, plans) = ("Plans that wait for approval.", self.dispatcher.history().pending());
        let mut family = encoder.encode_descriptor("kubechore_chore_pending_plans", help, None, MetricType::Gauge)?;
        for (chore, _) in &conditions {
            let count = plans.iter().filter(|plan| plan.chore.as_str() == *chore).count();
            ConstGauge::new(count as i64).encode(family.encode_family(&[("chore", *chore)])?)?;
        }
        let help = "Log lines that were dropped because nothing read stderr.";
        let dropped = encoder.encode_descriptor("kubechore_log_lines_dropped", help, None, MetricType::Counter)?;
        ConstCounter::new(log_queue::dropped_lines()).encode(dropped)
    }
}
