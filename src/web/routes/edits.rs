//! An edit that its rehearsal holds back.

use std::sync::Arc;

use axum::Extension;
use axum::extract::State;
use axum::response::Response;
use serde::Deserialize;
use serde_json::{Value, json};
use utoipa::IntoParams;

use super::execute::{entry, require_version};
use crate::json::reply::Json;
use crate::web::App;
use crate::web::auth::{Caller, Right};
use crate::web::error::ApiError;
use crate::web::input::{Query, Segment};
use crate::web::wire::{ErrorBody, HeldEdit};

/// The edit, with what its rehearsal has found.
#[utoipa::path(get, path = "/v1/chores/{name}/edit", params(("name" = String, Path)), responses(
    (status = 200, description = "The edit", body = HeldEdit),
    (status = 409, description = "No edit is held", body = ErrorBody),
    (status = "default", description = "A refusal", body = ErrorBody),
))]
pub async fn held(
    State(app): State<Arc<App>>,
    Extension(caller): Extension<Caller>,
    Segment(name): Segment,
) -> Result<Response, ApiError> {
    if !app.auth.scope(&caller).await?.has(&name) {
        return Err(ApiError::no_such_chore(&name, []));
    }
    let edit = entry(&app, &name)?.edit.ok_or_else(|| ApiError::no_held_edit(&name))?;
    let findings = app.daemon.verdicts.findings(&edit).await?;
    let held = move || HeldEdit { version: edit.chore.version.clone(), files: edit.chore.files.clone(), findings };
    app.capacity.render_json(held).await
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct AcceptQuery {
    /// Refuse with 409 unless this is the edit's version.
    version: Option<String>,
}

/// Lets the edit go live.
#[utoipa::path(post, path = "/v1/chores/{name}/accept", params(("name" = String, Path), AcceptQuery), responses(
    (status = 200, description = "The `version` that goes live", body = Object),
    (status = 409, description = "No edit is held, or another one is", body = ErrorBody),
    (status = "default", description = "A refusal", body = ErrorBody),
))]
pub async fn accept(
    State(app): State<Arc<App>>,
    Extension(caller): Extension<Caller>,
    Segment(name): Segment,
    Query(query): Query<AcceptQuery>,
) -> Result<Json<Value>, ApiError> {
    app.auth.require(&caller, Right::Approve(&name)).await?;
    let edit = entry(&app, &name)?.edit.ok_or_else(|| ApiError::no_held_edit(&name))?;
    require_version(&edit.chore, query.version.as_deref())?;
    app.daemon.verdicts.overrule(&edit).await?;
    tracing::warn!(chore = name, version = edit.chore.version, caller = caller.name(), "a rehearsal was overruled");
    Ok(Json(json!({"version": edit.chore.version})))
}
