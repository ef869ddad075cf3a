//! Errors that a script expects.

use rhai::{Array, Dynamic, EvalAltResult, FnPtr, ImmutableString, NativeCallContext, Position};

use super::Api;
use super::report::fail;
use crate::fault::ErrorKind;
use crate::run::RunError;
use crate::script::error::{self, Throws, invalid};
use crate::script::{limits, run, show};

pub fn declare(api: &mut Api) {
    api.declare(
        "ignoring(kinds, work)",
        "What the closure returns, or `()` if it throws an error of that kind, or of one in an array of \
         kinds. Other errors pass through.",
    )
    .yielding()
    .example(r#"ignoring("NotFound", || kube("configmaps", "team-a").patch("absent", #{})) ?? "gone""#, r#""gone""#)
    .bind(|context: NativeCallContext, kind: &str, work: FnPtr| ignoring(context, vec![kind.into()], work))
    .bind(ignoring);

    api.declare(
        "attempt(label, work, fallback?)",
        "What the closure returns. If it throws, that counts as a call of `fail` with `LABEL: MESSAGE`. The script goes on, \
         with `()` or with what the closure `fallback` makes of the message. A limit still ends the run.",
    )
    .yielding()
    .example(
        r#"["soon", "90m"].map(|text| attempt(text, || duration(text), |why| "unknown"))"#,
        r#"["unknown", "1h30m"]"#,
    )
    .bind(|context: NativeCallContext, label: &str, work: FnPtr| attempt(&context, label, &work, None))
    .bind(|context: NativeCallContext, label: &str, work: FnPtr, fallback: FnPtr| {
        attempt(&context, label, &work, Some(&fallback))
    });

    api.declare("require(condition, message)", "Throws the message unless the condition is true.")
        .yielding()
        .example(r#"require(kube("pods", "team-a").count() > 0, "an empty list is too little to trust")"#, "null")
        .bind(|context: NativeCallContext, condition: bool, message: ImmutableString| -> Throws<()> {
            if condition {
                return Ok(());
            }
            Err(EvalAltResult::ErrorRuntime(message.into(), context.call_position()).into())
        });

    api.declare(
        "message_of(error) -> string",
        "The message of anything that a `catch` gets, be it a map or thrown text.",
    )
    .yielding()
    .example(r#"try { throw "no room"; } catch (error) { return message_of(error); }"#, r#""no room""#)
    .bind(|thrown: Dynamic| error::explain(&EvalAltResult::ErrorRuntime(thrown, Position::NONE)).message);
}

fn ignoring(context: NativeCallContext, kinds: Array, work: FnPtr) -> Throws<Dynamic> {
    let kinds: Vec<ErrorKind> = kinds.iter().map(catchable).collect::<Throws<_>>()?;
    work.call_raw(&context, None, []).or_else(|thrown| match caught(&thrown, &work, "`ignoring` takes no argument")? {
        Some(error) if kinds.contains(&error.kind) => Ok(Dynamic::UNIT),
        _ => Err(thrown),
    })
}

fn attempt(context: &NativeCallContext, label: &str, work: &FnPtr, fallback: Option<&FnPtr>) -> Throws<Dynamic> {
    work.call_raw(context, None, []).or_else(|thrown| {
        let Some(error) = caught(&thrown, work, "`attempt` takes no argument")? else { return Err(thrown) };
        let message = error.message.clone();
        // As for `fail`: the item's own kind would say too much of the whole run, such as that its caller was at fault.
        fail(&RunError { kind: ErrorKind::Script, cause: None, message: format!("{label}: {message}"), ..error })?;
        fallback.map_or(Ok(Dynamic::UNIT), |fallback| fallback.call_raw(context, None, [message.into()]))
    })
}

/// The error of a closure, or `None` if it is the end of the run, which nothing may catch. `usage` is for a closure
/// with the wrong number of arguments.
pub fn caught(thrown: &EvalAltResult, work: &FnPtr, usage: &str) -> Throws<Option<RunError>> {
    if matches!(thrown, EvalAltResult::ErrorFunctionNotFound(call, _) if call.starts_with(work.fn_name())) {
        return Err(invalid(format!("the closure of {usage}")));
    }
    // A run that has ended stays so, whatever its last error looks like.
    if matches!(thrown.unwrap_inner(), EvalAltResult::Exit(..)) || limits::reserve(0).is_err() {
        return Ok(None);
    }
    Ok(Some(error::locate(&run::current().program, thrown)))
}

fn catchable(name: &Dynamic) -> Throws<ErrorKind> {
    let name = show::text(name)?;
    let kind: Option<ErrorKind> = serde_json::from_value(name.as_str().into()).ok();
    kind.filter(|kind| !kind.is_fatal()).ok_or_else(|| {
        let name = error::quote(&name);
        invalid(format!("{name} is no kind of error that can be caught: give one such as NotFound or Conflict"))
    })
}
