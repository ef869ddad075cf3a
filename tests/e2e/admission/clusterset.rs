//! The bundled `clusterset` chore.

use std::sync::Barrier;

use serde_json::{Value, json};

use super::gate::Gate;
use super::k3k::{Tenant, cluster, tenants};
use super::rig::Answer;
use crate::demo::Demo;
use crate::support::{Daemon, Project, Response, eventually, eventually_eq};

/// A Cluster's spec with this much cpu for each server and agent.
fn cpu(amount: impl Into<Value> + Clone) -> Value {
    json!({"clusterLimit": {"serverLimit": {"cpu": amount.clone().into()}, "workerLimit": {"cpu": amount.into()}}})
}

fn govern(tenant: &Tenant, set: Value) -> Daemon {
    let daemon = tenant.serve(&[]);
    tenant.await_quota();
    tenant.create_set("team", set).ok();
    daemon
}

/// Sends `count` requests at once, and returns how many passed. The others must be refused with `text`.
#[track_caller]
fn race(count: usize, text: &str, send: impl Fn(usize) -> Response + Sync) -> usize {
    let (start, send) = (&Barrier::new(count), &send);
    let responses: Vec<Response> = std::thread::scope(|scope| {
        let send_at_start = |index| {
            scope.spawn(move || {
                start.wait();
                send(index)
            })
        };
        let threads: Vec<_> = (0..count).map(send_at_start).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    });
    let refused = responses.iter().filter(|response| response.status >= 400);
    count - refused.map(|response| response.is_refused_with(text)).collect::<Vec<_>>().len()
}

fn reviews_by(daemon: &Daemon) -> u64 {
    let metrics = daemon.api.get("/metrics").body;
    let lines =
        metrics.lines().filter(|line| line.starts_with("kubechore_runs_total") && line.contains("\"validate\""));
    lines.map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap()).sum()
}

/// The worst case of a `race`: every request is reviewed before any is stored.
fn close_race(
    gate: &Gate,
    replicas: &[(Daemon, u16)],
    count: usize,
    text: &str,
    send: impl Fn(usize) -> Response + Sync,
) -> usize {
    let reviews = || replicas.iter().map(|(daemon, _)| reviews_by(daemon)).sum::<u64>();
    let before = reviews();
    gate.hold(|| reviews() >= before + count as u64, || race(count, text, &send))
}

#[test]
fn a_new_cluster_gets_the_defaults_that_it_lacks() {
    for tenant in tenants("clusterset") {
        let defaults = json!({"serverLimit": {"cpu": "500m", "memory": "1Gi"}, "workerLimit": {"example.com/gpu": 1}});
        let _daemon =
            govern(&tenant, json!({"defaultLimits": defaults, "defaultNodeSelector": {"example.com/pool": "a"}}));
        eventually("defaults", || tenant.try_out_cluster(json!({})).ok()["spec"]["clusterLimit"].is_object());

        let bare = tenant.create_cluster("bare", json!({})).ok()["spec"].take();
        assert_eq!((&bare["clusterLimit"], &bare["nodeSelector"]), (&defaults, &json!({"example.com/pool": "a"})));

        let nodes = json!({"example.com/pool": "b", "disk": "ssd"});
        let own =
            tenant.create_cluster("own", json!({"clusterLimit": {"serverLimit": {"cpu": 2}}, "nodeSelector": nodes}));
        assert_eq!(own.ok()["spec"]["clusterLimit"]["serverLimit"], json!({"cpu": 2, "memory": "1Gi"}));
        assert_eq!(own.ok()["spec"]["nodeSelector"], json!({"example.com/pool": "a", "disk": "ssd"}));
        assert!(own.warnings().contains("sets spec.nodeSelector example.com/pool to a"), "{}", own.warnings());

        let updated = tenant.clusters.patch("bare", json!({"spec": {"nodeSelector": null}}));
        assert_eq!(updated["spec"]["nodeSelector"], Value::Null);
    }
}

#[test]
fn a_cluster_is_refused_exactly_when_it_would_pass_a_cap() {
    for tenant in tenants("clusterset") {
        let _daemon = govern(&tenant, json!({"maxLimits": {"cpu": "1", "memory": "1Gi"}}));
        let spec = |servers: u32, agents: u32, server: Value, worker: Value| json!({"servers": servers, "agents": agents, "clusterLimit": {"serverLimit": server, "workerLimit": worker}});
        let server = json!({"cpu": "0.1", "memory": "100M", "example.com/gpu": 99});
        tenant.create_cluster("a", spec(3, 2, server, json!({"cpu": "200m", "memory": "1e8"}))).ok();

        let one = |limit: Value| tenant.create_cluster("b", spec(1, 0, limit.clone(), limit));
        one(json!({"cpu": "301m", "memory": "1Mi"})).is_refused_with(
            "ClusterSet team has no room for this Cluster. \
             cpu: 700m used by other Clusters + 301m asked for is over the cap of 1",
        );
        one(json!({"cpu": "300m", "memory": 573_741_825})).is_refused_with("memory: 500M used");
        one(json!({"cpu": "1m"})).is_refused_with("caps memory, so spec.clusterLimit.serverLimit must declare");
        one(json!({"cpu": "-1", "memory": "1Mi"})).is_refused_with("not negative");
        one(json!({"cpu": 0, "memory": "1Mi"})).is_refused_with("0 means no limit");
        one(json!({"cpu": "300m", "memory": 573_741_824})).ok();

        let update = |spec: Value| tenant.clusters.try_patch("a", json!({"spec": spec}));
        update(json!({"agents": 3})).is_refused_with("cpu: 300m used by other Clusters + 900m asked for");
        update(json!({"clusterLimit": {"workerLimit": {"cpu": null}}})).is_refused_with("must declare");
        update(json!({"servers": 5, "agents": 0, "clusterLimit": {"serverLimit": {"cpu": "140m"}}})).ok();
    }
}

#[test]
fn with_room_for_three_exactly_three_of_twenty_racers_on_two_replicas_get_it() {
    for tenant in tenants("clusterset") {
        let replicas = tenant.serve_two();
        tenant.await_quota();
        tenant.create_set("team", json!({"maxLimits": {"cpu": 3}})).ok();
        let before = replicas.each_ref().map(|(daemon, _)| reviews_by(daemon));
        let gate = Gate::install(&tenant);
        let expect_three = |winners: usize| {
            assert_eq!((winners, tenant.clusters.names().len()), (3, 3));
            tenant.kube.client.send("DELETE", &tenant.clusters.path, &[], "").ok();
        };
        let named = |index| tenant.create_cluster(&format!("racer-{index}"), cpu(1));
        expect_three(close_race(&gate, &replicas, 20, "no room", named));
        expect_three(close_race(&gate, &replicas, 20, "no room", |_| tenant.create_cluster("racer-", cpu(1))));
        // Here winners are stored while others are reviewed, and must not count twice.
        expect_three(race(20, "no room", named));

        tenant.sets.patch("team", json!({"spec": {"maxLimits": {"cpu": 23}}}));
        assert_eq!(race(20, "", |index| tenant.create_cluster(&format!("grower-{index}"), cpu(1))), 20);
        let grow = |index| tenant.clusters.try_patch(&format!("grower-{index}"), json!({"spec": {"agents": 1}}));
        assert_eq!(close_race(&gate, &replicas, 20, "no room", grow), 3);
        assert_eq!(tenant.clusters.list().iter().filter(|cluster| cluster["spec"]["agents"] == 1).count(), 3);
        for ((daemon, _), before) in replicas.iter().zip(before) {
            assert!(reviews_by(daemon) > before, "one replica reviewed nothing");
        }
    }
}

#[test]
fn room_is_free_as_soon_as_a_cluster_is_gone_or_has_shrunk() {
    for tenant in tenants("clusterset") {
        // With no watch to tidy up and no expiry, only the reviews themselves can free the room.
        tenant.edit_chore("clusterset", |file| {
            file["triggers"].as_array_mut().unwrap().retain(|trigger| trigger.get("watch").is_none());
            file["params"]["reservationTtl"] = "1h".into();
        });
        let _daemon = govern(&tenant, json!({"maxLimits": {"cpu": 2}}));
        tenant.try_out_cluster(cpu(2)).ok();
        for name in ["a", "b", "b"] {
            tenant.create_cluster(name, cpu(2)).ok();
            tenant.clusters.delete(name);
        }

        tenant.create_cluster("a", cpu(1)).ok();
        assert_eq!(tenant.create_cluster("a", cpu(1)).json()["reason"], "AlreadyExists");
        tenant.clusters.patch("a", json!({"spec": {"agents": 1}}));
        tenant.clusters.patch("a", json!({"spec": {"agents": 0}}));
        let mut lingering = cluster("b", cpu(1));
        lingering["metadata"]["finalizers"] = json!(["example.com/hold"]);
        tenant.clusters.create(lingering);

        tenant.clusters.delete("b");
        tenant.create_cluster("c", cpu(1)).is_refused_with("no room");
        tenant.clusters.patch("b", json!({"metadata": {"finalizers": null}}));
        tenant.create_cluster("c", cpu(1)).ok();

        tenant.sets.delete("team");
        tenant.create_cluster("ungoverned", json!({})).ok();
        tenant.create_set("next", json!({})).ok();
        tenant.sets.delete("next");
        tenant.create_set("last", json!({})).ok();
    }
}

#[test]
fn a_reservation_whose_cluster_is_never_stored_holds_its_room_until_it_expires() {
    for tenant in tenants("clusterset") {
        // The veto waits for the reservation, because the API server hangs up on the others once one refuses.
        let veto = r#"if event.name == "vetoed" {
            let uid = event.object.metadata.uid;
            while !to_json(state::entries()).contains(uid) {}
            deny("vetoed");
        }"#;
        tenant.hook("veto", "validate: clusters.k3k.io, timeout: 30s", "stateName: clusterset", veto);
        let set_ttl = |ttl: &str| tenant.edit_chore("clusterset", |file| file["params"]["reservationTtl"] = ttl.into());
        set_ttl("1h");
        let daemon = govern(&tenant, json!({"maxLimits": {"cpu": 2}}));
        tenant.create_cluster("vetoed", cpu(1)).is_refused_with("vetoed");
        tenant.create_cluster("large", cpu(2)).is_refused_with("cpu: 1 used by other Clusters");

        let version = daemon.chore("clusterset")["version"].clone();
        set_ttl("3s");
        eventually("the reload", || daemon.chore("clusterset")["version"] != version);
        tenant.create_cluster("vetoed", cpu(2)).is_refused_with("vetoed");
        eventually("the larger reservation to expire", || tenant.create_cluster("small", cpu(1)).status == 201);
    }
}

#[test]
fn a_lowered_cap_warns_and_never_wedges_a_cluster() {
    for tenant in tenants("clusterset") {
        tenant.create_cluster("older", json!({"agents": 2})).ok();
        let _daemon = govern(&tenant, json!({"maxLimits": {"cpu": 8}}));
        let mut large = cluster("large", cpu(2));
        large["spec"]["agents"] = 3.into();
        large["metadata"]["finalizers"] = json!(["example.com/hold"]);
        tenant.clusters.create(large);

        let lowered = tenant.sets.try_patch("team", json!({"spec": {"maxLimits": {"cpu": 1}}}));
        assert!(lowered.warnings().contains("the cpu cap of 1 is below the 8 in use"), "{lowered:?}");
        for name in ["large", "older"] {
            tenant.clusters.patch(name, json!({"metadata": {"labels": {"a": "b"}}}));
            tenant.clusters.patch(name, json!({"spec": {"agents": 1}}));
            tenant.clusters.try_patch(name, json!({"spec": {"agents": 2}})).is_refused_with("ClusterSet team");
        }
        tenant.clusters.patch("large", json!({"spec": {"servers": 2, "agents": 0}}));
        tenant.clusters.delete("large");
        tenant.clusters.patch("large", json!({"metadata": {"finalizers": null}}));
        assert_eq!(tenant.clusters.names(), ["older"]);
    }
}

#[test]
fn a_namespace_gets_one_set_and_only_a_sound_one() {
    for tenant in tenants("clusterset") {
        let replicas = tenant.serve_two();
        tenant.await_quota();
        let set = |cap: Value, default: Value| {
            tenant.create_set(
                "a",
                json!({"maxLimits": {"memory": cap}, "defaultLimits": {"workerLimit": {"memory": default}}}),
            )
        };
        set(json!("-1Gi"), json!("1Mi")).is_refused_with("spec.maxLimits.memory is -1Gi");
        set(json!("1Gi"), json!(-1)).is_refused_with("spec.defaultLimits.workerLimit.memory is -1");
        set(json!("1G"), json!("1Gi")).is_refused_with("is 1Gi, which is above the cap of 1G");

        let create = |index| tenant.create_set(&format!("set-{index}"), json!({}));
        assert_eq!(close_race(&Gate::install(&tenant), &replicas, 10, "can have only one", create), 1);
        let name = &tenant.sets.names()[0];
        tenant.sets.try_patch(name, json!({"spec": {"maxLimits": {"cpu": "-1"}}})).is_refused_with("not negative");
    }
}

#[test]
fn usage_is_reported_in_the_status_and_as_gauges() {
    for tenant in tenants("clusterset") {
        let daemon = govern(&tenant, json!({"maxLimits": {"cpu": 4, "example.com/gpu": 1}}));
        let gauge = |name: &str, resource: &str| {
            let metrics = daemon.api.get("/metrics").body;
            let line =
                metrics.lines().find(|line| line.starts_with(name) && line.contains(&format!("\"{resource}\"")))?;
            assert!(line.contains(&tenant.target) && line.contains("clusterset=\"team\""), "{line}");
            line.rsplit(' ').next()?.parse::<f64>().ok()
        };
        let reports = |summary: &str, within: &str, used: f64, cap: f64| {
            eventually_eq("the report", (json!(summary), json!(within), Some(used), Some(cap)), || {
                let status = tenant.sets.get("team").unwrap()["status"].take();
                let (used, cap) = (gauge("clusterset_used", "cpu"), gauge("clusterset_cap", "cpu"));
                (status["summary"].clone(), status["conditions"][0]["status"].clone(), used, cap)
            });
        };
        reports("cpu 0/4, example.com/gpu 0/1", "True", 0.0, 4.0);
        tenant.sets.patch("team", json!({"spec": {"maxLimits": {"example.com/gpu": null}}}));
        race(5, "", |index| tenant.create_cluster(&format!("c-{index}"), cpu("500m")));
        reports("cpu 2500m/4", "True", 2.5, 4.0);
        eventually_eq("the gauge of a lifted cap", None, || gauge("clusterset_cap", "example.com/gpu"));

        tenant.sets.patch("team", json!({"spec": {"maxLimits": {"cpu": 2}}}));
        reports("cpu 2500m/2", "False", 2.5, 2.0);
        tenant.clusters.delete("c-0");
        reports("cpu 2/2", "True", 2.0, 2.0);
        let report = daemon.run("clusterset", "").ok()["result"]["sets"].take();
        let own = json!({"namespace": tenant.target, "name": "team", "used": {"cpu": "2"}, "cap": {"cpu": "2"}});
        assert!(report.as_array().unwrap().contains(&own), "{report}");

        tenant.sets.delete("team");
        eventually_eq("the gauge of a deleted set", None, || gauge("clusterset_used", "cpu"));
    }
}

#[test]
fn the_demo_shows_a_defaulted_and_a_refused_cluster() {
    let project = Project::offline();
    let demo = Demo::start(&project, &[]);
    let refusal = demo.daemon.await_run("clusterset", |run| run["verdict"]["allowed"] == false);
    assert!(refusal["verdict"]["message"].as_str().unwrap().contains("8 asked for is over the cap of 8"), "{refusal}");

    let get = |resource: &str, name: &str| demo.kube.api(resource, "virtual-clusters").get(name).unwrap_or_default();
    assert_eq!(get("clusters.k3k.io", "load-test"), Value::Null);
    assert_eq!(get("clusters.k3k.io", "dev")["spec"]["clusterLimit"]["workerLimit"]["cpu"], "500m");
    assert_eq!(get("pods", "dev-agent-0")["spec"]["containers"][0]["resources"]["limits"]["cpu"], "500m");
    eventually_eq("the owner", "dev", || {
        get("secrets", "dev-bootstrap")["metadata"]["ownerReferences"][0]["name"].take()
    });
}

#[test]
fn in_the_default_shared_mode_each_selected_node_counts_as_an_agent() {
    for tenant in tenants("clusterset") {
        let pool = json!({"example.com/pool": tenant.target});
        let shared = |worker: u32| {
            let limits = json!({"serverLimit": {"cpu": 1}, "workerLimit": {"cpu": worker}});
            json!({"mode": null, "clusterLimit": limits, "nodeSelector": pool})
        };
        let has_modes = tenant.try_out_cluster(shared(1)).ok()["spec"]["mode"] == "shared";
        let daemon = govern(&tenant, json!({"maxLimits": {"cpu": 2}}));
        if !has_modes {
            // The first edition of the CRDs knows only virtual Clusters, and this one has no agents.
            tenant.create_cluster("large", shared(64)).ok();
            continue;
        }
        tenant.create_cluster("large", shared(64)).is_refused_with("65 asked for is over the cap of 2");
        tenant.create_cluster("small", shared(1)).ok();

        for index in 0..3 {
            let name = format!("{}-{index}", tenant.target);
            tenant.kube.api("nodes", "").create(json!({"metadata": {"name": name, "labels": pool}}));
        }
        tenant.sets.patch("team", json!({"metadata": {"labels": {"count": "again"}}}));
        eventually_eq("the summary", "cpu 4/2", || tenant.sets.get("team").unwrap()["status"]["summary"].take());
        tenant.clusters.patch("small", json!({"spec": {"agents": 7}}));
        tenant.clusters.try_patch("small", json!({"spec": {"servers": 2}})).is_refused_with("5 asked for");

        // As with a chore file that was edited under the first release.
        let version = daemon.chore("clusterset")["version"].clone();
        tenant.edit_chore("clusterset", |file| {
            file["permissions"].as_array_mut().unwrap().retain(|grant| grant["resource"] != "nodes");
        });
        eventually("the reload", || daemon.chore("clusterset")["version"] != version);
        tenant.create_cluster("large", shared(64)).is_refused_with("2 used by other Clusters + 65 asked for");
    }
}
