//! Arrays and maps, made from many items.

use std::collections::BTreeMap;

use rhai::{Array, Dynamic, FnPtr, Identifier, Map, NativeCallContext};

use super::Api;
use super::scan::Scan;
use crate::script::error::{Throws, invalid, throw};
use crate::script::json::{self, Packed};
use crate::script::{limits, run, show};

pub fn declare(api: &mut Api) {
    api.global.set_custom_type::<Packed>("Packed");

    api.declare(
        "scan.map(pick) -> array",
        "What the closure returns for each object, but for `()`. Only that is held, so it suits lists of any size.",
    )
    .example(r#"kube("pods", "team-a").scan().map(|pod| pod.metadata.name)"#, r#"["web-0", "web-1"]"#)
    .bind(|context: NativeCallContext, scan: Scan, pick: FnPtr| -> Throws<Array> {
        let picked = scan.objects().map(|object| call(&context, &pick, object?));
        picked.filter(|value| !value.as_ref().is_ok_and(Dynamic::is_unit)).collect()
    });

    api.declare(
        "array.flat_map(pick) -> array",
        "The arrays that the closure returns for the items of an array or a scan, joined into one. `()` adds nothing.",
    )
    .yielding()
    .example(r#"[#{ ports: [80, 443] }, #{}, #{ ports: [53] }].flat_map(|it| it.ports)"#, "[80, 443, 53]")
    .bind(|context: NativeCallContext, items: Array, pick: FnPtr| flat_map(&context, items.into_iter().map(Ok), &pick))
    .bind(|context: NativeCallContext, scan: Scan, pick: FnPtr| flat_map(&context, scan.objects(), &pick));

    api.declare("array.to_map(value) -> map", "A map with each text as a key, and what the closure returns for it.")
        .yielding()
        .example(r#"["cpu", "memory"].to_map(|name| name.len())"#, r#"{"cpu": 3, "memory": 6}"#)
        .bind(|context: NativeCallContext, keys: Array, value: FnPtr| -> Throws<Map> {
            keys.into_iter().map(|key| Ok((as_key(&key)?, call(&context, &value, key)?))).collect()
        });

    api.declare(
        "array.group_by(key) -> map",
        "Arrays of the items, under the text that the closure returns for them. An item that gets `()` is left out.",
    )
    .yielding()
    .example(
        r#"["web-0", "db-0", "web-1"].group_by(|name| name.split("-")[0])"#,
        r#"{"db": ["db-0"], "web": ["web-0", "web-1"]}"#,
    )
    .bind(group_by);

    api.declare("array.count_by(key) -> map", "As `group_by`, with the number of the items in place of each array.")
        .yielding()
        .example(r#"["web-0", "db-0", "web-1"].count_by(|name| name.split("-")[0])"#, r#"{"db": 1, "web": 2}"#)
        .bind(count_by);

    api.declare(
        "memoized(key, work)",
        "What the closure returns. Later in the same run, the same closure with the same key gives that value again \
         and is not called, whatever its variables hold by then. An error is not remembered.",
    )
    .yielding()
    .example(
        r#"let calls = 0;
for team in ["a", "b", "a"] { memoized(team, || calls += 1); }
calls"#,
        "2",
    )
    .bind(memoized);

    api.declare(
        "pack(value) -> Packed",
        "Holds a value as JSON, in about a third of a map's memory. `unpack` gives it back. In a result, an object or \
         state it stands for the value.",
    )
    .yielding()
    .example(
        r#"let rows = [pack(#{ name: "a" })];
[rows, rows[0].unpack().name]"#,
        r#"[[{"name": "a"}], "a"]"#,
    )
    .bind(|value: Dynamic| json::encode_text(&value).map(|text| Packed::new(&text)).map_err(|fault| throw(&fault)))
    .named("unpack")
    .bind(|packed: &mut Packed| packed.unpack());
}

fn flat_map(context: &NativeCallContext, items: impl Iterator<Item = Throws<Dynamic>>, pick: &FnPtr) -> Throws<Array> {
    let mut joined = Array::new();
    for item in items {
        let part = call(context, pick, item?)?;
        if !part.is_unit() {
            let not_array =
                |found| invalid(format!("the closure of `flat_map` must return an array or (), not {found}"));
            joined.extend(part.into_array().map_err(not_array)?);
        }
    }
    Ok(joined)
}

fn memoized(context: NativeCallContext, key: &str, work: FnPtr) -> Throws<Dynamic> {
    let (run, key) =
        (run::current(), [context.call_source().unwrap_or_default(), work.fn_name(), key].map(String::from));
    if let Some(value) = run.memoized.borrow().get(&key) {
        return Ok(value.clone());
    }
    let value = work.call_raw(&context, None, [])?.flatten();
    run.memoized.borrow_mut().insert(key, value.clone());
    Ok(value)
}

fn group_by(context: NativeCallContext, items: Array, key: FnPtr) -> Throws<Map> {
    let mut groups = BTreeMap::<Identifier, Array>::new();
    for item in items {
        let key = call(&context, &key, item.clone())?;
        if !key.is_unit() {
            groups.entry(as_key(&key)?).or_default().push(item);
        }
    }
    Ok(groups.into_iter().map(|(key, items)| (key, items.into())).collect())
}

fn count_by(context: NativeCallContext, items: &mut Array, key: FnPtr) -> Throws<Map> {
    let mut counts = BTreeMap::<Identifier, i64>::new();
    for item in items {
        let key = call(&context, &key, item.clone())?;
        if !key.is_unit() {
            *counts.entry(as_key(&key)?).or_default() += 1;
        }
    }
    Ok(counts.into_iter().map(|(key, count)| (key, count.into())).collect())
}

fn call(context: &NativeCallContext, closure: &FnPtr, argument: Dynamic) -> Throws<Dynamic> {
    let answer = closure.call_raw(context, None, [argument])?;
    limits::tick().map(|()| answer.flatten())
}

fn as_key(value: &Dynamic) -> Throws<Identifier> {
    let text = value.as_immutable_string_ref();
    text.map(|text| text.as_str().into())
        .map_err(|_| invalid(format!("a map's key is text, not {}", show::type_name(value))))
}
