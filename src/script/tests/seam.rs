//! A script and its guard share nothing but values: here every effect and every reply passes through bytes.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;

use serde_json::{Value, json};

use super::World;
use crate::effect::{Effect, Handler, Reply};
use crate::fault::Fault;
use crate::guard::Guard;

/// It sends each kind of effect that a script can.
const SCRIPT: &str = r#"
    let maps = kube("configmaps", "team-a");
    let seen = [maps.get("settings").data, maps.get("absent"), maps.count(), now()];
    for n in 0..300 { maps.create(#{ metadata: #{ name: `map-${n}` } }); }
    for map in maps.scan() { seen.push(map.metadata.name); break; }
    seen.push(maps.list(#{ metadataOnly: true }).len());
    seen.push(maps.update("settings", |map| { map.data.mode = "fast"; map }).data);
    seen.push(maps.apply(#{ metadata: #{ name: "applied" }, data: #{ a: "é" } }).data);
    seen.push(maps.json_patch("applied", [#{ op: "add", path: "/data/b", value: "2" }]).data);
    seen.push(kube("deployments.apps", "team-a").scale("web", 5).spec);
    seen.push([maps.delete("settings"), maps.delete("settings"), kube("pods", "team-a").evict("web-0")]);
    seen.push(http::post("https://example.com/a", #{ json: (), query: #{ q: "a b" } }).sent);
    seen.push(http::get("https://example.com/a").json);
    seen.push([kube("pods", "team-a").logs("web-0"), random_text(3).len()]);
    state::set("a", 0.1);
    seen.push([state::update("a", |a| a + 0.2), state::get("b"), state::entries()]);
    try { maps.create(#{ metadata: #{ name: "applied" } }); } catch (error) { seen.push([error.kind, error.code]); }
    try { kube("services", "team-a").get("a"); } catch (error) { seen.push(error); }
    try { emit_event(#{ kind: "Pod", metadata: #{ name: "a", namespace: "-" } }, "A", "b"); } catch (error) { seen.push(error); }
    metrics::gauge("a", 1.5); metrics::remove("a");
    log::info("a", #{ b: 1 }); warn("c"); requeue("1m"); fail("d");
    seen"#;

thread_local! {
    /// The name of each kind of effect that this thread has sent.
    static SENT: RefCell<BTreeSet<String>> = RefCell::default();
}

fn through_bytes(guard: Rc<RefCell<Guard>>) -> Rc<RefCell<dyn Handler>> {
    let host = move |request: Vec<u8>| -> Vec<u8> {
        let mut effect: Effect = serde_json::from_slice(&request).unwrap();
        serde_json::to_vec(&guard.borrow_mut().handle(&mut effect)).unwrap()
    };
    Rc::new(RefCell::new(move |effect: &mut Effect| -> Result<Reply, Fault> {
        let name = format!("{effect:?}").split([' ', '(']).next().unwrap().to_owned();
        SENT.with_borrow_mut(|sent| sent.insert(name));
        serde_json::from_slice(&host(serde_json::to_vec(effect).unwrap())).unwrap()
    }))
}

/// All that a run of `SCRIPT` gives and leaves behind, and the kinds of effect that passed through bytes.
fn story(world: &World) -> (Value, BTreeSet<String>) {
    let (result, report, sent) =
        world.inspect(SCRIPT, |outcome, report| (outcome.unwrap().result, report, SENT.take()));
    let requests: Vec<_> =
        world.web.0.lock().iter().map(|it| format!("{} {} {:?}", it.method, it.url, it.body)).collect();
    let story = json!({
        "result": result, "changes": report.changes, "logs": report.logs, "failure": report.failure,
        "requeue": report.requeue_after, "requests": requests, "applied": world.config_map("applied").is_some(),
    });
    (story, sent)
}

#[test]
fn a_run_and_a_plan_are_the_same_when_all_effects_and_replies_pass_through_bytes() {
    for dry_run in [false, true] {
        let (direct, _) = story(&World { dry_run, ..World::new() });
        let (piped, sent) = story(&World { dry_run, line: through_bytes, ..World::new() });
        assert_eq!(piped, direct);
        assert_eq!((&piped["applied"], piped["changes"].as_array().unwrap().len()), (&json!(!dry_run), 309));
        let mut expected = BTreeSet::from(
            [
                "CloseList",
                "Delete",
                "Get",
                "Http",
                "List",
                "Logs",
                "Random",
                "Mask",
                "Note",
                "Now",
                "RemoveMetric",
                "SetMetric",
                "State",
                "Write",
            ]
            .map(String::from),
        );
        // What a plan creates is on no page of the server's, so its lists end before they can be given up.
        if dry_run {
            expected.remove("CloseList");
        }
        assert_eq!(sent, expected);
    }
}
