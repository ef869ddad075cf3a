//! A team's virtual clusters under a ClusterSet.

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use serde_json::{Value, json};

use super::part::Part;
use crate::cluster::embedded::{Embedded, Resource};
use crate::cluster::{Cluster, Request};

const NAMESPACE: &str = "virtual-clusters";
const CLUSTERS: &str = "/apis/k3k.io/v1alpha1/namespaces/virtual-clusters/clusters";
const PAUSE: Duration = Duration::from_secs(30);

struct VirtualClusters;

pub fn part() -> Arc<dyn Part> {
    Arc::new(VirtualClusters)
}

impl Part for VirtualClusters {
    fn seed(&self, cluster: &Embedded) -> Result<(), String> {
        cluster.install(Resource::custom(&"clusters.v1alpha1.k3k.io".parse()?, "Cluster"));
        cluster.install(Resource::custom(&"clustersets.v1alpha1.k3k.io".parse()?, "ClusterSet"));
        let defaults =
            json!({"serverLimit": {"cpu": "1", "memory": "2Gi"}, "workerLimit": {"cpu": "500m", "memory": "1Gi"}});
        let spec = json!({
            "maxLimits": {"cpu": "8", "memory": "16Gi"},
            "defaultLimits": defaults,
            "defaultNodeSelector": {"pool": "tenants"},
        });
        cluster.put(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE}}))?;
        cluster.put(manifest("k3k.io/v1alpha1", "ClusterSet", "team", json!({"spec": spec})))?;
        cluster.put(manifest(
            "v1",
            "Secret",
            "dev-bootstrap",
            json!({"stringData": {"bootstrap": "made-up-token"}}),
        ))?;
        Ok(())
    }

    fn live(self: Arc<Self>, cluster: Embedded) -> BoxFuture<'static, Result<(), String>> {
        Box::pin(async move {
            let api = Cluster::new("", cluster.client());
            create_cluster(&api, "dev", 1, 2).await;
            for (name, label, role) in [("dev-server-0", "role", "server"), ("dev-agent-0", "type", "agent")] {
                let containers = json!([{"name": "k3s", "image": "rancher/k3s"}]);
                let rest = json!({"metadata": {"labels": {"cluster": "dev", label: role}}, "spec": {"containers": containers}});
                let pods = format!("/api/v1/namespaces/{NAMESPACE}/pods");
                attempt(&api, Request::create(pods, &manifest("v1", "Pod", name, rest))).await;
            }
            loop {
                create_cluster(&api, "preview", 1, 4).await;
                create_cluster(&api, "load-test", 3, 10).await;
                tokio::time::sleep(PAUSE).await;
                for name in ["preview", "load-test"] {
                    attempt(&api, Request::delete(format!("{CLUSTERS}/{name}"), &json!({}))).await;
                }
                tokio::time::sleep(PAUSE).await;
            }
        })
    }
}

fn manifest(api_version: &str, kind: &str, name: &str, rest: Value) -> Value {
    let mut object =
        json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "namespace": NAMESPACE}});
    json_patch::merge(&mut object, &rest);
    object
}

async fn create_cluster(api: &Cluster, name: &str, servers: u32, agents: u32) {
    let spec = json!({"spec": {"servers": servers, "agents": agents}});
    attempt(api, Request::create(CLUSTERS, &manifest("k3k.io/v1alpha1", "Cluster", name, spec))).await;
}

/// A refusal is part of the show, and whoever edits the chores decides what is refused.
async fn attempt(api: &Cluster, request: Request) {
    if let Err(fault) = api.send(request).await {
        tracing::debug!("the demo's team was refused: {fault}");
    }
}
