//! Bounds the API's work, so that a flood can't delay a chore.

use std::sync::Arc;

use axum::body::{Body, HttpBody};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use http::header;
use http_body_util::BodyExt;
use serde::Serialize;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::error::ApiError;
use crate::json::reply::Json;

/// Each kind of request has a pool of its own: runs that wait their turn don't lock out the console,
/// and callers who haven't signed in don't lock out those who have. Together they stay under the
/// listener's cap on connections, which leaves room for probes.
pub struct Capacity {
    pub reads: Pool,
    pub runs: Pool,
    /// So that requests to run can't keep a person from stopping them.
    pub brakes: Pool,
    pub hooks: Pool,
    pub streams: Pool,
    pub scrapes: Pool,
    pub surveys: Pool,
    pub undo_previews: Pool,
    renderer: Arc<Semaphore>,
    compiler: Arc<Semaphore>,
}

impl Default for Capacity {
    fn default() -> Self {
        Self {
            reads: Pool::new(128, "reads"),
            runs: Pool::new(128, "requests to run"),
            brakes: Pool::new(16, "requests to pause, resume or cancel"),
            hooks: Pool::new(64, "calls of hooks"),
            streams: Pool::new(64, "streams"),
            scrapes: Pool::new(16, "requests for metrics"),
            surveys: Pool::new(4, "plans of all objects"),
            undo_previews: Pool::new(4, "looks at the journal"),
            renderer: Arc::new(Semaphore::new(1)),
            compiler: Arc::new(Semaphore::new(1)),
        }
    }
}

impl Capacity {
    /// Builds an answer off the thread that fires the triggers, one at a time.
    pub async fn render<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> Result<T, ApiError> {
        in_turn(&self.renderer, work).await
    }

    /// A large script takes seconds, so it has a line of its own, and holds up no scrape.
    pub async fn compile<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> Result<T, ApiError> {
        in_turn(&self.compiler, work).await
    }

    pub async fn render_json<T: Serialize>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<Response, ApiError> {
        self.render(|| Json(work()).into_response()).await
    }
}

async fn in_turn<T: Send + 'static>(
    line: &Arc<Semaphore>,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, ApiError> {
    let turn = Arc::clone(line).acquire_owned().await.map_err(ApiError::internal)?;
    // The turn goes with the work, which goes on even if the client hangs up.
    tokio::task::spawn_blocking(move || (work(), turn).0).await.map_err(ApiError::internal)
}

pub struct Pool {
    places: Arc<Semaphore>,
    size: usize,
    what: &'static str,
}

impl Pool {
    pub fn new(size: usize, what: &'static str) -> Self {
        Self { places: Arc::new(Semaphore::new(size)), size, what }
    }

    /// A place until the permit is dropped, or 429.
    pub fn enter(&self) -> Result<OwnedSemaphorePermit, ApiError> {
        Arc::clone(&self.places).try_acquire_owned().map_err(|_| {
            ApiError::busy(format!("{} {} are already in progress; try again shortly", self.size, self.what))
        })
    }
}

/// Keeps a request's place until its last byte has left, so the pools also bound what slow readers hold in memory.
pub fn hold_until_sent(mut response: Response, place: OwnedSemaphorePermit) -> Response {
    if let Some(length) = response.body().size_hint().exact() {
        response.headers_mut().insert(header::CONTENT_LENGTH, length.into());
    }
    let place = Arc::new(place);
    let hold = move |data| Bytes::from_owner(Unsent { data, _place: Arc::clone(&place) });
    response.map(|body| Body::new(body.map_frame(move |frame| frame.map_data(&hold))))
}

struct Unsent {
    data: Bytes,
    _place: Arc<OwnedSemaphorePermit>,
}

impl AsRef<[u8]> for Unsent {
    fn as_ref(&self) -> &[u8] {
        &self.data
    }
}
