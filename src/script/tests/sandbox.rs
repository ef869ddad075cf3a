//! A buggy script ends its own run, and nothing else.

use std::time::Duration;

use serde_json::json;

use super::World;
use crate::fault::ErrorKind;
use crate::script::memory;

/// Leaves a string of 64 KiB in `s`.
const TEXT: &str = r#"let s = "ab"; for i in 0..15 { s += s; }"#;

fn small() -> World {
    let mut world = World::new();
    world.spec.limits.memory = 4 << 20;
    world
}

fn hasty() -> World {
    let mut world = World::new();
    world.spec.limits.timeout = Duration::from_millis(100);
    world
}

#[track_caller]
fn ends_with(kind: ErrorKind, world: &World, prelude: &str, scripts: &[&str]) {
    for script in scripts {
        let error = world.error(&format!("{prelude}\n{script}"));
        assert_eq!(error.kind, kind, "{script}: {error}");
    }
}

#[test]
fn a_result_counts_as_long_as_its_json_is() {
    let copies = |letter| format!("let text = \"\"; text.pad(100000, '{letter}'); [text, text, text, text, text]");
    let mut world = World::new();
    world.spec.limits.memory = 2 << 20;
    assert!(world.run(&copies("a")).is_ok());
    ends_with(ErrorKind::MemoryLimit, &world, "", &[&copies("\\x01")]);
}

#[test]
fn an_endless_loop_times_out() {
    let scripts = [
        "loop {}",
        "while true { let a = 1; }",
        "do {} until false;",
        "for i in 0..9223372036854775807 {}",
        "for x in range(0.0, 1e15, 1.0) {}",
        "[1].map(|x| { loop {} })",
        "fn twice(n) { if n > 0 { twice(n - 1); twice(n - 1); } } twice(60)",
    ];
    ends_with(ErrorKind::Timeout, &hasty(), "", &scripts);
}

#[test]
fn steady_growth_meets_the_memory_limit() {
    let scripts = [
        "loop { s += s; }",
        "let a = [1]; loop { a += a; }",
        "let a = [1]; loop { a = [a, a]; }",
        "let m = #{}; let i = 0; loop { i += 1; m[`${i}`] = s + i; }",
        "let m = #{}; let i = 0; loop { i += 1; m[s + i] = 1; }",
        "let all = []; loop { let own = s + all.len(); all.push(|| own); }",
        "let a = []; a.pad(1000, 0); a.map(|x, i| s + i)",
        "fn hold(s) { let copy = s + s; hold(copy) } hold(s)",
    ];
    ends_with(ErrorKind::MemoryLimit, &small(), TEXT, &scripts);
}

#[test]
fn one_huge_call_is_refused_before_it_allocates() {
    let scripts = [
        "blob(1 << 50)",
        "blob(1 << 50, 7)",
        "let b = blob(); b.pad(1 << 50, 7);",
        "let a = []; a.pad(1 << 50, 0);",
        "let a = []; a.pad(100000, blob(1 << 20));",
        "s.pad(1 << 50, 'x');",
        r#"s.pad(1 << 50, "xy");"#,
        r#"let t = s; for i in 0..4 { t += t; } t.replace("a", t);"#,
        r#"let t = s; for i in 0..4 { t += t; } t.replace('a', t);"#,
        r#"let t = s; for i in 0..4 { t += t; } t.replaced("", t)"#,
        r#"let t = s; for i in 0..4 { t += t; } t.replace_regex("a", t)"#,
        r#"let to = ""; to.pad(1000000, "$0"); s.replace_regex(".+", to)"#,
        r#"Fn("blob").call(1 << 50)"#,
    ];
    ends_with(ErrorKind::MemoryLimit, &small(), TEXT, &scripts);
}

#[test]
fn text_cannot_be_blown_up_into_pieces() {
    let prelude = r#"let s = "0,"; for i in 0..19 { s += s; }"#;
    let scripts = [
        r#"s.split("")"#,
        "s.split(',')",
        r#"s.split_rev(",")"#,
        "s.to_chars()",
        "s.to_blob().to_array()",
        r#"s.find_all(".")"#,
        "parse_json(`[${s}0]`)",
    ];
    ends_with(ErrorKind::MemoryLimit, &small(), prelude, &scripts);
}

#[test]
fn many_references_to_one_string_cannot_be_spelled_out() {
    // That is a megabyte of memory, and 50 GB of text.
    let prelude = format!("{TEXT} for i in 0..4 {{ s += s; }} let a = []; a.pad(50000, s);");
    let scripts = [
        "a.to_string()",
        "a.to_debug()",
        "`${a}`",
        r#""" + a"#,
        "print(#{ a: a })",
        "a.to_json()",
        "to_yaml(a)",
        r#"a.join("")"#,
        "log::info(a)",
        r#"log::info("m", #{ a: a })"#,
        r#"state::set("k", a)"#,
        r#"kube("configmaps", "team-a").create(#{ data: a })"#,
        "a",
    ];
    ends_with(ErrorKind::MemoryLimit, &small(), &prelude, &scripts);
    assert!(small().error(&format!("{prelude} throw a")).message.contains("too long to show"));
}

#[test]
fn endless_recursion_is_stopped() {
    let scripts = [
        "fn f(n) { f(n + 1) } f(0)",
        "fn f() { f() } f()",
        "fn f(n) { [n].map(|x| f(x)) } f(0)",
        "let m = #{}; m.f = || this.f(); m.f()",
    ];
    ends_with(ErrorKind::LimitExceeded, &World::new(), "", &scripts);
    assert_eq!(World::new().value("fn depth(n) { if n == 0 { 0 } else { depth(n - 1) + 1 } } depth(90)"), 90);
}

#[test]
fn data_nested_as_deep_as_memory_allows_fits_the_stack() {
    let mut world = World::new();
    world.spec.limits.memory = 64 << 20;
    let scripts = [
        "let a = [[]]; loop { a += [[[[[a.pop()]]]]]; }",
        "let a = [[]]; for i in 0..225000 { a += [[[[[a.pop()]]]]]; } let copy = a; let another = a;",
        "let f = || 0; loop { let inner = f; f = || inner; }",
        r#"let f = [Fn("x")]; loop { f += [Fn("x").curry(f.pop())]; }"#,
    ];
    ends_with(ErrorKind::MemoryLimit, &world, "", &scripts);
    let compared = "let a = [[]]; for i in 0..60000 { a += [[[[[a.pop()]]]]]; } [a, take(a)].sort()";
    ends_with(ErrorKind::LimitExceeded, &world, "", &[compared]);
}

#[test]
fn deep_data_is_refused_or_cut_wherever_it_is_walked() {
    let world = World::new();
    let deep = "let a = []; for i in 0..3000 { a = [take(a)]; }";
    assert!(world.error(&format!("{deep} a.to_json()")).message.contains("100 levels"));
    assert!(world.error(&format!("{deep} a")).message.contains("100 levels"));
    assert_eq!(world.value(&format!(r#"{deep} a.to_string().contains("…")"#)), true);
    assert_eq!(world.error(r#"let s = ""; s.pad(100000, '['); parse_json(s)"#).kind, ErrorKind::Invalid);
    assert_eq!(world.error(r#"let s = ""; s.pad(100000, '['); parse_yaml(s)"#).kind, ErrorKind::Invalid);
}

#[test]
fn a_cycle_can_be_shown_and_is_freed_with_its_run() {
    let world = World::new();
    let cycle = "let m = #{ load: blob(4000000) }; m.f = || m;";
    assert!(world.error(&format!("{cycle} m.to_json()")).message.contains("type Fn has no JSON form"));
    assert_eq!(world.value("let m = #{}; m.f = || m; `${m}`.sub_string(0, 10)"), "#{\"f\": Fn(");
    for script in [cycle.to_owned(), format!("fn f() {{ {cycle} }} f(); f();"), format!("{cycle} throw 1;")] {
        let left_over = world.inspect(&script, |_, _| memory::held());
        assert!(left_over < 100_000, "{script} left {left_over} bytes");
    }
}

#[test]
fn no_catch_and_no_callback_can_swallow_a_limit() {
    let wrappers = [
        "try { BUG } catch {}",
        "try { [1].map(|x| { BUG }); } catch {}",
        "loop { try { [1].map(|x| { BUG }); } catch {} }",
        "let a = [1, 2]; try { a.sort(|x, y| { BUG }); } catch {}",
        "let a = [1, 2]; try { a.dedup(|x, y| { BUG }); } catch {}",
        r#"try { [1].map(|x| { BUG }); } catch { kube("configmaps", "team-a").delete("settings"); }"#,
    ];
    let bugs = [
        (ErrorKind::Timeout, hasty(), "loop {}"),
        (ErrorKind::MemoryLimit, small(), "blob(1 << 50)"),
        (ErrorKind::MemoryLimit, small(), "let a = [1]; loop { a += a; }"),
        (ErrorKind::LimitExceeded, World::new(), "forever(0)"),
    ];
    for (kind, world, bug) in bugs {
        for wrapper in wrappers {
            ends_with(kind, &world, "fn forever(n) { forever(n) }", &[&wrapper.replace("BUG", bug)]);
        }
        assert!(world.config_map("settings").is_some());
    }
}

#[test]
fn a_limit_on_deletes_cannot_be_caught() {
    let mut world = World::new();
    world.spec.limits.deletes = 0;
    let script = r#"try { kube("configmaps", "team-a").delete("settings"); } catch {} "went on""#;
    ends_with(ErrorKind::LimitExceeded, &world, "", &[script]);
}

#[test]
fn a_denial_cannot_be_caught() {
    let outcome =
        World::reviewing().run(r#"try { [1].map(|x| deny("no")); } catch {} state::set("after", 1); 1"#).unwrap();
    assert_eq!((outcome.denial.as_deref(), outcome.result.value()), (Some("no"), json!(null)));
}

#[test]
fn what_would_block_or_spin_throws_instead() {
    let scripts = ["sleep(100)", "sleep(1e30)", r#"Fn("sleep").call(100)"#, r#"let s = "a"; s.pad(10, "");"#];
    ends_with(ErrorKind::Invalid, &World::new(), "", &scripts);
}

#[test]
fn a_panic_in_the_interpreter_fails_one_run_only() {
    let world = World::new();
    let error = world.error("let a = [1, 2]; let count = || a.len(); a.map(|| count.call())");
    assert!(error.message.contains("a closure can't use the variable"), "{error}");
    assert_eq!(world.value("1 + 1"), 2);
}

#[test]
fn a_script_reaches_no_file_and_no_eval() {
    let file = tempfile::Builder::new().suffix(".rhai").tempfile().unwrap();
    let import = format!("import {} as outside;", json!(file.path()));
    assert!(World::new().problems(&import)[0].message.contains("there is no library"));
    assert!(World::new().problems(r#"eval("1")"#)[0].is_error());
    assert_eq!(World::new().error(r#"Fn("ev" + "al").call("1")"#).kind, ErrorKind::Script);
    assert_eq!(World::new().error(r#"parse_json(`{"a": 1 + 2}`)"#).kind, ErrorKind::Invalid);
}

#[test]
fn compiling_runs_none_of_the_script() {
    let doublings: String = (0..60).map(|n| format!("const c{} = c{n} + c{n};\n", n + 1)).collect();
    ends_with(ErrorKind::MemoryLimit, &small(), r#"const c0 = "text";"#, &[&doublings]);
}

#[test]
fn source_that_is_too_deep_or_too_long_is_refused() {
    let sources = ["[".repeat(50_000), "1 + ".repeat(40_000) + "1", "event.".repeat(40_000) + "a"];
    for source in sources.into_iter().chain(["-".repeat(50_000) + "1", "1;".repeat(60_000), "|| ".repeat(40_000)]) {
        assert!(World::new().problems(&source)[0].is_error(), "{}", &source[..10]);
    }
}

#[test]
fn memory_that_the_host_used_is_not_charged_to_the_script() {
    let script = r#"
        let maps = kube("configmaps", "team-a");
        let load = ""; load.pad(100000, 'x');
        for i in 0..40 {
            maps.update("settings", |map| { map.data.load = load + i; map });
            state::set("load", load.sub_string(0, 30000) + i);
            try { maps.patch("absent", #{ data: #{ load: load } }); } catch {}
            `${i}`.matches(`^\w+${i}`);
        }
        maps.get("settings").data.load.len()"#;
    let (length, held) = small().inspect(script, |outcome, _| (outcome.unwrap().result.value(), memory::held()));
    assert_eq!(length, 100_002);
    assert!(held < 50_000, "{held} bytes stayed on the count");
}

#[test]
fn ten_thousand_objects_fit_the_default_memory_and_work_stays_linear() {
    // Each use of `event` would copy all of its body, were it not shared.
    let script = "
        let names = #{};
        let kept = [];
        let i = 0;
        while i < event.body.len() {
            kept.push(event.body[i]);
            names[kept[i].metadata.name] = kept.len();
            i += 1;
        }
        kept.sort_by_key(|item| item.metadata.name);
        kept.filter(|item| names.contains(item.metadata.name) && event.attempt == 1).len()";
    let mut world = World::new();
    world.event.body = Some((0..10_000).map(|n| json!({"metadata": {"name": format!("object-{n}")}})).collect());
    assert_eq!(world.value(script), 10_000);
}
