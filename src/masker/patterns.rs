//! Finds known byte strings in a text, in time that grows with the text and no faster.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};

/// Shorter values would mask ordinary words.
pub const MIN_BYTES: usize = 8;
/// About what the tables take for one pattern.
const BYTES_PER_PATTERN: usize = 100;
/// The steps that a search may take for each byte of its text, and besides those.
const STEPS_PER_BYTE: usize = 8;
const SPARE_STEPS: usize = 1 << 20;

type Edge = [u8; MIN_BYTES];

/// How many bytes at the start and at the end of a match are only its context.
type Shown = (usize, usize);

/// Keeps only hashes of each pattern, so thousands of kubeconfigs cost little and adding one is cheap.
#[derive(Default)]
pub struct Patterns {
    /// In ascending order, by the pattern's first bytes.
    lengths: HashMap<Edge, Vec<usize>>,
    /// Of a pattern's first bytes, length and last bytes, which can be checked without reading all of it.
    outlines: HashSet<u64>,
    wholes: HashMap<u64, Shown>,
    hasher: RandomState,
}

/// What is left for one search. Only a text that nearly matches everywhere uses it up, and then more is hidden.
struct Budget {
    outlines: usize,
    hashed_bytes: usize,
}

impl Patterns {
    pub fn is_empty(&self) -> bool {
        self.wholes.is_empty()
    }

    pub fn held_bytes(&self) -> usize {
        self.wholes.len() * BYTES_PER_PATTERN
    }

    pub fn add(&mut self, pattern: &[u8], shown: Shown) {
        let Some(start) = pattern.first_chunk() else { return };
        let lengths = self.lengths.entry(*start).or_default();
        if let Err(index) = lengths.binary_search(&pattern.len()) {
            lengths.insert(index, pattern.len());
        }
        self.outlines.insert(self.outline(pattern));
        self.wholes.insert(self.hasher.hash_one(pattern), shown);
    }

    /// The byte ranges to hide, ordered by where their matches start.
    pub fn matches<'a>(&'a self, text: &'a [u8]) -> impl Iterator<Item = (usize, usize)> + 'a {
        let searched = if self.is_empty() { &[] } else { text };
        let steps = SPARE_STEPS + STEPS_PER_BYTE * text.len();
        let (mut budget, mut hidden) = (Budget { outlines: steps, hashed_bytes: steps }, 0..0);
        searched.array_windows().enumerate().filter_map(move |(at, start)| {
            let lengths = self.lengths.get(start)?;
            let fitting = &lengths[..lengths.partition_point(|length| at + length <= text.len())];
            // What ends within the last match would hide nothing more.
            let mut longest_first =
                fitting.iter().rev().take_while(|length| at < hidden.start || at + **length > hidden.end);
            let (start, end) = longest_first.find_map(|length| {
                let Some(left) = budget.outlines.checked_sub(1) else { return Some((at, text.len())) };
                budget.outlines = left;
                let (before, after) = self.find(&text[at..at + length], &mut budget)?;
                Some((at + before, at + length - after))
            })?;
            hidden = start..end;
            Some((start, end))
        })
    }

    fn find(&self, candidate: &[u8], budget: &mut Budget) -> Option<Shown> {
        if !self.outlines.contains(&self.outline(candidate)) {
            return None;
        }
        let Some(left) = budget.hashed_bytes.checked_sub(candidate.len()) else { return Some((0, 0)) };
        budget.hashed_bytes = left;
        self.wholes.get(&self.hasher.hash_one(candidate)).copied()
    }

    fn outline(&self, pattern: &[u8]) -> u64 {
        self.hasher.hash_one((pattern.first_chunk::<MIN_BYTES>(), pattern.len(), pattern.last_chunk::<MIN_BYTES>()))
    }
}
