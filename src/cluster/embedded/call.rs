//! What an HTTP request asks for.

use std::collections::BTreeMap;
use std::sync::Arc;

use http::Method;
use http::header::{ACCEPT, CONTENT_TYPE};
use http::request::Parts;
use parking_lot::Mutex;
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use super::catalog::{Catalog, Resource, api_version};
use super::refusal::Refusal;
use super::store::Key;
use crate::chore::permission::Verb;
use crate::cluster::PatchKind;
use crate::json;

const KNOWN_PARAMS: &str = "allowWatchBookmarks continue dryRun fieldManager fieldSelector fieldValidation force \
    labelSelector limit resourceVersion timeout timeoutSeconds watch \
                            container limitBytes previous sinceSeconds tailLines";

pub enum Route {
    /// An answer that involves no stored object.
    Document(Value),
    Objects(Box<Call>),
}

pub struct Call {
    pub verb: Verb,
    pub resource: Arc<Resource>,
    pub version: String,
    /// Its name is empty for a collection, and its namespace for all of them.
    pub key: Key,
    pub subresource: Option<String>,
    pub patch: Option<PatchKind>,
    pub body: Value,
    pub metadata_only: bool,
    /// What admission has had to say so far.
    pub warnings: Mutex<Vec<String>>,
    params: BTreeMap<String, String>,
}

impl Route {
    pub fn parse(catalog: &Catalog, head: &Parts, body: &[u8]) -> Result<Self, Refusal> {
        let decoded: Vec<_> =
            head.uri.path().split('/').skip(1).map(|segment| percent_decode_str(segment).decode_utf8_lossy()).collect();
        let document = match decoded.iter().map(AsRef::as_ref).collect::<Vec<&str>>()[..] {
            ["version"] => Some(json!({"major": "1", "minor": "34", "gitVersion": "v1.34.0-kubechore-embedded"})),
            ["api"] => Some(json!({"kind": "APIVersions", "versions": ["v1"]})),
            ["apis"] => Some(catalog.groups()),
            ["apis", group] => catalog.group(group),
            ["api", version] => catalog.resources("", version),
            ["apis", group, version] => catalog.resources(group, version),
            ["apis", "authorization.k8s.io", "v1", "selfsubjectaccessreviews"] => Some(json!({
                "apiVersion": "authorization.k8s.io/v1", "kind": "SelfSubjectAccessReview", "spec": {},
                "status": {"allowed": true},
            })),
            ["api", version, ref rest @ ..] => return Call::parse(catalog, ("", version), rest, head, body),
            ["apis", group, version, ref rest @ ..] => return Call::parse(catalog, (group, version), rest, head, body),
            _ => None,
        };
        document.map(Self::Document).ok_or_else(Refusal::no_such_path)
    }
}

impl Call {
    fn parse(
        catalog: &Catalog,
        (group, version): (&str, &str),
        path: &[&str],
        head: &Parts,
        body: &[u8],
    ) -> Result<Route, Refusal> {
        let (namespace, path) = match path {
            ["namespaces", namespace, rest @ ..] if !matches!(rest, [] | ["status"]) => (*namespace, rest),
            _ => ("", path),
        };
        let (plural, name, subresource) = match *path {
            [plural] => (plural, "", None),
            [plural, name] => (plural, name, None),
            [plural, name, subresource] => (plural, name, Some(subresource)),
            _ => return Err(Refusal::no_such_path()),
        };
        let resource = catalog
            .find(|resource| {
                resource.name.is(plural, group) && resource.versions.iter().any(|served| served == version)
            })
            .filter(|resource| subresource.is_none_or(|wanted| resource.subresources().any(|served| served == wanted)))
            .ok_or_else(Refusal::no_such_path)?;

        let query = head.uri.query().unwrap_or_default();
        let params: BTreeMap<_, _> = url::form_urlencoded::parse(query.as_bytes()).into_owned().collect();
        if let Some(unknown) = params.keys().find(|key| KNOWN_PARAMS.split_whitespace().all(|known| known != *key)) {
            return Err(Refusal::lacking(400, &format!("the parameter `{unknown}`")));
        }
        let verb = match head.method {
            Method::GET if !name.is_empty() => Verb::Get,
            Method::GET if params.get("watch").is_some_and(|watch| watch == "true" || watch == "1") => Verb::Watch,
            Method::GET => Verb::List,
            Method::POST if name.is_empty() || subresource.is_some() => Verb::Create,
            Method::PUT if !name.is_empty() => Verb::Update,
            Method::PATCH if !name.is_empty() => Verb::Patch,
            Method::DELETE => Verb::Delete,
            _ => return Err(Refusal::new(405, "the server does not allow this method on the requested resource")),
        };
        let spans_namespaces = namespace.is_empty() && matches!(verb, Verb::List | Verb::Watch);
        if resource.namespaced == namespace.is_empty() && !spans_namespaces {
            return Err(Refusal::no_such_path());
        }

        let header = |name| head.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
        let patch = match (verb, header(CONTENT_TYPE).split(';').next().unwrap_or_default()) {
            (Verb::Patch, "application/merge-patch+json") => Some(PatchKind::Merge),
            (Verb::Patch, "application/json-patch+json") => Some(PatchKind::Json),
            (Verb::Patch, "application/apply-patch+yaml") => Some(PatchKind::Apply),
            (Verb::Patch, "application/strategic-merge-patch+json") if resource.is_builtin() => {
                Some(PatchKind::Strategic)
            }
            (Verb::Patch, "application/strategic-merge-patch+json") => {
                return Err(Refusal::new(415, "the body of the request was in an unknown format"));
            }
            (_, "" | "application/json") if verb != Verb::Patch => None,
            (_, other) => return Err(Refusal::lacking(415, &format!("the content type `{other}`"))),
        };
        let body = if body.is_empty() { Ok(Value::Null) } else { json::parse(body) };
        let body: Value = body.map_err(|_| Refusal::lacking(400, "a body that is not JSON"))?;
        let name = if name.is_empty() { body["metadata"]["name"].as_str().unwrap_or_default() } else { name };
        Ok(Route::Objects(Box::new(Self {
            verb,
            key: Key { resource: resource.name.clone(), namespace: namespace.into(), name: name.into() },
            resource,
            version: version.into(),
            subresource: subresource.map(Into::into),
            patch,
            metadata_only: header(ACCEPT).contains("as=PartialObjectMetadata"),
            warnings: Mutex::default(),
            params,
            body,
        })))
    }

    /// Empty if it wasn't given.
    pub fn param(&self, name: &str) -> &str {
        self.params.get(name).map_or("", String::as_str)
    }

    pub fn api_version(&self) -> String {
        api_version(&self.resource.name.group, &self.version)
    }

    pub fn is_for(&self, subresource: &str) -> bool {
        self.subresource.as_deref() == Some(subresource)
    }

    /// A stored object in the version and form that was asked for.
    pub fn present(&self, mut object: Value) -> Value {
        if self.metadata_only {
            return json!({"apiVersion": "meta.k8s.io/v1", "kind": "PartialObjectMetadata", "metadata": object["metadata"]});
        }
        object["apiVersion"] = self.api_version().into();
        if self.is_for("scale") { scale_of(&object) } else { object }
    }
}

pub fn scale_of(object: &Value) -> Value {
    let fields = ["name", "namespace", "uid", "resourceVersion", "creationTimestamp"];
    let metadata: Value = fields.into_iter().map(|field| (field, object["metadata"][field].clone())).collect();
    let wanted = object["spec"]["replicas"].as_i64().filter(|replicas| *replicas != 0);
    json!({
        "apiVersion": "autoscaling/v1", "kind": "Scale", "metadata": metadata,
        "spec": wanted.map_or(json!({}), |replicas| json!({"replicas": replicas})),
        "status": {"replicas": object["status"]["replicas"].as_i64().unwrap_or(0)},
    })
}
