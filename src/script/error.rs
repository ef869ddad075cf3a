//! Errors on their way into a script, and out of it again.

use rhai::{Dynamic, EvalAltResult, Position};

use super::api::map_of;
use super::{Program, limits, show};
use crate::fault::{Cause, ErrorKind, Fault};
use crate::run::{Frame, RunError};

pub type Thrown = Box<EvalAltResult>;
pub type Throws<T> = Result<T, Thrown>;

const MAX_THROWN_BYTES: usize = 64 << 10;
const MAX_SOURCE_CHARS: usize = 300;
/// The tag that takes this cause through a script, whose errors have no field for it.
const CLUSTER_SCOPED: i32 = 1;

/// Throws `#{kind, message, code}`. A fatal fault also ends the run, whatever catches it.
pub fn throw(fault: &Fault) -> Thrown {
    if fault.kind.is_fatal() {
        limits::stop(limits::Stop::Fault(fault.clone()));
    }
    let code = fault.code.map_or(Dynamic::UNIT, |code| i64::from(code).into());
    let fields = [("kind", fault.kind.to_string().into()), ("message", (&fault.message).into()), ("code", code)];
    let mut thrown = Dynamic::from_map(map_of(fields));
    if fault.cause == Some(Cause::ClusterScoped) {
        thrown.set_tag(CLUSTER_SCOPED);
    }
    EvalAltResult::ErrorRuntime(thrown, Position::NONE).into()
}

pub fn invalid(message: impl Into<String>) -> Thrown {
    throw(&Fault::invalid(message))
}

/// Says where and why a script failed.
pub fn locate(program: &Program, mut error: &EvalAltResult) -> RunError {
    let mut file = program.main().name.as_str();
    let mut stack = Vec::new();
    loop {
        let (function, callee_file, inner, position) = match error {
            EvalAltResult::ErrorInFunctionCall(name, source, inner, position) => {
                let shown = if name.starts_with("anon$") { "<closure>" } else { name };
                (shown.to_owned(), program.file_defining(name, source), inner, position)
            }
            EvalAltResult::ErrorInModule(name, inner, position) => {
                (format!("import \"{name}\""), program.library(name).map(|unit| unit.name.as_str()), inner, position)
            }
            _ => break,
        };
        stack.push(Frame { function, file: file.into(), line: line_of(*position) });
        file = callee_file.unwrap_or(file);
        error = inner;
    }
    stack.reverse();
    let mut located = placed(program, explain(error), file, error.position());
    if let (None, Some(frame)) = (located.line, stack.iter().find(|frame| frame.line.is_some())) {
        (located.file, located.line) = (Some(frame.file.clone()), frame.line);
    }
    stack.truncate(RunError::MAX_FRAMES);
    RunError { stack, ..located }
}

pub fn placed(program: &Program, fault: Fault, file: &str, position: Position) -> RunError {
    let line = line_of(position);
    let source = line.and_then(|line| program.line(file, line)).map(str::trim);
    let source = source.map(|text| text.chars().take(MAX_SOURCE_CHARS).collect());
    RunError { file: Some(file.into()), line, source, ..fault.into() }
}

fn line_of(position: Position) -> Option<u32> {
    position.line().map(|line| line as u32)
}

/// A script's text for a message. It is never cut, since half of a secret value would not be masked.
pub fn quote(text: &str) -> String {
    if text.len() > 200 { "this text".into() } else { format!("`{text}`") }
}

pub const DATA_RACE_HINT: &str =
    "a closure can't use the variable whose method runs it; copy what the closure needs into another variable first";

pub fn explain(error: &EvalAltResult) -> Fault {
    let plain = || {
        let text = error.to_string().replace("&str | ImmutableString | String", "string");
        text.strip_suffix(&format!(" ({})", error.position())).unwrap_or(&text).to_owned()
    };
    let missing = "a missing field reads as (), so use `?.` and `??`, or `set_path` to write";
    let on_missing_value = |message: String| Fault::new(ErrorKind::Script, message).because(Cause::MissingValue);
    let message = match error {
        EvalAltResult::ErrorRuntime(value, _) => return explain_thrown(value),
        EvalAltResult::ErrorDotExpr(text, _) if text.contains("for type '()'") => {
            let field = text.split('\'').nth(1).unwrap_or("?");
            return on_missing_value(format!("`{field}` is a field of something that is missing: {missing}"));
        }
        EvalAltResult::ErrorIndexingType(types, _) if types.starts_with("()") => {
            return on_missing_value(
                "the indexed value is missing: use `?[key]` to read, `get_path` if a `?.` follows, or `set_path` to write"
                    .into(),
            );
        }
        EvalAltResult::ErrorFunctionNotFound(call, _) if call.starts_with("anon$") => {
            let given = call.split_once(' ').map_or("", |(_, types)| types);
            format!("this closure takes another number of arguments than it was given: {given}")
        }
        EvalAltResult::ErrorFunctionNotFound(call, _) if call.contains("(()") || call.contains(", ()") => {
            format!("{}; {missing}", plain())
        }
        EvalAltResult::ErrorMismatchDataType(_, actual, _) if actual == "()" => format!("{}; {missing}", plain()),
        EvalAltResult::ErrorFor(_) => {
            "`for` needs an array, a range or a scan: write `list ?? []` if it may be missing, `map.keys()` for a map"
                .into()
        }
        EvalAltResult::ErrorDataRace(..) => DATA_RACE_HINT.into(),
        EvalAltResult::ErrorNonPureMethodCallOnConstant(method, _) => {
            format!("`{method}` would change a constant, `event` or `params`: copy it with `let` first")
        }
        _ => plain(),
    };
    Fault::new(ErrorKind::Script, message)
}

/// A host error keeps its kind when it is thrown again. No script can claim that a limit ended it.
fn explain_thrown(value: &Dynamic) -> Fault {
    let field = |name: &str| value.as_map_ref().ok()?.get(name)?.clone().into_string().ok();
    let kind = field("kind").and_then(|kind| serde_json::from_value::<ErrorKind>(kind.into()).ok());
    // Text stays whole until it is masked, as half a secret would no longer be found.
    let text = || value.clone().into_string().ok();
    let message = field("message").or_else(text).unwrap_or_else(|| show::abridged(value, MAX_THROWN_BYTES));
    let message = if message.is_empty() { "the script threw an error without a message".into() } else { message };
    let fault = Fault::new(kind.filter(|kind| !kind.is_fatal()).unwrap_or(ErrorKind::Script), message);
    if value.tag() == CLUSTER_SCOPED { fault.because(Cause::ClusterScoped) } else { fault }
}
