//! A user's folder of chores, and the binary run inside it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use tempfile::TempDir;

use super::{Daemon, Kube, Output, run};

/// A path in this repository.
pub fn repo_path(relative: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(relative)
}

/// A temporary working directory with `scripts/` and `schedules/`. Clones share it.
#[derive(Clone)]
pub struct Project {
    /// The installation's namespace, which is fresh.
    pub namespace: String,
    kubeconfig: Option<PathBuf>,
    folder: Arc<TempDir>,
}

impl Project {
    /// A project that can reach no cluster.
    pub fn offline() -> Self {
        let folder = TempDir::with_prefix("kubechore-project-").unwrap();
        for name in ["scripts", "schedules"] {
            fs::create_dir(folder.path().join(name)).unwrap();
        }
        Self { namespace: "default".into(), kubeconfig: None, folder: Arc::new(folder) }
    }

    pub fn on(kube: &Kube) -> Self {
        Self { namespace: kube.namespace(), ..Self::offline().through(kube) }
    }

    /// The same folder and namespace, reached as another user or through a proxy.
    pub fn through(&self, kube: &Kube) -> Self {
        Self { kubeconfig: Some(kube.kubeconfig.clone()), ..self.clone() }
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.folder.path().join(relative)
    }

    pub fn read(&self, relative: &str) -> String {
        fs::read_to_string(self.path(relative)).unwrap_or_else(|error| panic!("{relative}: {error}"))
    }

    /// Writes a file in one step, with `$NS` replaced by the project's namespace.
    pub fn write(&self, relative: &str, text: &str) -> &Self {
        let (path, draft) = (self.path(relative), self.path(&format!(".draft-{}", fastrand::u64(..))));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&draft, text.replace("$NS", &self.namespace)).unwrap();
        fs::rename(draft, path).unwrap();
        self
    }

    /// Writes `scripts/NAME.rhai` and `schedules/NAME.yaml`.
    pub fn chore(&self, name: &str, yaml: &str, script: &str) -> &Self {
        self.write(&format!("scripts/{name}.rhai"), script).write(&format!("schedules/{name}.yaml"), yaml)
    }

    /// Copies a file of this repository, such as `scripts/ttl.rhai`, to the same place here.
    pub fn copy(&self, relative: &str) -> &Self {
        self.write(relative, &fs::read_to_string(repo_path(relative)).unwrap())
    }

    /// Copies a bundled script with its libraries.
    pub fn copy_script(&self, name: &str) -> &Self {
        let files =
            repo_path("scripts").read_dir().unwrap().map(|file| file.unwrap().file_name().into_string().unwrap());
        for file in files.filter(|file| file.starts_with(&format!("{name}.")) && file.ends_with(".rhai")) {
            self.copy(&format!("scripts/{file}"));
        }
        self
    }

    /// The binary in this folder, cut off from the developer's own clusters, settings and proxies.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_kubechore"));
        command.args(args).current_dir(self.folder.path()).env_clear().env("HOME", self.folder.path());
        command.envs(["PATH", "RUST_BACKTRACE"].iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
        if let Some(kubeconfig) = &self.kubeconfig {
            command.env("KUBECONFIG", kubeconfig).env("KUBECHORE_NAMESPACE", &self.namespace);
        }
        command
    }

    /// Runs `kubechore ARGS` to its end.
    pub fn cli(&self, args: &[&str]) -> Output {
        run(&mut self.command(args))
    }

    /// Starts `kubechore serve FLAGS` and waits until it is ready.
    #[track_caller]
    pub fn serve(&self, flags: &[&str]) -> Daemon {
        let daemon = Daemon::spawn(&mut self.serve_command(flags));
        daemon.await_ready();
        daemon
    }

    /// `serve` on a free port, with a token file and JSON logs, for [`Daemon::spawn`]. `flags` override those.
    pub fn serve_command(&self, flags: &[&str]) -> Command {
        self.write("token", Daemon::TOKEN);
        let mut command = self.command(&["serve"]);
        command.args(flags);
        for (flag, value) in [("--listen", "127.0.0.1:0"), ("--token-file", "token"), ("--log-format", "json")] {
            if !flags.iter().any(|given| given.starts_with(flag)) {
                command.args([flag, value]);
            }
        }
        command
    }
}
