//! Hides the secrets that a run has seen.

use std::borrow::Cow;
use std::collections::VecDeque;

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD};
use bytes::Bytes;
use serde_json::{Map, Value};
use url::Url;

use self::names::Names;
pub use self::patterns::MIN_BYTES;
use self::patterns::Patterns;
use crate::encoding::{url_encode, without_query};
use crate::json::JsonText;
use crate::kubernetes::object::LAST_APPLIED;
use crate::kubernetes::resource::ResourceName;
use crate::run::FieldChange;

mod names;
mod patterns;

pub const MASK: &str = "***";
/// A password is made shortly before it is stored.
const MOST_DRAWN: usize = 64;
pub const MAX_MESSAGE_BYTES: usize = 8 << 10;

#[derive(Default)]
pub struct Masker {
    patterns: Patterns,
    names: Names,
    /// The latest random texts, each with what finds it in any form.
    drawn: VecDeque<(String, Masker)>,
}

impl Masker {
    pub fn learn_object(&mut self, resource: &ResourceName, json: &[u8]) {
        if resource.is("secrets", "") {
            self.learn_write(resource, &serde_json::from_slice(json).unwrap_or_default());
        }
    }

    /// `body` is an object, a merge patch or a JSON patch.
    pub fn learn_write(&mut self, resource: &ResourceName, body: &Value) {
        if !resource.is("secrets", "") {
            return;
        }
        for operation in body.as_array().into_iter().flatten() {
            let path = operation["path"].as_str().unwrap_or_default();
            let nested = path.split('/').skip(1).collect::<Vec<_>>().into_iter().rev();
            let object = nested.fold(operation["value"].clone(), |value, field| serde_json::json!({field: value}));
            if object.is_object() {
                self.learn_write(resource, &object);
            }
        }
        for field in ["data", "stringData"] {
            for (key, text) in
                body[field].as_object().into_iter().flatten().filter_map(|(key, value)| Some((key, value.as_str()?)))
            {
                self.learn(
                    BASE64_STANDARD.decode(text).ok().filter(|_| field == "data").as_deref().unwrap_or(text.as_bytes()),
                );
                // A Secret that was turned into text still shows the place of even the shortest value.
                for before in [format!("\"{key}\":\""), format!("\"{key}\": \""), format!("\\\"{key}\\\":\\\"")] {
                    let after = if before.starts_with('\\') { "\\\"" } else { "\"" };
                    if (1..2 * MIN_BYTES).contains(&text.len()) {
                        self.patterns.add(format!("{before}{text}{after}").as_bytes(), (before.len(), after.len()));
                    }
                }
                if field == "data" && !text.is_empty() {
                    self.patterns.add(text.as_bytes(), (0, 0));
                    self.patterns.add(format!(" {key}: {text}\n").as_bytes(), (key.len() + 3, 1));
                }
            }
        }
        if let Some(applied) = body["metadata"]["annotations"][LAST_APPLIED].as_str() {
            let mut applied: Value = serde_json::from_str(applied).unwrap_or_default();
            if let Some(applied) = applied.as_object_mut() {
                applied.remove("metadata");
            }
            self.learn_write(resource, &applied);
        }
    }

    /// Learns a value in each form that it is likely to be printed in.
    pub fn learn(&mut self, secret: &[u8]) {
        let trimmed = secret.trim_ascii();
        if trimmed.len() < secret.len() {
            self.learn(trimmed);
        }
        if secret.len() < MIN_BYTES {
            return;
        }
        let is_part = |(_, finder): &(String, Masker)| finder.patterns.matches(secret).next().is_some();
        while let Some((text, _)) = self.drawn.iter().position(is_part).and_then(|index| self.drawn.remove(index)) {
            self.learn(text.as_bytes());
        }
        self.patterns.add(secret, (0, 0));
        self.patterns.add(BASE64_STANDARD.encode(secret).as_bytes(), (0, 0));
        self.patterns.add(url_encode(secret).to_string().as_bytes(), (0, 0));
        if let Ok(text) = str::from_utf8(secret) {
            for quoted in [Value::from(text).to_string(), format!("{text:?}")] {
                self.patterns.add(&quoted.as_bytes()[1..quoted.len() - 1], (0, 0));
            }
            if let Ok(mut url) = Url::parse(text)
                && ["http", "https"].contains(&url.scheme())
            {
                // A request's record shows the URL as it was sent.
                url.set_fragment(None);
                self.patterns.add(url.as_str().as_bytes(), (0, 0));
                // Messages leave out the query, and a webhook's path is its password.
                if url.path().len() >= MIN_BYTES {
                    self.patterns.add(without_query(&url).as_bytes(), (0, 0));
                }
            }
        }
        // Inside longer base64 text a value starts at one of three offsets. The characters at its edges also
        // depend on its neighbours, so they are left out.
        for offset in 0..3 {
            let encoded = BASE64_STANDARD_NO_PAD.encode([&[0; 2][..offset], secret].concat());
            self.patterns.add(&encoded.as_bytes()[(offset * 8).div_ceil(6)..(offset + secret.len()) * 8 / 6], (0, 0));
        }
    }

    /// A random text becomes a secret of its own once it is seen within one, as a password in a URL is.
    pub fn note_random(&mut self, text: &str) {
        let mut finder = Self::default();
        finder.learn(text.as_bytes());
        self.drawn.push_front((text.into(), finder));
        self.drawn.truncate(MOST_DRAWN);
    }

    /// From now on, these are not hidden.
    pub fn learn_names(&mut self, namespace: Option<&str>, name: &str) {
        for name in namespace.into_iter().chain([name]) {
            self.names.add(name, || self.patterns.matches(name.as_bytes()).next().is_some());
        }
    }

    /// The byte ranges to hide.
    fn secrets_in<'a>(&'a self, text: &'a str) -> impl Iterator<Item = (usize, usize)> + 'a {
        self.patterns.matches(text.as_bytes()).filter(|(start, end)| !self.names.cover(text.as_bytes(), *start..*end))
    }

    pub fn held_bytes(&self) -> usize {
        self.patterns.held_bytes()
    }

    pub fn finds_secret(&self, text: &str) -> bool {
        self.secrets_in(text).next().is_some()
    }

    pub fn text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let mut ranges: Vec<(usize, usize)> = Vec::new();
        for (start, end) in self.secrets_in(text) {
            // A value that repeats itself matches at every byte.
            match ranges.last_mut() {
                Some(last) if (last.0..=last.1).contains(&start) => last.1 = last.1.max(end),
                _ => ranges.push((start, end)),
            }
        }
        if ranges.is_empty() {
            return text.into();
        }
        ranges.sort_unstable();
        let (mut masked, mut done) = (String::new(), None);
        for (start, end) in ranges {
            let (start, end) = (text.floor_char_boundary(start), text.ceil_char_boundary(end));
            if done.is_none_or(|done| start > done) {
                masked += &text[done.unwrap_or(0)..start];
                masked += MASK;
            }
            done = done.max(Some(end));
        }
        (masked + &text[done.unwrap_or(0)..]).into()
    }

    /// Masked first and cut second, as half a secret would no longer be found.
    pub fn message(&self, text: &str) -> String {
        let masked = self.text(text);
        if masked.len() > MAX_MESSAGE_BYTES {
            return format!("{}…", &masked[..masked.floor_char_boundary(MAX_MESSAGE_BYTES)]);
        }
        masked.into_owned()
    }

    /// Returns whether anything was hidden.
    pub fn string(&self, text: &mut String) -> bool {
        let Cow::Owned(masked) = self.text(text) else { return false };
        *text = masked;
        true
    }

    /// The same for a body that need not be text. One that holds no secret stays as it is.
    pub fn bytes(&self, body: &mut Bytes) -> bool {
        let text = String::from_utf8_lossy(body);
        let Cow::Owned(masked) = self.text(&text) else { return false };
        *body = masked.into();
        true
    }

    /// Hides known secrets anywhere in `value`, and the data of any Secret in it. Returns whether there were any.
    pub fn value(&self, value: &mut Value) -> bool {
        self.value_with(value, MASK)
    }

    pub fn map(&self, map: &mut Map<String, Value>) {
        let mut value = Value::from(std::mem::take(map));
        self.value(&mut value);
        if let Value::Object(masked) = value {
            *map = masked;
        }
    }

    /// Like `value`, but it parses the text only if there can be something to hide.
    pub fn json(&self, json: JsonText) -> JsonText {
        if self.patterns.is_empty() && !json.as_str().contains(r#""kind":"Secret""#) {
            return json;
        }
        let mut value = json.value();
        self.value(&mut value);
        JsonText::from(&value)
    }

    /// Like `value`, but a Secret's `data` becomes `data_mask`.
    pub fn value_with(&self, value: &mut Value, data_mask: &str) -> bool {
        let mut hidden = false;
        if value["kind"] == "Secret" {
            for (field, mask) in [("data", data_mask), ("stringData", MASK)] {
                for secret in
                    value.get_mut(field).and_then(Value::as_object_mut).into_iter().flat_map(|data| data.values_mut())
                {
                    *secret = mask.into();
                    hidden = true;
                }
            }
            let annotations = value.get_mut("metadata").and_then(|metadata| metadata.get_mut("annotations"));
            if let Some(applied) = annotations.and_then(|annotations| annotations.get_mut(LAST_APPLIED)) {
                *applied = MASK.into();
            }
        }
        match value {
            Value::String(text) => hidden |= self.string(text),
            Value::Number(number) if !self.patterns.is_empty() && self.finds_secret(&number.to_string()) => {
                *value = MASK.into();
                hidden = true;
            }
            Value::Array(items) => items.iter_mut().for_each(|item| hidden |= self.value_with(item, data_mask)),
            Value::Object(map) => {
                map.values_mut().for_each(|item| hidden |= self.value_with(item, data_mask));
                if map.keys().any(|key| self.finds_secret(key)) {
                    *map = std::mem::take(map)
                        .into_iter()
                        .map(|(key, item)| (self.text(&key).into_owned(), item))
                        .collect();
                    hidden = true;
                }
            }
            _ => {}
        }
        hidden
    }

    pub fn diff(&self, diff: &mut [FieldChange], of_secret: bool) {
        for change in diff {
            let is_data = ["data", "stringData"].iter().any(|field| change.path.starts_with(field))
                || change.path.contains(LAST_APPLIED);
            for value in change.old.iter_mut().chain(&mut change.new) {
                if of_secret && is_data {
                    *value = MASK.into();
                }
                self.value(value);
            }
            self.string(&mut change.path);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn knowing(data: Value) -> Masker {
        let mut masker = Masker::default();
        masker.learn_write(&ResourceName::new("secrets", ""), &json!({"data": data}));
        masker
    }

    #[test]
    fn a_long_value_is_masked_plain_quoted_and_inside_any_base64() {
        let secret = "pa\"ss wörd/123";
        let masker = knowing(json!({"key": BASE64_STANDARD.encode(format!("{secret}\n"))}));
        assert_eq!(masker.text(&format!("a{secret}b{secret}")), "a***b***");
        assert_eq!(masker.text(&json!([secret]).to_string()), "[\"***\"]");
        for user in ["", "u:", "us:", "use:"] {
            let masked = masker.text(&BASE64_STANDARD.encode(format!("{user}{secret}!"))).into_owned();
            assert!(masked.contains(MASK) && masked.len() < 16, "{masked}");
        }
        assert_eq!(masker.text("pa\"ss wörd"), "pa\"ss wörd");
    }

    #[test]
    fn a_url_is_masked_in_the_form_that_messages_give_it() {
        let urls =
            ["https://user:pw@Chat.example.com:443/hooks/T0KEN-T0KEN?thread=1#a", "https://db.example.com/?key=1 2"];
        let [hook, host] = urls.map(|url| BASE64_STANDARD.encode(url));
        let masker = knowing(json!({"hook": hook, "host": host}));
        let shown = urls.map(|url| masker.text(&without_query(&url.parse().unwrap())).into_owned());
        assert_eq!(shown, [MASK, "https://db.example.com/"]);
        assert_eq!(masker.text("POST https://db.example.com/?key=1%202"), "POST ***");
    }

    /// Hashing each of their matches would take hours.
    #[test]
    fn values_that_repeat_themselves_are_masked_in_one_pass_and_leave_the_rest_readable() {
        let values = [300_000, 310_000].map(|length| BASE64_STANDARD.encode(vec![0; length]));
        let masker = knowing(json!({"a": values[0], "b": values[1]}));
        assert_eq!(masker.text(&format!("a={} end", values[0])), "a=*** end");
        // Between two of them, a near match counts as one.
        assert_eq!(masker.text(&format!("a={} b={} end", values[0], values[1])), "a=*** end");
    }

    #[test]
    fn a_short_value_is_masked_by_its_place_alone() {
        let masker = knowing(json!({"pin": "MTIz"}));
        assert_eq!(masker.text(r#"#{"pin": "MTIz"} 123 MTIz"#), r#"#{"pin": "***"} 123 MTIz"#);
        let mut result =
            json!([{"kind": "Secret", "data": {"other": "YQ=="}, "metadata": {"annotations": {LAST_APPLIED: "x"}}}]);
        masker.value(&mut result);
        assert_eq!(
            result,
            json!([{"kind": "Secret", "data": {"other": MASK}, "metadata": {"annotations": {LAST_APPLIED: MASK}}}])
        );
    }

    #[test]
    fn a_result_is_masked_whether_or_not_the_run_has_read_a_secret() {
        let masked = |masker: Masker, result: Value| masker.json(JsonText::from(&result)).value();
        let secret = |data: &str| json!({"found": [{"kind": "Secret", "data": {"pin": data}}]});
        assert_eq!(masked(Masker::default(), secret("MTIz")), secret(MASK));
        let knowing = knowing(json!({"key": BASE64_STANDARD.encode("hunter2hunter2")}));
        assert_eq!(masked(knowing, json!(["is hunter2hunter2"])), json!(["is ***"]));
    }

    #[test]
    fn no_key_in_a_secret_keeps_its_values_from_being_learnt() {
        let odd = json!({"$serde_json::private::RawValue": "x"});
        let applied = json!({"stringData": {"key": "hunter2hunter2"}, "metadata": {"labels": odd}});
        let secret = json!({"metadata": {"annotations": {LAST_APPLIED: applied.to_string()}}});
        let mut masker = Masker::default();
        masker.learn_object(&ResourceName::new("secrets", ""), secret.to_string().as_bytes());
        assert_eq!(masker.text("is hunter2hunter2"), "is ***");
    }

    #[test]
    fn a_json_patch_teaches_its_values() {
        let mut masker = Masker::default();
        let patch = json!([{"op": "add", "path": "/stringData/key", "value": "hunter2hunter2"}]);
        masker.learn_write(&ResourceName::new("secrets", ""), &patch);
        assert_eq!(masker.text("is hunter2hunter2"), "is ***");
    }
}
