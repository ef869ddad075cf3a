//! The vocabulary of Kubernetes. Nothing here talks to a server.

mod api;
pub mod applied;
pub mod event;
pub mod exact;
pub mod lean;
mod list;
pub mod object;
pub mod partial;
pub mod path;
pub mod quantity;
pub mod resource;
pub mod selector;
pub mod strategic;

pub use api::Api;
pub use list::{Cursor, ListFilter, ListOptions};
pub use object::{Object, decode};
