//! Plans a chore on objects, since a run on request has none.

use std::sync::Arc;
use std::time::Duration;

use axum::Extension;
use axum::extract::State;
use axum::response::Response;
use bytes::Bytes;
use serde::Deserialize;
use serde_json::{Value, json};
use utoipa::IntoParams;

use super::execute::{answer, entry, loaded, outcome, require_version, submit};
use crate::admission::Request;
use crate::chore::{ChoreSpec, TriggerKind};
use crate::config::yaml;
use crate::dispatch::Job;
use crate::library::Chore;
use crate::run::event::Event;
use crate::trigger::by_hand::{self, Undeliverable};
use crate::web::App;
use crate::web::auth::{Caller, Right};
use crate::web::error::ApiError;
use crate::web::input::{self, Query, Segment};
use crate::web::wire::{ErrorBody, SurveyAnswer, SurveyFailure, SurveyOutcome};

/// The rehearsal of a mend waits for it.
const LONGEST_SURVEY: Duration = Duration::from_secs(300);

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct PlanQuery {
    /// An object that the chore watches: RESOURCE/NAME or RESOURCE/NAMESPACE/NAME.
    object: Option<String>,
    /// A `validate`, `mutate` or `convert` trigger, which gets the object in the body.
    trigger: Option<String>,
    /// For a `convert` trigger.
    to_version: Option<String>,
    /// Plan the edit that its rehearsal holds, in place of the version that runs.
    #[serde(default, deserialize_with = "input::switch")]
    edit: Option<bool>,
    /// Refuse with 409 unless this is the version that would be planned.
    version: Option<String>,
}

/// Makes a dry run for one object. With neither `object` nor `trigger`, it makes one for each watched object and for each
/// cron and startup trigger, and answers with one plan for all, which is not in the history.
#[utoipa::path(
    post, path = "/v1/chores/{name}/plan", params(("name" = String, Path), PlanQuery),
    request_body(content = Option<String>, description = "With `trigger`: an object, as YAML or JSON"),
    responses(
        (status = 200, description = "The plan. Only that for all objects has `survey`", body = SurveyAnswer),
        (status = 422, description = "The dry run for one object failed", body = crate::run::RunRecord),
        (status = "default", description = "A refusal", body = ErrorBody),
    ),
)]
pub async fn plan(
    State(app): State<Arc<App>>,
    Extension(caller): Extension<Caller>,
    Segment(name): Segment,
    Query(query): Query<PlanQuery>,
    body: Bytes,
) -> Result<Response, ApiError> {
    app.auth.require(&caller, Right::Run(&name)).await?;
    let chore = match (entry(&app, &name)?, query.edit) {
        (entry, Some(true)) => entry.edit.ok_or_else(|| ApiError::no_held_edit(&name))?.chore.clone(),
        (entry, _) => loaded(&name, entry)?,
    };
    require_version(&chore, query.version.as_deref())?;
    let event = match (query.object, query.trigger) {
        (None, None) => return survey(&app, &chore).await,
        (Some(object), None) => watch_event(&app, &chore.spec, &object).await?,
        (None, Some(trigger)) => {
            let object = app.capacity.compile(move || parse_object(&body)).await??;
            webhook_event(&chore.spec, &trigger, object, query.to_version, &caller)?
        }
        (Some(_), Some(_)) => return Err(ApiError::invalid("give `object` or `trigger`, not both")),
    };
    answer(outcome(submit(&app, Job { dry_run: true, ..Job::new(chore, event) })?).await?)
}

async fn survey(app: &App, chore: &Arc<Chore>) -> Result<Response, ApiError> {
    if app.daemon.surveyor.is_busy(&chore.spec.name) {
        return Err(ApiError::busy("a plan of all objects, or a rehearsal, is under way already; try again shortly"));
    }
    let _place = app.capacity.surveys.enter()?;
    let found = tokio::time::timeout(LONGEST_SURVEY, app.daemon.surveyor.survey(chore, None)).await;
    let found =
        found.map_err(|_| ApiError::unavailable("it takes over 5 minutes: use `kubechore run --all --dry-run`"))??;
    let (objection, failure_count) = (found.objection(&chore.spec), found.failure_count);
    let failures = found.failures.into_iter().map(|(subject, error)| SurveyFailure { subject, error });
    let survey = SurveyOutcome { runs: found.runs, failure_count, failures: failures.collect(), objection };
    app.capacity.render_json(|| SurveyAnswer { plan: found.record, survey }).await
}

async fn watch_event(app: &App, spec: &ChoreSpec, object: &str) -> Result<Event, ApiError> {
    let object = object.parse().map_err(ApiError::invalid)?;
    match by_hand::prepare(spec, &object, &app.daemon.clusters, &app.daemon.surveyor.own, true).await {
        Ok(delivery) => Ok(delivery.run.event),
        Err(Undeliverable::Misnamed(why)) => Err(ApiError::invalid(why)),
        Err(Undeliverable::Absent(why)) => Err(ApiError::not_found(why)),
        Err(Undeliverable::Cluster(fault)) => Err(fault.into()),
    }
}

fn parse_object(body: &[u8]) -> Result<Value, ApiError> {
    let object = yaml::parse_manifest(input::text(body)?);
    let object =
        object.map_err(|problem| ApiError::invalid(format!("the object can't be read: {}", problem.message)))?;
    Some(object)
        .filter(Value::is_object)
        .ok_or_else(|| ApiError::invalid("the body must be an object, as YAML or JSON"))
}

/// A review is of the trigger's first operation, by the caller, and whatever its selectors say.
fn webhook_event(
    spec: &ChoreSpec,
    trigger: &str,
    object: Value,
    to_version: Option<String>,
    caller: &Caller,
) -> Result<Event, ApiError> {
    let admission = match spec.triggers.iter().find(|known| known.name == trigger).map(|known| &known.kind) {
        Some(TriggerKind::Admission(admission)) => admission,
        Some(TriggerKind::Convert(resource)) => {
            let to = to_version.ok_or_else(|| ApiError::invalid("a conversion needs `toVersion`, such as v2"))?;
            return Ok(Event { trigger: trigger.into(), ..Event::converting(resource, &object, &to) });
        }
        _ => {
            let message = format!("`{}` has no `validate`, `mutate` or `convert` trigger `{trigger}`", spec.name);
            return Err(ApiError::invalid(message));
        }
    };
    let operation = admission.operations.first().cloned().unwrap_or_default();
    let (metadata, json) =
        (|key: &str| object["metadata"][key].as_str().map(str::to_owned), Bytes::from(object.to_string()));
    let request = Request {
        uid: String::new(),
        resource: admission.resource.clone(),
        namespace: metadata("namespace"),
        name: metadata("name").unwrap_or_default(),
        user: json!({"username": caller.name()}),
        object: (operation != "DELETE").then(|| json.clone()),
        old: matches!(operation.as_str(), "UPDATE" | "DELETE").then_some(json),
        operation,
        dry_run: true,
    };
    Ok(request.event(trigger, admission))
}
