//! The serve command.

use std::process::ExitCode;
use std::sync::Arc;

use super::args::{self, Global};
use super::logging;
use super::signals::Signals;
use crate::backend::Backend;
use crate::daemon;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    daemon: daemon::Options,
    #[command(flatten)]
    logging: logging::Options,
}

pub fn run(arguments: Arguments, global: &Global) -> anyhow::Result<ExitCode> {
    let _log = arguments.logging.start()?;
    let settings = Arc::new(global.settings()?);
    let folders =
        Some(global.folders()).filter(|folders| arguments.daemon.config_maps.is_none() || folders.schedules.exists());
    // This thread does nothing but drive it, so the lighter scheduler will do.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(async {
        let mut signals = Signals::new()?;
        let starting = async {
            let (clusters, namespace) = global.connect(&settings).await?;
            let backend = Backend::new(clusters, &settings, &namespace);
            daemon::start(arguments.daemon, folders, settings, &namespace, backend).await
        };
        let daemon = tokio::select! {
            daemon = starting => daemon?,
            () = signals.next() => return Ok(ExitCode::SUCCESS),
        };
        tracing::info!(url = daemon.url, "listening");
        if let Some(token) = &daemon.made_token {
            // On stdout, which keeps it out of the log.
            args::print(&format!("token: {token}\nconsole: {}/#token={token}\n", daemon.url));
        }
        signals.next().await;
        tracing::info!("stopping: running scripts may finish; a second signal ends them");
        tokio::select! {
            () = daemon.stop() => Ok(ExitCode::SUCCESS),
            () = signals.next() => Ok(ExitCode::FAILURE),
        }
    });
    // Scripts that outlived the grace period still use the runtime, so it must not be torn down under them.
    std::mem::forget(runtime);
    outcome
}
