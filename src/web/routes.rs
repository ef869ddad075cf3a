//! The table of routes, and the gate that every request under `/v1` passes.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use axum::Router;

use axum::extract::{Request, State};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use http::{HeaderValue, Method, StatusCode, Uri, header};

use utoipa::OpenApi;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};

use super::auth::Proof;
use super::error::ApiError;
use super::forward::{self, Route};
use super::{App, capacity, console, hooks, input};

mod approvals;
mod chores;
mod edits;
mod execute;
mod pauses;
mod plans;
mod probes;
mod runs;
mod stream;
mod undo;

const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

pub fn router(app: Arc<App>) -> Router {
    Router::new()
        .route("/v1/status", get(chores::status))
        .route("/v1/reference", get(chores::reference))
        .route("/v1/chores", get(chores::list))
        .route("/v1/chores/{name}", get(chores::one))
        .route("/v1/chores/{name}/run", post(execute::run))
        .route("/v1/chores/{name}/pause", post(pauses::pause))
        .route("/v1/chores/{name}/resume", post(pauses::resume))
        .route("/v1/chores/{name}/accept", post(edits::accept))
        .route("/v1/chores/{name}/edit", get(edits::held))
        .route("/v1/chores/{name}/plan", post(plans::plan))
        .route("/v1/refusals", get(chores::refusals))
        .route("/v1/undo", get(undo::preview))
        .route("/v1/pause", post(pauses::pause_all))
        .route("/v1/resume", post(pauses::resume_all))
        .route("/v1/eval", post(execute::eval))
        .route("/v1/runs", get(runs::list))
        .route("/v1/runs/{id}", get(runs::one))
        .route("/v1/runs/{id}/recording", get(runs::recording))
        .route("/v1/runs/{id}/cancel", post(pauses::cancel))
        .route("/v1/runs/{id}/approve", post(approvals::approve))
        .route("/v1/runs/{id}/reject", post(approvals::reject))
        .route("/v1/stream", get(stream::updates))
        .route(hooks::PATH, post(hooks::receive))
        .route("/healthz", get(probes::live))
        .route("/readyz", get(probes::ready))
        .route("/metrics", get(probes::metrics))
        .route("/openapi.json", get(openapi))
        .route("/", get(console::page))
        .route("/console/{*path}", get(console::file))
        .fallback(async |uri: Uri| ApiError::not_found(format!("there is no {}; see /openapi.json", uri.path())))
        .method_not_allowed_fallback(async |method: Method, uri: Uri| {
            ApiError::new(StatusCode::METHOD_NOT_ALLOWED, format!("{} doesn't take {method}", uri.path()))
        })
        .layer(middleware::from_fn_with_state(Arc::clone(&app), gate))
        .layer(middleware::map_response(harden))
        .with_state(app)
}

const PAUSE_PATIENCE: Duration = Duration::from_millis(500);

/// On a request that a follower answers itself: why the leader couldn't.
#[derive(Clone)]
struct Leaderless(String);

/// Signs the caller in, counts the request against its limit, reads its body and finds the leader.
async fn gate(State(app): State<Arc<App>>, request: Request, next: Next) -> Result<Response, ApiError> {
    let path = request.uri().path();
    if path != "/v1" && !path.starts_with("/v1/") {
        return Ok(next.run(request).await);
    }
    let (mut parts, body) = request.into_parts();
    let proof = Proof::of(&parts);
    let caller = app.auth.authenticate(&proof).await?;
    let pool = match (&parts.method, parts.uri.path()) {
        (&Method::POST, path) if is_pause(path) || path.ends_with("/cancel") => &app.capacity.brakes,
        (&Method::POST, _) => &app.capacity.runs,
        (_, "/v1/stream") => &app.capacity.streams,
        _ => &app.capacity.reads,
    };
    let place = pool.enter()?;
    let body = input::read_body(&parts.headers, body).await?;
    parts.extensions.insert(caller);
    parts.extensions.insert(proof);
    let forwarded = parts.headers.contains_key(forward::FORWARDED);
    let route = forward::route(&app, &parts, &body);
    let route = if parts.uri.path().ends_with("/pause") && !forwarded {
        // A pause can't wait for a leader that hangs, and does no harm if both replicas store it.
        tokio::time::timeout(PAUSE_PATIENCE, route).await.ok().and_then(Result::ok).unwrap_or(Route::Here)
    } else {
        route.await?
    };
    let mut response = match route {
        Route::Here => next.run(Request::from_parts(parts, body.into())).await,
        Route::Forwarded(response) => response,
        // "Why didn't it run?" matters most when there is no leader, and a follower can tell that much.
        Route::NoLeader(reason) if parts.method == Method::GET && describes_chores(parts.uri.path()) => {
            parts.extensions.insert(Leaderless(reason));
            next.run(Request::from_parts(parts, body.into())).await
        }
        // The next leader finds it stored.
        Route::NoLeader(_) if is_pause(parts.uri.path()) => next.run(Request::from_parts(parts, body.into())).await,
        Route::NoLeader(reason) => return Err(ApiError::unavailable(reason)),
    };
    // 421 tells a follower that it may try the next leader. Other callers know 503 better.
    if !forwarded && response.status() == StatusCode::MISDIRECTED_REQUEST {
        *response.status_mut() = StatusCode::SERVICE_UNAVAILABLE;
    }
    Ok(capacity::hold_until_sent(response, place))
}

fn is_pause(path: &str) -> bool {
    path.ends_with("/pause") || path.ends_with("/resume")
}

fn describes_chores(path: &str) -> bool {
    path.starts_with("/v1/chores") || matches!(path, "/v1/status" | "/v1/reference" | "/v1/refusals")
}

async fn harden(mut response: Response) -> Response {
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, CONTENT_SECURITY_POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::CACHE_CONTROL, "no-store"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

#[derive(OpenApi)]
#[openapi(
    info(title = "kubechore", description = "Runs chores and ad-hoc scripts, and shows what they did."),
    paths(
        chores::status,
        chores::reference,
        chores::list,
        chores::one,
        execute::run,
        execute::eval,
        pauses::pause,
        pauses::resume,
        pauses::pause_all,
        pauses::resume_all,
        pauses::cancel,
        approvals::approve,
        approvals::reject,
        edits::accept,
        edits::held,
        plans::plan,
        chores::refusals,
        undo::preview,
        runs::list,
        runs::one,
        runs::recording,
        stream::updates,
        hooks::receive,
        probes::live,
        probes::ready,
        probes::metrics,
    ),
    components(schemas(super::wire::RunSummary)),
    security(("bearer" = [])),
)]
struct Description;

async fn openapi() -> Response {
    static TEXT: LazyLock<String> = LazyLock::new(|| {
        let mut description = Description::openapi();
        let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
        description.components.get_or_insert_default().add_security_scheme("bearer", bearer);
        serde_json::json!(description).to_string()
    });
    ([(header::CONTENT_TYPE, "application/json")], TEXT.as_str()).into_response()
}
