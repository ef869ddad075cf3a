mod doubts;
mod races;
mod states;

use std::sync::Once;

use serde_json::{Value, json};

use super::keb::{Keb, instance, provisioner, strangers};
use super::{
    RUNTIMES, SHOOTS, changes, fails, fleet_plane, hold, install_chore, items, runtime, succeeds, text,
    with_advised_approval,
};
use crate::support::{Api, Kube, Mock, Project, Reply, eventually};

const LIVE: &[&str] = &["cleanup", "--no-dry-run"];
const PROTECTION: &str = "owner.do-not-delete";

/// What Gardener's own API server demands of a delete.
const CONFIRMATION_POLICY: &str = r#"
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: shoot-deletion}
spec:
  matchConstraints:
    objectSelector: {matchLabels: {deletion: needs-confirmation}}
    resourceRules: [{apiGroups: [core.gardener.cloud], apiVersions: ["*"], resources: [shoots], operations: [DELETE]}]
  validations:
    - expression: oldObject.metadata.?annotations[?'confirmation.gardener.cloud/deletion'].orValue('') == 'true'
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: shoot-deletion}
spec: {policyName: shoot-deletion, validationActions: [Deny]}
"#;

struct Landscape {
    kube: &'static Kube,
    project: Project,
    shoots: Api,
    runtimes: Api,
    keb: Keb,
}

impl Landscape {
    /// KEB also holds one instance that has nothing to do with the test.
    fn new(instances: Vec<Value>) -> Option<Self> {
        static POLICY: Once = Once::new();
        let kube = fleet_plane()?;
        let project = Project::on(kube);
        let (shoots, runtimes) = (kube.api(SHOOTS, &project.namespace), kube.api(RUNTIMES, &project.namespace));
        let keb = Keb::start([instances, vec![instance("elsewhere", "succeeded")]].concat());
        let landscape = Self { kube, project, shoots, runtimes, keb };
        POLICY.call_once(|| {
            kube.apply_yaml("", CONFIRMATION_POLICY);
            let probes = kube.api(SHOOTS, &kube.namespace());
            probes.create(shoot("probe"));
            let path = format!("{}/probe?dryRun=All", probes.path);
            eventually("the policy to hold", || kube.client.send("DELETE", &path, &[], "").status == 403);
        });
        landscape.configure(json!({}));
        Some(landscape)
    }

    fn configure(&self, overrides: Value) {
        let mut params =
            json!({"shootNamespace": "$NS", "runtimeNamespace": "$NS", "kebUrl": self.keb.url, "minAge": "0s"});
        json_patch::merge(&mut params, &overrides);
        install_chore(&self.project, "cleanup", params);
    }

    fn add_shoots(&self, names: &[&str]) {
        for name in names {
            self.shoots.create(shoot(name));
        }
    }

    /// A Shoot that every step has something to do for. Its Runtime is `runtime-of-NAME`.
    fn add_provisioned(&self, name: &str) {
        let mut shoot = shoot(name);
        shoot["metadata"]["labels"]["account"] = json!("account-1");
        shoot["metadata"]["annotations"] = json!({"kcp.provisioner.kyma-project.io/runtime-id": name});
        self.shoots.create(shoot);
        self.runtimes.create(runtime(&format!("runtime-of-{name}"), name));
    }
}

fn shoot(name: &str) -> Value {
    json!({"metadata": {"name": name, "labels": {"deletion": "needs-confirmation"}}})
}

fn protect(shoots: &Api, name: &str, value: &str) {
    shoots.patch(name, json!({"metadata": {"labels": {PROTECTION: value}}}));
}

/// `DECISION: REASON` for one Shoot.
#[track_caller]
fn verdict(record: &Value, name: &str) -> String {
    let shoot = items(&record["result"]["shoots"]).iter().find(|shoot| shoot["name"] == name).unwrap();
    format!("{}: {}", text(&shoot["decision"]), text(&shoot["reason"]))
}

#[test]
fn a_shoot_goes_only_if_its_label_is_absent_or_false() {
    let Some(land) = Landscape::new(vec![instance("marked", "deprovisioning")]) else { return };
    land.add_shoots(&["absent"]);
    let labels =
        [("false", "false"), ("true", "true"), ("upper", "False"), ("yes", "yes"), ("empty", ""), ("marked", "true")];
    for (name, value) in labels {
        land.add_shoots(&[name]);
        protect(&land.shoots, name, value);
    }

    let record = succeeds(&land.project, LIVE);

    assert_eq!(land.shoots.names(), ["empty", "marked", "true", "upper", "yes"]);
    assert_eq!(land.keb.deprovisioned(), [""; 0]);
    assert_eq!(verdict(&record, "yes"), r#"keep: its label owner.do-not-delete is "yes""#);
    assert_eq!(verdict(&record, "absent"), "delete: KEB doesn't know it");
    assert_eq!(record["result"]["counts"], json!({"delete": 2, "keep": 5}));
}

#[test]
fn young_terminating_and_foreign_shoots_are_left_alone() {
    let Some(land) = Landscape::new(vec![instance("marked", "deprovisioning")]) else { return };
    land.add_shoots(&["marked", "young"]);
    land.shoots.create(json!({"metadata": {"name": "terminating"}}));
    hold(&land.shoots, "terminating");
    land.shoots.delete("terminating");
    let other_project = land.kube.api(SHOOTS, &land.kube.namespace());
    other_project.create(shoot("foreign"));

    land.configure(json!({"minAge": null}));
    let record = succeeds(&land.project, LIVE);
    assert_eq!(changes(&record), [""; 0]);
    assert_eq!(verdict(&record, "young"), "keep: it is younger than 24h");

    land.configure(json!({}));
    let record = succeeds(&land.project, LIVE);
    assert_eq!(changes(&record), ["DELETE", "patch shoots/young", "delete shoots/young"]);
    assert_eq!(verdict(&record, "terminating"), "keep: it is already being deleted");
    assert_eq!(other_project.names(), ["foreign"]);
}

#[test]
fn what_keb_knows_stays_unless_it_is_marked_for_deletion() {
    let kept = ["succeeded", "failed", "error", "provisioning", "upgrading", "updating", "suspended", "novel"];
    let marked = ["deprovisioning", "deprovisionincomplete"];
    let mut rows = strangers(195);
    rows.extend(kept.iter().chain(&marked).chain(&["deprovisioned"]).map(|state| instance(state, state)));
    rows.push(json!({"instanceID": "no-shoot-yet", "shootName": "", "status": {"state": "provisioning"}}));
    rows.push(json!({"instanceID": "from-an-old-keb", "shootName": "stateless", "status": {}}));
    rows.push(instance("reused", "deprovisioned"));
    rows.push(json!({"instanceID": "second", "shootName": "reused", "status": {"state": "succeeded"}}));
    let mut suspending = instance("suspending", "deprovisioning");
    suspending["status"]["suspension"] = json!({"data": [{"state": "in progress"}], "count": 1, "totalCount": 1});
    rows.push(suspending);
    let Some(land) = Landscape::new(rows) else { return };
    land.add_shoots(&[&kept[..], &marked, &["deprovisioned", "stateless", "reused", "suspending"]].concat());
    land.runtimes.create(runtime("runtime-1", "deprovisioning"));
    land.configure(json!({"kebUrl": format!("{}/", land.keb.url)}));

    let record = succeeds(&land.project, LIVE);

    assert_eq!(changes(&record), ["patch shoots/deprovisioned", "delete shoots/deprovisioned", "DELETE", "DELETE"]);
    assert_eq!(land.keb.deprovisioned(), ["instance-of-deprovisionincomplete", "instance-of-deprovisioning"]);
    assert_eq!(verdict(&record, "suspended"), "keep: KEB knows it (suspended)");
    assert_eq!(verdict(&record, "suspending"), "keep: KEB knows it (being suspended)");
    assert_eq!(verdict(&record, "deprovisioning"), "deprovision: KEB has it marked for deletion (deprovisioning)");
    assert_eq!(verdict(&record, "deprovisioned"), "delete: KEB has finished deprovisioning it");
}

#[test]
fn the_provisioner_the_runtime_and_the_shoot_are_tried_in_order_and_planned_first() {
    let Some(land) = Landscape::new(vec![instance("d-marked", "deprovisioning")]) else { return };
    let provisioner = provisioner(|id| (id == "b-unknown").then_some("err_db_not_found"));
    land.configure(json!({"provisionerUrl": format!("{}/graphql", provisioner.url)}));
    land.add_provisioned("a-known");
    land.add_provisioned("b-unknown");
    hold(&land.runtimes, "runtime-of-b-unknown");
    land.add_shoots(&["c-bare", "d-marked"]);
    // A Runtime is matched by its spec, not by its name.
    land.runtimes.create(runtime("c-bare", "another"));
    land.runtimes.create(json!({"metadata": {"name": "no-spec"}}));
    let before = (land.shoots.list(), land.runtimes.list());

    let plan = succeeds(&land.project, &["cleanup"]);
    assert_eq!(plan["dryRun"], true);
    assert_eq!((land.shoots.list(), land.runtimes.list()), before);
    assert_eq!(provisioner.requests().len() + land.keb.deprovisioned().len(), 0);

    let record = succeeds(&land.project, LIVE);
    let expected = [
        &["POST", "delete runtimes/runtime-of-a-known", "patch shoots/a-known", "delete shoots/a-known"][..],
        &["POST", "delete runtimes/runtime-of-b-unknown", "patch shoots/b-unknown", "delete shoots/b-unknown"],
        &["patch shoots/c-bare", "delete shoots/c-bare", "DELETE"],
    ];
    assert_eq!(changes(&record), expected.concat());
    assert_eq!(changes(&plan), changes(&record));
    assert_eq!(land.shoots.names(), ["d-marked"]);
    assert_eq!(land.runtimes.names(), ["c-bare", "no-spec", "runtime-of-b-unknown"]);
    assert_eq!(provisioner.requests()[0].header("tenant"), Some("account-1"));
    let steps = json!({"provisioner": "not found", "runtime": "deleted", "shoot": "deleted"});
    assert_eq!(record["result"]["shoots"][1]["steps"], steps);
}

#[test]
fn an_error_stops_the_work_on_one_shoot_and_fails_the_run_at_the_end() {
    let Some(land) = Landscape::new(vec![instance("c-blocklisted", "deprovisioning")]) else { return };
    let provisioner = provisioner(|id| (id == "a-busy").then_some("err_operation_in_progress"));
    land.configure(json!({"provisionerUrl": provisioner.url}));
    land.keb.interfere(|request, _| (request.method == "DELETE").then(|| Reply::json(400, json!({}))));
    for name in ["a-busy", "b-no-tenant", "c-blocklisted", "d-fine"] {
        land.add_provisioned(name);
    }
    land.shoots.patch("b-no-tenant", json!({"metadata": {"labels": {"account": null}}}));

    let record = fails(&land.project, LIVE, "3 of 4 Shoots failed");

    assert_eq!(land.shoots.names(), ["a-busy", "b-no-tenant", "c-blocklisted"]);
    assert_eq!(land.runtimes.names(), ["runtime-of-a-busy", "runtime-of-b-no-tenant", "runtime-of-c-blocklisted"]);
    assert!(verdict(&record, "a-busy").contains("err_operation_in_progress"));
    assert!(verdict(&record, "b-no-tenant").contains("no label account"));
    assert!(verdict(&record, "c-blocklisted").contains("status 400"));
    assert_eq!(record["result"]["counts"], json!({"delete": 1, "failed": 3}));
}

#[test]
fn under_the_approval_that_its_page_advises_a_shoot_that_fails_in_the_plan_stops_no_other() {
    let Some(land) = Landscape::new(vec![]) else { return };
    let provisioner = provisioner(|_| None);
    land.configure(json!({"provisionerUrl": provisioner.url}));
    with_advised_approval(&land.project, "cleanup");
    for name in ["a-no-tenant", "b-fine"] {
        land.add_provisioned(name);
    }
    land.shoots.patch("a-no-tenant", json!({"metadata": {"labels": {"account": null}}}));

    fails(&land.project, LIVE, "1 of 2 Shoots failed");

    assert_eq!(land.shoots.names(), ["a-no-tenant"]);
}

#[test]
fn a_provisioner_at_a_wrong_url_is_an_error_and_not_an_unknown_runtime() {
    let Some(land) = Landscape::new(vec![]) else { return };
    let stranger = Mock::start(|_| Reply::text(404, "404 page not found"));
    land.configure(json!({"provisionerUrl": stranger.url}));
    land.add_provisioned("a");

    fails(&land.project, LIVE, "the provisioner answered with status 404");

    assert_eq!(land.shoots.names(), ["a"]);
    assert_eq!(land.runtimes.names(), ["runtime-of-a"]);
}

#[test]
fn more_candidates_than_max_deletes_delete_nothing() {
    let Some(land) = Landscape::new(vec![instance("marked", "deprovisioning")]) else { return };
    land.add_shoots(&["marked"]);
    for index in 0..20 {
        land.add_provisioned(&format!("orphan-{index}"));
    }

    let record = fails(&land.project, LIVE, "21 Shoots are candidates, but maxDeletes is 20");
    assert_eq!(changes(&record), [""; 0]);
    assert_eq!(verdict(&record, "orphan-7"), "held: KEB doesn't know it");

    land.configure(json!({"maxDeletes": 21}));
    succeeds(&land.project, LIVE);
    assert_eq!(land.shoots.names(), ["marked"]);
    assert_eq!(land.runtimes.names(), [""; 0]);
}

#[test]
fn each_cluster_and_each_part_of_keb_gets_its_own_credential() {
    let Some(land) = Landscape::new(vec![instance("marked", "deprovisioning")]) else { return };
    let garden = crate::support::Proxy::start(land.kube);
    let tokens = Mock::start(|_| Reply::json(200, json!({"access_token": "broker-token", "expires_in": 3600})));
    let oauth2 = json!({"tokenUrl": tokens.url, "clientId": "cleanup", "clientSecretFile": "secret", "scopes": ["broker:write"]});
    let config = json!({
        "clusters": {"garden": {"kubeconfig": garden.kube.kubeconfig}},
        "credentials": {
            "viewer": {"for": land.keb.url, "bearerFile": "viewer"},
            "broker": {"for": land.keb.url, "oauth2": oauth2},
        },
    });
    land.project.write("config.yaml", &config.to_string()).write("viewer", "viewer-token").write("secret", "secret");
    land.configure(json!({"gardenCluster": "garden", "kebCredential": "viewer", "kebBrokerCredential": "broker"}));
    land.add_shoots(&["marked"]);
    land.add_provisioned("orphan");

    succeeds(&land.project, &[LIVE, &["--config", "config.yaml"]].concat());

    assert_eq!(land.runtimes.names(), [""; 0]);
    assert_eq!(garden.count(|request| request.method == "DELETE" && request.path.ends_with("/shoots/orphan")), 1);
    assert_eq!(garden.count(|request| request.path.contains("/runtimes")), 0);
    assert_eq!(land.keb.deprovisioned(), ["instance-of-marked"]);
    for request in land.keb.requests() {
        let expected = if request.method == "GET" { "Bearer viewer-token" } else { "Bearer broker-token" };
        assert_eq!(request.header("authorization"), Some(expected));
    }
}
