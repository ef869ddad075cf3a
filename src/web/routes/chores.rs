//! What is loaded, and how it is doing.

use std::sync::Arc;

use axum::Extension;
use axum::extract::State;
use axum::response::Response;
use jiff::Timestamp;

use super::Leaderless;
use crate::json::reply::Json;
use crate::script::{self, FunctionDoc};
use crate::web::auth::{Caller, Right, Scope};
use crate::web::error::ApiError;
use crate::web::input::Segment;
use crate::web::wire::{ChoreDetail, ChoreStatus, DaemonStatus, ErrorBody, List};
use crate::web::{App, views};

/// The daemon, its leader, and who is asking.
#[utoipa::path(get, path = "/v1/status", responses(
    (status = 200, description = "The status", body = DaemonStatus),
    (status = "default", description = "A refusal", body = ErrorBody),
))]
pub async fn status(
    State(app): State<Arc<App>>,
    Extension(caller): Extension<Caller>,
) -> Result<Json<DaemonStatus>, ApiError> {
    let scope = app.auth.scope(&caller).await?;
    let daemon = &app.daemon;
    let adhoc = daemon
        .settings
        .adhoc
        .as_ref()
        .filter(|_| scope == Scope::All)
        .map(|adhoc| views::sandbox(&adhoc.permissions, adhoc.limits));
    let may_eval = adhoc.is_some() && app.auth.allows(&caller, Right::Eval).await?;
    Ok(Json(DaemonStatus {
        version: env!("CARGO_PKG_VERSION").into(),
        time: Timestamp::now(),
        namespace: daemon.namespace.clone(),
        identity: daemon.leadership.identity().into(),
        leader: daemon.leadership.leader().map(|leader| leader.identity),
        not_ready: daemon.ready.borrow().clone().err(),
        dry_run: daemon.dry_run,
        adhoc,
        problems: scope.problems(&daemon.library.borrow()),
        caller: caller.name().into(),
        may_eval,
        dropped_log_lines: crate::log_queue::dropped_lines(),
    }))
}

/// The functions that scripts can call.
#[utoipa::path(get, path = "/v1/reference", responses(
    (status = 200, description = "Each function", body = inline(List<FunctionDoc>)),
    (status = "default", description = "A refusal", body = ErrorBody),
))]
pub async fn reference(
    State(app): State<Arc<App>>,
    Extension(caller): Extension<Caller>,
) -> Result<Response, ApiError> {
    app.auth.scope(&caller).await?;
    app.capacity.render_json(|| List::<&FunctionDoc> { items: script::reference().iter().collect() }).await
}

/// Every chore, by name.
#[utoipa::path(get, path = "/v1/chores", operation_id = "list_chores", responses(
    (status = 200, description = "The chores", body = List<ChoreStatus>),
    (status = "default", description = "A refusal", body = ErrorBody),
))]
pub async fn list(
    State(app): State<Arc<App>>,
    Extension(caller): Extension<Caller>,
    leaderless: Option<Extension<Leaderless>>,
) -> Result<Response, ApiError> {
    let scope = app.auth.scope(&caller).await?;
    let shared = Arc::clone(&app);
    let list = move || {
        let snapshot = shared.daemon.library.borrow().clone();
        let leaderless = leaderless.as_ref().map(|Extension(Leaderless(reason))| reason.as_str());
        let status = |(name, entry)| views::chore_status(&shared.daemon, name, entry, leaderless);
        List { items: snapshot.entries.iter().filter(|(name, _)| scope.has(name.as_str())).map(status).collect() }
    };
    app.capacity.render_json(list).await
}

/// One chore, with its files, params, permissions, limits and coming slots.
#[utoipa::path(get, path = "/v1/chores/{name}", operation_id = "get_chore", params(("name" = String, Path)), responses(
    (status = 200, description = "The chore", body = ChoreDetail),
    (status = "default", description = "A refusal", body = ErrorBody),
))]
pub async fn one(
    State(app): State<Arc<App>>,
    Extension(caller): Extension<Caller>,
    leaderless: Option<Extension<Leaderless>>,
    Segment(name): Segment,
) -> Result<Response, ApiError> {
    let scope = app.auth.scope(&caller).await?;
    let snapshot = app.daemon.library.borrow().clone();
    let visible = || snapshot.entries.keys().filter(|name| scope.has(name.as_str()));
    let Some(name) = visible().find(|known| known.as_str() == name).cloned() else {
        return Err(ApiError::no_such_chore(&name, visible()));
    };
    let may_run = app.auth.allows(&caller, Right::Run(name.as_str())).await?;
    let shared = Arc::clone(&app);
    let detail = move || {
        let entry = &snapshot.entries[&name];
        let leaderless = leaderless.as_ref().map(|Extension(Leaderless(reason))| reason.as_str());
        ChoreDetail {
            status: views::chore_status(&shared.daemon, &name, entry, leaderless),
            loaded: entry.chore.as_deref().map(views::loaded),
            broken_files: if entry.errors.is_empty() { Default::default() } else { entry.files.clone() },
            may_run,
        }
    };
    app.capacity.render_json(detail).await
}
