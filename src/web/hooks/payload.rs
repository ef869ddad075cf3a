//! What a script gets to see of a hook's request.

use std::collections::BTreeMap;

use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderName};
use serde_json::{Map, Value};
use url::form_urlencoded;

use crate::chore::Signature;
use crate::web::input;

/// A header with one of these in its name may be a credential, of the sender or of a proxy on the way.
const SECRET_WORDS: [&str; 9] =
    ["auth", "cookie", "signature", "token", "secret", "apikey", "password", "jwt", "assertion"];

pub enum Payload {
    /// The script's `event.body`.
    Event(Option<Value>),
    /// The sender only tries the address, and wants this answer.
    Handshake(String),
    Malformed,
}

pub fn read(sender: Signature, headers: &HeaderMap, body: &[u8]) -> Payload {
    if body.is_empty() {
        return Payload::Event(None);
    }
    let Some(mut body) = parse(sender, headers, body) else { return Payload::Malformed };
    if sender == Signature::Slack {
        if body["type"] == "url_verification" || !body["ssl_check"].is_null() {
            return Payload::Handshake(body["challenge"].as_str().unwrap_or_default().into());
        }
        // Slack still sends the credential that its signatures have replaced.
        body.as_object_mut().and_then(|fields| fields.remove("token"));
    }
    Payload::Event(Some(body))
}

fn parse(sender: Signature, headers: &HeaderMap, body: &[u8]) -> Option<Value> {
    let text = input::text(body).ok()?;
    let stated = headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or("application/json");
    match stated.split(';').next()?.trim().to_ascii_lowercase().as_str() {
        "application/x-www-form-urlencoded" => {
            let form = form(text);
            // These two wrap JSON in a form with one field.
            match form.get("payload").and_then(Value::as_str).filter(|_| form.len() == 1) {
                Some(json) if matches!(sender, Signature::Github | Signature::Slack) => serde_json::from_str(json).ok(),
                _ => Some(form.into()),
            }
        }
        kind if kind.ends_with("json") => serde_json::from_str(text).ok(),
        _ => Some(text.into()),
    }
}

/// A field that is given more than once becomes an array.
fn form(text: &str) -> Map<String, Value> {
    let mut fields = BTreeMap::<String, Vec<Value>>::new();
    for (name, value) in form_urlencoded::parse(text.as_bytes()) {
        fields.entry(name.into()).or_default().push(value.into());
    }
    fields.into_iter().map(|(name, mut all)| (name, if all.len() == 1 { all.remove(0) } else { all.into() })).collect()
}

/// All but those that may be credentials. `proofs` and `keys` are those of all the chore's hooks.
pub fn headers(headers: &HeaderMap, proofs: &[HeaderName], keys: &[String]) -> BTreeMap<String, String> {
    let is_secret = |name: &str| {
        proofs.iter().any(|proof| proof == name)
            || SECRET_WORDS.iter().any(|word| name.replace(['-', '_'], "").contains(word))
    };
    let joined = headers.keys().filter(|name| !is_secret(name.as_str())).map(|name| {
        let values: Vec<_> = headers.get_all(name).iter().map(|it| String::from_utf8_lossy(it.as_bytes())).collect();
        (name.to_string(), values.join(", "))
    });
    joined.filter(|(_, value)| !keys.iter().any(|key| value.contains(key))).collect()
}
