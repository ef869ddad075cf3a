//! `owns`, `children`, `exact` and `enqueue`. Each owner is a ConfigMap, whose `data` names its Secrets.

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
fn an_exact_apply_removes_what_others_added_and_leaves_the_defaults() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let services = kube.api("services", &project.namespace);
    let script = r#"kube("services").apply(#{metadata: #{name: "a", namespace: "$NS"}, spec: #{ports: [#{name: "a", port: 80}]}}, #{exact: ["spec"]}).spec"#;
    let first = result(run(&project, &granting(&["services"]), script, &[]));
    let ports = json!([first["ports"][0], {"name": "b", "port": 81}]);
    services.patch("a", json!({"metadata": {"labels": {"a": "b"}}, "spec": {"ports": ports, "selector": {"a": "b"}}}));
    run(&project, &granting(&["services"]), script, &["--dry-run"]);
    assert_eq!(services.get("a").unwrap()["spec"]["selector"]["a"], "b");
    assert_eq!(result(run(&project, &granting(&["services"]), script, &[])), first);
    assert_eq!(services.get("a").unwrap()["metadata"]["labels"]["a"], "b");
}

#[test]
fn enqueue_gives_another_object_a_run_but_a_requested_plan_only_lists_it() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    fill(&kube.api("configmaps", &project.namespace), 2);
    let script = format!(
        r#"if event.type == "http" {{ enqueue("maps", "$NS", event.body); enqueue("maps", "$NS", "absent"); event.caller }} else {{ {DESCRIBE} }}"#
    );
    let daemon = project.chore("job", &watching("name: maps, events: []"), &script).serve(&[]);
    await_active(&daemon, "job");
    let plan = daemon.api.post("/v1/chores/job/run?dryRun=true", json!("item-0")).ok();
    assert_eq!(plan["enqueued"][1], json!({"trigger": "maps", "namespace": project.namespace, "name": "item-0"}));
    daemon.run("job", json!("item-1")).ok();
    await_results(&daemon, "job", &["static-token", "static-token", "resync item-1 0"]);
    project.write("scripts/job.rhai", r#"enqueue("map", "$NS", "a")"#);
    project.cli(&["check"]).exits(1).says("did you mean `maps`?");
    project.cli(&["run", "job"]).exits(1).says("no watch trigger `map`");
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

#[test]
fn exact_never_reaches_beyond_its_path_and_a_right_child_gets_no_write_after_a_repair() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    kube.api("configmaps", &project.namespace).create(named("owner"));
    let deployments = kube.api("deployments.apps", &project.namespace);
    let reconcile = |exact: &str| {
        let script = format!(
            r#"let labels = #{{a: "b"}};
            let template = #{{metadata: #{{labels: labels}}, spec: #{{containers: [#{{name: "a", image: "a", args: ()}}]}}}};
            children([#{{kind: "Deployment", metadata: #{{name: "a"}}, spec: #{{selector: #{{matchLabels: labels}}, template: template}}}}], #{{exact: ["{exact}"]}})"#
        );
        let yaml = watching("owns: deployments.apps") + granting(&["deployments.apps"]).as_str();
        run(&project, &yaml, &script, &["--object", "configmaps/owner"])
    };
    assert!(
        reconcile("spec.template.spec.containers.env")["error"]["message"].as_str().unwrap().contains("within a list")
    );
    assert!(deployments.list().is_empty());
    result(reconcile("spec"));
    deployments.patch("a", json!({"spec": {"replicas": 3}}));
    assert_eq!(result(reconcile("spec"))[0]["spec"]["replicas"], 1);
    let again = reconcile("spec");
    assert_eq!((&again["changes"], &again["unchangedWrites"]), (&json!([]), &Value::Null));
}

#[test]
fn what_a_run_enqueues_waits_for_its_approval() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    fill(&kube.api("configmaps", &project.namespace), 1);
    let script = r#"if event.type == "http" { enqueue("watch", "$NS", "item-0"); } event.type"#;
    let daemon = project.chore("job", &(watching("events: []") + "approval: {over: {deletes: 5}}"), script).serve(&[]);
    await_active(&daemon, "job");
    let plan = daemon.run("job", "").json();
    assert_eq!(plan["status"], "pending");
    daemon.api.post(&format!("/v1/runs/{}/approve", id(&plan)), "").ok();
    await_results(&daemon, "job", &["http", "resync"]);
}

#[test]
fn runs_that_keep_queuing_each_other_are_slowed_and_reported() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    fill(&kube.api("configmaps", &project.namespace), 1);
    let daemon = project.chore("job", &watching(""), r#"enqueue("watch", event.namespace, event.name)"#).serve(&[]);
    await_impaired(&daemon, "job", "slowed", "keep queuing each other");
}

#[test]
fn a_status_that_the_schema_drops_is_an_error() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let group = format!("{}.example.com", project.namespace);
    let version = "{name: v1, served: true, storage: true, subresources: {status: {}}, schema: {openAPIV3Schema: {type: object}}}";
    let spec =
        format!("{{group: {group}, scope: Cluster, names: {{plural: sites, kind: Site}}, versions: [{version}]}}");
    kube.apply_yaml("", &format!("{{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {{name: sites.{group}}}, spec: {spec}}}"));
    kube.api(&format!("sites.{group}"), "").create(json!({"metadata": {"name": "a"}}));
    let yaml = format!("triggers: [{{watch: sites.{group}, owns: secrets}}]\n")
        + granting(&[&format!("sites.{group}/status"), "secrets"]).as_str();
    let script = r#"children([#{kind: "Secret", metadata: #{name: "a", namespace: "$NS"}}]); report_condition("Ready", true, "Made")"#;
    let record = run(&project, &yaml, script, &["--object", &format!("sites.{group}/a")]);
    assert!(record["error"]["message"].as_str().unwrap().contains("dropped `status.conditions`"), "{record:#}");
    assert_eq!(
        kube.api("secrets", &project.namespace).get("a").unwrap()["metadata"]["ownerReferences"][0]["kind"],
        "Site"
    );
}

#[test]
fn an_edit_that_an_apply_cannot_merge_with_is_repaired_and_a_field_can_still_be_dropped() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    kube.api("configmaps", &project.namespace).create(named("owner"));
    let services = kube.api("services", &project.namespace);
    let reconcile = |ports: &str| {
        let script = format!(
            r#"children([#{{kind: "Service", metadata: #{{name: "a"}}, spec: #{{ports: [{ports}]}}}}])[0].spec.ports.map(|it| it.port)"#
        );
        run(
            &project,
            &(watching("owns: services") + granting(&["services"]).as_str()),
            &script,
            &["--object", "configmaps/owner"],
        )
    };
    let both = r#"#{name: "a", port: 80}, #{name: "b", port: 90}"#;
    result(reconcile(both));
    services.patch("a", json!({"spec": {"ports": [{"name": "a", "port": 81}, {"name": "b", "port": 90}]}}));
    assert_eq!(reconcile(r#"#{name: "a", port: 0}"#)["error"]["kind"], "Invalid");
    assert_eq!(result(reconcile(both)), json!([80, 90]));
    assert_eq!(result(reconcile(r#"#{name: "b", port: 90}"#)), json!([90]));
}

#[test]
fn exact_leaves_what_the_server_has_generated() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let script = r#"let template = #{spec: #{restartPolicy: "Never", containers: [#{name: "a", image: "a"}]}};
        kube("jobs.batch", "$NS").apply(#{metadata: #{name: "a"}, spec: #{template: template}}, #{exact: ["spec"]}).spec"#;
    let first = result(run(&project, &granting(&["jobs.batch"]), script, &[]));
    kube.api("jobs.batch", &project.namespace)
        .patch("a", json!({"spec": {"backoffLimit": 1, "activeDeadlineSeconds": 5}}));
    assert_eq!(result(run(&project, &granting(&["jobs.batch"]), script, &[])), first);
}
