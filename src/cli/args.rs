//! The flags that commands share.

use std::path::PathBuf;

#[derive(Debug, Clone, clap::Args)]
#[command(next_help_heading = "Global options")]
pub struct Global {
    /// The kubeconfig file [default: $KUBECONFIG, ~/.kube/config, then the Pod's ServiceAccount]
    #[arg(long, global = true, env = "KUBECHORE_KUBECONFIG", value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig context
    #[arg(long, global = true, env = "KUBECHORE_CONTEXT", value_name = "NAME")]
    pub context: Option<String>,
    /// The installation's namespace, where state lives. It never scopes a script [default: the context's]
    #[arg(short, long, global = true, env = "KUBECHORE_NAMESPACE", value_name = "NAME")]
    pub namespace: Option<String>,
    /// The form of results
    #[arg(short, long, global = true, env = "KUBECHORE_OUTPUT", default_value = "text", value_name = "FORMAT")]
    pub output: Output,
    /// The folder of scripts
    #[arg(long, global = true, env = "KUBECHORE_SCRIPTS", default_value = "scripts", value_name = "DIR")]
    pub scripts: PathBuf,
    /// The folder of chore files
    #[arg(long, global = true, env = "KUBECHORE_SCHEDULES", default_value = "schedules", value_name = "DIR")]
    pub schedules: PathBuf,
    /// The daemon's config: other clusters, credentials and ceilings
    #[arg(long, global = true, env = "KUBECHORE_CONFIG", value_name = "FILE")]
    pub config: Option<PathBuf>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Output {
    Text,
    Json,
}

/// Wrong usage, which exits with status 2.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Usage(pub String);

/// Scripts have threads of their own, so one thread is enough to move bytes, and it saves hand-overs.
pub fn runtime() -> std::io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_multi_thread().worker_threads(1).thread_name("io").enable_all().build()
}
