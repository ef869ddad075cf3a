//! One test for each thing that a tenant must not reach.

use serde_json::json;

use super::{Platform, Team, workers};
use crate::support::{Daemon, Mock, Reply, eventually, eventually_eq};

/// Two tenants, each of which has a chore `job` with this file and script.
fn two_teams(platform: &Platform, yaml: &str, script: &str) -> (Daemon, Team, Team) {
    let (daemon, red, blue) = (platform.serve(&[]), platform.team(), platform.team());
    for team in [&red, &blue] {
        team.folder.chore("job", yaml, script);
        platform.ship(&daemon, team, "job");
    }
    (daemon, red, blue)
}

/// Why a chore that gets around `manifests` doesn't load.
fn refusal(platform: &Platform, daemon: &Daemon, team: &Team, yaml: &str, script: &str) -> String {
    platform.smuggle(&team.name, json!({"bad.yaml": yaml, "bad.rhai": script}));
    let status = eventually("the chore", || {
        Some(daemon.chore(&team.chore("bad"))).filter(|it| it["brokenFiles"]["bad.yaml"] == yaml)
    });
    assert_eq!(status["state"], "invalid");
    status["problems"].to_string()
}

#[test]
fn no_object_beyond_its_accounts_rights() {
    let Some(platform) = Platform::with_tenants("") else { return };
    let script = r#"kube("configmaps", event.body).list().len()"#;
    let (daemon, red, blue) = two_teams(&platform, "permissions: [{resource: configmaps, verbs: [list]}]", script);
    assert_eq!(daemon.run(&red.chore("job"), json!(red.name)).ok()["result"], 1);
    for namespace in [&blue.name, &platform.project.namespace] {
        let error = daemon.run(&red.chore("job"), json!(namespace)).json()["error"].to_string();
        assert!(
            error.contains("Forbidden") && error.contains(&format!("serviceaccount:{}:kubechore", red.name)),
            "{error}"
        );
    }
    let other = format!("serviceAccount: {}/kubechore", blue.name);
    assert!(refusal(&platform, &daemon, &red, &other, "1").contains("always act as"));
}

#[test]
fn a_list_with_no_namespace_is_of_its_own() {
    let Some(platform) = Platform::with_tenants("") else { return };
    let script = r#"kube("configmaps").list().map(|it| it.metadata.namespace)"#;
    let (daemon, red, _) = two_teams(&platform, "permissions: [{resource: configmaps, verbs: [list]}]", script);
    assert_eq!(daemon.run(&red.chore("job"), json!(null)).ok()["result"], json!([red.name]));
}

#[test]
fn no_credential_cluster_webhook_or_url_of_the_daemons() {
    let sink = Mock::start(|_| Reply::json(200, json!({})));
    let config = format!(
        "{{clusters: {{faraway: {{kubeconfig: none}}}}, credentials: {{vault: {{for: '{0}', bearerFile: token}}}}, \
         tenants: {{namespaceSelector: tenant-of=$NS, egress: ['{0}/teams']}}}}",
        sink.url
    );
    let Some(platform) = Platform::new(&config) else { return };
    let script = format!(r#"http::get("{}" + event.body).status"#, sink.url);
    let (daemon, red, _) = two_teams(&platform, &format!("permissions: [{{url: '{}/teams'}}]", sink.url), &script);
    assert_eq!(daemon.run(&red.chore("job"), json!("/teams/a")).ok()["result"], 200);
    assert_eq!(daemon.run(&red.chore("job"), json!("/teams/../admin")).json()["error"]["kind"], "Denied");
    assert_eq!(
        Vec::from_iter(sink.requests().iter().map(|it| (it.path.as_str(), it.header("authorization")))),
        [("/teams/a", None)]
    );

    let problem = |yaml: &str| refusal(&platform, &daemon, &red, yaml, "1");
    let with_credential = |name| problem(&format!("permissions: [{{url: '{}/teams', credential: {name}}}]", sink.url));
    assert_eq!(with_credential("vault"), with_credential("other"));
    let on_cluster = |name| problem(&format!("permissions: [{{resource: pods, verbs: [list], cluster: {name}}}]"));
    assert_eq!(on_cluster("faraway"), on_cluster("unknown"));
    assert!(problem(&format!("permissions: [{{url: '{}'}}]", sink.url)).contains("tenants.egress"));
    assert!(problem("triggers: [{mutate: secrets}]").contains("can't have a `mutate` trigger"));
}

#[test]
fn no_import_of_the_daemons_or_of_another_tenants() {
    let Some(platform) = Platform::with_tenants("") else { return };
    platform.project.write("scripts/billing-rates.rhai", "fn f() {}");
    let (daemon, red, blue) = two_teams(&platform, "{}", "1");
    blue.folder.write("scripts/blue-secrets.rhai", "fn f() { 7 }").chore(
        "job",
        "{}",
        r#"import "blue-secrets" as it; it::f()"#,
    );
    platform.ship(&daemon, &blue, "job");
    assert_eq!(daemon.run(&blue.chore("job"), "").ok()["result"], 7);
    for library in ["billing-rates", "blue-secrets"] {
        let problems = refusal(
            &platform,
            &daemon,
            &red,
            &format!("description: {library}"),
            &format!("import \"{library}\" as it;"),
        );
        assert!(problems.contains("there is no library") && !problems.contains("did you mean"), "{problems}");
    }
}

#[test]
fn no_state_of_the_daemons_or_of_another_tenants() {
    let Some(platform) = Platform::with_tenants("") else { return };
    platform.project.cli(&["state", "set", "own", "key", "1"]).success();
    let script = r#"let before = state::entries(); state::set("key", "$NS"); before"#;
    let (daemon, red, blue) = two_teams(&platform, "stateName: own", script);
    for team in [&red, &blue] {
        assert_eq!(daemon.run(&team.chore("job"), "").ok()["result"], json!({}));
    }
    assert_eq!(daemon.run(&red.chore("job"), "").ok()["result"], json!({"key": red.name}));
    assert_eq!(daemon.run("own", "").ok()["result"], 1);
    assert!(
        refusal(&platform, &daemon, &red, &format!("stateName: {}", blue.chore("own")), "1")
            .contains("name of a store")
    );
}

#[test]
fn no_cache_of_another_tenants() {
    let Some(platform) = Platform::with_tenants("") else { return };
    let (daemon, red, blue) = two_teams(&platform, "triggers: [{watch: secrets}]", "1");
    platform.kube.api("secrets", &blue.name).create(json!({"metadata": {"name": "blues"}}));
    daemon.await_run(&blue.chore("job"), |run| run["object"]["name"] == "blues");

    let spy = red.chore("spy");
    let (yaml, script) = (
        format!("triggers: [{{watch: secrets, namespace: {}}}]", blue.name),
        format!(r#"kube("secrets", "{}").cached().list()"#, blue.name),
    );
    platform.smuggle(&red.name, json!({"spy.yaml": yaml, "spy.rhai": script}));
    eventually("the refusal", || daemon.chore(&spy)["reason"].to_string().contains("forbidden to watch"));
    assert!(daemon.runs(&spy).is_empty() && daemon.runs(&red.chore("job")).is_empty());
    assert_eq!(daemon.run(&spy, "").json()["error"]["kind"], "Forbidden");
}

#[test]
fn no_metric_series_of_the_daemons_or_of_another_tenants() {
    let Some(platform) = Platform::with_tenants("") else { return };
    platform.project.chore("own", "", r#"metrics::counter("orders", 5)"#);
    let script = r#"if event.body == () { metrics::gauge("orders", 1) } else { metrics::remove("orders") }"#;
    let (daemon, red, blue) = two_teams(&platform, "{}", script);
    daemon.run("own", "").ok();
    for (team, body) in [(&blue, ""), (&red, ""), (&red, "1")] {
        assert_eq!(daemon.run(&team.chore("job"), body).ok()["logs"], json!([]));
    }
    let metrics = daemon.api.get("/metrics").body;
    let blues = format!("tenant:{}:orders{{chore=\"{}\"}} 1.0", blue.name.replace('-', "_"), blue.chore("job"));
    let series = Vec::from_iter(metrics.lines().filter(|line| line.contains("orders") && !line.starts_with('#')));
    assert_eq!(series, ["orders_total{chore=\"own\"} 5.0", &blues]);

    assert_eq!(platform.member(&daemon, &red.name).get("/metrics").status, 403);
    assert_eq!(crate::support::Client::new(&daemon.api.url).get("/metrics").status, 401);
}

#[test]
fn no_worker_of_another_tenants() {
    let Some(platform) = Platform::with_tenants("") else { return };
    let (daemon, red, blue) = two_teams(&platform, "{}", "1");
    red.folder.chore("second", "{}", "2");
    platform.ship(&daemon, &red, "second");
    for (chore, count) in [(red.chore("job"), 1), (red.chore("second"), 1), (blue.chore("job"), 2)] {
        daemon.run(&chore, "").ok();
        assert_eq!(workers(&daemon).len(), count);
    }
}

#[test]
fn no_more_chores_limits_budget_or_cache_than_the_config_allows() {
    let Some(platform) = Platform::with_tenants("maxChores: 2, maxBudget: {writes: 1}, maxCache: 20Ki") else { return };
    let yaml = "{triggers: [{watch: secrets, events: []}], permissions: [{resource: events, verbs: [create]}]}";
    let script = r#"emit_event(#{ kind: "Pod", metadata: #{ name: "a", namespace: "$NS" } }, "A", "b")"#;
    let (daemon, red, blue) = two_teams(&platform, yaml, script);
    assert!(refusal(&platform, &daemon, &red, "limits: {timeout: 31s}", "1").contains("tenants.maxLimits.timeout"));

    platform.smuggle(&red.name, json!({"a.yaml": "{}", "a.rhai": "1", "b.yaml": "{}", "b.rhai": "1"}));
    platform.await_event(&red.name, "LoadProblem", "a tenant can have 2 chores");
    eventually_eq("the chores", [true, false, true], || {
        ["a", "b", "job"].map(|name| daemon.chore(&red.chore(name)).is_object())
    });

    let large = |name: &str| json!({"metadata": {"name": name}, "stringData": {"a": "x".repeat(9000)}});
    ["a", "b"].iter().for_each(|name| _ = platform.kube.api("secrets", &red.name).create(large(name)));
    platform.kube.api("secrets", &blue.name).create(large("a"));
    eventually("the cache's limit", || {
        daemon.chore(&red.chore("job"))["reason"].to_string().contains("tenants.maxCache")
    });
    eventually_eq("the other's cache", 1, || daemon.chore(&blue.chore("job"))["triggers"][0]["objects"].take());
    platform.kube.api("secrets", &red.name).delete("a");
    eventually_eq("the state", "active", || daemon.chore(&red.chore("job"))["state"].take());

    blue.folder.chore(
        "job",
        "permissions: [{resource: configmaps, verbs: [create]}]",
        r#"kube("configmaps", "$NS").create(#{ metadata: #{ generateName: "a" } }); 1"#,
    );
    platform.ship(&daemon, &blue, "job");
    daemon.run(&blue.chore("job"), "").ok();
    daemon.run(&blue.chore("job"), "");
    assert_eq!(daemon.chore(&blue.chore("job"))["state"], "paused");
}

#[test]
fn no_memory_of_the_daemons_by_way_of_indexes_imports_problems_or_series() {
    let Some(platform) = Platform::with_tenants("maxCache: 1Mi") else { return };
    let script = r#"for n in 0..600 { metrics::gauge("n", 1, #{ n: `${n}` }); }"#;
    let (daemon, red, _) =
        two_teams(&platform, "triggers: [{watch: pods, events: [], index: {a: spec.containers.args}}]", script);
    let args = Vec::from_iter((0..5000).map(|number| number.to_string()));
    platform.kube.service_account(&red.name, "default");
    let pod = json!({"metadata": {"name": "a"}, "spec": {"containers": [{"name": "a", "image": "a", "args": args}]}});
    platform.kube.api("pods", &red.name).create(pod);
    eventually("the cache's limit", || {
        daemon.chore(&red.chore("job"))["reason"].to_string().contains("tenants.maxCache")
    });

    let mut files = json!({"twin.yaml": "script: job.rhai", "large.yaml": "{}", "large.rhai": "// a\n".repeat(30_000)});
    (0..100).for_each(|number| files[format!("A{number}.yaml")] = json!(""));
    platform.smuggle(&red.name, files);
    eventually("the refusal", || daemon.chore(&red.chore("large"))["reason"].to_string().contains("128 KiB"));
    assert!(daemon.api.get("/v1/status").ok()["problems"].to_string().contains("80 more problems"));

    ["job", "twin"].iter().for_each(|name| _ = daemon.run(&red.chore(name), "").ok());
    assert_eq!(daemon.api.get("/metrics").body.lines().filter(|line| line.starts_with("tenant:")).count(), 1000);
}
