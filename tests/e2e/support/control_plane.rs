//! A real etcd and kube-apiserver with RBAC. No controller runs, so nothing is garbage-collected.

use std::fs;
use std::ops::Deref;
use std::path::PathBuf;
use std::process::Command;
use std::sync::OnceLock;

use parking_lot::Mutex;
use tempfile::TempDir;

use super::pki::CLIENT_CA;
use super::process::Janitor;
use super::{Client, Kube, Process, eventually, free_port, tool};

/// Dereferences to its administrator's [`Kube`].
pub struct ControlPlane {
    admin: Kube,
    api_server: Mutex<(Command, Process)>,
    _etcd: Process,
    _folder: (TempDir, Janitor),
}

/// The control plane that all tests share, or `None` after a loud skip.
pub fn control_plane() -> Option<&'static Kube> {
    static SHARED: OnceLock<ControlPlane> = OnceLock::new();
    let (etcd, api_server) = (tool("etcd")?, tool("kube-apiserver")?);
    Some(SHARED.get_or_init(|| ControlPlane::start(etcd, api_server)))
}

/// A control plane for one test that restarts it or disturbs all of it. Starting one takes seconds of CPU.
pub fn private_control_plane() -> Option<ControlPlane> {
    Some(ControlPlane::start(tool("etcd")?, tool("kube-apiserver")?))
}

impl ControlPlane {
    fn start(etcd: PathBuf, api_server: PathBuf) -> Self {
        let folder = TempDir::with_prefix("kubechore-control-plane-").unwrap();
        let janitor = Janitor::new("sleep 1; rm -rf \"$1\"", folder.path());
        let serving = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        let accounts = rcgen::KeyPair::generate().unwrap();
        let token = format!("{:032x}", fastrand::u128(..));
        for (name, text) in [
            ("serving.crt", serving.cert.pem()),
            ("serving.key", serving.signing_key.serialize_pem()),
            ("accounts.pub", accounts.public_key_pem()),
            ("accounts.key", accounts.serialize_pem()),
            ("client-ca.crt", CLIENT_CA.pem.clone()),
            ("tokens.csv", format!("{token},admin,1,system:masters\n")),
        ] {
            fs::write(folder.path().join(name), text).unwrap();
        }

        let [etcd_url, peer_url] = [(); 2].map(|()| format!("http://127.0.0.1:{}", free_port()));
        let etcd = Process::spawn(
            Command::new(etcd)
                .current_dir(&folder)
                .args(["--data-dir=etcd", "--unsafe-no-fsync", "--log-level=error", "--listen-peer-urls", &peer_url])
                .args(["--listen-client-urls", &etcd_url, "--advertise-client-urls", &etcd_url]),
        );
        let port = free_port().to_string();
        let mut command = Command::new(api_server);
        command.current_dir(&folder).args(["--etcd-servers", &etcd_url, "--secure-port", &port]).args([
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--tls-cert-file=serving.crt",
            "--tls-private-key-file=serving.key",
            "--service-account-key-file=accounts.pub",
            "--service-account-signing-key-file=accounts.key",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--token-auth-file=tokens.csv",
            "--client-ca-file=client-ca.crt",
            "--authorization-mode=RBAC",
            "--service-cluster-ip-range=10.0.0.0/16",
            // No controller makes the `default` account that this plugin wants for each Pod.
            "--disable-admission-plugins=ServiceAccount",
            "--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
        ]);
        let process = Process::spawn(&mut command);

        let certificate = serving.cert.pem();
        let client = Client::trusting(&format!("https://127.0.0.1:{port}"), &certificate).with_token(&token);
        let admin = Kube::new(client, &certificate, folder.path());
        let plane = Self { admin, api_server: Mutex::new((command, process)), _etcd: etcd, _folder: (folder, janitor) };
        plane.await_ready();
        plane
    }

    /// Kills the API server. etcd keeps its data.
    pub fn stop(&self) {
        self.api_server.lock().1.kill();
    }

    /// Starts the API server afresh on the same port, whether or not it was stopped.
    pub fn restart(&self) {
        self.stop();
        {
            let (command, process) = &mut *self.api_server.lock();
            *process = Process::spawn(command);
        }
        self.await_ready();
    }

    fn await_ready(&self) {
        eventually("the API server to be ready", || {
            assert_eq!(self.api_server.lock().1.exit_status(), None, "the API server ended");
            self.client.try_send("GET", "/readyz", &[], "").is_ok_and(|response| response.status == 200)
        });
    }
}

impl Deref for ControlPlane {
    type Target = Kube;

    fn deref(&self) -> &Kube {
        &self.admin
    }
}
