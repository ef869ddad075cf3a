//! The cluster changes, fails or loses the run between two steps.

use serde_json::json;

use super::{LIVE, Landscape, protect, shoot, verdict};
use crate::fleet::keb::{instance, provisioner};
use crate::fleet::{changes, fails, succeeds};
use crate::support::{Mishap, Process, Proxy, Request};

fn confirm_and_delete(shoots: &crate::support::Api, name: &str) {
    shoots.patch(name, json!({"metadata": {"annotations": {"confirmation.gardener.cloud/deletion": "true"}}}));
    shoots.delete(name);
}

fn is(method: &'static str, path: &'static str) -> impl Fn(&Request) -> bool + Send + 'static {
    move |request| request.method == method && request.path.ends_with(path)
}

#[test]
fn the_shoot_is_read_afresh_before_every_step() {
    let Some(land) = Landscape::new(vec![instance("marked", "deprovisioning")]) else { return };
    land.add_shoots(&["gone", "marked", "replaced"]);
    for name in ["early", "late", "removed-by-provisioner"] {
        land.add_provisioned(name);
    }
    let mut shoots = Some(land.shoots.clone());
    land.keb.interfere(move |_, _| {
        let shoots = shoots.take()?;
        protect(&shoots, "early", "true");
        protect(&shoots, "marked", "true");
        confirm_and_delete(&shoots, "gone");
        confirm_and_delete(&shoots, "replaced");
        shoots.create(shoot("replaced"));
        None
    });
    let shoots = land.shoots.clone();
    let provisioner = provisioner(move |id| {
        if id == "late" {
            protect(&shoots, id, "true")
        } else {
            confirm_and_delete(&shoots, id)
        }
        None
    });
    land.configure(json!({"provisionerUrl": provisioner.url}));

    let record = succeeds(&land.project, LIVE);

    // A Runtime must go even when its Shoot has, or it would bring the Shoot back.
    assert_eq!(changes(&record), ["POST", "POST", "delete runtimes/runtime-of-removed-by-provisioner"]);
    assert_eq!(land.shoots.names(), ["early", "late", "marked", "replaced"]);
    assert_eq!(verdict(&record, "gone"), "keep: it is already gone");
    assert_eq!(verdict(&record, "replaced"), "keep: another Shoot has taken its name");
}

#[test]
fn a_label_added_in_the_last_moment_saves_the_shoot_and_another_change_does_not() {
    let Some(land) = Landscape::new(vec![]) else { return };
    let proxy = Proxy::start(land.kube);
    for (method, label, survives) in [("PATCH", "true", true), ("DELETE", "true", true), ("DELETE", "false", false)] {
        land.add_shoots(&["a"]);
        proxy.stall_at(is(method, "/shoots/a"));
        let run = Process::spawn(&mut land.project.through(&proxy.kube).command(&[&["run"], LIVE].concat()));
        proxy.await_stall();
        protect(&land.shoots, "a", label);
        proxy.heal();

        assert_eq!(run.wait().success(), !survives, "{}", run.logs());
        assert_eq!(land.shoots.get("a").is_some(), survives, "{method} with {label}");
        if survives {
            confirm_and_delete(&land.shoots, "a");
        }
    }
}

#[test]
fn a_shoot_stays_while_its_runtime_cannot_be_found_or_deleted() {
    let Some(land) = Landscape::new(vec![]) else { return };
    let proxy = Proxy::start(land.kube);
    let project = land.project.through(&proxy.kube);
    land.add_provisioned("a");
    land.add_provisioned("b");

    proxy.inject(Mishap::Status(403), usize::MAX, is("GET", "/runtimes"));
    fails(&project, LIVE, "nothing was deleted");
    assert_eq!(land.shoots.names(), ["a", "b"]);

    proxy.heal();
    proxy.inject(Mishap::Status(403), usize::MAX, is("DELETE", "/runtime-of-a"));
    fails(&project, LIVE, "1 of 2 Shoots failed");
    assert_eq!(land.shoots.names(), ["a"]);
}

#[test]
fn a_run_that_is_killed_halfway_is_finished_by_the_next() {
    let Some(land) = Landscape::new(vec![]) else { return };
    let proxy = Proxy::start(land.kube);
    land.add_provisioned("a");
    proxy.stall_at(is("DELETE", "/shoots/a"));
    let run = Process::spawn(&mut land.project.through(&proxy.kube).command(&[&["run"], LIVE].concat()));
    proxy.await_stall();
    run.kill();
    assert_eq!((land.shoots.names().len(), land.runtimes.names().len()), (1, 0));

    succeeds(&land.project, LIVE);

    assert_eq!(land.shoots.names(), [""; 0]);
}
