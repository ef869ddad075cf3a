//! Paged lists.

use serde::Deserialize;

use super::{Cluster, Request};
use crate::fault::Fault;
use crate::json::parts;
use crate::kubernetes::object::{decode_fields, unexpected};
use crate::kubernetes::{Api, ListOptions, Object, decode};

const PAGE_SIZE: usize = 250;
/// The server's cost for a page grows with the whole collection, so a long list of small objects takes larger ones.
const LARGEST_PAGE_SIZE: usize = 5000;
const PAGE_BYTES: usize = 1 << 20;

/// A list or a watch, before its paging or its version is added.
pub(super) fn request(api: &Api, namespace: Option<&str>, options: &ListOptions) -> Request {
    Request::get(api.collection(namespace))
        .query("labelSelector", &options.label_selector)
        .query("fieldSelector", &options.field_selector)
}

pub struct Page {
    pub items: Vec<Object>,
    /// The token of the next page, if there is one.
    pub next: Option<String>,
    pub resource_version: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ListMetadata {
    r#continue: Option<String>,
    resource_version: String,
}

impl Cluster {
    /// One page. `token` is empty for the first. All pages of a list show the same moment.
    pub async fn list_page(
        &self,
        api: &Api,
        namespace: Option<&str>,
        options: &ListOptions,
        token: &str,
    ) -> Result<Page, Fault> {
        self.page_of(PAGE_SIZE, api, namespace, options, token).await
    }

    async fn page_of(
        &self,
        size: usize,
        api: &Api,
        namespace: Option<&str>,
        options: &ListOptions,
        token: &str,
    ) -> Result<Page, Fault> {
        let request = request(api, namespace, options).query("limit", &size.to_string()).query("continue", token);
        let body = self.send(if options.metadata_only { request.metadata_list_only() } else { request }).await?;
        let list = decode_fields(&body)?;
        // Both are required, so that an answer which isn't a list never reads as an empty one.
        let (&metadata, &items) = list.get("metadata").zip(list.get("items")).ok_or_else(unexpected)?;
        let metadata: ListMetadata = decode(metadata.as_bytes())?;
        let items = if items == "null" { Vec::new() } else { parts::items(items).ok_or_else(unexpected)? };
        let items = items.into_iter().map(|item| Object::from_item(item, api, options.metadata_only));
        Ok(Page {
            items: items.collect::<Result<_, _>>()?,
            next: metadata.r#continue.filter(|token| !token.is_empty()),
            resource_version: metadata.resource_version,
        })
    }

    /// Visits every object, and returns the list's resourceVersion.
    pub async fn list_each(
        &self,
        api: &Api,
        namespace: Option<&str>,
        options: &ListOptions,
        mut visit: impl FnMut(Object),
    ) -> Result<String, Fault> {
        let (mut token, mut size) = (String::new(), PAGE_SIZE);
        loop {
            let page = self.page_of(size, api, namespace, options, &token).await?;
            let largest = page.items.iter().map(|object| object.json.len()).max().unwrap_or(PAGE_BYTES);
            size = (PAGE_BYTES / largest.max(1)).clamp(PAGE_SIZE, LARGEST_PAGE_SIZE);
            page.items.into_iter().for_each(&mut visit);
            match page.next {
                Some(next) => token = next,
                None => return Ok(page.resource_version),
            }
        }
    }
}
