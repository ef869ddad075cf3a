//! Admission webhooks, with a real API server calling the daemon.

pub mod balancer;
mod certificates;
mod clusterset;
mod connections;
mod conversion;
mod gate;
pub mod k3k;
mod pods;
mod readiness;
mod registration;
pub mod rig;
mod verdicts;
