//! Reads and validates the files that users write.

pub mod test_file;
pub mod yaml;
