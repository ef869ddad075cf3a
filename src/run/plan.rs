//! A plan as approval compares it: what each change does, in digests, so that it holds no secret.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Plan {
    pub steps: Vec<Step>,
    /// What each call of `now()` gave.
    pub times: Vec<Timestamp>,
    /// The random texts that are too short to be secrets, in turn.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub short_texts: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Step {
    /// A digest of the verb and the object's name and UID, or of the method and the URL.
    pub aim: String,
    /// A digest of each changed field with its new value, or of the body.
    pub values: BTreeSet<String>,
}

impl Plan {
    /// The step that allows this one. It may do less than was planned.
    pub fn position(&self, step: &Step) -> Option<usize> {
        let fitting = self.steps.iter().enumerate();
        let fitting =
            fitting.filter(|(_, planned)| planned.aim == step.aim && planned.values.is_superset(&step.values));
        fitting.min_by_key(|(_, planned)| planned.values.len()).map(|(index, _)| index)
    }

    /// Whether `other` holds nothing new.
    pub fn covers(&self, other: &Self) -> bool {
        let mut left = self.clone();
        other.steps.iter().all(|step| left.position(step).map(|index| left.steps.remove(index)).is_some())
    }
}
