//! Compares what was expected with what happened, and shows the difference.

use jiff::Timestamp;
use serde_json::Value;
use similar::{ChangeTag, TextDiff};

const CONTEXT_LINES: usize = 6;

/// A diff under a heading, unless `actual` matches.
pub fn compare(what: &str, expected: &Value, actual: &Value) -> Option<String> {
    let actual = project(expected, actual);
    if actual == *expected {
        return None;
    }
    let [expected, actual] =
        [expected, &actual].map(|value| serde_saphyr::to_string(value).unwrap_or(value.to_string()));
    let diff = TextDiff::from_lines(&expected, &actual);
    let mut text = format!("{what} (- expected, + actual):");
    for (index, group) in diff.grouped_ops(CONTEXT_LINES).iter().enumerate() {
        if index > 0 {
            text += "\n  …";
        }
        for change in group.iter().flat_map(|operation| diff.iter_changes(operation)) {
            let sign = match change.tag() {
                ChangeTag::Delete => '-',
                ChangeTag::Insert => '+',
                ChangeTag::Equal => ' ',
            };
            text += &format!("\n{sign} {}", change.value().trim_end_matches('\n'));
        }
    }
    Some(text)
}

/// The part of `actual` that `expected` speaks of, spelled as `expected` wherever the two match.
fn project(expected: &Value, actual: &Value) -> Value {
    let time = |text: &str| text.parse::<Timestamp>().ok();
    match (expected, actual) {
        (Value::Object(fields), Value::Null) if fields.is_empty() => expected.clone(),
        (Value::Object(fields), Value::Object(_) | Value::Null) if !fields.is_empty() => {
            fields.iter().map(|(key, value)| (key.clone(), project(value, &actual[key]))).collect()
        }
        (Value::Array(wanted), Value::Array(items)) => (items.iter().enumerate())
            .map(|(index, item)| wanted.get(index).map_or_else(|| item.clone(), |wanted| project(wanted, item)))
            .collect(),
        (Value::Number(one), Value::Number(other))
            if one.is_f64() != other.is_f64() && one.as_f64() == other.as_f64() =>
        {
            expected.clone()
        }
        (Value::String(one), Value::String(other)) if time(one).is_some() && time(one) == time(other) => {
            expected.clone()
        }
        _ => actual.clone(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_is_expected_is_compared() {
        let actual = json!({"a": 1, "at": "2026-01-01T00:00:00.000000Z", "list": [{"x": 1, "y": 2}], "empty": {}});
        let matches = |expected: Value| compare("it", &expected, &actual).is_none();
        assert!(matches(json!({"a": 1.0, "at": "2026-01-01T01:00:00+01:00", "list": [{"x": 1}]})));
        assert!(matches(json!({"gone": null, "missing": {"too": null}, "empty": {}, "none": {}})));
        for expected in [
            json!({}),
            json!(null),
            json!({"a": "1"}),
            json!({"a": null}),
            json!({"a": {"b": null}}),
            json!({"list": []}),
            json!({"list": [{"x": 1}, {"x": 1}]}),
            json!({"at": "2026-01-01T00:00:01Z"}),
            json!({"missing": {"b": 1}}),
        ] {
            assert!(!matches(expected.clone()), "{expected}");
        }
    }

    #[test]
    fn the_diff_leaves_out_what_was_not_expected() {
        let diff = compare("result", &json!({"a": 1, "b": 2}), &json!({"a": 1, "b": 3, "c": 4}));
        assert_eq!(diff.unwrap(), "result (- expected, + actual):\n  a: 1\n- b: 2\n+ b: 3");
    }
}
