//! Tools for script authors.

pub mod check;
pub mod definitions;
pub mod rbac;
pub mod scaffold;
pub mod testing;
