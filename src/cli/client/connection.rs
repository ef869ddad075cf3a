//! Calls a daemon's HTTP API, and turns its refusals into errors that say what to do.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow};
use bytes::Bytes;
use reqwest::{Certificate, Method, Response, StatusCode};
use serde::de::DeserializeOwned;
use tokio::net::TcpStream;
use url::{Position, Url};

use super::tunnel::Tunnel;
use crate::cli::args::{Global, Usage};
use crate::kubeconfig::is_loopback;
use crate::run::RunRecord;
use crate::web::DEFAULT_ADDRESS;
use crate::web::wire::ErrorBody;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const READ_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
#[group(id = "connection")]
#[command(next_help_heading = "The daemon")]
pub struct Options {
    /// The daemon's URL. With -n, the kubeconfig leads to the installation instead, unless a token is given and
    /// something listens at the default [default: http://127.0.0.1:8080]
    #[arg(long, env = "KUBECHORE_SERVER", value_name = "URL", value_parser = parse_server)]
    server: Option<Url>,
    #[command(flatten)]
    token: TokenOptions,
    /// The PEM certificate of the CA to trust for https, in place of the system's
    #[arg(long, env = "KUBECHORE_TLS_CA", value_name = "FILE")]
    tls_ca: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct TokenOptions {
    /// The daemon's token, or a Kubernetes token
    #[arg(long, env = "KUBECHORE_TOKEN", hide_env_values = true, allow_hyphen_values = true)]
    token: Option<String>,
    /// A file with the token. It wins over --token
    #[arg(long, env = "KUBECHORE_TOKEN_FILE", value_name = "FILE")]
    token_file: Option<PathBuf>,
}

impl TokenOptions {
    pub fn read(&self) -> anyhow::Result<Option<String>> {
        match &self.token_file {
            Some(file) => crate::web::read_token(file).map(Some),
            None => Ok(self.token.as_ref().map(|token| token.trim().to_owned()).filter(|token| !token.is_empty())),
        }
    }
}

fn parse_server(text: &str) -> Result<Url, String> {
    let whole = if text.contains("://") { text.to_owned() } else { format!("http://{text}") };
    let url = Url::parse(&whole).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let mut url = url.ok_or("write a URL such as http://127.0.0.1:8080")?;
    // A pasted sign-in link has the token there, and errors quote the URL.
    url.set_fragment(None);
    Ok(url)
}

/// There was no way to the daemon, so it was asked nothing.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct NoTunnel(String);

impl Options {
    /// The kubeconfig's credentials go only into the tunnel, and never to a URL.
    pub async fn connect(self, global: &Global) -> anyhow::Result<Connection> {
        let token = self.token.read()?;
        let tries_here = token.is_some() || global.namespace.is_none();
        let server = match &self.server {
            Some(server) => server.clone(),
            None if tries_here && TcpStream::connect(DEFAULT_ADDRESS).await.is_ok() => {
                format!("http://{DEFAULT_ADDRESS}").parse()?
            }
            None => {
                let tunnel = Tunnel::new(global, token.as_deref()).await.map_err(|error| match tries_here {
                    true => {
                        format!(
                            "no daemon answers at http://{DEFAULT_ADDRESS}: give its URL with --server\nAnd {error:#}"
                        )
                    }
                    false => format!("{error:#}"),
                });
                return Connection::through(Arc::new(tunnel.map_err(NoTunnel)?), token);
            }
        };
        let mut client =
            reqwest::Client::builder().connect_timeout(CONNECT_TIMEOUT).redirect(reqwest::redirect::Policy::none());
        if let Some(file) = &self.tls_ca {
            let pem = std::fs::read(file).with_context(|| format!("can't read {}", file.display()))?;
            let roots = Certificate::from_pem_bundle(&pem).ok().filter(|roots| !roots.is_empty());
            let problem = || Usage(format!("{} holds no certificate in PEM form", file.display()));
            client = client.tls_certs_only(roots.ok_or_else(problem)?);
        } else if server.scheme() == "http" {
            // Loading the system's CAs takes time, and fails in an image that has none.
            client = client.tls_certs_only([]);
        }
        if is_loopback(&server) {
            client = client.no_proxy();
        }
        Ok(Connection { route: Route::Direct(client.build()?), name: server.to_string(), server, token })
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
    route: Route,
    server: Url,
    /// For messages.
    name: String,
    token: Option<String>,
}

enum Route {
    Direct(reqwest::Client),
    Tunnel(Arc<Tunnel>),
}

pub type Query<'a> = [(&'a str, String)];

impl Connection {
    pub fn through(tunnel: Arc<Tunnel>, token: Option<String>) -> anyhow::Result<Self> {
        let name = format!("the Pod in `{}`", tunnel.namespace);
        Ok(Self { route: Route::Tunnel(tunnel), server: "https://kubechore".parse()?, name, token })
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &[&str], query: &Query<'_>) -> anyhow::Result<T> {
        self.parse(&self.download(path, query).await?)
    }

    pub async fn download(&self, path: &[&str], query: &Query<'_>) -> anyhow::Result<Bytes> {
        self.within(READ_TIMEOUT, async { Ok(self.open(path, query).await?.bytes().await?) }).await
    }

    /// An answer that the caller reads piece by piece.
    pub async fn open(&self, path: &[&str], query: &Query<'_>) -> anyhow::Result<Response> {
        self.within(READ_TIMEOUT, async {
            self.accepted(self.send(Method::GET, path, query, String::new()).await?).await
        })
        .await
    }

    /// The record of the run, whether it succeeded or failed. A run takes as long as it takes.
    pub async fn start_run(&self, path: &[&str], query: &Query<'_>, body: String) -> anyhow::Result<RunRecord> {
        let response = self.send(Method::POST, path, query, body).await?;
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
        let exchange =
            async { Ok(self.accepted(self.send(Method::POST, path, query, body).await?).await?.bytes().await?) };
        self.parse(&self.within(patience, exchange).await?)
    }

    pub fn tunnel(&self) -> Option<Arc<Tunnel>> {
        match &self.route {
            Route::Direct(_) => None,
            Route::Tunnel(tunnel) => Some(Arc::clone(tunnel)),
        }
    }

    pub fn has_token(&self) -> bool {
        self.token.is_some()
    }

    async fn within<T>(
        &self,
        patience: Duration,
        exchange: impl Future<Output = anyhow::Result<T>>,
    ) -> anyhow::Result<T> {
        let late = |_| anyhow!("{} didn't answer within {}", self.name, crate::duration::format(patience));
        tokio::time::timeout(patience, exchange).await.map_err(late)?
    }

    fn parse<T: DeserializeOwned>(&self, body: &[u8]) -> anyhow::Result<T> {
        serde_json::from_slice(body).with_context(|| format!("{} doesn't answer like kubechore", self.name))
    }

    async fn send(&self, method: Method, path: &[&str], query: &Query<'_>, body: String) -> anyhow::Result<Response> {
        let mut url = self.server.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().push("v1").extend(path);
        }
        url.query_pairs_mut().clear().extend_pairs(query);
        match &self.route {
            Route::Direct(client) => {
                let request = self.token.iter().fold(client.request(method, url), reqwest::RequestBuilder::bearer_auth);
                request.body(body).send().await.map_err(|error| self.unanswered(error))
            }
            Route::Tunnel(tunnel) => {
                let request = http::Request::builder().method(method).uri(&url[Position::BeforePath..]);
                Ok(tunnel.send(request.body(body.into())?).await?.map(reqwest::Body::wrap).into())
            }
        }
    }

    fn unanswered(&self, error: reqwest::Error) -> anyhow::Error {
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
    }

    async fn accepted(&self, response: Response) -> anyhow::Result<Response> {
        match response.status() {
            StatusCode::OK => Ok(response),
            status => Err(self.refusal(status, &response.bytes().await?)),
        }
    }

    fn refusal(&self, status: StatusCode, body: &[u8]) -> anyhow::Error {
        let Ok(ErrorBody { error }) = serde_json::from_slice(body) else {
            return anyhow!("{} doesn't answer like kubechore (HTTP {status})", self.name);
        };
        let message = match (status, &self.token) {
            (StatusCode::UNAUTHORIZED, None) if matches!(self.route, Route::Tunnel(_)) => format!(
                "the daemon doesn't accept the kubeconfig's credentials: {}\nIf a proxy signs you in, or the daemon wants \
                 an audience or its own token, give --token, such as one from `kubectl create token`.",
                error.message
            ),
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
