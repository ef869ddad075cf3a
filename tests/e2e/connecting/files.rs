//! Merged and missing files, untidy entries and encodings.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use super::{GROUP, Laptop, SECRET};
use crate::support::run;

#[test]
fn files_merge_and_a_missing_one_is_passed_over() {
    let Some(laptop) = Laptop::new() else { return };
    let good = laptop.config(json!({}), json!({"tokenFile": "token"}));
    let write = |file: &str, config: serde_json::Value| laptop.project.write(file, &config.to_string());
    write("a/users", json!({"current-context": "", "users": good["users"]})).write("a/token", &laptop.token);
    write(
        "b/rest",
        json!({"apiVersion": "v1", "kind": "Config", "current-context": "here", "clusters": good["clusters"], "contexts": good["contexts"]}),
    );
    write("wrong", laptop.config(json!({"server": "https://127.0.0.1:1"}), json!({"token": SECRET})))
        .write("empty", "");
    laptop.project.write("broken", "clusters: [");

    let listed = |list: &str| laptop.with_bytes(b"").env("KUBECONFIG", list);
    for list in ["missing:a/users:b/rest", ":a/users::b/rest:a/users:", "empty:b/rest:a/users:wrong"] {
        listed(list).works();
    }
    listed("wrong:a/users:b/rest").is_refused("127.0.0.1:1");
    listed("missing:absent").is_refused("there is no such file");
    listed("a/users:b/rest:broken").is_refused("broken is not a valid kubeconfig");
    listed("a/users:b/rest:a").is_refused("can't read a");
    listed("a/users").is_refused("no current-context");

    write(".kube/config", laptop.config(json!({}), json!({"token": laptop.token})));
    listed("").works();
}

#[test]
fn empty_null_and_unknown_entries_do_no_harm() {
    let Some(laptop) = Laptop::new() else { return };
    laptop.project.write("kube/ca.crt", &laptop.kube.certificate);
    let cluster = json!({
        "certificate-authority-data": "", "certificate-authority": "ca.crt", "proxy-url": "", "tls-server-name": "",
        "extensions": [{"name": "bare"}], "unknown": 1,
    });
    let user = json!({
        "token": laptop.token, "username": "", "password": "", "as": "", "as-groups": [], "as-user-extra": null,
        "client-certificate": "", "client-key-data": "", "tokenFile": "", "exec": null, "auth-provider": null,
    });
    let mut config = laptop.config(cluster, user);
    config["preferences"] = json!(null);
    for (list, entry) in [
        ("contexts", json!({"name": "no-cluster", "context": {"user": "user"}})),
        ("contexts", json!({"context": null})),
        ("clusters", json!({"name": "gone", "cluster": {"certificate-authority": "missing"}})),
        ("clusters", json!(null)),
        ("users", json!({"name": "other", "user": {"as-groups": [null], "as-user-extra": {"a": null}}})),
        ("users", json!({"name": "odd", "user": {"exec": {"command": "aws", "env": [{"name": null}]}}})),
        ("users", json!({"name": "old", "user": {"auth-provider": {"name": "gcp", "config": null}}})),
        (
            "users",
            json!({"name": "eks", "user": {"exec": {"command": "aws", "env": null, "args": null, "interactiveMode": ""}}}),
        ),
    ] {
        config[list].as_array_mut().unwrap().push(entry);
    }
    laptop.with_bytes(config.to_string().as_bytes()).works();
}

#[test]
fn a_file_is_read_however_it_was_saved() {
    let Some(laptop) = Laptop::new() else { return };
    let wrapped = BASE64_STANDARD.encode(&laptop.kube.certificate).into_bytes();
    let wrapped =
        Vec::from_iter(wrapped.chunks(76).map(|line| format!("      {}\n", String::from_utf8_lossy(line)))).concat();
    let (url, token) = (&laptop.kube.client.url, &laptop.token);
    let yaml = format!(
        "---\n# café\ncurrent-context: old\nclusters:\n- name: &name c\n  cluster:\n    server: {url}/\n    insecure-skip-tls-verify: no\n    \
         certificate-authority-data: |\n{wrapped}users:\n- {{name: u, user: {{token: {token}}}}}\n\
         contexts:\n- {{name: 'a:b/c', context: {{cluster: *name, user: u}}}}\ncurrent-context: a:b/c\n"
    );
    let windows = format!("\u{feff}{}", yaml.replace('\n', "\r\n"));
    let tabbed = format!("{:#}", laptop.config(json!({}), json!({"token": token}))).replace("  ", "\t");
    let mut fleet = laptop.config(json!({}), json!({"token": token}));
    let others = (0..3000).map(|number| json!({"name": format!("n{number}"), "cluster": laptop.cluster()}));
    fleet["clusters"].as_array_mut().unwrap().extend(others);
    for bytes in [
        yaml.clone().into_bytes(),
        format!("{yaml}---\n").into_bytes(),
        windows.clone().into_bytes(),
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        windows.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        tabbed.into_bytes(),
        fleet.to_string().into_bytes(),
    ] {
        laptop.with_bytes(&bytes).works();
    }
    laptop
        .with_bytes(&windows.encode_utf16().flat_map(u16::to_le_bytes).take(99).collect::<Vec<_>>())
        .is_refused("tried KUBECONFIG");
    laptop.with_bytes(format!("users:\n- name: a\n  user: {SECRET}").as_bytes()).is_refused("at line 3");
}

#[test]
fn a_token_file_is_trimmed_and_wins_over_a_token() {
    let Some(laptop) = Laptop::new() else { return };
    laptop.project.write("kube/token", &format!(" {}\r\n", laptop.token)).write("kube/empty", "\n");
    laptop.with_user(json!({"tokenFile": "token"})).works();
    laptop.with_user(json!({"tokenFile": "token", "token": SECRET})).works();
    laptop.with_user(json!({"tokenFile": "missing", "token": laptop.token})).works();
    laptop.with_user(json!({"tokenFile": "missing"})).is_refused("can't read the token file");
    laptop.with_user(json!({"tokenFile": "empty"})).is_refused("is empty");
    laptop.with_user(json!({"token": format!("{SECRET}\n{SECRET}")})).is_refused("one line");
    laptop.with_user(json!({"token": SECRET})).is_refused("wrong, revoked or expired");
}

#[test]
fn a_context_acts_as_the_user_that_it_names() {
    let Some(laptop) = Laptop::new() else { return };
    let admin = &laptop.kube.client.token;
    laptop
        .with_user(json!({"token": admin, "as": "jörg", "as-groups": [GROUP], "as-user-extra": {"a b/ü%": ["c"]}}))
        .works();
    laptop.with_user(json!({"token": admin, "as": "jo"})).is_refused(r#"User "jo""#);
    laptop.with_user(json!({"token": admin, "as-groups": [GROUP]})).is_refused("need `as`");
}

#[test]
fn a_server_that_is_no_address_is_an_error_and_never_a_panic() {
    let Some(laptop) = Laptop::new() else { return };
    let server = |address: &str| laptop.with_cluster(json!({"server": address}));
    server(&format!("127.0.0.1:{}", laptop.port())).works_here_alone();
    for address in ["ftp://127.0.0.1:1", "https://", "https://a b", "https://127.0.0.1:99999"] {
        server(address).is_refused("write it as https://HOST:PORT");
    }
    server(&format!("https://jo:{SECRET}@127.0.0.1:1")).is_refused("can't reach the API server");
    server("").is_refused("has no `server`");
    laptop.with_cluster(json!({}));
    let mut other = laptop.project.command(&["run", "-e", "1", "--kubeconfig", "kube/config", "--context", "there"]);
    run(&mut other).exits(1).says("no context `there`: choose from here");
}
