//! Outbound HTTP that answers from a list and touches no network.

use base64::prelude::{BASE64_STANDARD, Engine};
use futures::future::BoxFuture;
use parking_lot::Mutex;
use url::{Url, form_urlencoded};
use wildmatch::WildMatch;

use crate::backend::{HttpRequest, HttpResponse, Transport};
use crate::config::test_file::CannedReply;
use crate::fault::Fault;

#[derive(Default)]
pub struct CannedHttp {
    replies: Mutex<Vec<CannedReply>>,
    sent: Mutex<Vec<Sent>>,
}

pub struct Sent {
    pub request: HttpRequest,
    pub had_reply: bool,
}

impl CannedHttp {
    pub fn set<'a>(&self, replies: impl IntoIterator<Item = &'a CannedReply>) -> Result<(), String> {
        let replies: Vec<_> = replies.into_iter().cloned().collect();
        for reply in &replies {
            if [reply.json.is_some(), reply.body.is_some(), reply.base64.is_some(), reply.error.is_some()]
                .iter()
                .filter(|given| **given)
                .count()
                > 1
            {
                return Err(format!(
                    "the reply for {} may have only one of `json`, `body`, `base64` and `error`",
                    reply.url
                ));
            }
            body_of(reply)?;
        }
        *self.replies.lock() = replies;
        Ok(())
    }

    pub fn take_sent(&self) -> Vec<Sent> {
        std::mem::take(&mut self.sent.lock())
    }

    fn reply_to(&self, request: &HttpRequest) -> Option<CannedReply> {
        let mut replies = self.replies.lock();
        let reply = replies.iter_mut().find(|reply| {
            reply.times != Some(0)
                && reply.method.as_ref().is_none_or(|method| method.eq_ignore_ascii_case(request.method.as_str()))
                && url_fits(&reply.url, &request.url)
        })?;
        reply.times = reply.times.map(|times| times - 1);
        Some(reply.clone())
    }
}

impl Transport for CannedHttp {
    fn send(&self, request: HttpRequest) -> BoxFuture<'_, Result<HttpResponse, Fault>> {
        let reply = self.reply_to(&request);
        self.sent.lock().push(Sent { request, had_reply: reply.is_some() });
        Box::pin(async move {
            let reply = reply.ok_or_else(|| Fault::unavailable("the test has no reply for this request"))?;
            let body = body_of(&reply).map_err(Fault::invalid)?;
            if let Some(error) = reply.error {
                return Err(Fault::unavailable(error));
            }
            let mut headers: Vec<_> =
                reply.headers.into_iter().map(|(name, value)| (name.to_lowercase(), value)).collect();
            if reply.json.is_some() && headers.iter().all(|(name, _)| name != "content-type") {
                headers.push(("content-type".into(), "application/json".into()));
            }

            Ok(HttpResponse { status: reply.status.unwrap_or(200), headers, body: body.into() })
        })
    }
}

fn body_of(reply: &CannedReply) -> Result<Vec<u8>, String> {
    match (&reply.json, &reply.base64) {
        (Some(json), _) => Ok(json.to_string().into()),
        (_, Some(text)) => BASE64_STANDARD
            .decode(text)
            .map_err(|_| format!("the `base64` of the reply for {} is not base64", reply.url)),
        _ => Ok(reply.body.clone().unwrap_or_default().into()),
    }
}

/// Whether `url` is the same up to its query, and has each parameter of `pattern`. `*` stands for any text.
pub fn url_fits(pattern: &str, url: &Url) -> bool {
    let (place, query) = pattern.split_once('?').unwrap_or((pattern, ""));
    let actual = &url[..url::Position::AfterPath];
    let same_place = WildMatch::new(place).matches(actual) || Url::parse(place).is_ok_and(|url| url.as_str() == actual);
    same_place
        && form_urlencoded::parse(query.as_bytes()).all(|(name, value)| {
            url.query_pairs().any(|(given, text)| given == name && WildMatch::new(&value).matches(&text))
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_fits_by_its_whole_path_and_the_parameters_given() {
        let url = Url::parse("https://a.example/runtimes?page=2&state=a%20b").unwrap();
        for pattern in
            ["https://a.example/runtimes", "https://a.example/*?state=a b", "https://a.example:443/runtimes?page=*"]
        {
            assert!(url_fits(pattern, &url), "{pattern}");
        }
        for pattern in ["https://a.example/run", "https://a.example", "https://a.example/runtimes?page=20"] {
            assert!(!url_fits(pattern, &url), "{pattern}");
        }
    }
}
