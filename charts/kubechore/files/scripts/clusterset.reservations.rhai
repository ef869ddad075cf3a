// An admitted object is stored a moment later, or never. Until then a reservation stands in for it.
// The store compares and swaps, and the objects are listed after the reservations are read, so each admitted object
// is seen as one or the other, on every replica of the daemon.

import "clusterset.k3k" as k3k;

fn plural() { if k3k::is_about_sets() { "clustersets" } else { "clusters" } }

fn key() { `v1/${event.namespace}/${plural()}` }

// Whether the reserved write may still be stored. An update can only replace the version it was based on.
fn is_pending(reservation, stored, at) {
    if time(reservation.expires) <= at { return false; }
    if reservation.basedOn == () { return stored?.uid != reservation.uid; }
    stored?.resourceVersion == reservation.basedOn
}

// Shows `judge` what each other name in the namespace holds of the resources in `asked`, stored or reserved.
// Unless it denies, the object under review gets a reservation.
fn reserve(asked, judge) {
    let resources = asked.keys();
    let own = event.object.metadata;
    state::update(key(), |reservations| {
        let at = now();
        let stored = k3k::stored(`${plural()}.k3k.io`, event.namespace).group_by(|object| object.name);
        let held = stored.map(|name, objects| k3k::usage(objects[0], resources));
        let pending = (reservations ?? []).filter(|one| is_pending(one, stored[one.name]?[0], at));
        for one in pending {
            // One name is one object, so of its claims only the largest can come true.
            let so_far = held[one.name] ?? k3k::usage((), resources);
            held[one.name] = resources.to_map(|resource| max(so_far[resource], quantity(one.usage[resource] ?? 0)));
        }
        held.remove(own.name);
        judge.call(held);
        let claim = #{ name: own.name, uid: own.uid, basedOn: event.old?.metadata.resourceVersion, usage: asked };
        pending + [claim + #{ expires: now() + duration(params.reservationTtl) }]
    });
}

// `object` was stored, so its reservation must not outlive it. Expired ones go too.
fn settle(object) {
    state::update(key(), |reservations| {
        let others = (reservations ?? []).filter(|one| one.uid != object.metadata.uid || one.basedOn != ());
        let pending = others.filter(|one| time(one.expires) > now());
        if !pending.is_empty() { pending }
    });
}
