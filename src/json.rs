//! JSON beyond what serde does: as text, in parts, by size, and as an HTTP response.

mod nullable;
pub mod parts;
pub mod reply;
mod size;
mod text;

pub use nullable::{drop_nulls, given};
pub use size::json_size;
pub use text::{JsonText, parse};
