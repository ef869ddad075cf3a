//! Everything that talks to a Kubernetes API server.

mod client;
mod connect;
mod discovery;
pub mod embedded;
pub mod events;
pub mod lease;
mod list;
mod request;
pub mod state;
pub mod watch;

pub use client::{Cluster, Clusters, MAY_HAVE_APPLIED};
pub use connect::connect;
pub use list::ListOptions;
pub use request::{PatchKind, Request};
