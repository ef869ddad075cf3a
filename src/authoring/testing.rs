//! Runs test files on the embedded cluster.
