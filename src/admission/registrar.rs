//! Keeps the certificate fresh, and the webhook configurations and conversions equal to the loaded chores.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context as _;
use base64::prelude::{BASE64_STANDARD, Engine};
use futures::FutureExt;
use serde_json::Value;
use tokio::sync::oneshot;

use self::conversions::Conversions;
use self::repairs::Repairs;
use super::certificates::Source;
use super::configuration::Configuration;
use super::conversion::converters;
use super::options::Endpoint;
use super::trust::Trust;
use super::webhook::{self, Hook, hooks};
use super::{Context, Readiness};
use crate::chore::status::TriggerHealth;
use crate::cluster::lease::Fence;
use crate::duration::backoff;
use crate::fault::{ErrorKind, Fault};
use crate::kubernetes::resource::ResourceName;
use crate::library::Snapshot;
use crate::listener::tls::Identity;

mod conversions;
mod repairs;

/// Polling needs only the right to get a few objects by name, and no two writers can chase each other.
const INTERVAL: Duration = Duration::from_secs(5);
const FIRST_RETRY: Duration = Duration::from_millis(100);
/// The API server learns of a new webhook through a watch of its own, a moment after it has stored it.
const TAKES_EFFECT: Duration = Duration::from_secs(1);
const CONTESTED: &str = "something keeps changing the settings of its webhooks, so they are put back ever less often: \
    compare `kubectl get validatingwebhookconfigurations,mutatingwebhookconfigurations -o yaml` with the triggers";

pub struct Registrar {
    context: Context,
    endpoint: Endpoint,
    source: Source,
    identity: Arc<Identity>,
    trust: Trust,
    ready: Readiness,
    /// Until its chores are in force, a replica registers them itself. A former Pod may hold the Lease for a long time.
    is_starting: bool,
    /// As the API server was last seen to have them.
    registered: Vec<Configuration>,
    repairs: [Repairs; 2],
    /// The webhooks whose foreign terms the log has named.
    narrowed: HashSet<String>,
    /// Why the server doesn't serve a resource that a trigger names.
    missing: HashMap<ResourceName, String>,
    problem: Option<String>,
}

/// What came of one attempt to register.
#[derive(Clone, Copy, PartialEq)]
enum Registration {
    Current,
    /// Another replica wrote first. The next pass starts from what it wrote.
    Overtaken,
    /// Something keeps undoing it.
    Contested,
}

impl Registrar {
    pub fn new(
        context: Context,
        endpoint: Endpoint,
        source: Source,
        identity: Arc<Identity>,
        ready: Readiness,
    ) -> Self {
        let (trust, registered, repairs, narrowed, missing, problem) = Default::default();
        Self {
            context,
            endpoint,
            source,
            identity,
            ready,
            trust,
            registered,
            repairs,
            narrowed,
            missing,
            problem,
            is_starting: true,
        }
    }

    /// Never returns. `tried` is dropped after the first pass, whatever came of it.
    pub async fn run(mut self, tried: oneshot::Sender<()>) {
        let mut tried = Some(tried);
        let mut unsettled_passes = 0;
        loop {
            let snapshot = self.context.library.borrow_and_update().clone();
            let was_leader = self.context.leadership.is_leader();
            let is_settled = self.pass(&snapshot).await;
            tried.take();
            unsettled_passes = if is_settled { 0 } else { unsettled_passes + 1 };
            let pause = if is_settled { INTERVAL } else { backoff(FIRST_RETRY, INTERVAL, unsettled_passes) };
            tokio::select! {
                Ok(()) = self.context.library.changed() => unsettled_passes = 0,
                _ = self.context.leadership.elected(), if !was_leader => {}
                () = tokio::time::sleep(pause) => {}
            }
        }
    }

    /// Returns whether nothing is left to wait for.
    async fn pass(&mut self, snapshot: &Snapshot) -> bool {
        self.report(snapshot);
        // A certificate that can't be read or renewed mustn't keep a removed chore registered.
        let offered = self.source.credentials().await.map(|credentials| self.trust.offer(credentials));
        let (context, endpoint) = (self.context.clone(), self.endpoint.clone());
        let mut conversions = Conversions::read(&context, &endpoint, snapshot).await;
        let registered = self.register(snapshot, &mut conversions).await.context("can't register webhooks");
        let registration = registered.as_ref().ok().copied();
        // Trying again mends none of these, and a rollout must not wait for them.
        let is_hopeless = self.context.dry_run
            || registration == Some(Registration::Contested)
            || registered.as_ref().is_err_and(is_refusal_of_content);
        let problem = offered.context("can't get a webhook certificate").and(registered).err();
        let problem = problem.map(|error| format!("{error:#}"));
        let problem = problem.or((registration == Some(Registration::Contested)).then(|| CONTESTED.into()));
        if let Some(new) = problem.as_ref().filter(|_| problem != self.problem) {
            tracing::warn!("{new}");
        }
        self.problem = problem;
        self.find_missing(snapshot).await;
        let are_registered = conversions.report(self.problem.as_deref());
        let are_registered = self.report(snapshot) && are_registered;
        if self.is_starting {
            let has_none = hooks(snapshot).next().is_none() && converters(snapshot).next().is_none();
            let are_in_force = are_registered && registration == Some(Registration::Current);
            self.note_readiness(
                has_none || is_hopeless || are_in_force,
                if has_none { Duration::ZERO } else { TAKES_EFFECT },
            );
        }
        are_registered && self.problem.is_none() && !self.trust.is_changing() && !self.is_starting
    }

    /// Once ready, a replica stays so: it answers reviews whatever becomes of their registration.
    fn note_readiness(&mut self, is_done: bool, delay: Duration) {
        let why_not = match &self.problem {
            // Otherwise a rollout would replace replicas that answer reviews with ones that fail every handshake.
            _ if !self.trust.is_serving() => "there is no webhook certificate yet; the log says why",
            _ if is_done => {
                self.is_starting = false;
                let ready = self.ready.clone();
                tokio::spawn(tokio::time::sleep(delay).map(move |()| ready.send_replace(Ok(()))));
                return;
            }
            Some(_) => "its webhooks can't be registered; the log says why",
            None => "its webhooks are not registered yet",
        };
        let _ = self.ready.send_replace(Err(why_not.into()));
    }

    async fn register(
        &mut self,
        snapshot: &Snapshot,
        conversions: &mut Conversions<'_>,
    ) -> anyhow::Result<Registration> {
        let read = Configuration::read_both(self.context.clusters.local(), &self.context.namespace).await;
        let bundles = read.iter().flatten().flat_map(Configuration::bundles).chain(conversions.bundles());
        let trusted = bundles.reduce(|all, one| &all & &one);
        // Any certificate is better than none, but a change waits until it is known to be safe.
        if (read.is_ok() && conversions.are_known() || !self.trust.is_serving())
            && let Some(credential) = self.trust.advance(trusted.as_ref(), Instant::now())
        {
            self.identity.set(Arc::clone(&credential.pair));
            tracing::info!("serving a new webhook certificate");
        }
        let mut configurations = read?;
        let mut outcomes = Vec::new();
        let term = self.context.leadership.term();
        if let Some(fence) = term.clone().or(self.is_starting.then(Fence::open)).filter(|_| self.trust.is_serving()) {
            if self.context.dry_run
                && !configurations.iter().flat_map(Configuration::webhooks).all(|entry| self.is_sent_here(entry))
            {
                anyhow::bail!(
                    "those of this namespace go to a daemon at another address, and a dry run must not replace them: use another -n"
                );
            }
            let bundle = BASE64_STANDARD.encode(String::from_iter(self.trust.bundle(trusted.as_ref(), Instant::now())));
            for configuration in &mut configurations {
                let wanted = self.wanted(snapshot, configuration, &bundle, term.is_some());
                outcomes.push(self.store(configuration, wanted, &fence).await);
            }
            if !self.context.dry_run {
                conversions.register(&bundle, &fence).await;
            }
        }
        self.registered = configurations.into();
        let outcomes = outcomes.into_iter().collect::<Result<Vec<_>, _>>()?;
        Ok(outcomes.into_iter().find(|outcome| *outcome != Registration::Current).unwrap_or(Registration::Current))
    }

    async fn store(
        &mut self,
        configuration: &mut Configuration,
        wanted: Vec<Value>,
        fence: &Fence,
    ) -> Result<Registration, Fault> {
        let (repairs, is_repair) =
            (&mut self.repairs[usize::from(configuration.mutating)], configuration.differs_in_settings(&wanted));
        for name in configuration.narrowed_by_others(&wanted) {
            if self.narrowed.insert(name.into()) {
                tracing::warn!(
                    "something has added terms to the webhook {name}, so it may review less than its trigger says"
                );
            }
        }
        if is_repair && repairs.must_wait(&wanted, Instant::now()) {
            return Ok(Registration::Contested);
        }
        match configuration.store(self.context.clusters.local(), &wanted, fence).await {
            Ok(()) if is_repair => repairs.note(wanted, Instant::now()),
            Err(fault) if matches!(fault.kind, ErrorKind::Conflict | ErrorKind::AlreadyExists) => {
                return Ok(Registration::Overtaken);
            }
            other => other?,
        }
        Ok(Registration::Current)
    }

    fn wanted(&self, snapshot: &Snapshot, configuration: &Configuration, bundle: &str, leads: bool) -> Vec<Value> {
        let of_this_kind = hooks(snapshot).filter(|hook| hook.trigger.mutating == configuration.mutating);
        let mut entries: Vec<Value> = of_this_kind.filter_map(|hook| self.entry(hook).ok()).collect();
        // A typo must not switch a policy off, so a chore that has never loaded keeps what it had.
        let is_unloaded = |(chore, _): (&str, &str)| {
            snapshot.entries.get(chore).map_or(snapshot.incomplete, |it| it.chore.is_none() && !it.braked)
        };
        // Only the leader takes a webhook away.
        let is_kept = |stored: &&Value| match webhook::owner(stored) {
            Some(owner) if leads => is_unloaded(owner),
            owner => owner.is_some() && entries.iter().all(|entry| entry["name"] != stored["name"]),
        };
        let kept = Vec::from_iter(configuration.webhooks().iter().filter(is_kept).cloned());
        entries.extend(kept);
        entries.sort_by_cached_key(|entry| webhook::owner(entry).map(|(chore, _)| chore.to_owned()));
        for entry in &mut entries {
            let (chore, trigger) = webhook::owner(entry).unwrap_or_default();
            entry["clientConfig"] = self.endpoint.client_config(&webhook::path(chore, trigger), bundle);
        }
        entries
    }

    fn is_sent_here(&self, entry: &Value) -> bool {
        let (chore, trigger) = webhook::owner(entry).unwrap_or_default();
        self.endpoint.is_in(&entry["clientConfig"], &webhook::path(chore, trigger))
    }

    fn entry(&self, hook: Hook<'_>) -> Result<Value, String> {
        hook.entry(&self.context.namespace, self.context.dry_run)
    }

    /// A trigger on a missing resource is registered all the same, so that no first object slips by.
    async fn find_missing(&mut self, snapshot: &Snapshot) {
        self.missing.clear();
        let resources: Vec<_> = hooks(snapshot).map(|hook| &hook.trigger.resource).collect();
        for resource in resources {
            if !self.missing.contains_key(resource)
                && let Err(fault) = self.context.clusters.local().resolve(resource).await
                && matches!(fault.kind, ErrorKind::NotFound | ErrorKind::Invalid)
            {
                self.missing.insert(resource.clone(), fault.message);
            }
        }
    }

    /// Says in the status what each trigger waits for, and returns whether all are registered.
    fn report(&self, snapshot: &Snapshot) -> bool {
        let mut all_registered = true;
        for hook in hooks(snapshot) {
            let waiting = match self.entry(hook) {
                Err(why) => Some(why),
                Ok(entry) if self.trust.is_serving() && self.registered.iter().any(|stored| stored.has(&entry)) => {
                    self.missing.get(&hook.trigger.resource).cloned()
                }
                Ok(_) => {
                    all_registered = false;
                    Some(self.problem.clone().unwrap_or_else(|| "the leader has not registered its webhook yet".into()))
                }
            };
            hook.report(&self.context.status, TriggerHealth { waiting, ..Default::default() });
        }
        all_registered
    }
}

fn is_refusal_of_content(error: &anyhow::Error) -> bool {
    error.downcast_ref::<Fault>().is_some_and(|fault| fault.kind == ErrorKind::Invalid)
}
