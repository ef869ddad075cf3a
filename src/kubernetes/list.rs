//! What a list selects.

use std::cell::LazyCell;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Object;
use super::selector::Selector;
use crate::fault::Fault;
use crate::json;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct ListOptions {
    /// Empty for none.
    pub label_selector: String,
    /// Empty for none.
    pub field_selector: String,
    pub metadata_only: bool,
}

/// Where a list goes on.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Cursor {
    /// The server's. Empty for the first page.
    pub token: String,
    /// How many objects to ask for.
    pub limit: usize,
}

impl ListOptions {
    /// Narrows the list to the objects of one name.
    pub fn named(mut self, name: &str) -> Self {
        let name = name.replace('\\', "\\\\").replace(',', "\\,").replace('=', "\\=");
        and(&mut self.field_selector, &format!("metadata.name={name}"));
        self
    }

    /// Narrows the list to what `other` selects too.
    pub fn within(mut self, other: &Self) -> Self {
        and(&mut self.label_selector, &other.label_selector);
        and(&mut self.field_selector, &other.field_selector);
        self
    }
}

fn and(selector: &mut String, terms: &str) {
    if !selector.is_empty() && !terms.is_empty() {
        selector.push(',');
    }
    selector.push_str(terms);
}

/// Applies a list's selectors to objects that don't come from the server.
pub struct ListFilter<'a> {
    labels: Option<Selector>,
    field_selector: &'a str,
}

impl<'a> ListFilter<'a> {
    pub fn new(options: &'a ListOptions) -> Result<Self, Fault> {
        let labels = match options.label_selector.as_str() {
            "" => None,
            text => Some(text.parse().map_err(Fault::invalid)?),
        };
        Ok(Self { labels, field_selector: &options.field_selector })
    }

    pub fn matches_labels(&self, object: &Object) -> bool {
        self.labels.as_ref().is_none_or(|selector| selector.matches(&object.labels()))
    }

    pub fn matches_fields(&self, object: &Object) -> bool {
        let object = LazyCell::new(|| json::parse::<Value>(&object.json).unwrap_or_default());
        self.field_selector.split_terminator(',').all(|term| {
            let Some((path, wanted)) = term.split_once('=') else { return false };
            let fields = path.trim().trim_end_matches('!').split('.');
            let actual = match fields.fold(&*object, |value, field| &value[field]) {
                Value::String(text) => text.clone(),
                Value::Null => String::new(),
                other => other.to_string(),
            };
            let is_equal = actual == wanted.trim_start_matches('=').trim();
            if path.ends_with('!') { !is_equal } else { is_equal }
        })
    }
}
