//! Sends requests with timeouts, repeats those that are safe to repeat, and names what went wrong.

use std::collections::BTreeMap;
use std::error::Error;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::{Method, StatusCode};
use http_body_util::BodyExt;
use kube::client::Body;
use serde::Deserialize;

use super::discovery::Discovered;
use super::request::Request;
use super::session::{Link, Session};
use super::views::{Terms, Views};
use super::watch::Watches;
use crate::chore::{Account, ChoreSpec};
use crate::duration;
use crate::duration::backoff;
use crate::fault::{Cause, ErrorKind, Fault, causes};

const READ_TIMEOUT: Duration = Duration::from_secs(15);
/// A write may pass through webhooks that take 30 seconds.
const WRITE_TIMEOUT: Duration = Duration::from_secs(35);
const MAX_ATTEMPTS: u32 = 4;
const MAX_RETRY_AFTER: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Cluster(pub(super) Arc<Connection>);

pub(super) struct Connection {
    name: String,
    transport: Transport,
    pub(super) discovered: Discovered,
    pub(super) watches: Watches,
    pub(super) terms: Terms,
    pub(super) views: Views,
}

#[derive(Clone)]
enum Transport {
    /// For a cluster in this process.
    Fixed(kube::Client),
    /// A named cluster whose kubeconfig is broken fails only the calls that use it.
    Session(Arc<Session>),
}

/// A successful answer.
pub struct Answer {
    pub body: Bytes,
    /// Such as of an unknown field, a deprecated version, or from an admission webhook.
    pub warnings: Vec<String>,
}

/// A failed attempt.
pub(super) struct Failure {
    pub fault: Fault,
    /// The server certainly did not act on the request.
    untouched: bool,
    pub retry_after: Option<Duration>,
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        Self { fault, untouched: false, retry_after: None }
    }
}

impl Cluster {
    /// The local cluster's name is empty.
    pub fn new(name: &str, client: kube::Client) -> Self {
        Self::with_transport(name, Transport::Fixed(client), Terms::default())
    }

    pub(super) fn with_session(name: &str, session: Session) -> Self {
        Self::with_transport(name, Transport::Session(Arc::new(session)), Terms::default())
    }

    /// It shares the connections, and nothing else.
    pub fn view(&self, terms: Terms) -> Self {
        let view = Self::with_transport(&self.0.name, self.0.transport.clone(), terms);
        view.set_watch_timeout(self.watch_timeout());
        view
    }

    fn with_transport(name: &str, transport: Transport, terms: Terms) -> Self {
        Self(Arc::new(Connection {
            name: name.into(),
            transport,
            discovered: Discovered::default(),
            watches: Watches::default(),
            terms,
            views: Views::default(),
        }))
    }

    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The credentials in use, and the client that has them.
    pub async fn link(&self) -> Result<Arc<Link>, Fault> {
        let Transport::Session(session) = &self.0.transport else {
            return Err(Fault::invalid("a cluster in this process has no credentials"));
        };
        session.link().await.map_err(|why| Fault::unavailable(format!("{} is unusable: {why}", session.origin)))
    }

    /// After a 401: a link with other credentials, if there are any.
    pub async fn replace_link(&self, refused: &Arc<Link>) -> Option<Arc<Link>> {
        let Transport::Session(session) = &self.0.transport else { return None };
        session.replace(refused).await
    }

    /// The body of a successful answer.
    pub async fn send(&self, request: Request) -> Result<Bytes, Fault> {
        Ok(self.exchange(request).await?.body)
    }

    /// A write is repeated only if it certainly had no effect.
    pub async fn exchange(&self, request: Request) -> Result<Answer, Fault> {
        let is_read = request.method == Method::GET;
        let mut attempts = 0;
        loop {
            let mut timeout = if is_read { READ_TIMEOUT } else { WRITE_TIMEOUT };
            if let Some(deadline) = request.deadline {
                timeout = timeout.min(deadline.saturating_duration_since(Instant::now()));
            }
            let attempt = async {
                let (head, body) = self.open(&request).await?.into_parts();
                let body = match request.most_bytes {
                    Some(most) => collect_at_most(body, most).await?,
                    None => collect(body).await?,
                };
                let warnings = head.headers.get_all(http::header::WARNING).iter().map(warning_text).collect();
                Ok::<_, Failure>(Answer { body, warnings })
            };
            let failure = match request.fence.within(tokio::time::timeout(timeout, attempt)).await? {
                Ok(Ok(answer)) => return Ok(answer),
                Ok(Err(failure)) => failure,
                Err(_) => silence(timeout).into(),
            };
            let transient = failure.fault.kind == ErrorKind::Unavailable && failure.fault.resume_token.is_none();
            let pause =
                failure.retry_after.unwrap_or_else(|| backoff(Duration::from_millis(100), MAX_RETRY_AFTER, attempts));
            attempts += 1;
            let has_time = request.deadline.is_none_or(|deadline| Instant::now() + pause < deadline);
            if transient
                && (is_read || failure.untouched)
                && has_time
                && attempts < MAX_ATTEMPTS
                && !request.single_attempt
            {
                tokio::time::sleep(pause).await;
                continue;
            }
            if transient && !is_read && !failure.untouched {
                return Err(failure.fault.may_have_applied());
            }
            return Err(failure.fault);
        }
    }

    /// Like `send`, but `None` if there is no such object.
    pub async fn send_optional(&self, request: Request) -> Result<Option<Bytes>, Fault> {
        match self.send(request).await {
            Err(fault) if fault.is_missing_object() => Ok(None),
            other => other.map(Some),
        }
    }

    /// One attempt with no timeout, up to the start of a successful answer's body.
    pub(super) async fn open(&self, request: &Request) -> Result<http::Response<Body>, Failure> {
        let response = match &self.0.transport {
            Transport::Fixed(client) => transmit(client, request, None).await?,
            Transport::Session(session) => self.transmit_signed_in(session, request).await?,
        };
        let code = response.status().as_u16();
        if response.status().is_success() {
            return Ok(response);
        }
        let seconds =
            response.headers().get(http::header::RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        let fault = status_fault(code, &collect(response.into_body()).await?);
        if fault.is_missing_resource() {
            self.0.discovered.forget(&request.url);
        }
        let retry_after = seconds.map(|seconds| Duration::from_secs(seconds).min(MAX_RETRY_AFTER));
        Err(Failure { fault, untouched: code == 429, retry_after })
    }

    /// The server has done nothing with a request that got a 401, so even a write can go again with new credentials.
    async fn transmit_signed_in(&self, session: &Session, request: &Request) -> Result<http::Response<Body>, Failure> {
        let link = self.link().await.map_err(|fault| Failure { untouched: true, ..fault.into() })?;
        let account = self.0.terms.account.as_ref();
        let mut response = transmit_by(&link, request, account).await?;
        if response.status() == StatusCode::UNAUTHORIZED
            && let Some(renewed) = session.replace(&link).await
        {
            response = transmit_by(&renewed, request, account).await?;
        }
        if response.status() == StatusCode::UNAUTHORIZED {
            let message = format!("Unauthorized with {}: {}", session.origin, link.access.login.advice());
            return Err(Fault::new(ErrorKind::Forbidden, message).with_code(401).into());
        }
        Ok(response)
    }
}

async fn transmit_by(
    link: &Link,
    request: &Request,
    account: Option<&Account>,
) -> Result<http::Response<Body>, Failure> {
    // A request names one user, and the kubeconfig's would win.
    if let (Some(other), Some(account)) = (&link.access.impersonation, account) {
        let message =
            format!("the kubeconfig already acts as `{}`, so it can't act as {account}: remove its `as`", other.user);
        return Err(Fault::new(ErrorKind::Forbidden, message).into());
    }
    transmit(&link.client, request, account).await
}

async fn transmit(
    client: &kube::Client,
    request: &Request,
    account: Option<&Account>,
) -> Result<http::Response<Body>, Failure> {
    // A sign-in may have outlasted the term.
    request.fence.check().map_err(|fault| Failure { untouched: true, ..fault.into() })?;
    client.send(request.to_http(account)?).await.map_err(|error| transport_failure(&error))
}

/// The server writes a warning as `299 - "text"`, with quotes and backslashes escaped as in JSON.
fn warning_text(header: &http::HeaderValue) -> String {
    let header = String::from_utf8_lossy(header.as_bytes());
    serde_json::from_str(header.trim_start_matches("299 - ")).unwrap_or_else(|_| header.into_owned())
}

async fn collect(body: Body) -> Result<Bytes, Failure> {
    Ok(body.collect().await.map_err(|error| transport_failure(&error))?.to_bytes())
}

async fn collect_at_most(mut body: Body, most: usize) -> Result<Bytes, Failure> {
    let (mut collected, started) = (Vec::new(), Instant::now());
    while let Some(frame) = body.frame().await {
        let Ok(data) = frame.map_err(|error| transport_failure(&error))?.into_data() else { continue };
        if collected.len() + data.len() > most || started.elapsed() > READ_TIMEOUT / 2 {
            return Err(Fault::invalid("the answer is too long").because(Cause::TooLarge).into());
        }
        collected.extend_from_slice(&data);
    }
    Ok(collected.into())
}

pub(super) fn silence(waited: Duration) -> Fault {
    let waited = duration::format(Duration::from_millis(waited.as_millis() as u64));
    Fault::unavailable(format!("the API server did not answer within {waited}"))
}

pub(super) fn transport_failure(error: &kube::Error) -> Failure {
    let untouched = std::iter::successors(Some(error as &dyn Error), |error| (*error).source())
        .filter_map(|error| error.downcast_ref::<hyper_util::client::legacy::Error>())
        .any(|error| error.is_connect());
    Failure { untouched, ..Fault::unavailable(format!("can't reach the API server: {}", causes(error))).into() }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    code: u16,
    reason: String,
    message: String,
    metadata: StatusMetadata,
}

#[derive(Default, Deserialize)]
struct StatusMetadata {
    r#continue: Option<Box<str>>,
}

/// The server answers an apply of an unknown field or a malformed value with a 500, before it has stored anything.
const MALFORMED_APPLY: [&str; 2] = ["failed to create typed patch object", "failed to convert new object"];

/// The fault for a Status body. A `code` of 0 takes the body's own.
pub(super) fn status_fault(code: u16, body: &[u8]) -> Fault {
    let status: Status = serde_json::from_slice(body).unwrap_or_default();
    let code = if code == 0 { status.code } else { code };
    // A 404 that names no object must not read as "the object is gone".
    if code == 404
        && (status.message.is_empty() || status.message.starts_with("the server could not find the requested"))
    {
        return Fault::new(ErrorKind::NotFound, "the API server does not serve this resource");
    }
    let kind = match code {
        401 | 403 => ErrorKind::Forbidden,
        404 => ErrorKind::NotFound,
        409 if status.reason == "AlreadyExists" => ErrorKind::AlreadyExists,
        409 => ErrorKind::Conflict,
        408 | 410 | 429 => ErrorKind::Unavailable,
        400..500 => ErrorKind::Invalid,
        500 if MALFORMED_APPLY.iter().any(|start| status.message.starts_with(start)) => ErrorKind::Invalid,
        _ => ErrorKind::Unavailable,
    };
    let message = match status.message.rsplit_once("\": strict decoding error: ") {
        // For a patch, the whole patched object is quoted first, with any secret under a misspelt field.
        Some((_, fields)) => format!("strict decoding error: {fields}"),
        None if status.message.is_empty() => format!("the API server answered {code}"),
        None => status.message,
    };
    // Only the server's words tell these from the other faults of their code.
    let cause = match code {
        403 if message.ends_with("because it is being terminated") => Some(Cause::TerminatingNamespace),
        404 if message.starts_with("namespaces \"") => Some(Cause::MissingNamespace),
        422 if message.contains("Too long") => Some(Cause::TooLarge),
        _ => None,
    };
    let resume_token = status.metadata.r#continue.filter(|token| code == 410 && !token.is_empty());
    Fault { cause, resume_token, ..Fault::new(kind, message).with_code(code) }
}

/// The local cluster and those that the config names.
#[derive(Clone)]
pub struct Clusters {
    local: Cluster,
    named: Arc<BTreeMap<String, Cluster>>,
}

impl Clusters {
    pub fn new(local: Cluster, named: Vec<Cluster>) -> Self {
        Self { local, named: Arc::new(named.into_iter().map(|cluster| (cluster.name().into(), cluster)).collect()) }
    }

    /// Every call and watch of a chore has to go through these.
    pub fn of_chore(&self, spec: &ChoreSpec) -> Self {
        if spec.account.is_none() {
            return self.clone();
        }
        let view =
            |cluster: &Cluster| cluster.shared_view(Terms { account: spec.account.clone(), max_cache: spec.max_cache });
        Self::new(view(&self.local), self.named.values().filter(|_| spec.name.tenant().is_none()).map(view).collect())
    }

    pub fn local(&self) -> &Cluster {
        &self.local
    }

    pub fn get(&self, name: &str) -> Result<&Cluster, Fault> {
        if name.is_empty() {
            return Ok(&self.local);
        }
        self.named.get(name).ok_or_else(|| {
            Fault::invalid(format!("there is no cluster `{name}`: add it to `clusters` in the daemon's config"))
        })
    }
}
