//! The bundled `clusterset-pods` and `clusterset-bootstrap` chores.

use serde_json::{Value, json};

use super::k3k::tenants;
use crate::daemon::with_least_rights;
use crate::support::{eventually, eventually_eq, yaml_documents};

#[test]
fn each_pod_of_a_cluster_gets_its_roles_limits_the_node_selector_and_its_own_kind_to_repel() {
    for tenant in tenants("clusterset-pods") {
        let limits = json!({"serverLimit": {"cpu": 2, "memory": "1Gi"}, "workerLimit": {"cpu": "500m"}});
        tenant.create_cluster("dev", json!({"clusterLimit": limits, "nodeSelector": {"example.com/pool": "a"}})).ok();
        let daemon = tenant.serve(&[]);
        let pods = tenant.kube.api("pods", &tenant.target);
        let pod = |labels: &Value| {
            let container = json!({"name": "k3s", "image": "k3s", "resources": {"requests": {"cpu": "1"}}});
            let spec = json!({"containers": [container], "nodeSelector": {"disk": "ssd"}});
            pods.create(json!({"metadata": {"generateName": "pod-", "labels": labels}, "spec": spec}))["spec"].take()
        };
        let (server, agent) = (json!({"cluster": "dev", "role": "server"}), json!({"cluster": "dev", "type": "agent"}));
        eventually("the webhook", || pod(&server)["affinity"].is_object());

        for (labels, limits, request) in
            [(&server, json!({"cpu": "2", "memory": "1Gi"}), "1"), (&agent, json!({"cpu": "500m"}), "500m")]
        {
            let spec = pod(labels);
            let resources = &spec["containers"][0]["resources"];
            assert_eq!((&resources["limits"], &resources["requests"]["cpu"]), (&limits, &json!(request)));
            assert_eq!(spec["nodeSelector"], json!({"disk": "ssd", "example.com/pool": "a"}));
            let term = json!({"labelSelector": {"matchLabels": labels}, "topologyKey": "kubernetes.io/hostname"});
            let repel = json!({"requiredDuringSchedulingIgnoredDuringExecution": [term]});
            assert_eq!(spec["affinity"], json!({"podAntiAffinity": repel}));
        }

        let untouched = pod(&json!({}));
        assert_eq!(pod(&json!({"cluster": "unknown", "role": "server"})), untouched);
        assert_eq!(pod(&json!({"cluster": "", "type": "agent"})), untouched);
        // With the daemon down, a Pod that reached the webhook would be refused.
        daemon.kill();
        for labels in [json!({"cluster": "dev"}), json!({"role": "server"}), json!({"cluster": "dev", "role": "db"})] {
            assert_eq!(pod(&labels), untouched);
        }
    }
}

#[test]
fn a_cluster_comes_to_own_its_bootstrap_secret_whichever_is_created_first() {
    for tenant in tenants("clusterset-bootstrap") {
        let secrets = tenant.kube.api("secrets", &tenant.target);
        let other = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "other", "uid": "1"});
        secrets.create(json!({"metadata": {"name": "early-bootstrap", "ownerReferences": [other]}}));
        let stranger = secrets.create(json!({"metadata": {"name": "stranger-bootstrap"}}));
        let daemon = tenant.project.serve(&[]);
        let create = |name: &str| {
            let uid = tenant.create_cluster(name, json!({})).ok()["metadata"]["uid"].take();
            json!({"apiVersion": "k3k.io/v1alpha1", "kind": "Cluster", "name": name, "uid": uid})
        };
        let owners = |name: &str| secrets.get(name).unwrap()["metadata"]["ownerReferences"].take();

        let early = create("early");
        eventually_eq("the owners", json!([other, early]), || owners("early-bootstrap"));
        let late = create("late");
        daemon.await_run("clusterset-bootstrap", |run| run["result"] == "no Secret yet");
        secrets.create(json!({"metadata": {"name": "late-bootstrap"}}));
        eventually_eq("the owners", json!([late]), || owners("late-bootstrap"));
        assert_eq!(secrets.get("stranger-bootstrap"), Some(stranger));
    }
}

#[test]
fn where_owners_are_enforced_the_error_names_the_grant_that_makes_it_work() {
    for tenant in tenants("clusterset-bootstrap") {
        let secrets = tenant.kube.api("secrets", &tenant.target);
        secrets.create(json!({"metadata": {"name": "k3k-dev-bootstrap"}}));
        tenant.create_cluster("dev", json!({})).ok();
        let project = tenant.project.through(&with_least_rights(&tenant.project, tenant.kube));
        let run = ["run", "clusterset-bootstrap", "--object", &format!("clusters.k3k.io/{}/dev", tenant.target)];
        let grant = r#"{resource: secrets, names: ["*-bootstrap"], verbs: [delete]}"#;
        project.cli(&run).exits(1).says(grant);

        tenant.edit_chore("clusterset-bootstrap", |file| {
            file["permissions"].as_array_mut().unwrap().extend(yaml_documents(grant));
        });
        tenant.kube.apply_yaml("", &project.cli(&["rbac"]).success().stdout);
        eventually("the grant to hold", || project.cli(&run).text().contains("owned"));
        assert_eq!(secrets.get("k3k-dev-bootstrap").unwrap()["metadata"]["ownerReferences"][0]["name"], "dev");
    }
}
