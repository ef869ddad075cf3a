//! A folder of chores that `kubechore manifests` has spread over several ConfigMaps.
//!
//! They are applied one by one, and `kubectl apply` leaves behind those that a smaller folder no longer needs.
//! So the first says how many there are, and they count only once all are of the same revision.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::api::core::v1::ConfigMap;
use serde::{Deserialize, Serialize};

use super::sources::Sources;
use crate::diagnostic::Diagnostic;

pub const ANNOTATION: &str = "kubechore.dev/part";
const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
pub struct Part {
    format: u32,
    /// From 1.
    number: usize,
    of: usize,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    revision: String,
}

impl Part {
    pub fn new(number: usize, of: usize, revision: String) -> Self {
        Self { format: FORMAT, number, of, revision }
    }

    pub fn name(&self, first: &str) -> String {
        if self.number == 1 { first.into() } else { format!("{first}.{}", self.number) }
    }

    /// Also the name of the first part. A ConfigMap that was renamed stands alone.
    fn read(name: &str, config_map: &ConfigMap) -> Option<(String, Self)> {
        let text = config_map.metadata.annotations.as_ref()?.get(ANNOTATION)?;
        let part = serde_json::from_str::<Self>(text).ok().filter(|part| part.format == FORMAT)?;
        let first = if part.number == 1 { name } else { name.strip_suffix(&format!(".{}", part.number))? };
        Some((first.into(), part))
    }
}

/// By name.
pub type ConfigMaps = BTreeMap<String, Arc<ConfigMap>>;

/// The last whole revision of each folder, by the name of its first part.
#[derive(Default)]
pub struct Parts(BTreeMap<String, ConfigMaps>);

impl Parts {
    /// Those of `found` that count, and in place of a folder that is half applied, its last whole revision.
    pub fn assemble(&mut self, found: ConfigMaps, sources: &mut Sources) -> ConfigMaps {
        let (mut counted, mut folders) = (ConfigMaps::new(), BTreeMap::<String, Vec<_>>::new());
        for (name, config_map) in found {
            match Part::read(&name, &config_map) {
                Some((first, part)) => folders.entry(first).or_default().push((part, name, config_map)),
                None => _ = counted.insert(name, config_map),
            }
        }
        self.0.retain(|first, _| folders.contains_key(first));
        for (first, mut parts) in folders {
            let head =
                parts.iter().find(|(part, ..)| part.number == 1).map(|(part, ..)| (part.of, part.revision.clone()));
            let Some((count, revision)) = head else {
                // Deleting what `manifests` prints today must not bring back a part that was left over long ago.
                self.0.remove(&first);
                sources.problems.extend(parts.iter().map(|(_, name, _)| left_over(name)));
                continue;
            };
            sources
                .problems
                .extend(parts.extract_if(.., |(part, ..)| part.number > count).map(|(_, name, _)| left_over(&name)));
            let is_whole = parts.len() == count && parts.iter().all(|(part, ..)| part.revision == revision);
            let present: ConfigMaps = parts.into_iter().map(|(_, name, config_map)| (name, config_map)).collect();
            if is_whole {
                self.0.insert(first.clone(), present.clone());
            } else {
                let message = format!("its {count} parts are not all there, or not all of one revision");
                sources.problems.push(
                    Diagnostic::warning(&first, message).with_hint("apply all that `kubechore manifests` prints"),
                );
                sources.incomplete |= !self.0.contains_key(&first);
            }
            counted.extend(self.0.get(&first).cloned().unwrap_or(present));
        }
        counted
    }
}

fn left_over(name: &str) -> Diagnostic {
    Diagnostic::warning(name, "this ConfigMap is left over from an earlier `kubechore manifests`, and is passed over")
        .with_hint("delete it")
}
