//! Tools for script authors.

pub mod rbac;
pub mod testing;
