//! Finding or installing etcd, kube-apiserver, kubectl and helm.

use std::env;
use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

const PACKAGES: &str = include_str!("conda-packages.txt");

/// The path of one of the tools, or `None` after a loud skip.
pub fn tool(name: &str) -> Option<PathBuf> {
    static INSTALLED: LazyLock<Result<PathBuf, String>> = LazyLock::new(install);
    let assets = env::var_os("KUBEBUILDER_ASSETS").map(|folder| PathBuf::from(folder).join(name));
    assets.filter(|path| path.is_file()).or_else(|| on_path(name)).or_else(|| match &*INSTALLED {
        Ok(folder) => Some(folder.join(name)),
        Err(cause) => {
            skip(&format!("{name} is in neither KUBEBUILDER_ASSETS nor PATH, and {cause}"));
            None
        }
    })
}

/// Says that the current test did not run. In CI that is a failure.
pub fn skip(reason: &str) {
    assert!(!env::var("CI").is_ok_and(|value| value == "true"), "CI may skip no test: {reason}");
    announce_skip(reason);
}

pub(super) fn announce_skip(reason: &str) {
    announce(&format!("SKIPPED {}: {reason}", std::thread::current().name().unwrap_or("a test")));
}

/// The test runner captures `eprintln!`, but not this.
fn announce(message: &str) {
    let _ = std::io::stderr().write_all(format!("\n*** {message}\n").as_bytes());
}

fn on_path(name: &str) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH")?).map(|folder| folder.join(name)).find(|path| path.is_file())
}

fn install() -> Result<PathBuf, String> {
    let cache = env::var_os("XDG_CACHE_HOME").filter(|folder| !folder.is_empty()).map(PathBuf::from);
    let cache = cache.or_else(|| Some(env::home_dir()?.join(".cache"))).ok_or("there is no home folder")?;
    let cache = cache.join("kubechore");
    let (prefix, bin) = (cache.join("tools"), cache.join("tools/bin"));

    // Another test process may be installing just now.
    let lock = fs::create_dir_all(&cache).and_then(|()| File::create(cache.join("tools.lock")));
    let lock = lock.map_err(|error| format!("{} is not writable: {error}", cache.display()))?;
    lock.lock().map_err(|error| format!("{} can't be locked: {error}", cache.display()))?;
    if ["etcd", "kube-apiserver", "kubectl", "helm"].iter().all(|name| bin.join(name).is_file()) {
        return Ok(bin);
    }

    let installer = ["micromamba", "mamba", "conda"].into_iter().find_map(on_path);
    let installer = installer.ok_or("there is no micromamba, mamba or conda to install it with")?;
    announce(&format!("installing {} into {}", PACKAGES.trim().replace('\n', ", "), prefix.display()));
    let _ = fs::remove_dir_all(&prefix);
    let output = Command::new(&installer)
        .args(["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge", "--prefix"])
        .arg(&prefix)
        .args(PACKAGES.lines())
        .output()
        .map_err(|error| format!("{} did not start: {error}", installer.display()))?;
    if !output.status.success() {
        return Err(format!("{} failed: {}", installer.display(), String::from_utf8_lossy(&output.stderr).trim()));
    }
    Ok(bin)
}
