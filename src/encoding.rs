//! Bytes as text: content hashes, and parts of a URL.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, PercentEncode, percent_encode};
use url::Url;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// The SHA-256 of `bytes` in lower-case hex.
pub fn sha256_hex(bytes: &[u8]) -> String {
    hex::encode(ring::digest::digest(&ring::digest::SHA256, bytes))
}

/// The HMAC-SHA256 of `bytes` in lower-case hex.
pub fn hmac_sha256_hex(key: &[u8], bytes: &[u8]) -> String {
    hex::encode(ring::hmac::sign(&ring::hmac::Key::new(ring::hmac::HMAC_SHA256, key), bytes))
}

/// Everything encodes by this one rule, which is how the masker knows a secret in a URL.
pub fn url_encode<T: AsRef<[u8]> + ?Sized>(text: &T) -> PercentEncode<'_> {
    percent_encode(text.as_ref(), RESERVED)
}

/// Which of a store's 256 shards holds a key.
pub fn shard_of(key: &str) -> u8 {
    ring::digest::digest(&ring::digest::SHA256, key.as_bytes()).as_ref()[0]
}

/// A URL for a message. Its query can hold a token, and is no part of a grant.
pub fn without_query(url: &Url) -> String {
    format!("{}://{}", url.scheme(), &url[url::Position::BeforeHost..url::Position::AfterPath])
}
