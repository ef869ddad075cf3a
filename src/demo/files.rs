//! The folder of chores that the user edits.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::Context;
use include_dir::{Dir, include_dir};
use tempfile::TempDir;

use crate::config::test_file::is_test_file;

pub(super) const CONFIG: &str = "config.yaml";

static SCRIPTS: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/scripts");
static SCHEDULES: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/schedules");
const OWN: [(&str, &str); 6] = [
    (CONFIG, include_str!("playground/config.yaml")),
    ("scripts/greet.rhai", include_str!("playground/greet.rhai")),
    ("scripts/greet.test.yaml", include_str!("playground/greet.test.yaml")),
    ("schedules/greet.yaml", include_str!("playground/greet.yaml")),
    ("scripts/tidy.rhai", include_str!("playground/tidy.rhai")),
    ("schedules/tidy.yaml", include_str!("playground/tidy.yaml")),
];

pub struct Folder {
    path: PathBuf,
    temporary: Option<TempDir>,
}

impl Folder {
    /// Writes the files that `chosen` lacks, or all of them into a new temporary folder.
    pub fn fill(chosen: Option<PathBuf>) -> anyhow::Result<Self> {
        let folder = match chosen {
            Some(path) => Self { path, temporary: None },
            None => {
                let temporary = super::access::private_folder().context("can't make a temporary folder: give --dir")?;
                Self { path: temporary.path().into(), temporary: Some(temporary) }
            }
        };
        for (file, text) in contents() {
            let path = folder.path.join(file);
            write_new(&path, &text).with_context(|| format!("can't write {}: give another --dir", path.display()))?;
        }
        Ok(folder)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Removes a temporary folder, unless it holds the user's work. Then it returns the path.
    pub fn close(self) -> Option<PathBuf> {
        let temporary = self.temporary?;
        let contents = contents();
        let entries = |folder: &str| self.path.join(folder).read_dir().map_or(0, Iterator::count);
        let folders = ["scripts", "schedules"];
        let untouched = entries("") + folders.map(entries).iter().sum::<usize>() == contents.len() + folders.len()
            && contents
                .iter()
                .all(|(file, text)| fs::read_to_string(self.path.join(file)).is_ok_and(|now| now == *text));
        (!untouched).then(|| temporary.keep())
    }
}

fn write_new(path: &Path, text: &str) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    match File::create_new(path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
        file => file?.write_all(text.as_bytes()),
    }
}

/// The bundled tests stay out, since they expect the params that ship.
fn bundled() -> BTreeMap<String, String> {
    let files = [("scripts", &SCRIPTS), ("schedules", &SCHEDULES)].into_iter().flat_map(|(folder, dir)| {
        dir.files().filter_map(move |file| {
            let name = file.path().to_str().filter(|name| !is_test_file(name))?;
            Some((format!("{folder}/{name}"), file.contents_utf8()?.to_owned()))
        })
    });
    files.collect()
}

fn contents() -> BTreeMap<String, String> {
    let mut files = bundled();
    for edit in super::parts().iter().flat_map(|part| part.edits()) {
        files.entry(edit.file.into()).and_modify(|text| *text = text.replacen(edit.from, edit.to, 1));
    }
    files.extend(OWN.map(|(file, text)| (file.into(), text.into())));
    files
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_edit_finds_its_text_in_the_bundled_file() {
        let files = super::bundled();
        for edit in super::super::parts().iter().flat_map(|part| part.edits()) {
            assert!(files[edit.file].contains(edit.from), "{} lacks `{}`", edit.file, edit.from);
        }
    }
}
