//! Tools for script authors.
