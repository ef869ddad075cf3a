//! A running `kubechore serve`.

use std::ops::Deref;
use std::process::Command;

use serde_json::Value;

use super::{Client, Process, Response, eventually};

/// Dereferences to its [`Process`], for logs and signals.
pub struct Daemon {
    /// Signed in.
    pub api: Client,
    pub process: Process,
}

impl Daemon {
    pub const TOKEN: &str = "token-of-the-end-to-end-tests";

    /// Waits until the daemon listens, which may be before it is ready.
    #[track_caller]
    pub fn spawn(command: &mut Command) -> Self {
        let process = Process::spawn(command);
        let line: Value = serde_json::from_str(&process.await_log("\"listening\"")).unwrap();
        let url = line.get("fields").unwrap_or(&line)["url"].as_str().unwrap();
        Self { api: Client::new(url).with_token(Self::TOKEN), process }
    }

    #[track_caller]
    pub fn await_ready(&self) {
        eventually("the daemon to be ready", || self.api.get("/readyz").status == 200);
    }

    /// Runs a chore over HTTP and waits for it. `body` is JSON, or "" for none.
    #[track_caller]
    pub fn run(&self, chore: &str, body: impl ToString) -> Response {
        self.api.post(&format!("/v1/chores/{chore}/run"), body)
    }

    /// The chore's status, or null while the daemon doesn't know it.
    #[track_caller]
    pub fn chore(&self, name: &str) -> Value {
        let response = self.api.get(&format!("/v1/chores/{name}"));
        if response.status == 404 { Value::Null } else { response.ok() }
    }

    /// The chore's run records, newest first.
    #[track_caller]
    pub fn runs(&self, chore: &str) -> Vec<Value> {
        serde_json::from_value(self.api.get(&format!("/v1/runs?chore={chore}")).ok()["items"].take()).unwrap()
    }

    /// Waits for a run that has ended and is `wanted`.
    #[track_caller]
    pub fn await_run(&self, chore: &str, wanted: impl Fn(&Value) -> bool) -> Value {
        eventually(&format!("a matching run of {chore}"), || {
            self.runs(chore).into_iter().find(|run| run["status"] != "running" && wanted(run))
        })
    }
}

impl Deref for Daemon {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}
