//! A script's own Prometheus series.

use std::collections::BTreeSet;

use rhai::{Dynamic, Map};

use crate::effect::{Effect, Metric, MetricKind};
use crate::kubernetes::quantity::Quantity;
use crate::script::api::Api;
use crate::script::error::{Throws, invalid};
use crate::script::run::host;
use crate::script::show;

pub fn declare(api: &mut Api) {
    let kinds = [
        (
            MetricKind::Gauge,
            "metrics::gauge(name, value, labels?)",
            "Sets a series on the daemon's `/metrics` to a number or a quantity. It gains the label `chore`. A dry run \
             records nothing.",
            r#"metrics::gauge("team_pods", kube("pods", "team-a").count(), #{ team: "a" })"#,
        ),
        (
            MetricKind::Counter,
            "metrics::counter(name, value, labels?)",
            "Adds to a counter.",
            r#"metrics::counter("restarts_total", 1)"#,
        ),
    ];
    for (kind, signature, description, example) in kinds {
        api.declare(signature, description)
            .example(example, "null")
            .bind(move |name: &str, value: Dynamic| metric(kind, name, &value, &Map::new()))
            .bind(move |name: &str, value: Dynamic, labels: Map| metric(kind, name, &value, &labels));
    }

    api.declare(
        "metrics::gauges(name, label, values, labels?)",
        "Sets a gauge for each entry of a map, with its key as that label. It drops the chore's other series of \
         that name which have `labels`, so a key that is gone leaves no stale series.",
    )
    .example(r#"metrics::gauges("team_pods", "app", #{ web: 2, db: 1 }, #{ team: "a" })"#, "null")
    .bind(|name: &str, label: &str, values: Map| gauges(name, label, values, Map::new()))
    .bind(gauges);

    api.declare("metrics::remove(name, labels?)", "Drops the chore's series of that name which have those labels.")
        .example(r#"metrics::remove("team_pods", #{ team: "a" })"#, "null")
        .bind(|name: &str| remove(name, &Map::new(), &BTreeSet::new()))
        .bind(|name: &str, labels: Map| remove(name, &labels, &BTreeSet::new()));
}

fn metric(kind: MetricKind, name: &str, value: &Dynamic, labels: &Map) -> Throws<()> {
    let number = value.as_float().or_else(|_| value.as_int().map(|int| int as f64)).ok();
    let number = number.or_else(|| value.read_lock::<Quantity>().map(|amount| amount.to_float()));
    let number = number.ok_or_else(|| invalid(format!("a metric needs a number, not {}", show::type_name(value))))?;
    let labels = label_pairs(labels)?;
    host(|host| host.set_metric(Metric { kind, name: name.into(), value: number, labels: labels.clone() })).map(drop)
}

fn gauges(name: &str, label: &str, values: Map, mut labels: Map) -> Throws<()> {
    // Stale series go first, which leaves room for the new ones.
    remove(name, &labels, &values.keys().map(|key| (label.into(), key.to_string())).collect())?;
    for (key, value) in values {
        labels.insert(label.into(), key.into());
        metric(MetricKind::Gauge, name, &value, &labels)?;
    }
    Ok(())
}

fn remove(name: &str, labels: &Map, except: &BTreeSet<(String, String)>) -> Throws<()> {
    let labels = label_pairs(labels)?;
    let effect = || Effect::RemoveMetric { name: name.into(), labels: labels.clone(), except: except.clone() };
    host(|host| host.send(effect())).map(drop)
}

/// To Prometheus, an empty label is a missing one.
fn label_pairs(labels: &Map) -> Throws<Vec<(String, String)>> {
    labels.iter().map(|(name, value)| Ok((name.to_string(), show::text(value)?))).collect()
}
