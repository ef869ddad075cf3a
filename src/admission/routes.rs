//! Reviews over HTTP.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::{Body, HttpBody, to_bytes};
use axum::extract::State;
use axum::middleware::map_response_with_state;
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use http::{HeaderValue, StatusCode, Uri, header};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::review::{Reviewer, Unanswered};
use crate::json::reply::Json;

/// A review holds the object and its old version. Each can be 3 MiB, and the API server writes `<` as six bytes.
const MAX_BODY: usize = 40 << 20;
/// Reviews above this size take turns, so that together they hold at most `LARGE_BODIES` bytes.
const SMALL_BODY: usize = 128 << 10;
const LARGE_BODIES: usize = 2 * MAX_BODY;
/// No API server waits longer for a webhook.
const BODY_TIMEOUT: Duration = Duration::from_secs(30);

struct Site {
    reviewer: Reviewer,
    large_bodies: Semaphore,
}

pub fn router(reviewer: Reviewer, stopping: CancellationToken) -> Router {
    let site = Site { reviewer, large_bodies: Semaphore::new(LARGE_BODIES) };
    // `--webhook-url` may have a path, which a proxy may or may not strip.
    Router::new().fallback(post(admit)).layer(map_response_with_state(stopping, part)).with_state(Arc::new(site))
}

async fn part(State(stopping): State<CancellationToken>, mut response: Response) -> Response {
    if stopping.is_cancelled() {
        response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
    }
    response
}

async fn admit(State(site): State<Arc<Site>>, uri: Uri, body: Body) -> Response {
    let [subject, chore, kind @ ("admit" | "convert"), _] = uri.path().rsplitn(4, '/').collect::<Vec<_>>()[..] else {
        return (StatusCode::NOT_FOUND, "this port serves only /admit/CHORE/TRIGGER and /convert/CHORE/RESOURCE")
            .into_response();
    };
    let size = body.size_hint().exact().map_or(MAX_BODY, |size| size.try_into().unwrap_or(usize::MAX));
    if size > MAX_BODY {
        return (StatusCode::PAYLOAD_TOO_LARGE, "a review can be at most 40 MiB").into_response();
    }
    let read = async {
        let room = site.large_bodies.acquire_many(if size > SMALL_BODY { size as u32 } else { 0 }).await;
        to_bytes(body, MAX_BODY).await.map(|body| (room, body))
    };
    let Ok(Ok((_room, body))) = tokio::time::timeout(BODY_TIMEOUT, read).await else {
        return (StatusCode::BAD_REQUEST, "the review was too slow, too large or cut short").into_response();
    };
    let answer = match kind {
        "admit" => site.reviewer.answer(chore, subject, &body).await,
        _ => site.reviewer.convert(chore, subject, &body).await,
    };
    match answer {
        Ok(review) => Json(review).into_response(),
        Err(error @ (Unanswered::NoReview | Unanswered::NoConversion)) => {
            (StatusCode::BAD_REQUEST, error.to_string()).into_response()
        }
        // The API server shows the text of a 500, and applies the failure policy that is registered.
        Err(error @ Unanswered::NotLoaded(_)) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response(),
    }
}
