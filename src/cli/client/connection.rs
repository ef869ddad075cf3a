//! Calls a daemon's HTTP API, and turns its refusals into errors that say what to do.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, anyhow};
use reqwest::{Certificate, Method, RequestBuilder, Response, StatusCode};
use serde::de::DeserializeOwned;
use url::{Host, Url};

use crate::cli::args::Usage;
use crate::run::RunRecord;
use crate::web::wire::ErrorBody;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const READ_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
#[group(id = "connection")]
#[command(next_help_heading = "The daemon")]
pub struct Options {
    /// The daemon's URL
    #[arg(long, env = "KUBECHORE_SERVER", default_value = "http://127.0.0.1:8080", value_name = "URL", value_parser = parse_server)]
    server: Url,
    /// The daemon's token, or a Kubernetes token
    #[arg(long, env = "KUBECHORE_TOKEN", hide_env_values = true, allow_hyphen_values = true)]
    token: Option<String>,
    /// A file with the token. It wins over --token
    #[arg(long, env = "KUBECHORE_TOKEN_FILE", value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// The PEM certificate of the CA to trust for https, in place of the system's
    #[arg(long, env = "KUBECHORE_TLS_CA", value_name = "FILE")]
    tls_ca: Option<PathBuf>,
}

fn parse_server(text: &str) -> Result<Url, String> {
    let whole = if text.contains("://") { text.to_owned() } else { format!("http://{text}") };
    let url = Url::parse(&whole).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let mut url = url.ok_or("write a URL such as http://127.0.0.1:8080")?;
    // A pasted sign-in link has the token there, and errors quote the URL.
    url.set_fragment(None);
    Ok(url)
}

impl Options {
    pub fn connect(self) -> anyhow::Result<Connection> {
        let token = match &self.token_file {
            Some(file) => Some(crate::web::read_token(file)?),
            None => self.token.map(|token| token.trim().to_owned()).filter(|token| !token.is_empty()),
        };
        let mut client =
            reqwest::Client::builder().connect_timeout(CONNECT_TIMEOUT).redirect(reqwest::redirect::Policy::none());
        if let Some(file) = &self.tls_ca {
            let pem = std::fs::read(file).with_context(|| format!("can't read {}", file.display()))?;
            let roots = Certificate::from_pem_bundle(&pem).ok().filter(|roots| !roots.is_empty());
            let problem = || Usage(format!("{} holds no certificate in PEM form", file.display()));
            client = client.tls_certs_only(roots.ok_or_else(problem)?);
        } else if self.server.scheme() == "http" {
            // Loading the system's CAs takes time, and fails in an image that has none.
            client = client.tls_certs_only([]);
        }
        if is_loopback(&self.server) {
            client = client.no_proxy();
        }
        Ok(Connection { client: client.build()?, server: self.server, token })
    }
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    }
}

/// The daemon's own refusal.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    pub status: StatusCode,
    message: String,
}

pub struct Connection {
    client: reqwest::Client,
    server: Url,
    token: Option<String>,
}

pub type Query<'a> = [(&'a str, String)];

impl Connection {
    pub async fn get<T: DeserializeOwned>(&self, path: &[&str], query: &Query<'_>) -> anyhow::Result<T> {
        let body = self.download(path, query).await?;
        serde_json::from_slice(&body).with_context(|| format!("{} doesn't answer like kubechore", self.server))
    }

    pub async fn download(&self, path: &[&str], query: &Query<'_>) -> anyhow::Result<bytes::Bytes> {
        let response = self.accepted(self.request(Method::GET, path, query).timeout(READ_TIMEOUT)).await?;
        Ok(response.bytes().await?)
    }

    /// An answer that the caller reads piece by piece.
    pub async fn open(&self, path: &[&str], query: &Query<'_>) -> anyhow::Result<Response> {
        let opening = self.accepted(self.request(Method::GET, path, query));
        tokio::time::timeout(READ_TIMEOUT, opening).await.context("the daemon doesn't answer")?
    }

    /// The record of the run, whether it succeeded or failed. A run takes as long as it takes.
    pub async fn start_run(&self, path: &[&str], query: &Query<'_>, body: String) -> anyhow::Result<RunRecord> {
        let response = self.send(self.request(Method::POST, path, query).body(body)).await?;
        let (status, body) = (response.status(), response.bytes().await?);
        serde_json::from_slice(&body).map_err(|_| self.refusal(status, &body))
    }

    pub async fn post<T: DeserializeOwned>(
        &self,
        path: &[&str],
        query: &Query<'_>,
        body: String,
        patience: Duration,
    ) -> anyhow::Result<T> {
        let response = self.accepted(self.request(Method::POST, path, query).body(body).timeout(patience)).await?;
        let body = response.bytes().await?;
        serde_json::from_slice(&body).with_context(|| format!("{} doesn't answer like kubechore", self.server))
    }

    pub fn has_token(&self) -> bool {
        self.token.is_some()
    }

    fn request(&self, method: Method, path: &[&str], query: &Query<'_>) -> RequestBuilder {
        let mut url = self.server.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().push("v1").extend(path);
        }
        url.query_pairs_mut().clear().extend_pairs(query);
        self.token.iter().fold(self.client.request(method, url), RequestBuilder::bearer_auth)
    }

    async fn send(&self, request: RequestBuilder) -> anyhow::Result<Response> {
        request.send().await.map_err(|error| {
            let (server, unreached, unsent) = (&self.server, error.is_connect(), error.is_builder());
            let cause = anyhow::Error::new(error).root_cause().to_string();
            match () {
                () if unsent => anyhow!("the token can't be sent: it must be printable ASCII on one line"),
                () if cause.contains("certificate") => {
                    anyhow!("can't trust {server}: {cause}. Give its CA with --tls-ca")
                }
                () if unreached => anyhow!("no daemon answers at {server}: {cause}. Give its URL with --server"),
                () => anyhow!("the daemon at {server} didn't finish its answer: {cause}"),
            }
        })
    }

    async fn accepted(&self, request: RequestBuilder) -> anyhow::Result<Response> {
        let response = self.send(request).await?;
        match response.status() {
            StatusCode::OK => Ok(response),
            status => Err(self.refusal(status, &response.bytes().await?)),
        }
    }

    fn refusal(&self, status: StatusCode, body: &[u8]) -> anyhow::Error {
        let Ok(ErrorBody { error }) = serde_json::from_slice(body) else {
            return anyhow!("{} doesn't answer like kubechore (HTTP {status})", self.server);
        };
        let message = match (status, &self.token) {
            (StatusCode::UNAUTHORIZED, None) => {
                "the daemon wants a token: give --token-file or --token, or set KUBECHORE_TOKEN".to_owned()
            }
            // The message already has the first error.
            _ => (error.problems.iter().filter(|problem| problem.is_error()).skip(1))
                .fold(error.message, |message, problem| format!("{message}\n{problem}")),
        };
        Refusal { status, message }.into()
    }
}
