//! What a script sees, and what its author is told when it fails.

use serde_json::json;

use super::World;
use crate::fault::ErrorKind;

#[test]
fn event_and_params_are_visible_in_functions_closures_and_libraries() {
    let mut world = World::new();
    world.library("lib", "fn both() { [event.type, params.teams[0], kube(\"configmaps\", \"team-a\").count()] }");
    let script = r#"
        import "lib" as lib;
        fn kind() { event.type }
        [kind(), lib::both(), params.teams.map(|a| params.teams.map(|b| a + b + params.teams.len()))]"#;
    assert_eq!(world.value(script), json!(["manual", ["manual", "a", 1], [["aa2", "ab2"], ["ba2", "bb2"]]]));
}

#[test]
fn a_variable_may_be_called_event() {
    assert_eq!(
        World::new().value("let all = []; for event in [1, 2] { all += [0].map(|x| event); } all"),
        json!([1, 2])
    );
}

#[test]
fn event_and_params_are_read_only_but_their_copies_are_not() {
    let world = World::new();
    assert!(world.error(r#"params.teams.push("c")"#).message.contains("copy it with `let` first"));
    let script = r#"let own = params; own.teams.push("c"); [own.teams.len(), params.teams.len()]"#;
    assert_eq!(world.value(script), json!([3, 2]));
}

#[test]
fn the_old_object_is_there_however_the_script_reaches_it() {
    let mut world = World::reviewing();
    world.library("lib", "fn old() { event.old }");
    let scripts = [
        "event.old.data.mode",
        r#"event["old"].data.mode"#,
        r#"let key = "old"; event[key].data.mode"#,
        "let copy = event; copy.old.data.mode",
        r#"event.get_path("old.data.mode")"#,
        "[1].map(|x| event.old.data.mode)[0]",
        r#"import "lib" as lib; lib::old().data.mode"#,
    ];
    scripts.iter().for_each(|script| assert_eq!(world.value(script), "before", "{script}"));
}

#[test]
fn managed_fields_are_there_however_the_script_reaches_them() {
    let mut world = World::reviewing();
    let subject = world.event.subject.as_mut().unwrap();
    let object = json!({"metadata": {"name": "a", "managedFields": [{"manager": "found"}]}}).to_string();
    (subject.object, subject.old) = (Some(object.clone().into()), Some(object.into()));
    world.library("lib", "export const it = event.object; fn whole() { event.object }");
    let scripts = [
        "event.object.metadata.managedFields",
        "event?.old?.metadata?.managedFields",
        "event.object",
        "event.object.metadata.values()",
        r#"event.object.metadata["managed" + "Fields"]"#,
        r#"event.object.get_path("metadata.managedFields")"#,
        "let a = event; let b = a.object; const c = b.metadata; c",
        "let a = event.object ?? 1; a",
        "let a = (); a = event.object; a",
        "let a = event.object; `${a}`",
        "let a = event.object; [1].map(|x| a)",
        "fn f() { global::A } const A = event.object; f()",
        "fn f() { a } let a = event.object; f!()",
        "fn label() { this } event.object.label()",
        "let a = event.object; a.label = || this.metadata; a.label()",
        "let a = event.object; a.metadata.name = 1; a",
        r#"import "lib" as lib; lib::it"#,
    ];
    scripts.iter().for_each(|script| assert!(world.value(script).to_string().contains("found"), "{script}"));
    for script in ["event.name", r#"let a = event.object; [a.metadata.name, a.data?.x, a.annotation("x")]"#] {
        assert!(!world.compile(script).unwrap().0.reads_managed_fields, "{script}");
    }
}

#[test]
fn a_library_keeps_its_own_constants() {
    let mut world = World::new();
    world.library(
        "lib",
        r#"const NAME = "lib"; fn name() { global::NAME } fn names() { [1, 2, 3].map(|n| name()) + [name(), name()] }"#,
    );
    let script = r#"
        import "lib" as lib;
        const NAME = "main";
        fn own() { global::NAME }
        let all = [own(), own(), own()];
        all += lib::names();
        all += own();
        all.join(" ")"#;
    assert_eq!(world.value(script), "main main main lib lib lib lib lib main");
}

#[test]
fn an_error_names_its_file_line_and_callers() {
    let mut world = World::new();
    world.library("lib", "// A library.\nfn image(pod) {\n    pod.spec.image\n}");
    let error = world.error(
        "import \"lib\" as lib;\nfn images(pods) {\n    pods.map(|pod|\n        lib::image(pod))\n}\nimages([#{}])",
    );
    assert_eq!((error.file.as_deref(), error.line), (Some("lib.rhai"), Some(3)));
    assert_eq!(error.source.as_deref(), Some("pod.spec.image"));
    assert!(error.message.starts_with("`image` is a field of something that is missing"), "{error}");
    let stack: Vec<_> = error.stack.iter().map(|frame| (&*frame.function, &*frame.file, frame.line)).collect();
    assert_eq!(
        stack,
        [
            ("image", "main.rhai", Some(4)),
            ("<closure>", "main.rhai", Some(3)),
            ("map", "main.rhai", Some(3)),
            ("images", "main.rhai", Some(6))
        ]
    );
}

#[test]
fn a_failed_host_call_and_a_limit_have_a_line_too() {
    let mut world = World::new();
    world.spec.limits.memory = 1 << 20;
    world.library("lib", "fn grow() {\n    let a = [1];\n    loop { a += a; }\n}");
    let error = world.error("1;\nhttp::get(\"https://elsewhere.example.com/\")");
    assert_eq!((error.kind, error.line), (ErrorKind::Denied, Some(2)));
    let error = world.error("import \"lib\" as lib;\nlib::grow()");
    assert_eq!((error.kind, error.file.as_deref(), error.line), (ErrorKind::MemoryLimit, Some("lib.rhai"), Some(3)));
}

#[test]
fn a_host_error_can_be_caught_and_keeps_its_kind_when_thrown_again() {
    let world = World::new();
    let call = r#"kube("configmaps", "team-a").patch("absent", #{})"#;
    let caught =
        world.value(&format!("let seen; try {{ [1].map(|x| {call}); }} catch (e) {{ seen = [e.kind, e.code]; }} seen"));
    assert_eq!(caught, json!(["NotFound", 404]));
    assert_eq!(world.error(&format!("try {{ {call} }} catch (e) {{ throw e; }}")).kind, ErrorKind::NotFound);
    assert_eq!(world.error(r#"throw #{ kind: "Timeout", message: "made up" }"#).kind, ErrorKind::Script);
}

#[test]
fn exit_gives_the_result_from_anywhere() {
    assert_eq!(World::new().value("[1].map(|x| exit(7)); 0"), 7);
}

#[test]
fn a_doubtful_argument_throws_rather_than_widen_a_call() {
    let world = World::new();
    let scripts = [
        r#"kube("configmaps", "").list()"#,
        r#"kube("configmaps").list(#{ labelselector: "a=b" })"#,
        r#"kube("configmaps").list(#{ labelSelector: params?.absent })"#,
        r#"kube("configmaps", "team-a").delete(#{})"#,
        r#"#{}.matches_labels(())"#,
        r#"now() > "2026-01-01T00:00:00Z""#,
        r#"() < quantity("1")"#,
    ];
    scripts.iter().for_each(|script| assert_eq!(world.error(script).kind, ErrorKind::Invalid, "{script}"));
}

#[test]
fn a_closure_that_may_be_retried_cannot_write() {
    let world = World::new();
    let scripts = [
        r#"state::update("k", |old| { state::set("other", 1); 1 })"#,
        r#"kube("configmaps", "team-a").update("settings", |map| { kube("configmaps", "team-a").delete("settings"); map })"#,
    ];
    scripts.iter().for_each(|script| assert_eq!(world.error(script).line, Some(1), "{script}"));
    assert!(world.config_map("settings").is_some());
}

#[test]
fn an_error_in_a_retried_closure_reaches_the_script_as_it_was_thrown() {
    let script = r#"let seen; try { state::update("k", |old| { throw #{ mine: 1 }; }); } catch (e) { seen = e; } seen"#;
    assert_eq!(World::new().value(script), json!({"mine": 1}));
}

#[test]
fn a_scan_goes_through_every_page() {
    let world = World::new();
    for n in 0..1200 {
        world
            .cluster
            .put(json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": format!("p{n}"), "namespace": "big"}}))
            .unwrap();
    }
    let script =
        r#"let pods = kube("pods", "big"); let n = 0; for pod in pods.scan() { n += 1; } [n, pods.list().len()]"#;
    assert_eq!(world.value(script), json!([1200, 1200]));
}

#[test]
fn a_sort_reports_its_comparers_error_and_loses_no_item() {
    let script =
        r#"let a = [2, 1]; let seen; try { a.sort(|x, y| { throw "bad"; }); } catch (e) { seen = e; } [seen, a]"#;
    assert_eq!(World::new().value(script), json!(["bad", [2, 1]]));
}

#[test]
fn host_values_add_up_in_place_and_equal_their_text() {
    let script = r#"
        let used = quantity(0); used += quantity("512Mi"); used += quantity("0.5Gi");
        let due = now(); due += duration("1h");
        [`${used} at ${due}`, #{ memory: used } == #{ memory: "1024Mi" }, due == "2026-03-02T10:30:00Z", due != ()]"#;
    assert_eq!(World::new().value(script), json!(["1Gi at 2026-03-02T10:30:00.000000Z", true, true, true]));
}

#[test]
fn a_script_as_an_editor_saved_it_runs_like_a_clean_one() {
    assert_eq!(World::new().value("\u{feff}// Two lines.\r\nlet text = `a\r\nb`;\r\ntext"), "a\nb");
}

#[test]
fn a_manifest_as_deep_as_a_cron_job_fits_in_a_function() {
    let script = "fn job() { for n in [1] { if n == 1 { return #{ spec: #{ jobTemplate: #{ spec: #{ template: #{ spec: #{
        containers: [#{ env: [#{ valueFrom: #{ secretKeyRef: #{ name: `s-${n}` } } }] }] } } } } } }; } } } job().to_json().contains(`s-1`)";
    assert_eq!(World::new().value(script), true);
}
