//! What is worth telling about a chore, given what was told before.

use std::collections::{BTreeSet, HashSet};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::chore::ChoreName;
use crate::dispatch::Dispatcher;
use crate::encoding::sha256_hex;
use crate::library::{Chore, Entry};
use crate::run::RunStatus;
use crate::status::{Condition, Health};

const MAX_TEXT_BYTES: usize = 1500;
/// A new leader takes about this long to know the plans that wait, and the verdicts on edits.
const SETTLING: Duration = Duration::from_secs(30);

/// The state of a chore, as far as a webhook knows it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Told {
    failing: bool,
    /// When the pause began.
    paused: Option<Timestamp>,
    /// A digest of the error.
    load_error: Option<String>,
    plans: BTreeSet<String>,
}

pub struct Message {
    pub event: &'static str,
    /// It follows the chore's name. Any secret in it was masked by the run that it comes from.
    pub text: String,
    pub run: Option<String>,
}

/// For one term as leader.
pub struct Observer {
    dispatcher: Dispatcher,
    began: (Timestamp, Instant),
    seen_failing: HashSet<ChoreName>,
}

impl Observer {
    pub fn new(dispatcher: Dispatcher) -> Self {
        Self { dispatcher, began: (Timestamp::now(), Instant::now()), seen_failing: HashSet::new() }
    }

    /// The chore's state now, and the messages that lead there from `before`. `entry` is `None` if it was removed.
    pub fn look(&mut self, name: &ChoreName, entry: Option<&Entry>, before: &Told) -> (Told, Vec<Message>) {
        let Some(entry) = entry else { return (Told::default(), Vec::new()) };
        let (mut now, mut messages) = (before.clone(), Vec::new());
        let mut tell =
            |event, text: String, run: Option<&str>| messages.push(Message { event, text, run: run.map(Into::into) });

        let error = entry.errors.first();
        // An edit that is being rehearsed has no error yet.
        if !entry.is_being_rehearsed() {
            now.load_error = error.map(|error| sha256_hex(error.to_string().as_bytes())[..16].into());
        }
        if let Some(error) = error.filter(|_| now.load_error != before.load_error) {
            let running = if entry.chore.is_some() { "its last good version runs" } else { "it doesn't run" };
            let trouble = if entry.edit.is_some() { "has an edit that failed its rehearsal" } else { "doesn't load" };
            tell("loadError", format!("{trouble}, so {running}: {error}"), None);
        }
        let Some(chore) = &entry.chore else { return (now, messages) };

        let condition = self.dispatcher.conditions().of(chore);
        now.failing = self.is_failing(chore, &condition, before.failing);
        match (condition.failing.first(), before.failing, now.failing) {
            (Some(failure), false, _) => {
                let place = failure
                    .object
                    .as_ref()
                    .map_or_else(|| format!("on `{}`", failure.trigger), |object| format!("for {object}"));
                let text = format!(
                    "is failing {place}: {}: {}. See `kubechore runs {}`",
                    failure.kind, failure.message, failure.run
                );
                tell("failing", text, Some(&failure.run));
            }
            (_, true, false) => tell("recovered", "has recovered".into(), None),
            _ => {}
        }

        now.paused = condition.pause.as_ref().map(|pause| pause.since);
        if let Some(pause) = condition.pause.filter(|_| before.paused.is_none()) {
            tell("paused", format!("is {pause}. `{}` lets it go on", pause.way_out(name.as_str())), None);
        }

        if self.began.1.elapsed() > SETTLING {
            now.plans.clear();
        }
        for plan in self.dispatcher.history().pending().iter().filter(|plan| plan.chore == *name) {
            now.plans.insert(plan.id.clone());
            if !before.plans.contains(&plan.id) {
                let text = format!(
                    "awaits approval of {}. See `kubechore runs {1}`, then `kubechore approve {1}`",
                    plan.cost(),
                    plan.id
                );
                tell("approval", text, Some(&plan.id));
            }
        }
        (now, messages)
    }

    /// A new leader knows of no failure until it has met it again, and that is no recovery.
    fn is_failing(&mut self, chore: &Chore, condition: &Condition, was_failing: bool) -> bool {
        let name = &chore.spec.name;
        if condition.health() == Health::Failing {
            self.seen_failing.insert(name.clone());
            return true;
        }
        was_failing && !self.seen_failing.contains(name) && !self.has_done_all_it_owes(chore)
    }

    fn has_done_all_it_owes(&self, chore: &Chore) -> bool {
        let (name, history, conditions) = (&chore.spec.name, self.dispatcher.history(), self.dispatcher.conditions());
        let successes = history.list(Some(name.as_str()), Some(RunStatus::Succeeded), usize::MAX);
        let is_in_view = |trigger: &str| conditions.status.health(name, trigger).waiting.is_none();
        successes.iter().any(|run| !run.dry_run && run.started_at >= self.began.0)
            && chore.spec.triggers.iter().all(|trigger| is_in_view(&trigger.name))
            && conditions.backlog.of(name).waiting == 0
            && !history.is_running(name)
            && conditions.of(chore).health() == Health::Ok
    }
}

/// Text in which a chat finds no link, mention or second message.
pub fn plain(text: &str) -> String {
    let mut text = text[..text.floor_char_boundary(MAX_TEXT_BYTES)].replace(char::is_control, " ");
    for (special, inert) in [("&", "&amp;"), ("<", "&lt;"), (">", "&gt;"), ("](", "]\u{200b}(")] {
        text = text.replace(special, inert);
    }
    // An address has a letter before its @, and a mention has not.
    let mut plain = String::new();
    for c in text.chars() {
        let is_mention = c == '@' && !plain.ends_with(char::is_alphanumeric);
        plain.push(c);
        if is_mention {
            plain.push('\u{200b}');
        }
    }
    plain
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_scripts_text_can_mention_nobody_and_link_nowhere() {
        let text = super::plain("<!channel> @here\n[a](b) & ann@a.example");
        assert_eq!(text, "&lt;!channel&gt; @\u{200b}here [a]\u{200b}(b) &amp; ann@a.example");
    }
}
