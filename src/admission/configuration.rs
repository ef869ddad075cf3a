//! An installation's two webhook configurations, as the API server has them.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::amendments::{self, Given, name};
use super::certificates::{Authorities, authorities};
use crate::cluster::lease::Fence;
use crate::cluster::{Cluster, Request};
use crate::fault::Fault;
use crate::kubernetes::decode;

const API_VERSION: &str = "admissionregistration.k8s.io/v1";
const MANAGED_BY: &str = "app.kubernetes.io/managed-by";

pub fn configuration_name(namespace: &str) -> String {
    format!("kubechore-{namespace}")
}

pub(super) fn bundle_of(client_config: &Value) -> Authorities {
    authorities(&BASE64_STANDARD.decode(client_config["caBundle"].as_str().unwrap_or_default()).unwrap_or_default())
}

pub(super) struct Configuration {
    pub mutating: bool,
    name: String,
    stored: Option<Value>,
}

impl Configuration {
    pub async fn read_both(cluster: &Cluster, namespace: &str) -> Result<[Self; 2], Fault> {
        let read = async |mutating| {
            let mut configuration = Self { mutating, name: configuration_name(namespace), stored: None };
            let body = cluster.send_optional(Request::get(configuration.path())).await?;
            configuration.stored = body.map(|body| decode(&body)).transpose()?;
            Ok::<_, Fault>(configuration)
        };
        Ok(tokio::try_join!(read(true), read(false))?.into())
    }

    pub fn webhooks(&self) -> &[Value] {
        self.stored.as_ref().and_then(|stored| stored["webhooks"].as_array()).map_or(&[], Vec::as_slice)
    }

    /// The CAs that each of the webhooks trusts.
    pub fn bundles(&self) -> impl Iterator<Item = Authorities> {
        self.webhooks().iter().map(|webhook| bundle_of(&webhook["clientConfig"]))
    }

    fn webhook(&self, wanted: &Value) -> Option<&Value> {
        self.webhooks().iter().find(|stored| name(stored) == name(wanted))
    }

    /// Each entry with what a platform has added to it.
    fn amended(&self, wanted: &[Value]) -> Vec<Value> {
        let given = self.stored.as_ref().map(Given::read).unwrap_or_default();
        wanted.iter().map(|entry| given.amend(entry, self.webhook(entry).unwrap_or(&Value::Null))).collect()
    }

    /// `entry` may lack its `clientConfig`.
    pub fn has(&self, entry: &Value) -> bool {
        self.webhook(entry).is_some_and(|stored| *stored == self.amended(std::slice::from_ref(entry))[0])
    }

    /// Whether it has just these webhooks, and they lead to the same place, but with other settings.
    pub fn differs_in_settings(&self, wanted: &[Value]) -> bool {
        let way = |entry: &Value| (entry["name"].clone(), entry["clientConfig"].clone());
        self.webhooks().iter().map(way).eq(wanted.iter().map(way)) && self.amended(wanted) != self.webhooks()
    }

    pub fn narrowed_by_others<'a>(&self, wanted: &'a [Value]) -> impl Iterator<Item = &'a str> + use<'a> {
        let pairs = wanted.iter().zip(self.amended(wanted));
        pairs.filter(|(own, amended)| amendments::digest(own) != amendments::digest(amended)).map(|(own, _)| name(own))
    }

    /// Makes `wanted` its whole content, unless it has changed since it was read.
    ///
    /// With none left, a configuration that the daemon made is deleted. One that came with the chart
    /// stays, empty, so that the daemon needs no right to create or delete any.
    pub async fn store(&mut self, cluster: &Cluster, wanted: &[Value], fence: &Fence) -> Result<(), Fault> {
        let (webhooks, given) = (self.amended(wanted), Given::of(wanted));
        let is_noted = wanted.is_empty() || self.stored.as_ref().is_some_and(|stored| Given::read(stored) == given);
        if webhooks == self.webhooks() && is_noted {
            return Ok(());
        }
        let mut object = self.stored.clone().unwrap_or_else(|| {
            let metadata = json!({"name": self.name, "labels": {MANAGED_BY: "kubechore"}});
            json!({"apiVersion": API_VERSION, "kind": self.kind(), "metadata": metadata})
        });
        let count = webhooks.len();
        if count == 0 && object["metadata"]["labels"][MANAGED_BY] == "kubechore" {
            let options = json!({"preconditions": {"resourceVersion": object["metadata"]["resourceVersion"]}});
            cluster.send_optional(Request::delete(self.path(), &options).fenced(fence)).await?;
            self.stored = None;
        } else {
            object["webhooks"] = webhooks.into();
            object["metadata"]["annotations"][amendments::ANNOTATION] = json!(given).to_string().into();
            let request = match self.stored {
                Some(_) => Request::replace(self.path(), &object),
                None => Request::create(self.collection(), &object),
            };
            self.stored = Some(decode(&cluster.send(request.fenced(fence)).await?)?);
        }
        tracing::info!(kind = self.kind(), name = self.name, webhooks = count, "registered webhooks");
        Ok(())
    }

    fn kind(&self) -> &'static str {
        if self.mutating { "MutatingWebhookConfiguration" } else { "ValidatingWebhookConfiguration" }
    }

    fn collection(&self) -> String {
        format!("/apis/{API_VERSION}/{}s", self.kind().to_ascii_lowercase())
    }

    fn path(&self) -> String {
        format!("{}/{}", self.collection(), self.name)
    }
}

/// Removes every webhook of the installation in `namespace`, and returns their names.
pub async fn unregister(cluster: &Cluster, namespace: &str) -> Result<Vec<String>, Fault> {
    let mut removed = Vec::new();
    for mut configuration in Configuration::read_both(cluster, namespace).await? {
        removed.extend(configuration.webhooks().iter().filter_map(|webhook| Some(webhook["name"].as_str()?.into())));
        configuration.store(cluster, &[], &Fence::open()).await?;
    }
    Ok(removed)
}
