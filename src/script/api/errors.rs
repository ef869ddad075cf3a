//! Errors that a script expects.

use rhai::{Array, Dynamic, EvalAltResult, FnPtr, NativeCallContext, Position};

use super::Api;
use crate::fault::ErrorKind;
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
        "message_of(error) -> string",
        "The message of anything that a `catch` gets, be it a map or thrown text.",
    )
    .yielding()
    .example(r#"try { throw "no room"; } catch (error) { return message_of(error); }"#, r#""no room""#)
    .bind(|thrown: Dynamic| error::explain(&EvalAltResult::ErrorRuntime(thrown, Position::NONE)).message);
}

fn ignoring(context: NativeCallContext, kinds: Array, work: FnPtr) -> Throws<Dynamic> {
    let kinds: Vec<ErrorKind> = kinds.iter().map(catchable).collect::<Throws<_>>()?;
    work.call_raw(&context, None, []).or_else(|thrown| {
        if matches!(&*thrown, EvalAltResult::ErrorFunctionNotFound(call, _) if call.starts_with(work.fn_name())) {
            return Err(invalid("the closure of `ignoring` takes no argument"));
        }
        let is_exit = matches!(thrown.unwrap_inner(), EvalAltResult::Exit(..));
        let is_expected = !is_exit && kinds.contains(&error::locate(&run::current().program, &thrown).kind);
        // A run that has ended stays so, whatever its last error looks like.
        if is_expected && limits::reserve(0).is_ok() { Ok(Dynamic::UNIT) } else { Err(thrown) }
    })
}

fn catchable(name: &Dynamic) -> Throws<ErrorKind> {
    let name = show::text(name)?;
    let kind: Option<ErrorKind> = serde_json::from_value(name.as_str().into()).ok();
    kind.filter(|kind| !kind.is_fatal()).ok_or_else(|| {
        let name = error::quote(&name);
        invalid(format!("{name} is no kind of error that can be caught: give one such as NotFound or Conflict"))
    })
}
