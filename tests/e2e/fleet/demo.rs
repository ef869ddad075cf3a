use super::{changes, column, items};
use crate::demo::Demo;
use crate::support::{Project, eventually};

#[test]
fn each_fleet_chore_has_something_to_show_in_the_demo() {
    let project = Project::offline();
    let Demo { daemon, kube, .. } = Demo::start(&project, &[]);

    let cleanup = daemon.run("cleanup", "").ok();
    let decisions = column(&cleanup["result"]["shoots"], "decision");
    assert_eq!(decisions, ["keep", "keep", "delete", "deprovision", "keep", "keep"]);
    let migrate = daemon.run("migrate", "").ok();
    assert_eq!(changes(&migrate).len(), 2);
    assert_eq!(column(&migrate["result"]["orphans"], "name"), ["kubeconfig-retired"]);
    assert!(cleanup["dryRun"] == true && migrate["dryRun"] == true);
    assert_eq!(daemon.run("heartbeat-check", "").ok()["result"]["checked"], 1);

    let leases = kube.api("leases.coordination.k8s.io", "extension-provider-aws");
    eventually("the heartbeat", || leases.get("gardener-extensions-heartbeat"));
    eventually("a new cluster to be billed, and the sink to know", || {
        let report = daemon.run("billing", "").ok()["result"].take();
        items(&report["billable"]).len() == 3 && report["undelivered"] == 0
    });
    daemon.await_run("ttl", |run| run["result"]["warned"][0]["name"] == "scratch");
}
