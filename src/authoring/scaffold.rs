//! The three files of a new chore. But for a recipe, none changes or refuses anything until it is edited.

use std::fs;
use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, bail};
use include_dir::{Dir, include_dir};
use serde_json::json;

use crate::chore::Signature;
use crate::kubernetes::resource::{ResourceName, builtin};
use crate::library::Folders;

pub enum Start {
    Manual,
    Cron(String),
    Watch(ResourceName),
    Validate(ResourceName),
    Operator(ResourceName),
    Hook(Signature),
    Recipe(Recipe),
}

static COOKBOOK: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/docs/cookbook");

/// The script, the chore file and the test of one chore in the cookbook.
#[derive(Clone)]
pub struct Recipe([&'static str; 3]);

impl Recipe {
    pub fn names() -> impl Iterator<Item = &'static str> {
        COOKBOOK.files().filter_map(|file| file.path().to_str()?.strip_suffix(".rhai"))
    }

    pub fn find(name: &str) -> Option<Self> {
        let text = |ending: &str| COOKBOOK.get_file(format!("{name}.{ending}"))?.contents_utf8();
        Some(Self([text("rhai")?, text("yaml")?, text("test.yaml")?]))
    }
}

macro_rules! templates {
    ($name:literal) => {
        [
            include_str!(concat!("scaffold/", $name, ".rhai")),
            include_str!(concat!("scaffold/", $name, ".yaml")),
            include_str!(concat!("scaffold/", $name, ".test.yaml")),
        ]
    };
}

/// Writes the script, the chore file and the test, and returns their paths. It never replaces a file.
pub fn write(name: &str, start: &Start, folders: &Folders) -> anyhow::Result<[PathBuf; 3]> {
    let paths = [
        folders.scripts.join(format!("{name}.rhai")),
        folders.schedules.join(format!("{name}.yaml")),
        folders.scripts.join(format!("{name}.test.yaml")),
    ];
    let other_spelling = folders.schedules.join(format!("{name}.yml"));
    if let Some(taken) = paths.iter().chain([&other_spelling]).find(|path| path.symlink_metadata().is_ok()) {
        bail!("{} exists already: choose another name, or remove it", taken.display());
    }
    for folder in [&folders.scripts, &folders.schedules] {
        fs::create_dir_all(folder).with_context(|| format!("can't create {}", folder.display()))?;
    }
    for (path, text) in paths.iter().zip(texts(name, start)) {
        let written = fs::File::create_new(path).and_then(|mut file| file.write_all(text.as_bytes()));
        written.with_context(|| format!("can't write {}", path.display()))?;
    }
    Ok(paths)
}

fn texts(name: &str, start: &Start) -> [String; 3] {
    let report = |triggers: String, event: &str| vec![("@TRIGGERS@", triggers), ("@EVENT@", event.into())];
    let (templates, mut blanks) = match start {
        Start::Manual => (templates!("report"), report("triggers: []".into(), "manual")),
        Start::Cron(schedule) => {
            let triggers = format!("triggers:\n  - cron: {}\n    timeZone: UTC", json!(schedule));
            (templates!("report"), report(triggers, "cron"))
        }
        Start::Watch(resource) => (templates!("watch"), sample_of(resource)),
        Start::Operator(resource) => (templates!("operator"), sample_of(resource)),
        Start::Hook(signature) => (templates!("hook"), vec![("@SIGNATURE@", signature.as_str().into())]),
        Start::Validate(resource) => (templates!("validate"), sample_of(resource)),
        Start::Recipe(Recipe(files)) => (*files, Vec::new()),
    };
    blanks.push(("@NAME@", name.into()));
    templates.map(|template| blanks.iter().fold(template.to_owned(), |text, (blank, value)| text.replace(blank, value)))
}

/// What a test needs to make an object of the resource. With no cluster to ask, a custom kind is a guess.
fn sample_of(resource: &ResourceName) -> Vec<(&'static str, String)> {
    let known = builtin::find(resource);
    let version = resource.version.as_deref().or(known.map(|known| known.version)).unwrap_or("v1");
    let kind = known.map_or_else(|| guess_kind(&resource.plural), |known| known.kind.into());
    let api_version = format!("{}/{version}", resource.group).trim_start_matches('/').to_owned();
    let namespace = if known.is_none_or(|known| known.namespaced) { ", namespace: default" } else { "" };
    let versioned = ResourceName { version: Some(version.into()), ..resource.clone() };
    let install = format!("  resources: [{{name: {versioned}, kind: {kind}}}]\n");
    vec![
        ("@RESOURCE@", resource.to_string()),
        ("@VERSIONED@", versioned.to_string()),
        ("@API_VERSION@", api_version),
        ("@KIND@", kind),
        ("@NAMESPACE@", namespace.into()),
        ("@INSTALL@\n", if known.is_none() { install } else { String::new() }),
    ]
}

fn guess_kind(plural: &str) -> String {
    let singular = match plural.strip_suffix("ies") {
        Some(stem) => format!("{stem}y"),
        None => plural.strip_suffix('s').filter(|stem| !stem.is_empty()).unwrap_or(plural).into(),
    };
    singular[..1].to_uppercase() + &singular[1..]
}
