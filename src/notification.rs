//! Tells webhooks when a chore needs a person. `news` finds what to tell, and this file sends it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use http::header::{CONTENT_TYPE, HeaderMap, HeaderValue};
use serde_json::json;
use tokio::sync::mpsc;

use self::news::{Message, Observer, Told};
use crate::backend::{HttpRequest, Transport};
use crate::chore::ChoreName;
use crate::chore::settings::NotifyTarget;
use crate::cluster::lease::{Fence, Leadership};
use crate::cluster::state::{StateStore, Store};
use crate::dispatch::Dispatcher;
use crate::duration::backoff;
use crate::encoding::sha256_hex;
use crate::fault::Fault;
use crate::library::Library;
use crate::status::Topic;

mod news;

const KEY: &str = "told";
const LOOK_EVERY: Duration = Duration::from_millis(250);
const ANSWER_TIMEOUT: Duration = Duration::from_secs(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// While a webhook is down, this many changes wait for it. Of later ones it gets only how they have ended.
const MAX_WAITING: usize = 1000;

#[derive(Clone)]
pub struct Notifier {
    pub dispatcher: Dispatcher,
    pub library: Library,
    pub leadership: Leadership,
    pub transport: Arc<dyn Transport>,
    pub state: StateStore,
    pub namespace: String,
}

/// A change of one chore's state.
struct Change {
    chore: ChoreName,
    now: Told,
    messages: Vec<Message>,
}

impl Notifier {
    /// Serves one webhook whenever this replica leads. What it was told is stored, so no later leader repeats it.
    pub async fn serve(self, target: NotifyTarget) {
        let identity = sha256_hex(json!([target.url, target.credential, target.events]).to_string().as_bytes());
        let store = self.state.named("notified", &identity[..16]);
        loop {
            let fence = self.leadership.elected().await;
            let told = load(&store).await;
            let (sender, changes) = mpsc::channel(MAX_WAITING);
            tokio::select! {
                () = self.observe(told.clone(), sender, &fence) => {}
                () = self.deliver(&target, &store, told, changes, &fence) => {}
            }
        }
    }

    async fn observe(&self, mut told: BTreeMap<ChoreName, Told>, changes: mpsc::Sender<Change>, fence: &Fence) {
        let mut observer = Observer::new(self.dispatcher.clone());
        while fence.opened().await {
            let snapshot = self.library.borrow().clone();
            let may_be_there = |chore| snapshot.incomplete || snapshot.is_awaiting(chore);
            let removed = told.keys().filter(|chore| !may_be_there(chore) && !snapshot.entries.contains_key(*chore));
            for chore in snapshot.entries.keys().chain(removed).cloned().collect::<Vec<_>>() {
                let before = told.remove(&chore).unwrap_or_default();
                let (now, messages) = observer.look(&chore, snapshot.entries.get(&chore), &before);
                if now != before {
                    let _ = changes.send(Change { chore: chore.clone(), now: now.clone(), messages }).await;
                }
                if now != Told::default() {
                    told.insert(chore, now);
                }
            }
            tokio::time::sleep(LOOK_EVERY).await;
        }
    }

    async fn deliver(
        &self,
        target: &NotifyTarget,
        store: &Store,
        mut told: BTreeMap<ChoreName, Told>,
        mut changes: mpsc::Receiver<Change>,
        fence: &Fence,
    ) {
        while let Some(Change { chore, now, messages }) = changes.recv().await {
            for message in messages.iter().filter(|message| target.events.contains(&message.event)) {
                self.send_until_taken(target, &chore, message, fence).await;
            }
            told.insert(chore, now);
            told.retain(|_, told| *told != Told::default());
            if let Err(fault) = store.put(KEY, Some(&json!(told)), fence).await {
                tracing::warn!("can't store which notifications were sent, so a restart may repeat some: {fault}");
            }
        }
    }

    async fn send_until_taken(&self, target: &NotifyTarget, chore: &ChoreName, message: &Message, fence: &Fence) {
        // A webhook's path is often its secret, so only its host is named.
        let (status, host) = (self.dispatcher.conditions().status, target.url.host_str().unwrap_or_default());
        for failures in 0.. {
            if !fence.opened().await {
                return;
            }
            let (problem, is_final) = match self.send(target, chore, message).await {
                Ok(200..300) => return status.withdraw(chore, Topic::Notification),
                // The same message would get the same answer, and hold up all later ones.
                Ok(code) => (format!("it answers {code}"), matches!(code, 400 | 413 | 422)),
                Err(fault) => (fault.message, false),
            };
            if chore.tenant().is_none() {
                status.notify(chore, Topic::Notification, |_| {
                    format!("a notification about it has not reached {host}: {problem}")
                });
            } else if failures == 0 {
                // The webhook is the platform's, and a tenant sees its chore's notices.
                tracing::warn!(chore = chore.as_str(), "a notification about it has not reached {host}: {problem}");
            }
            if is_final {
                return;
            }
            tokio::time::sleep(backoff(2 * LOOK_EVERY, LONGEST_PAUSE, failures)).await;
        }
    }

    async fn send(&self, target: &NotifyTarget, chore: &ChoreName, message: &Message) -> Result<u16, Fault> {
        let text = news::plain(&format!("kubechore in {}: {chore} {}", self.namespace, message.text));
        let body = json!({
            "text": text, "mrkdwn": false, "unfurl_links": false,
            "event": message.event, "chore": chore, "namespace": self.namespace, "run": message.run,
        });
        let request = HttpRequest {
            method: http::Method::POST,
            url: target.url.clone(),
            headers: HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]),
            body: body.to_string().into(),
            credential: target.credential.clone(),
        };
        let answer = tokio::time::timeout(ANSWER_TIMEOUT, self.transport.send(request)).await;
        Ok(answer.map_err(|_| Fault::unavailable("it doesn't answer"))??.status)
    }
}

/// To tell something twice is better than to tell nothing, so this doesn't try for long.
async fn load(store: &Store) -> BTreeMap<ChoreName, Told> {
    for failures in 0..5 {
        match store.read(KEY).await {
            Ok(reading) => {
                return reading.value.and_then(|value| serde_json::from_value(value).ok()).unwrap_or_default();
            }
            Err(_) => tokio::time::sleep(backoff(LOOK_EVERY, LONGEST_PAUSE, failures)).await,
        }
    }
    BTreeMap::new()
}
