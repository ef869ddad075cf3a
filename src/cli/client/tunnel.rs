//! Reaches the daemon of an installation with nothing but a kubeconfig.
//!
//! The API server's service proxy would strip the caller's identity. So this forwards a port of the Pod, and shows the
//! daemon the token or the certificate that the API server gets.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{anyhow, bail, ensure};
use bytes::Bytes;
use http::header::{AUTHORIZATION, HOST};
use http::{HeaderValue, Method, Request, Response, StatusCode};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::rt::TokioIo;
use k8s_openapi::api::core::v1::Pod;
use parking_lot::Mutex;
use rustls::pki_types::ServerName;
use serde::Deserialize;
use serde_json::Value;
use tokio_rustls::TlsConnector;

use crate::cli::args::Global;
use crate::cluster::lease::LEASE_NAME;
use crate::cluster::{self, Cluster, Link};
use crate::fault::{ErrorKind, Fault, causes};
use crate::kubeconfig::Credentials;
use crate::kubernetes::decode;
use crate::tls;

const DAEMONS: &str = "app.kubernetes.io/name=kubechore,app.kubernetes.io/component=daemon";
const PORT_NAME: &str = "tunnel";
/// For each Pod, since one may be on a node that has gone.
const PATIENCE: Duration = Duration::from_secs(10);

type Sender = SendRequest<Full<Bytes>>;

pub struct Tunnel {
    pub namespace: String,
    pub cluster: Cluster,
    /// From `--token`, in place of the kubeconfig's.
    given: Option<Credentials>,
    /// Each costs three calls to the API server. The daemon closes those that no longer lead to the leader.
    open: Mutex<Vec<Sender>>,
}

impl Tunnel {
    pub async fn new(global: &Global, token: Option<&str>) -> anyhow::Result<Self> {
        // The Pod sees the token, and anyone in the context's own namespace could pose as it.
        ensure!(
            global.namespace.is_some(),
            "to reach an installation through your kubeconfig, name its namespace with -n"
        );
        let (clusters, namespace) = global.connect(&Default::default()).await?;
        let cluster = clusters.local().clone();
        if let (Some(other), None) = (&cluster.link().await?.access.impersonation, token) {
            bail!(
                "this context acts as `{}`, but the daemon takes nobody's word for a name, and would see your own: \
                 use a context without `as`, or give --token",
                other.user
            );
        }
        let given = token.map(Credentials::bearer).transpose().map_err(|why| anyhow!(why))?;
        Ok(Self { namespace, cluster, given, open: Mutex::default() })
    }

    /// `request` has a path, and no credentials yet.
    pub async fn send(&self, request: Request<Bytes>) -> anyhow::Result<Response<Incoming>> {
        let link = self.cluster.link().await?;
        let response = self.send_as(&link, request.clone()).await?;
        if response.status() != StatusCode::UNAUTHORIZED || self.given.is_some() {
            return Ok(response);
        }
        let Some(renewed) = self.cluster.replace_link(&link).await else { return Ok(response) };
        self.open.lock().clear();
        self.send_as(&renewed, request).await
    }

    async fn send_as(&self, link: &Link, mut request: Request<Bytes>) -> anyhow::Result<Response<Incoming>> {
        let credentials = self.given.as_ref().unwrap_or(&link.credentials);
        request.headers_mut().insert(HOST, HeaderValue::from_static("kubechore"));
        request.headers_mut().extend(credentials.authorization.clone().map(|value| (AUTHORIZATION, value)));
        let exchange = async |mut sender: Sender| {
            let response = sender.send_request(request.clone().map(Full::new)).await?;
            self.open.lock().push(sender);
            Ok::<_, hyper::Error>(response)
        };
        // An idle connection may have died unnoticed, and only a read can safely be sent again.
        if let Some(sender) = (request.method() == Method::GET).then(|| self.take_idle()).flatten()
            && let Ok(response) = exchange(sender).await
        {
            return Ok(response);
        }
        let answer = exchange(self.connect(link, credentials).await?).await;
        answer
            .map_err(|error| anyhow!("the daemon in `{}` didn't finish its answer: {}", self.namespace, causes(&error)))
    }

    fn take_idle(&self) -> Option<Sender> {
        let mut open = self.open.lock();
        open.retain(|sender| !sender.is_closed());
        open.iter().position(Sender::is_ready).map(|index| open.swap_remove(index))
    }

    async fn connect(&self, link: &Link, credentials: &Credentials) -> anyhow::Result<Sender> {
        let mut problems = Vec::new();
        for (pod, port) in self.pods().await? {
            match tokio::time::timeout(PATIENCE, self.dial(link, credentials, &pod, port)).await {
                Ok(Ok(sender)) => return Ok(sender),
                Ok(Err(fault)) if fault.kind == ErrorKind::Forbidden => return Err(self.explain(fault)),
                Ok(Err(fault)) => problems.push(format!("{pod}: {fault}")),
                Err(_) => problems.push(format!("{pod} doesn't answer")),
            }
        }
        bail!("can't reach the daemon in `{}`: {}", self.namespace, problems.join("; "))
    }

    async fn dial(&self, link: &Link, credentials: &Credentials, pod: &str, port: u16) -> Result<Sender, Fault> {
        let stream = link.port_forward(&self.namespace, pod, port).await?;
        let handshakes = async {
            // The API server and the kubelet vouch for the other end. TLS is here to carry the client's certificate.
            let config = tls::client_config(|_| Ok(()), credentials.certificate.as_ref().map(|it| it.0.clone()))?;
            let stream =
                TlsConnector::from(Arc::new(config)).connect(ServerName::try_from("kubechore")?, stream).await?;
            let (sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
            tokio::spawn(connection);
            anyhow::Ok(sender)
        };
        handshakes.await.map_err(|error| Fault::unavailable(format!("its port {port} doesn't answer ({error:#})")))
    }

    /// The running Pods and their ports. The leader comes first, since a follower can't pass a certificate on.
    async fn pods(&self) -> anyhow::Result<Vec<(String, u16)>> {
        #[derive(Deserialize)]
        struct List {
            items: Vec<Pod>,
        }
        let (namespace, deadline) = (&self.namespace, Instant::now() + PATIENCE);
        let get = |path: String| cluster::Request::get(path).until(deadline);
        let (pods, lease) = tokio::join!(
            self.cluster.send(get(format!("/api/v1/namespaces/{namespace}/pods")).query("labelSelector", DAEMONS)),
            self.cluster.send(get(format!("/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases/{LEASE_NAME}"))),
        );
        let List { items: mut pods } = pods.and_then(|body| decode(&body)).map_err(|fault| self.explain(fault))?;
        ensure!(
            !pods.is_empty(),
            "the namespace `{namespace}` has no Pod of kubechore: name the installation's with -n, or give a daemon's URL with --server"
        );
        pods.retain(|pod| pod.status.as_ref().is_some_and(|status| status.phase.as_deref() == Some("Running")));
        ensure!(!pods.is_empty(), "no Pod of kubechore is running: see `kubectl -n {namespace} describe pods`");
        let lease: Value = lease.and_then(|body| decode(&body)).unwrap_or_default();
        let leader = lease["spec"]["holderIdentity"].as_str();
        pods.sort_by_key(|pod| (pod.metadata.name.as_deref() != leader, pod.metadata.deletion_timestamp.is_some()));
        let reachable: Vec<_> =
            pods.iter().filter_map(|pod| Some((pod.metadata.name.clone()?, tunnel_port(pod)?))).collect();
        ensure!(
            !reachable.is_empty(),
            "the Pods in `{namespace}` have no port called `{PORT_NAME}`: upgrade the chart, or use `kubectl port-forward` and a token"
        );
        Ok(reachable)
    }

    fn explain(&self, fault: Fault) -> anyhow::Error {
        let namespace = &self.namespace;
        match fault.kind {
            ErrorKind::Forbidden => anyhow!(
                "can't open a tunnel to the daemon: {fault}\nIt takes a RoleBinding in `{namespace}` to the ClusterRole kubechore:{namespace}:tunnel."
            ),
            _ => anyhow!("can't find the daemon in `{namespace}`: {fault}"),
        }
    }
}

fn tunnel_port(pod: &Pod) -> Option<u16> {
    let mut ports = pod.spec.as_ref()?.containers.iter().flat_map(|container| container.ports.iter().flatten());
    ports.find(|port| port.name.as_deref() == Some(PORT_NAME))?.container_port.try_into().ok()
}
