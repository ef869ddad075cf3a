//! A loopback proxy in front of the API server that counts requests and injects faults.

use std::io;
use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use futures::StreamExt;
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::watch;

use super::{Client, Kube, Mock, Reply, Request};

#[derive(Debug, Clone, Copy)]
pub enum Mishap {
    /// Answers with a `Status` of this code, and passes nothing on.
    Status(u16),
    /// Answers a further page of a list as a server does whose snapshot of it has been compacted.
    Expired,
    /// Closes the connection, and passes nothing on.
    Cut,
    /// Never answers.
    Hang,
    Delay(Duration),
    /// Passes the request on, then closes the connection in place of the reply.
    DropReply,
    /// Answers a write with its own body, as if that were stored, and passes nothing on.
    Pretend,
    /// Replaces the first text with the second in each chunk of the reply to a watch.
    Rewrite(&'static str, &'static str),
}

/// Dereferences to its [`Mock`], for `requests`, `count` and `cut`.
pub struct Proxy {
    /// The same user's access through the proxy, in plain HTTP. Give it to `Project::through`.
    pub kube: Kube,
    server: Mock,
    shared: Arc<Shared>,
}

struct Shared {
    upstream: Client,
    rules: Mutex<Vec<Rule>>,
    stalled: watch::Sender<bool>,
}

type Rule = Box<dyn FnMut(&Request) -> Option<Mishap> + Send>;

impl Proxy {
    pub fn start(upstream: &Kube) -> Self {
        let shared = Arc::new(Shared {
            upstream: upstream.client.clone(),
            rules: Mutex::default(),
            stalled: Default::default(),
        });
        let handle = Arc::clone(&shared);
        let server = Mock::start_async(move |request| Arc::clone(&handle).answer(request));
        let client = Client { url: server.url.clone(), ..upstream.client.clone() };
        Self { kube: Kube::new(client, "", upstream.folder()), server, shared }
    }

    /// Lets `mishap` befall the next `times` requests that are `wanted`. `usize::MAX` means until `heal`.
    pub fn inject(&self, mishap: Mishap, mut times: usize, wanted: impl Fn(&Request) -> bool + Send + 'static) {
        self.decide(move |request| {
            times = times.checked_sub(1).filter(|_| wanted(request))?;
            Some(mishap)
        });
    }

    /// Asks `rule` about each request that no earlier rule took. It must not block.
    pub fn decide(&self, rule: impl FnMut(&Request) -> Option<Mishap> + Send + 'static) {
        self.shared.rules.lock().push(Box::new(rule));
    }

    /// Holds all traffic, open watches included, until `heal`. Connections stay open.
    pub fn stall(&self) {
        self.shared.stalled.send_replace(true);
    }

    /// Begins a stall with the first request that is `wanted`, before the server sees it.
    pub fn stall_at(&self, wanted: impl Fn(&Request) -> bool + Send + 'static) {
        let stalled = self.shared.stalled.clone();
        self.decide(move |request| {
            if wanted(request) {
                stalled.send_replace(true);
            }
            None
        });
    }

    #[track_caller]
    pub fn await_stall(&self) {
        super::eventually("the request that begins the stall", || *self.shared.stalled.borrow());
    }

    /// Ends a stall, and keeps the rules.
    pub fn resume(&self) {
        self.shared.stalled.send_replace(false);
    }

    /// Forgets all rules and ends a stall.
    pub fn heal(&self) {
        self.shared.rules.lock().clear();
        self.shared.stalled.send_replace(false);
    }
}

impl Shared {
    async fn answer(self: Arc<Self>, request: Request) -> io::Result<Reply> {
        let mishap = self.rules.lock().iter_mut().find_map(|rule| rule(&request));
        self.flowing().await;
        match mishap {
            Some(Mishap::Status(code)) => return Ok(status(code)),
            Some(Mishap::Expired) => return Ok(expired(&request)),
            Some(Mishap::Cut) => return Err(io::Error::other("cut")),
            Some(Mishap::Hang) => std::future::pending().await,
            Some(Mishap::Delay(delay)) => tokio::time::sleep(delay).await,
            Some(Mishap::Pretend) => return Ok(Reply::json(200, request.json())),
            Some(Mishap::DropReply | Mishap::Rewrite(..)) | None => {}
        }

        let Request { method, path, query, mut headers, body } = request;
        headers.remove("host");
        let forward =
            self.upstream.http.request(method.parse().unwrap(), format!("{}{path}?{query}", self.upstream.url));
        let response = forward.headers(headers).body(body).send().await.map_err(io::Error::other)?;
        if matches!(mishap, Some(Mishap::DropReply)) {
            return Err(io::Error::other("reply dropped"));
        }

        let mut reply = http::Response::new(());
        (*reply.status_mut(), *reply.headers_mut()) = (response.status(), response.headers().clone());
        let chunks = response.bytes_stream().then(move |chunk| {
            let shared = Arc::clone(&self);
            async move {
                shared.flowing().await;
                chunk.map(|chunk| match mishap {
                    Some(Mishap::Rewrite(from, to)) => String::from_utf8_lossy(&chunk).replace(from, to).into(),
                    _ => chunk,
                })
            }
        });
        Ok(Reply(reply.map(|()| Body::from_stream(chunks))))
    }

    async fn flowing(&self) {
        let _ = self.stalled.subscribe().wait_for(|stalled| !stalled).await;
    }
}

/// The new token names the same key and the latest version, as the server's own does.
fn expired(request: &Request) -> Reply {
    let token = BASE64_URL_SAFE_NO_PAD.decode(request.param("continue").unwrap()).unwrap();
    let mut token: serde_json::Value = serde_json::from_slice(&token).unwrap();
    token["rv"] = json!(-1);
    let metadata = json!({"continue": BASE64_URL_SAFE_NO_PAD.encode(token.to_string())});
    Reply::json(
        410,
        json!({"kind": "Status", "code": 410, "reason": "Expired", "message": "too old", "metadata": metadata}),
    )
}

fn status(code: u16) -> Reply {
    let reason = match code {
        401 => "Unauthorized",
        403 => "Forbidden",
        404 => "NotFound",
        409 => "Conflict",
        410 => "Expired",
        429 => "TooManyRequests",
        _ => "InternalError",
    };
    let message = "injected by the test's proxy";
    Reply::json(
        code,
        json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "reason": reason, "message": message}),
    )
}

impl Deref for Proxy {
    type Target = Mock;

    fn deref(&self) -> &Mock {
        &self.server
    }
}
