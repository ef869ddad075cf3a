//! The API server, the two replicas and the wires between them.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use parking_lot::{Mutex, MutexGuard, RwLock};
use serde_json::Value;

use super::journal::{Journal, Term};
use super::wire::Wire;
use super::workload::budget;
use crate::admission::balancer::balance;
use crate::fleet::{self, items};
use crate::support::{ControlPlane, Daemon, Project, eventually, free_port, repo_path};

pub struct Stage {
    replicas: [Mutex<Option<Replica>>; 2],
    journal: Mutex<Journal>,
    webhook_url: String,
    webhook_ports: [u16; 2],
    pub wires: [Wire; 2],
    pub project: Project,
    pub outside: Arc<Outside>,
    /// Churn holds it to read, and a restart to write. So the test always knows what came of its own writes.
    pub api_is_up: RwLock<()>,
    pub plane: ControlPlane,
}

struct Replica {
    daemon: Arc<Daemon>,
    /// How many bytes of its log are in the journal.
    read: usize,
}

/// The health of KEB and of the billing sink.
#[derive(Default)]
pub struct Outside {
    pub is_failing: AtomicBool,
    pub keb_failures: AtomicUsize,
    pub sink_failures: AtomicUsize,
}

impl Outside {
    /// While they are failing, picks one of three ways to.
    pub fn failure(&self, count: &AtomicUsize) -> Option<usize> {
        self.is_failing.load(Ordering::SeqCst).then(|| count.fetch_add(1, Ordering::SeqCst) % 3)
    }
}

impl Stage {
    pub fn new(plane: ControlPlane) -> Self {
        fleet::install_crds(&plane);
        plane.install_crds(repo_path("tests/e2e/admission/k3k-crds.yaml"));
        let webhook_ports = [free_port(), free_port()];
        Self {
            replicas: Default::default(),
            journal: Mutex::default(),
            webhook_url: balance(webhook_ports.to_vec()),
            webhook_ports,
            wires: [Wire::new(&plane), Wire::new(&plane)],
            project: Project::on(&plane),
            outside: Arc::default(),
            api_is_up: RwLock::default(),
            plane,
        }
    }

    /// Starts the replica in place of one that has ended.
    pub fn start(&self, replica: usize) {
        let listen = format!("--webhook-listen=127.0.0.1:{}", self.webhook_ports[replica]);
        let url = format!("--webhook-url={}", self.webhook_url);
        let flags = ["--leader-elect", "--watch-timeout=10s", "--grace-period=2s", "--run-memory=128Mi", &url, &listen];
        let daemon = self.project.through(&self.wires[replica].proxy.kube).serve(&flags);
        *self.replicas[replica].lock() = Some(Replica { daemon: Arc::new(daemon), read: 0 });
    }

    /// Sends the signal, and returns whether the process ended well.
    pub fn end(&self, replica: usize, signal: &str) -> bool {
        let daemon = self.daemon(replica);
        daemon.signal(signal);
        let status = daemon.wait();
        self.journal().end_term(replica);
        status.success()
    }

    pub fn daemon(&self, replica: usize) -> Arc<Daemon> {
        Arc::clone(&self.replicas[replica].lock().as_ref().unwrap().daemon)
    }

    /// With all that has been logged so far.
    pub fn journal(&self) -> MutexGuard<'_, Journal> {
        let mut journal = self.journal.lock();
        for (index, replica) in self.replicas.iter().enumerate() {
            if let Some(Replica { daemon, read }) = &mut *replica.lock() {
                let logs = daemon.logs();
                logs[*read..].lines().for_each(|line| journal.read(index, line));
                *read = logs.len();
            }
        }
        journal
    }

    pub fn await_leader(&self) -> Term {
        eventually("a leader", || self.journal().term())
    }

    /// What keeps the installation from being whole: a leader, both replicas up, and every trigger at work.
    pub fn ailments(&self) -> Vec<String> {
        for daemon in [self.daemon(0), self.daemon(1)] {
            assert_eq!(daemon.exit_status(), None, "a replica has ended by itself");
        }
        let (term, panics) = {
            let journal = self.journal();
            (journal.term(), journal.panics.clone())
        };
        assert!(panics.is_empty(), "{panics:#?}");
        let Some(term) = term else { return vec!["no replica leads".into()] };
        let response = self.daemon(term.replica).api.get("/v1/chores");
        if response.status != 200 {
            return vec![format!("the leader answers {}", response.body)];
        }
        let chores = response.json();
        let is_at_work =
            |it: &Value| it["state"] == "active" || it["name"] == budget::CHORE && it["pause"]["by"] == "budget";
        let idle = items(&chores["items"]).iter().filter(|it| !is_at_work(it) || !it["loadError"].is_null());
        idle.map(|it| format!("{} is {}: {} {}", it["name"], it["state"], it["reason"], it["loadError"])).collect()
    }
}
