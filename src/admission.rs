//! Admission webhooks: certificates, registration, and turning a review into a run.
