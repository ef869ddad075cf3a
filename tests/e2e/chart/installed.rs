//! The chart on a real API server, with the binary run as its Pods would run it.

use serde_json::{Value, json};

use super::{CHORES, Release, discard_edit, every_chore, find, pod};
use crate::admission::{balancer, k3k};
use crate::fleet::{self, keb};
use crate::reload::await_result;
use crate::support::{
    Daemon, Kube, Mock, Project, Reply, control_plane, eventually, free_port, private_control_plane, repo_path, run,
    yaml_documents,
};

const LEASES: &str = "leases.coordination.k8s.io";

pub struct Replica {
    daemon: Daemon,
    _root: Project,
}

pub fn start_replica(kube: &Kube, namespace: &str, webhook_port: u16) -> Replica {
    let pod = &kube.api("deployments.apps", namespace).get("kubechore").unwrap()["spec"]["template"]["spec"];
    let (mut command, root) = pod::command(kube, namespace, pod, &pod["containers"][0], webhook_port);
    let mut daemon = Daemon::spawn(&mut command);
    daemon.await_ready();
    daemon.api = daemon.api.with_token(&sign_in(kube, namespace, "runner"));
    eventually("the binding to hold", || daemon.api.get("/v1/chores").status == 200);
    Replica { daemon, _root: root }
}

/// The token of an account that is bound to one of the chart's ClusterRoles.
fn sign_in(kube: &Kube, namespace: &str, role: &str) -> String {
    let account = json!({"kind": "ServiceAccount", "name": role, "namespace": namespace});
    kube.bind(namespace, "ClusterRole", &format!("kubechore:{namespace}:{role}"), account);
    kube.service_account(namespace, role).client.token.unwrap()
}

#[test]
fn every_chore_works_an_edit_goes_live_an_upgrade_keeps_it_and_failover_holds() {
    let Some(kube) = private_control_plane() else { return };
    fleet::install_crds(&kube);
    kube.install_crds(repo_path("tests/e2e/admission/k3k-crds.yaml"));
    let Some(mut release) = Release::new(Project::on(&kube), every_chore()) else { return };
    let (home, work) = (release.project.namespace.clone(), kube.namespace());
    let (keb, sink) = (keb::Keb::start(keb::strangers(1)), Mock::start(|_| Reply::text(201, "")));
    kube.api("secrets", &home)
        .create(json!({"metadata": {"name": "sink"}, "stringData": {"token": "the-sinks-token"}}));
    let ports = [free_port(), free_port()];
    release.set(json!({
        "webhook": {"url": balancer::balance(ports.to_vec())},
        "secrets": ["sink"],
        "config": {"credentials": {"sink": {"for": sink.url, "bearerFile": "secrets/sink/token"}}},
        "chores": {
            "heartbeat": {"params": {"intervalSeconds": 1}},
            "billing": {"params": {"namespace": work, "sinkUrl": sink.url, "sinkCredential": "sink"}},
            "cleanup": {"dryRun": false, "params": {"shootNamespace": work, "runtimeNamespace": work, "kebUrl": keb.url, "minAge": "0s"}},
            "heartbeat-check": {"params": {"shootNamespace": work, "seedName": "seed"}},
            "migrate": {"dryRun": false, "params": {"namespace": work, "oldControllerStopped": true}},
            "ttl": {"params": {"namespaces": [work]}},
        },
    }));
    release.deploy(&kube).says("clusterset-pods");
    let replicas = ports.map(|port| start_replica(&kube, &home, port));
    let [first, second] = [&replicas[0].daemon, &replicas[1].daemon];

    exercise_fleet_chores(&kube, &work, second, &sink);
    exercise_clusterset_chores(&kube, &work);
    let viewer = second.api.with_token(&sign_in(&kube, &home, "viewer"));
    eventually("the viewer to be let in", || viewer.get("/v1/chores").status == 200);
    assert_eq!(viewer.post("/v1/chores/heartbeat/run", "").status, 403);

    let maps = kube.api("configmaps", &home);
    let script = maps.get(CHORES).unwrap()["data"]["heartbeat.rhai"].as_str().unwrap().to_owned();
    maps.patch(CHORES, json!({"data": {"heartbeat.rhai": format!("{script}; \"edited\""), "ttl.rhai": "1"}}));
    await_result(second, "heartbeat", "edited");
    // Discarding an edit makes the ConfigMap anew, which the daemon must ride out.
    release.set(json!({"chores": {"heartbeat": {"params": {"holder": "upgraded"}}}}));
    discard_edit(&maps, "ttl.rhai");
    release.deploy(&kube).says("heartbeat.rhai: kept");
    let heartbeat = || kube.api(LEASES, &home).get("gardener-extensions-heartbeat").unwrap()["spec"].take();
    eventually("the new param", || heartbeat()["holderIdentity"] == "upgraded");
    await_result(second, "heartbeat", "edited");

    let leads = |daemon: &Daemon| daemon.api.get("/metrics").body.contains("kubechore_leader 1");
    let (leader, follower) =
        eventually("a leader", || [(first, second), (second, first)].into_iter().find(|pair| leads(pair.0)));
    leader.kill();
    eventually("the takeover", || leads(follower));
    let renewed = heartbeat()["renewTime"].take();
    eventually("the heartbeat to go on", || heartbeat()["renewTime"] != renewed);
    await_result(follower, "heartbeat", "edited");
    assert_refused_for_quota(&kube, &work);
    for log in [first.logs(), second.logs()] {
        let is_wrong =
            |line: &&str| ["orbidden", "lacks the right", "chore removed"].iter().any(|word| line.contains(word));
        assert_eq!(log.lines().find(is_wrong), None);
    }

    kube.helm(&["uninstall", "kubechore", "--namespace", &home]).success();
    for kind in ["mutating", "validating"] {
        assert_eq!(kube.api(&format!("{kind}webhookconfigurations.admissionregistration.k8s.io"), "").names(), [""; 0]);
    }
    assert!(maps.names().iter().any(|name| name.starts_with("kubechore-state-billing")));
}

fn exercise_fleet_chores(kube: &Kube, work: &str, daemon: &Daemon, sink: &Mock) {
    let succeeds = |chore: &str| assert_eq!(daemon.run(chore, "").ok()["status"], "succeeded");
    let runtimes = kube.api("runtimes.infrastructuremanager.kyma-project.io", work);
    runtimes.create(fleet::runtime("paying", "elsewhere"));
    runtimes.patch("paying/status", json!({"status": {"state": "Ready"}}));
    eventually("the sink to hear", || {
        sink.count(|request| request.header("authorization") == Some("Bearer the-sinks-token")) > 0
    });
    succeeds("billing");

    let shoots = kube.api("shoots.core.gardener.cloud", work);
    shoots.create(json!({"metadata": {"name": "stray"}, "spec": {"seedName": "seed"}}));
    succeeds("heartbeat-check");
    succeeds("cleanup");
    assert_eq!(shoots.get("stray"), None);

    let secret = json!({"name": "kubeconfig", "namespace": work, "key": "config"});
    let old = kube.api("gardenerclusters.infrastructuremanager.kyma-project.io", work);
    old.create(json!({"metadata": {"name": "a"}, "spec": {"shoot": {"name": "a"}, "kubeconfig": {"secret": secret}}}));
    succeeds("migrate");
    assert_eq!(old.get("a"), None);

    let maps = kube.api("configmaps", work);
    maps.create(json!({"metadata": {"name": "expired", "annotations": {"kubechore.dev/ttl": "1ms"}}}));
    eventually("ttl to delete", || {
        succeeds("ttl");
        maps.get("expired").is_none()
    });
}

fn exercise_clusterset_chores(kube: &Kube, work: &str) {
    let (sets, clusters) = (kube.api("clustersets.k3k.io", work), kube.api("clusters.k3k.io", work));
    let spec =
        json!({"maxLimits": {"cpu": 1}, "defaultLimits": {"serverLimit": {"cpu": 1}, "workerLimit": {"cpu": 1}}});
    eventually("the set to be admitted", || {
        sets.try_create(json!({"metadata": {"name": "set"}, "spec": spec})).status == 201
    });
    let tried = || kube.client.post(&format!("{}?dryRun=All", clusters.path), k3k::cluster("dev", json!({}))).json();
    eventually("the defaults", || tried()["spec"]["clusterLimit"].is_object());
    let secrets = kube.api("secrets", work);
    secrets.create(json!({"metadata": {"name": "dev-bootstrap"}}));
    clusters.create(k3k::cluster("dev", json!({})));
    assert_refused_for_quota(kube, work);
    eventually("the set's status", || sets.get("set").unwrap()["status"].is_object());
    eventually("the Secret's owner", || {
        secrets.get("dev-bootstrap").unwrap()["metadata"]["ownerReferences"].is_array()
    });
    let metadata = json!({"name": "server", "labels": {"cluster": "dev", "role": "server"}});
    let pod = json!({"metadata": metadata, "spec": {"containers": [{"name": "k3s", "image": "k3s"}]}});
    assert_eq!(kube.api("pods", work).create(pod)["spec"]["containers"][0]["resources"]["limits"]["cpu"], "1");
}

fn assert_refused_for_quota(kube: &Kube, work: &str) {
    let path = format!("{}?dryRun=All", kube.api("clusters.k3k.io", work).path);
    eventually("a refusal", || {
        let answer = kube.client.post(&path, k3k::cluster("more", json!({})));
        answer.status != 201 && answer.body.contains("denied the request") && answer.body.contains("cpu")
    });
}

#[test]
fn the_pods_pass_the_restricted_level_and_the_uninstall_hook_releases_finalizers() {
    let Some(kube) = control_plane() else { return };
    let (project, work) = (Project::on(kube), kube.namespace());
    let home = project.namespace.clone();
    let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
    kube.api("namespaces", "").patch(&home, json!({"metadata": {"labels": labels}}));
    let chore = json!({"source": "1", "triggers": [{"watch": "services", "namespace": work, "finalizer": true}]});
    let Some(release) = Release::new(project, json!({"chores": {"holder": chore}, "networkPolicy": {"enabled": true}}))
    else {
        return;
    };
    release.deploy(kube);
    let services = kube.api("services", &work);
    let spec = json!({"type": "ExternalName", "externalName": "example.com"});
    services.create(json!({"metadata": {"name": "held", "finalizers": ["example.com/other"]}, "spec": spec}));
    let finalizers = || services.get("held").unwrap()["metadata"]["finalizers"].take();
    let replica = start_replica(kube, &home, 0);
    eventually("the finalizer", || finalizers() == json!(["example.com/other", "kubechore.dev/holder"]));
    drop(replica);

    // Helm would wait for the Job, which no kubelet runs here, so the test takes the hook's steps.
    let helm = |command: &[&str]| kube.helm(&[command, &["kubechore", "--namespace", &home]].concat()).success().stdout;
    let hooks = helm(&["get", "hooks"]);
    let objects = [yaml_documents(&helm(&["get", "manifest"])), yaml_documents(&hooks)].concat();
    helm(&["uninstall", "--no-hooks"]);
    kube.apply_yaml(&home, &hooks);
    let pod_of = |kind, name| -> &Value { &find(&objects, kind, name)["spec"]["template"]["spec"] };
    let job = pod_of("Job", "kubechore-release");
    for spec in [pod_of("Deployment", "kubechore"), job] {
        kube.api("pods", &home).create(json!({"metadata": {"generateName": "probe-"}, "spec": spec}));
    }
    let (mut command, _root) = pod::command(kube, &home, job, &job["containers"][0], 0);
    eventually("the hook to succeed", || run(&mut command).code == 0);
    assert_eq!(finalizers(), json!(["example.com/other"]));
}
