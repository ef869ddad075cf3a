//! A team's virtual clusters under a ClusterSet, and the embedded cluster's calls to admission chores.

use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures::future::BoxFuture;
use serde_json::{Value, json};

use super::part::{Part, World};
use crate::admission::{Hook, Reviewer, hooks};
use crate::cluster::embedded::{Embedded, Phase, Resource};
use crate::cluster::{Cluster, Request};
use crate::kubernetes::selector::Selector;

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

    fn live(self: Arc<Self>, world: World) -> BoxFuture<'static, Result<(), String>> {
        Box::pin(async move {
            let api = Cluster::new("", world.cluster.client());
            world.cluster.clone().set_admission(move |phase, request| Box::pin(admit(world.clone(), phase, request)));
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

/// What an API server does with the webhook configurations: calls each trigger that fits, in order.
async fn admit(world: World, phase: Phase, mut request: Value) -> Result<Option<Value>, String> {
    let snapshot = world.library.borrow().clone();
    let reviewer = Reviewer::new(world.library.clone(), world.dispatcher.clone(), false);
    let mut changed = false;
    let of_phase: Vec<_> =
        hooks(&snapshot).filter(|hook| hook.trigger.mutating == matches!(phase, Phase::Mutate)).collect();
    for hook in of_phase {
        if !fits(hook, &request, &world.cluster) {
            continue;
        }
        let body = json!({"request": request}).to_string().into();
        let review = reviewer.answer(&hook.chore.spec.name, hook.trigger_name, &body).await;
        let response = review.map_err(|error| error.to_string())?["response"].take();
        if response["allowed"] != true {
            let message = response["status"]["message"].as_str().unwrap_or_default();
            return Err(format!("admission webhook \"{}\" denied the request: {message}", hook.name()));
        }
        if let Some(patch) = response["patch"].as_str() {
            apply(&mut request["object"], patch).map_err(|error| error.to_string())?;
            changed = true;
        }
    }
    Ok(changed.then(|| request["object"].take()))
}

fn fits(hook: Hook<'_>, request: &Value, cluster: &Embedded) -> bool {
    let (trigger, namespace) = (hook.trigger, request["namespace"].as_str().unwrap_or_default());
    let selects = |selector: &str, object: &Value| {
        selector.parse::<Selector>().is_ok_and(|selector| selector.matches(&object["metadata"]["labels"]))
    };
    let selects_namespace = || {
        let wanted = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}});
        let mut found = cluster.find(&wanted).ok().flatten().unwrap_or(wanted);
        found["metadata"]["labels"]["kubernetes.io/metadata.name"] = namespace.into();
        selects(&hook.namespace_selector(super::NAMESPACE), &found)
    };
    let mut objects = [&request["object"], &request["oldObject"]].into_iter().filter(|object| object.is_object());
    request["resource"]["group"] == trigger.resource.group
        && request["resource"]["resource"] == trigger.resource.rule_resource()
        && trigger.operations.iter().any(|operation| request["operation"] == *operation)
        && objects.any(|object| selects(&trigger.object_selector, object))
        && (namespace.is_empty() || selects_namespace())
}

fn apply(object: &mut Value, encoded: &str) -> anyhow::Result<()> {
    let patch: json_patch::Patch = serde_json::from_slice(&BASE64_STANDARD.decode(encoded)?)?;
    Ok(json_patch::patch(object, &patch)?)
}
