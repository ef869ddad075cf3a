//! A cache's objects by the values of their fields.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::Value;

use super::cache::Objects;
use crate::chore::Index;
use crate::kubernetes::{Object, decode};

#[derive(Default)]
pub struct Indexes(Vec<(Index, HashMap<String, Objects>)>);

impl Indexes {
    pub fn new(indexes: &[Index]) -> Self {
        Self(indexes.iter().map(|index| (index.clone(), HashMap::new())).collect())
    }

    pub fn get(&self, name: &str, value: &str) -> Option<&Objects> {
        self.0.iter().find(|(index, _)| index.name == name)?.1.get(value)
    }

    /// Takes note that `new` now stands under `key`, in place of `old`.
    pub fn update(&mut self, key: &str, old: Option<&Arc<Object>>, new: Option<&Arc<Object>>) {
        if self.0.is_empty() || old.map(Arc::as_ptr) == new.map(Arc::as_ptr) {
            return;
        }
        let parse =
            |object: Option<&Arc<Object>>| object.and_then(|it| decode::<Value>(&it.json).ok()).unwrap_or_default();
        let (before, after) = (parse(old), parse(new));
        for (index, by_value) in &mut self.0 {
            for value in index.path.texts(&before) {
                let Some(objects) = by_value.get_mut(&value) else { continue };
                objects.remove(key);
                if objects.is_empty() {
                    by_value.remove(&value);
                }
            }
            for value in index.path.texts(&after) {
                by_value.entry(value).or_default().extend(new.map(|object| (key.into(), object.clone())));
            }
        }
    }
}
