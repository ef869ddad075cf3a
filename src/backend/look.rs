//! Finds out what an object is ahead of a write, with no request if a copy will do.

use bytes::Bytes;
use serde_json::{Value, json};

use super::calls::in_call;
use super::reads::Reads;
use crate::cluster::{Cluster, PatchKind, Request};
use crate::effect::{Before, Look, Means, Target};
use crate::fault::Fault;
use crate::kubernetes::lean::decode_lean;
use crate::kubernetes::{Api, ListOptions, Object};

pub fn look(reads: &Reads, look: &Look) -> Result<Before, Fault> {
    if look.means == Means::AssumeAbsent {
        return Ok(Before::Absent);
    }
    let (cluster, api) = reads.calls.resolve(&look.target)?;
    if !look.fresh
        && let Some(json) = newest_copy(reads, look)
        && let Ok(object) = decode_lean(&json)
        && object["apiVersion"] == api.api_version
    {
        return Ok(stored(&look.target, &api, json, object));
    }
    let parse = |json: Bytes| Ok((decode_lean(&json)?, json));
    match reads.calls.wait(ask(cluster, &api, look)).and_then(|answer| answer.map(parse).transpose()) {
        Ok(Some((object, json))) => Ok(stored(&look.target, &api, json, object)),
        Ok(None) => Ok(Before::Unknown),
        Err(fault) if fault.is_missing_object() => Ok(Before::Absent),
        Err(fault) if look.fresh || fault.kind.is_fatal() => {
            Err(in_call(fault, look.target.access(look.verb, &look.name)))
        }
        // The write may still succeed, and only its diff is then less exact.
        Err(_) => Ok(Before::Unknown),
    }
}

fn newest_copy(reads: &Reads, look: &Look) -> Option<Bytes> {
    match (&look.in_hand, reads.caches.last_seen(&look.target, &look.name)) {
        (Some(held), Some(cached)) if *held != cached.json && is_older(held, &cached) => Some(cached.json.clone()),
        (Some(held), _) => Some(held.clone()),
        (None, cached) => cached.map(|cached| cached.json.clone()),
    }
}

/// Versions are numbers on every server known. Where they aren't, the diff is only less exact.
fn is_older(json: &Bytes, than: &Object) -> bool {
    let Ok(object) = Object::parse(json.clone()) else { return false };
    match (object.resource_version.parse::<u128>(), than.resource_version.parse::<u128>()) {
        (Ok(own), Ok(other)) => object.uid == than.uid && own < other,
        _ => false,
    }
}

/// `None` if there is no way to ask.
async fn ask(cluster: &Cluster, api: &Api, Look { target, name, means, .. }: &Look) -> Result<Option<Bytes>, Fault> {
    let request = match means {
        Means::Get => Request::get(api.path(target.namespace(), name, None)),
        Means::EmptyPatch => {
            let path = api.path(target.namespace(), name, target.subresource());
            Request::patch(path, PatchKind::Merge, &json!({})).query("dryRun", "All")
        }
        Means::List => {
            let options = ListOptions::default().named(name);
            let mut found = None;
            cluster.list_each(api, target.namespace(), &options, |object| found = Some(object.json)).await?;
            return found.map(Some).ok_or_else(|| target.not_found(name));
        }
        Means::None | Means::AssumeAbsent => return Ok(None),
    };
    cluster.send(request).await.map(Some)
}

fn stored(target: &Target, api: &Api, json: Bytes, object: Value) -> Before {
    let json = if object["kind"] == api.kind { Some(json) } else { None };
    Before::Stored { value: target.shown(object), json }
}
