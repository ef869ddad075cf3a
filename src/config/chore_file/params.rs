//! Params: their defaults, overrides, and `${params.X}`.

use serde_json::{Map, Value};

use crate::config::reader::{Reader, parse_flag, shorten};
use crate::config::yaml::tree::{self, Content, Node};
use crate::config::yaml::{MAX_FILE_BYTES, suggest};

type Params = Map<String, Value>;

pub fn read(reader: &Reader<'_>, root: &Node, overrides: &Params) -> Params {
    let section = root.get("params");
    let fields = section.and_then(|node| reader.field("params", node).entries()).unwrap_or_default();
    let mut params: Params = fields.iter().map(|field| (field.name.into(), field.node.to_value())).collect();
    for (name, value) in overrides {
        let problem = match params.get_mut(name) {
            None => unknown(name, &params),
            Some(default) if !default.is_null() && !value.is_null() && type_name(default) != type_name(value) => {
                format!("the param `{name}` must be {}, like its default", type_name(default))
            }
            Some(default) => {
                *default = value.clone();
                continue;
            }
        };
        reader.report(section.unwrap_or(root), problem, None);
    }
    params
}

/// Reads `KEY=VALUE` as the type of that param's default. A list may be written `a,b` or `[a, b]`.
pub fn param_override(defaults: &Params, assignment: &str) -> Result<(String, Value), String> {
    let (name, text) = assignment
        .split_once('=')
        .ok_or_else(|| format!("`{}` sets no value: write KEY=VALUE", shorten(assignment)))?;
    let default = defaults.get(name).ok_or_else(|| unknown(name, defaults))?;
    let value = parse_like(default, text).ok_or_else(|| {
        let kind = if default.is_i64() { "a whole number" } else { type_name(default) };
        format!("the param `{name}` must be {kind}, like its default, but it is `{}`", shorten(text))
    })?;
    Ok((name.into(), value))
}

fn parse_like(default: &Value, text: &str) -> Option<Value> {
    let yaml = || tree::parse("", text).ok().map(|node| node.to_value());
    match default {
        Value::String(_) => Some(text.into()),
        Value::Bool(_) => parse_flag(text).map(Into::into),
        Value::Number(number) if number.is_f64() => serde_json::Number::from_f64(text.parse().ok()?).map(Into::into),
        Value::Number(_) => text.parse::<i64>().ok().map(Into::into),
        Value::Array(_) if text.trim_start().starts_with('[') => yaml(),
        Value::Array(items) => {
            let like = items.first().cloned().unwrap_or_else(|| "".into());
            text.split(',').map(str::trim).filter(|item| !item.is_empty()).map(|item| parse_like(&like, item)).collect()
        }
        Value::Object(_) => yaml().filter(Value::is_object),
        Value::Null => serde_json::from_str(text).ok().or_else(|| Some(text.into())),
    }
}

fn type_name(value: &Value) -> &'static str {
    match value {
        Value::Null => "empty",
        Value::Bool(_) => "true or false",
        Value::Number(_) => "a number",
        Value::String(_) => "text",
        Value::Array(_) => "a list",
        Value::Object(_) => "a map",
    }
}

fn unknown(name: &str, params: &Params) -> String {
    format!("the chore has no param `{}`: {}", shorten(name), suggest(name, params.keys().map(String::as_str)))
}

/// Replaces each `${params.X}` in the triggers, permissions and limits of a chore file.
pub fn substitute(reader: &Reader<'_>, mut root: Node, params: &Params) -> Node {
    let mut substitution = Substitution { reader, params, room: MAX_FILE_BYTES };
    if let Content::Map(entries) = &mut root.content {
        for (key, value) in entries {
            if matches!(key.as_text(), Some("triggers" | "permissions" | "limits")) {
                *value = substitution.node(value);
            }
        }
    }
    root
}

struct Substitution<'a> {
    reader: &'a Reader<'a>,
    params: &'a Params,
    /// A large param that is used many times could fill the memory just as aliases could.
    room: usize,
}

impl<'a> Substitution<'a> {
    fn node(&mut self, node: &Node) -> Node {
        match &node.content {
            Content::Scalar { text, .. } if text.contains("${") => self.text(node, text).unwrap_or_else(|problem| {
                self.reader.report(node, problem, None);
                node.with(Content::Broken)
            }),
            Content::Map(entries) => {
                node.with(Content::Map(entries.iter().map(|(key, value)| (key.clone(), self.node(value))).collect()))
            }
            Content::List(items) => self.list(node, items),
            _ => node.clone(),
        }
    }

    /// A list param that stands in a list is spliced into it.
    fn list(&mut self, node: &Node, items: &[Node]) -> Node {
        let (mut spliced, mut empty_param) = (Vec::new(), None);
        for item in items {
            match self.node(item) {
                Node { content: Content::List(inner), empty_param: empty, .. } if item.as_text().is_some() => {
                    spliced.extend(inner);
                    empty_param = empty_param.or(empty);
                }
                other => spliced.push(other),
            }
        }
        Node { empty_param, ..node.with(Content::List(spliced)) }
    }

    fn text(&mut self, node: &Node, text: &str) -> Result<Node, String> {
        let (mut rest, mut joined, mut empty_param) = (text, String::new(), None);
        while let Some((before, reference)) = rest.split_once("${") {
            let (name, after) = reference
                .split_once('}')
                .and_then(|(inner, after)| Some((inner.trim().strip_prefix("params.")?, after)))
                .ok_or("a reference to a param is written ${params.NAME}")?;
            let value = self.value(name)?;
            if is_empty(value) {
                empty_param = Some(name.to_owned());
            }
            if rest.len() == text.len() && before.is_empty() && after.is_empty() {
                return Ok(Node { empty_param, ..node.with_value(value) });
            }
            joined += before;
            match value {
                Value::Null => {}
                Value::String(text) => joined += text,
                Value::Bool(_) | Value::Number(_) => joined += &value.to_string(),
                _ => return Err(format!("the param `{name}` is {}, so it can't be part of a text", type_name(value))),
            }
            // A URL param may or may not end in a slash.
            let ends_url = joined.contains("://") && joined.ends_with('/');
            rest = after.strip_prefix('/').filter(|_| ends_url).unwrap_or(after);
        }
        Ok(Node { empty_param, ..node.with_value(&(joined + rest).into()) })
    }

    fn value(&mut self, name: &str) -> Result<&'a Value, String> {
        let value = self.params.get(name).ok_or_else(|| unknown(name, self.params))?;
        if self.room > 0 {
            self.room = self.room.saturating_sub(value.to_string().len());
        }
        if self.room == 0 {
            Err("the params come to more than 1 MiB once they are filled in".into())
        } else {
            Ok(value)
        }
    }
}

fn is_empty(value: &Value) -> bool {
    value.is_null()
        || value.as_str().is_some_and(|text| text.trim().is_empty())
        || value.as_array().is_some_and(Vec::is_empty)
}
