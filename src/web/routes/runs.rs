//! The history, and the recordings of failed runs.

use std::sync::Arc;

use axum::Extension;
use axum::body::Body;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use futures::{StreamExt, stream};
use http::header;
use serde::Deserialize;
use utoipa::IntoParams;

use super::execute::adhoc_spec;
use crate::chore::ChoreName;
use crate::config::test_file;
use crate::dispatch::{Horizon, RunFilter, merge_runs};
use crate::run::{RunRecord, RunStatus};
use crate::web::App;
use crate::web::auth::{Caller, Right};
use crate::web::error::ApiError;
use crate::web::input::{self, Query, Segment};
use crate::web::wire::{ErrorBody, RunList, RunSummary};

const DEFAULT_LIMIT: usize = 500;
const PIECE_BYTES: usize = 64 << 10;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct RunsQuery {
    #[serde(default, deserialize_with = "input::filter")]
    chore: Option<String>,
    #[serde(default, deserialize_with = "input::filter")]
    status: Option<RunStatus>,
    /// Only the runs that changed this object or were about it: RESOURCE/NAME or RESOURCE/NAMESPACE/NAME.
    #[serde(default, deserialize_with = "input::filter")]
    object: Option<String>,
    /// The same for a name alone, or after its namespace, its resource or both. The resource may be singular.
    #[serde(default, deserialize_with = "input::filter")]
    search: Option<String>,
    /// `false`: leave out the runs that ended well and changed nothing but state.
    #[serde(default, deserialize_with = "input::switch")]
    idle: Option<bool>,
    /// `false`: leave out dry runs, but for plans that wait for approval.
    #[serde(default, deserialize_with = "input::switch")]
    plans: Option<bool>,
    /// The most runs to return: 500 by default.
    limit: Option<usize>,
    /// Return each run as a `RunSummary`: without logs, changes and result.
    #[serde(default, deserialize_with = "input::switch")]
    summary: Option<bool>,
}

/// Runs, newest first.
#[utoipa::path(get, path = "/v1/runs", operation_id = "list_runs", params(RunsQuery), responses(
    (status = 200, description = "The runs", body = RunList<RunRecord>),
    (status = "default", description = "A refusal", body = ErrorBody),
))]
pub async fn list(
    State(app): State<Arc<App>>,
    Extension(caller): Extension<Caller>,
    Query(query): Query<RunsQuery>,
) -> Result<Response, ApiError> {
    let tenants = app.auth.scope(&caller).await?.tenants().cloned();
    let object = query
        .object
        .map(|object| object.parse())
        .transpose()
        .map_err(|problem| ApiError::invalid(format!("bad query: object: {problem}")))?;
    let search = query.search.map(|text| text.parse()).transpose().map_err(ApiError::invalid)?;
    let filter = RunFilter {
        chore: query.chore,
        status: query.status,
        object,
        search,
        hides_idle: query.idle == Some(false),
        hides_plans: query.plans == Some(false),
        limit: query.limit.unwrap_or(DEFAULT_LIMIT),
        tenants,
    };
    let (dispatcher, wanted) = (app.daemon.dispatcher.clone(), filter.clone());
    let recent = app.capacity.render(move || dispatcher.recent_runs(&wanted)).await?;
    let (stored, horizon) = app.daemon.dispatcher.stored_runs(&filter, recent.len()).await?;
    let runs = merge_runs(recent, stored, filter.limit);
    if query.summary == Some(true) {
        let summary = move |run: &Arc<RunRecord>| RunSummary::naming(run, |object| filter.names(object));
        app.capacity.render_json(move || RunList { items: runs.iter().map(summary).collect(), horizon }).await
    } else {
        Ok(([(header::CONTENT_TYPE, "application/json")], in_pieces(app, runs, &horizon)).into_response())
    }
}

/// A `RunList`, written as fast as the client reads it: whole records can add up to many megabytes.
fn in_pieces(app: Arc<App>, runs: Vec<Arc<RunRecord>>, horizon: &Horizon) -> Body {
    let pieces = stream::try_unfold((app, runs.into_iter().enumerate()), async |(app, mut runs)| {
        if runs.len() == 0 {
            return Ok(None);
        }
        let write = move || {
            let mut piece = Vec::new();
            while piece.len() < PIECE_BYTES
                && let Some((index, run)) = runs.next()
            {
                piece.extend((index > 0).then_some(b','));
                serde_json::to_writer(&mut piece, &run)?;
            }
            serde_json::Result::Ok((piece, runs))
        };
        let (piece, runs) = app.capacity.render(write).await??;
        anyhow::Ok(Some((piece, (app, runs))))
    });
    let text = |text: &str| stream::iter([Ok(text.as_bytes().to_vec())]);
    Body::from_stream(
        text(r#"{"items":["#).chain(pieces).chain(text(&format!(r#"],"horizon":{}}}"#, serde_json::json!(horizon)))),
    )
}

/// One run.
#[utoipa::path(get, path = "/v1/runs/{id}", operation_id = "get_run", params(("id" = String, Path)), responses(
    (status = 200, description = "The run", body = RunRecord),
    (status = "default", description = "A refusal", body = ErrorBody),
))]
pub async fn one(
    State(app): State<Arc<App>>,
    Extension(caller): Extension<Caller>,
    Segment(id): Segment,
) -> Result<Response, ApiError> {
    let scope = app.auth.scope(&caller).await?;
    let run = app.daemon.dispatcher.find_run(&id).await?.filter(|run| scope.has(run.chore.as_str()));
    let run = run.ok_or_else(|| no_such_run(&id))?;
    app.daemon.dispatcher.history().note_opened(&run);
    app.capacity.render_json(|| run).await
}

/// What a failed run saw, as a file for `kubechore test`.
///
/// It holds whole objects that the chore read, so it takes the right to run that chore.
#[utoipa::path(get, path = "/v1/runs/{id}/recording", params(("id" = String, Path)), responses(
    (status = 200, description = "A test file", body = String, content_type = "application/yaml"),
    (status = "default", description = "A refusal", body = ErrorBody),
))]
pub async fn recording(
    State(app): State<Arc<App>>,
    Extension(caller): Extension<Caller>,
    Segment(id): Segment,
) -> Result<Response, ApiError> {
    let run = find(&app, &caller, &id, |chore| if chore.is_adhoc() { Right::Eval } else { Right::Run(chore.as_str()) })
        .await?;
    let recording = app.daemon.dispatcher.history().recording(&id).ok_or_else(|| {
        ApiError::not_found(format!("run {id} has no recording: only the first run with each error and the latest failures keep one, until a restart"))
    })?;
    let headers = [
        (header::CONTENT_TYPE, "application/yaml".to_owned()),
        (header::CONTENT_DISPOSITION, format!("attachment; filename=\"{}-{}.test.yaml\"", run.chore, run.id)),
    ];
    let adhoc = adhoc_spec(&app);
    let file = app.capacity.render(move || test_file::from_recording(&recording, &run, adhoc.as_ref())).await?;
    Ok((headers, file).into_response())
}

/// The run, if the caller has the `right` on its chore.
pub(super) async fn find(
    app: &App,
    caller: &Caller,
    id: &str,
    right: fn(&ChoreName) -> Right<'_>,
) -> Result<Arc<RunRecord>, ApiError> {
    let run = app.daemon.dispatcher.find_run(id).await?.ok_or_else(|| no_such_run(id))?;
    let Err(refusal) = app.auth.require(caller, right(&run.chore)).await else { return Ok(run) };
    // The refusal names the chore.
    let may_know = app.daemon.settings.tenants.is_none() || app.auth.may_view(caller, run.chore.as_str()).await?;
    Err(if may_know { refusal } else { no_such_run(id) })
}

pub(super) fn no_such_run(id: &str) -> ApiError {
    ApiError::not_found(format!(
        "there is no run `{id}`; the history keeps only the latest runs, and those that changed something"
    ))
}
