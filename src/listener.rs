//! The accept loop behind the HTTP API and the webhooks: optional TLS, bounds on slow clients, and a drain.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use rustls::ServerConfig;
use rustls::pki_types::CertificateDer;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tower::ServiceExt;

mod stall;
pub mod tls;

const MAX_CONNECTIONS: usize = 512;
const MAX_HEADER_BYTES: usize = 64 << 10;
/// For the TLS handshake, and again for the first request's header.
const OPENING_TIMEOUT: Duration = Duration::from_secs(10);
/// What is left of that while the listener is full, so that silent clients can't shut others out.
const CROWDED_OPENING_TIMEOUT: Duration = Duration::from_secs(1);
/// Longer than the 90 s for which the API server keeps an idle connection. It doesn't resend a
/// review that crossed with our closing, so it must be the one to close.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);
const WRITE_TIMEOUT: Duration = Duration::from_secs(30);
const DRAIN_TIMEOUT: Duration = Duration::from_secs(30);
/// How often a full listener asks its idle connections to make room, or a failing one tries again.
const RETRY_INTERVAL: Duration = Duration::from_millis(250);

/// On each request of a client that showed a certificate and holds its key. Nobody has checked who issued it.
#[derive(Clone)]
pub struct PeerCertificates(pub Arc<[CertificateDer<'static>]>);

struct Site {
    router: Router,
    tls: Option<TlsAcceptor>,
    crowded: Notify,
    stop: CancellationToken,
}

/// Serves until `stop`, then lets the requests in flight finish.
///
/// The time and size of a request's body are the handler's to bound, and a streaming response
/// must end by itself on `stop`.
pub async fn serve(listener: TcpListener, router: Router, tls: Option<Arc<ServerConfig>>, stop: CancellationToken) {
    let site = Arc::new(Site { router, tls: tls.map(TlsAcceptor::from), crowded: Notify::new(), stop });
    let mut connections = JoinSet::new();
    loop {
        let full = connections.len() >= MAX_CONNECTIONS;
        tokio::select! {
            () = site.stop.cancelled() => break,
            Some(_) = connections.join_next() => {}
            () = sleep(RETRY_INTERVAL), if full => site.crowded.notify_waiters(),
            accepted = listener.accept(), if !full => match accepted {
                Ok((stream, _)) => drop(connections.spawn(Arc::clone(&site).open(stream))),
                Err(error) => {
                    tracing::warn!(%error, "can't accept a connection");
                    site.crowded.notify_waiters();
                    sleep(RETRY_INTERVAL).await;
                }
            },
        }
    }
    drop(listener);
    let _ = timeout(DRAIN_TIMEOUT, async { while connections.join_next().await.is_some() {} }).await;
}

impl Site {
    async fn open(self: Arc<Self>, stream: TcpStream) {
        let _ = stream.set_nodelay(true);
        let stream = stall::WriteTimeout::new(stream, WRITE_TIMEOUT);
        let Some(acceptor) = &self.tls else { return self.converse(stream, None).await };
        let handshake = tokio::select! {
            handshake = acceptor.accept(stream) => handshake,
            () = self.opening_overdue() => return,
        };
        match handshake {
            Ok(stream) => {
                let peer = stream.get_ref().1.peer_certificates().map(|chain| PeerCertificates(chain.into()));
                self.converse(stream, peer).await;
            }
            Err(error) => tracing::debug!(%error, "a TLS handshake failed"),
        }
    }

    async fn opening_overdue(&self) {
        let crowded_out = async {
            sleep(CROWDED_OPENING_TIMEOUT).await;
            self.crowded.notified().await;
        };
        let _ = timeout(OPENING_TIMEOUT, self.stop.run_until_cancelled(crowded_out)).await;
    }

    async fn converse(
        &self,
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        peer: Option<PeerCertificates>,
    ) {
        let first_request = Notify::new();
        let service = service_fn(|mut request: http::Request<_>| {
            first_request.notify_one();
            if let Some(peer) = &peer {
                request.extensions_mut().insert(peer.clone());
            }
            self.router.clone().oneshot(request)
        });
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(IDLE_TIMEOUT)
            .max_header_size(MAX_HEADER_BYTES)
            .serve_connection(TokioIo::new(stream), service);
        tokio::pin!(connection);
        tokio::select! {
            biased;
            _ = &mut connection => return,
            () = first_request.notified() => {}
            () = self.opening_overdue() => return,
        }
        tokio::select! {
            biased;
            _ = &mut connection => return,
            () = self.crowded.notified() => {}
            () = self.stop.cancelled() => {}
        }
        connection.as_mut().graceful_shutdown();
        let _ = connection.await;
    }
}

#[cfg(test)]
mod tests;
