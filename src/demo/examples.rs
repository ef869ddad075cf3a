//! What the examples of the script reference expect, so that they work in the scratchpad.

use std::sync::Arc;

use bytes::Bytes;
use futures::future::BoxFuture;
use serde_json::{Value, json};

use super::part::Part;
use crate::chore::permission::{ResourceGrant, Verb};
use crate::chore::settings::Settings;
use crate::clock::Clock;
use crate::cluster::Cluster;
use crate::cluster::embedded::{Embedded, Log};
use crate::kubernetes::resource::ResourceName;

const NAMESPACE: &str = "team-a";

pub fn part() -> Arc<dyn Part> {
    Arc::new(Examples)
}

/// An empty second cluster. It has no kubeconfig, so the config file can't grant it.
pub fn garden(settings: &mut Settings) -> Cluster {
    let (cluster, resource) = ("garden".to_owned(), ResourceName::new("pods", ""));
    let garden = Cluster::new(&cluster, Embedded::new(Clock::system()).client());
    let grant = ResourceGrant { cluster, resource, verbs: vec![Verb::List], namespaces: None, names: None };
    if let Some(adhoc) = &mut settings.adhoc {
        adhoc.permissions.resources.push(grant);
    }
    garden
}

struct Examples;

impl Part for Examples {
    fn seed(&self, cluster: &Embedded) -> Result<(), String> {
        let named = |name: &str| json!({"name": name, "namespace": NAMESPACE, "labels": {"app": "web"}});
        let certificate = expiring_certificate().map_err(|error| error.to_string())?;
        for object in [
            json!({"kind": "Namespace", "metadata": {"name": NAMESPACE}}),
            json!({"kind": "ConfigMap", "metadata": named("settings"), "data": {"mode": "slow"}}),
            json!({"kind": "Secret", "metadata": named("web-tls"), "stringData": {"tls.crt": certificate}}),
            json!({"kind": "Pod", "metadata": named("web-0")}),
            json!({"kind": "Pod", "metadata": named("web-1")}),
            json!({"kind": "Deployment", "metadata": named("web"), "spec": {"replicas": 2}}),
        ] {
            cluster.put(object)?;
        }
        let (namespace, pod, text) = (NAMESPACE.into(), "web-0".into(), "starting\nlistening\n".into());
        cluster.add_log(Log { namespace, pod, container: None, previous: false, text });
        Ok(())
    }

    fn answer(&self, _: &Embedded, request: &http::Request<Bytes>) -> Option<(u16, Value)> {
        (request.uri().host()? == "example.com").then(|| (200, json!({"ok": true})))
    }

    fn live(self: Arc<Self>, _: Embedded) -> BoxFuture<'static, Result<(), String>> {
        Box::pin(async { Ok(()) })
    }
}

fn expiring_certificate() -> Result<String, rcgen::Error> {
    let mut params = rcgen::CertificateParams::new(["web.example.com".into()])?;
    params.not_after = time::OffsetDateTime::now_utc() + time::Duration::days(20);
    Ok(params.self_signed(&rcgen::KeyPair::generate()?)?.pem())
}
