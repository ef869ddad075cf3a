//! What the kubelet and Prometheus ask. Each replica answers for itself, and no token is needed.

use std::sync::Arc;

use axum::extract::State;
use axum::response::{IntoResponse, Response};
use http::header;
use http::request::Parts;

use crate::web::auth::{Proof, Right};
use crate::web::error::ApiError;
use crate::web::wire::ErrorBody;
use crate::web::{App, capacity};

/// Fails when only a restart will help: a worker is stuck far past its deadline.
#[utoipa::path(get, path = "/healthz", security(()), responses(
    (status = 200, description = "Alive", body = String),
    (status = 503, description = "Stuck", body = ErrorBody),
))]
pub async fn live(State(app): State<Arc<App>>) -> Result<&'static str, ApiError> {
    app.daemon.dispatcher.stuck().map_or(Ok("ok\n"), |reason| Err(ApiError::unavailable(reason)))
}

/// Fails while this replica is stopping, can't reach its API server, or has yet to put its admission chores in force.
#[utoipa::path(get, path = "/readyz", security(()), responses(
    (status = 200, description = "Ready", body = String),
    (status = 503, description = "Not ready, and why", body = ErrorBody),
))]
pub async fn ready(State(app): State<Arc<App>>) -> Result<&'static str, ApiError> {
    app.daemon.ready.borrow().clone().map(|()| "ok\n").map_err(ApiError::unavailable)
}

/// This replica's metrics. They name every chore, so a daemon with tenants wants the right to view all.
#[utoipa::path(get, path = "/metrics", security(()), responses(
    (status = 200, description = "OpenMetrics text", body = String, content_type = "application/openmetrics-text"),
))]
pub async fn metrics(State(app): State<Arc<App>>, request: Parts) -> Result<Response, ApiError> {
    if app.daemon.settings.tenants.is_some() {
        app.auth.require(&app.auth.authenticate(&Proof::of(&request)).await?, Right::View).await?;
    }
    let place = app.capacity.scrapes.enter()?;
    let dispatcher = app.daemon.dispatcher.clone();
    let text = app.capacity.render(move || dispatcher.metrics_text()).await?;
    let headers = [(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")];
    Ok(capacity::hold_until_sent((headers, text).into_response(), place))
}
