//! Clients of a running daemon.

use std::process::ExitCode;

use super::args::Global;

#[derive(clap::Subcommand)]
pub enum Command {}

pub fn run(command: Command, _global: &Global) -> anyhow::Result<ExitCode> {
    match command {}
}
