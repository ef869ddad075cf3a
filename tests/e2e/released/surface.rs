//! A part of the public surface as a table, which may grow but not shrink.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::fixture;

/// Names, each with the words that are true of it. In a fixture, a line reads `NAME: WORD WORD`.
#[derive(Default)]
pub struct Surface(BTreeMap<String, BTreeSet<String>>);

impl Surface {
    pub fn add(&mut self, name: &str, word: impl Into<String>) {
        self.0.entry(name.into()).or_default().insert(word.into());
    }

    /// The type at each path of a JSON value, such as `$.items[].id: string`.
    pub fn of_json(value: &Value) -> Self {
        let mut surface = Self::default();
        surface.add_json("$", value);
        surface
    }

    fn add_json(&mut self, path: &str, value: &Value) {
        let kind = match value {
            Value::Null => "null",
            Value::Bool(_) => "boolean",
            Value::Number(_) => "number",
            Value::String(_) => "string",
            Value::Array(items) => {
                items.iter().for_each(|item| self.add_json(&format!("{path}[]"), item));
                "array"
            }
            Value::Object(fields) => {
                fields.iter().for_each(|(key, field)| self.add_json(&format!("{path}.{key}"), field));
                "object"
            }
        };
        self.add(path, kind);
    }

    /// Asserts that this has every name and word of the fixture `surface/NAME.txt`.
    #[track_caller]
    pub fn assert_keeps_listed(&self, name: &str) {
        let file = format!("surface/{name}.txt");
        let mut released = Self::default();
        for line in fixture(&file).lines() {
            let (name, words) = line.split_once(": ").unwrap_or_else(|| panic!("{file} has the bad line `{line}`"));
            words.split(' ').for_each(|word| released.add(name, word));
        }
        self.assert_keeps(&released, &file);
    }

    #[track_caller]
    pub fn assert_keeps(&self, released: &Self, file: &str) {
        assert!(!released.0.is_empty(), "{file} pins nothing");
        let mut losses = Vec::new();
        for (name, words) in &released.0 {
            match self.0.get(name) {
                None => losses.push(format!("{name} is gone")),
                Some(present) if words.is_subset(present) => {}
                Some(present) => losses.push(format!("{name} was {words:?}, and is {present:?}")),
            }
        }
        assert!(losses.is_empty(), "the release had more, as {file} shows:\n{}", losses.join("\n"));
    }
}
