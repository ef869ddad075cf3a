//! The ways in: a token for the daemon, and a kubeconfig for the embedded cluster.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow};
use axum::Router;
use ring::rand::SystemRandom;
use serde_json::json;
use tempfile::TempDir;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use crate::cluster::embedded::Embedded;
use crate::encoding::sha256_hex;
use crate::listener;

/// A temporary folder that only this user can enter.
pub fn private_folder() -> std::io::Result<TempDir> {
    tempfile::Builder::new().permissions(Permissions::from_mode(0o700)).prefix("kubechore-demo-").tempdir()
}

/// The token, and the file in `folder` that holds it.
pub fn make_token(folder: &Path) -> anyhow::Result<(String, PathBuf)> {
    let token = random_text()?;
    Ok((token.clone(), write(folder.join("token"), &token)?))
}

/// Serves the cluster on loopback until `stop`, and returns the kubeconfig that it wrote into `folder`.
pub async fn serve_cluster(cluster: &Embedded, folder: &Path, stop: CancellationToken) -> anyhow::Result<PathBuf> {
    let socket = TcpListener::bind("127.0.0.1:0").await.context("can't listen on loopback")?;
    // kubectl sends no token over plain HTTP, so the secret is a part of the address.
    let prefix = format!("/{}", random_text()?);
    let config = json!({
        "apiVersion": "v1", "kind": "Config", "current-context": "demo",
        "clusters": [{"name": "demo", "cluster": {"server": format!("http://{}{prefix}", socket.local_addr()?)}}],
        "users": [{"name": "demo", "user": {}}],
        "contexts": [{"name": "demo", "context": {"cluster": "demo", "user": "demo", "namespace": super::NAMESPACE}}],
    });
    tokio::spawn(listener::serve(socket, Router::new().nest_service(&prefix, cluster.router()), None, stop));
    write(folder.join("kubeconfig"), &format!("{config:#}\n"))
}

fn random_text() -> anyhow::Result<String> {
    let bytes = ring::rand::generate::<[u8; 32]>(&SystemRandom::new());
    Ok(sha256_hex(&bytes.map_err(|_| anyhow!("the system gave no random bytes"))?.expose())[..32].into())
}

fn write(path: PathBuf, text: &str) -> anyhow::Result<PathBuf> {
    std::fs::write(&path, text).with_context(|| format!("can't write {}", path.display()))?;
    Ok(path)
}
