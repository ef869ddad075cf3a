//! What kustomize leaves among chore files, and among their ConfigMaps.

use std::sync::LazyLock;

use regex::Regex;

use super::sources::{Sources, chore_name};

/// No chore file has any of these keys, so a chore that is called `kustomization` stays one.
static KUSTOMIZE_KEY: LazyLock<Regex> = LazyLock::new(|| {
    let keys = "apiVersion|kind|resources|bases|components|namespace|configMapGenerator|generatorOptions|patches";
    Regex::new(&format!(r#"(?m)^\{{?\s?["']?({keys})["']?\s*:"#)).expect("the pattern is valid")
});
/// kustomize writes a hash in hexadecimal, with five digits replaced so that it spells no word.
static HASH: LazyLock<Regex> = LazyLock::new(|| Regex::new("-[245-9bcdfghkmt]{10}$").expect("the pattern is valid"));

/// Takes out a kustomization, and the manifests and patches that it names.
pub fn pass_over(sources: &mut Sources) {
    let is_kustomizes = |text: &&String| KUSTOMIZE_KEY.is_match(text);
    let kustomizations: Vec<_> = ["kustomization.yaml", "kustomization.yml"]
        .into_iter()
        .filter_map(|file| Some((file, sources.get(file).filter(is_kustomizes)?.clone())))
        .collect();
    for (kustomization, listing) in kustomizations {
        let is_manifest = |file: &str, text: &str| {
            let first_line = text.lines().find(|line| !line.is_empty() && !line.starts_with('#') && *line != "---");
            let is_json_patch = first_line.is_some_and(|line| line.starts_with(['-', '[']));
            chore_name(file).is_some()
                && listing.contains(file)
                && (is_json_patch || text.lines().any(|line| line.starts_with("apiVersion:")))
        };
        sources.retain(|file, text| file != kustomization && !is_manifest(file, text));
    }
}

/// Whether two ConfigMaps look like two outputs of one `configMapGenerator`.
pub fn are_twins(one: &str, other: &str) -> bool {
    HASH.replace(one, "") == HASH.replace(other, "")
}
