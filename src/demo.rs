//! The daemon and the bundled chores in a small world of their own.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow};
use clap::{CommandFactory, FromArgMatches};
use futures::future::BoxFuture;
use tempfile::TempDir;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use self::part::Part;
use crate::backend::{Backend, HttpRequest, HttpResponse, Transport};
use crate::clock::Clock;
use crate::cluster::embedded::Embedded;
use crate::cluster::{Cluster, Clusters};
use crate::config::load_settings;
use crate::daemon::{self, Daemon};
use crate::fault::Fault;
use crate::library::Folders;

mod access;
mod clusterset;
mod examples;
mod files;
mod fleet;
mod part;
mod playground;

pub use files::Folder;

const NAMESPACE: &str = "kubechore";

pub struct Demo {
    pub url: String,
    pub token: String,
    /// Lets kubectl and `kubechore run` reach the embedded cluster.
    pub kubeconfig: PathBuf,
    daemon: Daemon,
    stop: CancellationToken,
    _world: JoinSet<()>,
    _secrets: TempDir,
}

fn parts() -> Vec<Arc<dyn Part>> {
    vec![playground::part(), fleet::part(), clusterset::part(), examples::part()]
}

impl Demo {
    /// Runs the chores that [`Folder::fill`] put into `folder`.
    pub async fn start(listen: &str, folder: &Path) -> anyhow::Result<Self> {
        let (cluster, parts) = (Embedded::new(Clock::system()), parts());
        for part in &parts {
            part.seed(&cluster).map_err(|problem| anyhow!("can't fill the demo's cluster: {problem}"))?;
        }
        let stop = CancellationToken::new();
        let secrets = access::private_folder().context("can't make a temporary folder")?;
        let kubeconfig = access::serve_cluster(&cluster, secrets.path(), stop.clone()).await?;
        let (token, token_file) = access::make_token(secrets.path())?;

        let mut settings = load_settings(&folder.join(files::CONFIG))?;
        let clusters = Clusters::new(Cluster::new("", cluster.client()), vec![examples::garden(&mut settings)]);
        let settings = Arc::new(settings);
        let mut backend = Backend::new(clusters, &settings, NAMESPACE);
        backend.transport = Arc::new(Neighbours { cluster: cluster.clone(), parts: parts.clone() });
        let folders = Folders { scripts: folder.join("scripts"), schedules: folder.join("schedules") };
        let daemon =
            daemon::start(daemon_options(listen, token_file)?, Some(folders), settings, NAMESPACE, backend).await?;

        daemon.reviewer.clone().serve_embedded(&cluster);
        let mut tasks = JoinSet::new();
        for life in parts.into_iter().map(|part| part.live(cluster.clone())) {
            tasks.spawn(async {
                if let Err(problem) = life.await {
                    tracing::warn!(problem, "a part of the demo's world has stopped changing");
                }
            });
        }
        Ok(Self { url: daemon.url.clone(), token, kubeconfig, daemon, stop, _world: tasks, _secrets: secrets })
    }

    pub async fn stop(self) {
        self.daemon.stop().await;
        self.stop.cancel();
    }
}

/// The defaults of `serve`, untouched by variables that are meant for a real daemon.
fn daemon_options(listen: &str, token_file: PathBuf) -> anyhow::Result<daemon::Options> {
    let defaults = daemon::Options::command().mut_args(|flag| flag.env(None)).try_get_matches_from(["demo"])?;
    let mut options = daemon::Options::from_arg_matches(&defaults)?;
    options.grace_period = Duration::from_secs(2);
    options.admission.in_process = true;
    options.web.listen = listen.into();
    options.web.token_file = Some(token_file);
    Ok(options)
}

/// The servers that the parts play, in place of the network.
struct Neighbours {
    cluster: Embedded,
    parts: Vec<Arc<dyn Part>>,
}

impl Transport for Neighbours {
    fn send(&self, request: HttpRequest) -> BoxFuture<'_, Result<HttpResponse, Fault>> {
        Box::pin(async move {
            let asked = http::Request::builder().method(request.method).uri(request.url.as_str()).body(request.body);
            let answer =
                asked.ok().and_then(|asked| self.parts.iter().find_map(|part| part.answer(&self.cluster, &asked)));
            let (status, json) =
                answer.ok_or_else(|| Fault::unavailable("the demo has no network; `kubechore serve` has"))?;
            let headers = vec![("content-type".into(), "application/json".into())];
            Ok(HttpResponse { status, headers, body: json.to_string().into() })
        })
    }
}
