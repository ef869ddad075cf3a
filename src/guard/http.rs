//! Outbound HTTP within the chore's URL grants.

use std::time::Duration;

use bytes::Bytes;
use futures::future::BoxFuture;
use http::Method;
use http::header::{self, HeaderMap, HeaderName, HeaderValue};
use serde_json::Value;
use url::Url;

use super::Guard;
use super::mask::MASK;
use crate::chore::permission::{UrlGrant, url_is_under};
use crate::cluster::lease::Fence;
use crate::duration;
use crate::encoding::url_encode;
use crate::fault::Fault;
use crate::run::recording::{SeenExchange, SeenReply};
use crate::run::{Change, HttpChange};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REDIRECTS: usize = 5;
/// These say where a request goes or where it ends, which is for the host to decide.
const HOST_HEADERS: [HeaderName; 6] = [
    header::HOST,
    header::CONTENT_LENGTH,
    header::TRANSFER_ENCODING,
    header::CONNECTION,
    header::UPGRADE,
    header::PROXY_AUTHORIZATION,
];
const SECRET_HEADERS: [HeaderName; 3] = [header::AUTHORIZATION, header::COOKIE, header::SET_COOKIE];

/// What a script asks for.
#[derive(Debug, Clone, Default)]
pub struct HttpCall {
    pub method: String,
    pub url: String,
    /// Not yet encoded.
    pub query: Vec<(String, String)>,
    pub headers: Vec<(String, String)>,
    pub json: Option<Value>,
    pub body: Option<String>,
    pub timeout: Option<Duration>,
}

#[derive(Debug, Clone)]
pub struct HttpReply {
    pub status: u16,
    /// With names in lower case.
    pub headers: Vec<(String, String)>,
    pub body: Bytes,
    /// False if a dry run held the request back.
    pub sent: bool,
}

/// One request on the wire.
#[derive(Debug, Clone)]
pub struct HttpRequest {
    pub method: Method,
    pub url: Url,
    pub headers: HeaderMap,
    pub body: Bytes,
    /// The name of the credential to add.
    pub credential: Option<String>,
}

#[derive(Debug, Clone)]
pub struct HttpResponse {
    pub status: u16,
    /// With names in lower case.
    pub headers: Vec<(String, String)>,
    pub body: Bytes,
}

/// Carries one request, and follows no redirect. Tests and the demo replace the network with it.
pub trait Transport: Send + Sync {
    fn send(&self, request: HttpRequest) -> BoxFuture<'_, Result<HttpResponse, Fault>>;
}

impl Guard {
    /// Any status is an answer. No request is repeated.
    pub fn http(&self, call: HttpCall) -> Result<HttpReply, Fault> {
        self.check()?;
        self.check_not_admission()?;
        let mut request = prepare(&call)?;
        for value in SECRET_HEADERS.iter().flat_map(|name| request.headers.get_all(name)) {
            self.run.lock().masker.learn(value.as_bytes().rsplit(|byte| *byte == b' ').next().unwrap_or_default());
        }
        let grant = self.url_grant(&request.method, &request.url)?;
        request.credential.clone_from(&grant.credential);
        let timeout = call.timeout.unwrap_or(DEFAULT_TIMEOUT);
        if [Method::GET, Method::HEAD].contains(&request.method) {
            return self.fetch(request, grant, timeout);
        }
        self.spend_write(request.method == Method::DELETE)?;
        let mut change = HttpChange {
            method: request.method.to_string(),
            url: request.url.to_string(),
            body: call.json.or(call.body.map(Value::from)),
            status: None,
        };
        let reply = if self.is_dry_run() {
            Ok(HttpReply { status: 202, headers: Vec::new(), body: Bytes::new(), sent: false })
        } else {
            self.exchange(request, timeout).inspect(|reply| change.status = Some(reply.status))
        };
        self.note(Change::Http(change));
        reply
    }

    fn url_grant(&self, method: &Method, url: &Url) -> Result<&UrlGrant, Fault> {
        let shown = without_query(url);
        if self
            .services
            .settings
            .egress
            .as_ref()
            .is_some_and(|ceiling| !ceiling.iter().any(|base| url_is_under(url, base)))
        {
            return Err(Fault::denied(format!("{shown} is outside `egress` in the daemon's config")));
        }
        self.permissions.url_grant(method.as_str(), url).ok_or_else(|| {
            let chore = &self.chore;
            Fault::denied(format!(
                "`{chore}` may not {method} {shown}; add to its permissions: {{url: \"{shown}\", methods: [{method}]}}"
            ))
        })
    }

    /// Only reads follow redirects: a redirected write would be a second write that the script didn't ask for.
    fn fetch(&self, mut request: HttpRequest, grant: &UrlGrant, timeout: Duration) -> Result<HttpReply, Fault> {
        for _ in 0..=MAX_REDIRECTS {
            let reply = self.exchange(request.clone(), timeout)?;
            let location = reply
                .headers
                .iter()
                .find(|(name, _)| name == "location")
                .filter(|_| matches!(reply.status, 301..=303 | 307 | 308));
            let Some((_, location)) = location else { return Ok(reply) };
            let from = without_query(&request.url);
            let next = request
                .url
                .join(location)
                .map_err(|_| Fault::unavailable(format!("{from} redirects to something that is not a URL")))?;
            if has_login(&next) || self.url_grant(&request.method, &next).ok() != Some(grant) {
                return Err(Fault::denied(format!(
                    "{from} redirects to {}, outside the grant for {}: request it directly",
                    without_query(&next),
                    grant.url
                )));
            }
            request.url = next;
        }
        Err(Fault::unavailable(format!("{} redirects more than {MAX_REDIRECTS} times", without_query(&request.url))))
    }

    fn exchange(&self, request: HttpRequest, timeout: Duration) -> Result<HttpReply, Fault> {
        let (method, url) = (request.method.to_string(), request.url.clone());
        let answered = self.wait(async {
            let timeout = timeout.min(self.limits.timeout);
            let fence = if request.method.is_safe() { Fence::open() } else { self.terms.fence.clone() };
            let sent = fence.within(tokio::time::timeout(timeout, self.services.transport.send(request))).await?;
            sent.unwrap_or_else(|_| Err(Fault::unavailable(format!("no answer within {}", duration::format(timeout)))))
        });
        self.run.lock().tape.exchange(answered.as_ref().map_or(0, |response| response.body.len()), || {
            let reply = answered.as_ref().map(seen_reply).map_err(|fault| fault.message.clone());
            SeenExchange { method: method.clone(), url: url.to_string(), reply }
        });
        let HttpResponse { status, headers, body } =
            answered.map_err(|fault| fault.during(format!("{method} {}", without_query(&url))))?;
        Ok(HttpReply { status, headers, body, sent: true })
    }
}

fn prepare(call: &HttpCall) -> Result<HttpRequest, Fault> {
    let method = Method::from_bytes(call.method.to_uppercase().as_bytes())
        .map_err(|_| Fault::invalid("that is not an HTTP method"))?;
    let mut url = Url::parse(&call.url)
        .map_err(|error| Fault::invalid(format!("the URL is not valid ({error}): write it as https://host/path")))?;
    if has_login(&url) {
        return Err(Fault::invalid("a URL must not hold a user or password: use a `credential`"));
    }
    url.set_fragment(None);
    if !call.query.is_empty() {
        let added = call.query.iter().map(|(name, value)| format!("{}={}", url_encode(name), url_encode(value)));
        url.set_query(Some(&url.query().map(Into::into).into_iter().chain(added).collect::<Vec<String>>().join("&")));
    }
    let mut headers = HeaderMap::new();
    for (name, value) in &call.headers {
        let parsed =
            name.parse().ok().filter(|name| !HOST_HEADERS.contains(name)).zip(HeaderValue::from_str(value).ok());
        let refused = || {
            Fault::invalid(format!("the header `{}` can't be set, or its value has a line break", name.escape_debug()))
        };
        let (name, value): (HeaderName, _) = parsed.ok_or_else(refused)?;
        headers.try_append(name, value).map_err(|_| refused())?;
    }
    let body = match (&call.json, &call.body) {
        (Some(_), Some(_)) => return Err(Fault::invalid("give `json` or `body`, not both")),
        (Some(json), None) => {
            headers.entry(header::CONTENT_TYPE).or_insert(HeaderValue::from_static("application/json"));
            json.to_string()
        }
        (None, body) => body.clone().unwrap_or_default(),
    };
    Ok(HttpRequest { method, url, headers, body: body.into(), credential: None })
}

fn seen_reply(response: &HttpResponse) -> SeenReply {
    let header = |(name, value): &(String, String)| {
        (
            name.clone(),
            if SECRET_HEADERS.iter().any(|secret| secret == name.as_str()) { MASK.into() } else { value.clone() },
        )
    };
    SeenReply {
        status: response.status,
        headers: response.headers.iter().map(header).collect(),
        body: String::from_utf8_lossy(&response.body).into(),
    }
}

fn has_login(url: &Url) -> bool {
    !url.username().is_empty() || url.password().is_some()
}

/// A query can hold a token, and is no part of a grant.
fn without_query(url: &Url) -> String {
    format!("{}://{}", url.scheme(), &url[url::Position::BeforeHost..url::Position::AfterPath])
}
