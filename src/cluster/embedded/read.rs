//! Lists and watches.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use futures::{StreamExt, stream};
use serde_json::{Value, json};

use super::Embedded;
use super::call::Call;
use super::catalog::Resource;
use super::refusal::Refusal;
use super::store::{Change, Record};
use crate::kubernetes::selector::Selector;

const DEFAULT_WATCH_SECONDS: u32 = 1800;

/// A label selector and a field selector.
pub struct Filter {
    labels: Selector,
    fields: Vec<FieldTest>,
}

struct FieldTest {
    path: String,
    equal: bool,
    value: String,
}

impl Filter {
    pub fn new(resource: &Resource, labels: &str, fields: &str) -> Result<Self, String> {
        let parse = |term: &str| {
            let (path, value) =
                term.split_once('=').ok_or_else(|| format!("invalid selector: can't understand '{term}'"))?;
            let (equal, path) = (!path.ends_with('!'), path.trim_end_matches('!'));
            let supported = ["metadata.name", "metadata.namespace"].contains(&path)
                || resource.selectable.as_ref().is_none_or(|paths| paths.iter().any(|known| known == path));
            if !supported {
                return Err(format!("field label not supported by the embedded cluster: {path}"));
            }
            Ok(FieldTest { path: path.into(), equal, value: value.trim_start_matches('=').into() })
        };
        let fields = fields.split(',').filter(|term| !term.is_empty()).map(parse).collect::<Result<_, _>>()?;
        Ok(Self { labels: labels.parse()?, fields })
    }

    fn of(call: &Call) -> Result<Self, Refusal> {
        Self::new(&call.resource, call.param("labelSelector"), call.param("fieldSelector"))
            .map_err(|message| Refusal::new(400, message))
    }

    pub fn matches(&self, object: &Value) -> bool {
        self.labels.matches(&object["metadata"]["labels"])
            && self.fields.iter().all(|test| {
                let actual = match test.path.split('.').fold(object, |value, field| &value[field]) {
                    Value::Null => String::new(),
                    Value::String(text) => text.clone(),
                    other => other.to_string(),
                };
                (actual == test.value) == test.equal
            })
    }
}

impl Embedded {
    pub(super) fn list(&self, call: &Call) -> Result<Value, Refusal> {
        let filter = Filter::of(call)?;
        let limit = call.param("limit").parse().ok().filter(|limit| *limit > 0).unwrap_or(usize::MAX);
        let store = self.0.store.lock();
        // A token holds the revision of the first page, and how many objects came before.
        let (revision, skipped) = match call.param("continue") {
            "" => (store.revision(), 0),
            token => (token.split_once('-'))
                .and_then(|(revision, skipped)| Some((revision.parse().ok()?, skipped.parse().ok()?)))
                .ok_or_else(|| Refusal::new(400, "the continue token is not valid"))?,
        };
        let snapshot = store.snapshot(&call.key, revision)?;
        let mut matching = snapshot.values().filter(|record| filter.matches(&record.object)).skip(skipped);
        let items: Vec<_> = matching.by_ref().take(limit).map(|record| call.present(record.object.clone())).collect();

        let mut metadata = json!({"resourceVersion": revision.to_string()});
        if matching.next().is_some() {
            metadata["continue"] = format!("{revision}-{}", skipped + items.len()).into();
        }
        let (api_version, kind) = match call.metadata_only {
            true => ("meta.k8s.io/v1".into(), "PartialObjectMetadata"),
            false => (call.api_version(), call.resource.kind.as_str()),
        };
        Ok(json!({"apiVersion": api_version, "kind": format!("{kind}List"), "metadata": metadata, "items": items}))
    }

    pub(super) fn watch(&self, call: Call) -> Result<Response, Refusal> {
        let filter = Filter::of(&call)?;
        let seconds = call.param("timeoutSeconds").parse().unwrap_or(DEFAULT_WATCH_SECONDS);
        let store = self.0.store.lock();
        let (seen, existing) = match call.param("resourceVersion") {
            "" | "0" => {
                let snapshot = store.snapshot(&call.key, store.revision())?;
                let matching = snapshot.values().filter(|record| filter.matches(&record.object));
                (store.revision(), matching.map(|record| line("ADDED", &call.present(record.object.clone()))).collect())
            }
            text => (text.parse().map_err(|_| Refusal::new(400, "the resourceVersion is not valid"))?, String::new()),
        };
        let watcher = Watcher { cluster: self.clone(), revisions: store.subscribe(), call, filter, seen };
        let lines = stream::iter([existing])
            .chain(stream::unfold(Some(watcher), |watcher| async { watcher?.next().await }))
            .take_until(tokio::time::sleep(Duration::from_secs(seconds.into())))
            .filter(|lines| std::future::ready(!lines.is_empty()));
        let body = Body::from_stream(lines.map(Ok::<_, Infallible>));
        Ok(([(http::header::CONTENT_TYPE, "application/json")], body).into_response())
    }
}

struct Watcher {
    cluster: Embedded,
    revisions: tokio::sync::watch::Receiver<u64>,
    call: Call,
    filter: Filter,
    seen: u64,
}

impl Watcher {
    /// The next events, and the watcher if it can go on.
    async fn next(mut self) -> Option<(String, Option<Self>)> {
        let seen = self.seen;
        self.revisions.wait_for(|revision| *revision > seen).await.ok()?;
        let cluster = self.cluster.clone();
        let store = cluster.0.store.lock();
        let lines = match store.changes_after(seen) {
            Ok(changes) => changes.filter_map(|change| self.event(change)).collect(),
            Err(refusal) => return Some((line("ERROR", &refusal.status()), None)),
        };
        self.seen = store.revision();
        Some((lines, cluster.resource(&self.call.resource.name).map(|_| self)))
    }

    fn event(&self, change: &Change) -> Option<String> {
        let visible = |record: &&Arc<Record>| self.call.key.spans(&change.key) && self.filter.matches(&record.object);
        let (kind, record) = match (change.old.as_ref().filter(visible), change.new.as_ref().filter(visible)) {
            (None, new) => ("ADDED", new?),
            (Some(_), Some(new)) => ("MODIFIED", new),
            (Some(old), None) => ("DELETED", old),
        };
        let mut object = record.object.clone();
        object["metadata"]["resourceVersion"] = change.revision.to_string().into();
        Some(line(kind, &self.call.present(object)))
    }
}

/// `type` goes first, as streaming decoders expect.
fn line(kind: &str, object: &Value) -> String {
    format!("{{\"type\":\"{kind}\",\"object\":{object}}}\n")
}
