//! The Prometheus series that scripts set.

use std::collections::{BTreeMap, HashMap};

use parking_lot::Mutex;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;

use crate::fault::Fault;

const MAX_SERIES_PER_CHORE: usize = 1000;
const MAX_LABELS: usize = 10;
const MAX_TEXT_BYTES: usize = 253;
/// The starts of the daemon's own metrics.
const RESERVED: [&str; 6] =
    ["kubechore_run", "kubechore_chore", "kubechore_last", "kubechore_leader", "kubechore_queue", "kubechore_trigger"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum MetricKind {
    Gauge,
    Counter,
}

type Labels = Vec<(String, String)>;

pub(super) struct Sample {
    kind: MetricKind,
    name: String,
    value: f64,
    labels: Labels,
}

impl Sample {
    pub fn new(kind: MetricKind, name: &str, value: f64, mut labels: Labels) -> Result<Self, Fault> {
        let refuse =
            |why: &str| Err(Fault::invalid(format!("metric `{}`: {why}", &name[..name.floor_char_boundary(80)])));
        if !is_identifier(name) || labels.iter().any(|(label, _)| !is_identifier(label) || label.starts_with("__")) {
            return refuse("the names of metrics and labels take letters, digits and _, and start with a letter");
        }
        if RESERVED.iter().any(|start| name.starts_with(start)) || labels.iter().any(|(label, _)| label == "chore") {
            return refuse("the daemon itself uses this name, or the label `chore`: pick another");
        }
        if labels.len() > MAX_LABELS || labels.iter().any(|(_, value)| value.len() > MAX_TEXT_BYTES) {
            return refuse("it may have 10 labels, with values of 253 bytes at most");
        }
        if !value.is_finite() || kind == MetricKind::Counter && value < 0.0 {
            return refuse("the value must be finite, and a counter only goes up");
        }
        labels.sort();
        // The encoder adds this suffix to every counter.
        let name = name.strip_suffix("_total").filter(|_| kind == MetricKind::Counter).unwrap_or(name).into();
        Ok(Self { kind, name, value, labels })
    }
}

fn is_identifier(text: &str) -> bool {
    text.len() <= MAX_TEXT_BYTES
        && text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

#[derive(Debug, Default)]
pub struct ScriptMetrics(Mutex<Series>);

#[derive(Debug, Default)]
struct Series {
    /// The first label of each series is its chore.
    families: BTreeMap<String, (MetricKind, BTreeMap<Labels, f64>)>,
    count_by_chore: HashMap<String, usize>,
}

impl ScriptMetrics {
    /// The error says why the sample was dropped.
    pub(super) fn record(&self, chore: &str, Sample { kind, name, value, mut labels }: Sample) -> Result<(), String> {
        labels.insert(0, ("chore".into(), chore.into()));
        let all = &mut *self.0.lock();
        let family = all.families.get(&name);
        if family.is_some_and(|(known, _)| *known != kind) {
            return Err(format!("metric `{name}` was dropped: it is already in use as the other type"));
        }
        if family.is_none_or(|(_, series)| !series.contains_key(&labels)) {
            let count = all.count_by_chore.entry(chore.into()).or_default();
            if *count >= MAX_SERIES_PER_CHORE {
                return Err(format!(
                    "a series of `{name}` was dropped: a chore may have {MAX_SERIES_PER_CHORE}, so use fewer label values"
                ));
            }
            *count += 1;
        }
        let stored = all.families.entry(name).or_insert((kind, BTreeMap::new())).1.entry(labels).or_default();
        *stored = if kind == MetricKind::Counter { *stored + value } else { value };
        Ok(())
    }

    /// Drops the chore's series of `name` that have all of `labels`.
    pub(super) fn remove(&self, chore: &str, name: &str, labels: &[(String, String)]) {
        let all = &mut *self.0.lock();
        let name = if all.families.contains_key(name) { name } else { name.strip_suffix("_total").unwrap_or(name) };
        let (Some((_, series)), Some(count)) = (all.families.get_mut(name), all.count_by_chore.get_mut(chore)) else {
            return;
        };
        let is_named = |own: &Labels, _: &mut f64| own[0].1 == chore && labels.iter().all(|label| own.contains(label));
        *count -= series.extract_if(.., is_named).count();
        if series.is_empty() {
            all.families.remove(name);
        }
    }

    /// Drops the series of the chores that `keep` rejects.
    pub fn retain(&self, keep: impl Fn(&str) -> bool) {
        let all = &mut *self.0.lock();
        all.count_by_chore.retain(|chore, _| keep(chore));
        all.families.retain(|_, (_, series)| {
            series.retain(|labels, _| labels.first().is_some_and(|(_, chore)| keep(chore)));
            !series.is_empty()
        });
    }
}

impl Collector for ScriptMetrics {
    fn encode(&self, mut encoder: DescriptorEncoder) -> std::fmt::Result {
        for (name, (kind, series)) in &self.0.lock().families {
            let metric_type = if *kind == MetricKind::Gauge { MetricType::Gauge } else { MetricType::Counter };
            let mut family = encoder.encode_descriptor(name, "Set by a script.", None, metric_type)?;
            for (labels, value) in series {
                let one = family.encode_family(labels)?;
                match kind {
                    MetricKind::Gauge => ConstGauge::new(*value).encode(one)?,
                    MetricKind::Counter => ConstCounter::new(*value).encode(one)?,
                }
            }
        }
        Ok(())
    }
}
