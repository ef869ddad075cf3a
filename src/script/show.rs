//! Script values as text. Rhai's own formatting has no bound, and one array can hold a long string a million times.

use std::fmt::{self, Write};

use rhai::{Array, Dynamic, Map};

use super::error::{Throws, throw};
use super::json::{MAX_DEPTH, host_value_text};
use super::limits;

/// A string that refuses to grow past the run's memory.
#[derive(Default)]
pub struct Text(pub String);

impl Write for Text {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        limits::reserve(text.len()).map_err(|_| fmt::Error)?;
        self.0.push_str(text);
        Ok(())
    }
}

/// As `${value}` shows it, within the run's memory.
pub fn text(value: &Dynamic) -> Throws<String> {
    written(|out| plain(out, value))
}

pub fn written(write: impl FnOnce(&mut Text) -> fmt::Result) -> Throws<String> {
    let mut text = Text::default();
    write(&mut text).map(|()| text.0).map_err(|_| throw(&limits::out_of_memory()))
}

/// As `${value}` shows it, but it stops short of `max_bytes`.
pub fn abridged(value: &Dynamic, max_bytes: usize) -> String {
    struct Capped(String, usize);
    impl Write for Capped {
        fn write_str(&mut self, text: &str) -> fmt::Result {
            self.1 = self.1.checked_sub(text.len()).ok_or(fmt::Error)?;
            self.0.write_str(text)
        }
    }
    let mut out = Capped(String::new(), max_bytes);
    if plain(&mut out, value).is_err() {
        out.0.push_str(" … (too long to show)");
    }
    out.0
}

/// As `${value}` shows it.
pub fn plain(out: &mut dyn Write, value: &Dynamic) -> fmt::Result {
    match host_value_text(value) {
        Some(text) => out.write_str(&text),
        None if value.is_array() || value.is_map() => quoted(out, value, 0),
        None => write!(out, "{value}"),
    }
}

fn quoted(out: &mut dyn Write, value: &Dynamic, depth: usize) -> fmt::Result {
    if depth > MAX_DEPTH {
        out.write_str("…")
    } else if let Ok(items) = value.as_array_ref() {
        array(out, &items, depth)
    } else if let Ok(fields) = value.as_map_ref() {
        map(out, &fields, depth)
    } else if let Some(text) = host_value_text(value) {
        out.write_str(&text)
    } else if value.is_fnptr() {
        // Its debug form follows what it captured, which may be itself.
        write!(out, "{value}")
    } else {
        write!(out, "{value:?}")
    }
}

pub fn array(out: &mut dyn Write, items: &Array, depth: usize) -> fmt::Result {
    out.write_str("[")?;
    for (index, item) in items.iter().enumerate() {
        out.write_str(if index == 0 { "" } else { ", " })?;
        quoted(out, item, depth + 1)?;
    }
    out.write_str("]")
}

pub fn map(out: &mut dyn Write, fields: &Map, depth: usize) -> fmt::Result {
    out.write_str("#{")?;
    for (index, (key, value)) in fields.iter().enumerate() {
        write!(out, "{}{:?}: ", if index == 0 { "" } else { ", " }, key.as_str())?;
        quoted(out, value, depth + 1)?;
    }
    out.write_str("}")
}

/// The name that scripts know a value's type by.
pub fn type_name(value: &Dynamic) -> &'static str {
    super::engine::shared().map_type_name(value.type_name())
}
