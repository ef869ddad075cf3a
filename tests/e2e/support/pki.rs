//! Certificates, as distributions and their administrators make them.

use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::{BasicConstraints, CertificateParams, DistinguishedName, DnType, IsCa, Issuer, KeyPair, SigningKey};
use serde_json::{Value, json};

/// Every API server of the tests takes its certificates.
pub static CLIENT_CA: LazyLock<Authority> = LazyLock::new(|| Authority::new("clients"));

pub struct Authority {
    pub pem: String,
    issuer: Issuer<'static, KeyPair>,
}

/// In PEM form.
#[derive(Clone)]
pub struct Pair {
    pub certificate: String,
    pub key: String,
}

impl Pair {
    /// As a kubeconfig's user.
    pub fn user(&self) -> Value {
        json!({
            "client-certificate-data": BASE64_STANDARD.encode(&self.certificate),
            "client-key-data": BASE64_STANDARD.encode(&self.key),
        })
    }
}

pub fn subject(name: &str, group: &str) -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::OrganizationName, group);
    params.distinguished_name.push(DnType::CommonName, name);
    params
}

fn authority_named(name: &str) -> CertificateParams {
    let mut params = subject(name, "authorities");
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params
}

impl Authority {
    pub fn new(name: &str) -> Self {
        Self::self_signed(authority_named(name))
    }

    pub fn expired() -> Self {
        let mut params = authority_named("expired");
        params.not_after = rcgen::date_time_ymd(2020, 1, 1);
        Self::self_signed(params)
    }

    fn self_signed(params: CertificateParams) -> Self {
        let key = KeyPair::generate().unwrap();
        Self { pem: params.self_signed(&key).unwrap().pem(), issuer: Issuer::new(params, key) }
    }

    pub fn intermediate(&self) -> Self {
        let (params, key) = (authority_named("intermediate"), KeyPair::generate().unwrap());
        Self { pem: params.signed_by(&key, &self.issuer).unwrap().pem(), issuer: Issuer::new(params, key) }
    }

    pub fn issue(&self, params: &CertificateParams) -> Pair {
        let key = KeyPair::generate().unwrap();
        Pair { certificate: params.signed_by(&key, &self.issuer).unwrap().pem(), key: key.serialize_pem() }
    }

    /// X.509 version 1, which rcgen can't write: the same fields, without the version in front.
    pub fn issue_version_1(&self, params: &CertificateParams) -> Pair {
        let modern = self.issue(params);
        let (_, block) = x509_parser::pem::parse_x509_pem(modern.certificate.as_bytes()).unwrap();
        let (_, mut parts) = contents(&block.contents);
        let (signed, algorithm) = (take(&mut parts), take(&mut parts));
        let (_, mut fields) = contents(signed);
        take(&mut fields);
        let signed = element(0x30, &[(); 6].map(|()| take(&mut fields)).concat());
        let signature = element(0x03, &[vec![0], self.issuer.key().sign(&signed).unwrap()].concat());
        Pair { certificate: pem("CERTIFICATE", &element(0x30, &[&signed, algorithm, &signature].concat())), ..modern }
    }
}

pub fn pem(label: &str, der: &[u8]) -> String {
    let lines = Vec::from_iter(der.chunks(48).map(|chunk| BASE64_STANDARD.encode(chunk)));
    format!("-----BEGIN {label}-----\n{}\n-----END {label}-----\n", lines.join("\n"))
}

/// The whole length of the DER element at the start, and what it holds.
fn contents(der: &[u8]) -> (usize, &[u8]) {
    let (head, length) = match der[1] {
        0x81 => (3, usize::from(der[2])),
        0x82 => (4, usize::from(u16::from_be_bytes([der[2], der[3]]))),
        short => (2, usize::from(short)),
    };
    (head + length, &der[head..head + length])
}

fn take<'a>(der: &mut &'a [u8]) -> &'a [u8] {
    der.split_off(..contents(der).0).unwrap()
}

fn element(tag: u8, contents: &[u8]) -> Vec<u8> {
    let [high, low] = u16::try_from(contents.len()).unwrap().to_be_bytes();
    let head: &[u8] = match contents.len() {
        ..0x80 => &[tag, low],
        0x80..0x100 => &[tag, 0x81, low],
        _ => &[tag, 0x82, high, low],
    };
    [head, contents].concat()
}
