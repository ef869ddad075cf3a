use serde_json::{Value, json};

use super::{SHOOTS, changes, fails, fleet_plane, install_chore, items, minutes_ago, succeeds, text};
use crate::support::{Api, Kube, Mishap, Process, Project, Proxy};

const RUN: &[&str] = &["heartbeat-check"];
const LEASE: &str = "gardener-extensions-heartbeat";
const LONG_AGO: &str = "2020-01-01T00:00:00Z";

/// A Seed with one Shoot. The Seed, the extension type and the control plane are named after the namespace.
struct Seed {
    kube: &'static Kube,
    project: Project,
    name: String,
    shoots: Api,
    leases: Api,
}

impl Seed {
    fn new() -> Option<Self> {
        let kube = fleet_plane()?;
        let project = Project::on(kube);
        let name = project.namespace.clone();
        install_chore(&project, "heartbeat-check", json!({"shootNamespace": name, "seedName": name}));
        let resources = ["Worker", "Extension", "BackupEntry"].map(|kind| json!({"kind": kind, "type": name}));
        kube.api("controllerregistrations.core.gardener.cloud", "")
            .create(json!({"metadata": {"name": name}, "spec": {"resources": resources}}));
        // The installations on other Seeds sort before and after the right one.
        for (suffix, seed) in [("a", "other"), ("m", name.as_str()), ("z", "other")] {
            let spec = json!({"registrationRef": {"name": name}, "seedRef": {"name": seed}});
            kube.api("controllerinstallations.core.gardener.cloud", "")
                .create(json!({"metadata": {"name": format!("{name}-{suffix}")}, "spec": spec}));
        }
        let home = format!("extension-{name}-m");
        kube.api("namespaces", "").create(json!({"metadata": {"name": home}}));
        let (shoots, leases) = (kube.api(SHOOTS, &name), kube.api("leases.coordination.k8s.io", &home));
        let seed = Self { kube, project, name, shoots, leases };
        seed.add_shoot("a", &seed.name);
        Some(seed)
    }

    fn add_shoot(&self, name: &str, seed: &str) {
        self.shoots.create(json!({"metadata": {"name": name}, "spec": {"seedName": seed}}));
        let conditions = ["APIServerAvailable", "EveryNodeReady"].map(|kind| condition(kind, LONG_AGO));
        let status = json!({"technicalID": self.name, "uid": "uid-1", "conditions": conditions});
        self.shoots.patch(&format!("{name}/status"), json!({"status": status}));
    }

    /// Makes the extension object of that resource report a condition.
    fn report(&self, plural: &str, kind: &str, updated: &str) {
        let api = self.kube.api(&format!("{plural}.extensions.gardener.cloud"), &self.name);
        let name = format!("{}--uid-1", self.name);
        let mut spec = json!({"type": self.name});
        if plural == "workers" {
            json_patch::merge(&mut spec, &json!({"region": "north", "secretRef": {}, "pools": []}));
        }
        api.apply(json!({"metadata": {"name": name}, "spec": spec}));
        api.patch(&format!("{name}/status"), json!({"status": {"conditions": [condition(kind, updated)]}}));
    }

    fn beat(&self, minutes: i64) {
        let spec = json!({"renewTime": minutes_ago(minutes), "leaseDurationSeconds": 30});
        self.leases.apply(json!({"metadata": {"name": LEASE}, "spec": spec}));
    }

    fn conditions(&self, shoot: &str) -> Vec<Value> {
        items(&self.shoots.get(shoot).unwrap()["status"]["conditions"]).to_vec()
    }

    /// `TYPE REASON` of each condition that is Unknown.
    fn unknown(&self, shoot: &str) -> Vec<String> {
        let unknown = self.conditions(shoot).into_iter().filter(|condition| condition["status"] == "Unknown");
        unknown.map(|condition| format!("{} {}", text(&condition["type"]), text(&condition["reason"]))).collect()
    }

    #[track_caller]
    fn check(&self) -> Vec<String> {
        succeeds(&self.project, RUN);
        self.unknown("a")
    }
}

fn condition(kind: &str, time: &str) -> Value {
    json!({"type": kind, "status": "True", "reason": "Fine", "message": "", "lastTransitionTime": time, "lastUpdateTime": time})
}

#[test]
fn a_stale_lease_makes_the_matching_conditions_unknown_until_it_is_renewed() {
    let Some(seed) = Seed::new() else { return };
    seed.report("workers", "EveryNodeReady", &minutes_ago(0));
    seed.report("extensions", "SystemComponentsHealthy", &minutes_ago(0));
    seed.report("backupentries", "ControlPlaneHealthy", &minutes_ago(0));
    seed.beat(6);

    let expected = [
        "EveryNodeReady WorkerOutdatedHealthCheckReport",
        "ControlPlaneHealthy BackupEntryOutdatedHealthCheckReport",
        "SystemComponentsHealthy ExtensionOutdatedHealthCheckReport",
    ];
    assert_eq!(seed.check(), expected);
    let conditions = seed.conditions("a");
    assert_eq!(conditions[0], condition("APIServerAvailable", LONG_AGO));
    assert!(conditions[1]["lastTransitionTime"] != LONG_AGO && conditions[1]["lastUpdateTime"] != LONG_AGO);

    let before = seed.shoots.get("a");
    seed.beat(60);
    assert_eq!(changes(&succeeds(&seed.project, RUN)), [""; 0]);
    assert_eq!(seed.shoots.get("a"), before);

    // Recovery claims no health: that is for other checks to say.
    seed.beat(0);
    seed.check();
    assert_eq!(seed.conditions("a"), [condition("APIServerAvailable", LONG_AGO)]);
    assert_eq!(changes(&succeeds(&seed.project, RUN)), [""; 0]);
}

#[test]
fn the_threshold_judges_the_lease_and_only_without_one_the_report_itself() {
    let Some(seed) = Seed::new() else { return };
    let outdated = ["EveryNodeReady WorkerOutdatedHealthCheckReport"];
    seed.report("workers", "EveryNodeReady", &minutes_ago(0));
    assert_eq!(seed.check(), [""; 0]);
    seed.report("workers", "EveryNodeReady", LONG_AGO);
    assert_eq!(seed.check(), outdated);
    seed.leases.create(json!({"metadata": {"name": LEASE}, "spec": {}}));
    assert_eq!(seed.check(), outdated);

    // This is past the Lease's own duration, but within the threshold.
    seed.beat(1);
    assert_eq!(seed.check(), [""; 0]);
    succeeds(&seed.project, &["heartbeat-check", "--param=threshold=45s"]);
    assert_eq!(seed.unknown("a"), outdated);
}

#[test]
fn a_failed_look_up_neither_sets_a_condition_nor_clears_one() {
    let Some(seed) = Seed::new() else { return };
    let proxy = Proxy::start(seed.kube);
    let blind = seed.project.through(&proxy.kube);
    proxy.inject(Mishap::Status(403), usize::MAX, |request| request.path.ends_with(LEASE));
    seed.report("workers", "EveryNodeReady", LONG_AGO);
    assert_eq!(changes(&fails(&blind, RUN, "can't be read")), [""; 0]);

    assert_eq!(seed.check().len(), 1);
    seed.report("workers", "EveryNodeReady", &minutes_ago(0));
    assert_eq!(changes(&fails(&blind, RUN, "can't be read")), [""; 0]);
    proxy.heal();
    proxy.inject(Mishap::Status(403), usize::MAX, |request| request.path.ends_with("/workers"));
    assert_eq!(changes(&fails(&blind, RUN, "injected")), [""; 0]);

    seed.report("extensions", "ControlPlaneHealthy", LONG_AGO);
    seed.kube.api("controllerregistrations.core.gardener.cloud", "").delete(&seed.name);
    let record = succeeds(&seed.project, RUN);
    assert_eq!(changes(&record), [""; 0]);
    assert!(record["logs"].to_string().contains(&format!("no controller for Worker/{}", seed.name)));
}

#[test]
fn other_seeds_hibernated_shoots_and_other_reports_are_not_judged() {
    let Some(seed) = Seed::new() else { return };
    seed.add_shoot("elsewhere", "other");
    seed.add_shoot("asleep", &seed.name);
    seed.shoots.patch("asleep/status", json!({"status": {"hibernated": true}}));
    seed.shoots.create(json!({"metadata": {"name": "unscheduled"}}));
    let foreign = json!({"type": "ControlPlaneHealthy", "status": "Unknown", "reason": "ConditionCheckError"});
    seed.shoots.patch("a/status", json!({"status": {"conditions": [foreign]}}));
    seed.report("workers", "EveryNodeReady", LONG_AGO);
    seed.report("extensions", "SomethingElse", LONG_AGO);
    seed.beat(60);

    let record = succeeds(&seed.project, RUN);

    assert_eq!(record["result"], json!({"checked": 2, "outdated": ["a"], "changed": ["a"]}));
    assert_eq!(
        seed.unknown("a"),
        ["ControlPlaneHealthy ConditionCheckError", "EveryNodeReady WorkerOutdatedHealthCheckReport"]
    );
}

#[test]
fn a_condition_that_another_writer_adds_meanwhile_stays_in_the_garden() {
    let Some(seed) = Seed::new() else { return };
    let garden = Proxy::start(seed.kube);
    seed.project
        .write("config.yaml", &json!({"clusters": {"garden": {"kubeconfig": garden.kube.kubeconfig}}}).to_string());
    seed.report("workers", "EveryNodeReady", LONG_AGO);
    garden.stall_at(|request| request.method == "PUT");
    let args = ["run", "heartbeat-check", "--config=config.yaml", "--param=gardenCluster=garden"];
    let run = Process::spawn(&mut seed.project.command(&args));
    garden.await_stall();
    seed.shoots.patch("a/status", json!({"status": {"conditions": [condition("Newcomer", LONG_AGO)]}}));
    garden.heal();

    assert!(run.wait().success(), "{}", run.logs());
    assert_eq!(seed.conditions("a")[0], condition("Newcomer", LONG_AGO));
    assert_eq!(seed.unknown("a"), ["EveryNodeReady WorkerOutdatedHealthCheckReport"]);
    assert_eq!(garden.count(|request| request.path.contains("/leases") || request.path.ends_with("/workers")), 0);
}
