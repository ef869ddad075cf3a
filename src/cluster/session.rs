//! Keeps a cluster's client in step with its credentials, which may be rotated, expire or be revoked.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::Mutex;

use crate::kubeconfig::{Access, Credentials, Source};

mod dial;
mod transport;

const REREAD_AFTER: Duration = Duration::from_secs(10);
/// Credentials that keep failing must not start a plugin for every request.
const RETRY_AFTER: Duration = Duration::from_secs(1);

/// A client, and what it was made from.
pub struct Link {
    pub client: kube::Client,
    pub access: Access,
    pub credentials: Credentials,
}

pub struct Session {
    pub origin: String,
    state: Arc<Mutex<State>>,
}

struct State {
    source: Source,
    /// As it was last read well.
    access: Result<Access, String>,
    /// `None` until the first request, so a plugin runs only for a cluster that is used.
    link: Option<Result<Arc<Link>, String>>,
    renewed_at: Instant,
    refused_at: Option<Instant>,
    /// Why the link is older than it should be.
    problem: Option<String>,
}

impl Session {
    /// `access` is what `source` has just given.
    pub fn new(source: Source, access: Result<Access, String>) -> Self {
        let origin = source.origin.clone();
        let state = State { source, access, link: None, renewed_at: Instant::now(), refused_at: None, problem: None };
        Self { origin, state: Arc::new(Mutex::new(state)) }
    }

    pub async fn link(&self) -> Result<Arc<Link>, String> {
        self.link_after(None).await
    }

    /// After a 401: a link with other credentials, if there are any.
    pub async fn replace(&self, refused: &Arc<Link>) -> Option<Arc<Link>> {
        self.link_after(Some(refused)).await.ok().filter(|link| !Arc::ptr_eq(link, refused))
    }

    async fn link_after(&self, refused: Option<&Arc<Link>>) -> Result<Arc<Link>, String> {
        let mut state = Arc::clone(&self.state).lock_owned().await;
        let is_refused = state.usable().zip(refused).is_some_and(|(link, refused)| Arc::ptr_eq(link, refused))
            && state.refused_at.is_none_or(|at| at.elapsed() > RETRY_AFTER);
        let lasts = if state.usable().is_some() { REREAD_AFTER } else { RETRY_AFTER };
        if let Some(link) = state.link.as_ref().filter(|_| !is_refused && state.renewed_at.elapsed() < lasts) {
            return link.clone();
        }
        // In a task of its own, so a request that gives up doesn't end a sign-in that the next one needs.
        tokio::spawn(async move { state.renew(is_refused).await }).await.map_err(|error| error.to_string())?
    }
}

impl State {
    fn usable(&self) -> Option<&Arc<Link>> {
        self.link.as_ref()?.as_ref().ok().filter(|link| !link.credentials.have_expired())
    }

    /// Whatever goes wrong, such as a file that is half written, credentials that still work stay in use.
    async fn renew(&mut self, is_refused: bool) -> Result<Arc<Link>, String> {
        // The first link follows the first read at once, and a pipe can be read only once.
        let is_fresh = self.link.is_none() && self.access.is_ok() && self.renewed_at.elapsed() < RETRY_AFTER;
        let mut problem = if is_fresh { None } else { self.reread().await.err() };
        let present = self.usable().cloned();
        let link = match (&self.access, present) {
            (Ok(access), Some(present)) if present.access == *access && !is_refused => Ok(present),
            (Ok(access), present) => match (connect(access).await, present) {
                (Ok(new), Some(old)) if new.access == old.access && new.credentials == old.credentials => Ok(old),
                (Err(why), Some(old)) => {
                    problem = Some(why);
                    Ok(old)
                }
                (new, _) => new.map(Arc::new),
            },
            (Err(why), _) => Err(why.clone()),
        };
        if let Some(why) = problem.as_ref().filter(|_| link.is_ok() && problem != self.problem) {
            tracing::warn!("keeping the last good credentials from {}: {why}", self.source.origin);
        }
        self.problem = problem;
        self.renewed_at = Instant::now();
        self.refused_at = is_refused.then_some(self.renewed_at).or(self.refused_at);
        self.link.insert(link).clone()
    }

    async fn reread(&mut self) -> Result<(), String> {
        let mut source = self.source.clone();
        let reading = tokio::task::spawn_blocking(move || (source.read(), source));
        let read;
        (read, self.source) = reading.await.map_err(|error| error.to_string())?;
        if read.is_ok() || self.access.is_err() {
            self.access = read.clone();
        }
        read.map(drop)
    }
}

async fn connect(access: &Access) -> Result<Link, String> {
    let credentials = access.login.credentials().await?;
    Ok(Link { client: transport::client(access, &credentials)?, access: access.clone(), credentials })
}
