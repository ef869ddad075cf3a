//! The demo's virtual clusters.
