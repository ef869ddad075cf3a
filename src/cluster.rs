//! Everything that talks to a Kubernetes API server.

mod client;
mod connect;
mod discovery;
pub mod embedded;
pub mod events;
pub mod lease;
mod list;
pub mod packed;
mod port_forward;
mod request;
mod session;
pub mod state;
pub mod views;
pub mod watch;

pub use client::{Answer, Cluster, Clusters};
pub use connect::connect;
pub use list::Paging;
pub use request::{PatchKind, Request};
pub use session::Link;
