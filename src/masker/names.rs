//! The names of the objects and namespaces that a run has seen. They are no secret, even if a Secret holds one.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::ops::Range;

use super::MIN_BYTES;

/// Past this, only the names that hold a secret which is known by then are kept.
const MOST_IN_CASE: usize = 10_000;
const LONGEST_NAME: usize = 253;

/// Keeps only their hashes.
#[derive(Default)]
pub struct Names {
    hashes: HashSet<u64>,
    hasher: RandomState,
}

impl Names {
    pub fn add(&mut self, name: &str, holds_secret: impl FnOnce() -> bool) {
        if name.len() >= MIN_BYTES && (self.hashes.len() < MOST_IN_CASE || holds_secret()) {
            self.hashes.insert(self.hasher.hash_one(name.as_bytes()));
        }
    }

    /// Whether that part of `text` is a name, or lies within one.
    pub fn cover(&self, text: &[u8], part: Range<usize>) -> bool {
        if self.hashes.is_empty() || part.len() > LONGEST_NAME {
            return false;
        }
        let is_letter = |byte: &&u8| byte.is_ascii_alphanumeric() || b"-.".contains(byte);
        let before = text[..part.start].iter().rev().take(LONGEST_NAME).take_while(is_letter).count();
        let after = text[part.end..].iter().take(LONGEST_NAME).take_while(is_letter).count();
        let word = &text[part.start - before..part.end + after];
        // A name may end a sentence.
        let word = word.strip_suffix(b".").filter(|_| after > 0).unwrap_or(word);
        [&text[part], word].iter().any(|name| self.hashes.contains(&self.hasher.hash_one(name)))
    }
}
