//! The Prometheus series that scripts set.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use parking_lot::Mutex;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;

use crate::chore::ChoreName;
use crate::effect::{Labels, Metric, MetricKind};

const MAX_SERIES_PER_CHORE: usize = 1000;
/// Of one series' name and labels. A tenant's chores also share the number of series.
const MAX_TENANT_SERIES_BYTES: usize = 1024;

#[derive(Debug, Default)]
pub struct ScriptMetrics(Mutex<Series>);

#[derive(Debug, Default)]
struct Series {
    /// The first label of each series is its chore.
    families: BTreeMap<String, (MetricKind, BTreeMap<Labels, f64>)>,
    count_by_chore: HashMap<ChoreName, usize>,
}

impl Series {
    fn check_tenant(&self, chore: &ChoreName, name: &str, labels: &Labels) -> Result<(), String> {
        let siblings = self.count_by_chore.iter().filter(|(other, _)| other.party() == chore.party());
        let bytes = name.len() + labels.iter().map(|(key, value)| key.len() + value.len()).sum::<usize>();
        if siblings.map(|(_, count)| count).sum::<usize>() < MAX_SERIES_PER_CHORE && bytes <= MAX_TENANT_SERIES_BYTES {
            return Ok(());
        }
        Err(format!(
            "a series of `{name}` was dropped: a tenant may have {MAX_SERIES_PER_CHORE}, each of {MAX_TENANT_SERIES_BYTES} \
             bytes at most, so use fewer or shorter labels"
        ))
    }
}

impl ScriptMetrics {
    /// The error says why the sample was dropped.
    pub(super) fn record(&self, chore: &ChoreName, metric: Metric) -> Result<(), String> {
        let Metric { kind, mut name, value, mut labels } = metric;
        // The encoder adds this suffix to every counter.
        if let (MetricKind::Counter, Some(stem)) = (kind, name.strip_suffix("_total")) {
            name = stem.into();
        }
        name.insert_str(0, &prefix(chore));
        labels.sort();
        labels.insert(0, ("chore".into(), chore.to_string()));
        let all = &mut *self.0.lock();
        let family = all.families.get(&name);
        if family.is_some_and(|(known, _)| *known != kind) {
            return Err(format!("metric `{name}` was dropped: it is already in use as the other type"));
        }
        if family.is_none_or(|(_, series)| !series.contains_key(&labels)) {
            if chore.tenant().is_some() {
                all.check_tenant(chore, &name, &labels)?;
            }
            let count = all.count_by_chore.entry(chore.clone()).or_default();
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

    /// Drops the chore's series of `name` that have all of `labels` and none of `except`.
    pub(super) fn remove(&self, chore: &ChoreName, name: &str, labels: &Labels, except: &BTreeSet<(String, String)>) {
        let (all, name) = (&mut *self.0.lock(), &*(prefix(chore) + name));
        let name = if all.families.contains_key(name) { name } else { name.strip_suffix("_total").unwrap_or(name) };
        let (Some((_, series)), Some(count)) = (all.families.get_mut(name), all.count_by_chore.get_mut(chore)) else {
            return;
        };
        let is_named = |own: &Labels, _: &mut f64| {
            own[0].1 == chore.as_str()
                && labels.iter().all(|label| own.contains(label))
                && !own.iter().any(|label| except.contains(label))
        };
        *count -= series.extract_if(.., is_named).count();
        if series.is_empty() {
            all.families.remove(name);
        }
    }

    /// Drops the series of the chores that `keep` rejects.
    pub fn retain(&self, keep: impl Fn(&ChoreName) -> bool) {
        let all = &mut *self.0.lock();
        all.count_by_chore.retain(|chore, _| keep(chore));
        all.families.retain(|_, (_, series)| {
            series.retain(|labels, _| all.count_by_chore.contains_key(labels[0].1.as_str()));
            !series.is_empty()
        });
    }
}

/// A script's names have no colon, so a tenant can neither add to another's metric nor learn that it exists.
fn prefix(chore: &ChoreName) -> String {
    chore.tenant().map(|tenant| format!("tenant:{}:", tenant.replace('-', "_"))).unwrap_or_default()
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
