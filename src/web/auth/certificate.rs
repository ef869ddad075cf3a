//! Whose a client certificate is, judged as the API server judges it.

use k8s_openapi::api::authentication::v1::UserInfo;
use rustls::pki_types::{CertificateDer, UnixTime};
use webpki::{EndEntityCert, KeyUsage};
use x509_parser::certificate::X509Certificate;
use x509_parser::oid_registry::{OID_PKCS1_SHA1WITHRSA, OID_SHA1_WITH_RSA};
use x509_parser::parse_x509_certificate;
use x509_parser::x509::{AttributeTypeAndValue, X509Version};

use crate::tls;

/// The common name is the user, and each organisation a group. The handshake has shown that the caller has the key.
pub fn identify(chain: &[CertificateDer<'_>], authorities: &[CertificateDer<'_>]) -> Option<UserInfo> {
    let (leaf, intermediates) = chain.split_first()?;
    let certificate = in_force(leaf)?;
    let mut authorities = authorities.iter().filter_map(|der| Some((der, in_force(der)?)));
    let is_trusted = if certificate.version() == X509Version::V1 {
        authorities.any(|(_, authority)| has_issued(&authority, &certificate))
    } else {
        let anchors: Vec<_> = authorities.filter_map(|(der, _)| webpki::anchor_from_trusted_cert(der).ok()).collect();
        let (algorithms, usage) = (tls::provider().signature_verification_algorithms.all, KeyUsage::client_auth());
        let leaf = EndEntityCert::try_from(leaf).ok()?;
        leaf.verify_for_usage(algorithms, &anchors, intermediates, UnixTime::now(), usage, None, None).is_ok()
    };
    let text = |attribute: &AttributeTypeAndValue<'_>| attribute.as_str().ok().map(str::to_owned);
    let name = text(certificate.subject().iter_common_name().last()?).filter(|name| !name.is_empty())?;
    let mut groups: Vec<String> = certificate.subject().iter_organization().map(text).collect::<Option<_>>()?;
    if name != "system:anonymous" && !groups.iter().any(|group| group == "system:unauthenticated") {
        groups.push("system:authenticated".into());
    }
    is_trusted.then(|| UserInfo { username: Some(name), groups: Some(groups), ..UserInfo::default() })
}

fn in_force<'a>(der: &'a CertificateDer<'_>) -> Option<X509Certificate<'a>> {
    Some(parse_x509_certificate(der).ok()?.1).filter(|certificate| certificate.validity().is_valid())
}

/// webpki refuses X.509 version 1, which MicroK8s issues. It has no extensions, so its signature is all there is to check.
fn has_issued(authority: &X509Certificate<'_>, certificate: &X509Certificate<'_>) -> bool {
    let is_weak = [OID_PKCS1_SHA1WITHRSA, OID_SHA1_WITH_RSA].contains(&certificate.signature_algorithm.algorithm);
    !is_weak
        && (authority.is_ca() || authority.version() == X509Version::V1)
        && authority.subject().as_raw() == certificate.issuer().as_raw()
        && certificate.verify_signature(Some(authority.public_key())).is_ok()
}
