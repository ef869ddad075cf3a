//! The API server's webhooks: serves the `validate`, `mutate` and `convert` triggers, and registers them.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context as _;
use tokio::net::TcpListener;
use tokio::sync::{oneshot, watch};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use crate::chore::status::TriggerHealth;
use crate::cluster::Clusters;
use crate::cluster::lease::Leadership;
use crate::library::Library;
use crate::listener::tls::Identity;
use crate::listener::{self};
use crate::status::StatusRegistry;

mod amendments;
mod certificates;
mod configuration;
mod conversion;
mod definition;
mod matching;
mod options;
mod registrar;
mod request;
mod review;
mod routes;
mod trust;
mod verdict;
mod webhook;

pub use certificates::WEBHOOK_SECRET;
pub use configuration::{configuration_name, unregister};
pub use matching::Skip;
pub use options::Options;
pub use request::Request;
pub use review::{Reviewer, review};
pub use webhook::Hook;
use webhook::hooks;

/// How long start-up waits for a certificate and a first registration. After that they go on in the background.
const START_TIMEOUT: Duration = Duration::from_secs(10);
/// The API server doesn't resend a review that crossed with the closing of its connection. So for this long before the
/// listener closes, each answer asks it to close the connection itself.
const LINGER: Duration = Duration::from_millis(500);
const NOT_SERVED: &str = "the API server has no way to call this daemon: start it with --webhook-service NAME or --webhook-url URL, or set the chart's webhook.always";

/// What it takes to register webhooks.
#[derive(Clone)]
pub struct Context {
    pub library: Library,
    pub status: StatusRegistry,
    pub leadership: Leadership,
    pub clusters: Clusters,
    pub namespace: String,
    pub dry_run: bool,
}

pub struct Webhooks {
    /// Ends once the reviews in flight are answered.
    pub done: JoinHandle<()>,
    /// `Ok` once the chores that loaded at the start are in force. It waits for no Lease, cache or broken chore.
    pub ready: watch::Receiver<Result<(), String>>,
}

type Readiness = watch::Sender<Result<(), String>>;

/// Serves until `stop`.
pub async fn start(
    options: Options,
    context: Context,
    reviewer: Reviewer,
    stop: CancellationToken,
) -> anyhow::Result<Webhooks> {
    let Some(address) = options.listen_address()? else {
        let done = tokio::spawn(async move {
            if !options.in_process {
                stop.run_until_cancelled(report_unserved(context.library, context.status)).await;
            }
        });
        return Ok(Webhooks { done, ready: Readiness::new(Ok(())).subscribe() });
    };
    let socket = TcpListener::bind(address)
        .await
        .with_context(|| format!("can't listen for webhook calls on {address}: choose another --webhook-listen"))?;
    let address = socket.local_addr()?;
    let endpoint = options.endpoint(address, &context.namespace)?;
    let source = certificates::Source::new(options.webhook_cert_dir, &endpoint.host(), &context)?;
    tracing::info!(%address, "serving webhooks");

    let identity = Arc::new(Identity::default());
    let (router, close) = (routes::router(reviewer, stop.clone()), CancellationToken::new());
    let serving = listener::serve(socket, router, Some(identity.server_config()?), close.clone());
    let (readiness, ready) = watch::channel(Err("its webhooks are not registered yet".into()));
    let (tried, first_try) = oneshot::channel();
    let registering = registrar::Registrar::new(context, endpoint, source, identity, readiness).run(tried);
    let done = tokio::spawn(async move {
        tokio::join!(serving, async {
            stop.run_until_cancelled(registering).await;
            tokio::time::sleep(LINGER).await;
            close.cancel();
        });
    });
    let _ = tokio::time::timeout(START_TIMEOUT, first_try).await;
    Ok(Webhooks { done, ready })
}

async fn report_unserved(mut library: Library, status: StatusRegistry) {
    loop {
        let snapshot = library.borrow_and_update().clone();
        for hook in hooks(&snapshot) {
            hook.report(&status, TriggerHealth { waiting: Some(NOT_SERVED.into()), ..Default::default() });
        }
        conversion::converters(&snapshot).for_each(|converter| converter.report(&status, Some(NOT_SERVED.into())));
        if library.changed().await.is_err() {
            return;
        }
    }
}
