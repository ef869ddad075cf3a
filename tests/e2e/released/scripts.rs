//! Scripts, chore files, test files and a config that worked with the release, and the functions that it offered.

use std::path::Path;

use regex::Regex;

use super::surface::Surface;
use super::{document, fixture, fixture_path};
use crate::fleet::{items, text};
use crate::support::{Output, Project};

/// Runs a command that sends nothing on the kept chores.
fn on_kept_chores(args: &[&str]) -> Output {
    let [chores, config] = ["chores", "config.yaml"].map(|file| fixture_path(file).display().to_string());
    Project::offline().cli(&[args, &["--scripts", &chores, "--schedules", &chores, "--config", &config]].concat())
}

fn kept_files() -> Vec<String> {
    let files = fixture_path("chores").read_dir().unwrap();
    files.map(|file| file.unwrap().file_name().into_string().unwrap()).collect()
}

#[test]
fn the_kept_chores_load_under_the_kept_config() {
    // A later release may warn of more, since a warning keeps no chore from loading.
    let report = on_kept_chores(&["check", "--allow-warnings", "-o", "json"]).success().json();
    let chore_files = kept_files().into_iter().filter(|file| file.ends_with(".yaml") && !file.ends_with(".test.yaml"));
    assert_eq!(report["chores"], chore_files.count());
}

#[test]
fn every_case_of_the_kept_tests_passes() {
    let test_files = kept_files().into_iter().filter(|file| file.ends_with(".test.yaml"));
    let cases = test_files.map(|file| items(&document(&format!("chores/{file}"))["cases"]).len());
    on_kept_chores(&["test"]).success().says(&format!("\n{} passed, 0 failed", cases.sum::<usize>()));
}

#[test]
fn a_recording_replays() {
    let project = Project::offline();
    project.chore("sample", &fixture("sample/sample.yaml"), &fixture("sample/sample.rhai"));
    project.write("scripts/sample.test.yaml", &fixture("sample/sample.test.yaml"));
    project.cli(&["test"]).success().says("1 passed");
}

#[test]
fn every_function_and_property_keeps_its_name_and_arities() {
    let project = Project::offline();
    let written = project.cli(&["definitions", "-o", "json"]).success().json();
    let declaration = Regex::new(r"(?m)^fn ([^(]+)\((.*?)\)(?: ->.*)?;\r?$").unwrap();
    let mut surface = Surface::default();
    for file in items(&written["files"]).iter().map(text) {
        let name = Path::new(file).file_name().unwrap().to_str().unwrap();
        let Some(module) = name.strip_suffix(".d.rhai") else { continue };
        // Rhai writes global functions to files such as `__static__`.
        let prefix = if module.starts_with("__") { String::new() } else { format!("{module}::") };
        for found in declaration.captures_iter(&project.read(file)) {
            surface.add(&format!("{prefix}{}", &found[1]), found[2].matches(": ").count().to_string());
        }
    }
    surface.assert_keeps_listed("functions");
}
