//! Runs `*.test.yaml` files through the production engine and guard, on embedded clusters.

use std::path::{Path, PathBuf};
use std::time::Instant;

use serde::Serialize;

use self::scene::Scene;
use crate::chore::settings::{JournalSettings, Settings};
use crate::chore::{ChoreName, ChoreSpec, Limits};
use crate::config::test_file::{self, Adhoc, Case, is_test_file, line_of};
use crate::config::{chore_file, text_file, yaml};
use crate::diagnostic::Diagnostic;
use crate::library::{self, Chore, Folders, Sources};

mod canned;
mod clusters;
mod draft;
mod events;
pub mod junit;
mod matching;
mod reviews;
mod scene;
mod verify;
mod watches;

/// A test file and the chores that it can name, as they were when read.
#[derive(PartialEq)]
pub struct Suite {
    file: String,
    default_chore: String,
    text: Result<String, Diagnostic>,
    sources: Sources,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Outcome {
    pub file: String,
    pub name: String,
    pub duration_ms: u64,
    /// `None` if it passed.
    pub failure: Option<Failure>,
}

#[derive(Debug, Serialize)]
pub struct Failure {
    /// Counted from 1.
    pub step: Option<usize>,
    pub line: Option<u32>,
    /// Lines of a diff start with `-` for what was expected, and with `+` for what happened.
    pub message: String,
}

impl From<String> for Failure {
    fn from(message: String) -> Self {
        Self { step: None, line: None, message }
    }
}

/// The files among `paths`, and the test files in the folders among them.
pub fn find(paths: &[PathBuf], folders: &Folders) -> Vec<Suite> {
    let mut files = Vec::new();
    for path in paths {
        match path.read_dir() {
            Ok(entries) => {
                let tests = entries.flatten().filter(|entry| is_test_file(&entry.file_name().to_string_lossy()));
                files.extend(tests.map(|entry| entry.path()));
            }
            Err(_) => files.push(path.clone()),
        }
    }
    files.sort();
    files.dedup();
    files.iter().map(|path| Suite::read(path, folders)).collect()
}

impl Suite {
    /// For a test file that lies among the daemon's own sources.
    pub fn among(sources: &Sources, file: &str, text: Result<String, Diagnostic>) -> Self {
        let default_chore = file.split('.').next().unwrap_or_default().into();
        Self { file: file.into(), default_chore, text, sources: sources.clone() }
    }

    fn read(path: &Path, folders: &Folders) -> Self {
        let file = path.display().to_string();
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let default_chore = name.split('.').next().unwrap_or_default().to_owned();
        let here = path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let beside = library::read(&Folders { scripts: here.into(), schedules: here.into() });
        // A recording saved as NAME.yaml is not the chore NAME.
        let is_flat =
            is_test_file(&name) && beside.chore_file(&default_chore).is_some() && !beside.scripts().is_empty();
        let sources = if is_flat { beside } else { library::read(folders) };
        Self { text: text_file::read_up_to(yaml::MAX_LARGE_FILE_BYTES, path, &file), file, default_chore, sources }
    }

    /// Runs the cases whose file or name contains `filter`. A file that can't be read counts as one failed case.
    pub async fn run(&self, filter: &str, mut report: impl FnMut(Outcome)) {
        let outcome = |name: &str, started: Instant, failure| Outcome {
            file: self.file.clone(),
            name: name.into(),
            duration_ms: started.elapsed().as_millis() as u64,
            failure,
        };
        let tests = match self.text.clone().and_then(|text| test_file::parse(&self.file, &text)) {
            Ok(tests) => tests,
            Err(problem) => {
                let failure = Failure { line: problem.line, ..problem.to_string().into() };
                return report(outcome("the file is valid", Instant::now(), Some(failure)));
            }
        };
        for case in tests.cases.iter().filter(|case| self.file.contains(filter) || case.name.contains(filter)) {
            let started = Instant::now();
            let failure = self.run_case(case, &tests.defaults).await.err();
            report(outcome(&case.name, started, failure));
        }
    }

    async fn run_case(&self, case: &Case, defaults: &Case) -> Result<(), Failure> {
        let scene = Scene::set_up(self.load(case, defaults)?, case, defaults).await?;
        for (number, step) in (1..).zip(&case.steps) {
            let located = |message| Failure { step: Some(number), line: Some(line_of(step)), message };
            scene.play(&step.value).await.map_err(located)?;
        }
        Ok(())
    }

    fn load(&self, case: &Case, defaults: &Case) -> Result<Chore, String> {
        let lines = |problems: Vec<Diagnostic>| Vec::from_iter(problems.iter().map(ToString::to_string)).join("\n");
        if let Some(adhoc) = case.adhoc.as_ref().or(defaults.adhoc.as_ref()) {
            return self.load_adhoc(adhoc).map_err(|problems| format!("`adhoc` does not load:\n{}", lines(problems)));
        }
        let name = case.chore.as_ref().or(defaults.chore.as_ref()).unwrap_or(&self.default_chore);
        if self.sources.chore_file(name).is_none() {
            let known = self.sources.keys().filter_map(|file| file.strip_suffix(".yaml"));
            let hint = yaml::suggest(name, known);
            return Err(format!("there is no chore `{name}` ({hint}): name it with `chore`, or set --schedules"));
        }
        let params = defaults.params.clone().into_iter().chain(case.params.clone()).collect();
        library::load(&self.sources, name, &params, &settings())
            .map_err(|problems| format!("the chore `{name}` does not load:\n{}", lines(problems)))
    }

    fn load_adhoc(&self, Adhoc { script, permissions, limits }: &Adhoc) -> Result<Chore, Vec<Diagnostic>> {
        let text = serde_json::json!({"permissions": permissions, "limits": limits}).to_string();
        let ChoreSpec { permissions, limits, .. } =
            chore_file::parse("any", "adhoc", &text, &Default::default(), &settings())?;
        let spec = ChoreSpec { permissions, limits, ..ChoreSpec::named(&ChoreName::adhoc()) };
        Chore::inline(spec, script, &self.sources.scripts())
    }
}

/// The ceilings of the daemon that a chore is meant for are not known here, so there are next to none.
fn settings() -> Settings {
    let defaults = Settings::default();
    let max_limits = Limits { timeout: std::time::Duration::from_secs(86_400), memory: 4 << 30, ..defaults.max_limits };
    Settings { stand_in: true, max_limits, journal: JournalSettings { secrets: true, ..defaults.journal }, ..defaults }
}
