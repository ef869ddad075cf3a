//! The daemon, the demo, `kubechore test` and `run --object` are given the same story, and must tell it alike.

use super::*;
use crate::admission::rig::Answer;
use crate::demo::Demo;
use crate::support::{Api, Kube, control_plane, free_port};

/// Notes what each run saw on another object, where it can be read whoever made the run.
const KEEPER: &str = r#"
    let metadata = event.object.metadata;
    let line = `${event.type} n=${event.object.data.n} held=${metadata.finalizers?.len()} going=${"deletionTimestamp" in metadata};`;
    kube("configmaps", "$NS").update("diary", |diary| {
        if !diary.data.seen.ends_with(line) { diary.data.seen += line; }
        diary
    });
    if event.type == "finalize" && event.object.data.n == "0" { deny("no backup"); }"#;

/// The diary after each act: the object is made, it is deleted but may not go, and it is mended and goes.
const DIARY: [&str; 3] = [
    "added n=0 held=1 going=false;",
    "added n=0 held=1 going=false;finalize n=0 held=1 going=true;",
    "added n=0 held=1 going=false;finalize n=0 held=1 going=true;finalize n=1 held=1 going=true;",
];

fn keeper(project: &Project) -> &Project {
    let grant = "permissions: [{resource: configmaps, verbs: [update], namespaces: [$NS]}]";
    project.chore("keeper", &(watching("finalizer: true, events: [added]") + grant), KEEPER)
}

/// `deliver` is called after each act, for a teller that doesn't watch.
#[track_caller]
fn play_keeper(maps: &Api, deliver: impl Fn()) {
    maps.create(json!({"metadata": {"name": "diary"}, "data": {"seen": ""}}));
    let acts: [(&dyn Fn(), bool); 3] = [
        (&|| drop(maps.create(named("a"))), true),
        (&|| maps.delete("a"), true),
        (&|| drop(maps.patch("a", set_n(1))), false),
    ];
    for ((act, stays), diary) in acts.into_iter().zip(DIARY) {
        act();
        deliver();
        eventually_eq("the diary, and whether the object is there", json!([diary, stays]), || {
            json!([maps.get("diary").unwrap()["data"]["seen"], maps.get("a").is_some()])
        });
    }
}

#[test]
fn the_daemon_and_run_object_tell_the_same_watch_story() {
    let Some(kube) = control_plane() else { return };
    let served = Project::on(kube);
    let _daemon = keeper(&served).serve(&[]);
    play_keeper(&kube.api("configmaps", &served.namespace), || {});

    let by_hand = Project::on(kube);
    keeper(&by_hand);
    play_keeper(&kube.api("configmaps", &by_hand.namespace), || {
        by_hand.cli(&["run", "keeper", "--object", "configmaps/a", "--finalizer"]);
    });
}

#[test]
fn the_demo_and_a_test_file_tell_the_same_watch_story() {
    let project = Project::offline();
    let demo = Demo::start(keeper(&project), &["--dir", "."]);
    play_keeper(&demo.kube.api("configmaps", &project.namespace), || {});

    let map = |name: &str| json!({"kind": "ConfigMap", "metadata": {"name": name}});
    let diary = |seen: &str| json!({"kind": "ConfigMap", "metadata": {"name": "diary"}, "data": {"seen": seen}});
    let a = |n: &str| json!({"kind": "ConfigMap", "metadata": named("a")["metadata"], "data": {"n": n}});
    let steps = json!([
        {"event": "added", "object": a("0"), "expect": {"objects": [diary(DIARY[0]), map("a")]}},
        {"event": "finalize", "object": a("0"), "expect": {"status": "failed", "objects": [diary(DIARY[1]), map("a")]}},
        {"event": "finalize", "object": a("1"), "expect": {"objects": [diary(DIARY[2])], "absent": [map("a")]}},
    ]);
    let file = json!({"cases": [{"name": "story", "objects": [diary("")], "steps": steps}]});
    project.write("scripts/keeper.test.yaml", &file.to_string());
    project.cli(&["test", "scripts/keeper.test.yaml"]).success().says("1 passed");
}

const POLICY: &str = r#"
    if event.object.data.n == "broken" { throw "a bug"; }
    warn(`reviewed ${event.operation} of ${event.name}`);
    if event.object.data.n == "bad" { deny("no bad data"); }"#;

struct Review {
    name: &'static str,
    in_kube_system: bool,
    labelled: bool,
    n: &'static str,
    /// Whether the script's warning comes back.
    warns: bool,
    stored: bool,
}

const REVIEWED: Review =
    Review { name: "", in_kube_system: false, labelled: true, n: "bad", warns: true, stored: true };
const REVIEWS: [Review; 5] = [
    Review { name: "good", n: "good", ..REVIEWED },
    Review { name: "bad", stored: false, ..REVIEWED },
    Review { name: "exempt", in_kube_system: true, warns: false, ..REVIEWED },
    Review { name: "unselected", labelled: false, warns: false, ..REVIEWED },
    Review { name: "ignored-failure", n: "broken", warns: false, ..REVIEWED },
];

impl Review {
    /// `target` is the namespace under review. It also sets this story's objects apart from those of other tests.
    fn object(&self, target: &str) -> Value {
        let namespace = if self.in_kube_system { "kube-system" } else { target };
        let labels = if self.labelled { json!({"story": target}) } else { json!({}) };
        let metadata = json!({"name": format!("{target}-{}", self.name), "namespace": namespace, "labels": labels});
        json!({"kind": "ConfigMap", "metadata": metadata, "data": {"n": self.n}})
    }
}

fn policy<'a>(project: &'a Project, target: &str) -> &'a Project {
    let trigger = format!("validate: configmaps, objectSelector: story={target}, failurePolicy: Ignore, timeout: 30s");
    project.chore("policy", &format!("triggers: [{{{trigger}}}]"), POLICY)
}

#[track_caller]
fn play_policy(kube: &Kube, target: &str) {
    let maps = kube.api("configmaps", target);
    eventually("the policy to be in force", || {
        kube.client.post(&format!("{}?dryRun=All", maps.path), REVIEWS[1].object(target)).status == 403
    });
    for review in &REVIEWS {
        let object = review.object(target);
        let maps = kube.api("configmaps", object["metadata"]["namespace"].as_str().unwrap());
        let answer = maps.try_create(object.clone());
        let stored = maps.get(object["metadata"]["name"].as_str().unwrap()).is_some();
        let warns = answer.warnings().contains("reviewed CREATE");
        assert_eq!((warns, stored), (review.warns, review.stored), "{}: {answer:?}", review.name);
    }
}

#[test]
fn the_daemon_tells_the_admission_story() {
    let Some(kube) = control_plane() else { return };
    let (project, target) = (Project::on(kube), kube.namespace());
    let _daemon = policy(&project, &target).serve(&["--webhook-url", &format!("https://127.0.0.1:{}", free_port())]);
    play_policy(kube, &target);
}

#[test]
fn the_demo_and_a_test_file_tell_the_same_admission_story() {
    let (project, target) = (Project::offline(), "default");
    play_policy(&Demo::start(policy(&project, target), &["--dir", "."]).kube, target);

    let step = |review: &Review| {
        let object = review.object(target);
        let name = &object["metadata"]["name"].as_str().unwrap();
        let warnings = Vec::from_iter(review.warns.then(|| format!("reviewed CREATE of {name}")));
        let mut expect = match review.n {
            "broken" => json!({"status": "failed"}),
            _ => json!({"verdict": {"allowed": review.stored, "warnings": warnings}}),
        };
        expect[if review.stored { "objects" } else { "absent" }] = json!([object]);
        json!({"event": "validate", "object": object, "expect": expect})
    };
    let selected = Vec::from_iter(REVIEWS.iter().filter(|review| review.labelled).map(step));
    project.write("scripts/policy.test.yaml", &json!({"cases": [{"name": "story", "steps": selected}]}).to_string());
    project.cli(&["test", "scripts/policy.test.yaml"]).success().says("1 passed");

    // A test that hands a trigger an object which it doesn't select is a mistake in the test.
    let unselected = Vec::from_iter(REVIEWS.iter().filter(|review| !review.labelled).map(step));
    project.write("scripts/policy.test.yaml", &json!({"cases": [{"name": "story", "steps": unselected}]}).to_string());
    project.cli(&["test", "scripts/policy.test.yaml"]).exits(1).says("objectSelector");
}
