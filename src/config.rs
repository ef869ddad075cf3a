//! Reads and validates the files that users write.

mod brakes;
pub mod chore_file;
mod keys;
mod limits;
mod notify;
mod permissions;
mod reader;
mod settings_file;
mod tenants;
pub mod test_file;
pub mod text_file;
pub mod yaml;

#[cfg(any(test, fuzzing))]
pub use settings_file::parse as parse_settings;
pub use settings_file::{load_settings, settings_schema};
