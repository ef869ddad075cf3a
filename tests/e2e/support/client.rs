//! A blocking HTTP client.

use std::sync::LazyLock;

use http::HeaderMap;
use serde_json::Value;
use tokio::runtime::Runtime;

use super::wait::PATIENCE;

/// Drives every client, mock and proxy of the test process.
pub static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

#[derive(Clone)]
pub struct Client {
    /// Without a final slash.
    pub url: String,
    pub token: Option<String>,
    pub(super) http: reqwest::Client,
}

#[derive(Debug)]
pub struct Response {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: String,
}

impl Client {
    pub fn new(url: &str) -> Self {
        Self::trusting(url, "")
    }

    /// A client that trusts the certificates in `pem` and no others.
    pub fn trusting(url: &str, pem: &str) -> Self {
        #[expect(deprecated, reason = "it is the provider that the product uses")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let http = reqwest::Client::builder()
            .tls_certs_only(reqwest::Certificate::from_pem_bundle(pem.as_bytes()).unwrap())
            .redirect(reqwest::redirect::Policy::none())
            .no_proxy();
        Self { url: url.trim_end_matches('/').into(), token: None, http: http.build().unwrap() }
    }

    pub fn with_tls(url: &str, config: rustls::ClientConfig) -> Self {
        let http = reqwest::Client::builder().tls_backend_preconfigured(config).no_proxy();
        Self { url: url.into(), token: None, http: http.build().unwrap() }
    }

    pub fn with_token(&self, token: &str) -> Self {
        Self { token: Some(token.into()), ..self.clone() }
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Response {
        self.send("GET", path, &[], "")
    }

    /// `body` is text or a JSON value.
    #[track_caller]
    pub fn post(&self, path: &str, body: impl ToString) -> Response {
        self.send("POST", path, &[("content-type", "application/json")], body)
    }

    #[track_caller]
    pub fn send(&self, method: &str, path: &str, headers: &[(&str, &str)], body: impl ToString) -> Response {
        match self.try_send(method, path, headers, body) {
            Ok(response) => response,
            Err(error) => panic!("{method} {path} got no answer: {error:?}"),
        }
    }

    /// An error means that no whole answer came.
    pub fn try_send(
        &self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: impl ToString,
    ) -> reqwest::Result<Response> {
        let mut request = self.http.request(method.parse().unwrap(), format!("{}{path}", self.url));
        if let Some(token) = &self.token {
            request = request.bearer_auth(token);
        }
        let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        RUNTIME.block_on(async {
            let response = request.timeout(PATIENCE).body(body.to_string()).send().await?;
            let (status, headers) = (response.status().as_u16(), response.headers().clone());
            Ok(Response { status, headers, body: response.text().await? })
        })
    }
}

impl Response {
    #[track_caller]
    pub fn json(&self) -> Value {
        let Ok(value) = serde_json::from_str(&self.body) else { panic!("no JSON in {self:?}") };
        value
    }

    /// The JSON of an answer that must be a 2xx.
    #[track_caller]
    pub fn ok(&self) -> Value {
        assert!((200..300).contains(&self.status), "HTTP {}: {}", self.status, self.body);
        self.json()
    }
}
