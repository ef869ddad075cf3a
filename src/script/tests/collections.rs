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
