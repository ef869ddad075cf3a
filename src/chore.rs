//! What a chore is: its name, triggers, permissions and limits, and the daemon's config that bounds them.

pub mod cron;
pub mod permission;
pub mod settings;
mod spec;
pub mod status;
mod trigger;

pub use spec::{ChoreSpec, DOMAIN, Limits, finalizer_name};
pub use trigger::{
    AdmissionTrigger, CronTrigger, EventType, FailurePolicy, Trigger, TriggerKind, WatchScope, WatchTrigger,
};
