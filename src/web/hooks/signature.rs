//! Whether the sender of a hook has the key, by that sender's own scheme.

use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderName};
use jiff::Timestamp;
use subtle::ConstantTimeEq;

use crate::chore::{HookTrigger, Signature};
use crate::encoding::{hmac_sha256_hex, sha256_hex};

/// Slack's own advice. It bounds how long a captured request can be sent again.
const SLACK_SKEW_SECONDS: u64 = 300;

/// The header that holds the proof.
pub fn header(hook: &HookTrigger) -> HeaderName {
    hook.header.clone().unwrap_or(match hook.signature {
        Signature::Github => HeaderName::from_static("x-hub-signature-256"),
        Signature::Slack => HeaderName::from_static("x-slack-signature"),
        Signature::HmacSha256 => HeaderName::from_static("x-signature"),
        Signature::Token => AUTHORIZATION,
    })
}

/// The error is for the daemon's owner, and never for the sender.
pub fn verify(hook: &HookTrigger, key: &str, headers: &HeaderMap, body: &[u8], now: Timestamp) -> Result<(), String> {
    let Some((offered, expected)) = offered_and_expected(hook, key, headers, body, now) else {
        let or_stale = if hook.signature == Signature::Slack { ", or its timestamp is stale" } else { "" };
        return Err(format!("its header {} is missing or has the wrong form{or_stale}", header(hook)));
    };
    let is_right = bool::from(offered.to_ascii_lowercase().as_bytes().ct_eq(expected.as_bytes()));
    is_right.then_some(()).ok_or_else(|| "it has another key, or its body was changed on the way".into())
}

/// Both are in hex. `None` if the request has no proof that could be right.
fn offered_and_expected(
    hook: &HookTrigger,
    key: &str,
    headers: &HeaderMap,
    body: &[u8],
    now: Timestamp,
) -> Option<(String, String)> {
    let text = |name: &str| str::from_utf8(headers.get(name)?.as_bytes()).ok();
    let sign = |bytes: &[u8]| hmac_sha256_hex(key.as_bytes(), bytes);
    let header = header(hook);
    let offered = text(header.as_str())?;
    Some(match hook.signature {
        Signature::Github => (offered.strip_prefix("sha256=")?.into(), sign(body)),
        Signature::HmacSha256 => (offered.strip_prefix("sha256=").unwrap_or(offered).into(), sign(body)),
        Signature::Slack => {
            let is_fresh =
                |sent: &&str| sent.parse().is_ok_and(|sent| now.as_second().abs_diff(sent) <= SLACK_SKEW_SECONDS);
            let sent = text("x-slack-request-timestamp").filter(is_fresh)?;
            (offered.strip_prefix("v0=")?.into(), sign(&[format!("v0:{sent}:").as_bytes(), body].concat()))
        }
        Signature::Token => {
            let bearer = || offered.split_once(' ').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
            let token = if header == AUTHORIZATION { bearer()?.1.trim() } else { offered };
            // Digests have one length, so the time says nothing of the token's.
            (sha256_hex(token.as_bytes()), sha256_hex(key.as_bytes()))
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn takes(signature: Signature, key: &str, headers: &[(&'static str, &str)], body: &str, second: i64) -> bool {
        let hook = HookTrigger { signature, credential: String::new(), header: None };
        let headers = headers.iter().map(|(name, value)| (HeaderName::from_static(name), value.parse().unwrap()));
        verify(&hook, key, &headers.collect(), body.as_bytes(), Timestamp::from_second(second).unwrap()).is_ok()
    }

    #[test]
    fn githubs_published_example_is_taken_and_no_part_of_it() {
        let (key, body) = ("It's a Secret to Everybody", "Hello, World!");
        let right = "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17";
        let github = |offered: &str, body| takes(Signature::Github, key, &[("x-hub-signature-256", offered)], body, 0);
        assert!(github(right, body) && !github(right, "Hello, World!\n"));
        for wrong in ["", "sha256=", &right[7..], &right[..70], &format!("{right}0")] {
            assert!(!github(wrong, body), "{wrong}");
        }
        assert!([right, &right[7..]].iter().all(|it| takes(
            Signature::HmacSha256,
            key,
            &[("x-signature", it)],
            body,
            0
        )));
    }

    #[test]
    fn slacks_signature_covers_its_timestamp_and_lasts_five_minutes() {
        let signed = format!("v0={}", hmac_sha256_hex(b"key", b"v0:1000:a=b"));
        let slack = |sent, now| {
            takes(
                Signature::Slack,
                "key",
                &[("x-slack-signature", &signed), ("x-slack-request-timestamp", sent)],
                "a=b",
                now,
            )
        };
        assert_eq!([699, 700, 1300, 1301].map(|now| slack("1000", now)), [false, true, true, false]);
        assert!(!slack("1301", 1301) && !slack("-9223372036854775808", 1000) && !slack("", 0));
    }

    #[test]
    fn a_token_must_be_a_bearer_token_and_whole() {
        let token = |offered| takes(Signature::Token, "Key", &[("authorization", offered)], "", 0);
        assert!(token("Bearer Key") && token("bearer  Key"));
        assert!(!["Key", "Basic Key", "Bearer key", "Bearer Ke", "Bearer "].into_iter().any(token));
    }
}
