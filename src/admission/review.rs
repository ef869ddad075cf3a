//! Reviews one request with one trigger. The daemon, the demo and `kubechore test` all do it through `review`.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use serde_json::{Value, json};

use super::conversion;
use super::request::Request;
use super::verdict::{self, Answer};
use super::webhook::{Hook, hooks, hooks_of};
use crate::cluster::embedded::{Embedded, Phase, Reviewed};
use crate::dispatch::{Dispatcher, Ended, Job};
use crate::duration;
use crate::guard::OwnObjects;
use crate::library::Library;

/// The part of a trigger's timeout that is kept for the network, at most.
const MAX_MARGIN: Duration = Duration::from_millis(500);

/// `run` gives the job's run, or why there was none. `plans_only` is for a chore or a daemon in dry run.
pub async fn review<Running: Future<Output = Result<Ended, String>>>(
    hook: Hook<'_>,
    request: &Request,
    plans_only: bool,
    run: impl FnOnce(Job) -> Running,
) -> Answer {
    let mut job = Job::new(Arc::clone(hook.chore), request.event(hook.trigger_name, hook.trigger));
    job.dry_run = plans_only || request.dry_run;

    verdict::answer(hook, run(job).await, request.object.as_ref(), plans_only)
}

/// Reviews with a daemon's chores, on its workers.
#[derive(Clone)]
pub struct Reviewer {
    library: Library,
    dispatcher: Dispatcher,
    own: Arc<OwnObjects>,
}

#[derive(Debug, thiserror::Error)]
pub enum Unanswered {
    #[error("the body is not an admission.k8s.io/v1 AdmissionReview with a request")]
    NoReview,
    #[error("the body is not an apiextensions.k8s.io/v1 ConversionReview with a request")]
    NoConversion,
    #[error("the chore {0} failed to load; `kubechore status {0}` says why")]
    NotLoaded(String),
}

impl Reviewer {
    pub fn new(library: Library, dispatcher: Dispatcher, own: Arc<OwnObjects>) -> Self {
        Self { library, dispatcher, own }
    }

    /// The AdmissionReview that answers the one in `body`, which an API server sent to this trigger's webhook.
    pub async fn answer(&self, chore: &str, trigger: &str, body: &Bytes) -> Result<Value, Unanswered> {
        let request = Request::of_review(body).ok_or(Unanswered::NoReview)?;
        let loaded = match self.library.borrow().entries.get(chore) {
            Some(entry) => Some(entry.chore.clone().ok_or_else(|| Unanswered::NotLoaded(chore.into()))?),
            None => None,
        };
        let hook =
            loaded.iter().flat_map(hooks_of).find(|hook| hook.trigger_name == trigger && hook.has_rule_for(&request));
        let answer = match hook {
            Some(hook) if hook.would_see_own_object(&request, &self.own) => Answer::default(),
            Some(hook) => self.review_in_time(hook, &request).await,
            // The registration follows an edit by a moment.
            None => Answer {
                warnings: vec![format!("the chore {chore} has no trigger for this request, and did not review it")],
                ..Answer::default()
            },
        };
        Ok(answer.to_review(&request.uid))
    }

    /// The same for a ConversionReview.
    pub async fn convert(&self, chore: &str, resource: &str, body: &Bytes) -> Result<Value, Unanswered> {
        conversion::answer(&self.library, &self.dispatcher, resource, chore, body).await.ok_or(Unanswered::NoConversion)
    }

    /// Has the embedded cluster do what an API server does with webhook configurations.
    pub fn serve_embedded(self, cluster: &Embedded) {
        let namespaces = cluster.clone();
        cluster.set_admission(move |phase, request| {
            let (this, namespaces) = (self.clone(), namespaces.clone());
            Box::pin(async move {
                let mut warnings = Vec::new();
                let outcome = this.call_each(phase, request, &namespaces, &mut warnings).await;
                Reviewed { outcome, warnings }
            })
        });
    }

    /// Calls each trigger that fits, in order. It gives the changed object, if any, or the reason to refuse.
    async fn call_each(
        &self,
        phase: Phase,
        request: Value,
        cluster: &Embedded,
        warnings: &mut Vec<String>,
    ) -> Result<Option<Value>, String> {
        let body = json!({"request": request}).to_string().into();
        let mut parsed = Request::of_review(&body).ok_or_else(|| Unanswered::NoReview.to_string())?;
        let (snapshot, mut changed) = (self.library.borrow().clone(), None);
        let of_phase: Vec<_> =
            hooks(&snapshot).filter(|hook| hook.trigger.mutating == (phase == Phase::Mutate)).collect();
        for hook in of_phase {
            if hook.skip(&parsed, cluster, &self.own).is_some() {
                continue;
            }
            let answer = self.review_in_time(hook, &parsed).await;
            warnings.extend(answer.warnings);
            if let Some(refusal) = answer.refusal {
                return Err(format!("admission webhook \"{}\" denied the request: {}", hook.name(), refusal.message));
            }
            if let Some(patch) = answer.patch {
                let object = changed.get_or_insert_with(|| request["object"].clone());
                json_patch::patch(object, &patch).map_err(|error| error.to_string())?;
                parsed.object = Some(object.to_string().into());
            }
        }
        Ok(changed)
    }

    async fn review_in_time(&self, hook: Hook<'_>, request: &Request) -> Answer {
        let timeout = hook.trigger.timeout;
        let margin = MAX_MARGIN.min(timeout / 5);
        let run = |job: Job| async move {
            let job = Job { deadline: Some(Instant::now() + timeout - margin), ..job };
            // A run that stops at its deadline says where it was. This covers one that is still waiting for a worker.
            match tokio::time::timeout(timeout - margin / 2, self.dispatcher.review(job)).await {
                Ok(Ok(ended)) => Ok(ended),
                Ok(Err(_)) => Err("too many reviews are waiting".into()),
                Err(_) => Err(format!("it did not finish within {}", duration::format(timeout))),
            }
        };
        review(hook, request, self.dispatcher.is_dry_run(&hook.chore.spec), run).await
    }
}
