//! The vocabulary of Kubernetes. Nothing here talks to a server.

mod api;
pub mod lean;
pub mod object;
pub mod quantity;
pub mod resource;
pub mod selector;

pub use api::Api;
pub use object::{Object, decode};
