//! Who is calling, and what they may do.

use std::collections::BTreeSet;
use std::sync::Arc;

use http::request::Parts;
use http::{HeaderMap, StatusCode, header};
use k8s_openapi::api::authentication::v1::UserInfo;

use super::error::ApiError;
use super::{Context, Options};
use crate::chore::tenant_of;
use crate::library::Library;
use crate::listener::PeerCertificates;

mod certificate;
mod kubernetes;
mod scope;
mod token;

pub use scope::Scope;
pub use token::{StaticToken, read as read_token};

/// The caller's name in run records when the static token was used.
const STATIC_CALLER: &str = "static-token";

pub struct Auth {
    token: Option<token::StaticToken>,
    kubernetes: Option<kubernetes::Reviewer>,
    library: Library,
}

#[derive(Clone)]
pub enum Caller {
    /// Has every right.
    StaticToken,
    Token(Arc<UserInfo>),
    /// Only this replica has seen the proof, so it can't be forwarded.
    Certificate(Arc<UserInfo>),
}

/// What a request has to show for its caller.
#[derive(Clone)]
pub struct Proof {
    token: Option<String>,
    certificates: Option<PeerCertificates>,
}

impl Proof {
    pub fn of(request: &Parts) -> Self {
        Self { token: bearer(&request.headers).map(Into::into), certificates: request.extensions.get().cloned() }
    }
}

impl Caller {
    pub fn name(&self) -> &str {
        match self {
            Self::StaticToken => STATIC_CALLER,
            Self::Token(user) | Self::Certificate(user) => user.username.as_deref().unwrap_or_default(),
        }
    }
}

#[derive(Debug, Clone, Copy)]
pub enum Right<'a> {
    View,
    Run(&'a str),
    Eval,
    /// Also to resume, and to cancel a run. `None` stands for all chores at once.
    Pause(Option<&'a str>),
    /// Also to reject, and to accept an edit that is held.
    Approve(&'a str),
}

impl<'a> Right<'a> {
    /// For a right on a tenant's chore: its namespace, and the right as RBAC has it there.
    fn at_home(self) -> Option<(&'a str, Self)> {
        let split = |chore: &'a str| chore.split_once('.');
        match self {
            Self::Run(chore) => split(chore).map(|(tenant, local)| (tenant, Self::Run(local))),
            Self::Pause(chore) => split(chore?).map(|(tenant, local)| (tenant, Self::Pause(Some(local)))),
            Self::Approve(chore) => split(chore).map(|(tenant, local)| (tenant, Self::Approve(local))),
            Self::View | Self::Eval => None,
        }
    }
}

impl Auth {
    /// Also returns the token that it made, if it made one.
    pub fn new(options: &Options, on_loopback: bool, daemon: &Context) -> anyhow::Result<(Self, Option<String>)> {
        let kubernetes = options.kubernetes_auth.then(|| {
            kubernetes::Reviewer::new(daemon.clusters.local().clone(), &daemon.namespace, &options.token_audience)
        });
        let (token, made) = match &options.token_file {
            Some(file) => (Some(token::StaticToken::from_file(file)?), None),
            None if kubernetes.is_some() => (None, None),
            None if on_loopback => {
                let (token, text) = token::StaticToken::random()?;
                (Some(token), Some(text))
            }
            None => {
                tracing::warn!("/v1 and the console are closed: give --token-file or --kubernetes-auth to open them");
                (None, None)
            }
        };
        Ok((Self { token, kubernetes, library: daemon.library.clone() }, made))
    }

    pub async fn authenticate(&self, proof: &Proof) -> Result<Caller, ApiError> {
        let refuse = |message| ApiError::new(StatusCode::UNAUTHORIZED, message);
        if self.token.is_none() && self.kubernetes.is_none() {
            return Err(refuse("the API is closed: start the daemon with --token-file or --kubernetes-auth"));
        }
        // As at the API server, a certificate comes first, and a token can stand in for one that fails.
        if let Some(PeerCertificates(chain)) = &proof.certificates {
            let user = match &self.kubernetes {
                Some(reviewer) => reviewer.identify_certificate(chain).await,
                None => Ok(None),
            };
            match (user, &proof.token) {
                (Ok(Some(user)), _) => return Ok(Caller::Certificate(Arc::new(user))),
                (Ok(None), None) => {
                    return Err(refuse("the certificate has expired, or is not from the cluster's client CA"));
                }
                (Err(error), None) => return Err(error),
                (_, Some(_)) => {}
            }
        }
        let offered = proof.token.as_deref().ok_or_else(|| refuse("send the header `Authorization: Bearer TOKEN`"))?;
        if self.token.as_ref().is_some_and(|token| token.matches(offered)) {
            return Ok(Caller::StaticToken);
        }
        let user = match &self.kubernetes {
            Some(reviewer) => reviewer.identify(offered).await?,
            None => None,
        };
        user.map(Caller::Token).ok_or_else(|| refuse("the token is wrong or has expired"))
    }

    pub async fn allows(&self, caller: &Caller, right: Right<'_>) -> Result<bool, ApiError> {
        if self.allows_in(None, caller, right).await? {
            return Ok(true);
        }
        match right.at_home().filter(|(tenant, _)| self.tenants().iter().any(|known| known == tenant)) {
            Some((tenant, right)) => self.allows_in(Some(tenant), caller, right).await,
            None => Ok(false),
        }
    }

    /// By RBAC in a tenant's namespace, or else in the daemon's.
    async fn allows_in(&self, tenant: Option<&str>, caller: &Caller, right: Right<'_>) -> Result<bool, ApiError> {
        match (caller, &self.kubernetes) {
            (Caller::StaticToken, _) => Ok(true),
            (Caller::Token(user) | Caller::Certificate(user), Some(reviewer)) => {
                reviewer.allows(tenant, user, right).await
            }
            (_, None) => Ok(false),
        }
    }

    fn tenants(&self) -> Vec<String> {
        self.library.borrow().tenants.iter().flatten().map(|(name, _)| name.clone()).collect()
    }

    pub async fn may_view(&self, caller: &Caller, chore: &str) -> Result<bool, ApiError> {
        Ok(self.allows(caller, Right::View).await? || self.allows_in(tenant_of(chore), caller, Right::View).await?)
    }

    /// Fails if the caller may view nothing.
    pub async fn scope(&self, caller: &Caller) -> Result<Scope, ApiError> {
        if self.allows(caller, Right::View).await? {
            return Ok(Scope::All);
        }
        let mut own = BTreeSet::new();
        for tenant in self.tenants() {
            if self.allows_in(Some(&tenant), caller, Right::View).await? {
                own.insert(tenant);
            }
        }
        if own.is_empty() { Err(self.refusal(caller, Right::View)) } else { Ok(Scope::Tenants(own)) }
    }

    pub async fn require(&self, caller: &Caller, right: Right<'_>) -> Result<(), ApiError> {
        if self.allows(caller, right).await? { Ok(()) } else { Err(self.refusal(caller, right)) }
    }

    /// `None` if the caller has the right.
    pub async fn why_not(&self, caller: &Caller, right: Right<'_>) -> Result<Option<String>, ApiError> {
        Ok((!self.allows(caller, right).await?).then(|| self.refusal(caller, right).to_string()))
    }

    /// It reads the same whether or not there is such a chore or tenant.
    fn refusal(&self, caller: &Caller, right: Right<'_>) -> ApiError {
        let action = match right {
            Right::View => "view chores and runs".to_owned(),
            Right::Run(chore) => format!("run the chore `{chore}`"),
            Right::Eval => "run ad-hoc scripts".to_owned(),
            Right::Pause(Some(chore)) => format!("pause, resume or cancel the chore `{chore}`"),
            Right::Pause(None) => "pause or resume all chores".to_owned(),
            Right::Approve(chore) => format!("approve or reject for the chore `{chore}`"),
        };
        let (tenant, right) = right.at_home().map_or((None, right), |(tenant, right)| (Some(tenant), right));
        let names_chore = matches!(right, Right::Run(_) | Right::Pause(Some(_)) | Right::Approve(_));
        let may_mean_tenants = names_chore && tenant.is_none() && !self.tenants().is_empty();
        let hint = if may_mean_tenants { "; a tenant's chore is named NAMESPACE.NAME" } else { "" };
        let rule = self.kubernetes.as_ref().map(|reviewer| reviewer.rule_for(tenant, right)).unwrap_or_default();
        ApiError::new(StatusCode::FORBIDDEN, format!("{} may not {action}: that takes {rule}{hint}", caller.name()))
    }
}

pub fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    Some(token.trim()).filter(|token| scheme.eq_ignore_ascii_case("bearer") && !token.is_empty())
}
