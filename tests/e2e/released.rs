//! The two promises against the release 8ac7084: what worked with it keeps working, and what it stored opens whole.
//!
//! The fixtures in `released/8ac7084` never change. If a test here fails, mend the product or add a migration.

mod answers;
mod certificate;
mod chart;
mod commands;
mod history;
mod last_good;
mod ledger;
mod metrics;
mod schemas;
mod scripts;
mod slots;
mod state;
mod surface;

use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;

use serde_json::{Map, Value, json};

use crate::fleet::text;
use crate::support::{Kube, Mock, Project, Reply, repo_path, yaml_documents};

/// The one public Rust item. These tests don't compile once it is gone or has another signature.
const _: fn() -> ExitCode = kubechore::main;

fn fixture_path(file: &str) -> PathBuf {
    repo_path("tests/e2e/released/8ac7084").join(file)
}

fn fixture(file: &str) -> String {
    fs::read_to_string(fixture_path(file)).unwrap_or_else(|error| panic!("{file}: {error}"))
}

/// A fixture that holds one YAML or JSON document.
fn document(file: &str) -> Value {
    yaml_documents(&fixture(file)).remove(0)
}

/// Creates the objects of a fixture in the project's namespace, as if the release had run there.
fn restore(kube: &Kube, project: &Project, file: &str) {
    for object in yaml_documents(&fixture(file)) {
        let resource = format!("{}s", text(&object["kind"]).to_lowercase());
        kube.api(&resource, &project.namespace).create(object);
    }
}

/// The keys and values in a fixture's ConfigMaps, read as format 1 with no help from the product.
fn entries(file: &str) -> Map<String, Value> {
    let mut entries = Map::new();
    for config_map in yaml_documents(&fixture(file)) {
        for (_, entry) in config_map["data"].as_object().unwrap().iter().filter(|(field, _)| *field != "format") {
            let entry: Value = serde_json::from_str(text(entry)).unwrap();
            entries.insert(text(&entry["key"]).into(), entry["value"].clone());
        }
    }
    assert!(!entries.is_empty(), "{file} has no entry");
    entries
}

/// Asserts that `present` has all of `released`. Its maps may have more keys, at any depth.
#[track_caller]
fn assert_holds(present: &Value, released: &Value, path: &str) {
    match (present, released) {
        (Value::Object(present), Value::Object(released)) => {
            for (key, value) in released {
                let Some(found) = present.get(key) else { panic!("{path}.{key} is gone") };
                assert_holds(found, value, &format!("{path}.{key}"));
            }
        }
        (Value::Array(present), Value::Array(released)) => {
            assert_eq!(present.len(), released.len(), "the length of {path}");
            for (index, (found, value)) in present.iter().zip(released).enumerate() {
                assert_holds(found, value, &format!("{path}[{index}]"));
            }
        }
        _ => assert_eq!(present, released, "{path}"),
    }
}

/// Adds the chore `sample`, and returns the server that it calls.
fn add_sample(project: &Project) -> Mock {
    let sink = Mock::start(|_| Reply::json(200, json!({"text": "hello"})));
    let chore = fixture("sample/sample.yaml").replace(r#"sink: """#, &format!(r#"sink: "{}""#, sink.url));
    project.chore("sample", &chore, &fixture("sample/sample.rhai"));
    sink
}
