//! The durable store.

use super::*;
use crate::support::{Mishap, Proxy, control_plane};

#[test]
fn state_outlives_a_kill_and_is_shared_by_name() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    project.chore(
        "writer",
        "{}",
        r#"state::set("a/ü 1", #{n: [1, 2.5]}); state::set("a/2", 2); state::set("b", 3); state::remove("a/2");"#,
    );
    let daemon = project.serve(&[]);
    result(daemon.run("writer", "").json());
    daemon.kill();
    let script = r#"[state::entries("a/"), state::get("b"), state::get("a/2")]"#;
    assert_eq!(result(run(&project, "stateName: writer", script, &[])), json!([{"a/ü 1": {"n": [1, 2.5]}}, 3, null]));
    assert_eq!(result(run(&project, "{}", script, &[])), json!([{}, null, null]));
}

#[test]
fn updates_from_several_processes_lose_no_increment() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    project.chore("count", "limits: {timeout: 5m}", r#"for n in 0..25 { state::update("n", |n| (n ?? 0) + 1); }"#);
    std::thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(|| project.cli(&["run", "count"]).success()))));
    assert_eq!(result(run(&project, "stateName: count", r#"state::get("n")"#, &[])), 100);
}

#[test]
fn updates_of_many_keys_from_several_processes_lose_no_increment() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let script =
        r#"let keys = []; for n in 0..60 { keys.push(`${n}`); } state::update_all(keys, |n, key| (n ?? 0) + 1);"#;
    project.chore("count", "limits: {timeout: 5m}", script);
    std::thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(|| project.cli(&["run", "count"]).success()))));
    assert_eq!(result(run(&project, "stateName: count", "state::entries().values()", &[])), json!(vec![4; 60]));
}

/// The layout of format 1, written out here so that a change to it fails a test.
fn shards(store: &str, entries: impl Iterator<Item = (String, Value)>) -> Vec<Value> {
    let mut shards = std::collections::BTreeMap::new();
    for (key, value) in entries {
        let hash = stored_field(&key);
        let name = format!("kubechore-state-{store}-{}", &hash[..2]);
        let empty =
            || json!({"metadata": {"name": name, "labels": {"kubechore.dev/state": store}}, "data": {"format": "1"}});
        shards.entry(name.clone()).or_insert_with(empty)["data"][hash] =
            json!({"key": key, "value": value}).to_string().into();
    }
    shards.into_values().collect()
}

#[test]
fn a_store_of_format_1_holds_20000_keys_of_500_bytes() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let maps = kube.api("configmaps", &project.namespace);
    for shard in shards("job", (1..20_000).map(|n| (format!("key-{n}"), json!("x".repeat(500))))) {
        maps.create(shard);
    }
    let script =
        r#"state::set("key-0", state::get("key-19999")); let all = state::entries(); [all.len(), all["key-0"].len()]"#;
    assert_eq!(result(run(&project, "limits: {timeout: 5m}", script, &[])), json!([20_000, 500]));
    kube.client.send("DELETE", &maps.path, &[], "").ok();
}

#[test]
fn a_store_of_a_later_format_is_refused_and_left_alone() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let maps = kube.api("configmaps", &project.namespace);
    let mut shard = shards("job", [("a".into(), json!(1))].into_iter()).remove(0);
    shard["data"]["format"] = json!("2");
    maps.create(shard);
    let stored = maps.list();
    let too_large = r#"let text = ""; text.pad(70000, "x"); state::set("b", text)"#;
    let script =
        kinds_of(&[r#"state::get("a")"#, r#"state::set("a", 2)"#, "state::entries()", r#"state::get("")"#, too_large]);
    assert_eq!(result(run(&project, "{}", &script, &[])), json!(vec!["Invalid"; 5]));
    assert_eq!(maps.list(), stored);
}

#[test]
fn a_write_that_gets_no_clear_answer_is_in_the_record_as_uncertain() {
    let Some(kube) = control_plane() else { return };
    let proxy = Proxy::start(kube);
    let project = Project::on(kube).through(&proxy.kube);
    // The first write makes the shard, and the others patch it.
    for (call, verb) in [(r#"set("a", 1)"#, "set"), (r#"update("a", |n| n + 1)"#, "set"), (r#"remove("a")"#, "remove")]
    {
        proxy.inject(Mishap::DropReply, 1, |request| request.method != "GET");
        let record = run(&project, "{}", &format!("state::{call}"), &[]);
        assert_eq!(record["error"]["kind"], "Unavailable", "{record:#}");
        let [change] = &record["changes"].as_array().unwrap()[..] else { panic!("{record:#}") };
        assert_eq!(json!([change["verb"], change["name"], change["uncertain"]]), json!([verb, "a", true]));
    }
    proxy.inject(Mishap::Status(403), 1, |request| request.method != "GET");
    assert_eq!(run(&project, "{}", r#"state::set("a", 1)"#, &[])["changes"], json!([]));
}

#[test]
fn a_run_that_writes_one_key_again_and_again_ends_at_its_limit_and_is_not_retried() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let yaml = "triggers: [{startup: true, retries: 3}]\nlimits: {stateBytes: 1Mi}";
    let script = text_of(60_000) + r#"for n in 0..1000 { state::set("k", text + n); }"#;
    let daemon = project.chore("job", yaml, &script).serve(&[]);
    await_impaired(&daemon, "job", "stopped", "raise `limits.stateBytes`");
    // The first write is free, and 18 of 60 KB come to 1 MiB.
    assert_eq!(daemon.await_run("job", |_| true)["changes"].as_array().unwrap().len(), 1 + 18);
}

#[test]
fn the_rate_slows_state_writes_and_its_pauses_are_not_part_of_the_runs_time() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    // At two thirds of the rate, each write costs 11 s. So the last waits for 14 s, past a burst of 30 s.
    let script = text_of(60_000) + r#"for n in 0..5 { state::set(`key-${n}`, text); }"#;
    let daemon = project.chore("job", "limits: {timeout: 10s}", &script).serve(&["--state-rate", "8Ki"]);
    let record = daemon.run("job", "").json();
    assert!(record["durationMs"].as_u64() > Some(10_000) && record["status"] == "succeeded", "{}", record["error"]);
    await_impaired(&daemon, "job", "slowed", "state writes are slowed");
}

#[test]
fn many_keys_take_one_write_for_each_shard_and_a_store_larger_than_the_runs_memory_can_be_gone_through() {
    let Some(kube) = control_plane() else { return };
    let proxy = Proxy::start(kube);
    let project = Project::on(kube).through(&proxy.kube);
    let fill = text_of(3000)
        + r#"let all = #{ "one/a": 1 }; for n in 0..2000 { all[`many/${n}`] = text; } state::set_all(all)"#;
    result(run(&project, "limits: {timeout: 5m}", &fill, &[]));
    assert!(proxy.count(|request| request.method != "GET" && !request.is_bookkeeping()) <= 256);

    let small = "limits: {timeout: 5m, memory: 2Mi}";
    let read = r#"let bytes = 0; for entry in state::scan("many/") { bytes += entry.value.len(); } [bytes, state::entries("one/")]"#;
    assert_eq!(result(run(&project, small, read, &[])), json!([6_000_000, {"one/a": 1}]));
    let planned = r#"state::set_all(#{ "one/a": (), "one/b": 2, "many/7": "" }); "#.to_owned() + read;
    assert_eq!(result(run(&project, small, &planned, &["--dry-run"])), json!([5_997_000, {"one/b": 2}]));
    assert_eq!(run(&project, small, "state::entries()", &[])["error"]["kind"], "MemoryLimit");
    kube.client.send("DELETE", &kube.api("configmaps", &project.namespace).path, &[], "").ok();
}

#[test]
fn a_damaged_entry_harms_no_other_and_set_or_remove_mends_it() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let maps = kube.api("configmaps", &project.namespace);
    for mut shard in shards("job", ["a", "b", "c"].map(|key| (key.into(), json!(1))).into_iter()) {
        for field in ["a", "b"].map(stored_field) {
            shard["data"].get_mut(field).into_iter().for_each(|text| *text = json!("{\"key\":"));
        }
        maps.create(shard);
    }
    let listed = run(&project, "{}", "state::entries()", &[]);
    assert_eq!(listed["logs"].to_string().matches("is damaged").count(), 2);
    assert_eq!(result(listed), json!({"c": 1}));
    let updated = run(
        &project,
        "{}",
        r#"state::update_all(["a", "c", "d"], |value, key| value ?? 1); state::entries()"#,
        &["--dry-run"],
    );
    assert_eq!((&updated["status"], &updated["result"]), (&json!("failed"), &json!({"c": 1, "d": 1})));
    let calls =
        [r#"state::get("a")"#, r#"state::update("a", |old| 2)"#, r#"state::set("a", 2)"#, r#"state::remove("b")"#];
    assert_eq!(result(run(&project, "{}", &kinds_of(&calls), &[])), json!(["Invalid", "Invalid", "ok", "ok"]));
    let listed = run(&project, "{}", "state::entries()", &[]);
    assert_eq!(json!([listed["result"], listed["logs"]]), json!([{"a": 2, "c": 1}, []]));
}

#[test]
fn the_state_command_reads_and_writes_what_scripts_do_and_a_bad_import_stores_nothing() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let state = |args: &[&str]| project.cli(&[&["state"], args].concat());
    result(run(&project, "", r#"state::set("a/1", #{n: 1}); state::set("b", "text");"#, &[]));
    state(&["set", "job", "a/2", "-2"]).success();
    state(&["set", "job", "a/3", "text"]).exits(2).says("needs its quotes");
    state(&["remove", "job", "b"]).success();
    state(&["get", "job", "b"]).exits(1).says("has no key `b`");
    assert_eq!(state(&["get", "job", "a/1"]).success().json(), json!({"n": 1}));
    assert_eq!(state(&["list", "job", "--prefix=a/"]).success().stdout, "a/1\na/2\n");

    project.write("bad.json", &json!({"version": 1, "entries": {"fine": 1, "x".repeat(600): 1}}).to_string());
    state(&["import", "copy", "bad.json"]).exits(1).says("nothing was stored");
    assert_eq!(state(&["list"]).success().stdout, "job\n");
    project.write("export.json", &state(&["export", "job"]).success().stdout);
    state(&["import", "copy", "export.json"]).success();
    assert_eq!(
        result(run(&project, "stateName: copy", r#"state::entries("")"#, &[])),
        json!({"a/1": {"n": 1}, "a/2": -2})
    );
}
