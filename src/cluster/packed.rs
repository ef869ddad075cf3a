//! Compressed bytes, kept in a ConfigMap or a Secret of the installation's namespace.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::time::{Duration, Instant};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flate2::Compression;
use flate2::read::MultiGzDecoder;
use flate2::write::GzEncoder;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Cluster, Request};
use crate::fault::Fault;
use crate::kubernetes::resource::ResourceName;
use crate::kubernetes::{ListOptions, Object, decode};

/// The most that one object holds.
pub const MAX_BYTES: usize = 768 << 10;
const MAX_UNPACKED_BYTES: u64 = 128 << 20;
pub const FORMAT_LABEL: &str = "kubechore.dev/format";
const FORMAT: &str = "1";
const FIELD: &str = "gzip";
/// A delete may be waiting for the write, within its run's timeout.
const WRITE_PATIENCE: Duration = Duration::from_secs(10);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Holder {
    ConfigMap,
    Secret,
}

impl Holder {
    /// Its kind, its resource and its field for bytes.
    fn names(self) -> (&'static str, &'static str, &'static str) {
        match self {
            Self::ConfigMap => ("ConfigMap", "configmaps", "binaryData"),
            Self::Secret => ("Secret", "secrets", "data"),
        }
    }
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub name: String,
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
    pub creation_timestamp: Timestamp,
}

#[derive(Deserialize)]
struct Head {
    metadata: Metadata,
}

#[derive(Clone)]
pub struct Packed {
    cluster: Cluster,
    namespace: String,
}

impl Packed {
    pub fn new(cluster: Cluster, namespace: &str) -> Self {
        Self { cluster, namespace: namespace.into() }
    }

    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    /// Returns when the server created it.
    pub async fn create(
        &self,
        holder: Holder,
        metadata: &Metadata,
        bytes: &[u8],
        immutable: bool,
    ) -> Result<Timestamp, Fault> {
        let mut object = manifest(holder, metadata, bytes);
        object["immutable"] = immutable.into();
        self.created_at(Request::create(self.collection(holder), &object)).await
    }

    /// Returns false if there is no such object.
    pub async fn replace(&self, holder: Holder, metadata: &Metadata, bytes: &[u8]) -> Result<bool, Fault> {
        let request = Request::replace(self.path(holder, &metadata.name), &manifest(holder, metadata, bytes));
        Ok(self.cluster.send_optional(request.metadata_only()).await?.is_some())
    }

    /// Returns false if there is no such object. Of several who try, one gets true.
    pub async fn delete(&self, holder: Holder, name: &str) -> Result<bool, Fault> {
        Ok(self.cluster.send_optional(Request::delete(self.path(holder, name), &json!({}))).await?.is_some())
    }

    pub async fn read(&self, holder: Holder, name: &str) -> Result<Option<Vec<u8>>, Fault> {
        let Some(body) = self.cluster.send_optional(Request::get(self.path(holder, name))).await? else {
            return Ok(None);
        };
        let ((kind, _, data), object) = (holder.names(), decode::<Value>(&body)?);
        let format = object["metadata"]["labels"][FORMAT_LABEL].as_str().unwrap_or("(none)");
        if format != FORMAT {
            return Err(Fault::invalid(format!(
                "the {kind} `{name}` has format {format}, and this release reads format {FORMAT}: run the release that \
                 wrote it"
            )));
        }
        let bytes = object[data][FIELD].as_str().and_then(|text| BASE64_STANDARD.decode(text).ok());
        bytes.map(Some).ok_or_else(|| Fault::invalid(format!("the {kind} `{name}` is damaged")))
    }

    /// Those that have `label`, and a name that no script can give an object.
    pub async fn list(&self, holder: Holder, label: &str) -> Result<Vec<Metadata>, Fault> {
        let api = self.cluster.resolve(&ResourceName::new(holder.names().1, "")).await?;
        let options = ListOptions { label_selector: label.into(), metadata_only: true, ..Default::default() };
        let mut found = Vec::new();
        let visit = |object: Object| {
            if object.name.starts_with("kubechore-") {
                found.extend(decode::<Head>(&object.json).map(|head| head.metadata));
            }
        };
        self.cluster.list_each(&api, Some(&self.namespace), &options, visit).await?;
        Ok(found)
    }

    /// The time on the clock that stamps these objects.
    pub async fn server_time(&self) -> Result<Timestamp, Fault> {
        let probe = Metadata { name: "kubechore-clock".into(), ..Metadata::default() };
        let request = Request::create(self.collection(Holder::ConfigMap), &manifest(Holder::ConfigMap, &probe, &[]));
        self.created_at(request.query("dryRun", "All")).await
    }

    async fn created_at(&self, create: Request) -> Result<Timestamp, Fault> {
        let answer = self.cluster.send(create.metadata_only().until(Instant::now() + WRITE_PATIENCE)).await?;
        Ok(decode::<Head>(&answer)?.metadata.creation_timestamp)
    }

    fn collection(&self, holder: Holder) -> String {
        format!("/api/v1/namespaces/{}/{}", self.namespace, holder.names().1)
    }

    fn path(&self, holder: Holder, name: &str) -> String {
        format!("{}/{}", self.collection(holder), crate::encoding::url_encode(name))
    }
}

fn manifest(holder: Holder, Metadata { name, labels, annotations, .. }: &Metadata, bytes: &[u8]) -> Value {
    let (kind, _, data) = holder.names();
    let mut labels = json!(labels);
    labels[FORMAT_LABEL] = FORMAT.into();
    labels["app.kubernetes.io/managed-by"] = "kubechore".into();
    let metadata = json!({"name": name, "labels": labels, "annotations": annotations});
    json!({"apiVersion": "v1", "kind": kind, "metadata": metadata, data: {FIELD: BASE64_STANDARD.encode(bytes)}})
}

/// What several calls return may be joined, and then unpacks as one text.
pub fn pack(text: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::new(2));
    encoder.write_all(text).and_then(|()| encoder.finish()).expect("writing to memory does not fail")
}

pub fn unpack(bytes: &[u8]) -> Result<String, Fault> {
    let mut text = String::new();
    let read = MultiGzDecoder::new(bytes).take(MAX_UNPACKED_BYTES).read_to_string(&mut text);
    read.map(|_| text).map_err(|error| Fault::invalid(format!("it is damaged: {error}")))
}
