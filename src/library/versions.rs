//! Operators whose script would be given another version of their resource than it was written for.

use crate::chore::ChoreSpec;
use crate::cluster::Clusters;
use crate::diagnostic::Diagnostic;
use crate::kubernetes::resource::{ResourceName, builtin};

/// A field that the new version lacks reads as `()`, and the script then scales or prunes by its defaults.
pub async fn unpinned_versions(spec: &ChoreSpec, clusters: &Clusters) -> Vec<Diagnostic> {
    let (mut warnings, clusters) = (Vec::new(), clusters.of_chore(spec));
    for scope in spec.watches().filter(|watch| !watch.owns.is_empty()).map(|watch| &watch.scope) {
        let resource = &scope.resource;
        if resource.version.is_none()
            && builtin::find(resource).is_none()
            && let Ok(cluster) = clusters.get(&scope.cluster)
            && let Ok(versions) = cluster.versions_of(resource).await
            && let [preferred, .., oldest] = &versions[..]
        {
            let message = format!(
                "{resource} has several versions, and the watch gets whichever the server prefers: now {preferred}"
            );
            let pinned = ResourceName { version: Some(oldest.clone()), ..resource.clone() };
            let hint = format!("name the version that the script is written for, as in `{pinned}`");
            warnings.push(Diagnostic::warning(spec.name.file(), message).with_hint(hint));
        }
    }
    warnings.dedup();
    warnings
}
