//! Cuts JSON text into the text of its parts. `None` means that it is not JSON of that shape.
//!
//! `RawValue` refuses a map that starts with its private key, so one object that held it would stop a whole list.

use std::collections::BTreeMap;

use serde::de::IgnoredAny;

/// The fields of a map, by their keys as they are written.
pub fn fields(map: &str) -> Option<BTreeMap<&str, &str>> {
    let parts = each_part(map, '{', '}', |text| {
        let (key, rest) = next_value(text)?;
        let (value, rest) = next_value(rest.strip_prefix(':')?)?;
        Some(((key.strip_prefix('"')?.strip_suffix('"')?, value), rest))
    });
    parts.map(BTreeMap::from_iter)
}

pub fn items(array: &str) -> Option<Vec<&str>> {
    each_part(array, '[', ']', next_value)
}

fn each_part<'a, T>(
    text: &'a str,
    open: char,
    close: char,
    next: fn(&'a str) -> Option<(T, &'a str)>,
) -> Option<Vec<T>> {
    let mut rest = text.trim_ascii().strip_prefix(open)?.strip_suffix(close)?.trim_ascii();
    let mut parts = Vec::new();
    while !rest.is_empty() {
        let (part, after) = next(if parts.is_empty() { rest } else { rest.strip_prefix(',')? })?;
        parts.push(part);
        rest = after;
    }
    Some(parts)
}

/// The first value, and what follows it.
fn next_value(text: &str) -> Option<(&str, &str)> {
    let text = text.trim_ascii_start();
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    values.next()?.ok()?;
    let (value, rest) = text.split_at_checked(values.byte_offset())?;
    Some((value, rest.trim_ascii_start()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_keep_their_text_whatever_they_hold() {
        let odd = r#"{"$serde_json::private::RawValue":"],}"}"#;
        assert_eq!(items(&format!(" [ {odd} ,\n1,null, [] ]\n")).unwrap(), [odd, "1", "null", "[]"]);
        assert_eq!(fields(&format!(r#"{{"a" : {odd},"b":-1.5}}"#)).unwrap(), [("a", odd), ("b", "-1.5")].into());
        assert_eq!((items("[ ]"), fields("{}")), (Some(vec![]), Some([].into())));
    }

    #[test]
    fn broken_or_cut_text_has_no_parts() {
        for array in ["", "[", "[1,]", "[,1]", "[1 2]", "[[1]", "[1]]", "[\"a]", "{}"] {
            assert_eq!(items(array), None, "{array}");
        }
        for map in ["[]", "{1:2}", r#"{"a"}"#, r#"{"a":}"#, r#"{"a":1,}"#, r#"{"a":{"b":1}"#] {
            assert_eq!(fields(map), None, "{map}");
        }
    }
}
