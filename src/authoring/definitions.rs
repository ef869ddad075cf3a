//! The files that let an editor complete and check scripts and YAML.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Context;

use crate::config::{chore_file, settings_schema, test_file};
use crate::script;

/// Writes Rhai definitions and JSON Schemas under `folder`, in place of earlier ones, and returns their paths.
pub fn write(folder: &Path) -> anyhow::Result<Vec<PathBuf>> {
    let schemas = [("chore", chore_file::schema()), ("test", test_file::schema()), ("config", settings_schema())];
    let schemas = schemas.map(|(name, schema)| ("schemas", format!("{name}.schema.json"), format!("{schema:#}\n")));
    let definitions = script::definitions().into_iter().map(|(name, text)| ("definitions", name, text));
    let write_one = |(kind, name, text): (&str, String, String)| {
        let path = folder.join(kind).join(name);
        let written = fs::create_dir_all(folder.join(kind)).and_then(|()| fs::write(&path, text));
        written.with_context(|| format!("can't write {}", path.display())).map(|()| path)
    };
    definitions.chain(schemas).map(write_one).collect()
}
