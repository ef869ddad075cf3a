//! The daemon and the bundled chores in a small world of their own.
