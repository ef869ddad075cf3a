//! A person's word on a plan that waits.

use std::sync::Arc;

use axum::Extension;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use http::StatusCode;

use super::execute::{answer, outcome, submit};
use super::runs::find;
use crate::brakes::WaitingPlan;
use crate::dispatch::Job;
use crate::json::reply::Json;
use crate::run::{RunRecord, RunStatus};
use crate::web::App;
use crate::web::auth::{Caller, Right};
use crate::web::error::ApiError;
use crate::web::input::{NoKeys, Query, Segment};
use crate::web::wire::ErrorBody;

/// Carries out a plan, unless the script would now do something new.
#[utoipa::path(post, path = "/v1/runs/{id}/approve", params(("id" = String, Path)), responses(
    (status = 200, description = "The real run succeeded", body = RunRecord),
    (status = 409, description = "Nothing was changed, and this new plan waits; or, as a refusal, the plan is void", body = RunRecord),
    (status = 422, description = "The real run failed", body = RunRecord),
    (status = "default", description = "A refusal", body = ErrorBody),
))]
pub async fn approve(
    State(app): State<Arc<App>>,
    Extension(caller): Extension<Caller>,
    Segment(id): Segment,
    _: Query<NoKeys>,
) -> Result<Response, ApiError> {
    let (dispatcher, waiting) = (&app.daemon.dispatcher, waiting(&app, &caller, &id).await?);
    let plan = &waiting.record;
    let (Some(chore), None) = (dispatcher.loaded(&plan.chore), dispatcher.void_reason(plan)) else {
        let reason = dispatcher.void_reason(plan).unwrap_or_default();
        return Err(ApiError::conflict(format!("the plan {id} can't be approved: {reason}")));
    };
    if chore.spec.approval.is_some_and(|approval| approval.other_person)
        && plan.caller.as_deref() == Some(caller.name())
    {
        let message = format!("{} asked for this run, and `{}` has `otherPerson: true`", caller.name(), plan.chore);
        return Err(ApiError::new(StatusCode::FORBIDDEN, message + ": someone else has to approve it"));
    }
    let record = outcome(submit(&app, Job::approved(chore, Arc::new(waiting), caller.name()))?).await?;
    match record.status {
        RunStatus::Pending => Ok((StatusCode::CONFLICT, Json(record)).into_response()),
        RunStatus::Skipped => Err(ApiError::conflict(record.reason.clone().unwrap_or_default())),
        _ => answer(record),
    }
}

/// Drops a plan.
#[utoipa::path(post, path = "/v1/runs/{id}/reject", params(("id" = String, Path)), responses(
    (status = 200, description = "The plan, now skipped", body = RunRecord),
    (status = "default", description = "A refusal", body = ErrorBody),
))]
pub async fn reject(
    State(app): State<Arc<App>>,
    Extension(caller): Extension<Caller>,
    Segment(id): Segment,
    _: Query<NoKeys>,
) -> Result<Json<Arc<RunRecord>>, ApiError> {
    let waiting = waiting(&app, &caller, &id).await?;
    let closed = app.daemon.dispatcher.close_plan(&waiting.record, format!("{} rejected it", caller.name())).await?;
    closed.map(Json).ok_or_else(|| ApiError::conflict(format!("the plan {id} was approved or rejected meanwhile")))
}

async fn waiting(app: &App, caller: &Caller, id: &str) -> Result<WaitingPlan, ApiError> {
    let run = find(app, caller, id, |chore| Right::Approve(chore.as_str())).await?;
    app.daemon.dispatcher.brakes().plans.get(id).await?.ok_or_else(|| {
        // Someone may have deleted the ConfigMap that held it.
        app.daemon.dispatcher.history().forget_pending(|pending| pending == id);
        let why = run.reason.as_deref().filter(|_| run.status == RunStatus::Skipped);
        ApiError::conflict(format!(
            "{id} doesn't wait for approval{}",
            why.map(|why| format!(": {why}")).unwrap_or_default()
        ))
    })
}
