//! Reads and validates the files that users write.
