//! A small Kyma and Gardener landscape for the fleet scripts, with a KEB and a billing sink that answer in memory.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::future::BoxFuture;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::part::{Edit, Part};
use crate::cluster::embedded::Embedded;
use crate::config::yaml;

const TICK: Duration = Duration::from_secs(5);
/// The ticks that a Runtime takes from its creation to its end.
const ROUND: u64 = 16;

pub fn part() -> Arc<dyn Part> {
    Arc::new(Fleet)
}

struct Fleet;

const fn edit(file: &'static str, from: &'static str, to: &'static str) -> Edit {
    Edit { file, from, to }
}

const EDITS: &[Edit] = &[
    edit("schedules/heartbeat.yaml", "namespace: default", "namespace: extension-provider-aws"),
    edit("schedules/heartbeat.yaml", "intervalSeconds: 30", "intervalSeconds: 10"),
    edit("schedules/heartbeat-check.yaml", r#"seedName: """#, "seedName: demo"),
    edit("schedules/heartbeat-check.yaml", "threshold: 5m", "threshold: 25s"),
    edit("schedules/heartbeat-check.yaml", "* * * * *", "@every 10s"),
    edit("schedules/cleanup.yaml", r#"kebUrl: """#, "kebUrl: https://keb.demo.invalid"),
    edit("schedules/cleanup.yaml", "0 0 * * *", "@every 1m"),
    edit("schedules/billing.yaml", r#"sinkUrl: """#, "sinkUrl: https://sink.demo.invalid/events"),
    edit("schedules/ttl.yaml", "warnBefore: 1h", "warnBefore: 30s"),
    edit("schedules/ttl.yaml", "* * * * *", "@every 15s"),
];

impl Part for Fleet {
    fn edits(&self) -> &'static [Edit] {
        EDITS
    }

    fn seed(&self, cluster: &Embedded) -> Result<(), String> {
        let manifests: Vec<Value> =
            yaml::parse_all("world.yaml", include_str!("fleet/world.yaml")).map_err(|error| error.to_string())?;
        for manifest in manifests {
            cluster.put(manifest)?;
        }
        Ok(())
    }

    fn answer(&self, _cluster: &Embedded, request: &http::Request<Bytes>) -> Option<(u16, Value)> {
        match (request.uri().host()?, request.method().as_str()) {
            ("keb.demo.invalid", "GET") => Some((200, keb_runtimes(request.uri().query().unwrap_or_default()))),
            ("keb.demo.invalid", "DELETE") => Some((202, json!({"operation": "demo"}))),
            ("sink.demo.invalid", "POST") => Some((201, json!({}))),
            _ => None,
        }
    }

    fn live(self: Arc<Self>, cluster: Embedded) -> BoxFuture<'static, Result<(), String>> {
        Box::pin(async move {
            for tick in 0.. {
                advance(&cluster, tick / ROUND, tick % ROUND)?;
                tokio::time::sleep(TICK).await;
            }
            Ok(())
        })
    }
}

fn keb_runtimes(query: &str) -> Value {
    let wanted = url::form_urlencoded::parse(query.as_bytes()).find(|(key, _)| key == "shoot").map(|(_, name)| name);
    let rows: Vec<_> = [("checkout", "succeeded"), ("analytics", "updating"), ("half-removed", "deprovisionincomplete")]
        .into_iter()
        .filter(|(shoot, _)| wanted.as_ref().is_none_or(|wanted| wanted == shoot))
        .map(|(shoot, state)| {
            json!({"instanceID": shoot, "shootName": shoot, "servicePlanID": "aws", "status": {"state": state}})
        })
        .collect();
    json!({"count": rows.len(), "totalCount": rows.len(), "data": rows})
}

/// In each round a trial cluster comes and goes, a ConfigMap expires, and one extension stops for a while.
fn advance(cluster: &Embedded, round: u64, step: u64) -> Result<(), String> {
    if step < ROUND / 2 {
        let renewed =
            json!({"spec": {"holderIdentity": "networking", "renewTime": format!("{:.6}", Timestamp::now())}});
        change(cluster, &named("Lease", "extension-networking", "gardener-extensions-heartbeat"), renewed)?;
    }

    let name = format!("trial-{}", round + 1);
    let trial = named("Runtime", "kcp-system", &name);
    let state = |state: &str| json!({"status": {"state": state}});
    match step {
        0 => {
            let ttl = json!({"metadata": {"annotations": {"kubechore.dev/ttl": "45s"}}});
            change(cluster, &named("ConfigMap", "previews", "scratch"), ttl)?;
            let labels = json!({
                "kyma-project.io/global-account-id": "example",
                "kyma-project.io/subaccount-id": "research",
                "kyma-project.io/broker-plan-name": "trial",
            });
            let metadata = json!({"labels": labels, "finalizers": ["demo.invalid/deprovision"]});
            change(cluster, &trial, json!({"metadata": metadata, "spec": {"shoot": {"name": name}}}))
        }
        1 | 6 => change(cluster, &trial, state("Pending")),
        2 | 8 => change(cluster, &trial, state("Ready")),
        7 => change(cluster, &trial, state("Failed")),
        12 => change(cluster, &trial, json!({"metadata": {"deletionTimestamp": format!("{:.0}", Timestamp::now())}})),
        14 => cluster.remove(&trial).map(drop),
        _ => Ok(()),
    }
}

fn named(kind: &str, namespace: &str, name: &str) -> Value {
    json!({"kind": kind, "metadata": {"namespace": namespace, "name": name}})
}

/// Merges `patch` into an object, which is made anew if a script has deleted it.
fn change(cluster: &Embedded, reference: &Value, patch: Value) -> Result<(), String> {
    let mut object = cluster.find(reference)?.unwrap_or_else(|| reference.clone());
    json_patch::merge(&mut object, &patch);
    cluster.put(object).map(drop)
}
