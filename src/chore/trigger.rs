//! When a chore runs.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::cron::Schedule;
use super::watch::WatchTrigger;

use crate::kubernetes::resource::ResourceName;

#[derive(Debug, Clone, PartialEq)]
pub struct Trigger {
    pub name: String,
    pub kind: TriggerKind,
}

#[derive(Debug, Clone, PartialEq)]
pub enum TriggerKind {
    Cron(CronTrigger),
    Startup {
        retries: u32,
    },
    Watch(WatchTrigger),
    Admission(AdmissionTrigger),
    /// Between the versions of this custom resource.
    Convert(ResourceName),
    Hook(HookTrigger),
}

#[derive(Debug, Clone, PartialEq)]
pub struct CronTrigger {
    pub schedule: Schedule,
    pub catch_up_within: Duration,
    /// Further attempts after a failed one.
    pub retries: u32,
}

#[derive(Debug, Clone, PartialEq)]
pub struct HookTrigger {
    pub signature: Signature,
    /// The name of a signing key in the daemon's config.
    pub credential: String,
    /// Where the signature or the token is, if not in the usual header.
    pub header: Option<http::HeaderName>,
}

impl HookTrigger {
    /// What `event.caller` and the run record call its sender.
    pub fn caller(&self) -> String {
        format!("hook:{}", self.credential)
    }
}

/// How the sender of a hook proves that it has the key.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Signature {
    Github,
    Slack,
    HmacSha256,
    Token,
}

impl Signature {
    pub const ALL: [Self; 4] = [Self::Github, Self::Slack, Self::HmacSha256, Self::Token];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Github => "github",
            Self::Slack => "slack",
            Self::HmacSha256 => "hmac-sha256",
            Self::Token => "token",
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct AdmissionTrigger {
    pub mutating: bool,
    pub resource: ResourceName,
    /// `CREATE`, `UPDATE`, `DELETE` or `CONNECT`.
    pub operations: Vec<String>,
    pub failure_policy: FailurePolicy,
    /// Whole seconds from 1 to 30.
    pub timeout: Duration,
    /// A label selector as for `kubectl -l`. Empty for none.
    pub namespace_selector: String,
    /// A label selector as for `kubectl -l`. Empty for none.
    pub object_selector: String,
    /// Also review the daemon's namespace, kube-system, and node and control-plane identities.
    pub include_system: bool,
}

impl AdmissionTrigger {
    pub fn reviews_connect(&self) -> bool {
        self.operations.iter().any(|operation| operation == "CONNECT")
    }

    /// Why the API server would never call it, and the fix.
    pub fn why_never_called(&self) -> Option<(String, &'static str)> {
        let resource = &self.resource;
        let names_connect = self.reviews_connect();
        if resource.connect_options_kind().is_none() {
            // An aggregated API server may have such subresources of its own.
            let is_dead = names_connect && self.operations.len() == 1 && resource.subresource.is_none();
            return is_dead
                .then(|| (format!("nothing connects to `{resource}`"), "name a subresource, as in pods/exec"));
        }
        if !names_connect {
            return Some((format!("every request to `{resource}` is a CONNECT"), "remove `operations`"));
        }
        if !self.object_selector.is_empty() {
            let hint = "remove `objectSelector`, and read the object's labels in the script";
            return Some((format!("a request to `{resource}` has no labels to select by"), hint));
        }
        None
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
pub enum FailurePolicy {
    Fail,
    Ignore,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, utoipa::ToSchema, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum EventType {
    Cron,
    Startup,
    Http,
    Manual,
    Added,
    Modified,
    Deleted,
    Unmatched,
    Resync,
    Finalize,
    Child,
    Validate,
    Mutate,
    Convert,
    Hook,
}

impl EventType {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Cron => "cron",
            Self::Startup => "startup",
            Self::Http => "http",
            Self::Manual => "manual",
            Self::Added => "added",
            Self::Modified => "modified",
            Self::Deleted => "deleted",
            Self::Unmatched => "unmatched",
            Self::Resync => "resync",
            Self::Finalize => "finalize",
            Self::Child => "child",
            Self::Validate => "validate",
            Self::Mutate => "mutate",
            Self::Convert => "convert",
            Self::Hook => "hook",
        }
    }

    pub fn is_admission(self) -> bool {
        matches!(self, Self::Validate | Self::Mutate)
    }

    /// The API server waits for such a run. So every replica makes it, nothing holds it back, and it changes nothing.
    pub fn is_webhook(self) -> bool {
        self.is_admission() || self == Self::Convert
    }

    /// Someone has called for such a run, each time with a body of its own.
    pub fn is_call(self) -> bool {
        matches!(self, Self::Http | Self::Hook)
    }

    pub fn is_watch(self) -> bool {
        matches!(
            self,
            Self::Added
                | Self::Modified
                | Self::Deleted
                | Self::Unmatched
                | Self::Resync
                | Self::Finalize
                | Self::Child
        )
    }
}
