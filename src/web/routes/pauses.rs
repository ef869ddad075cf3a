//! Stops chores and runs, and lets chores go on.

use std::sync::Arc;
use std::time::Duration;

use axum::Extension;
use axum::extract::State;
use bytes::Bytes;
use serde::Deserialize;
use utoipa::IntoParams;

use super::execute::require_version;
use super::runs::find;
use crate::brakes::Subject;
use crate::chore::ChoreName;
use crate::chore::brakes::Pause;
use crate::fault::{Cause, ErrorKind, Fault};
use crate::json::reply::Json;
use crate::library::Snapshot;
use crate::run::{RunRecord, RunStatus};
use crate::web::App;
use crate::web::auth::{Caller, Right};
use crate::web::error::ApiError;
use crate::web::input::{self, NoKeys, Query, Segment};
use crate::web::wire::{ErrorBody, PauseAnswer, PauseRequest};

const CANCEL_PATIENCE: Duration = Duration::from_secs(5);
const REHEARSAL_PATIENCE: Duration = Duration::from_secs(20);

/// The same as the body, which wins.
#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct PauseQuery {
    reason: Option<String>,
    #[serde(rename = "for")]
    length: Option<String>,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ResumeQuery {
    /// Go on with the version that runs, even if the latest edit is not live.
    #[serde(default)]
    force: bool,
    /// For one chore: refuse with 409 unless this is the version that would go on.
    version: Option<String>,
}

/// Stops a chore's cron, startup, watch and requested runs. Plans and admission go on.
#[utoipa::path(post, path = "/v1/chores/{name}/pause", params(("name" = String, Path), PauseQuery), request_body = Option<PauseRequest>, responses(
    (status = 200, description = "It is paused", body = PauseAnswer),
    (status = "default", description = "A refusal", body = ErrorBody),
))]
pub async fn pause(
    State(app): State<Arc<App>>,
    Extension(caller): Extension<Caller>,
    Segment(name): Segment,
    Query(query): Query<PauseQuery>,
    body: Bytes,
) -> Result<Json<PauseAnswer>, ApiError> {
    app.auth.require(&caller, Right::Pause(Some(&name))).await?;
    set(&app, &caller, Some(known(&app, &name)?), query, &body).await
}

/// The same for every chore, and for ad-hoc scripts.
#[utoipa::path(post, path = "/v1/pause", params(PauseQuery), request_body = Option<PauseRequest>, responses(
    (status = 200, description = "They are paused", body = PauseAnswer),
    (status = "default", description = "A refusal", body = ErrorBody),
))]
pub async fn pause_all(
    State(app): State<Arc<App>>,
    Extension(caller): Extension<Caller>,
    Query(query): Query<PauseQuery>,
    body: Bytes,
) -> Result<Json<PauseAnswer>, ApiError> {
    app.auth.require(&caller, Right::Pause(None)).await?;
    set(&app, &caller, None, query, &body).await
}

async fn set(
    app: &App,
    caller: &Caller,
    chore: Option<ChoreName>,
    query: PauseQuery,
    body: &[u8],
) -> Result<Json<PauseAnswer>, ApiError> {
    let text = Some(input::text(body)?.trim()).filter(|text| !text.is_empty()).unwrap_or("{}");
    let asked: PauseRequest = serde_json::from_str(text).map_err(|error| {
        ApiError::invalid(format!("the body must be empty, or JSON with `reason` and `for`: {error}"))
    })?;
    let (reason, length) = (asked.reason.or(query.reason), asked.length.or(query.length));
    let pause = Pause::new(caller.name(), reason.as_deref(), length.as_deref()).map_err(ApiError::invalid)?;
    let (pause, mut notes) =
        app.daemon.dispatcher.brakes().pause(chore.as_ref(), pause).await.map_err(|fault| match fault.cause {
            Some(Cause::TooLarge) => fault.during("it is not paused"),
            _ => fault.during("the pause holds on this replica, but isn't stored yet, so a restart would end it"),
        })?;
    let snapshot = app.daemon.library.borrow().clone();
    let loaded = snapshot.entries.values().filter_map(|entry| entry.chore.as_ref()).map(|chore| &chore.spec);
    let reviewing = loaded
        .filter(|spec| spec.has_admission() && !spec.suspend && chore.as_ref().is_none_or(|name| *name == spec.name));
    notes.extend(reviewing.map(|spec| Pause::admission_note(spec.name.as_str())));
    Ok(Json(PauseAnswer { pause: Some(pause), notes }))
}

/// Ends a chore's pause. If its budget had paused it, it gets that anew.
#[utoipa::path(post, path = "/v1/chores/{name}/resume", params(("name" = String, Path), ResumeQuery), responses(
    (status = 200, description = "Its own pause has ended", body = PauseAnswer),
    (status = 409, description = "Its latest edit is not live", body = ErrorBody),
    (status = "default", description = "A refusal", body = ErrorBody),
))]
pub async fn resume(
    State(app): State<Arc<App>>,
    Extension(caller): Extension<Caller>,
    Segment(name): Segment,
    Query(query): Query<ResumeQuery>,
) -> Result<Json<PauseAnswer>, ApiError> {
    app.auth.require(&caller, Right::Pause(Some(&name))).await?;
    lift(&app, &caller, Some(known(&app, &name)?), query).await
}

/// Ends the pause on all chores. Those that have one of their own keep it.
#[utoipa::path(post, path = "/v1/resume", params(ResumeQuery), responses(
    (status = 200, description = "That pause has ended", body = PauseAnswer),
    (status = 409, description = "The latest edit of one of them is not live", body = ErrorBody),
    (status = "default", description = "A refusal", body = ErrorBody),
))]
pub async fn resume_all(
    State(app): State<Arc<App>>,
    Extension(caller): Extension<Caller>,
    Query(query): Query<ResumeQuery>,
) -> Result<Json<PauseAnswer>, ApiError> {
    app.auth.require(&caller, Right::Pause(None)).await?;
    lift(&app, &caller, None, query).await
}

async fn lift(
    app: &App,
    caller: &Caller,
    chore: Option<ChoreName>,
    query: ResumeQuery,
) -> Result<Json<PauseAnswer>, ApiError> {
    let brakes = app.daemon.dispatcher.brakes();
    if !query.force {
        require_latest_edit(app, chore.as_ref()).await?;
    }
    if let Some(loaded) = chore.as_ref().and_then(|chore| app.daemon.dispatcher.loaded(chore)) {
        require_version(&loaded, query.version.as_deref())?;
    }
    let notes = brakes.resume(chore.as_ref()).await?;
    tracing::info!(chore = chore.as_ref().map(ChoreName::as_str), caller = caller.name(), "resumed");
    Ok(Json(PauseAnswer { pause: chore.and_then(|chore| brakes.pauses.of(&chore)), notes }))
}

/// People mend a chore and resume it at once. Until the mend is live, that would let the harmful version go on.
async fn require_latest_edit(app: &App, chore: Option<&ChoreName>) -> Result<(), ApiError> {
    app.daemon.refresher.refresh(chore.and_then(ChoreName::tenant)).await;
    let pauses = &app.daemon.dispatcher.brakes().pauses;
    let would_go_on = |name: &ChoreName| match chore {
        Some(chore) => name == chore && pauses.is_own(name),
        // A tenant's broken edit must not keep everyone paused.
        None => pauses.holds(&Subject::All) && !pauses.is_own(name) && name.tenant().is_none(),
    };
    let is_settled = |snapshot: &Arc<Snapshot>| {
        !snapshot.entries.iter().any(|(name, entry)| entry.is_being_rehearsed() && would_go_on(name))
    };
    let mut library = app.daemon.library.clone();
    let _ = tokio::time::timeout(REHEARSAL_PATIENCE, async { library.wait_for(is_settled).await.map(drop) }).await;
    let snapshot = library.borrow().clone();
    let mut concerned = snapshot.entries.iter().filter(|(name, _)| would_go_on(name));
    let Some((name, why)) = concerned.find_map(|(name, entry)| Some((name, entry.why_outdated()?))) else {
        return Ok(());
    };
    Err(ApiError::conflict(format!(
        "`{name}` stays paused, since an earlier version of it would run, and {why}. Resume once the edit is live, or with \
         --force (`force=true`) if that version is safe"
    )))
}

/// A pause outlives its chore's files, so a removed chore can still be resumed.
fn known(app: &App, name: &str) -> Result<ChoreName, ApiError> {
    let snapshot = app.daemon.library.borrow().clone();
    let paused = app.daemon.dispatcher.brakes().pauses.chores();
    let is_known =
        |chore: &ChoreName| snapshot.entries.contains_key(chore) || chore.is_adhoc() || paused.contains(chore);
    name.parse().ok().filter(is_known).ok_or_else(|| ApiError::no_such_chore(name, snapshot.entries.keys()))
}

/// Ends one run, as failed.
#[utoipa::path(post, path = "/v1/runs/{id}/cancel", params(("id" = String, Path)), responses(
    (status = 200, description = "The run, once it has ended", body = RunRecord),
    (status = 409, description = "It is not running", body = ErrorBody),
    (status = "default", description = "A refusal", body = ErrorBody),
))]
pub async fn cancel(
    State(app): State<Arc<App>>,
    Extension(caller): Extension<Caller>,
    Segment(id): Segment,
    _: Query<NoKeys>,
) -> Result<Json<Arc<RunRecord>>, ApiError> {
    let run = find(&app, &caller, &id, |chore| Right::Pause(Some(chore.as_str()))).await?;
    match run.status {
        RunStatus::Running => {}
        RunStatus::Pending => return Err(ApiError::conflict(format!("{id} is a plan that waits: reject it instead"))),
        ended => return Err(ApiError::conflict(format!("the run {id} is over already: it {}", ended.as_str()))),
    }
    let history = app.daemon.dispatcher.history();
    let mut updates = history.subscribe();
    history.cut_short(|run| {
        (run.id == id).then(|| Fault::new(ErrorKind::Cancelled, format!("{} cancelled the run", caller.name())))
    });
    let ended = async {
        while history.get(&id).is_some_and(|run| run.status == RunStatus::Running) {
            let _ = updates.recv().await;
        }
    };
    let _ = tokio::time::timeout(CANCEL_PATIENCE, ended).await;
    Ok(Json(history.get(&id).unwrap_or(run)))
}
