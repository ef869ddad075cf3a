//! A whole Kubernetes of one node, with a kubelet and an image of the binary. `node.sh` has the details.

use std::fs::{self, File, Permissions};
use std::ops::Deref;
use std::os::fd::AsFd;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};
use serde_json::Value;
use tempfile::TempDir;

use super::pki::CLIENT_CA;
use super::process::Janitor;
use super::tools::{announce_skip, skip};
use super::{Client, Kube, Output, repo_path, run, tool};

/// Where the packages in `node-packages.txt` put their programs.
const PROGRAMS: [&str; 6] =
    ["/usr/bin/buildah", "/bin/busybox", "/usr/bin/containerd", "/usr/lib/cni/bridge", "/bin/ip", "/usr/sbin/nft"];

/// Dereferences to its administrator's [`Kube`].
pub struct Node {
    admin: Kube,
    folder: TempDir,
    _janitor: Janitor,
}

/// The node that the running tests share, or `None` after a loud skip.
///
/// The calling thread moves into the node's network, with every thread and process that it starts from now on.
pub fn node() -> Option<Arc<Node>> {
    static SHARED: Mutex<Weak<Node>> = Mutex::new(Weak::new());
    let can_run = script(&["can-run"]);
    if can_run.code != 0 {
        // No package mends that, so it is no failure in CI either.
        announce_skip(can_run.stderr.trim());
        return None;
    }
    if let Some(missing) = PROGRAMS.iter().find(|program| !Path::new(program).exists()) {
        skip(&format!("there is no {missing}: install the packages in tests/e2e/support/node-packages.txt"));
        return None;
    }
    let kubelet = tool("helm").and(tool("kubelet"))?;
    let mut shared = SHARED.lock();
    let node = shared.upgrade().unwrap_or_else(|| Arc::new(Node::start(kubelet.parent().unwrap())));
    *shared = Arc::downgrade(&node);
    let network = File::open(format!("/proc/{}/ns/net", node.read("pid").trim())).unwrap();
    move_into_link_name_space(network.as_fd(), Some(LinkNameSpaceType::Network)).unwrap();
    Some(node)
}

fn script(args: &[&str]) -> Output {
    run(Command::new(repo_path("tests/e2e/support/node.sh")).args(args))
}

impl Node {
    /// The repository of the image, whose tag is the crate's version.
    pub const IMAGE: &str = "localhost/kubechore";
    /// It sleeps, unless a Pod gives `/busybox` another command.
    pub const BUSYBOX: &str = "localhost/busybox:1";

    fn start(programs: &Path) -> Self {
        let folder = TempDir::with_prefix("kubechore-node-").unwrap();
        fs::set_permissions(&folder, Permissions::from_mode(0o755)).unwrap();
        let janitor = Janitor::new("\"$1/node.sh\" down \"$1\"; sleep 2; rm -rf \"$1\"", folder.path());
        fs::write(folder.path().join("client-ca.crt"), &CLIENT_CA.pem).unwrap();
        let path = folder.path().to_str().unwrap();
        let started = script(&["up", path, programs.to_str().unwrap()]);
        if started.code != 0 {
            script(&["down", path]);
            panic!("the node did not start:\n{}", started.text());
        }
        let read = |file: &str| fs::read_to_string(folder.path().join(file)).unwrap();
        let certificate = read("certs/apiserver.crt");
        let client = Client::trusting("https://10.99.0.1:6443", &certificate).with_token(read("token").trim());
        let node = Self { admin: Kube::new(client, &certificate, folder.path()), folder, _janitor: janitor };
        node.add_image(&format!("{}:{}", Self::IMAGE, env!("CARGO_PKG_VERSION")), env!("CARGO_BIN_EXE_kubechore"));
        node
    }

    fn read(&self, file: &str) -> String {
        fs::read_to_string(self.folder.path().join(file)).unwrap()
    }

    fn script(&self, command: &str, args: &[&str]) -> Output {
        script(&[&[command, self.folder.path().to_str().unwrap()], args].concat())
    }

    pub fn add_image(&self, name: &str, binary: &str) {
        self.script("image", &[name, binary]).success();
    }

    /// Sends SIGKILL to the Pod's first container, which the kubelet never does without a warning.
    pub fn kill(&self, pod: &Value) {
        let id = pod["status"]["containerStatuses"][0]["containerID"].as_str().unwrap();
        self.script("kill", &[id.trim_start_matches("containerd://")]).success();
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.kubectl(&["get", "pods,events", "--all-namespaces"]).text());
        }
        self.script("down", &[]);
    }
}

impl Deref for Node {
    type Target = Kube;

    fn deref(&self) -> &Kube {
        &self.admin
    }
}
