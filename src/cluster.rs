//! Everything that talks to a Kubernetes API server.

mod client;
mod connect;
mod discovery;
pub mod embedded;
pub mod events;
pub mod lease;
mod list;
mod object;
mod request;
pub mod state;
pub mod watch;

pub use client::{Cluster, Clusters, MAY_HAVE_APPLIED};
pub use connect::connect;
pub use discovery::Api;
pub use list::ListOptions;
pub use object::{Object, decode};
pub use request::{PatchKind, Request};
