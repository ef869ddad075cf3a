//! Finds the credentials of each cluster, as kubectl does.

use std::path::Path;
use std::time::{Duration, Instant};

use kube::config::{KubeConfigOptions, Kubeconfig};

use super::{Cluster, Clusters, Request};
use crate::chore::settings::Settings;
use crate::fault::{Fault, causes};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(4);

/// The clusters, and the namespace of the local context. Only the local cluster has to answer.
pub async fn connect(
    kubeconfig: Option<&Path>,
    context: Option<&str>,
    settings: &Settings,
) -> Result<(Clusters, String), Fault> {
    let (config, origin) = local_config(kubeconfig, context).await.map_err(Fault::unavailable)?;
    let (namespace, server) = (config.default_namespace.clone(), config.cluster_url.to_string());
    let local = Cluster::new("", client(config).map_err(|why| Fault::unavailable(why).during(&origin))?);
    let probe = Request::get("/version").until(Instant::now() + 2 * CONNECT_TIMEOUT);
    local.send(probe).await.map_err(|fault| fault.during(format!("tried {server}, from {origin}")))?;

    let mut named = Vec::new();
    for (name, access) in &settings.clusters {
        let config = file_config(Kubeconfig::read_from(&access.kubeconfig), access.context.as_deref()).await;
        let client =
            config.and_then(client).map_err(|why| format!("the kubeconfig of cluster `{name}` is unusable: {why}"));
        if let Err(why) = &client {
            tracing::warn!("{why}");
        }
        named.push(Cluster::from_attempt(name, client));
    }
    Ok((Clusters::new(local, named), namespace))
}

async fn local_config(kubeconfig: Option<&Path>, context: Option<&str>) -> Result<(kube::Config, String), String> {
    let origin = match (kubeconfig, std::env::var("KUBECONFIG")) {
        (Some(path), _) => format!("--kubeconfig {}", path.display()),
        (None, Ok(paths)) if !paths.is_empty() => format!("KUBECONFIG={paths}"),
        (None, _) => "~/.kube/config".into(),
    };
    let why = match file_config(kubeconfig.map_or_else(Kubeconfig::read, Kubeconfig::read_from), context).await {
        Ok(config) => return Ok((config, origin)),
        Err(why) => format!("tried {origin}: {why}"),
    };
    // Whoever names a cluster must never be given another.
    if context.is_some() || !origin.starts_with('~') {
        return Err(why);
    }
    let config =
        kube::Config::incluster().map_err(|error| format!("{why}; tried the Pod's ServiceAccount: {error}"))?;
    Ok((config, "the Pod's ServiceAccount".into()))
}

async fn file_config(
    file: Result<Kubeconfig, kube::config::KubeconfigError>,
    context: Option<&str>,
) -> Result<kube::Config, String> {
    // A parse error goes on to quote the file, which holds credentials.
    let first_line =
        |error: kube::config::KubeconfigError| error.to_string().lines().next().unwrap_or_default().to_owned();
    let options = KubeConfigOptions { context: context.map(Into::into), ..Default::default() };
    kube::Config::from_custom_kubeconfig(file.map_err(first_line)?, &options).await.map_err(first_line)
}

fn client(mut config: kube::Config) -> Result<kube::Client, String> {
    // kube's own retry repeats a POST after a 504, which can create an object twice.
    config.default_retry = false;
    config.connect_timeout = Some(CONNECT_TIMEOUT);
    config.write_timeout = None;
    kube::Client::try_from(config).map_err(|error| causes(&error))
}
