//! The Rhai engine, its sandbox and its standard library.
