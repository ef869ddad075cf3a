//! The static checks: what they find, and what they leave alone.

use super::World;
use crate::chore::permission::Verb;
use crate::diagnostic::Severity;
use crate::diagnostic::Severity::{Error, Warning};

/// Each script has exactly one problem, on its last line, whose message and hint hold the text.
#[track_caller]
fn finds(world: &World, severity: Severity, cases: &[(&str, &str)]) {
    for (script, text) in cases {
        let problems = world.problems(script);
        assert_eq!(problems.len(), 1, "{script}: {problems:#?}");
        assert!(problems[0].to_string().contains(text), "{script}: {}", problems[0]);
        assert_eq!(
            (problems[0].severity, problems[0].line),
            (severity, Some(script.lines().count() as u32)),
            "{script}"
        );
    }
}

#[test]
fn a_syntax_error_comes_with_the_rhai_way_to_say_it() {
    let cases = [
        ("let a = #{};\na.default", r#"write `["default"]`"#),
        ("let a = #{};\na.match", r#"write `["match"]`"#),
        ("let a = #{};\na.continue", r#"write `["continue"]`"#),
        ("#{ default: 1 }", "quote it as a key"),
        ("let new = 1;", "another name"),
        ("let a = null;", "as `()`"),
        ("let a = 'text';", "double quotes"),
        (r#"let a = "\d";"#, "back ticks"),
        ("# a comment", "start with `//`"),
        ("for (k, v) in #{a: 1} {}", "`for key in map.keys()`"),
        ("let a = 1\n#{a: a}", "may need a `;`"),
        (r#"let a = { "b": 1 };"#, "starts with `#{`"),
        ("#{ app-name: 1 }", "quote a key"),
        ("let a = 1\nlet b = 2;", "may need a `;`"),
    ];
    finds(&World::new(), Error, &cases);
}

#[test]
fn what_cannot_work_is_an_error() {
    let mut world = World::new();
    world.library("util", "fn owner(object) { 1 } private fn hidden() { 1 }");
    let cases = [
        ("let count = 1;\ncuont", "did you mean `count`?"),
        ("[1].map(|x| y)", "there is no variable `y`"),
        ("teams", "did you mean `params.teams`?"),
        ("const MAX = 1;\nfn f() { MAX }", "as `global::MAX`"),
        ("let max = 1;\nfn f() { max }", "sees only its parameters"),
        ("let max = 1;\nfn f() { global::max }", "no top-level constant"),
        ("if true { let a = 1; }\na", "there is no variable `a`"),
        (r#"kube("pods").lsit()"#, "did you mean `list`?"),
        ("[].length()", "did you mean `len`?"),
        (r#"log::inof("a")"#, "did you mean `log::info`?"),
        (r#"stat::get("a")"#, "did you mean `state`?"),
        (r#"info("a")"#, "did you mean `log::info`?"),
        ("let f = || 1;\nf()", "`f.call(…)`"),
        ("now(1)", "takes 0 arguments, not 1"),
        (r#"kube("deployments.apps").scale("a")"#, "takes 2 arguments, not 1"),
        (r#"state::set("a")"#, "see `state::set(key, value)"),
        ("fn f(a) { a }\nf(1, 2)", "takes 1 argument, not 2"),
        ("fn ready(pod) { pod }\nevent.object.ready()", "is not a method"),
        ("import \"util\" as util;\nutil::ownr(1)", "did you mean `util::owner`?"),
        ("import \"util\" as util;\nowner(1)", "did you mean `util::owner`?"),
        ("import \"util\" as util;\nutil::hidden()", "there is no function"),
        ("import \"utl\" as util;", "did you mean `util.rhai`?"),
        ("import params.teams[0] as team;", "in plain quotes"),
        ("import \"main\" as me;", "in a circle"),
        ("event.object.spec = 1;", "can't be changed"),
        (r#"kube("deploy")"#, "write `deployments.apps`"),
        (r#"duration("5")"#, "such as 30s"),
        (r#"quantity("1GB")"#, "is not a quantity"),
        (r#""a".matches("(")"#, "unclosed group"),
    ];
    finds(&world, Error, &cases);
}

#[test]
fn what_is_probably_wrong_is_a_warning() {
    let cases = [
        ("params.taems", "did you mean `teams`?"),
        ("event.objcet", "did you mean `object`?"),
        (r#"event.type == "delete""#, "is never"),
        ("for pod in [#{}] {\npod.seen = true; }", "`pod` is a copy"),
        ("fn add(list) {\nlist.push(1); }", "`list` is a copy"),
        (r#"kube("pods").update("a", |pod| { pod.spec.x = 1; })"#, "`pod` is a copy"),
        (r#"let s = " a"; let t = s.trim();"#, "`trimmed()`"),
        (r#"let s = "a"; s.replace("a", "b").len()"#, "`replaced(from, to)`"),
        ("event.object.metadata.labels.len", "write `.len()`"),
        ("let m = #{}; for key in m {}", "`.keys()`"),
        ("event.object.metadata.labels?.replicas == 3", "always false"),
        (r#"params.limit != "5""#, "always true"),
        ("let a = [1]; a.map(|x| a.len())", "is locked"),
        (r#"let seen = #{}; ["a"].filter(|x| x in seen)"#, "`seen.contains(key)`"),
        ("fn delete(name) {\nkube(\"pods\").delete(name) }", "calls this script's own"),
        ("sleep(1)", "requeue"),
    ];
    finds(&World::new(), Warning, &cases);
}

#[test]
fn a_call_that_no_permission_covers_says_which_to_add() {
    let mut world = World::new();
    world.spec.permissions.resources.retain(|grant| grant.resource.rule_resource() == "pods");
    world.spec.permissions.resources[0].verbs = vec![Verb::Get, Verb::List];
    world.spec.permissions.resources[0].namespaces = Some(vec!["team-a".into()]);
    let cases = [
        (r#"kube("secrets", "a").get("b")"#, "{resource: secrets, verbs: [get], namespaces: [a]}"),
        ("let pods = kube(\"pods\", params.namespace);\n[1].map(|x| pods.delete(\"b\"))", "verbs: [delete]"),
        (r#"kube("pods").cached().list()"#, "{resource: pods, verbs: [list]}"),
        (r#"kube("pods", "team-a").evict("b")"#, "resource: pods/eviction, verbs: [create]"),
        (r#"kube("pods", "team-a").cluster("far").count()"#, "cluster: far"),
        (r#"emit_event(event.object, "A", "b")"#, "resource: events"),
        (
            r#"http::post("https://other.example.com/a?key=1")"#,
            r#"{url: "https://other.example.com/a", methods: [POST]}"#,
        ),
    ];
    finds(&world, Warning, &cases);

    world.library("common", r#"fn used() { 1 } fn for_another_chore() { kube("secrets").list(); params.other }"#);
    let covered = r#"
        import "common" as common;
        common::used();
        kube("pods", params.namespace).list();
        kube("pods", event.namespace).get("a");
        kube(event.resource).delete("a");"#;
    assert_eq!(world.problems(covered), []);
}

#[test]
fn functions_that_rhai_would_mix_up_across_files_are_an_error() {
    let mut world = World::new();
    world.library("util", r#"fn name() { 1 } fn owner(pod) { name(); pod.label("owner") }"#);
    for script in ["fn name() { 2 } name()", "fn label(pod) { 2 }"] {
        let problems = world.problems(&format!(r#"import "util" as util; {script}"#));
        assert!(problems.iter().any(|problem| problem.is_error() && problem.message.contains("mix")), "{script}");
    }
    assert_eq!(world.problems(r#"import "util" as util; fn owner(pod) { util::owner(pod) } owner(#{})"#), []);
}

#[test]
fn sound_scripts_get_no_complaint() {
    let scripts = [
        "params.absent ?? 1",
        "params.absent?.deeper",
        "fn double() { this * 2 } let a = 1; a.double()",
        "let counter = #{ next: || 1 }; counter.next()",
        "let counter = #{}; counter.next = || 1; counter.next()",
        "fn positive(n) { n > 0 } [1].filter(positive)",
        "const MAX = 1; fn f() { global::MAX }",
        "fn marked(pod) { pod.seen = true; pod }",
        "fn fill(list) { while list.len() < 3 { list.push(0); } }",
        "let out = []; for (pod, i) in [#{}] { pod.index = i; out.push(pod); }",
        "try { kube(\"deploy\") } catch (e) { e.kind }",
        "let a = 1; let f = |b| |c| a + b + c; f.call(1).call(2)",
        "switch event.type { \"cron\" | \"http\" if true => 1, _ => 2 }",
        "let a = [[1]]; a[a[0][0] - 1][0]",
        "params.absent // kubechore:ignore",
        "// kubechore:ignore\nparams.absent",
    ];
    scripts.iter().for_each(|script| assert_eq!(World::new().problems(script), [], "{script}"));
}

#[test]
fn all_problems_are_reported_at_once_and_in_order() {
    let mut world = World::new();
    world.library("broken", "fn f( {");
    let problems = world.problems("import \"broken\" as broken;\nfirst;\nsecond();\nparams.third;\nbroken::f()");
    let places: Vec<_> = problems.iter().map(|problem| (&*problem.file, problem.line.unwrap())).collect();
    assert_eq!(places, [("broken.rhai", 1), ("main.rhai", 2), ("main.rhai", 3), ("main.rhai", 4)]);
}

#[test]
fn deny_is_pointed_out_only_where_no_review_can_reach_it() {
    let with = |triggers: &str| {
        let text = format!("triggers: [{triggers}]");
        let spec =
            crate::config::chore_file::parse("main", "main.yaml", &text, &Default::default(), &Default::default());
        World { spec: spec.unwrap(), ..World::new() }
    };
    let (keeper, both) =
        (with("{watch: pods, finalizer: true}"), with("{watch: pods, finalizer: true}, {validate: pods}"));
    let in_finalize = r#"if event.type == "finalize" { deny("no backup"); }"#;
    finds(&keeper, Warning, &[(r#"deny("no backup")"#, "use `throw`"), (in_finalize, "use `throw`")]);
    finds(&both, Warning, &[(in_finalize, "use `throw`")]);
    for (world, script) in [
        (&both, r#"deny("no")"#),
        (&both, r#"if event.type == "finalize" { 1 } else { deny("no"); }"#),
        (&keeper, r#"if event.type == "validate" { deny("no"); }"#),
        (&keeper, r#"if event.type != "mutate" { return; } deny("no")"#),
    ] {
        assert_eq!(world.problems(script), [], "{script}");
    }
}
