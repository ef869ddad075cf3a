//! The command that removes webhook configurations.

use std::process::ExitCode;

use serde_json::json;

use super::args::{Global, Output, print, runtime};
use crate::admission;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Remove all admission webhooks of the installation in the namespace
    ///
    /// Use it when a daemon that is gone or down blocks writes. A daemon that still runs registers them again.
    Unregister,
}

pub fn run(Command::Unregister: Command, global: &Global) -> anyhow::Result<ExitCode> {
    let (removed, namespace) = runtime()?.block_on(async {
        let (clusters, namespace) = global.connect(&global.settings()?).await?;
        anyhow::Ok((admission::unregister(clusters.local(), &namespace).await?, namespace))
    })?;
    match global.output {
        Output::Json => print(&format!("{:#}\n", json!({"removed": removed}))),
        Output::Text if removed.is_empty() => anstream::eprintln!(
            "No webhooks are registered in {}. For an installation in another namespace, give -n.",
            admission::configuration_name(&namespace)
        ),
        Output::Text => removed.iter().for_each(|name| print(&format!("removed {name}\n"))),
    }
    Ok(ExitCode::SUCCESS)
}
