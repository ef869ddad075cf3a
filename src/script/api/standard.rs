//! Checked versions of the standard functions that could outgrow a run's limits within one call.
//!
//! Limits are checked between operations. That is enough for a function whose result is at most a few times the
//! size of its arguments. These are the others, but for sorting and JSON. `tests/audit.rs` tries them all.

use std::fmt;

use rhai::{Array, Blob, Dynamic, ImmutableString, Map};

use super::Api;
use crate::script::error::{Throws, invalid};
use crate::script::limits;
use crate::script::show::{self, Text};

pub fn replace(api: &mut Api) {
    api.replace("sleep").bind(|_: i64| refuse_sleep()).bind(|_: f64| refuse_sleep());

    api.replace("blob")
        .bind(|len: i64| padded_blob(Blob::new(), len, 0))
        .bind(|len: i64, byte: i64| padded_blob(Blob::new(), len, byte));
    api.replace("to_array").bind(|bytes: &mut Blob| collect(bytes.iter().map(|byte| i64::from(*byte))));
    api.replace("to_chars").bind(|text: &str| collect(text.chars()));

    api.replace("pad")
        .in_place()
        .bind(pad_array)
        .bind(|bytes: &mut Blob, len: i64, byte: i64| -> Throws<()> {
            *bytes = padded_blob(std::mem::take(bytes), len, byte)?;
            Ok(())
        })
        .bind(pad_text)
        .bind(|text: &mut ImmutableString, len: i64, padding: char| pad_text(text, len, &padding.to_string()));

    api.replace("replace")
        .in_place()
        .bind(replace_in_place)
        .bind(|text: &mut ImmutableString, from: &str, to: char| replace_in_place(text, from, &to.to_string()))
        .bind(|text: &mut ImmutableString, from: char, to: &str| replace_in_place(text, &from.to_string(), to));

    api.replace("split")
        .bind(|text: &str| if text.is_empty() { collect([text]) } else { collect(text.split_whitespace()) })
        .bind(|text: &str, at: &str| split(text, at, i64::MAX))
        .bind(|text: &str, at: char| split(text, &at.to_string(), i64::MAX))
        .bind(split)
        .bind(|text: &str, at: char, parts: i64| split(text, &at.to_string(), parts));
    api.replace("split_rev")
        .bind(|text: &str, at: &str| split_rev(text, at, i64::MAX))
        .bind(|text: &str, at: char| split_rev(text, &at.to_string(), i64::MAX))
        .bind(split_rev)
        .bind(|text: &str, at: char, parts: i64| split_rev(text, &at.to_string(), parts));

    for name in ["print", "debug", "to_string", "to_debug"] {
        api.replace(name)
            .bind(|items: &mut Array| shown(|out| show::array(out, items, 0)))
            .bind(|fields: &mut Map| shown(|out| show::map(out, fields, 0)));
    }
}

fn refuse_sleep() -> Throws<()> {
    Err(invalid("`sleep` would hold up a worker: call `requeue(after)` to look again later"))
}

/// It must not fail, because Rhai would then format the value itself. Running out has already ended the run.
fn shown(write: impl FnOnce(&mut Text) -> fmt::Result) -> String {
    show::written(write).unwrap_or_default()
}

pub fn collect<T: Into<Dynamic>>(items: impl IntoIterator<Item = T>) -> Throws<Array> {
    items.into_iter().map(|item| limits::tick().map(|()| item.into())).collect()
}

fn length(len: i64) -> usize {
    len.try_into().unwrap_or(0)
}

fn padded_blob(mut bytes: Blob, len: i64, byte: i64) -> Throws<Blob> {
    let missing = length(len).saturating_sub(bytes.len());
    limits::reserve(missing)?;
    bytes.resize(bytes.len() + missing, byte as u8);
    Ok(bytes)
}

fn pad_array(items: &mut Array, len: i64, item: Dynamic) -> Throws<()> {
    let missing = length(len).saturating_sub(items.len());
    limits::reserve(missing.saturating_mul(size_of::<Dynamic>()))?;
    items.reserve(missing);
    (0..missing).try_for_each(|_| limits::tick().map(|()| items.push(item.clone())))
}

fn pad_text(text: &mut ImmutableString, len: i64, padding: &str) -> Throws<()> {
    let missing = length(len).saturating_sub(text.chars().count());
    if missing > 0 && padding.is_empty() {
        return Err(invalid("`pad` can't fill a string with empty padding"));
    }
    let rounds = missing / padding.chars().count().max(1);
    limits::reserve(rounds.saturating_mul(padding.len()))?;
    let rest: String = padding.chars().take(missing - rounds * padding.chars().count()).collect();
    *text = [text.as_str(), &padding.repeat(rounds), &rest].concat().into();
    Ok(())
}

pub fn replaced(text: &str, from: &str, to: &str) -> Throws<String> {
    if text.is_empty() {
        return Ok(String::new());
    }
    if to.len() > from.len() {
        limits::reserve(text.matches(from).count().saturating_mul(to.len() - from.len()))?;
    }
    Ok(text.replace(from, to))
}

fn replace_in_place(text: &mut ImmutableString, from: &str, to: &str) -> Throws<()> {
    *text = replaced(text, from, to)?.into();
    Ok(())
}

fn split(text: &str, at: &str, parts: i64) -> Throws<Array> {
    collect(text.splitn(if text.is_empty() { 1 } else { length(parts).max(1) }, at))
}

fn split_rev(text: &str, at: &str, parts: i64) -> Throws<Array> {
    collect(text.rsplitn(if text.is_empty() { 1 } else { length(parts).max(1) }, at))
}
