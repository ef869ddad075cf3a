//! A cache's objects by the values of their fields.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::Value;

use super::cache::Objects;
use crate::chore::Index;
use crate::kubernetes::{Object, decode};

/// About what an index spends on one value of one object, besides its text.
const OVERHEAD: usize = 600;

#[derive(Default)]
pub struct Indexes {
    each: Vec<(Index, HashMap<String, Objects>)>,
    pub bytes: usize,
}

/// What these indexes would spend on an object.
pub fn weigh(indexes: &[Index], object: &Object) -> usize {
    if indexes.is_empty() {
        return 0;
    }
    let parsed: Value = decode(&object.json).unwrap_or_default();
    indexes.iter().flat_map(|index| index.path.texts(&parsed)).map(|value| value.len() + OVERHEAD).sum()
}

impl Indexes {
    pub fn new(indexes: &[Index]) -> Self {
        Self { each: indexes.iter().map(|index| (index.clone(), HashMap::new())).collect(), bytes: 0 }
    }

    pub fn get(&self, name: &str, value: &str) -> Option<&Objects> {
        self.each.iter().find(|(index, _)| index.name == name)?.1.get(value)
    }

    /// Takes note that `new` now stands under `key`, in place of `old`.
    pub fn update(&mut self, key: &str, old: Option<&Arc<Object>>, new: Option<&Arc<Object>>) {
        if self.each.is_empty() || old.map(Arc::as_ptr) == new.map(Arc::as_ptr) {
            return;
        }
        let parse =
            |object: Option<&Arc<Object>>| object.and_then(|it| decode::<Value>(&it.json).ok()).unwrap_or_default();
        let (before, after) = (parse(old), parse(new));
        for (index, by_value) in &mut self.each {
            for value in index.path.texts(&before) {
                self.bytes -= value.len() + OVERHEAD;
                let Some(objects) = by_value.get_mut(&value) else { continue };
                objects.remove(key);
                if objects.is_empty() {
                    by_value.remove(&value);
                }
            }
            for value in index.path.texts(&after) {
                self.bytes += value.len() + OVERHEAD;
                by_value.entry(value).or_default().extend(new.map(|object| (key.into(), object.clone())));
            }
        }
    }
}
