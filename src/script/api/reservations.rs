//! Quotas that hold when reviews race. `docs/admission.md` has the rule, and `docs/formats.md` what is stored.
//!
//! An admitted object is stored a moment later, or never. Until then a reservation stands in for it. The store compares
//! and swaps, and the objects are listed after the reservations are read, so each admitted object is seen as one or the
//! other, on every replica of the daemon.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use rhai::{Dynamic, FnPtr, Map, NativeCallContext};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::objects::text_at;
use super::quantity::to_quantity;
use super::scan::Scan;
use super::{Api, Options, Setting, state, time};
use crate::chore::EventType;
use crate::effect::Target;
use crate::kubernetes::quantity::Quantity;
use crate::run::event::Subject;
use crate::script::error::{Throws, invalid};
use crate::script::{json, limits, run};

/// The API server gives up on a write after 34 seconds. The rest allows for clocks that differ between replicas.
const DEFAULT_TTL: Duration = Duration::from_secs(45);

pub fn declare(api: &mut Api) {
    api.declare(
        "state::reserve(key, claim, judge)",
        "In a `validate` run, enforces a quota, even when reviews run at the same time. The closure gets a map \
         of the other objects of the event's resource in its namespace, stored or just admitted, with the amounts that \
         each holds. Unless it calls `deny`, the object under review gets a reservation under the key. The claim has \
         `amounts` (a map of quantities), `measure` (a closure that gives the amounts of a stored object) and `ttl` \
         (45s). The chore needs `list` on the resource.",
    )
    .only_in(Setting::Review)
    .example(
        r#"let size = |map| #{ keys: (map.data ?? #{}).len() };
state::reserve(event.namespace, #{ amounts: size.call(event.object), measure: size }, |others| {
    let used = others.values().reduce(|sum, held| sum + held["keys"], quantity(0));
    if used + quantity(event.object.data.len()) > quantity(10) { deny("a namespace may have 10 keys"); }
});
state::get(event.namespace).map(|one| [one.name, one.usage])"#,
        r#"[["a", {"keys": "1"}]]"#,
    )
    .bind(reserve);

    api.declare(
        "state::release(key, object)",
        "Ends the reservation that an object got when it was created, and drops those that have expired. Call it when \
         the object is seen stored or deleted. Without it, an object that is deleted at once holds its room for `ttl`.",
    )
    .example(r#"state::release("team-a", kube("configmaps", "team-a").get("settings"))"#, "null")
    .bind(release);
}

type Amounts = BTreeMap<String, Quantity>;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Reservation {
    name: String,
    uid: Option<String>,
    /// The `resourceVersion` that an update replaces. `None` for a create.
    based_on: Option<String>,
    /// Quantities, as text.
    usage: BTreeMap<String, String>,
    expires: Timestamp,
}

/// What a review has to know of a stored object.
struct Stored {
    uid: Option<String>,
    resource_version: Option<String>,
    amounts: Amounts,
}

impl Reservation {
    /// Whether its write may still be stored. An update can only replace the version that it was based on.
    fn is_pending(&self, stored: Option<&Stored>, now: Timestamp) -> bool {
        match &self.based_on {
            _ if self.expires <= now => false,
            None => stored.is_none_or(|stored| stored.uid != self.uid),
            version => stored.is_some_and(|stored| stored.resource_version == *version),
        }
    }
}

struct Claim {
    amounts: Amounts,
    measure: Option<FnPtr>,
    ttl: Duration,
}

impl Claim {
    fn new(fields: Map) -> Throws<Self> {
        let options = Options::new(fields, &["amounts", "measure", "ttl"])?;
        let amounts = amounts(options.typed("amounts", "a map")?.unwrap_or_default())?;
        let measure = options.typed("measure", "a closure")?;
        if measure.is_none() && !amounts.is_empty() {
            return Err(invalid(
                "a claim with `amounts` needs `measure`, a closure that gives those of a stored object",
            ));
        }
        Ok(Self { amounts, measure, ttl: options.duration("ttl")?.unwrap_or(DEFAULT_TTL) })
    }

    /// The subject's namespace as it is now, by name.
    fn survey(&self, context: &NativeCallContext, subject: &Subject) -> Throws<BTreeMap<String, Stored>> {
        let target = Target::new("", subject.resource.with_subresource(None), subject.namespace.as_deref());
        let mut stored = BTreeMap::new();
        for object in Scan::new(target, Map::new())?.objects() {
            let object = object?;
            let [name, uid, resource_version] = identify(&object);
            let measured = match &self.measure {
                Some(measure) => measure.call_raw(context, None, [object])?.flatten().try_cast(),
                None => Some(Map::new()),
            };
            let amounts = amounts(measured.ok_or_else(|| invalid("`measure` must return a map of quantities"))?)?;
            stored.insert(name.unwrap_or_default(), Stored { uid, resource_version, amounts });
        }
        Ok(stored)
    }

    /// What each name holds of each claimed amount. One name is one object, so only its largest claim can come true.
    fn holdings(&self, stored: BTreeMap<String, Stored>, pending: &[Reservation]) -> Throws<Map> {
        let mut held: BTreeMap<String, Amounts> = stored.into_iter().map(|(name, it)| (name, it.amounts)).collect();
        for reservation in pending {
            let amounts = held.entry(reservation.name.clone()).or_default();
            for (resource, text) in &reservation.usage {
                let amount = amounts.entry(resource.clone()).or_default();
                *amount = (*amount).max(text.parse().map_err(invalid)?);
            }
        }
        let mut holdings = Map::new();
        for (name, amounts) in held {
            limits::tick()?;
            let of = |resource: &String| {
                (resource.into(), Dynamic::from(amounts.get(resource).copied().unwrap_or_default()))
            };
            holdings.insert(name.into(), Dynamic::from_map(self.amounts.keys().map(of).collect()));
        }
        Ok(holdings)
    }
}

fn identify(object: &Dynamic) -> [Option<String>; 3] {
    ["name", "uid", "resourceVersion"].map(|field| text_at(object, &["metadata", field]))
}

fn amounts(fields: Map) -> Throws<Amounts> {
    fields.into_iter().map(|(resource, amount)| Ok((resource.into(), to_quantity(amount)?))).collect()
}

fn reserve(context: NativeCallContext, key: &str, claim: Map, judge: FnPtr) -> Throws<()> {
    let run = run::current();
    // Before that, an object may have no name and has no UID.
    let (EventType::Validate, Some(subject @ Subject { object: Some(object), .. })) =
        (run.event.kind, &run.event.subject)
    else {
        return Err(invalid("`state::reserve` is for the `validate` review of a CREATE or an UPDATE"));
    };
    let claim = Claim::new(claim)?;
    let [name, uid, _] = identify(&json::parse_object(object)?);
    let name = name.unwrap_or_default();
    let [.., based_on] = match &subject.old {
        Some(old) => identify(&json::parse_object(old)?),
        None => Default::default(),
    };

    let revise = |old: &Value| {
        let (now, mut pending) = (time::now()?.timestamp(), parse(key, old)?);
        let stored = claim.survey(&context, subject)?;
        pending.retain(|reservation| reservation.is_pending(stored.get(&reservation.name), now));
        let mut others = claim.holdings(stored, &pending)?;
        others.remove(name.as_str());
        if judge.call_raw(&context, None, [others.into()])?.is_bool() {
            return Err(invalid("the closure of `state::reserve` refuses by calling `deny`, not by returning a bool"));
        }
        pending.push(Reservation {
            name: name.clone(),
            uid: uid.clone(),
            based_on: based_on.clone(),
            usage: claim.amounts.iter().map(|(resource, amount)| (resource.clone(), amount.to_string())).collect(),
            expires: time::now()?.timestamp().checked_add(claim.ttl).map_err(|_| invalid("`ttl` is too long"))?,
        });
        json::decode(&json!(pending))
    };
    state::update(key, revise).map(drop)
}

fn release(key: &str, object: Dynamic) -> Throws<()> {
    let uid = text_at(&object, &["metadata", "uid"]);
    state::update(key, |old| {
        let (now, mut pending) = (time::now()?.timestamp(), parse(key, old)?);
        pending.retain(|reservation| {
            reservation.expires > now && (reservation.uid != uid || reservation.based_on.is_some())
        });
        if pending.is_empty() { Ok(Dynamic::UNIT) } else { json::decode(&json!(pending)) }
    })
    .map(drop)
}

fn parse(key: &str, value: &Value) -> Throws<Vec<Reservation>> {
    let wrong = |_| {
        invalid(format!("the state key `{key}` holds something other than reservations: give them a key of their own"))
    };
    Option::deserialize(value).map(Option::unwrap_or_default).map_err(wrong)
}
