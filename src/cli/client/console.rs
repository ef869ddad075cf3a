//! `kubechore console`: serves an installation's console on this machine, through the tunnel.

use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Context;
use axum::Router;
use axum::body::{Body, to_bytes};
use axum::extract::{Request, State};
use axum::response::{IntoResponse, Redirect, Response};
use http::{Method, StatusCode, header};
use parking_lot::Mutex;
use serde::de::IgnoredAny;
use serde_json::json;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use super::connection::{Connection, TokenOptions};
use super::tunnel::Tunnel;
use crate::cli::args::{Global, Output, print};
use crate::cli::signals::Signals;
use crate::listener;
use crate::web::{ApiError, StaticToken, bearer};

/// More than the daemon takes, so that the refusal is its own.
const MAX_BODY: usize = 4 << 20;

#[derive(clap::Args)]
#[group(id = "console")]
pub struct Options {
    /// The port on 127.0.0.1 [default: any free one]
    #[arg(long)]
    port: Option<u16>,
    /// Only print the link
    #[arg(long)]
    no_browser: bool,
    #[command(flatten)]
    token: TokenOptions,
}

struct Site {
    tunnel: Arc<Tunnel>,
    /// Keeps out the other users of this machine, and other sites in the browser. It never leaves this process.
    token: StaticToken,
    link: String,
    /// A path that leads to `link` once. Others can read the browser's command line, so that holds only this.
    ticket: Mutex<Option<String>>,
}

pub async fn run(options: Options, global: &Global) -> anyhow::Result<ExitCode> {
    let token = options.token.read()?;
    let tunnel = Arc::new(Tunnel::new(global, token.as_deref()).await?);
    // What stands in the way is easier to read here than in a browser.
    Connection::through(tunnel.clone(), token)?.get::<IgnoredAny>(&["status"], &[]).await?;

    let port = options.port.unwrap_or(0);
    let socket = TcpListener::bind(("127.0.0.1", port)).await.context("can't listen: give another --port")?;
    let (url, (token, text)) = (format!("http://{}", socket.local_addr()?), StaticToken::random()?);
    let (link, ticket) = (format!("{url}/#token={text}"), format!("/open/{}", uuid::Uuid::new_v4()));
    let mut signals = Signals::new()?;
    match global.output {
        Output::Text => print(&format!("console: {link}\n")),
        Output::Json => print(&format!("{}\n", json!({"url": url, "link": link}))),
    }
    anstream::eprintln!("The link acts as you in `{}`, until you press Ctrl-C.", tunnel.namespace);
    if !options.no_browser && open::that_detached(format!("{url}{ticket}")).is_err() {
        anstream::eprintln!("No browser could be started, so open the link yourself.");
    }
    let site = Site { tunnel, token, link, ticket: Mutex::new((!options.no_browser).then_some(ticket)) };
    let router = Router::new().fallback(relay).with_state(Arc::new(site));
    tokio::select! {
        () = listener::serve(socket, router, None, CancellationToken::new()) => {}
        () = signals.next() => {}
    }
    Ok(ExitCode::SUCCESS)
}

async fn relay(State(site): State<Arc<Site>>, request: Request) -> Result<Response, ApiError> {
    let (head, body) = request.into_parts();
    let path = head.uri.path();
    if site.ticket.lock().take_if(|ticket| ticket == path).is_some() {
        return Ok(Redirect::to(&site.link).into_response());
    }
    let is_public = head.method == Method::GET && (path == "/" || path.starts_with("/console/"));
    if !is_public && !bearer(&head.headers).is_some_and(|offered| site.token.matches(offered)) {
        return Err(ApiError::new(StatusCode::UNAUTHORIZED, "open the link that `kubechore console` printed"));
    }
    let body = to_bytes(body, MAX_BODY).await.map_err(|_| ApiError::invalid("the body is too large or cut short"))?;
    let target = head.uri.path_and_query().map_or("/", |target| target.as_str());
    let outgoing = http::Request::builder().method(&head.method).uri(target).body(body).map_err(ApiError::internal)?;
    let answer = site.tunnel.send(outgoing).await;
    let mut answer = answer.map_err(|error| ApiError::new(StatusCode::BAD_GATEWAY, format!("{error:#}")))?;
    answer.headers_mut().remove(header::CONNECTION);
    Ok(answer.map(Body::new))
}
