//! Keeps a cache in step with the server: list, watch, and recover from whatever ends either.

use std::sync::Arc;
use std::time::{Duration, Instant};

use http_body_util::BodyExt;

use super::cache::{Cache, Objects, key};
use crate::cluster::client::{silence, status_fault, transport_failure};
use crate::cluster::{Cluster, list};
use crate::duration::backoff;
use crate::fault::{ErrorKind, Fault};
use crate::kubernetes::object::{Unreadable, decode_fields, unexpected};
use crate::kubernetes::{Api, ListOptions, Object, decode};

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// Discovery is cheap, and whoever installs a CRD expects its chore to start.
const LONGEST_PAUSE_FOR_CRD: Duration = Duration::from_secs(2);
const CONNECT_SLACK: Duration = Duration::from_secs(5);
/// A watch that lasts this long resets the backoff. A successful list doesn't, as the watch may still be refused.
const HEALTHY_AFTER: Duration = Duration::from_millis(900);

/// The type and the object of an event.
fn split(line: &[u8]) -> Result<(&str, &str), Fault> {
    let fields = decode_fields(line)?;
    let (kind, object) = fields.get("type").zip(fields.get("object")).ok_or_else(unexpected)?;
    Ok((decode(kind.as_bytes())?, object))
}

/// The same for a change, if the line is laid out as servers do it. That saves a pass over the object.
fn split_usual(line: &[u8]) -> Option<(&str, &str)> {
    let fields = str::from_utf8(line).ok()?.strip_prefix(r#"{"type":""#)?.strip_suffix('}')?;
    ["MODIFIED", "ADDED", "DELETED"]
        .into_iter()
        .find_map(|kind| Some((kind, fields.strip_prefix(kind)?.strip_prefix(r#"","object":"#)?.trim_start())))
}

struct Follower {
    cluster: Cluster,
    cache: Arc<Cache>,
    options: ListOptions,
    timeout: Duration,
    /// `None`: a list is needed.
    resume_from: Option<String>,
    failures: u32,
    retry_after: Duration,
}

pub(super) async fn maintain(cluster: Cluster, cache: Arc<Cache>, timeout: Duration) {
    let scope = &cache.scope;
    let options = scope.list_options();
    let mut follower = Follower {
        cluster,
        cache: cache.clone(),
        options,
        timeout,
        resume_from: None,
        failures: 0,
        retry_after: Duration::ZERO,
    };
    loop {
        let (mut longest, was_resuming) = (LONGEST_PAUSE, follower.resume_from.is_some());
        if let Err(fault) = follower.follow().await {
            // 504 is how a server says that the resourceVersion is ahead of it, as after a restore.
            if matches!(fault.code, Some(410 | 504)) || fault.is_missing_resource() {
                follower.resume_from = None;
            }
            if fault.is_missing_resource() {
                longest = LONGEST_PAUSE_FOR_CRD;
            }
            let problem = match fault.kind {
                ErrorKind::Forbidden => format!("forbidden to watch {}: {fault}", scope.resource),
                _ => format!("can't watch {}: {fault}", scope.resource),
            };
            if cache.set_problem(Some(problem.clone())) && fault.code != Some(410) {
                tracing::warn!("{problem}");
            }
            // The server is back and has answered, so the pause that its absence ran up is not needed for the list.
            if was_resuming && fault.code == Some(410) {
                continue;
            }
        } else if follower.failures == 0 {
            follower.failures = 1;
            continue;
        }
        let pause = backoff(FIRST_PAUSE, longest, follower.failures).max(std::mem::take(&mut follower.retry_after));
        follower.failures = follower.failures.saturating_add(1);
        tokio::time::sleep(pause).await;
    }
}

impl Follower {
    /// Runs one watch request to its end.
    async fn follow(&mut self) -> Result<(), Fault> {
        let cache = self.cache.clone();
        let api = self.cluster.resolve(&cache.scope.resource).await?;
        let namespace = cache.scope.namespace.as_deref();
        if let Some(key) = cache.scope.why_namespaced().filter(|_| !api.namespaced) {
            return Err(Fault::invalid(format!("it is cluster-scoped: remove `{key}` from the trigger")));
        }
        // Until they are known, every object would seem to have left.
        if let Some(namespaces) = &cache.namespaces {
            namespaces.synced().await;
        }
        let version = match &self.resume_from {
            Some(version) => version.clone(),
            None => self.relist(&api).await?,
        };
        let request = list::request(&api, namespace, &self.options)
            .query("watch", "true")
            .query("allowWatchBookmarks", "true")
            .query("timeoutSeconds", &self.timeout.as_secs().max(1).to_string())
            .query("resourceVersion", &version);
        let request = if self.options.metadata_only { request.metadata_only() } else { request };
        let opened = tokio::time::timeout(2 * CONNECT_SLACK, self.cluster.open(&request)).await;
        let response = opened.map_err(|_| silence(2 * CONNECT_SLACK))?.map_err(|failure| {
            self.retry_after = failure.retry_after.unwrap_or_default();
            failure.fault
        })?;
        let body = response.into_body();
        cache.set_problem(None);
        let started = Instant::now();
        let ended = self.read(&api, body).await;
        if started.elapsed() >= HEALTHY_AFTER {
            self.failures = 0;
        }
        ended
    }

    async fn relist(&mut self, api: &Api) -> Result<String, Fault> {
        let (mut listed, mut unreadable) = (Objects::new(), Vec::new());
        let cluster = self.cluster.clone();
        let _turn = cluster.turn_to_list().await;
        let mut room = cluster.room().saturating_add(self.cache.bytes());
        let keep = |item: Result<Object, Unreadable>| match item {
            Ok(object) => {
                // Sharing the unchanged objects keeps a relist from doubling the memory.
                let known = self.cache.get(object.namespace.as_deref(), &object.name);
                let same =
                    known.filter(|known| known.resource_version == object.resource_version && known.uid == object.uid);
                let key = key(object.namespace.as_deref(), &object.name);
                let kept = same.unwrap_or_else(|| Arc::new(self.cache.scope.kept(object)));
                room =
                    room.checked_sub(cluster.weigh(&self.cache.scope, &kept)).ok_or_else(|| cluster.out_of_room())?;
                listed.insert(key, kept);
                Ok(())
            }
            Err(item) => {
                unreadable.push(item);
                Ok(())
            }
        };
        let version = self.cluster.list_items(api, self.cache.scope.namespace.as_deref(), &self.options, keep).await?;
        self.cache.replace(listed, unreadable);
        self.reach(version.clone());
        Ok(version)
    }

    /// The cache holds all that happened up to `version`.
    fn reach(&mut self, version: String) {
        if self.cache.scope.is_of_children() {
            self.cache.progress.saw(&version);
        }
        self.resume_from = Some(version);
    }

    async fn read(&mut self, api: &Api, mut body: kube::client::Body) -> Result<(), Fault> {
        let patience = self.timeout + CONNECT_SLACK;
        let mut unfinished = Vec::new();
        while let Some(frame) = tokio::time::timeout(patience, body.frame()).await.map_err(|_| silence(patience))? {
            let Ok(data) = frame.map_err(|error| transport_failure(&error).fault)?.into_data() else { continue };
            let mut rest = &data[..];
            while let Some(end) = memchr::memchr(b'\n', rest) {
                if unfinished.is_empty() {
                    self.handle(api, &rest[..end])?;
                } else {
                    unfinished.extend_from_slice(&rest[..end]);
                    self.handle(api, &std::mem::take(&mut unfinished))?;
                }
                rest = &rest[end + 1..];
            }
            unfinished.extend_from_slice(rest);
        }
        Ok(())
    }

    fn put(&mut self, object: Object) -> Result<(), Fault> {
        let size = |object: &Object| self.cluster.weigh(&self.cache.scope, object);
        let (room, needed) = (self.cluster.room(), size(&object));
        let replaced = || self.cache.get(object.namespace.as_deref(), &object.name).as_deref().map_or(0, size);
        if needed > room && needed > room + replaced() {
            self.resume_from = None;
            return Err(self.cluster.out_of_room());
        }
        self.cache.put(object);
        Ok(())
    }

    fn handle(&mut self, api: &Api, line: &[u8]) -> Result<(), Fault> {
        if line.trim_ascii().is_empty() {
            return Ok(());
        }
        let metadata_only = self.options.metadata_only;
        let read = |item| Object::from_item(item, api, metadata_only);
        let (kind, object) = match split_usual(line).and_then(|(kind, item)| Some((kind, read(item).ok()?))) {
            Some(event) => event,
            None => {
                let (kind, item) = split(line).inspect_err(|_| self.resume_from = None)?;
                if kind == "ERROR" {
                    return Err(status_fault(0, item.as_bytes()));
                }
                match Object::from_named_item(item, api, metadata_only).inspect_err(|_| self.resume_from = None)? {
                    Ok(object) => (kind, object),
                    Err(unreadable) => {
                        self.resume_from.clone_from(&unreadable.resource_version);
                        self.cache.pass_over(unreadable, kind == "DELETED");
                        return Ok(());
                    }
                }
            }
        };
        let version = object.resource_version.to_string();
        match kind {
            "ADDED" | "MODIFIED" => self.put(self.cache.scope.kept(object))?,
            "DELETED" => self.cache.remove(self.cache.scope.kept(object)),
            _ => {}
        }
        self.reach(version);
        Ok(())
    }
}
