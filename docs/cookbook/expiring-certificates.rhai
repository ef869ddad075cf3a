// A chain ends with the first of its certificates to expire, which need not be the leaf.
fn first_to_expire(secret) {
    let found = [];
    for key in params.keys {
        let text = base64_decode_blob(secret.data?[key] ?? "").as_string();
        for pem in text.find_all("(?s)-----BEGIN CERTIFICATE-----.*?-----END CERTIFICATE-----") {
            let certificate = ignoring("Invalid", || parse_certificate(pem));
            if certificate == () {
                fail(`${secret.metadata.namespace}/${secret.metadata.name}: ${key} has a broken certificate`);
            } else {
                found.push(#{ key: key, subject: certificate.subject, expiresAt: certificate.notAfter });
            }
        }
    }
    found.sort_by_key(|one| one.expiresAt);
    found.get(0)
}

// Secrets of every type, since many charts keep a certificate in an Opaque one.
let expiring = kube("secrets").scan().map(|secret| {
    let first = first_to_expire(secret);
    if first == () || first.expiresAt - now() > duration(params.within) { return; }
    let owner = #{ name: secret.metadata.name, namespace: secret.metadata.namespace, uid: secret.metadata.uid };
    first + #{ metadata: owner }
});
metrics::gauge("expiring_certificates", expiring.len());

// The most urgent get an Event, within the chore's limit on writes.
expiring.sort_by_key(|one| one.expiresAt);
each(expiring.extract(0, 500), |one| {
    let message = `In ${one.key}, ${one.subject} is valid until ${one.expiresAt.rfc3339()}`;
    let secret = #{ apiVersion: "v1", kind: "Secret", metadata: one.metadata };
    emit_event(secret, "CertificateExpiring", message, #{ type: "Warning" });
});
expiring
