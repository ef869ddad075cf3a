// A namespace's ClusterSet gives its k3k Clusters their defaults, and caps what they use together.

import "clusterset.k3k" as k3k;
import "clusterset.status" as status;

fn fill_defaults(cluster) {
    let sets = k3k::sets_here();
    if sets.len() != 1 { return; }
    let set = sets[0];
    for role in k3k::ROLES {
        let defaults = set.spec?.defaultLimits?[role] ?? #{};
        if defaults != #{} { cluster.set_path(["spec", "clusterLimit", role], defaults + k3k::limits(cluster, role)); }
    }
    // The admin decides where a set's Clusters run, so here the set's value wins.
    let nodes = set.spec?.defaultNodeSelector ?? #{};
    for key in nodes.keys() {
        if (cluster.spec?.nodeSelector?[key] ?? nodes[key]) != nodes[key] {
            warn(`ClusterSet ${set.metadata.name} sets spec.nodeSelector ${key} to ${nodes[key]}`);
        }
        cluster.set_path(["spec", "nodeSelector", key], nodes[key]);
    }
    cluster
}

// What an update inherits is never held against it, only what it adds.
fn check_cluster(cluster, old) {
    if old != () && k3k::size(cluster) == k3k::size(old) { return; }
    let sets = k3k::sets_here();
    let growing = [];
    for set in sets {
        require_limits(cluster, old, set);
        growing += k3k::caps(set).keys().filter(|it| k3k::usage(cluster, [it])[it] > k3k::usage(old, [it])[it]);
    }
    if sets.len() > 1 && (old == () || !growing.is_empty()) {
        let names = sets.map(|set| set.metadata.name).join(", ");
        deny(`namespace ${event.namespace} has ${sets.len()} ClusterSets (${names}): delete all but one`);
    }
    if growing.is_empty() { return; }

    let cap = k3k::caps(sets[0]);
    let asked = k3k::usage(cluster, growing);
    let claim = #{ amounts: asked, measure: |other| k3k::usage(other, growing), ttl: params.reservationTtl };
    state::reserve(k3k::reservations(), claim, |others| {
        let used = k3k::total(others.values(), growing);
        let excess = growing.filter(|it| used[it] + asked[it] > cap[it]).map(|it| {
            `${it}: ${used[it]} used by other Clusters + ${asked[it]} asked for is over the cap of ${cap[it]}`
        });
        let name = sets[0].metadata.name;
        if !excess.is_empty() { deny(`ClusterSet ${name} has no room for this Cluster. ${excess.join("; ")}`); }
    });
}

fn require_limits(cluster, old, set) {
    for role in k3k::ROLES {
        let declared = k3k::limits(cluster, role);
        require_amounts(`spec.clusterLimit.${role}`, declared, k3k::limits(old, role), "a limit");
        for resource in k3k::caps(set).keys() {
            let is_looser = k3k::unlimited(cluster, role, resource) > k3k::unlimited(old, role, resource);
            if is_looser || (old == () && declared[resource] == ()) {
                let hint = if declared[resource] == () { "" } else { ` (${declared[resource]} means no limit)` };
                let demand = `spec.clusterLimit.${role} must declare a limit for it${hint}`;
                deny(`ClusterSet ${set.metadata.name} caps ${resource}, so ${demand}`);
            }
        }
    }
}

fn require_amounts(path, amounts, inherited, noun) {
    for bad in amounts.filter(|resource, amount| k3k::amount(amount) == () && amount != inherited[resource]).keys() {
        deny(`${path}.${bad} is ${amounts[bad]}: ${noun} must be a quantity, and not negative`);
    }
}

fn check_set(set, old) {
    if old != () && ["maxLimits", "defaultLimits"].all(|field| set.spec?[field] == old.spec?[field]) { return; }
    require_amounts("spec.maxLimits", set.spec?.maxLimits ?? #{}, #{}, "an amount");
    let cap = k3k::caps(set);
    for role in k3k::ROLES {
        let path = `spec.defaultLimits.${role}`;
        let defaults = set.get_path(path) ?? #{};
        require_amounts(path, defaults, #{}, "an amount");
        for high in defaults.filter(|resource, amount| resource in cap && quantity(amount) > cap[resource]).keys() {
            deny(`${path}.${high} is ${defaults[high]}, which is above the cap of ${cap[high]}`);
        }
    }
    let used = k3k::used_in(event.namespace, cap.keys());
    for it in cap.filter(|resource, limit| used[resource] > limit && limit != k3k::caps(old)[resource]).keys() {
        warn(`the ${it} cap of ${cap[it]} is below the ${used[it]} in use: existing Clusters stay, but can't grow`);
    }
    if old != () { return; }
    state::reserve(k3k::reservations(), #{ ttl: params.reservationTtl }, |others| if !others.is_empty() {
        deny(`namespace ${event.namespace} already has the ClusterSet ${others.keys()[0]}, and can have only one`);
    });
}

switch event.type {
    "mutate" => fill_defaults(event.object),
    "validate" if event.operation == "DELETE" => state::release(k3k::reservations(), event.old),
    "validate" if k3k::is_about_sets() => check_set(event.object, event.old),
    "validate" => check_cluster(event.object, event.old),
    "http" | "manual" => #{ sets: each(kube("clustersets.k3k.io").scan(), |set| status::standing(set)).results },
    _ => if k3k::is_about_sets() { status::on_set_change(event.object) } else { status::on_cluster_change() },
}
