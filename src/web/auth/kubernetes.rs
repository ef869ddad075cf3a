//! Asks the API server whose a token is (TokenReview), which CAs sign its clients, and what a user may do
//! (SubjectAccessReview).

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::authentication::v1::{TokenReview, TokenReviewSpec, UserInfo};
use k8s_openapi::api::authorization::v1::{ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec};
use parking_lot::Mutex;
use rustls::pki_types::CertificateDer;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::OnceCell;
use tokio::time::Instant;

use super::{Right, certificate};
use crate::chore::DOMAIN;
use crate::cluster::{Cluster, Request};
use crate::encoding::sha256_hex;
use crate::fault::Fault;
use crate::kubernetes::decode;
use crate::kubernetes::resource::ResourceName;
use crate::tls;
use crate::web::capacity::Pool;
use crate::web::error::ApiError;

/// How long a revoked token or right goes on working, and a new right takes to work.
const REMEMBER_FOR: Duration = Duration::from_secs(10);
const MAX_REMEMBERED: usize = 4096;
/// With the cache, this is all that guessed tokens can cost the API server.
const MAX_REVIEWS: usize = 16;
const REVIEW_TIMEOUT: Duration = Duration::from_secs(10);

/// Where the API server publishes its client CAs, for the servers that delegate authentication to it.
const CLIENT_CAS: &str = "/api/v1/namespaces/kube-system/configmaps/extension-apiserver-authentication";

pub struct Reviewer {
    cluster: Cluster,
    namespace: String,
    audiences: Vec<String>,
    users: Memory<Option<Arc<UserInfo>>>,
    authorities: Memory<Arc<[CertificateDer<'static>]>>,
    verdicts: Memory<bool>,
}

impl Reviewer {
    pub fn new(cluster: Cluster, namespace: &str, audiences: &[String]) -> Self {
        Self {
            cluster,
            namespace: namespace.into(),
            audiences: audiences.into(),
            users: Memory::new("checks of tokens"),
            authorities: Memory::new("checks of certificates"),
            verdicts: Memory::new("checks of rights"),
        }
    }

    pub async fn identify(&self, token: &str) -> Result<Option<Arc<UserInfo>>, ApiError> {
        let ask = async {
            let audiences = Some(self.audiences.clone()).filter(|audiences| !audiences.is_empty());
            let spec = TokenReviewSpec { token: Some(token.into()), audiences };
            let review = TokenReview { spec, ..TokenReview::default() };
            let status = self.review("tokenreviews", "authentication.k8s.io", review).await?.status.unwrap_or_default();
            // An authenticator that knows nothing of audiences accepts any token, and then names none of ours.
            let meant_for_us = self.audiences.is_empty()
                || status.audiences.iter().flatten().any(|audience| self.audiences.contains(audience));
            Ok(status.user.filter(|_| status.authenticated == Some(true) && meant_for_us).map(Arc::new))
        };
        self.users.recall(token, ask).await
    }

    pub async fn identify_certificate(&self, chain: &[CertificateDer<'_>]) -> Result<Option<UserInfo>, ApiError> {
        let ask = async {
            let answer =
                self.cluster.send(Request::get(CLIENT_CAS).until(std::time::Instant::now() + REVIEW_TIMEOUT)).await;
            let published: serde_json::Value = answer.and_then(|body| decode(&body)).map_err(|fault| {
                tracing::warn!("can't read the cluster's client CAs: {fault}");
                ApiError::unavailable(
                    "the daemon can't read the cluster's client CAs to check this request; its log says why",
                )
            })?;
            Ok(tls::certificates(published["data"]["client-ca-file"].as_str().unwrap_or_default().as_bytes()).into())
        };
        Ok(certificate::identify(chain, &self.authorities.recall(CLIENT_CAS, ask).await?))
    }

    pub async fn allows(&self, tenant: Option<&str>, user: &UserInfo, right: Right<'_>) -> Result<bool, ApiError> {
        let (verb, resource, subresource, name) = attributes(right);
        let spec = SubjectAccessReviewSpec {
            user: user.username.clone(),
            uid: user.uid.clone(),
            groups: user.groups.clone(),
            extra: user.extra.clone(),
            non_resource_attributes: None,
            resource_attributes: Some(ResourceAttributes {
                group: Some(DOMAIN.into()),
                namespace: Some(tenant.unwrap_or(&self.namespace).into()),
                verb: Some(verb.into()),
                resource: Some(resource.into()),
                subresource: subresource.map(Into::into),
                name: name.map(Into::into),
                ..ResourceAttributes::default()
            }),
        };
        let question = format!("{spec:?}");
        let ask = async {
            let review = SubjectAccessReview { spec, ..SubjectAccessReview::default() };
            let answer = self.review("subjectaccessreviews", "authorization.k8s.io", review).await?;
            Ok(answer.status.is_some_and(|status| status.allowed))
        };
        self.verdicts.recall(&question, ask).await
    }

    pub fn rule_for(&self, tenant: Option<&str>, right: Right<'_>) -> String {
        let (verb, resource, subresource, name) = attributes(right);
        let resource = ResourceName::new(resource, DOMAIN).with_subresource(subresource).rule_resource();
        let names = name.map(|name| format!(", resourceNames: [{name}]")).unwrap_or_default();
        format!(
            "the RBAC rule {{apiGroups: [{DOMAIN}], resources: [{resource}], verbs: [{verb}]{names}}} in namespace {}",
            tenant.unwrap_or(&self.namespace)
        )
    }

    async fn review<T: Serialize + DeserializeOwned>(&self, plural: &str, group: &str, body: T) -> Result<T, ApiError> {
        let exchange = async {
            let request = Request::create(format!("/apis/{group}/v1/{plural}"), &serde_json::json!(body));
            let answer = self.cluster.send(request.until(std::time::Instant::now() + REVIEW_TIMEOUT)).await?;
            // The answer repeats the token, which a parser's message could quote.
            serde_json::from_slice(&answer).map_err(|_| Fault::invalid("the answer is not a review"))
        };
        exchange.await.map_err(|fault: Fault| {
            // The caller may be anyone, so the cause goes to the log alone.
            tracing::warn!("can't check a caller with {plural}.{group}: {fault}");
            ApiError::unavailable(format!("the daemon can't create {plural} to check this request; its log says why"))
        })
    }
}

/// The verb, resource, subresource and name that stand for a right.
fn attributes(right: Right<'_>) -> (&'static str, &'static str, Option<&'static str>, Option<&str>) {
    match right {
        Right::View => ("get", "chores", None, None),
        Right::Run(chore) => ("create", "chores", Some("run"), Some(chore)),
        Right::Eval => ("create", "evals", None, None),
        Right::Pause(chore) => ("create", "chores", Some("pause"), chore),
        Right::Approve(chore) => ("create", "chores", Some("approve"), Some(chore)),
    }
}

/// Recent answers, by the digest of their question. The default `T` is a no.
/// Callers with the same question share one request.
struct Memory<T> {
    answers: Mutex<HashMap<String, Remembered<T>>>,
    first_checks: Pool,
    /// For what was a yes before, so that a flood of wrong tokens can't lock out those who are signed in.
    renewals: Pool,
}

#[derive(Clone)]
struct Remembered<T> {
    asked_at: Instant,
    answer: Arc<OnceCell<T>>,
    was_yes: bool,
}

impl<T: Clone + Default + PartialEq> Memory<T> {
    fn new(what: &'static str) -> Self {
        let pool = || Pool::new(MAX_REVIEWS, what);
        Self { answers: Mutex::default(), first_checks: pool(), renewals: pool() }
    }

    async fn recall(&self, question: &str, ask: impl Future<Output = Result<T, ApiError>>) -> Result<T, ApiError> {
        let known = self.entry(sha256_hex(question.as_bytes()));
        let ask = async {
            let _place = if known.was_yes { &self.renewals } else { &self.first_checks }.enter()?;
            ask.await
        };
        known.answer.get_or_try_init(|| ask).await.cloned()
    }

    fn entry(&self, key: String) -> Remembered<T> {
        let mut answers = self.answers.lock();
        let was_yes = match answers.get(&key) {
            Some(known) if known.is_fresh() => return known.clone(),
            known => known.is_some_and(Remembered::is_yes),
        };
        if answers.len() >= MAX_REMEMBERED {
            answers.retain(|_, known| known.is_yes());
            if answers.len() > MAX_REMEMBERED / 2 {
                answers.clear();
            }
        }
        let entry = Remembered { asked_at: Instant::now(), answer: Arc::default(), was_yes };
        answers.insert(key, entry.clone());
        entry
    }
}

impl<T: Default + PartialEq> Remembered<T> {
    fn is_fresh(&self) -> bool {
        self.asked_at.elapsed() < REMEMBER_FOR
    }

    fn is_yes(&self) -> bool {
        self.answer.get().map_or(self.was_yes, |answer| *answer != T::default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn an_answer_is_remembered_briefly_and_a_failure_not_at_all() {
        let memory = Memory::new("checks");
        assert!(memory.recall("a", async { Err(ApiError::unavailable("down")) }).await.is_err());
        assert_eq!(memory.recall("a", async { Ok(1) }).await.unwrap(), 1);
        assert_eq!(memory.recall("a", async { Ok(2) }).await.unwrap(), 1);
        assert_eq!(memory.recall("b", async { Ok(3) }).await.unwrap(), 3);
        tokio::time::advance(REMEMBER_FOR).await;
        assert_eq!(memory.recall("a", async { Ok(4) }).await.unwrap(), 4);
    }

    #[tokio::test(start_paused = true)]
    async fn a_flood_of_wrong_tokens_is_bounded_and_locks_out_nobody_who_is_signed_in() {
        let memory = Memory::new("checks");
        memory.recall("operator", async { Ok(true) }).await.unwrap();
        for guess in 0..3 * MAX_REMEMBERED {
            memory.recall(&guess.to_string(), async { Ok(false) }).await.unwrap();
        }
        assert!(memory.answers.lock().len() <= MAX_REMEMBERED);

        let _taken: Vec<_> = std::iter::from_fn(|| memory.first_checks.enter().ok()).collect();
        tokio::time::advance(REMEMBER_FOR).await;
        assert!(memory.recall("newcomer", async { Ok(true) }).await.is_err());
        assert!(memory.recall("operator", async { Ok(true) }).await.unwrap());
    }
}
