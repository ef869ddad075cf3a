use super::*;
use crate::effect::{HttpReply, Look, Means, WriteBody, WriteOptions};
use crate::guard::fixtures::*;

fn authorise(permissions: &str, event: EventType) -> Authorise {
    Authorise::new(grants(permissions), None, event)
}

/// Serves ConfigMaps, and lets all else succeed.
fn server() -> Next {
    Next::new(|effect| match effect {
        Effect::Discover(target) => Ok(Reply::Api(api(&target.resource.plural))),
        _ => Ok(Reply::Done),
    })
}

#[test]
fn nothing_at_all_is_asked_for_an_effect_outside_the_permissions() {
    let mut layer = authorise("{resource: configmaps, verbs: [get, patch], names: [a]}", EventType::Manual);
    let look = Look {
        target: target("configmaps"),
        name: "a".into(),
        verb: Verb::Get,
        in_hand: None,
        fresh: false,
        means: Means::Get,
    };
    let update = Get { target: target("configmaps"), name: "a".into(), for_update: true };
    let mut next = server();
    for mut effect in [
        get("configmaps", "b"),
        get("secrets", "a"),
        list("configmaps"),
        delete("configmaps", "a"),
        patch("configmaps/status", "a", json!({})),
        http("GET", "https://a.example"),
        Effect::Get(update),
        Effect::Look(look),
        Effect::Discover(target("nodes")),
    ] {
        assert_eq!(kind(layer.handle(&mut effect, &mut next)), "Denied", "{effect:?}");
    }
    assert!(next.seen.is_empty());
    assert_eq!(kind(layer.handle(&mut patch("configmaps", "a", json!({})), &mut next)), "ok");
}

#[test]
fn a_review_may_read_and_use_state_and_nothing_more() {
    let all = "{resource: configmaps, verbs: [get, list, patch, delete]}, {url: 'https://a.example'}";
    let mut layer = authorise(all, EventType::Validate);
    let effects = [
        get("configmaps", "a"),
        list("configmaps"),
        swap("key", json!(1)),
        patch("configmaps", "a", json!({})),
        delete("configmaps", "a"),
        http("GET", "https://a.example"),
    ];
    let kinds = effects.map(|mut effect| kind(layer.handle(&mut effect, &mut server())));
    assert_eq!(kinds, ["ok", "ok", "ok", "Denied", "Denied", "Denied"]);
}

#[test]
fn a_write_is_judged_in_the_namespace_of_its_object_and_goes_on_whole() {
    let mut layer = authorise("{resource: configmaps, verbs: [create], namespaces: [team]}", EventType::Manual);
    let create = |namespace: &str| {
        let body = WriteBody::Create(json!({"metadata": {"name": "a", "namespace": namespace}}));
        Effect::Write(Write::new(Target { namespace: None, ..target("configmaps") }, body, WriteOptions::default()))
    };
    let mut next = server();
    assert_eq!(kind(layer.handle(&mut create("other"), &mut next)), "Denied");
    layer.handle(&mut create("team"), &mut next).unwrap();
    let Effect::Write(write) = next.last() else { panic!("no write") };
    assert_eq!(write.target.namespace(), Some("team"));
    assert_eq!(write.body.value()["kind"], "ConfigMap");
}

#[test]
fn a_namespace_on_a_cluster_scoped_resource_is_refused_with_its_cause() {
    let mut layer = authorise("{resource: nodes, verbs: [get]}", EventType::Manual);
    let fault = layer.handle(&mut get("nodes", "a"), &mut server()).unwrap_err();
    assert_eq!(fault.cause, Some(Cause::ClusterScoped));
}

#[test]
fn only_a_read_is_redirected_and_only_within_its_grant() {
    let mut layer = authorise("{url: 'https://a.example/in', methods: [GET, POST]}", EventType::Manual);
    let mut follow = |method: &str, location: &'static str| {
        let mut next = Next::new(move |effect| {
            let is_first = matches!(effect, Effect::Http(call) if call.url.path() == "/in");
            let headers = vec![("location".into(), location.into())];
            Ok(Reply::Http(HttpReply {
                status: if is_first { 302 } else { 200 },
                headers,
                body: "".into(),
                sent: true,
            }))
        });
        (kind(layer.handle(&mut http(method, "https://a.example/in"), &mut next)), next.seen.len())
    };
    assert_eq!(follow("GET", "/in/more"), ("ok".into(), 2));
    assert_eq!(follow("GET", "/out"), ("Denied".into(), 1));
    assert_eq!(follow("POST", "/in/more"), ("ok".into(), 1));
}

#[test]
fn a_call_carries_the_credential_of_its_grant_and_no_other() {
    let mut effect = http("GET", "https://a.example/");
    let Effect::Http(call) = &mut effect else { unreachable!() };
    call.credential = Some("admin".into());
    let mut next = Next::replying(http_reply(200, true));
    authorise("{url: 'https://a.example'}", EventType::Manual).handle(&mut effect, &mut next).unwrap();
    assert!(matches!(next.last(), Effect::Http(call) if call.credential.is_none()));
}

#[test]
fn a_call_that_lacks_its_namespace_is_not_advised_to_ask_for_all_of_them() {
    let mut layer = authorise("{resource: configmaps, verbs: [get], namespaces: [a]}", EventType::Manual);
    let mut refusal = |resource| {
        let get = Get { target: Target { namespace: None, ..target(resource) }, name: "a".into(), for_update: false };
        layer.handle(&mut Effect::Get(get), &mut server()).unwrap_err().message
    };
    assert!(refusal("configmaps").ends_with("give its handle one of the permission's namespaces"));
    assert!(refusal("nodes").contains("add to its permissions"));
}
