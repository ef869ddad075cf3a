//! The daemon and the bundled chores in a small world of their own.

mod clusterset;
mod fleet;
