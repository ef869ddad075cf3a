//! What is loaded, and how it is doing.

use std::sync::Arc;

use axum::Extension;
use axum::extract::State;
use axum::response::Response;
use futures::future::{OptionFuture, join_all};
use jiff::Timestamp;
use serde::Deserialize;
use utoipa::IntoParams;

use super::Leaderless;
use crate::chore::ChoreName;
use crate::chore::brakes::Cost;
use crate::json::reply::Json;
use crate::library::Entry;
use crate::script::{self, FunctionDoc};
use crate::web::auth::{Caller, Right, Scope};
use crate::web::error::ApiError;
use crate::web::input::{self, Query, Segment};
use crate::web::wire::{ChoreDetail, ChoreStatus, DaemonStatus, ErrorBody, List, Refusals};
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
        tenants: scope.tenants().cloned(),
        pauses: views::pauses(daemon, &scope),
        leading_since: daemon.leadership.is_leader().then(|| daemon.dispatcher.history().since()),
        dropped_log_lines: crate::log_queue::dropped_lines(),
    }))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct RefusalsQuery {
    /// Without it, `pause` is about all chores at once, and `run` about ad-hoc scripts.
    #[serde(default, deserialize_with = "input::filter")]
    chore: Option<String>,
}

/// What the caller may not do, and why.
#[utoipa::path(get, path = "/v1/refusals", params(RefusalsQuery), responses(
    (status = 200, description = "Null for each right that they have", body = Refusals),
    (status = "default", description = "A refusal", body = ErrorBody),
))]
pub async fn refusals(
    State(app): State<Arc<App>>,
    Extension(caller): Extension<Caller>,
    Query(query): Query<RefusalsQuery>,
) -> Result<Json<Refusals>, ApiError> {
    app.auth.scope(&caller).await?;
    let (chore, adhoc) = (query.chore.as_deref(), ChoreName::adhoc());
    let why_not = |right| app.auth.why_not(&caller, right);
    let own = chore.filter(|chore| *chore != adhoc.as_str());
    Ok(Json(Refusals {
        run: why_not(own.map_or(Right::Eval, Right::Run)).await?,
        pause: why_not(Right::Pause(chore)).await?,
        approve: OptionFuture::from(own.map(|chore| why_not(Right::Approve(chore)))).await.transpose()?.flatten(),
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
        // A team knows its chores by their files, which lack the namespace.
        return Err(match visible().find(|known| known.local() == name) {
            Some(meant) => ApiError::not_found(format!("there is no chore `{name}`; did you mean `{meant}`?")),
            None => ApiError::no_such_chore(&name, visible()),
        });
    };
    let may_run = app.auth.allows(&caller, Right::Run(name.as_str())).await?;
    let spent = read_use(&app, &snapshot.entries[&name]).await;
    let shared = Arc::clone(&app);
    let detail = move || {
        let entry = &snapshot.entries[&name];
        let leaderless = leaderless.as_ref().map(|Extension(Leaderless(reason))| reason.as_str());
        let mut status = views::chore_status(&shared.daemon, &name, entry, leaderless);
        status.budgets.iter_mut().zip(spent).for_each(|(budget, spent)| budget.spent = budget.spent.or(spent));
        ChoreDetail {
            status,
            loaded: entry.chore.as_deref().map(views::loaded),
            broken_files: if entry.errors.is_empty() { Default::default() } else { entry.files.clone() },
            may_run,
        }
    };
    app.capacity.render_json(detail).await
}

/// What is spent of each budget, even if only the cluster knows, as for a chore that is paused.
async fn read_use(app: &App, entry: &Entry) -> Vec<Option<Cost>> {
    let (budgets, Some(chore)) = (&app.daemon.dispatcher.brakes().budgets, &entry.chore) else { return Vec::new() };
    join_all(chore.spec.budgets.iter().map(|budget| budgets.read_use(&chore.spec.name, budget))).await
}
