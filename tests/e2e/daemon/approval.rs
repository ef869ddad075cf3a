//! Plans that wait for a person.

use super::*;
use crate::api::client;
use crate::support::{Mock, Reply, Response, control_plane};

fn careful(approval: &str) -> String {
    format!("{}approval: {approval}\n", granting(&["configmaps"]))
}

#[track_caller]
fn ask(daemon: &Daemon) -> Value {
    let answer = daemon.run("job", "");
    assert_eq!((answer.status, &answer.json()["status"]), (202, &json!("pending")), "{}", answer.body);
    answer.json()
}

fn approve(daemon: &Daemon, plan: &Value) -> Response {
    daemon.api.post(&format!("/v1/runs/{}/approve", id(plan)), "")
}

#[test]
fn a_plan_over_the_threshold_waits_through_a_restart_and_is_carried_out_once() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let maps = kube.api("configmaps", &project.namespace);
    let daemon = project.chore("job", &careful("{over: {deletes: 2}}"), DELETE_ALL).serve(&[]);
    fill(&maps, 2);
    assert_eq!((daemon.run("job", "").status, left(&maps).len()), (200, 0));
    fill(&maps, 3);
    let plan = ask(&daemon);
    project.cli(&["run", "job"]).exits(1).says("needs approval").says("--force");

    let daemon = restart(&project, daemon, &[]);
    eventually_eq("the plans that wait", json!([plan["id"]]), || daemon.chore("job")["pending"].clone());
    assert_eq!(left(&maps).len(), 3);
    maps.delete("item-0");
    client(&project, &daemon, &["approve", id(&plan)]).success().says("Done: 2 deleted");
    assert!(approve(&daemon, &plan).body.contains("static-token approved it"));
    assert_eq!(daemon.chore("job")["pending"], json!([]));
}

#[test]
fn a_plan_says_so_when_what_is_left_of_the_budget_is_too_little_for_it() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let maps = kube.api("configmaps", &project.namespace);
    let daemon = project.chore("job", &(careful("always") + "budget: {deletes: 5}"), DELETE_ALL).serve(&[]);
    let warns = |plan: &Value| plan["reason"].as_str().unwrap().contains("exceeds its `budget` of 5 deletes");
    fill(&maps, 3);
    let first = ask(&daemon);
    assert!(!warns(&first));
    approve(&daemon, &first).ok();
    fill(&maps, 3);
    assert!(warns(&ask(&daemon)));
    assert!(warns(&ask(&restart(&project, daemon, &[]))));
}

#[test]
fn if_the_script_would_do_something_new_nothing_is_changed_and_the_new_plan_waits() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let maps = kube.api("configmaps", &project.namespace);
    fill(&maps, 2);
    let daemon = project.chore("job", &careful("always"), DELETE_ALL).serve(&[]);
    let mut plan = ask(&daemon);
    for replaced in [false, true] {
        if replaced {
            maps.delete("new");
        }
        maps.create(named("new"));
        let stale = approve(&daemon, &plan);
        assert_eq!((stale.status, left(&maps).len()), (409, 3));
        assert_eq!(approve(&daemon, &plan).json()["error"]["kind"], "Conflict");
        plan = stale.json();
        assert_eq!(plan["status"], "pending");
    }
    approve(&daemon, &plan).ok();
    assert!(left(&maps).is_empty());
}

#[test]
fn what_appears_between_the_second_plan_and_the_real_run_ends_that() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let maps = kube.api("configmaps", &project.namespace);
    fill(&maps, 1);
    let (calls, world) = (std::sync::atomic::AtomicUsize::new(0), maps.clone());
    let server = Mock::start(move |_| {
        if calls.fetch_add(1, std::sync::atomic::Ordering::SeqCst) == 2 {
            world.create(named("late"));
        }
        Reply::text(200, "")
    });
    let file = format!(
        "permissions: [{{url: {}}}, {{resource: configmaps, verbs: [list, delete]}}]\napproval: always",
        server.url
    );
    let daemon = project.chore("job", &file, &format!("http::get(\"{}\"); {DELETE_ALL}", server.url)).serve(&[]);
    let real = approve(&daemon, &ask(&daemon));
    assert_eq!(
        (real.status, &real.json()["error"]["kind"], left(&maps)),
        (422, &json!("Unplanned"), vec!["late".into()])
    );
}

#[test]
fn time_new_uids_and_calls_that_change_nothing_make_no_plan_stale() {
    let Some(kube) = control_plane() else { return };
    let (project, sink) = (Project::on(kube), Mock::start(|_| Reply::text(200, "")));
    let maps = kube.api("configmaps", &project.namespace);
    fill(&maps, 1);
    let script = r#"let maps = kube("configmaps", "$NS");
        let owner = maps.create(#{metadata: #{generateName: "owner-"}, data: #{at: `${now()}`}});
        let reference = #{apiVersion: "v1", kind: "ConfigMap", name: owner.metadata.name, uid: owner.metadata.uid};
        maps.apply(#{metadata: #{name: "child", ownerReferences: [reference]}, data: #{dry: `${event.dryRun}`}});
        try { maps.create(#{metadata: #{name: "item-0"}}); } catch {}
        maps.patch("item-0", #{data: #{n: "0"}});
        maps.update("item-0", |map| { map.data.at = `${now()}`; map });
        maps.delete("absent");
        http::post("SINK", #{json: #{at: `${now()}`}});"#;
    let grants = format!("[{{url: {}, methods: [POST]}}, {{resource: configmaps, verbs: {ALL_VERBS}}}]", sink.url);
    let daemon = project
        .chore("job", &format!("permissions: {grants}\napproval: always"), &script.replace("SINK", &sink.url))
        .serve(&[]);
    let plan = ask(&daemon);
    assert!(sink.requests().is_empty());
    maps.patch("item-0", json!({"data": {"other": "change"}}));
    approve(&daemon, &plan).ok();
    assert_eq!(sink.requests()[0].json(), plan["changes"][3]["body"]);
    assert_eq!(maps.get("child").unwrap()["data"]["dry"], "false");
}

#[test]
fn a_plan_ends_when_it_is_rejected_when_it_expires_and_when_its_chore_is_edited() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let maps = kube.api("configmaps", &project.namespace);
    fill(&maps, 1);
    let daemon = project.chore("job", &careful("always"), DELETE_ALL).serve(&[]);
    let assert_ended = |plan: &Value, why: &str| {
        let ended = daemon.await_run("job", |run| run["id"] == plan["id"] && run["status"] == "skipped");
        assert!(ended["reason"].as_str().unwrap().contains(why), "{ended}");
        assert_eq!(approve(&daemon, plan).status, 409);
    };
    let [rejected, voided] = [ask(&daemon), ask(&daemon)];
    client(&project, &daemon, &["reject", id(&rejected)]).success();
    assert_ended(&rejected, "rejected");
    project.write("schedules/job.yaml", &careful("{expires: 1s}"));
    assert_ended(&voided, "edited");
    assert_ended(&ask(&daemon), "expired");
    assert_eq!(left(&maps).len(), 1);
    assert!(!maps.names().iter().any(|name| name.starts_with("kubechore-plan")));
}

#[test]
fn a_cron_trigger_has_one_plan_waiting_however_often_it_fires() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let maps = kube.api("configmaps", &project.namespace);
    fill(&maps, 1);
    let daemon = project.chore("job", &(careful("always") + "triggers: [{cron: '@every 1s'}]"), DELETE_ALL).serve(&[]);
    let plan = daemon.await_run("job", |run| run["status"] == "pending");
    daemon.await_run("job", |run| run["reason"].as_str().is_some_and(|reason| reason.contains(id(&plan))));
    assert_eq!(
        (daemon.chore("job")["pending"].clone(), daemon.chore("job")["health"].clone()),
        (json!([plan["id"]]), json!("ok"))
    );
    assert_eq!(approve(&daemon, &plan).ok()["scheduledAt"], plan["scheduledAt"]);
    assert!(left(&maps).is_empty());
}

#[test]
fn no_decision_is_taken_for_a_dry_run_and_a_plan_that_was_deleted_waits_no_longer() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let maps = kube.api("configmaps", &project.namespace);
    fill(&maps, 1);
    let daemon = project.chore("job", &careful("always"), DELETE_ALL).serve(&[]);
    let plan = ask(&daemon);
    let of_run = ["approve", "reject", "cancel"].map(|verb| format!("runs/{}/{verb}", id(&plan)));
    for path in of_run.iter().map(String::as_str).chain(["chores/job/accept", "chores/job/resume", "resume", "pause"]) {
        assert_eq!(daemon.api.post(&format!("/v1/{path}?dryRun=true"), "").status, 400, "{path}");
    }
    maps.delete(&format!("kubechore-plan-{}", id(&plan)));
    assert_eq!(approve(&daemon, &plan).status, 409);
    assert_eq!((daemon.chore("job")["pending"].take(), left(&maps).len()), (json!([]), 1));
}

#[test]
fn random_values_make_no_plan_differ_from_its_run() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let script = r#"
        let metadata = #{name: `db-${random_text(5)}`, annotations: #{id: uuid()}};
        kube("secrets", "$NS").create(#{metadata: metadata, stringData: #{url: `db://me:${random_text(24)}@host`}}).metadata.name"#;
    let daemon = project.chore("job", &(granting(&["secrets"]) + "approval: always"), script).serve(&[]);
    let plan = ask(&daemon);
    assert_eq!(result(approve(&daemon, &plan).ok()), plan["result"]);
    assert_eq!(json!(kube.api("secrets", &project.namespace).names()), json!([plan["result"]]));
}

#[test]
fn a_failed_item_stops_a_plan_unless_the_chore_says_to_go_on_and_an_error_or_a_limit_always_does() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let maps = kube.api("configmaps", &project.namespace);
    fill(&maps, 3);
    let script = r#"let maps = kube("configmaps", "$NS");
        each(["item-0", "absent", "item-1", "item-2"], |name| { maps.patch(name, #{}); maps.delete(name); });"#;
    let lenient = careful("{over: {deletes: 2}, despiteFailures: true}");
    for (file, script, cause) in [
        (careful("{over: {deletes: 9}}"), script.to_owned(), "set `approval.despiteFailures`"),
        (lenient.clone(), format!(r#"{script} throw "no";"#), "nothing was changed"),
        (format!("{lenient}limits: {{deletes: 1}}"), script.to_owned(), "nothing was changed"),
    ] {
        project.chore("job", &file, &script).cli(&["run", "job"]).exits(1).says(cause);
        assert_eq!(left(&maps).len(), 3);
    }

    let halfway = r#"let maps = kube("configmaps", "$NS");
        each(["item-0", "item-1", "item-2"], |name| { maps.patch(name, #{data: #{doomed: "yes"}}); throw "no"; });"#;
    project.chore("job", &lenient, halfway).cli(&["run", "job"]).exits(1).says("needs approval");
    assert_eq!(maps.get("item-0").unwrap()["data"]["doomed"], Value::Null);

    let daemon = project.chore("job", &lenient, script).serve(&[]);
    let plan = ask(&daemon);
    assert!(plan["reason"].as_str().unwrap().contains("up to the failure: absent"), "{plan}");
    assert_eq!(left(&maps).len(), 3);
    let real = approve(&daemon, &plan).json();

    assert_eq!((&real["status"], left(&maps).len()), (&json!("failed"), 0), "{real}");
}
