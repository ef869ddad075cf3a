//! Does a kubelet's part: mounts a Pod's volumes, fills in its arguments, and uses its ServiceAccount.

use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::texts;
use crate::support::{Kube, Project, free_port};

/// The command of one container of `pod`. It listens on loopback, with its webhook on `webhook_port`.
pub fn command(kube: &Kube, namespace: &str, pod: &Value, container: &Value, webhook_port: u16) -> (Command, Project) {
    let account = kube.service_account(namespace, pod["serviceAccountName"].as_str().unwrap());
    let root = Project::offline().through(&account);
    for mount in container["volumeMounts"].as_array().unwrap() {
        let volume = pod["volumes"].as_array().unwrap().iter().find(|volume| volume["name"] == mount["name"]).unwrap();
        let path = mount["mountPath"].as_str().unwrap().trim_start_matches('/');
        if let Some(name) = volume["configMap"]["name"].as_str() {
            let data = &kube.api("configmaps", namespace).get(name).unwrap()["data"];
            root.write(path, data[mount["subPath"].as_str().unwrap()].as_str().unwrap());
            continue;
        }
        let secret = kube.api("secrets", namespace).get(volume["secret"]["secretName"].as_str().unwrap()).unwrap();
        for (key, encoded) in secret["data"].as_object().unwrap() {
            let text = String::from_utf8(BASE64_STANDARD.decode(encoded.as_str().unwrap()).unwrap()).unwrap();
            root.write(&format!("{path}/{key}"), &text);
        }
    }
    let port = free_port();
    let fill = |argument: &str| {
        (argument.replace("$(POD_NAME)", &format!("kubechore-{port}")).replace("$(POD_IP)", "127.0.0.1"))
            .replace("0.0.0.0", "127.0.0.1")
            .replace(":8080", &format!(":{port}"))
            .replace(":8444", ":0")
            .replace(":9443", &format!(":{webhook_port}"))
            .replace("=/etc/", "=etc/")
    };
    let mut command = root.command(&[]);
    command.args(texts(&container["args"]).into_iter().map(fill)).env_remove("KUBECHORE_NAMESPACE");
    // An image has no such folders.
    for folder in ["scripts", "schedules"] {
        std::fs::remove_dir(root.path(folder)).unwrap();
    }
    (command, root)
}
