//! Tries every function that a script can call, Rhai's own included, with arguments that are far too large.

use std::any::TypeId;
use std::collections::BTreeSet;
use std::ops::{Range, RangeInclusive};

use rhai::{Array, Blob, Dynamic, FnPtr, FuncInfo, ImmutableString, Map};

use super::World;
use crate::kubernetes::quantity::Quantity;
use crate::script::api::time::Time;
use crate::script::engine;

const LIMIT: u64 = 2 << 20;

/// `text` is 32 KiB, so its square is a gigabyte, and so are the `copies` of it once they are spelled out.
const PRELUDE: &str = r#"
    let text = ""; text.pad(1 << 15, "a");
    fn copies(text) { let all = []; all.pad(1 << 15, text); all }"#;

/// Expressions of a type. `None`: scripts have no values of it, or only harmless ones.
fn samples(of: TypeId) -> Option<&'static [&'static str]> {
    let table: [(TypeId, &[&str]); 17] = [
        (TypeId::of::<i64>(), &["1 << 40", "9223372036854775807", "-9223372036854775807 - 1"]),
        (TypeId::of::<f64>(), &["1e300", "0.0 / 0.0"]),
        (TypeId::of::<bool>(), &["true"]),
        (TypeId::of::<char>(), &["'a'"]),
        (TypeId::of::<()>(), &["()"]),
        (TypeId::of::<ImmutableString>(), &["text", "``"]),
        (TypeId::of::<Array>(), &["copies(text)"]),
        (TypeId::of::<Blob>(), &["blob(1 << 19)"]),
        (TypeId::of::<Map>(), &["#{ a: copies(text) }"]),
        (TypeId::of::<FnPtr>(), &["|x| text + 1"]),
        (TypeId::of::<Dynamic>(), &["copies(text)", "text"]),
        (TypeId::of::<Range<i64>>(), &["1..9223372036854775807"]),
        (TypeId::of::<RangeInclusive<i64>>(), &["0..=9223372036854775807"]),
        (TypeId::of::<Time>(), &["unix_time(253402207000)", "unix_time(-377705023000)"]),
        (TypeId::of::<jiff::SignedDuration>(), &[r#"duration("1s") * 9223372036854775807"#, r#"duration("0")"#]),
        (TypeId::of::<Quantity>(), &[r#"quantity("7Ei")"#, "quantity(0)"]),
        (TypeId::of::<crate::effect::Target>(), &[r#"kube("configmaps", "team-a")"#]),
    ];
    table.into_iter().find(|(id, _)| *id == of).map(|(_, samples)| samples)
}

fn scripts_for(name: &str, types: &[TypeId]) -> Option<Vec<String>> {
    let variables: Vec<String> = (0..types.len()).map(|index| format!("v{index}")).collect();
    let call = match (name.split_once('$'), variables.as_slice()) {
        (Some(("get", property)), _) => format!("v0.{property}"),
        (Some((_, property)), _) => format!("v0.{property} = v1"),
        _ if name.starts_with(char::is_alphabetic) => format!("{name}({})", variables.join(", ")),
        (_, [_]) => format!("{name}v0"),
        _ => format!("v0 {name} v1"),
    };
    let mut scripts = vec![PRELUDE.to_owned()];
    for (variable, of) in variables.iter().zip(types) {
        let lines = samples(*of)?.iter().map(|sample| format!("let {variable} = {sample};"));
        scripts = lines.flat_map(|line| scripts.iter().map(move |start| format!("{start}\n{line}"))).collect();
    }
    Some(scripts.into_iter().map(|start| format!("{start}\n{call};")).collect())
}

#[test]
fn no_function_blocks_panics_or_outgrows_the_memory_limit() {
    let describe = |FuncInfo { metadata, namespace, .. }: FuncInfo| {
        let separator = if namespace.is_empty() { "" } else { "::" };
        scripts_for(&format!("{namespace}{separator}{}", metadata.name), &metadata.param_types)
    };
    let scripts: BTreeSet<String> =
        engine::shared().collect_fn_metadata(None, describe, true).into_iter().flatten().collect();
    assert!(scripts.len() > 1000, "only {} calls were tried", scripts.len());

    let mut world = World::new();
    world.spec.limits.memory = LIMIT;
    let mut faults = Vec::new();
    for script in &scripts {
        let (outcome, peak) = world.inspect(script, |outcome, _| (outcome, crate::script::memory::peak()));
        let panicked = outcome.is_err_and(|error| error.message.contains("gave up"));
        if panicked || peak as u64 > 3 * LIMIT {
            faults.push(format!("peak {peak}, panic {panicked}: {}", script[PRELUDE.len()..].replace('\n', " ")));
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
}
