//! YAML as people save it, within bounds, with errors that point at a line.

use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_saphyr::{
    DuplicateKeyPolicy, Error, MessageFormatter, NonFiniteFloatPolicy, Options, SerializerOptions, UserMessageFormatter,
};

use crate::diagnostic::{Diagnostic, closest};

mod raw;
pub(super) mod tree;

/// The most that a script or a YAML file may hold, which is also all that a ConfigMap can.
pub const MAX_FILE_BYTES: usize = 1 << 20;
/// For tests, which may be recordings of large runs and which no daemon loads.
pub const MAX_LARGE_FILE_BYTES: usize = 64 << 20;

/// Reads the one document of a file. An empty file counts as an empty map.
///
/// Where `T` leaves a type open, plain values mean what they mean to kubectl: `yes` is true and `0644` is 420.
pub fn parse<T: DeserializeOwned>(file: &str, text: &str) -> Result<T, Diagnostic> {
    only_document(file, text, like_kubectl())
}

/// For text that others have written, which kubectl would take. Of two equal keys, the last stands.
pub fn parse_manifest(text: &str) -> Result<Value, Diagnostic> {
    let mut options = like_kubectl();
    options.duplicate_keys = DuplicateKeyPolicy::LastWins;
    options.non_finite_float_policy = NonFiniteFloatPolicy::PassThrough;
    Ok(raw::to_value(only_document("", text, options)?, without_bom(text)))
}

/// How to write `value` so that kubectl reads it back. Its parser refuses a block of text that starts with a tab.
pub fn options_for_kubectl(value: &Value) -> SerializerOptions {
    fn starts_with_tab(value: &Value) -> bool {
        match value {
            Value::String(text) => text.trim_start_matches('\n').starts_with('\t'),
            Value::Array(items) => items.iter().any(starts_with_tab),
            Value::Object(fields) => fields.values().any(starts_with_tab),
            _ => false,
        }
    }
    let mut options = SerializerOptions::default();
    options.prefer_block_scalars = !starts_with_tab(value);
    options
}

/// Like `parse`, for a file of up to `MAX_LARGE_FILE_BYTES`.
pub fn parse_large<T: DeserializeOwned>(file: &str, text: &str) -> Result<T, Diagnostic> {
    if text.len() <= MAX_FILE_BYTES {
        return parse(file, text);
    }
    let mut options = like_kubectl();
    if let Some(budget) = &mut options.budget {
        // Only aliases could make more of any of these than the text has bytes.
        (budget.max_nodes, budget.max_events, budget.max_total_scalar_bytes) =
            (text.len(), 2 * text.len(), 2 * text.len());
    }
    serde_saphyr::from_str_with_options(without_bom(text), options).map_err(|error| explain(file, text, &error))
}

/// Reads every document of a file but the empty ones.
pub fn parse_all<T: DeserializeOwned>(file: &str, text: &str) -> Result<Vec<T>, Diagnostic> {
    documents(file, text, like_kubectl())
}

pub fn too_large(file: &str, limit: usize) -> Diagnostic {
    Diagnostic::error(file, format!("the file is over the limit of {} MiB", limit >> 20))
        .with_hint("split it, or keep its data elsewhere")
}

fn like_kubectl() -> Options {
    let mut options = bounded();
    options.legacy_octal_numbers = true;
    options
}

fn bounded() -> Options {
    let mut options = Options::default();
    options.with_snippet = false;
    // The parser would otherwise refuse a long block of comments.
    options.emit_comments = false;
    options.alias_limits.max_total_replayed_events = 50_000;
    if let Some(budget) = &mut options.budget {
        budget.max_total_scalar_bytes = 4 * MAX_FILE_BYTES;
        // The two limits above bound what aliases cost, and one anchor that is used often is no attack.
        budget.enforce_alias_anchor_ratio = false;
    }
    options
}

fn only_document<T: DeserializeOwned>(file: &str, text: &str, options: Options) -> Result<T, Diagnostic> {
    let mut documents = documents(file, text, options)?;
    if documents.len() > 1 {
        let problem = Diagnostic::error(file, format!("the file has {} YAML documents", documents.len()))
            .with_hint("keep one in each file: a line of `---` starts another");
        return Err(match second_document_line(text) {
            Some(line) => problem.at(line, 1),
            None => problem,
        });
    }
    match documents.pop() {
        Some(document) => Ok(document),
        None => serde_saphyr::from_str("{}").map_err(|error| explain(file, text, &error)),
    }
}

fn documents<T: DeserializeOwned>(file: &str, text: &str, options: Options) -> Result<Vec<T>, Diagnostic> {
    if text.len() > MAX_FILE_BYTES {
        return Err(too_large(file, MAX_FILE_BYTES));
    }
    let text = without_bom(text);
    serde_saphyr::from_multiple_with_options(text, options).map_err(|error| explain(file, text, &error))
}

fn without_bom(text: &str) -> &str {
    text.trim_start_matches('\u{feff}')
}

fn second_document_line(text: &str) -> Option<u32> {
    let is_marker = |line: &str| line.starts_with("---");
    let is_content = |line: &str| !is_marker(line) && !line.trim().is_empty() && !line.trim().starts_with(['#', '%']);
    let mut rest = (1..).zip(without_bom(text).lines()).skip_while(|(_, line)| !is_content(line));
    rest.find(|(_, line)| is_marker(line)).map(|(number, _)| number)
}

fn explain(file: &str, text: &str, error: &Error) -> Diagnostic {
    let place = error.location().filter(|place| place.line() > 0);
    let line = place.and_then(|place| text.lines().nth(place.line() as usize - 1)).unwrap_or_default();
    let (message, hint) = cause(error, line);
    let hint = hint.or_else(|| paste_hint(text));
    let problem = Diagnostic { hint, ..Diagnostic::error(file, message) };
    match place {
        Some(place) => problem.at(place.line() as u32, place.column() as u32),
        None => problem,
    }
}

fn cause(error: &Error, line: &str) -> (String, Option<String>) {
    match error.without_snippet() {
        Error::AliasError { error, .. } => cause(error, line),
        Error::SerdeUnknownField { field, expected, .. } => {
            (format!("unknown key `{field}`"), Some(suggest(field, expected.iter().copied())))
        }
        Error::SerdeUnknownVariant { variant, expected, .. } => {
            (format!("unknown value `{variant}`"), Some(suggest(variant, expected.iter().copied())))
        }
        Error::SerdeMissingField { field, .. } => (format!("the key `{field}` is missing"), None),
        Error::DuplicateMappingKey { key, .. } => (
            key.as_ref().map_or("a key is given twice".into(), |key| format!("the key `{key}` is given twice")),
            Some("keep one of them".into()),
        ),
        Error::Budget { .. }
        | Error::AliasReplayLimitExceeded { .. }
        | Error::AliasExpansionLimitExceeded { .. }
        | Error::AliasReplayStackDepthExceeded { .. } => (
            "the YAML is too large or too deep once its aliases are expanded".into(),
            Some("use fewer aliases and less nesting".into()),
        ),
        other => (format!("invalid YAML: {}", UserMessageFormatter.format_message(other)), syntax_hint(line)),
    }
}

/// The usual reasons why a line that looks right is not YAML.
fn syntax_hint(line: &str) -> Option<String> {
    let value = line.split_once(": ").map_or(line.trim_start_matches([' ', '-']), |(_, value)| value);
    let value = value.split(" #").next().unwrap_or_default().trim();
    if line.chars().take_while(|letter| letter.is_whitespace()).any(|letter| letter != ' ') {
        Some("indent with plain spaces, not tabs".into())
    } else if value.starts_with('@') || (value.starts_with('*') && !value[1..].starts_with(char::is_alphabetic)) {
        let shown: String = value.trim_end_matches('}').chars().take(80).collect();
        Some(format!("a value that starts with `{}` needs quotes: \"{shown}\"", &value[..1]))
    } else if line.contains("${") && (line.contains('[') || line.replace("${", "").contains('{')) {
        Some("inside [ ] or { }, a param needs quotes: \"${params.name}\"".into())
    } else if line.contains("[*") || line.contains(", *") || line.contains(": *") && line.contains('{') {
        Some("a value that starts with `*` needs quotes".into())
    } else if value.contains(": ") && !value.starts_with(['"', '\'', '{', '[']) {
        Some("a value with `: ` in it needs quotes".into())
    } else {
        None
    }
}

/// What comes along when YAML is copied from a web page. The parser may trip over it only lines later.
fn paste_hint(text: &str) -> Option<String> {
    (1..).zip(text.lines()).find_map(|(number, line)| match line {
        _ if line.starts_with("```") => Some(format!("remove the Markdown fence on line {number}")),
        _ if line.contains(":\u{a0}") => Some(format!("line {number} has a no-break space after its colon")),
        _ => None,
    })
}

/// A hint for a `word` that should have been one of `known`.
pub fn suggest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<&str> = known.into_iter().collect();
    match closest(word, known.iter().copied()) {
        Some(right) => format!("did you mean `{right}`?"),
        None if known.is_empty() => "none is defined".into(),
        None => format!("use one of: {}", known.join(", ")),
    }
}

#[cfg(test)]
mod tests;
