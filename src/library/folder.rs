//! Sources in folders, and noticing that they changed.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use notify::{EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};
use tokio::sync::Notify;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep, timeout};

use super::kustomize;
use super::sources::{Sources, chore_name, is_script};
use crate::config::test_file::is_test_file;
use crate::config::text_file;
use crate::config::yaml::{MAX_FILE_BYTES, MAX_LARGE_FILE_BYTES};
use crate::diagnostic::Diagnostic;

/// For file systems that send no events, and links whose targets are elsewhere.
const POLL: Duration = Duration::from_millis(500);
/// One save is several events. It counts as done after this much silence, or at the latest after `LONGEST_SAVE`.
const QUIET: Duration = Duration::from_millis(40);
const LONGEST_SAVE: Duration = Duration::from_millis(300);

type Fingerprint = Vec<(PathBuf, Option<(u64, SystemTime)>)>;

#[derive(Debug, Clone, PartialEq)]
pub struct Folders {
    pub scripts: PathBuf,
    pub schedules: PathBuf,
}

pub fn read(folders: &Folders) -> Sources {
    // If the kubelet swaps the version in mid-read, the files may be of two versions, or gone.
    loop {
        let roots = folders.roots();
        let sources = read_roots(&roots);
        if folders.roots() == roots {
            return sources;
        }
    }
}

impl Folders {
    /// Where the files really are: the kubelet keeps the current version of a volume behind the link `..data`.
    fn roots(&self) -> Self {
        let root =
            |folder: &PathBuf| folder.join("..data").read_link().map_or(folder.clone(), |link| folder.join(link));
        Self { scripts: root(&self.scripts), schedules: root(&self.schedules) }
    }

    fn listings(&self) -> [(&Path, &'static str, std::io::Result<Vec<String>>); 2] {
        [
            (
                &self.schedules,
                "--schedules",
                list(&self.schedules, |file| chore_name(file).is_some() || is_test_file(file)),
            ),
            (&self.scripts, "--scripts", list(&self.scripts, |file| is_script(file) || is_test_file(file))),
        ]
    }

    /// Cheaper than reading, and different after nearly any change.
    fn fingerprint(&self) -> Fingerprint {
        let stamp = |path: &Path| path.metadata().and_then(|file| Ok((file.len(), file.modified()?))).ok();
        let roots = self.roots();
        let paths = roots.listings().into_iter().flat_map(|(folder, _, files)| {
            files.into_iter().flatten().map(|file| folder.join(file)).chain([folder.to_owned()])
        });
        paths.map(|path| (path.clone(), stamp(&path))).collect()
    }
}

fn list(folder: &Path, wanted: fn(&str) -> bool) -> std::io::Result<Vec<String>> {
    let mut files = Vec::new();
    for entry in folder.read_dir()? {
        files.extend(Some(entry?.file_name().to_string_lossy().into_owned()).filter(|file| wanted(file)));
    }
    files.sort();
    Ok(files)
}

fn read_roots(roots: &Folders) -> Sources {
    let mut sources = Sources::default();
    for (folder, flag, files) in roots.listings() {
        let files = files.unwrap_or_else(|error| {
            let problem = Diagnostic::error(folder.display().to_string(), format!("can't read the folder: {error}"));
            sources.problems.push(problem.with_hint(format!("create it, or name another with {flag}")));
            sources.incomplete = true;
            Vec::new()
        });
        for file in files {
            let path = folder.join(&file);
            // Opening a pipe would block for good. A link to nothing is read, for the error.
            if path.metadata().map_or(true, |found| found.is_file()) {
                let text = text_file::read_up_to(
                    if is_test_file(&file) { MAX_LARGE_FILE_BYTES } else { MAX_FILE_BYTES },
                    &path,
                    &file,
                );
                sources.add(file, text);
            }
        }
    }
    kustomize::pass_over(&mut sources);
    sources
}

/// Says when to read again. An event is only a hint, since none of a kubelet's swap even names a script.
pub struct Changes {
    folders: Folders,
    watcher: Option<RecommendedWatcher>,
    hint: Arc<Notify>,
    fingerprint: Fingerprint,
    known: Sources,
    /// Whether `wait` has seen a change that hasn't been read.
    stale: bool,
}

impl Changes {
    pub fn new(folders: Folders) -> Self {
        let hint = Arc::new(Notify::new());
        let sender = hint.clone();
        // Without the mask, reading a file would be an event too.
        let config = notify::Config::default().with_event_kinds(EventKindMask::CORE);
        let watcher = RecommendedWatcher::new(move |_: notify::Result<notify::Event>| sender.notify_one(), config)
            .inspect_err(|error| tracing::warn!(%error, "can't watch the folders, so they are polled"));
        let (watcher, known) = (watcher.ok(), Sources::default());
        Self { folders, watcher, hint, fingerprint: Vec::new(), known, stale: true }
    }

    /// Safe to cancel.
    pub async fn wait(&mut self) {
        while timeout(POLL, self.hint.notified()).await.is_err() {
            let folders = self.folders.clone();
            if spawn_blocking(move || folders.fingerprint()).await.is_ok_and(|now| now != self.fingerprint) {
                break;
            }
        }
        self.stale = true;
    }

    /// Has the next `read` look at the files, whatever `wait` has seen.
    pub fn distrust(&mut self) {
        self.stale = true;
    }

    /// The files, once the save that is under way is done.
    pub async fn read(&mut self) -> Sources {
        if std::mem::take(&mut self.stale) {
            let latest = Instant::now() + LONGEST_SAVE;
            while Instant::now() < latest && timeout(QUIET, self.hint.notified()).await.is_ok() {}
            let mut sources = self.scan().await;
            // Editors move a file away or empty it before they write it.
            if self.known.iter().any(|(file, text)| !text.is_empty() && sources.get(file).is_none_or(String::is_empty))
            {
                sleep(LONGEST_SAVE).await;
                sources = self.scan().await;
            }
            // A folder that can't be listed is no reason to drop the chores that were in it.
            if sources.incomplete {
                let absent = self.known.keys().filter(|file| !sources.has(file)).cloned();
                self.known.pick(absent).into_iter().for_each(|(file, text)| sources.insert(file, text));
            }
            self.known = sources;
        }
        self.known.clone()
    }

    async fn scan(&mut self) -> Sources {
        if let Some(watcher) = &mut self.watcher {
            // A folder that was made anew needs a new watch. Polling covers one that is missing.
            for folder in [&self.folders.scripts, &self.folders.schedules] {
                let _ = watcher.watch(folder, RecursiveMode::NonRecursive);
            }
        }
        let folders = self.folders.clone();
        let Ok((fingerprint, sources)) = spawn_blocking(move || (folders.fingerprint(), read(&folders))).await else {
            return self.known.clone();
        };
        self.fingerprint = fingerprint;
        sources
    }
}
