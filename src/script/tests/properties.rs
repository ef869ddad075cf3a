//! Seeded tests on arbitrary input.

use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRunner};
use serde_json::{Value, json};

use super::World;
use crate::fault::ErrorKind;

fn for_any<S: Strategy>(cases: u32, strategy: S, check: impl Fn(&mut World, S::Value)) {
    let world = std::cell::RefCell::new(World::new());
    let config = ProptestConfig { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() };
    let result = TestRunner::new(config).run(&strategy, |input| {
        check(&mut world.borrow_mut(), input);
        Ok(())
    });
    result.unwrap();
}

fn any_json() -> impl Strategy<Value = Value> {
    let text = prop_oneof![".{0,30}", "yes|no|null|~|0644|1e3|0x1f|\\.inf|<<|2026-01-01|[-:#\n \t]{0,4}"];
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        any::<f64>().prop_map(Value::from),
        text.prop_map(Value::from),
    ];
    leaf.prop_recursive(4, 40, 5, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..5).prop_map(Value::from),
            prop::collection::btree_map(".{0,30}", inner, 0..5).prop_map(|map| map.into_iter().collect()),
        ]
    })
}

#[test]
fn json_comes_out_of_a_script_as_it_went_in() {
    for_any(200, any_json(), |world, value| {
        world.event.body = Some(value.clone());
        let script = "let text = to_json(event.body); [event.body, text, parse_json(text), parse_yaml(to_yaml([event.body]))[0]]";
        assert_eq!(world.value(script), json!([value, value.to_string(), value, value]));
    });
}

#[test]
fn merge_agrees_with_the_json_merge_patch() {
    let small = || {
        let leaf = prop_oneof![Just(json!(null)), Just(json!(1)), Just(json!([null]))];
        let map = |inner| prop::collection::btree_map("[abc]", inner, 0..3).prop_map(Value::from_iter).boxed();
        map(leaf.prop_recursive(3, 20, 3, map).boxed())
    };
    for_any(200, (small(), small()), |world, (mut target, patch)| {
        world.event.body = Some(json!([target, patch]));
        json_patch::merge(&mut target, &patch);
        assert_eq!(world.value("let target = event.body[0]; target.merge(event.body[1]); target"), target);
    });
}

#[test]
fn sorting_agrees_with_a_stable_sort() {
    for_any(100, prop::collection::vec(0..5_i64, 0..40), |world, keys| {
        let mut pairs: Vec<_> = keys.into_iter().zip(0..).collect();
        world.event.body = Some(json!(pairs));
        pairs.sort_by_key(|(key, _)| *key);
        let script = "let a = event.body; let b = a; a.sort(|x, y| x[0] - y[0]); b.sort_by_key(|x| x[0]); [a, b]";
        assert_eq!(world.value(script), json!([pairs, pairs]));
    });
}

#[test]
fn time_arithmetic_is_exact() {
    for_any(
        100,
        (0..4_000_000_000_i64, -1_000_000_000_000_000..1_000_000_000_000_000_i64),
        |world, (start, micros)| {
            world.event.body = Some(json!([start, micros]));
            let script = r#"
            let start = unix_time(event.body[0]);
            let length = duration("1us") * event.body[1];
            [time(`${start + length}`) - start == length, duration(`${length}`) == length]"#;
            assert_eq!(world.value(script), json!([true, true]));
        },
    );
}

#[test]
fn a_parser_given_any_text_answers_or_throws_invalid() {
    let calls = [
        "time(t)",
        "duration(t)",
        "quantity(t)",
        "parse_json(t)",
        "parse_yaml(t)",
        "base64_decode(t)",
        "url_decode(t)",
        "t.matches(t)",
        "t.matches_glob(t)",
        "#{}.matches_labels(t)",
        "#{}.get_path(t)",
        "now().format(t)",
        "now().in_zone(t)",
        "kube(t)",
    ];
    let tries = calls.map(|call| format!(r#"try {{ {call}; }} catch (e) {{ if e.kind != "Invalid" {{ throw e; }} }}"#));
    let script = format!("let t = event.body; {} true", tries.concat());
    for_any(300, prop_oneof!["\\PC{0,20}", "[-+0-9TZ:.hmsd%{}\\[\\]\"&*(),=! \n]{0,25}"], |world, text| {
        world.event.body = Some(text.into());
        assert_eq!(world.value(&script), true);
    });
}

#[test]
fn any_source_is_refused_or_runs_without_a_panic() {
    let words = "let a = |x| |a| a x event params . ?. ?? ( ) () [ ] ?[ { } #{ : :: ; , 1 \"é\" `${ ` if else for in fn f \
                 return import as try catch throw == + ! len push map kube state get this default é";
    let source = prop::collection::vec(prop::sample::select(words.split(' ').collect::<Vec<_>>()), 0..9);
    for_any(1500, source, |world, words| {
        let script = format!("let a = [#{{}}]; {}", words.join(" "));
        let problems = world.problems(&script);
        assert!(problems.iter().all(|problem| !problem.message.contains("the parser failed")), "{script}");
        if problems.iter().all(|problem| !problem.is_error())
            && let Err(error) = world.run(&script)
        {
            assert!(error.kind != ErrorKind::Script || !error.message.contains("gave up"), "{script}: {error}");
        }
    });
}
