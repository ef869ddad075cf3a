//! One replica's way to the API server: what befalls its requests, and a record of those that checks need.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::{Mutex, MutexGuard};

use crate::fleet::instant;
use crate::support::{Kube, Mishap, Proxy, Request};

type Rule = Box<dyn FnMut(&Request) -> Option<Mishap> + Send>;

pub struct Wire {
    pub proxy: Proxy,
    traffic: Arc<Mutex<Traffic>>,
}

#[derive(Default)]
pub struct Traffic {
    rules: Vec<Rule>,
    /// How many requests have met a mishap.
    pub hits: usize,
    /// The `renewTime` of each write of the Lease that was passed on.
    pub renewals: Vec<Timestamp>,
    /// The body of each write by the chore `scribe`, whatever became of it.
    pub scribblings: Vec<String>,
    /// How often the Runtimes at each path were listed.
    pub runtime_lists: HashMap<String, usize>,
}

pub fn is_about_the_lease(request: &Request) -> bool {
    request.path.contains("/leases")
}

impl Wire {
    pub fn new(upstream: &Kube) -> Self {
        let wire = Self { proxy: Proxy::start(upstream), traffic: Arc::default() };
        let traffic = Arc::clone(&wire.traffic);
        wire.proxy.decide(move |request| traffic.lock().meet(request));
        wire
    }

    /// Asks `rule` about each request that no earlier rule took, until `heal`.
    pub fn disturb(&self, rule: impl FnMut(&Request) -> Option<Mishap> + Send + 'static) {
        self.traffic().rules.push(Box::new(rule));
    }

    pub fn heal(&self) {
        self.traffic().rules.clear();
        self.proxy.resume();
    }

    pub fn traffic(&self) -> MutexGuard<'_, Traffic> {
        self.traffic.lock()
    }
}

impl Traffic {
    fn meet(&mut self, request: &Request) -> Option<Mishap> {
        let mishap = self.rules.iter_mut().find_map(|rule| rule(request));
        self.hits += usize::from(mishap.is_some());
        if request.method == "GET" {
            if request.path.ends_with("/runtimes") && !request.is_watch() {
                *self.runtime_lists.entry(request.path.clone()).or_default() += 1;
            }
        } else if is_about_the_lease(request) && matches!(mishap, None | Some(Mishap::Delay(_))) {
            self.renewals.push(instant(&request.json()["spec"]["renewTime"]));
        } else if request.path.ends_with("/configmaps/page") || request.path.contains("/kubechore-state-scribe-") {
            self.scribblings.push(request.body.clone());
        }
        mishap
    }
}
