//! An HTTP server on loopback that records what it is asked.

use std::io;
use std::sync::Arc;

use axum::body::Body;
use http::HeaderMap;
use http_body_util::BodyExt;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::net::TcpListener;
use tokio::task::{JoinHandle, JoinSet};

use super::client::RUNTIME;

#[derive(Debug, Clone)]
pub struct Request {
    pub method: String,
    pub path: String,
    /// As sent, without the `?`.
    pub query: String,
    pub headers: HeaderMap,
    pub body: String,
}

impl Request {
    /// A query parameter, decoded.
    pub fn param(&self, name: &str) -> Option<String> {
        url::form_urlencoded::parse(self.query.as_bytes()).find(|(key, _)| key == name).map(|(_, value)| value.into())
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// Null unless the body is JSON.
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_default()
    }

    /// Whether it reads the pauses, or stores the journal or a run's record. No script makes these.
    pub fn is_bookkeeping(&self) -> bool {
        let name = self.json()["metadata"]["name"].as_str().unwrap_or_default().to_owned();
        self.path.ends_with("/kubechore-pauses")
            || self.param("fieldSelector").is_some_and(|it| it == "metadata.name=kubechore-pauses")
            || ["kubechore-journal-", "kubechore-runs-"].iter().any(|start| name.starts_with(start))
    }

    pub fn is_watch(&self) -> bool {
        self.param("watch").is_some()
    }
}

pub struct Reply(pub(super) http::Response<Body>);

impl Reply {
    pub fn text(status: u16, body: impl Into<String>) -> Self {
        Self::bytes(status, body.into().into())
    }

    pub fn bytes(status: u16, body: Vec<u8>) -> Self {
        Self(http::Response::builder().status(status).body(Body::from(body)).unwrap())
    }

    pub fn json(status: u16, body: Value) -> Self {
        Self::text(status, body.to_string()).header("content-type", "application/json")
    }

    pub fn header(mut self, name: &'static str, value: &str) -> Self {
        self.0.headers_mut().append(name, value.parse().unwrap());
        self
    }
}

/// Serves until it is dropped.
pub struct Mock {
    /// Without a final slash.
    pub url: String,
    requests: Arc<Mutex<Vec<Request>>>,
    connections: Arc<Mutex<JoinSet<hyper::Result<()>>>>,
    listener: JoinHandle<()>,
}

impl Mock {
    /// `answer` may block, and may use the other helpers.
    pub fn start(answer: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        let answer = Arc::new(answer);
        Self::start_async(move |request| {
            let answer = Arc::clone(&answer);
            async move { Ok(tokio::task::spawn_blocking(move || answer(&request)).await?) }
        })
    }

    /// Takes requests and never answers.
    pub fn silent() -> Self {
        Self::start_async(|_| std::future::pending())
    }

    /// An error from `answer` closes the connection.
    pub(super) fn start_async<F>(answer: impl Fn(Request) -> F + Clone + Send + Sync + 'static) -> Self
    where
        F: Future<Output = io::Result<Reply>> + Send + 'static,
    {
        let socket = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", socket.local_addr().unwrap());
        let requests: Arc<Mutex<Vec<Request>>> = Arc::default();
        let connections: Arc<Mutex<JoinSet<_>>> = Arc::default();
        let (log, open) = (Arc::clone(&requests), Arc::clone(&connections));
        let service = service_fn(move |request| {
            let (answer, log) = (answer.clone(), Arc::clone(&log));
            async move {
                let request = read(request).await?;
                log.lock().push(request.clone());
                answer(request).await.map(|reply| reply.0)
            }
        });
        let listener = RUNTIME.spawn(async move {
            while let Ok((stream, _)) = socket.accept().await {
                let _ = stream.set_nodelay(true);
                open.lock().spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service.clone()));
            }
        });
        Self { url, requests, connections, listener }
    }

    /// Also answers there, behind a certificate that nobody trusts.
    pub fn serve_tls_on(&self, port: u16) {
        let pair = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        #[expect(deprecated, reason = "it takes the provider that the clients have installed")]
        let config = rustls::ServerConfig::builder()
            .with_no_client_auth()
            .with_single_cert(vec![pair.cert.der().clone()], pair.signing_key.into());
        let acceptor = tokio_rustls::TlsAcceptor::from(Arc::new(config.unwrap()));
        let socket = RUNTIME.block_on(TcpListener::bind(("127.0.0.1", port))).unwrap();
        let plain = self.url.trim_start_matches("http://").to_owned();
        RUNTIME.spawn(async move {
            while let Ok((stream, _)) = socket.accept().await {
                let (mut outer, mut inner) =
                    (acceptor.accept(stream).await?, tokio::net::TcpStream::connect(&plain).await?);
                tokio::spawn(async move { tokio::io::copy_bidirectional(&mut outer, &mut inner).await });
            }
            io::Result::Ok(())
        });
    }

    /// Everything that has arrived, answered or not, oldest first.
    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().clone()
    }

    pub fn count(&self, wanted: impl Fn(&Request) -> bool) -> usize {
        self.requests.lock().iter().filter(|request| wanted(request)).count()
    }

    /// Closes every open connection. New ones are accepted.
    pub fn cut(&self) {
        self.connections.lock().abort_all();
    }
}

impl Drop for Mock {
    fn drop(&mut self) {
        self.listener.abort();
        self.cut();
    }
}

async fn read(request: http::Request<hyper::body::Incoming>) -> io::Result<Request> {
    let (head, body) = request.into_parts();
    let body = body.collect().await.map_err(io::Error::other)?.to_bytes();
    Ok(Request {
        method: head.method.to_string(),
        path: head.uri.path().into(),
        query: head.uri.query().unwrap_or_default().into(),
        headers: head.headers,
        body: String::from_utf8_lossy(&body).into_owned(),
    })
}
