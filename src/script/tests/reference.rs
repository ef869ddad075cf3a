//! Holds the reference page and its examples to the declarations.

use std::fmt::Write;

use serde_json::Value;

use super::World;
use crate::chore::permission::ResourceGrant;
use crate::fault::ErrorKind;
use crate::script::api::Setting;
use crate::script::{FunctionDoc, definitions, reference};

const MARK: &str = "<!-- The rest is generated from src/script/api by `UPDATE_DOCS=1 cargo test --lib script`. -->\n";

fn world_for(doc: &FunctionDoc) -> World {
    match doc.setting {
        Some(Setting::Review) => World::reviewing(),
        Some(Setting::Watch) => World::owning(),
        None => World::new(),
    }
}

#[test]
fn every_example_passes_the_checks_and_gives_its_result() {
    for doc in reference() {
        let world = world_for(doc);
        assert_eq!(world.problems(doc.example), [], "{}", doc.signature);
        let result: Value = serde_json::from_str(doc.result).unwrap_or_else(|_| panic!("{} needs a result", doc.name));
        assert_eq!(world.value(doc.example), result, "{}", doc.signature);
    }
}

#[test]
fn each_documented_verb_is_needed_and_together_they_are_enough() {
    for doc in reference().iter().filter(|doc| !doc.needs.is_empty()) {
        let mut world = World::new();
        let plain: Vec<_> =
            world.spec.permissions.resources.drain(..).filter(|grant| grant.resource.subresource.is_none()).collect();
        let grants = |need: &crate::script::api::Need| -> Vec<ResourceGrant> {
            let narrowed = |grant: &ResourceGrant| ResourceGrant {
                resource: grant.resource.with_subresource(need.subresource),
                verbs: vec![need.verb],
                ..grant.clone()
            };
            plain.iter().map(narrowed).collect()
        };
        let mut needs = doc.needs.clone();
        // Some examples read an object first.
        if doc.name != "get" && doc.example.contains(".get(") {
            needs.push(crate::script::api::Need { verb: crate::chore::permission::Verb::Get, subresource: None });
        }
        for left_out in 0..doc.needs.len() {
            let others = needs.iter().enumerate().filter(|(index, _)| *index != left_out);
            world.spec.permissions.resources = others.flat_map(|(_, need)| grants(need)).collect();
            assert_eq!(world.error(doc.example).kind, ErrorKind::Denied, "{}", doc.name);
        }
        world.spec.permissions.resources = needs.iter().flat_map(grants).collect();
        world.value(doc.example);
    }
}

fn markdown() -> String {
    let (mut page, mut section) = (String::new(), "");
    for doc in reference() {
        if doc.section != section {
            section = doc.section;
            writeln!(page, "\n## {section}").unwrap();
        }
        let quote = if doc.signature.contains('(') { "`" } else { "" };
        write!(page, "\n### {quote}{}{quote}\n\n{}", doc.signature, doc.description).unwrap();
        let needs = doc.needs.iter().map(|need| match need.subresource {
            Some(subresource) => format!("`{}` on `RESOURCE/{subresource}`", need.verb),
            None => format!("`{}`", need.verb),
        });
        if !doc.needs.is_empty() {
            write!(page, "\n\nNeeds {}.", needs.collect::<Vec<_>>().join(" and ")).unwrap();
        }
        let result = if doc.result == "null" { String::new() } else { format!("// {}\n", doc.result) };
        write!(page, "\n\n```rhai\n{}\n{result}```\n", doc.example).unwrap();
    }
    page
}

#[test]
fn the_reference_page_is_up_to_date() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/script-api.md");
    let page = std::fs::read_to_string(path).unwrap();
    let wanted = format!("{}{MARK}{}", page.split_once(MARK).unwrap().0, markdown());
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(path, wanted).unwrap();
    } else {
        assert!(page == wanted, "docs/script-api.md is out of date: run `UPDATE_DOCS=1 cargo test --lib script`");
    }
}

/// Each block on that page ends in a comment with its result.
#[test]
fn the_examples_of_the_language_page_give_their_results() {
    let mut world = World::new();
    world.library("teams", "fn namespace_of(team) { `team-${team}` }");
    let page = include_str!("../../../docs/rhai.md");
    let scripts: Vec<_> = page.split("```rhai\n").skip(1).map(|rest| rest.split("\n```").next().unwrap()).collect();
    assert!(scripts.len() > 3);
    for script in scripts {
        let result: Value = serde_json::from_str(script.rsplit("// ").next().unwrap()).unwrap();
        assert_eq!((world.problems(script), world.value(script)), (vec![], result), "{script}");
    }
}

#[test]
fn editors_get_named_parameters_and_descriptions() {
    let files = definitions();
    let file = |name: &str| &files.iter().find(|(file, _)| file == name).unwrap().1;
    assert!(
        file("state.d.rhai").contains("/// Removes a key, if it is there.\nfn remove(key: string)"),
        "{}",
        file("state.d.rhai")
    );
    assert!(file("__static__.d.rhai").contains("fn scale(handle: Handle, name: string, replicas: int)"));
    assert!(file("__scope__.d.rhai").contains("const event"));
}
