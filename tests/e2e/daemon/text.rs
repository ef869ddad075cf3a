//! What a script writes is what the server stores.

use super::*;
use crate::support::{control_plane, tool};

#[test]
fn text_reaches_the_server_unchanged_through_every_kind_of_write() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let odd = ['\u{2028}', '\u{2029}', '\u{feff}', '\u{fffd}', '\u{fffe}', '\u{ffff}', '\u{1f600}', '\u{10ffff}'];
    let characters: Vec<char> = ('\0'..='\u{ff}').chain(odd).collect();
    let text: String = characters.iter().map(|it| format!("a{it}b {it} ")).collect();
    let literal: String = text.chars().map(|it| format!("\\U{:08x}", u32::from(it))).collect();
    let script = format!(
        r#"let maps = kube("configmaps", "$NS");
        let data = #{{text: "{literal}"}};
        maps.create(#{{metadata: #{{name: "created"}}, data: data}});
        maps.apply(#{{metadata: #{{name: "applied"}}, data: data}});
        maps.patch("patched", #{{data: data}});
        maps.patch("merged", #{{data: data}}, #{{type: "strategic"}});
        maps.update("updated", |map| {{ map.data = data; map }});"#
    );
    let maps = kube.api("configmaps", &project.namespace);
    maps.create(named("patched"));
    maps.create(named("updated"));
    maps.create(named("merged"));
    result(run(&project, &granting(&["configmaps"]), &script, &[]));
    for name in ["created", "applied", "patched", "merged", "updated"] {
        assert_eq!(maps.get(name).unwrap()["data"]["text"], text, "{name}");
    }
}

/// What kubectl makes of a manifest.
fn read_by_kubectl(kube: &Kube, project: &Project, yaml: &str) -> Value {
    std::fs::write(project.path("manifest.yaml"), yaml).unwrap();
    let file = project.path("manifest.yaml").display().to_string();
    kube.kubectl(&["patch", "--local", "--type=merge", "-p={}", "-o=json", "-f", &file]).success().json()
}

fn call_on_body(project: &Project, function: &str, body: &Value) -> Value {
    result(run(project, "{}", &format!("{function}(event.body)"), &["--body", &body.to_string()]))
}

#[test]
fn parse_yaml_reads_a_manifest_as_kubectl_does() {
    let (Some(kube), Some(_)) = (control_plane(), tool("kubectl")) else { return };
    let project = Project::on(kube);
    let manifest = "
apiVersion: example.com/v1
kind: Sample
metadata: {name: a}
base: &base {commit: &commit 12e4567, size: 1}
again: [*commit, -1E999, '12e4567', !!str yes]
merged: {<<: *base, size: 2}
twice: {a: 1}
twice: {b: 2, b: 3}
plain: [yes, Off, n, 0644, 0o17, 0x1F, 1_000, 1.5, 1:30, 2001-01-01, 1.2.3, 500m]
text: |+
  é\tb

folded: >-
  a
  b
";
    assert_eq!(call_on_body(&project, "parse_yaml", &json!(manifest)), read_by_kubectl(kube, &project, manifest));
    let definition = include_str!("../../../charts/kubechore/files/gardenerclusterkubeconfigs.yaml");
    assert_eq!(call_on_body(&project, "parse_yaml", &json!(definition)), read_by_kubectl(kube, &project, definition));
}

#[test]
fn kubectl_reads_back_what_to_yaml_writes() {
    let (Some(kube), Some(_)) = (control_plane(), tool("kubectl")) else { return };
    let project = Project::on(kube);
    let plain =
        ["", "12e4567", "0644", "1_000", "on", "y", "~", "<<", "a: b", " a\nb", "a\n\n", "a\n\tb", "a\u{85}b", "---"];
    for texts in [&plain[..], &["\ta\nb"], &["\n\ta"], &["\t\n"]] {
        let keys: Value = texts.iter().map(|text| (*text, [text])).map(|(key, list)| (key, json!(list))).collect();
        let object = json!({"apiVersion": "example.com/v1", "kind": "Sample", "metadata": {"name": "a"}, "spec": keys});
        let yaml = call_on_body(&project, "to_yaml", &object);
        assert_eq!(read_by_kubectl(kube, &project, yaml.as_str().unwrap()), object, "{yaml}");
    }
}
