//! Exec plugins, and the providers that came before them.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Value, json};

use super::{GROUP, Laptop, SECRET, exec_credential};
use crate::support::pki::{CLIENT_CA, subject};

#[test]
fn a_plugin_is_run_once_and_told_what_kubectl_tells_it() {
    let Some(laptop) = Laptop::new() else { return };
    laptop.project.write("answer", &exec_credential(json!({"token": laptop.token, "expirationTimestamp": null})));
    let mut user = laptop.plugin(r#"echo "$KUBERNETES_EXEC_INFO" | grep . >>told; cat "$FILE""#);
    user["exec"]["env"] = json!([{"name": "FILE", "value": "answer"}]);
    user["exec"]["provideClusterInfo"] = true.into();
    let extensions = json!([{"name": "client.authentication.k8s.io/exec", "extension": {"audience": "a"}}]);
    laptop.with(json!({"extensions": extensions}), user).works();

    let told: Vec<Value> =
        laptop.project.read("told").lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(told.len(), 2);
    assert_eq!(told[1], told[0]);
}

#[test]
fn a_plugin_may_give_a_certificate_and_is_not_run_beside_a_written_credential() {
    let Some(laptop) = Laptop::new() else { return };
    let pair = CLIENT_CA.issue_version_1(&subject("jo", GROUP));
    let status = json!({"clientCertificateData": pair.certificate, "clientKeyData": pair.key, "token": ""});
    laptop.project.write("answer", &exec_credential(status));
    laptop.with_user(laptop.plugin("cat answer")).works();

    for mut user in [json!({"token": laptop.token}), pair.user()] {
        user["exec"] = laptop.plugin("exit 1")["exec"].take();
        laptop.with_user(user).works();
    }
}

#[test]
fn a_plugin_that_fails_is_named_and_never_quoted() {
    let Some(laptop) = Laptop::new() else { return };
    let printing = |text: &str| {
        laptop.project.write("answer", text);
        laptop.with_user(laptop.plugin("cat answer"))
    };
    laptop
        .with_user(laptop.plugin(&format!("echo {SECRET}; echo log in first >&2; exit 3")))
        .is_refused("log in first");
    printing(SECRET).is_refused("no valid ExecCredential");
    printing(&exec_credential(json!({}))).is_refused("neither a token nor");
    printing(&exec_credential(json!({"clientKeyData": SECRET}))).is_refused("neither a token nor");
    printing(&exec_credential(json!({"token": SECRET, "expirationTimestamp": "soon"})))
        .is_refused("no valid ExecCredential");
    printing(&exec_credential(json!({"token": SECRET}))).is_refused("its plugin gives are not accepted");

    let mut user = laptop.plugin("true");
    user["exec"]["interactiveMode"] = "Always".into();
    laptop.with_user(user.clone()).is_refused("needs a terminal");
    json_patch::merge(
        &mut user["exec"],
        &json!({"interactiveMode": null, "command": "absent-plugin", "installHint": "Try brew."}),
    );
    laptop.with_user(user).is_refused("absent-plugin is not installed. Try brew.");
}

#[test]
fn the_oidc_provider_gives_its_token() {
    let Some(laptop) = Laptop::new() else { return };
    let provider = |token: &str| {
        let config = json!({"idp-issuer-url": "https://127.0.0.1:1", "client-id": "a", "id-token": token});
        laptop.with_user(json!({"auth-provider": {"name": "oidc", "config": config}}))
    };
    provider(&laptop.token).works();
    let expired = format!("{SECRET}.{}.c", BASE64_URL_SAFE_NO_PAD.encode(r#"{"exp": 1}"#));
    provider(&expired).is_refused("any kubectl command renews it");
    laptop.with_user(json!({"auth-provider": {"name": "unheard-of"}})).is_refused("use an exec plugin");
}
