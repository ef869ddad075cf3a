//! The real network behind `http::`, and the credentials that scripts never see.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures::future::BoxFuture;
use http::Method;
use http::header::{CONTENT_LENGTH, CONTENT_TYPE, HeaderMap};
use serde_json::Value;
use url::{Url, form_urlencoded};

use crate::chore::permission::url_is_under;
use crate::chore::settings::{Credential, CredentialSource, Settings};
use crate::fault::{ErrorKind, Fault, causes};

mod credentials;

const MAX_RESPONSE_BYTES: usize = 8 << 20;
/// For a token that doesn't say when it expires.
const ASSUMED_LIFETIME: Duration = Duration::from_secs(300);

/// One request on the wire.
#[derive(Debug, Clone)]
pub struct HttpRequest {
    pub method: Method,
    pub url: Url,
    pub headers: HeaderMap,
    pub body: Bytes,
    /// The name of the credential to add.
    pub credential: Option<String>,
}

#[derive(Debug, Clone)]
pub struct HttpResponse {
    pub status: u16,
    /// With names in lower case.
    pub headers: Vec<(String, String)>,
    pub body: Bytes,
}

/// Carries one request, and follows no redirect. Tests and the demo replace the network with it.
pub trait Transport: Send + Sync {
    fn send(&self, request: HttpRequest) -> BoxFuture<'_, Result<HttpResponse, Fault>>;
}

pub(super) struct Network {
    settings: Arc<Settings>,
    /// Made on first use, since loading the system's CAs takes memory that many daemons never need.
    client: OnceLock<reqwest::Client>,
    /// Each OAuth2 token, and when to get the next.
    tokens: HashMap<String, tokio::sync::Mutex<Option<(String, Instant)>>>,
}

impl Transport for Network {
    fn send(&self, request: HttpRequest) -> BoxFuture<'_, Result<HttpResponse, Fault>> {
        Box::pin(async move {
            let Some(name) = &request.credential else { return self.exchange(request).await };
            let credential =
                self.settings.credentials.get(name).filter(|credential| url_is_under(&request.url, &credential.scope));
            let credential = credential.ok_or_else(|| {
                Fault::denied(format!("the credential `{name}` is not `for` this URL in the daemon's config"))
            })?;
            let secret = self.secret(name, credential, None).await?;
            let response = self.exchange_with(&request, credential, &secret).await?;
            if response.status != 401 {
                return Ok(response);
            }
            // A 401 means that nothing was done, so one more try with a newer secret is safe.
            match self.secret(name, credential, Some(&secret)).await? {
                newer if newer != secret => self.exchange_with(&request, credential, &newer).await,
                _ => Ok(response),
            }
        })
    }
}

impl Network {
    pub fn new(settings: Arc<Settings>) -> Self {
        let tokens = settings.credentials.keys().map(|name| (name.clone(), tokio::sync::Mutex::default())).collect();
        Self { settings, client: OnceLock::new(), tokens }
    }

    fn client(&self) -> Result<&reqwest::Client, Fault> {
        if let Some(client) = self.client.get() {
            return Ok(client);
        }
        let system = rustls_native_certs::load_native_certs().certs;
        let mut roots: Vec<_> = system.iter().filter_map(|der| reqwest::Certificate::from_der(der).ok()).collect();
        for path in &self.settings.ca_files {
            let unusable =
                |why: String| Fault::unavailable(format!("the CA file {} is unusable: {why}", path.display()));
            let pem = std::fs::read(path).map_err(|error| unusable(error.to_string()))?;
            let found = reqwest::Certificate::from_pem_bundle(&pem).ok().filter(|found| !found.is_empty());
            roots.extend(found.ok_or_else(|| unusable("it holds no PEM certificate".into()))?);
        }
        let client = reqwest::Client::builder()
            .tls_certs_only(roots)
            .redirect(reqwest::redirect::Policy::none())
            .retry(reqwest::retry::never())
            .user_agent(concat!("kubechore/", env!("CARGO_PKG_VERSION")))
            .build()
            .map_err(unreachable)?;
        Ok(self.client.get_or_init(|| client))
    }

    async fn exchange(&self, mut request: HttpRequest) -> Result<HttpResponse, Fault> {
        // The client states no length for an empty body, and some servers answer that with 411.
        if request.body.is_empty() && [Method::POST, Method::PUT, Method::PATCH].contains(&request.method) {
            request.headers.insert(CONTENT_LENGTH, 0.into());
        }
        read(self.client()?.request(request.method, request.url).headers(request.headers).body(request.body)).await
    }

    async fn exchange_with(
        &self,
        request: &HttpRequest,
        credential: &Credential,
        secret: &str,
    ) -> Result<HttpResponse, Fault> {
        let mut request = request.clone();
        let masker = credentials::add(&mut request, credential, secret)?;
        let mut response = self.exchange(request).await.map_err(|mut fault| {
            masker.string(&mut fault.message);
            fault
        })?;
        // A server that echoes the request would hand the secret to the script.
        response.headers.iter_mut().for_each(|(_, value)| _ = masker.string(value));
        masker.bytes(&mut response.body);
        Ok(response)
    }

    /// The credential's current secret. Files are read each time, so a rotated Secret takes effect at once.
    async fn secret(&self, name: &str, credential: &Credential, refused: Option<&str>) -> Result<String, Fault> {
        let token = match (&credential.source, self.tokens.get(name)) {
            (
                CredentialSource::BearerFile(path)
                | CredentialSource::Basic { password_file: path, .. }
                | CredentialSource::Header { value_file: path, .. }
                | CredentialSource::UrlFile(path),
                _,
            ) => read_secret(path),
            (CredentialSource::OAuth2 { token_url, client_id, client_secret_file, scopes }, Some(held)) => {
                let mut held = held.lock().await;
                held.take_if(|(token, renew_at)| *renew_at <= Instant::now() || refused == Some(token));
                match &*held {
                    Some((token, _)) => Ok(token.clone()),
                    None => self
                        .fetch_token(token_url, client_id, client_secret_file, scopes)
                        .await
                        .map(|new| held.insert(new).0.clone()),
                }
            }
            (CredentialSource::OAuth2 { .. }, None) => Err(Fault::unavailable("it is not in the daemon's config")),
        };
        token.map_err(|fault| fault.during(format!("credential `{name}`")))
    }

    async fn fetch_token(
        &self,
        url: &Url,
        client_id: &str,
        secret_file: &Path,
        scopes: &[String],
    ) -> Result<(String, Instant), Fault> {
        // RFC 6749, section 2.3.1: both halves of the login are form-encoded.
        let encode = |text: &str| form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>();
        let mut form = "grant_type=client_credentials".to_owned();
        if !scopes.is_empty() {
            form += &format!("&scope={}", encode(&scopes.join(" ")));
        }
        let asked = Instant::now();
        let request =
            self.client()?.post(url.clone()).basic_auth(encode(client_id), Some(encode(&read_secret(secret_file)?)));
        let response = read(request.header(CONTENT_TYPE, "application/x-www-form-urlencoded").body(form)).await?;
        let answer: Value = serde_json::from_slice(&response.body).unwrap_or_default();
        let token = answer["access_token"].as_str().filter(|token| response.status == 200 && !token.is_empty());
        let token = token.ok_or_else(|| {
            Fault::unavailable(format!(
                "{url} answered {} with no token: check the client's id, secret and scopes",
                response.status
            ))
        })?;
        let lifetime =
            answer["expires_in"].as_u64().map_or(ASSUMED_LIFETIME, |seconds| Duration::from_secs(seconds.min(86_400)));
        Ok((token.into(), asked + lifetime.mul_f64(0.8)))
    }
}

async fn read(request: reqwest::RequestBuilder) -> Result<HttpResponse, Fault> {
    let mut response = request.send().await.map_err(unreachable)?;
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(unreachable)? {
        if body.len() + chunk.len() > MAX_RESPONSE_BYTES {
            return Err(Fault::new(
                ErrorKind::LimitExceeded,
                "an HTTP response is larger than 8 MiB: ask for it in pages",
            ));
        }
        body.extend_from_slice(&chunk);
    }
    let headers = response
        .headers()
        .iter()
        .map(|(name, value)| (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into()));
    Ok(HttpResponse { status: response.status().as_u16(), headers: headers.collect(), body: body.into() })
}

/// Without the byte order mark and the space that an editor may add.
pub fn read_secret(path: &Path) -> Result<String, Fault> {
    let text = std::fs::read_to_string(path)
        .map_err(|error| Fault::unavailable(format!("can't read {}: {error}", path.display())))?;
    let secret = text.trim_start_matches('\u{feff}').trim();
    if secret.is_empty() {
        return Err(Fault::unavailable(format!("{} is empty", path.display())));
    }
    Ok(secret.into())
}

fn unreachable(error: reqwest::Error) -> Fault {
    Fault::unavailable(causes(&error.without_url()))
}
