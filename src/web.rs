//! The HTTP API and the console.

use std::net::{IpAddr, Ipv6Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context as _, ensure};
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use url::Url;

use crate::chore::settings::Settings;
use crate::cluster::Clusters;
use crate::cluster::lease::Leadership;
use crate::dispatch::Dispatcher;
use crate::library::{Library, Refresher, Verdicts};
use crate::listener;
use crate::status::StatusRegistry;
use crate::trigger::Surveyor;

mod auth;
mod capacity;
mod console;
mod error;
mod forward;
mod hooks;
mod input;
mod repeats;
mod routes;
mod tunnel;
mod views;
pub mod wire;

pub use auth::{StaticToken, bearer, read_token};
pub use error::ApiError;

/// Where a daemon listens, and so where a client looks, unless they are told otherwise.
pub const DEFAULT_ADDRESS: &str = "127.0.0.1:8080";

#[derive(Debug, Clone, clap::Args)]
#[group(id = "web")]
#[command(next_help_heading = "HTTP API")]
pub struct Options {
    /// The address of the HTTP API and the console
    #[arg(long, env = "KUBECHORE_LISTEN", default_value = DEFAULT_ADDRESS, value_name = "ADDR")]
    pub listen: String,
    /// Also serve /hooks/CHORE, and nothing else, on this address
    #[arg(long, env = "KUBECHORE_HOOKS_LISTEN", value_name = "ADDR")]
    pub hooks_listen: Option<String>,
    /// Also serve the API on this address, for commands that come with a kubeconfig. The chart sets it
    #[arg(long, env = "KUBECHORE_TUNNEL_LISTEN", value_name = "ADDR")]
    pub tunnel_listen: Option<String>,
    /// A file with a token that has every right. It is read again when it changes
    #[arg(long, env = "KUBECHORE_TOKEN_FILE", value_name = "FILE")]
    pub token_file: Option<PathBuf>,
    /// Accept Kubernetes tokens, and let RBAC say who may view, run and eval
    #[arg(long, env = "KUBECHORE_KUBERNETES_AUTH")]
    pub kubernetes_auth: bool,
    /// Accept only Kubernetes tokens that were issued for this audience (repeatable)
    #[arg(long, env = "KUBECHORE_TOKEN_AUDIENCE", value_name = "NAME", requires = "kubernetes_auth")]
    pub token_audience: Vec<String>,
    /// Serve HTTPS with this PEM certificate chain. It is read again when it changes
    #[arg(long, env = "KUBECHORE_TLS_CERT", value_name = "FILE", requires = "tls_key")]
    pub tls_cert: Option<PathBuf>,
    /// The PEM key of --tls-cert
    #[arg(long, env = "KUBECHORE_TLS_KEY", value_name = "FILE", requires = "tls_cert")]
    pub tls_key: Option<PathBuf>,
    /// The CA of the replicas' certificates. Without it, a follower trusts only a leader that serves its own
    #[arg(long, env = "KUBECHORE_TLS_CA", value_name = "FILE", requires = "tls_cert")]
    pub tls_ca: Option<PathBuf>,
    /// Where other replicas reach this one [default: the address of --listen]
    #[arg(long, env = "KUBECHORE_ADVERTISE_URL", value_name = "URL", value_parser = parse_advertised)]
    pub advertise_url: Option<Url>,
}

/// The parts of the daemon that the API shows and drives.
pub struct Context {
    pub library: Library,
    pub dispatcher: Dispatcher,
    pub status: StatusRegistry,
    pub leadership: Leadership,
    pub clusters: Clusters,
    pub verdicts: Verdicts,
    pub surveyor: Surveyor,
    pub refresher: Refresher,
    pub settings: Arc<Settings>,
    pub namespace: String,
    pub dry_run: bool,
    /// `Err` says what the daemon still waits for.
    pub ready: watch::Receiver<Result<(), String>>,
}

pub struct Server {
    pub url: String,
    /// The token that was made because no sign-in is configured.
    pub made_token: Option<String>,
    pub advertised_url: String,
    /// Ends once the server has drained.
    pub done: JoinHandle<()>,
}

struct App {
    daemon: Context,
    auth: auth::Auth,
    capacity: capacity::Capacity,
    forwarder: forward::Forwarder,
    requests: repeats::Requests,
    stop: CancellationToken,
}

/// Binds, then serves until `stop` and drains.
pub async fn start(options: Options, context: Context, stop: CancellationToken) -> anyhow::Result<Server> {
    let socket = bind(&options.listen, "--listen").await?;
    let address = socket.local_addr()?;
    let pair = options.tls_cert.clone().zip(options.tls_key.clone());
    let identity = pair.map(|(certificate, key)| listener::tls::mounted(certificate, key, stop.clone())).transpose()?;
    let tls = identity.as_ref().map(listener::tls::Identity::server_config).transpose()?;
    let scheme = if tls.is_some() { "https" } else { "http" };
    let advertised_url = match &options.advertise_url {
        Some(url) => {
            ensure!(url.scheme() == scheme, "--advertise-url must start with {scheme}://, which is what is served");
            url.origin().ascii_serialization()
        }
        None => format!("{scheme}://{}", reachable(address)),
    };
    let (auth, made_token) = auth::Auth::new(&options, address.ip().is_loopback(), &context)?;
    let forwarder = forward::Forwarder::new(identity, options.tls_ca)?;
    let app = Arc::new(App {
        daemon: context,
        auth,
        capacity: capacity::Capacity::default(),
        forwarder,
        requests: Default::default(),
        stop: stop.clone(),
    });
    let mut serving = vec![listener::serve(socket, routes::router(app.clone()), tls.clone(), stop.clone())];
    if let Some(listen) = &options.tunnel_listen {
        let socket = bind(listen, "--tunnel-listen").await?;
        tracing::info!(address = %socket.local_addr()?, "serving the tunnel");
        serving.push(listener::serve(
            socket,
            tunnel::router(app.clone()),
            Some(tunnel::server_config()?),
            stop.clone(),
        ));
    }
    if let Some(listen) = &options.hooks_listen {
        let socket = bind(listen, "--hooks-listen").await?;
        tracing::info!(address = %socket.local_addr()?, "serving hooks");
        serving.push(listener::serve(socket, hooks::router(app), tls, stop));
    }
    let done = tokio::spawn(async { _ = futures::future::join_all(serving).await });
    Ok(Server { url: format!("{scheme}://{}", reachable(address)), made_token, advertised_url, done })
}

async fn bind(listen: &str, flag: &str) -> anyhow::Result<TcpListener> {
    // Go programs spell "every interface" as `:8080`, and Kubernetes users are used to that.
    let address = if listen.starts_with(':') { format!("0.0.0.0{listen}") } else { listen.to_owned() };
    TcpListener::bind(address)
        .await
        .with_context(|| format!("can't listen on {listen}; give {flag} a free HOST:PORT, such as 127.0.0.1:8081"))
}

/// "Every interface" can be listened on but not dialled.
fn reachable(address: SocketAddr) -> SocketAddr {
    match address.ip() {
        IpAddr::V4(ip) if ip.is_unspecified() => (std::net::Ipv4Addr::LOCALHOST, address.port()).into(),
        IpAddr::V6(ip) if ip.is_unspecified() => (Ipv6Addr::LOCALHOST, address.port()).into(),
        _ => address,
    }
}

/// Also takes an IPv6 address without brackets, which is what `http://$(POD_IP):8080` expands to.
fn parse_advertised(text: &str) -> Result<Url, String> {
    let bracketed = text.split_once("://").and_then(|(scheme, rest)| {
        let (host, port) = rest.rsplit_once(':')?;
        host.parse::<Ipv6Addr>().ok().map(|host| format!("{scheme}://[{host}]:{port}"))
    });
    Url::parse(bracketed.as_deref().unwrap_or(text))
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https") && url.path() == "/")
        .ok_or_else(|| "write a scheme, host and port with no path, such as http://10.0.0.7:8080".to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pod_address_of_either_family_can_be_advertised() {
        for (text, url) in [
            ("http://10.0.0.7:8080", "http://10.0.0.7:8080/"),
            ("https://fd00::7:8443", "https://[fd00::7]:8443/"),
            ("https://[fd00::7]:8443", "https://[fd00::7]:8443/"),
        ] {
            assert_eq!(parse_advertised(text).unwrap().as_str(), url);
        }
        for text in ["10.0.0.7:8080", "pod:8080", "http://pod/v1", "http://:8080"] {
            assert!(parse_advertised(text).is_err(), "{text}");
        }
    }
}
