//! `POST /hooks/CHORE`, for senders that can't bring a Kubernetes token.
//!
//! Anyone may call it, so an answer is a bare status, and never waits for the run.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use bytes::Bytes;
use http::request::Parts;
use http::{HeaderName, StatusCode};
use jiff::Timestamp;

use self::payload::Payload;
use super::App;
use super::forward::{self, FORWARDED, Route};
use super::input::{self, Segment};
use crate::backend::read_secret;
use crate::chore::settings::Settings;
use crate::chore::{EventType, HookTrigger, Signature, TriggerKind};
use crate::dispatch::{Busy, Job};
use crate::library::Chore;
use crate::run::event::Event;

mod payload;
mod signature;

pub const PATH: &str = "/hooks/{name}";
/// Slack waits three seconds for an answer, and the others longer.
const LEADER_PATIENCE: Duration = Duration::from_secs(2);

/// For an address that serves nothing else.
pub fn router(app: Arc<App>) -> Router {
    Router::new().route(PATH, post(receive)).with_state(app)
}

/// Starts a run of a chore that has a `hook` trigger. The sender's signature or token takes the place of a sign-in.
#[utoipa::path(
    post,
    path = "/hooks/{name}",
    params(("name" = String, Path)),
    request_body(content = Option<serde_json::Value>, description = "JSON or a form, for the script's `event.body`"),
    security(()),
    responses(
        (status = 200, description = "The run was accepted from Slack"),
        (status = 202, description = "The run was accepted"),
        (status = 400, description = "The body is not what its type says"),
        (status = 401, description = "No hook of that chore takes this signature, or there is no such chore"),
        (status = 503, description = "No run can start now"),
    ),
)]
pub async fn receive(State(app): State<Arc<App>>, Segment(name): Segment, request: Request) -> Response {
    answer(&app, &name, request).await.into_response()
}

async fn answer(app: &App, name: &str, request: Request) -> Result<Response, StatusCode> {
    let _place = app.capacity.hooks.enter().map_err(|_| StatusCode::SERVICE_UNAVAILABLE)?;
    let (request, body) = request.into_parts();
    let body = input::read_body(&request.headers, body).await.map_err(|error| error.into_response().status())?;
    let call = Call::verify(app, name, &request, &body).ok_or(StatusCode::UNAUTHORIZED)?;
    // Alertmanager tries again after a 5xx alone, so every passing trouble is a 503.
    match tokio::time::timeout(LEADER_PATIENCE, forward::route(app, &request, &body)).await {
        Ok(Ok(Route::Here)) => call.start(app, &request, body).await,
        Ok(Ok(Route::Forwarded(response))) => Ok(response),
        _ => Err(no_leader(&request)),
    }
}

/// 421 tells a follower that it may try the next leader.
fn no_leader(request: &Parts) -> StatusCode {
    if request.headers.contains_key(FORWARDED) {
        StatusCode::MISDIRECTED_REQUEST
    } else {
        StatusCode::SERVICE_UNAVAILABLE
    }
}

/// The key as its file has it now, so a rotated Secret takes effect at once.
pub fn key_of(hook: &HookTrigger, settings: &Settings) -> Result<String, String> {
    let name = &hook.credential;
    let file = settings.signing_keys.as_ref().and_then(|keys| keys.get(name)).ok_or_else(|| {
        format!(
            "it refuses every call: give the daemon a --config with `credentials: {{{name}: {{signingKeyFile: FILE}}}}`"
        )
    })?;
    read_secret(file).map_err(|fault| format!("it refuses every call: credential `{name}`: {fault}"))
}

/// A request whose sender has the key.
struct Call {
    chore: Arc<Chore>,
    trigger: String,
    hook: HookTrigger,
}

impl Call {
    /// Of several hooks, the first that takes the request has it.
    fn verify(app: &App, name: &str, request: &Parts, body: &[u8]) -> Option<Self> {
        let chore = app.daemon.library.borrow().entries.get(name)?.chore.clone()?;
        chore.spec.triggers.iter().find_map(|trigger| {
            let TriggerKind::Hook(hook) = &trigger.kind else { return None };
            key_of(hook, &app.daemon.settings)
                .and_then(|key| signature::verify(hook, &key, &request.headers, body, Timestamp::now()))
                // At any other level, an outsider could fill the log.
                .inspect_err(|why| tracing::debug!(chore = name, trigger = trigger.name, "a call was refused: {why}"))
                .ok()?;
            Some(Self { chore: chore.clone(), trigger: trigger.name.clone(), hook: hook.clone() })
        })
    }

    async fn start(self, app: &App, request: &Parts, body: Bytes) -> Result<Response, StatusCode> {
        let (sender, headers) = (self.hook.signature, request.headers.clone());
        let payload = app.capacity.render(move || payload::read(sender, &headers, &body)).await;
        let body = match payload.map_err(|_| StatusCode::SERVICE_UNAVAILABLE)? {
            Payload::Event(body) => body,
            Payload::Handshake(answer) => return Ok(answer.into_response()),
            Payload::Malformed => return Err(StatusCode::BAD_REQUEST),
        };
        if self.chore.spec.suspend {
            return Err(StatusCode::SERVICE_UNAVAILABLE);
        }
        let hooks = || self.chore.spec.hooks();
        let keys: Vec<String> = hooks().filter_map(|hook| key_of(hook, &app.daemon.settings).ok()).collect();
        let proofs: Vec<HeaderName> = hooks().map(signature::header).collect();
        let event = Event {
            trigger: self.trigger,
            body,
            caller: Some(self.hook.caller()),
            headers: Some(payload::headers(&request.headers, &proofs, &keys)),
            ..Event::new(EventType::Hook)
        };
        match app.daemon.dispatcher.submit(Job::new(self.chore, event)) {
            // Slack shows its user an error for any other status.
            Ok(_) if sender == Signature::Slack => Ok(StatusCode::OK.into_response()),
            Ok(_) => Ok(StatusCode::ACCEPTED.into_response()),
            Err(Busy::NotLeading) => Err(no_leader(request)),
            Err(Busy::TooMany | Busy::Paused(_)) => Err(StatusCode::SERVICE_UNAVAILABLE),
        }
    }
}
