//! Outbound HTTP.

use std::time::Duration;

use bytes::Bytes;
use http::Method;
use http::header::{self, HeaderMap, HeaderName, HeaderValue};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::Url;

use crate::fault::Fault;

/// These say where a request goes or where it ends, which is for the host to decide.
const HOST_HEADERS: [HeaderName; 6] = [
    header::HOST,
    header::CONTENT_LENGTH,
    header::TRANSFER_ENCODING,
    header::CONNECTION,
    header::UPGRADE,
    header::PROXY_AUTHORIZATION,
];
pub const SECRET_HEADERS: [&str; 3] = ["authorization", "cookie", "set-cookie"];

/// One request. Any status is a reply, and no request is repeated.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct HttpCall {
    /// In upper case.
    pub method: String,
    pub url: Url,
    pub headers: Vec<(String, String)>,
    pub body: Option<HttpBody>,
    pub timeout: Duration,
    /// The name of the credential to add. The guard fills this in, whatever it holds.
    pub credential: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum HttpBody {
    Json(Value),
    Text(String),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct HttpReply {
    pub status: u16,
    /// With names in lower case.
    pub headers: Vec<(String, String)>,
    pub body: Bytes,
    /// False if a plan held the request back.
    pub sent: bool,
}

impl HttpCall {
    pub fn is_read(&self) -> bool {
        matches!(self.method.as_str(), "GET" | "HEAD")
    }

    pub fn parsed_method(&self) -> Result<Method, Fault> {
        Method::from_bytes(self.method.as_bytes()).map_err(|_| Fault::invalid("that is not an HTTP method"))
    }

    /// The headers to send, with the type of a JSON body among them.
    pub fn parsed_headers(&self) -> Result<HeaderMap, Fault> {
        let mut headers = HeaderMap::new();
        for (name, value) in &self.headers {
            let refused = || {
                let name = name.escape_debug();
                Fault::invalid(format!("the header `{name}` can't be set, or its value has a line break"))
            };
            let (Ok(name), Ok(value)) = (name.parse::<HeaderName>(), HeaderValue::from_str(value)) else {
                return Err(refused());
            };
            if HOST_HEADERS.contains(&name) {
                return Err(refused());
            }
            headers.try_append(name, value).map_err(|_| refused())?;
        }
        if let Some(HttpBody::Json(_)) = self.body {
            headers.entry(header::CONTENT_TYPE).or_insert(HeaderValue::from_static("application/json"));
        }
        Ok(headers)
    }
}

impl HttpBody {
    pub fn bytes(&self) -> Bytes {
        match self {
            Self::Json(json) => json.to_string().into(),
            Self::Text(text) => text.clone().into(),
        }
    }

    /// As a run record shows it.
    pub fn value(&self) -> Value {
        match self {
            Self::Json(json) => json.clone(),
            Self::Text(text) => text.as_str().into(),
        }
    }
}
