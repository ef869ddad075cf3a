use jiff::Timestamp;

use super::*;
use crate::effect::Delete;
use crate::guard::fixtures::*;

fn on(mut effect: Effect, uid: &str, data: Value) -> Effect {
    if let Effect::Delete(Delete { before, .. }) | Effect::Write(Write { before, .. }) = &mut effect {
        *before = stored(json!({"metadata": {"name": "a", "uid": uid}, "data": data}));
    }
    effect
}

fn set(data: Value) -> Effect {
    on(patch("configmaps", "a", json!({"data": data})), "u", json!({"x": 0, "y": 0}))
}

fn world() -> Next {
    Next::new(|effect| match effect {
        Effect::Write(_) | Effect::Try(_) => {
            Ok(written(json!({"metadata": {"name": "a", "uid": fastrand::u64(..).to_string()}})))
        }
        Effect::Now => Ok(Reply::Time(Timestamp::now())),
        _ => Ok(Reply::Deleted { unverified: false }),
    })
}

fn plan(effects: &[Effect]) -> Plan {
    let mut layer = Approval::new(Binding::Planning(Plan::default()));
    for effect in effects {
        layer.handle(&mut effect.clone(), &mut world()).unwrap();
    }
    layer.take_plan()
}

fn carry_out(planned: &[Effect], real: &[Effect]) -> Vec<String> {
    let mut layer = Approval::new(Binding::Bound(plan(planned)));
    real.iter().map(|effect| kind(layer.handle(&mut effect.clone(), &mut world()))).collect()
}

#[test]
fn a_real_run_may_do_what_was_planned_or_less_and_each_step_once() {
    let planned = [set(json!({"x": 1, "y": 2}))];
    assert_eq!(carry_out(&planned, &[planned[0].clone(), planned[0].clone()]), ["ok", "Unplanned"]);
    assert_eq!(carry_out(&planned, &[set(json!({"x": 1, "y": 0}))]), ["ok"]);
    for other in [set(json!({"x": 3})), set(json!({"x": 1, "z": 1})), on(delete("configmaps", "a"), "u", json!({}))] {
        assert_eq!(carry_out(&planned, std::slice::from_ref(&other)), ["Unplanned"]);
        assert!(!plan(&planned).covers(&plan(&[other])));
    }
}

#[test]
fn another_object_of_the_same_name_is_not_the_planned_one() {
    let removal = |uid| on(delete("pods", "a"), uid, json!({}));
    assert_eq!(carry_out(&[removal("u")], &[removal("v"), removal("u")]), ["Unplanned", "ok"]);
    let mut next = world();
    Approval::new(Binding::Bound(plan(&[removal("u")]))).handle(&mut removal("u"), &mut next).unwrap();
    assert!(matches!(next.last(), Effect::Delete(delete) if delete.object.uid.as_deref() == Some("u")));
}

#[test]
fn a_request_is_held_to_its_method_url_and_body() {
    let post = |url, body: &str| {
        let Effect::Http(mut call) = http("POST", url) else { unreachable!() };
        call.body = Some(HttpBody::Text(body.into()));
        Effect::Http(call)
    };
    let real = [post("https://a.example/?q", "1"), post("https://a.example", "2"), post("https://a.example", "1")];
    assert_eq!(carry_out(&real[2..], &real), ["Unplanned", "Unplanned", "ok"]);
}

#[test]
fn time_replays_from_the_plan() {
    let times = [1, 2].map(|second| Timestamp::from_second(second).unwrap());
    let mut layer = Approval::new(Binding::Bound(Plan { times: times.into(), ..Plan::default() }));
    let told = [(); 3].map(|()| match layer.handle(&mut Effect::Now, &mut world()) {
        Ok(Reply::Time(time)) => time.as_second(),
        other => panic!("{other:?}"),
    });
    assert_eq!(told, [1, 2, 2]);
}
