// A chain ends with the first of its certificates to expire, which need not be the leaf.
fn first_expiry(secret) {
    let ends = [];
    for key in params.keys {
        let text = base64_decode_blob(secret.data?[key] ?? "").as_string();
        for pem in text.find_all("(?s)-----BEGIN CERTIFICATE-----.*?-----END CERTIFICATE-----") {
            ends.push(parse_certificate(pem).notAfter);
        }
    }
    ends.sort();
    ends.get(0)
}

// Secrets of every type, since many charts keep a certificate in an Opaque one.
let expiring = [];
each(kube("secrets").scan(), |secret| {
    let expiry = first_expiry(secret);
    if expiry == () || expiry - now() > duration(params.within) { return; }
    expiring.push(#{ secret: `${secret.metadata.namespace}/${secret.metadata.name}`, expiresAt: expiry.rfc3339() });
    emit_event(secret, "CertificateExpiring", `A certificate is valid until ${expiry.rfc3339()}`, #{ type: "Warning" });
});
metrics::gauge("expiring_certificates", expiring.len());
expiring
