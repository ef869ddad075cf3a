//! Cuts JSON text into the text of its parts. `None` means that it is not JSON of that shape.
//!
//! serde_json's `RawValue` would do this. `Cargo.toml` says why it is off.

use std::collections::BTreeMap;

use serde::de::IgnoredAny;

/// The fields of a map, by their keys as they are written.
pub fn fields(map: &str) -> Option<BTreeMap<&str, &str>> {
    whole(each_part(map, '{', '}', next_field)?).map(BTreeMap::from_iter)
}

/// The items of the array or the null under `key`, and the map's other fields. The array is read only once.
pub fn fields_and_items<'a>(map: &'a str, key: &str) -> Option<(BTreeMap<&'a str, &'a str>, Vec<&'a str>)> {
    let mut items = None;
    let next = |text| match next_key(text)? {
        (name, value) if name == key => {
            let null = || Some((Vec::new(), skip_space(value).strip_prefix("null")?));
            let (found, rest) = null().or_else(|| each_part(value, '[', ']', next_value))?;
            items = Some(found);
            Some((None, skip_space(rest)))
        }
        _ => next_field(text).map(|(field, rest)| (Some(field), rest)),
    };
    let fields = whole(each_part(map, '{', '}', next)?)?;
    Some((fields.into_iter().flatten().collect(), items?))
}

/// The fields of the map at `path`. What follows that map is not read.
pub fn fields_at<'a>(text: &'a str, path: &[&str]) -> Option<BTreeMap<&'a str, &'a str>> {
    each_part(seek(text, path)?, '{', '}', next_field).map(|(fields, _)| BTreeMap::from_iter(fields))
}

/// What precedes the value at `path`, the value, and what follows it, which is not read.
pub fn around<'a>(text: &'a str, path: &[&str]) -> Option<[&'a str; 3]> {
    let from_value = seek(text, path)?;
    let (value, _) = next_value(from_value)?;
    Some([&text[..text.len() - from_value.len()], value, &from_value[value.len()..]])
}

/// The text from the value at `path` on.
fn seek<'a>(text: &'a str, path: &[&str]) -> Option<&'a str> {
    path.iter().try_fold(text, |map, wanted| {
        let mut field = next_key(skip_space(map).strip_prefix('{')?)?;
        while field.0 != *wanted {
            let (_, rest) = next_value(field.1)?;
            field = next_key(rest.strip_prefix(',')?)?;
        }
        Some(skip_space(field.1))
    })
}

fn whole<T>((parts, rest): (T, &str)) -> Option<T> {
    skip_space(rest).is_empty().then_some(parts)
}

/// The parts of the first value, and what follows it.
fn each_part<'a, T>(
    text: &'a str,
    open: char,
    close: char,
    mut next: impl FnMut(&'a str) -> Option<(T, &'a str)>,
) -> Option<(Vec<T>, &'a str)> {
    let mut rest = skip_space(skip_space(text).strip_prefix(open)?);
    let mut parts = Vec::new();
    while !rest.starts_with(close) {
        let (part, after) = next(if parts.is_empty() { rest } else { rest.strip_prefix(',')? })?;
        parts.push(part);
        rest = after;
    }
    Some((parts, rest.strip_prefix(close)?))
}

fn next_field(text: &str) -> Option<((&str, &str), &str)> {
    let (key, rest) = next_key(text)?;
    next_value(rest).map(|(value, rest)| ((key, value), rest))
}

/// The first key, and what follows its colon.
fn next_key(text: &str) -> Option<(&str, &str)> {
    let (key, rest) = next_value(text)?;
    Some((key.strip_prefix('"')?.strip_suffix('"')?, rest.strip_prefix(':')?))
}

/// The first value, and what follows it.
fn next_value(text: &str) -> Option<(&str, &str)> {
    let text = skip_space(text);
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    values.next()?.ok()?;
    let (value, rest) = text.split_at_checked(values.byte_offset())?;
    Some((value, skip_space(rest)))
}

/// A form feed is space to ASCII, but not to JSON.
fn skip_space(text: &str) -> &str {
    text.trim_start_matches([' ', '\t', '\r', '\n'])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn items(array: &str) -> Option<Vec<String>> {
        let list = format!(r#"{{"items":{array}}}"#);
        Some(fields_and_items(&list, "items")?.1.into_iter().map(Into::into).collect())
    }

    #[test]
    fn parts_keep_their_text_whatever_they_hold() {
        let odd = r#"{"$serde_json::private::RawValue":"],}"}"#;
        assert_eq!(items(&format!(" [ {odd} ,\n1,null, [] ]\n")).unwrap(), [odd, "1", "null", "[]"]);
        assert_eq!(fields(&format!(r#"{{"a" : {odd},"b":-1.5}}"#)).unwrap(), [("a", odd), ("b", "-1.5")].into());
        assert_eq!((items("[ ]"), fields("{}")), (Some(vec![]), Some([].into())));
    }

    #[test]
    fn a_list_needs_its_items_and_its_end() {
        let split = |text| fields_and_items(text, "items");
        assert_eq!(split(r#"{"items": [1, [2]] , "a": 3}"#), Some(([("a", "3")].into(), vec!["1", "[2]"])));
        assert_eq!(split(r#"{"items": null}"#), Some(([].into(), vec![])));
        for broken in [r#"{"a": []}"#, r#"{"items": {}}"#, r#"{"items": [1]"#, r#"{"items": nullx}"#] {
            assert_eq!(split(broken), None, "{broken}");
        }
    }

    #[test]
    fn a_path_leads_through_its_own_maps_only() {
        let text = r#"{"x": {"a": {"b": 1}}, "y": "\"a\":", "a": {"c": {"b": 2}, "b": {"d": 3} }, "z": 4}"#;
        let [before, value, after] = around(text, &["a", "b"]).unwrap();
        assert_eq!((value, after), (r#"{"d": 3}"#, r#" }, "z": 4}"#));
        assert_eq!([before, value, after].concat(), text);
        assert_eq!(fields_at(text, &["a", "b"]).unwrap(), [("d", "3")].into());
        for path in [&["b"][..], &["x", "z"], &["z", "a"]] {
            assert_eq!(around(text, path), None, "{path:?}");
        }
    }

    #[test]
    fn broken_or_cut_text_has_no_parts() {
        for array in ["", "[", "[1,]", "[,1]", "[1 2]", "[[1]", "[1]]", "[\"a]", "{}", "[\x0c]"] {
            assert_eq!(items(array), None, "{array}");
        }
        for map in ["[]", "{1:2}", r#"{"a"}"#, r#"{"a":}"#, r#"{"a":1,}"#, r#"{"a":{"b":1}"#] {
            assert_eq!(fields(map), None, "{map}");
        }
    }
}
