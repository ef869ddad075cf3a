//! YAML values with their places in the text, and so with how each is spelled.

use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use serde_saphyr::Spanned;

pub enum Raw {
    Scalar(Value),
    /// Only where the options let it pass.
    NotFinite,
    List(Vec<Spanned<Raw>>),
    Map(Vec<(Spanned<String>, Spanned<Raw>)>),
}

pub fn spelling<'a>(raw: &Spanned<Raw>, source: &'a str) -> Option<&'a str> {
    let span = raw.defined.span();
    let (start, length) = span.byte_offset().zip(span.byte_len())?;
    source.get(start as usize..(start + length) as usize)
}

/// What is too large for a number stays text, as the short form of a commit such as `12e4567` must.
pub fn to_value(raw: Spanned<Raw>, source: &str) -> Value {
    match raw.value {
        Raw::Scalar(value) => value,
        Raw::NotFinite => spelling(&raw, source).into(),
        Raw::List(items) => items.into_iter().map(|item| to_value(item, source)).collect(),
        Raw::Map(entries) => entries.into_iter().map(|(key, value)| (key.value, to_value(value, source))).collect(),
    }
}

impl<'de> Deserialize<'de> for Raw {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(RawVisitor)
    }
}

struct RawVisitor;

impl<'de> Visitor<'de> for RawVisitor {
    type Value = Raw;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("text, a number, a boolean, a list or a map")
    }

    fn visit_unit<E>(self) -> Result<Raw, E> {
        Ok(Raw::Scalar(Value::Null))
    }

    fn visit_none<E>(self) -> Result<Raw, E> {
        Ok(Raw::Scalar(Value::Null))
    }

    fn visit_bool<E>(self, value: bool) -> Result<Raw, E> {
        Ok(Raw::Scalar(value.into()))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Raw, E> {
        Ok(Raw::Scalar(value.into()))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Raw, E> {
        Ok(Raw::Scalar(value.into()))
    }

    fn visit_f64<E>(self, value: f64) -> Result<Raw, E> {
        Ok(if value.is_finite() { Raw::Scalar(value.into()) } else { Raw::NotFinite })
    }

    fn visit_str<E>(self, value: &str) -> Result<Raw, E> {
        Ok(Raw::Scalar(value.into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<Raw, A::Error> {
        std::iter::from_fn(|| access.next_element().transpose()).collect::<Result<_, _>>().map(Raw::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Raw, A::Error> {
        std::iter::from_fn(|| access.next_entry().transpose()).collect::<Result<_, _>>().map(Raw::Map)
    }
}
