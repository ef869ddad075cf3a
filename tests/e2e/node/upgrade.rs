//! From the chart and the binary of the first release.

use std::process::Command;

use serde_json::json;

use super::Installation;
use crate::support::{Node, eventually, repo_path, run};

const RELEASE: &str = "8ac7084";

#[test]
#[ignore = "it builds the first release, which takes minutes"]
fn an_upgrade_from_the_first_release_keeps_state_edits_and_policies() {
    // Before the thread moves into the node's network, from where no crate can be fetched.
    let source = repo_path(&format!("target/{RELEASE}"));
    let build = format!(
        "mkdir -p \"$1\" && git archive {RELEASE} | tar -xC \"$1\" && cd \"$1\" && cargo build --locked --target-dir target"
    );
    run(Command::new("sh").current_dir(repo_path("")).args(["-c", &build, "build"]).arg(&source)).success();
    let Some(mut site) = Installation::new() else { return };
    site.node.add_image(&format!("{}:{RELEASE}", Node::IMAGE), source.join("target/debug/kubechore").to_str().unwrap());

    let counter = json!({"source": r#"state::set("first", state::get("first") ?? params.release); state::get("first")"#, "params": {"release": "old"}, "triggers": [{"cron": "@every 1s"}]});
    site.release.chart = source.join("charts/kubechore");
    site.deploy(json!({"image": {"tag": RELEASE}, "chores": {"counter": counter, "hello": {"source": "1"}, "old": site.policy("a")}}));
    eventually("the old policy", || site.try_out("a").ends_with("no a"));
    let maps = site.node.api("configmaps", &site.project.namespace);
    eventually("the state", || maps.names().iter().any(|name| name.starts_with("kubechore-state-counter")));
    site.kubectl(&["patch", "configmap", "kubechore-chores", "--patch", r#"{"data": {"hello.rhai": "\"edited\""}}"#]);
    site.project.cli(&["status"]).exits(1).says("upgrade the chart");

    site.release.chart = repo_path("charts/kubechore");
    let chores = json!({"counter": {"params": {"release": "new"}}, "new": site.policy("b")});
    site.deploy(json!({"image": {"tag": null}, "chores": chores})).says("hello.rhai: kept");
    site.assert_denies("a");
    site.assert_denies("b");
    site.await_result("counter", "old");
    site.await_result("hello", "edited");
}
