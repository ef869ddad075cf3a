//! Secrets reach no output.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::*;
use crate::support::control_plane;

#[test]
fn the_values_of_secrets_that_a_run_read_or_wrote_are_masked_in_every_output() {
    let Some(kube) = control_plane() else { return };
    let (project, other) = (Project::on(kube), kube.namespace());
    let (read, written, short) = ("correct-horse-battery", "a-staple-to-be-written", "471");
    let applied = json!({"stringData": {"password": read, "pin": short}}).to_string();
    let annotations = json!({"kubectl.kubernetes.io/last-applied-configuration": applied});
    kube.api("secrets", &other).create(
        json!({"metadata": {"name": "db", "annotations": annotations}, "stringData": {"password": read, "pin": short}}),
    );
    let script = r#"
        let secrets = kube("secrets", "OTHER");
        let secret = secrets.get("db");
        let password = base64_decode(secret.data.password);
        let next = "a-staple-" + "to-be-written";
        secrets.patch("db", #{stringData: #{next: next, pin: "9"}});
        print(secret);
        print(to_yaml(secret));
        log::warn(`it is ${password}`, #{basic: base64_encode("user:" + password), next: next});
        metrics::gauge("leak", 1, #{value: password});
        emit_event(secret, "Leak", password);
        kube("configmaps", "OTHER").create(#{metadata: #{name: "copy"}, data: #{password: password}});
        try { state::set("key", password); } catch (e) { print(e.kind); }
        fail(`wrong: ${password}`);
        [secret, password]"#;
    project.chore("leaky", &granting(&["secrets", "configmaps", "events"]), &script.replace("OTHER", &other));
    let daemon = project.serve(&[]);
    let record = daemon.run("leaky", "").json();
    assert_eq!(record["error"]["message"], "wrong: ***");
    assert_eq!(record["result"][0]["data"], json!({"password": "***", "pin": "***"}));
    assert_eq!(
        record["changes"][0]["diff"],
        json!([{"path": "data.pin", "old": "***", "new": "***"}, {"path": "data.next", "new": "***"}])
    );
    assert_eq!(record["logs"][3]["message"], "Denied");

    let own_events = kube.api("events", &project.namespace);
    eventually("the Event of the failed run", || !own_events.list().is_empty());
    let stored =
        eventually("the stored history", || kube.api("configmaps", &project.namespace).get("kubechore-history-leaky"));
    let recording = daemon.api.get(&format!("/v1/runs/{}/recording", record["id"].as_str().unwrap()));
    assert_eq!(recording.status, 200);
    let metrics = daemon.api.get("/metrics").body;
    assert!(metrics.contains(r#"leak{chore="leaky",value="***"}"#), "{metrics}");
    let events = json!([kube.api("events", &other).list(), own_events.list()]);
    for output in [record.to_string(), daemon.logs(), metrics, events.to_string(), stored.to_string(), recording.body] {
        for secret in [
            read.into(),
            written.into(),
            BASE64_STANDARD.encode(read),
            BASE64_STANDARD.encode(written),
            BASE64_STANDARD.encode(short),
        ] {
            assert!(!output.contains(&secret), "{secret} is in {output}");
        }
    }
}

#[test]
fn a_name_is_not_masked_though_a_secret_holds_it() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let namespace = &project.namespace;
    let data = json!({"database": namespace, "user": "reporting", "password": "correct-horse"});
    kube.api("secrets", namespace).create(json!({"metadata": {"name": "db"}, "stringData": data}));
    kube.api("configmaps", namespace).create(named("reporting-jobs"));
    let script = r#"
        let secrets = kube("secrets", "$NS");
        let password = base64_decode(secrets.get("db").data.password);
        state::set("$NS/db", 1);
        kube("configmaps", "$NS").patch("reporting-jobs", #{data: #{n: "1"}});
        let refused; try { state::set(password, 1); } catch (e) { refused = e.kind; }
        secrets.get(password);
        `$NS/db, reporting-jobs. reporting ${password} ${refused}`"#;
    let record = run(&project, &granting(&["secrets", "configmaps"]), script, &[]);
    let names: Vec<_> =
        record["changes"].as_array().unwrap().iter().map(|it| json!([it["namespace"], it["name"]])).collect();
    assert_eq!(names, [json!([null, format!("{namespace}/db")]), json!([namespace, "reporting-jobs"])]);
    assert_eq!(result(record), format!("{namespace}/db, reporting-jobs. *** *** Denied"));
}

#[test]
fn a_random_password_within_a_secrets_value_is_masked_and_not_recorded() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let script = r#"
        let passwords = [random_text(26), random_text(26)];
        let data = #{url: `db://me:${passwords[0]}@host`, login: `auth: ${base64_encode("me:" + passwords[1])}`};
        log::info(passwords);
        kube("secrets", "$NS").create(#{metadata: #{name: "db"}, stringData: data});
        passwords"#;
    let record = run(&project, &granting(&["secrets"]), script, &["--record", RECORDING]);
    let decoded = |text: &str| String::from_utf8(BASE64_STANDARD.decode(text).unwrap()).unwrap();
    let stored =
        |key: &str| decoded(kube.api("secrets", &project.namespace).get("db").unwrap()["data"][key].as_str().unwrap());
    for password in [&stored("url")[8..34], &decoded(&stored("login")[6..])[3..]] {
        assert!(!record.to_string().contains(password) && !project.read(RECORDING).contains(password), "{record:#}");
    }
}
