//! kubechore automates Kubernetes with small, sandboxed Rhai scripts.
//!
//! The product is the `kubechore` binary, and [`main`] is this library's whole public surface, unless it is
//! built for fuzzing.
//! `docs/architecture.md` explains the modules and the direction of their imports.

mod admission;
mod authoring;
mod backend;
mod brakes;
mod chore;
mod cli;
mod clock;
mod cluster;
mod config;
mod daemon;
mod demo;
mod diagnostic;
mod dispatch;
mod duration;
mod effect;
mod encoding;
mod fault;
#[cfg(fuzzing)]
pub mod fuzz;
#[cfg(all(test, not(fuzzing)))]
mod fuzz;
mod guard;
mod isolation;
mod journal;
mod json;
mod kubeconfig;
mod kubernetes;
mod library;
mod listener;
mod log_queue;
mod masker;
mod meter;
mod notification;
mod rehearsal;
mod run;
mod script;
mod status;
mod tls;
mod trigger;
mod undo;
mod web;

/// Runs the command line of this process and returns its exit status.
pub fn main() -> std::process::ExitCode {
    cli::main()
}
