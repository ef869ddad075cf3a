//! Leader election on a Lease. No decision compares the clocks of two machines.

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::{Cluster, Request};
use crate::fault::Fault;
use crate::kubernetes::decode;

mod fence;

pub use fence::Fence;

pub const LEASE_NAME: &str = "kubechore-leader";
const URL_ANNOTATION: &str = "kubechore.dev/url";
/// A follower takes over once it has seen no renewal for this long.
const LEASE_DURATION: Duration = Duration::from_secs(15);
/// A leader starts no write later than this after it began its last successful renewal.
const RENEW_DEADLINE: Duration = Duration::from_secs(10);
const RENEW_EVERY: Duration = Duration::from_secs(2);
const POLL_EVERY: Duration = Duration::from_secs(1);
const CALL_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Debug, Clone, PartialEq)]
pub struct Leader {
    pub identity: String,
    /// Where its HTTP API listens.
    pub url: String,
}

#[derive(Debug, Clone, Default)]
struct Standing {
    leader: Option<Leader>,
    term: Option<Fence>,
}

/// Who leads, as far as this replica knows.
#[derive(Clone)]
pub struct Leadership {
    identity: Arc<str>,
    standing: watch::Sender<Standing>,
}

impl Leadership {
    /// A follower, until `lead_alone` or `campaign`.
    pub fn new(identity: &str) -> Self {
        Self { identity: identity.into(), standing: watch::Sender::default() }
    }

    pub fn identity(&self) -> &str {
        &self.identity
    }

    pub fn is_leader(&self) -> bool {
        self.term().is_some()
    }

    pub fn leader(&self) -> Option<Leader> {
        let leader = self.standing.borrow().leader.clone();
        leader.filter(|leader| leader.identity != *self.identity || self.is_leader())
    }

    /// The fence of the present term, if this replica leads.
    pub fn term(&self) -> Option<Fence> {
        self.standing.borrow().term.clone().filter(Fence::is_open)
    }

    /// Waits until this replica leads.
    pub async fn elected(&self) -> Fence {
        let mut changes = self.standing.subscribe();
        loop {
            if let Some(fence) = self.term() {
                return fence;
            }
            let _ = changes.changed().await;
        }
    }

    /// Waits until `fence` has closed.
    pub async fn deposed(&self, fence: &Fence) {
        let _ = self.standing.subscribe().wait_for(|_| !fence.is_open()).await;
    }

    /// Leads for good, with no Lease.
    pub fn lead_alone(&self, url: &str) {
        let leader = Leader { identity: self.identity.to_string(), url: url.into() };
        self.standing.send_replace(Standing { leader: Some(leader), term: Some(Fence::open()) });
    }

    /// Takes part in elections until `resign`, then hands the Lease back.
    pub async fn campaign(self, cluster: Cluster, namespace: String, url: String, resign: CancellationToken) {
        let me = Leader { identity: self.identity.to_string(), url };
        let leases = format!("/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases");
        let mut candidate = Candidate { cluster, leases, me, seen: None, term: None, tenure: Value::Null };
        let mut last_problem = None;
        while !resign.is_cancelled() {
            let problem = candidate.step().await.err().map(|fault| fault.message);
            if let Some(problem) = problem.as_ref().filter(|_| problem != last_problem) {
                tracing::warn!("leader election: {problem}");
            }
            self.standing.send_replace(Standing { leader: candidate.holder(), term: candidate.term.clone() });
            let pause = if candidate.term.is_some() && problem.is_none() { RENEW_EVERY } else { POLL_EVERY };
            last_problem = problem;
            resign.run_until_cancelled(tokio::time::sleep(pause)).await;
        }
        if let Err(fault) = candidate.release().await {
            tracing::warn!("could not hand back the Lease, so takeover will wait for it to expire: {fault}");
        }
        self.standing.send_replace(Standing::default());
    }
}

struct Candidate {
    cluster: Cluster,
    leases: String,
    me: Leader,
    /// The Lease as last read or written, and when that version was first seen.
    seen: Option<(Value, Instant)>,
    term: Option<Fence>,
    /// The `tenure` of the Lease as this replica last wrote it.
    tenure: Value,
}

impl Candidate {
    fn holder(&self) -> Option<Leader> {
        let (lease, _) = self.seen.as_ref().filter(|(_, since)| since.elapsed() <= LEASE_DURATION)?;
        let identity = lease["spec"]["holderIdentity"].as_str().filter(|holder| !holder.is_empty())?;
        let url = lease["metadata"]["annotations"][URL_ANNOTATION].as_str().unwrap_or_default();
        Some(Leader { identity: identity.into(), url: url.into() })
    }

    fn is_held_by_another(&self) -> bool {
        self.holder().is_some_and(|holder| holder.identity != self.me.identity)
    }

    async fn step(&mut self) -> Result<(), Fault> {
        let stored = self.read().await?;
        if self.is_held_by_another() {
            self.end_term();
            return Ok(());
        }
        let started = Instant::now();
        let now = json!(Timestamp::now().strftime("%Y-%m-%dT%H:%M:%S%.6fZ").to_string());
        let mut lease = stored.clone().unwrap_or_else(
            || json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": LEASE_NAME}}),
        );
        if lease["spec"]["holderIdentity"] != self.me.identity {
            lease["spec"]["acquireTime"] = now.clone();
            lease["spec"]["leaseTransitions"] =
                json!(lease["spec"]["leaseTransitions"].as_u64().map_or(0, |count| count + 1));
        }
        lease["metadata"]["annotations"][URL_ANNOTATION] = json!(self.me.url);
        lease["spec"]["holderIdentity"] = json!(self.me.identity);
        lease["spec"]["leaseDurationSeconds"] = json!(LEASE_DURATION.as_secs());
        lease["spec"]["renewTime"] = now;
        // The resourceVersion in a stored Lease makes this a compare-and-swap.
        let request = if stored.is_some() {
            Request::replace(self.path(), &lease)
        } else {
            Request::create(&self.leases, &lease)
        };
        let written = self.cluster.send(bounded(request)).await?;
        let written: Value = decode(&written)?;
        // If nobody else has led meanwhile, all that this replica knows and has queued still holds.
        let is_unbroken = std::mem::replace(&mut self.tenure, tenure(&written)) == self.tenure;
        self.seen = Some((written, Instant::now()));
        match &self.term {
            Some(fence) if is_unbroken || fence.is_open() => fence.extend(started + RENEW_DEADLINE),
            _ => {
                self.end_term();
                self.term = Some(Fence::until(started + RENEW_DEADLINE));
            }
        }
        Ok(())
    }

    /// A deleted Lease stays in `seen`, because its holder may believe that it leads until it would have expired.
    async fn read(&mut self) -> Result<Option<Value>, Fault> {
        let Some(body) = self.cluster.send_optional(bounded(Request::get(self.path()))).await? else { return Ok(None) };
        let lease: Value = decode::<serde_json::Map<String, Value>>(&body)?.into();
        if self.seen.as_ref().is_none_or(|(seen, _)| seen["spec"] != lease["spec"]) {
            self.seen = Some((lease.clone(), Instant::now()));
        }
        Ok(Some(lease))
    }

    fn end_term(&mut self) {
        if let Some(fence) = self.term.take() {
            fence.end();
        }
    }

    async fn release(&mut self) -> Result<(), Fault> {
        self.end_term();
        if self.holder().is_none_or(|holder| holder.identity != self.me.identity) {
            return Ok(());
        }
        let Some(mut lease) = self.read().await?.filter(|_| !self.is_held_by_another()) else { return Ok(()) };
        lease["spec"]["holderIdentity"] = json!("");
        self.cluster.send(bounded(Request::replace(self.path(), &lease))).await.map(drop)
    }

    fn path(&self) -> String {
        format!("{}/{LEASE_NAME}", self.leases)
    }
}

/// What changes whenever the Lease passes to another holder, or is made anew.
fn tenure(lease: &Value) -> Value {
    json!([lease["metadata"]["uid"], lease["spec"]["leaseTransitions"], lease["spec"]["acquireTime"]])
}

fn bounded(request: Request) -> Request {
    request.without_retry().until(Instant::now() + CALL_TIMEOUT)
}
