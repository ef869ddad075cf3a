//! What can stand between a client and an API server: a TLS front, and a proxy of either kind.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use parking_lot::Mutex;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;

use crate::support::RUNTIME;
use crate::support::pki::Pair;

/// Serves on loopback until the test process ends.
fn listen<F: Future<Output = std::io::Result<()>> + Send + 'static>(
    serve: impl Fn(TcpStream) -> F + Send + 'static,
) -> u16 {
    let listener = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    let port = listener.local_addr().unwrap().port();
    RUNTIME.spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            tokio::spawn(serve(stream));
        }
    });
    port
}

/// Shows `pair`, and passes the plain bytes on to the port `behind`.
pub fn tls_front(pair: &Pair, behind: u16) -> u16 {
    let chain = CertificateDer::pem_slice_iter(pair.certificate.as_bytes()).map(Result::unwrap).collect();
    let key = PrivateKeyDer::from_pem_slice(pair.key.as_bytes()).unwrap();
    let config = rustls::ServerConfig::builder_with_provider(CryptoProvider::get_default().unwrap().clone());
    let config = config
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(chain, key)
        .unwrap();
    let acceptor = TlsAcceptor::from(Arc::new(config));
    listen(move |stream| {
        let accepting = acceptor.accept(stream);
        async move {
            copy_bidirectional(&mut accepting.await?, &mut TcpStream::connect(("127.0.0.1", behind)).await?)
                .await
                .map(drop)
        }
    })
}

/// Speaks CONNECT and SOCKS5, and leads to one port on loopback, whatever it is asked for.
pub struct ForwardProxy {
    pub port: u16,
    /// As `LOGIN@HOST:PORT`.
    pub asked: Arc<Mutex<Vec<String>>>,
}

impl ForwardProxy {
    pub fn to(behind: u16) -> Self {
        let asked = Arc::<Mutex<Vec<String>>>::default();
        let noted = Arc::clone(&asked);
        let port = listen(move |mut client| {
            let noted = Arc::clone(&noted);
            async move {
                let wish =
                    if client.read_u8().await? == 5 { socks(&mut client).await? } else { connect(&mut client).await? };
                noted.lock().push(wish);
                copy_bidirectional(&mut client, &mut TcpStream::connect(("127.0.0.1", behind)).await?).await.map(drop)
            }
        });
        Self { port, asked }
    }
}

async fn connect(client: &mut TcpStream) -> std::io::Result<String> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        head.push(client.read_u8().await?.into());
    }
    let login = head
        .lines()
        .find_map(|line| line.split_once(": Basic "))
        .map(|(_, login)| BASE64_STANDARD.decode(login).unwrap());
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
    Ok(format!("{}@{}", String::from_utf8_lossy(&login.unwrap_or_default()), head.split(' ').nth(1).unwrap()))
}

async fn socks(client: &mut TcpStream) -> std::io::Result<String> {
    const WITH_PASSWORD: char = '\u{2}';
    let mut login = String::new();
    if counted(client).await?.contains(WITH_PASSWORD) {
        client.write_all(&[5, 2]).await?;
        client.read_u8().await?;
        login = format!("{}:{}", counted(client).await?, counted(client).await?);
        client.write_all(&[1, 0]).await?;
    } else {
        client.write_all(&[5, 0]).await?;
    }
    assert_eq!(client.read_u32().await?, 0x0501_0003, "the proxy is to connect to a name");
    let wish = format!("{login}@{}:{}", counted(client).await?, client.read_u16().await?);
    client.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]).await?;
    Ok(wish)
}

async fn counted(client: &mut TcpStream) -> std::io::Result<String> {
    let mut bytes = vec![0; client.read_u8().await?.into()];
    client.read_exact(&mut bytes).await?;
    Ok(String::from_utf8_lossy(&bytes).into())
}
