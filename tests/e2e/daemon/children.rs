//! `owns` and `children`. Each owner is a ConfigMap, whose `data` names its Secrets.

use super::*;
use crate::support::{Mishap, Proxy, control_plane};

const SECRETS: &str = r#"
    let data = event.object.data ?? #{};
    let names = data.keys();
    children(names.map(|name| #{kind: "Secret", metadata: #{name: name}, stringData: #{v: data[name]}}));"#;

struct Home {
    project: Project,
    maps: Api,
    secrets: Api,
}

impl Home {
    fn new(kube: &Kube, options: &str, more: &str, script: &str) -> Self {
        let project = Project::on(kube);
        project.chore("job", &(watching(&format!("owns: secrets, {options}")) + more), script);
        Self {
            maps: kube.api("configmaps", &project.namespace),
            secrets: kube.api("secrets", &project.namespace),
            project,
        }
    }

    fn plain(kube: &Kube) -> Self {
        Self::new(kube, "", &granting(&["secrets"]), SECRETS)
    }

    fn owner(&self, data: Value) -> Value {
        self.maps.create(json!({"metadata": {"name": "owner", "labels": {"app": "web"}}, "data": data}))
    }

    /// The record of a run for the owner.
    fn reconcile(&self) -> Value {
        self.project.cli(&["run", "job", "--object", "configmaps/owner", "-o", "json"]).json()
    }

    fn value(&self, name: &str) -> Value {
        self.secrets.get(name).unwrap_or_default()["data"]["v"].clone()
    }
}

/// The rest of a chore file for a script that waits at `gate`.
fn waiting_at(gate: &Gate) -> String {
    format!("limits: {{timeout: 5m}}\npermissions: [{}, {{resource: secrets, verbs: {ALL_VERBS}}}]", gate.grant())
}

fn controlled_by(owner: &Value) -> Value {
    let metadata = &owner["metadata"];
    json!([{"apiVersion": "v1", "kind": "ConfigMap", "name": metadata["name"], "uid": metadata["uid"], "controller": true}])
}

#[test]
fn what_is_not_its_own_is_never_changed_adopted_or_pruned() {
    let Some(kube) = control_plane() else { return };
    let home = Home::plain(kube);
    let (owner, other) = (home.owner(json!({"old": "1"})), home.maps.create(json!({"metadata": {"name": "other"}})));
    result(home.reconcile());
    let label = |chore: &str| json!({"kubechore.dev/child-of": chore});
    let strangers = [
        json!({"name": "free"}),
        json!({"name": "orphan", "labels": label("job")}),
        json!({"name": "others", "labels": label("job"), "ownerReferences": controlled_by(&other)}),
        json!({"name": "other-chores", "labels": label("rival"), "ownerReferences": controlled_by(&owner)}),
        json!({"name": "other-controllers", "ownerReferences": controlled_by(&owner)}),
    ]
    .map(|metadata| home.secrets.create(json!({"metadata": metadata})));
    for name in ["free", "orphan", "others", "other-chores", "other-controllers"] {
        home.maps.patch("owner", json!({"data": {"old": null, name: "1", "zz": name}}));
        let record = home.reconcile();
        assert_eq!(record["error"]["kind"], "AlreadyExists", "{record:#}");
        assert_eq!(record["changes"][0]["name"], "zz", "the other children are still kept");
        assert!(home.secrets.get("old").is_some(), "nothing is pruned after an error");
        home.maps.patch("owner", json!({"data": {name: null}}));
    }
    result(home.reconcile());
    assert!(home.secrets.get("old").is_none());
    for stranger in strangers {
        assert_eq!(home.secrets.get(stranger["metadata"]["name"].as_str().unwrap()), Some(stranger));
    }
}

#[test]
fn nothing_is_put_into_a_namespace_that_is_not_its_own() {
    let Some(kube) = control_plane() else { return };
    let (project, foreign) = (Project::on(kube), kube.namespace());
    let yaml = format!(
        "{{triggers: [{{watch: namespaces, owns: [namespaces, configmaps]}}], permissions: [{{resource: namespaces, \
         verbs: {ALL_VERBS}}}, {{resource: configmaps, verbs: {ALL_VERBS}}}]}}"
    );
    let script = format!(
        r#"let map = |namespace| #{{kind: "ConfigMap", metadata: #{{name: "part", namespace: namespace}}}};
        let space = |name| #{{kind: "Namespace", metadata: #{{name: name}}}};
        children([map.call("{foreign}"), map.call("$NS-new"), space.call("{foreign}"), space.call("$NS-new")]);"#
    );
    let owner = format!("namespaces/{}", project.namespace);
    project.chore("job", &yaml, &script).cli(&["run", "job", "--object", &owner]).exits(1).says("AlreadyExists");
    let part = |namespace: &str| kube.api("configmaps", namespace).get("part").is_some();
    assert_eq!([part(&foreign), part(&format!("{}-new", project.namespace))], [false, true]);
}

#[test]
fn an_object_that_takes_the_name_just_before_the_apply_is_not_adopted() {
    let Some(kube) = control_plane() else { return };
    let (home, proxy) = (Home::plain(kube), Proxy::start(kube));
    home.owner(json!({"a": "1"}));
    proxy.stall_at(|request| request.method == "PATCH" && request.path.ends_with("/secrets/a"));
    let daemon = home.project.through(&proxy.kube).serve(&[]);
    proxy.await_stall();
    let stranger = home.secrets.create(json!({"metadata": {"name": "a"}}));
    proxy.resume();
    daemon.await_run("job", |run| run["error"]["kind"] == "AlreadyExists");
    assert_eq!(home.secrets.get("a"), Some(stranger));
}

#[test]
fn a_wrong_child_is_refused_before_any_is_applied() {
    let Some(kube) = control_plane() else { return };
    let home = Home::plain(kube);
    home.owner(json!({}));
    for (child, words) in [
        (r#"#{kind: "Secret", metadata: #{name: "b", namespace: "default"}}"#, "garbage collector"),
        (r#"#{kind: "Namespace", metadata: #{name: "b"}}"#, "add its resource to `owns`"),
        (r#"#{kind: "Secret", metadata: #{name: "a"}}"#, "twice"),
        (
            r#"#{kind: "Secret", metadata: #{name: "b", ownerReferences: [#{uid: "x", controller: true}]}}"#,
            "another controller",
        ),
        (r#"#{kind: "Secret", metadata: 1}"#, "metadata.name"),
        (r#"#{kind: "Secret", metadata: #{name: "b", labels: "a=b"}}"#, "must be a map of strings"),
        (r#"#{kind: "Secret", metadata: #{name: "b"}, stringData: #{port: 1}}"#, "must be a map of strings"),
        ("()", "metadata.name"),
    ] {
        home.project.write(
            "scripts/job.rhai",
            &format!(r#"children([#{{kind: "Secret", metadata: #{{name: "a"}}}}, {child}])"#),
        );
        let record = home.reconcile();
        assert!(record["error"]["message"].as_str().unwrap().contains(words), "{record:#}");
    }
    assert!(home.secrets.list().is_empty());
}

#[test]
fn nothing_is_applied_or_pruned_for_an_owner_that_is_going_though_the_cache_does_not_know_yet() {
    let Some(kube) = control_plane() else { return };
    let gate = Gate::new();
    let home = Home::new(kube, "", &waiting_at(&gate), SECRETS);
    home.owner(json!({"old": "1"}));
    result(home.reconcile());
    home.maps
        .patch("owner", json!({"metadata": {"finalizers": ["example.com/hold"]}, "data": {"old": null, "new": "1"}}));
    let daemon = home.project.write("scripts/job.rhai", &(gate.wait() + SECRETS)).serve(&[]);
    gate.await_arrivals(1);
    home.maps.delete("owner");
    gate.open();
    daemon.await_run("job", |run| run["event"] == "modified");
    home.maps.patch("owner", json!({"metadata": {"finalizers": null}}));
    daemon.await_run("job", |run| run["event"] == "deleted");
    assert_eq!((home.secrets.names(), run_count(&daemon, "job", "failed")), (vec!["old".into()], 0));
}

#[test]
fn runs_for_one_owner_never_overlap_and_the_newest_state_wins() {
    let Some(kube) = control_plane() else { return };
    let gate = Gate::new();
    let script = format!("if event.type == \"child\" {{ {} }} {SECRETS} event.type", gate.wait());
    let home = Home::new(kube, "events: [added, modified]", &waiting_at(&gate), &script);
    home.owner(json!({"a": "1"}));
    let daemon = home.project.serve(&[]);
    await_results(&daemon, "job", &["added"]);
    home.secrets.delete("a");
    gate.await_arrivals(1);
    home.maps.patch("owner", json!({"data": {"a": "2"}}));
    home.maps.create(json!({"metadata": {"name": "later", "labels": {"app": "web"}}}));
    await_results(&daemon, "job", &["added", "added"]);
    assert_eq!(home.value("a"), Value::Null, "the owner's change waits for the child's run");
    gate.open();
    eventually_eq("the child", "Mg==", || home.value("a"));
}

#[test]
fn a_cache_that_lacks_the_last_runs_write_is_not_believed() {
    let Some(kube) = control_plane() else { return };
    let (home, proxy) = (Home::plain(kube), Proxy::start(kube));
    home.owner(json!({"a": "1"}));
    result(home.reconcile());
    // For a while, the cache then hears of no change and has no reason to doubt its watch.
    proxy.inject(Mishap::Hang, usize::MAX, |request| request.is_watch() && request.path.ends_with("/secrets"));
    let daemon = home.project.through(&proxy.kube).serve(&[]);
    daemon.await_run("job", |_| true);
    for (value, stored) in [("2", "Mg=="), ("1", "MQ==")] {
        home.maps.patch("owner", json!({"data": {"a": value}}));
        eventually_eq("the child", stored, || home.value("a"));
    }
}

#[test]
fn the_echoes_of_a_prune_do_not_get_it_around_the_limit_on_deletes() {
    let Some(kube) = control_plane() else { return };
    let home = Home::new(kube, "", &(granting(&["secrets"]) + "limits: {deletes: 3}"), SECRETS);
    let names = || (0..9).map(|n| format!("s{n}"));
    home.owner(names().map(|name| (name, "1")).collect());
    let daemon = home.project.serve(&[]);
    eventually_eq("the children", 9, || home.secrets.list().len());
    home.maps.patch("owner", json!({"data": null}));
    await_impaired(&daemon, "job", "stopped", "limits.deletes");
    home.maps.create(json!({"metadata": {"name": "later", "labels": {"app": "web"}}}));
    daemon.await_run("job", |run| run["object"]["name"] == "later");
    assert_eq!(home.secrets.list().len(), 6);
}

#[test]
fn a_field_that_the_script_drops_goes_and_anothers_goes_only_under_exact() {
    let Some(kube) = control_plane() else { return };
    let script = |options: &str| {
        format!(
            r#"children([#{{kind: "Secret", metadata: #{{name: "a"}}, stringData: event.object.data}}], #{{{options}}})"#
        )
    };
    let home = Home::new(kube, "", &granting(&["secrets"]), &script(""));
    let keys = || Vec::from_iter(home.secrets.get("a").unwrap()["data"].as_object().unwrap().keys().cloned());
    home.owner(json!({"kept": "1", "dropped": "1"}));
    result(home.reconcile());
    home.secrets.patch("a", json!({"stringData": {"added": "1"}}));
    home.maps.patch("owner", json!({"data": {"dropped": null}}));
    result(home.reconcile());
    assert_eq!(keys(), ["added", "kept"]);
    home.project.write("scripts/job.rhai", &script(r#"exact: ["data"]"#));
    result(home.reconcile());
    assert_eq!(keys(), ["kept"]);
    let again = home.reconcile();
    assert_eq!((&again["changes"], &again["unchangedWrites"]), (&json!([]), &Value::Null));
}

#[test]
fn a_child_that_has_lost_its_label_is_still_repaired_also_after_downtime_and_with_no_added_event() {
    let Some(kube) = control_plane() else { return };
    let home = Home::new(kube, "events: [modified]", &granting(&["secrets"]), SECRETS);
    home.owner(json!({"a": "1"}));
    result(home.reconcile());
    home.secrets.patch("a", json!({"metadata": {"labels": null}, "stringData": {"v": "2"}}));
    let _daemon = home.project.serve(&[]);
    eventually_eq("the child", "MQ==", || home.value("a"));
    assert_eq!(home.secrets.get("a").unwrap()["metadata"]["labels"]["kubechore.dev/child-of"], "job");
}

#[test]
fn no_child_is_pruned_for_a_version_of_its_owner_that_is_outdated() {
    let Some(kube) = control_plane() else { return };
    let gate = Gate::new();
    let home = Home::new(kube, "", &waiting_at(&gate), SECRETS);
    home.owner(json!({"a": "1"}));
    result(home.reconcile());
    let child = home.secrets.get("a");
    home.maps.patch("owner", json!({"data": null}));
    let daemon = home.project.write("scripts/job.rhai", &(gate.wait() + SECRETS)).serve(&[]);
    gate.await_arrivals(1);
    home.maps.patch("owner", json!({"data": {"a": "1"}}));
    gate.open();
    daemon.await_run("job", |run| run["event"] == "modified");
    assert_eq!(home.secrets.get("a"), child);
}
