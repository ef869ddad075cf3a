//! The daemon's own CA and serving certificate, in a Secret that its replicas share.
//!
//! Each certificate has a CA of its own, whose key is thrown away at once. So there is one kind of
//! renewal, and no stored key can issue anything.

use anyhow::{Context, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::{SignedDuration, Timestamp};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair,
    KeyUsagePurpose,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Credential, authorities};
use crate::cluster::{Cluster, Request};
use crate::fault::ErrorKind;
use crate::kubernetes::decode;
use crate::listener::tls::parse_pair;

pub const NAME: &str = "kubechore-webhook-tls";
const FORMAT: &str = "1";
/// What the keys of the certificate before the newest start with.
const PREVIOUS: &str = "previous-";
const LIFETIME: SignedDuration = SignedDuration::from_hours(365 * 24);
const RENEW_BEFORE: SignedDuration = SignedDuration::from_hours(120 * 24);
/// For an API server whose clock is behind.
const BACKDATE: SignedDuration = SignedDuration::from_hours(24);
const MAX_HOSTS: usize = 8;
const MAX_RACES: usize = 5;

pub struct SharedSecret {
    cluster: Cluster,
    namespace: String,
    host: String,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct About {
    hosts: Vec<String>,
    expires_at: Timestamp,
}

struct Issued {
    about: About,
    ca: String,
    certificate: String,
    key: String,
}

impl SharedSecret {
    pub fn new(cluster: &Cluster, namespace: &str, host: &str) -> Self {
        Self { cluster: cluster.clone(), namespace: namespace.into(), host: host.into() }
    }

    pub async fn credentials(&self) -> anyhow::Result<Vec<Credential>> {
        self.read_or_renew().await.with_context(|| format!("the Secret {}/{NAME}", self.namespace))
    }

    async fn read_or_renew(&self) -> anyhow::Result<Vec<Credential>> {
        let collection = format!("/api/v1/namespaces/{}/secrets", self.namespace);
        let path = format!("{collection}/{NAME}");
        for _ in 0..MAX_RACES {
            let stored = self.cluster.send_optional(Request::get(&path)).await?;
            let mut secret: Value = match &stored {
                Some(body) => decode(body)?,
                None => {
                    let metadata = json!({"name": NAME, "labels": {"app.kubernetes.io/managed-by": "kubechore"}});
                    json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata})
                }
            };
            let now = Timestamp::now();
            let issued = read_all(&secret["data"], now)?;
            let fits = |issued: &&Issued| issued.about.hosts.contains(&self.host);
            if issued.first().filter(fits).is_some_and(|newest| now < newest.about.expires_at - RENEW_BEFORE) {
                return issued.iter().filter(fits).map(Issued::credential).collect();
            }
            secret["data"] = self.renewed(issued.first(), now)?;
            let write =
                if stored.is_some() { Request::replace(&path, &secret) } else { Request::create(&collection, &secret) };
            match self.cluster.send(write).await {
                Ok(_) => tracing::info!(secret = NAME, host = self.host, "issued a webhook certificate"),
                // Another replica was first, and its certificate serves as well.
                Err(fault) if matches!(fault.kind, ErrorKind::Conflict | ErrorKind::AlreadyExists) => {}
                Err(fault) if fault.kind == ErrorKind::Forbidden && stored.is_none() => {
                    bail!(
                        "it is missing, and the daemon may not create it: run `kubectl -n {} create secret generic {NAME}`",
                        self.namespace
                    )
                }
                Err(fault) => return Err(fault.into()),
            }
        }
        bail!("something else keeps changing it")
    }

    fn renewed(&self, previous: Option<&Issued>, now: Timestamp) -> anyhow::Result<Value> {
        // Keeping the other hosts stops replicas with different flags from renewing in turn.
        let others = previous.iter().flat_map(|previous| &previous.about.hosts).filter(|host| **host != self.host);
        let hosts = std::iter::once(&self.host).chain(others).take(MAX_HOSTS).cloned().collect();
        let mut data = json!({"format": BASE64_STANDARD.encode(FORMAT)});
        Issued::new(hosts, now)?.write(&mut data, "")?;
        previous.iter().try_for_each(|previous| previous.write(&mut data, PREVIOUS))?;
        Ok(data)
    }
}

fn text(data: &Value, key: &str) -> Option<String> {
    String::from_utf8(BASE64_STANDARD.decode(data[key].as_str()?).ok()?).ok()
}

/// The certificates that are whole and still valid, newest first.
fn read_all(data: &Value, now: Timestamp) -> anyhow::Result<Vec<Issued>> {
    ensure!(
        data.as_object().is_none_or(|data| data.is_empty()) || text(data, "format").as_deref() == Some(FORMAT),
        "it is not in the format that this release writes: empty it, or mount it and give --webhook-cert-dir"
    );
    let issued = ["", PREVIOUS].into_iter().filter_map(|prefix| Issued::read(data, prefix));
    Ok(issued.filter(|issued| now < issued.about.expires_at && issued.credential().is_ok()).collect())
}

impl Issued {
    fn new(hosts: Vec<String>, now: Timestamp) -> anyhow::Result<Self> {
        let expires_at = now + LIFETIME;
        let params = |hosts: &[String], name: String| {
            let mut params = CertificateParams::new(hosts)?;
            params.distinguished_name.push(DnType::CommonName, name);
            params.not_before = time::OffsetDateTime::from_unix_timestamp((now - BACKDATE).as_second())?;
            params.not_after = time::OffsetDateTime::from_unix_timestamp(expires_at.as_second())?;
            anyhow::Ok(params)
        };
        let mut ca = params(&[], format!("kubechore webhook CA {now}"))?;
        ca.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        ca.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let ca = CertifiedIssuer::self_signed(ca, KeyPair::generate()?)?;

        let mut leaf = params(&hosts, "kubechore webhook".into())?;
        leaf.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        leaf.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        leaf.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate()?;
        let certificate = leaf.signed_by(&key, &ca)?.pem();
        Ok(Self { about: About { hosts, expires_at }, ca: ca.pem(), certificate, key: key.serialize_pem() })
    }

    fn read(data: &Value, prefix: &str) -> Option<Self> {
        let field = |name: &str| text(data, &format!("{prefix}{name}"));
        let about = serde_json::from_str(&field("about.json")?).ok()?;
        Some(Self { about, ca: field("ca.crt")?, certificate: field("tls.crt")?, key: field("tls.key")? })
    }

    fn write(&self, data: &mut Value, prefix: &str) -> anyhow::Result<()> {
        let about = serde_json::to_string(&self.about)?;
        for (name, text) in
            [("about.json", &about), ("ca.crt", &self.ca), ("tls.crt", &self.certificate), ("tls.key", &self.key)]
        {
            data[format!("{prefix}{name}")] = BASE64_STANDARD.encode(text).into();
        }
        Ok(())
    }

    fn credential(&self) -> anyhow::Result<Credential> {
        let authorities = authorities(self.ca.as_bytes());
        ensure!(!authorities.is_empty(), "ca.crt holds no certificate");
        Ok(Credential { pair: parse_pair(self.certificate.as_bytes(), self.key.as_bytes())?, authorities })
    }
}
