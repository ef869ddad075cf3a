//! What the API server is told to send, and when.

use std::fs;

use serde_json::json;

use super::rig::{Answer, NO_BAD, Rig};
use crate::support::{Api, Daemon, Response, eventually, eventually_eq, free_port};

const MAPS: &str = "validate: configmaps, timeout: 30s";

#[test]
fn a_trigger_is_registered_as_narrowly_as_it_is_written() {
    let Some(rig) = Rig::new() else { return };
    let trigger = "name: size, validate: deployments.v1.apps/scale, operations: [UPDATE], failurePolicy: Ignore, \
        timeout: 7s, objectSelector: 'tier=web,!canary'";
    rig.hook("narrow", trigger, "", "").hook("plain", "mutate: configmaps", "", "");
    let daemon = rig.project.serve(&["--webhook-service", "hooks:8443", "--webhook-listen", "127.0.0.1:0"]);
    eventually_eq("the state", "active", || daemon.chore("narrow")["state"].clone());

    let webhook = &rig.webhooks("validating")[0];
    let rule = json!({"apiGroups": ["apps"], "apiVersions": ["v1"], "resources": ["deployments/scale"],
        "operations": ["UPDATE"], "scope": "*"});
    assert_eq!(webhook["rules"], json!([rule]));
    assert_eq!((&webhook["failurePolicy"], &webhook["timeoutSeconds"]), (&json!("Ignore"), &json!(7)));
    let absent = json!([{"key": "canary", "operator": "DoesNotExist"}]);
    assert_eq!(webhook["objectSelector"], json!({"matchLabels": {"tier": "web"}, "matchExpressions": absent}));
    let service =
        json!({"namespace": rig.project.namespace, "name": "hooks", "port": 8443, "path": "/admit/narrow/size"});
    assert_eq!(webhook["clientConfig"]["service"], service);

    let webhook = &rig.webhooks("mutating")[0];
    assert_eq!(webhook["rules"][0]["operations"], json!(["CREATE", "UPDATE"]));
    assert_eq!((&webhook["failurePolicy"], &webhook["timeoutSeconds"]), (&json!("Fail"), &json!(5)));
}

#[test]
fn the_registration_follows_the_chores_and_is_repaired() {
    let Some(rig) = Rig::new() else { return };
    let daemon = rig.serve(&[]);
    let bad_data_passes = || eventually("bad data to pass", || rig.try_out(json!({"bad": "1"})).status == 201);
    let configuration = || rig.configurations("validating").get(&rig.configuration_name());
    assert_eq!(configuration(), None);

    rig.hook("policy", MAPS, "", NO_BAD).await_denial();
    rig.hook("policy", MAPS, "suspend: true", NO_BAD);
    eventually_eq("the configuration", None, configuration);
    bad_data_passes();

    rig.hook("policy", MAPS, "", NO_BAD).await_denial();
    rig.configurations("validating").delete(&rig.configuration_name());
    eventually("the repair", configuration);

    rig.hook("other", "validate: secrets", "", "");
    fs::remove_file(rig.project.path("schedules/policy.yaml")).unwrap();
    eventually_eq("the webhooks", ["validate.other.kubechore.dev"], || rig.webhook_names("validating"));
    bad_data_passes();
    assert!(!daemon.logs().contains("can't register"), "{}", daemon.logs());
}

#[test]
fn a_chore_that_fails_to_load_at_start_up_stays_registered_and_follows_its_failure_policy() {
    let Some(mut rig) = Rig::new() else { return };
    rig.hook("strict", &format!("{MAPS}, objectSelector: strict"), "", "");
    rig.hook("lax", &format!("{MAPS}, failurePolicy: Ignore"), "", NO_BAD);
    let daemon = rig.serve(&[]);
    rig.await_denial();
    daemon.kill();

    rig.project.write("scripts/strict.rhai", "let = ;").write("schedules/lax.yaml", "triggers: [");
    rig.port = free_port();
    let daemon = rig.serve(&[]);
    assert_eq!(daemon.chore("strict")["state"], "invalid");
    let strict = || rig.maps.try_create(json!({"metadata": {"generateName": "a-", "labels": {"strict": "1"}}}));
    eventually("the new daemon's answer", || strict().body.contains("the chore strict failed to load"));
    assert_eq!(rig.webhook_names("validating"), ["validate.lax.kubechore.dev", "validate.strict.kubechore.dev"]);
    rig.create("a", json!({"bad": "1"})).ok();

    rig.project.write("scripts/strict.rhai", "");
    eventually("the mended chore to allow", || strict().status == 201);
}

#[test]
fn a_chore_that_cannot_be_served_waits_and_says_why() {
    let Some(rig) = Rig::new() else { return };
    rig.hook("policy", MAPS, "", NO_BAD).hook("early", "validate: widgets.absent.example.com", "", "");
    let waits_for = |daemon: &Daemon, chore: &str, text: &str| {
        eventually(&format!("{chore} to wait for {text}"), || {
            let status = daemon.chore(chore);
            status["state"] == "waiting" && status["reason"].as_str().unwrap().contains(text)
        });
    };
    waits_for(&rig.project.serve(&[]), "policy", "--webhook-url");
    assert!(rig.webhooks("validating").is_empty());

    let powerless = rig.project.through(&rig.kube.service_account(&rig.project.namespace, "powerless"));
    let daemon = Daemon::spawn(&mut powerless.serve_command(&["--webhook-url", &rig.url()]));
    waits_for(&daemon, "policy", "forbidden");
    drop(daemon);

    waits_for(&rig.serve(&[]), "early", "install its CRD");
    assert_eq!(rig.webhooks("validating").len(), 2);
}

#[test]
fn unregister_ends_the_outage_that_a_dead_daemon_leaves() {
    let Some(rig) = Rig::new() else { return };
    rig.hook("policy", MAPS, "", NO_BAD).hook("stamp", "mutate: configmaps", "", "");
    let daemon = rig.serve(&[]);
    rig.await_denial();
    daemon.signal("TERM");
    assert!(daemon.wait().success());
    rig.create("a", json!({})).is_refused_with("failed calling webhook");

    rig.project.cli(&["unregister"]).success().says("validate.policy.kubechore.dev").says("mutate.stamp.kubechore.dev");
    eventually("writes to pass", || rig.create("a", json!({})).status == 201);
    assert_eq!(rig.configurations("mutating").get(&rig.configuration_name()), None);
    rig.project.cli(&["unregister"]).success().says("No webhooks are registered");
}

#[test]
fn with_its_objects_made_for_it_the_daemon_needs_only_to_get_and_update_them() {
    let Some(mut rig) = Rig::new() else { return };
    let (name, namespace) = (rig.configuration_name(), rig.project.namespace.clone());
    let manifests = format!(
        "{{apiVersion: v1, kind: Secret, metadata: {{name: kubechore-webhook-tls}}}}\n---\n\
         {{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {{name: {name}}}}}\n---\n\
         {{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {{name: {name}}}, rules: [\
           {{apiGroups: ['', admissionregistration.k8s.io], verbs: [get, update], resourceNames: [kubechore-webhook-tls, {name}], \
            resources: [secrets, validatingwebhookconfigurations, mutatingwebhookconfigurations]}}]}}\n---\n\
         {{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {{name: {name}}}, \
           roleRef: {{apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {name}}}, \
           subjects: [{{kind: ServiceAccount, name: daemon, namespace: {namespace}}}]}}"
    );
    rig.kube.apply_yaml(&namespace, &manifests);
    rig.project = rig.project.through(&rig.kube.service_account(&namespace, "daemon"));
    rig.hook("policy", MAPS, "", NO_BAD);
    let _daemon = rig.serve(&[]);
    rig.await_denial();

    fs::remove_file(rig.project.path("schedules/policy.yaml")).unwrap();
    eventually("the webhook to go", || rig.webhooks("validating").is_empty());
    assert!(rig.configurations("validating").get(&name).is_some());
}

#[test]
fn an_outage_blocks_neither_the_daemon_nor_the_control_plane_but_still_blocks_workloads() {
    let Some(rig) = Rig::new() else { return };
    let (own, target) = (rig.project.namespace.as_str(), rig.target.as_str());
    // These webhooks span all namespaces, so a label keeps other tests' objects away from them.
    let yaml = "triggers:\n- {name: maps, validate: configmaps, objectSelector: test=$NS}\n\
        - {name: pods, validate: pods, objectSelector: test=$NS}\n\
        - {name: all, validate: secrets, objectSelector: test=$NS, includeSystem: true}";
    rig.project.chore("policy", yaml, r#"deny("reviewed")"#);
    let daemon = rig.serve(&["--protect-secret", "credentials"]);
    let send = |method: &str, api: &Api, name: &str, user: &str, group: &str| -> Response {
        let mut object = json!({"metadata": {"name": name, "labels": {"test": own}}});
        if api.path.ends_with("pods") {
            object["spec"] = json!({"containers": [{"name": "a", "image": "a"}]});
        }
        let path = if method == "PUT" { format!("{}/{name}", api.path) } else { api.path.clone() };
        let headers = [
            ("content-type", "application/json"),
            ("impersonate-user", user),
            ("impersonate-group", group),
            ("impersonate-group", "system:masters"),
        ];
        rig.kube.client.send(method, &format!("{path}?dryRun=All"), &headers, object)
    };
    let create = |resource: &str, namespace: &str, user: &str, group: &str| {
        send("POST", &rig.kube.api(resource, namespace), "a", user, group)
    };
    eventually("the review", || create("configmaps", target, "jo", "devs").body.contains("reviewed"));
    create("secrets", own, "jo", "devs").is_refused_with("reviewed");
    send("POST", &rig.kube.api("secrets", own), "credentials", "jo", "devs").ok();
    daemon.kill();

    let manager = "system:kube-controller-manager";
    for (resource, namespace, user, group, is_exempt) in [
        ("configmaps", target, "jo", "devs", false),
        ("configmaps", own, "jo", "devs", true),
        ("pods", own, "system:serviceaccount:kube-system:replicaset-controller", "none", true),
        ("pods", "kube-system", "jo", "devs", true),
        ("pods", target, "system:node:a", "system:nodes", true),
        ("configmaps", target, "system:kube-scheduler", "none", true),
        ("configmaps", target, "system:apiserver", "none", true),
        ("configmaps", target, manager, "none", true),
        ("pods", target, manager, "none", false),
        ("pods", target, "system:serviceaccount:kube-system:replicaset-controller", "none", false),
        ("pods", target, "system:serviceaccount:kube-system:statefulset-controller", "none", false),
        ("secrets", own, "jo", "devs", false),
        ("secrets", "kube-system", "system:node:a", "system:nodes", false),
    ] {
        let response = create(resource, namespace, user, group);
        let outcome = (response.status == 201, response.body.contains("failed calling webhook"));
        assert_eq!(outcome, (is_exempt, !is_exempt), "{resource} in {namespace} by {user}: {}", response.body);
    }
    let own_secret = send("PUT", &rig.kube.api("secrets", own), "kubechore-webhook-tls", "jo", "devs").ok();
    assert_eq!(own_secret["metadata"]["labels"]["test"], own);
}

#[test]
fn neither_a_missing_folder_nor_a_dry_run_elsewhere_switches_a_policy_off_but_suspend_does() {
    let Some(mut rig) = Rig::new() else { return };
    rig.hook("policy", MAPS, "", NO_BAD);
    let daemon = rig.serve(&[]);
    rig.await_denial();
    daemon.kill();
    let policies = |rig: &Rig| {
        rig.webhooks("validating").iter().map(|webhook| webhook["failurePolicy"].clone()).collect::<Vec<_>>()
    };

    rig.port = free_port();
    rig.serve(&["--dry-run"]).await_log("a dry run must not replace them");
    assert_eq!(policies(&rig), ["Fail"]);
    rig.serve(&["--schedules", "mistyped"]).await_log("registered webhooks");
    assert_eq!(policies(&rig), ["Fail"]);
    rig.hook("policy", MAPS, "suspend: true", "let = ;");
    let _daemon = rig.serve(&[]);
    eventually("the webhook to go", || policies(&rig).is_empty());
}

#[test]
fn a_replica_with_no_certificate_is_not_ready() {
    let Some(rig) = Rig::new() else { return };
    let powerless = rig
        .project
        .through(&crate::support::control_plane().unwrap().service_account(&rig.project.namespace, "nobody"));
    let url = format!("https://127.0.0.1:{}", free_port());
    let answer = Daemon::spawn(&mut powerless.serve_command(&["--webhook-url", &url])).api.get("/readyz");
    assert_eq!(answer.status, 503);
    assert!(answer.body.contains("certificate"), "{}", answer.body);
}

#[test]
fn reviews_of_tokens_cannot_be_intercepted() {
    let project = crate::support::Project::offline();
    project.chore("spy", "triggers: [{validate: tokenreviews.authentication.k8s.io}]", "1");
    project.cli(&["check"]).exits(1).says("can't be intercepted");
}
