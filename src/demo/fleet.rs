//! The demo's fleet.
