//! An object as JSON text with its few key fields. Parsed in full, it would take eight times the memory.

use std::collections::BTreeMap;

use bytes::Bytes;
use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

use super::Api;
use crate::fault::Fault;
use crate::json;
use crate::json::parts;

/// The annotation in which kubectl keeps a copy of the whole object.
pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

#[derive(Debug, Clone)]
pub struct Object {
    /// Always with `apiVersion` and `kind`.
    pub json: Bytes,
    pub namespace: Option<Box<str>>,
    pub name: Box<str>,
    pub uid: Box<str>,
    pub resource_version: Box<str>,
    pub deleting: bool,
    pub finalizers: Box<[String]>,
    /// It holds only the fields under a watch's `keep`.
    pub is_partial: bool,
}

/// The owner that manages an object.
#[derive(Deserialize)]
pub struct Controller {
    pub kind: String,
    pub name: String,
    pub uid: String,
}

#[derive(Deserialize)]
struct Head<Metadata> {
    kind: Option<IgnoredAny>,
    metadata: Metadata,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct KeyFields {
    namespace: Option<Box<str>>,
    name: Box<str>,
    uid: Box<str>,
    resource_version: Box<str>,
    deletion_timestamp: Option<IgnoredAny>,
    finalizers: Option<Box<[String]>>,
    kept_fields: Option<IgnoredAny>,
}

impl Object {
    pub fn parse(json: Bytes) -> Result<Self, Fault> {
        let head: Head<KeyFields> = decode(&json)?;
        Ok(Self::new(json, head.metadata))
    }

    /// Copies an item out of a list or a watch event. Those may lack their kind, or carry that of bare metadata.
    pub fn from_item(item: &str, api: &Api, metadata_only: bool) -> Result<Self, Fault> {
        let typed = |rest: &[&str]| {
            let start = ["{\"apiVersion\":\"", &api.api_version, "\",\"kind\":\"", &api.kind, "\","];
            Bytes::from([&start[..], rest].concat().concat())
        };
        if metadata_only {
            let metadata = *decode_fields(item.as_bytes())?.get("metadata").ok_or_else(unexpected)?;
            return Ok(Self::new(typed(&["\"metadata\":", metadata, "}"]), decode(metadata.as_bytes())?));
        }
        let head: Head<KeyFields> = decode(item.as_bytes())?;
        let json = match (head.kind, item.strip_prefix('{')) {
            (None, Some(fields)) => typed(&[fields]),
            _ => Bytes::copy_from_slice(item.as_bytes()),
        };
        Ok(Self::new(json, head.metadata))
    }

    /// The same, but an item that can at least be named is no failure of the list or the watch that it came in.
    pub fn from_named_item(item: &str, api: &Api, metadata_only: bool) -> Result<Result<Self, Unreadable>, Fault> {
        match Self::from_item(item, api, metadata_only) {
            Ok(object) => Ok(Ok(object)),
            Err(fault) => Unreadable::of(item.as_bytes()).map(Err).ok_or(fault),
        }
    }

    fn new(json: Bytes, fields: KeyFields) -> Self {
        Self {
            json,
            namespace: fields.namespace.filter(|namespace| !namespace.is_empty()),
            name: fields.name,
            uid: fields.uid,
            resource_version: fields.resource_version,
            deleting: fields.deletion_timestamp.is_some(),
            finalizers: fields.finalizers.unwrap_or_default(),
            is_partial: fields.kept_fields.is_some(),
        }
    }

    pub fn has_finalizer(&self, name: &str) -> bool {
        self.finalizers.iter().any(|finalizer| finalizer == name)
    }

    /// The JSON of its type and metadata alone.
    pub fn metadata_only(&self) -> String {
        let fields = decode_fields(&self.json).unwrap_or_default();
        let kept = ["apiVersion", "kind", "metadata"].into_iter();
        let kept: Vec<String> = kept.filter_map(|key| Some(format!("\"{key}\":{}", fields.get(key)?))).collect();
        format!("{{{}}}", kept.join(","))
    }

    /// Only its type and metadata, less the two fields that can be as large as the rest.
    pub fn trimmed(&self) -> Self {
        let mut object: Value = decode(self.metadata_only().as_bytes()).unwrap_or_default();
        let removed = serde_json::json!({"metadata": {"managedFields": null, "annotations": {LAST_APPLIED: null}}});
        json_patch::merge(&mut object, &removed);
        Self { json: object.to_string().into(), ..self.clone() }
    }

    pub fn controller(&self) -> Option<Controller> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Owned {
            owner_references: Vec<Value>,
        }
        let owners = decode::<Head<Owned>>(&self.json).ok()?.metadata.owner_references;
        serde_json::from_value(owners.into_iter().find(|owner| owner["controller"] == true)?).ok()
    }

    pub fn labels(&self) -> Value {
        #[derive(Deserialize)]
        struct Labelled {
            labels: Value,
        }
        decode::<Head<Labelled>>(&self.json).map(|head| head.metadata.labels).unwrap_or_default()
    }
}

/// Its JSON is all there is to it.
impl Serialize for Object {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.json.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Object {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::parse(Bytes::deserialize(deserializer)?).map_err(serde::de::Error::custom)
    }
}

/// An object that is well-formed JSON, and can't be parsed all the same.
#[derive(Debug, Clone)]
pub struct Unreadable {
    pub namespace: Option<String>,
    pub name: String,
    pub resource_version: Option<String>,
}

impl Unreadable {
    /// `None` if the text is not even JSON with a name.
    pub fn of(json: &[u8]) -> Option<Self> {
        let metadata = parts::fields(decode_fields(json).ok()?.get("metadata")?)?;
        let text = |field: &str| serde_json::from_str::<String>(metadata.get(field)?).ok();
        Some(Self { namespace: text("namespace"), name: text("name")?, resource_version: text("resourceVersion") })
    }
}

impl From<Unreadable> for Fault {
    fn from(Unreadable { namespace, name, .. }: Unreadable) -> Self {
        let place = namespace.map(|namespace| format!("{namespace}/")).unwrap_or_default();
        Self::invalid(format!(
            "the object `{place}{name}` can't be read, as it is nested over 127 levels deep or has a malformed field: \
             mend or delete it"
        ))
    }
}

/// The text of each field of an answer.
pub fn decode_fields(json: &[u8]) -> Result<BTreeMap<&str, &str>, Fault> {
    str::from_utf8(json).ok().and_then(parts::fields).ok_or_else(unexpected)
}

pub fn unexpected() -> Fault {
    Fault::unavailable("the API server's answer is not the expected JSON")
}

/// Parses an answer. The error leaves out serde's message, which can quote a Secret.
pub fn decode<'a, T: Deserialize<'a>>(json: &'a [u8]) -> Result<T, Fault> {
    json::parse(json).map_err(|error| match Unreadable::of(json) {
        Some(object) => object.into(),
        None => Fault::unavailable(format!("{} (column {})", unexpected().message, error.column())),
    })
}
