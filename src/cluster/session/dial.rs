//! Opens a connection to an API server, directly or through a proxy.

use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::Uri;
use hyper_rustls::{HttpsConnector, MaybeHttpsStream};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::rt::TokioIo;
use percent_encoding::percent_decode_str;
use rustls::ClientConfig;
use tokio::net::TcpStream;
use tower::{BoxError, ServiceExt};
use url::Url;

use crate::fault::causes;

const KEEP_ALIVE: Duration = Duration::from_secs(30);
const SOCKS_PORT: u16 = 1080;

type Stream = MaybeHttpsStream<TokioIo<TcpStream>>;

/// `tls` is for a proxy that speaks it. As in kubectl, that is trusted as the API server is.
pub async fn dial(server: Uri, proxy: Option<Url>, tls: Arc<ClientConfig>) -> Result<Stream, BoxError> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_keepalive(Some(KEEP_ALIVE));
    let Some(proxy) = proxy else { return Ok(Stream::Http(tcp.oneshot(server).await?)) };

    let (host, port) = (proxy.host_str().unwrap_or_default(), proxy.port_or_known_default().unwrap_or(SOCKS_PORT));
    let address: Uri = format!("{}://{host}:{port}", proxy.scheme()).parse()?;
    let server_port = server.port_u16().unwrap_or(if server.scheme_str() == Some("http") { 80 } else { 443 });
    let server: Uri = format!("tcp://{}:{server_port}", server.host().unwrap_or_default()).parse()?;
    let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let login = Some(proxy.username()).filter(|name| !name.is_empty());
    let login = login.map(|name| (decode(name), decode(proxy.password().unwrap_or_default())));
    let opened = if proxy.scheme().starts_with("socks") {
        let mut socks = SocksV5::new(address.clone(), tcp);
        if let Some((name, password)) = login {
            socks = socks.with_auth(name, password);
        }
        socks.oneshot(server).await.map(Stream::Http).map_err(|error| causes(&error))
    } else {
        let mut tunnel = Tunnel::new(address.clone(), HttpsConnector::from((tcp, tls)));
        if let Some((name, password)) = login {
            tunnel =
                tunnel.with_auth(format!("Basic {}", BASE64_STANDARD.encode(format!("{name}:{password}"))).parse()?);
        }
        tunnel.oneshot(server).await.map_err(|error| causes(&error))
    };
    opened.map_err(|why| format!("through the proxy {address}: {why}").into())
}
