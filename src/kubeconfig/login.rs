//! How a kubeconfig's user proves who they are.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::header::AUTHORIZATION;
use http::{HeaderName, HeaderValue};
use jiff::Timestamp;
use kube::client::{Body, ConfigExt};
use kube::config::AuthProviderConfig;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use rustls::sign::CertifiedKey;
use tower::{BoxError, Layer, ServiceExt};

use super::file::{ClusterEntry, ProviderEntry, UserEntry, items};
use super::plugin::Plugin;
use crate::tls;

#[derive(Clone, PartialEq)]
pub enum Login {
    Given(Credentials),
    Plugin(Box<Plugin>),
    /// An `auth-provider`, the forerunner of plugins, and perhaps a certificate.
    Provider(ProviderEntry, Credentials),
}

#[derive(Clone, Default, PartialEq)]
pub struct Credentials {
    /// The header's value.
    pub authorization: Option<HeaderValue>,
    pub certificate: Option<ClientCertificate>,
    pub expires: Option<Timestamp>,
}

#[derive(Clone)]
pub struct ClientCertificate(pub Arc<CertifiedKey>);

#[derive(Clone, PartialEq)]
pub struct Impersonation {
    pub user: String,
    pub headers: Vec<(HeaderName, HeaderValue)>,
}

impl Login {
    /// As in kubectl, a token file wins over a token, and any credential that is written wins over a plugin.
    pub(super) fn of_user(
        user: &UserEntry,
        cluster: &ClusterEntry,
        authorities: Option<&[u8]>,
    ) -> Result<Self, String> {
        let from_file = user.token_file.as_ref().map(|file| read_token(&user.folder.join(file)));
        let mut given = match (from_file, &user.token, &user.username) {
            (Some(Ok(token)), ..) => Credentials::bearer(&token)?,
            (_, Some(token), _) => Credentials::bearer(token)?,
            (Some(Err(why)), ..) => return Err(why),
            (.., Some(name)) => {
                let pair = format!("{name}:{}", user.password.as_deref().unwrap_or_default());
                Credentials::with_header(&format!("Basic {}", BASE64_STANDARD.encode(pair)))?
            }
            _ => Credentials::default(),
        };
        if let Some(chain) = user.certificate()? {
            let key = user.key()?.ok_or("its user has a client-certificate but no client-key")?;
            given.certificate = Some(ClientCertificate::parse(&chain, &key)?);
        }
        Ok(match (&user.exec, &user.auth_provider) {
            (_, Some(provider)) if given.authorization.is_none() => Self::Provider(provider.clone(), given),
            (Some(exec), _) if given == Credentials::default() => {
                Self::Plugin(Box::new(Plugin::new(exec, &user.folder, cluster, authorities)?))
            }
            _ => Self::Given(given),
        })
    }

    /// This may run a program, and wait for a person to sign in.
    pub async fn credentials(&self) -> Result<Credentials, String> {
        match self {
            Self::Given(given) => Ok(given.clone()),
            Self::Plugin(plugin) => plugin.run().await,
            Self::Provider(provider, given) => {
                Ok(Credentials { authorization: ask_provider(provider).await?, ..given.clone() })
            }
        }
    }

    /// What to do when the server refuses the credentials.
    pub fn advice(&self) -> &'static str {
        match self {
            Self::Given(given) if *given == Credentials::default() => "it has no credentials for this context",
            Self::Given(_) => "its credentials are wrong, revoked or expired",
            Self::Plugin(_) => "the credentials that its plugin gives are not accepted",
            // Using the refresh token here would spend it, and lock kubectl out.
            Self::Provider(..) => "the token of its auth-provider is not accepted; any kubectl command renews it",
        }
    }
}

impl Credentials {
    pub fn bearer(token: &str) -> Result<Self, String> {
        Self::with_header(&format!("Bearer {}", token.trim()))
    }

    fn with_header(text: &str) -> Result<Self, String> {
        let mut header = HeaderValue::from_str(text).map_err(|_| "the token is not one line of text")?;
        header.set_sensitive(true);
        Ok(Self { authorization: Some(header), ..Self::default() })
    }

    pub fn have_expired(&self) -> bool {
        self.expires.is_some_and(|end| end <= Timestamp::now())
    }
}

impl ClientCertificate {
    /// rustls would check the pair with a parser that refuses X.509 version 1, which MicroK8s issues.
    pub(super) fn parse(chain: &[u8], key: &[u8]) -> Result<Self, String> {
        let chain = tls::certificates(chain);
        let leaf = chain.first().and_then(|leaf| x509_parser::parse_x509_certificate(leaf).ok());
        let (_, leaf) = leaf.ok_or("the client certificate is not a certificate in PEM form")?;
        let key =
            PrivateKeyDer::from_pem_slice(key).map_err(|_| "the client key is not an unencrypted key in PEM form")?;
        // Go reads the form of a key from its bytes, and some tools get the label wrong.
        let key = PrivateKeyDer::try_from(key.secret_der().to_vec()).unwrap_or(key);
        let key = tls::provider().key_provider.load_private_key(key).map_err(
            |_| "the client key is of a kind that can't be used: use RSA of 2048 to 4096 bits, P-256, P-384 or Ed25519",
        )?;
        if key.public_key().is_some_and(|public| public.as_ref() != leaf.public_key().raw) {
            return Err("the client key doesn't belong to the client certificate".into());
        }
        Ok(Self(Arc::new(CertifiedKey::new(chain, key))))
    }
}

impl PartialEq for ClientCertificate {
    fn eq(&self, other: &Self) -> bool {
        self.0.cert == other.0.cert
    }
}

impl Impersonation {
    pub(super) fn of_user(user: &UserEntry) -> Result<Option<Self>, String> {
        let mut headers = Vec::from_iter(user.as_uid.iter().map(|uid| ("impersonate-uid".to_owned(), uid)));
        headers.extend(items(&user.as_groups).map(|group| ("impersonate-group".into(), group)));
        for (key, values) in BTreeMap::from_iter(user.as_user_extra.iter().flatten()) {
            let name = format!("impersonate-extra-{}", utf8_percent_encode(key, NON_ALPHANUMERIC));
            headers.extend(items(values).map(|value| (name.clone(), value)));
        }
        let name = match &user.as_user {
            Some(name) => name,
            None if headers.is_empty() => return Ok(None),
            None => return Err("its user has as-uid, as-groups or as-user-extra, which need `as`".into()),
        };
        headers.push(("impersonate-user".into(), name));
        let header = |(name, value): (String, &String)| {
            Some((name.parse().ok()?, HeaderValue::from_bytes(value.as_bytes()).ok()?))
        };
        let headers = headers.into_iter().map(header).collect::<Option<_>>();
        Ok(Some(Self { user: name.clone(), headers: headers.ok_or("its `as` keys must each be one line of text")? }))
    }
}

pub(super) fn read_token(path: &Path) -> Result<String, String> {
    match std::fs::read_to_string(path) {
        Ok(token) if token.trim().is_empty() => Err(format!("the token file {} is empty", path.display())),
        read => read.map_err(|error| format!("can't read the token file {}: {error}", path.display())),
    }
}

/// kube knows the providers. It gives out no token, so its layer signs a request that goes nowhere.
async fn ask_provider(provider: &ProviderEntry) -> Result<Option<HeaderValue>, String> {
    let settings = provider.config.iter().flatten().filter_map(|(key, value)| Some((key.clone(), value.clone()?)));
    let mut config = kube::Config::new(http::Uri::default());
    config.auth_info.auth_provider =
        Some(AuthProviderConfig { name: provider.name.clone(), config: settings.collect(), other: Default::default() });
    // The layer may run a command, and blocks meanwhile.
    let asking = tokio::task::spawn_blocking(move || {
        let reader = tower::service_fn(async |mut request: http::Request<Body>| {
            Ok::<_, BoxError>(http::Response::new(request.headers_mut().remove(AUTHORIZATION)))
        });
        let signing = config.auth_layer().ok()??.layer(reader).oneshot(http::Request::new(Body::empty()));
        Some(tokio::runtime::Handle::current().block_on(signing).ok()?.into_body())
    });
    // kube's error can quote what a provider's command printed.
    asking.await.ok().flatten().ok_or_else(|| {
        format!("its auth-provider `{}` gave no token: run any kubectl command, or use an exec plugin", provider.name)
    })
}
