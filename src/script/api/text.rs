//! Regular expressions and other helpers for strings.

use std::collections::VecDeque;
use std::fmt::Write;
use std::sync::Arc;

use parking_lot::Mutex;
use regex::{Regex, RegexBuilder};
use rhai::{Array, Dynamic};
use wildmatch::WildMatch;

use super::{Api, standard};
use crate::fault::Fault;
use crate::script::error::{Throws, invalid, throw};
use crate::script::memory::{counted, uncounted};
use crate::script::{limits, show};

const MAX_PATTERN_BYTES: usize = 2000;
const MAX_COMPILED_BYTES: usize = 4 << 20;
const CACHED_PATTERNS: usize = 32;

/// Compiling costs more than a whole small run, so runs share the latest patterns.
static PATTERNS: Mutex<VecDeque<Arc<Regex>>> = Mutex::new(VecDeque::new());

pub fn compile_regex(pattern: &str) -> Result<Regex, String> {
    if pattern.len() > MAX_PATTERN_BYTES {
        return Err(format!("a regular expression may have at most {MAX_PATTERN_BYTES} bytes"));
    }
    RegexBuilder::new(pattern).size_limit(MAX_COMPILED_BYTES).build().map_err(|error| {
        let error = error.to_string();
        format!("bad regular expression: {}", error.lines().last().unwrap_or("").trim_start_matches("error: "))
    })
}

/// `search` runs uncounted, because a shared pattern keeps its scratch memory. It must count what it returns.
fn with_regex<T>(pattern: &str, search: impl FnOnce(&Regex) -> Throws<T>) -> Throws<T> {
    let regex = uncounted(|| {
        if let Some(known) = PATTERNS.lock().iter().find(|regex| regex.as_str() == pattern) {
            return Ok(known.clone());
        }
        let regex = Arc::new(compile_regex(pattern).map_err(Fault::invalid)?);
        let mut patterns = PATTERNS.lock();
        patterns.truncate(CACHED_PATTERNS - 1);
        patterns.push_front(regex.clone());
        Ok(regex)
    });
    let regex = regex.transpose().map_err(|fault| throw(&fault))?;
    uncounted(|| search(&regex)).into_inner()
}

fn captures(text: &str, pattern: &str) -> Throws<Dynamic> {
    with_regex(pattern, |regex| {
        let Some(found) = regex.captures(text) else { return Ok(Dynamic::UNIT) };
        let groups = found.iter().map(|group| group.map_or(Dynamic::UNIT, |group| group.as_str().into()));
        counted(|| standard::collect(groups).map(Dynamic::from_array))
    })
}

fn find_all(text: &str, pattern: &str) -> Throws<Array> {
    with_regex(pattern, |regex| {
        let mut matches = regex.find_iter(text);
        let next = || uncounted(|| matches.next()).into_inner().map(|found| found.as_str());
        counted(|| standard::collect(std::iter::from_fn(next)))
    })
}

fn replace_regex(text: &str, pattern: &str, with: &str) -> Throws<String> {
    let references = with.matches('$').count();
    let (mut result, mut done) = (String::new(), 0);
    with_regex(pattern, |regex| {
        regex.captures_iter(text).try_for_each(|found| {
            let whole = found.get_match();
            counted(|| {
                limits::tick()?;
                limits::reserve(references.saturating_mul(whole.len()))?;
                result.push_str(&text[done..whole.start()]);
                found.expand(with, &mut result);
                done = whole.end();
                Ok(())
            })
        })
    })?;
    Ok(result + &text[done..])
}

fn join(items: &mut Array, separator: &str) -> Throws<String> {
    show::written(|text| {
        items.iter().enumerate().try_for_each(|(index, item)| {
            text.write_str(if index == 0 { "" } else { separator })?;
            show::plain(text, item)
        })
    })
}

pub fn declare(api: &mut Api) {
    api.declare(
        "text.matches(regex) -> bool",
        "Whether the regular expression matches anywhere. The syntax is close to Go's. In a back-ticked string, \
         backslashes need no doubling.",
    )
    .example(r#""web-42".matches(`^web-\d+$`)"#, "true")
    .bind(|text: &str, pattern: &str| with_regex(pattern, |regex| Ok(regex.is_match(text))));

    api.declare("text.captures(regex) -> array", "The first match and then its groups, or `()` if there is none.")
        .example(r#""nginx:1.27".captures("(.+):(.+)")"#, r#"["nginx:1.27", "nginx", "1.27"]"#)
        .bind(captures);

    api.declare("text.find_all(regex) -> array", "Every match.")
        .example(r#""a1 b22".find_all("[0-9]+")"#, r#"["1", "22"]"#)
        .bind(find_all);

    api.declare(
        "text.replace_regex(regex, substitute) -> string",
        "A copy with every match replaced. `$1` is a group.",
    )
    .example(r#""Team A/web".to_lower().replace_regex("[^a-z0-9]+", "-")"#, r#""team-a-web""#)
    .bind(replace_regex);

    api.declare("text.matches_glob(glob) -> bool", "Whether the whole text fits a pattern with `*` and `?`.")
        .example(r#""team-a".matches_glob("team-*")"#, "true")
        .bind(|text: &str, glob: &str| -> Throws<bool> {
            // Matching can't be interrupted, and at worst takes the product of the two lengths.
            if glob.len() > MAX_PATTERN_BYTES || glob.len().saturating_mul(text.len()) > 100_000_000 {
                return Err(invalid("this text and glob are too long to match"));
            }
            Ok(WildMatch::new(glob).matches(text))
        });

    api.declare("text.trimmed() -> string", "A copy without outer white space. Rhai's `trim` works in place.")
        .example(r#"" a ".trimmed()"#, r#""a""#)
        .bind(|text: &str| text.trim().to_owned());

    api.declare(
        "text.replaced(from, to) -> string",
        "A copy with each `from` replaced. Rhai's `replace` works in place.",
    )
    .example(r#""a.b.c".replaced(".", "-")"#, r#""a-b-c""#)
    .bind(standard::replaced);

    api.declare("array.join(separator) -> string", "The items as text, with the separator between them.")
        .example(r#"["a", 1, duration("5m")].join(", ")"#, r#""a, 1, 5m""#)
        .bind(join);
}
