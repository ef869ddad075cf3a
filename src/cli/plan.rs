//! Prints a run record for people: each change with its diff, a total, and the result.

use std::collections::BTreeMap;
use std::fmt::{self, Write};

use anstyle::{AnsiColor, Style};
use serde_json::Value;

use super::args;
use crate::run::{Change, FieldChange, HttpChange, ObjectChange, RunError, RunRecord, RunStatus, STATE_RESOURCE};

const ADDED: Style = AnsiColor::Green.on_default();
const REMOVED: Style = AnsiColor::Red.on_default();
const CHANGED: Style = AnsiColor::Yellow.on_default();
const DIM: Style = Style::new().dimmed();
const BOLD: Style = Style::new().bold();
const MAX_VALUE_CHARS: usize = 160;
/// A removed object is shown in brief, since its fields are not the point.
const MAX_REMOVED_FIELDS: usize = 8;

/// The changes and the result go to stdout, and an error to stderr. Logs are left to the caller.
pub fn print_record(record: &RunRecord) {
    args::print(&Plan(record).to_string());
    if let Some(error) = &record.error {
        anstream::eprint!("{}", Failure(error));
    }
    if let Some(reason) = &record.reason {
        anstream::eprintln!("{}: {}", record.status.as_str(), printable(reason));
    }
}

/// One change with its diff, as a plan shows it.
pub fn describe(change: &ObjectChange) -> String {
    let mut text = String::new();
    let _ = write_object(&mut text, Effect::of_object(change), change);
    text
}

/// Text from a script or an object, with nothing in it that a terminal would act on.
pub fn printable(text: &str) -> String {
    text.chars().map(|c| if c.is_control() && !matches!(c, '\n' | '\t') { '\u{fffd}' } else { c }).collect()
}

struct Plan<'a>(&'a RunRecord);

impl fmt::Display for Plan<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let record = self.0;
        let mut totals = BTreeMap::<Effect, usize>::new();
        for change in &record.changes {
            *totals.entry(Effect::of(change)).or_default() += 1;
            match change {
                Change::Object(object) => write_object(f, Effect::of(change), object)?,
                Change::Http(request) => write_request(f, request)?,
            }
        }
        if record.dry_run || !totals.is_empty() || record.unchanged_writes > 0 {
            let mut counted: Vec<String> =
                totals.iter().map(|(effect, count)| format!("{count} {}", effect.words(record.dry_run))).collect();
            counted.extend((record.omitted_changes > 0).then(|| format!("{} more changes", record.omitted_changes)));
            let summary = if counted.is_empty() { "no changes".into() } else { counted.join(", ") };
            let (label, note) = match record.status {
                RunStatus::Pending => ("Plan", " It waits for approval: nothing was changed."),
                _ if record.dry_run => ("Plan", " This was a dry run: nothing was changed."),
                _ => ("Done", ""),
            };
            writeln!(f, "{}{BOLD}{label}: {summary}.{BOLD:#}{note}", if totals.is_empty() { "" } else { "\n" })?;
        }
        if record.unchanged_writes > 0 {
            writeln!(f, "{DIM}Writes with nothing to change: {}.{DIM:#}", record.unchanged_writes)?;
        }
        for enqueued in &record.enqueued {
            writeln!(f, "{DIM}Enqueues {}{DIM:#}", printable(&enqueued.to_string()))?;
        }
        if record.truncated {
            writeln!(f, "{DIM}This record was cut to size, so some details are missing.{DIM:#}")?;
        }
        match record.result.value() {
            Value::Null => Ok(()),
            Value::String(text) => writeln!(f, "{}", printable(&text)),
            result => writeln!(f, "{result:#}"),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Effect {
    Create,
    Change,
    Delete,
    Send,
    State,
}

impl Effect {
    fn of(change: &Change) -> Self {
        match change {
            Change::Object(change) => Self::of_object(change),
            Change::Http(_) => Self::Send,
        }
    }

    fn of_object(change: &ObjectChange) -> Self {
        match change.verb.as_str() {
            _ if change.object.resource == STATE_RESOURCE => Self::State,
            "create" => Self::Create,
            "apply" if change.created => Self::Create,
            "delete" | "evict" => Self::Delete,
            _ => Self::Change,
        }
    }

    fn words(self, planned: bool) -> &'static str {
        let (will, did) = match self {
            Self::Create => ("to create", "created"),
            Self::Change => ("to change", "changed"),
            Self::Delete => ("to delete", "deleted"),
            Self::Send => ("to send", "sent"),
            Self::State => ("to store in state", "stored in state"),
        };
        if planned { will } else { did }
    }
}

fn write_object(f: &mut impl Write, effect: Effect, change: &ObjectChange) -> fmt::Result {
    let (sign, style, most) = match effect {
        Effect::Create => ('+', ADDED.bold(), usize::MAX),
        Effect::Delete => ('-', REMOVED.bold(), MAX_REMOVED_FIELDS),
        _ => ('~', CHANGED.bold(), usize::MAX),
    };
    write!(f, "{style}{sign} {} {}{style:#}", change.verb, printable(&change.object.to_string()))?;
    if let Some(why) = &change.beyond_undo {
        write!(f, " {DIM}(beyond undo: {}){DIM:#}", printable(why))?;
    }
    if change.uncertain {
        write!(f, " {DIM}(uncertain: it got no clear answer){DIM:#}")?;
    }
    if change.unverified {
        write!(f, " {DIM}(unverified: it rests on an earlier planned write){DIM:#}")?;
    }
    writeln!(f)?;
    change.diff.iter().take(most).try_for_each(|field| write_field(f, field))?;
    if change.diff.len() > most {
        writeln!(f, "    {DIM}and {} more fields{DIM:#}", change.diff.len() - most)?;
    }
    Ok(())
}

fn write_field(f: &mut impl Write, FieldChange { path, old, new }: &FieldChange) -> fmt::Result {
    match (old.as_ref().map(brief), new.as_ref().map(brief)) {
        (Some(old), Some(new)) => {
            writeln!(f, "    {CHANGED}~ {path}:{CHANGED:#} {REMOVED}{old}{REMOVED:#} -> {ADDED}{new}{ADDED:#}")
        }
        (Some(old), None) => writeln!(f, "    {REMOVED}- {path}: {old}{REMOVED:#}"),
        (None, new) => writeln!(f, "    {ADDED}+ {path}: {}{ADDED:#}", new.unwrap_or_default()),
    }
}

fn write_request(f: &mut impl Write, request: &HttpChange) -> fmt::Result {
    let style = AnsiColor::Cyan.on_default().bold();
    let status = request.status.map(|status| format!(" (answered {status})")).unwrap_or_default();
    writeln!(f, "{style}> {} {}{style:#}{status}", request.method, request.url)?;
    request.body.iter().try_for_each(|body| writeln!(f, "    {}", brief(body)))
}

fn brief(value: &Value) -> String {
    let text = printable(&value.to_string());
    text.char_indices().nth(MAX_VALUE_CHARS).map_or_else(|| text.clone(), |(end, _)| format!("{}…", &text[..end]))
}

struct Failure<'a>(&'a RunError);

impl fmt::Display for Failure<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (error, style) = (self.0, REMOVED.bold());
        writeln!(f, "{style}error ({}){style:#}: {}", error.kind, printable(&error.message))?;
        let place =
            |file: &str, line: Option<u32>| line.map_or_else(|| file.to_owned(), |line| format!("{file}:{line}"));
        if let Some(file) = &error.file {
            writeln!(f, "  --> {}", place(file, error.line))?;
        }
        if let (Some(line), Some(source)) = (error.line, &error.source) {
            writeln!(f, "{DIM}{line:>5} |{DIM:#} {}", printable(source))?;
        }
        error
            .stack
            .iter()
            .try_for_each(|frame| writeln!(f, "  in {}, called at {}", frame.function, place(&frame.file, frame.line)))
    }
}
