//! Outbound HTTP.

use std::ops::{Range, RangeInclusive};
use std::time::Duration;

use rhai::{Dynamic, Map};
use url::Url;

use super::{Api, Options, map_of};
use crate::effect::{HttpBody, HttpCall};
use crate::encoding::{url_encode, without_query};
use crate::fault::Fault;
use crate::script::error::{Throws, invalid};
use crate::script::run::host;
use crate::script::{json, limits, show};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);

pub fn declare(api: &mut Api) {
    api.declare(
        "http::get(url, options?) -> map",
        "Returns `#{status, headers, body, json, sent}` for any status, and throws `Unavailable` if no answer comes. \
         Header names are in lower case, and `json` is `()` unless the body is JSON. Options: `query` (a map, whose \
         values may be arrays), `headers`, `json`, `body`, `timeout` (10s), `binary`, which makes the reply's \
         `body` a blob, and `expect`: a status, a range or an array of those. Any other status then throws \
         `Unavailable` with that `code`. The chore needs a `url` permission.",
    )
    .example(r#"http::get("https://example.com/teams", #{ query: #{ page: 2 } }).json"#, r#"{"ok": true}"#)
    .bind(|url: &str| request("GET", url, Map::new()))
    .bind(|url: &str, options: Map| request("GET", url, options));

    api.declare(
        "http::post(url, options?) -> map",
        "As `http::get`. A dry run doesn't send it, and answers with status 202 and `sent: false`, whatever is expected.",
    )
    .example(r#"http::post("https://example.com/chat", #{ json: #{ text: "hello" } }).status < 300"#, "true")
    .bind(|url: &str| request("POST", url, Map::new()))
    .bind(|url: &str, options: Map| request("POST", url, options));

    api.declare(
        "http::request(method, url, options?) -> map",
        "The same, with any method. No request is ever repeated.",
    )
    .example(r#"http::request("DELETE", `https://example.com/teams/${url_encode("a/b")}`).status < 300"#, "true")
    .bind(|method: &str, url: &str| request(method, url, Map::new()))
    .bind(request);
}

/// An array gives its name once for each item. `()` is refused, since a dropped filter would widen a request.
fn text_pairs(fields: &Map) -> Throws<Vec<(String, String)>> {
    let mut pairs = Vec::new();
    for (name, values) in fields {
        for value in values.clone().into_array().unwrap_or_else(|_| vec![values.clone()]) {
            if value.is_unit() || value.is_map() || value.is_array() {
                return Err(invalid(format!("`{name}` needs text or a number, not {}", show::type_name(&value))));
            }
            pairs.push((name.to_string(), show::text(&value)?));
        }
    }
    Ok(pairs)
}

/// `query` is not yet encoded, and follows any that the URL has.
fn with_query(url: &str, query: &[(String, String)]) -> Result<Url, Fault> {
    let mut url = Url::parse(url)
        .map_err(|error| Fault::invalid(format!("the URL is not valid ({error}): write it as https://host/path")))?;
    url.set_fragment(None);
    if !query.is_empty() {
        let mut terms: Vec<String> = url.query().map(Into::into).into_iter().collect();
        terms.extend(query.iter().map(|(name, value)| format!("{}={}", url_encode(name), url_encode(value))));
        url.set_query(Some(&terms.join("&")));
    }
    Ok(url)
}

fn expected_statuses(expect: &Dynamic) -> Throws<Vec<RangeInclusive<i64>>> {
    let statuses = |one: Dynamic| {
        let single = one.as_int().ok().map(|status| status..=status);
        let range = one.read_lock::<Range<i64>>().map(|range| range.start..=range.end.saturating_sub(1));
        single.or(range).or_else(|| one.try_cast()).filter(|statuses| (100..600).any(|real| statuses.contains(&real)))
    };
    let given = expect.clone().into_array().unwrap_or_else(|_| vec![expect.clone()]);
    let expected: Option<Vec<_>> = given.into_iter().map(statuses).collect();
    expected
        .filter(|expected| !expected.is_empty())
        .ok_or_else(|| invalid("the option `expect` must be a status, a range such as 200..300, or an array of those"))
}

fn request(method: &str, url: &str, options: Map) -> Throws<Map> {
    let options = Options::new(options, &["query", "headers", "json", "body", "timeout", "binary", "expect"])?;
    let expected = options.get("expect").map(expected_statuses).transpose()?;
    let is_expected =
        |status: u16| expected.as_ref().is_none_or(|all| all.iter().any(|it| it.contains(&status.into())));
    let pairs = |key| text_pairs(&options.typed(key, "a map")?.unwrap_or_default());
    let (query, headers) = (pairs("query")?, pairs("headers")?);
    let text: Option<String> = options.typed("body", "text")?;
    let timeout = options.duration("timeout")?.unwrap_or(DEFAULT_TIMEOUT);
    let binary = options.typed("binary", "a bool")?.unwrap_or(false);
    let reply = host(|host| {
        let body = match (options.get("json"), &text) {
            (Some(_), Some(_)) => return Err(Fault::invalid("give `json` or `body`, not both")),
            (Some(json), None) => Some(HttpBody::Json(json::encode(json)?)),
            (None, text) => text.clone().map(HttpBody::Text),
        };
        let (method, url) = (method.to_uppercase(), with_query(url, &query)?);
        let call = format!("{method} {}", without_query(&url));
        let reply = host.http(HttpCall { method, url, headers: headers.clone(), body, timeout, credential: None })?;
        if reply.sent && !is_expected(reply.status) {
            let message = format!("{call}: the server answered with status {}", reply.status);
            return Err(Fault::unavailable(message).with_code(reply.status));
        }
        if !binary && str::from_utf8(&reply.body).is_err() {
            host.warn("an HTTP reply is not UTF-8, so its `body` is altered: add `binary: true` for its bytes".into())?;
        }
        Ok(reply)
    })?;
    let mut headers = Map::new();
    for (name, value) in &reply.headers {
        let joined = headers.get(name.as_str()).map_or_else(|| value.clone(), |earlier| format!("{earlier}, {value}"));
        headers.insert(name.into(), joined.into());
    }
    let parsed = json::parse(&reply.body).unwrap_or(Dynamic::UNIT);
    limits::reserve(reply.body.len())?;
    let body = if binary {
        Dynamic::from_blob(reply.body.to_vec())
    } else {
        String::from_utf8_lossy(&reply.body).into_owned().into()
    };
    Ok(map_of([
        ("status", i64::from(reply.status).into()),
        ("headers", headers.into()),
        ("body", body),
        ("json", parsed),
        ("sent", reply.sent.into()),
    ]))
}
