//! Live updates, one JSON object a line.

use std::sync::Arc;
use std::time::Duration;

use axum::Extension;
use axum::body::Body;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use futures::StreamExt;
use http::{HeaderName, header};
use serde::Deserialize;
use tokio::sync::broadcast::error::RecvError;
use tokio::sync::broadcast::{self};
use tokio::time::{Interval, MissedTickBehavior};
use utoipa::IntoParams;

use crate::library::Library;
use crate::run::{RunRecord, RunStatus};
use crate::web::App;
use crate::web::auth::{Caller, Proof, Scope};
use crate::web::error::ApiError;
use crate::web::input::{self, Query};
use crate::web::wire::{ErrorBody, STREAM_TYPE, Update};

const PING_INTERVAL: Duration = Duration::from_secs(5);
/// Asks nginx, the usual ingress, to pass each line on at once.
const PROXY_BUFFERING: HeaderName = HeaderName::from_static("x-accel-buffering");

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct StreamQuery {
    #[serde(default, deserialize_with = "input::filter")]
    chore: Option<String>,
    #[serde(default, deserialize_with = "input::filter")]
    status: Option<RunStatus>,
    /// Send runs without their logs, changes and result.
    #[serde(default, deserialize_with = "input::switch")]
    summary: Option<bool>,
}

/// Runs and reloads as they happen.
///
/// The stream ends when the leader changes or what the caller may view does. Connect again then.
#[utoipa::path(get, path = "/v1/stream", params(StreamQuery), responses(
    (status = 200, description = "One update a line", body = Update, content_type = "application/x-ndjson"),
    (status = "default", description = "A refusal", body = ErrorBody),
))]
pub async fn updates(
    State(app): State<Arc<App>>,
    Extension(caller): Extension<Caller>,
    Query(query): Query<StreamQuery>,
    Extension(proof): Extension<Proof>,
) -> Result<Response, ApiError> {
    let scope = app.auth.scope(&caller).await?;
    let mut library = app.daemon.library.clone();
    library.mark_unchanged();
    let mut pings = tokio::time::interval(PING_INTERVAL);
    pings.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let stopped = app.stop.clone().cancelled_owned();
    let feed = Feed { runs: app.daemon.dispatcher.history().subscribe(), app, proof, scope, query, library, pings };
    let lines = futures::stream::unfold(feed, async |mut feed| {
        let line = serde_json::to_string(&feed.next().await?).map(|line| line + "\n");
        Some((line, feed))
    });
    let headers = [(header::CONTENT_TYPE, STREAM_TYPE), (PROXY_BUFFERING, "no")];
    Ok((headers, Body::from_stream(lines.take_until(stopped))).into_response())
}

struct Feed {
    app: Arc<App>,
    proof: Proof,
    scope: Scope,
    query: StreamQuery,
    runs: broadcast::Receiver<Arc<RunRecord>>,
    library: Library,
    pings: Interval,
}

impl Feed {
    async fn next(&mut self) -> Option<Update> {
        loop {
            tokio::select! {
                biased;
                _ = self.pings.tick() => return self.may_go_on().await.then_some(Update::Ping),
                changed = self.library.changed() => return changed.ok().map(|()| Update::Reload),
                run = self.runs.recv() => match run {
                    Ok(run) if !self.wants(&run) => {}
                    Ok(run) if self.query.summary == Some(true) => {
                        return Some(Update::Summary { run: Box::new(run.as_ref().into()) });
                    }
                    Ok(run) => return Some(Update::Run { run }),
                    Err(RecvError::Lagged(count)) => return Some(Update::Missed { count }),
                    Err(RecvError::Closed) => return None,
                },
            }
        }
    }

    fn wants(&self, run: &RunRecord) -> bool {
        self.scope.has(run.chore.as_str())
            && self.query.chore.as_ref().is_none_or(|chore| chore == run.chore.as_str())
            && self.query.status.is_none_or(|status| status == run.status)
    }

    async fn may_go_on(&self) -> bool {
        let auth = &self.app.auth;
        let Ok(caller) = auth.authenticate(&self.proof).await else { return false };
        self.app.daemon.leadership.is_leader() && auth.scope(&caller).await.is_ok_and(|scope| scope == self.scope)
    }
}
