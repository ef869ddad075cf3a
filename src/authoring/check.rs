//! Finds every problem in a folder of chores, with the checks that a reload makes.

use std::collections::BTreeSet;

use crate::chore::settings::Settings;
use crate::chore::{ChoreName, ChoreSpec, TriggerKind};
use crate::cluster::Clusters;
use crate::diagnostic::Diagnostic;
use crate::library::{self, Folders, Snapshot, Sources};
use crate::script;

pub mod excerpt;

pub struct Check {
    folders: Folders,
    sources: Sources,
    snapshot: Snapshot,
    problems: Vec<Diagnostic>,
}

impl Check {
    /// Checks the chores called `names`, or everything if there are none. Fails on a name that isn't a chore.
    pub fn offline(folders: Folders, settings: &Settings, names: &[String]) -> Result<Self, String> {
        let sources = library::read(&folders);
        let mut snapshot = library::build(&sources, settings, None);
        if let Some(unknown) = names.iter().find(|name| !snapshot.entries.contains_key(name.as_str())) {
            let hint = crate::config::yaml::suggest(unknown, snapshot.entries.keys().map(ChoreName::as_str));
            return Err(format!("there is no chore `{unknown}` in {}: {hint}", folders.schedules.display()));
        }
        snapshot.entries.retain(|name, _| names.is_empty() || names.iter().any(|wanted| wanted == name.local()));

        let mut problems = if names.is_empty() { snapshot.problems.clone() } else { Vec::new() };
        let mut compiled = BTreeSet::new();
        let mut left_over = BTreeSet::new();
        for entry in snapshot.entries.values() {
            problems.extend(entry.errors.iter().chain(&entry.warnings).cloned());
            let scripts = entry.files.keys().filter(|file| snapshot.scripts.contains_key(*file));
            if entry.chore.is_some() { compiled.extend(scripts) } else { left_over.extend(scripts) }
        }
        left_over.extend(snapshot.scripts.keys().filter(|_| names.is_empty()));
        // A script has errors of its own even where its chore file is broken or missing.
        for file in left_over.difference(&compiled) {
            let spec = ChoreSpec { script: (*file).clone(), ..ChoreSpec::named(&ChoreName::adhoc()) };
            let found = script::compile(&spec, &snapshot.scripts).err().unwrap_or_default();
            problems.extend(found.into_iter().filter(Diagnostic::is_error));
        }
        if snapshot.entries.is_empty() && problems.is_empty() {
            let problem = Diagnostic::error(folders.schedules.display().to_string(), "there is no chore file here");
            problems.push(problem.with_hint("`kubechore new NAME` writes one"));
        }
        Ok(Self { folders, sources, snapshot, problems })
    }

    /// Adds the resources that the clusters don't serve, and the rights that this account lacks.
    pub async fn live(&mut self, clusters: &Clusters) {
        for (name, entry) in &self.snapshot.entries {
            let (Some(chore), Some(file)) = (&entry.chore, self.sources.chore_file(name.local())) else { continue };
            let granted = [chore.spec.acting_grants(), chore.spec.daemon_grants()].concat();
            let mut used: BTreeSet<_> = granted.iter().map(|grant| (grant.cluster.as_str(), &grant.resource)).collect();
            used.extend(chore.spec.triggers.iter().filter_map(|trigger| match &trigger.kind {
                TriggerKind::Admission(admission) => Some(("", &admission.resource)),
                TriggerKind::Convert(resource) => Some(("", resource)),
                _ => None,
            }));
            for (cluster, resource) in used {
                let resolved = async { clusters.get(cluster)?.resolve(resource).await };
                if let Err(fault) = resolved.await {
                    let mut problem = Diagnostic::warning(&file, fault.message);
                    let line = self.sources[&file].lines().position(|line| line.contains(&resource.to_string()));
                    problem.line = line.map(|index| index as u32 + 1);
                    self.problems.push(problem);
                }
            }
            let mut missing = library::missing_rights(&chore.spec, clusters).await;
            missing.extend(library::unpinned_versions(&chore.spec, clusters).await);
            self.problems.extend(missing.into_iter().map(|problem| Diagnostic { file: file.clone(), ..problem }));
        }
    }

    pub fn sources(&self) -> &Sources {
        &self.sources
    }

    /// Of the chores that load.
    pub fn specs(&self) -> Vec<ChoreSpec> {
        self.snapshot.entries.values().filter_map(|entry| Some(entry.chore.as_ref()?.spec.clone())).collect()
    }

    pub fn chores(&self) -> usize {
        self.snapshot.entries.len()
    }

    /// Each problem once, in file order, with the path to its file, and as a terminal shows it.
    pub fn problems(&self) -> Vec<(Diagnostic, String)> {
        let mut problems = self.problems.clone();
        problems.sort_by(|a, b| (&a.file, a.line, a.column, &a.message).cmp(&(&b.file, b.line, b.column, &b.message)));
        problems.dedup();
        let show = |mut problem: Diagnostic| {
            let text = self.sources.get(&problem.file);
            let folder = match problem.file.rsplit_once('.') {
                Some((_, "rhai")) => Some(&self.folders.scripts),
                Some((_, "yaml" | "yml")) => Some(&self.folders.schedules),
                _ => None,
            };
            problem.file =
                folder.map_or(problem.file.clone(), |folder| folder.join(&problem.file).display().to_string());
            let shown = excerpt::render(&problem, text.map(String::as_str));
            (problem, shown)
        };
        problems.into_iter().map(show).collect()
    }
}
