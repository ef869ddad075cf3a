//! Certificates, HMAC and random values.

use std::net::IpAddr;

use jiff::Timestamp;
use rhai::{Array, Dynamic, Map};
use x509_parser::extensions::GeneralName;
use x509_parser::pem::Pem;
use x509_parser::time::ASN1Time;

use super::time::Time;
use super::{Api, map_of};
use crate::effect::Random;
use crate::encoding::{hmac_sha256_hex, sha256_hex};
use crate::script::error::{Throws, invalid};
use crate::script::run::host;
use crate::script::show;

pub fn declare(api: &mut Api) {
    api.declare(
        "parse_certificate(pem) -> map",
        "Reads the first certificate in PEM text, and doesn't verify it. It has `subject`, `issuer`, `serial`, the \
         times `notBefore` and `notAfter`, `dnsNames`, `ipAddresses`, `isCa`, and the fingerprint `sha256`.",
    )
    .yielding()
    .example(
        r#"let secret = kube("secrets", "team-a").get("web-tls");
let certificate = parse_certificate(base64_decode(secret.data["tls.crt"]));
[certificate.dnsNames, certificate.notAfter < now() + duration("30d")]"#,
        r#"[["web.example.com"], true]"#,
    )
    .bind(|pem: Dynamic| parse_certificate(&bytes_of(pem)?));
    api.declare("hmac_sha256(key, data) -> string", "The HMAC of a string or a blob, in hex.")
        .yielding()
        .example(r#"hmac_sha256("Jefe", "what do ya want for nothing?").sub_string(0, 16)"#, r#""5bdcc146bf60754e""#)
        .bind(|key: Dynamic, data: Dynamic| -> Throws<String> {
            Ok(hmac_sha256_hex(&bytes_of(key)?, &bytes_of(data)?))
        });
    api.declare(
        "random_text(length) -> string",
        "Up to 1024 lower-case letters and digits, fit for a name or a password. Each holds five bits of the \
         system's randomness. A recording replays the text, unless it went into a Secret.",
    )
    .yielding()
    .example("random_text(26).len()", "26")
    .bind(|length: i64| random(Random::Text { length: length.try_into().unwrap_or(0) }));
    api.declare("uuid() -> string", "A random UUID. A recording replays it.")
        .yielding()
        .example("uuid() != uuid()", "true")
        .bind(|| random(Random::Uuid));
}

fn random(random: Random) -> Throws<String> {
    Ok(host(|host| host.random(random))?.clone())
}

fn bytes_of(value: Dynamic) -> Throws<Vec<u8>> {
    let wrong = invalid(format!("this needs a string or a blob, not {}", show::type_name(&value)));
    if value.is_blob() { value.into_blob() } else { value.into_string().map(Into::into) }.map_err(|_| wrong)
}

/// No message quotes the text, which may hold a private key too.
fn parse_certificate(text: &[u8]) -> Throws<Map> {
    let mut blocks = Pem::iter_from_buffer(text).map_while(Result::ok);
    let pem = blocks.find(|block| block.label == "CERTIFICATE").ok_or_else(|| {
        invalid("this has no readable BEGIN CERTIFICATE block: give it a Secret's `tls.crt`, after `base64_decode`")
    })?;
    let damaged = || invalid("the first certificate in this is damaged");
    let certificate = pem.parse_x509().map_err(|_| damaged())?;
    let time = |time: ASN1Time| {
        // A certificate that never expires ends a day after the last time that there is here.
        let instant = Timestamp::from_second(time.timestamp()).unwrap_or(Timestamp::MAX);
        Dynamic::from(Time::utc(instant))
    };
    let (mut dns_names, mut ip_addresses) = (Array::new(), Array::new());
    let alternatives = certificate.subject_alternative_name().map_err(|_| damaged())?;
    for name in alternatives.iter().flat_map(|names| &names.value.general_names) {
        match *name {
            GeneralName::DNSName(name) => dns_names.push(name.into()),
            GeneralName::IPAddress(bytes) => {
                ip_addresses.push(ip_address(bytes).ok_or_else(damaged)?.to_string().into())
            }
            _ => {}
        }
    }
    Ok(map_of([
        ("subject", certificate.subject().to_string().into()),
        ("issuer", certificate.issuer().to_string().into()),
        ("serial", certificate.serial.to_str_radix(16).into()),
        ("notBefore", time(certificate.validity().not_before)),
        ("notAfter", time(certificate.validity().not_after)),
        ("dnsNames", dns_names.into()),
        ("ipAddresses", ip_addresses.into()),
        ("isCa", certificate.is_ca().into()),
        ("sha256", sha256_hex(&pem.contents).into()),
    ]))
}

fn ip_address(bytes: &[u8]) -> Option<IpAddr> {
    <[u8; 4]>::try_from(bytes).map(Into::into).or_else(|_| <[u8; 16]>::try_from(bytes).map(Into::into)).ok()
}
