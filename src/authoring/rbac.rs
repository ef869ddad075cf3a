//! The least Roles and bindings for a set of chores.
