//! Starts runs: of a chore, or of an ad-hoc script.

use std::sync::Arc;

use axum::Extension;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use http::{StatusCode, header};
use serde::Deserialize;
use serde_json::Value;
use utoipa::{IntoParams, ToSchema};

use crate::chore::{ChoreName, ChoreSpec, EventType};
use crate::dispatch::{Busy, Job, Ticket};
use crate::json::reply::Json;
use crate::library::{Chore, Entry};
use crate::run::event::Event;
use crate::run::{RunRecord, RunStatus};
use crate::web::App;
use crate::web::auth::{Caller, Right};
use crate::web::error::ApiError;
use crate::web::input::{self, Query, Segment};
use crate::web::repeats::Arrival;
use crate::web::wire::ErrorBody;

/// Unknown keys are refused, because a misspelt `dryRun` would be a real run.
#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct RunQuery {
    /// Only plan. `false` doesn't override the chore's or the daemon's dry run.
    #[serde(default, deserialize_with = "input::switch")]
    dry_run: Option<bool>,
    /// `false`: answer 202 at once.
    #[serde(default, deserialize_with = "input::switch")]
    wait: Option<bool>,
    /// Refuse with 409 unless this is the version that runs.
    version: Option<String>,
    /// Refuse with 409 unless the run would be of this kind.
    #[param(inline)]
    mode: Option<Mode>,
    /// Any text. A caller who sends the same again gets 202 and the run that it started, and no second one.
    key: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
enum Mode {
    Plan,
    Real,
}

/// Runs a chore, after any run of it that is under way.
#[utoipa::path(
    post, path = "/v1/chores/{name}/run", params(("name" = String, Path), RunQuery),
    request_body(content = Option<Value>, description = "The script's `event.body`"),
    responses(
        (status = 200, description = "The run succeeded", body = RunRecord),
        (status = 202, description = "The run was accepted, or its plan waits for approval", body = RunRecord),
        (status = 409, description = "The chore is paused or doesn't load, or `version` or `mode` no longer holds", body = ErrorBody),
        (status = 422, description = "The run failed", body = RunRecord),
        (status = 429, description = "Too many runs wait", body = ErrorBody),
        (status = "default", description = "A refusal", body = ErrorBody),
    ),
)]
pub async fn run(
    State(app): State<Arc<App>>,
    Extension(caller): Extension<Caller>,
    Segment(name): Segment,
    Query(query): Query<RunQuery>,
    body: Bytes,
) -> Result<Response, ApiError> {
    app.auth.require(&caller, Right::Run(&name)).await?;
    let chore = loaded(&name, entry(&app, &name)?)?;
    let body = if body.is_empty() { None } else { app.capacity.render(move || parse_json(&body)).await?? };
    start(&app, &caller, &query, chore, body).await
}

fn parse_json(body: &[u8]) -> Result<Option<Value>, ApiError> {
    let text = Some(input::text(body)?).filter(|text| !text.trim().is_empty());
    let value = text.map(serde_json::from_str).transpose();
    value.map_err(|error| ApiError::invalid(format!("the body must be JSON or empty: {error}")))
}

/// Runs the Rhai source in the body under the config's `adhoc` permissions.
#[utoipa::path(
    post, path = "/v1/eval", params(RunQuery),
    request_body(content = String, content_type = "text/plain", description = "Rhai source"),
    responses(
        (status = 200, description = "The run succeeded", body = RunRecord),
        (status = 202, description = "The run was accepted", body = RunRecord),
        (status = 403, description = "Ad-hoc scripts are off, or not for this caller", body = ErrorBody),
        (status = 422, description = "The run failed; or, as a refusal, it doesn't compile", body = RunRecord),
        (status = "default", description = "A refusal", body = ErrorBody),
    ),
)]
pub async fn eval(
    State(app): State<Arc<App>>,
    Extension(caller): Extension<Caller>,
    Query(query): Query<RunQuery>,
    body: Bytes,
) -> Result<Response, ApiError> {
    app.auth.require(&caller, Right::Eval).await?;
    let spec = adhoc_spec(&app).ok_or_else(|| {
        ApiError::new(StatusCode::FORBIDDEN, "ad-hoc scripts are off: give the daemon's config an `adhoc` section")
    })?;
    let source = input::text(&body)?.to_owned();
    if source.trim().is_empty() {
        return Err(ApiError::invalid("the body is empty: send the Rhai source as plain text"));
    }
    let snapshot = app.daemon.library.borrow().clone();
    let chore = app.capacity.compile(move || Chore::inline(spec, &source, &snapshot.scripts)).await?;
    let chore = chore.map_err(|problems| {
        ApiError::unloadable(StatusCode::UNPROCESSABLE_ENTITY, "the script doesn't compile", problems)
    })?;
    start(&app, &caller, &query, Arc::new(chore), None).await
}

async fn start(
    app: &App,
    caller: &Caller,
    query: &RunQuery,
    chore: Arc<Chore>,
    body: Option<Value>,
) -> Result<Response, ApiError> {
    let (name, dispatcher) = (chore.spec.name.clone(), &app.daemon.dispatcher);
    let mut job = Job::new(chore, Event { body, ..Event::new(EventType::Http) });
    job.dry_run = query.dry_run == Some(true);
    job.is_pinned = query.version.is_some() || query.mode.is_some();
    job.event.caller = Some(caller.name().into());
    let pinned = job.is_pinned.then(|| job.chore.version.clone());
    let begin = || {
        require_version(&job.chore, query.version.as_deref())?;
        require_mode(&name, job.dry_run || dispatcher.is_dry_run(&job.chore.spec), query.mode)?;
        submit(app, job)
    };
    let arrival = match &query.key {
        Some(key) => app.requests.once(&format!("{name} {} {key}", caller.name()), begin)?,
        None => Arrival::First(begin()?),
    };
    let record = match arrival {
        Arrival::Repeat(run) => return Ok(accepted(dispatcher.history().get(&run.id).unwrap_or(run))),
        Arrival::First(ticket) if query.wait == Some(false) => return Ok(accepted(ticket.record)),
        Arrival::First(ticket) => outcome(ticket).await?,
    };
    if let Some(chore) = dispatcher.loaded(&name).filter(|_| record.status == RunStatus::Skipped) {
        require_version(&chore, pinned.as_deref())?;
    }
    answer(record)
}

fn require_mode(chore: &ChoreName, only_plans: bool, shown: Option<Mode>) -> Result<(), ApiError> {
    let why = match (shown, only_plans) {
        (Some(Mode::Plan), false) => "is not in dry run, so this would be a real run",
        (Some(Mode::Real), true) => "is in dry run, so this would only plan",
        _ => return Ok(()),
    };
    Err(ApiError::conflict(format!("nothing ran: `{chore}` {why}")))
}

pub(super) fn entry(app: &App, name: &str) -> Result<Entry, ApiError> {
    let snapshot = app.daemon.library.borrow().clone();
    snapshot.entries.get(name).cloned().ok_or_else(|| ApiError::no_such_chore(name, snapshot.entries.keys()))
}

pub(super) fn loaded(name: &str, Entry { chore, errors, .. }: Entry) -> Result<Arc<Chore>, ApiError> {
    chore.ok_or_else(|| ApiError::unloadable(StatusCode::CONFLICT, &format!("the chore `{name}` doesn't load"), errors))
}

/// `shown` is the version that the caller has agreed to, if they name one.
pub(super) fn require_version(chore: &Chore, shown: Option<&str>) -> Result<(), ApiError> {
    match shown {
        Some(shown) if shown != chore.version => Err(ApiError::conflict(format!(
            "nothing was done: `{}` has been edited, and is now the version {}, not {shown}",
            chore.spec.name, chore.version
        ))),
        _ => Ok(()),
    }
}

pub(super) fn adhoc_spec(app: &App) -> Option<ChoreSpec> {
    let adhoc = app.daemon.settings.adhoc.as_ref()?;
    Some(ChoreSpec {
        permissions: adhoc.permissions.clone(),
        limits: adhoc.limits,
        budgets: Vec::from_iter(app.daemon.settings.max_budget),
        ..ChoreSpec::named(&ChoreName::adhoc())
    })
}

pub(super) fn submit(app: &App, job: Job) -> Result<Ticket, ApiError> {
    app.daemon.dispatcher.submit(job).map_err(|busy| match busy {
        Busy::TooMany => ApiError::busy(busy.to_string()),
        Busy::NotLeading => ApiError::new(StatusCode::MISDIRECTED_REQUEST, busy.to_string()),
        Busy::Paused(reason) => ApiError::conflict(reason),
    })
}

pub(super) async fn outcome(ticket: Ticket) -> Result<Arc<RunRecord>, ApiError> {
    ticket.done.await.map_err(|_| ApiError::unavailable("the daemon stopped before the run ended"))
}

pub(super) fn answer(record: Arc<RunRecord>) -> Result<Response, ApiError> {
    let reason = || record.reason.as_deref().unwrap_or("the daemon is stopping");
    match record.status {
        RunStatus::Succeeded => Ok((StatusCode::OK, Json(record)).into_response()),
        RunStatus::Failed => Ok((StatusCode::UNPROCESSABLE_ENTITY, Json(record)).into_response()),
        RunStatus::Pending => Ok(accepted(record)),
        RunStatus::Skipped if record.paused => Err(ApiError::conflict(reason())),
        RunStatus::Running | RunStatus::Skipped => {
            Err(ApiError::unavailable(format!("the run didn't start: {}", reason())))
        }
    }
}

fn accepted(record: Arc<RunRecord>) -> Response {
    (StatusCode::ACCEPTED, [(header::LOCATION, format!("/v1/runs/{}", record.id))], Json(record)).into_response()
}
