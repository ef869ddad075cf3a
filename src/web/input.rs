//! Reads paths, queries and bodies, and refuses bad ones in the API's own error form.

use std::time::Duration;

use axum::body::Body;
use axum::extract::FromRequestParts;
use bytes::{Bytes, BytesMut};
use http::request::Parts;
use http::{HeaderMap, StatusCode, header};
use http_body_util::BodyExt;
use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer};

use super::error::ApiError;

const MAX_BODY_BYTES: usize = 1 << 20;
/// Most clients read no answer until they have sent everything, so this much more is read and thrown away.
const MAX_DISCARDED_BYTES: usize = 32 << 20;
const BODY_TIMEOUT: Duration = Duration::from_secs(10);

/// The one variable part of a path.
pub struct Segment(pub String);

impl<S: Send + Sync> FromRequestParts<S> for Segment {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, ApiError> {
        let path = axum::extract::Path::from_request_parts(parts, state).await;
        path.map(|path| Self(path.0)).map_err(|rejection| ApiError::invalid(rejection.body_text()))
    }
}

pub struct Query<T>(pub T);

impl<S: Sync, T: DeserializeOwned> FromRequestParts<S> for Query<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, ApiError> {
        axum::extract::Query::try_from_uri(&parts.uri).map(|query| Self(query.0)).map_err(|rejection| {
            let text = rejection.body_text();
            ApiError::invalid(format!("bad query: {}", text.split_once(": ").map_or(&*text, |(_, cause)| cause)))
        })
    }
}

/// For a route that changes something and takes no query, so that a `dryRun` is refused rather than overlooked.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NoKeys {}

/// A switch in a query. A doubtful `dryRun` must never turn into a real run, so an empty one is refused.
pub fn switch<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<bool>, D::Error> {
    match String::deserialize(deserializer)?.to_lowercase().as_str() {
        "true" | "1" => Ok(Some(true)),
        "false" | "0" => Ok(Some(false)),
        _ => Err(D::Error::custom("write true or false")),
    }
}

/// A filter in a query, which is off when it is empty.
pub fn filter<'de, D: Deserializer<'de>, T: DeserializeOwned>(deserializer: D) -> Result<Option<T>, D::Error> {
    let text = Some(String::deserialize(deserializer)?).filter(|text| !text.is_empty());
    text.map(|text| T::deserialize(serde::de::value::StringDeserializer::new(text))).transpose()
}

/// The whole body, within the limits on its size and time.
pub async fn read_body(headers: &HeaderMap, mut body: Body) -> Result<Bytes, ApiError> {
    let too_large = || ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, "the request body is over the limit of 1 MiB");
    let declared: usize =
        headers.get(header::CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse().ok()).unwrap_or(0);
    if declared > MAX_DISCARDED_BYTES || (declared > MAX_BODY_BYTES && headers.contains_key(header::EXPECT)) {
        return Err(too_large());
    }
    let (mut kept, mut seen) = (BytesMut::new(), 0);
    let reading = async {
        while seen <= MAX_DISCARDED_BYTES
            && let Some(frame) = body.frame().await
        {
            let data = frame?.into_data().unwrap_or_default();
            seen += data.len();
            if seen <= MAX_BODY_BYTES {
                kept.extend_from_slice(&data);
            }
        }
        Ok::<_, axum::Error>(())
    };
    let patience = if declared > MAX_BODY_BYTES { Duration::from_secs(1) } else { BODY_TIMEOUT };
    match tokio::time::timeout(patience, reading).await {
        _ if seen.max(declared) > MAX_BODY_BYTES => Err(too_large()),
        Ok(Ok(())) => Ok(kept.freeze()),
        Ok(Err(error)) => Err(ApiError::invalid(format!("can't read the request body: {error}"))),
        Err(_) => Err(ApiError::new(
            StatusCode::REQUEST_TIMEOUT,
            format!("the request body didn't arrive within {} s", BODY_TIMEOUT.as_secs()),
        )),
    }
}

/// A body as text, without the byte order mark that some editors save.
pub fn text(body: &[u8]) -> Result<&str, ApiError> {
    let text = str::from_utf8(body).map_err(|error| ApiError::invalid(format!("the body is not UTF-8: {error}")))?;
    Ok(text.trim_start_matches('\u{feff}'))
}
