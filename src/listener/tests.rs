use std::net::SocketAddr;

use axum::routing::get;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::task::JoinHandle;

use super::*;

async fn start(router: Router, tls: Option<Arc<ServerConfig>>) -> (SocketAddr, CancellationToken, JoinHandle<()>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (address, stop) = (listener.local_addr().unwrap(), CancellationToken::new());
    (address, stop.clone(), tokio::spawn(serve(listener, router, tls, stop)))
}

async fn send(address: SocketAddr, bytes: &[u8]) -> TcpStream {
    let mut stream = TcpStream::connect(address).await.unwrap();
    stream.write_all(bytes).await.unwrap();
    stream
}

#[tokio::test]
async fn a_request_in_flight_is_answered_after_stop() {
    let (arrived, release) = (CancellationToken::new(), CancellationToken::new());
    let gates = (arrived.clone(), release.clone());
    let handler = || async move {
        gates.0.cancel();
        gates.1.cancelled().await;
        "late"
    };
    let (address, stop, done) = start(Router::new().route("/", get(handler)), None).await;
    let mut stream = send(address, b"GET / HTTP/1.1\r\nHost: a\r\n\r\n").await;
    arrived.cancelled().await;
    stop.cancel();
    while TcpStream::connect(address).await.is_ok() {}
    release.cancel();
    let mut answer = String::new();
    stream.read_to_string(&mut answer).await.unwrap();
    assert!(answer.starts_with("HTTP/1.1 200") && answer.ends_with("late"), "{answer}");
    done.await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_client_that_never_finishes_its_header_is_dropped() {
    let (address, _stop, _) = start(Router::new(), None).await;
    let mut stream = send(address, b"GET / HTTP/1.1\r\nHo").await;
    let mut answer = Vec::new();
    let _ = stream.read_to_end(&mut answer).await;
    assert_eq!(answer, b"");
}

#[tokio::test]
async fn a_mounted_pair_is_reloaded_and_a_mismatched_one_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let (certificate, key) = (folder.path().join("tls.crt"), folder.path().join("tls.key"));
    let [old, new] = [(); 2].map(|()| rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap());
    std::fs::write(&certificate, old.cert.pem()).unwrap();
    std::fs::write(&key, old.signing_key.serialize_pem()).unwrap();
    let identity = tls::mounted(certificate.clone(), key.clone(), CancellationToken::new()).unwrap();
    let (address, _stop, _) = start(Router::new(), Some(identity.server_config().unwrap())).await;
    let is_served = async |trusted: &rcgen::Certificate| {
        let mut roots = rustls::RootCertStore::empty();
        roots.add(trusted.der().clone()).unwrap();
        let client = rustls::ClientConfig::builder_with_provider(Arc::new(crate::tls::provider()));
        let client =
            client.with_safe_default_protocol_versions().unwrap().with_root_certificates(roots).with_no_client_auth();
        let stream = TcpStream::connect(address).await.unwrap();
        tokio_rustls::TlsConnector::from(Arc::new(client)).connect(address.ip().into(), stream).await.is_ok()
    };
    assert!(is_served(&old.cert).await && !is_served(&new.cert).await);

    std::fs::write(&certificate, new.cert.pem()).unwrap();
    assert!(format!("{:#}", tls::read_pair(&certificate, &key).unwrap_err()).contains("doesn't fit"));
    assert!(is_served(&old.cert).await);

    std::fs::write(&key, new.signing_key.serialize_pem()).unwrap();
    while !is_served(&new.cert).await {
        sleep(RETRY_INTERVAL).await;
    }
}
