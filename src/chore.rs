//! What a chore is: its name, triggers, permissions and limits, and the daemon's config that bounds them.

mod account;
pub mod brakes;
pub mod cron;
mod name;
pub mod permission;
pub mod settings;
mod spec;
pub mod status;
mod trigger;
mod watch;

pub use account::Account;
pub use name::{ChoreName, DOMAIN, TENANT_LABEL, finalizer_prefix, labels_for, party_of, shortened, tenant_of};
pub use spec::{ChoreSpec, Limits, Reach};
pub use trigger::{
    AdmissionTrigger, CronTrigger, EventType, FailurePolicy, HookTrigger, Signature, Trigger, TriggerKind,
};
pub use watch::{Index, OWNER_INDEX, WatchScope, WatchTrigger};
