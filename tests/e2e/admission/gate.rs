//! Holds admitted objects back from being stored, which stretches a race from milliseconds to as long as a test likes.

use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use serde_json::json;

use super::k3k::Tenant;
use crate::support::eventually;

/// A webhook that never answers. The API server waits for it, and goes on once it hangs up.
pub struct Gate {
    held: Arc<Mutex<Option<Vec<TcpStream>>>>,
}

impl Gate {
    pub fn install(tenant: &Tenant) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let webhook = json!({
            "name": "gate.example.com",
            "clientConfig": {"url": format!("https://{}", listener.local_addr().unwrap())},
            "rules": [{"apiGroups": ["k3k.io"], "apiVersions": ["*"], "resources": ["*"], "operations": ["CREATE", "UPDATE"]}],
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": tenant.target}},
            "failurePolicy": "Ignore", "timeoutSeconds": 30, "sideEffects": "None", "admissionReviewVersions": ["v1"],
        });
        let (gate, was_called) = (Self { held: Arc::default() }, Arc::new(AtomicBool::new(false)));
        let (held, called) = (Arc::clone(&gate.held), Arc::clone(&was_called));
        std::thread::spawn(move || {
            for call in listener.incoming().flatten() {
                called.store(true, Ordering::Relaxed);
                if let Some(held) = &mut *held.lock() {
                    held.push(call);
                }
            }
        });
        tenant.configurations("validating").create(json!({"metadata": {"name": tenant.target}, "webhooks": [webhook]}));
        eventually("the API server to call the gate", || {
            tenant.try_out_cluster(json!({}));
            was_called.load(Ordering::Relaxed)
        });
        gate
    }

    /// Runs `write`, and lets nothing be stored until `may_open`.
    pub fn hold<T: Send>(&self, may_open: impl FnMut() -> bool, write: impl FnOnce() -> T + Send) -> T {
        *self.held.lock() = Some(Vec::new());
        std::thread::scope(|scope| {
            let writing = scope.spawn(write);
            eventually("the gate's cue", may_open);
            *self.held.lock() = None;
            writing.join().unwrap()
        })
    }
}
