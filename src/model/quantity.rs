//! Kubernetes quantities with exact arithmetic.
