//! A JSON value that is kept as text.

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

use super::json_tree;

/// Most results are never looked at, and as a tree each would take eight times the memory and far more time.
///
/// It is stored and sent as the value that it stands for.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct JsonText(String);

impl JsonText {
    /// The value must be nested no deeper than `serde_json` reads back.
    pub fn encode(value: &impl Serialize) -> serde_json::Result<Self> {
        let mut text = serde_json::to_string(value)?;
        text.shrink_to_fit();
        Ok(if text == "null" { Self::default() } else { Self(text) })
    }

    pub fn value(&self) -> Value {
        json_tree::parse(self.as_str()).unwrap_or_default()
    }

    /// With no space between its tokens.
    pub fn as_str(&self) -> &str {
        if self.0.is_empty() { "null" } else { &self.0 }
    }
}

impl From<&Value> for JsonText {
    fn from(value: &Value) -> Self {
        Self::encode(value).unwrap_or_default()
    }
}

impl Serialize for JsonText {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.value().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for JsonText {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self::from(&json_tree::field::<D, Value>(deserializer)?))
    }
}
