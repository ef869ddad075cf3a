//! The guard judges what an effect asks for. This checks what a worker merely claims, which a script's thread is
//! trusted with.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::diagnostic::Diagnostic;
use crate::effect::{Effect, Note, Reply, StateCall};
use crate::fault::{Cause, ErrorKind, Fault};
use crate::run::RunError;

/// A few more than the checks ever report.
const MAX_PROBLEMS: usize = 120;
const MAX_TEXT_BYTES: usize = 2000;
const MAX_NAME_BYTES: usize = 253;

#[derive(Default)]
pub struct Vetting {
    /// Of the faults that the daemon has answered with.
    given: Vec<(ErrorKind, Option<Cause>)>,
    /// The state values of the latest `Lock`, by key.
    locked: BTreeMap<String, Value>,
}

impl Vetting {
    pub fn effect(&self, effect: &mut Effect, cause: Option<Cause>) -> Result<(), Fault> {
        let is_honest = match effect {
            Effect::Note(Note::Fail(error)) => {
                *error = self.error(error.clone(), cause);
                true
            }
            // One key many times over would have the daemon hold as many copies of its value.
            Effect::State(StateCall::Lock { keys }) => BTreeSet::from_iter(&*keys).len() == keys.len(),
            Effect::State(StateCall::Put(changes)) => {
                BTreeSet::from_iter(changes.iter().map(|change| &change.key)).len() == changes.len()
            }
            // The record and the limits go by the old values.
            Effect::State(StateCall::Swap { changes, .. }) => {
                changes.iter().all(|change| self.locked.get(&change.key) == Some(&change.old))
            }
            _ => true,
        };
        is_honest.then_some(()).ok_or_else(|| Fault::denied("the worker process made a state call that no script can"))
    }

    pub fn note_reply(&mut self, effect: Effect, reply: &Result<Reply, Fault>) {
        self.note_fault(reply);
        if let (Effect::State(StateCall::Lock { keys }), Ok(Reply::Locked { values, .. })) = (effect, reply) {
            self.locked =
                keys.into_iter().zip(values).filter_map(|(key, value)| Some((key, value.clone().ok()?))).collect();
        }
    }

    pub fn note_fault(&mut self, reply: &Result<Reply, Fault>) {
        if let Err(Fault { kind, cause, .. }) = *reply
            && !self.given.contains(&(kind, cause))
        {
            self.given.push((kind, cause));
        }
    }

    /// The daemon acts on some kinds and causes: a paused run, for one, is no failure. Those must be its own.
    pub fn error(&self, mut error: RunError, cause: Option<Cause>) -> RunError {
        let is_daemons = matches!(error.kind, ErrorKind::Cancelled | ErrorKind::Paused | ErrorKind::Unplanned);
        let was_given = self.given.iter().any(|(kind, _)| *kind == error.kind);
        let has_cause = cause == Some(Cause::MissingValue) || self.given.iter().any(|(_, given)| *given == cause);
        let kind = if is_daemons && !was_given { ErrorKind::Script } else { error.kind };
        // These stay in the history, and don't count toward its size.
        error.stack = Vec::from_iter(error.stack.iter().take(RunError::MAX_FRAMES).cloned());
        let of_frames = error.stack.iter_mut().flat_map(|frame| [&mut frame.function, &mut frame.file]);
        of_frames.chain(&mut error.file).for_each(|name| cut(name, MAX_NAME_BYTES));
        RunError { kind, cause: cause.filter(|_| has_cause), ..error }
    }
}

fn cut(text: &mut String, most_bytes: usize) {
    *text = text[..text.floor_char_boundary(most_bytes)].into();
}

/// Each becomes a log line and an Event, and stays in memory.
pub fn diagnostics(mut problems: Vec<Diagnostic>) -> Vec<Diagnostic> {
    let first_error = problems.iter().position(Diagnostic::is_error);
    let mut number = 0..;
    problems.retain(|_| number.next().is_some_and(|index| index < MAX_PROBLEMS || Some(index) == first_error));
    problems.shrink_to_fit();
    for Diagnostic { file, message, hint, .. } in &mut problems {
        for text in [file, message].into_iter().chain(hint) {
            cut(text, MAX_TEXT_BYTES);
        }
    }
    problems
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::effect::StateChange;

    #[test]
    fn a_worker_cannot_pass_for_paused_or_at_a_limit_unless_the_daemon_said_so() {
        let (mut vetting, paused) = (Vetting::default(), Fault::new(ErrorKind::Paused, "a").because(Cause::Paused));
        let claim = |vetting: &Vetting, cause| {
            let error = vetting.error(paused.clone().into(), Some(cause));
            (error.kind, error.cause)
        };
        assert_eq!(claim(&vetting, Cause::Paused), (ErrorKind::Script, None));
        vetting.note_fault(&Err(paused.clone()));
        assert_eq!(claim(&vetting, Cause::Paused), (ErrorKind::Paused, Some(Cause::Paused)));
        assert_eq!(claim(&vetting, Cause::ChangeLimit), (ErrorKind::Paused, None));
    }

    #[test]
    fn an_errors_places_are_cut_to_size() {
        let frame = crate::run::Frame { function: "f".repeat(9000), file: "a".repeat(9000), line: None };
        let error = RunError { file: Some(frame.file.clone()), stack: vec![frame; 99], ..Fault::invalid("a").into() };
        assert!(json!(Vetting::default().error(error, None)).to_string().len() < 12_000);
    }

    #[test]
    fn a_swap_must_name_the_values_that_its_lock_gave() {
        let mut vetting = Vetting::default();
        let lock =
            |keys: &[&str]| Effect::State(StateCall::Lock { keys: keys.iter().map(ToString::to_string).collect() });
        let swap = |old: u32| {
            let changes = vec![StateChange { key: "a".into(), old: json!(old), new: json!(2) }];
            Effect::State(StateCall::Swap { changes, version: None })
        };
        assert!(vetting.effect(&mut swap(1), None).is_err());
        assert!(vetting.effect(&mut lock(&["a", "a"]), None).is_err());
        vetting.note_reply(lock(&["a"]), &Ok(Reply::Locked { values: vec![Ok(json!(1))], version: None }));
        assert!(vetting.effect(&mut swap(1), None).is_ok());
        assert!(vetting.effect(&mut swap(2), None).is_err());
    }

    #[test]
    fn a_flood_of_problems_is_cut_and_keeps_its_error() {
        let mut flood = vec![Diagnostic::warning("a", "é".repeat(5000)); 1000];
        flood.push(Diagnostic::error("a", "b"));
        let kept = diagnostics(flood);
        assert_eq!((kept.len(), kept[0].message.len()), (MAX_PROBLEMS + 1, MAX_TEXT_BYTES));
        assert!(kept[MAX_PROBLEMS].is_error());
    }
}
