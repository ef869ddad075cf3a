//! Conversion between script values and JSON, within the run's memory.

use std::cell::Cell;
use std::fmt;
use std::sync::Arc;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use jiff::SignedDuration;
use rhai::{Array, Dynamic, Map};
use serde::de::{Deserialize, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde::ser::{self, Serialize, Serializer};
use serde_json::Value;

use super::api::time::Time;
use super::error::{Throws, invalid, throw};
use super::{limits, show};
use crate::fault::Fault;
use crate::json::JsonText;
use crate::kubernetes::object::Unreadable;
use crate::kubernetes::quantity::Quantity;
use crate::{duration, json};

/// Leaves room for an envelope within the 128 levels that `serde_json` reads back.
pub const MAX_DEPTH: usize = 100;

/// A value that a script holds as JSON. Copies share the text.
#[derive(Clone)]
pub struct Packed(Arc<str>);

impl Packed {
    pub fn new(text: &JsonText) -> Self {
        Self(text.as_str().into())
    }

    pub fn unpack(&self) -> Throws<Dynamic> {
        parse(self.0.as_bytes())
    }
}

/// The text of a time, a duration or a quantity.
pub fn host_value_text(value: &Dynamic) -> Option<String> {
    if !value.is_variant() {
        return None;
    }
    let time = || value.read_lock::<Time>().map(|time| time.to_string());
    let span = || value.read_lock::<SignedDuration>().map(|span| duration::format_signed(*span));
    time().or_else(span).or_else(|| value.read_lock::<Quantity>().map(|amount| amount.to_string()))
}

pub fn encode(value: &Dynamic) -> Result<Value, Fault> {
    Encoder::run(|encoder| serde_json::to_value(encoder.at(value, 0)))
}

pub fn encode_text(value: &Dynamic) -> Result<JsonText, Fault> {
    Encoder::run(|encoder| JsonText::encode(&encoder.at(value, 0)))
}

pub fn encode_map(fields: &Map) -> Result<serde_json::Map<String, Value>, Fault> {
    let object = Encoder::run(|encoder| encoder.map(fields, 0, serde_json::value::Serializer))?;
    Ok(if let Value::Object(fields) = object { fields } else { serde_json::Map::new() })
}

/// Has a budget of its own, because it also works for the host, where nothing is counted.
struct Encoder {
    room: Cell<usize>,
    /// A serde error holds only text, and the kind of a fault decides whether a script can catch it.
    fault: Cell<Option<Fault>>,
}

struct Encoded<'a> {
    encoder: &'a Encoder,
    value: &'a Dynamic,
    depth: usize,
}

impl Encoder {
    fn run<T>(encode: impl FnOnce(&Self) -> serde_json::Result<T>) -> Result<T, Fault> {
        let encoder = Self { room: limits::memory().into(), fault: None.into() };
        encode(&encoder).map_err(|error| encoder.fault.take().unwrap_or_else(|| Fault::invalid(error.to_string())))
    }

    fn at<'a>(&'a self, value: &'a Dynamic, depth: usize) -> Encoded<'a> {
        Encoded { encoder: self, value, depth }
    }

    fn fail<E: ser::Error>(&self, fault: Fault) -> E {
        self.fault.set(Some(fault));
        E::custom("")
    }

    fn spend<E: ser::Error>(&self, bytes: usize) -> Result<(), E> {
        self.room.set(self.room.get().checked_sub(bytes).ok_or_else(|| self.fail(limits::out_of_memory()))?);
        Ok(())
    }

    fn map<S: Serializer>(&self, fields: &Map, depth: usize, serializer: S) -> Result<S::Ok, S::Error> {
        self.spend(fields.keys().map(|key| escaped_length(key)).sum())?;
        serializer.collect_map(fields.iter().map(|(key, value)| (key.as_str(), self.at(value, depth + 1))))
    }
}

impl Serialize for Encoded<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self { encoder, value, depth } = *self;
        let unfit = |why: String| encoder.fail(Fault::invalid(why));
        encoder.spend(size_of::<Value>())?;
        if depth > MAX_DEPTH {
            return Err(unfit(format!("a value is nested more than {MAX_DEPTH} levels deep")));
        }
        if let Ok(text) = value.as_immutable_string_ref() {
            encoder.spend(escaped_length(&text))?;
            serializer.serialize_str(&text)
        } else if let Ok(fields) = value.as_map_ref() {
            encoder.map(&fields, depth, serializer)
        } else if let Ok(items) = value.as_array_ref() {
            serializer.collect_seq(items.iter().map(|item| encoder.at(item, depth + 1)))
        } else if value.is_unit() {
            serializer.serialize_unit()
        } else if let Ok(number) = value.as_int() {
            serializer.serialize_i64(number)
        } else if let Ok(flag) = value.as_bool() {
            serializer.serialize_bool(flag)
        } else if let Ok(number) = value.as_float() {
            if !number.is_finite() {
                return Err(unfit(format!("JSON has no number {number}")));
            }
            serializer.serialize_f64(number)
        } else if let Ok(character) = value.as_char() {
            serializer.serialize_char(character)
        } else if let Ok(bytes) = value.as_blob_ref() {
            encoder.spend(bytes.len())?;
            serializer.serialize_str(&STANDARD.encode(&*bytes))
        } else if let Some(packed) = value.read_lock::<Packed>() {
            let unpacked = packed.unpack().map_err(|_| encoder.fail(limits::out_of_memory()))?;
            encoder.at(&unpacked, depth).serialize(serializer)
        } else {
            let formless = || unfit(format!("a value of type {} has no JSON form", show::type_name(value)));
            serializer.serialize_str(&host_value_text(value).ok_or_else(formless)?)
        }
    }
}

/// At most how many bytes JSON takes for it. A control character takes six.
fn escaped_length(text: &str) -> usize {
    let length = |byte| match byte {
        b'"' | b'\\' | b'\n' | b'\t' => 2,
        ..b' ' => 6,
        _ => 1,
    };
    text.bytes().map(length).sum()
}

/// Reads JSON text straight into a script value.
pub fn parse(text: &[u8]) -> Throws<Dynamic> {
    decoded(json::parse(text))
}

/// The same for a Kubernetes object, which its error names.
pub fn parse_object(text: &[u8]) -> Throws<Dynamic> {
    parse(text).map_err(|error| match (limits::reserve(0), Unreadable::of(text)) {
        (Ok(()), Some(object)) => throw(&object.into()),
        _ => error,
    })
}

pub fn decode(value: &Value) -> Throws<Dynamic> {
    decoded(Decoded::deserialize(value))
}

pub fn decode_map(fields: &serde_json::Map<String, Value>) -> Throws<Dynamic> {
    decoded(Decoded::deserialize(fields))
}

fn decoded(result: serde_json::Result<Decoded>) -> Throws<Dynamic> {
    limits::reserve(0)?;
    result.map(|decoded| decoded.0).map_err(|error| invalid(format!("this is not JSON: {error}")))
}

/// A script value from any serde format. Two bytes of JSON can become a hundred, so it watches the run's memory.
pub struct Decoded(pub Dynamic);

impl<'de> Deserialize<'de> for Decoded {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        limits::reserve(0).map_err(|_| D::Error::custom("out of memory"))?;
        deserializer.deserialize_any(AnyValue).map(Self)
    }
}

struct AnyValue;

impl<'de> Visitor<'de> for AnyValue {
    type Value = Dynamic;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<Dynamic, E> {
        Ok(Dynamic::UNIT)
    }

    fn visit_none<E>(self) -> Result<Dynamic, E> {
        Ok(Dynamic::UNIT)
    }

    fn visit_bool<E>(self, flag: bool) -> Result<Dynamic, E> {
        Ok(flag.into())
    }

    fn visit_i64<E>(self, number: i64) -> Result<Dynamic, E> {
        Ok(number.into())
    }

    fn visit_u64<E>(self, number: u64) -> Result<Dynamic, E> {
        Ok(i64::try_from(number).map_or(Dynamic::from_float(number as f64), Dynamic::from_int))
    }

    fn visit_f64<E>(self, number: f64) -> Result<Dynamic, E> {
        Ok(number.into())
    }

    fn visit_str<E>(self, text: &str) -> Result<Dynamic, E> {
        Ok(text.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut sequence: A) -> Result<Dynamic, A::Error> {
        let mut items = Array::new();
        while let Some(Decoded(item)) = sequence.next_element()? {
            items.push(item);
        }
        Ok(Dynamic::from_array(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Dynamic, A::Error> {
        let mut fields = Map::new();
        while let Some((Key(key), Decoded(value))) = entries.next_entry()? {
            fields.insert(key, value);
        }
        // `into` would build the map a second time.
        Ok(Dynamic::from_map(fields))
    }
}

/// Most keys are short enough to need no allocation, which going through `String` would waste.
struct Key(rhai::Identifier);

impl<'de> Deserialize<'de> for Key {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct AnyText;
        impl Visitor<'_> for AnyText {
            type Value = Key;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a text key")
            }

            fn visit_str<E>(self, text: &str) -> Result<Key, E> {
                Ok(Key(text.into()))
            }
        }
        deserializer.deserialize_str(AnyText)
    }
}
