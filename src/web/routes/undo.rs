//! What `kubechore undo` would find in the journal. The undo itself takes a person's own rights, so no route makes one.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::Extension;
use axum::extract::State;
use axum::response::Response;
use serde::Deserialize;
use utoipa::IntoParams;

use super::runs::no_such_run;
use crate::chore::ChoreName;
use crate::effect::Kept;
use crate::journal::{Line, Reader, Search, parse_since};
use crate::web::App;
use crate::web::auth::Caller;
use crate::web::error::ApiError;
use crate::web::input::Query;
use crate::web::wire::{ErrorBody, UndoPreview, Undoable};

/// Give `run`, or else `chore` and `since`.
#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct UndoQuery {
    run: Option<String>,
    chore: Option<String>,
    /// How far back, such as 10m, or a time.
    since: Option<String>,
}

/// What the journal can take back of a run or a span of time, what it can't, and the command for it.
#[utoipa::path(get, path = "/v1/undo", params(UndoQuery), responses(
    (status = 200, description = "What an undo would find", body = UndoPreview),
    (status = "default", description = "A refusal", body = ErrorBody),
))]
pub async fn preview(
    State(app): State<Arc<App>>,
    Extension(caller): Extension<Caller>,
    Query(query): Query<UndoQuery>,
) -> Result<Response, ApiError> {
    let (scope, dispatcher) = (app.auth.scope(&caller).await?, &app.daemon.dispatcher);
    // Each word of the command is an ID, a name or a time that has been checked, so none needs quotes.
    let (search, arguments) = match query {
        UndoQuery { run: Some(id), chore: None, since: None } => {
            let run = dispatcher.find_run(&id).await?.filter(|run| scope.has(run.chore.as_str()));
            let run = run
                .filter(|run| run.id.bytes().all(|byte| byte.is_ascii_hexdigit()))
                .ok_or_else(|| no_such_run(&id))?;
            (Search { chore: Some(run.chore.to_string()), run: Some(run.id.clone()), since: None }, id)
        }
        UndoQuery { run: None, chore: Some(name), since: Some(since) } => {
            let chore = name.parse::<ChoreName>().ok().filter(|chore| scope.has(chore.as_str()));
            let chore = chore.ok_or_else(|| ApiError::no_such_chore(&name, []))?;
            // A duration in the command would mean another span by the time that it is run.
            let since = format!("{:.0}", parse_since(&since).map_err(ApiError::invalid)?);
            (
                Search { chore: Some(name), run: None, since: since.parse().ok() },
                format!("--chore {chore} --since {since}"),
            )
        }
        _ => return Err(ApiError::invalid("give `run`, or else `chore` and `since`")),
    };
    let _place = app.capacity.undo_previews.enter()?;
    let reach = dispatcher.journal().reach(&search, Reader::Daemon).await?;
    let command = format!("kubechore undo -n {} {arguments}", app.daemon.namespace);
    app.capacity
        .render_json(move || UndoPreview { command, undoable: undoable(&reach.lines), beyond_undo: reach.beyond })
        .await
}

/// Each object once. A delete outweighs the writes before it.
fn undoable(lines: &[Line]) -> Vec<Undoable> {
    let mut objects = BTreeMap::new();
    for Line { entry, .. } in lines {
        let object = entry.target.with_subresource(None).object_ref(&entry.name);
        let known = objects.entry(object.to_string()).or_insert(Undoable { object, deleted: false });
        known.deleted |= matches!(entry.kept, Kept::Object(_));
    }
    objects.into_values().collect()
}
