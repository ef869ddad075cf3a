//! The place of a field in an object, as in `spec.nodeName` or `metadata.labels["example.com/tier"]`.

use std::fmt;
use std::str::FromStr;
use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::diagnostic::quotable;

const MAX_KEYS: usize = 32;

/// It has at least one key.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct FieldPath(Vec<String>);

impl FieldPath {
    pub fn of(keys: &[&str]) -> Self {
        Self(keys.iter().map(ToString::to_string).collect())
    }

    pub fn keys(&self) -> &[String] {
        &self.0
    }

    pub fn is_in_metadata(&self) -> bool {
        self.0[0] == "metadata"
    }

    /// Whether `other` is this field, or lies within it.
    pub fn covers(&self, other: &Self) -> bool {
        other.0.starts_with(&self.0)
    }

    /// The path as far as the first list that `object` has on the way. A list can only be kept or replaced whole.
    pub fn up_to_list(&self, object: &Value) -> Self {
        let mut value = object;
        let list = self.0.iter().position(|key| {
            value = &value[key];
            value.is_array()
        });
        Self(self.0[..list.map_or(self.0.len(), |index| index + 1)].to_vec())
    }

    /// `Null` if the field is missing.
    pub fn get<'a>(&self, object: &'a Value) -> &'a Value {
        self.0.iter().fold(object, |value, key| &value[key])
    }

    /// Each text, number and bool at the path, as text. A list on the way stands for each of its items.
    pub fn texts(&self, object: &Value) -> Vec<String> {
        let (mut texts, mut open) = (Vec::new(), vec![(object, &self.0[..])]);
        while let Some(next) = open.pop() {
            match next {
                (Value::Array(items), keys) => open.extend(items.iter().map(|item| (item, keys))),
                (value, [key, rest @ ..]) => open.push((&value[key], rest)),
                (Value::String(text), []) => texts.push(text.clone()),
                (Value::Null | Value::Object(_), []) => {}
                (scalar, []) => texts.push(scalar.to_string()),
            }
        }
        texts
    }
}

impl FromStr for FieldPath {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // As in JSONPath, `[*]` may mark a list.
        static STEP: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r#"^(?:\.([\w$-]+)|\["([^"]+)"\]|\['([^']+)'\]|\[\*?\])"#).expect("the pattern is valid")
        });
        let dotted = format!(".{}", text.strip_prefix('.').unwrap_or(text));
        let (mut keys, mut rest) = (Vec::new(), dotted.as_str());
        while let Some(step) = STEP.captures(rest).filter(|_| keys.len() < MAX_KEYS) {
            keys.extend(step.iter().skip(1).flatten().map(|key| key.as_str().to_owned()));
            rest = &rest[step[0].len()..];
        }
        if rest.is_empty() {
            return Ok(Self(keys));
        }
        Err(format!(
            "`{}` is not the path of a field: write it as spec.nodeName or metadata.labels[\"example.com/tier\"], with \
             no number for an item of a list",
            quotable(text)
        ))
    }
}

impl fmt::Display for FieldPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().enumerate().try_for_each(|(index, key)| match index {
            _ if key.contains(['.', '/']) => write!(f, "[\"{key}\"]"),
            0 => f.write_str(key),
            _ => write!(f, ".{key}"),
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_path_reaches_through_lists_and_into_keys_with_dots() {
        let pod = json!({"metadata": {"labels": {"a.b/c": "x"}}, "spec": {"volumes": [{"n": 1}, {}, {"n": ["a"]}]}});
        let texts = |path: &str| path.parse::<FieldPath>().unwrap().texts(&pod);
        assert_eq!(texts(r#"metadata.labels["a.b/c"]"#), ["x"]);
        assert_eq!([texts("spec.volumes.n"), texts(".spec.volumes[*].n")], [["a", "1"]; 2]);
        assert!(texts("spec").is_empty() && texts("spec.absent.n").is_empty());
        for wrong in ["", ".", "a..b", "a.", "a[0]", "a b", "labels.a.b/c", "[*]", &"a.".repeat(99)] {
            assert!(wrong.parse::<FieldPath>().is_err(), "{wrong}");
        }
    }
}
