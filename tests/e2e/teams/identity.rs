//! `serviceAccount`.

use serde_json::json;

use super::{CONFIG, Platform};
use crate::support::{Proxy, eventually, eventually_eq, yaml_documents};

fn reader() -> serde_json::Value {
    json!({"apiGroups": [""], "resources": ["secrets"], "verbs": ["get", "list", "watch", "patch"]})
}

#[test]
fn every_call_and_watch_of_a_chore_names_its_account_and_the_daemons_own_writes_do_not() {
    let Some(platform) = Platform::new("") else { return };
    let (project, work) = (&platform.project, platform.kube.namespace());
    platform.grant(&work, "one", reader());
    let yaml = format!(
        "{{serviceAccount: {work}/one, triggers: [{{watch: secrets, namespace: {work}, finalizer: true}}], \
         permissions: [{{resource: secrets, verbs: [patch]}}]}}"
    );
    let script =
        r#"state::set("seen", 1); kube("secrets", event.namespace).patch(event.name, #{ stringData: #{ a: "b" } }); 1"#;
    project.chore("acting", &yaml, script);
    let proxy = Proxy::start(platform.kube);
    let daemon = project.through(&proxy.kube).serve(&[]);
    platform.kube.api("secrets", &work).create(json!({"metadata": {"name": "a"}}));
    daemon.await_run("acting", |run| run["status"] == "succeeded");
    project.through(&proxy.kube).cli(&["run", "acting", "--object", &format!("secrets/{work}/a")]).success();

    let user = format!("system:serviceaccount:{work}:one");
    let of_chore = Vec::from_iter(
        proxy.requests().into_iter().filter(|request| request.path.contains(&format!("{work}/secrets"))),
    );
    assert!(
        of_chore.iter().any(|request| request.is_watch()) && of_chore.iter().any(|request| request.method == "PATCH")
    );
    assert!(of_chore.iter().all(|request| request.header("impersonate-user") == Some(&user)));
    assert_eq!(
        proxy.count(|request| request.path.contains("/configmaps") && request.header("impersonate-user").is_some()),
        0
    );
}

#[test]
fn a_cache_serves_only_its_own_account_and_a_revoked_right_ends_its_watch() {
    let Some(platform) = Platform::new("") else { return };
    let (project, work) = (&platform.project, platform.kube.namespace());
    let secrets = platform.kube.api("secrets", &work);
    secrets.create(json!({"metadata": {"name": "early"}}));
    platform.grant(&work, "one", reader());
    let yaml = |account: &str| {
        format!("{{serviceAccount: {work}/{account}, triggers: [{{watch: secrets, namespace: {work}}}]}}")
    };
    let script = format!(r#"kube("secrets", "{work}").cached().list().len()"#);
    project.chore("allowed", &yaml("one"), &script).chore("refused", &yaml("two"), &script);
    let daemon = platform.serve(&[]);
    daemon.await_run("allowed", |run| run["result"] == 1);
    assert_eq!(daemon.run("refused", "").json()["error"]["kind"], "Forbidden");
    let lack = format!("the ServiceAccount {work}/two lacks the right to get, list, watch secrets");
    eventually("the warning", || daemon.chore("refused")["problems"].to_string().contains(&lack));

    platform.kube.api("roles.rbac.authorization.k8s.io", &work).delete("one");
    eventually("the watch to end", || daemon.chore("allowed")["reason"].to_string().contains("forbidden to watch"));
    secrets.create(json!({"metadata": {"name": "late"}}));
    assert_eq!(daemon.run("allowed", "").json()["error"]["kind"], "Forbidden");
    assert!(daemon.runs("allowed").iter().all(|run| run["object"]["name"] != "late"));

    platform.grant(&work, "two", reader());
    project.write("schedules/allowed.yaml", &yaml("two"));
    daemon.await_run("allowed", |run| run["object"]["name"] == "late");
    eventually_eq("the state", "active", || daemon.chore("allowed")["state"].take());
}

#[test]
fn the_config_limits_the_accounts_and_the_daemon_may_impersonate_just_those() {
    let Some(platform) = Platform::new("serviceAccounts: [a/one, b/two]") else { return };
    let project = &platform.project;
    project.chore("acting", "{serviceAccount: a/one, permissions: [{resource: pods, verbs: [delete]}]}", "1");
    let roles = yaml_documents(&project.cli(&["rbac", CONFIG]).success().stdout);
    let elsewhere =
        roles.iter().filter(|it| it["rules"].is_array() && it["metadata"]["namespace"] != project.namespace);
    let rule = |name| json!([{"apiGroups": [""], "resources": ["serviceaccounts"], "resourceNames": [name], "verbs": ["impersonate"]}]);
    assert_eq!(
        Vec::from_iter(elsewhere.map(|role| (role["metadata"]["namespace"].clone(), role["rules"].clone()))),
        [(json!("a"), rule("one")), (json!("b"), rule("two"))]
    );
    project.write("schedules/acting.yaml", "serviceAccount: kube-system/default");
    project.cli(&["check", CONFIG]).exits(1).says("doesn't let a chore act as kube-system/default");
    project.write("schedules/acting.yaml", "serviceAccount: default");
    project.cli(&["check"]).exits(1).says("write NAMESPACE/NAME");
}

#[test]
fn a_kubeconfig_that_acts_as_someone_never_lends_that_user_to_a_chore() {
    let Some(platform) = Platform::new("") else { return };
    let project = &platform.project;
    let mut config: serde_json::Value =
        serde_json::from_slice(&std::fs::read(&platform.kube.kubeconfig).unwrap()).unwrap();
    json_patch::merge(&mut config["users"][0]["user"], &json!({"as": "root", "as-groups": ["system:masters"]}));
    project.write("as-root", &config.to_string());
    project.chore(
        "acting",
        "{serviceAccount: a/one, permissions: [{resource: pods, verbs: [list]}]}",
        r#"kube("pods").list()"#,
    );
    project.cli(&["run", "acting", "--kubeconfig", "as-root"]).exits(1).says("already acts as `root`");
}
