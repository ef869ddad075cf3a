//! Tools for script authors.

pub mod check;
pub mod definitions;
pub mod manifests;
pub mod rbac;
pub mod scaffold;
pub mod testing;
