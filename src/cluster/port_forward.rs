//! A connection to a Pod's port through the API server, as `kubectl port-forward` makes.

use k8s_openapi::api::core::v1::Pod;
use tokio::io::DuplexStream;

use super::Link;
use super::client::transport_failure;
use crate::fault::{ErrorKind, Fault};

impl Link {
    pub async fn port_forward(&self, namespace: &str, pod: &str, port: u16) -> Result<DuplexStream, Fault> {
        let pods = kube::Api::<Pod>::namespaced(self.client.clone(), namespace);
        let mut forwarder = pods.portforward(pod, &[port]).await.map_err(|error| match error {
            kube::Error::Api(status) if status.code == 403 => Fault::new(ErrorKind::Forbidden, status.message),
            kube::Error::Api(status) => Fault::unavailable(status.message),
            other => transport_failure(&other).fault,
        })?;
        forwarder.take_stream(port).ok_or_else(|| Fault::unavailable("the API server forwarded no such port"))
    }
}
