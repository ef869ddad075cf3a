//! Plain types and pure rules. Nothing here does I/O.

pub mod chore;
pub mod clock;
pub mod cron;
pub mod diagnostic;
pub mod diff;
pub mod digest;
pub mod duration;
pub mod event;
pub mod fault;
pub mod json_parts;
pub mod json_text;
pub mod nullable;
pub mod permission;
pub mod quantity;
pub mod recording;
pub mod resource;
pub mod run;
pub mod selector;
pub mod settings;
pub mod size;
pub mod status;
pub mod url_text;
