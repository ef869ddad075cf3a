//! Durable key-value stores, kept in ConfigMaps. `docs/state.md` describes the format.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use parking_lot::Mutex;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use tokio::sync::OwnedMutexGuard;

use super::lease::Fence;
use super::{Cluster, PatchKind, Request};
use crate::chore::{ChoreName, DOMAIN};
use crate::encoding::sha256_hex;
use crate::fault::{Cause, ErrorKind, Fault};
use crate::json::parts;
use crate::kubernetes::object::unexpected;
use crate::kubernetes::resource::ResourceName;
use crate::kubernetes::{ListOptions, decode};

const FORMAT_KEY: &str = "format";
const FORMAT: &str = "1";

/// The stores of one installation.
#[derive(Clone)]
pub struct StateStore {
    cluster: Cluster,
    namespace: Arc<str>,
    turns: Arc<Mutex<HashMap<String, Arc<tokio::sync::Mutex<()>>>>>,
}

#[derive(Clone)]
pub struct Store {
    all: StateStore,
    purpose: &'static str,
    name: String,
    sharded: bool,
}

/// A key's value, and the version of its shard at that moment.
pub struct Reading {
    pub value: Option<Value>,
    /// `None` if the shard does not exist.
    pub shard_version: Option<String>,
}

#[derive(Deserialize)]
struct Entry {
    key: String,
    value: Value,
}

struct Shard<'a> {
    metadata: ShardMetadata,
    /// Still as JSON strings, since most calls need one entry alone.
    data: BTreeMap<&'a str, &'a str>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ShardMetadata {
    name: String,
    resource_version: String,
}

impl<'a> Shard<'a> {
    fn parse(json: &'a [u8]) -> Result<Self, Fault> {
        // `decode_fields` would scan the entries twice, on each state operation.
        let text = str::from_utf8(json).map_err(|_| unexpected())?;
        let [_, metadata, _] = parts::around(text, &["metadata"]).ok_or_else(unexpected)?;
        let data = match parts::fields_at(text, &["data"]) {
            Some(data) => data,
            None => decode(json).map(|IgnoredAny| BTreeMap::new())?,
        };
        let mut shard = Self { metadata: decode(metadata.as_bytes())?, data };
        match shard.data.remove(FORMAT_KEY).map(|format| format.trim_matches('"')) {
            Some(FORMAT) => Ok(shard),
            other => Err(Fault::invalid(format!(
                "the ConfigMap `{}` has format {}, and this release reads format {FORMAT}: run the release that wrote it",
                shard.metadata.name,
                other.unwrap_or("(none)")
            ))),
        }
    }

    fn entry(&self, field: &str, text: &str) -> Result<Entry, Fault> {
        serde_json::from_str::<String>(text).and_then(|text| serde_json::from_str(&text)).map_err(|_| {
            Fault::invalid(format!(
                "the entry `{field}` of the ConfigMap `{}` is damaged: restore or remove it",
                self.metadata.name
            ))
        })
    }
}

impl StateStore {
    pub fn new(cluster: Cluster, namespace: &str) -> Self {
        Self { cluster, namespace: namespace.into(), turns: Arc::default() }
    }

    /// What a script sees as `state::`.
    pub fn script(&self, state_name: &str) -> Store {
        Store { all: self.clone(), purpose: "state", name: state_name.into(), sharded: true }
    }

    /// What the daemon remembers of a chore, in one ConfigMap.
    pub fn internal(&self, purpose: &'static str, chore: &ChoreName) -> Store {
        Store { all: self.clone(), purpose, name: chore.to_string(), sharded: false }
    }
}

impl Store {
    pub async fn read(&self, key: &str) -> Result<Reading, Fault> {
        let (shard, field) = self.locate(key);
        let Some(body) = self.all.cluster.send_optional(Request::get(self.path(&shard))).await? else {
            return Ok(Reading { value: None, shard_version: None });
        };
        let shard = Shard::parse(&body)?;
        let entry = shard.data.get(field.as_str()).map(|text| shard.entry(&field, text)).transpose()?;
        Ok(Reading { value: entry.map(|entry| entry.value), shard_version: Some(shard.metadata.resource_version) })
    }

    /// Stores or removes the key, unless its shard has moved on from `shard_version`. Then it returns false.
    pub async fn swap(
        &self,
        key: &str,
        shard_version: Option<&str>,
        value: Option<&Value>,
        fence: &Fence,
    ) -> Result<bool, Fault> {
        let (shard, field) = self.locate(key);
        let text = value.map(|value| json!({"key": key, "value": value}).to_string());
        let request = match shard_version {
            // Field ownership would list every key a second time, and `[{}]` turns it off.
            Some(version) => {
                let patch =
                    json!({"metadata": {"resourceVersion": version, "managedFields": [{}]}, "data": {field: text}});
                Request::patch(self.path(&shard), PatchKind::Merge, &patch)
            }
            None if text.is_none() => return Ok(true),
            None => {
                let labels = json!({self.label(): self.name, "app.kubernetes.io/managed-by": "kubechore"});
                let metadata = json!({"name": shard, "labels": labels});
                let data = json!({FORMAT_KEY: FORMAT, field: text});
                Request::create(
                    self.collection(),
                    &json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}),
                )
            }
        };
        match self.all.cluster.send(request.metadata_only().fenced(fence)).await {
            Ok(_) => Ok(true),
            Err(fault) if matches!(fault.kind, ErrorKind::Conflict | ErrorKind::AlreadyExists) => Ok(false),
            Err(fault) if fault.is_missing_object() && shard_version.is_some() => Ok(false),
            Err(fault) if fault.cause == Some(Cause::TooLarge) => Err(Fault::invalid(format!(
                "the shard `{shard}` would pass 1 MiB: remove keys, or store smaller values"
            ))),
            Err(fault) => Err(fault),
        }
    }

    /// Stores or removes the key, whatever it held.
    pub async fn put(&self, key: &str, value: Option<&Value>, fence: &Fence) -> Result<(), Fault> {
        let _turn = self.turn(key).await;
        loop {
            let reading = self.read(key).await?;
            if reading.value.as_ref() == value || self.swap(key, reading.shard_version.as_deref(), value, fence).await?
            {
                return Ok(());
            }
        }
    }

    /// Writers in one process take turns on a shard, which spares them conflicts. Safety rests on `swap` alone.
    pub async fn turn(&self, key: &str) -> OwnedMutexGuard<()> {
        let turn = {
            let mut turns = self.all.turns.lock();
            turns.retain(|_, turn| Arc::strong_count(turn) > 1);
            turns.entry(self.locate(key).0).or_default().clone()
        };
        turn.lock_owned().await
    }

    /// Visits every entry whose key starts with `prefix`, as of one moment and in no order.
    pub async fn each(&self, prefix: &str, mut visit: impl FnMut(String, Value)) -> Result<(), Fault> {
        let api = self.all.cluster.resolve(&ResourceName::new("configmaps", "")).await?;
        let options = ListOptions { label_selector: format!("{}={}", self.label(), self.name), ..Default::default() };
        let mut shards = Vec::new();
        self.all.cluster.list_each(&api, Some(&self.all.namespace), &options, |shard| shards.push(shard)).await?;
        // Anyone may copy the label, but scripts can't make objects with these names.
        let stem = self.stem();
        for object in shards.into_iter().filter(|shard| shard.name.starts_with(&stem)) {
            let shard = Shard::parse(&object.json)?;
            for (field, text) in &shard.data {
                let entry = shard.entry(field, text)?;
                if entry.key.starts_with(prefix) {
                    visit(entry.key, entry.value);
                }
            }
        }
        Ok(())
    }

    /// The ConfigMap and the field in it that hold `key`.
    fn locate(&self, key: &str) -> (String, String) {
        let mut hash = sha256_hex(key.as_bytes());
        hash.truncate(32);
        (if self.sharded { format!("{}-{}", self.stem(), &hash[..2]) } else { self.stem() }, hash)
    }

    fn stem(&self) -> String {
        format!("kubechore-{}-{}", self.purpose, self.name)
    }

    fn label(&self) -> String {
        format!("{DOMAIN}/{}", self.purpose)
    }

    fn collection(&self) -> String {
        format!("/api/v1/namespaces/{}/configmaps", self.all.namespace)
    }

    fn path(&self, shard: &str) -> String {
        format!("{}/{shard}", self.collection())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cut_answer_is_not_taken_for_another_format() {
        let refusal = |rest: &str| {
            let json = format!(r#"{{"metadata":{{"name":"a","resourceVersion":"1"}}{rest}"#);
            Shard::parse(json.as_bytes()).err().map(|fault| fault.kind)
        };
        assert_eq!(refusal(r#","data":{"format":"1"}}"#), None);
        assert_eq!(refusal(r#","data":{"format":"1","b":"c"#), Some(ErrorKind::Unavailable));
        assert_eq!(refusal("}"), Some(ErrorKind::Invalid));
    }
}
