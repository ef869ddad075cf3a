//! Ready means enforcing, and a platform may amend what is registered.

use serde_json::{Value, json};

use super::rig::{Answer, NO_BAD, Rig};
use crate::support::{Daemon, Mishap, Proxy, eventually, eventually_eq};

const MAPS: &str = "validate: configmaps, timeout: 30s";

#[test]
fn a_replica_enforces_once_it_is_ready_though_a_former_pod_holds_the_lease_and_a_chore_is_broken() {
    let Some(rig) = Rig::new() else { return };
    let _former = rig.kube.hold_lease(&rig.project.namespace);
    rig.hook("policy", MAPS, "", NO_BAD).hook("broken", MAPS, "", "let = ;");
    rig.project.chore(
        "unsynced",
        "triggers: [{watch: widgets.absent.example.com}, {convert: widgets.absent.example.com}]",
        "1",
    );
    let daemon = rig.serve(&["--leader-elect"]);
    rig.create("a", json!({"bad": "1"})).is_refused_with("no bad data");
    assert!(daemon.api.get("/metrics").body.contains("kubechore_leader 0"));
}

#[test]
fn a_replica_that_cannot_register_is_not_ready_and_takes_no_webhook_from_the_leader() {
    let Some(rig) = Rig::new() else { return };
    rig.hook("first", MAPS, "", NO_BAD).serve(&[]).kill();
    std::fs::remove_file(rig.project.path("schedules/first.yaml")).unwrap();
    let _former = rig.hook("second", MAPS, "", "").kube.hold_lease(&rig.project.namespace);

    let proxy = Proxy::start(rig.kube);
    proxy.decide(|request| {
        (request.method == "PUT" && request.path.contains("webhookconfigurations")).then_some(Mishap::Status(403))
    });
    let daemon = Daemon::spawn(&mut rig.project.through(&proxy.kube).serve_command(&[
        "--leader-elect",
        "--webhook-url",
        &rig.url(),
    ]));
    eventually("the reason", || daemon.api.get("/readyz").body.contains("can't be registered"));
    proxy.heal();
    daemon.await_ready();
    assert_eq!(rig.webhook_names("validating"), ["validate.first.kubechore.dev", "validate.second.kubechore.dev"]);
}

/// Changes the first webhook as a platform's controller would.
fn amend(rig: &Rig, change: impl Fn(&mut Value)) -> Value {
    let mut webhooks = rig.webhooks("validating");
    change(&mut webhooks[0]);
    rig.configurations("validating").patch(&rig.configuration_name(), json!({"webhooks": webhooks}))
}

#[test]
fn terms_that_a_platform_adds_are_left_and_those_that_a_chore_drops_go() {
    let Some(rig) = Rig::new() else { return };
    rig.hook("policy", &format!("{MAPS}, objectSelector: 'a,b'"), "", NO_BAD);
    let proxy = Proxy::start(rig.kube);
    let serve = || rig.project.through(&proxy.kube).serve(&["--webhook-url", &rig.url()]);
    let daemon = serve();
    let aks = json!({"key": "kubernetes.azure.com/managedby", "operator": "NotIn", "values": ["aks"]});
    let amended = amend(&rig, |webhook| {
        webhook["namespaceSelector"]["matchExpressions"].as_array_mut().unwrap().insert(0, aks.clone())
    });

    let reads = || proxy.count(|request| request.path.contains("validatingwebhookconfigurations"));
    let before = reads();
    eventually("two more passes", || reads() >= before + 2);
    assert_eq!(daemon.chore("policy")["state"], "active");
    assert_eq!(daemon.logs().matches("has added terms to the webhook validate.policy").count(), 1);
    drop(daemon);
    let _daemon = serve();
    assert_eq!(rig.configurations("validating").get(&rig.configuration_name()).unwrap(), amended);

    rig.hook("policy", "validate: configmaps, timeout: 9s, objectSelector: 'a,b'", "", NO_BAD);
    eventually_eq("the timeout", 9, || rig.webhooks("validating")[0]["timeoutSeconds"].take());
    assert_eq!(rig.webhooks("validating")[0]["namespaceSelector"]["matchExpressions"][0], aks);
    rig.hook("policy", &format!("{MAPS}, objectSelector: a"), "", NO_BAD);
    let one_term = json!({"matchExpressions": [{"key": "a", "operator": "Exists"}]});
    eventually_eq("the selector", one_term, || rig.webhooks("validating")[0]["objectSelector"].take());
}

#[test]
fn a_setting_that_keeps_being_changed_is_repaired_a_few_times_and_then_reported() {
    let Some(rig) = Rig::new() else { return };
    let daemon = rig.hook("policy", MAPS, "", NO_BAD).serve(&[]);
    let lower_the_timeout = || amend(&rig, |webhook| webhook["timeoutSeconds"] = 15.into());
    for _ in 0..3 {
        lower_the_timeout();
        eventually_eq("the repair", 30, || rig.webhooks("validating")[0]["timeoutSeconds"].take());
    }
    lower_the_timeout();
    eventually("the report", || daemon.chore("policy")["reason"].to_string().contains("keeps changing"));
    assert_eq!(rig.webhooks("validating")[0]["timeoutSeconds"], 15);
    assert_eq!(daemon.api.get("/readyz").status, 200);

    let address = rig.webhooks("validating")[0]["clientConfig"].take();
    amend(&rig, |webhook| webhook["clientConfig"]["url"] = "https://127.0.0.1:1/gone".into());
    eventually_eq("the address", address, || rig.webhooks("validating")[0]["clientConfig"].take());
}
