//! Conversion between script values and JSON, within the run's memory.

use std::fmt;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use jiff::SignedDuration;
use rhai::{Array, Dynamic, Map};
use serde::de::{Deserialize, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::{Number, Value};

use super::api::time::Time;
use super::error::{Throws, invalid};
use super::{limits, show};
use crate::model::duration;
use crate::model::fault::Fault;
use crate::model::quantity::Quantity;

/// Leaves room for an envelope within the 128 levels that `serde_json` reads back.
pub const MAX_DEPTH: usize = 100;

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
    Encoder { room: limits::memory() }.value(value, 0)
}

pub fn encode_map(fields: &Map) -> Result<serde_json::Map<String, Value>, Fault> {
    Encoder { room: limits::memory() }.map(fields, 0)
}

/// Has a budget of its own, because it also works for the host, where nothing is counted.
struct Encoder {
    room: usize,
}

impl Encoder {
    fn spend(&mut self, bytes: usize) -> Result<(), Fault> {
        self.room = self.room.checked_sub(bytes).ok_or_else(limits::out_of_memory)?;
        Ok(())
    }

    fn map(&mut self, fields: &Map, depth: usize) -> Result<serde_json::Map<String, Value>, Fault> {
        let mut object = serde_json::Map::new();
        for (key, value) in fields {
            self.spend(key.len())?;
            object.insert(key.as_str().into(), self.value(value, depth + 1)?);
        }
        Ok(object)
    }

    fn value(&mut self, value: &Dynamic, depth: usize) -> Result<Value, Fault> {
        self.spend(size_of::<Value>())?;
        if depth > MAX_DEPTH {
            return Err(Fault::invalid(format!("a value is nested more than {MAX_DEPTH} levels deep")));
        }
        Ok(if let Ok(text) = value.as_immutable_string_ref() {
            self.spend(text.len())?;
            text.as_str().into()
        } else if let Ok(fields) = value.as_map_ref() {
            self.map(&fields, depth)?.into()
        } else if let Ok(items) = value.as_array_ref() {
            items.iter().map(|item| self.value(item, depth + 1)).collect::<Result<_, _>>()?
        } else if value.is_unit() {
            Value::Null
        } else if let Ok(number) = value.as_int() {
            number.into()
        } else if let Ok(flag) = value.as_bool() {
            flag.into()
        } else if let Ok(number) = value.as_float() {
            Number::from_f64(number).ok_or_else(|| Fault::invalid(format!("JSON has no number {number}")))?.into()
        } else if let Ok(character) = value.as_char() {
            character.to_string().into()
        } else if let Ok(bytes) = value.as_blob_ref() {
            self.spend(bytes.len())?;
            STANDARD.encode(&*bytes).into()
        } else {
            let unfit = || Fault::invalid(format!("a value of type {} has no JSON form", show::type_name(value)));
            host_value_text(value).ok_or_else(unfit)?.into()
        })
    }
}

/// Reads JSON text straight into a script value.
pub fn parse(text: &[u8]) -> Throws<Dynamic> {
    decoded(serde_json::from_slice(text))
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
        Ok(items.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Dynamic, A::Error> {
        let mut fields = Map::new();
        while let Some((Key(key), Decoded(value))) = entries.next_entry()? {
            fields.insert(key, value);
        }
        Ok(fields.into())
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
