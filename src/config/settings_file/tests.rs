use super::*;

fn settings(text: &str) -> Result<Settings, Vec<Diagnostic>> {
    parse("config.yaml", text, Path::new("/etc/kubechore"))
}

#[test]
fn every_section_is_read_and_paths_are_relative_to_the_file() {
    let settings = settings(
        r#"
clusters: {garden: {kubeconfig: garden.yaml, context: dev}}
credentials:
  chat: {for: "https://hooks.example.com/", bearerFile: /run/chat-token}
  keb:
    for: https://keb.example.com/
    oauth2: {tokenUrl: "https://id.example.com/token", clientId: 0123, clientSecretFile: secret, scopes: [a]}
egress: ["https://hooks.example.com/"]
caFiles: [ca.pem]
maxLimits: {timeout: 10s, memory: 1Gi}
adhoc: {permissions: [{resource: pods, verbs: [list], cluster: garden}]}
"#,
    )
    .unwrap();
    assert_eq!(settings.clusters["garden"].kubeconfig, Path::new("/etc/kubechore/garden.yaml"));
    assert_eq!(settings.ca_files, [Path::new("/etc/kubechore/ca.pem")]);
    let (chat, keb) = (&settings.credentials["chat"].source, &settings.credentials["keb"].source);
    assert!(matches!(chat, CredentialSource::BearerFile(path) if path == Path::new("/run/chat-token")));
    assert!(matches!(keb, CredentialSource::OAuth2 { client_id, .. } if client_id == "0123"));
    assert_eq!(settings.max_limits.memory, 1 << 30);
    let adhoc = settings.adhoc.unwrap();
    assert_eq!((adhoc.permissions.resources.len(), adhoc.limits.timeout.as_secs()), (1, 10));
}

#[test]
fn an_empty_section_opens_nothing() {
    let emptied = settings("egress:\nadhoc:\n").unwrap();
    assert_eq!(emptied.egress, Some(Vec::new()));
    assert!(emptied.adhoc.is_none());
    assert_eq!(settings("# nothing yet\n").unwrap().egress, None);
}

#[test]
fn no_message_repeats_a_secret_that_was_put_in_the_file() {
    let text = "credentials:\n  a: {for: 'https://me:hunter22@example.com/', bearer: hunter22}\n  b: hunter22\n";
    let problems = settings(text).unwrap_err();
    assert_eq!(problems.len(), 4, "{problems:?}");
    assert!(!format!("{problems:?}").contains("hunter22"), "{problems:?}");
}
