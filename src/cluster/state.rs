//! Durable key-value stores, kept in ConfigMaps. `docs/formats.md` describes the format.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use parking_lot::Mutex;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use tokio::sync::OwnedMutexGuard;

use super::lease::Fence;
use super::{Cluster, Paging, PatchKind, Request};
use crate::chore::{ChoreName, DOMAIN, labels_for, shortened};
use crate::encoding::{sha256_hex, shard_of};
use crate::fault::{Cause, ErrorKind, Fault};
use crate::json::parts;
use crate::kubernetes::object::unexpected;
use crate::kubernetes::resource::ResourceName;
use crate::kubernetes::{Cursor, ListOptions, Object, decode};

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
    /// `None` also if the entry is damaged.
    pub value: Option<Value>,
    pub damage: Option<Fault>,
    /// `None` if the shard does not exist.
    pub shard_version: Option<String>,
    pub shard_bytes: usize,
}

impl Reading {
    /// `Null` if there is no such key.
    pub fn into_value(self) -> Result<Value, Fault> {
        self.damage.map_or(Ok(self.value.unwrap_or_default()), Err)
    }
}

pub struct EntryPage {
    /// A damaged entry may have had any key, so each is here whatever the prefix.
    pub entries: Vec<Result<(String, Value), Fault>>,
    pub next: Option<Cursor>,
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
                "the entry `{field}` of the ConfigMap `{}` is damaged: have the chore `state::set` or `state::remove` its key, or take that field out with kubectl",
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
        self.named(purpose, chore.as_str())
    }

    /// The same of anything else. `name` must be a DNS label.
    pub fn named(&self, purpose: &'static str, name: &str) -> Store {
        Store { all: self.clone(), purpose, name: name.into(), sharded: false }
    }

    /// The names of the scripts' stores that have a shard.
    pub async fn script_names(&self) -> Result<BTreeSet<String>, Fault> {
        let (api, label) = (self.cluster.resolve(&ResourceName::new("configmaps", "")).await?, self.script("").label());
        let options = ListOptions { label_selector: label, metadata_only: true, ..Default::default() };
        let mut names = BTreeSet::new();
        // The label may hold a shortened name.
        let name_of =
            |shard: &Object| Some(shard.name.strip_prefix(&self.script("").stem())?.rsplit_once('-')?.0.to_owned());
        let visit = |shard: Object| names.extend(name_of(&shard));
        self.cluster.list_each(&api, Some(&self.namespace), &options, visit).await?;
        Ok(names)
    }
}

impl Store {
    pub async fn read(&self, key: &str) -> Result<Reading, Fault> {
        self.read_all(&[key]).await?.pop().ok_or_else(unexpected)
    }

    /// Reads keys of one shard, in their order.
    pub async fn read_all(&self, keys: &[&str]) -> Result<Vec<Reading>, Fault> {
        let path = self.path(&self.common_shard(keys.iter().copied())?);
        let body = self.all.cluster.send_optional(Request::get(path)).await?;
        let shard = body.as_deref().map(Shard::parse).transpose()?;
        let reading = |key: &&str| {
            let field = field_of(key);
            let entry = shard.as_ref().and_then(|shard| Some(shard.entry(&field, shard.data.get(field.as_str())?)));
            Reading {
                damage: entry.as_ref().and_then(|entry| entry.as_ref().err().cloned()),
                value: entry.and_then(Result::ok).map(|entry| entry.value),
                shard_version: shard.as_ref().map(|shard| shard.metadata.resource_version.clone()),
                shard_bytes: body.as_ref().map_or(0, |body| body.len()),
            }
        };
        Ok(keys.iter().map(reading).collect())
    }

    /// Stores or removes the key, unless its shard has moved on from `shard_version`. Then it returns false.
    pub async fn swap(
        &self,
        key: &str,
        shard_version: Option<&str>,
        value: Option<&Value>,
        fence: &Fence,
    ) -> Result<bool, Fault> {
        self.swap_all(&[(key, value)], shard_version, fence).await
    }

    /// The same for several keys of one shard, in one write.
    pub async fn swap_all(
        &self,
        entries: &[(&str, Option<&Value>)],
        shard_version: Option<&str>,
        fence: &Fence,
    ) -> Result<bool, Fault> {
        let shard = self.common_shard(entries.iter().map(|(key, _)| *key))?;
        let text = |key: &str, value: &Value| json!({"key": key, "value": value}).to_string();
        let mut data: BTreeMap<String, Option<String>> =
            entries.iter().map(|(key, value)| (field_of(key), value.map(|value| text(key, value)))).collect();
        let request = match shard_version {
            // Field ownership would list every key a second time, and `[{}]` turns it off.
            Some(version) => {
                let patch = json!({"metadata": {"resourceVersion": version, "managedFields": [{}]}, "data": data});
                Request::patch(self.path(&shard), PatchKind::Merge, &patch)
            }
            None if data.values().all(Option::is_none) => return Ok(true),
            None => {
                let mut labels = labels_for(&self.label(), &self.name);
                labels.insert("app.kubernetes.io/managed-by".into(), "kubechore".into());
                let metadata = json!({"name": shard, "labels": labels});
                data.retain(|_, text| text.is_some());
                data.insert(FORMAT_KEY.into(), Some(FORMAT.into()));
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
            let is_so = reading.damage.is_none() && reading.value.as_ref() == value;
            if is_so || self.swap(key, reading.shard_version.as_deref(), value, fence).await? {
                return Ok(());
            }
        }
    }

    /// Writers in one process take turns on a shard, which spares them conflicts. Safety rests on `swap` alone.
    pub async fn turn(&self, key: &str) -> OwnedMutexGuard<()> {
        let turn = {
            let mut turns = self.all.turns.lock();
            turns.retain(|_, turn| Arc::strong_count(turn) > 1);
            turns.entry(self.shard(key)).or_default().clone()
        };
        turn.lock_owned().await
    }

    /// The entries whose key starts with `prefix` in the next few shards, in no order.
    pub async fn page(&self, prefix: &str, paging: Paging, continues: Option<Cursor>) -> Result<EntryPage, Fault> {
        let api = self.all.cluster.resolve(&ResourceName::new("configmaps", "")).await?;
        let label_selector = format!("{}={}", self.label(), shortened(&self.name));
        let options = ListOptions { label_selector, ..Default::default() };
        let page = self.all.cluster.list_page(&api, Some(&self.all.namespace), &options, paging, continues).await?;
        let (stem, mut entries) = (self.stem(), Vec::new());
        for item in page.items {
            let object = item?;
            // Anyone may copy the label, but scripts can't make objects with these names.
            if !object.name.starts_with(&stem) {
                continue;
            }
            let shard = Shard::parse(&object.json)?;
            for (field, text) in &shard.data {
                match shard.entry(field, text) {
                    Ok(entry) if entry.key.starts_with(prefix) => entries.push(Ok((entry.key, entry.value))),
                    Ok(_) => {}
                    Err(damage) => entries.push(Err(damage)),
                }
            }
        }
        Ok(EntryPage { entries, next: page.next })
    }

    /// The name of the ConfigMap that holds `key`.
    fn shard(&self, key: &str) -> String {
        if self.sharded { format!("{}-{:02x}", self.stem(), shard_of(key)) } else { self.stem() }
    }

    fn common_shard<'a>(&self, keys: impl Iterator<Item = &'a str>) -> Result<String, Fault> {
        let mut shards = keys.map(|key| self.shard(key));
        let first = shards.next().filter(|first| shards.all(|other| other == *first));
        first.ok_or_else(|| Fault::invalid("the keys of one state call must lie in one shard"))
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

/// The field of its shard that holds `key`.
fn field_of(key: &str) -> String {
    let mut hash = sha256_hex(key.as_bytes());
    hash.truncate(32);
    hash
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
