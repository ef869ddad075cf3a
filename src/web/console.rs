//! Serves the console's files from inside the binary.

use axum::response::{IntoResponse, Response};
use http::header;
use include_dir::{Dir, include_dir};

use super::error::ApiError;
use super::input::Segment;

static FILES: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/src/web/console");

pub async fn page() -> Result<Response, ApiError> {
    file(Segment("index.html".into())).await
}

pub async fn file(Segment(path): Segment) -> Result<Response, ApiError> {
    let file = FILES.get_file(&path).ok_or_else(|| ApiError::not_found("the console has no such file"))?;
    let kind = match path.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("js") => "text/javascript; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "application/octet-stream",
    };
    Ok(([(header::CONTENT_TYPE, kind)], file.contents()).into_response())
}
