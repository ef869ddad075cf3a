//! Lists, in pages that are bounded in bytes.
//!
//! A server can only be asked for a number of objects. So a page that turns out too long is given up and asked for
//! again with fewer, and each page that arrives sets the number for the next.

use serde::Deserialize;

use super::{Cluster, Request};
use crate::fault::{Cause, Fault};
use crate::json::parts;
use crate::kubernetes::object::{Unreadable, unexpected};
use crate::kubernetes::{Api, Cursor, ListOptions, Object, decode};

const USUAL_LIMIT: usize = 250;
const MAX_LIMIT: usize = 5000;

#[derive(Clone, Copy)]
pub struct Paging {
    /// Only a single object can make a page longer.
    most_bytes: usize,
    /// The server's cost for a page grows with the whole collection, so small objects come in pages of about this size.
    small_objects_bytes: usize,
    may_resume: bool,
}

impl Paging {
    const WHOLE_LIST: Self = Self { most_bytes: 4 << 20, small_objects_bytes: 1 << 20, may_resume: false };

    /// A page takes an eighth of the run's memory at most, and one of small objects much less. With `may_resume`, the
    /// list goes on in a newer snapshot when its own has expired.
    pub fn for_run(memory_limit: u64, may_resume: bool) -> Self {
        let most_bytes = Self::WHOLE_LIST.most_bytes.min(memory_limit as usize / 8);
        Self { most_bytes, small_objects_bytes: memory_limit as usize / 64, may_resume }
    }

    /// It aims at half of `most_bytes`, so that few pages are given up.
    fn next_limit(&self, limit: usize, items: &[&str]) -> usize {
        let Some(largest) = items.iter().map(|item| item.len()).max() else { return limit };
        let average = items.iter().map(|item| item.len()).sum::<usize>() / items.len();
        let wanted = (self.small_objects_bytes / largest).clamp(USUAL_LIMIT, MAX_LIMIT);
        // After large objects, a few small ones say little about the rest.
        let cautious = if limit < USUAL_LIMIT { 4 * limit } else { wanted };
        wanted.min(cautious).min(self.most_bytes / 2 / average).max(1)
    }
}

/// A list or a watch, before its paging or its version is added.
pub(super) fn request(api: &Api, namespace: Option<&str>, options: &ListOptions) -> Request {
    Request::get(api.collection(namespace))
        .query("labelSelector", &options.label_selector)
        .query("fieldSelector", &options.field_selector)
}

pub struct Page {
    pub items: Vec<Result<Object, Unreadable>>,
    pub next: Option<Cursor>,
    pub resource_version: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ListMetadata {
    r#continue: Option<String>,
    resource_version: String,
}

impl Cluster {
    /// One page. Unless `paging` lets it resume, all pages of a list show the same moment.
    pub async fn list_page(
        &self,
        api: &Api,
        namespace: Option<&str>,
        options: &ListOptions,
        paging: Paging,
        continues: Option<Cursor>,
    ) -> Result<Page, Fault> {
        let Cursor { mut token, mut limit } = continues.unwrap_or(Cursor { token: String::new(), limit: USUAL_LIMIT });
        // A cursor may have been in a worker process, and to the server 0 means no limit.
        limit = limit.clamp(1, MAX_LIMIT);
        loop {
            let request = request(api, namespace, options).query("limit", &limit.to_string()).query("continue", &token);
            let request = if options.metadata_only { request.metadata_list_only() } else { request };
            match self.send(if limit > 1 { request.at_most(paging.most_bytes) } else { request }).await {
                Ok(body) => return parse_page(&body, api, options, paging, limit),
                Err(fault) if fault.cause == Some(Cause::TooLarge) && limit > 1 => limit = (limit / 8).max(1),
                Err(Fault { resume_token: Some(newer), .. }) if paging.may_resume && *newer != token => {
                    token = newer.into();
                }
                Err(fault @ Fault { resume_token: Some(_), .. }) => {
                    let message = "the API server dropped its snapshot of this list before the last page: \
                                   try again, or use `scan`, which goes on in a newer one";
                    return Err(Fault { message: message.into(), ..fault });
                }
                Err(fault) => return Err(fault),
            }
        }
    }

    /// Visits every object, and returns the list's resourceVersion. It fails if one of them can't be read.
    pub async fn list_each(
        &self,
        api: &Api,
        namespace: Option<&str>,
        options: &ListOptions,
        mut visit: impl FnMut(Object),
    ) -> Result<String, Fault> {
        let mut unreadable = None;
        let sort = |item| {
            match item {
                Ok(object) => visit(object),
                Err(item) => unreadable = Some(item),
            }
            Ok(())
        };
        let version = self.list_items(api, namespace, options, sort).await?;
        unreadable.map_or(Ok(version), |item| Err(item.into()))
    }

    /// The same for a caller that can do without an object, or that may give up.
    pub(super) async fn list_items(
        &self,
        api: &Api,
        namespace: Option<&str>,
        options: &ListOptions,
        mut visit: impl FnMut(Result<Object, Unreadable>) -> Result<(), Fault>,
    ) -> Result<String, Fault> {
        let mut continues = None;
        loop {
            let page = self.list_page(api, namespace, options, Paging::WHOLE_LIST, continues).await?;
            page.items.into_iter().try_for_each(&mut visit)?;
            continues = page.next;
            if continues.is_none() {
                return Ok(page.resource_version);
            }
        }
    }
}

fn parse_page(body: &[u8], api: &Api, options: &ListOptions, paging: Paging, limit: usize) -> Result<Page, Fault> {
    let list = str::from_utf8(body).ok().and_then(|text| parts::fields_and_items(text, "items"));
    // Both are required, so that an answer which isn't a list never reads as an empty one.
    let (fields, items) = list.ok_or_else(unexpected)?;
    let metadata: ListMetadata = decode(fields.get("metadata").ok_or_else(unexpected)?.as_bytes())?;
    let limit = paging.next_limit(limit, &items);
    let items = items.into_iter().map(|item| Object::from_named_item(item, api, options.metadata_only));
    Ok(Page {
        items: items.collect::<Result<_, _>>()?,
        next: metadata.r#continue.filter(|token| !token.is_empty()).map(|token| Cursor { token, limit }),
        resource_version: metadata.resource_version,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_with_more_memory_gets_more_small_objects_in_a_page() {
        let object = "x".repeat(1024);
        let limit = |mebibytes: u64| Paging::for_run(mebibytes << 20, true).next_limit(USUAL_LIMIT, &[&object]);
        assert_eq!([1, 8, 64, 128, 1024].map(limit), [64, USUAL_LIMIT, 1024, 2048, 2048]);
    }
}
