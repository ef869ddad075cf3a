//! Holds the code to the table of modules in the docs.

use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

use crate::support::repo_path;

/// The source files at or under `path`, less those that are only for tests.
fn sources(path: &Path) -> Vec<PathBuf> {
    match (path.file_stem().unwrap().to_str(), fs::read_dir(path)) {
        (Some("tests" | "fixtures"), _) => Vec::new(),
        (_, Ok(entries)) => entries.flat_map(|entry| sources(&entry.unwrap().path())).collect(),
        _ => Vec::from_iter(path.extension().is_some_and(|extension| extension == "rs").then(|| path.into())),
    }
}

#[test]
fn a_module_imports_only_those_that_come_after_it_in_the_docs() {
    let page = fs::read_to_string(repo_path("docs/architecture.md")).unwrap();
    let rows = page.lines().skip_while(|line| !line.starts_with("| Module |")).take_while(|line| !line.is_empty());
    let order: Vec<&str> = rows.flat_map(|row| row.split('|').nth(1).unwrap().split('`').skip(1).step_by(2)).collect();
    let place = |module: &str| order.iter().position(|listed| *listed == module).expect(module);
    let import = Regex::new(r"\bcrate::(\w+)").unwrap();
    for file in sources(&repo_path("src")) {
        let top = Path::new(file.strip_prefix(repo_path("src")).unwrap().iter().next().unwrap());
        let module = top.file_stem().unwrap().to_str().unwrap();
        let text = fs::read_to_string(&file).unwrap();
        for found in import.captures_iter(text.split("\nmod tests {").next().unwrap()) {
            assert!(place(&found[1]) >= place(module), "{} imports `{}`", file.display(), &found[1]);
        }
    }
}
