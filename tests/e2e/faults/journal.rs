//! What the replicas have logged, sorted into their terms as leader.

use std::collections::HashMap;

use jiff::Timestamp;
use serde_json::Value;

use crate::fleet::instant;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Term {
    pub replica: usize,
    pub began: Timestamp,
}

/// A line that a script printed. Its first word is its kind.
#[derive(Debug, Clone)]
pub struct Note {
    /// The replica's latest term, which may be over.
    pub term: Term,
    pub text: String,
}

#[derive(Default)]
pub struct Journal {
    /// Each with whether it is over.
    terms: Vec<(Term, bool)>,
    notes: HashMap<String, Vec<Note>>,
    pub panics: Vec<String>,
}

impl Journal {
    pub fn read(&mut self, replica: usize, line: &str) {
        if line.contains("panicked at") {
            self.panics.push(line.into());
        }
        let Ok(line) = serde_json::from_str::<Value>(line) else { return };
        let (kind, text) = line["message"].as_str().and_then(|message| message.split_once(' ')).unwrap_or_default();
        let latest = self.terms.iter().map(|(term, _)| *term).rfind(|term| term.replica == replica);
        match (kind, latest) {
            ("leading:", _) => self.terms.push((Term { replica, began: instant(&line["timestamp"]) }, false)),
            ("no", _) if text.starts_with("longer leading") => self.end_term(replica),
            (_, Some(term)) if line.get("run").is_some() => {
                self.notes.entry(kind.into()).or_default().push(Note { term, text: text.into() });
            }
            _ => {}
        }
    }

    pub fn end_term(&mut self, replica: usize) {
        self.terms.iter_mut().filter(|(term, _)| term.replica == replica).for_each(|(_, is_over)| *is_over = true);
    }

    /// The newest term, unless it is over.
    pub fn term(&self) -> Option<Term> {
        self.terms.iter().max_by_key(|(term, _)| term.began).filter(|(_, is_over)| !is_over).map(|(term, _)| *term)
    }

    pub fn terms(&self) -> impl Iterator<Item = Term> {
        self.terms.iter().map(|(term, _)| *term)
    }

    pub fn notes(&self, kind: &str) -> &[Note] {
        self.notes.get(kind).map_or(&[], Vec::as_slice)
    }
}
