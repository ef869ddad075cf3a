//! JSON as text.

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

/// Checks the encoding of the whole text once, which is quicker than `from_slice` doing so for each string.
pub fn parse<'a, T: Deserialize<'a>>(json: &'a [u8]) -> serde_json::Result<T> {
    str::from_utf8(json).map_or_else(|_| serde_json::from_slice(json), serde_json::from_str)
}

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
        serde_json::from_str(self.as_str()).unwrap_or_default()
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
        Ok(Self::from(&Value::deserialize(deserializer)?))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// It fails if any dependency turns on a feature of serde_json that `Cargo.toml` rules out.
    #[test]
    fn no_key_is_special_to_serde_json() {
        for key in ["$serde_json::private::RawValue", "$serde_json::private::Number"] {
            let value = json!([{key: "1"}, {key: "x"}]);
            assert_eq!(JsonText::from(&value).value(), value);
        }
    }
}
