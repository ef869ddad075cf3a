//! Everything that talks to a Kubernetes API server.

pub mod embedded;
