//! The text of every script and chore file, wherever it came from.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Deref;

use crate::config::test_file::is_test_file;
use crate::diagnostic::Diagnostic;

/// Dereferences to a map from file name to text.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Sources {
    files: BTreeMap<String, String>,
    /// Files that are there but have no text to give, which is not the same as being removed.
    pub(super) unreadable: BTreeMap<String, Diagnostic>,
    /// The test files, which only a rehearsal needs.
    pub(super) tests: BTreeMap<String, Result<String, Diagnostic>>,
    /// Problems of no one file.
    pub problems: Vec<Diagnostic>,
    /// A source could not be listed, so a file that is absent may still exist.
    pub(super) incomplete: bool,
}

impl Sources {
    pub fn insert(&mut self, file: String, text: String) {
        self.add(file, Ok(text));
    }

    pub(super) fn add(&mut self, file: String, text: Result<String, Diagnostic>) {
        if is_test_file(&file) {
            self.tests.insert(file, text);
            return;
        }
        self.files.remove(&file);
        self.unreadable.remove(&file);
        match text {
            Ok(text) => drop(self.files.insert(file, text)),
            Err(problem) => drop(self.unreadable.insert(file, problem)),
        }
    }

    pub(super) fn retain(&mut self, keep: impl Fn(&str, &str) -> bool) {
        self.files.retain(|file, text| keep(file, text));
    }

    /// The names of all files, readable or not.
    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.files.keys().chain(self.unreadable.keys()).map(String::as_str)
    }

    pub(super) fn has(&self, file: &str) -> bool {
        self.files.contains_key(file) || self.unreadable.contains_key(file)
    }

    /// The names of the chores, valid or not, in order.
    pub fn chores(&self) -> Vec<String> {
        self.names().filter_map(chore_name).collect::<BTreeSet<_>>().into_iter().map(Into::into).collect()
    }

    /// The file that defines a chore. `.yaml` wins over `.yml`.
    pub fn chore_file(&self, name: &str) -> Option<String> {
        [format!("{name}.yaml"), format!("{name}.yml")].into_iter().find(|file| self.has(file))
    }

    pub fn scripts(&self) -> BTreeMap<String, String> {
        self.files.iter().filter(|(file, _)| is_script(file)).map(|(file, text)| (file.clone(), text.clone())).collect()
    }

    /// The test files whose name, up to its first dot, is the chore's.
    pub fn tests_of(&self, chore: &str) -> impl Iterator<Item = (&String, &Result<String, Diagnostic>)> {
        self.tests.iter().filter(move |(file, _)| file.split('.').next() == Some(chore))
    }

    /// Those of `files` that are here, with their text.
    pub(super) fn pick(&self, files: impl IntoIterator<Item = String>) -> BTreeMap<String, String> {
        files.into_iter().filter_map(|file| self.files.get(&file).cloned().map(|text| (file, text))).collect()
    }
}

impl Deref for Sources {
    type Target = BTreeMap<String, String>;

    fn deref(&self) -> &Self::Target {
        &self.files
    }
}

impl FromIterator<(String, String)> for Sources {
    fn from_iter<T: IntoIterator<Item = (String, String)>>(files: T) -> Self {
        Self { files: files.into_iter().collect(), ..Self::default() }
    }
}

pub fn is_script(file: &str) -> bool {
    !file.starts_with('.') && file.ends_with(".rhai")
}

/// The chore that a file of this name would define.
pub fn chore_name(file: &str) -> Option<&str> {
    let name = file.strip_suffix(".yaml").or_else(|| file.strip_suffix(".yml"))?;
    (!file.starts_with('.') && !name.ends_with(".test")).then_some(name)
}
