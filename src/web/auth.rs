//! Who is calling, and what they may do.

use std::sync::Arc;

use http::request::Parts;
use http::{HeaderMap, StatusCode, header};
use k8s_openapi::api::authentication::v1::UserInfo;

use super::error::ApiError;
use super::{Context, Options};
use crate::listener::PeerCertificates;

mod certificate;
mod kubernetes;
mod token;

pub use token::{StaticToken, read as read_token};

/// The caller's name in run records when the static token was used.
const STATIC_CALLER: &str = "static-token";

pub struct Auth {
    token: Option<token::StaticToken>,
    kubernetes: Option<kubernetes::Reviewer>,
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
        Ok((Self { token, kubernetes }, made))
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
        match (caller, &self.kubernetes) {
            (Caller::StaticToken, _) => Ok(true),
            (Caller::Token(user) | Caller::Certificate(user), Some(reviewer)) => reviewer.allows(user, right).await,
            (_, None) => Ok(false),
        }
    }

    pub async fn require(&self, caller: &Caller, right: Right<'_>) -> Result<(), ApiError> {
        if self.allows(caller, right).await? {
            return Ok(());
        }
        let action = match right {
            Right::View => "view chores and runs".to_owned(),
            Right::Run(chore) => format!("run the chore `{chore}`"),
            Right::Eval => "run ad-hoc scripts".to_owned(),
            Right::Pause(Some(chore)) => format!("pause, resume or cancel the chore `{chore}`"),
            Right::Pause(None) => "pause or resume all chores".to_owned(),
            Right::Approve(chore) => format!("approve or reject for the chore `{chore}`"),
        };
        let rule = self.kubernetes.as_ref().map(|reviewer| reviewer.rule_for(right)).unwrap_or_default();
        Err(ApiError::new(StatusCode::FORBIDDEN, format!("{} may not {action}: that takes {rule}", caller.name())))
    }
}

pub fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    Some(token.trim()).filter(|token| scheme.eq_ignore_ascii_case("bearer") && !token.is_empty())
}
