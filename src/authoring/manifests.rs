//! A folder of chores as the ConfigMaps that an installed chart loads.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::chore::{ChoreSpec, TriggerKind};
use crate::config::yaml::MAX_FILE_BYTES;
use crate::encoding::sha256_hex;
use crate::library::Sources;
use crate::library::parts::{self, Part};

/// `kubectl apply` and Argo CD copy an object into one of its annotations, which can hold 256 KiB.
const MAX_APPLIED: usize = 240 << 10;

/// By file name.
pub type Files = BTreeMap<String, String>;

/// Every script and chore file, and the tests that a rehearsal runs.
pub fn files(sources: &Sources, chores: &[ChoreSpec]) -> Result<Files, String> {
    let mut files = Files::clone(sources);
    for chore in chores.iter().filter(|chore| chore.rehearse == Some(true) && chore.name.tenant().is_none()) {
        for (file, text) in sources.tests_of(chore.name.as_str()) {
            files.insert(file.clone(), text.clone().map_err(|problem| problem.to_string())?);
        }
    }
    for (file, text) in &files {
        if !file.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte)) || file.len() > 253 {
            return Err(format!(
                "`{file}` can't be a key of a ConfigMap: rename it with letters, digits, `-`, `_` and `.`"
            ));
        }
        if text.len() > MAX_FILE_BYTES {
            return Err(format!("{file} is over the 1 MiB that a ConfigMap can hold: split it"));
        }
    }
    Ok(files)
}

pub fn config_maps(files: &Files, namespace: &str, name: &str) -> Vec<Value> {
    let (mut groups, mut room) = (Vec::<BTreeMap<&str, &str>>::new(), 0);
    for (file, text) in files {
        let size = applied_size(file, text);
        if size > room {
            groups.push(BTreeMap::new());
            room = MAX_APPLIED;
        }
        room = room.saturating_sub(size);
        groups.last_mut().expect("the first file has opened one").insert(file, text);
    }
    // One ConfigMap needs none, and so an edit changes only its own lines.
    let revision =
        if groups.len() > 1 { sha256_hex(json!(files).to_string().as_bytes())[..16].into() } else { String::new() };
    let config_map = |(index, data)| {
        let part = Part::new(index + 1, groups.len(), revision.clone());
        let metadata = json!({
            "name": part.name(&format!("kubechore-chores-{name}")),
            "namespace": namespace,
            "labels": {"kubechore.dev/chores": "true"},
            "annotations": {parts::ANNOTATION: json!(part).to_string()},
        });
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data})
    };
    groups.iter().enumerate().map(config_map).collect()
}

/// As Go writes JSON, with six bytes for each of `<`, `>` and `&`.
fn applied_size(file: &str, text: &str) -> usize {
    json!([file, text]).to_string().len() + 5 * text.matches(['<', '>', '&', '\u{2028}', '\u{2029}']).count()
}

/// What the files need that no manifest beside the chart can give them.
pub fn notes(files: &Files, chores: &[ChoreSpec]) -> Vec<String> {
    let mut subjects = BTreeMap::<&str, Vec<&str>>::new();
    for chore in chores {
        needs(chore).for_each(|need| subjects.entry(need).or_default().push(chore.name.as_str()));
    }
    for (file, _) in files.iter().filter(|(file, text)| applied_size(file, text) > MAX_APPLIED) {
        subjects.entry("a file this large needs `kubectl apply --server-side`").or_default().push(file);
    }
    subjects.into_iter().map(|(need, subjects)| format!("{}: {need}", subjects.join(", "))).collect()
}

fn needs(chore: &ChoreSpec) -> impl Iterator<Item = &'static str> {
    let kinds = || chore.triggers.iter().map(|trigger| &trigger.kind);
    let has_hook = kinds().any(|kind| matches!(kind, TriggerKind::Hook(_)));
    let has_finalizer = kinds().any(|kind| matches!(kind, TriggerKind::Watch(watch) if watch.finalizer));
    let has_credential = has_hook || chore.permissions.urls.iter().any(|grant| grant.credential.is_some());
    let is_elsewhere = chore.acting_grants().iter().any(|grant| !grant.cluster.is_empty());
    [
        (chore.has_webhook(), "admission and conversion need the chart value webhook.always=true"),
        (has_hook, "the Service's port for hooks needs the chart value hooks.always=true"),
        (has_credential, "a credential must be in the chart value config.credentials"),
        (
            is_elsewhere,
            "another cluster must be in the chart value config.clusters; `kubechore rbac --cluster` prints its Roles",
        ),
        (
            chore.account.is_some() && chore.name.tenant().is_none(),
            "its `serviceAccount` gets no rights from here: bind that account to a Role yourself",
        ),
        (has_finalizer, "`helm uninstall` doesn't know of this finalizer, so run `kubechore release` then"),
    ]
    .into_iter()
    .filter_map(|(applies, need)| applies.then_some(need))
}
