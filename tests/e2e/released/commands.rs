//! The commands and their flags, as `-h` shows them.

use std::sync::LazyLock;

use regex::Regex;

use super::surface::Surface;
use crate::support::Project;

/// The start of an entry: `-o, --output <FORMAT>`, `--dry-run` or `[NAME]...`.
static HEAD: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?m)^ {2,6}(?:(?:(?<short>-\w), )?(?<long>--[\w-]+)(?<value> <)?|(?<argument>[<\[]\S+))").unwrap()
});
/// A default that is described in several words is prose, and doesn't count.
static NOTE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\[(?:env: (?<env>\w+)=?|default: (?<default>[^\s\]]+)|possible values: (?<values>[^\]]+))\]").unwrap()
});

fn add_entries(surface: &mut Surface, command: &str, help: &str) {
    let heads: Vec<_> = HEAD.captures_iter(help).collect();
    for (index, head) in heads.iter().enumerate() {
        let mut words = Vec::new();
        let name = match head.name("long") {
            Some(long) => {
                words.push(if head.name("value").is_some() { "value" } else { "switch" }.to_owned());
                words.extend(head.name("short").map(|short| short.as_str().to_owned()));
                format!("{command} {}", long.as_str())
            }
            // Arguments come first. Their names are not part of a command line, so they go by position.
            None => {
                words.push("value".to_owned());
                words.extend(head["argument"].starts_with('[').then(|| "optional".to_owned()));
                words.extend(head["argument"].ends_with("...").then(|| "many".to_owned()));
                format!("{command} argument {}", index + 1)
            }
        };
        let end = heads.get(index + 1).map_or(help.len(), |next| next.get_match().start());
        let description = help[head.get_match().end()..end].split_whitespace().collect::<Vec<_>>().join(" ");
        for note in NOTE.captures_iter(&description) {
            for kind in ["env", "default", "values"] {
                let values = note.name(kind).into_iter().flat_map(|found| found.as_str().split(", "));
                words.extend(values.map(|value| format!("{kind}={value}")));
            }
        }
        words.into_iter().for_each(|word| surface.add(&name, word));
    }
}

#[test]
fn every_command_keeps_its_flags_with_their_short_forms_variables_and_defaults() {
    let project = Project::offline();
    let overview = project.cli(&["-h"]).success().stdout;
    let mut surface = Surface::default();
    add_entries(&mut surface, "kubechore", &overview);
    for found in Regex::new(r"(?m)^  ([a-z][\w-]*) ").unwrap().captures_iter(&overview) {
        let command = &found[1];
        surface.add("kubechore", command);
        if command != "help" {
            add_entries(&mut surface, command, &project.cli(&[command, "-h"]).success().stdout);
        }
    }
    surface.assert_keeps_listed("commands");
}
