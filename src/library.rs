//! Reads sources, compiles them and keeps the last good version of each chore.
