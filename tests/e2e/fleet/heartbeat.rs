use jiff::Timestamp;
use serde_json::json;

use super::{install_chore, instant, succeeds};
use crate::support::{Project, control_plane, eventually};

const LEASES: &str = "leases.coordination.k8s.io";
const NAME: &str = "gardener-extensions-heartbeat";

#[test]
fn the_lease_is_created_with_the_holder_the_interval_and_the_time_alone() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    install_chore(&project, "heartbeat", json!({"namespace": "$NS", "holder": "provider-aws"}));
    let before = Timestamp::now();

    succeeds(&project, &["heartbeat"]);

    let spec = kube.api(LEASES, &project.namespace).get(NAME).unwrap()["spec"].take();
    let renewed = &spec["renewTime"];
    assert_eq!(spec, json!({"holderIdentity": "provider-aws", "leaseDurationSeconds": 30, "renewTime": renewed}));
    assert!((before..Timestamp::now()).contains(&instant(renewed)));
}

#[test]
fn the_interval_sets_the_schedule_and_a_lease_is_taken_over_and_brought_back() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let leases = kube.api(LEASES, &project.namespace);
    leases
        .create(json!({"metadata": {"name": "beat", "labels": {"kept": "yes"}}, "spec": {"holderIdentity": "other"}}));
    install_chore(&project, "heartbeat", json!({"namespace": "$NS", "leaseName": "beat", "intervalSeconds": 1}));

    let daemon = project.serve(&[]);

    // No multiple of the default 30 seconds is odd.
    daemon.await_run("heartbeat", |run| {
        run["event"] == "cron" && run["status"] == "succeeded" && instant(&run["scheduledAt"]).as_second() % 2 == 1
    });
    let first = leases.get("beat").unwrap();
    assert_eq!(first["spec"]["holderIdentity"], "kubechore");
    assert_eq!(first["spec"]["leaseDurationSeconds"], 1);
    assert_eq!(first["metadata"]["labels"]["kept"], "yes");
    eventually("a renewal", || {
        instant(&leases.get("beat").unwrap()["spec"]["renewTime"]) > instant(&first["spec"]["renewTime"])
    });
    leases.delete("beat");
    eventually("the Lease to come back", || leases.get("beat"));
}

#[test]
fn an_interval_that_is_not_positive_is_refused() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    for interval in [0, -5] {
        install_chore(&project, "heartbeat", json!({"namespace": "$NS", "intervalSeconds": interval}));
        project.cli(&["run", "heartbeat"]).exits(1).says("@every");
    }
    assert_eq!(kube.api(LEASES, &project.namespace).get(NAME), None);
}
