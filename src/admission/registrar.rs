//! Keeps the certificate fresh, and the webhook configurations and conversions equal to the loaded chores.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context as _;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;
use tokio::sync::oneshot;

use self::conversions::Conversions;
use super::Context;
use super::certificates::Source;
use super::configuration::Configuration;
use super::options::Endpoint;
use super::trust::Trust;
use super::webhook::{self, Hook, hooks};
use crate::chore::status::TriggerHealth;
use crate::duration::backoff;
use crate::fault::ErrorKind;
use crate::kubernetes::resource::ResourceName;
use crate::library::Snapshot;
use crate::listener::tls::Identity;

mod conversions;

/// Polling needs only the right to get a few objects by name, and no two writers can chase each other.
const INTERVAL: Duration = Duration::from_secs(5);
const FIRST_RETRY: Duration = Duration::from_millis(100);

pub struct Registrar {
    context: Context,
    endpoint: Endpoint,
    source: Source,
    identity: Arc<Identity>,
    trust: Trust,
    /// The entries that the API server was last seen to have, without their `clientConfig`.
    registered: Vec<Value>,
    /// Why the server doesn't serve a resource that a trigger names.
    missing: HashMap<ResourceName, String>,
    problem: Option<String>,
}

impl Registrar {
    pub fn new(context: Context, endpoint: Endpoint, source: Source, identity: Arc<Identity>) -> Self {
        let (trust, registered, missing, problem) = Default::default();
        Self { context, endpoint, source, identity, trust, registered, missing, problem }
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
        let problem = offered.context("can't get a webhook certificate").and(registered).err();
        let problem = problem.map(|error| format!("{error:#}"));
        if let Some(new) = problem.as_ref().filter(|_| problem != self.problem) {
            tracing::warn!("{new}");
        }
        self.problem = problem;
        self.find_missing(snapshot).await;
        let are_registered = conversions.report(self.problem.as_deref());
        self.report(snapshot) && are_registered && self.problem.is_none() && !self.trust.is_changing()
    }

    async fn register(&mut self, snapshot: &Snapshot, conversions: &mut Conversions<'_>) -> anyhow::Result<()> {
        let cluster = self.context.clusters.local();
        let read = Configuration::read_both(cluster, &self.context.namespace).await;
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
        let mut outcome = Ok(());
        if let Some(fence) = self.context.leadership.term().filter(|_| self.trust.is_serving()) {
            if self.context.dry_run
                && !configurations.iter().flat_map(Configuration::webhooks).all(|entry| self.is_sent_here(entry))
            {
                anyhow::bail!(
                    "those of this namespace go to a daemon at another address, and a dry run must not replace them: use another -n"
                );
            }
            let bundle = BASE64_STANDARD.encode(String::from_iter(self.trust.bundle(trusted.as_ref(), Instant::now())));
            for configuration in &mut configurations {
                let wanted = self.wanted(snapshot, configuration, &bundle);
                outcome = outcome.and(configuration.store(cluster, wanted, &fence).await);
            }
            if !self.context.dry_run {
                conversions.register(&bundle, &fence).await;
            }
        }
        self.registered = configurations.iter().flat_map(Configuration::webhooks).cloned().collect();
        for entry in self.registered.iter_mut().filter_map(Value::as_object_mut) {
            entry.remove("clientConfig");
        }
        match outcome {
            // Another replica wrote first. The next pass starts from what it wrote.
            Err(fault) if matches!(fault.kind, ErrorKind::Conflict | ErrorKind::AlreadyExists) => Ok(()),
            other => Ok(other?),
        }
    }

    fn wanted(&self, snapshot: &Snapshot, configuration: &Configuration, bundle: &str) -> Vec<Value> {
        let of_this_kind = hooks(snapshot).filter(|hook| hook.trigger.mutating == configuration.mutating);
        let mut entries: Vec<Value> = of_this_kind.filter_map(|hook| self.entry(hook).ok()).collect();
        // A typo must not switch a policy off, so a chore that has never loaded keeps what it had.
        let is_unloaded = |(chore, _): (&str, &str)| {
            snapshot.entries.get(chore).map_or(snapshot.incomplete, |it| it.chore.is_none() && !it.braked)
        };
        let kept = configuration.webhooks().iter().filter(|entry| webhook::owner(entry).is_some_and(is_unloaded));
        entries.extend(kept.cloned());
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
                Ok(entry) if self.trust.is_serving() && self.registered.contains(&entry) => {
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
