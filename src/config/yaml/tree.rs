//! A YAML document in which every value knows its place, so that all of its problems can be shown at once.

use serde_json::Value;
use serde_saphyr::Spanned;

use super::raw::{Raw, spelling};
use crate::diagnostic::Diagnostic;

#[derive(Debug, Clone)]
pub struct Node {
    pub content: Content,
    pub line: u32,
    pub column: u32,
    /// The name of an empty param that went into this value.
    pub empty_param: Option<String>,
}

#[derive(Debug, Clone)]
pub enum Content {
    Null,
    /// `text` is the spelling, so that a namespace called `no` or `1e3` stays what it is.
    Scalar {
        text: String,
        value: Value,
    },
    List(Vec<Node>),
    Map(Vec<(Node, Node)>),
    /// Something whose problem has been reported already.
    Broken,
}

pub fn parse(file: &str, text: &str) -> Result<Node, Diagnostic> {
    let mut options = super::bounded();
    options.strict_booleans = true;
    options.leading_zero_numbers_as_strings = true;
    options.non_finite_float_policy = serde_saphyr::NonFiniteFloatPolicy::AsString;
    let root = super::only_document(file, text, options)?;
    Ok(locate(root, super::without_bom(text)))
}

impl Node {
    /// Other content in the same place.
    pub fn with(&self, content: Content) -> Self {
        Self { content, line: self.line, column: self.column, empty_param: None }
    }

    /// A value that has no place of its own, put in this one.
    pub fn with_value(&self, value: &Value) -> Self {
        self.with(match value {
            Value::Null => Content::Null,
            Value::String(text) => Content::Scalar { text: text.clone(), value: value.clone() },
            Value::Bool(_) | Value::Number(_) => Content::Scalar { text: value.to_string(), value: value.clone() },
            Value::Array(items) => Content::List(items.iter().map(|item| self.with_value(item)).collect()),
            Value::Object(map) => Content::Map(
                map.iter()
                    .map(|(key, value)| (self.with_value(&key.as_str().into()), self.with_value(value)))
                    .collect(),
            ),
        })
    }

    pub fn as_text(&self) -> Option<&str> {
        match &self.content {
            Content::Scalar { text, .. } => Some(text),
            _ => None,
        }
    }

    pub fn get(&self, key: &str) -> Option<&Node> {
        let Content::Map(entries) = &self.content else { return None };
        entries.iter().find(|(name, _)| name.as_text() == Some(key)).map(|(_, value)| value)
    }

    pub fn to_value(&self) -> Value {
        match &self.content {
            Content::Null | Content::Broken => Value::Null,
            Content::Scalar { value, .. } => value.clone(),
            Content::List(items) => items.iter().map(Self::to_value).collect(),
            Content::Map(entries) => Value::Object(
                entries
                    .iter()
                    .map(|(key, value)| (key.as_text().unwrap_or_default().into(), value.to_value()))
                    .collect(),
            ),
        }
    }
}

fn locate(raw: Spanned<Raw>, source: &str) -> Node {
    let spelling = spelling(&raw, source);
    let content = match raw.value {
        Raw::Scalar(Value::Null) | Raw::NotFinite => Content::Null,
        Raw::Scalar(Value::String(text)) => {
            // Of YAML 1.1's many booleans, only the two that nobody means as text. `NO` may well be Norway.
            let value = match spelling {
                Some("yes" | "Yes") => true.into(),
                Some("no" | "No") => false.into(),
                _ => text.as_str().into(),
            };
            Content::Scalar { text, value }
        }
        Raw::Scalar(value) => Content::Scalar { text: spelling.map_or_else(|| value.to_string(), Into::into), value },
        Raw::List(items) => Content::List(items.into_iter().map(|item| locate(item, source)).collect()),
        Raw::Map(entries) => Content::Map(
            entries
                .into_iter()
                .map(|(key, value)| {
                    let key = Spanned::new(Raw::Scalar(key.value.into()), key.referenced, key.defined);
                    (locate(key, source), locate(value, source))
                })
                .collect(),
        ),
    };
    let (line, column) = (raw.referenced.line().max(1) as u32, raw.referenced.column().max(1) as u32);
    Node { content, line, column, empty_param: None }
}
