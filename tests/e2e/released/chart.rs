//! The values of the Helm chart.

use std::fs;

use regex::Regex;
use serde_json::json;

use super::schemas::assert_declares_all;
use super::{assert_holds, document};
use crate::chart::{Release, find};
use crate::fleet::{items, text};
use crate::support::{Project, repo_path, yaml_documents};

#[test]
fn the_schema_keeps_every_value() {
    let schema = fs::read_to_string(repo_path("charts/kubechore/values.schema.json")).unwrap();
    assert_declares_all(&serde_json::from_str(&schema).unwrap(), "chart/values.schema.yaml");
}

#[test]
fn the_released_defaults_still_render() {
    let Some(release) = Release::new(Project::offline(), document("chart/values.yaml")) else { return };
    let objects = release.render();
    assert_eq!(find(&objects, "Deployment", "kubechore")["spec"]["replicas"], 2);
    assert!(find(&objects, "ConfigMap", "kubechore-chores")["data"]["heartbeat.rhai"].is_string());
}

/// The chart refuses a param that a bundled chore lacks, or whose default has another type.
#[test]
fn the_bundled_chores_take_every_released_param() {
    let values = document("chart/bundled-params.yaml");
    let Some(release) = Release::new(Project::offline(), values.clone()) else { return };
    let objects = release.render();
    let files = &find(&objects, "ConfigMap", "kubechore-chores")["data"];
    for (name, chore) in values["chores"].as_object().unwrap() {
        let installed = yaml_documents(text(&files[format!("{name}.yaml")])).remove(0);
        assert_holds(&installed["params"], &chore["params"], name);
    }
}

#[test]
fn every_value_is_accepted_and_reaches_the_manifests() {
    let values = document("chart/every-value.yaml");
    let Some(release) = Release::new(Project::offline(), values.clone()) else { return };
    let objects = release.render();

    let mark = Regex::new("kept(-[a-z]+)+").unwrap();
    let marks = |text: String| mark.find_iter(&text).map(|found| found.as_str().to_owned()).collect::<Vec<_>>();
    let (mut given, rendered) = (marks(values.to_string()), marks(json!(objects).to_string()));
    assert!(!given.is_empty());
    given.retain(|mark| !rendered.contains(mark));
    assert!(given.is_empty(), "these reach no manifest: {given:?}");

    // Numbers, switches and fixed words can't carry a mark.
    let deployment = &find(&objects, "Deployment", "kubechore")["spec"];
    let container = &deployment["template"]["spec"]["containers"][0];
    assert_holds(deployment, &json!({"replicas": 5}), "spec");
    assert_holds(container, &json!({"imagePullPolicy": "Never"}), "container");
    for flag in ["--workers=3", "--log-format=text", "--listen=[::]:8080", "--tls-ca=/etc/kubechore/tls/ca.crt"] {
        assert!(items(&container["args"]).contains(&json!(flag)), "{flag} is not in {}", container["args"]);
    }
    assert_eq!(find(&objects, "ServiceMonitor", "kubechore")["spec"]["endpoints"][0]["interval"], "47s");
}
