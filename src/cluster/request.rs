//! One call to an API server.

use std::time::Instant;

use bytes::Bytes;
use http::Method;
use http::header::{ACCEPT, CONTENT_TYPE, USER_AGENT};
use serde_json::Value;

use super::lease::Fence;
use crate::chore::Account;
use crate::encoding::url_encode;
use crate::fault::Fault;

const JSON: &str = "application/json";
const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PatchKind {
    Merge,
    Json,
    Strategic,
    Apply,
}

#[derive(Debug, Clone)]
pub struct Request {
    pub(super) method: Method,
    pub(super) url: String,
    body: Bytes,
    content_type: &'static str,
    accept: &'static str,
    pub(super) deadline: Option<Instant>,
    pub(super) fence: Fence,
    pub(super) single_attempt: bool,
    pub(super) most_bytes: Option<usize>,
}

impl Request {
    fn new(method: Method, url: String, body: Option<&Value>) -> Self {
        let body = body.and_then(|body| serde_json::to_vec(body).ok()).map(Bytes::from).unwrap_or_default();
        Self {
            method,
            url,
            body,
            content_type: JSON,
            accept: JSON,
            deadline: None,
            fence: Fence::open(),
            single_attempt: false,
            most_bytes: None,
        }
    }

    pub fn get(path: impl Into<String>) -> Self {
        Self::new(Method::GET, path.into(), None)
    }

    pub fn create(path: impl Into<String>, object: &Value) -> Self {
        Self::new(Method::POST, path.into(), Some(object))
    }

    pub fn replace(path: impl Into<String>, object: &Value) -> Self {
        Self::new(Method::PUT, path.into(), Some(object))
    }

    pub fn patch(path: impl Into<String>, kind: PatchKind, patch: &Value) -> Self {
        let content_type = match kind {
            PatchKind::Merge => "application/merge-patch+json",
            PatchKind::Json => "application/json-patch+json",
            PatchKind::Strategic => "application/strategic-merge-patch+json",
            PatchKind::Apply => "application/apply-patch+yaml",
        };
        let mut request = Self { content_type, ..Self::new(Method::PATCH, path.into(), Some(patch)) };
        if kind == PatchKind::Apply {
            request.body = escape_for_yaml(&String::from_utf8_lossy(&request.body)).into();
        }
        request
    }

    /// `options` is a DeleteOptions object.
    pub fn delete(path: impl Into<String>, options: &Value) -> Self {
        Self::new(Method::DELETE, path.into(), Some(options))
    }

    /// Adds a query parameter, unless its value is empty.
    pub fn query(mut self, key: &str, value: &str) -> Self {
        if !value.is_empty() {
            self.url.push(if self.url.contains('?') { '&' } else { '?' });
            self.url.push_str(key);
            self.url.push('=');
            self.url.extend(url_encode(value));
        }
        self
    }

    /// Asks for the object's metadata alone.
    pub fn metadata_only(self) -> Self {
        Self { accept: METADATA, ..self }
    }

    pub(super) fn metadata_list_only(self) -> Self {
        Self { accept: METADATA_LIST, ..self }
    }

    /// No attempt starts or lasts past `deadline`.
    pub fn until(self, deadline: Instant) -> Self {
        Self { deadline: Some(deadline), ..self }
    }

    /// No attempt starts once the fence has closed.
    pub fn fenced(self, fence: &Fence) -> Self {
        Self { fence: fence.clone(), ..self }
    }

    /// Gives up, with the cause `TooLarge`, on an answer that is longer or that trickles in too slowly to finish.
    pub(super) fn at_most(self, bytes: usize) -> Self {
        Self { most_bytes: Some(bytes), ..self }
    }

    pub fn without_retry(self) -> Self {
        Self { single_attempt: true, ..self }
    }

    pub(super) fn to_http(&self, account: Option<&Account>) -> Result<http::Request<kube::client::Body>, Fault> {
        let mut builder = http::Request::builder()
            .method(self.method.clone())
            .uri(&self.url)
            .header(ACCEPT, self.accept)
            .header(USER_AGENT, concat!("kubechore/", env!("CARGO_PKG_VERSION")));
        if let Some(account) = account {
            builder = builder.header("impersonate-user", account.user());
        }
        if !self.body.is_empty() {
            builder = builder.header(CONTENT_TYPE, self.content_type);
        }
        builder
            .body(self.body.clone().into())
            .map_err(|error| Fault::invalid(format!("the request can't be sent: {error}")))
    }
}

/// The server reads an apply's JSON as YAML, which folds some characters as line ends and refuses others. In JSON they
/// can only be within a string, where an escape means the same to both.
fn escape_for_yaml(json: &str) -> String {
    let mut escaped = String::with_capacity(json.len());
    for character in json.chars() {
        match character {
            '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}' => {
                escaped += &format!("\\u{:04x}", u32::from(character));
            }
            _ => escaped.push(character),
        }
    }
    escaped
}
