//! A follower passes API requests to the leader, so that every replica answers alike.
//!
//! The caller's own token goes along and the leader checks it again. So the run record names the
//! caller, and replicas need no trust in what another says about who is calling.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::response::Response;
use bytes::Bytes;
use futures::StreamExt;
use http::request::Parts;
use http::{HeaderName, Method, StatusCode, header};
use tokio::time::{Instant, sleep, timeout};

use super::App;
use super::auth::Caller;
use super::error::ApiError;
use super::wire::STREAM_TYPE;
use crate::cluster::lease::Leader;
use crate::listener::tls::Identity;

mod trust;

/// Marks a request that was forwarded once. It is never forwarded again.
pub const FORWARDED: HeaderName = HeaderName::from_static("kubechore-forwarded");
/// Long enough to bridge an orderly handover.
const LEADER_PATIENCE: Duration = Duration::from_secs(5);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
/// A leader may be paused or cut off without its connections closing.
const READ_TIMEOUT: Duration = Duration::from_secs(15);
const POLL_INTERVAL: Duration = Duration::from_millis(100);

pub struct Forwarder {
    client: reqwest::Client,
    secure: bool,
}

pub enum Route {
    /// This replica leads.
    Here,
    Forwarded(Response),
    /// Nothing was done, for this reason.
    NoLeader(String),
}

enum Failure {
    /// The leader didn't act on the request, so it is safe to send again.
    NotTaken(String),
    Final(ApiError),
}

impl Forwarder {
    pub fn new(identity: Option<Arc<Identity>>, ca: Option<PathBuf>) -> anyhow::Result<Self> {
        let secure = identity.is_some();
        let client = reqwest::Client::builder()
            .tls_backend_preconfigured(trust::replicas(identity, ca)?)
            .no_proxy()
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            // On a new connection, a failure to connect proves that the run didn't start. On a reused one, nothing does.
            .pool_max_idle_per_host(0)
            .build()?;
        Ok(Self { client, secure })
    }
}

pub async fn route(app: &App, request: &Parts, body: &Bytes) -> Result<Route, ApiError> {
    let leadership = &app.daemon.leadership;
    let deadline = Instant::now() + LEADER_PATIENCE;
    loop {
        if leadership.is_leader() {
            return Ok(Route::Here);
        }
        if request.headers.contains_key(FORWARDED) {
            let message = format!("{} is not the leader", leadership.identity());
            return Err(ApiError::new(StatusCode::MISDIRECTED_REQUEST, message));
        }
        let reason = match leadership.leader() {
            None => "no replica is the leader at the moment".to_owned(),
            Some(leader) if matches!(request.extensions.get(), Some(Caller::Certificate(_))) => {
                let reason = format!("can't pass a certificate on to the leader {}: try again", leader.identity);
                return Ok(Route::NoLeader(reason));
            }
            Some(leader) => match send(app, &leader, request, body).await {
                Ok(response) => return Ok(Route::Forwarded(response)),
                Err(Failure::Final(error)) => return Err(error),
                Err(Failure::NotTaken(cause)) => format!("can't reach the leader {}: {cause}", leader.identity),
            },
        };
        if Instant::now() >= deadline || app.stop.is_cancelled() {
            return Ok(Route::NoLeader(reason));
        }
        sleep(POLL_INTERVAL).await;
    }
}

async fn send(app: &App, leader: &Leader, request: &Parts, body: &Bytes) -> Result<Response, Failure> {
    if app.forwarder.secure && !leader.url.starts_with("https://") {
        return Err(Failure::NotTaken(format!("{} doesn't use TLS, and this replica does", leader.url)));
    }
    let target = request.uri.path_and_query().map_or("/", |target| target.as_str());
    let mut outgoing = app.forwarder.client.request(request.method.clone(), format!("{}{target}", leader.url));
    if request.uri.path().starts_with("/hooks/") {
        // The leader checks the signature again, and its script reads the sender's headers.
        let mut headers = request.headers.clone();
        for of_connection in
            [header::CONNECTION, header::CONTENT_LENGTH, header::EXPECT, header::TRANSFER_ENCODING, header::UPGRADE]
        {
            headers.remove(of_connection);
        }
        outgoing = outgoing.headers(headers);
    } else if let Some(token) = request.headers.get(header::AUTHORIZATION) {
        outgoing = outgoing.header(header::AUTHORIZATION, token);
    }
    let sending = outgoing.header(FORWARDED, "true").body(body.clone()).send();

    let repeatable = request.method != Method::POST;
    let lost = |cause: String| match repeatable {
        true => Failure::NotTaken(cause),
        false => Failure::Final(ApiError::new(
            StatusCode::BAD_GATEWAY,
            format!("lost the leader {}: {cause}. The run may have started; look in the history", leader.identity),
        )),
    };
    // A run takes as long as it takes, and a leader that hands over finishes its runs first.
    let give_up = async {
        if !repeatable {
            replaced(app, leader).await;
        }
        sleep(READ_TIMEOUT).await;
    };
    let answer = tokio::select! {
        answer = sending => answer,
        () = give_up => return Err(lost("it doesn't answer".into())),
    };
    match answer {
        Err(error) if error.is_connect() || error.is_builder() => {
            let cause = anyhow::Error::new(error).root_cause().to_string();
            Err(Failure::NotTaken(format!("{}: {cause}; check its --advertise-url", leader.url)))
        }
        Err(error) => Err(lost(anyhow::Error::new(error).root_cause().to_string())),
        Ok(answer) if answer.status() == StatusCode::MISDIRECTED_REQUEST => {
            Err(Failure::NotTaken(format!("the replica at {} says that it doesn't lead", leader.url)))
        }
        Ok(answer) if answer.status() == StatusCode::UNAUTHORIZED => Err(Failure::Final(ApiError::new(
            StatusCode::BAD_GATEWAY,
            format!(
                "the leader {} refuses a token that this replica accepts: \
                 give all replicas the same --token-file or --kubernetes-auth",
                leader.identity
            ),
        ))),
        Ok(answer) => Ok(relay(app, answer)),
    }
}

async fn replaced(app: &App, leader: &Leader) {
    while app.daemon.leadership.leader().is_none_or(|now| now == *leader) {
        sleep(POLL_INTERVAL).await;
    }
}

fn relay(app: &App, answer: reqwest::Response) -> Response {
    let mut response = Response::new(Body::empty());
    *response.status_mut() = answer.status();
    let no_buffering = http::HeaderName::from_static("x-accel-buffering");
    for name in [header::CONTENT_TYPE, header::CONTENT_DISPOSITION, header::LOCATION, header::RETRY_AFTER, no_buffering]
    {
        response.headers_mut().extend(answer.headers().get(&name).map(|value| (name.clone(), value.clone())));
    }
    // A stream must not hold up this replica's shutdown, whereas an answer is let through.
    let is_stream = answer.headers().get(header::CONTENT_TYPE).is_some_and(|kind| kind == STREAM_TYPE);
    let stop = if is_stream { app.stop.clone() } else { Default::default() };
    let chunks = futures::stream::try_unfold(answer, async |mut answer| {
        let chunk = timeout(READ_TIMEOUT, answer.chunk()).await??;
        anyhow::Ok(chunk.map(|chunk| (chunk, answer)))
    });
    *response.body_mut() = Body::from_stream(chunks.take_until(stop.cancelled_owned()));
    response
}
