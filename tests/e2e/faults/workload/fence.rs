//! A replica starts a write only within ten seconds of renewing its Lease, and never once another leads.
//!
//! A write is dated by the script just before the call, not by its arrival. So no load on the machine makes it look
//! late, and the window that the docs leave to a paused process, between the check and the wire, is left here too.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use regex::Regex;
use serde_json::json;

use super::{Round, Workload, install_own};
use crate::faults::stage::Stage;
use crate::support::{Api, Mock, Reply, eventually};

const WINDOW: SignedDuration = SignedDuration::from_secs(10);
/// The daemon measures the window on the monotonic clock, and these times are from the wall clock.
const DRIFT: SignedDuration = SignedDuration::from_millis(250);

pub struct Fence {
    maps: Api,
    /// The round whose scribes are to go on, or 0.
    open_round: Arc<AtomicUsize>,
    _witness: Mock,
    checked: usize,
}

impl Fence {
    pub fn new(stage: &Stage) -> Self {
        let open_round = Arc::new(AtomicUsize::new(0));
        let round = Arc::clone(&open_round);
        let witness = Mock::start(move |request| {
            if request.method == "GET" {
                std::thread::sleep(Duration::from_millis(300));
            }
            Reply::text(if request.path == format!("/{}", round.load(Ordering::SeqCst)) { 200 } else { 410 }, "")
        });
        let namespace = stage.plane.namespace();
        let file = json!({
            "params": {"witness": witness.url},
            "triggers": [{"watch": "configmaps", "namespace": namespace, "fieldSelector": "metadata.name=round"}],
            "permissions": [
                {"resource": "configmaps", "verbs": ["patch"], "namespaces": [namespace]},
                {"url": witness.url, "methods": ["GET", "POST"]},
            ],
            "limits": {"timeout": "10m", "writes": 10_000},
        });
        install_own(stage, "scribe", "scribe.rhai", file);
        let maps = stage.plane.api("configmaps", &namespace);
        maps.create(json!({"metadata": {"name": "page"}}));
        Self { maps, open_round, _witness: witness, checked: 0 }
    }
}

impl Workload for Fence {
    fn begin(&mut self, stage: &Stage, round: &Round) {
        self.open_round.store(round.number, Ordering::SeqCst);
        let number = round.number.to_string();
        self.maps.apply(json!({"metadata": {"name": "round"}, "data": {"round": number}}));
        eventually("the leader's scribe to be in mid-run", || {
            let journal = stage.journal();
            journal.notes("scribing").iter().any(|note| Some(note.term) == journal.term() && note.text == number)
        });
    }

    fn audit(&mut self, stage: &Stage, _: &Round) -> Vec<String> {
        self.open_round.store(0, Ordering::SeqCst);
        let time = Regex::new(r"[0-9-]{10}T[0-9:.]+Z").unwrap();
        let mut complaints = Vec::new();
        self.checked = 0;
        for (replica, wire) in stage.wires.iter().enumerate() {
            let (journal, traffic) = (stage.journal(), wire.traffic());
            let posts = journal.notes("posted").iter().filter(|note| note.term.replica == replica);
            let writes = traffic.scribblings.iter().chain(posts.map(|note| &note.text));
            for at in writes.filter_map(|write| time.find(write)?.as_str().parse::<Timestamp>().ok()) {
                self.checked += 1;
                let renewals = &traffic.renewals[..traffic.renewals.partition_point(|renewed| *renewed <= at + DRIFT)];
                if renewals.last().is_none_or(|renewed| at > *renewed + WINDOW + DRIFT) {
                    complaints
                        .push(format!("replica {replica} began a write at {at}, too long after its last renewal"));
                }
                let newest = journal.terms().filter(|term| term.began < at).max_by_key(|term| term.began);
                if newest.is_some_and(|term| term.replica != replica) {
                    complaints.push(format!("replica {replica} began a write at {at}, when the other had taken over"));
                }
            }
        }
        complaints
    }

    fn tally(&self, stage: &Stage) -> Vec<(&'static str, usize)> {
        let refused = stage.journal().notes("refused").len();
        vec![("writes held against the Lease", self.checked), ("attempts to write by a deposed leader", refused)]
    }
}
