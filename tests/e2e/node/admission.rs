//! Reviews through the Service, while Pods come and go.

use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::json;

use super::Installation;
use crate::support::eventually;

#[test]
fn when_helm_returns_every_admission_chore_is_in_force_though_a_former_pod_holds_the_lease() {
    let Some(mut site) = Installation::new() else { return };
    let _former = site.node.hold_lease(&site.project.namespace);
    site.deploy(json!({"replicas": 1, "chores": {"first": site.policy("a"), "broken": {"source": "let = ;"}}}));
    site.assert_denies("a");
    site.deploy(json!({"chores": {"second": site.policy("b")}}));
    site.assert_denies("b");
}

#[test]
fn no_review_fails_in_a_rolling_restart_and_a_killed_leader_is_replaced() {
    let Some(mut site) = Installation::new() else { return };
    site.deploy(json!({}));
    site.leader();
    site.deploy(json!({"chores": {"policy": site.policy("a")}}));
    site.assert_denies("a");

    let (before, is_over) = (site.pods(), AtomicBool::new(false));
    let answers = std::thread::scope(|scope| {
        let review_all_the_while = || {
            let mut answers = Vec::new();
            while !is_over.load(Ordering::Relaxed) && answers.len() < 100_000 {
                answers.push(site.try_out("a"));
            }
            answers
        };
        let clients = [(); 2].map(|()| scope.spawn(review_all_the_while));
        site.kubectl(&["rollout", "restart", "deployment/kubechore"]);
        site.kubectl(&["rollout", "status", "deployment/kubechore", "--timeout=4m"]);
        eventually("the old Pods to go", || {
            site.pods().iter().all(|pod| before.iter().all(|old| old["metadata"]["uid"] != pod["metadata"]["uid"]))
        });
        is_over.store(true, Ordering::Relaxed);
        clients.map(|client| client.join().unwrap()).concat()
    });
    assert!(answers.len() > 100);
    assert_eq!(Vec::from_iter(answers.iter().filter(|answer| !answer.ends_with("denied the request: no a"))), [""; 0]);

    let leader = site.leader();
    site.node.kill(&leader);
    site.kubectl(&["delete", "pod", "--force", leader["metadata"]["name"].as_str().unwrap()]);
    let renewed = || {
        site.node
            .api("leases.coordination.k8s.io", &site.project.namespace)
            .get("gardener-extensions-heartbeat")
            .unwrap()["spec"]["renewTime"]
            .take()
    };
    let last = renewed();
    eventually("the heartbeat to go on", || renewed() != last);
    assert_ne!(site.leader()["metadata"]["name"], leader["metadata"]["name"]);
    site.assert_denies("a");
}
