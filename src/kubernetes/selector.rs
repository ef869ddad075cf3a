//! Label selectors, as `kubectl -l` spells them and as `LabelSelector` objects.

use std::fmt;
use std::str::FromStr;

use serde_json::{Map, Value, json};

use super::resource::is_dns_label;

/// Matches the labels that meet all of its requirements, so the default matches everything.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Selector {
    requirements: Vec<Requirement>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
struct Requirement {
    key: String,
    test: Test,
}

#[derive(Debug, Clone, PartialEq, Eq)]
enum Test {
    In(Vec<String>),
    NotIn(Vec<String>),
    Exists,
    DoesNotExist,
    Above(i64),
    Below(i64),
}

impl Selector {
    /// `labels` is an object's `metadata.labels`, which may be null.
    pub fn matches(&self, labels: &Value) -> bool {
        self.requirements.iter().all(|Requirement { key, test }| {
            let value = labels[key].as_str();
            let is_among = |values: &[String]| values.iter().any(|candidate| Some(candidate.as_str()) == value);
            let number = || value?.parse::<i64>().ok();
            match test {
                Test::In(values) => is_among(values),
                Test::NotIn(values) => !is_among(values),
                Test::Exists => value.is_some(),
                Test::DoesNotExist => value.is_none(),
                Test::Above(bound) => number().is_some_and(|number| number > *bound),
                Test::Below(bound) => number().is_some_and(|number| number < *bound),
            }
        })
    }

    /// Reads `{matchLabels, matchExpressions}`. Anything else is refused, since to skip it would select too much.
    pub fn from_object(object: &Value) -> Result<Self, String> {
        let shape = "a label selector is a map of `matchLabels` and `matchExpressions`";
        let mut requirements = Vec::new();
        for (field, value) in object.as_object().ok_or(shape)? {
            match (field.as_str(), value) {
                ("matchLabels" | "matchExpressions", Value::Null) => {}
                ("matchLabels", Value::Object(labels)) => {
                    for (key, value) in labels {
                        requirements.push(Requirement::new(key, Test::In(vec![text_of(value)?]))?);
                    }
                }
                ("matchExpressions", Value::Array(expressions)) => {
                    for expression in expressions {
                        requirements.push(Requirement::from_expression(expression)?);
                    }
                }
                _ => return Err(format!("`{}` is unknown or has the wrong type: {shape}", shown(field))),
            }
        }
        Ok(Self { requirements })
    }

    /// The `LabelSelector` object. It has no way to say `<` or `>`.
    pub fn to_object(&self) -> Result<Value, String> {
        let mut labels = Map::new();
        let mut expressions = Vec::new();
        for requirement @ Requirement { key, test } in &self.requirements {
            expressions.push(match test {
                Test::In(values) if values.len() == 1 && !labels.contains_key(key) => {
                    labels.insert(key.clone(), json!(values[0]));
                    continue;
                }
                Test::In(values) => json!({"key": key, "operator": "In", "values": values}),
                Test::NotIn(values) => json!({"key": key, "operator": "NotIn", "values": values}),
                Test::Exists => json!({"key": key, "operator": "Exists"}),
                Test::DoesNotExist => json!({"key": key, "operator": "DoesNotExist"}),
                Test::Above(_) | Test::Below(_) => {
                    return Err(format!("`{requirement}` can't be used here: list the values with `{key} in (…)`"));
                }
            });
        }
        let mut object = json!({});
        if !labels.is_empty() {
            object["matchLabels"] = labels.into();
        }
        if !expressions.is_empty() {
            object["matchExpressions"] = expressions.into();
        }
        Ok(object)
    }
}

impl Requirement {
    fn new(key: &str, test: Test) -> Result<Self, String> {
        if !is_label_key(key) {
            return Err(format!(
                "`{}` is not a label key: write requirements such as `app=web`, `tier!=db`, `env in (a,b)`, \
                 `owner` or `!owner`, with commas between them",
                shown(key)
            ));
        }
        if let Test::In(values) | Test::NotIn(values) = &test
            && let Some(value) = values.iter().find(|value| !is_label_value(value))
        {
            return Err(format!(
                "`{}` is not a label value: use at most 63 letters, digits, `-`, `_` and `.`, \
                 with a letter or digit at each end",
                shown(value)
            ));
        }
        Ok(Self { key: key.into(), test })
    }

    fn parse(text: &str) -> Result<Self, String> {
        if let Some(key) = text.strip_prefix('!') {
            return Self::new(key.trim_start(), Test::DoesNotExist);
        }
        let key_end = text.find(|c: char| c.is_whitespace() || "=!<>(".contains(c)).unwrap_or(text.len());
        let (key, rest) = (&text[..key_end], text[key_end..].trim_start());
        let after = |operator: &str| rest.strip_prefix(operator).map(str::trim_start);
        let set_after = |operator: &str| {
            let values = after(operator)?.strip_prefix('(')?.strip_suffix(')')?;
            Some(values.split(',').map(|value| value.trim().to_owned()).collect())
        };
        let bound_after = |operator: &str| after(operator).filter(|bound| is_label_value(bound))?.parse().ok();
        let test = (rest.is_empty().then_some(Test::Exists))
            .or_else(|| after("==").or_else(|| after("=")).map(|value| Test::In(vec![value.into()])))
            .or_else(|| after("!=").map(|value| Test::NotIn(vec![value.into()])))
            .or_else(|| set_after("in").map(Test::In))
            .or_else(|| set_after("notin").map(Test::NotIn))
            .or_else(|| bound_after(">").map(Test::Above))
            .or_else(|| bound_after("<").map(Test::Below))
            .ok_or_else(|| {
                format!("`{}` is not a requirement: write `key=value`, `key!=value` or `key in (a,b)`", shown(text))
            })?;
        Self::new(key, test)
    }

    fn from_expression(expression: &Value) -> Result<Self, String> {
        let values: Vec<_> = match &expression["values"] {
            Value::Null => Vec::new(),
            Value::Array(values) => values.iter().map(text_of).collect::<Result<_, _>>()?,
            _ => return Err("the `values` of a match expression must be a list".into()),
        };
        let test = match (expression["operator"].as_str(), values.is_empty()) {
            (Some("In"), false) => Test::In(values),
            (Some("NotIn"), false) => Test::NotIn(values),
            (Some("Exists"), true) => Test::Exists,
            (Some("DoesNotExist"), true) => Test::DoesNotExist,
            _ => return Err("a match expression is In or NotIn with values, or Exists or DoesNotExist without".into()),
        };
        Self::new(&text_of(&expression["key"])?, test)
    }
}

impl FromStr for Selector {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.trim().is_empty() {
            return Ok(Self::default());
        }
        let mut in_set = false;
        let parts = text.split(|c| {
            in_set = c == '(' || (in_set && c != ')');
            c == ',' && !in_set
        });
        Ok(Self { requirements: parts.map(|part| Requirement::parse(part.trim())).collect::<Result<_, _>>()? })
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.requirements.iter().map(ToString::to_string).collect::<Vec<_>>().join(","))
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let key = &self.key;
        match &self.test {
            Test::In(values) if values.len() == 1 => write!(f, "{key}={}", values[0]),
            Test::NotIn(values) if values.len() == 1 => write!(f, "{key}!={}", values[0]),
            Test::In(values) => write!(f, "{key} in ({})", values.join(",")),
            Test::NotIn(values) => write!(f, "{key} notin ({})", values.join(",")),
            Test::Exists => write!(f, "{key}"),
            Test::DoesNotExist => write!(f, "!{key}"),
            Test::Above(bound) => write!(f, "{key}>{bound}"),
            Test::Below(bound) => write!(f, "{key}<{bound}"),
        }
    }
}

pub fn is_label_key(text: &str) -> bool {
    let (prefix, name) = text.split_once('/').map_or((None, text), |(prefix, name)| (Some(prefix), name));
    prefix.is_none_or(|prefix| prefix.len() <= 253 && prefix.split('.').all(is_dns_label))
        && !name.is_empty()
        && is_label_value(name)
}

pub fn is_label_value(text: &str) -> bool {
    let punctuation = ['-', '_', '.'];
    text.len() <= 63
        && text.chars().all(|c| c.is_ascii_alphanumeric() || punctuation.contains(&c))
        && text.trim_matches(punctuation) == text
}

fn text_of(value: &Value) -> Result<String, String> {
    let complaint = || format!("`{}` in a label selector must be a string", shown(&value.to_string()));
    value.as_str().map(Into::into).ok_or_else(complaint)
}

fn shown(text: &str) -> String {
    crate::diagnostic::quotable(text).into()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn each_operator_matches_as_in_kubectl() {
        let labels = json!({"app": "web", "example.com/size": "3", "blank": ""});
        let matches = |text: &str| text.parse::<Selector>().unwrap().matches(&labels);
        for text in ["", "app", "!tier", "app = web", "app==web,tier!=db", "app in (db, web),tier notin (a)", "blank="]
        {
            assert!(matches(text), "{text}");
        }
        for text in ["tier", "!app", "app!=web", "app=web,tier=db", "tier in (a,)", "app notin (web)", "app>1", "tier="]
        {
            assert!(!matches(text), "{text}");
        }
        assert!(matches("example.com/size>2,example.com/size<4"));
    }

    #[test]
    fn a_malformed_selector_is_refused() {
        for text in ["a=b,", ",", "=b", "a b", "a: b", "a=b c=d", "a in b", "a in (b", "!a=b", "a>x", "a=*", "a/b/c"] {
            assert!(text.parse::<Selector>().is_err(), "{text}");
        }
    }

    #[test]
    fn an_object_that_is_not_understood_never_selects_everything() {
        let no_values = json!({"matchExpressions": [{"key": "a", "operator": "NotIn"}]});
        for object in [json!(null), json!({"app": "web"}), json!({"matchLabels": {"a": "b,c"}}), no_values] {
            assert!(Selector::from_object(&object).is_err(), "{object}");
        }
    }

    proptest! {
        #[test]
        fn any_text_is_refused_or_reads_back_the_same(text in "\\PC{0,20}|([ab1]|[=!<>(), /]|in|notin){0,9}") {
            if let Ok(selector) = text.parse::<Selector>() {
                prop_assert_eq!(selector.to_string().parse(), Ok(selector));
            }
        }

        #[test]
        fn the_object_form_selects_the_same(
            parts in prop::collection::vec("!?[ab]|[ab]!?=[xy]?|[ab] (not)?in \\([xy],[yz]\\)", 0..4),
            labels in prop::collection::btree_map("[ab]", "[xyz]?", 0..3),
        ) {
            let selector: Selector = parts.join(",").parse().unwrap();
            let converted = Selector::from_object(&selector.to_object().unwrap()).unwrap();
            prop_assert_eq!(converted.matches(&json!(labels)), selector.matches(&json!(labels)));
        }
    }
}
