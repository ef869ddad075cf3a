//! The conversion of one CRD, as the API server has it.
//!
//! Nothing here ever takes a conversion away. With the strategy `None`, the server would serve each object in every
//! version unconverted, and store what clients then write back.

use serde_json::{Value, json};

use super::certificates::Authorities;
use super::configuration::bundle_of;
use super::options::Endpoint;
use crate::cluster::lease::Fence;
use crate::cluster::{Cluster, PatchKind, Request};
use crate::encoding::sha256_hex;
use crate::fault::Fault;
use crate::kubernetes::decode;
use crate::kubernetes::resource::ResourceName;

/// Names an installation, and a digest of the one address that it may replace. That lets it move, and still leaves
/// alone a webhook that someone has set since.
const CONVERTED_BY: &str = "kubechore.dev/converted-by";

pub struct Definition {
    name: String,
    stored: Value,
}

impl Definition {
    pub async fn read(cluster: &Cluster, resource: &ResourceName) -> Result<Self, Fault> {
        let name = resource.to_string();
        let body = cluster
            .send(Request::get(path(&name)))
            .await
            .map_err(|fault| fault.during(format!("can't read the CRD {name}")))?;
        Ok(Self { name, stored: decode(&body)? })
    }

    /// `Null` if no webhook converts it.
    fn client_config(&self) -> &Value {
        &self.stored["spec"]["conversion"]["webhook"]["clientConfig"]
    }

    pub fn is_sent_to(&self, endpoint: &Endpoint, path: &str) -> bool {
        endpoint.is_in(self.client_config(), path)
    }

    pub fn bundle(&self) -> Authorities {
        bundle_of(self.client_config())
    }

    /// Why the installation in `namespace` must leave it alone.
    pub fn why_anothers(&self, namespace: &str) -> Option<String> {
        let claim = claim(namespace, self.client_config());
        let is_free = self.client_config().is_null() || self.stored["metadata"]["annotations"][CONVERTED_BY] == claim;
        let name = &self.name;
        (!is_free).then(|| {
            format!("another webhook converts {name}; to take over, run `kubectl annotate --overwrite crd {name} {CONVERTED_BY}={claim}`")
        })
    }

    /// Has the API server call `client_config`, unless the CRD has changed since it was read.
    pub async fn register(
        &mut self,
        cluster: &Cluster,
        namespace: &str,
        client_config: Value,
        fence: &Fence,
    ) -> Result<(), Fault> {
        let mut wanted = json!({"url": null, "service": null});
        json_patch::merge(&mut wanted, &client_config);
        let webhook = json!({"conversionReviewVersions": ["v1"], "clientConfig": wanted});
        let patch = json!({
            "metadata": {"resourceVersion": self.stored["metadata"]["resourceVersion"], "annotations": {CONVERTED_BY: claim(namespace, &client_config)}},
            "spec": {"conversion": {"strategy": "Webhook", "webhook": webhook}},
        });
        let mut changed = self.stored.clone();
        json_patch::merge(&mut changed, &patch);
        if changed == self.stored {
            return Ok(());
        }
        let request = Request::patch(path(&self.name), PatchKind::Merge, &patch).query("fieldManager", "kubechore");
        let written = cluster.send(request.fenced(fence)).await;
        self.stored =
            decode(&written.map_err(|fault| fault.during(format!("can't register on the CRD {}", self.name)))?)?;
        tracing::info!(crd = self.name, "registered a conversion");
        Ok(())
    }
}

fn claim(namespace: &str, client_config: &Value) -> String {
    let address = json!([client_config["url"], client_config["service"]]).to_string();
    format!("{namespace}/{}", &sha256_hex(address.as_bytes())[..12])
}

fn path(name: &str) -> String {
    format!("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{name}")
}
