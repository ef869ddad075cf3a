//! Work on many values, and errors that a script expects.

use serde_json::json;

use super::World;
use crate::fault::ErrorKind;

#[test]
fn ignoring_passes_on_every_other_kind_and_the_end_of_the_run() {
    let world = World::new();
    assert_eq!(
        world.value(r#"[ignoring(["Conflict", "Invalid"], || time(event.type)), ignoring("Invalid", || 1)]"#),
        json!([null, 1])
    );
    assert_eq!(world.error(r#"ignoring("NotFound", || time(event.type))"#).kind, ErrorKind::Invalid);
    assert_eq!(world.value(r#"ignoring("Script", || exit(7)); 8"#), 7);
    assert_eq!(world.error(r#"fn f() { f() } ignoring("Script", || f()); 8"#).kind, ErrorKind::LimitExceeded);
    assert!(world.error(r#"ignoring("Script", |x| 1)"#).message.contains("takes no argument"));
    for kind in ["Timeout", "notfound"] {
        assert!(world.error(&format!(r#"ignoring("{kind}", || 1)"#)).message.contains("such as NotFound"));
    }
}

#[test]
fn a_packed_value_stands_for_itself_and_gets_around_no_bound() {
    let world = World::new();
    assert_eq!(
        world.value(r#"state::set("a", [pack(#{b: [1.5, ()]})]); state::get("a")"#),
        json!([{"b": [1.5, null]}])
    );
    let nested = "let value = 1; for level in 0..200 { value = pack([value]); }";
    assert!(world.error(nested).message.contains("nested more than"));
    let copies = r#"let text = "x"; for n in 0..20 { text += text; } let all = []; all.pad(10000, pack(text)); all"#;
    assert_eq!(world.error(copies).kind, ErrorKind::MemoryLimit);
}

#[test]
fn keys_are_text_and_a_closures_error_is_not_swallowed() {
    let world = World::new();
    assert_eq!(world.value(r#"[1, 2, 3].group_by(|n| if n > 1 { "big" })"#), json!({"big": [2, 3]}));
    for script in ["[1].to_map(|n| n)", "[1].group_by(|n| n)", "state::update_all([1], |value, key| 1)"] {
        assert!(world.error(script).message.contains("is text, not"), "{script}");
    }
    assert_eq!(world.error(r#"kube("pods").scan().map(|pod| throw "no")"#).message, "no");
    assert_eq!(world.error(r#"state::update_all(["a"], |value, key| throw "no")"#).message, "no");
}

#[test]
fn update_all_changes_each_key_once_and_its_closure_cannot_write() {
    let world = World::new();
    let script = r#"
        state::set_all(#{a: 1, b: 1, c: 1});
        state::update_all(["a", "a", "b", "d"], |value, key| if key != "b" { (value ?? 0) + 1 });
        state::entries()"#;
    assert_eq!(world.value(script), json!({"a": 2, "c": 1, "d": 1}));
    assert!(world.error(r#"state::update_all(["a"], |value| 1)"#).message.contains("another number of arguments"));
    assert!(world.error(r#"state::update_all(["a"], |value, key| state::set("b", 1))"#).message.contains("closure"));
}

#[test]
fn an_attempts_error_fails_the_run_and_the_script_goes_on_unless_the_run_has_ended() {
    let mut world = World::new();
    let script = r#"[attempt("a", || time(event.type)), attempt("b", || throw "no", |why| [why]), attempt("c", || 1)]"#;
    let (result, failure) = world.outcome(script);
    assert_eq!(result, json!([null, ["no"], 1]));
    let failure = failure.unwrap();
    assert_eq!((failure.kind, failure.line), (ErrorKind::Script, Some(1)));
    assert!(failure.message.starts_with("a: ") && failure.message.ends_with("; b: no"), "{}", failure.message);

    let many = r#"for n in 0..30 { attempt(`${n}`, || throw "no"); } fail("30 failed")"#;
    let message = world.inspect(many, |_, report| report.failure.unwrap().message);
    assert!(message.ends_with("; 19: no; and 11 more, the last being: 30 failed"), "{message}");

    assert_eq!(world.value(r#"attempt("a", || exit(7)); 8"#), 7);
    world.spec.limits.writes = 0;
    let write = r#"attempt("a", || kube("configmaps", "team-a").create(#{metadata: #{name: "a"}}), |why| 1)"#;
    assert_eq!(world.error(write).kind, ErrorKind::LimitExceeded);
}

#[test]
fn require_throws_as_throw_does() {
    let world = World::new();
    let error = world.error("require(true, \"a\");\nrequire(params.limit > 5, \"b\")");
    assert_eq!((error.kind, &*error.message, error.line), (ErrorKind::Script, "b", Some(2)));
    assert_eq!(world.value(r#"try { require(false, "a"); } catch (error) { return error; }"#), "a");
    assert!(world.error(r#"require(event.body, "a")"#).message.contains("a missing field reads as ()"));
}

#[test]
fn flat_map_joins_arrays_and_takes_nothing_else() {
    let world = World::new();
    let names = r#"kube("pods").scan().flat_map(|pod| [pod.metadata.name, [1]])"#;
    assert_eq!(world.value(names), json!(["web-0", [1], "web-1", [1]]));
    assert!(world.error("[1].flat_map(|n| n)").message.contains("must return an array"));
}

#[test]
fn a_memoized_value_belongs_to_one_closure_and_one_key_and_counts_as_memory() {
    let mut world = World::new();
    let script = r#"
        fn double(n) { memoized("key", || 2 * n) }
        fn inverse(n) { ignoring("Script", || memoized("key", || 1 / n)) }
        [double(1), double(2), memoized("key", || 3), inverse(0), inverse(1), inverse(2)]"#;
    assert_eq!(world.value(script), json!([2, 2, 3, null, 1, 1]));
    for name in ["a", "b"] {
        world.library(name, &format!(r#"fn name() {{ let own = "{name}"; memoized("key", || own) }}"#));
    }
    assert_eq!(world.value(r#"import "a" as a; import "b" as b; [a::name(), b::name()]"#), json!(["a", "b"]));
    world.spec.limits.memory = 4 << 20;
    let hoard = "for n in 0..1000 { memoized(`${n}`, || { let all = []; all.pad(10000, n); all }); }";
    assert_eq!(world.error(hoard).kind, ErrorKind::MemoryLimit);
}

/// Each answer is a page's total, and then its IDs.
fn read_pages(answers: &str, options: &str) -> Result<serde_json::Value, (ErrorKind, String)> {
    let pages = "|page| { let answer = answers.shift(); #{total: answer.shift(), items: answer.map(|id| #{id: id})} }";
    let script =
        format!(r#"let answers = {answers}; read_pages("the list", {pages}, #{{{options}}}).map(|item| item.id)"#);
    World::new().run(&script).map(|outcome| outcome.result.value()).map_err(|error| (error.kind, error.message))
}

#[test]
fn pages_are_read_again_until_they_add_up_and_never_given_in_part() {
    let read = |answers: &str| read_pages(answers, "confirm: false");
    assert_eq!(read("[[0]]"), Ok(json!([])));
    assert_eq!(read(r#"[[4, 10, 2], [4, 2, 1, "1"]]"#), Ok(json!([1, 2, 10, "1"])));
    assert_eq!(read("[[3, 1, 2], [2], [2, 2, 3]]"), Ok(json!([2, 3])));
    for reading in ["[2, 1], [2]", "[2, 1], [2, 1]", "[1, 1, 2]", "[2, 1], [3, 2]"] {
        let (kind, message) = read(&format!("[{reading}, {reading}, {reading}]")).unwrap_err();
        assert!(kind == ErrorKind::Unavailable && message.contains("the list don't add up"), "{reading}: {message}");
    }
    for malformed in ["[[-1]]", r#"[["1", 1]]"#, "[[1, ()]]"] {
        assert_eq!(read(malformed).unwrap_err().0, ErrorKind::Invalid, "{malformed}");
    }
}

#[test]
fn an_item_that_shifts_out_of_view_under_the_same_total_is_not_missed() {
    let (shifted, settled) = ("[3, 1, 2], [3, 4]", "[3, 2, 3], [3, 4]");
    assert_eq!(read_pages(&format!("[{shifted}, {settled}, {settled}]"), ""), Ok(json!([2, 3, 4])));
    assert_eq!(read_pages(&format!("[{shifted}, {settled}, {shifted}]"), "").unwrap_err().0, ErrorKind::Unavailable);
    assert_eq!(read_pages("[[2, 1, 2]]", ""), Ok(json!([1, 2])), "a single page shows one moment");
}

#[test]
fn a_shape_needs_each_field_that_is_not_optional_and_a_mistake_in_it_always_throws() {
    let world = World::new();
    let shape = r#"#{ a: "int", "b?": [#{ c: "number", "d?": "bool" }], "e?": #{} }"#;
    for (value, fits) in [
        ("#{ a: 1, other: [] }", true),
        ("#{ a: 1, b: (), e: #{ f: 1 } }", true),
        ("#{ a: 1, b: [#{ c: 1 }, #{ c: 0.5, d: false }] }", true),
        ("#{ a: 1.5 }", false),
        ("#{ a: () }", false),
        ("#{ a: 1, b: #{} }", false),
        ("#{ a: 1, b: [#{ c: 1 }, ()] }", false),
        ("#{ a: 1, b: [#{ c: 1, d: 0 }] }", false),
        ("#{ a: 1, e: [] }", false),
        ("()", false),
    ] {
        assert_eq!(world.value(&format!("let value = {value}; value.has_shape({shape})")), fits, "{value}");
    }
    for shape in [r#"#{ "a?": "text" }"#, r#"#{ "a?": [] }"#, r#"["int", "bool"]"#, "1"] {
        assert_eq!(world.error(&format!("#{{}}.has_shape({shape})")).kind, ErrorKind::Invalid, "{shape}");
    }
}
