use std::path::Path;
use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::*;
use crate::chore::permission::Verb;
use crate::chore::{FailurePolicy, TriggerKind};

const CONFIG: &str = "
clusters: {garden: {kubeconfig: garden.yaml}}
credentials: {chat: {for: 'https://hooks.example.com/team/', bearerFile: token}}
egress: ['https://hooks.example.com/']
maxLimits: {timeout: 1m, deletes: 5}";

const EVERYTHING: &str = r#"
description: Everything
script: other.rhai
suspend: no
dryRun: yes
stateName: shared
params: {namespace: team-a, seconds: 30, kinds: [pods, jobs.batch], url: "https://hooks.example.com/team/"}
triggers:
  - cron: "@every ${params.seconds}s"
  - cron: 0 9 * * MON-FRI
    timeZone: Europe/Berlin
    catchUpWithin: 0s
    retries: 2
  - startup: true
  - watch: ${params.kinds}
    namespace: ${params.namespace}
    labelSelector: app=web
    events: [Added]
    coalesce: false
  - name: quota
    validate: clusters.k3k.io
    operations: [delete]
    failurePolicy: Ignore
permissions:
  - resource: ["${params.kinds}", secrets]
    cluster: garden
    verbs: [GET, list]
    namespaces: ["${params.namespace}", no, 1e3]
  - url: ${params.url}/alerts
    methods: post
    credential: chat
limits: {memory: 16Mi, writes: "${params.seconds}"}
"#;

fn with(text: &str, overrides: Value) -> Result<ChoreSpec, Vec<Diagnostic>> {
    let settings = crate::config::settings_file::parse("config.yaml", CONFIG, Path::new("")).unwrap();
    parse("a", "a.yaml", text, overrides.as_object().unwrap(), &settings)
}

fn spec(text: &str) -> Result<ChoreSpec, Vec<Diagnostic>> {
    with(text, json!({}))
}

#[track_caller]
fn assert_refused(text: &str, words: &str) {
    let problems = spec(text).unwrap_err();
    assert!(problems.len() == 1 && problems[0].to_string().contains(words), "{text}: {problems:?}");
}

#[test]
fn every_key_is_read() {
    let spec = spec(EVERYTHING).unwrap();
    assert_eq!((spec.script.as_str(), spec.state_name.as_str()), ("other.rhai", "shared"));
    assert_eq!((spec.suspend, spec.dry_run), (false, true));
    let names: Vec<_> = spec.triggers.iter().map(|trigger| trigger.name.as_str()).collect();
    assert_eq!(names, ["cron", "cron-2", "startup", "watch-pods", "watch-jobs.batch", "quota"]);
    assert!(matches!(&spec.triggers[0].kind, TriggerKind::Cron(cron)
        if cron.schedule.expression == "@every 30s" && cron.catch_up_within.as_secs() == 3600));
    assert!(matches!(&spec.triggers[1].kind, TriggerKind::Cron(cron)
        if cron.schedule.time_zone == "Europe/Berlin" && cron.catch_up_within.is_zero() && cron.retries == 2));
    assert!(matches!(&spec.triggers[5].kind, TriggerKind::Admission(review)
        if review.operations == ["DELETE"] && review.failure_policy == FailurePolicy::Ignore && !review.mutating));
    let watch = spec.watches().next().unwrap();
    assert_eq!((watch.scope.namespace.as_deref(), watch.events.len(), watch.coalesce), (Some("team-a"), 1, false));
    let grants = &spec.permissions.resources;
    assert_eq!(
        grants.iter().map(|grant| grant.resource.to_string()).collect::<Vec<_>>(),
        ["pods", "jobs.batch", "secrets"]
    );
    assert_eq!(grants[2].verbs, [Verb::Get, Verb::List]);
    assert_eq!(grants[2].namespaces.as_ref().unwrap(), &["team-a", "no", "1e3"]);
    let url = json!([{"url": "https://hooks.example.com/team/alerts", "methods": ["POST"], "credential": "chat"}]);
    assert_eq!(json!(spec.permissions.urls), url);
    assert_eq!((spec.limits.memory, spec.limits.writes, spec.limits.timeout), (16 << 20, 30, Duration::from_secs(30)));
}

#[test]
fn a_default_limit_yields_to_the_ceiling_but_a_stated_one_is_an_error() {
    assert_eq!(spec("").unwrap().limits.deletes, 5);
    assert_refused("limits:\n  deletes: 6", "a.yaml:2: `deletes` is above the daemon's ceiling of 5");
    assert_refused("limits: {timeout: 2m}", "maxLimits.timeout");
}

#[test]
fn all_problems_come_at_once_each_at_its_line() {
    let text =
        "dryrun: true\ntriggers:\n- corn: '@daily'\n- watch: deploy\npermissions:\n- resource: pods\n  verbs: [lsit]";
    let problems: Vec<_> = spec(text).unwrap_err().iter().map(ToString::to_string).collect();
    assert_eq!(
        problems,
        [
            "a.yaml:1: unknown key `dryrun` (did you mean `dryRun`?)",
            "a.yaml:3: unknown key `corn` (did you mean `cron`?)",
            "a.yaml:4: `deploy` is not how a resource is spelled here: write `deployments.apps`",
            "a.yaml:7: `verbs` can't be `lsit` (did you mean `list`?)",
        ]
    );
}

#[test]
fn an_empty_list_param_grants_and_watches_nothing() {
    let spec = spec(
        r#"
params: {none: [], url: ""}
triggers: [{watch: "${params.none}"}, {watch: pods, namespace: "${params.none}"}]
permissions:
  - {resource: "${params.none}", verbs: [get]}
  - {resource: pods, verbs: [get], namespaces: "${params.none}"}
  - {resource: pods, verbs: [get], namespaces: ["${params.none}"]}
  - {resource: pods, verbs: [get], names: ["${params.none}"]}
  - {url: "https://hooks.example.com/${params.url}", credential: unknown}
  - {url: "${params.url}/runtimes"}
"#,
    );
    assert_eq!(spec.unwrap().script_permissions(), Default::default());
}

#[test]
fn an_empty_value_never_stands_for_all() {
    for default in ["''", "null", "' '"] {
        for entry in [
            "triggers: [{watch: pods, namespace: '${params.x}'}]",
            "permissions: [{resource: pods, verbs: get, namespaces: '${params.x}'}]",
            "permissions: [{resource: pods, verbs: get, names: ['${params.x}*']}]",
        ] {
            assert_refused(&format!("params: {{x: {default}}}\n{entry}"), "the param `x`, which is empty");
        }
    }
    assert_refused("permissions:\n- resource: pods\n  verbs: get\n  namespaces:", "`namespaces` is empty");
    assert_refused("permissions: [{resource: pods, verbs: get, namespaces: []}]", "empty list");
    assert_refused("dryRun:", "must be true or false");
}

#[test]
fn an_empty_cluster_is_the_local_one_and_an_empty_credential_is_none() {
    let text = "params: {x: ''}\npermissions:\n- {resource: pods, verbs: get, cluster: '${params.x}'}\n\
                - {url: 'https://hooks.example.com', credential: '${params.x}'}";
    let permissions = spec(text).unwrap().permissions;
    assert_eq!((permissions.resources[0].cluster.as_str(), &permissions.urls[0].credential), ("", &None));
}

#[test]
fn each_mistake_names_its_cause() {
    for (text, words) in [
        ("params: {n: 0}\ntriggers: [{cron: '@every ${params.n}s'}]", "must be positive"),
        ("params: {name: a}\ntriggers: [{watch: '${params.nmae}'}]", "did you mean `name`"),
        ("triggers: [{watch: '${name}'}]", "${params.NAME}"),
        ("params: {x: [a]}\ntriggers: [{watch: 'a${params.x}'}]", "is a list"),
        ("triggers: {cron: '@daily'}", "must be a list"),
        ("triggers: [{cron: '@daily', watch: pods}]", "both `cron` and `watch`"),
        ("triggers: [{cron: '@daily', name: a}, {startup: true, name: a}]", "two triggers"),
        ("triggers: [{watch: pods/status}]", "subresource"),
        ("triggers: [{watch: nodes, namespace: a}]", "not in a namespace"),
        ("triggers: [{watch: pods, labelSelector: {app: web}}]", "app=web"),
        ("triggers: [{watch: pods, fieldSelector: running}]", "field=value"),
        ("triggers: [{watch: pods, cluster: gardne}]", "did you mean `garden`"),
        ("triggers: [{watch: pods, finalizer: true}, {watch: pods.v1, namespace: a, finalizer: true}]", "already puts"),
        ("triggers: [{mutate: pods, timeout: 31s}]", "1s to 30s"),
        ("permissions: [{resource: pods}]", "`verbs` is missing"),
        ("permissions: [{resource: pods, verbs: get, namespace: a}]", "did you mean `namespaces`"),
        ("permissions: [{resource: pods, verbs: ['*']}]", "use one of: get"),
        ("permissions: [{resource: pods, verbs: get, namespaces: ['*']}]", "leave `namespaces` out"),
        ("permissions: [{url: 'https://hooks.example.com.evil.example/'}]", "egress"),
        ("permissions: [{url: 'https://hooks.example.com/other', credential: chat}]", "never go"),
        ("permissions: [{url: 'https://hooks.example.com/', credential: caht}]", "did you mean `chat`"),
        ("limits: {memory: 64m}", "such as 64Mi"),
        ("limits: {timeout: 30}", "such as 30s"),
        ("script: ../secrets.rhai", "no path"),
        ("stateName: adhoc", "ad-hoc"),
    ] {
        assert_refused(text, words);
    }
}

#[test]
fn a_param_that_is_used_without_end_is_refused() {
    let text =
        format!("params: {{x: {}}}\ntriggers: [{{cron: '{}'}}]", "a".repeat(10_000), "${params.x}".repeat(10_000));
    assert_refused(&text, "1 MiB");
}

#[test]
fn overrides_apply_before_substitution_and_keep_to_the_declared_params() {
    let spec = with(EVERYTHING, json!({"namespace": "team-b"})).unwrap();
    assert_eq!(spec.watches().next().unwrap().scope.namespace.as_deref(), Some("team-b"));
    assert!(with(EVERYTHING, json!({"namespce": "b"})).unwrap_err()[0].message.contains("did you mean `namespace`"));
    assert!(with(EVERYTHING, json!({"seconds": "30"})).unwrap_err()[0].message.contains("must be a number"));
}

#[test]
fn an_assignment_takes_the_type_of_the_default() {
    let defaults = json!({"text": "", "flag": false, "n": 1, "ratio": 0.5, "list": [], "ports": [80], "map": {}});
    let read = |assignment| param_override(defaults.as_object().unwrap(), assignment).map(|(_, value)| value);
    for (assignment, value) in [
        ("text=007=no", json!("007=no")),
        ("flag=yes", json!(true)),
        ("n=-3", json!(-3)),
        ("ratio=2", json!(2.0)),
        ("list=a, 1", json!(["a", "1"])),
        ("list=[a, 1]", json!(["a", 1])),
        ("list=", json!([])),
        ("ports=1,2", json!([1, 2])),
        ("map={a: 1}", json!({"a": 1})),
    ] {
        assert_eq!(read(assignment), Ok(value));
    }
    for assignment in ["flag=maybe", "n=1.5", "n=", "ratio=NaN", "map=a", "other=1", "text"] {
        assert!(read(assignment).is_err(), "{assignment}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 500, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn a_damaged_file_loads_or_says_why_not(
        edits in prop::collection::vec(
            (any::<prop::sample::Index>(), 0..12_usize, r#"[-:\[\]{},&*!|>'"%@#$? \n\té0-9]{0,4}|\$\{params\.kinds\}|\PC"#),
            1..4,
        ),
    ) {
        for original in [EVERYTHING, CONFIG] {
            let mut letters: Vec<char> = original.chars().collect();
            for (place, length, text) in &edits {
                let start = place.index(letters.len());
                letters.splice(start..(start + length).min(letters.len()), text.chars());
            }
            let text = String::from_iter(letters);
            let as_config = crate::config::settings_file::parse("a.yaml", &text, Path::new("")).err();
            for problems in [spec(&text).err(), as_config].into_iter().flatten() {
                prop_assert!(!problems.is_empty());
                let lines = text.lines().count() as u32 + 1;
                prop_assert!(problems.iter().all(|problem| problem.line.is_some_and(|line| line <= lines)), "{problems:?}");
            }
        }
    }
}

#[test]
fn a_mistake_in_an_operators_or_a_hooks_keys_is_named() {
    let settings =
        crate::config::settings_file::parse("c.yaml", "credentials: {key: {signingKeyFile: a}}", "".as_ref()).unwrap();
    for (trigger, words) in [
        ("watch: pods, owns: nodes", "can't own `nodes`"),
        ("watch: pods, owns: pods/status", "subresource"),
        ("watch: pods, events: child", "needs `owns`"),
        ("watch: nodes, namespaceSelector: a=b", "not in a namespace"),
        ("watch: pods, keep: []", "empty list"),
        ("watch: pods, keep: spec, metadataOnly: true", "nothing to `keep`"),
        ("watch: pods, keep: 'spec.containers[0]'", "not the path of a field"),
        ("watch: pods, keep: status, index: {node: spec.nodeName}", "doesn't hold `spec.nodeName`"),
        ("watch: pods, index: {$owner: spec}", "the name of an index"),
        ("convert: pods", "built in"),
        ("convert: sites.v1.example.com", "write `sites.example.com`"),
        ("hook: github", "must be a map"),
        ("hook: {signature: gitlab, credential: key}", "can't be `gitlab`"),
        ("hook: {signature: github, credential: kye}", "no credential `kye`"),
        ("hook: {signature: slack, credential: key, header: a}", "remove `header`"),
    ] {
        let problems =
            super::parse("a", "a.yaml", &format!("triggers: [{{{trigger}}}]"), &Map::new(), &settings).unwrap_err();
        assert!(matches!(&problems[..], [problem] if problem.message.contains(words)), "{trigger}: {problems:?}");
    }
}
