//! What a script's run does to the request.

use serde_json::{Value, json};

use super::rig::{Answer, NO_BAD, Rig};
use crate::support::{Mock, Reply, eventually};

const MAPS: &str = "validate: configmaps, timeout: 30s";
const MUTATE_MAPS: &str = "mutate: configmaps, timeout: 30s";

#[test]
fn a_denial_keeps_the_object_out_and_a_warning_lets_it_in() {
    let Some(rig) = Rig::new() else { return };
    rig.hook("policy", MAPS, "", &format!(r#"warn("mind\nthe gap"); {NO_BAD}"#));
    let daemon = rig.serve_reviewing("policy", &[]);

    let refused = rig.create("a", json!({"bad": "1"}));
    refused.is_refused_with(r#"webhook "validate.policy.kubechore.dev" denied the request: no bad data"#);
    assert_eq!((refused.status, rig.maps.get("a")), (403, None));
    let allowed = rig.create("a", json!({"good": "1"}));
    assert_eq!(allowed.status, 201);
    assert!(allowed.warnings().contains("mind the gap") && refused.warnings().contains("mind the gap"));
    rig.maps.try_patch("a", json!({"data": {"bad": "1"}})).is_refused_with("no bad data");

    let run = daemon.await_run("policy", |run| run["verdict"]["allowed"] == false);
    assert_eq!((&run["caller"], &run["object"]["name"]), (&json!("admin"), &json!("a")));
}

#[test]
fn the_event_describes_the_request() {
    let Some(rig) = Rig::new() else { return };
    let script = "warn(`${event.type} ${event.operation} ${event.resource} ${event.namespace}/${event.name} \
        by ${event.user.username}: [${event.old?.data?.n}] to [${event.object?.data?.n}]`)";
    rig.hook("echo", &format!("{MAPS}, operations: [CREATE, UPDATE, DELETE]"), "", script);
    let _daemon = rig.serve_reviewing("echo", &[]);
    for (response, operation, change) in [
        (rig.create("a", json!({"n": "1"})), "CREATE", "[] to [1]"),
        (rig.maps.try_patch("a", json!({"data": {"n": "2"}})), "UPDATE", "[1] to [2]"),
        (rig.maps.try_delete("a"), "DELETE", "[2] to []"),
        (rig.create("a", json!({"n": "3"})), "CREATE", "[] to [3]"),
        (rig.kube.client.send("DELETE", &rig.maps.path, &[], ""), "DELETE", "[3] to []"),
    ] {
        let expected = format!("validate {operation} configmaps {}/a by admin: {change}", rig.target);
        assert!(response.warnings().contains(&expected), "{expected} is not in {}", response.warnings());
    }
}

#[test]
fn the_object_that_a_mutate_script_returns_is_what_is_stored() {
    let Some(rig) = Rig::new() else { return };
    let script = r#"
        let map = event.object;
        if event.name == "untouched" { return; }
        if event.name == "fragment" { return #{ metadata: #{ name: "fragment" } }; }
        map.set_path(["metadata", "annotations", "example.com/note"], "é");
        map.remove_path("data.drop");
        map.metadata.finalizers = (map.metadata.finalizers ?? []).filter(|name| name.ends_with("keep"));
        map"#;
    rig.hook("shape", MUTATE_MAPS, "", script);
    let _daemon = rig.serve_reviewing("shape", &[]);

    let metadata = json!({"generateName": "a-", "finalizers": ["a.io/x", "a.io/keep", "a.io/y"]});
    let stored = rig.maps.create(json!({"metadata": metadata, "data": {"drop": "1", "stay": "2"}}));
    assert_eq!(stored["metadata"]["annotations"], json!({"example.com/note": "é"}));
    assert_eq!((&stored["metadata"]["finalizers"], &stored["data"]), (&json!(["a.io/keep"]), &json!({"stay": "2"})));
    assert_eq!(rig.create("untouched", json!({"drop": "1"})).ok()["data"], json!({"drop": "1"}));
    rig.create("fragment", json!({})).is_refused_with("changed object");
}

#[test]
fn no_key_in_a_free_form_field_gets_an_object_past_a_mutate_script() {
    let Some(rig) = Rig::new() else { return };
    let script = r#"let object = event.object; object.metadata.labels = #{ forced: "yes" }; object"#;
    rig.hook("force", "mutate: controllerrevisions.apps, timeout: 30s", "", script);
    let _daemon = rig.serve(&[]);
    let revisions = rig.kube.api("controllerrevisions.apps", &rig.target);
    let is_labelled = |data: Value| {
        let response = revisions.try_create(json!({"metadata": {"generateName": "a-"}, "revision": 1, "data": data}));
        assert_eq!(response.status, 201, "{}", response.body);
        response.body.contains(r#""forced":"yes""#)
    };
    eventually("the webhook", || is_labelled(json!({})));
    assert!(is_labelled(json!({"$serde_json::private::RawValue": "x"})));
}

#[test]
fn a_secret_is_changed_for_real_and_masked_in_every_output() {
    let Some(rig) = Rig::new() else { return };
    let script = r#"
        let secret = event.object;
        if "bad" in secret.data { deny(`no: ${base64_decode(secret.data.word)}`); }
        secret.data.copy = secret.data.word;
        secret"#;
    rig.hook("copy", "mutate: secrets, timeout: 30s", "", script);
    let daemon = rig.serve(&[]);
    let secrets = rig.kube.api("secrets", &rig.target);
    let create = |data: Value| secrets.try_create(json!({"metadata": {"generateName": "a-"}, "stringData": data}));
    let data = eventually("the copy", || {
        Some(create(json!({"word": "correct-horse"})).ok()["data"].take()).filter(|data| data["copy"].is_string())
    });
    assert_eq!(data["copy"], data["word"]);

    let refused = create(json!({"word": "correct-horse", "bad": "1"}));
    refused.is_refused_with("no: ");
    daemon.await_run("copy", |run| run["verdict"]["allowed"] == false);
    let outputs = [refused.body, daemon.logs(), json!(daemon.runs("copy")).to_string()].concat();
    assert!(!outputs.contains("correct-horse") && !outputs.contains(data["word"].as_str().unwrap()), "{outputs}");
}

#[test]
fn a_script_that_fails_or_hangs_is_answered_in_time_by_its_failure_policy() {
    let Some(rig) = Rig::new() else { return };
    let script = |prefix: &str| {
        format!(r#"switch event.name {{ "{prefix}-throw" => throw "oops", "{prefix}-hang" => loop {{}}, _ => () }}"#)
    };
    rig.hook("strict", "validate: configmaps, timeout: 4s", "", &script("strict"));
    rig.hook("lax", "validate: configmaps, timeout: 4s, failurePolicy: Ignore", "", &script("lax"));
    let daemon = rig.serve_reviewing("strict", &[]);
    rig.await_review(&daemon, "lax");

    // Only the daemon's own answer has these words, so they show that it came before the API server gave up.
    let says = |name: &str, status: u16, text: &str| {
        eventually(&format!("{name} to get {status} with `{text}`"), || {
            rig.maps.try_delete(name);
            let response = rig.create(name, json!({}));
            response.status == status && (response.warnings() + response.body.as_str()).contains(text)
        });
    };
    says("strict-throw", 500, "the chore failed: strict.rhai:1: Script: oops");
    says("strict-hang", 500, "the chore failed: strict.rhai:1: Timeout");
    says("lax-throw", 201, "lax failed and was ignored: lax.rhai:1");
    says("lax-hang", 201, "lax failed and was ignored");
}

#[test]
fn a_review_can_read_and_use_state_but_has_no_other_effect() {
    let Some(rig) = Rig::new() else { return };
    let sink = Mock::start(|_| Reply::text(200, ""));
    let more = format!(
        "permissions:\n- {{resource: configmaps, verbs: [get, create, patch, delete]}}\n\
         - {{resource: events, verbs: [create]}}\n- {{url: '{}', methods: [GET, POST]}}",
        sink.url
    );
    let script = format!(
        r#"if event.type == "http" {{ return state::get("reviews"); }}
        let maps = kube("configmaps", event.namespace);
        let known = maps.get("known");
        let kinds = [];
        for effect in [
            || maps.create(#{{ metadata: #{{ name: "made" }} }}),
            || maps.patch("known", #{{ data: #{{ n: "2" }} }}),
            || maps.delete("known"),
            || emit_event(known, "Seen", "seen"),
            || http::post("{}"),
        ] {{
            try {{ effect.call(); kinds.push("done"); }} catch (error) {{ kinds.push(error.kind); }}
        }}
        let count = state::update("reviews", |count| (count ?? 0) + 1);
        warn(`read ${{known.data.n}}, review ${{count}}, ${{kinds.join(" ")}}`);"#,
        sink.url
    );
    rig.create("known", json!({"n": "1"})).ok();
    rig.hook("reader", MAPS, &more, &script);
    let daemon = rig.serve_reviewing("reader", &[]);
    assert_eq!(daemon.run("reader", "").ok()["result"], Value::Null, "a dry-run request changed state");

    let warnings = rig.create("a", json!({})).warnings();
    assert!(warnings.contains("read 1, review 1, Denied Denied Denied Denied Denied"), "{warnings}");
    assert!(rig.try_out(json!({})).warnings().contains("review 2"));
    assert_eq!(daemon.run("reader", "").ok()["result"], 1);
    assert_eq!(rig.maps.names(), ["a", "known"]);
    assert!(sink.requests().is_empty() && rig.kube.api("events", &rig.target).list().is_empty());
}

#[test]
fn in_dry_run_denials_and_changes_become_warnings() {
    for (more, flags) in [("dryRun: true", &[][..]), ("", &["--dry-run"][..])] {
        let Some(rig) = Rig::new() else { return };
        rig.hook("policy", MAPS, more, NO_BAD);
        rig.hook("stamp", MUTATE_MAPS, more, r#"let map = event.object; map.set_path("data.stamp", "1"); map"#);
        let daemon = rig.serve_reviewing("policy", flags);
        rig.await_review(&daemon, "stamp");

        let response = rig.create("a", json!({"bad": "1"}));
        assert_eq!(response.ok()["data"], json!({"bad": "1"}));
        for text in ["policy (dry run) would deny this: no bad data", "stamp (dry run) would change data.stamp"] {
            assert!(response.warnings().contains(text), "{}", response.warnings());
        }
        daemon.kill();
        rig.create("b", json!({"bad": "1"})).ok();
    }
}

#[test]
fn reviews_are_answered_while_every_other_worker_is_busy() {
    let Some(rig) = Rig::new() else { return };
    rig.hook("policy", MAPS, "", NO_BAD);
    let hole = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/", hole.local_addr().unwrap());
    let more = format!(
        "triggers: [{{watch: configmaps, namespace: {}}}]\nlimits: {{timeout: 10m}}\n\
         permissions: [{{url: '{url}', methods: [GET]}}]",
        rig.target
    );
    rig.project.chore("slow", &more, &format!(r#"loop {{ try {{ http::get("{url}"); }} catch {{}} }}"#));
    let daemon = rig.serve_reviewing("policy", &["--workers", "2"]);
    rig.create("first", json!({})).ok();
    let _held = hole.accept().unwrap();

    (0..20).for_each(|index| drop(rig.create(&format!("queued-{index}"), json!({})).ok()));
    rig.create("a", json!({"bad": "1"})).is_refused_with("no bad data");
    assert!(daemon.runs("slow").iter().all(|run| run["status"] == "running"));
}

#[test]
fn an_update_of_the_largest_config_map_gets_through() {
    let Some(rig) = Rig::new() else { return };
    let script = r#"let map = event.object; map.set_path("metadata.labels.size", `${map.data?.text?.len}`); map"#;
    rig.hook("measure", MUTATE_MAPS, "", script).hook("policy", MAPS, "", NO_BAD);
    let daemon = rig.serve_reviewing("measure", &[]);
    rig.await_review(&daemon, "policy");

    // The API server sends each of these characters as six bytes, so this review is 12 MiB.
    let size = (1 << 20) - "text".len();
    rig.create("large", json!({"text": "<".repeat(size)})).ok();
    let stored = rig.maps.patch("large", json!({"data": {"text": ">".repeat(size - 1)}}));
    assert_eq!(stored["metadata"]["labels"]["size"], (size - 1).to_string());
    assert!(stored["data"]["text"] == ">".repeat(size - 1));
}

#[test]
fn an_object_of_many_small_fields_near_the_size_limit_gets_through() {
    let Some(rig) = Rig::new() else { return };
    let script = r#"let role = event.object; role.set_path("metadata.labels.rules", `${role.rules.len()}`); role"#;
    rig.hook("count", "mutate: roles.rbac.authorization.k8s.io, timeout: 30s", "", script);
    let _daemon = rig.serve(&[]);
    let roles = rig.kube.api("roles.rbac.authorization.k8s.io", &rig.target);
    let rules = |count: usize| {
        let rule =
            |index| json!({"apiGroups": ["example.com"], "verbs": ["get"], "resources": [format!("{index:040}")]});
        (0..count).map(rule).collect::<Vec<_>>()
    };
    eventually("the label", || {
        roles.create(json!({"metadata": {"generateName": "a-"}, "rules": rules(1)}))["metadata"]["labels"].is_object()
    });
    roles.create(json!({"metadata": {"name": "large"}, "rules": rules(20_000)}));
    assert_eq!(roles.patch("large", json!({"rules": rules(20_001)}))["metadata"]["labels"]["rules"], "20001");
}

#[test]
fn a_pause_stops_no_review_and_says_so() {
    let Some(rig) = Rig::new() else { return };
    rig.hook("policy", MAPS, "budget: {writes: 0}", &format!(r#"state::update("n", |n| (n ?? 0) + 1); {NO_BAD}"#));
    let daemon = rig.serve_reviewing("policy", &[]);
    let notes = daemon.api.post("/v1/pause", "").ok()["notes"].to_string();
    assert!(notes.contains("reviews by policy go on") && notes.contains("`suspend: true`"), "{notes}");
    rig.create("a", json!({"bad": "1"})).is_refused_with("no bad data");
    assert_eq!(rig.create("a", json!({"good": "1"})).status, 201);
}
