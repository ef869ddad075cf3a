//! The flags that commands share.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow};

use crate::chore::settings::Settings;
use crate::cluster::Clusters;
use crate::kubernetes::resource::is_dns_label;
use crate::library::Folders;
use crate::{cluster, config, kubeconfig};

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

impl Global {
    pub fn settings(&self) -> anyhow::Result<Settings> {
        Ok(self.config.as_deref().map(config::load_settings).transpose()?.unwrap_or_default())
    }

    pub fn folders(&self) -> Folders {
        Folders { scripts: self.scripts.clone(), schedules: self.schedules.clone() }
    }

    /// The clusters, and the installation's namespace.
    pub async fn connect(&self, settings: &Settings) -> anyhow::Result<(Clusters, String)> {
        let given = self.given_namespace()?;
        let (clusters, namespace) = cluster::connect(self.kubeconfig.as_deref(), self.context.as_deref(), settings).await.map_err(|fault| {
            anyhow!("no cluster to work on: {fault}\nName one with --kubeconfig, or try kubechore without a cluster: kubechore demo")
        })?;
        Ok((clusters, given.unwrap_or(namespace)))
    }

    /// The installation's namespace, for a command that needs no cluster.
    pub fn namespace_offline(&self) -> Result<String, Usage> {
        let of_context = || kubeconfig::local_namespace(self.kubeconfig.as_deref(), self.context.as_deref());
        Ok(self.given_namespace()?.or_else(of_context).unwrap_or("default".into()))
    }

    fn given_namespace(&self) -> Result<Option<String>, Usage> {
        match &self.namespace {
            Some(name) if !is_dns_label(name) => {
                Err(Usage(format!("`{name}` is not a namespace: give -n lower-case letters, digits or -")))
            }
            given => Ok(given.clone()),
        }
    }
}

/// A file's text, or for `-` that of standard input.
pub fn read_input(file: &Path) -> anyhow::Result<String> {
    if file == Path::new("-") {
        return std::io::read_to_string(std::io::stdin()).context("can't read standard input");
    }
    std::fs::read_to_string(file).with_context(|| format!("can't read {}", file.display()))
}

/// Writes a result to stdout, in colour if that is a terminal. A closed pipe is no error.
pub fn print(text: &str) {
    let _ = anstream::stdout().write_all(text.as_bytes());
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
