//! Where in a request each kind of credential goes.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::header::{AUTHORIZATION, HeaderValue};
use url::{Position, Url};

use super::HttpRequest;
use crate::chore::settings::{Credential, CredentialSource};
use crate::fault::Fault;
use crate::masker::Masker;

/// A segment of a secret URL's path that is at least this long is taken for a token.
const TOKEN_BYTES: usize = 16;

/// Returns what hides the secret, in each form that the request now has it in.
pub fn add(request: &mut HttpRequest, credential: &Credential, secret: &str) -> Result<Masker, Fault> {
    let mut masker = Masker::default();
    masker.learn(secret.as_bytes());
    let (name, value) = match &credential.source {
        CredentialSource::BearerFile(_) | CredentialSource::OAuth2 { .. } => {
            (AUTHORIZATION, format!("Bearer {secret}"))
        }
        CredentialSource::Basic { username, .. } => {
            let login = format!("{username}:{secret}");
            let encoded = BASE64_STANDARD.encode(&login);
            masker.learn(login.as_bytes());
            // This can be long enough to be masked when the password is not.
            masker.learn(encoded.as_bytes());
            (AUTHORIZATION, format!("Basic {encoded}"))
        }
        CredentialSource::Header { name, .. } => (name.clone(), secret.into()),
        CredentialSource::UrlFile(path) => {
            let parsed = Url::parse(secret).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
            let url = parsed
                .ok_or_else(|| Fault::unavailable(format!("{} must hold one http or https URL", path.display())))?;
            let tokens = url.path().split('/').filter(|segment| segment.len() >= TOKEN_BYTES);
            for part in
                tokens.chain([url.path(), &url[Position::BeforePath..]]).chain(url.query()).chain(url.password())
            {
                masker.learn(part.as_bytes());
            }
            url.query_pairs().for_each(|(_, value)| masker.learn(value.as_bytes()));
            request.url = rebase(&request.url, &credential.scope, url);
            return Ok(masker);
        }
    };
    let mut value = HeaderValue::from_str(&value)
        .map_err(|_| Fault::unavailable("the credential's token is more than one line"))?;
    value.set_sensitive(true);
    request.headers.insert(name, value);
    Ok(masker)
}

/// What `url` has beyond `scope` is added to `base`.
fn rebase(url: &Url, scope: &Url, mut base: Url) -> Url {
    let rest = url.path().strip_prefix(scope.path().trim_end_matches('/')).unwrap_or_default();
    if !matches!(rest, "" | "/") {
        base.set_path(&format!("{}{rest}", base.path().trim_end_matches('/')));
    }
    if url.query().is_some() {
        base.query_pairs_mut().extend_pairs(url.query_pairs());
    }
    base
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_call_under_the_scope_goes_as_far_under_the_secret_url() {
        let rebase = |url: &str| {
            let [url, scope, base] =
                [url, "https://a.example/hook", "https://b.example/T1/x?k=1"].map(|it| it.parse().unwrap());
            super::rebase(&url, &scope, base).to_string()
        };
        assert_eq!(rebase("https://a.example/hook"), "https://b.example/T1/x?k=1");
        assert_eq!(rebase("https://a.example/hook/more?q=2"), "https://b.example/T1/x/more?k=1&q=2");
    }
}
