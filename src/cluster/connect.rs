//! Connects to the local cluster, and to those that the config names.

use std::path::Path;
use std::time::{Duration, Instant};

use super::session::Session;
use super::{Cluster, Clusters, Request};
use crate::chore::settings::Settings;
use crate::fault::Fault;
use crate::kubeconfig::Source;

const PATIENCE: Duration = Duration::from_secs(8);

/// The clusters, and the namespace of the local context. Only the local cluster has to answer.
pub async fn connect(
    kubeconfig: Option<&Path>,
    context: Option<&str>,
    settings: &Settings,
) -> Result<(Clusters, String), Fault> {
    let (source, access) = Source::local(kubeconfig, context).map_err(Fault::unavailable)?;
    let (namespace, attempt) = (access.namespace.clone(), format!("tried {}, from {}", access.server, source.origin));
    let session = Session::new(source, Ok(access));
    // A plugin may wait for a person, so it has its own patience.
    session.link().await.map_err(|why| Fault::unavailable(why).during(&attempt))?;
    let local = Cluster::with_session("", session);
    local
        .send(Request::get("/version").until(Instant::now() + PATIENCE))
        .await
        .map_err(|fault| fault.during(attempt))?;

    let mut named = Vec::new();
    for (name, cluster) in &settings.clusters {
        let mut source = Source::file(&cluster.kubeconfig, cluster.context.as_deref());
        source.origin = format!("the kubeconfig of cluster `{name}`");
        let access = source.read();
        if let Err(why) = &access {
            tracing::warn!("{} is unusable: {why}", source.origin);
        }
        named.push(Cluster::with_session(name, Session::new(source, access)));
    }
    Ok((Clusters::new(local, named), namespace))
}
