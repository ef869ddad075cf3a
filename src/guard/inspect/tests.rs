use serde_json::Value;

use super::*;
use crate::effect::WriteOptions;
use crate::guard::fixtures::*;

fn config_map(version: &str) -> Value {
    json!({"kind": "ConfigMap", "metadata": {"name": "a", "namespace": "team", "uid": "u", "resourceVersion": version}})
}

/// Every look finds `before`, and every write stores version 2.
fn finding(before: Before) -> Next {
    Next::new(move |effect| match effect {
        Effect::Look(_) => Ok(Reply::Before(before.clone())),
        _ => Ok(written(config_map("2"))),
    })
}

fn looks(next: &Next) -> Vec<&Look> {
    next.seen.iter().filter_map(|effect| if let Effect::Look(look) = effect { Some(look) } else { None }).collect()
}

#[test]
fn an_object_is_looked_at_only_by_the_chores_own_rights() {
    for (verbs, mut effect, means) in [
        ("[get, delete]", delete("configmaps", "a"), Means::Get),
        ("[patch]", patch("configmaps", "a", json!({})), Means::EmptyPatch),
        ("[list, delete]", delete("configmaps", "a"), Means::None),
    ] {
        let mut layer = Inspect::new(grants(&format!("{{resource: configmaps, verbs: {verbs}}}")), &manual(), 64 << 20);
        let mut next = finding(Before::Unknown);
        layer.handle(&mut effect, &mut next).unwrap();
        assert_eq!(looks(&next)[0].means, means, "{verbs}");
    }
}

#[test]
fn a_look_is_offered_the_latest_copy_that_the_run_has_seen() {
    let event = added("configmaps", config_map("1"));
    let (mut layer, mut next) = (Inspect::new(grants(""), &event, 64 << 20), finding(Before::Unknown));
    for mut effect in [patch("configmaps", "a", json!({})), delete("configmaps", "a"), delete("configmaps", "a")] {
        layer.handle(&mut effect, &mut next).unwrap();
    }
    let offered: Vec<_> = looks(&next).iter().map(|look| look.in_hand.clone()).collect();
    let version = |version| Some(config_map(version).to_string().into());
    assert_eq!(offered, [version("1"), version("2"), None]);
}

#[test]
fn the_delete_of_an_absent_object_goes_no_further_whatever_it_claims() {
    let mut effect = delete("configmaps", "a");
    let Effect::Delete(forged) = &mut effect else { unreachable!() };
    forged.before = stored(config_map("1"));
    let mut next = finding(Before::Absent);
    let reply = Inspect::new(grants(""), &manual(), 64 << 20).handle(&mut effect, &mut next);
    assert!(matches!(reply, Ok(Reply::AlreadyGone)) && matches!(next.last(), Effect::Look(_)));
}

#[test]
fn an_apply_without_the_right_to_create_is_pinned_to_the_object_that_exists() {
    let mut layer = Inspect::new(grants("{resource: configmaps, verbs: [patch]}"), &manual(), 64 << 20);
    let body = WriteBody::Apply(json!({"metadata": {"name": "a"}}));
    let apply = Effect::Write(Write::new(target("configmaps"), body, WriteOptions::default()));
    assert_eq!(kind(layer.handle(&mut apply.clone(), &mut finding(Before::Absent))), "Denied");
    let mut next = finding(stored(config_map("1")));
    layer.handle(&mut apply.clone(), &mut next).unwrap();
    assert!(matches!(next.last(), Effect::Write(write) if write.body.value()["metadata"]["uid"] == "u"));
}

#[test]
fn a_secret_beside_the_daemon_is_touched_only_if_it_is_known_not_to_be_a_token() {
    let mut layer = Inspect::new(grants("{resource: secrets, verbs: [patch, delete]}"), &manual(), 64 << 20);
    let token = json!({"metadata": {"annotations": {"kubernetes.io/service-account.name": "kubechore"}}});
    for (effect, before, expected) in [
        (delete("secrets", "a"), Before::Unknown, "Denied"),
        (patch("secrets", "a", token), stored(json!({})), "Denied"),
        (patch("secrets", "a", json!({})), stored(json!({})), "ok"),
    ] {
        assert_eq!(kind(layer.handle(&mut at_home(effect), &mut finding(before))), expected);
    }
}
