//! What a team sees and may do through the API and the commands.

use serde_json::{Value, json};

use super::Platform;
use crate::console::browser::Browser;
use crate::console::open;
use crate::support::{Process, Response, eventually};

const DELETER: &str = "{approval: always, permissions: [{resource: configmaps, verbs: [get, delete]}]}";

fn column(answer: Response, field: &str) -> Vec<Value> {
    let mut values = Vec::from_iter(answer.ok()["items"].as_array().unwrap().iter().map(|item| item[field].clone()));
    values.dedup();
    values
}

#[test]
fn a_team_views_runs_pauses_and_approves_its_own_chores_and_gets_no_hint_of_others() {
    let Some(platform) = Platform::with_tenants("") else { return };
    let (daemon, red, blue) = (platform.serve(&[]), platform.team(), platform.team());
    platform.project.write("schedules/Broken Name.yaml", "");
    for team in [&red, &blue] {
        platform.kube.api("configmaps", &team.name).create(json!({"metadata": {"name": "old"}}));
        team.folder.chore("job", DELETER, r#"kube("configmaps", "$NS").delete("old")"#);
        platform.ship(&daemon, team, "job");
    }
    let (member, own, foreign) = (platform.member(&daemon, &red.name), red.chore("job"), blue.chore("job"));
    let arguments = ["--server", &daemon.api.url, "--token", member.token.as_ref().unwrap()];
    let cli = |command: &[&str]| red.folder.cli(&[command, &arguments].concat());
    eventually("the binding", || member.get("/v1/status").status == 200);
    let follower = Process::spawn(&mut red.folder.command(&[&["runs", "--follow"][..], &arguments].concat()));

    let id = |answer: Response| answer.json()["id"].as_str().unwrap().to_owned();
    let (foreign_plan, daemons_run) = (id(daemon.run(&foreign, "")), id(daemon.run("own", "")));
    let hidden = |run: &str| {
        let answers = [
            member.get(&format!("/v1/runs/{run}")),
            member.get(&format!("/v1/runs/{run}/recording")),
            member.post(&format!("/v1/runs/{run}/approve"), ""),
            member.post(&format!("/v1/runs/{run}/reject"), ""),
            member.post(&format!("/v1/runs/{run}/cancel"), ""),
        ];
        answers.map(|answer| (answer.status, answer.body.replace(run, "")))
    };
    let absent = hidden("0123456789abcdef");
    assert!(absent.iter().all(|(status, _)| *status == 404));
    assert_eq!([hidden(&foreign_plan), hidden(&daemons_run)], [absent.clone(), absent]);
    let foreign_run = id(daemon.api.post(&format!("/v1/runs/{foreign_plan}/approve"), ""));

    let about = |tenant: &str| {
        let path = format!("/v1/chores/{tenant}.job");
        let posts = ["run", "pause", "resume", "accept"].map(|verb| member.post(&format!("{path}/{verb}"), ""));
        Vec::from_iter(posts.iter().chain([&member.get(&path)]).map(|it| (it.status, it.body.replace(tenant, ""))))
    };
    assert_eq!(about(&blue.name), about("no-such-tenant"));
    assert!(!member.get(&format!("/v1/chores/{}", blue.chore("jo"))).body.contains(&foreign));
    for path in ["/v1/chores/own/run", "/v1/pause", "/v1/resume", "/v1/eval"] {
        assert_eq!(member.post(path, "").status, 403);
    }

    cli(&["pause", "job"]).says("NAMESPACE.NAME");
    cli(&["status", "job"]).says(&format!("did you mean `{own}`"));
    cli(&["pause", &own]).success();
    cli(&["resume", &own]).success();
    let plan = id(member.post(&format!("/v1/chores/{own}/run"), ""));
    cli(&["approve", &plan]).success();
    assert_eq!(platform.kube.api("configmaps", &red.name).get("old"), None);
    assert!(!cli(&["status"]).success().says(&own).text().contains(&blue.name));
    assert_eq!(column(member.get("/v1/chores"), "name"), [&*own]);
    assert_eq!(member.get("/v1/status").ok()["problems"], json!([]));
    follower.await_log(&own);
    assert!(!follower.logs().contains(&blue.name) && !follower.logs().contains(&daemons_run));

    // After a restart, these come from the journal.
    daemon.signal("TERM");
    daemon.wait();
    std::fs::remove_file(platform.project.path("schedules/Broken Name.yaml")).unwrap();
    let daemon = platform.serve(&[]);
    let member = daemon.api.with_token(member.token.as_ref().unwrap());
    eventually("the tenants", || daemon.chore(&own).is_object() && daemon.chore(&foreign).is_object());
    assert_eq!(daemon.api.get(&format!("/v1/runs/{foreign_run}")).status, 200);
    assert_eq!(member.get(&format!("/v1/runs/{foreign_run}")).status, 404);
    assert_eq!(column(member.get(&format!("/v1/runs?object=configmaps/{}/old", red.name)), "chore"), [&*own]);
    for query in [format!("chore={foreign}"), "chore=own".into(), format!("object=configmaps/{}/old", blue.name)] {
        assert!(column(member.get(&format!("/v1/runs?{query}")), "id").is_empty());
    }
    assert!(column(member.get("/v1/runs"), "chore").iter().all(|chore| *chore == own));
}

#[test]
fn the_console_gives_a_team_just_its_chores_pauses_and_controls() {
    let Some(platform) = Platform::with_tenants("") else { return };
    let (mut daemon, red, blue) = (platform.serve(&[]), platform.team(), platform.team());
    for team in [&red, &blue] {
        team.folder.chore("job", "{}", "1");
        platform.ship(&daemon, team, "job");
        daemon.api.post(&format!("/v1/chores/{}/pause", team.chore("job")), "").ok();
    }
    daemon.api = platform.member(&daemon, &red.name);
    eventually("the binding", || daemon.api.get("/v1/status").status == 200);
    for path in [format!("undo?chore={}&since=1h", blue.chore("job")), format!("chores/{}/edit", blue.chore("job"))] {
        assert_eq!(daemon.api.get(&format!("/v1/{path}")).status, 404);
    }
    assert_eq!(daemon.api.post(&format!("/v1/chores/{}/plan", blue.chore("job")), "").status, 403);

    let Some(browser) = Browser::start() else { return };
    open(&browser, &daemon, "");
    browser.sees(".off", "Pause all is off");
    assert_eq!(browser.texts(".chores .row-link, .concerns .name"), [red.chore("job"), red.chore("job")]);
    browser.click(".chores a", "job");
    browser.click("button", "Resume");
    assert!(!browser.texts("body")[0].contains(&blue.name));
    browser.click("dialog button", "Resume");
    browser.sees(".title .badge", "active");
}
